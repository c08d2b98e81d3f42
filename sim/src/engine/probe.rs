//! What a run tells an observer. With no observer, all of this compiles to nothing.

use crate::{Activity, Cause, Time};

/// What travels with an instant to say how it came about.
pub(crate) trait Mark: Copy + Default {
    #[inline(always)]
    fn add(&mut self, _cause: Cause, _time: Time) {}
    #[inline(always)]
    fn visit(&mut self, _rank: u32) {}
    /// The time of its instant, if it keeps that.
    #[inline(always)]
    fn time(&self) -> Option<Time> {
        None
    }
}

impl Mark for () {}

/// An instant. It only moves forward for a cause, so a mark's causes sum to its time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct At<M> {
    pub(crate) time: Time,
    pub(crate) mark: M,
}

impl<M: Mark> At<M> {
    #[inline(always)]
    pub(crate) fn after(mut self, cause: Cause, delay: Time) -> Self {
        self.time += delay;
        self.mark.add(cause, delay);
        self
    }

    #[inline(always)]
    pub(crate) fn until(mut self, cause: Cause, time: Time) -> Self {
        self.mark.add(cause, time - self.time);
        self.time = self.time.max(time);
        self
    }

    #[inline(always)]
    pub(crate) fn later(self, other: Self) -> Self {
        if other.time > self.time { other } else { self }
    }
}

/// Seen from a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Direction {
    Out,
    In,
}

impl std::fmt::Display for Direction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(["out", "in"][*self as usize])
    }
}

/// Something that serves one user at a time. Nodes and ports are numbered within the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Resource {
    Memory(u32),
    Bus(u32, Direction),
    Nic(u32, Direction),
    NodeLink(u32, Direction),
    Link(u32),
    /// A node, and one of the links inside it.
    Inner(u32, u32),
}

/// What a model calls its resources.
pub(crate) trait Names {
    fn name(&self, resource: Resource) -> String;
    /// The levels that traffic is counted by, from the nodes outwards. A name may repeat.
    fn levels(&self) -> Vec<&str>;
    /// The level whose traffic `resource` carries, if any.
    fn level(&self, resource: Resource) -> Option<&str>;
}

/// One message, between its send and the end of its receive.
pub(crate) type MessageId = u32;

#[allow(unused_variables, reason = "the defaults ignore what they are told")]
pub(crate) trait Probe {
    type Mark: Mark;
    /// Whether it is worth telling anything.
    const LISTENS: bool = true;

    /// The mark that a rank starts with.
    fn origin(&self, rank: u32) -> Self::Mark {
        Self::Mark::default()
    }
    /// The instant at which a rank enters the collective.
    fn start(&mut self, rank: u32, arrival: Time) -> At<Self::Mark> {
        let (time, mark) = (Time::ZERO, self.origin(rank));
        if arrival > time {
            self.worked(rank, Activity::Noise, [time, arrival], None, 0);
        }
        At { time, mark }.after(Cause::Noise, arrival)
    }
    /// Noise held up the work that is reported next.
    fn interrupted(&mut self, span: [Time; 2]) {}
    /// A CPU worked from the first time to the second.
    #[inline(always)]
    fn worked(&mut self, rank: u32, what: Activity, span: [Time; 2], peer: Option<u32>, n: u64) {}
    /// A message or a copy used a resource.
    #[inline(always)]
    fn used(&mut self, resource: Resource, busy: Time, waited: Time, bytes: u64) {}
    #[inline(always)]
    fn sent(&mut self, id: MessageId, from: u32, to: u32, bytes: u64, time: Time) {}
    /// A rendezvous request reaches the receiver.
    #[inline(always)]
    fn announced(&mut self, id: MessageId, time: Time) {}
    #[inline(always)]
    fn posted(&mut self, id: MessageId, time: Time) {}
    #[inline(always)]
    fn arrived(&mut self, id: MessageId, time: Time) {}
    #[inline(always)]
    fn received(&mut self, id: MessageId) {}
    /// The run is over, and `rank` is the first of those that ended last.
    fn ended(&mut self, rank: u32, end: At<Self::Mark>, names: &impl Names) {}
}

impl Probe for () {
    type Mark = ();
    const LISTENS: bool = false;
}
