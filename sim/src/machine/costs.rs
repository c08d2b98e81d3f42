//! A machine's figures, as a job's backend offers them to `auto`.

use gatherkit::{Costs, Layout, MessageCosts};
use rustc_hash::FxHashMap;

use super::inside::{InnerLink, Inside};
use super::spec::Assignment;
use super::topology::{Cable, Routing, Shape, Stage, Topology};
use super::units::Pace;
use super::{Mode, Protocol, Spec};
use crate::Time;

/// Latencies are the mean over so many pairs of nodes at most.
const PAIRS: usize = 64;

fn nanoseconds(time: Time) -> u32 {
    u32::try_from(time.as_ps() / 1000).unwrap_or(u32::MAX)
}

/// In MB/s, with 0 for no limit.
fn rate(bytes_per_second: f64) -> u32 {
    match bytes_per_second.is_finite() {
        true => ((bytes_per_second / 1e6).round() as u32).max(1),
        false => 0,
    }
}

fn rate_of(pace: Pace) -> u32 {
    rate(pace.bandwidth())
}

fn size(bytes: u64) -> u32 {
    u32::try_from(bytes).unwrap_or(u32::MAX)
}

/// `link` is the bandwidth of one rail.
fn message(protocol: &Protocol, link: f64) -> MessageCosts {
    let mut costs = MessageCosts::default();
    costs.from = size(protocol.from);
    costs.send_overhead = nanoseconds(protocol.send_overhead);
    costs.recv_overhead = nanoseconds(protocol.recv_overhead);
    costs.latency = nanoseconds(protocol.latency);
    costs.send_copy = rate_of(protocol.send_copy);
    costs.recv_copy = rate_of(protocol.recv_copy);
    costs.bandwidth = rate_of(protocol.message_pace);
    let rails = link * f64::from(protocol.rails);
    costs.send_bandwidth = rate(protocol.rank_pace.bandwidth().min(rails));
    costs.recv_bandwidth = rate(rails);
    costs.rendezvous = protocol.mode == Mode::Rendezvous;
    costs.acknowledged = protocol.mode != Mode::Eager;
    costs
}

/// `placement` has the machine node of each of `layout`'s nodes. Faults are left out.
pub(super) fn of_job(spec: &Spec, layout: &Layout, placement: &[u32]) -> Costs {
    let (topology, memory) = (&spec.topology, &spec.memory);
    let (link, inside) = (topology.node.pace.bandwidth(), &spec.inside);
    let memories = inside.memory.map_or(1, |level| inside.levels[level].count);
    let nodes = placement.len();
    let ranks = layout.ranks().div_ceil(nodes) as u32;
    let nics = match spec.nic.assignment {
        Assignment::First => 1,
        _ => spec.nic.count.min(ranks),
    };
    // The NIC with the most ranks is the last to finish.
    let evenly = f64::from(ranks) / f64::from(ranks.div_ceil(nics));
    let striped = |rails: u32| link * f64::from(spec.nic.count).min(evenly * f64::from(rails));
    let mut costs = Costs::new(
        spec.remote.iter().map(|it| {
            let mut costs = message(it, link);
            costs.node_bandwidth = rate(striped(it.rails));
            costs
        }),
        spec.local.iter().map(|it| {
            let mut costs = message(it, f64::INFINITY);
            costs.memory_overhead = nanoseconds(it.memory_overhead) / memories;
            costs
        }),
    );
    let mean_latency = |shift: usize| {
        let firsts = (0..nodes).step_by(nodes.div_ceil(PAIRS) | 1);
        let pair = |i: usize| latency(topology, placement[i], placement[(i + shift) % nodes]);
        let sum: u64 = firsts
            .clone()
            .map(|i| u64::from(nanoseconds(pair(i))))
            .sum();
        (sum / firsts.len() as u64) as u32
    };
    costs.near_latency = mean_latency(1);
    costs.latency = mean_latency(nodes.div_ceil(3)).max(costs.near_latency);

    let links = striped(spec.remote.iter().map(|it| it.rails).max().unwrap_or(1));
    let bus = spec.bus.pace.bandwidth();
    costs.gap = nanoseconds(spec.nic.gap) / nics;
    costs.node_bandwidth = rate(bus.min(links));
    costs.half_duplex = !spec.bus.duplex && bus < 1.5 * links;
    let each = |&(bandwidth, nodes): &(f64, usize)| bandwidth / nodes as f64;
    let cuts = cuts(topology, placement)
        .into_iter()
        .filter(|cut| cut.1 > 0);
    if let Some((bandwidth, nodes)) = cuts.min_by(|a, b| each(a).total_cmp(&each(b))) {
        costs.cut_bandwidth = rate(bandwidth * topology.efficiency);
        costs.cut_nodes = nodes as u32;
    }
    costs.copy = rate_of(memory.copy);
    costs.memory_bandwidth = rate_of(memory.pace);
    costs.cache = size(memory.cache);
    costs.first_touch = rate_of(memory.first_touch);
    costs.first_touch_from = size(memory.first_touch_from);
    add_parts(&mut costs, inside, ranks);
    costs
}

/// The figures of the level whose links are narrowest for each of a node's `ranks`.
fn add_parts(costs: &mut Costs, inside: &Inside, ranks: u32) {
    let mut least = None;
    for (index, level) in inside.levels.iter().enumerate() {
        let is_first_part = |link: &&InnerLink| link.level == index && link.ends[0] == Some(0);
        let links = inside.links.iter().filter(is_first_part);
        let rates = links.clone().map(|link| link.cable.pace.bandwidth());
        let (out, sharing) = (rates.clone().sum::<f64>(), ranks.div_ceil(level.count));
        let each = out / f64::from(sharing);
        if sharing < ranks && out > 0.0 && least.is_none_or(|least| each < least) {
            let is_direct = links.clone().any(|link| link.ends[1].is_some());
            let pair = rates.fold(f64::INFINITY, f64::min);
            least = Some(each);
            (costs.part_bandwidth, costs.part_ranks) = (rate(out), sharing);
            costs.pair_bandwidth = if is_direct { rate(pair) } else { 0 };
            costs.part_latency = nanoseconds(level.cable.latency);
        }
    }
}

/// Roughly the latency between two nodes. Building the network to ask it would cost as much as a
/// small simulation.
fn latency(topology: &Topology, a: u32, b: u32) -> Time {
    let hop = |cable: Cable| cable.latency + topology.switch_latency + topology.queueing;
    let (local, global) = (hop(topology.local), hop(topology.global));
    let [mut from, mut to] = [a, b].map(|node| topology.shape.switch_of(node));
    let mut latency = topology.nearest();
    match &topology.shape {
        _ if from == to => {}
        Shape::FatTree(stages) => {
            for pair in stages.windows(2) {
                if from != to {
                    latency += if pair[0].global { global } else { local } * 2;
                }
                (from, to) = (from / pair[1].down, to / pair[1].down);
            }
        }
        Shape::Dragonfly(fly) if a / fly.nodes != b / fly.nodes => latency += local * 2 + global,
        Shape::Dragonfly(fly) => latency += local * if fly.spines > 0 { 2 } else { 1 },
        Shape::Torus { dimensions, .. } => {
            for &side in dimensions {
                let apart = (from % side).abs_diff(to % side);
                latency += local * apart.min(side - apart).into();
                (from, to) = (from / side, to / side);
            }
        }
        Shape::Graph(_) => latency += local * 2,
    }
    latency
}

/// For each level or dimension of the network: the bandwidth out of one part of it, and the most
/// of the job's nodes that can be sending through that at once. A graph's are not known.
fn cuts(topology: &Topology, placement: &[u32]) -> Vec<(f64, usize)> {
    let [local, global] = [topology.local, topology.global].map(|cable| cable.pace.bandwidth());
    // The most of the job's nodes in one part, and the number of parts that have any.
    let census = |part: &dyn Fn(u32) -> u32| {
        let mut counts = FxHashMap::<u32, usize>::default();
        placement
            .iter()
            .for_each(|&node| *counts.entry(part(node)).or_default() += 1);
        (counts.values().copied().max().unwrap_or(0), counts.len())
    };
    let leaving = |part: &dyn Fn(u32) -> u32| {
        let (most, _) = census(part);
        most.min(placement.len() - most)
    };
    let switch = |node| topology.shape.switch_of(node);
    match &topology.shape {
        Shape::FatTree(stages) => {
            let (mut below, mut links) = (1, 1.0);
            let cut = |stage: &Stage| {
                (below, links) = (below * stage.down, links * f64::from(stage.up));
                // Each node has a switch of the first stage on every rail.
                let rails = if below == stages[0].down {
                    stage.rails
                } else {
                    1
                };
                let nodes = below * rails / stages[0].rails;
                let cable = if stage.global { global } else { local };
                (
                    links * f64::from(rails) * cable,
                    leaving(&|node| node / nodes),
                )
            };
            stages.iter().map(cut).collect()
        }
        Shape::Dragonfly(fly) => {
            let pooled = |links: u32| match topology.routing {
                Routing::Spray => f64::from(links.max(2) - 1),
                _ => 1.0,
            };
            let up = if fly.spines > 0 {
                fly.spines.into()
            } else {
                pooled(fly.switches)
            };
            let pair = f64::from(fly.global_links) * f64::from(fly.spines.max(1));
            vec![
                (up * local, leaving(&switch)),
                (
                    pair * pooled(fly.groups) * global,
                    leaving(&|node| node / fly.nodes),
                ),
            ]
        }
        Shape::Torus { dimensions, .. } => {
            let mut stride = 1;
            let cut = |&side: &u32| {
                let (_, planes) = census(&|node| switch(node) / stride % side);
                let (_, lines) =
                    census(&|node| switch(node) % stride + switch(node) / stride / side * stride);
                stride *= side;
                // At worst half of a line's nodes send past its middle, and often far fewer do.
                // A third is fitted.
                let load = (placement.len() as f64 / (3 * lines) as f64).max(1.0);
                let sharing = if planes > 1 { load.ceil() as usize } else { 0 };
                (local * load.ceil() / load, sharing)
            };
            dimensions.iter().map(cut).collect()
        }
        Shape::Graph(_) => Vec::new(),
    }
}
