//! Hands messages to the wire: at their protocol's rate, in chunks, and striped over NICs.

use super::{Event, Hosts, Probe, Wire};
use crate::Cause;
use crate::engine::network::transfer::{CARRIER, LEADS, PACED, PIECE, Path, Transfer};
use crate::machine::units::Pace;

/// The size of the `index`-th of `parts` nearly equal parts.
fn part(bytes: u64, parts: u32, index: u32) -> u64 {
    bytes / u64::from(parts) + u64::from(u64::from(index) < bytes % u64::from(parts))
}

impl<P: Probe, W: Wire<P>> Hosts<'_, P, W> {
    /// Sends a message, or its next chunk.
    #[inline(always)]
    pub(super) fn launch(&mut self, id: u32) {
        let transfer = &mut self.run.transfers[id];
        if transfer.path == Path::Pushed {
            return self.push_inside(id);
        }
        let Some(length) = self.prices.of(self.run.spec, false, transfer.bytes).whole else {
            return self.launch_chunk(id);
        };
        transfer.time = length;
        let port = self.processes[transfer.from as usize].inbox.port;
        self.wire.send(&mut self.run, id, port);
    }

    #[inline(never)]
    fn launch_chunk(&mut self, id: u32) {
        let (spec, transfer) = (self.run.spec, self.run.transfers[id]);
        let protocol = self.prices.of(spec, false, transfer.bytes).protocol;
        let (mut chunks, mut bytes) = (1, transfer.bytes);
        if bytes > spec.chunk && !transfer.is(CARRIER) {
            chunks = bytes.div_ceil(spec.chunk).min(spec.max_chunks.into()) as u32;
            bytes = part(bytes, chunks, transfer.chunks_launched.into());
        }
        if protocol.rank_pace != Pace::FREE && !transfer.is(PACED) {
            let free = &mut self.details[transfer.from as usize].stream_free[0];
            let turn = self.run.reached(id).until(Cause::NicQueue, *free);
            *free = turn.time + protocol.rank_pace.time(bytes);
            if turn.time > self.run.now {
                self.run.transfers[id].state |= PACED;
                return self.run.schedule(Event::Launch(id), id, turn);
            }
        }
        self.run.transfers[id].time = protocol.message_pace.max(protocol.rank_pace).time(bytes);
        if chunks * protocol.rails == 1 || transfer.is(CARRIER) {
            let port = self.processes[transfer.from as usize].inbox.port;
            self.hand_over(id, port);
        } else {
            self.launch_pieces(id, bytes, chunks, protocol.rails);
        }
    }

    /// Stripes a chunk over the rails.
    fn launch_pieces(&mut self, id: u32, bytes: u64, chunks: u32, rails: u32) {
        let whole = &mut self.run.transfers[id];
        if whole.chunks_launched == 0 {
            whole.port = chunks * rails;
        }
        whole.chunks_launched += 1;
        whole.state &= !PACED;
        let whole = *whole;
        for rail in 0..rails {
            let ports = [whole.from, whole.to].map(|rank| self.processes[rank as usize].inbox.port);
            let [from, port] = ports.map(|port| {
                if rail == 0 {
                    port
                } else {
                    self.rail(port, rail)
                }
            });
            let leads = rail == 0 && u32::from(whole.chunks_launched) < chunks;
            let piece = self.run.transfers.insert(Transfer {
                bytes: part(bytes, rails, rail),
                next: id,
                port,
                state: if leads { PIECE | LEADS } else { PIECE },
                ..whole
            });
            self.hand_over(piece, from);
        }
    }

    /// The NIC of a node that is so many further than `port`, among those that work.
    fn rail(&self, port: u32, further: u32) -> u32 {
        let (topology, nics) = (&self.run.spec.topology, self.run.spec.nic.count);
        let node = self.placement[(port / nics) as usize];
        let all = (0..nics).map(|step| (port + step) % nics);
        let working = all.filter(|&nic| topology.plug(node, nic).is_some());
        working
            .cycle()
            .nth(further as usize)
            .map_or(port, |nic| port - port % nics + nic)
    }

    fn hand_over(&mut self, id: u32, port: u32) {
        if self.run.spec.inside.nics.is_some() {
            self.reach_nics(id, [port, self.run.transfers[id].port]);
        }
        self.wire.send(&mut self.run, id, port);
    }

    /// Takes the arrival of a piece, and returns its message if that is now whole.
    pub(super) fn join_piece(&mut self, piece: u32) -> Option<u32> {
        self.run.transfers.remove(piece);
        let id = self.run.transfers[piece].next;
        self.run.transfers[id].port -= 1;
        (self.run.transfers[id].port == 0).then_some(id)
    }
}
