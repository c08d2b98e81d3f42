//! Records that keep their numbers.

use std::ops::{Index, IndexMut};

/// The number of no record.
pub(crate) const NONE: u32 = u32::MAX;

/// Reuses the newest free number, whose record is still in the cache.
pub(crate) struct Slab<T> {
    records: Vec<T>,
    free: Vec<u32>,
}

impl<T> Slab<T> {
    pub(crate) fn new() -> Self {
        Self::with_room(0)
    }

    pub(crate) fn with_room(records: usize) -> Self {
        Self {
            records: super::pages::table(records),
            free: Vec::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, record: T) -> u32 {
        self.insert_with(|| record)
    }

    /// Unlike `insert`, this writes the fields in place and not through the stack.
    #[inline(always)]
    pub(crate) fn insert_with(&mut self, record: impl FnOnce() -> T) -> u32 {
        if let Some(id) = self.free.pop() {
            let place = &mut self[id];
            *place = record();
            return id;
        }
        self.records.extend(std::iter::once_with(record));
        self.records.len() as u32 - 1
    }

    /// Every record, with the removed ones as they were left.
    pub(crate) fn records(&self) -> &[T] {
        &self.records
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, id: u32) {
        self.free.push(id);
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: u32) -> &T {
        &self.records[id as usize]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.records[id as usize]
    }
}
