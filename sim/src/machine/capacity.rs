//! A job's part of a machine as one directed graph, which the bound and the synthesiser share.
//!
//! Its vertices are the switches and the parts of the nodes, and each arc is something that the
//! engine makes messages queue for. Arcs without a limit make every route of the engine a path.

use gatherkit::{Layout, NetworkMulticast};

use super::Spec;
use super::topology::{Fabric, Plug};
use super::units::Pace;
use crate::Time;

/// What an arc stands for. Nodes are numbered within the job.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Carrier {
    /// Links between two switches, by the first of them.
    Link(u32),
    /// A NIC's link, or those of so many `nodes` in a row.
    Nic {
        node: u32,
        nodes: u32,
        nic: u32,
        is_outward: bool,
    },
    Inner {
        node: u32,
        link: u32,
    },
    Free,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arc {
    pub(crate) from: u32,
    pub(crate) to: u32,
    /// In bytes a second, with any packet headers.
    pub(crate) bandwidth: f64,
    /// No route is quicker than the sum of its arcs.
    pub(crate) latency: Time,
    pub(crate) carrier: Carrier,
}

/// Where a rank is, in a node that the graph shows in full.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    pub(crate) node: u32,
    pub(crate) leaf: u32,
    pub(crate) nic: u32,
}

pub(crate) struct Capacities<'a> {
    pub(crate) spec: &'a Spec,
    pub(crate) placement: &'a [u32],
    pub(crate) fabric: Fabric,
    pub(crate) arcs: Vec<Arc>,
    /// The switches come first.
    pub(crate) vertices: u32,
    /// The vertex of each rank.
    pub(crate) homes: Vec<u32>,
    /// The arc of each link between switches.
    of_link: Vec<u32>,
    /// The first arc of each node: its NICs' links, out and in, then its inner links.
    of_node: Vec<u32>,
}

impl<'a> Capacities<'a> {
    /// A node that is not shown `in_full` is one vertex, and shares that with any like it that
    /// come just before. Cuts then miss what is inside, and stay cuts.
    pub(crate) fn new(
        spec: &'a Spec,
        (layout, placement): (&Layout, &'a [u32]),
        in_full: impl Fn(usize) -> bool,
    ) -> Self {
        let last = placement.iter().copied().max().unwrap_or(0);
        let fabric = Fabric::pooled(&spec.topology, last);
        let mut graph = Self {
            spec,
            placement,
            vertices: fabric.wiring.switches(),
            fabric,
            arcs: Vec::new(),
            homes: vec![0; layout.ranks()],
            of_link: Vec::new(),
            of_node: Vec::with_capacity(placement.len()),
        };
        graph.add_links();
        let wires = |node: usize| {
            let plugs =
                (0..spec.nic.count).map(move |nic| spec.topology.plug(placement[node], nic));
            plugs.map(|plug| plug.map(|it| (it.switch, it.pace)))
        };
        let mut node = 0;
        while node < placement.len() {
            let is_like =
                |&other: &usize| !in_full(node) && !in_full(other) && wires(other).eq(wires(node));
            let nodes = 1 + (node + 1..placement.len()).take_while(is_like).count();
            graph.of_node.resize(node + nodes, graph.arcs.len() as u32);
            let has_parts = in_full(node) && !spec.inside.levels.is_empty();
            let first_leaf = graph.add_node(node as u32, nodes as u32, has_parts);
            for ranks in (node..node + nodes).map(|node| layout.ranks_on(node)) {
                for (index, rank) in (0..).zip(ranks) {
                    let leaf = || spec.inside.leaf(index, ranks.len() as u32);
                    graph.homes[rank.index()] = first_leaf + if has_parts { leaf() } else { 0 };
                }
            }
            node += nodes;
        }
        graph
    }

    /// Adaptive routing uses parallel links as one.
    fn add_links(&mut self) {
        let wiring = &self.fabric.wiring;
        let mut arc_to = vec![usize::MAX; wiring.switches() as usize];
        for from in 0..wiring.switches() {
            let first = self.arcs.len();
            for link in wiring.leaving(from) {
                let (to, cable) = (wiring.links[link].to, wiring.class(link).cable);
                let bandwidth = if cable.pace.is_down() {
                    0.0
                } else {
                    cable.pace.bandwidth()
                };
                let known = &mut arc_to[to as usize];
                if self.fabric.is_adaptive() && (first..self.arcs.len()).contains(known) {
                    let arc = &mut self.arcs[*known];
                    arc.bandwidth += bandwidth;
                    arc.latency = arc.latency.min(cable.latency);
                } else {
                    *known = self.arcs.len();
                    let (latency, carrier) = (cable.latency, Carrier::Link(link as u32));
                    self.arcs.push(Arc {
                        from,
                        to,
                        bandwidth,
                        latency,
                        carrier,
                    });
                }
                self.of_link.push(*known as u32);
            }
        }
    }

    fn add_vertices(&mut self, count: u32) -> u32 {
        self.vertices += count;
        self.vertices - count
    }

    fn add_free(&mut self, from: u32, to: u32) {
        let (bandwidth, latency, carrier) = (f64::INFINITY, Time::ZERO, Carrier::Free);
        self.arcs.push(Arc {
            from,
            to,
            bandwidth,
            latency,
            carrier,
        });
    }

    /// Returns the vertex of its first leaf.
    fn add_node(&mut self, node: u32, nodes: u32, has_parts: bool) -> u32 {
        let (spec, topology, inside) = (self.spec, &self.spec.topology, &self.spec.inside);
        let leaves = if has_parts { inside.leaves() } else { 1 };
        let first_leaf = self.add_vertices(leaves);
        // Only where each NIC belongs to one leaf do all its messages take the inner links. A
        // multicast reaches every rank of a node through one NIC.
        let owners = inside.nics.as_ref().filter(|(level, _)| {
            has_parts
                && level + 1 == inside.levels.len()
                && spec.multicast == NetworkMulticast::None
        });
        let gates = (has_parts && owners.is_none()).then(|| self.add_vertices(2));
        for nic in 0..spec.nic.count {
            let own = first_leaf + owners.map_or(0, |(_, parts)| parts[nic as usize]);
            let [out, into] = gates.map_or([own; 2], |gates| [gates, gates + 1]);
            let plug = topology.plug(self.placement[node as usize], nic);
            let switch = plug.map_or(0, |it| it.switch);
            // Messages inside a node never leave it.
            let plug = plug.filter(|_| self.placement.len() > 1);
            let bandwidth = plug.map_or(0.0, |it| it.pace.bandwidth() * f64::from(nodes));
            let near = topology.host_latency + topology.node.latency;
            let ways = [
                (out, switch, topology.nearest() - near),
                (switch, into, near),
            ];
            for ((from, to, latency), is_outward) in ways.into_iter().zip([true, false]) {
                let carrier = Carrier::Nic {
                    node,
                    nodes,
                    nic,
                    is_outward,
                };
                self.arcs.push(Arc {
                    from,
                    to,
                    bandwidth,
                    latency,
                    carrier,
                });
            }
        }
        if has_parts {
            self.add_parts(node, first_leaf);
        }
        if let Some(gates) = gates {
            for leaf in first_leaf..first_leaf + leaves {
                self.add_free(leaf, gates);
                self.add_free(gates + 1, leaf);
            }
        }
        first_leaf
    }

    /// The node and each part that is no leaf have a vertex for what leaves and one for what
    /// enters, so that direct links inside them cannot be bypassed.
    fn add_parts(&mut self, node: u32, first_leaf: u32) {
        let inside = &self.spec.inside;
        let depth = inside.levels.len();
        let counts = Vec::from_iter(
            [1].into_iter()
                .chain(inside.levels.iter().map(|it| it.count)),
        );
        let firsts = Vec::from_iter(
            counts[..depth]
                .iter()
                .map(|count| self.add_vertices(2 * count)),
        );
        // Height 0 is the node.
        let sides = |height: usize, part: u32| match firsts.get(height) {
            Some(first) => [first + 2 * part, first + 2 * part + 1],
            None => [first_leaf + part; 2],
        };
        let parent =
            |level: usize, part: u32| sides(level, part * counts[level] / counts[level + 1]);
        let mut has_switch = vec![false; depth];
        for (link, inner) in (0..).zip(&inside.links) {
            let own = |part| sides(inner.level + 1, part);
            let (from, to) = match inner.ends {
                [Some(from), Some(to)] => (own(from)[0], own(to)[1]),
                [Some(from), None] => (own(from)[0], parent(inner.level, from)[0]),
                [None, to] => (
                    parent(inner.level, to.unwrap_or(0))[1],
                    own(to.unwrap_or(0))[1],
                ),
            };
            has_switch[inner.level] = inner.ends.contains(&None);
            self.arcs.push(Arc {
                from,
                to,
                bandwidth: inner.cable.pace.bandwidth(),
                // A message pays the latency of the outermost level that it crosses, and no other.
                latency: if inner.level == 0 {
                    inner.cable.latency
                } else {
                    Time::ZERO
                },
                carrier: Carrier::Inner { node, link },
            });
        }
        for (level, has_switch) in has_switch.into_iter().enumerate() {
            if has_switch {
                let turns = (0..counts[level]).map(|part| sides(level, part));
                turns.for_each(|[out, into]| self.add_free(out, into));
                continue;
            }
            for part in 0..counts[level + 1] {
                let (own, above) = (sides(level + 1, part), parent(level, part));
                self.add_free(own[0], above[0]);
                self.add_free(above[1], own[1]);
                if level + 1 < depth {
                    self.add_free(own[1], own[0]);
                }
            }
        }
    }

    /// The place of each rank.
    pub(crate) fn seats(&self, layout: &Layout) -> Vec<Seat> {
        let mut seats = vec![
            Seat {
                node: 0,
                leaf: 0,
                nic: 0
            };
            layout.ranks()
        ];
        for (node, &number) in (0..).zip(self.placement) {
            let ranks = layout.ranks_on(node as usize);
            for (index, rank) in (0..).zip(ranks) {
                let count = ranks.len() as u32;
                let (leaf, nic) = (
                    self.spec.inside.leaf(index, count),
                    self.spec.nic_of(number, index, count),
                );
                seats[rank.index()] = Seat { node, leaf, nic };
            }
        }
        seats
    }

    pub(crate) fn plug(&self, seat: Seat) -> Option<Plug> {
        self.spec
            .topology
            .plug(self.placement[seat.node as usize], seat.nic)
    }

    /// The vertices to which a node's NICs deliver.
    pub(crate) fn entrances(&self, node: usize) -> impl Iterator<Item = u32> {
        let arcs = &self.arcs[self.of_node[node] as usize..][..2 * self.spec.nic.count as usize];
        arcs.iter().skip(1).step_by(2).map(|arc| arc.to)
    }

    /// The arc of a seat's NIC.
    pub(crate) fn nic_arc(&self, seat: Seat, is_outward: bool) -> u32 {
        self.of_node[seat.node as usize] + 2 * seat.nic + u32::from(!is_outward)
    }

    /// The arcs with a limit that a message takes, but for the NICs' own, and its whole latency.
    /// Where routing is adaptive it takes the links that the fewest bytes have been `routed` over.
    pub(crate) fn route(
        &mut self,
        [from, to]: [Seat; 2],
        routed: &mut Vec<u32>,
    ) -> (Vec<u32>, Time) {
        let (inside, mut arcs) = (&self.spec.inside, Vec::new());
        let inner = |seat: Seat| self.of_node[seat.node as usize] + 2 * self.spec.nic.count;
        if from.node == to.node {
            let latency = inside.route([from.leaf, to.leaf], |link| {
                arcs.push(inner(from) + link as u32)
            });
            return (arcs, latency);
        }
        let mut latency = self.fabric.nearest();
        for (seat, is_outward) in [(from, true), (to, false)] {
            let take = |link| arcs.push(inner(seat) + link as u32);
            latency += inside.route_to_nic((seat.leaf, seat.nic), is_outward, take);
        }
        let Some((Plug { switch: mut at, .. }, goal)) = self.plug(from).zip(self.plug(to)) else {
            return (arcs, latency);
        };
        routed.resize(self.of_link.len(), 0);
        while at != goal.switch {
            const TYPICAL: u64 = 1 << 16;
            self.fabric.consider(at, goal.switch, goal.address);
            let wiring = &self.fabric.wiring;
            // A queue counts for little, so that a link is not left for a much slower one.
            let wait = |link: usize| {
                wiring
                    .class(link)
                    .cable
                    .pace
                    .time(u64::from(routed[link].min(64)) * TYPICAL / 128)
            };
            let link = self.fabric.choose(TYPICAL, wait);
            routed[link] += 1;
            arcs.push(self.of_link[link]);
            latency += wiring.class(link).cable.latency;
            at = wiring.links[link].to;
        }
        (arcs, latency)
    }

    /// The time for which a message holds an arc.
    pub(crate) fn busy(&self, arc: u32, bytes: u64) -> Time {
        let Arc {
            bandwidth, carrier, ..
        } = self.arcs[arc as usize];
        Pace::from_bandwidth(bandwidth).time(match carrier {
            Carrier::Inner { .. } => bytes,
            _ => self.spec.packets.with_headers(bytes),
        })
    }

    pub(crate) fn name(&self, arc: &Arc) -> String {
        let number = |node: u32| self.placement[node as usize];
        match arc.carrier {
            Carrier::Link(link) => self.fabric.link_name(link as usize),
            Carrier::Inner { node, link } => format!(
                "n{} {}",
                number(node),
                self.spec.inside.link_name(link as usize)
            ),
            Carrier::Nic {
                node,
                nodes,
                nic,
                is_outward,
            } => {
                let last = (nodes > 1).then(|| format!("..n{}", number(node + nodes - 1)));
                let nic = (self.spec.nic.count > 1).then(|| format!("/{nic}"));
                let way = if is_outward { "out" } else { "in" };
                format!(
                    "n{}{}{}, {way}",
                    number(node),
                    last.unwrap_or_default(),
                    nic.unwrap_or_default()
                )
            }
            Carrier::Free => String::new(),
        }
    }
}
