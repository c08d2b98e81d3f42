//! What a timeout counts.
//!
//! A run may be queued behind any that was in flight when the wait for it began, so what those
//! move is its progress too. What later runs move is not, since they could go on for ever.

use std::time::{Duration, Instant};

/// The time between two looks at a run counts for at most this part of a timeout. So a caller that
/// computes, or a process that is suspended, does not use it up.
pub(super) const LOOKS: u32 = 8;

/// A run's place in the engine's counts of starts and of movements.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Age {
    pub(super) started: u64,
    /// When the transport last named one of its messages as moving.
    pub(super) stirred: u64,
}

/// The engine's counts, and how many of the awaited run's messages are complete.
#[derive(Clone, Copy, Debug)]
pub(super) struct Marks {
    pub(super) complete: usize,
    pub(super) moves: u64,
    pub(super) starts: u64,
}

#[derive(Clone, Copy, Debug)]
struct Survey {
    marks: Marks,
    has_later_runs: bool,
}

/// How long a run has been seen to stand still.
#[derive(Debug, Default)]
pub(super) struct Stall {
    /// The last survey, the last look, and the count of starts at the first.
    seen: Option<(Survey, Instant, u64)>,
    /// The time since that survey, and the time without progress before it.
    recent: Duration,
    quiet: Duration,
}

impl Stall {
    /// Looks at a run. It goes through the runs `in_flight` only [`LOOKS`] times in a timeout.
    pub(super) fn has_outlasted(
        &mut self,
        timeout: Duration,
        marks: Marks,
        in_flight: impl Iterator<Item = Age>,
        now: Instant,
    ) -> bool {
        let mut survey = Survey {
            marks,
            has_later_runs: false,
        };
        let (old, looked, first) = self.seen.get_or_insert((survey, now, marks.starts));
        let period = (timeout / LOOKS).max(Duration::from_nanos(1));
        self.recent += (now - std::mem::replace(looked, now)).min(period);
        if self.recent < period {
            return false;
        }
        let mut has_moved = marks.complete != old.marks.complete;
        for age in in_flight {
            survey.has_later_runs |= age.started > *first;
            has_moved |= age.started <= *first && age.stirred > old.marks.moves;
        }
        // With no later run about, even a movement that the transport has not named is not theirs.
        let is_alone = !old.has_later_runs && marks.starts == old.marks.starts;
        has_moved |= is_alone && marks.moves != old.marks.moves;
        self.quiet = match has_moved {
            true => Duration::ZERO,
            false => self.quiet + self.recent,
        };
        (*old, self.recent) = (survey, Duration::ZERO);
        self.quiet >= timeout
    }
}
