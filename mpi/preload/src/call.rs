//! A call's arguments, and what the standard lets this rank read of them.

use std::ffi::{c_int, c_void};

use gatherkit::Collective;
use mpi::ffi::{MPI_Aint, MPI_Count, MPI_Datatype};

use crate::datatype::Datatype;
use crate::error::Unserved;
use crate::header;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Function {
    Gather,
    Gatherv,
    Allgather,
    Allgatherv,
}

impl Function {
    pub(crate) fn collective(self) -> Collective {
        match self {
            Self::Gather | Self::Gatherv => Collective::Gather,
            Self::Allgather | Self::Allgatherv => Collective::Allgather,
        }
    }
}

/// The counts and displacements of a receive buffer, in elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Blocks {
    Equal(MPI_Count),
    Listed {
        counts: *const c_int,
        places: *const c_int,
    },
    #[cfg_attr(not(large_counts), expect(dead_code))]
    Wide {
        counts: *const MPI_Count,
        places: *const MPI_Aint,
    },
}

/// What the program passed. Much of it may be junk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Arguments {
    pub(crate) function: Function,
    pub(crate) send: *const c_void,
    pub(crate) send_count: MPI_Count,
    pub(crate) send_type: MPI_Datatype,
    pub(crate) recv: *mut c_void,
    pub(crate) blocks: Blocks,
    pub(crate) recv_type: MPI_Datatype,
    pub(crate) root: c_int,
}

/// Typed data in the program's memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Data {
    pub(crate) start: *mut u8,
    pub(crate) datatype: Datatype,
    /// Its size when packed.
    pub(crate) bytes: usize,
}

impl Data {
    pub(crate) fn of_bytes(bytes: &mut [u8]) -> Result<Self, Unserved> {
        Ok(Self {
            start: bytes.as_mut_ptr(),
            // SAFETY: the type is predefined.
            datatype: unsafe { Datatype::of(header::PACKED) }?,
            bytes: bytes.len(),
        })
    }

    /// How many elements hold its first `bytes`. Only those of a block that is too long for its
    /// place can be more than the library's calls take.
    pub(crate) fn count<C: TryFrom<usize>>(&self, bytes: usize) -> Result<C, Unserved> {
        C::try_from(bytes.div_ceil(self.datatype.size)).map_err(|_| Unserved::TRUNCATED)
    }

    /// An address inside it, unless it is empty.
    fn address(&self) -> Option<usize> {
        (self.bytes > 0).then(|| self.start.wrapping_offset(self.datatype.first).addr())
    }

    /// Whether it is at a null address that cannot be `MPI_BOTTOM`.
    fn is_missing(&self) -> bool {
        self.start.is_null() && self.datatype.dense && self.bytes > 0
    }
}

/// A receive buffer whose tables have been checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receive {
    start: *mut u8,
    pub(crate) datatype: Datatype,
    blocks: Blocks,
    ranks: usize,
    pub(crate) total: usize,
    pub(crate) has_empty_block: bool,
    /// Where the blocks lie, if that is end to end in rank order with no packing needed.
    pub(crate) plain: Option<*mut [u8]>,
}

impl Receive {
    /// # Safety
    /// The receive arguments are significant on this rank, and stay valid while the result lives.
    #[inline]
    unsafe fn read(arguments: &Arguments, ranks: usize) -> Result<Self, Unserved> {
        let no_tables = match arguments.blocks {
            Blocks::Equal(_) => false,
            Blocks::Listed { counts, places } => counts.is_null() || places.is_null(),
            Blocks::Wide { counts, places } => counts.is_null() || places.is_null(),
        };
        if no_tables || arguments.recv.cast_const() == header::IN_PLACE {
            return Err(Unserved::INVALID);
        }
        let mut receive = Self {
            start: arguments.recv.cast(),
            // SAFETY: the caller's promise.
            datatype: unsafe { Datatype::of(arguments.recv_type) }?,
            blocks: arguments.blocks,
            ranks,
            total: 0,
            has_empty_block: false,
            plain: None,
        };
        let (mut first, mut total, mut plain) = (receive.start, 0, receive.datatype.dense);
        if let Blocks::Equal(count) = receive.blocks {
            total = receive.datatype.bytes(count)?.saturating_mul(ranks);
            receive.has_empty_block = total == 0;
        } else {
            for rank in 0..ranks {
                let bytes = receive.datatype.bytes(receive.entry(rank).0)?;
                let start = receive.block(rank).start;
                if total == 0 {
                    first = start;
                }
                receive.has_empty_block |= bytes == 0;
                plain &= bytes == 0 || start == first.wrapping_add(total);
                total = total.saturating_add(bytes);
            }
        }
        // Displacements from `MPI_BOTTOM` may be addresses.
        let all = Data {
            start: first,
            datatype: receive.datatype,
            bytes: total,
        };
        if all.is_missing() || total as u64 > gatherkit::Problem::MAX_BYTES {
            return Err(Unserved::INVALID);
        }
        receive.total = total;
        receive.plain = plain.then(|| std::ptr::slice_from_raw_parts_mut(first, total));
        Ok(receive)
    }

    /// A rank's count and displacement.
    #[inline]
    fn entry(&self, rank: usize) -> (MPI_Count, isize) {
        assert!(rank < self.ranks);
        // SAFETY: `read` was promised tables with an entry for each rank.
        unsafe {
            match self.blocks {
                Blocks::Equal(count) => (count, count as isize * rank as isize),
                Blocks::Listed { counts, places } => {
                    ((*counts.add(rank)).into(), *places.add(rank) as isize)
                }
                Blocks::Wide { counts, places } => (*counts.add(rank), *places.add(rank) as isize),
            }
        }
    }

    /// All blocks as one run of elements, if they are equal.
    pub(crate) fn whole(&self) -> Option<Data> {
        matches!(self.blocks, Blocks::Equal(_)).then(|| Data {
            bytes: self.total,
            ..self.block(0)
        })
    }

    #[inline]
    pub(crate) fn block(&self, rank: usize) -> Data {
        let (count, place) = self.entry(rank);
        Data {
            start: (self.start).wrapping_offset(place.wrapping_mul(self.datatype.extent)),
            datatype: self.datatype,
            bytes: count as usize * self.datatype.size,
        }
    }
}

/// The significant arguments, checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) root: usize,
    /// This rank's block. In place, that is part of the receive buffer.
    pub(crate) own: Data,
    pub(crate) in_place: bool,
    /// Absent on the ranks of a gather other than its root.
    pub(crate) receive: Option<Receive>,
}

impl Call {
    /// The bytes in the receive buffer, or 0 if its arguments are invalid.
    ///
    /// # Safety
    /// As for [`read`](Self::read), and the receive arguments are significant.
    pub(crate) unsafe fn gathered(arguments: &Arguments, ranks: usize) -> usize {
        // SAFETY: the caller's promise.
        let bytes = unsafe {
            match arguments.blocks {
                // It runs before calls that are passed on, so the usual case takes a short cut.
                Blocks::Equal(count) => Datatype::of(arguments.recv_type)
                    .and_then(|datatype| Ok(datatype.bytes(count)?.saturating_mul(ranks))),
                _ => Receive::read(arguments, ranks).map(|receive| receive.total),
            }
        };
        bytes.unwrap_or(0)
    }

    /// Whether no rank can leave the call before all have entered it, whatever the algorithm.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    pub(crate) unsafe fn joins_all(arguments: &Arguments, ranks: usize) -> bool {
        arguments.function.collective() == Collective::Allgather
            // SAFETY: the caller's promise, and in an allgather they are significant.
            && unsafe { Receive::read(arguments, ranks) }.is_ok_and(|it| !it.has_empty_block)
    }

    /// An address inside each of its buffers.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = usize> {
        let first =
            |receive: Receive| (0..receive.ranks).find_map(|rank| receive.block(rank).address());
        self.own
            .address()
            .into_iter()
            .chain(self.receive.and_then(first))
    }

    /// Whether equal arguments are sure to mean the same until a datatype is
    /// [freed](crate::datatype::freed): they point to no table that could change.
    pub(crate) fn is_repeatable(&self) -> bool {
        let fixed = |receive: Receive| {
            receive.datatype.settled && matches!(receive.blocks, Blocks::Equal(_))
        };
        self.own.datatype.settled && self.receive.is_none_or(fixed)
    }

    /// # Safety
    /// The significant arguments are as the standard asks, or plainly invalid.
    #[inline]
    pub(crate) unsafe fn read(
        arguments: &Arguments,
        rank: usize,
        ranks: usize,
    ) -> Result<Self, Unserved> {
        let (function, root) = (arguments.function, arguments.root as usize);
        if root >= ranks {
            return Err(Unserved::INVALID);
        }
        let receives = function.collective() == Collective::Allgather || rank == root;
        // SAFETY: they are significant on a rank that receives.
        let receive = receives.then(|| unsafe { Receive::read(arguments, ranks) });
        let receive = receive.transpose()?;
        let in_place = arguments.send == header::IN_PLACE;
        let own = if in_place {
            receive.as_ref().ok_or(Unserved::INVALID)?.block(rank)
        } else {
            let datatype = match &receive {
                Some(receive) if arguments.send_type == arguments.recv_type => receive.datatype,
                // SAFETY: the send arguments are significant when not in place.
                _ => unsafe { Datatype::of(arguments.send_type) }?,
            };
            Data {
                start: arguments.send.cast_mut().cast(),
                datatype,
                bytes: datatype.bytes(arguments.send_count)?,
            }
        };
        if own.is_missing() {
            return Err(Unserved::INVALID);
        }
        Ok(Self {
            root,
            own,
            in_place,
            receive,
        })
    }
}
