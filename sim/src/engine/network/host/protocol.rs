//! A message from its send to its receive: eager, acknowledged or by rendezvous.

use gatherkit::schedule::Status;

use super::backlog::Task;
use super::matching::{Paired, Side};
use super::{Event, Hosts, Wire};
use crate::engine::network::transfer::{
    ARRIVED, MULTICAST, PIECE, POSTED, Path, RECEIVED, Transfer, UNACKNOWLEDGED,
};
use crate::engine::probe::{At, Probe};
use crate::engine::workload::Call;
use crate::machine::Mode;
use crate::{Activity, Cause, Time};

impl<P: Probe, W: Wire<P>> Hosts<'_, P, W> {
    #[inline(always)]
    fn pair(&mut self, to: u32, side: Side) -> Paired {
        if self.wild.is_empty() {
            self.processes[to as usize]
                .inbox
                .pair(&mut self.run.transfers, side)
        } else {
            self.wild[to as usize].pair(&mut self.run.transfers, side)
        }
    }

    #[inline(always)]
    pub(super) fn send(&mut self, rank: u32, call: Call) -> Status {
        let (node, now) = (self.processes[call.peer as usize].node, self.run.now);
        let sender = &mut self.processes[rank as usize];
        let local = sender.node == node;
        let price = self.prices.of(self.run.spec, local, call.bytes);
        let (work, terms) = (&price.send, (local, price.mode, price.latency));
        sender.copies_much = work.memory != Time::ZERO;
        // A wildcard takes the message that is sent first, so there sends must come in time order.
        if sender.must_wait(work, now) || (!self.wild.is_empty() && sender.cpu.time > now) {
            return self.defer(rank, Task::Send(call));
        }
        self.messages += 1;
        if !sender.spend_quietly::<P>(work) {
            let work = *work;
            self.spend(rank, (Activity::Send, Some(call.peer)), &work);
        }
        self.offer(rank, call, terms, 0);
        match terms.1 {
            Mode::Eager => Status::Done,
            _ => Status::Pending,
        }
    }

    /// Hands a message to its protocol, and returns its transfer.
    #[inline(always)]
    pub(super) fn offer(
        &mut self,
        rank: u32,
        call: Call,
        (local, mode, latency): (bool, Mode, Time),
        mut state: u8,
    ) -> u32 {
        let sent = self.processes[rank as usize].cpu;
        if mode != Mode::Eager {
            state |= UNACKNOWLEDGED;
        }
        let (path, inner) = match local && !self.inner_links.is_empty() {
            true => self.way_inside([rank, call.peer], call.bytes),
            false => (Path::of(local), Time::ZERO),
        };
        let port = self.processes[call.peer as usize].inbox.port;
        let (id, is_posted) = self.pair(
            call.peer,
            Side {
                key: (rank, call.tag),
                posted: 0,
            },
        );
        self.run
            .probe
            .sent(id, rank, call.peer, call.bytes, sent.time);
        let transfer = &mut self.run.transfers[id];
        if is_posted && transfer.bytes != call.bytes {
            self.mismatches.push((call.token, transfer.recv_token));
        }
        (transfer.from, transfer.to, transfer.bytes) = (rank, call.peer, call.bytes);
        (transfer.send_token, transfer.port, transfer.path) = (call.token, port, path);
        transfer.state |= state;
        let ready = sent.after(Cause::Latency, latency);
        if path.is_copied() && mode == Mode::Eager && !is_posted {
            let ready = ready.after(Cause::Latency, inner);
            // Nothing happens when it arrives, so its receive will find the time here.
            (transfer.time, transfer.mark) = (ready.time, ready.mark);
            transfer.state |= ARRIVED;
            self.run.probe.arrived(id, ready.time);
        } else if path.is_copied() {
            self.run
                .schedule(Event::Arrive(id), id, ready.after(Cause::Latency, inner));
        } else if mode != Mode::Rendezvous {
            if state & MULTICAST == 0 || local {
                self.run.schedule(Event::Launch(id), id, ready);
            }
        } else if is_posted {
            let Transfer { time, mark, .. } = *transfer;
            self.shake_hands(id, sent, At { time, mark }, latency);
        } else {
            (transfer.time, transfer.mark) = (sent.time, sent.mark);
        }
        id
    }

    /// Returns the transfer if its arrival has no event to come. See [`expect`](Self::expect).
    #[inline(always)]
    pub(super) fn post(&mut self, rank: u32, call: Call) -> Option<u32> {
        let process = &self.processes[rank as usize];
        if process.stalled {
            self.defer(rank, Task::Post(call));
            return None;
        }
        let posted = process.cpu;
        let (id, is_offered) = self.pair(
            rank,
            Side {
                key: (call.peer, call.tag),
                posted: POSTED,
            },
        );
        self.run.probe.posted(id, posted.time);
        let transfer = &mut self.run.transfers[id];
        transfer.recv_token = call.token;
        if !is_offered {
            (transfer.time, transfer.mark, transfer.bytes) = (posted.time, posted.mark, call.bytes);
            return None;
        }
        if transfer.bytes != call.bytes {
            self.mismatches.push((transfer.send_token, call.token));
        }
        transfer.state |= POSTED;
        if transfer.is(ARRIVED) {
            return Some(id);
        }
        if transfer.is(UNACKNOWLEDGED) && !transfer.path.is_copied() {
            let Transfer {
                time,
                mark,
                bytes,
                path,
                ..
            } = *transfer;
            let price = self.prices.of(self.run.spec, path.is_local(), bytes);
            if let (Mode::Rendezvous, latency) = (price.mode, price.latency) {
                self.shake_hands(id, At { time, mark }, posted, latency);
            }
        }
        None
    }

    /// Takes in a message that [`post`](Self::post) gave, if it is there. If the rank can do
    /// nothing else until then, it runs ahead to the arrival. Returns the token if it is done.
    #[inline(always)]
    pub(super) fn expect(&mut self, id: u32, is_all: bool) -> Option<u32> {
        let Transfer { time, mark, to, .. } = self.run.transfers[id];
        if time > self.run.now {
            let process = &mut self.processes[to as usize];
            if !is_all || process.stalled {
                self.run.queue.push(time, Event::Arrive(id));
                return None;
            }
            process.cpu = process.cpu.later(At { time, mark });
        }
        self.receive(id)
    }

    /// The latency of word about a transfer from one of its ranks to the other.
    #[inline(always)]
    fn word(&mut self, ranks: [u32; 2], transfer: &Transfer<P::Mark>) -> Time {
        if transfer.path == Path::Remote {
            return (self.wire).latency(ranks.map(|rank| self.processes[rank as usize].inbox.port));
        }
        let own = self.prices.of(self.run.spec, true, transfer.bytes).latency;
        match transfer.path {
            Path::Shared => own,
            _ => own + self.way_inside(ranks, transfer.bytes).1,
        }
    }

    /// The request goes out, and the reply comes back once the receive is posted. Both are too
    /// small to wait for anything, and the NICs answer them without the CPUs.
    #[inline(never)]
    fn shake_hands(&mut self, id: u32, sent: At<P::Mark>, posted: At<P::Mark>, delay: Time) {
        let transfer = self.run.transfers[id];
        let latency = self.word([transfer.from, transfer.to], &transfer);
        let announced = sent.after(Cause::Handshake, latency);
        self.run.probe.announced(id, announced.time);
        let cleared = announced.later(posted).after(Cause::Handshake, latency);
        let ready = cleared.after(Cause::Latency, delay);
        if transfer.is(MULTICAST) && transfer.path == Path::Remote {
            self.clear_member(transfer.send_token, ready);
        } else {
            self.run.schedule(Event::Launch(id), id, ready);
        }
    }

    /// Returns the rank and token of the receive, if this completes it.
    #[inline(always)]
    pub(super) fn arrive(&mut self, mut id: u32) -> Option<(u32, u32)> {
        let at = self.run.reached(id);
        let Transfer { time, state, .. } = self.run.transfers[id];
        if time > at.time {
            self.run.queue.push(time, Event::Arrive(id));
            return None;
        }
        if state & (PIECE | UNACKNOWLEDGED) != 0 {
            id = self.confirm(id, at)?;
        }
        self.run.probe.arrived(id, at.time);
        let transfer = &mut self.run.transfers[id];
        transfer.state |= ARRIVED;
        if !transfer.is(POSTED) {
            return None;
        }
        let rank = transfer.to;
        let cpu = &mut self.processes[rank as usize].cpu;
        *cpu = cpu.later(at);
        self.receive(id).map(|token| (rank, token))
    }

    /// Returns the message once all its pieces have arrived, and sends word back if that is due.
    #[inline(never)]
    fn confirm(&mut self, mut id: u32, arrived: At<P::Mark>) -> Option<u32> {
        if self.run.transfers[id].is(PIECE) {
            id = self.join_piece(id)?;
        }
        let transfer = self.run.transfers[id];
        let price = self
            .prices
            .of(self.run.spec, transfer.path.is_local(), transfer.bytes);
        let latency = match (transfer.path.is_copied(), price.mode) {
            (_, Mode::Eager) => return Some(id),
            // Only the request has arrived. The receiver will copy from the sender's buffer.
            (true, Mode::Rendezvous) => {
                self.run.probe.announced(id, arrived.time);
                return Some(id);
            }
            _ => self.word([transfer.to, transfer.from], &transfer),
        };
        self.run.schedule(
            Event::Acknowledge(id),
            id,
            arrived.after(Cause::Handshake, latency),
        );
        Some(id)
    }

    /// Takes in a message that has arrived and is expected. Returns its token unless it must wait.
    #[inline(always)]
    pub(super) fn receive(&mut self, id: u32) -> Option<u32> {
        let Transfer {
            from,
            to,
            bytes,
            path,
            state,
            recv_token,
            ..
        } = self.run.transfers[id];
        let price = self.prices.of(self.run.spec, path.is_local(), bytes);
        let (work, mode) = (
            if path == Path::Pulled {
                &price.pull
            } else {
                &price.recv
            },
            price.mode,
        );
        let process = &mut self.processes[to as usize];
        if process.must_wait(work, self.run.now) {
            match process.stalled {
                true => drop(self.defer(to, Task::Receive(id))),
                false => self.stall(to, Event::Receive(id)),
            }
            return None;
        }
        if !process.spend_quietly::<P>(work) {
            let work = *work;
            self.spend(to, (Activity::Receive, Some(from)), &work);
        }
        self.run.probe.received(id);
        if state & UNACKNOWLEDGED == 0 {
            self.run.transfers.remove(id);
            return Some(recv_token);
        }
        self.run.transfers[id].state |= RECEIVED;
        if path.is_copied() && mode == Mode::Rendezvous {
            let transfer = self.run.transfers[id];
            let latency = self.word([to, from], &transfer);
            let back = self.processes[to as usize]
                .cpu
                .after(Cause::Handshake, latency);
            self.run.schedule(Event::Acknowledge(id), id, back);
        }
        Some(recv_token)
    }

    /// Returns the rank and token of the send, if this completes it.
    #[inline]
    pub(super) fn acknowledge(&mut self, id: u32) -> Option<(u32, u32)> {
        let at = self.run.reached(id);
        self.run.transfers[id].state &= !UNACKNOWLEDGED;
        let transfer = self.run.transfers[id];
        if transfer.is(RECEIVED) {
            self.run.transfers.remove(id);
        }
        let token = match transfer.is(MULTICAST) {
            true => self.acknowledge_member(transfer.send_token)?,
            false => transfer.send_token,
        };
        let cpu = &mut self.processes[transfer.from as usize].cpu;
        *cpu = cpu.later(at);
        Some((transfer.from, token))
    }
}
