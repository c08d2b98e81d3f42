//! Short messages, which lie in the receiver's inbox itself.

use std::mem::MaybeUninit;

use super::region::{FIRST, Local, MORE, Notice};

/// The most cells of one message, and its bytes. Beyond them a chunk is as fast.
pub(super) const MOST_CELLS: usize = 5;
pub(super) const SHORT: usize = FIRST + (MOST_CELLS - 1) * MORE;

/// How many cells a message of `len` bytes takes.
#[inline]
pub(super) fn cells(len: usize) -> usize {
    match len {
        ..=FIRST => 1,
        _ => 1 + (len - FIRST).div_ceil(MORE),
    }
}

/// How many cells a notice and its continuation take.
#[inline]
pub(super) fn cells_of(notice: &Notice) -> usize {
    match *notice {
        Notice::Short { len, .. } => cells(len.into()),
        _ => 1,
    }
}

/// Writes cell `index` of a message.
#[inline(always)]
pub(super) fn pack(
    from: Local,
    tag: u32,
    data: &[u8],
    index: usize,
    cell: &mut MaybeUninit<Notice>,
) {
    if index == 0 {
        let (len, bytes) = (data.len() as u16, [0; FIRST]);
        if let Notice::Short { bytes, .. } = cell.write(Notice::Short {
            from,
            tag,
            len,
            bytes,
        }) {
            copy_prefix(bytes, data);
        }
        return;
    }
    let rest = &data[FIRST + (index - 1) * MORE..];
    if let Some(whole) = rest.first_chunk() {
        cell.write(Notice::More(*whole));
    } else if let Notice::More(bytes) = cell.write(Notice::More([0; MORE])) {
        copy_prefix(bytes, rest);
    }
}

/// Reads a message of `into`'s length from its cells.
#[inline(always)]
pub(super) fn unpack<'a>(first: &[u8; FIRST], cell: impl Fn(usize) -> &'a Notice, into: &mut [u8]) {
    copy_prefix(into, first);
    let rest = into.get_mut(FIRST..).unwrap_or_default();
    for (index, part) in rest.chunks_mut(MORE).enumerate() {
        if let Notice::More(bytes) = cell(1 + index) {
            copy_prefix(part, bytes);
        }
    }
}

/// Copies as much as fits, at most 64 bytes, with two moves that may overlap. A call of `memcpy`
/// would cost more than the copy.
#[inline(always)]
fn copy_prefix(into: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(into: &mut [u8], from: &[u8]) {
        let tail = into.len() - N;
        into[..N].copy_from_slice(&from[..N]);
        into[tail..][..N].copy_from_slice(&from[tail..][..N]);
    }
    let len = into.len().min(from.len());
    let (into, from) = (&mut into[..len], &from[..len]);
    match len {
        32.. => both_ends::<32>(into, from),
        16.. => both_ends::<16>(into, from),
        8.. => both_ends::<8>(into, from),
        4.. => both_ends::<4>(into, from),
        2.. => both_ends::<2>(into, from),
        1 => both_ends::<1>(into, from),
        0 => {}
    }
}

/// Asks for a cache line ahead of its use.
#[inline]
pub(super) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses nothing, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Asks to own a cache line ahead of writing it.
#[inline]
pub(super) fn prefetch_to_write(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above. The intrinsic would need a target feature that is off by default.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_comes_back_whole() {
        for len in 0..=SHORT {
            let data: Vec<u8> = (0..len).map(|at| (at % 251) as u8 + 1).collect();
            let packed = Vec::from_iter((0..cells(len)).map(|index| {
                let mut cell = MaybeUninit::uninit();
                pack(0, 0, &data, index, &mut cell);
                // SAFETY: `pack` writes the cell.
                unsafe { cell.assume_init() }
            }));
            let (Notice::Short { bytes, .. }, mut into) = (packed[0], vec![0; len]) else {
                panic!("the first cell is the start");
            };
            unpack(&bytes, |index| &packed[index], &mut into);
            assert!(into == data && packed.len() <= MOST_CELLS, "{len}");
        }
    }
}
