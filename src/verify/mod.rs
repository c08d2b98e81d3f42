//! Proves a schedule correct by moving provenance instead of bytes.

mod check;
mod error;
mod hazards;
mod intervals;
mod mailbox;
mod memory;
mod run;
#[cfg(test)]
mod tests;

pub use check::{CheckError, Checker};
pub use error::{Fault, VerifyError};
pub(crate) use hazards::RankChecker;
pub(crate) use intervals::Intervals;

use std::ops::Range;

use crate::schedule::{Round, Tag};
use crate::{Rank, Schedule};

/// The most sends and receives that may be open at one time, which bounds a proof's memory.
const MAX_IN_FLIGHT: usize = 16_000_000;

/// What a correct schedule costs, as counted by [`verify`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Proof {
    messages: u64,
    bytes: u128,
    redundant_bytes: u128,
    rounds: usize,
    most_sent: u64,
    most_received: u64,
    scratch: u64,
}

impl Proof {
    /// Messages sent. A multicast counts once.
    pub fn messages(&self) -> u64 {
        self.messages
    }

    /// Bytes received, by all ranks together.
    pub fn bytes(&self) -> u128 {
        self.bytes
    }

    /// Bytes that ranks with an output received beyond those they lacked. A broadcast stage
    /// delivers some again, which is no fault.
    pub fn redundant_bytes(&self) -> u128 {
        self.redundant_bytes
    }

    /// The most rounds with a message that any rank has. In a table of transfers, rounds with no
    /// wait between them count as one.
    pub fn rounds(&self) -> usize {
        self.rounds
    }

    /// The most bytes that any rank sends.
    pub fn most_sent(&self) -> u64 {
        self.most_sent
    }

    /// The most bytes that any rank receives.
    pub fn most_received(&self) -> u64 {
        self.most_received
    }

    /// The largest scratch buffer of any rank.
    pub fn scratch(&self) -> u64 {
        self.scratch
    }
}

/// Proves that `schedule` solves its problem under any timing.
///
/// It requires that
/// - every block ends up at its displacement, and no other output byte is written;
/// - every span is in bounds, and no memory is read before it is written;
/// - no write overlaps an operation that the gates allow to be in flight with it;
/// - every message is matched, with one length at both ends;
/// - nothing deadlocks when every send waits for its receive.
///
/// Matching is deterministic, so one such run decides all timings.
///
/// ```
/// use gatherkit::{Collective, Layout, Problem, Registry};
///
/// let problem = Problem::builder(Collective::Allgather, Layout::block(5, 1)?).bytes(8).build()?;
/// let proof = gatherkit::verify(&Registry::builtin().schedule(&problem, &"ring".parse()?)?)?;
/// assert_eq!((proof.rounds(), proof.messages()), (4, 20));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn verify(schedule: &Schedule) -> Result<Proof, VerifyError> {
    let source = |rank, index, round: &mut Round| schedule.round(rank, index, round);
    verify_rounds(schedule, &source, None)
}

/// A send, or one receiver's share of a multicast.
pub(crate) struct Message {
    pub(crate) from: Rank,
    pub(crate) to: Rank,
    pub(crate) tag: Tag,
    /// Its entries among the stretches that are carried.
    pub(crate) carries: Range<usize>,
}

/// Messages, each after all that it waits for, and the stretches of the stream that they carry.
pub(crate) type Log = (Vec<Message>, Vec<Range<u64>>);

/// Proves `schedule`, and returns what it sends.
pub(crate) fn messages(schedule: &Schedule) -> Result<Log, VerifyError> {
    let source = |rank, index, round: &mut Round| schedule.round(rank, index, round);
    let mut log = Log::default();
    verify_rounds(schedule, &source, Some(&mut log)).map(|_| log)
}

/// Takes the rounds from `source`, so that tests can break them.
fn verify_rounds(
    schedule: &Schedule,
    source: &impl Fn(Rank, usize, &mut Round),
    log: Option<&mut Log>,
) -> Result<Proof, VerifyError> {
    let mut round = Round::default();
    for rank in schedule.problem().all_ranks() {
        crate::interrupt::check();
        let mut checker = RankChecker::new(schedule, rank);
        for index in 0..schedule.rounds(rank) {
            source(rank, index, &mut round);
            checker.check(round.ops(), round.gate())?;
        }
    }
    run::run(schedule, source, log)
}
