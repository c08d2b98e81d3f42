//! A rank that is not the root.

use std::ffi::c_int;
use std::hint::spin_loop;
use std::ptr::slice_from_raw_parts;

use gatherkit::Rank;
use gatherkit::transport::{RawTransport, SharedMemory};
#[cfg(not(large_counts))]
use mpi::ffi::PMPI_Send;
#[cfg(large_counts)]
use mpi::ffi::PMPI_Send_c as PMPI_Send;

use super::Gather;
use crate::call::Data;
use crate::datatype::Direction;
use crate::error::{Unserved, check};
use crate::header;
use crate::staging::{convert, room};
use crate::world::GATHER_TAG;

/// A root that is only a little behind makes room within this many tries.
const TRIES: u32 = 400;
/// A detour for lack of room lasts for this many blocks, so that trying again costs little.
const DETOUR: u32 = 64;

impl Gather {
    /// # Safety
    /// The block is readable until [`finish`](Self::finish).
    #[inline]
    pub(super) unsafe fn send(&mut self, own: &Data, root: usize) -> Result<(), Unserved> {
        if own.bytes == 0 {
            return Ok(());
        }
        let is_small = own.bytes <= SharedMemory::EAGER;
        let suits = is_small || own.datatype.dense && !header::BUFFERS_LARGE_BLOCKS;
        if suits && (self.outward[root].is_none() || self.end_detour(root)?) {
            let mut data = slice_from_raw_parts(own.start, own.bytes);
            if !own.datatype.dense {
                let packed = room(&mut self.packed, own.bytes)?;
                // SAFETY: the caller's promise.
                unsafe { convert(Direction::Pack, *own, packed, self.loopback) }?;
                data = packed;
            }
            if !is_small {
                // SAFETY: the caller's promise.
                let status = unsafe { self.view.send(0, Rank::new(root as u32), GATHER_TAG, data) };
                return self.count(status);
            }
            for _ in 0..if self.view.is_crowded() { 1 } else { TRIES } {
                // SAFETY: it is the caller's block, or our copy.
                if self.view.try_send(root, unsafe { &*data }) {
                    return Ok(());
                }
                spin_loop();
            }
            self.outward[root] = Some(DETOUR);
        }
        self.outward[root].get_or_insert(0);
        // SAFETY: the caller's promise.
        unsafe { self.send_by_mpi(root, own) }
    }

    /// Returns whether the detour to `root` is over.
    #[cold]
    fn end_detour(&mut self, root: usize) -> Result<bool, Unserved> {
        if let Some(left @ 1..) = &mut self.outward[root] {
            *left -= 1;
            return Ok(false);
        }
        if !self.view.try_send(root, &[]) {
            self.outward[root] = Some(DETOUR);
            return Ok(false);
        }
        self.outward[root] = None;
        // SAFETY: it is empty.
        unsafe { self.send_by_mpi(root, &Data::of_bytes(&mut [])?) }.map(|()| true)
    }

    /// # Safety
    /// The data is readable.
    #[inline(never)]
    unsafe fn send_by_mpi(&self, root: usize, data: &Data) -> Result<(), Unserved> {
        let (to, tag) = (
            self.view.lane(root).0,
            self.view.lane(self.view.rank().index()).1,
        );
        let (start, count, datatype) = (
            data.start.cast(),
            data.count(data.bytes)?,
            data.datatype.raw,
        );
        // SAFETY: the caller's promise.
        check(unsafe {
            PMPI_Send(
                start,
                count,
                datatype,
                to.get() as c_int,
                tag as c_int,
                self.loopback.comm,
            )
        })
    }
}
