//! Chooses the pairs of ranks between which a plan may send.
//!
//! All pairs would be too many to plan with, and most would only borrow the links of others. So a
//! rank gets lanes in its node, to its likes in the other nodes of its switch, and to its likes at
//! neighbouring switches.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fixedbitset::FixedBitSet;
use gatherkit::{Collective, Problem};
use petgraph::unionfind::UnionFind;

use crate::machine::capacity::{Capacities, Carrier, Seat};
use crate::machine::topology::Shape;
use crate::machine::units::Pace;

/// In a group of up to so many, each has a lane to every other.
const CLIQUE: usize = 17;
/// The neighbours that a switch is given, if it has fewer that a link joins it to.
const NEAR: usize = 7;

/// How far lanes go through switches that have none of the job's ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// To the nearest, which wastes the least where links lead on from switch to switch.
    Near,
    /// To some at every distance, which is how a tree's upper links are filled. In a gather each
    /// rank also gets a lane to the root's node.
    Wide,
    /// Only to the next node or box of a ring, so that no two lanes meet at a NIC.
    Ring,
}

/// Those that are worth trying, the likeliest first.
pub(super) fn reaches(
    graph: &Capacities<'_>,
    seats: &[Seat],
    collective: Collective,
) -> &'static [Reach] {
    let plugs = seats.iter().filter_map(|&seat| graph.plug(seat));
    let sites = BTreeSet::from_iter(plugs.map(|plug| plug.switch)).len();
    let is_switched = match graph.spec.topology.shape {
        Shape::Torus { .. } => false,
        Shape::Graph(_) => 2 * sites <= graph.placement.len() || boxes(graph, seats).is_some(),
        _ => true,
    };
    match (is_switched, collective) {
        (false, _) => &[Reach::Near, Reach::Wide],
        (true, Collective::Gather) => &[Reach::Wide, Reach::Near],
        (true, _) => &[Reach::Ring, Reach::Wide, Reach::Near],
    }
}

/// Pairs among so many in a circle: all, or else those a power of two apart.
fn pairs(count: usize) -> impl Iterator<Item = [usize; 2]> {
    let shifts = (1..count).filter(move |shift| count <= CLIQUE || shift.is_power_of_two());
    shifts.flat_map(move |shift| (0..count).map(move |first| [first, (first + shift) % count]))
}

/// Each of the longer list with one of the shorter, in turn.
fn likes<'a>(a: &'a [u32], b: &'a [u32]) -> impl Iterator<Item = [u32; 2]> + 'a {
    (0..a.len().max(b.len())).map(|index| [a[index % a.len()], b[index % b.len()]])
}

/// The ranks that each share a much faster switch than any other that their routers reach, as
/// GPUs do in an edge list. Nothing unless all ranks are in such boxes.
fn boxes(graph: &Capacities<'_>, seats: &[Seat]) -> Option<Vec<Vec<u32>>> {
    let (wiring, mut boxes) = (&graph.fabric.wiring, BTreeMap::<u32, Vec<u32>>::new());
    for (rank, &seat) in (0..).zip(seats) {
        let link = |link| (wiring.class(link).cable.pace, wiring.links[link].to);
        let links = wiring.leaving(graph.plug(seat)?.switch).map(link);
        let (pace, switch) = links.clone().min()?;
        let next = links.filter(|it| it.1 != switch).min()?;
        if next.0 < pace.slowed(3.0) || seats.len() > graph.placement.len() {
            return None;
        }
        boxes.entry(switch).or_default().push(rank);
    }
    let is_box = |ranks: &Vec<u32>| (2..=CLIQUE).contains(&ranks.len());
    (boxes.len() > 1 && boxes.values().all(is_box)).then(|| boxes.into_values().collect())
}

/// The ranks of each box, or else of each node that has several. With them, whether each rank has
/// a lane to every other of its own.
pub(super) fn groups(
    graph: &Capacities<'_>,
    seats: &[Seat],
    problem: &Problem,
) -> (Vec<FixedBitSet>, bool) {
    let layout = problem.layout();
    let on_node = |node| Vec::from_iter(layout.ranks_on(node).iter().map(|rank| rank.get()));
    let mut groups =
        boxes(graph, seats).unwrap_or_else(|| (0..layout.nodes().len()).map(on_node).collect());
    groups.retain(|ranks| (2..layout.ranks()).contains(&ranks.len()));
    let set = |ranks: &Vec<u32>| {
        let mut set = FixedBitSet::with_capacity(layout.ranks());
        set.extend(ranks.iter().map(|&rank| rank as usize));
        set
    };
    let has_switches = graph
        .spec
        .inside
        .links
        .iter()
        .all(|it| it.ends.contains(&None));
    let are_cliques = has_switches && groups.iter().all(|ranks| ranks.len() <= CLIQUE);
    (groups.iter().map(set).collect(), are_cliques)
}

/// The lanes, which lead from every rank to every other.
pub(super) fn choose(
    graph: &mut Capacities<'_>,
    seats: &[Seat],
    problem: &Problem,
    reach: Reach,
) -> Vec<[u32; 2]> {
    if let Some(boxes) = boxes(graph, seats).filter(|_| reach == Reach::Ring) {
        let within = boxes
            .iter()
            .flat_map(|ranks| pairs(ranks.len()).map(|pair| pair.map(|it| ranks[it])));
        let onward = boxes.iter().zip(boxes.iter().cycle().skip(1));
        return within
            .chain(onward.flat_map(|(a, b)| likes(a, b)))
            .collect();
    }
    let (layout, inside) = (problem.layout(), &graph.spec.inside);
    let on_node = |node| Vec::from_iter(layout.ranks_on(node).iter().map(|rank| rank.get()));
    let mut wanted = Vec::new();
    for ranks in (0..layout.nodes().len()).map(on_node) {
        wanted.extend(pairs(ranks.len()).map(|pair| pair.map(|index| ranks[index])));
        for link in inside.links.iter().filter(|it| !it.ends.contains(&None)) {
            let [from, to] = link.ends.map(|part| {
                let is_there =
                    |&rank: &u32| Some(inside.part(link.level, seats[rank as usize].leaf)) == part;
                Vec::from_iter(ranks.iter().copied().filter(is_there))
            });
            if !from.is_empty() && !to.is_empty() {
                wanted.extend(likes(&from, &to));
            }
        }
    }

    let mut sites = BTreeMap::<u32, BTreeMap<u32, Vec<u32>>>::new();
    for (rank, &seat) in (0..).zip(seats) {
        let switch = graph.plug(seat).map_or(0, |plug| plug.switch);
        sites
            .entry(switch)
            .or_default()
            .entry(seat.node)
            .or_default()
            .push(rank);
    }
    let (switches, mut ring) = (Vec::from_iter(sites.keys().copied()), Vec::new());
    if reach == Reach::Ring {
        let rails = graph.spec.topology.shape.rails();
        for rail in 0..rails {
            let on_rail = sites.iter().filter(|site| site.0 % rails == rail);
            let teams = Vec::from_iter(on_rail.flat_map(|site| site.1.values()));
            let nexts = teams.iter().cycle().skip(1);
            ring.extend(teams.iter().zip(nexts).flat_map(|(a, b)| likes(a, b)));
        }
        // Nodes that share no rail are joined by their first ranks.
        let nodes = layout.nodes().len();
        let mut met = UnionFind::<u32>::new(nodes);
        ring.iter().for_each(|lane| {
            _ = met.union(seats[lane[0] as usize].node, seats[lane[1] as usize].node)
        });
        let apart = (1..nodes).filter(|&node| met.union(0, node as u32));
        wanted.extend(apart.map(|node| [on_node(0)[0], on_node(node)[0]]));
    } else {
        for teams in sites.values().map(|it| Vec::from_iter(it.values())) {
            wanted.extend(pairs(teams.len()).flat_map(|[a, b]| likes(teams[a], teams[b])));
        }
        let members = sites
            .values()
            .map(|it| Vec::from_iter(it.values().flatten().copied()));
        let members = Vec::from_iter(members);
        for [a, b] in neighbours(graph, &switches, reach) {
            wanted.extend(likes(&members[a], &members[b]));
        }
    }

    // A lane that passes a place with ranks of its own only takes links from their lanes.
    let mut is_seated = vec![false; graph.vertices as usize];
    let places = switches.iter().chain(&graph.homes);
    places.for_each(|&vertex| is_seated[vertex as usize] = true);
    let wanted = BTreeSet::from_iter(wanted.into_iter().map(|[a, b]| [a.min(b), a.max(b)]));
    let mut routed = Vec::new();
    let (direct, passing): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|pair| {
        let ends = pair.map(|rank| seats[rank as usize]);
        let (mut arcs, _) = graph.route(ends, &mut routed);
        let is_between = |&arc: &u32| matches!(graph.arcs[arc as usize].carrier, Carrier::Link(_));
        arcs.retain(|arc| ends[0].node == ends[1].node || is_between(arc));
        let stops = arcs.iter().map(|&arc| graph.arcs[arc as usize].to);
        stops.filter(|&vertex| is_seated[vertex as usize]).count() <= 1
    });
    let mut joined = UnionFind::<u32>::new(seats.len());
    direct.iter().for_each(|&[a, b]| _ = joined.union(a, b));
    let bridges = passing.into_iter().filter(|&[a, b]| joined.union(a, b));
    let mut lanes = BTreeSet::from_iter(
        direct
            .into_iter()
            .chain(bridges)
            .flat_map(|[a, b]| [[a, b], [b, a]]),
    );

    lanes.extend(ring);
    if problem.collective() == Collective::Gather && reach == Reach::Wide {
        let (root, all) = (problem.root(), Vec::from_iter(0..seats.len() as u32));
        lanes.extend(likes(&all, &[root.get()]));
        lanes.extend(likes(&all, &on_node(layout.node_index(root))));
    }
    lanes.into_iter().filter(|[from, to]| from != to).collect()
}

/// Pairs of `sites`, by their places, that no other site lies between. They join all of them.
fn neighbours(graph: &Capacities<'_>, sites: &[u32], reach: Reach) -> Vec<[usize; 2]> {
    let wiring = &graph.fabric.wiring;
    let mut seen_from = vec![usize::MAX; wiring.switches() as usize];
    let (mut chosen, mut others) = (Vec::new(), Vec::new());
    let mut joined = UnionFind::<usize>::new(sites.len());
    for (own, &start) in sites.iter().enumerate() {
        let (mut frontier, mut found) = (VecDeque::from([(start, (0, Pace::FREE))]), Vec::new());
        seen_from[start as usize] = own;
        while let Some((switch, (hops, slowest))) = frontier.pop_front() {
            let link = |link| (wiring.class(link).cable.pace, wiring.links[link].to);
            let mut links = Vec::from_iter(wiring.leaving(switch).map(link));
            links.sort_unstable();
            for (pace, to) in links.into_iter().filter(|link| !link.0.is_down()) {
                if std::mem::replace(&mut seen_from[to as usize], own) != own {
                    let way = (hops + 1, slowest.max(pace));
                    match sites.binary_search(&to) {
                        Ok(site) => found.push((way, site)),
                        Err(_) => frontier.push_back((to, way)),
                    }
                }
            }
        }
        found.sort_unstable();
        // Those that faster links lead to are another kind of neighbour.
        let mut counts = BTreeMap::new();
        for ring in found.chunk_by(|a, b| a.0 == b.0) {
            let count = counts.entry(ring[0].0.1).or_insert(0);
            let share = match reach {
                _ if ring[0].0.0 == 1 => ring.len(),
                Reach::Near => NEAR.saturating_sub(*count),
                _ if found.len() < CLIQUE => ring.len(),
                _ => 3,
            };
            // Evenly spaced from the site's own place, so that each is chosen about as often.
            let share = share.min(ring.len());
            for index in 0..share {
                let other = ring[(own + index * ring.len() / share) % ring.len()].1;
                joined.union(own, other);
                chosen.push([own, other]);
            }
            *count += share;
        }
        let apart = found.into_iter().filter(|it| !joined.equiv(own, it.1));
        others.extend(apart.map(|(hops, other)| (hops, [own, other])));
    }
    others.sort_unstable();
    chosen.extend(
        others
            .into_iter()
            .map(|it| it.1)
            .filter(|&[a, b]| joined.union(a, b)),
    );
    chosen
}
