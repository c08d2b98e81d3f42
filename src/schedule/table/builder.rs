//! Collects transfers, puts them in order and checks them.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::{Row, Rows, TransferTable, lower};
use crate::figures::grouped;
use crate::{Collective, Layout, Rank};

/// Why some transfers are no gather or allgather.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{reason}", transfer.map_or(String::new(), |id| format!("transfer {id}: ")))]
pub struct TableError {
    pub(super) transfer: Option<usize>,
    pub(super) reason: String,
}

impl TableError {
    /// The transfer at fault, as the builder numbered it, if one is.
    pub fn transfer(&self) -> Option<usize> {
        self.transfer
    }

    /// What is wrong, without the transfer's number.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    pub(super) fn new(transfer: impl Into<Option<usize>>, reason: String) -> Self {
        let transfer = transfer.into();
        Self { transfer, reason }
    }
}

/// Makes a [`TransferTable`]. Mistakes are reported by [`build`](Self::build).
#[derive(Clone, Debug)]
pub struct TableBuilder {
    name: Arc<str>,
    table: Rows,
    steps: Vec<u64>,
}

impl TableBuilder {
    pub(super) fn new(name: &str, collective: Collective, ranks: usize, pieces: u32) -> Self {
        Self {
            name: TransferTable::spec_name(name),
            table: Rows {
                collective,
                ranks,
                pieces,
                root: 0,
                rows: Vec::new(),
                ranges: Vec::new(),
                lists: Vec::new(),
                after: Vec::new(),
                steps: Vec::new(),
            },
            steps: Vec::new(),
        }
    }

    /// Sets the root of a gather, which is otherwise rank 0.
    pub fn root(&mut self, root: Rank) {
        self.table.root = root.get();
    }

    /// Makes room for so many more transfers.
    pub fn reserve(&mut self, transfers: usize) {
        let transfers = transfers.min(TransferTable::MAX_TRANSFERS);
        self.table.rows.reserve_exact(transfers);
        self.steps.reserve_exact(transfers);
    }

    /// Adds one message of consecutive pieces, and returns its number, counted from 0.
    ///
    /// The table's order is that of the steps, and within a step that of the calls. A step may be
    /// any number, such as the time at which the transfer should start.
    #[inline]
    pub fn send(&mut self, step: u64, from: u32, to: u32, pieces: Range<u32>) -> usize {
        if pieces.is_empty() {
            return self.send_packed(step, from, to, [pieces]);
        }
        self.push(step, Row { from, to, pieces })
    }

    /// Adds one message of any pieces. Unless they are consecutive, both ranks copy them through
    /// scratch. With no range at all it is an empty message, for [`after`](Self::after) to name.
    pub fn send_packed(
        &mut self,
        step: u64,
        from: u32,
        to: u32,
        pieces: impl IntoIterator<Item = Range<u32>>,
    ) -> usize {
        let Rows { ranges, lists, .. } = &mut self.table;
        let first = ranges.len();
        for range in pieces {
            match ranges[first..].last_mut() {
                Some(last)
                    if last.end == range.start && last.start < last.end && !range.is_empty() =>
                {
                    last.end = range.end
                }
                _ => ranges.push(range),
            }
        }
        let is_plain = matches!(&ranges[first..], [only] if !only.is_empty());
        let pieces = ranges.pop_if(|_| is_plain).unwrap_or_else(|| {
            lists.push(first as u32..ranges.len() as u32);
            Range {
                start: lists.len() as u32 - 1,
                end: 0,
            }
        });
        self.push(step, Row { from, to, pieces })
    }

    /// Has `transfer` also wait until `earlier` is complete, which its sender must receive or send.
    /// Waiting for a send is waiting for all of that rank's sends up to it.
    pub fn after(&mut self, transfer: usize, earlier: usize) {
        let number = |id| u32::try_from(id).unwrap_or(u32::MAX);
        self.table.after.push((number(transfer), number(earlier)));
    }

    /// Checks that no rank sends what it cannot have yet, and that every block reaches every rank
    /// that needs it.
    pub fn build(self) -> Result<TransferTable, TableError> {
        let Self {
            name,
            mut table,
            steps,
        } = self;
        check_shape(&table)?;
        if table.collective != Collective::Gather {
            table.root = 0;
        }
        (0..table.rows.len()).try_for_each(|id| check_transfer(&table, id))?;
        for &(id, earlier) in &table.after {
            check_wait(&table, &steps, id as usize, earlier as usize)?;
        }
        let numbers = sort(&mut table, steps);
        let programs = lower::lower(&table).map_err(|error| TableError {
            transfer: (error.transfer).map(|at| numbers.get(at).map_or(at, |&id| id as usize)),
            ..error
        })?;
        let mut hasher = rustc_hash::FxHasher::default();
        (table.collective, table.ranks, table.pieces, table.root).hash(&mut hasher);
        for (id, row) in (0..).zip(&table.rows) {
            (row.from, row.to, table.ranges(id)).hash(&mut hasher);
        }
        table.after.hash(&mut hasher);
        Ok(TransferTable {
            name,
            rows: Arc::new(table),
            programs: Arc::new(programs),
            digest: hasher.finish(),
        })
    }

    /// Checks the ranks, the pieces and the root, before a reader counts with them.
    #[cfg(feature = "files")]
    pub(crate) fn check_shape(&self) -> Result<(), TableError> {
        check_shape(&self.table)
    }

    #[inline]
    fn push(&mut self, step: u64, row: Row) -> usize {
        self.table.rows.push(row);
        self.steps.push(step);
        self.steps.len() - 1
    }
}

fn check_shape(table: &Rows) -> Result<(), TableError> {
    let (ranks, pieces, root) = (table.ranks, table.pieces, table.root);
    let longest = (table.rows.len().max(table.ranges.len())).max(table.after.len());
    let reason = if !(1..=Layout::MAX_RANKS).contains(&ranks) {
        let limit = grouped(Layout::MAX_RANKS);
        format!("there are {ranks} ranks, and there must be from 1 to {limit}")
    } else if pieces == 0 || (ranks as u32).checked_mul(pieces).is_none() {
        let limit = grouped(u32::MAX as usize / ranks);
        format!("a block has {pieces} pieces, and on {ranks} ranks it must have from 1 to {limit}")
    } else if root as usize >= ranks {
        format!("the root is {root}, and the last rank is {}", ranks - 1)
    } else if longest > TransferTable::MAX_TRANSFERS {
        let limit = grouped(TransferTable::MAX_TRANSFERS);
        format!("there are more than {limit} transfers, ranges of pieces or waits")
    } else {
        return Ok(());
    };
    Err(TableError::new(None, reason))
}

fn check_transfer(table: &Rows, id: usize) -> Result<(), TableError> {
    let (Row { from, to, .. }, last) = (&table.rows[id], table.ranks as u32 - 1);
    let is_wrong = |range: &&Range<u32>| range.is_empty() || range.end > table.block(last).end;
    let reason = match table.ranges(id as u32).iter().find(is_wrong) {
        _ if *from.max(to) > last => {
            format!("there is no rank {}: the last is {last}", from.max(to))
        }
        _ if from == to => format!("rank {from} sends to itself"),
        Some(range) if range.is_empty() => format!("the range of pieces {range:?} is empty"),
        Some(range) => {
            let block = (range.end - 1) / table.pieces;
            format!("there is no block {block}: the last is {last}")
        }
        None => return Ok(()),
    };
    Err(TableError::new(id, reason))
}

fn check_wait(table: &Rows, steps: &[u64], id: usize, earlier: usize) -> Result<(), TableError> {
    let reason = match (table.rows.get(id), table.rows.get(earlier)) {
        (None, _) => "it is told to wait, but there is no such transfer".to_owned(),
        (_, None) => format!("it waits for transfer {earlier}, and there is none"),
        _ if (steps[earlier], earlier) >= (steps[id], id) => {
            format!("it waits for transfer {earlier}, which does not come before it")
        }
        (Some(Row { from, .. }), Some(other)) if ![other.from, other.to].contains(from) => {
            format!("it waits for transfer {earlier}, which rank {from} neither sends nor receives")
        }
        _ => return Ok(()),
    };
    Err(TableError::new(id, reason))
}

/// Puts the transfers in the order of their steps. Returns the number that each had, or nothing
/// if they were in order.
fn sort(table: &mut Rows, mut steps: Vec<u64>) -> Vec<u32> {
    let mut numbers = Vec::new();
    if !steps.is_sorted() {
        let mut keys: Vec<(u64, u32)> = steps.into_iter().zip(0..).collect();
        keys.sort_unstable();
        (steps, numbers) = keys.into_iter().unzip();
        let sorted = numbers.iter().map(|&id| table.rows[id as usize].clone());
        table.rows = sorted.collect();
        if !table.after.is_empty() {
            let mut places = vec![0; numbers.len()];
            for (place, &id) in (0..).zip(&numbers) {
                places[id as usize] = place;
            }
            for (id, earlier) in &mut table.after {
                (*id, *earlier) = (places[*id as usize], places[*earlier as usize]);
            }
        }
    }
    table.rows.shrink_to_fit();
    table.after.sort_unstable();
    table.after.dedup();
    let firsts = (0..steps.len()).filter(|&at| at == 0 || steps[at] != steps[at - 1]);
    table.steps = firsts.map(|at| at as u32).collect();
    numbers
}
