//! Turns a table into each rank's rounds and gates, once for all sizes.

mod rounds;

use std::ops::Range;

use super::{Rows, TableError};
use crate::schedule::Gate;
use crate::verify::Intervals;

const NONE: u32 = u32::MAX;

/// What a rank does with a transfer, or with a [`Slot`].
#[derive(Clone, Copy)]
pub(super) enum Action {
    Send,
    Recv,
    PackAndSend,
    RecvInSlot,
    Unpack,
}

/// An action and its number, in four bytes.
#[derive(Clone, Copy)]
pub(super) struct Item(u32);

impl Item {
    fn new(action: Action, number: u32) -> Self {
        Self(number << 3 | action as u32)
    }

    #[inline]
    pub(super) fn get(self) -> (Action, u32) {
        let action = match self.0 & 7 {
            0 => Action::Send,
            1 => Action::Recv,
            2 => Action::PackAndSend,
            3 => Action::RecvInSlot,
            _ => Action::Unpack,
        };
        (action, self.0 >> 3)
    }
}

/// Scratch for one end of a message whose pieces are not consecutive, or not all new.
pub(super) struct Slot {
    pub(super) transfer: u32,
    /// Its entries in [`Programs::parts`].
    pub(super) parts: Range<u32>,
}

/// Where a rank's entries start in each list of [`Programs`].
#[derive(Clone, Copy)]
pub(super) struct Starts {
    pub(super) round: u32,
    pub(super) slot: u32,
    pub(super) kept: u32,
    /// Whether the rank before copies its own block among those that it keeps.
    pub(super) follows_a_copy: bool,
}

/// Every rank's rounds, end to end.
#[derive(Default)]
pub(super) struct Programs {
    /// For each rank, and for the end.
    pub(super) starts: Vec<Starts>,
    /// Where each round's items end, and its gate.
    pub(super) rounds: Vec<(u32, Gate)>,
    pub(super) items: Vec<Item>,
    pub(super) slots: Vec<Slot>,
    /// The pieces in a slot, and whether they are copied.
    pub(super) parts: Vec<(Range<u32>, bool)>,
    /// The pieces that a rank with no output keeps in scratch, ascending.
    pub(super) kept: Vec<Range<u32>>,
    pub(super) crosses_blocks: bool,
}

struct Receive {
    transfer: u32,
    item: Item,
    /// The first send that waits for it.
    due: u32,
}

struct Send {
    transfer: u32,
    item: Item,
    /// How many receives come before it in the table.
    follows: u32,
    /// How many sends must be complete before it starts.
    waits: u32,
    is_awaited: bool,
}

/// One rank's messages, in the table's order.
#[derive(Default)]
struct Messages {
    sends: Vec<Send>,
    receives: Vec<Receive>,
}

pub(super) fn lower(table: &Rows) -> Result<Programs, TableError> {
    let (starts, transfers) = by_rank(table);
    let mut programs = Programs::default();
    programs.items.reserve_exact(transfers.len());
    programs.mark(false);
    let (mut messages, mut next_from) = (Messages::default(), vec![NONE; table.ranks]);
    let mut first_error: Option<TableError> = None;
    for (rank, ends) in (0..).zip(starts.windows(2)) {
        let own = &transfers[ends[0] as usize..ends[1] as usize];
        // After a fault, only one that is earlier in the table is still looked for.
        if first_error.is_some() && own.is_empty() {
            continue;
        }
        crate::interrupt::check();
        match messages.follow(table, rank, own, &mut programs) {
            Ok(copies_own) => {
                messages.set_dues(table, &mut next_from);
                messages.write(&mut programs);
                programs.mark(copies_own);
            }
            Err(error) => {
                let place = |error: &TableError| error.transfer.unwrap_or(usize::MAX);
                first_error = first_error.into_iter().chain([error]).min_by_key(place);
            }
        }
    }
    programs.rounds.shrink_to_fit();
    first_error.map_or(Ok(programs), Err)
}

/// The transfers to and from each rank, in order, and where each rank's start.
fn by_rank(table: &Rows) -> (Vec<u32>, Vec<u32>) {
    let mut starts = vec![0; table.ranks + 2];
    for row in &table.rows {
        starts[row.from as usize + 2] += 1;
        starts[row.to as usize + 2] += 1;
    }
    (2..starts.len()).for_each(|rank| starts[rank] += starts[rank - 1]);
    let mut transfers = vec![0; 2 * table.rows.len()];
    for (transfer, row) in (0..).zip(&table.rows) {
        for rank in [row.from, row.to] {
            let next = &mut starts[rank as usize + 1];
            transfers[*next as usize] = transfer;
            *next += 1;
        }
    }
    starts.pop();
    (starts, transfers)
}

impl Programs {
    fn mark(&mut self, follows_a_copy: bool) {
        self.starts.push(Starts {
            round: self.rounds.len() as u32,
            slot: self.slots.len() as u32,
            kept: self.kept.len() as u32,
            follows_a_copy,
        });
    }

    /// Gives `transfer` a slot for the parts from `first` on.
    fn slot(&mut self, action: Action, transfer: u32, first: usize) -> Item {
        let parts = first as u32..self.parts.len() as u32;
        self.slots.push(Slot { transfer, parts });
        Item::new(action, self.slots.len() as u32 - 1)
    }

    fn close(&mut self, gate: Gate) {
        self.rounds.push((self.items.len() as u32, gate));
    }
}

fn wide(range: &Range<u32>) -> Range<u64> {
    range.start.into()..range.end.into()
}

/// The first piece of `range` that is not among those held.
fn first_lacking(held: &Intervals<()>, range: &Range<u32>) -> Option<u32> {
    let from_start = held.within(wide(range)).next();
    let from_start = from_start.filter(|run| run.start == u64::from(range.start));
    Some(from_start.map_or(range.start, |run| run.end as u32)).filter(|&piece| piece < range.end)
}

impl Messages {
    /// Finds what each send needs. Returns whether the rank has to copy its block to scratch.
    fn follow(
        &mut self,
        table: &Rows,
        rank: u32,
        transfers: &[u32],
        programs: &mut Programs,
    ) -> Result<bool, TableError> {
        self.sends.clear();
        self.receives.clear();
        let (own, mut mixes_own) = (table.block(rank), false);
        // Beside the pieces held: the receive that brings each, until some send has waited for it.
        let (mut held, mut bringers) = (Intervals::new(), Intervals::new());
        held.assign(wide(&own), ());
        for &transfer in transfers {
            let (ranges, first) = (table.ranges(transfer), programs.parts.len());
            if table.rows[transfer as usize].to == rank {
                for range in ranges {
                    let mut next = range.start;
                    let old = held.within(wide(range));
                    let old = old.map(|run| run.start as u32..run.end as u32);
                    for old in old.chain(std::iter::once(range.end..range.end)) {
                        bringers.assign(wide(&(next..old.start)), self.receives.len() as u32);
                        let parts = [(next..old.start, true), (old.clone(), false)];
                        let parts = parts.into_iter().filter(|part| !part.0.is_empty());
                        programs.parts.extend(parts);
                        next = old.end;
                    }
                    held.assign(wide(range), ());
                }
                let item = if let [] | [(_, true)] = programs.parts[first..] {
                    programs.parts.truncate(first);
                    Item::new(Action::Recv, transfer)
                } else {
                    programs.slot(Action::RecvInSlot, transfer, first)
                };
                self.receives.push(Receive {
                    transfer,
                    item,
                    due: NONE,
                });
                continue;
            }
            for range in ranges {
                if let Some(piece) = first_lacking(&held, range) {
                    return Err(too_early(table, transfer, piece, transfers));
                }
                let mut brought = 0;
                for run in bringers.within(wide(range)).filter(|run| run.value != NONE) {
                    let due = &mut self.receives[run.value as usize].due;
                    *due = (*due).min(self.sends.len() as u32);
                    brought += 1;
                }
                // Otherwise many sends of one long range would each visit all its receives.
                if brought > 1 {
                    bringers.assign(wide(range), NONE);
                }
                let crosses =
                    range.len() > 1 && range.start / table.pieces != (range.end - 1) / table.pieces;
                programs.crosses_blocks |= crosses;
                mixes_own |= crosses && range.start < own.end && own.start < range.end;
            }
            let item = if ranges.len() > 1 {
                let parts = ranges.iter().map(|range| (range.clone(), true));
                programs.parts.extend(parts);
                programs.slot(Action::PackAndSend, transfer, first)
            } else {
                Item::new(Action::Send, transfer)
            };
            self.add_send(table, transfer, item);
        }
        if table.has_output(rank) {
            let all = 0..table.ranks as u32 * table.pieces;
            return first_lacking(&held, &all).map_or(Ok(false), |piece| {
                let reason = format!("rank {rank} never receives {}", table.describe(piece));
                Err(TableError::new(None, reason))
            });
        }
        let all = u32::MAX;
        let sides = match mixes_own {
            true => [0..all, all..all],
            false => [0..own.start, own.end..all],
        };
        let kept = sides.iter().flat_map(|side| held.within(wide(side)));
        (programs.kept).extend(kept.map(|run| run.start as u32..run.end as u32));
        Ok(mixes_own)
    }

    fn add_send(&mut self, table: &Rows, transfer: u32, item: Item) {
        let mut waits = 0;
        for earlier in table.after(transfer) {
            let receives = &mut self.receives;
            if let Ok(at) = receives.binary_search_by_key(&earlier, |it| it.transfer) {
                receives[at].due = receives[at].due.min(self.sends.len() as u32);
            } else if let Ok(at) = self.sends.binary_search_by_key(&earlier, |it| it.transfer) {
                self.sends[at].is_awaited = true;
                waits = at as u32 + 1;
            }
        }
        self.sends.push(Send {
            transfer,
            item,
            follows: self.receives.len() as u32,
            waits,
            is_awaited: false,
        });
    }
}

#[cold]
fn too_early(table: &Rows, transfer: u32, piece: u32, of_rank: &[u32]) -> TableError {
    let rank = table.rows[transfer as usize].from;
    let brings = |&other: &u32| {
        table.rows[other as usize].to == rank
            && (table.ranges(other).iter()).any(|range| range.contains(&piece))
    };
    let why = match of_rank.iter().any(brings) {
        true => "before it is sent there: this transfer needs a later step or place",
        false => "which it never receives",
    };
    let reason = format!("rank {rank} sends {}, {why}", table.describe(piece));
    TableError::new(transfer as usize, reason)
}
