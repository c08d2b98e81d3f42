//! Walks one rank through its rounds, with no I/O and no clock.

use std::collections::VecDeque;

use super::{Gate, Op, Round, Schedule, SetId, Span, Tag};
use crate::Rank;
use crate::algorithm::Shift;

/// Names a message in flight. The backend hands it back through [`Cursor::complete`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(u32);

impl Token {
    const SEND: usize = 0;
    const RECV: usize = 1;

    #[inline]
    fn new(round: u32, side: usize) -> Self {
        Self(round << 1 | side as u32)
    }

    /// The round that started the message.
    #[inline]
    pub fn round(self) -> usize {
        (self.0 >> 1) as usize
    }

    #[inline]
    fn side(self) -> usize {
        (self.0 & 1) as usize
    }

    /// The token as a number, for backends that pack it into an event.
    #[inline]
    pub fn to_bits(self) -> u32 {
        self.0
    }

    /// The token that [`to_bits`](Self::to_bits) gave this number for.
    #[inline]
    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }
}

/// Whether a backend finished a message in the call that started it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It is complete, and its token is not handed back.
    Done,
    /// Its token will be handed back exactly once.
    Pending,
}

/// What gives a schedule its meaning: the verifier, the simulator or the executor.
pub trait Backend {
    /// Why an operation could not start.
    type Error;

    /// Starts an [`Op::Send`].
    fn send(&mut self, token: Token, to: Rank, tag: Tag, span: Span)
    -> Result<Status, Self::Error>;
    /// Starts an [`Op::Recv`].
    fn recv(
        &mut self,
        token: Token,
        from: Rank,
        tag: Tag,
        span: Span,
    ) -> Result<Status, Self::Error>;
    /// Starts an [`Op::Multicast`].
    fn multicast(&mut self, token: Token, set: SetId, span: Span) -> Result<Status, Self::Error>;
    /// Does an [`Op::Copy`].
    fn copy(&mut self, from: Span, to: Span) -> Result<(), Self::Error>;
    /// Does an [`Op::Reorder`].
    fn reorder(&mut self) -> Result<(), Self::Error>;
}

/// One rank's place in a schedule: which round is next, and what it waits for.
#[derive(Clone, Debug)]
pub struct Cursor {
    rank: Rank,
    next: u32,
    rounds: u32,
    /// Messages that hold the gate shut.
    blocking: u32,
    /// Absent until a gate leaves something in flight, which keeps a million cursors small.
    trailing: Option<Box<[Trail; 2]>>,
}

/// For each of the newest rounds that the gate does not wait for, its messages in flight.
type Trail = VecDeque<u32>;

impl Cursor {
    /// A cursor before `rank`'s first round.
    pub fn new(schedule: &Schedule, rank: Rank) -> Self {
        let rounds = schedule.rounds(rank) as u32;
        Self {
            rank,
            next: 0,
            rounds,
            blocking: 0,
            trailing: None,
        }
    }

    /// The rank that it walks.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// Whether every round has been issued and every message is complete.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.next == self.rounds && self.blocking == 0
    }

    /// The round that can be issued now, if there is one.
    #[inline]
    pub fn open_round(&self) -> Option<usize> {
        (self.blocking == 0 && self.next < self.rounds).then_some(self.next as usize)
    }

    /// Whether every gate so far was a fence, so that an open round means nothing is in flight.
    #[doc(hidden)]
    #[inline]
    pub fn is_fenced(&self) -> bool {
        self.trailing.is_none()
    }

    /// Whether exactly one message is in flight, as far as that is quick to tell.
    #[doc(hidden)]
    #[inline]
    pub fn waits_for_one(&self) -> bool {
        self.blocking == 1 && self.is_fenced()
    }

    /// The open round into `round`, which is quicker than asking the schedule.
    #[doc(hidden)]
    #[inline(always)]
    pub fn fetch(&self, schedule: &Schedule, round: &mut Round) {
        let index = self.next as usize;
        // The last round may be a reorder, and the one before it ends in a fence.
        if index == 0
            || self.next + 2 >= self.rounds
            || !schedule.middle_round(self.rank, index, round)
        {
            schedule.round(self.rank, index, round);
        }
    }

    /// The open round, if it is quick to tell that it is one send and one receive of data: the
    /// peer and the bytes of each, and the gate.
    #[doc(hidden)]
    #[inline(always)]
    pub fn swap(&self, schedule: &Schedule) -> Option<([(Rank, u64); 2], Gate)> {
        let is_middle = self.next > 0 && self.next + 2 < self.rounds;
        let shifts = schedule.shifts.as_ref().filter(|_| is_middle)?;
        let (problem, me, i) = (&schedule.problem, self.rank.index(), self.next as usize);
        let (p, [to, sent], [from, received]) = (problem.ranks(), shifts.send, shifts.recv);
        let rank = |shift: Shift| Rank::new(shift.at(me, i, p) as u32);
        let (sent, received) = match problem.uniform_count() {
            Some(bytes) => (bytes, bytes),
            None => (problem.count(rank(sent)), problem.count(rank(received))),
        };
        let ends = [(rank(to), sent), (rank(from), received)];
        (sent > 0 && received > 0).then_some((ends, shifts.gate()))
    }

    /// Issues rounds until a gate is shut or none is left. `round` is working space.
    #[inline]
    pub fn advance<B: Backend>(
        &mut self,
        schedule: &Schedule,
        round: &mut Round,
        backend: &mut B,
    ) -> Result<(), B::Error> {
        while let Some(index) = self.open_round() {
            schedule.round(self.rank, index, round);
            self.issue(round.ops(), round.gate(), backend)?;
        }
        Ok(())
    }

    /// Issues the [open round](Self::open_round), for a caller that has it already.
    #[inline(always)]
    pub fn issue<B: Backend>(
        &mut self,
        ops: &[Op],
        gate: Gate,
        backend: &mut B,
    ) -> Result<(), B::Error> {
        let send = Token::new(self.next, Token::SEND);
        let recv = Token::new(self.next, Token::RECV);
        let (mut sends, mut recvs) = (0, 0);
        let pending = |status| u32::from(status == Status::Pending);
        for op in ops {
            match *op {
                Op::Send { to, tag, span } => sends += pending(backend.send(send, to, tag, span)?),
                Op::Recv { from, tag, span } => {
                    recvs += pending(backend.recv(recv, from, tag, span)?);
                }
                Op::Multicast { set, span } => {
                    sends += pending(backend.multicast(send, set, span)?)
                }
                Op::Copy { from, to } => backend.copy(from, to)?,
                Op::Reorder => backend.reorder()?,
            }
        }
        self.close(sends, recvs, gate);
        Ok(())
    }

    /// The same, with each receive posted before the sends beside it. Local work keeps its place.
    #[doc(hidden)]
    #[inline(never)]
    pub fn issue_receives_first<B: Backend>(
        &mut self,
        ops: &[Op],
        gate: Gate,
        backend: &mut B,
    ) -> Result<(), B::Error> {
        let send = Token::new(self.next, Token::SEND);
        let recv = Token::new(self.next, Token::RECV);
        let (mut sends, mut recvs) = (0, 0);
        let pending = |status| u32::from(status == Status::Pending);
        let mut rest = ops;
        while !rest.is_empty() {
            for op in rest {
                if let Op::Recv { from, tag, span } = *op {
                    recvs += pending(backend.recv(recv, from, tag, span)?);
                } else if matches!(op, Op::Copy { .. } | Op::Reorder) {
                    break;
                }
            }
            while let Some(op) = rest.split_off_first() {
                if let Op::Send { to, tag, span } = *op {
                    sends += pending(backend.send(send, to, tag, span)?);
                } else if !matches!(op, Op::Recv { .. }) {
                    std::hint::cold_path();
                    match *op {
                        Op::Multicast { set, span } => {
                            sends += pending(backend.multicast(send, set, span)?);
                            continue;
                        }
                        Op::Copy { from, to } => backend.copy(from, to)?,
                        _ => backend.reorder()?,
                    }
                    break;
                }
            }
        }
        self.close(sends, recvs, gate);
        Ok(())
    }

    /// Lets `issue` start the open round with these tokens for its sends and receives, and say
    /// how many of each are pending. If it declines, the round stays open.
    #[doc(hidden)]
    #[inline(always)]
    pub fn issue_by(&mut self, gate: Gate, issue: impl FnOnce([Token; 2]) -> Option<[u32; 2]>) {
        let tokens = [
            Token::new(self.next, Token::SEND),
            Token::new(self.next, Token::RECV),
        ];
        if let Some([sends, recvs]) = issue(tokens) {
            self.close(sends, recvs, gate);
        }
    }

    /// Ends a round that leaves so many sends and receives pending.
    #[inline(always)]
    fn close(&mut self, sends: u32, recvs: u32, gate: Gate) {
        self.next += 1;
        if gate == Gate::FENCE && self.trailing.is_none() {
            self.blocking = sends + recvs;
        } else {
            self.trail([sends, recvs], gate);
        }
    }

    fn trail(&mut self, started: [u32; 2], gate: Gate) {
        let trails = self.trailing.get_or_insert_default();
        for (side, allowed) in [gate.sends(), gate.recvs()].into_iter().enumerate() {
            let trail = &mut trails[side];
            trail.push_back(started[side]);
            while trail.len() > allowed as usize || trail.front() == Some(&0) {
                self.blocking += trail.pop_front().unwrap_or(0);
            }
        }
    }

    /// Records that a pending message is complete. Returns whether that opened the gate, so
    /// that the cursor can advance or is finished.
    #[inline]
    pub fn complete(&mut self, token: Token) -> bool {
        if let Some(trails) = &mut self.trailing {
            let trail = &mut trails[token.side()];
            let age = self.next as usize - token.round();
            if let Some(position) = trail.len().checked_sub(age) {
                trail[position] -= 1;
                return false;
            }
        }
        self.blocking -= 1;
        self.blocking == 0
    }

    /// Whether this pending message is one of those that hold the gate shut.
    pub(crate) fn waits_for(&self, token: Token) -> bool {
        let age = self.next as usize - token.round();
        self.trailing
            .as_ref()
            .is_none_or(|trails| trails[token.side()].len() < age)
    }

    /// Goes back to before the first round, keeping its memory.
    #[inline]
    pub fn rewind(&mut self) {
        self.next = 0;
        self.blocking = 0;
        self.trailing
            .iter_mut()
            .flat_map(|trails| trails.iter_mut())
            .for_each(Trail::clear);
    }

    /// Makes room for gates that leave up to `rounds` rounds in flight, so that walking the
    /// schedule allocates nothing.
    pub fn reserve(&mut self, rounds: usize) {
        if rounds > 0 {
            let room = rounds.min(self.rounds as usize) + 1;
            self.trailing
                .get_or_insert_default()
                .iter_mut()
                .for_each(|trail| trail.reserve(room));
        }
    }
}
