//! The receiver's side: matching notices with receives.

use std::sync::atomic::Ordering::Relaxed;

use super::end::{Incoming, Posted, SharedMemory};
use super::region::{CHUNK, Local, Notice};
use super::short::{self, MOST_CELLS, SHORT};
use crate::schedule::Status;
use crate::transport::queues::key;
use crate::transport::raw::{Ticket, TransportError};

const ANSWER: &str = "only pending offers are answered";

impl SharedMemory {
    /// Spins until something is in the inbox, and fetches the lines that a short message of `len`
    /// bytes would have along with its flag, not after it.
    #[inline]
    pub(super) fn spin_for(&self, len: usize, spins: u32) {
        let (inbox, cells) = (
            &self.own().inbox,
            if len <= SHORT { short::cells(len) } else { 1 },
        );
        for _ in 0..spins {
            (1..cells as u64).for_each(|index| short::prefetch(inbox.address(self.head + index)));
            if inbox.has_arrived(self.head) {
                return;
            }
            std::hint::spin_loop();
        }
    }

    #[inline(always)]
    pub(super) fn post(&mut self, receive: Posted) -> Result<Status, TransportError> {
        if self.take_front(receive) {
            return Ok(Status::Done);
        }
        self.enqueue(receive)
    }

    /// Completes a receive from the front of the inbox, if its whole message is there.
    #[inline(always)]
    pub(super) fn take_front(&mut self, receive: Posted) -> bool {
        let (inbox, head, data) = (&self.region.area(self.me).inbox, self.head, receive.data);
        let is_next =
            self.peers[usize::from(receive.from)].parked == 0 && self.flight.posted.is_empty();
        if !(is_next && inbox.has_arrived(head)) {
            return false;
        }
        // SAFETY: only the cells of the notice that has arrived are read, before their release.
        let cell = |index: usize| unsafe { inbox.read(head + index as u64) };
        let wanted = (receive.from, receive.tag, data.len());
        // SAFETY: the receive is not complete, so its buffer is ours to write.
        let into = unsafe { &mut *data };
        match *cell(0) {
            Notice::Short {
                from,
                tag,
                len,
                ref bytes,
            } if (from, tag, len.into()) == wanted => {
                short::unpack(bytes, cell, into);
                self.head += short::cells(data.len()) as u64;
            }
            Notice::Chunk {
                chunk,
                from,
                tag,
                len,
            } if (from, tag, len as usize) == wanted => {
                self.read_chunk(from, chunk, into);
                self.head += 1;
            }
            _ => return false,
        }
        inbox.release(self.head);
        true
    }

    #[inline(never)]
    fn enqueue(&mut self, receive: Posted) -> Result<Status, TransportError> {
        let Posted { from, tag, .. } = receive;
        let (key, parked) = (key(from, tag), &mut self.flight.parked);
        let has_any = self.peers[usize::from(from)].parked > 0;
        let Some(first) = has_any.then(|| parked.take(key)).flatten() else {
            self.flight.posted.push(key, receive);
            return Ok(Status::Pending);
        };
        let (mut message, cells) = ([first; MOST_CELLS], short::cells_of(&first));
        message[1..cells].fill_with(|| parked.take(key).expect("a message is parked whole"));
        let status = self.accept(receive, |index| &message[index]);
        self.peers[usize::from(from)].parked -= cells as u32;
        let counter = &self.region.area(from).parked.0;
        counter.fetch_sub(cells as u32, Relaxed);
        status
    }

    /// Acts on the notice at the front of the inbox. Returns whether there was one.
    #[inline]
    pub(super) fn take_notice(
        &mut self,
        complete: &mut Vec<Ticket>,
    ) -> Result<bool, TransportError> {
        let (region, head) = (self.region, self.head);
        let inbox = &region.area(self.me).inbox;
        if !inbox.has_arrived(head) {
            return Ok(false);
        }
        // SAFETY: only the cells of the notice that has arrived are read, before their release.
        let cell = |index: usize| unsafe { inbox.read(head + index as u64) };
        self.head += short::cells_of(cell(0)) as u64;
        self.handle(cell, complete)?;
        inbox.release(self.head);
        Ok(true)
    }

    #[inline(never)]
    fn handle<'a>(
        &mut self,
        cell: impl Fn(usize) -> &'a Notice,
        complete: &mut Vec<Ticket>,
    ) -> Result<(), TransportError> {
        match *cell(0) {
            Notice::Short { from, tag, .. }
            | Notice::Chunk { from, tag, .. }
            | Notice::Offer { from, tag, .. } => match self.flight.posted.take(key(from, tag)) {
                Some(receive) => {
                    if self.accept(receive, cell)? == Status::Done {
                        complete.push(receive.ticket);
                    }
                }
                None => {
                    let cells = short::cells_of(cell(0));
                    self.peers[usize::from(from)].parked += cells as u32;
                    let counter = &self.region.area(from).parked.0;
                    counter.fetch_add(cells as u32, Relaxed);
                    for index in 0..cells {
                        self.flight.parked.push(key(from, tag), *cell(index));
                    }
                }
            },
            Notice::More(_) => unreachable!("it is taken with the start of its message"),
            Notice::Part {
                chunk,
                from,
                id,
                len,
            } => {
                self.take_part(from, id, chunk, len as usize, complete);
            }
            Notice::Stream { from, id } => {
                let outgoing = self.flight.offered.take(key(from, id)).expect(ANSWER);
                self.flight.streaming.push_back((outgoing, 0));
            }
            Notice::Invite(from, id, invitation) => {
                let outgoing = *self.flight.offered.first(key(from, id)).expect(ANSWER);
                self.flight.helping.push((outgoing, invitation));
            }
            Notice::Taken { from, id } => {
                let outgoing = self.flight.offered.take(key(from, id)).expect(ANSWER);
                self.flight
                    .helping
                    .retain(|(it, _)| (it.to, it.id) != (from, id));
                self.flight.settle(outgoing.ticket, complete);
            }
        }
        Ok(())
    }

    /// Delivers a message to the receive that it matched, or begins to.
    #[inline]
    fn accept<'a>(
        &mut self,
        receive: Posted,
        cell: impl Fn(usize) -> &'a Notice,
    ) -> Result<Status, TransportError> {
        let Posted { from, data, .. } = receive;
        let fits = |len: u64| match len == data.len() as u64 {
            true => Ok(()),
            false => Err(TransportError::wrong_length(
                self.rank_of(from),
                data.len(),
                len,
            )),
        };
        match *cell(0) {
            Notice::Short { len, ref bytes, .. } => {
                fits(len.into())?;
                // SAFETY: the receive is pending, so its buffer is ours to write.
                short::unpack(bytes, cell, unsafe { &mut *data });
                Ok(Status::Done)
            }
            Notice::Chunk { chunk, len, .. } => {
                fits(len.into())?;
                // SAFETY: as above.
                self.read_chunk(from, chunk, unsafe { &mut *data });
                Ok(Status::Done)
            }
            Notice::Offer {
                sole,
                id,
                len,
                address,
                ..
            } => {
                fits(len)?;
                self.accept_offer(receive, id, address, sole);
                Ok(Status::Pending)
            }
            _ => unreachable!("only messages match receives"),
        }
    }

    fn accept_offer(&mut self, receive: Posted, id: u32, address: u64, sole: bool) {
        let Posted {
            ticket, from, data, ..
        } = receive;
        let incoming = Incoming {
            ticket,
            from,
            id,
            data,
        };
        self.flight.holds.push(ticket, ());
        if data.len() >= self.single_copy_from && self.can_access(from) {
            return self.begin_pull(incoming, address, sole);
        }
        self.notify(ticket, from, &Notice::Stream { from: self.me, id });
        self.flight.filling.push(key(from, id), (incoming, 0));
    }

    fn take_part(
        &mut self,
        from: Local,
        id: u32,
        chunk: u8,
        len: usize,
        complete: &mut Vec<Ticket>,
    ) {
        let filling = self.flight.filling.first(key(from, id));
        let (incoming, received) = filling.expect("parts come only when asked for");
        let (Incoming { ticket, data, .. }, part) = (*incoming, *received..*received + len);
        *received = part.end;
        self.stirred = Some(ticket);
        // SAFETY: the receive is pending, so its buffer is ours to write.
        self.read_chunk(from, chunk, unsafe { &mut (&mut *data)[part.clone()] });
        if part.end == data.len() {
            self.flight.filling.take(key(from, id));
            self.flight.settle(ticket, complete);
        }
    }

    #[inline]
    fn read_chunk(&self, owner: Local, chunk: u8, into: &mut [u8]) {
        assert!(into.len() <= CHUNK);
        let area = self.region.area(owner);
        // SAFETY: the chunk is that long, and its owner leaves it alone until the read is counted.
        unsafe {
            area.chunk(chunk)
                .copy_to_nonoverlapping(into.as_mut_ptr(), into.len())
        };
        area.reads.0[usize::from(chunk)].add();
    }
}
