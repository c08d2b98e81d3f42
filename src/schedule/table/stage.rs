//! Gives a table's pieces their bytes in one problem.

use std::ops::Range;
use std::sync::Arc;

use super::lower::{Action, Programs};
use super::{Rows, TransferTable};
use crate::Collective;
use crate::algorithm::{Group, Part, Stage, Step};

struct Planned {
    table: Arc<Rows>,
    programs: Arc<Programs>,
    group: Group,
    /// Where each slot and each range of kept pieces starts in its rank's scratch.
    slots: Vec<u64>,
    kept: Vec<u64>,
}

pub(super) fn plan(table: &TransferTable, group: &Group) -> Stage {
    let (rows, programs) = (table.rows.clone(), table.programs.clone());
    let mut planned = Planned {
        table: rows.clone(),
        programs: programs.clone(),
        group: group.clone(),
        slots: Vec::new(),
        kept: Vec::new(),
    };
    let scratch: Vec<u64> = (0..group.size()).map(|me| planned.lay_out(me)).collect();
    let crosses_blocks = programs.crosses_blocks;
    let mut stage = Stage::new(
        group,
        move |me| (programs.starts[me + 1].round - programs.starts[me].round) as usize,
        move |me, index, step| planned.emit(me, index, step),
    )
    .with_scratch(move |me| scratch[me]);
    if rows.collective == Collective::Gather {
        stage = stage.holding(move |me| match rows.has_output(me as u32) {
            true => Part::ALL,
            false => Part::block(me),
        });
    }
    if crosses_blocks {
        stage
    } else {
        stage.blockwise()
    }
}

impl Planned {
    /// Places the next member's slots and kept pieces, and returns the size of its scratch.
    fn lay_out(&mut self, me: usize) -> u64 {
        let (first, end) = (self.programs.starts[me], self.programs.starts[me + 1]);
        let mut used: u64 = 0;
        for kept in first.kept..end.kept {
            self.kept.push(used);
            used += self.len(&self.programs.kept[kept as usize]);
        }
        for slot in first.slot..end.slot {
            self.slots.push(used);
            let transfer = self.programs.slots[slot as usize].transfer;
            let lens = self.table.ranges(transfer).iter().map(|it| self.len(it));
            used = lens.fold(used, u64::saturating_add);
        }
        used
    }

    /// Where a piece starts among the group's blocks.
    #[inline]
    fn offset(&self, piece: u32) -> u64 {
        let pieces = self.table.pieces;
        if pieces == 1 {
            return self.group.offset(piece as usize);
        }
        let block = (piece / pieces) as usize;
        let within = match u64::from(piece % pieces) {
            0 => 0,
            index => {
                let (bytes, pieces) = (self.group.bytes(block), u64::from(pieces));
                bytes / pieces * index + bytes % pieces * index / pieces
            }
        };
        self.group.offset(block) + within
    }

    fn len(&self, pieces: &Range<u32>) -> u64 {
        self.offset(pieces.end) - self.offset(pieces.start)
    }

    /// Where `me` has these pieces.
    #[inline]
    fn part(&self, me: usize, pieces: &Range<u32>) -> Part {
        let own = self.table.block(me as u32);
        if self.table.has_output(me as u32) || (own.start <= pieces.start && pieces.end <= own.end)
        {
            Part::bytes(self.offset(pieces.start)..self.offset(pieces.end))
        } else {
            self.kept_part(me, pieces)
        }
    }

    fn kept_part(&self, me: usize, pieces: &Range<u32>) -> Part {
        let Programs { starts, kept, .. } = &*self.programs;
        let (first, end) = (starts[me].kept as usize, starts[me + 1].kept as usize);
        let at = first + kept[first..end].partition_point(|kept| kept.end <= pieces.start);
        let start = self.kept[at] + self.len(&(kept[at].start..pieces.start));
        Part::scratch(start..start + self.len(pieces))
    }

    fn emit(&self, me: usize, index: usize, step: &mut Step) {
        let (table, programs) = (&*self.table, &*self.programs);
        if index == 0 && programs.starts[me + 1].follows_a_copy {
            let own = table.block(me as u32);
            step.copy(Part::block(me), self.kept_part(me, &own));
        }
        let round = programs.starts[me].round as usize + index;
        let first = round.checked_sub(1).map_or(0, |it| programs.rounds[it].0);
        let (end, gate) = programs.rounds[round];
        for item in &programs.items[first as usize..end as usize] {
            let (action, number) = item.get();
            let row = || &table.rows[number as usize];
            match action {
                Action::Send => match table.ranges(number) {
                    [pieces] => step.send(row().to as usize, self.part(me, pieces)),
                    _ => step.signal(row().to as usize),
                },
                Action::Recv => match table.ranges(number) {
                    [pieces] => step.recv(row().from as usize, self.part(me, pieces)),
                    _ => step.wait(row().from as usize),
                },
                _ => self.through_slot(me, action, number as usize, step),
            }
        }
        step.leave_in_flight(gate.sends() as usize, gate.recvs() as usize);
    }

    fn through_slot(&self, me: usize, action: Action, number: usize, step: &mut Step) {
        let slot = &self.programs.slots[number];
        let parts = &self.programs.parts[slot.parts.start as usize..slot.parts.end as usize];
        let (start, mut end) = (self.slots[number], self.slots[number]);
        for (pieces, is_copied) in parts {
            let place = end..end.saturating_add(self.len(pieces));
            end = place.end;
            match (action, is_copied) {
                (Action::PackAndSend, _) => step.copy(self.part(me, pieces), Part::scratch(place)),
                (Action::Unpack, true) => step.copy(Part::scratch(place), self.part(me, pieces)),
                _ => {}
            }
        }
        let row = &self.table.rows[slot.transfer as usize];
        match action {
            Action::PackAndSend => step.send(row.to as usize, Part::scratch(start..end)),
            Action::RecvInSlot => step.recv(row.from as usize, Part::scratch(start..end)),
            _ => {}
        }
    }
}
