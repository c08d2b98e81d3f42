//! What the planner knows of a job: who may send to whom, and at what price. Times are in ps.

use crate::machine::ways::ways_to;

/// What one message takes.
#[derive(Clone, Debug, Default)]
pub(super) struct Price {
    pub(super) bytes: u64,
    /// The resources that it holds, each with the time.
    pub(super) uses: Vec<(u32, u64)>,
    /// The longest of those times.
    pub(super) length: u64,
    /// From its start until its receiver can pass it on.
    pub(super) flight: u64,
}

/// Prices the messages of each lane.
pub(super) trait Tariff {
    fn resources(&self) -> usize;
    /// Overwrites `price`.
    fn price(&self, lane: usize, bytes: u64, price: &mut Price);
}

/// The lanes: the ordered pairs of ranks between which a plan may send.
pub(super) struct Web {
    /// Sender and receiver.
    pub(super) lanes: Vec<[u32; 2]>,
    /// By rank.
    pub(super) into: Vec<Vec<u32>>,
    pub(super) out_of: Vec<Vec<u32>>,
}

impl Web {
    pub(super) fn new(ranks: usize, lanes: Vec<[u32; 2]>) -> Self {
        let (mut into, mut out_of) = (vec![Vec::new(); ranks], vec![Vec::new(); ranks]);
        for (lane, &[from, to]) in (0..).zip(&lanes) {
            out_of[from as usize].push(lane);
            into[to as usize].push(lane);
        }
        Self {
            lanes,
            into,
            out_of,
        }
    }

    pub(super) fn ranks(&self) -> usize {
        self.into.len()
    }

    /// For each rank, the cost of its cheapest way to `goal` and the first lane of that way.
    pub(super) fn ways_to(&self, goal: u32, cost: impl Fn(usize) -> f64) -> Vec<(f64, u32)> {
        let arc = |&lane: &u32| (self.lanes[lane as usize][0], cost(lane as usize), lane);
        ways_to([goal], self.ranks(), |rank| self.into[rank].iter().map(arc))
    }
}

/// A part of a block, which may be empty. Pieces are numbered in the order of the result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub(super) owner: u32,
    pub(super) bytes: u64,
}

/// One message of a plan: `count` pieces from `first` on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Move {
    /// Messages that start together have the same.
    pub(super) step: u32,
    pub(super) lane: u32,
    pub(super) first: u32,
    pub(super) count: u32,
}
