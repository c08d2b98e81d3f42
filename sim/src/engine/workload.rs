//! What a model runs: anything that issues operations and is told when they complete.

use std::convert::Infallible;

use gatherkit::schedule::{
    Backend, Buffer, Cursor, Gate, Op, Round, Schedule, SetId, Span, Status, Tag, Token,
};
use gatherkit::{Layout, Rank};

use crate::{SimError, Time};

/// The tag that matches every tag, in a workload with wildcards.
pub(crate) const ANY_TAG: u32 = u32::MAX;

/// The most messages that may be posted, on their way or waiting at one time.
pub(crate) const MAX_IN_FLIGHT: usize = 16_000_000;

/// The programs of all ranks.
pub(crate) trait Workload {
    /// How far one rank has come. The model keeps it, beside its own state of that rank.
    type Place;

    fn layout(&self) -> &Layout;

    /// Whether a receive may lack a source, or a tag be [`ANY_TAG`]. That slows matching.
    fn has_wildcards(&self) -> bool {
        false
    }

    /// Roughly the sum of `weigh` over all messages, by receiver, sender and bytes, if that is
    /// quick to find.
    fn estimate(&self, _weigh: impl Fn(Rank, Rank, u64) -> u64) -> u64 {
        0
    }

    fn start(&self, rank: Rank) -> Self::Place;

    /// Whether the rank has a step that it can take now.
    fn is_open(&self, place: &Self::Place) -> bool;

    /// Whether an open step means that the rank has nothing in flight.
    fn is_fenced(&self, _place: &Self::Place) -> bool {
        false
    }

    /// Whether the rank is sure to have just one operation pending, and no step open.
    fn waits_for_one(&self, _place: &Self::Place) -> bool {
        false
    }

    /// Issues the operations of the open step.
    fn step<H: Host + ?Sized>(&mut self, place: &mut Self::Place, host: &mut H);

    /// Takes the completion of a pending operation. Returns whether that may have opened a step.
    fn complete(&mut self, place: &mut Self::Place, token: u32) -> bool;

    fn is_finished(&self, place: &Self::Place) -> bool;

    /// Hears of a send that met a receive of another size. The send's size is the one simulated.
    fn size_mismatch(&mut self, _send_token: u32, _recv_token: u32) {}

    /// Hears, at the end, of a send that no receive took.
    fn unreceived(&mut self, _send_token: u32) {}
}

/// One end of a message, as its rank names it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) token: u32,
    /// The other rank, or the set of a multicast.
    pub(crate) peer: u32,
    pub(crate) tag: u32,
    pub(crate) bytes: u64,
}

impl Call {
    #[inline(always)]
    pub(crate) fn new(token: u32, peer: u32, tag: u32, bytes: u64) -> Self {
        Self {
            token,
            peer,
            tag,
            bytes,
        }
    }
}

/// One rank's CPU, which does what it is given in order. So local work needs no completion.
pub(crate) trait Host {
    /// Whether a round's receives are to be posted before the sends beside them.
    #[inline(always)]
    fn receives_first(&self) -> bool {
        false
    }
    fn as_dyn(&mut self) -> &mut dyn Host;
    /// Hears how many operations the step has, from a workload that knows.
    #[inline(always)]
    fn expect(&mut self, _operations: usize) {}
    /// Takes a whole step of these two, and gives the sends and receives that are pending.
    /// `is_all` says that the rank then waits for them and for nothing else.
    fn exchange(&mut self, send: Call, recv: Call, is_all: bool) -> [u32; 2];
    fn send(&mut self, token: u32, to: Rank, tag: u32, bytes: u64) -> Status;
    fn recv(&mut self, token: u32, from: Option<Rank>, tag: u32, bytes: u64) -> Status;
    /// `set` numbers `members`, which include this rank.
    fn multicast(&mut self, token: u32, set: usize, members: &[Rank], bytes: u64) -> Status;
    fn calc(&mut self, duration: Time);
    /// Copies `bytes` in all, in so many pieces.
    fn copy(&mut self, pieces: u32, bytes: u64);
    /// Writes to `bytes` of newly allocated memory for the first time.
    fn touch(&mut self, bytes: u64);
}

/// A schedule, walked by one cursor a rank.
pub(crate) struct Cursors<'a> {
    schedule: &'a Schedule,
    round: Round,
    /// The pieces and bytes of a reorder.
    reorder: (u32, u64),
    /// Each rank's scratch bytes that have yet to be paged in. Empty if that is free.
    pub(super) untouched: Vec<u64>,
}

impl<'a> Cursors<'a> {
    /// Scratch of at least `fresh_from` bytes comes fresh from the operating system.
    pub(crate) fn new(schedule: &'a Schedule, fresh_from: Option<u64>) -> Self {
        let ranks = schedule.problem().all_ranks();
        let copies = schedule.reorder();
        let untouched = fresh_from.map_or_else(Vec::new, |least| {
            let lengths = ranks.map(|rank| schedule.scratch_len(rank));
            lengths.map(|n| if n >= least { n } else { 0 }).collect()
        });
        Self {
            schedule,
            round: Round::default(),
            reorder: (copies.len() as u32, copies.iter().map(|c| c.0.len()).sum()),
            untouched,
        }
    }
}

impl Cursors<'_> {
    /// Makes the open round, and gives its send and receive if it is just those.
    #[inline(always)]
    fn fetch(&mut self, cursor: &Cursor) -> Option<(Call, Call, Gate)> {
        cursor.fetch(self.schedule, &mut self.round);
        let (&[
            Op::Send { to, tag, span },
            Op::Recv {
                from,
                tag: other,
                span: into,
            },
        ]
        | &[
            Op::Recv {
                from,
                tag: other,
                span: into,
            },
            Op::Send { to, tag, span },
        ]) = self.round.ops()
        else {
            return None;
        };
        let call = |peer: Rank, tag: Tag, span: Span| {
            Call::new(0, peer.get(), tag.get().into(), span.len())
        };
        let is_plain = self.untouched.is_empty() || into.buffer() != Buffer::Scratch;
        is_plain.then(|| {
            (
                call(to, tag, span),
                call(from, other, into),
                self.round.gate(),
            )
        })
    }

    /// Issues the round that has been fetched.
    #[inline(always)]
    fn issue<H: Host + ?Sized>(&mut self, cursor: &mut Cursor, host: &mut H) {
        let (ops, gate) = (self.round.ops(), self.round.gate());
        host.expect(ops.len());
        let receives_first = host.receives_first();
        let mut backend = Issuer {
            host,
            schedule: self.schedule,
            reorder: &self.reorder,
            rank: cursor.rank(),
            untouched: &mut self.untouched,
        };
        let Ok(()) = match receives_first {
            true => cursor.issue_receives_first(ops, gate, &mut backend),
            false => cursor.issue(ops, gate, &mut backend),
        };
    }
}

impl Workload for Cursors<'_> {
    type Place = Cursor;

    fn layout(&self) -> &Layout {
        self.schedule.problem().layout()
    }

    fn estimate(&self, weigh: impl Fn(Rank, Rank, u64) -> u64) -> u64 {
        self.schedule.estimate(|rank, ops| {
            let weights = ops.iter().map(|op| match *op {
                Op::Recv { from, span, .. } if from.index() < self.layout().ranks() => {
                    weigh(rank, from, span.len()) as f64
                }
                _ => 0.0,
            });
            weights.sum()
        }) as u64
    }

    fn start(&self, rank: Rank) -> Cursor {
        Cursor::new(self.schedule, rank)
    }

    #[inline(always)]
    fn is_open(&self, cursor: &Cursor) -> bool {
        cursor.open_round().is_some()
    }

    #[inline(always)]
    fn waits_for_one(&self, cursor: &Cursor) -> bool {
        cursor.waits_for_one()
    }

    #[inline(always)]
    fn is_fenced(&self, cursor: &Cursor) -> bool {
        cursor.is_fenced()
    }

    #[inline(always)]
    fn step<H: Host + ?Sized>(&mut self, cursor: &mut Cursor, host: &mut H) {
        // Most rounds of long schedules are one send and one receive.
        let call =
            |(peer, bytes): (Rank, u64)| Call::new(0, peer.get(), Tag::DATA.get().into(), bytes);
        let (mut send, mut recv, gate) = match cursor.swap(self.schedule) {
            Some(([send, recv], gate)) => (call(send), call(recv), gate),
            None => match self.fetch(cursor) {
                Some(pair) => pair,
                None => return self.issue(cursor, host),
            },
        };
        host.expect(2);
        let is_all = gate == Gate::FENCE && cursor.is_fenced();
        cursor.issue_by(
            gate,
            #[inline(always)]
            |tokens| {
                (send.token, recv.token) = (tokens[0].to_bits(), tokens[1].to_bits());
                Some(host.exchange(send, recv, is_all))
            },
        );
    }

    #[inline(always)]
    fn complete(&mut self, cursor: &mut Cursor, token: u32) -> bool {
        cursor.complete(Token::from_bits(token))
    }

    fn is_finished(&self, cursor: &Cursor) -> bool {
        cursor.is_finished()
    }
}

#[cold]
pub(crate) fn too_many_in_flight() -> SimError {
    let cause = "it passes the limit of 16,000,000 messages in flight at once; use a window, or fewer ranks or segments";
    SimError::PastLimit(cause.to_owned())
}

#[cold]
pub(crate) fn no_such_rank(rank: Rank) -> SimError {
    SimError::Faulty(format!(
        "a message goes to rank {rank}, which does not exist"
    ))
}

/// The error, if some of the ranks at these places are not finished.
pub(crate) fn all_finished<'a, W: Workload<Place: 'a>>(
    workload: &W,
    places: impl Iterator<Item = &'a W::Place>,
) -> Result<(), SimError> {
    let mut stuck = (0..).zip(places).filter(|(_, p)| !workload.is_finished(p));
    stuck.next().map_or(Ok(()), |(first, _)| {
        let (first, blocked) = (Rank::new(first), 1 + stuck.count());
        Err(SimError::Deadlock { first, blocked })
    })
}

struct Issuer<'a, H: ?Sized> {
    host: &'a mut H,
    schedule: &'a Schedule,
    reorder: &'a (u32, u64),
    rank: Rank,
    untouched: &'a mut Vec<u64>,
}

impl<H: Host + ?Sized> Issuer<'_, H> {
    #[inline(always)]
    fn write(&mut self, span: Span) {
        if span.buffer() == Buffer::Scratch
            && let Some(untouched @ 1..) = self.untouched.get_mut(self.rank.index())
        {
            let fresh = span.len().min(*untouched);
            *untouched -= fresh;
            self.host.touch(fresh);
        }
    }
}

type Issued<T> = Result<T, Infallible>;

impl<H: Host + ?Sized> Backend for Issuer<'_, H> {
    type Error = Infallible;

    #[inline(always)]
    fn send(&mut self, token: Token, to: Rank, tag: Tag, span: Span) -> Issued<Status> {
        let tag = tag.get().into();
        Ok(self.host.send(token.to_bits(), to, tag, span.len()))
    }

    #[inline(always)]
    fn recv(&mut self, token: Token, from: Rank, tag: Tag, span: Span) -> Issued<Status> {
        self.write(span);
        let tag = tag.get().into();
        Ok(self.host.recv(token.to_bits(), Some(from), tag, span.len()))
    }

    fn multicast(&mut self, token: Token, set: SetId, span: Span) -> Issued<Status> {
        let (token, members) = (token.to_bits(), self.schedule.multicast_set(set));
        Ok(self.host.multicast(token, set.index(), members, span.len()))
    }

    fn copy(&mut self, _from: Span, to: Span) -> Issued<()> {
        self.write(to);
        self.host.copy(1, to.len());
        Ok(())
    }

    fn reorder(&mut self) -> Issued<()> {
        self.host.copy(self.reorder.0, self.reorder.1);
        Ok(())
    }
}
