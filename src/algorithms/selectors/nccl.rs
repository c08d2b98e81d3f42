//! What NCCL 2.30 runs, from its `graph/tuning.cc` and `enqueue.cc`: the algorithm and protocol
//! whose latency + bytes ÷ bandwidth is least, on as many channels as the size can fill.
//!
//! The constants are those for Hopper GPUs on NVLink in Intel hosts. They rank the choices and
//! predict no time. Times are in nanoseconds, and rates in bytes a nanosecond.

use crate::algorithm::{Info, Selector};
use crate::{Collective, Problem, ScheduleError, Spec};

/// A rail's rate where the backend does not say: 200 Gbit/s.
const ASSUMED_RATE: f64 = 25.0;
/// A slot of a channel's buffer.
const SLOT: u64 = 512 << 10;
/// The least that a channel is given to move.
const LEAST_TRAFFIC: u64 = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Ll,
    Ll128,
    Simple,
}

pub(super) struct Nccl(pub(super) Collective);

impl Selector for Nccl {
    fn info(&self) -> Info {
        Info::new(self.0, "nccl", "What NCCL chooses by default")
    }

    fn select(&self, problem: &Problem) -> Result<Spec, ScheduleError> {
        Ok(match self.0 {
            Collective::Gather => Spec::new("linear").with("window", 0),
            Collective::Allgather => Job::of(problem).allgather(),
        })
    }
}

struct Job {
    ranks: u64,
    nodes: u64,
    total: u64,
    /// The rings that differ. NCCL runs two channels on each.
    rings: u64,
    /// Of all rings together.
    rate: f64,
}

impl Job {
    fn of(problem: &Problem) -> Self {
        let (layout, offered) = (problem.layout(), problem.capabilities());
        let (ranks, nodes) = (problem.ranks() as u64, layout.nodes().len() as u64);
        let (rings, rate) = match (nodes, offered.costs()) {
            (1, None) => (1, 0),
            (1, Some(costs)) => (
                1 + u32::from(costs.pair_bandwidth > 0),
                costs.part_bandwidth,
            ),
            (_, costs) => (offered.rails(), costs.map_or(0, |it| it.node_bandwidth)),
        };
        let used = u64::from(rings).min(ranks.div_ceil(nodes)).min(32);
        let rate = match rate {
            0 => ASSUMED_RATE * used as f64,
            _ => f64::from(rate) / 1e3,
        };
        Self {
            ranks,
            nodes,
            total: problem.total_bytes(),
            rings: used,
            rate,
        }
    }

    fn allgather(&self) -> Spec {
        let rings = [Protocol::Ll, Protocol::Ll128, Protocol::Simple].map(|it| (it, self.ring(it)));
        let (protocol, time) = rings
            .into_iter()
            .fold(rings[0], |best, it| if it.1 < best.1 { it } else { best });
        if self.nodes == self.ranks && self.nodes > 1 && self.pat() < time {
            let share = (self.total / self.ranks).div_ceil(self.channels(Protocol::Simple));
            let blocks = (SLOT / share.max(1)).clamp(1, self.ranks.next_power_of_two());
            let pat = Spec::new("pat").with("blocks", 1u64 << blocks.ilog2());
            return pat.with("slots", 8).with("pack", "yes");
        }
        // Simple moves a chunk as two slices. The others stream it, with a flag in each line.
        Spec::new("multi-ring")
            .with("rings", self.channels(protocol).min(self.rings))
            .with("pieces", 1 + u8::from(protocol == Protocol::Simple))
    }

    fn ring(&self, protocol: Protocol) -> f64 {
        let (rate, alone) = (self.rate, self.nodes == self.ranks);
        let ll_cap = match self.nodes {
            1 => 141.0,
            2 => 39.0,
            _ => 20.4,
        };
        // To start, for a hop in a node, for one between nodes, and for that with one GPU a node.
        let (base, inner, outer, exposed, rate) = match protocol {
            Protocol::Ll if self.nodes > 1 => (6600, 1000, 2700, 5000, (rate * 0.5).min(ll_cap)),
            Protocol::Ll => (6600, 600, 2700, 5000, (rate * 0.5).min(ll_cap)),
            Protocol::Ll128 => (14_000, 1900, 4000, 8500, rate * 0.92),
            Protocol::Simple => (8400, 3400, 14_000, 14_000, rate),
        };
        let outer = if alone { exposed } else { outer };
        let latency = base + (self.ranks - self.nodes) * inner + (self.nodes - 1) * outer;
        latency as f64 + (self.total - self.total / self.ranks) as f64 / rate
    }

    fn pat(&self) -> f64 {
        let latency = 8000 + u64::from(self.nodes.ilog2()) * 4000 + self.ranks * 2800;
        latency as f64 + self.total as f64 / (self.rate * 0.75)
    }

    /// A channel is dropped while its threads would have too little to do.
    fn channels(&self, protocol: Protocol) -> u64 {
        let (least, traffic) = match protocol {
            Protocol::Ll => (512 * 8 * self.ranks, 4 * self.total),
            Protocol::Ll128 => (640 * 8, self.total),
            Protocol::Simple => (512 * 64, self.total),
        };
        let filled = (self.total / least).min(traffic.div_ceil(LEAST_TRAFFIC));
        filled.clamp(1, 2 * self.rings)
    }
}
