//! Sends that never wait, and receives of unknown lengths. They serve the preload library, and are
//! not part of the stable interface.

use super::end::{Posted, SharedMemory};
use super::region::{CHUNK, Local, Notice};
use crate::Rank;
use crate::transport::queues::key;
use crate::transport::raw::{Ticket, TransportError};

/// The sender, the tag and the length, if a message begins here.
#[inline(always)]
fn envelope(notice: &Notice) -> Option<(Local, u32, usize)> {
    match *notice {
        Notice::Short { from, tag, len, .. } => Some((from, tag, len.into())),
        Notice::Chunk { from, tag, len, .. } => Some((from, tag, len as usize)),
        Notice::Offer { from, tag, len, .. } => Some((from, tag, len as usize)),
        _ => None,
    }
}

#[doc(hidden)]
impl SharedMemory {
    /// The longest message that [`try_send`](Self::try_send) can take.
    pub const EAGER: usize = CHUNK;

    /// Sends `data` if there is room for it now, and says whether there was.
    #[inline]
    pub fn try_send(&mut self, to: Rank, tag: u32, data: &[u8]) -> bool {
        self.reaches(to) && self.send_at_once(self.locals[to.index()], tag, data)
    }

    /// Receives a message if it is the next in the inbox and has this length, and says whether.
    #[inline]
    pub fn try_recv(&mut self, from: Rank, tag: u32, data: &mut [u8]) -> bool {
        self.reaches(from)
            && self.take_front(Posted {
                ticket: 0,
                from: self.locals[from.index()],
                tag,
                data,
            })
    }

    /// Finds the next message of one of these senders with its tag. Returns the place in `wanted`
    /// and the length. It may complete other messages on the way.
    #[inline]
    pub fn peek(
        &mut self,
        wanted: &[(Rank, u32)],
        complete: &mut Vec<Ticket>,
    ) -> Result<Option<(usize, usize)>, TransportError> {
        if !self.flight.parked.is_empty() {
            for (index, &(from, tag)) in wanted.iter().enumerate() {
                let first = self.flight.parked.first(key(self.local(from)?, tag));
                if let Some((.., len)) = first.and_then(|notice| envelope(notice)) {
                    return Ok(Some((index, len)));
                }
            }
        }
        while self.own().inbox.has_arrived(self.head) {
            // SAFETY: it has arrived, and is not released while it is read.
            if let Some((from, tag, len)) = envelope(unsafe { self.own().inbox.read(self.head) })
                && let front = (self.rank_of(from), tag)
                && let Some(index) = wanted.iter().position(|&it| it == front)
            {
                return Ok(Some((index, len)));
            }
            self.take_notice(complete)?;
        }
        Ok(None)
    }

    /// Whether [`peek`](Self::peek) has seen all that was sent, even what is still being written.
    pub fn is_drained(&self) -> bool {
        self.own().inbox.is_drained(self.head)
    }
}
