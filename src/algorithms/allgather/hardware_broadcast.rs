//! Allgather by the switches' multicast, as on QsNet (and see arXiv 2408.13356). Each node
//! gathers, its leader multicasts the node's blocks, a few leaders at a time, and each node
//! shares them as they arrive. Or, for blocks so small that a message from every leader would
//! cost more than the bytes, the leaders gather too and the root makes one multicast.
//!
//! ```text
//! [0 ◄─ 1 2 3] ══╦══► [4 ─► 5 6 7]
//!                ╚══► [8 ─► 9 10 11]       and likewise from 4 and 8
//! ```
//!
//! Rounds `N + 2`, bytes `p m`, scratch `0`, with `from=leaders` where the machine can multicast.
//! Where it cannot, as to nodes that are not contiguous on QsNet, binomial trees stand in and a
//! note says so.

use crate::algorithm::{Algorithm, Args, Group, Info, Param, Part, Stage};
use crate::algorithms::compose::{Nodes, broadcast};
use crate::algorithms::gather::{linear, tree};
use crate::algorithms::{log2_ceil, trailing, window};
use crate::{Collective, Layout, ScheduleError};

/// A message costs its receiver about as long as this many bytes take to arrive.
const MESSAGE: u64 = 256;
/// A tree takes several steps where a multicast takes one, so more must be under way.
const TREES_FOR_A_MULTICAST: usize = 8;

pub(super) struct HardwareBroadcast;

impl Algorithm for HardwareBroadcast {
    fn info(&self) -> Info {
        Info::new(
            Collective::Allgather,
            "hardware-broadcast",
            "The switches multicast each node's blocks",
        )
        .with_param(
            Param::choice("from", &["auto", "leaders", "root"]).with_help(
                "every leader multicasts, or the root does once after a gather; `auto` goes by \
                     the size, and widens the window where trees stand in",
            ),
        )
        .with_param(
            window(8)
                .with_help("leaders that multicast at a time; 0 is all")
                .with_trials(&["8", "1", "4", "64"]),
        )
        .with_param(
            Param::flag("overlap", true)
                .with_help("leaders pass blocks on in their nodes as they arrive"),
        )
        .with_param(
            Param::number("batch", 1, 1..=Layout::MAX_RANKS)
                .with_help(
                    "leaders that multicast in one step, whose blocks are passed on together",
                )
                .with_trials(&["1", "4"]),
        )
        .with_costs("N + 2", "p m", "0")
        .with_limits("emulated by trees where the machine cannot multicast")
    }

    fn plan(&self, group: &Group, args: &Args) -> Result<Stage, ScheduleError> {
        let batch = args.number("batch");
        let nodes = Nodes::new(group, 1)?.joining(batch > 1);
        let (leaders, window) = (nodes.leaders(), args.number("window"));
        // With few nodes, the levels of a gather cost as much as the messages that they save.
        let count = leaders.size() as u64;
        let is_small = group.total_bytes() / count < MESSAGE.min(2 * count);
        let inter = match args.choice("from") {
            "root" => from_root(leaders, 4)?,
            "leaders" => from_each(leaders, (window, batch), window),
            _ if is_small => {
                group.note("from the root at this size");
                from_root(leaders, 4)?
            }
            _ => from_each(leaders, (window, batch), window * TREES_FOR_A_MULTICAST),
        };
        nodes.allgather(
            |node| Ok(linear::stage(node, 0)),
            inter,
            args.flag("overlap"),
        )
    }
}

/// A tree gather and one multicast.
pub(super) fn from_root(leaders: &Group, radix: usize) -> Result<Stage, ScheduleError> {
    let gather = tree::stage(leaders, radix, 0);
    Stage::sequence(
        leaders,
        [
            gather,
            broadcast::multicast_or_tree(leaders, "across nodes"),
        ],
    )
}

/// `window` multicasts are in flight and `batch` start in each step, or else `trees` do.
fn from_each(leaders: &Group, (window, batch): (usize, usize), trees: usize) -> Stage {
    let p = leaders.size();
    if let Some(set) = leaders.multicast() {
        let (steps, ahead) = (p.div_ceil(batch), trailing(window.div_ceil(batch)));
        return Stage::new(
            leaders,
            move |_| steps,
            move |_, i, step| {
                for origin in i * batch..p.min((i + 1) * batch) {
                    step.multicast(set, origin, Part::block(origin));
                }
                step.leave_in_flight(ahead, ahead);
            },
        );
    }
    broadcast::note_emulation(leaders, "across nodes");
    // A batch of trees starts in each step, and every tree under way grows by a level.
    let (levels, batch) = (log2_ceil(p), if trees == 0 { p } else { trees.min(p) });
    Stage::new(
        leaders,
        move |_| p.div_ceil(batch) + levels - 1,
        move |me, i, step| {
            for level in 0..levels.min(i + 1) {
                let (d, first) = (1 << level, (i - level) * batch);
                for origin in first..p.min(first + batch) {
                    let v = leaders_after(origin, me, p);
                    if v < d && v + d < p {
                        step.send(me + d, Part::block(origin));
                    } else if (d..2 * d).contains(&v) {
                        step.recv(me + p - d, Part::block(origin));
                    }
                }
            }
        },
    )
}

/// How many places after `origin` `member` comes. A division here would be most of a step.
fn leaders_after(origin: usize, member: usize, p: usize) -> usize {
    if member >= origin {
        member - origin
    } else {
        member + p - origin
    }
}
