//! Large messages, copied once from buffer to buffer.
//!
//! The receiver pulls pieces and the sender, if it has nothing better to do, pushes others. So in
//! a gather the senders do the copying while the root is busy, and in an exchange each rank pulls.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::end::{Access, Incoming, Outgoing, Pull, SharedMemory};
use super::os::{self, Direction};
use super::region::{Invitation, Local, Notice};
use crate::transport::queues::key;
use crate::transport::raw::{Ticket, TransportError};

/// A message cut into pieces, which both ends count from the last.
#[derive(Clone, Copy)]
struct Cut {
    len: usize,
    step: usize,
}

impl Cut {
    /// Each piece may cost a system call, but an abort may have to wait for one.
    const LARGEST: usize = 4 << 20;

    fn alone(len: usize) -> Self {
        Self {
            len,
            step: Self::LARGEST,
        }
    }

    /// Small enough pieces to balance the two ends.
    fn shared(len: usize) -> Self {
        let step = (len / 8)
            .next_multiple_of(4096)
            .clamp(32 << 10, Self::LARGEST);
        Self { len, step }
    }

    fn pieces(self) -> u32 {
        self.len.div_ceil(self.step) as u32
    }

    /// The piece that has `left` pieces after it.
    fn piece(self, left: u32) -> Range<usize> {
        let start = (self.pieces() - 1 - left) as usize * self.step;
        start..self.len.min(start + self.step)
    }
}

impl SharedMemory {
    pub(super) fn begin_pull(&mut self, incoming: Incoming, address: u64, sole: bool) {
        let Incoming {
            ticket,
            from,
            id,
            data,
        } = incoming;
        let (left, flight) = (Cut::shared(data.len()).pieces(), &self.flight);
        // If this rank is sending too it is an exchange, and the sender has pulling of its own.
        let is_sending = !(flight.offered.is_empty() && flight.streaming.is_empty());
        let process = |peer| self.identity(peer).process.load(Relaxed);
        let may_write = self.admits_writers || process(from) == process(self.me);
        if !sole || left < 2 || self.free_shares == 0 || is_sending || !may_write {
            let left = Cut::alone(data.len()).pieces();
            let pull = Pull::Alone { address, left };
            return self.flight.pulling.push_back((incoming, pull));
        }
        let (share, copy) = (self.free_shares.trailing_zeros() as u8, self.next_serial());
        self.free_shares &= self.free_shares - 1;
        self.own().shares[usize::from(share)].open(copy, left);
        let pull = Pull::Shared {
            address,
            share,
            copy,
        };
        self.flight.pulling.push_back((incoming, pull));
        let address = data.expose_provenance() as u64;
        let invitation = Invitation {
            share,
            copy,
            address,
        };
        self.notify(ticket, from, &Notice::Invite(self.me, id, invitation));
    }

    /// Pulls one piece, or ends one message. Returns whether there was any such thing to do.
    pub(super) fn pull(&mut self, complete: &mut Vec<Ticket>) -> Result<bool, TransportError> {
        let region = self.region;
        for index in 0..self.flight.pulling.len() {
            let (incoming, pull) = self.flight.pulling[index];
            let Incoming { from, id, data, .. } = incoming;
            match pull {
                Pull::Alone { address, left } => {
                    let left = left - 1;
                    let piece = Cut::alone(data.len()).piece(left);
                    self.copy_piece(Direction::Pull, from, data, address, piece)?;
                    if left > 0 {
                        self.flight.pulling[index].1 = Pull::Alone { address, left };
                        self.show_pull(incoming);
                        return Ok(true);
                    }
                }
                Pull::Shared {
                    address,
                    share: number,
                    copy,
                } => {
                    let share = &region.area(self.me).shares[usize::from(number)];
                    if let Some(left) = share.claim(copy) {
                        let piece = Cut::shared(data.len()).piece(left);
                        self.copy_piece(Direction::Pull, from, data, address, piece)?;
                        share.finish_piece();
                        if data.len() > Cut::LARGEST {
                            self.show_pull(incoming);
                        }
                        return Ok(true);
                    }
                    if !share.is_finished() {
                        continue;
                    }
                    self.free_shares |= 1 << number;
                }
            }
            self.flight.pulling.remove(index);
            self.notify(incoming.ticket, from, &Notice::Taken { from: self.me, id });
            self.flight.settle(incoming.ticket, complete);
            return Ok(true);
        }
        Ok(false)
    }

    /// Shows both ends that a long message moves.
    fn show_pull(&mut self, incoming: Incoming) {
        let sender = self.region.area(incoming.from);
        (sender.pulled_offer.0).store(key(self.me, incoming.id), Relaxed);
        sender.pulled.0.fetch_add(1, Relaxed);
        self.stirred = Some(incoming.ticket);
    }

    /// Whether a peer has pulled a piece of a long message since the last call.
    pub(super) fn has_been_pulled(&mut self) -> bool {
        let pulled = self.own().pulled.0.load(Relaxed);
        if std::mem::replace(&mut self.pulled, pulled) == pulled {
            return false;
        }
        let offer = self.own().pulled_offer.0.load(Relaxed);
        self.stirred = self.flight.offered.first(offer).map(|it| it.ticket);
        true
    }

    /// Pushes one piece of a message whose receiver has invited that.
    pub(super) fn push(&mut self) -> Result<bool, TransportError> {
        let region = self.region;
        while let Some(&(outgoing, invitation)) = self.flight.helping.last() {
            let Outgoing { to, data, .. } = outgoing;
            let share = &region.area(to).shares[usize::from(invitation.share)];
            if self.can_access(to)
                && let Some(left) = share.claim(invitation.copy)
            {
                let (data, piece) = (data.cast_mut(), Cut::shared(data.len()).piece(left));
                self.copy_piece(Direction::Push, to, data, invitation.address, piece)?;
                share.finish_piece();
                self.stirred = Some(outgoing.ticket);
                return Ok(true);
            }
            self.flight.helping.pop();
        }
        Ok(false)
    }

    /// Copies one piece between `own` and the peer's `address`.
    fn copy_piece(
        &mut self,
        direction: Direction,
        peer: Local,
        own: *mut [u8],
        address: u64,
        piece: Range<usize>,
    ) -> Result<(), TransportError> {
        let (start, len) = (piece.start, piece.len());
        let (here, there) = (own.cast::<u8>().wrapping_add(start), address + start as u64);
        let (region, rank) = (self.region, self.rank_of(peer));
        let (door, badge) = (&region.area(peer).door.0, &region.area(self.me).badge.0);
        let gone = || TransportError::peer_gone(rank);
        if self.peers[usize::from(peer)].access == Access::SameProcess {
            let there = ptr::with_exposed_provenance_mut(there as usize);
            // SAFETY: the two buffers have one length, this piece is ours alone, and until it is
            // finished the message is pending at both ends. Inside the door the peer cannot abort.
            let copy = || unsafe {
                match direction {
                    Direction::Pull => here.copy_from_nonoverlapping(there, len),
                    Direction::Push => here.copy_to_nonoverlapping(there, len),
                }
            };
            return door.enter(peer, badge, copy).ok_or_else(gone);
        }
        let process = self.identity(peer).process.load(Relaxed);
        let bytes = ptr::slice_from_raw_parts_mut(here, len);
        // SAFETY: as above for a push. A pull writes only our piece, whatever the peer does.
        let copy = || unsafe { os::copy(direction, bytes, process, there) };
        let outcome = match direction {
            _ if !self.is_proved(peer) => None,
            Direction::Push => door.enter(peer, badge, copy),
            // This process may be stopped for any time between the proof and the copy.
            Direction::Pull => door.glance(copy).filter(|_| self.is_proved(peer)),
        };
        if direction == Direction::Pull && !matches!(outcome, Some(Ok(()))) {
            // SAFETY: the piece is ours. What it holds may never have been part of the message.
            unsafe { here.write_bytes(0, len) };
        }
        match outcome {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) if !os::has_ended(&error) => {
                Err(TransportError::new(Some(rank), error))
            }
            _ => Err(gone()),
        }
    }
}
