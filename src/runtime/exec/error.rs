//! Why a collective did not run.

use std::sync::Arc;
use std::time::Duration;

use crate::text::format_size;
use crate::transport::TransportError;
use crate::verify::VerifyError;
use crate::{ProblemError, Rank, ScheduleError};

/// Why a collective did not run.
///
/// After [`Timeout`](Self::Timeout) or [`Transport`](Self::Transport) the output holds unspecified
/// bytes, nothing touches the buffers any more, and the communicator is [broken](Self::Broken).
/// After any other error nothing was started, and the communicator works as before.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each message says what its variant and fields mean"
)]
pub enum Error {
    #[error(transparent)]
    Problem(#[from] ProblemError),
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
    #[error("the algorithm is not safe to run: {0}")]
    Unsafe(#[from] VerifyError),
    #[error(
        "the algorithm is not safe to run: its sends and receives do not match (`verify` names the place)"
    )]
    Unmatched,
    #[error("the {buffer} of rank {rank} has {given} elements, but the call needs {needed}")]
    #[non_exhaustive]
    BufferLength {
        buffer: &'static str,
        rank: Rank,
        given: usize,
        needed: usize,
    },
    #[error("there is not enough memory for {} of buffers", format_size(*bytes))]
    #[non_exhaustive]
    OutOfMemory { bytes: u64 },
    #[error(
        "the ranks disagree on {subject}: rank {} has {}, but rank {} has {}",
        first.0, first.1, second.0, second.1
    )]
    #[non_exhaustive]
    Disagreement {
        subject: String,
        first: (Rank, String),
        second: (Rank, String),
    },
    #[error("rank {peer} cannot take part: {reason}")]
    #[non_exhaustive]
    Refused { peer: Rank, reason: String },
    /// From [`withdraw`](super::Communicator::withdraw).
    #[error("{reason}")]
    #[non_exhaustive]
    Withdrawn { reason: String },
    #[error(
        "too many ranks for threads: the limit is {}",
        crate::transport::MAX_THREADS
    )]
    TooManyThreads,
    #[error("a rank has no tags left for another sub-group")]
    TooManyGroups,
    #[error("a thread cannot be started: {0}")]
    Spawn(Arc<std::io::Error>),
    #[error("this plan, or another that shares its tags, is still in flight")]
    Busy,
    /// Nothing moved for that long. `peer` is absent for a multicast.
    #[error("timed out after {after:?} in round {round} of {during}")]
    #[non_exhaustive]
    Timeout {
        after: Duration,
        round: usize,
        peer: Option<Rank>,
        during: String,
    },
    /// A dead peer is one such failure.
    #[error("failed in round {round} of {during}: {cause}")]
    #[non_exhaustive]
    Transport {
        round: usize,
        peer: Option<Rank>,
        during: String,
        cause: Arc<TransportError>,
    },
    #[error("the communicator cannot be used after an earlier failure: {reason}")]
    #[non_exhaustive]
    Broken { reason: String },
}

impl Error {
    /// What later calls report once this has broken the communicator.
    #[cold]
    pub(super) fn aftermath(&self) -> Self {
        match self {
            Self::Broken { .. } => self.clone(),
            _ => Self::Broken {
                reason: self.to_string(),
            },
        }
    }
}

/// The message that a failure is put down to.
pub(super) struct Blame {
    pub(super) round: usize,
    pub(super) peer: Option<Rank>,
    pub(super) during: String,
}
