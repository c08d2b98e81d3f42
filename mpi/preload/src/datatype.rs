//! Turns typed MPI buffers into the plain bytes that schedules move, and back.
//!
//! Ranks may describe the same data with different types. Its packed form is what they agree on.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use mpi::ffi::{self, MPI_Comm, MPI_Datatype};

use crate::chart::Chart;
use crate::error::{SUCCESS, Unserved, check};
use crate::header;

/// The most bytes that MPI's packing functions take at once.
const MOST: usize = c_int::MAX as usize;

/// Where a rank may send to itself, on a communicator that returns errors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loopback {
    pub(crate) comm: MPI_Comm,
    pub(crate) rank: c_int,
    pub(crate) tag: c_int,
}

/// What we need to know of a datatype.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Datatype {
    pub(crate) raw: MPI_Datatype,
    /// The bytes of data in one element.
    pub(crate) size: usize,
    /// The distance from one element to the next.
    pub(crate) extent: isize,
    /// The distance from an element's address to its data.
    pub(crate) first: isize,
    /// Whether elements lie in memory just as they do when packed.
    pub(crate) dense: bool,
    predefined: bool,
    /// Whether all this holds of the handle until [`freed`] changes, and nothing more will be learnt.
    pub(crate) settled: bool,
    pub(crate) chart: Option<&'static Chart>,
}

/// Counts the watched types that were freed. A handle may name another type once this has changed.
static FREED: AtomicU64 = AtomicU64::new(0);

/// Watching a type costs more than asking about it, so it is done once in this many questions.
const WATCH_EVERY: u32 = 16;

/// A chart is made for a type that is not dense once it has been used this often since then.
const CHART_AFTER: u32 = 64;

#[derive(Clone, Copy)]
struct Known {
    datatype: Datatype,
    /// `FREED` when it was learnt.
    freed: u64,
    uses: u32,
}

/// It changes when a handle may have come to name another type.
#[inline]
pub(crate) fn freed() -> u64 {
    FREED.load(Relaxed)
}

thread_local! {
    /// The newest types that are predefined or watched.
    static KNOWN: Cell<[Option<Known>; 4]> = const { Cell::new([None; _]) };
    static QUESTIONS: Cell<u32> = const { Cell::new(0) };
}

/// Has `FREED` change when this type is freed.
///
/// # Safety
/// `raw` is a live datatype.
unsafe fn watch(raw: MPI_Datatype) -> Result<(), Unserved> {
    unsafe extern "C" fn free(_: MPI_Datatype, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        FREED.fetch_add(1, Relaxed);
        SUCCESS
    }
    static KEY: LazyLock<Result<c_int, Unserved>> = LazyLock::new(|| {
        let (mut key, state) = (0, ptr::null_mut());
        // SAFETY: the callbacks have the forms that MPI asks for.
        check(unsafe {
            ffi::PMPI_Type_create_keyval(Some(header::no_copy), Some(free), &mut key, state)
        })?;
        Ok(key)
    });
    // SAFETY: the caller's promise.
    check(unsafe { ffi::PMPI_Type_set_attr(raw, (*KEY)?, ptr::null_mut()) })
}

impl Known {
    /// # Safety
    /// The type is live.
    #[cold]
    unsafe fn count_use(&mut self) {
        self.uses += 1;
        let (datatype, mut span) = (&mut self.datatype, 0);
        datatype.settled = self.uses == CHART_AFTER;
        // SAFETY: the caller's promise, and the pointers are to locals.
        unsafe {
            if datatype.settled
                && ffi::PMPI_Type_get_true_extent(datatype.raw, &mut 0, &mut span) == SUCCESS
            {
                datatype.chart = Chart::of(datatype, span as usize);
            }
        }
    }
}

impl Datatype {
    /// # Safety
    /// `raw` is a live datatype or `MPI_DATATYPE_NULL`.
    #[inline]
    pub(crate) unsafe fn of(raw: MPI_Datatype) -> Result<Self, Unserved> {
        let freed = freed();
        // SAFETY: it is this thread's, and nothing below comes here again.
        for known in unsafe { &mut *KNOWN.with(Cell::as_ptr) }
            .iter_mut()
            .flatten()
        {
            if known.datatype.raw == raw && (known.datatype.predefined || known.freed == freed) {
                if !known.datatype.settled {
                    // SAFETY: the caller's promise.
                    unsafe { known.count_use() };
                }
                return Ok(known.datatype);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { Self::learn(raw) }
    }

    /// # Safety
    /// As for [`of`](Self::of).
    #[inline(never)]
    unsafe fn learn(raw: MPI_Datatype) -> Result<Self, Unserved> {
        // SAFETY: the caller's promise.
        let mut datatype = unsafe { Self::ask(raw) }?;
        if !datatype.predefined {
            QUESTIONS.set((QUESTIONS.get() + 1) % WATCH_EVERY);
            if QUESTIONS.get() != 0 {
                return Ok(datatype);
            }
            // SAFETY: it is not null, since it has answered.
            unsafe { watch(raw) }?;
        }
        datatype.settled = datatype.dense;
        let ([first, second, third, _], freed) = (KNOWN.get(), freed());
        KNOWN.set([
            Some(Known {
                datatype,
                freed,
                uses: 0,
            }),
            first,
            second,
            third,
        ]);
        Ok(datatype)
    }

    /// # Safety
    /// As for [`of`](Self::of).
    unsafe fn ask(raw: MPI_Datatype) -> Result<Self, Unserved> {
        let (mut size, mut lower, mut extent, mut first, mut span) = (0, 0, 0, 0, 0);
        // SAFETY: the type is live once it is known not to be null, and pointers are to locals.
        unsafe {
            let (mut predefined, mut inner) = (false, ffi::RSMPI_DATATYPE_NULL);
            if raw == ffi::RSMPI_DATATYPE_NULL {
                return Err(Unserved::INVALID);
            }
            check(ffi::PMPI_Type_size_x(raw, &mut size))?;
            check(ffi::PMPI_Type_get_extent(raw, &mut lower, &mut extent))?;
            check(ffi::PMPI_Type_get_true_extent(raw, &mut first, &mut span))?;
            check(header::decode(raw, &mut predefined, &mut inner))?;

            // Having no holes is not enough, since an indexed type can permute its parts.
            let mut in_order = predefined;
            if inner != ffi::RSMPI_DATATYPE_NULL {
                let repeated = Self::ask(inner)?;
                in_order = repeated.dense;
                if !repeated.predefined {
                    check(ffi::PMPI_Type_free(&mut inner))?;
                }
            }
            let (size, extent) = (size as usize, extent as isize);
            let no_holes = first == 0 && span as usize == size && extent as usize == size;
            Ok(Self {
                raw,
                size,
                extent,
                first: first as isize,
                dense: in_order && no_holes,
                predefined,
                settled: false,
                chart: None,
            })
        }
    }

    /// The bytes in `count` elements.
    #[inline]
    pub(crate) fn bytes(&self, count: i64) -> Result<usize, Unserved> {
        let count = usize::try_from(count).ok();
        let bytes = count.and_then(|count| count.checked_mul(self.size));
        bytes
            .filter(|&bytes| bytes as u64 <= gatherkit::Problem::MAX_BYTES)
            .ok_or(Unserved::INVALID)
    }

    /// Copies between the elements at `data` and their packed form.
    ///
    /// # Safety
    /// Both places hold as much data as `packed` and do not overlap, and the one that is written is writable.
    #[inline]
    pub(crate) unsafe fn convert(
        &self,
        direction: Direction,
        data: *mut u8,
        packed: *mut [u8],
        loopback: Loopback,
    ) -> Result<(), Unserved> {
        let (packed, len) = (packed.cast::<u8>(), packed.len());
        if len == 0 {
            return Ok(());
        }
        if self.dense {
            let (from, to) = direction.order(data, packed);
            // SAFETY: a dense type's data is the `len` bytes at its address.
            unsafe { ptr::copy_nonoverlapping(from, to, len) };
            return Ok(());
        }
        if let Some(chart) = self.chart {
            let elements = (data.wrapping_offset(self.first), self.extent);
            // SAFETY: the caller's promise.
            unsafe { chart.convert(direction, elements, (packed, self.size), len / self.size) };
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.convert_by_library(direction, data, (packed, len), loopback) }
    }

    /// # Safety
    /// As for [`convert`](Self::convert).
    #[inline(never)]
    unsafe fn convert_by_library(
        &self,
        direction: Direction,
        data: *mut u8,
        (packed, len): (*mut u8, usize),
        loopback: Loopback,
    ) -> Result<(), Unserved> {
        let (elements, step) = (len / self.size, (MOST / self.size).max(1));
        for first in (0..elements).step_by(step) {
            let count = step.min(elements - first) as c_int;
            // With MPI_BOTTOM `data` is null, and the addresses are in the type.
            let data = data
                .wrapping_offset(first as isize * self.extent)
                .cast::<c_void>();
            let packed = packed.wrapping_add(first * self.size).cast();
            let (len, raw) = ((count as usize * self.size) as c_int, self.raw);
            // SAFETY: these elements are among those that the caller promised.
            unsafe {
                match direction {
                    // Some libraries' packing functions refuse MPI_BOTTOM.
                    _ if self.size > MOST || data.is_null() => {
                        self.send_to_self(direction, data, count, packed, loopback)
                    }
                    Direction::Pack => check(ffi::PMPI_Pack(
                        data,
                        count,
                        raw,
                        packed,
                        len,
                        &mut 0,
                        loopback.comm,
                    )),
                    Direction::Unpack => check(ffi::PMPI_Unpack(
                        packed,
                        len,
                        &mut 0,
                        data,
                        count,
                        raw,
                        loopback.comm,
                    )),
                }?;
            }
        }
        Ok(())
    }

    /// Converts by a message, which takes any type at any address.
    ///
    /// # Safety
    /// As for [`convert`](Self::convert), for `count` elements.
    #[cold]
    unsafe fn send_to_self(
        &self,
        direction: Direction,
        data: *mut c_void,
        count: c_int,
        packed: *mut c_void,
        loopback: Loopback,
    ) -> Result<(), Unserved> {
        const UNIT: usize = 1 << 30;
        let len = count as usize * self.size;
        let lengths = [len / UNIT, len % UNIT].map(|length| length as c_int);
        let places = [0, (len - len % UNIT) as ffi::MPI_Aint];
        // SAFETY: `all` describes the `len` bytes at `packed`, and other pointers are to locals.
        unsafe {
            let (mut unit, mut all) = (header::PACKED, header::PACKED);
            check(ffi::PMPI_Type_contiguous(
                UNIT as c_int,
                header::PACKED,
                &mut unit,
            ))?;
            let types = [unit, header::PACKED];
            let (lengths, places, types) = (lengths.as_ptr(), places.as_ptr(), types.as_ptr());
            check(ffi::PMPI_Type_create_struct(
                2, lengths, places, types, &mut all,
            ))?;
            check(ffi::PMPI_Type_free(&mut unit))?;
            check(ffi::PMPI_Type_commit(&mut all))?;
            let (from, to) = direction.order((data, count, self.raw), (packed, 1, all));
            let (Loopback { comm, rank, tag }, ignore) = (loopback, ffi::RSMPI_STATUS_IGNORE);
            let sent = check(ffi::PMPI_Sendrecv(
                from.0, from.1, from.2, rank, tag, to.0, to.1, to.2, rank, tag, comm, ignore,
            ));
            sent.and(check(ffi::PMPI_Type_free(&mut all)))
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Direction {
    Pack,
    Unpack,
}

impl Direction {
    /// The source and the destination.
    #[inline]
    pub(crate) fn order<T>(self, typed: T, packed: T) -> (T, T) {
        match self {
            Self::Pack => (typed, packed),
            Self::Unpack => (packed, typed),
        }
    }
}
