//! Dragonflies, tori and any other graph, with routes of the fewest links.

use std::collections::{BTreeMap, VecDeque};

use petgraph::graph::{NodeIndex, UnGraph};
use petgraph::visit::EdgeRef;

use super::wiring::Choice;
use super::wiring::{Class, Link, Wiring};
use super::{Cable, Dragonfly, EdgeList, Shape, Topology};

/// Named switches, and each link's cable and level.
type Switches = UnGraph<String, (Cable, &'static str)>;

#[derive(Debug)]
enum Distances {
    /// For each goal, the links to it from each switch. Filled in on first use.
    Table(Vec<Vec<u16>>),
    Torus(Vec<u32>),
}

#[derive(Debug)]
pub(super) struct Mesh {
    graph: Switches,
    distances: Distances,
}

impl Mesh {
    pub(super) fn new(topology: &Topology) -> (Self, Wiring) {
        let graph = match &topology.shape {
            Shape::Dragonfly(fly) => dragonfly(topology, fly),
            Shape::Torus { dimensions, .. } => torus(topology, dimensions),
            Shape::Graph(list) => listed(topology, list),
            Shape::FatTree(_) => unreachable!("fat trees have a router of their own"),
        };
        let distances = match &topology.shape {
            Shape::Torus { dimensions, .. } => Distances::Torus(dimensions.clone()),
            _ => Distances::Table(vec![Vec::new(); graph.node_count()]),
        };

        let mut wiring = Wiring::default();
        let mut classes = BTreeMap::new();
        for switch in graph.node_indices() {
            wiring.first.push(wiring.links.len() as u32);
            let mut edges: Vec<_> = graph.edges(switch).collect();
            edges.sort_unstable_by_key(EdgeRef::id);
            for edge in edges {
                let &(cable, level) = edge.weight();
                let class = classes.entry((cable.pace, cable.latency, level));
                let class = *class.or_insert_with(|| {
                    let (cable, level) = (topology.hop(cable), level.to_owned());
                    wiring.classes.push(Class {
                        cable,
                        cables: 1.0,
                        single: cable.pace,
                        level,
                    });
                    wiring.classes.len() - 1
                });
                let to = edge.target().index() as u32;
                wiring.links.push(Link::new(to, class));
            }
        }
        wiring.first.push(wiring.links.len() as u32);
        (Self { graph, distances }, wiring)
    }

    /// Lists the links that lead nearer to `goal`, and returns the place of the usual one.
    pub(super) fn choices(
        &mut self,
        wiring: &Wiring,
        [at, goal]: [u32; 2],
        address: u32,
        choices: &mut Vec<Choice>,
    ) -> usize {
        let (links, leaving) = (&wiring.links, wiring.leaving(at));
        match &mut self.distances {
            Distances::Table(tables) => {
                let table = &mut tables[goal as usize];
                if table.is_empty() {
                    *table = distances_to(wiring, goal);
                }
                let nearer = |&link: &usize| table[links[link].to as usize] < table[at as usize];
                choices.extend(leaving.filter(nearer).map(|link| (link, 1.0)));
                (address as usize + at as usize) % choices.len()
            }
            Distances::Torus(dimensions) => {
                let left = torus_distance(dimensions, at, goal);
                let nearer = |&l: &usize| torus_distance(dimensions, links[l].to, goal) < left;
                choices.extend(leaving.filter(nearer).map(|link| (link, 1.0)));
                // Links are listed by dimension, so this is dimension order.
                0
            }
        }
    }

    pub(super) fn name(&self, switch: u32) -> &str {
        &self.graph[NodeIndex::from(switch)]
    }
}

fn distances_to(wiring: &Wiring, goal: u32) -> Vec<u16> {
    let mut distances = vec![u16::MAX; wiring.switches() as usize];
    distances[goal as usize] = 0;
    let mut frontier = VecDeque::from([goal]);
    while let Some(switch) = frontier.pop_front() {
        for link in &wiring.links[wiring.leaving(switch)] {
            if distances[link.to as usize] == u16::MAX {
                distances[link.to as usize] = distances[switch as usize] + 1;
                frontier.push_back(link.to);
            }
        }
    }
    distances
}

fn torus_distance(dimensions: &[u32], mut from: u32, mut to: u32) -> u32 {
    let along = |&size: &u32| {
        let apart = (from % size).abs_diff(to % size);
        (from, to) = (from / size, to / size);
        apart.min(size - apart)
    };
    dimensions.iter().map(along).sum()
}

fn pairs(count: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)))
}

fn dragonfly(topology: &Topology, fly: &Dragonfly) -> Switches {
    let mut graph = Switches::default();
    for (kind, count) in [("s", fly.switches), ("spine", fly.spines)] {
        for index in 0..fly.groups * count {
            graph.add_node(format!("g{}_{kind}{}", index / count, index % count));
        }
    }
    let switch = |group: u32, index: u32| group * fly.switches + index;
    let spine = |group: u32, index: u32| fly.groups * fly.switches + group * fly.spines + index;
    let (local, global) = ((topology.local, "local"), (topology.global, "global"));
    let mut join = |a: u32, b: u32, class| graph.add_edge(a.into(), b.into(), class);

    for group in 0..fly.groups {
        for (a, b) in pairs(if fly.spines == 0 { fly.switches } else { 0 }) {
            join(switch(group, a), switch(group, b), local);
        }
        for (a, b) in (0..fly.switches).flat_map(|a| (0..fly.spines).map(move |b| (a, b))) {
            join(switch(group, a), spine(group, b), local);
        }
    }
    for (a, b) in pairs(fly.groups) {
        for parallel in 0..fly.global_links {
            if fly.spines == 0 {
                // A group deals its global links out to its switches in turn.
                let gate = |peer: u32| (peer * fly.global_links + parallel) % fly.switches;
                join(switch(a, gate(b - 1)), switch(b, gate(a)), global);
            }
            for index in 0..fly.spines {
                join(spine(a, index), spine(b, index), global);
            }
        }
    }
    graph
}

fn torus(topology: &Topology, dimensions: &[u32]) -> Switches {
    let mut graph = Switches::default();
    let switches: u32 = dimensions.iter().product();
    for switch in 0..switches {
        let coordinates = dimensions.iter().scan(switch, |rest, size| {
            Some((std::mem::replace(rest, *rest / size) % size).to_string())
        });
        graph.add_node(format!("t{}", coordinates.collect::<Vec<_>>().join("_")));
    }
    let mut stride = 1;
    for &size in dimensions {
        for switch in 0..switches {
            let position = switch / stride % size;
            // Around a ring of two, the link back would double the link there.
            if size > 2 || position + 1 < size {
                let next = switch - position * stride + (position + 1) % size * stride;
                graph.add_edge(switch.into(), next.into(), (topology.local, "local"));
            }
        }
        stride *= size;
    }
    graph
}

fn listed(topology: &Topology, list: &EdgeList) -> Switches {
    let mut graph = Switches::default();
    for name in &list.switches {
        graph.add_node(name.clone());
    }
    for edge in &list.edges {
        let cable = Cable {
            pace: edge
                .pace
                .unwrap_or(topology.local.pace)
                .slowed(1.0 / f64::from(edge.trunk)),
            latency: edge.latency.unwrap_or(topology.local.latency),
        };
        graph.add_edge(edge.ends[0].into(), edge.ends[1].into(), (cable, "local"));
    }
    graph
}
