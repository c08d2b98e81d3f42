//! The ring: in step i, send block r − i to r + 1 and receive block r − i − 1 from r − 1.
//! Every MPI library has it.
//!
//! ```text
//! 0 ─► 1 ─► 2 ─► 3
//! ▲──────────────┘
//! ```
//!
//! Rounds `p − 1`, bytes `(p − 1) m`, scratch `0`.

use crate::algorithm::{Algorithm, Args, Group, Info, Shift, Shifts, Stage};
use crate::{Collective, ScheduleError};

pub(super) struct Ring;

impl Algorithm for Ring {
    fn info(&self) -> Info {
        Info::new(
            Collective::Allgather,
            "ring",
            "Each block travels once round a ring",
        )
        .with_costs("p − 1", "(p − 1) m", "0")
    }

    fn plan(&self, group: &Group, _: &Args) -> Result<Stage, ScheduleError> {
        Ok(stage(group))
    }
}

pub(super) fn stage(group: &Group) -> Stage {
    let steps = Shifts {
        send: [Shift(1, 0), Shift(0, -1)],
        recv: [Shift(-1, 0), Shift(-1, -1)],
        ahead: None,
    };
    steps.stage(group)
}
