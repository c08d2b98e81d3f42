//! The zero-copy interface that the executor drives.

use std::io;
use std::time::Duration;

use super::alarm::Alarm;
use crate::schedule::Status;
use crate::{Capabilities, Layout, Rank};

/// Names a message in flight. No two messages that are pending on one transport share a ticket.
pub type Ticket = u64;

/// Why a transport failed. After an error its caller only [aborts](RawTransport::abort) it.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.cause)]
pub struct TransportError(Box<Failure>);

#[derive(Debug)]
struct Failure {
    peer: Option<Rank>,
    cause: io::Error,
}

impl TransportError {
    /// A failure, and the rank at the other end if that is known.
    #[cold]
    pub fn new(peer: Option<Rank>, cause: io::Error) -> Self {
        Self(Box::new(Failure { peer, cause }))
    }

    /// `peer` has died, failed or dropped its transport.
    #[cold]
    pub fn peer_gone(peer: Rank) -> Self {
        let cause = io::Error::new(io::ErrorKind::ConnectionAborted, "the peer is gone");
        Self::new(Some(peer), cause)
    }

    /// A message was to be started after an [`abort`](RawTransport::abort).
    #[cold]
    pub fn aborted() -> Self {
        let cause = io::Error::new(io::ErrorKind::NotConnected, "the transport was aborted");
        Self::new(None, cause)
    }

    /// A message from `peer` has another length than the receive that it matched.
    #[cold]
    pub fn wrong_length(peer: Rank, expected: usize, got: u64) -> Self {
        let text = format!("expected a message of {expected} bytes, but it has {got}");
        Self::new(Some(peer), io::Error::new(io::ErrorKind::InvalidData, text))
    }

    /// The rank at the other end, if that is known.
    pub fn peer(&self) -> Option<Rank> {
        self.0.peer
    }

    /// What went wrong.
    pub fn cause(&self) -> &io::Error {
        &self.0.cause
    }
}

/// Who may move a transport's messages, beside calls on its own communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Drivers {
    /// Nobody.
    Owner,
    /// A thread that has used it, while that waits on another communicator. The transport must
    /// borrow nothing, as if it were `'static`.
    Thread,
    /// Any thread that waits, one at a time. The transport must be as if `Send` and `'static`.
    Process,
}

/// A transport that keeps pointers to the caller's buffers while messages are in flight.
///
/// Messages match first in, first out for each source, destination and tag, and one that cannot
/// match yet must not hold up the others. A send may wait for its receive. Messages can be empty,
/// and never go from a rank to itself. A receive whose length differs from its message's is an
/// error. Only [`idle`](Self::idle) and [`abort`](Self::abort) may block.
///
/// # Safety
///
/// An implementation, and every peer on its behalf, must:
///
/// - touch only the bytes that it was given, and write only those of a receive;
/// - leave a message's bytes alone once it has returned [`Status::Done`] for it or reported its
///   ticket, and all bytes once `abort` has returned;
/// - report each pending ticket at most once, and no other;
/// - start no message after `abort`;
/// - always give the same rank and layout, and name only [`Drivers`] that it can bear.
pub unsafe trait RawTransport {
    /// This end's rank.
    fn rank(&self) -> Rank;

    /// The node of every rank, the same on all of them.
    fn layout(&self) -> &Layout;

    /// The multicasts on offer, the same on all ranks. By default none.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// The largest tag, the same on all ranks. At least the default, 32,767.
    fn max_tag(&self) -> u32 {
        32_767
    }

    /// How many ranks compete for this host's processors. By default those of its node.
    fn ranks_on_host(&self) -> usize {
        let layout = self.layout();
        layout.ranks_on(layout.node_index(self.rank())).len()
    }

    /// Whether [`progress`](Self::progress) now takes system calls, so that a rank should spin
    /// fewer times. By default it does not.
    fn is_slow_to_poll(&self) -> bool {
        false
    }

    /// Who may drive it. By default only its own communicator.
    fn drivers(&self) -> Drivers {
        Drivers::Owner
    }

    /// Starts sending `data` to another rank of the layout.
    ///
    /// # Safety
    ///
    /// `data` must stay readable and unchanged until the message is complete or `abort` returns,
    /// even if this call fails. The ticket must not be pending already.
    unsafe fn send(
        &mut self,
        ticket: Ticket,
        to: Rank,
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError>;

    /// Starts receiving into `data` from another rank of the layout.
    ///
    /// # Safety
    ///
    /// As for [`send`](Self::send), and `data` must be writable and used by nothing else.
    unsafe fn recv(
        &mut self,
        ticket: Ticket,
        from: Rank,
        tag: u32,
        data: *mut [u8],
    ) -> Result<Status, TransportError>;

    /// Starts sending `data` to every rank of `set` but this one. Each takes it with an ordinary
    /// receive. It is called only for sets that [`capabilities`](Self::capabilities) offers.
    ///
    /// # Safety
    ///
    /// As for [`send`](Self::send).
    unsafe fn multicast(
        &mut self,
        ticket: Ticket,
        set: &[Rank],
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        let _ = (ticket, set, tag, data);
        let cause = io::Error::new(io::ErrorKind::Unsupported, "the transport has no multicast");
        Err(TransportError::new(None, cause))
    }

    /// Sends `data` if that can be done at once, and says whether it was. By default it never can.
    /// A communicator does not call it, so a new transport can leave it out.
    fn try_send(&mut self, to: Rank, tag: u32, data: &[u8]) -> bool {
        let _ = (to, tag, data);
        false
    }

    /// A hint just before a receive of `len` bytes that the caller will then only wait for. The
    /// transport may poll up to `spins` times for the message, so that the receive is done at once.
    fn linger(&mut self, from: Rank, len: usize, spins: u32) {
        let _ = (from, len, spins);
    }

    /// A hint just before a receive, for a transport to which a message of the wrong length is
    /// costly to guard against.
    ///
    /// # Safety
    ///
    /// The next call is a receive from `from`, or a [`linger`](Self::linger) and then that. Its
    /// message has its length, and every receive with its tag is vouched for.
    unsafe fn vouch(&mut self, from: Rank) {
        let _ = from;
    }

    /// Moves messages along, and appends the tickets of those that are complete. Returns whether
    /// anything moved. This is the body of the waiting loop, so keep it cheap.
    fn progress(&mut self, complete: &mut Vec<Ticket>) -> Result<bool, TransportError>;

    /// A message of which a part has moved since the last call, if there is any. With it a timeout
    /// can tell that a long message is under way while other runs come and go. By default none.
    fn take_stirred(&mut self) -> Option<Ticket> {
        None
    }

    /// Called when `progress` has found nothing for a while: the place for slow duties, such as
    /// looking for dead peers. It may sleep for up to `patience`, which is often zero, if a
    /// message would wake it. Returns whether it slept; if not, the caller may yield the core.
    fn idle(&mut self, patience: Duration) -> Result<bool, TransportError> {
        let _ = patience;
        Ok(false)
    }

    /// Called in place of [`idle`](Self::idle) when the caller would like to sleep. Adds to `alarm`
    /// whatever would let a message move, and returns whether that is complete. If not, which is
    /// the default, `idle` is called after all.
    fn watch(&mut self, alarm: &mut Alarm) -> Result<bool, TransportError> {
        let _ = alarm;
        Ok(false)
    }

    /// Makes room for this many messages in flight, so that starting them allocates nothing.
    fn reserve(&mut self, messages: usize) {
        let _ = messages;
    }

    /// Says that the caller has set a timeout, and so may abort while peers are alive but silent.
    /// A transport that cannot withdraw a message must copy through buffers of its own from now on.
    fn expect_abort(&mut self) {}

    /// Gives up every message in flight, for good: nothing is started afterwards. Peers that wait
    /// for this rank should get an error. It may be called more than once.
    fn abort(&mut self);
}
