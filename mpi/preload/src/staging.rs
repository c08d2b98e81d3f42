//! Gives a call's data the form that all ranks can agree on: plain bytes, packed in rank order.
//!
//! Datatypes and displacements are each rank's own business, so a schedule must not depend on
//! them. A buffer that has this form already is used where it is.

use std::ptr;

use gatherkit::exec;

use crate::call::{Call, Data, Receive};
use crate::datatype::{Direction, Loopback};
use crate::error::Unserved;

/// A larger buffer is given back after its call.
const KEPT: usize = 16 << 20;

/// The bytes in each rank's block.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Counts<'a> {
    Equal(usize),
    Each(&'a [usize]),
}

impl Counts<'_> {
    #[inline]
    pub(crate) fn of(self, rank: usize) -> usize {
        match self {
            Self::Equal(bytes) => bytes,
            Self::Each(counts) => counts[rank],
        }
    }

    /// The sum over the ranks below `rank`.
    #[inline]
    pub(crate) fn before(self, rank: usize) -> usize {
        match self {
            Self::Equal(bytes) => bytes.saturating_mul(rank),
            Self::Each(counts) => {
                (counts[..rank].iter()).fold(0, |sum, &count| sum.saturating_add(count))
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct Staging {
    rank: usize,
    ranks: usize,
    loopback: Loopback,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Staging {
    pub(crate) fn new(rank: usize, ranks: usize, loopback: Loopback) -> Self {
        Self {
            rank,
            ranks,
            loopback,
            input: Vec::new(),
            output: Vec::new(),
        }
    }

    /// Runs `collective` on the call's input and output. In place there is no input.
    ///
    /// Arguments that contradict `counts` do not keep this rank from taking part, so that the
    /// others finish and later calls still match.
    ///
    /// # Safety
    /// The call's buffers are valid, and ours for now.
    #[inline]
    pub(crate) unsafe fn around(
        &mut self,
        call: &Call,
        counts: Counts,
        collective: impl FnOnce(&[u8], &mut [u8]) -> Result<(), exec::Error>,
    ) -> Result<(), Unserved> {
        let (own, own_len) = (call.own, counts.of(self.rank));
        let direct = match &call.receive {
            Some(receive) => receive.plain.filter(|_| self.agrees(receive, counts)),
            None => Some(ptr::from_mut::<[u8]>(&mut [])),
        };
        let output = match direct {
            Some(output) => output,
            None => room(&mut self.output, counts.before(self.ranks))?,
        };

        let mut input = ptr::slice_from_raw_parts_mut(own.start, own_len);
        if call.in_place {
            input = &mut [];
            if direct.is_none() {
                let place = &mut self.output[counts.before(self.rank)..][..own_len];
                // SAFETY: the caller's promise.
                unsafe { convert(Direction::Pack, own, place, self.loopback) }?;
            }
        } else if !own.datatype.dense || own.bytes != own_len || overlap(input, output) {
            let packed = room(&mut self.input, own.bytes.max(own_len))?;
            // SAFETY: the caller's promise.
            unsafe {
                // The libraries send a block that is short of its count from its place, tail and all.
                if let Some(receive) = call.receive.filter(|_| own.bytes < own_len) {
                    convert(
                        Direction::Pack,
                        receive.block(self.rank),
                        packed,
                        self.loopback,
                    )?;
                }
                convert(Direction::Pack, own, packed, self.loopback)?;
            }
            input = &mut packed[..own_len];
        }

        let output = match direct {
            Some(output) => output,
            None => &mut self.output[..output.len()],
        };
        // SAFETY: each is ours or promised to us, they do not overlap, and only an empty one
        // can be null.
        let (input, output): (&[u8], &mut [u8]) = unsafe {
            (
                input.as_ref().unwrap_or_default(),
                output.as_mut().unwrap_or_default(),
            )
        };
        collective(input, output)?;
        corrupt(output);

        let mut result = Ok(());
        if let (None, Some(receive)) = (direct, &call.receive) {
            // SAFETY: the caller's promise.
            result = unsafe { self.deliver(receive, counts, call.in_place) };
        }
        for buffer in [&mut self.input, &mut self.output] {
            trim(buffer);
        }
        if own.bytes > own_len {
            return Err(Unserved::TRUNCATED);
        }
        result
    }

    /// The input and the output of a call with equal blocks, if [`around`](Self::around) has
    /// nothing to do but hand them over.
    pub(crate) fn unneeded(&self, call: &Call) -> Option<(*const [u8], *mut [u8])> {
        let own = call.own;
        let output = match &call.receive {
            Some(receive) => receive
                .plain
                .filter(|_| self.agrees(receive, Counts::Equal(own.bytes)))?,
            None => &mut [],
        };
        let len = if call.in_place { 0 } else { own.bytes };
        let input = ptr::slice_from_raw_parts(own.start, len);
        let plain = own.datatype.dense && own.bytes > 0 && !overlap(input, output);
        plain.then_some((input, output))
    }

    /// Whether each block can go straight from a send buffer to its place, wherever that is.
    #[inline]
    pub(crate) fn fits_blockwise(&self, call: &Call, counts: Counts) -> bool {
        let own = ptr::slice_from_raw_parts(call.own.start, call.own.bytes);
        let fits = |receive: &Receive| {
            (0..self.ranks).all(|rank| {
                let block = receive.block(rank);
                let place = ptr::slice_from_raw_parts(block.start, block.bytes);
                counts.of(rank) <= block.bytes && (call.in_place || !overlap(own, place))
            })
        };
        call.own.datatype.dense
            && call.own.bytes == counts.of(self.rank)
            && (call.receive.as_ref()).is_none_or(|receive| receive.datatype.dense && fits(receive))
    }

    #[inline]
    fn agrees(&self, receive: &Receive, counts: Counts) -> bool {
        let distinct = match counts {
            Counts::Equal(_) => 1,
            Counts::Each(_) => self.ranks,
        };
        (0..distinct).all(|rank| receive.block(rank).bytes == counts.of(rank))
    }

    /// Takes each block from our output to the program's.
    ///
    /// # Safety
    /// The receive buffer is valid, and ours for now.
    unsafe fn deliver(
        &mut self,
        receive: &Receive,
        counts: Counts,
        in_place: bool,
    ) -> Result<(), Unserved> {
        // Each call to MPI costs as much as a small block's whole journey.
        if let Some(whole) = receive
            .whole()
            .filter(|_| !in_place && self.agrees(receive, counts))
        {
            // SAFETY: the caller's promise.
            return unsafe { convert(Direction::Unpack, whole, &mut self.output, self.loopback) };
        }
        let (mut start, mut result) = (0, Ok(()));
        for rank in 0..self.ranks {
            let (block, packed) = (
                receive.block(rank),
                &mut self.output[start..][..counts.of(rank)],
            );
            start += packed.len();
            // The libraries' roots do not look at what a rank with a count of 0 sends.
            if packed.len() > block.bytes && block.bytes > 0 {
                result = Err(Unserved::TRUNCATED);
            }
            if !(in_place && rank == self.rank) {
                // SAFETY: the caller's promise.
                unsafe { convert(Direction::Unpack, block, packed, self.loopback) }?;
            }
        }
        result
    }
}

/// Converts as much as both sides hold.
///
/// # Safety
/// `data` is valid, and writable when unpacking.
#[inline]
pub(crate) unsafe fn convert(
    direction: Direction,
    data: Data,
    packed: &mut [u8],
    loopback: Loopback,
) -> Result<(), Unserved> {
    let len = packed.len().min(data.bytes);
    // SAFETY: the caller's promise. `packed` is ours, so the two do not overlap.
    unsafe { (data.datatype).convert(direction, data.start, &mut packed[..len], loopback) }
}

/// Does nothing, except in a build that is meant to fail tests.
#[inline]
pub(crate) fn corrupt(output: &mut [u8]) {
    if cfg!(feature = "corrupt")
        && let Some(last) = output.last_mut()
    {
        *last ^= 0x40;
    }
}

#[inline]
pub(crate) fn room(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8], Unserved> {
    if let Some(more) = len.checked_sub(buffer.len()) {
        buffer.try_reserve(more).map_err(|_| Unserved::NO_MEMORY)?;
        buffer.resize(len, 0);
    }
    Ok(&mut buffer[..len])
}

#[inline]
pub(crate) fn trim(buffer: &mut Vec<u8>) {
    if buffer.len() > KEPT {
        *buffer = Vec::new();
    }
}

fn overlap(a: *const [u8], b: *const [u8]) -> bool {
    a.addr().max(b.addr()) < (a.addr() + a.len()).min(b.addr() + b.len())
}
