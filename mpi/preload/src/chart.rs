//! Where the bytes of a small datatype lie. One call of `MPI_Pack` takes as long as a small block's
//! whole journey, so a type that is used often is packed by us.

use std::ffi::c_int;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use mpi::ffi;

use crate::datatype::{Datatype, Direction};
use crate::local;

/// A type that has more bytes or runs than these, or spreads further, is left to the library.
const MOST_BYTES: usize = 4 << 10;
const MOST_RUNS: usize = 64;
const WIDEST: usize = 1 << 16;
/// Charts are never freed, so equal ones are shared and there is a limit.
const MOST_CHARTS: usize = 1024;
/// So many elements stay in the cache while their runs are copied.
const AT_ONCE: usize = 64;

/// The runs of one element in their packed order: how far each is from the element's first byte,
/// and its length.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Chart(Vec<(usize, usize)>);

impl Chart {
    /// Has the library pack an element whose bytes hold their own places. So it serves every
    /// constructor of types. `span` is the type's true extent.
    ///
    /// # Safety
    /// The type is live.
    #[cold]
    pub(crate) unsafe fn of(datatype: &Datatype, span: usize) -> Option<&'static Self> {
        static CHARTS: Mutex<Vec<&Chart>> = Mutex::new(Vec::new());
        if !(1..=MOST_BYTES).contains(&datatype.size) || span > WIDEST {
            return None;
        }
        let digits = |shift: u32| {
            let places = Vec::from_iter((0..span).map(|place| (place >> shift) as u8));
            let element = places.as_ptr().wrapping_offset(-datatype.first).cast();
            let (mut packed, mut end) = (vec![0u8; datatype.size], 0);
            let (into, len) = (packed.as_mut_ptr().cast(), packed.len() as c_int);
            // SAFETY: the element's data lies within `places`, and `packed` has its size.
            let pack = |comm| unsafe {
                ffi::PMPI_Pack(element, 1, datatype.raw, into, len, &mut end, comm)
            };
            local::with(pack)
                .ok()
                .filter(|()| end == len)
                .map(|()| packed)
        };
        let mut runs: Vec<(usize, usize)> = Vec::new();
        for (low, high) in digits(0)?.into_iter().zip(digits(8)?) {
            let place = usize::from(u16::from_le_bytes([low, high]));
            match runs.last_mut() {
                Some((start, len)) if *start + *len == place => *len += 1,
                _ => runs.push((place, 1)),
            }
        }
        let chart = (runs.len() <= MOST_RUNS).then_some(Self(runs))?;
        let mut charts = CHARTS.lock().unwrap_or_else(PoisonError::into_inner);
        if !charts.contains(&&chart) && charts.len() < MOST_CHARTS {
            charts.push(Box::leak(Box::new(chart)));
            return charts.last().copied();
        }
        charts.iter().copied().find(|&old| *old == chart)
    }

    /// Copies between `elements`, whose first bytes are `extent` apart, and their packed form,
    /// in which each takes the type's `size`.
    ///
    /// # Safety
    /// Both places hold that many and do not overlap, and the one that is written is writable.
    #[inline]
    pub(crate) unsafe fn convert(
        &self,
        direction: Direction,
        (mut first, extent): (*mut u8, isize),
        (mut packed, size): (*mut u8, usize),
        mut elements: usize,
    ) {
        // Taking one run of many elements at a time makes a tight loop of each length.
        while elements > 0 {
            let (count, mut run) = (elements.min(AT_ONCE), packed);
            for &(place, len) in &self.0 {
                let typed = (first.wrapping_add(place), extent);
                let (from, to) = direction.order(typed, (run, size as isize));
                // SAFETY: the caller's promise. A length that is known here needs no call.
                unsafe {
                    match len {
                        1 => copy_strided(from, to, 1, count),
                        2 => copy_strided(from, to, 2, count),
                        4 => copy_strided(from, to, 4, count),
                        8 => copy_strided(from, to, 8, count),
                        12 => copy_strided(from, to, 12, count),
                        16 => copy_strided(from, to, 16, count),
                        _ => copy_strided(from, to, len, count),
                    }
                }
                run = run.wrapping_add(len);
            }
            first = first.wrapping_offset(extent.wrapping_mul(count as isize));
            packed = packed.wrapping_add(size * count);
            elements -= count;
        }
    }
}

/// Copies `count` runs of `len` bytes. Each side is the first run and the distance to the next.
///
/// # Safety
/// The runs are valid, and none that is written overlaps one that is read.
#[inline(always)]
unsafe fn copy_strided(
    (mut from, from_step): (*mut u8, isize),
    (mut to, to_step): (*mut u8, isize),
    len: usize,
    count: usize,
) {
    for _ in 0..count {
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(from, to, len) };
        (from, to) = (from.wrapping_offset(from_step), to.wrapping_offset(to_step));
    }
}
