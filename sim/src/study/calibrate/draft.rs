//! A first machine file, and the knobs that the fit may turn in it.

use std::fmt::Write;

use gatherkit::text::format_size;

use super::estimate::Protocol;
use super::memory::Memory;
use super::regimes::Line;
use super::{Scope, TopologyKind};
use crate::machine::typical::Software;
use crate::machine::units::Unit;
use crate::study::fit::Knob;

/// Rates that differ by less are taken to be one.
const DISTINCT: f64 = 1.04;
/// A stream also waits for its reply, so it always falls a little short of the link.
const STREAM_DISTINCT: f64 = 1.1;
const US: f64 = 1e-6;

/// Of two knobs with the same effect, that of the earlier kind is fitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    LoneMessage,
    Stream,
    FullNode,
    Collective,
}

#[derive(Default)]
pub(super) struct Draft {
    pub(super) text: String,
    table: String,
    knobs: Vec<(Precedence, Knob)>,
}

/// What is asked of the machine besides its costs.
pub(super) struct Frame {
    pub(super) topology: TopologyKind,
    pub(super) capacity: usize,
    pub(super) job_nodes: usize,
    pub(super) ranks_per_node: usize,
    /// The bandwidth of a node's link, if it is known.
    pub(super) link: Option<f64>,
}

impl Draft {
    pub(super) fn new(
        frame: &Frame,
        remote: &[Protocol],
        local: &[Protocol],
        memory: Option<Memory>,
    ) -> Self {
        let remote = if remote.is_empty() {
            &[assumed(1.5, 12.5e3)]
        } else {
            remote
        };
        let local = if local.is_empty() {
            &[assumed(0.5, 6e3)]
        } else {
            local
        };
        let link = frame
            .link
            .map_or_else(|| fastest(remote), |rate| 1.0 / (rate * US));
        let path_us = remote[0].alone.fixed_us - 2.0 * remote[0].overhead_us;
        let switch_us = (path_us / 5.0).min(0.1);

        let mut draft = Self::opening(frame);
        draft.time(Precedence::Collective, "switch_latency", switch_us, 0.0);
        draft.table("link.node");
        draft.rate(Precedence::LoneMessage, "bandwidth", link);
        draft.table("nic");
        draft.line("count", 1, "assumed");
        draft.time(
            Precedence::LoneMessage,
            "latency",
            (path_us - switch_us) / 2.0,
            remote[0].alone.fixed_us / 2.0,
        );
        draft.table("memory");
        draft.rate(
            Precedence::Collective,
            "copy",
            link.min(fastest(local)).min(1e-4),
        );
        if let Some(Memory { bandwidth, cache }) = memory {
            draft.rate(Precedence::FullNode, "bandwidth", 1.0 / (bandwidth * US));
            let cache = format!("\"{}\"", format_size(cache));
            draft.line("cache", cache, "found: larger copies slow each other down");
        }
        draft.protocols(Scope::BetweenNodes, remote, path_us, link);
        draft.protocols(Scope::InsideNode, local, 0.0, 0.0);
        draft
    }

    /// Up to the last key of the topology.
    fn opening(frame: &Frame) -> Self {
        let mut draft = Self::default();
        draft.line("format", "1", "");
        draft.line("name", "\"calibrated\"", "");
        draft.line("description", "\"Fitted to benchmark output\"", "");
        draft.table("job");
        draft.line(
            "nodes",
            frame.job_nodes,
            "what commands simulate by default",
        );
        draft.line("ranks_per_node", frame.ranks_per_node, "");
        draft.table("topology");
        draft.shape(frame.topology, frame.capacity);
        draft
    }

    /// A machine whose values are all typical ones.
    pub(super) fn typical(frame: &Frame, software: Software) -> String {
        let mut draft = Self::opening(frame);
        draft.line("switch_latency", "\"130 ns\"", "assumed");
        draft.table("link.node");
        draft.line("bandwidth", "\"12.5 GB/s\"", "assumed");
        draft.table("nic");
        match software {
            Software::Mpi => draft.line("count", 1, "assumed"),
            Software::Nccl => {
                draft.line(
                    "count",
                    frame.ranks_per_node.min(16),
                    "assumed: one for each GPU",
                );
                draft.line("assignment", "\"in-order\"", "assumed");
            }
        }
        draft.line("latency", "\"450 ns\"", "assumed");
        draft.line("queues", "\"per-peer\"", "assumed");
        draft.text + "\n" + &Software::Mpi.tables()
    }

    pub(super) fn knobs(mut self) -> Vec<Knob> {
        self.knobs.sort_by_key(|entry| entry.0);
        self.knobs.into_iter().map(|entry| entry.1).collect()
    }

    fn shape(&mut self, topology: TopologyKind, nodes: usize) {
        let groups = nodes.div_ceil(256).max(2);
        let side = (2..).find(|side: &usize| side.pow(3) >= nodes).unwrap_or(2);
        let stages = (1..)
            .find(|&stages| 16usize.pow(stages) >= nodes)
            .unwrap_or(1);
        let grouped = [
            ("groups", groups),
            ("switches_per_group", 16),
            ("nodes_per_group", 256),
            ("global_links", (128 / (groups - 1)).max(1)),
            ("spines_per_group", 16),
        ];
        let (kind, sizes) = match topology {
            TopologyKind::Switch => ("switch", &[("nodes", nodes)][..]),
            TopologyKind::FatTree => (
                "fat-tree",
                &[("radix", 16), ("stages", stages as usize), ("taper", 1)][..],
            ),
            TopologyKind::Dragonfly => ("dragonfly", &grouped[..4]),
            TopologyKind::DragonflyPlus => ("dragonfly+", &grouped[..]),
            TopologyKind::Torus => ("torus", &[][..]),
        };
        let note = "assumed: benchmarks do not show it";
        self.line("kind", format!("\"{kind}\""), note);
        for (key, size) in sizes {
            self.line(key, size, note);
        }
        if topology == TopologyKind::Torus {
            self.line("dimensions", format!("[{side}, {side}, {side}]"), note);
        }
    }

    fn protocols(&mut self, scope: Scope, protocols: &[Protocol], path_us: f64, link: f64) {
        let family = if scope == Scope::InsideNode {
            "shared_memory"
        } else {
            "protocol"
        };
        let mut overhead_knob = 0;
        for (index, protocol) in protocols.iter().enumerate() {
            let mode = if protocol.rendezvous {
                "rendezvous"
            } else {
                "eager"
            };
            let alike = protocols[..index]
                .iter()
                .filter(|p| p.rendezvous == protocol.rendezvous);
            match alike.count() {
                0 => self.table(&format!("{family}.{mode}")),
                earlier => self.table(&format!("{family}.{mode}_{}", earlier + 1)),
            }
            let found = |after| {
                if protocol.only_streamed {
                    return "inferred: larger lone messages go at the stream's rate".to_owned();
                }
                format!(
                    "found: the switch comes after {}, at this size or sooner",
                    format_size(after)
                )
            };
            self.line(
                "from",
                format!("\"{}\"", format_size(protocol.from)),
                &protocol.after.map_or(String::new(), found),
            );
            let reason = if protocol.rendezvous {
                "inferred from the jump in latency"
            } else {
                "assumed"
            };
            self.line("mode", format!("\"{mode}\""), reason);

            // No benchmark here tells the two ends' overheads apart.
            if protocol.own_overhead {
                overhead_knob = self.knobs.len();
                self.time(
                    Precedence::Stream,
                    "send_overhead",
                    protocol.overhead_us,
                    0.0,
                );
            } else {
                self.follow("send_overhead", overhead_knob);
            }
            self.follow("recv_overhead", overhead_knob);

            let crossings = if protocol.rendezvous { 3.0 } else { 1.0 };
            let fixed_us = protocol.alone.fixed_us;
            let rest_us = (fixed_us - 2.0 * protocol.overhead_us - crossings * path_us).max(0.0);
            // Between nodes, the first protocol's latency is that of the NICs and the path.
            if index > 0 || scope == Scope::InsideNode {
                self.time(Precedence::LoneMessage, "latency", rest_us, fixed_us);
            }
            self.rates(scope, protocol, link);
        }
    }

    /// `link` is a time per byte.
    fn rates(&mut self, scope: Scope, protocol: &Protocol, link: f64) {
        let visible = protocol.share_of_bytes() > 0.03;
        let alone = visible.then_some(protocol.alone.us_per_byte);
        let streamed = protocol.streamed_us_per_byte;
        if scope == Scope::InsideNode {
            // In a stream the two copies overlap, and for a lone message they add up.
            let Some(slower) = streamed.filter(|&s| alone.is_none_or(|a| s < a)).or(alone) else {
                return self.line("recv_copy", true, "not determined: as memory.copy");
            };
            self.rate(Precedence::LoneMessage, "recv_copy", slower);
            if let Some(alone) = alone.filter(|&alone| alone > 1.2 * slower) {
                self.rate(
                    Precedence::Stream,
                    "send_copy",
                    (alone - slower).min(slower),
                );
            }
            return;
        }
        let streamed = streamed.filter(|&s| s > STREAM_DISTINCT * link);
        if let Some(alone) = alone.filter(|&a| a > DISTINCT * streamed.unwrap_or(link)) {
            self.rate(Precedence::LoneMessage, "bandwidth", alone);
        }
        if let Some(streamed) = streamed {
            self.rate(Precedence::LoneMessage, "rank_bandwidth", streamed);
        }
    }

    fn table(&mut self, name: &str) {
        self.table = name.to_owned();
        let _ = writeln!(self.text, "\n[{name}]");
    }

    fn line(&mut self, key: &str, value: impl std::fmt::Display, note: &str) {
        let mark = if note.is_empty() { "" } else { "  # " };
        let _ = writeln!(self.text, "{key} = {value}{mark}{note}");
    }

    /// A time that is only a part of `whole_us` is judged against that, and may be zero.
    fn time(&mut self, precedence: Precedence, key: &str, us: f64, whole_us: f64) {
        let knob = Knob::new(format!("{}.{key}", self.table), Unit::Seconds, us * US);
        self.knob(precedence, key, knob.within(whole_us * US));
    }

    fn rate(&mut self, precedence: Precedence, key: &str, us_per_byte: f64) {
        let rate = (1.0 / (us_per_byte * US)).clamp(1e4, 1e13);
        let knob = Knob::new(format!("{}.{key}", self.table), Unit::BytesPerSecond, rate);
        self.knob(precedence, key, knob);
    }

    fn knob(&mut self, precedence: Precedence, key: &str, knob: Knob) {
        self.line(key, knob.unit.to_toml(knob.value(0.0)), "");
        self.knobs.push((precedence, knob));
    }

    fn follow(&mut self, key: &str, knob: usize) {
        let leader = &mut self.knobs[knob].1;
        leader.keys.push(format!("{}.{key}", self.table));
        let text = leader.unit.to_toml(leader.value(0.0));
        self.line(key, text, "");
    }
}

/// A protocol for a scope in which nothing was measured.
fn assumed(latency_us: f64, bytes_per_us: f64) -> Protocol {
    Protocol {
        from: 0,
        after: None,
        last: 1 << 30,
        only_streamed: false,
        rendezvous: false,
        alone: Line {
            fixed_us: latency_us,
            us_per_byte: 1.0 / bytes_per_us,
        },
        streamed_us_per_byte: None,
        overhead_us: 0.2,
        own_overhead: true,
    }
}

/// The least time per byte that the curves show clearly, or else faintly, or else 100 Gbit/s.
pub(super) fn fastest(protocols: &[Protocol]) -> f64 {
    let least = |share: f64| {
        let alone = protocols.iter().filter(|p| p.share_of_bytes() > share);
        let streamed = protocols.iter().filter_map(|p| p.streamed_us_per_byte);
        alone
            .map(|p| p.alone.us_per_byte)
            .chain(streamed)
            .reduce(f64::min)
    };
    least(0.6).or(least(0.03)).unwrap_or(8e-5)
}
