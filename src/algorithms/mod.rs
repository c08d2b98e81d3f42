//! The built-in algorithms, one to a file.
//!
//! In their headers p is the number of members, r one of them, and indices are modulo p. Blocks
//! have m bytes, k is the radix, and N nodes hold l ranks each.
//!
//! Each header gives the most rounds that a rank has, the most bytes that one receives, and the
//! most scratch that one needs, with default parameters. A test evaluates those formulas.

mod allgather;
mod compose;
mod gather;
mod selectors;

pub(crate) use allgather::{mesh_sides, multi_ring_pieces};

use crate::algorithm::Param;
use crate::{Layout, Registry};

pub(crate) fn register(registry: Registry) -> Registry {
    selectors::register(allgather::register(gather::register(registry)))
}

fn radix(default: usize) -> Param {
    Param::number("radix", default, 2..=Layout::MAX_RANKS)
}

fn window(default: usize) -> Param {
    Param::number("window", default, 0..=Layout::MAX_RANKS)
}

/// How many steps a window leaves in flight behind the one that it admits. 0 is no limit.
fn trailing(window: usize) -> usize {
    window.wrapping_sub(1)
}

/// ⌈log2 p⌉.
fn log2_ceil(p: usize) -> usize {
    p.next_power_of_two().ilog2() as usize
}

/// 1, k, k²… below `limit`.
fn powers(k: usize, limit: usize) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(1usize), move |d| d.checked_mul(k)).take_while(move |&d| d < limit)
}

/// A count of segments as a count of steps. One too large is refused by the limit on rounds.
fn as_steps(count: u64) -> usize {
    count.min(crate::Schedule::MAX_ROUNDS as u64) as usize
}
