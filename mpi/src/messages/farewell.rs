//! Giving up: telling the peers, and getting the caller's buffers back from MPI.
//!
//! A receive can be cancelled, but a send ends only when it is received. So a rank that gives up
//! takes and discards whatever is on its way to it, which frees the senders that give up too.

use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use gatherkit::Rank;
use mpi::ffi;

use super::polling::probe;
use super::{Messages, Piece, Side, is_null, length};
use crate::communicator::Private;
use crate::error::{MpiError, checked};

/// How long a send may stay in flight after its receiver has given up.
const GRACE: Duration = Duration::from_secs(10);

/// The notes by which ranks say that they have given up.
#[derive(Debug)]
pub(super) struct Farewells {
    /// The largest tag that MPI allows.
    tag: c_int,
    /// What a note holds. One left over from a freed communicator holds something else.
    key: u64,
    left: Vec<Rank>,
    said: bool,
}

impl Farewells {
    pub(super) fn new(key: u64) -> Result<Self, MpiError> {
        let (mut limit, mut found) = (ptr::null::<c_int>(), 0);
        // SAFETY: this attribute's value is a pointer to an integer that MPI keeps.
        let limit = unsafe {
            let (world, value) = (ffi::RSMPI_COMM_WORLD, (&raw mut limit).cast::<c_void>());
            let key = ffi::MPI_TAG_UB as c_int;
            checked!(MPI_Comm_get_attr(world, key, value, &mut found))?;
            limit.as_ref().copied()
        };
        // A transport must offer the tags up to 32,767, and the notes need one more.
        let tag = limit.filter(|&limit| limit >= 1 << 15);
        Ok(Self {
            tag: tag.ok_or(MpiError::TooFewTags)?,
            key,
            left: Vec::new(),
            said: false,
        })
    }

    pub(super) fn tag(&self) -> c_int {
        self.tag
    }

    pub(super) fn has_left(&self, peer: Rank) -> bool {
        self.left.contains(&peer)
    }

    pub(super) fn has_anyone_left(&self) -> bool {
        !self.left.is_empty()
    }

    /// Whether this rank has given up.
    pub(super) fn are_said(&self) -> bool {
        self.said
    }

    /// Takes one note, if there is any.
    pub(super) fn listen(&mut self, comm: &Private) -> Result<(), MpiError> {
        let Some(mut status) = probe(comm, anyone(), self.tag)? else {
            return Ok(());
        };
        let (mut key, from) = (0u64, status.MPI_SOURCE);
        // SAFETY: `key` has room for the one word.
        unsafe {
            let (note, word, comm) = ((&raw mut key).cast(), ffi::RSMPI_UINT64_T, comm.raw());
            checked!(MPI_Recv(note, 1, word, from, self.tag, comm, &mut status))?;
        }
        if key == self.key {
            self.left.push(Rank::new(from as u32));
        }
        Ok(())
    }

    fn say(&mut self, comm: &Private, ranks: usize) -> Result<(), MpiError> {
        // Nobody waits for these sends, so their buffer must last for ever.
        let note = ptr::from_ref::<u64>(Box::leak(Box::new(self.key))).cast();
        for to in (0..ranks as c_int).filter(|&to| to != comm.rank() as c_int) {
            // SAFETY: the note is never freed.
            unsafe {
                let (word, mut request) = (ffi::RSMPI_UINT64_T, ffi::RSMPI_REQUEST_NULL);
                checked!(MPI_Isend(
                    note,
                    1,
                    word,
                    to,
                    self.tag,
                    comm.raw(),
                    &mut request
                ))?;
                checked!(MPI_Request_free(&mut request))?;
            }
        }
        Ok(())
    }
}

fn anyone() -> c_int {
    // SAFETY: a constant.
    unsafe { ffi::RSMPI_ANY_SOURCE }
}

impl Messages {
    /// Returns once MPI holds none of the caller's buffers. If that cannot be reached it ends
    /// the job, because returning would let MPI use freed memory.
    pub(super) fn leave(&mut self) {
        if mem::replace(&mut self.farewells.said, true) || mpi::environment::is_finalized() {
            return;
        }
        if let Err(reason) = self.withdraw()
            && self.lent().next().is_some()
        {
            let rank = self.comm.rank();
            eprintln!(
                "gatherkit: rank {rank} must end the job after a failed collective: {reason}"
            );
            // SAFETY: the communicator is live.
            unsafe { ffi::MPI_Abort(self.comm.raw(), 1) };
            std::process::abort();
        }
        self.forget_requests();
    }

    /// Clears away what failed peers have sent, before the end. Returns whether every message of
    /// this rank's has been counted.
    pub(super) fn sweep(&mut self) -> bool {
        let swept = self.discard_arrivals().is_ok() && self.requests.is_empty();
        self.forget_requests();
        swept && !self.farewells.said && !self.farewells.has_anyone_left()
    }

    /// No live request may have a buffer of the caller's.
    fn forget_requests(&mut self) {
        for (mut request, piece) in self.requests.drain(..).zip(self.pieces.drain(..)) {
            if !is_null(request) {
                mem::forget(piece.stand_in);
                // SAFETY: its buffer is never freed. A failure only leaks the request too.
                let _ = unsafe { checked!(MPI_Request_free(&mut request)) };
            }
        }
    }

    fn withdraw(&mut self) -> Result<(), Box<dyn std::error::Error>> {
        for (request, piece) in self.requests.iter_mut().zip(&self.pieces) {
            if piece.side == Side::Recv && !is_null(*request) {
                // SAFETY: the request is live.
                unsafe { checked!(MPI_Cancel(request)) }?;
            }
        }
        self.farewells.say(&self.comm, self.layout.ranks())?;
        let mut stuck_since = None;
        loop {
            self.discard_arrivals()?;
            // A request that fails has ended too, so only the handles matter.
            self.test(0..self.requests.len());
            if self.lent().next().is_none() {
                return Ok(());
            }
            let stuck = self.lent().find(|lent| self.farewells.has_left(lent.peer));
            if let Some(Piece { peer, .. }) = stuck
                && stuck_since.get_or_insert_with(Instant::now).elapsed() > GRACE
            {
                let advice = "with a timeout set, this is an error instead";
                return Err(
                    format!("MPI cannot take back a message to rank {peer} ({advice})").into(),
                );
            }
            std::thread::yield_now();
        }
    }

    /// The live requests that have a buffer of the caller's.
    fn lent(&self) -> impl Iterator<Item = &Piece> {
        let live = self.requests.iter().zip(&self.pieces);
        live.filter(|(request, piece)| !is_null(**request) && piece.stand_in.is_none())
            .map(|(_, piece)| piece)
    }

    fn discard_arrivals(&mut self) -> Result<(), MpiError> {
        // SAFETY: a constant.
        while let Some(status) = probe(&self.comm, anyone(), unsafe { ffi::RSMPI_ANY_TAG })? {
            if status.MPI_TAG == self.farewells.tag {
                self.farewells.listen(&self.comm)?;
                continue;
            }
            let len = length(&status)?;
            let piece = Piece {
                ticket: 0,
                peer: Rank::new(status.MPI_SOURCE as u32),
                side: Side::Recv,
                split: false,
                data: ptr::slice_from_raw_parts_mut(ptr::null_mut(), len),
                stand_in: Some(Vec::with_capacity(len)),
            };
            // SAFETY: the stand-in has room, and the piece is forgotten, never copied out.
            unsafe { self.post(piece, status.MPI_TAG) }?;
        }
        Ok(())
    }
}
