//! Any gather inside each node, then any gather among the nodes' leaders, as in Open MPI's `han`
//! and MVAPICH. Unlike theirs it takes uneven nodes and any placement. The root leads its node.
//!
//! ```text
//! [0 ◄─ 1 2 3]   [4 ◄─ 5 6]   [7 ◄─ 8]       intra
//!  0 ◄─────────── 4, ───────── 7             inter
//! ```
//!
//! Rounds `1 + ⌈log2 N⌉`, bytes `(p − 1) m`, scratch `⌊N / 2⌋ l m`. If a node's ranks are not
//! adjacent, the root gathers into p m bytes of scratch and reorders them in one more round.
//!
//! With `intra=hierarchical` that stage does the same inside a node, with the parts of the layout's
//! next level for nodes, and so on to any depth.

use crate::algorithm::{Algorithm, Args, Group, Info, Param, Stage};
use crate::algorithms::compose::Nodes;
use crate::{Collective, Layout, ScheduleError};

pub(super) struct Hierarchical;

impl Algorithm for Hierarchical {
    fn info(&self) -> Info {
        Info::new(
            Collective::Gather,
            "hierarchical",
            "A gather in each node, then one among the nodes",
        )
        .with_param(
            Param::stage("intra", Collective::Gather, "linear:window=0")
                .with_help(
                    "the gather inside each node; `hierarchical` adds a level, such as sockets",
                )
                .with_trials(&["linear:window=0", "binomial"]),
        )
        .with_param(
            Param::stage("inter", Collective::Gather, "binomial")
                .with_help("the gather among the leaders")
                .with_trials(&["binomial", "linear:window=0", "tree", "irregular-tree"]),
        )
        .with_param(
            Param::number("leaders", 1, 1..=Layout::MAX_RANKS)
                .with_help("leaders on each node")
                .with_trials(&["1", "2"]),
        )
        .with_param(
            Param::flag("overlap", false)
                .with_help("leaders receive from other nodes while their own still gathers"),
        )
        .with_costs("1 + ⌈log2 N⌉", "(p − 1) m", "⌊N / 2⌋ l m")
    }

    fn plan(&self, group: &Group, args: &Args) -> Result<Stage, ScheduleError> {
        let nodes = Nodes::nested(group, args)?;
        let inter = args.stage("inter", nodes.leaders())?;
        nodes.gather(
            |team| args.stage("intra", team),
            inter,
            args.flag("overlap"),
        )
    }
}
