//! The root, which takes blocks as they come.

use std::ffi::c_int;
use std::hint::spin_loop;
use std::ptr::{self, slice_from_raw_parts_mut};

use gatherkit::Rank;
use gatherkit::transport::{RawTransport, SharedMemory, Ticket};
#[cfg(not(large_counts))]
use mpi::ffi::PMPI_Recv;
#[cfg(large_counts)]
use mpi::ffi::PMPI_Recv_c as PMPI_Recv;
use mpi::ffi::{self, MPI_Count};

use super::{Gather, Route};
use crate::call::{Call, Data, Receive};
use crate::datatype::Direction;
use crate::error::{Unserved, check};
use crate::local;
use crate::staging::{convert, room};
use crate::world::GATHER_TAG;

/// The root copies a large block of its own in steps of at least this, and serves senders between.
const COPY_STEP: usize = 32 << 10;
/// A probe delays a block in shared memory, so with no detour under way only one poll in this
/// many makes one.
const PROBE_EVERY: usize = 32;
/// Stands for the tag of a sender that is not looked for in shared memory.
const NO_TAG: u32 = u32::MAX;

impl Gather {
    /// # Safety
    /// The call's buffers are ours until [`finish`](Self::finish).
    #[inline]
    pub(super) unsafe fn collect(
        &mut self,
        call: &Call,
        receive: &Receive,
    ) -> Result<(), Unserved> {
        self.awaited.clear();
        self.lanes.clear();
        let mut has_detours = false;
        for rank in (0..self.inward.len()).filter(|&rank| rank != call.root) {
            let (Data { start, bytes, .. }, is_shared) =
                (receive.block(rank), self.inward[rank] == Route::Shared);
            let is_taken = || {
                // SAFETY: the caller's promise.
                self.view.try_recv(rank, unsafe {
                    &mut *slice_from_raw_parts_mut(start, bytes)
                })
            };
            if bytes > 0 && !(is_shared && receive.datatype.dense && is_taken()) {
                self.awaited.push(rank);
                self.lanes.push(self.lane(rank));
                has_detours |= !is_shared;
            }
        }
        let (own, place) = (&call.own, receive.block(call.root));
        let mut left = if call.in_place {
            0
        } else {
            own.bytes.min(place.bytes)
        };
        self.is_truncated = own.bytes > place.bytes && place.bytes > 0;
        if !(own.datatype.dense && place.datatype.dense) {
            // SAFETY: the caller's promise.
            unsafe { self.convert_own(own, &place, std::mem::take(&mut left)) }?;
        }
        let (step, mut turn) = (COPY_STEP.max(left / 32), 0);
        loop {
            if left > 0 {
                let len = step.min(left);
                left -= len;
                // SAFETY: the caller's promise, and both have these bytes.
                unsafe { ptr::copy(own.start.add(left), place.start.add(left), len) };
            }
            if self.in_flight > 0 {
                self.poll()?;
            }
            if self.awaited.is_empty() {
                match left {
                    0 => break,
                    _ => continue,
                }
            }
            let found = self.view.peek(&self.lanes, &mut self.complete, None);
            if let Some((index, len)) = self.check(found)? {
                // SAFETY: the caller's promise.
                unsafe { self.take_shared(index, len, receive) }?;
                has_detours |= len == 0;
                if self.awaited.is_empty() && left == 0 {
                    break;
                }
            } else if self.view.is_wary_after(false) || has_detours {
                turn += 1;
                if has_detours || self.view.is_crowded() {
                    // SAFETY: the caller's promise.
                    unsafe { self.look_for_detour(turn, receive) }?;
                } else if turn.is_multiple_of(PROBE_EVERY) {
                    // SAFETY: the caller's promise.
                    unsafe { self.look_for_detour(turn / PROBE_EVERY, receive) }?;
                } else {
                    self.view.drive_mpi();
                }
            } else {
                spin_loop();
            }
        }
        match self.is_truncated {
            true => Err(Unserved::TRUNCATED),
            false => Ok(()),
        }
    }

    /// What to look for in shared memory.
    #[inline]
    fn lane(&self, rank: usize) -> (Rank, u32) {
        match (self.view.lane(rank), self.inward[rank]) {
            ((from, _), Route::Detour { .. }) => (from, NO_TAG),
            (lane, _) => lane,
        }
    }

    fn reroute(&mut self, index: usize, route: Route) {
        let rank = self.awaited[index];
        self.inward[rank] = route;
        self.lanes[index] = self.lane(rank);
    }

    /// Notes that an awaited block has `len` bytes, and returns its place.
    #[inline]
    fn arrive(&mut self, index: usize, len: usize, receive: &Receive) -> Data {
        self.lanes.swap_remove(index);
        let place = receive.block(self.awaited.swap_remove(index));
        self.is_truncated |= len > place.bytes;
        self.view.is_wary_after(true);
        place
    }

    /// Copies `len` bytes of the root's own block, where a type is not dense.
    ///
    /// # Safety
    /// Both are valid, and the place is ours.
    unsafe fn convert_own(&mut self, own: &Data, place: &Data, len: usize) -> Result<(), Unserved> {
        if len == 0 {
            return Ok(());
        }
        let is_plain = |data: &Data| data.datatype.dense || data.datatype.chart.is_some();
        let is_quick = len <= SharedMemory::EAGER && is_plain(own) && is_plain(place);
        // SAFETY: the caller's promise.
        unsafe {
            if !is_quick
                && own.bytes == place.bytes
                && !(own.start.is_null() || place.start.is_null())
                && let Some(copied) = local::copy(*own, *place)
            {
                return copied;
            }
            let packed = room(&mut self.packed, own.bytes)?;
            convert(Direction::Pack, *own, packed, self.loopback)?;
            convert(Direction::Unpack, *place, packed, self.loopback)
        }
    }

    /// Takes the message of `len` bytes that an awaited sender has in shared memory.
    ///
    /// # Safety
    /// As for [`collect`](Self::collect).
    #[inline]
    unsafe fn take_shared(
        &mut self,
        index: usize,
        len: usize,
        receive: &Receive,
    ) -> Result<(), Unserved> {
        let rank = self.awaited[index];
        let mut place = None;
        if len > 0 {
            place = Some(self.arrive(index, len, receive));
        } else if self.inward[rank] == Route::Mark {
            self.reroute(index, Route::Shared);
        } else {
            self.reroute(index, Route::Detour { has_mark: true });
        }
        let straight = place.filter(|place| place.datatype.dense && len <= place.bytes);
        let data = match straight {
            Some(place) => slice_from_raw_parts_mut(place.start, len),
            None => room(&mut self.packed, len)?,
        };
        // SAFETY: the caller's promise. Our own buffer is left alone until the message is complete.
        unsafe {
            let status = self
                .view
                .recv(rank as Ticket, Rank::new(rank as u32), GATHER_TAG, data);
            self.count(status)?;
            if straight.is_some() {
                return Ok(());
            }
            self.finish()?;
            place.map_or(Ok(()), |place| {
                convert(Direction::Unpack, place, &mut *data, self.loopback)
            })
        }
    }

    /// Takes the next message of one awaited sender if MPI has it, and so also drives MPI.
    ///
    /// # Safety
    /// As for [`collect`](Self::collect).
    #[inline(never)]
    unsafe fn look_for_detour(&mut self, turn: usize, receive: &Receive) -> Result<(), Unserved> {
        let index = turn % self.awaited.len();
        let (rank, comm) = (self.awaited[index], self.loopback.comm);
        let (from, tag) = self.view.lane(rank);
        let (from, tag, mut found, mut len) =
            (from.get() as c_int, tag as c_int, 0, 0 as MPI_Count);
        // SAFETY: a status is a few integers, and the pointers are to locals.
        unsafe {
            let mut status = std::mem::zeroed();
            check(ffi::PMPI_Iprobe(from, tag, comm, &mut found, &mut status))?;
            if found == 0 {
                return self.rest(turn);
            }
            check(ffi::PMPI_Get_elements_x(
                &status,
                ffi::RSMPI_UINT8_T,
                &mut len,
            ))?;
        }
        let has_mark = match self.inward[rank] {
            Route::Detour { has_mark } => has_mark,
            _ => {
                // What the sender left in shared memory before its detour comes first.
                let mut is_sure = false;
                let found = (self.view).peek(&self.lanes, &mut self.complete, Some(&mut is_sure));
                if self.check(found)?.is_some() || !is_sure {
                    return Ok(());
                }
                self.reroute(index, Route::Detour { has_mark: false });
                false
            }
        };
        let (len, mut place) = (len as usize, None);
        match len {
            0 => self.reroute(index, if has_mark { Route::Shared } else { Route::Mark }),
            _ => place = Some(self.arrive(index, len, receive)),
        }
        // Open MPI would write all of a message that is too long.
        let straight = place.filter(|place| len <= place.bytes);
        let into = match straight {
            Some(place) => place,
            None => Data::of_bytes(room(&mut self.packed, len)?)?,
        };
        let (start, count, datatype) = (into.start.cast(), into.count(len)?, into.datatype.raw);
        // SAFETY: the caller's promise, and the message fits.
        unsafe {
            check(PMPI_Recv(
                start,
                count,
                datatype,
                from,
                tag,
                comm,
                ffi::RSMPI_STATUS_IGNORE,
            ))?;
            match place.filter(|_| straight.is_none()) {
                Some(place) => convert(
                    Direction::Unpack,
                    place,
                    &mut self.packed[..len],
                    self.loopback,
                ),
                None => Ok(()),
            }
        }
    }
}
