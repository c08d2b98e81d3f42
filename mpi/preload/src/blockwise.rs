//! Runs an allgather that has no plan of its own, on the plan for blocks of one byte.
//!
//! The registry's `direct` moves each block whole and forwards none. So its checked operations
//! serve any counts and places, once each byte is taken to stand for a block.

use std::ptr::{self, slice_from_raw_parts_mut};

use gatherkit::Schedule;
use gatherkit::exec::{self, Communicator};
use gatherkit::schedule::{Buffer, Op, Round, Span};

use crate::call::Call;
use crate::error::Unserved;
use crate::staging::{self, Counts, Staging};
use crate::view::View;

#[derive(Debug, Default)]
pub(crate) struct Blockwise {
    /// Whether `ops` are those for a call in place.
    in_place: Option<bool>,
    ops: Vec<Op>,
    /// Where each rank's block goes.
    blocks: Vec<*mut [u8]>,
}

impl Blockwise {
    /// The blocks go straight to the program's buffer if they can.
    ///
    /// # Safety
    /// The call's buffers are valid, and ours for now.
    #[inline]
    pub(crate) unsafe fn run(
        &mut self,
        comm: &Communicator<View>,
        staging: &mut Staging,
        call: &Call,
        counts: Counts,
    ) -> Result<(), Unserved> {
        if self.in_place != Some(call.in_place) {
            self.load(comm, call.in_place)?;
        }
        let (ranks, ops, blocks) = (0..comm.ranks(), &self.ops, &mut self.blocks);
        blocks.clear();
        let Some(receive) = call
            .receive
            .as_ref()
            .filter(|_| staging.fits_blockwise(call, counts))
        else {
            let packed = |input: &[u8], output: &mut [u8]| {
                let mut next = output.as_mut_ptr();
                for rank in ranks {
                    blocks.push(slice_from_raw_parts_mut(next, counts.of(rank)));
                    next = next.wrapping_add(counts.of(rank));
                }
                // SAFETY: the blocks divide the output.
                unsafe { exchange(comm, ops, input, blocks) }
            };
            // SAFETY: the caller's promise.
            return unsafe { staging.around(call, counts, packed) };
        };
        let place = |rank| slice_from_raw_parts_mut(receive.block(rank).start, counts.of(rank));
        blocks.extend(ranks.map(place));
        let len = if call.in_place { 0 } else { call.own.bytes };
        // SAFETY: the caller's promise, and the blocks fit.
        unsafe {
            exchange(
                comm,
                ops,
                ptr::slice_from_raw_parts(call.own.start, len),
                blocks,
            )?;
            if let Some(&last) = blocks.iter().rfind(|block| !block.is_empty()) {
                staging::corrupt(&mut *last);
            }
        }
        Ok(())
    }

    #[cold]
    fn load(&mut self, comm: &Communicator<View>, in_place: bool) -> Result<(), exec::Error> {
        let unit = exec::Call::allgather(1).algorithm("direct:window=0");
        comm.inspect(&unit.in_place(in_place), |schedule: &Schedule| {
            let mut round = Round::default();
            self.ops.clear();
            for index in 0..schedule.rounds(comm.rank()) {
                schedule.round(comm.rank(), index, &mut round);
                self.ops.extend(round.ops());
            }
        })?;
        // With no window all may be in flight together, and peers wait for the sends.
        self.ops.sort_by_key(|op| match op {
            Op::Send { .. } => 0,
            Op::Recv { .. } => 1,
            _ => 2,
        });
        self.in_place = Some(in_place);
        Ok(())
    }
}

/// # Safety
/// The input is readable. The blocks are writable, and overlap neither it nor each other.
#[inline]
unsafe fn exchange(
    comm: &Communicator<View>,
    ops: &[Op],
    input: *const [u8],
    blocks: &[*mut [u8]],
) -> Result<(), exec::Error> {
    let locate = |span: Span| match span.buffer() {
        Buffer::Input => input.cast_mut(),
        _ => blocks[span.offset() as usize],
    };
    // SAFETY: the caller's promise. The executor has checked that each block is written once.
    unsafe { comm.exchange(ops, locate) }
}
