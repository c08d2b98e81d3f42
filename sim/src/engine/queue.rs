//! The event queue: a radix heap of base 64 behind a short sorted run.
//!
//! An event is filed under the highest digit in which its time differs from `base`. The earliest
//! slot becomes the front as it is if all its events share a time, is sorted if it is one chunk, and
//! is otherwise spread over lower digits. So a crowd on one timestamp costs a write and a read
//! for each event, and scattered times one or two moves more. Every step is stable.

use std::collections::VecDeque;
use std::mem;

use crate::Time;

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
/// The levels whose slots span so little time that a sort key has room for it.
const SORTED_LEVELS: usize = ((u64::BITS - CHUNK.ilog2()) / DIGIT_BITS) as usize;
/// The most events that are sorted in place.
const FEW: usize = 6;
/// The most events that a push may move aside in the front.
const MOST_MOVED: usize = 32;
/// Events are stored in chunks of this many. A chunk that has just been read is the next to be
/// written, so memory follows the number of events and writes hit the cache.
const CHUNK: usize = 128;

/// For each bit of a time, where its digit starts and that digit's first slot.
const PLACES: [(u16, u16); 64] = {
    let (mut places, mut bit) = ([(0, 0); 64], 0);
    while bit < places.len() {
        let level = bit as u16 / DIGIT_BITS as u16;
        places[bit] = (level * DIGIT_BITS as u16, level * SLOTS as u16);
        bit += 1;
    }
    places
};

type Chunk<E> = Vec<(u64, E)>;

struct Slot<E> {
    full: VecDeque<Chunk<E>>,
    last: Chunk<E>,
    earliest: u64,
    latest: u64,
}

/// Hands out events by time, and first in, first out within one time.
///
/// Pushing before the time of the last pop gives the right order but can be slow.
pub(crate) struct EventQueue<E> {
    /// From `head` on, the earliest events, in order.
    front: Chunk<E>,
    head: usize,
    /// The rest of a crowd on one timestamp that is longer than a chunk.
    crowd: VecDeque<Chunk<E>>,
    /// Events before this time go to the front, and the others to a slot.
    horizon: u64,
    base: u64,
    slots: Box<[Slot<E>; LEVELS * SLOTS]>,
    /// The last time that was filed, and its slot, unless that has been emptied since.
    recent: (u64, usize),
    /// A bit for each slot that holds events, and one for each level that does.
    occupied: [u64; LEVELS],
    levels: u32,
    spare: Vec<Chunk<E>>,
    keys: [u64; CHUNK],
}

impl<E: Copy> Default for EventQueue<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E: Copy> EventQueue<E> {
    pub(crate) fn new() -> Self {
        let empty = |_| Slot {
            full: VecDeque::new(),
            last: Vec::new(),
            earliest: u64::MAX,
            latest: 0,
        };
        Self {
            front: Vec::new(),
            head: 0,
            crowd: VecDeque::new(),
            horizon: 0,
            base: 0,
            slots: Box::new(std::array::from_fn(empty)),
            recent: (0, 0),
            occupied: [0; LEVELS],
            levels: 0,
            spare: Vec::new(),
            keys: [0; CHUNK],
        }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, time: Time, event: E) {
        let time = time.as_ps();
        // No call takes the event, which keeps it in registers until it is stored.
        let (recent_time, recent_slot) = self.recent;
        let chunk = &mut self.slots[recent_slot].last;
        if time == recent_time && chunk.len() < chunk.capacity() {
            chunk.push((time, event));
        } else if time >= self.horizon {
            self.chunk_for(time).push((time, event));
        } else {
            self.front.push((time, event));
            self.settle();
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(Time, E)> {
        if self.head >= self.front.len() {
            self.refill();
        }
        let &(time, event) = self.front.get(self.head)?;
        self.head += 1;
        Some((Time::from_ps(time), event))
    }

    /// Pops every event of `time`, which no event may precede.
    pub(crate) fn pop_all_at(&mut self, time: Time, into: &mut impl Extend<E>) {
        while self.peek_time() == Some(time) {
            if self.head == self.front.len() {
                self.refill();
            }
            let waiting = &self.front[self.head..];
            let count = waiting.iter().take_while(|e| e.0 == time.as_ps()).count();
            into.extend(waiting[..count].iter().map(|event| event.1));
            self.head += count;
        }
    }

    /// Shows `visit` about `wanted` of the events that come next, in no exact order, for a
    /// caller that wants to load their data early.
    #[inline]
    pub(crate) fn preview(&self, wanted: usize, mut visit: impl FnMut(&E)) {
        let mut seen = 0;
        let mut show = |events: &[(u64, E)]| {
            events.iter().for_each(|event| visit(&event.1));
            seen += events.len();
            seen < wanted
        };
        let waiting = &self.front[self.head..];
        if !show(&waiting[..waiting.len().min(wanted)]) {
            return;
        }
        if let Some(chunk) = self.crowd.front() {
            show(chunk);
            return;
        }
        for (level, mut digits) in self.occupied.into_iter().enumerate() {
            while digits != 0 {
                let slot = &self.slots[level * SLOTS + digits.trailing_zeros() as usize];
                if !slot.full.is_empty() || !show(&slot.last) {
                    return;
                }
                digits &= digits - 1;
            }
        }
    }

    /// The events that follow the last pop, if that began a new run of them.
    #[inline(always)]
    pub(crate) fn new_run(&self) -> Option<impl Iterator<Item = E> + Clone> {
        (self.head == 1).then(|| self.front.iter().skip(1).map(|event| event.1))
    }

    /// The time that [`pop`](Self::pop) would give.
    #[inline]
    pub(crate) fn peek_time(&self) -> Option<Time> {
        let time = match self.front.get(self.head) {
            Some(&(time, _)) => time,
            None if !self.crowd.is_empty() => self.base,
            None => self.slots[self.first_slot()?].earliest,
        };
        Some(Time::from_ps(time))
    }

    #[inline]
    fn first_slot(&self) -> Option<usize> {
        let level = self.levels.trailing_zeros() as usize;
        Some(level * SLOTS + self.occupied.get(level)?.trailing_zeros() as usize)
    }

    #[inline(always)]
    fn chunk_for(&mut self, time: u64) -> &mut Chunk<E> {
        let (shift, first) = PLACES[((time ^ self.base) | 1).ilog2() as usize];
        let index = usize::from(first) + (time >> shift) as usize % SLOTS;
        self.recent = (time, index);
        let slot = &self.slots[index];
        if slot.last.len() == slot.last.capacity() {
            self.make_room(index);
        }
        let slot = &mut self.slots[index];
        slot.earliest = slot.earliest.min(time);
        slot.latest = slot.latest.max(time);
        &mut slot.last
    }

    #[inline(never)]
    fn make_room(&mut self, index: usize) {
        let fresh = self.fresh_chunk();
        let slot = &mut self.slots[index];
        let full = mem::replace(&mut slot.last, fresh);
        if !full.is_empty() {
            slot.full.push_back(full);
        }
        self.occupied[index / SLOTS] |= 1 << (index % SLOTS);
        self.levels |= 1 << (index / SLOTS);
    }

    /// Moves the event at the end of the front to its place.
    #[inline(never)]
    fn settle(&mut self) {
        let Some((time, event)) = self.front.pop() else {
            return;
        };
        if self.front.len() + 1 == self.front.capacity() && self.head > self.front.len() / 2 {
            self.front.drain(..self.head);
            self.head = 0;
        }
        let waiting = &self.front[self.head..];
        let later = waiting.iter().rev().take_while(|e| e.0 > time).count();
        let place = self.front.len() - later;
        if later > MOST_MOVED && time >= self.base {
            // The front has grown long, so it gives up the times after this one.
            for index in place..self.front.len() {
                let (time, event) = self.front[index];
                self.chunk_for(time).push((time, event));
            }
            self.front.truncate(place);
            self.horizon = time + 1;
        }
        self.front.insert(place, (time, event));
    }

    #[inline(never)]
    fn refill(&mut self) {
        gatherkit::interrupt::check();
        let next = self.crowd.pop_front().or_else(|| self.next_run());
        let used = mem::replace(&mut self.front, next.unwrap_or_default());
        self.recycle(used);
        self.head = 0;
    }

    /// Empties the earliest slots until it has events in order.
    #[inline(always)]
    fn next_run(&mut self) -> Option<Chunk<E>> {
        loop {
            let index = self.first_slot()?;
            let level = index / SLOTS;
            self.occupied[level] &= self.occupied[level] - 1;
            self.levels &= !(u32::from(self.occupied[level] == 0) << level);
            let slot = &mut self.slots[index];
            let last = mem::take(&mut slot.last);
            let latest = mem::take(&mut slot.latest);
            self.base = mem::replace(&mut slot.earliest, u64::MAX);
            self.horizon = self.base;

            if slot.full.is_empty() && latest == self.base {
                return Some(last);
            }
            if slot.full.is_empty() && level < SORTED_LEVELS && latest < u64::MAX {
                self.horizon = latest + 1;
                return Some(self.sorted(last));
            }
            mem::swap(&mut self.crowd, &mut slot.full);
            self.crowd.push_back(last);
            if latest == self.base {
                return self.crowd.pop_front();
            }
            while let Some(chunk) = self.crowd.pop_front() {
                for run in chunk.chunk_by(|a, b| a.0 == b.0) {
                    self.file(run);
                }
                self.recycle(chunk);
            }
        }
    }

    /// Files events of one time.
    #[inline(always)]
    fn file(&mut self, mut run: &[(u64, E)]) {
        while let [first, rest @ ..] = run {
            let chunk = self.chunk_for(first.0);
            chunk.push(*first);
            let (fitting, left) = rest.split_at(rest.len().min(CHUNK - chunk.len()));
            if !fitting.is_empty() {
                chunk.extend_from_slice(fitting);
            }
            run = left;
        }
    }

    /// Sorts one word for each event, its time above its place, and then moves the events once.
    #[inline(always)]
    fn sorted(&mut self, mut chunk: Chunk<E>) -> Chunk<E> {
        if chunk.len() <= FEW {
            chunk.sort_by_key(|event| event.0);
            return chunk;
        }
        let key = |(place, event): (usize, &(u64, E))| {
            (event.0 - self.base) * CHUNK as u64 + place as u64
        };
        // Counting them into bins by the top of their times leaves little for an insertion sort.
        let shift = ((self.horizon - 1 - self.base) | 1)
            .ilog2()
            .saturating_sub(CHUNK.ilog2() - 1);
        let bin = |time: u64| ((time - self.base) >> shift) as usize % CHUNK;
        let mut starts = [0u8; CHUNK];
        chunk.iter().for_each(|event| starts[bin(event.0)] += 1);
        let mut before = 0;
        for start in &mut starts {
            before += mem::replace(start, before);
        }
        let keys = &mut self.keys[..chunk.len()];
        for entry in chunk.iter().enumerate() {
            let (start, key) = (&mut starts[bin(entry.1.0)], key(entry));
            keys[usize::from(*start)] = key;
            *start += 1;
        }
        for next in 1..keys.len() {
            let (key, mut place) = (keys[next], next);
            while place > 0 && keys[place - 1] > key {
                (keys[place], place) = (keys[place - 1], place - 1);
            }
            keys[place] = key;
        }
        let mut sorted = self.fresh_chunk();
        sorted.extend(
            self.keys[..chunk.len()]
                .iter()
                .map(|&key| chunk[key as usize % CHUNK]),
        );
        self.recycle(chunk);
        sorted
    }

    #[inline(always)]
    fn fresh_chunk(&mut self) -> Chunk<E> {
        let spare = self.spare.pop();
        spare.unwrap_or_else(|| Vec::with_capacity(CHUNK))
    }

    #[inline(always)]
    fn recycle(&mut self, mut chunk: Chunk<E>) {
        if chunk.capacity() == CHUNK {
            chunk.clear();
            self.spare.push(chunk);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::{EventQueue, Time};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn agrees_with_a_binary_heap(
            seed: u64,
            delay_bits in 1..64u32,
            distinct_delays in 1..200usize,
            push_share in 0.4..0.8,
            past_share in prop_oneof![Just(0.0), Just(0.05)],
        ) {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let delays: Vec<u64> = (0..distinct_delays)
                .map(|_| rng.random::<u64>() >> rng.random_range(64 - delay_bits..64))
                .collect();
            let (mut queue, mut heap) = (EventQueue::new(), BinaryHeap::new());
            let mut now = Time::ZERO;
            for step in 0..4_000 {
                if step < 2_000 && rng.random_bool(push_share) {
                    let delay = Time::from_ps(delays[rng.random_range(0..delays.len())]);
                    let time = if rng.random_bool(past_share) { now - delay } else { now + delay };
                    queue.push(time, step);
                    heap.push(Reverse((time, step)));
                } else {
                    let expected = heap.pop().map(|event| event.0);
                    prop_assert_eq!(queue.peek_time(), expected.map(|event| event.0));
                    prop_assert_eq!(queue.pop(), expected);
                    now = expected.map_or(now, |event| event.0);
                }
            }
        }
    }
}
