//! Plays the collective forward in time, and decides each message when its lane is free.

mod choice;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use fixedbitset::FixedBitSet;
use rand::Rng;
use rand::seq::SliceRandom;

use self::choice::Offer;
use super::web::{Move, Piece, Price, Tariff, Web};

/// The most regions that one lane minds.
const REGIONS: usize = 4;
const NEVER: u64 = u64::MAX;

/// Which lanes a piece may take.
#[derive(Clone, Copy)]
pub(super) enum Ways<'a> {
    Any,
    /// Those that keep it within so many sends, at least 2, of the fewest, which are by receiver and owner.
    Short(&'a [Vec<u16>], u16),
    /// Each piece's own, in order. They all end at one rank, and no other needs anything.
    Given(&'a [Vec<u32>]),
}

#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    /// Where a lane enters too many, the later ones count.
    pub(super) regions: &'a [FixedBitSet],
    /// Whether a lane stays idle rather than bring a region a second copy.
    pub(super) once: bool,
    /// Whether that one copy may go from rank to rank of the region. If not, the rank where it
    /// enters sends it to all, and no send waits for a message that others can hold up.
    pub(super) relays: bool,
    /// How many pieces a lane chooses among.
    pub(super) window: usize,
    /// Neighbouring pieces go as one message up to this size.
    pub(super) message_bytes: u64,
    pub(super) ways: Ways<'a>,
}

pub(super) struct Plan {
    /// In the order of their starts.
    pub(super) moves: Vec<Move>,
    /// When each rank has its last piece.
    pub(super) ends: Vec<u64>,
    /// How long each lane had nothing to send while its receiver lacked pieces.
    pub(super) starved: Vec<u64>,
    /// The most sends that a piece takes to reach a rank.
    pub(super) depth: u16,
}

impl Plan {
    pub(super) fn time(&self) -> u64 {
        self.ends.iter().copied().max().unwrap_or(0)
    }
}

#[derive(Clone, Copy)]
struct Flight {
    start: u64,
    arrival: u64,
    /// Its place in the plan.
    number: usize,
    what: Move,
}

struct Holder {
    /// Its pieces in the order of their arrival.
    log: Vec<u32>,
    /// For each piece, one more than the sends that brought it, or 0.
    depths: Vec<u16>,
    /// The pieces that came by a lane which enters no region, where that matters.
    relayed: FixedBitSet,
    /// In the order of their arrival.
    coming: VecDeque<Flight>,
    /// The pieces that it needs and that are not yet on their way.
    lacks: usize,
    wake: u64,
    /// The regions that it is in, as sets of `claimed`.
    regions: Vec<usize>,
}

struct Lane {
    from: usize,
    to: usize,
    price: Price,
    /// Bytes a ps, for its usual message.
    rate: f32,
    /// The sets of `claimed` that it brings pieces to: its regions from the largest, then its
    /// receiver. With each, how much of the sender's log is useless to that set and those after it.
    sets: Vec<(usize, usize)>,
    starved_since: u64,
}

#[derive(Clone, Copy)]
enum Choice {
    Take(Offer),
    /// By its place among the receiver's flights.
    Overtake(usize),
}

struct Planner<'a, T> {
    web: &'a Web,
    tariff: &'a T,
    pieces: &'a [Piece],
    rules: Rules<'a>,
    /// The pieces that each rank, and then each region, has or will get.
    claimed: Vec<FixedBitSet>,
    holders: Vec<Holder>,
    lanes: Vec<Lane>,
    /// When each resource is free.
    free: Vec<u64>,
    /// Of ranks that wake together, the one that lacks most goes first.
    wakes: BinaryHeap<Reverse<(u64, Reverse<u32>, u32)>>,
    now: u64,
    /// The latest step, and when it starts.
    step: (u32, u64),
    plan: Plan,
}

/// Now and then it tells `progress` the messages so far.
pub(super) fn plan(
    (web, tariff): (&Web, &impl Tariff),
    pieces: &[Piece],
    rules: Rules<'_>,
    rng: &mut impl Rng,
    progress: &dyn Fn(usize),
) -> Plan {
    let mut planner = Planner::new(web, tariff, pieces, rules);
    let mut order = Vec::from_iter(0..web.ranks() as u32);
    order.shuffle(rng);
    let mut turns = vec![0; order.len()];
    (0..)
        .zip(&order)
        .for_each(|(turn, &rank)| turns[rank as usize] = turn);
    planner
        .holders
        .iter_mut()
        .for_each(|it| it.log.shuffle(rng));
    for is_relaxed in [false, true] {
        if is_relaxed {
            planner.relax();
        }
        (0..web.ranks()).for_each(|rank| planner.wake(rank, planner.now, &turns));
        let mut visits = 0_u32;
        while let Some(Reverse((time, _, turn))) = planner.wakes.pop() {
            let rank = order[turn as usize] as usize;
            if planner.holders[rank].wake == time {
                planner.now = time;
                planner.visit(rank, &turns);
            }
            visits += 1;
            if visits.is_multiple_of(1 << 16) {
                progress(planner.plan.moves.len());
            }
        }
    }
    (0..web.ranks()).for_each(|rank| planner.settle(rank, NEVER));
    for (starved, lane) in planner.plan.starved.iter_mut().zip(&planner.lanes) {
        *starved += planner.plan.ends[lane.to].saturating_sub(lane.starved_since);
    }
    planner.plan.moves.retain(|it| it.count > 0);
    planner.plan
}

impl<'a, T: Tariff> Planner<'a, T> {
    fn new(web: &'a Web, tariff: &'a T, pieces: &'a [Piece], rules: Rules<'a>) -> Self {
        let ranks = web.ranks();
        let holder = |rank| Holder {
            log: Vec::new(),
            depths: vec![0; pieces.len()],
            relayed: FixedBitSet::new(),
            coming: VecDeque::new(),
            lacks: 0,
            wake: NEVER,
            regions: Vec::from_iter(
                (ranks..)
                    .zip(rules.regions)
                    .filter(|it| it.1[rank])
                    .map(|it| it.0),
            ),
        };
        let mut holders = Vec::from_iter((0..ranks).map(holder));
        let mut claimed =
            vec![FixedBitSet::with_capacity(pieces.len()); ranks + rules.regions.len()];
        for (number, piece) in pieces.iter().enumerate() {
            let owner = &mut holders[piece.owner as usize];
            owner.log.push(number as u32);
            owner.depths[number] = 1;
            for &set in owner.regions.iter().chain([&(piece.owner as usize)]) {
                claimed[set].insert(number);
            }
        }
        if let Ways::Given(ways) = rules.ways {
            for &lane in ways.iter().flatten() {
                holders[web.lanes[lane as usize][1] as usize].lacks += 1;
            }
        } else {
            holders
                .iter_mut()
                .for_each(|it| it.lacks = pieces.len() - it.log.len());
        }

        let usual = pieces.iter().map(|it| it.bytes).max().unwrap_or(0);
        let sizes = Vec::from_iter(rules.regions.iter().map(|it| it.count_ones(..)));
        let lane = |(number, ends): (usize, &[u32; 2])| {
            let ([from, to], mut price) = (ends.map(|it| it as usize), Price::default());
            tariff.price(number, usual, &mut price);
            let regions = holders[to].regions.iter().rev().copied();
            let entered = regions.filter(|set| !rules.regions[set - ranks][from]);
            let mut sets = Vec::from_iter(entered.take(REGIONS));
            sets.sort_by_key(|set| Reverse(sizes[set - ranks]));
            Lane {
                from,
                to,
                rate: usual as f32 / price.length.max(1) as f32,
                price,
                sets: sets.into_iter().chain([to]).map(|set| (set, 0)).collect(),
                starved_since: NEVER,
            }
        };
        Self {
            lanes: web.lanes.iter().enumerate().map(lane).collect(),
            web,
            tariff,
            pieces,
            rules,
            claimed,
            holders,
            free: vec![0; tariff.resources()],
            wakes: BinaryHeap::new(),
            now: 0,
            step: (0, 0),
            plan: Plan {
                moves: Vec::new(),
                ends: vec![0; ranks],
                starved: vec![0; web.lanes.len()],
                depth: 0,
            },
        }
    }

    /// Drops the rules that can leave a rank without a way to get some piece.
    fn relax(&mut self) {
        self.rules.once = false;
        if let Ways::Short(..) = self.rules.ways {
            self.rules.ways = Ways::Any;
        }
        let sets = self.lanes.iter_mut().flat_map(|lane| &mut lane.sets);
        sets.for_each(|(_, seen)| *seen = 0);
    }

    fn wake(&mut self, rank: usize, time: u64, turns: &[u32]) {
        let holder = &mut self.holders[rank];
        if time < holder.wake
            && (holder.lacks > 0 || holder.coming.back().is_some_and(|it| it.arrival > time))
        {
            holder.wake = time;
            self.wakes
                .push(Reverse((time, Reverse(holder.lacks as u32), turns[rank])));
        }
    }

    /// Logs what has reached `rank` by `time`.
    fn settle(&mut self, rank: usize, time: u64) {
        while let Some(flight) = self.holders[rank]
            .coming
            .pop_front_if(|it| it.arrival <= time)
        {
            let Move {
                lane, first, count, ..
            } = flight.what;
            for piece in first..first + count {
                let depth = self.holders[self.lanes[lane as usize].from].depths[piece as usize];
                self.plan.depth = self.plan.depth.max(depth);
                self.holders[rank].depths[piece as usize] = depth.saturating_add(1);
                self.holders[rank].log.push(piece);
                if self.rules.once
                    && !self.rules.relays
                    && self.lanes[lane as usize].sets.len() == 1
                {
                    self.holders[rank].relayed.grow_and_insert(piece as usize);
                }
            }
            self.plan.ends[rank] = flight.arrival;
        }
    }

    /// Starts every message to `rank` that can start now.
    fn visit(&mut self, rank: usize, turns: &[u32]) {
        let (web, now) = (self.web, self.now);
        self.holders[rank].wake = NEVER;
        loop {
            let (mut best, mut next) = (None::<(_, usize, Choice)>, NEVER);
            for &number in &web.into[rank] {
                let (number, lane) = (number as usize, &self.lanes[number as usize]);
                // A resource that is quicker than the rest may begin late and still keep up.
                let uses = lane.price.uses.iter();
                let free = uses.map(|&(it, busy)| self.free[it as usize].saturating_add(busy));
                let ready = free.max().unwrap_or(0).saturating_sub(lane.price.length);
                if ready > now {
                    next = next.min(ready);
                    continue;
                }
                let from = lane.from;
                self.settle(from, now);
                let offer = self.offer(number);
                let lane = &self.lanes[number];
                let depth = |piece: u32| self.holders[from].depths[piece as usize];
                let choice = match offer {
                    Some(it) => Some((
                        Reverse(lane.sets.len() - it.level),
                        depth(it.piece),
                        Choice::Take(it),
                    )),
                    None => self
                        .overtaken(number)
                        .map(|it| (Reverse(0), 0, Choice::Overtake(it))),
                };
                if let Some((gain, depth, choice)) = choice {
                    let key = (gain, depth, lane.price.flight);
                    if best.is_none_or(|(least, ..)| key < least) {
                        best = Some((key, number, choice));
                    }
                } else {
                    next = next.min(
                        self.holders[from]
                            .coming
                            .front()
                            .map_or(NEVER, |it| it.arrival),
                    );
                    let since = &mut self.lanes[number].starved_since;
                    *since = now.min(*since);
                }
            }
            let (lane, what) = match best {
                None => return self.wake(rank, next, turns),
                Some((_, lane, Choice::Take(offer))) => (lane, self.claim(lane, offer)),
                Some((_, lane, Choice::Overtake(flight))) => (lane, self.cancel(rank, flight)),
            };
            let arrival = self.send(lane, what);
            for &onward in &web.out_of[rank] {
                let onward = &self.lanes[onward as usize];
                if onward.starved_since != NEVER {
                    self.wake(onward.to, arrival, turns);
                }
            }
        }
    }

    /// Returns when the message arrives.
    fn send(&mut self, number: usize, [first, end]: [usize; 2]) -> u64 {
        let (lane, now) = (&mut self.lanes[number], self.now);
        let bytes = self.pieces[first..end].iter().map(|it| it.bytes).sum();
        if bytes != lane.price.bytes {
            self.tariff.price(number, bytes, &mut lane.price);
        }
        self.plan.starved[number] +=
            now.saturating_sub(std::mem::replace(&mut lane.starved_since, NEVER));
        let mut through = now.saturating_add(lane.price.length);
        for &(resource, busy) in &lane.price.uses {
            let free = &mut self.free[resource as usize];
            *free = now.max(*free).saturating_add(busy);
            through = through.max(*free);
        }
        self.step = (self.step.0 + u32::from(now > self.step.1), now);
        let flight = Flight {
            start: now,
            arrival: through.saturating_add(lane.price.flight - lane.price.length),
            number: self.plan.moves.len(),
            what: Move {
                step: self.step.0,
                lane: number as u32,
                first: first as u32,
                count: (end - first) as u32,
            },
        };
        let coming = &mut self.holders[lane.to].coming;
        coming.insert(
            coming.partition_point(|it| it.arrival <= flight.arrival),
            flight,
        );
        self.plan.moves.push(flight.what);
        flight.arrival
    }
}
