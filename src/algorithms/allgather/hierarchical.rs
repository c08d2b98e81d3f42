//! Any gather inside each node, any allgather among the nodes' leaders, and a broadcast inside
//! each node, as in Open MPI's `han` and MVAPICH. Unlike theirs it takes uneven nodes and any
//! placement.
//!
//! ```text
//! [0 ◄─ 1 2 3]   [4 ◄─ 5 6]   [7 ◄─ 8]       intra
//!  0 ◄──────────► 4 ◄────────► 7             inter
//! [0 ─► 1 2 3]   [4 ─► 5 6]   [7 ─► 8]
//! ```
//!
//! Rounds `2 + ⌈log2 N⌉`, bytes `p m`, scratch `0`, where a node can multicast; otherwise the
//! broadcast is a binomial tree. If a node's ranks are not adjacent, every rank gathers into
//! p m bytes of scratch and reorders them in one more round.
//!
//! With `intra=hierarchical` the gather comes up through the layout's levels, and the broadcast goes
//! down them. With `overlap` a leader instead broadcasts to its whole team what each step of `inter`
//! brought, during the next step.

use crate::algorithm::{Algorithm, Args, Group, Info, Param, Stage};
use crate::algorithms::compose::Nodes;
use crate::{Collective, Layout, ScheduleError};

pub(super) struct Hierarchical;

impl Algorithm for Hierarchical {
    fn info(&self) -> Info {
        Info::new(
            Collective::Allgather,
            "hierarchical",
            "A gather in each node, an allgather among the nodes, a broadcast in each",
        )
        .with_param(
            Param::stage("intra", Collective::Gather, "linear:window=0")
                .with_help(
                    "the gather inside each node; `hierarchical` adds a level, such as sockets",
                )
                .with_trials(&["linear:window=0", "binomial"]),
        )
        .with_param(
            Param::stage("inter", Collective::Allgather, "bruck")
                .with_help("the allgather among the leaders")
                .with_trials(&["bruck", "ring", "recursive-doubling", "neighbor-exchange"]),
        )
        .with_param(
            Param::number("leaders", 1, 1..=Layout::MAX_RANKS)
                .with_help("leaders on each node")
                .with_trials(&["1", "2"]),
        )
        .with_param(
            Param::flag("overlap", false)
                .with_help("leaders pass blocks on in their nodes as they arrive"),
        )
        .with_costs("2 + ⌈log2 N⌉", "p m", "0")
    }

    fn plan(&self, group: &Group, args: &Args) -> Result<Stage, ScheduleError> {
        let nodes = Nodes::nested(group, args)?;
        let inter = args.stage("inter", nodes.leaders())?;
        nodes.allgather(
            |team| args.stage("intra", team),
            inter,
            args.flag("overlap"),
        )
    }
}
