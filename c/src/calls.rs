//! Collectives that return when they are done.

use std::ffi::{c_char, c_void};
use std::ptr;

use gatherkit::exec;

use crate::arguments::{
    free, handle, many, many_mut, null, one, one_mut, place, table, text, Buffers,
};
use crate::comm::Comm;
use crate::status::{bad, guard, Outcome, Status};

/// Any gather or allgather. Zeros are the defaults, and all ranks give the same.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Call {
    /// Whether only `root` gets the blocks. By default every rank does.
    pub gather: bool,
    /// The root of a gather.
    pub root: u32,
    /// The length of every block, unless there are `counts`.
    pub bytes: usize,
    /// The length of each rank's block. May be NULL.
    pub counts: *const usize,
    /// Where each rank's block starts in the output. With NULL they are packed in rank order.
    pub displacements: *const usize,
    /// Whether a rank with an output has its own block there already. Its input is then ignored.
    pub in_place: bool,
    /// "NAME" or "NAME:key=value,...". With NULL it is "auto".
    pub algorithm: *const c_char,
}

impl Call {
    fn plain(root: Option<u32>, bytes: usize) -> Self {
        Self {
            gather: root.is_some(),
            root: root.unwrap_or(0),
            bytes,
            counts: ptr::null(),
            displacements: ptr::null(),
            in_place: false,
            algorithm: ptr::null(),
        }
    }

    fn counted(root: Option<u32>, counts: *const usize) -> Outcome<Self> {
        let call = Self {
            counts,
            ..Self::plain(root, 0)
        };
        (!counts.is_null())
            .then_some(call)
            .ok_or_else(|| null("counts"))
    }

    pub(crate) unsafe fn read<'a>(&self, ranks: usize) -> Outcome<exec::Call<'a>> {
        let mut call = match (self.gather, table(self.counts, ranks, "counts")?) {
            (true, None) => exec::Call::gather(self.bytes, self.root),
            (true, Some(counts)) => exec::Call::gatherv(counts, self.root),
            (false, None) => exec::Call::allgather(self.bytes),
            (false, Some(counts)) => exec::Call::allgatherv(counts),
        };
        if let Some(displacements) = table(self.displacements, ranks, "displacements")? {
            call = call.displacements(displacements);
        }
        if let Some(algorithm) = text(self.algorithm, "algorithm")? {
            call = call.algorithm(algorithm);
        }
        Ok(call.in_place(self.in_place))
    }

    pub(crate) fn has_output(&self, rank: u32) -> bool {
        !self.gather || self.root == rank
    }
}

unsafe fn run(comm: *const Comm, call: Outcome<Call>, buffers: Buffers) -> Status {
    Comm::together(
        comm,
        |comm| {
            let call = call?;
            let slices = buffers.slices(call.has_output(comm.rank()), call.in_place)?;
            Ok((call.read(comm.ranks())?, slices))
        },
        |comm, (call, (input, output))| Ok(with!(comm, it => it.run(&call, input, output))?),
    )
}

/// Gathers every rank's input, all of one length, into every rank's output, in rank order. An
/// output may be longer than that, and must not overlap the input.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_allgather(
    comm: *const Comm,
    input: *const c_void,
    input_len: usize,
    output: *mut c_void,
    output_len: usize,
) -> Status {
    let buffers = Buffers((input, input_len), (output, output_len));
    run(comm, Ok(Call::plain(None, input_len)), buffers)
}

/// Like gatherkit_allgather, where rank r has `counts[r]` bytes.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_allgatherv(
    comm: *const Comm,
    input: *const c_void,
    input_len: usize,
    output: *mut c_void,
    output_len: usize,
    counts: *const usize,
) -> Status {
    let buffers = Buffers((input, input_len), (output, output_len));
    run(comm, Call::counted(None, counts), buffers)
}

/// Like gatherkit_allgather, but the output is ignored except on `root`.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_gather(
    comm: *const Comm,
    input: *const c_void,
    input_len: usize,
    output: *mut c_void,
    output_len: usize,
    root: u32,
) -> Status {
    let buffers = Buffers((input, input_len), (output, output_len));
    run(comm, Ok(Call::plain(Some(root), input_len)), buffers)
}

/// Like gatherkit_gather, where rank r has `counts[r]` bytes. Every rank gives all the counts.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_gatherv(
    comm: *const Comm,
    input: *const c_void,
    input_len: usize,
    output: *mut c_void,
    output_len: usize,
    counts: *const usize,
    root: u32,
) -> Status {
    let buffers = Buffers((input, input_len), (output, output_len));
    run(comm, Call::counted(Some(root), counts), buffers)
}

/// Runs any call once: in place, with displacements, or by a named algorithm.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_run(
    comm: *const Comm,
    call: *const Call,
    input: *const c_void,
    input_len: usize,
    output: *mut c_void,
    output_len: usize,
) -> Status {
    let buffers = Buffers((input, input_len), (output, output_len));
    run(comm, one(call, "call").copied(), buffers)
}

/// Copies the root's buffer to every other rank. It has one length on all.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_broadcast(
    comm: *const Comm,
    buffer: *mut c_void,
    len: usize,
    root: u32,
) -> Status {
    Comm::together(
        comm,
        |_| many_mut(buffer.cast::<u8>(), len, "buffer"),
        |comm, buffer| Ok(with!(comm, it => it.broadcast(buffer, root))?),
    )
}

/// Waits until every rank has called it.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_barrier(comm: *const Comm) -> Status {
    guard(|| Ok(with!(Comm::get(comm)?, it => it.barrier())?))
}

/// Every rank's block, from a call that did not know their lengths.
pub struct Blocks(Vec<Vec<u8>>);

unsafe fn any_lengths(
    comm: *const Comm,
    (input, len): (*const c_void, usize),
    root: Option<u32>,
    blocks: *mut *mut Blocks,
) -> Status {
    let blocks = place(blocks, "blocks");
    Comm::together(
        comm,
        |_| Ok((many(input.cast::<u8>(), len, "input")?, blocks?)),
        |comm, (input, blocks)| {
            *blocks = handle(Blocks(match root {
                Some(root) => with!(comm, it => it.gather_any(input, root))?,
                None => with!(comm, it => it.allgather_any(input))?,
            }));
            Ok(())
        },
    )
}

/// Gives every rank all inputs, whose lengths only their owners know.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_allgather_any(
    comm: *const Comm,
    input: *const c_void,
    input_len: usize,
    blocks: *mut *mut Blocks,
) -> Status {
    any_lengths(comm, (input, input_len), None, blocks)
}

/// Like gatherkit_allgather_any, but except on `root` the result holds no block.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_gather_any(
    comm: *const Comm,
    input: *const c_void,
    input_len: usize,
    root: u32,
    blocks: *mut *mut Blocks,
) -> Status {
    any_lengths(comm, (input, input_len), Some(root), blocks)
}

/// Finds the block of `rank`. Its bytes have no particular alignment, and last as long as `blocks`.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_blocks_get(
    blocks: *const Blocks,
    rank: u32,
    bytes: *mut *const c_void,
    len: *mut usize,
) -> Status {
    guard(|| {
        let Blocks(blocks) = one(blocks, "blocks")?;
        let (bytes, len) = (one_mut(bytes, "bytes")?, one_mut(len, "len")?);
        let missing = || {
            bad(format!(
                "there are {} blocks, and none of rank {rank}",
                blocks.len()
            ))
        };
        let block = blocks.get(rank as usize).ok_or_else(missing)?;
        (*bytes, *len) = (block.as_ptr().cast(), block.len());
        Ok(())
    })
}

/// Frees them, unless it is NULL.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_blocks_free(blocks: *mut Blocks) {
    free(blocks);
}
