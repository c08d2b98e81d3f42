//! Turns a step's operations into LogGOPS ones.

use std::collections::VecDeque;

use gatherkit::Rank;
use gatherkit::schedule::Status;

use super::event::{ANY, Action, Event, Kind};
use super::{BATCH, Timeline};
use crate::engine::probe::Probe;
use crate::engine::workload::{Call, Host, no_such_rank};
use crate::{SimError, Time};

/// A signal travels as one byte, which has no cost per byte. An empty message would have a
/// negative one.
#[inline(always)]
pub(crate) fn wire_bytes(bytes: u64) -> u64 {
    bytes.max(1)
}

pub(super) struct Clocks {
    pub(super) cpu: u64,
    pub(super) tx: u64,
    pub(super) rx: u64,
    /// Events of the newest batch that have yet to start.
    pub(super) unstarted: u32,
    pub(super) has_backlog: bool,
}

/// The model, as one rank's workload sees it.
pub(super) struct Issuing<'s, 'a, P: Probe> {
    pub(super) rank: u32,
    pub(super) ranks: usize,
    pub(super) clocks: &'s mut Clocks,
    pub(super) timeline: &'s mut Timeline<'a, P>,
    pub(super) batch: &'s mut VecDeque<Action>,
    pub(super) failure: &'s mut Option<SimError>,
    /// In a wake-up: the time, the next ticket, and the receives so far.
    pub(super) due: Option<(u64, u64, &'s mut Vec<Action>)>,
    pub(super) is_short: bool,
}

impl<P: Probe> Issuing<'_, '_, P> {
    #[inline(always)]
    fn start(&mut self, kind: Kind, id: u32, peer: u32, tag: u32, bytes: u64) -> Status {
        let (amount, clocks) = (wire_bytes(bytes), &mut *self.clocks);
        let action = Action {
            kind,
            cpu: 0,
            nic: 0,
            amount,
            peer,
            tag,
            id,
        };
        let Some((time, ticket, receives)) = self.due.as_mut().filter(|_| self.is_short) else {
            self.batch.push_back(action);
            return Status::Pending;
        };
        if kind == Kind::Recv {
            receives.push(action);
        } else {
            let send = Event::new(*ticket, self.rank, action);
            *ticket += Event::TICKET;
            if self
                .timeline
                .send(*time, send, &mut clocks.cpu, &mut clocks.tx)
            {
                return match self.timeline.is_eager(amount) {
                    true => Status::Done,
                    false => Status::Pending,
                };
            }
        }
        clocks.unstarted += 1;
        Status::Pending
    }
}

impl<P: Probe> Host for Issuing<'_, '_, P> {
    fn as_dyn(&mut self) -> &mut dyn Host {
        self
    }

    #[inline(always)]
    fn expect(&mut self, operations: usize) {
        self.is_short = operations <= BATCH;
    }

    #[inline(always)]
    fn exchange(&mut self, send: Call, recv: Call, _: bool) -> [u32; 2] {
        let status = self.send(send.token, send.peer.into(), send.tag, send.bytes);
        self.start(Kind::Recv, recv.token, recv.peer, recv.tag, recv.bytes);
        [u32::from(status == Status::Pending), 1]
    }

    #[inline(always)]
    fn send(&mut self, token: u32, to: Rank, tag: u32, bytes: u64) -> Status {
        if to.index() >= self.ranks {
            *self.failure = Some(no_such_rank(to));
            return Status::Pending;
        }
        self.start(Kind::Send, token, to.get(), tag, bytes)
    }

    #[inline(always)]
    fn recv(&mut self, token: u32, from: Option<Rank>, tag: u32, bytes: u64) -> Status {
        self.start(Kind::Recv, token, from.map_or(ANY, Rank::get), tag, bytes)
    }

    fn multicast(&mut self, _: u32, _: usize, _: &[Rank], _: u64) -> Status {
        let cause = "LogGOPS has no multicast: plan with the capabilities of this machine";
        *self.failure = Some(SimError::Unsupported(cause.to_owned()));
        Status::Pending
    }

    fn calc(&mut self, duration: Time) {
        self.clocks.cpu = self
            .timeline
            .work(self.rank, self.clocks.cpu, duration.as_ps());
    }

    fn copy(&mut self, _: u32, _: u64) {}

    fn touch(&mut self, _: u64) {}
}
