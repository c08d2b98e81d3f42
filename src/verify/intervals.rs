//! A value for each byte of a rank's buffers, stored by runs.

use std::ops::Range;

use crate::schedule::Span;

/// The longest buffer whose bytes all have an [`address`].
pub(super) const MAX_BUFFER: u64 = 1 << 61;

/// Numbers the bytes of all three buffers, far enough apart that no run joins two.
#[inline]
pub(super) fn address(span: Span) -> Range<u64> {
    let base = (span.buffer() as u64) << 62;
    base + span.offset()..base + span.end()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Run<V> {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) value: V,
}

/// Disjoint runs in ascending order. Neighbours of equal value are merged.
///
/// Most maps hold two or three runs and some hold thousands, so the runs are in sorted pages:
/// one short vector in the first case, and a bounded shift on insertion in the second.
#[derive(Debug)]
pub(crate) struct Intervals<V> {
    /// Only a sole page may be empty.
    pages: Vec<Vec<Run<V>>>,
}

const PAGE: usize = 64;

impl<V: Copy + PartialEq> Intervals<V> {
    pub(crate) fn new() -> Self {
        Self {
            pages: vec![Vec::new()],
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.pages.truncate(1);
        self.pages[0].clear();
    }

    /// Drops the runs whose value fails the test, and returns how many are left.
    pub(super) fn retain(&mut self, keep: impl Fn(V) -> bool) -> usize {
        self.pages.retain_mut(|page| {
            page.retain(|run| keep(run.value));
            !page.is_empty()
        });
        if self.pages.is_empty() {
            self.pages.push(Vec::new());
        }
        self.pages.iter().map(Vec::len).sum()
    }

    /// The page and index of the first run that ends at or after `position`.
    #[inline]
    fn seek(&self, position: u64) -> (usize, usize) {
        let earlier = &self.pages[..self.pages.len() - 1];
        let page = earlier.partition_point(|page| page[page.len() - 1].end < position);
        (
            page,
            self.pages[page].partition_point(|run| run.end < position),
        )
    }

    /// The runs that overlap `range`, cut to it.
    #[inline]
    pub(crate) fn within(&self, range: Range<u64>) -> impl Iterator<Item = Run<V>> {
        let Range { start, end } = range;
        let (page, index) = self.seek(start + 1);
        let runs = self.pages[page][index..]
            .iter()
            .chain(self.pages[page + 1..].iter().flatten());
        let cut = runs.map(move |run| Run {
            start: run.start.max(start),
            end: run.end.min(end),
            value: run.value,
        });
        cut.take_while(|run| run.start < run.end)
    }

    /// Gives every byte of `range` this value.
    pub(crate) fn assign(&mut self, range: Range<u64>, value: V) {
        if range.is_empty() {
            return;
        }
        let (page, first) = self.seek(range.start);
        while self
            .pages
            .get(page + 1)
            .is_some_and(|next| next[0].start <= range.end)
        {
            let next = self.pages.remove(page + 1);
            self.pages[page].extend(next);
        }
        let runs = &mut self.pages[page];
        let last = first
            + runs[first..]
                .iter()
                .take_while(|run| run.start <= range.end)
                .count();

        let mut new = Run {
            start: range.start,
            end: range.end,
            value,
        };
        let (mut before, mut after) = (None, None);
        if first < last {
            let (left, right) = (runs[first], runs[last - 1]);
            if left.value == value {
                new.start = new.start.min(left.start);
            } else if left.start < range.start {
                before = Some(Run {
                    end: range.start,
                    ..left
                });
            }
            if right.value == value {
                new.end = new.end.max(right.end);
            } else if right.end > range.end {
                after = Some(Run {
                    start: range.end,
                    ..right
                });
            }
        }
        match (last - first, before, after) {
            (0, ..) => runs.insert(first, new),
            (1, None, None) => runs[first] = new,
            _ => drop(runs.splice(first..last, before.into_iter().chain([new]).chain(after))),
        }
        if runs.len() > PAGE {
            let upper = runs.split_off(runs.len() / 2);
            runs.shrink_to(PAGE);
            self.pages.insert(page + 1, upper);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_a_value_per_byte() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let (mut map, mut bytes) = (Intervals::new(), [None; 2048]);
        for _ in 0..4000 {
            let longest = if rng.random_ratio(1, 200) { 600 } else { 5 };
            let start = rng.random_range(0..2048);
            let end = (start + rng.random_range(0..longest)).min(2048);
            let value = rng.random_range(0..3u8);
            map.assign(start as u64..end as u64, value);
            bytes[start..end].fill(Some(value));

            let from = rng.random_range(0..2048);
            let runs: Vec<_> = map.within(from as u64..2048).collect();
            assert!(
                runs.windows(2)
                    .all(|w| w[0].end < w[1].start || w[0].value != w[1].value)
            );
            let mut seen = [None; 2048];
            runs.iter()
                .for_each(|run| seen[run.start as usize..run.end as usize].fill(Some(run.value)));
            assert_eq!(seen[from..], bytes[from..]);
        }
        assert!(map.pages.len() > 2);
    }
}
