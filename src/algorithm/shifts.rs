//! Steps that swap one block each, by a rule so plain that a simulator can apply it by itself.
//! The longest schedules are of this kind, and making their rounds was a third of their cost.

use super::{Group, Part, Stage};
use crate::schedule::Gate;

/// For member r in step i, the member or block r + first + i × stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shift(pub(crate) i8, pub(crate) i8);

impl Shift {
    #[inline(always)]
    pub(crate) fn at(self, me: usize, i: usize, p: usize) -> usize {
        let place = me as isize + self.0 as isize + i as isize * self.1 as isize;
        let place = if place < 0 { place + p as isize } else { place } as usize;
        if place < p { place } else { place - p }
    }
}

/// Each of p − 1 steps. No shift may go further than p.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shifts {
    /// To whom, and which block.
    pub(crate) send: [Shift; 2],
    /// From whom, and which block.
    pub(crate) recv: [Shift; 2],
    /// The steps that may be in flight when the next starts. With any, receives come first.
    pub(crate) ahead: Option<usize>,
}

impl Shifts {
    #[inline(always)]
    pub(crate) fn gate(&self) -> Gate {
        let ahead = u32::try_from(self.ahead.unwrap_or(0)).unwrap_or(u32::MAX);
        Gate::new(ahead, ahead)
    }

    pub(crate) fn stage(self, group: &Group) -> Stage {
        let p = group.size();
        let stage = Stage::new(
            group,
            move |_| p - 1,
            move |me, i, step| {
                let [[to, sent], [from, received]] =
                    [self.send, self.recv].map(|it| it.map(|it| it.at(me, i, p)));
                if self.ahead.is_none() {
                    step.send(to, Part::block(sent));
                }
                step.recv(from, Part::block(received));
                if let Some(ahead) = self.ahead {
                    step.send(to, Part::block(sent));
                    step.leave_in_flight(ahead, ahead);
                }
            },
        );
        stage.blockwise().made_of(self)
    }
}
