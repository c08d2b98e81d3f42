//! A quick way through the commonest step: one eager send and one receive, on a quiet CPU.
//!
//! It must do just what `post`, `send` and `expect` would. A run that is explained never takes it,
//! and a property test holds the two to the same times.

use super::matching::Side;
use super::{Event, Hosts, Probe, Wire};
use crate::engine::network::transfer::{ARRIVED, POSTED, Path};
use crate::engine::workload::Call;

impl<P: Probe, W: Wire<P>> Hosts<'_, P, W> {
    /// Gives the sends and receives that are pending, or nothing if it has done nothing.
    #[inline(always)]
    pub(super) fn exchange(
        &mut self,
        rank: u32,
        send: Call,
        recv: Call,
        is_all: bool,
    ) -> Option<[u32; 2]> {
        if P::LISTENS || !self.wild.is_empty() {
            return None;
        }
        let [me, peer] = self
            .processes
            .get_disjoint_mut([rank as usize, send.peer as usize])
            .ok()?;
        let (local, transfers) = (me.node == peer.node, &mut self.run.transfers);
        let price = self.prices.quick(local, send.bytes)?;
        let sent = me.cpu.time + price.send.total;
        if me.stalled || sent > me.quiet_until {
            return None;
        }
        let ready = sent + price.latency;

        // The message to be received is often on its way or there, at a time that is known.
        let known = me
            .inbox
            .peek(transfers, (recv.peer, recv.tag), ARRIVED)
            .filter(|_| is_all);
        let mut end = None;
        if let Some(id) = known
            && let transfer = &transfers[id]
            && let Some(price) = self.prices.quick(transfer.path.is_local(), transfer.bytes)
            && let done = sent.max(transfer.time) + price.recv.total
            && transfer.bytes == recv.bytes
            && done <= me.quiet_until
        {
            me.inbox.skip_to(transfer.next);
            end = Some((id, done));
        } else if let Some(id) = self.post(rank, recv) {
            self.waiting.push(id);
        }

        let (peer, transfers) = (
            &mut self.processes[send.peer as usize],
            &mut self.run.transfers,
        );
        let side = Side {
            key: (rank, send.tag),
            posted: 0,
        };
        let (id, is_posted) = peer.inbox.pair(transfers, side);
        let transfer = &mut transfers[id];
        if is_posted && transfer.bytes != send.bytes {
            self.mismatches.push((send.token, transfer.recv_token));
        }
        (transfer.from, transfer.to, transfer.bytes) = (rank, send.peer, send.bytes);
        (transfer.send_token, transfer.port, transfer.path) =
            (send.token, peer.inbox.port, Path::of(local));
        if local && !is_posted {
            (transfer.time, transfer.state) = (ready, ARRIVED);
        } else {
            let event = if local {
                Event::Arrive(id)
            } else {
                Event::Launch(id)
            };
            self.run.queue.push(ready, event);
        }
        self.messages += 1;

        let me = &mut self.processes[rank as usize];
        (me.cpu.time, me.copies_much) = (end.map_or(sent, |(_, done)| done), false);
        if let Some((id, _)) = end {
            transfers[id].state |= POSTED;
            transfers.remove(id);
        }
        Some([0, u32::from(end.is_none())])
    }
}
