//! The sender's side: choosing a path, and getting notices into inboxes that may be full.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use super::end::{Outgoing, PARKED_LIMIT, SharedMemory};
use super::protocol::Push;
use super::region::{CHUNK, FIRST, Local, Notice};
use super::short::{self, MOST_CELLS, SHORT};
use crate::schedule::Status;
use crate::transport::queues::key;
use crate::transport::raw::Ticket;

/// Chunks kept for streams, whose receivers are known to be waiting. Messages sent ahead could
/// otherwise hold them all.
const STREAM_CHUNKS: u32 = 8;

#[inline]
fn whole(notice: &Notice) -> impl Fn(usize, &mut MaybeUninit<Notice>) {
    |_, cell| {
        cell.write(*notice);
    }
}

impl SharedMemory {
    /// Sends a message to one rank, which may be one of a multicast's.
    #[inline(always)]
    pub(super) fn send_to(&mut self, ticket: Ticket, to: Local, tag: u32, data: &[u8]) -> Status {
        match self.send_at_once(to, tag, data) {
            true => Status::Done,
            false => self.send_later(ticket, to, tag, data),
        }
    }

    /// Sends a message if its data can be left in the inbox or in a chunk right now.
    #[inline(always)]
    pub(super) fn send_at_once(&mut self, to: Local, tag: u32, data: &[u8]) -> bool {
        if !(self.may_run_ahead() && self.has_no_backlog(to)) {
            return false;
        }
        if data.len() > SHORT {
            return data.len() <= CHUNK && self.send_chunk(to, tag, data);
        }
        if data.len() > FIRST {
            return self.send_lines(to, tag, data);
        }
        let from = self.me;
        self.deliver(
            to,
            1,
            #[inline(always)]
            |_, cell| short::pack(from, tag, data, 0, cell),
        )
    }

    #[inline(never)]
    fn send_lines(&mut self, to: Local, tag: u32, data: &[u8]) -> bool {
        let from = self.me;
        self.deliver(
            to,
            short::cells(data.len()),
            #[inline(always)]
            |index, cell| short::pack(from, tag, data, index, cell),
        )
    }

    #[inline(never)]
    fn send_chunk(&mut self, to: Local, tag: u32, data: &[u8]) -> bool {
        let (region, from, len) = (self.region, self.me, data.len() as u32);
        let own = region.area(from);
        let Some(chunk) = self.pool.fill(own, data, 1, STREAM_CHUNKS) else {
            return false;
        };
        let notice = Notice::Chunk {
            chunk,
            from,
            tag,
            len,
        };
        if !self.deliver(to, 1, whole(&notice)) {
            own.reads.0[usize::from(chunk)].add();
            return false;
        }
        // The next message is likely to be as long, and its lines were last a reader's.
        if let Some(next) = self.pool.next(own, STREAM_CHUNKS) {
            for offset in (0..data.len().min(2048)).step_by(64) {
                short::prefetch_to_write(own.chunk(next).wrapping_add(offset));
            }
        }
        true
    }

    #[inline(never)]
    fn send_later(&mut self, ticket: Ticket, to: Local, tag: u32, data: &[u8]) -> Status {
        let notice = self.announce(tag, data, 1);
        self.dispatch(ticket, to, &notice, data)
    }

    #[inline]
    fn may_run_ahead(&self) -> bool {
        self.own().parked.0.load(Relaxed) < PARKED_LIMIT
    }

    #[inline]
    fn has_no_backlog(&self, to: Local) -> bool {
        self.peers[usize::from(to)].delayed == 0
    }

    /// The notice of a message for `readers` ranks, with the data in a chunk if it can be.
    #[inline]
    pub(super) fn announce(&mut self, tag: u32, data: &[u8], readers: u32) -> Notice {
        let (from, own) = (self.me, self.region.area(self.me));
        if data.len() <= CHUNK
            && self.may_run_ahead()
            && let Some(chunk) = self.pool.fill(own, data, readers, STREAM_CHUNKS)
        {
            let len = data.len() as u32;
            return Notice::Chunk {
                chunk,
                from,
                tag,
                len,
            };
        }
        Notice::Offer {
            sole: readers == 1,
            from,
            tag,
            id: self.next_serial(),
            len: data.len() as u64,
            address: data.as_ptr().expose_provenance() as u64,
        }
    }

    /// Gives an announced message to one receiver.
    #[inline]
    pub(super) fn dispatch(
        &mut self,
        ticket: Ticket,
        to: Local,
        notice: &Notice,
        data: *const [u8],
    ) -> Status {
        let status = self.notify(ticket, to, notice);
        let Notice::Offer { id, .. } = *notice else {
            return status;
        };
        let outgoing = Outgoing {
            ticket,
            id,
            to,
            data,
        };
        self.flight.offered.push(key(to, id), outgoing);
        self.flight.holds.push(ticket, ());
        Status::Pending
    }

    /// Delivers a notice now, or later and in order.
    #[inline]
    pub(super) fn notify(&mut self, ticket: Ticket, to: Local, notice: &Notice) -> Status {
        if self.has_no_backlog(to) && self.deliver(to, 1, whole(notice)) {
            return Status::Done;
        }
        if self.has_no_backlog(to) {
            self.flight.backlog.push(to);
        }
        self.peers[usize::from(to)].delayed += 1;
        self.flight.delayed.push(key(to, 0), (ticket, *notice));
        self.flight.holds.push(ticket, ());
        Status::Pending
    }

    #[inline(always)]
    fn deliver(
        &mut self,
        to: Local,
        cells: usize,
        write: impl FnMut(usize, &mut MaybeUninit<Notice>),
    ) -> bool {
        let area = self.region.area(to);
        let push = area
            .inbox
            .push(cells, &mut self.peers[usize::from(to)].credit, write);
        if push == Push::Wake {
            area.wake();
        }
        // Writing a line costs a transfer to own it, and another for the reader to fetch it. The
        // first can be paid now, unless the reader starts watching the line before the next message.
        let next = area.inbox.tail();
        for position in next..next + MOST_CELLS as u64 {
            short::prefetch_to_write(area.inbox.address(position));
        }
        push != Push::Full
    }

    /// Tries the oldest delayed notice of each peer again, and those after it while there is room.
    pub(super) fn flush(&mut self, complete: &mut Vec<Ticket>) -> bool {
        let mut moved = false;
        for index in (0..self.flight.backlog.len()).rev() {
            let to = self.flight.backlog[index];
            while let Some(&mut (ticket, notice)) = self.flight.delayed.first(key(to, 0))
                && self.deliver(to, 1, whole(&notice))
            {
                self.flight.delayed.take(key(to, 0));
                self.peers[usize::from(to)].delayed -= 1;
                self.flight.settle(ticket, complete);
                moved = true;
            }
            if self.has_no_backlog(to) {
                self.flight.backlog.swap_remove(index);
            }
        }
        moved
    }

    /// Writes one part of the oldest stream. Receivers of a multicast that start late are served
    /// until they catch up, and from then on all read the same chunks.
    pub(super) fn stream(&mut self, complete: &mut Vec<Ticket>) -> bool {
        let Some(&(
            Outgoing {
                ticket, id, data, ..
            },
            _,
        )) = self.flight.streaming.front()
        else {
            return false;
        };
        // Receivers far back in a long queue get chunks of their own, so that a part costs the same
        // however many streams there are.
        let near = self.flight.streaming.len().min(4 * self.peers.len());
        let position = |&(outgoing, sent): &(Outgoing, usize)| (outgoing.id == id).then_some(sent);
        let positions = self.flight.streaming.range(..near).filter_map(position);
        let start = positions.clone().min().unwrap_or(0);
        let readers = positions.filter(|&sent| sent == start).count() as u32;
        let sent = data.len().min(start + CHUNK);
        // SAFETY: the message is pending, so its buffer is readable.
        let part = unsafe { &(&*data)[start..sent] };
        let Some(chunk) = self.pool.fill(self.region.area(self.me), part, readers, 0) else {
            return false;
        };
        self.stirred = Some(ticket);
        let (from, len) = (self.me, part.len() as u32);
        let notice = Notice::Part {
            chunk,
            from,
            id,
            len,
        };
        for index in (0..near).rev() {
            let stream = &mut self.flight.streaming[index];
            if position(stream) == Some(start) {
                stream.1 = sent;
                let to = stream.0.to;
                self.notify(ticket, to, &notice);
                if sent == data.len() {
                    self.flight.streaming.remove(index);
                    self.flight.settle(ticket, complete);
                }
            }
        }
        true
    }
}
