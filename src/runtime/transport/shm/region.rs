//! What lies where in a node's shared memory: one area of a fixed size for each rank.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::protocol::{Badge, Bell, Door, Inbox, Padded, Reads, Share};
use crate::transport::alarm;

/// The bytes of a short message in its first line, beside the flag, and in each line after it.
pub(super) const FIRST: usize = 46;
pub(super) const MORE: usize = 55;
pub(super) const CELLS: usize = 256;
pub(super) const CHUNK: usize = 16 << 10;
pub(super) const CHUNKS: usize = 32;
pub(super) const SHARES: usize = 32;

/// A rank's position among those of its node.
pub(super) type Local = u16;

/// What one rank puts in another's inbox. `id` is the sender's number for an offered message.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum Notice {
    /// The start of a short message.
    Short {
        from: Local,
        tag: u32,
        len: u16,
        bytes: [u8; FIRST],
    },
    /// The next bytes of the short message before it.
    More([u8; MORE]),
    /// A whole message, in one of the sender's chunks.
    Chunk {
        chunk: u8,
        from: Local,
        tag: u32,
        len: u32,
    },
    /// A message that stays in the sender's buffer until its receive is posted.
    Offer {
        /// Whether the sender has no other receiver, and so has time to share the copying.
        sole: bool,
        from: Local,
        tag: u32,
        id: u32,
        len: u64,
        address: u64,
    },
    /// Answers an offer: send it through chunks.
    Stream { from: Local, id: u32 },
    /// The next part of a streamed message.
    Part {
        chunk: u8,
        from: Local,
        id: u32,
        len: u32,
    },
    /// Answers an offer: the receiver is copying it, and the sender may join in.
    Invite(Local, u32, Invitation),
    /// The offered message has been copied.
    Taken { from: Local, id: u32 },
}

/// A copy that its sender may join: the receiver's share, the copy's number, and where it goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Invitation {
    pub(super) share: u8,
    pub(super) copy: u32,
    pub(super) address: u64,
}

const _: () = assert!(
    size_of::<Notice>() == 56,
    "a notice and its stamp fill a line"
);

/// How peers in other processes find a rank's memory. Written once, before its first notice.
#[repr(C)]
pub(super) struct Identity {
    pub(super) process: AtomicU32,
    /// Names the namespace in which `process` is its number. Zero if that is not known.
    pub(super) namespace: AtomicU64,
    /// A random number lies at `cookie_address` in that process's private memory, and nowhere
    /// else: here its bits are inverted. Finding it there proves that the process is the peer,
    /// and that the system allows the access.
    pub(super) inverted_cookie: AtomicU64,
    pub(super) cookie_address: AtomicU64,
}

#[repr(C, align(4096))]
struct Chunk(UnsafeCell<[u8; CHUNK]>);

#[repr(C)]
pub(super) struct Area {
    pub(super) inbox: Inbox<Notice, CELLS>,
    /// How many of this rank's messages lie with receivers that have not asked for them yet.
    pub(super) parked: Padded<AtomicU32>,
    /// Counts the pieces that peers have pulled of its longest messages, to show that those move.
    pub(super) pulled: Padded<AtomicU32>,
    /// The receiver and the number of the last such message, as a key of its offers.
    pub(super) pulled_offer: Padded<AtomicU64>,
    pub(super) door: Padded<Door>,
    pub(super) badge: Padded<Badge>,
    pub(super) bell: Padded<Bell>,
    pub(super) identity: Padded<Identity>,
    pub(super) reads: Padded<[Reads; CHUNKS]>,
    pub(super) shares: [Share; SHARES],
    chunks: [Chunk; CHUNKS],
}

impl Area {
    /// Ends its owner's sleep.
    pub(super) fn wake(&self) {
        self.bell.0.ring();
        alarm::wake(&self.bell.0.0);
    }

    #[inline]
    pub(super) fn chunk(&self, chunk: u8) -> *mut u8 {
        self.chunks[usize::from(chunk)].0.get().cast()
    }
}

/// The areas of a node's ranks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region(NonNull<[Area]>);

impl Region {
    pub(super) const fn len(ranks: usize) -> usize {
        ranks * size_of::<Area>() + align_of::<Area>()
    }

    /// # Safety
    ///
    /// `start` points at [`len`](Self::len) bytes that began as zeros and outlive every use.
    pub(super) unsafe fn new(start: NonNull<u8>, ranks: usize) -> Self {
        // Mappings differ by whole pages, so every process skips the same bytes.
        let skip = start.addr().get().wrapping_neg() % align_of::<Area>();
        // SAFETY: `len` leaves room for the skip.
        let first = unsafe { start.add(skip) }.cast();
        Self(NonNull::slice_from_raw_parts(first, ranks))
    }

    #[inline]
    pub(super) fn area(&self, rank: Local) -> &Area {
        // SAFETY: by the promise to `new`. An area is all atomics and cells, valid when zero.
        unsafe { &self.0.as_ref()[usize::from(rank)] }
    }
}

/// A rank's private record of which of its chunks it may write.
#[derive(Debug)]
pub(super) struct Pool {
    free: u32,
    expected_reads: [u32; CHUNKS],
}

impl Pool {
    pub(super) fn new() -> Self {
        Self {
            free: u32::MAX >> (32 - CHUNKS),
            expected_reads: [0; CHUNKS],
        }
    }

    /// The chunk to write next, if taking it leaves `spare` chunks free.
    #[inline]
    pub(super) fn next(&mut self, own: &Area, spare: u32) -> Option<u8> {
        if self.free.count_ones() <= spare {
            // Looking only when short leaves the counters' line with the readers meanwhile.
            for (chunk, reads) in own.reads.0.iter().enumerate() {
                self.free |= u32::from(reads.have_reached(self.expected_reads[chunk])) << chunk;
            }
        }
        (self.free.count_ones() > spare).then_some(self.free.trailing_zeros() as u8)
    }

    /// Copies `data` into the [next](Self::next) chunk, for `readers` ranks.
    #[inline]
    pub(super) fn fill(&mut self, own: &Area, data: &[u8], readers: u32, spare: u32) -> Option<u8> {
        assert!(data.len() <= CHUNK);
        let chunk = self.next(own, spare)?;
        self.free &= self.free - 1;
        // SAFETY: the data fits, and the chunk's last readers are done.
        unsafe {
            own.chunk(chunk)
                .copy_from_nonoverlapping(data.as_ptr(), data.len())
        };
        let expected = &mut self.expected_reads[usize::from(chunk)];
        *expected = expected.wrapping_add(readers);
        Some(chunk)
    }
}
