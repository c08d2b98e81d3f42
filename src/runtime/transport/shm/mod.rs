//! Messages between the ranks of one node, through memory that they share.
//!
//! Each rank owns an inbox of cache lines that all its peers write, and a pool of chunks that all
//! its peers read, so the region grows with the ranks and not with their pairs.
//!
//! | Message | Path |
//! |---|---|
//! | up to 46 bytes | in an inbox line, beside its flag |
//! | up to 266 bytes, for one rank | in that line and the next ones |
//! | up to a chunk | written once to the sender's pool, however many read it |
//! | larger, or the sender is far ahead | offered, and moved once the receive is posted: streamed through the pool, or copied once from buffer to buffer |
//!
//! A rank that waits always empties its inbox, parking what it has not asked for, so that no
//! message holds up another. A sender with many messages parked may only offer, which stops it
//! until the receiver catches up.

mod direct;
mod end;
mod inbound;
mod os;
mod outbound;
mod peek;
mod peers;
mod protocol;
mod region;
mod short;
mod sync;

use std::hash::{BuildHasher, RandomState};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

pub use self::end::SharedMemory;
use self::end::{Access, ELSEWHERE, Flight, Heap, PARKED_LIMIT, Peer, Posted};
use self::region::{CELLS, Local, Pool, Region};
use super::alarm::{Alarm, HAS_BELLS};
use super::raw::{Drivers, RawTransport, Ticket, TransportError};
use crate::schedule::Status;
use crate::{Capabilities, Layout, Rank};

impl SharedMemory {
    /// The most ranks that can share one region.
    pub const MAX_RANKS: usize = 1 << 15;

    /// The bytes that a node of this many ranks needs: about 540 KiB for each.
    pub const fn region_len(ranks_on_node: usize) -> usize {
        Region::len(ranks_on_node)
    }

    /// Joins the other processes of `rank`'s node. It does not wait for them.
    ///
    /// # Safety
    ///
    /// `region` is this process's mapping of [`region_len`](Self::region_len) bytes, at any
    /// alignment, that every rank of the node maps. They were all zero before the first rank
    /// attached, are used for nothing else, and stay mapped until this value is dropped. Each rank
    /// attaches once, with the same layout and the same version of this library.
    ///
    /// # Panics
    ///
    /// If `rank` is not in the layout, or its node has more than [`MAX_RANKS`](Self::MAX_RANKS).
    pub unsafe fn attach(region: NonNull<u8>, layout: &Layout, rank: Rank) -> Self {
        let neighbours = layout.ranks_on(layout.node_index(rank));
        assert!(
            neighbours.len() <= Self::MAX_RANKS,
            "too many ranks on a node"
        );
        let mut locals = vec![ELSEWHERE; layout.ranks()];
        for (local, neighbour) in neighbours.iter().enumerate() {
            locals[neighbour.index()] = local as Local;
        }
        let peer = |&rank| Peer {
            rank,
            credit: 0,
            parked: 0,
            delayed: 0,
            access: Access::Unknown,
            inquired: None.into(),
        };
        let end = Self {
            rank,
            layout: layout.clone(),
            // SAFETY: the caller's promise.
            region: unsafe { Region::new(region, neighbours.len()) },
            me: locals[rank.index()],
            locals: locals.into(),
            peers: neighbours.iter().map(peer).collect(),
            head: 0,
            pool: Pool::new(),
            single_copy_from: region::CHUNK + 1,
            oversubscribed: false,
            serial: 0,
            admits_writers: true,
            free_shares: u32::MAX >> (32 - region::SHARES),
            cookie: Box::new(RandomState::new().hash_one(rank)),
            looked: None,
            inquired: None,
            hole: None,
            pulled: 0,
            stirred: None,
            flight: Flight::default(),
            keeper: None,
        };
        let identity = end.identity(end.me);
        let address = (&raw const *end.cookie).expose_provenance();
        identity.inverted_cookie.store(!*end.cookie, Relaxed);
        identity.cookie_address.store(address as u64, Relaxed);
        identity.namespace.store(os::namespace(), Relaxed);
        identity.process.store(std::process::id(), Release);
        end
    }

    /// Has `keeper` live as long as this end.
    pub(super) fn keeping(mut self, keeper: Arc<dyn std::fmt::Debug + Send + Sync>) -> Self {
        self.keeper = Some(keeper);
        self
    }

    /// Every rank's end, for threads of this process. Each node gets a region of its own.
    pub(crate) fn in_process(layout: &Layout) -> Vec<Self> {
        let nodes = (0..layout.nodes().len()).flat_map(|node| Self::on_the_heap(layout, node));
        let mut ends = Vec::from_iter(nodes);
        ends.sort_by_key(|end| end.rank);
        let cores = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
        (ends.iter_mut()).for_each(|end| end.oversubscribed = layout.ranks() > cores);
        ends
    }

    /// The end of a rank that has a node to itself.
    #[cfg(target_os = "linux")]
    pub(super) fn alone(ranks: usize, rank: Rank) -> Self {
        let layout = Layout::block(ranks, 1).expect("these ranks have a layout already");
        Self::on_the_heap(&layout, rank.index()).remove(0)
    }

    fn on_the_heap(layout: &Layout, node: usize) -> Vec<Self> {
        let ranks = layout.ranks_on(node);
        let zeros = vec![0; Self::region_len(ranks.len())].into_boxed_slice();
        let heap = Arc::new(Heap(NonNull::from(Box::leak(zeros))));
        let end = |&rank| {
            // SAFETY: the memory is new and zero, and each end keeps it alive.
            let mut end = unsafe { Self::attach(heap.0.cast(), layout, rank) };
            (end.peers.iter_mut()).for_each(|peer| peer.access = Access::SameProcess);
            end.keeping(heap.clone())
        };
        ranks.iter().map(end).collect()
    }

    /// Sets the size from which this rank takes messages straight from the sender's buffer, where
    /// the system allows it. With `None` it never touches a peer's memory. By default that is all
    /// above 16 KiB; smaller ones normally go through the region whatever this says.
    #[must_use]
    pub fn with_single_copy_from(mut self, bytes: Option<usize>) -> Self {
        self.single_copy_from = bytes.unwrap_or(usize::MAX).max(1);
        self
    }
}

// SAFETY: lengths are compared before any copy. Peers write this rank's buffers, and threads read
// them, only between an offer or invitation and the end of that message, and only inside its door,
// which `abort` closes and waits to be clear. Another process reads them through the system, which
// nothing here can observe, and throws away what it got if the door closed meanwhile.
unsafe impl RawTransport for SharedMemory {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
            .with_node_multicast(true)
            .with_oversubscribed(self.oversubscribed)
    }

    fn max_tag(&self) -> u32 {
        u32::MAX
    }

    fn drivers(&self) -> Drivers {
        Drivers::Process
    }

    #[inline(always)]
    unsafe fn send(
        &mut self,
        ticket: Ticket,
        to: Rank,
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        let to = self.local(to)?;
        // SAFETY: the caller's promise.
        Ok(self.send_to(ticket, to, tag, unsafe { &*data }))
    }

    #[inline(always)]
    unsafe fn recv(
        &mut self,
        ticket: Ticket,
        from: Rank,
        tag: u32,
        data: *mut [u8],
    ) -> Result<Status, TransportError> {
        let from = self.local(from)?;
        self.post(Posted {
            ticket,
            from,
            tag,
            data,
        })
    }

    #[inline]
    unsafe fn multicast(
        &mut self,
        ticket: Ticket,
        set: &[Rank],
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        let own = self.rank;
        let others = set.iter().filter(|&&rank| rank != own);
        // SAFETY: the caller's promise.
        let (data, readers) = (unsafe { &*data }, others.clone().count() as u32);
        // What fits beside a flag is cheaper to repeat than to fetch from a chunk.
        let shared =
            (readers > 1 && data.len() > region::FIRST).then(|| self.announce(tag, data, readers));
        let mut status = Status::Done;
        for &rank in others {
            let to = self.local(rank)?;
            let sent = match &shared {
                Some(notice) => self.dispatch(ticket, to, notice, data),
                None => self.send_to(ticket, to, tag, data),
            };
            if sent == Status::Pending {
                status = sent;
            }
        }
        Ok(status)
    }

    #[inline]
    fn linger(&mut self, from: Rank, len: usize, spins: u32) {
        if self.reaches(from) && self.flight.parked.is_empty() {
            self.spin_for(len, spins);
        }
    }

    #[inline]
    fn progress(&mut self, complete: &mut Vec<Ticket>) -> Result<bool, TransportError> {
        let mut moved = false;
        // Stopping as soon as nothing is awaited leaves the next call's messages in the inbox,
        // which is cheaper than parking them.
        while self.is_busy() && self.take_notice(complete)? {
            moved = true;
        }
        if self.has_transfers() {
            moved |= self.flush(complete);
            moved |= self.stream(complete);
            moved |= self.pull(complete)? || self.push()?;
            moved |= self.has_been_pulled();
        }
        Ok(moved)
    }

    fn take_stirred(&mut self) -> Option<Ticket> {
        self.stirred.take()
    }

    fn idle(&mut self, patience: Duration) -> Result<bool, TransportError> {
        if patience.is_zero() {
            return self.look_for_losses(false).map(|()| false);
        }
        let mut alarm = Alarm::default();
        let sleeps = self.watch(&mut alarm)?;
        if sleeps {
            alarm.sleep(patience);
        }
        Ok(sleeps)
    }

    fn watch(&mut self, alarm: &mut Alarm) -> Result<bool, TransportError> {
        let flight = &self.flight;
        // Only a notice rings the bell: a freed chunk or cell, or a finished piece, does not.
        let needs_polling =
            flight.backlog.len() + flight.streaming.len() + flight.pulling.len() > 0;
        let (own, rung) = (self.own(), self.own().bell.0.count());
        let sleeps = HAS_BELLS && !needs_polling && own.inbox.fall_asleep(self.head);
        if sleeps {
            alarm.set_bell(&own.bell.0.0, rung);
        }
        // A peer that leaves after this look finds the rank asleep, and wakes it.
        self.look_for_losses(sleeps).map(|()| sleeps)
    }

    fn reserve(&mut self, messages: usize) {
        // A sender can fill the inbox before it learns that it is at its limit. On a large node
        // only some of that worst case is set aside, and the queue grows if all of it happens.
        let (flight, peers) = (&mut self.flight, self.peers.len());
        let (senders, each) = (peers.min(64), CELLS + PARKED_LIMIT as usize);
        flight
            .parked
            .reserve(each * senders + messages, 8 * senders + messages);
        flight.posted.reserve(messages, messages);
        flight.filling.reserve(messages, messages);
        flight.pulling.reserve(messages);
        flight.offered.reserve(messages, messages);
        flight.helping.reserve(messages);
        flight.streaming.reserve(messages);
        let notices = 2 * messages + region::CHUNKS * peers;
        flight.delayed.reserve(notices, peers);
        flight.backlog.reserve(peers);
        flight.holds.reserve(messages + notices, messages);
    }

    fn expect_abort(&mut self) {
        self.admits_writers = false;
    }

    fn abort(&mut self) {
        if !self.reaches(self.rank) {
            return;
        }
        self.own().door.0.close();
        for peer in 0..self.peers.len() as Local {
            let area = self.region.area(peer);
            // A visitor leaves after one piece, unless its process was killed inside.
            while area.badge.0.is_visiting(self.me) && !self.has_died(peer) {
                std::thread::sleep(Duration::from_micros(100));
            }
            if area.inbox.is_asleep() {
                area.wake();
            }
        }
        self.flight = Flight::default();
        self.locals.fill(ELSEWHERE);
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        self.abort();
    }
}
