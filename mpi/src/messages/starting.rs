//! Giving messages to MPI.

use std::ffi::c_int;
use std::{mem, ptr};

use gatherkit::Rank;
use gatherkit::schedule::Status;
use gatherkit::transport::{Ticket, TransportError};
use mpi::ffi::{self, MPI_Request};

use super::{Messages, Piece, Side, blank_status, check_length, failure};
use crate::error::{MpiError, SUCCESS, check, checked};

/// MPI counts are 32-bit, so a longer message goes as pieces of this size. The last piece is
/// always shorter, even if that makes it empty, so that a difference in length cannot hide.
const PIECE: usize = 1 << 30;

/// Up to this size a send is usually over at once, and a copy that follows a receive can wait.
const SMALL: usize = 2 << 10;

/// Which small sends are over as soon as they start. Testing one that is not makes MPI look for
/// messages before their receives are posted, and it then copies them twice.
#[derive(Debug)]
pub(super) struct Haste {
    /// The length of the last that was not.
    slow_from: usize,
    /// Counts those that were not tested. When it wraps one is, in case things have changed.
    skipped: u8,
}

impl Haste {
    pub(super) const UNKNOWN: Self = Self {
        slow_from: usize::MAX,
        skipped: 0,
    };

    #[inline(always)]
    fn is_worth_a_test(&mut self, len: usize) -> bool {
        len < self.slow_from || {
            self.skipped = self.skipped.wrapping_add(1);
            self.skipped == 0
        }
    }

    #[inline(always)]
    fn learn(&mut self, len: usize, was_over: bool) {
        if !was_over {
            self.slow_from = len;
        } else if len >= self.slow_from {
            *self = Self::UNKNOWN;
        }
    }
}

impl Messages {
    /// # Safety
    /// As for [`RawTransport::send`] or [`RawTransport::recv`].
    #[inline(always)]
    pub(super) unsafe fn start(
        &mut self,
        side: Side,
        ticket: Ticket,
        peer: Rank,
        tag: u32,
        data: *mut [u8],
    ) -> Result<Status, TransportError> {
        let tests = match side {
            Side::Send => self.haste.is_worth_a_test(data.len()).into(),
            Side::Recv => mem::take(&mut self.linger),
        };
        let is_exact = side == Side::Send || mem::take(&mut self.vouched);
        let wary = !is_exact && !self.trusting;
        if data.len() > SMALL || self.stand_ins.is_some() || wary {
            // SAFETY: the caller's promise.
            return unsafe { self.start_pieces(side, wary, ticket, peer, tag, data) };
        }
        // A small message that ends here needs no record, which is most of what we add to its time.
        // SAFETY: the caller's promise. The request is tracked unless it has ended.
        let request = unsafe { self.request(side, peer, tag as c_int, data) };
        let mut request = request.map_err(|error| failure(Some(peer), error))?;
        let (mut ended, mut code, mut status) = (0, SUCCESS, blank_status());
        // SAFETY: the request is live, and the pointers are to locals.
        unsafe {
            let wanted = if is_exact {
                ffi::RSMPI_STATUS_IGNORE
            } else {
                &raw mut status
            };
            for _ in 0..tests {
                code = ffi::MPI_Test(&mut request, &mut ended, wanted);
                if code != SUCCESS || ended != 0 {
                    break;
                }
            }
        }
        if side == Side::Send && tests > 0 {
            self.haste.learn(data.len(), ended != 0);
        }
        if code == SUCCESS && ended != 0 {
            if !is_exact {
                check_length(side, peer, data.len(), &status)?;
            }
            return Ok(Status::Done);
        }
        let piece = Piece {
            ticket,
            peer,
            side,
            split: false,
            data,
            stand_in: None,
        };
        self.track(request, piece);
        check("MPI_Test", code).map_err(|error| failure(Some(peer), error))?;
        Ok(Status::Pending)
    }

    /// # Safety
    /// As for [`start`](Self::start).
    #[inline(never)]
    unsafe fn start_pieces(
        &mut self,
        side: Side,
        wary: bool,
        ticket: Ticket,
        peer: Rank,
        tag: u32,
        data: *mut [u8],
    ) -> Result<Status, TransportError> {
        if self.farewells.are_said() {
            return Err(TransportError::aborted());
        }
        for offset in (0..data.len() / PIECE + 1).map(|piece| piece * PIECE) {
            let start = data.cast::<u8>().wrapping_add(offset);
            let data_of_piece =
                ptr::slice_from_raw_parts_mut(start, PIECE.min(data.len() - offset));
            let piece = Piece {
                ticket,
                peer,
                side,
                split: data.len() >= PIECE,
                data: data_of_piece,
                // SAFETY: the caller's promise.
                stand_in: unsafe { self.stand_in(side, data_of_piece) },
            };
            if wary {
                self.unmatched.push_back((piece, tag as c_int));
                continue;
            }
            // SAFETY: the caller's promise.
            unsafe { self.post(piece, tag as c_int) }
                .map_err(|error| failure(Some(peer), error))?;
        }
        Ok(Status::Pending)
    }

    /// # Safety
    /// For a send, `data` is readable.
    #[inline]
    unsafe fn stand_in(&mut self, side: Side, data: *const [u8]) -> Option<Vec<u8>> {
        let mut buffer = self.stand_ins.as_mut()?.pop().unwrap_or_default();
        buffer.clear();
        match side {
            // SAFETY: the caller's promise.
            Side::Send => buffer.extend_from_slice(unsafe { &*data }),
            Side::Recv => buffer.reserve(data.len()),
        }
        Some(buffer)
    }

    /// # Safety
    /// The piece's stand-in has room for its data. With none, the data is lent to MPI.
    #[inline]
    pub(super) unsafe fn post(&mut self, mut piece: Piece, tag: c_int) -> Result<(), MpiError> {
        let buffer = match &mut piece.stand_in {
            Some(buffer) => ptr::slice_from_raw_parts_mut(buffer.as_mut_ptr(), piece.data.len()),
            None => piece.data,
        };
        // SAFETY: the buffer stays until the request ends, or is leaked by `abort`.
        let request = unsafe { self.request(piece.side, piece.peer, tag, buffer) }?;
        self.track(request, piece);
        Ok(())
    }

    /// # Safety
    /// `buffer` is at most a [`PIECE`], and is MPI's until the request ends.
    #[inline(always)]
    unsafe fn request(
        &mut self,
        side: Side,
        peer: Rank,
        tag: c_int,
        buffer: *mut [u8],
    ) -> Result<MPI_Request, MpiError> {
        let (len, peer, buffer) = (buffer.len() as c_int, peer.get() as c_int, buffer.cast());
        self.balance += if side == Side::Send { 1 } else { -1 };
        // SAFETY: the caller's promise.
        unsafe {
            let (byte, comm) = (ffi::RSMPI_UINT8_T, self.comm.raw());
            let mut request = ffi::RSMPI_REQUEST_NULL;
            match side {
                Side::Send => checked!(MPI_Isend(buffer, len, byte, peer, tag, comm, &mut request)),
                Side::Recv => checked!(MPI_Irecv(buffer, len, byte, peer, tag, comm, &mut request)),
            }?;
            Ok(request)
        }
    }
}
