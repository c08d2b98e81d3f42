//! Direct exchange, as in UCC and SimGrid: send the own block to r + 1, r + 2 and so on, a window
//! at a time. Or, in step i, swap blocks with r XOR i. Nothing is forwarded.
//!
//! ```text
//!     ┌─► r + 1
//! r ──┼─► r + 2
//!     └─► r + 3
//! ```
//!
//! Rounds `p − 1`, bytes `(p − 1) m`, scratch `0`. Pairing by XOR takes 2^⌈log2 p⌉ − 1 rounds,
//! and a member sits out those in which it has no partner.

use crate::algorithm::{Algorithm, Args, Group, Info, Param, Part, Shift, Shifts, Stage};
use crate::algorithms::{trailing, window};
use crate::{Collective, ScheduleError};

pub(super) struct Direct;

impl Algorithm for Direct {
    fn info(&self) -> Info {
        Info::new(
            Collective::Allgather,
            "direct",
            "Every rank sends its block to every other",
        )
        .with_param(
            window(8)
                .with_help("peers in flight; 0 is all")
                .with_trials(&["8", "1", "64"]),
        )
        .with_param(
            Param::choice("pairing", &["shift", "xor"])
                .with_help("send to r + i, or swap with r XOR i"),
        )
        .with_costs("p − 1", "(p − 1) m", "0")
    }

    fn plan(&self, group: &Group, args: &Args) -> Result<Stage, ScheduleError> {
        let (p, ahead) = (group.size(), trailing(args.number("window")));
        if args.choice("pairing") == "shift" {
            let steps = Shifts {
                send: [Shift(1, 1), Shift(0, 0)],
                recv: [Shift(-1, -1), Shift(-1, -1)],
                ahead: Some(ahead),
            };
            return Ok(steps.stage(group));
        }
        let stage = Stage::new(
            group,
            move |_| p.next_power_of_two() - 1,
            move |me, i, step| {
                let peer = me ^ (i + 1);
                if peer < p {
                    step.recv(peer, Part::block(peer));
                    step.send(peer, Part::block(me));
                }
                step.leave_in_flight(ahead, ahead);
            },
        );
        Ok(stage.blockwise())
    }
}
