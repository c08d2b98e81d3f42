//! The two arguments that look at the whole graph: its tightest cut and its longest distance.

use std::cmp::Reverse;

use gatherkit::Collective;
use gatherkit::figures::{counted, figure, grouped};

use super::{Bound, Job, Least, flow};
use crate::Time;
use crate::machine::capacity::{Arc, Capacities, Carrier};
use crate::machine::ways::ways_to;

/// The links of a cut that its description names.
const NAMED: usize = 4;

pub(super) fn arcs_into(graph: &Capacities<'_>) -> Vec<Vec<(u32, f64)>> {
    let mut into = vec![Vec::new(); graph.vertices as usize];
    for arc in graph.arcs.iter().filter(|arc| arc.bandwidth > 0.0) {
        into[arc.to as usize].push((arc.from, arc.latency.as_ps() as f64));
    }
    into
}

impl Job<'_> {
    /// The least latency from each vertex to any of `goals`.
    pub(super) fn ways(&self, goals: impl IntoIterator<Item = u32>) -> Vec<Time> {
        let into = |vertex: usize| self.into[vertex].iter().map(|it| (it.0, it.1, ()));
        let ways = ways_to(goals, self.into.len(), into).into_iter();
        ways.map(|way| Time::from_ps(way.0 as u64)).collect()
    }

    /// The bytes that start at each vertex, and the vertices that need them all.
    fn ends(&self) -> (Vec<u64>, Vec<u32>) {
        let (problem, graph) = (self.problem, self.graph);
        let mut bytes = vec![0; graph.vertices as usize];
        for rank in problem.all_ranks() {
            bytes[graph.homes[rank.index()] as usize] += problem.count(rank);
        }
        let mut sinks = vec![graph.homes[problem.root().index()]];
        if problem.collective() == Collective::Allgather {
            sinks.clone_from(&graph.homes);
            sinks.sort_unstable();
            sinks.dedup();
        }
        (bytes, sinks)
    }

    /// The overheads of a message that may stay in its node. A copy may hide that of its receive.
    fn any_send(&self) -> Time {
        self.remote.send.min(Least::of(&self.spec.local).send)
    }

    /// Whatever starts on one side of a cut must cross it to reach a receiver on the other.
    pub(super) fn cut(&self, budget: u64) -> Option<Bound> {
        let (graph, (bytes, sinks)) = (self.graph, self.ends());
        let packets = self.spec.packets;
        let payload = packets.payload as f64 / (packets.payload + packets.header) as f64;
        // The fast wire keeps no queue for a pool that is within this of its nodes' links together.
        let pools = if graph.fabric.pools().is_some() {
            1.0002
        } else {
            1.0
        };
        let usable = |arc: &Arc| match arc.carrier {
            Carrier::Link(_) => arc.bandwidth * payload * pools,
            Carrier::Nic { .. } => arc.bandwidth * payload,
            _ => arc.bandwidth,
        };
        let arcs = Vec::from_iter(graph.arcs.iter().map(|arc| (arc.from, arc.to, usable(arc))));
        let beyond = flow::tightest(&arcs, &bytes, &sinks, budget)?;

        let crosses = |arc: &&Arc| {
            !beyond[arc.from as usize] && beyond[arc.to as usize] && arc.bandwidth > 0.0
        };
        let crossing = Vec::from_iter(graph.arcs.iter().filter(crosses));
        let behind: u64 = bytes
            .iter()
            .zip(&beyond)
            .filter(|it| !it.1)
            .map(|it| it.0)
            .sum();
        let bandwidth: f64 = crossing.iter().copied().map(usable).sum();
        let message = |arc: &&Arc| {
            let remote = self.remote.send + graph.fabric.nearest() + self.remote.recv;
            match arc.carrier {
                Carrier::Link(_) => remote + arc.latency,
                Carrier::Nic { .. } => remote,
                _ => self.any_send() + arc.latency,
            }
        };
        let first = crossing
            .iter()
            .map(message)
            .min()
            .filter(|_| bandwidth.is_finite())?;
        // Shaved, so that rounding cannot lift it above a run that meets it exactly.
        let time = first + Time::from_ps((behind as f64 / bandwidth * 1e12 * (1.0 - 1e-9)) as u64);

        let cut = Vec::from_iter(crossing.iter().map(|arc| graph.name(arc)));
        let more =
            (cut.len() > NAMED).then(|| format!("; and {} more", grouped(cut.len() - NAMED)));
        let reason = format!(
            "{} must cross a cut of {} GB/s: {}{}",
            counted(behind, "byte"),
            figure(bandwidth / 1e9),
            cut[..cut.len().min(NAMED)].join("; "),
            more.unwrap_or_default()
        );
        Some(Bound { time, reason, cut })
    }

    /// A block needs at least the latency of the shortest way to the receiver farthest from it.
    ///
    /// It looks from up to `sweeps` receivers, each time from the one that may have the longest way.
    pub(super) fn distance(&self, sweeps: usize) -> Option<Bound> {
        let (graph, (bytes, sinks)) = (self.graph, self.ends());
        let mut at_most = vec![Time::MAX; sinks.len()];
        let (mut longest, mut both) = (None::<(Time, [u32; 2])>, None);
        for _ in 0..sweeps {
            let (&most, &sink) = at_most
                .iter()
                .zip(&sinks)
                .max_by_key(|it| (it.0, Reverse(it.1)))?;
            if longest.is_some_and(|it| most <= it.0) {
                break;
            }
            let ways = self.ways([sink]);
            let sources = (0..graph.vertices).filter(|&it| it != sink && bytes[it as usize] > 0);
            let farthest = sources.map(|it| (ways[it as usize], [it, sink])).max();
            let far = farthest.map_or(Time::ZERO, |it| it.0);
            for (most, &other) in at_most.iter_mut().zip(&sinks) {
                *most = (*most).min(far + ways[other as usize]);
            }
            longest = longest.max(farthest);
            both = both.max(self.far_intake(sink, &ways, &bytes));
        }
        let (latency, ends) = longest.filter(|it| it.0 < Time::MAX)?;
        let [from, to] = ends.map(|end| {
            let is_there = |rank: &gatherkit::Rank| graph.homes[rank.index()] == end;
            self.problem.all_ranks().find(is_there).unwrap_or_default()
        });
        let layout = self.problem.layout();
        let overheads = match layout.node_index(from) == layout.node_index(to) {
            true => self.any_send(),
            false => self.remote.send + self.remote.recv,
        };
        let reason = format!("the shortest way from rank {from} to rank {to} takes {latency}");
        let both = both
            .filter(|it| it.0 > overheads + latency)
            .map(|(time, switch)| {
                let switch = graph.fabric.switch_name(switch);
                Bound::new(
                    time,
                    format!(
                        "the blocks from afar come late, and must then cross the cut round {switch}"
                    ),
                )
            });
        both.or(Some(Bound::new(overheads + latency, reason)))
    }

    /// Blocks cannot start to enter the one switch of `sink` before they have come their `ways`.
    /// That does not hold on the fast wire, which takes the links of a route before a head is there.
    fn far_intake(&self, sink: u32, ways: &[Time], bytes: &[u64]) -> Option<(Time, u32)> {
        let graph = self.graph;
        let into = |vertex| {
            graph
                .arcs
                .iter()
                .filter(move |arc| arc.to == vertex && arc.bandwidth > 0.0)
        };
        let switch = into(sink).next().filter(|_| self.spec.by_packet)?.from;
        if !into(sink).all(|arc| arc.from == switch && matches!(arc.carrier, Carrier::Nic { .. })) {
            return None;
        }
        // Its own nodes' blocks are left out, so their links count only if they can pass others on.
        let is_leaf =
            |arc: &&Arc| matches!(arc.carrier, Carrier::Nic { .. }) && self.spec.nic.count == 1;
        let bandwidth: f64 = into(switch)
            .filter(|arc| !is_leaf(arc))
            .map(|arc| arc.bandwidth)
            .sum();
        let sources = ways
            .iter()
            .zip(bytes)
            .filter(|it| *it.0 > graph.fabric.nearest() && *it.1 > 0);
        let mut sources = Vec::from_iter(sources.filter(|_| self.spec.inside.levels.is_empty()));
        sources.sort_unstable();
        let mut farther = 0;
        let ends = sources.into_iter().rev().map(|(&way, bytes)| {
            farther += bytes;
            way + Time::from_ps((farther as f64 / bandwidth * 1e12 * (1.0 - 1e-9)) as u64)
        });
        Some((self.remote.send + ends.max()? + self.remote.recv, switch))
    }
}
