//! What one rank keeps to itself: its peers, and its messages in flight.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

use super::region::{Area, Invitation, Local, Notice, Pool, Region};
use crate::transport::queues::Queues;
use crate::transport::raw::{Ticket, TransportError};
use crate::{Layout, Rank};

/// How many parked cells stop a sender from running further ahead.
pub(super) const PARKED_LIMIT: u32 = 64;

pub(super) const ELSEWHERE: Local = Local::MAX;

/// One rank's end of a node's shared memory. It reaches the ranks of that node, and offers
/// multicast among them.
///
/// [`threads`](crate::transport::threads) makes these for threads. [`Hybrid`](crate::transport::Hybrid) adds a network.
#[derive(Debug)]
pub struct SharedMemory {
    pub(super) rank: Rank,
    pub(super) layout: Layout,
    pub(super) region: Region,
    pub(super) me: Local,
    /// For every rank its position on this node, or [`ELSEWHERE`], which all are after an abort.
    pub(super) locals: Box<[Local]>,
    pub(super) peers: Box<[Peer]>,
    /// How many cells this rank has taken from its inbox.
    pub(super) head: u64,
    pub(super) pool: Pool,
    pub(super) single_copy_from: usize,
    /// Whether the ranks are threads that outnumber the cores. It is the same at every end.
    pub(super) oversubscribed: bool,
    /// Numbers offers and shared copies.
    pub(super) serial: u32,
    /// Whether peers in other processes may write this rank's buffers. An abort must wait for one
    /// that is stopped halfway, so a timeout forbids it.
    pub(super) admits_writers: bool,
    pub(super) free_shares: u32,
    /// See [`Identity`](super::region::Identity).
    pub(super) cookie: Box<u64>,
    /// When it last looked for peers that have left, and for those that have died.
    pub(super) looked: Option<Instant>,
    pub(super) inquired: Option<Instant>,
    /// The unfinished notice that blocked the inbox then.
    pub(super) hole: Option<u64>,
    /// What [`Area::pulled`] last was.
    pub(super) pulled: u32,
    /// See [`take_stirred`](crate::transport::RawTransport::take_stirred).
    pub(super) stirred: Option<Ticket>,
    pub(super) flight: Flight,
    /// What keeps the region in place, unless the caller of `attach` does.
    pub(super) keeper: Option<Arc<dyn std::fmt::Debug + Send + Sync>>,
}

/// A rank's messages in flight.
#[derive(Debug, Default)]
pub(super) struct Flight {
    /// Receives that no message has matched, and cells of messages that no receive has. By peer
    /// and tag.
    pub(super) posted: Queues<Posted>,
    pub(super) parked: Queues<Notice>,
    /// Receives that take parts, and how many bytes each has. By peer and number.
    pub(super) filling: Queues<(Incoming, usize)>,
    pub(super) pulling: VecDeque<(Incoming, Pull)>,
    /// Sends whose receiver has the next move. By peer and number.
    pub(super) offered: Queues<Outgoing>,
    /// Those of them that this rank may help to copy.
    pub(super) helping: Vec<(Outgoing, Invitation)>,
    /// Sends that go in parts, and how many bytes of each have gone.
    pub(super) streaming: VecDeque<(Outgoing, usize)>,
    /// Notices that found an inbox full, by peer. Their messages stay pending, so that this rank
    /// keeps polling.
    pub(super) delayed: Queues<(Ticket, Notice)>,
    /// The peers of `delayed`.
    pub(super) backlog: Vec<Local>,
    /// By ticket, one entry for each [`Incoming`], [`Outgoing`] and delayed notice.
    pub(super) holds: Queues<()>,
}

impl Flight {
    /// Drops one hold on a message, and reports it as complete if that was the last.
    pub(super) fn settle(&mut self, ticket: Ticket, complete: &mut Vec<Ticket>) {
        self.holds.take(ticket);
        if self.holds.first(ticket).is_none() {
            complete.push(ticket);
        }
    }
}

/// What a rank remembers about another of its node.
#[derive(Debug)]
pub(super) struct Peer {
    pub(super) rank: Rank,
    /// See [`Inbox::push`](super::protocol::Inbox::push).
    pub(super) credit: u64,
    /// Its cells in `parked`.
    pub(super) parked: u32,
    /// Notices for it in `delayed`.
    pub(super) delayed: u32,
    pub(super) access: Access,
    /// When the system was last asked whether it lives.
    pub(super) inquired: Cell<Option<Instant>>,
}

// SAFETY: the region is made for use from many threads, and the buffers behind the other pointers
// are promised to the transport, not to a thread.
unsafe impl Send for SharedMemory {}

/// Zeroed memory that is only ever used through a [`Region`].
#[derive(Debug)]
pub(super) struct Heap(pub(super) NonNull<[u8]>);

// SAFETY: it only frees the memory.
unsafe impl Send for Heap {}
// SAFETY: it has no methods.
unsafe impl Sync for Heap {}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the last end that used it is gone.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// Whether a rank can reach a peer's own memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Unknown,
    SameProcess,
    /// Another process, whose identity was last proved at this time.
    Proved(Instant),
    Denied,
}

/// A receive that no message has matched yet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Posted {
    pub(super) ticket: Ticket,
    pub(super) from: Local,
    pub(super) tag: u32,
    pub(super) data: *mut [u8],
}

/// A receive that has matched an offer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Incoming {
    pub(super) ticket: Ticket,
    pub(super) from: Local,
    pub(super) id: u32,
    pub(super) data: *mut [u8],
}

/// How a message is copied straight from `address`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Pull {
    /// With `left` pieces to go.
    Alone { address: u64, left: u32 },
    /// With the sender's help.
    Shared { address: u64, share: u8, copy: u32 },
}

/// An offered message, for one of its receivers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outgoing {
    pub(super) ticket: Ticket,
    pub(super) id: u32,
    pub(super) to: Local,
    pub(super) data: *const [u8],
}

impl SharedMemory {
    /// Whether `rank` is on this node.
    #[inline]
    pub(in super::super) fn reaches(&self, rank: Rank) -> bool {
        self.locals[rank.index()] != ELSEWHERE
    }

    /// Whether any message is in flight.
    #[inline]
    pub(in super::super) fn is_busy(&self) -> bool {
        !self.flight.posted.is_empty() || self.has_transfers()
    }

    #[inline]
    pub(super) fn has_transfers(&self) -> bool {
        !self.flight.holds.is_empty()
    }

    #[inline]
    pub(super) fn own(&self) -> &Area {
        self.region.area(self.me)
    }

    #[inline]
    pub(super) fn local(&self, rank: Rank) -> Result<Local, TransportError> {
        match self.locals.get(rank.index()) {
            Some(&local) if local != ELSEWHERE => Ok(local),
            _ => Err(self.out_of_reach(rank)),
        }
    }

    #[cold]
    fn out_of_reach(&self, rank: Rank) -> TransportError {
        if !self.reaches(self.rank) {
            return TransportError::aborted();
        }
        let cause = io::Error::new(io::ErrorKind::Unsupported, "it is on another node");
        TransportError::new(Some(rank), cause)
    }

    pub(super) fn rank_of(&self, local: Local) -> Rank {
        self.peers[usize::from(local)].rank
    }

    pub(super) fn next_serial(&mut self) -> u32 {
        self.serial = self.serial.wrapping_add(1);
        self.serial
    }

    /// The peers that messages in flight depend on.
    pub(super) fn awaited(&self) -> impl Iterator<Item = Local> {
        let flight = &self.flight;
        let queued =
            (flight.posted.peers().chain(flight.filling.peers())).chain(flight.offered.peers());
        (queued.map(|peer| peer as Local))
            .chain(flight.pulling.iter().map(|(incoming, _)| incoming.from))
            .chain(flight.streaming.iter().map(|(outgoing, _)| outgoing.to))
            .chain(flight.backlog.iter().copied())
    }
}
