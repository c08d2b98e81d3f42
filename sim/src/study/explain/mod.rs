//! Where the time of one run went.

mod history;
mod tracer;

use gatherkit::Rank;

use crate::machine::bound::Bound;
use crate::{Activity, Cause, Noise, Outcome, ResourceKind, Time};

/// What [`Machine::explain`](crate::Machine::explain) is to record.
#[derive(Clone, Debug, Default)]
pub struct ExplainOptions {
    ranks: Vec<Rank>,
    noise: Noise,
    seed: u64,
}

impl ExplainOptions {
    /// The ranks whose timelines are kept. By default they are the last few on the critical
    /// path, which takes a second run to find.
    #[must_use]
    pub fn with_ranks(mut self, ranks: impl IntoIterator<Item = Rank>) -> Self {
        self.ranks = ranks.into_iter().collect();
        self
    }

    /// Runs with this draw of this noise.
    #[must_use]
    pub fn with_noise(mut self, noise: Noise, seed: u64) -> Self {
        (self.noise, self.seed) = (noise, seed);
        self
    }
}

/// How much one resource was used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceUse {
    /// Such as `bus of node 0`.
    pub name: String,
    /// Its kind.
    pub kind: ResourceKind,
    /// The time that it was in use.
    pub busy: Time,
    /// The sum of its users' waits. It is not kept for CPUs.
    pub waited: Time,
    /// The bytes that it handled.
    pub bytes: u64,
}

/// The traffic of one level of the machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LevelTraffic {
    /// Such as `inside nodes`, `node links` or `stage 1 to 2`.
    pub name: String,
    /// Each chunk, strand or packet counts, once for every link of the level that it crosses.
    pub messages: u64,
    /// Counted likewise.
    pub bytes: u64,
}

/// The most messages that waited at one rank for their receives to be posted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unexpected {
    /// That rank.
    pub rank: Rank,
    /// How many, rendezvous requests included.
    pub messages: u64,
    /// The most bytes that the rank had to buffer.
    pub bytes: u64,
}

/// A stretch of a rank's work. Between them the rank waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interval {
    /// The rank.
    pub rank: Rank,
    /// What it did.
    pub activity: Activity,
    /// From when.
    pub start: Time,
    /// Until when.
    pub end: Time,
    /// The other end of a message, unless it is a multicast being sent.
    pub peer: Option<Rank>,
    /// The size of the message or copy.
    pub bytes: u64,
}

/// A stretch of the critical path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// What it was spent on.
    pub cause: Cause,
    /// From when.
    pub start: Time,
    /// Until when.
    pub end: Time,
    /// The rank that worked, or that set the message going.
    pub rank: Rank,
}

/// A message to or from a chosen rank. A multicast has one for each receiver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageTrace {
    /// The sender.
    pub from: Rank,
    /// The receiver.
    pub to: Rank,
    /// Its size.
    pub bytes: u64,
    /// When the sender's CPU was done with it.
    pub sent: Time,
    /// When it was there for the receiver's CPU.
    pub arrived: Time,
}

/// Where the time of one run went.
#[derive(Clone, Debug)]
pub struct Explanation {
    outcome: Outcome,
    bound: Bound,
    critical_path: Vec<(Cause, Time)>,
    critical_segments: Vec<Segment>,
    critical_ranks: Vec<Rank>,
    ranks: Vec<Rank>,
    resources: Vec<ResourceUse>,
    levels: Vec<LevelTraffic>,
    unexpected: Unexpected,
    timeline: Vec<Interval>,
    messages: Vec<MessageTrace>,
    truncated: bool,
}

impl Explanation {
    /// The most intervals that are kept, and the most messages.
    pub const MAX_EVENTS: usize = 500_000;
    /// The most stretches, of all chains together, that are logged: about 200 MB.
    const MAX_STRETCHES: usize = 8_000_000;

    /// The same as a plain simulation gives.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// A time that no algorithm can beat.
    pub fn bound(&self) -> Time {
        self.bound.time
    }

    /// Why no algorithm can beat the [bound](Self::bound), in words.
    pub fn bound_reason(&self) -> &str {
        &self.bound.reason
    }

    /// The links that all cross the cut in one direction, if a cut of links decides the bound.
    pub fn bound_cut(&self) -> &[String] {
        &self.bound.cut
    }

    /// Every cause, with its part of the chain of events that ended last. They sum to the latency.
    pub fn critical_path(&self) -> Vec<(Cause, Time)> {
        self.critical_path.clone()
    }

    /// The critical path from start to end. It is empty for a run of more than about a million
    /// messages.
    pub fn critical_segments(&self) -> &[Segment] {
        &self.critical_segments
    }

    /// The ranks whose timelines were kept, ascending.
    pub fn ranks(&self) -> &[Rank] {
        &self.ranks
    }

    /// The last ranks, up to 8, on the critical path. The one that finishes last is last.
    pub fn critical_ranks(&self) -> &[Rank] {
        &self.critical_ranks
    }

    /// The busiest resources, up to 8 of each kind, busiest first.
    pub fn resources(&self) -> &[ResourceUse] {
        &self.resources
    }

    /// The traffic of each level, from the nodes outwards.
    pub fn levels(&self) -> &[LevelTraffic] {
        &self.levels
    }

    /// The peak of unexpected messages.
    pub fn unexpected(&self) -> Unexpected {
        self.unexpected
    }

    /// What the chosen ranks did, by rank and then by start. A rank's intervals never overlap.
    pub fn timeline(&self) -> &[Interval] {
        &self.timeline
    }

    /// The chosen ranks' messages, by the time of sending.
    pub fn messages(&self) -> &[MessageTrace] {
        &self.messages
    }

    /// Whether the timeline or the messages stop at [`MAX_EVENTS`](Self::MAX_EVENTS).
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }
}
