//! MPI's point-to-point messages as a transport.

mod farewell;
mod polling;
mod retirement;
mod starting;

use std::collections::VecDeque;
use std::ffi::c_int;
use std::io;
use std::time::Duration;

use gatherkit::schedule::Status;
use gatherkit::transport::{Drivers, RawTransport, Ticket, TransportError};
use gatherkit::{Layout, Rank};
use mpi::Threading;
use mpi::ffi::{self, MPI_Request, MPI_Status};

use self::farewell::Farewells;
use self::starting::Haste;
use crate::communicator::Private;
use crate::error::{MpiError, checked};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Send,
    Recv,
}

/// What one MPI request is for.
#[derive(Debug)]
struct Piece {
    ticket: Ticket,
    peer: Rank,
    side: Side,
    /// Whether its message has other pieces.
    split: bool,
    data: *mut [u8],
    /// The buffer that MPI was given in place of `data`.
    stand_in: Option<Vec<u8>>,
}

impl Piece {
    #[inline]
    fn check_length(&self, status: &MPI_Status) -> Result<(), TransportError> {
        check_length(self.side, self.peer, self.data.len(), status)
    }
}

#[derive(Debug)]
pub(crate) struct Messages {
    comm: Private,
    layout: Layout,
    /// The requests in flight, as MPI wants them, and what each is for.
    requests: Vec<MPI_Request>,
    pieces: Vec<Piece>,
    /// Receives that MPI gets only once their message is there and has the right length, with their
    /// tags. Open MPI would write a longer one past the end.
    unmatched: VecDeque<(Piece, c_int)>,
    /// Whether the next receive needs no such care, and whether none does.
    vouched: bool,
    trusting: bool,
    /// The messages sent less those received.
    balance: i64,
    /// Counts polls, so that each looks at another part of a long list.
    polls: usize,
    drivers: Drivers,
    /// Room for the answers of `MPI_Testsome`, at least as long as `requests`.
    finished: Vec<c_int>,
    statuses: Vec<MPI_Status>,
    /// Present once messages must go through buffers of our own: those that are free.
    stand_ins: Option<Vec<Vec<u8>>>,
    /// How many times the next receive may be tested before it is left pending.
    linger: u32,
    haste: Haste,
    farewells: Farewells,
}

impl Messages {
    /// `key` is the same on all ranks, and differs from that of any other transport.
    ///
    /// # Safety
    /// If it is `trusting`, no message is longer than its receive.
    pub(crate) unsafe fn new(
        mut comm: Private,
        layout: Layout,
        key: u64,
        trusting: bool,
    ) -> Result<Self, MpiError> {
        let farewells = Farewells::new(key)?;
        retirement::enrol(comm.raw())?;
        comm.leak();
        Ok(Self {
            drivers: match mpi::environment::threading_support() {
                Threading::Multiple => Drivers::Process,
                _ => Drivers::Thread,
            },
            unmatched: VecDeque::new(),
            vouched: false,
            balance: 0,
            trusting,
            polls: 0,
            farewells,
            comm,
            layout,
            requests: Vec::new(),
            pieces: Vec::new(),
            finished: Vec::new(),
            statuses: Vec::new(),
            stand_ins: None,
            linger: 0,
            haste: Haste::UNKNOWN,
        })
    }

    fn pending(&self) -> impl Iterator<Item = &Piece> {
        self.pieces
            .iter()
            .chain(self.unmatched.iter().map(|(piece, _)| piece))
    }

    #[inline]
    fn track(&mut self, request: MPI_Request, piece: Piece) {
        self.requests.push(request);
        self.pieces.push(piece);
        if self.requests.len() > self.finished.len() {
            self.reserve(2 * self.requests.len());
        }
    }
}

/// MPI lets a message be shorter than its receive, and a transport must not.
#[inline]
fn check_length(
    side: Side,
    peer: Rank,
    expected: usize,
    status: &MPI_Status,
) -> Result<(), TransportError> {
    if side == Side::Send {
        return Ok(());
    }
    match length(status).map_err(|error| failure(Some(peer), error))? {
        got if got == expected => Ok(()),
        got => Err(TransportError::wrong_length(peer, expected, got as u64)),
    }
}

/// The bytes in the message that `status` describes.
#[inline]
fn length(status: &MPI_Status) -> Result<usize, MpiError> {
    let mut len = 0;
    // SAFETY: both pointers come from references.
    unsafe { checked!(MPI_Get_count(status, ffi::RSMPI_UINT8_T, &mut len)) }?;
    Ok(len as usize)
}

#[cold]
fn failure(peer: Option<Rank>, error: MpiError) -> TransportError {
    TransportError::new(peer, io::Error::other(error))
}

// SAFETY: MPI touches only the buffers of live requests. A ticket is reported when its last
// request has ended, and `abort` returns only when no live request has a buffer of the caller's.
// Nothing starts after that. It borrows nothing, and MPI says which threads may call it.
unsafe impl RawTransport for Messages {
    fn rank(&self) -> Rank {
        Rank::new(self.comm.rank() as u32)
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn max_tag(&self) -> u32 {
        self.farewells.tag() as u32 - 1
    }

    fn drivers(&self) -> Drivers {
        match mpi::environment::is_finalized() {
            true => Drivers::Owner,
            false => self.drivers,
        }
    }

    #[inline(always)]
    unsafe fn send(
        &mut self,
        ticket: Ticket,
        to: Rank,
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        // SAFETY: the caller's promise. A send does not write.
        unsafe { self.start(Side::Send, ticket, to, tag, data.cast_mut()) }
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
        unsafe { self.start(Side::Recv, ticket, from, tag, data) }
    }

    #[inline]
    fn linger(&mut self, _from: Rank, _len: usize, spins: u32) {
        self.linger = spins;
    }

    #[inline]
    unsafe fn vouch(&mut self, _from: Rank) {
        self.vouched = true;
    }

    #[inline]
    fn progress(&mut self, complete: &mut Vec<Ticket>) -> Result<bool, TransportError> {
        self.poll(complete)
    }

    /// Besides finding failed peers, this keeps the application's own messages moving while a
    /// collective waits on shared memory.
    fn idle(&mut self, _patience: Duration) -> Result<bool, TransportError> {
        // A peer heard of only now gets until the next call, since what it sent before counts.
        if self.farewells.has_anyone_left()
            && let Some(piece) = self.pending().find(|p| self.farewells.has_left(p.peer))
        {
            return Err(TransportError::peer_gone(piece.peer));
        }
        let heard = self.farewells.listen(&self.comm);
        heard.map_err(|error| failure(None, error))?;
        Ok(false)
    }

    fn reserve(&mut self, messages: usize) {
        let room = messages.max(self.finished.len());
        self.requests.reserve(room - self.requests.len().min(room));
        self.pieces.reserve(room - self.pieces.len().min(room));
        self.unmatched
            .reserve(room - self.unmatched.len().min(room));
        self.finished.resize(room, 0);
        self.statuses.resize(room, blank_status());
    }

    fn expect_abort(&mut self) {
        self.stand_ins.get_or_insert_default();
    }

    fn abort(&mut self) {
        // Every later message then takes the slow path, which refuses it.
        self.expect_abort();
        self.unmatched.clear();
        self.leave();
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        if self.pending().next().is_some() || std::thread::panicking() {
            self.abort();
        }
        if !mpi::environment::is_finalized() {
            let is_clean = self.sweep();
            retirement::retire(self.comm.raw(), is_clean.then_some(self.balance));
        }
    }
}

#[inline]
fn is_null(request: MPI_Request) -> bool {
    // SAFETY: a constant.
    request == unsafe { ffi::RSMPI_REQUEST_NULL }
}

fn blank_status() -> MPI_Status {
    // SAFETY: a status is a few integers.
    unsafe { std::mem::zeroed() }
}
