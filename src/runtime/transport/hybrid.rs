//! Shared memory inside a node, another transport between nodes.

use std::time::Duration;

use super::alarm::Alarm;
use super::raw::{Drivers, RawTransport, Ticket, TransportError};
use super::shm::SharedMemory;
use crate::schedule::Status;
use crate::{Capabilities, Layout, Rank};

/// Routes each message by its peer: through shared memory on this node, else over the network.
#[derive(Debug)]
pub struct Hybrid<N> {
    node: SharedMemory,
    network: N,
    /// Messages pending on the network. With none, the waiting loop leaves it alone.
    remote: usize,
    /// Whether `node` has only this rank, and the layout is that of `network`.
    bypassed: bool,
    ranks_on_host: usize,
}

impl<N: RawTransport> Hybrid<N> {
    /// Joins the two. The layout is that of `node`.
    ///
    /// # Panics
    ///
    /// If they differ in this rank's number or in the number of ranks.
    pub fn new(node: SharedMemory, network: N) -> Self {
        assert_eq!(
            (node.rank(), node.layout().ranks()),
            (network.rank(), network.layout().ranks()),
            "both transports must have the same rank and number of ranks"
        );
        Self {
            ranks_on_host: node.ranks_on_host(),
            node,
            network,
            remote: 0,
            bypassed: false,
        }
    }

    /// Sends everything over the network, whose layout it has. `node` has only this rank.
    #[cfg(target_os = "linux")]
    pub(super) fn bypassing(node: SharedMemory, network: N) -> Self {
        let bypassed = true;
        Self {
            bypassed,
            ..Self::new(node, network)
        }
    }

    /// Says that the host has this many ranks, of whatever nodes.
    #[cfg(target_os = "linux")]
    pub(super) fn among(self, ranks_on_host: usize) -> Self {
        Self {
            ranks_on_host,
            ..self
        }
    }

    /// It serves the preload library, and is not part of the stable interface.
    #[doc(hidden)]
    #[inline]
    pub fn node(&mut self) -> &mut SharedMemory {
        &mut self.node
    }

    fn count(&mut self, status: Status) -> Status {
        self.remote += usize::from(status == Status::Pending);
        status
    }
}

// SAFETY: every message goes to exactly one of two transports that keep the contract, and
// `abort` reaches both.
unsafe impl<N: RawTransport> RawTransport for Hybrid<N> {
    fn rank(&self) -> Rank {
        self.node.rank()
    }

    fn layout(&self) -> &Layout {
        match self.bypassed {
            true => self.network.layout(),
            false => self.node.layout(),
        }
    }

    fn capabilities(&self) -> Capabilities {
        let own = Capabilities::default().with_node_multicast(!self.bypassed);
        let costs = self.network.capabilities().costs();
        costs.into_iter().fold(own, Capabilities::with_costs)
    }

    fn max_tag(&self) -> u32 {
        self.network.max_tag()
    }

    fn ranks_on_host(&self) -> usize {
        self.ranks_on_host
    }

    #[inline]
    fn is_slow_to_poll(&self) -> bool {
        self.remote > 0 && self.network.is_slow_to_poll()
    }

    fn drivers(&self) -> Drivers {
        self.network.drivers()
    }

    #[inline(always)]
    unsafe fn send(
        &mut self,
        ticket: Ticket,
        to: Rank,
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if self.node.reaches(to) {
                return self.node.send(ticket, to, tag, data);
            }
            let status = self.network.send(ticket, to, tag, data)?;
            Ok(self.count(status))
        }
    }

    #[inline(always)]
    unsafe fn recv(
        &mut self,
        ticket: Ticket,
        from: Rank,
        tag: u32,
        data: *mut [u8],
    ) -> Result<Status, TransportError> {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if self.node.reaches(from) {
                return self.node.recv(ticket, from, tag, data);
            }
            let status = self.network.recv(ticket, from, tag, data)?;
            Ok(self.count(status))
        }
    }

    #[inline]
    unsafe fn multicast(
        &mut self,
        ticket: Ticket,
        set: &[Rank],
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.node.multicast(ticket, set, tag, data) }
    }

    #[inline]
    fn linger(&mut self, from: Rank, len: usize, spins: u32) {
        self.node.linger(from, len, spins);
    }

    #[inline]
    unsafe fn vouch(&mut self, from: Rank) {
        if !self.node.reaches(from) {
            // SAFETY: the caller's promise is passed on.
            unsafe { self.network.vouch(from) };
        }
    }

    #[inline]
    fn progress(&mut self, complete: &mut Vec<Ticket>) -> Result<bool, TransportError> {
        let mut moved = self.node.progress(complete)?;
        if self.remote > 0 {
            let before = complete.len();
            moved |= self.network.progress(complete)?;
            self.remote -= complete.len() - before;
        }
        Ok(moved)
    }

    fn take_stirred(&mut self) -> Option<Ticket> {
        (self.node.take_stirred()).or_else(|| self.network.take_stirred())
    }

    fn idle(&mut self, patience: Duration) -> Result<bool, TransportError> {
        // Neither may sleep through a message of the other.
        let only = |alone: bool| if alone { patience } else { Duration::ZERO };
        let on_network = only(self.remote > 0 && !self.node.is_busy());
        Ok(self.network.idle(on_network)? | self.node.idle(only(self.remote == 0))?)
    }

    fn watch(&mut self, alarm: &mut Alarm) -> Result<bool, TransportError> {
        Ok(self.network.watch(alarm)? && (!self.node.is_busy() || self.node.watch(alarm)?))
    }

    fn reserve(&mut self, messages: usize) {
        self.node.reserve(messages);
        self.network.reserve(messages);
    }

    fn expect_abort(&mut self) {
        self.node.expect_abort();
        self.network.expect_abort();
    }

    fn abort(&mut self) {
        self.node.abort();
        self.network.abort();
    }
}
