//! A time that no algorithm can beat on the network model.
//!
//! Each argument holds for any schedule, with or without multicast, noise or faults, and the bound
//! is the best of them. Those here look at one node that has to end up with every block, and those
//! in `paths` at the whole graph.

mod flow;
mod loggops;
mod paths;

use std::borrow::Cow;
use std::collections::BTreeMap;

use gatherkit::{Collective, Problem};

use crate::Time;
use crate::machine::capacity::Capacities;
use crate::machine::topology::{Routing, Shape};
use crate::machine::units::Pace;
use crate::machine::{Protocol, Spec};

/// In a larger job only the likeliest receivers are looked into, and nodes that are alike are one.
const NODES_IN_FULL: usize = 64;
/// The arcs that the search for a cut may look at in a regular network, and in any other.
const CUT_BUDGETS: [u64; 2] = [1 << 20, 1 << 25];
/// The same for the longest distance in an irregular one.
const DISTANCE_BUDGET: usize = 1 << 17;

/// A time, and why no schedule beats it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bound {
    pub(crate) time: Time,
    pub(crate) reason: String,
    /// The links of the cut, where one decides.
    pub(crate) cut: Vec<String>,
}

impl Bound {
    pub(crate) fn new(time: Time, reason: impl Into<String>) -> Self {
        let (reason, cut) = (reason.into(), Vec::new());
        Self { time, reason, cut }
    }
}

/// The least that a message costs, whatever its size.
#[derive(Clone, Copy)]
struct Least {
    send: Time,
    recv: Time,
}

impl Least {
    fn of(protocols: &[Protocol]) -> Self {
        let least = |cost: fn(&Protocol) -> Time| protocols.iter().map(cost).min();
        Self {
            send: least(|p| p.send_overhead + p.latency).unwrap_or_default(),
            recv: least(|p| p.recv_overhead).unwrap_or_default(),
        }
    }
}

struct Job<'a> {
    spec: &'a Spec,
    problem: &'a Problem,
    placement: &'a [u32],
    /// The bytes that start on each node.
    held: Vec<u64>,
    graph: &'a Capacities<'a>,
    /// The tail and the latency of each working arc into each vertex.
    into: Vec<Vec<(u32, f64)>>,
    remote: Least,
}

pub(crate) fn bound(spec: &Spec, problem: &Problem) -> Bound {
    let layout = problem.layout();
    let Ok(placement) = spec.place(layout) else {
        return Bound::default();
    };
    let spec = &*spec.around(&placement);
    let on_node = |node| layout.ranks_on(node).iter().map(|&r| problem.count(r));
    let held: Vec<u64> = (0..placement.len()).map(|n| on_node(n).sum()).collect();

    // Any receivers would do. These are the likeliest to be the slowest.
    let mut receivers = vec![layout.node_index(problem.root())];
    let nodes = 0..held.len();
    let is_allgather = problem.collective() == Collective::Allgather;
    if is_allgather {
        let missing =
            |&node: &usize| through(spec, placement[node], problem.total_bytes() - held[node]);
        receivers.push(nodes.end - 1);
        receivers.extend(nodes.clone().max_by_key(missing));
        receivers.extend(nodes.clone().max_by_key(|&n| layout.ranks_on(n).len()));
        receivers.sort_unstable();
        receivers.dedup();
    }

    // A fat tree's parallel links are alike, so pooling them keeps its tightest cut.
    let mut pooled = Cow::Borrowed(spec);
    let is_sound = spec.topology.faults.is_sound_between_switches();
    if matches!(spec.topology.shape, Shape::FatTree(_))
        && spec.topology.routing == Routing::Static
        && is_sound
    {
        pooled.to_mut().topology.routing = Routing::Spray;
    }
    let in_full = |node| nodes.end <= NODES_IN_FULL || receivers.contains(&node);
    let graph = Capacities::new(&pooled, (layout, &placement), in_full);
    let job = Job {
        spec,
        problem,
        held,
        placement: &placement,
        graph: &graph,
        into: paths::arcs_into(&graph),
        remote: Least::of(&spec.remote),
    };
    let is_irregular = !is_sound || matches!(spec.topology.shape, Shape::Graph(_));
    let sweeps = if is_irregular {
        DISTANCE_BUDGET / graph.arcs.len()
    } else {
        0
    };
    let cut = job.cut(CUT_BUDGETS[usize::from(is_irregular)]);
    let mut bounds = Vec::from_iter(cut.into_iter().chain(job.distance(sweeps.max(2))));

    let mut add = |time, node: usize, reason: &str| {
        bounds.push(Bound::new(time, format!("n{} {reason}", placement[node])));
    };
    if let Some(node) = nodes
        .filter(|_| is_allgather)
        .max_by_key(|&n| job.outflow(n))
    {
        add(
            job.outflow(node),
            node,
            "must send its own blocks over its bus and links",
        );
    }
    for &node in &receivers {
        add(
            job.inflow(node),
            node,
            "must take in the other nodes' blocks: the cut is its bus and links",
        );
        add(
            job.delivery(node),
            node,
            "must fill its outputs, by its CPUs or over its bus",
        );
        add(
            job.combining(node),
            node,
            "must hear from every rank, and each message takes its time",
        );
    }
    // The first of equals is the one that says most.
    let best = bounds.into_iter().rev().max_by_key(|bound| bound.time);
    let mut best = best
        .filter(|bound| bound.time > Time::ZERO)
        .unwrap_or_else(|| Bound::new(Time::ZERO, "nothing has to take time"));
    best.time += spec.call_overhead;
    best
}

/// The time for `bytes` to cross a machine node's bus and its links in one direction.
fn through(spec: &Spec, node: u32, bytes: u64) -> Time {
    let links = spec.topology.node_pace(node).time(bytes) / spec.nic.count.into();
    links.max(spec.bus.pace.time(bytes))
}

impl Job<'_> {
    fn through(&self, node: usize, bytes: u64) -> Time {
        through(self.spec, self.placement[node], bytes)
    }

    /// A block cannot start to enter the node before it has come the distance from its own.
    fn inflow(&self, node: usize) -> Time {
        let (graph, layout) = (self.graph, self.problem.layout());
        let ways = self.ways(graph.entrances(node));
        let mut by_latency = BTreeMap::new();
        for (other, &bytes) in self.held.iter().enumerate() {
            if other != node && bytes > 0 {
                let homes = layout
                    .ranks_on(other)
                    .iter()
                    .map(|rank| graph.homes[rank.index()]);
                let latency = homes.map(|home| ways[home as usize]).min();
                *by_latency.entry(latency.unwrap_or_default()).or_insert(0) += bytes;
            }
        }
        let mut farther = 0;
        let ends = by_latency.iter().rev().map(|(&latency, bytes)| {
            farther += bytes;
            self.remote.send + latency + self.through(node, farther) + self.remote.recv
        });
        ends.max().unwrap_or_default()
    }

    /// In an allgather a node's own blocks have to leave it, over a bus that may also have to
    /// bring the others in.
    fn outflow(&self, node: usize) -> Time {
        if self.held.len() == 1 || self.held[node] == 0 {
            return Time::ZERO;
        }
        let mut busy = self.graph.fabric.nearest() + self.through(node, self.held[node]);
        if !self.spec.bus.duplex {
            busy = busy.max(self.spec.bus.pace.time(self.problem.total_bytes()));
        }
        self.remote.send + busy + self.remote.recv
    }

    /// Each byte of each output on the node is written by its rank's CPU or comes over the bus.
    fn delivery(&self, node: usize) -> Time {
        let problem = self.problem;
        let copies = self.spec.local.iter().map(|protocol| protocol.recv_copy);
        let copy = copies.fold(self.spec.memory.copy, Pace::min).bandwidth();
        let (mut bytes, mut bandwidth) = (0.0, 0.0);
        if self.held.len() > 1 {
            let link = self.spec.topology.node_pace(self.placement[node]);
            let links = link.bandwidth() * f64::from(self.spec.nic.count);
            bandwidth = links.min(self.spec.bus.pace.bandwidth());
        }
        let ranks = problem.layout().ranks_on(node).iter();
        for &rank in ranks.filter(|&&rank| problem.has_output(rank)) {
            let in_place = u64::from(problem.in_place()) * problem.count(rank);
            bytes += (problem.total_bytes() - in_place) as f64;
            bandwidth += copy;
        }
        // Shaved, so that rounding cannot lift it above a run that meets it exactly.
        Time::from_ps((bytes / bandwidth * 1e12 * (1.0 - 1e-12)) as u64)
    }

    /// Blocks can only be brought together so fast: a NIC takes one message in each gap, and a
    /// CPU one in each overhead.
    fn combining(&self, node: usize) -> Time {
        let (layout, remote, nic) = (self.problem.layout(), self.remote, self.spec.nic);
        let others = (self.held.iter().enumerate()).filter(|&(n, &bytes)| n != node && bytes > 0);
        let nodes = 1 + others.count() as u64;
        let message = remote.send + self.graph.fabric.nearest() + remote.recv;
        let cpus = (0..self.held.len()).map(|n| layout.ranks_on(n).len());
        let cpus = cpus.max().unwrap_or(1) as u64;
        let by_nics = fan_in(nodes, message, nic.gap, nic.count.into());
        let by_cpus = fan_in(nodes, message, remote.recv, cpus);

        let local = Least::of(&self.spec.local);
        let (mut message, mut recv) = (message, remote.recv);
        if self.held.len() == 1 {
            (message, recv) = (local.send + local.recv, local.recv);
        } else if cpus > 1 {
            (message, recv) = (message.min(local.send + local.recv), recv.min(local.recv));
        }
        let ranks = self.problem.all_ranks();
        let ranks = ranks.filter(|&rank| self.problem.count(rank) > 0).count();
        let by_ranks = fan_in(ranks as u64, message, recv, 1);
        by_nics.max(by_cpus).max(by_ranks)
    }
}

/// The least time to bring together what `parties` hold, if a message takes `latency` and a party
/// takes in `lanes` messages in each `gap`. Backwards in time this is a broadcast, for which it is
/// best that everyone informed sends as often as it can.
fn fan_in(parties: u64, latency: Time, gap: Time, lanes: u64) -> Time {
    if parties <= 1 {
        return Time::ZERO;
    }
    let mut informed = 1;
    let mut arrivals = BTreeMap::from([(latency, lanes)]);
    while let Some((time, count)) = arrivals.pop_first() {
        informed += count;
        if informed >= parties || gap == Time::ZERO {
            return time;
        }
        *arrivals.entry(time + gap).or_default() += count;
        *arrivals.entry(time + latency).or_default() += count * lanes;
    }
    unreachable!("every arrival brings more")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fan_in_is_binomial_or_fibonacci() {
        let ns = Time::from_ns;
        assert_eq!(fan_in(1024, ns(1), ns(1), 1), ns(10));
        assert_eq!(fan_in(1025, ns(1), ns(1), 1), ns(11));
        assert_eq!(fan_in(27, ns(1), ns(1), 2), ns(3));
        // With a latency of two gaps: 1, 1, 2, 3, 5, 8, 13.
        assert_eq!(fan_in(13, ns(2), ns(1), 1), ns(6));
    }
}
