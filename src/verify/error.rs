//! What the verifier says when a schedule is wrong.

use std::fmt;

use crate::Rank;
use crate::schedule::Op;

/// The kinds of mistake in a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// A span is outside its buffer, or the input is written.
    OutOfBounds,
    /// A message names the rank itself, or a rank or set that does not exist.
    BadPeer,
    /// A write overlaps an operation that may be in flight with it.
    Race,
    /// Memory is read before anything has been put there.
    Unwritten,
    /// The two ends of a message or a copy differ in length.
    LengthMismatch,
    /// A send has no receive, or a receive no send.
    Unmatched,
    /// Ranks wait for each other in a cycle.
    Deadlock,
    /// A block is missing from the output or in the wrong place, or a gap is written.
    WrongResult,
    /// More than 16,000,000 messages may be in flight at once. The schedule need not be wrong.
    PastLimit,
}

/// The first mistake found in a schedule. Its message names the rank, round, peer and span.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct VerifyError {
    fault: Fault,
    rank: Rank,
    round: Option<usize>,
    message: String,
}

impl VerifyError {
    /// The kind of mistake.
    pub fn fault(&self) -> Fault {
        self.fault
    }

    /// The rank where it showed.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The round where it showed, unless that was in the final result.
    pub fn round(&self) -> Option<usize> {
        self.round
    }

    pub(super) fn in_result(rank: Rank, detail: impl fmt::Display) -> Self {
        let message = format!("wrong result on rank {rank}: {detail}");
        Self {
            fault: Fault::WrongResult,
            rank,
            round: None,
            message,
        }
    }
}

/// One operation of one rank.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub(super) rank: Rank,
    pub(super) round: usize,
    pub(super) op: Op,
}

impl Site {
    #[cold]
    pub(super) fn past_limit(self) -> VerifyError {
        let detail = "passes the limit of 16,000,000 messages in flight at once; use a window, or \
                      fewer ranks or segments";
        self.error(Fault::PastLimit, detail)
    }

    /// An error that reads "rank 1, round 2: the send of … `detail`".
    #[cold]
    pub(super) fn error(self, fault: Fault, detail: impl fmt::Display) -> VerifyError {
        VerifyError {
            fault,
            rank: self.rank,
            round: Some(self.round),
            message: format!("{self} {detail}"),
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "rank {}, round {}: the {}",
            self.rank, self.round, self.op
        )
    }
}
