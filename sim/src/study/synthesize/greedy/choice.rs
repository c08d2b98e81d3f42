//! What a free lane carries next.
//!
//! A rank takes from each neighbour the piece that has waited there longest, of those that it
//! lacks and that are not on their way to it. Three rules refine that:
//!
//! - A lane into a *region*, a set of ranks behind slow links, first brings what nobody there has.
//! - Of the first few such pieces it takes the one that the rank's other neighbours lack most.
//! - A lane with nothing to do takes over a piece that it can deliver before a slower lane does.

use super::{Flight, Lane, Planner, Ways};
use crate::study::synthesize::web::Tariff;

/// A piece that a lane could take, and the first of the lane's sets that lacks it.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub(super) piece: u32,
    pub(super) level: usize,
}

impl<T: Tariff> Planner<'_, T> {
    /// Whether the lane's sender has `piece` and may send it that way.
    fn may_carry(&self, lane: usize, piece: usize) -> bool {
        let Lane { from, to, .. } = self.lanes[lane];
        let (sender, enters) = (&self.holders[from], self.lanes[lane].sets.len() > 1);
        let shares_region = self.rules.once && !enters && !sender.regions.is_empty();
        if shares_region && sender.relayed.contains(piece) {
            return false;
        }
        let depth = || sender.depths[piece];
        match self.rules.ways {
            Ways::Any => true,
            Ways::Short(fewest, more) => {
                // The only copy in a region must still be able to reach all of it.
                let more = more - if self.rules.once && enters { 2 } else { 0 };
                depth() <= fewest[to][self.pieces[piece].owner as usize] + more
            }
            Ways::Given(ways) => ways[piece].get(usize::from(depth()) - 1) == Some(&(lane as u32)),
        }
    }

    fn is_wanted(&self, lane: usize, level: usize, piece: usize) -> bool {
        let mut sets = self.lanes[lane].sets[level..].iter();
        sets.all(|&(set, _)| !self.claimed[set][piece]) && self.may_carry(lane, piece)
    }

    pub(super) fn offer(&mut self, number: usize) -> Option<Offer> {
        let levels = match self.rules.once {
            true => 1,
            false => self.lanes[number].sets.len(),
        };
        (0..levels).find_map(|level| {
            let lane = &self.lanes[number];
            let (log, seen) = (&self.holders[lane.from].log, lane.sets[level].1);
            let useless = log[seen..]
                .iter()
                .take_while(|&&it| !self.is_wanted(number, level, it as usize));
            let seen = seen + useless.count();
            self.lanes[number].sets[level].1 = seen;
            log.get(seen).map(|&piece| Offer { piece, level })
        })
    }

    /// The place among its receiver's flights of the latest that this lane could overtake.
    pub(super) fn overtaken(&self, number: usize) -> Option<usize> {
        let lane = &self.lanes[number];
        let flights = self.holders[lane.to]
            .coming
            .iter()
            .enumerate()
            .rev()
            .take(32);
        let mut later =
            flights.take_while(|(_, it)| it.arrival > self.now.saturating_add(lane.price.flight));
        let is_mine = |(_, flight): &(usize, &Flight)| {
            let piece = flight.what.first as usize;
            flight.what.count == 1
                && self.pieces[piece].bytes <= lane.price.bytes + 1
                && self.holders[lane.from].depths[piece] > 0
                && self.may_carry(number, piece)
        };
        later.find(is_mine).map(|(place, _)| place)
    }

    pub(super) fn cancel(&mut self, rank: usize, place: usize) -> [usize; 2] {
        let flight = self.holders[rank]
            .coming
            .remove(place)
            .expect("it was just found");
        self.plan.moves[flight.number].count = 0;
        let price = &self.lanes[flight.what.lane as usize].price;
        for &(resource, busy) in &price.uses {
            let free = &mut self.free[resource as usize];
            if *free <= flight.start.saturating_add(price.length) {
                *free = free.saturating_sub(busy);
            }
        }
        [flight.what.first as usize, flight.what.first as usize + 1]
    }

    /// Chooses the pieces of a message, from the first of them to before the last.
    pub(super) fn claim(&mut self, number: usize, Offer { piece, level }: Offer) -> [usize; 2] {
        let lane = &self.lanes[number];
        let (sender, mut first) = (&self.holders[lane.from], piece as usize);
        if self.rules.window > 1 {
            let waiting = sender.log[lane.sets[level].1..]
                .iter()
                .take(4 * self.rules.window);
            let wanted = waiting
                .map(|&it| it as usize)
                .filter(|&it| self.is_wanted(number, level, it));
            let supply = |&piece: &usize| {
                let lanes = self.web.into[lane.to]
                    .iter()
                    .map(|&it| &self.lanes[it as usize]);
                let rates = lanes
                    .filter(|it| self.claimed[it.from][piece])
                    .map(|it| it.rate);
                rates.sum::<f32>().to_bits()
            };
            first = wanted
                .take(self.rules.window)
                .min_by_key(supply)
                .unwrap_or(first);
        }
        let (mut end, mut bytes) = (first + 1, self.pieces[first].bytes);
        let mut joins = |piece: usize| {
            let fits = self.pieces.get(piece).is_some_and(|it| {
                bytes + it.bytes <= self.rules.message_bytes
                    && sender.depths[piece] > 0
                    && self.is_wanted(number, level, piece)
            });
            bytes += if fits { self.pieces[piece].bytes } else { 0 };
            fits
        };
        while first > 0 && joins(first - 1) {
            first -= 1;
        }
        while joins(end) {
            end += 1;
        }
        let receiver = &mut self.holders[lane.to];
        receiver.lacks -= end - first;
        for &set in receiver.regions.iter().chain([&lane.to]) {
            self.claimed[set].insert_range(first..end);
        }
        [first, end]
    }
}
