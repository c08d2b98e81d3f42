//! The public transport, which picks the route of each message.

use std::time::Duration;

use gatherkit::schedule::Status;
use gatherkit::transport::{Drivers, Hybrid, RawTransport, SharedMemory, Ticket, TransportError};
use gatherkit::{Capabilities, Layout, Rank};
use mpi::ffi::MPI_Comm;
use mpi::topology::Communicator;

use crate::messages::Messages;
use crate::region::Region;
use crate::{MpiError, MpiTransportBuilder};

/// One rank's end of an MPI communicator: shared memory inside a node, MPI messages between nodes.
///
/// It works on a private communicator, so its messages never meet the application's, and the
/// original may be freed first. It never starts or ends MPI, and dropping it waits for no other
/// rank. It stays on the thread that made it, and must not be used after `MPI_Finalize`.
#[derive(Debug)]
pub struct MpiTransport {
    pub(crate) route: Route,
    /// Declared after the route that points into it, so that it is dropped later.
    pub(crate) region: Option<Region>,
    pub(crate) raw: MPI_Comm,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one, on the hot path")]
pub(crate) enum Route {
    Messages(Messages),
    Hybrid(Hybrid<Messages>),
}

impl MpiTransport {
    /// Makes this rank's end with the default options. Every rank of `communicator` must call it.
    pub fn new(communicator: &impl Communicator) -> Result<Self, MpiError> {
        Self::builder().build(communicator)
    }

    /// Starts a transport with other options.
    pub fn builder() -> MpiTransportBuilder {
        MpiTransportBuilder::new()
    }

    /// Whether ranks of one node talk through shared memory. They do not if that was switched
    /// off, if each node has one rank, or if the system refused the memory to any rank.
    pub fn uses_shared_memory(&self) -> bool {
        self.region.is_some()
    }

    /// The private communicator, for the preload library's packing. A rank may send to itself.
    #[doc(hidden)]
    pub fn private_communicator(&self) -> MPI_Comm {
        self.raw
    }

    /// Its shared memory, for the preload library's gathers.
    ///
    /// ```compile_fail,E0133
    /// fn swap(a: &mut gatherkit_mpi::MpiTransport, b: &mut gatherkit_mpi::MpiTransport) {
    ///     std::mem::swap(a.node().unwrap(), b.node().unwrap());
    /// }
    /// ```
    ///
    /// # Safety
    ///
    /// The value is not moved out or replaced: its memory is unmapped with this transport.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn node(&mut self) -> Option<&mut SharedMemory> {
        match &mut self.route {
            Route::Messages(_) => None,
            Route::Hybrid(both) => Some(both.node()),
        }
    }
}

macro_rules! routed {
    ($route:expr, $call:ident($($argument:expr),*)) => {
        match $route {
            Route::Messages(inner) => inner.$call($($argument),*),
            Route::Hybrid(inner) => inner.$call($($argument),*),
        }
    };
}

// SAFETY: every call goes to the same one of two transports that keep the contract.
unsafe impl RawTransport for MpiTransport {
    fn rank(&self) -> Rank {
        routed!(&self.route, rank())
    }

    fn layout(&self) -> &Layout {
        routed!(&self.route, layout())
    }

    fn capabilities(&self) -> Capabilities {
        routed!(&self.route, capabilities())
    }

    fn max_tag(&self) -> u32 {
        routed!(&self.route, max_tag())
    }

    fn drivers(&self) -> Drivers {
        routed!(&self.route, drivers())
    }

    #[inline(always)]
    unsafe fn send(
        &mut self,
        ticket: Ticket,
        to: Rank,
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        // SAFETY: the caller's promise.
        unsafe { routed!(&mut self.route, send(ticket, to, tag, data)) }
    }

    #[inline(always)]
    unsafe fn recv(
        &mut self,
        ticket: Ticket,
        from: Rank,
        tag: u32,
        data: *mut [u8],
    ) -> Result<Status, TransportError> {
        // SAFETY: the caller's promise.
        unsafe { routed!(&mut self.route, recv(ticket, from, tag, data)) }
    }

    #[inline]
    unsafe fn multicast(
        &mut self,
        ticket: Ticket,
        set: &[Rank],
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        // SAFETY: the caller's promise.
        unsafe { routed!(&mut self.route, multicast(ticket, set, tag, data)) }
    }

    #[inline]
    fn linger(&mut self, from: Rank, len: usize, spins: u32) {
        routed!(&mut self.route, linger(from, len, spins));
    }

    #[inline]
    unsafe fn vouch(&mut self, from: Rank) {
        // SAFETY: the caller's promise.
        unsafe { routed!(&mut self.route, vouch(from)) }
    }

    #[inline]
    fn progress(&mut self, complete: &mut Vec<Ticket>) -> Result<bool, TransportError> {
        routed!(&mut self.route, progress(complete))
    }

    fn take_stirred(&mut self) -> Option<Ticket> {
        routed!(&mut self.route, take_stirred())
    }

    fn idle(&mut self, patience: Duration) -> Result<bool, TransportError> {
        routed!(&mut self.route, idle(patience))
    }

    fn reserve(&mut self, messages: usize) {
        routed!(&mut self.route, reserve(messages));
    }

    fn expect_abort(&mut self) {
        routed!(&mut self.route, expect_abort());
    }

    fn abort(&mut self) {
        routed!(&mut self.route, abort());
    }
}
