//! Turns what C passes into Rust's values, or says what is wrong with it.

use std::ffi::{c_char, c_void, CStr};
use std::time::Duration;
use std::{ptr, slice};

use crate::status::{bad, guard, Failure, Outcome};

pub(crate) fn null(name: &str) -> Failure {
    bad(format!("`{name}` is NULL"))
}

fn check<V>(start: *const V, len: usize, name: &str) -> Outcome {
    let bytes = len.checked_mul(size_of::<V>());
    let end = bytes.and_then(|bytes| start.addr().checked_add(bytes));
    if start.is_null() {
        Err(null(name))
    } else if !start.is_aligned() {
        Err(bad(format!("`{name}` is not aligned")))
    } else if end.is_none() || bytes > Some(isize::MAX as usize) {
        Err(bad(format!("`{name}` cannot have a length of {len}")))
    } else {
        Ok(())
    }
}

pub(crate) unsafe fn one<'a, V>(value: *const V, name: &str) -> Outcome<&'a V> {
    check(value, 1, name).map(|()| &*value)
}

pub(crate) unsafe fn one_mut<'a, V>(value: *mut V, name: &str) -> Outcome<&'a mut V> {
    check(value, 1, name).map(|()| &mut *value)
}

pub(crate) unsafe fn many<'a, V>(start: *const V, len: usize, name: &str) -> Outcome<&'a [V]> {
    match len {
        0 => Ok(&[]),
        _ => check(start, len, name).map(|()| slice::from_raw_parts(start, len)),
    }
}

pub(crate) unsafe fn many_mut<'a, V>(
    start: *mut V,
    len: usize,
    name: &str,
) -> Outcome<&'a mut [V]> {
    match len {
        0 => Ok(&mut []),
        _ => check(start, len, name).map(|()| slice::from_raw_parts_mut(start, len)),
    }
}

/// An array that may be left out.
pub(crate) unsafe fn table<'a, V>(
    start: *const V,
    len: usize,
    name: &str,
) -> Outcome<Option<&'a [V]>> {
    (!start.is_null())
        .then(|| many(start, len, name))
        .transpose()
}

/// A string that may be left out.
pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Outcome<Option<&'a str>> {
    let text = (!start.is_null()).then(|| CStr::from_ptr(start).to_str());
    text.transpose()
        .map_err(|_| bad(format!("`{name}` is not UTF-8")))
}

pub(crate) fn duration(seconds: f64) -> Outcome<Duration> {
    let time = Duration::try_from_secs_f64(seconds).ok();
    time.filter(|time| !time.is_zero())
        .ok_or_else(|| bad(format!("a timeout cannot be {seconds} seconds")))
}

/// Where a new handle goes. It holds NULL until then, so that freeing it is always right.
pub(crate) unsafe fn place<'a, V>(place: *mut *mut V, name: &str) -> Outcome<&'a mut *mut V> {
    let place = one_mut(place, name)?;
    *place = ptr::null_mut();
    Ok(place)
}

pub(crate) fn handle<V>(value: V) -> *mut V {
    Box::into_raw(Box::new(value))
}

pub(crate) unsafe fn free<V>(handle: *mut V) {
    if !handle.is_null() {
        guard(|| {
            drop(Box::from_raw(handle));
            Ok(())
        });
    }
}

/// An input and an output, each with its length.
#[derive(Clone, Copy)]
pub(crate) struct Buffers(
    pub(crate) (*const c_void, usize),
    pub(crate) (*mut c_void, usize),
);

impl Buffers {
    /// One that the call ignores is not looked at.
    pub(crate) unsafe fn slices<'a>(
        self,
        has_output: bool,
        in_place: bool,
    ) -> Outcome<(&'a [u8], &'a mut [u8])> {
        let Self((input, input_len), (output, output_len)) = self;
        let input_len = if has_output && in_place { 0 } else { input_len };
        let output_len = if has_output { output_len } else { 0 };
        let (from, to) = (input.addr(), output.addr());
        let overlap = from.max(to)
            < from
                .saturating_add(input_len)
                .min(to.saturating_add(output_len));
        if overlap && from.min(to) > 0 && input_len.max(output_len) <= isize::MAX as usize {
            return Err(bad(
                "`input` overlaps `output`: use a gatherkit_call with `in_place`",
            ));
        }
        Ok((
            many(input.cast(), input_len, "input")?,
            many_mut(output.cast(), output_len, "output")?,
        ))
    }
}
