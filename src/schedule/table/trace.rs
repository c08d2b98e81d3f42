//! The table of any schedule: what each of its messages carries, and what it waits for.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{TableError, TransferTable};
use crate::schedule::{Op, Round, Tag};
use crate::verify::{self, Message};
use crate::{Rank, Schedule};

/// Cuts that so many equal pieces do not explain are taken to be by the byte.
const FEW_PIECES: u64 = 4096;

impl TransferTable {
    /// The table with the messages of `schedule`, each waiting for what its gates had it wait for.
    ///
    /// On the same problem it sends the same messages, with one to each receiver for a multicast.
    /// Its time may differ: receives are posted earlier, and local copies are the table's own.
    pub fn from_schedule(schedule: &Schedule) -> Result<Self, TableError> {
        let problem = schedule.problem();
        let refuse = |reason: String| TableError::new(None, reason);
        if problem.total_bytes() == 0 {
            return Err(refuse("every block is empty, so nothing is sent".into()));
        }
        let (messages, carried) = verify::messages(schedule)
            .map_err(|fault| refuse(format!("the schedule is wrong: {fault}")))?;
        let stream = Stream::new(schedule, &carried);
        let (name, ranks) = (schedule.spec().name(), problem.ranks());
        let pieces = u32::try_from(stream.pieces).unwrap_or(u32::MAX);
        let mut table = Self::builder(name, problem.collective(), ranks, pieces);
        table.root(problem.root());
        if stream.pieces.saturating_mul(ranks as u64) >= u32::MAX.into() {
            return Err(refuse(format!(
                "it cuts blocks at single bytes, and a table holds fewer than {} pieces in all",
                u32::MAX
            )));
        }

        // A table serves any counts, so it must deliver even the blocks that are empty here. Each
        // goes first to a neighbour, and travels on with that one's block.
        for block in &stream.blocks {
            for empty in block.ranks.clone().filter(|&rank| rank != block.rank) {
                table.send(0, empty, block.rank, empty * pieces..(empty + 1) * pieces);
            }
        }
        let first = ranks - stream.blocks.len();
        let waits = waits(schedule, &messages);
        let (mut steps, mut newest) = (Vec::with_capacity(messages.len()), vec![0; ranks]);
        let mut waits = &waits[..];
        for (id, message) in (0..).zip(&messages) {
            let own;
            (own, waits) = waits.split_at(waits.iter().take_while(|wait| wait.0 == id).count());
            let step = &mut newest[message.from.index()];
            let later = own.iter().map(|wait| steps[wait.1 as usize] + 1);
            *step = later.fold(*step, u64::max);
            steps.push(*step);
            let runs = &carried[message.carries.clone()];
            let ranges = runs.iter().flat_map(|run| stream.ranges(run.clone()));
            let id = table.send_packed(*step, message.from.get(), message.to.get(), ranges);
            for &(_, earlier) in own {
                let other = &messages[earlier as usize];
                let overlaps = |brought: &Range<u64>| {
                    (runs.iter()).any(|run| run.start < brought.end && brought.start < run.end)
                };
                // A send waits for its own pieces anyway.
                let brought = carried[other.carries.clone()].first();
                if other.to != message.from || !brought.is_some_and(overlaps) {
                    table.after(id, first + earlier as usize);
                }
            }
        }
        table.build()
    }
}

/// Each message with the earlier ones that a gate has newly asked for when it starts, sorted.
fn waits(schedule: &Schedule, messages: &[Message]) -> Vec<(u32, u32)> {
    let mut channels: FxHashMap<(Rank, Rank, Tag), VecDeque<u32>> = FxHashMap::default();
    let mut sends = vec![VecDeque::new(); schedule.problem().ranks()];
    for (id, message) in (0..).zip(messages) {
        let channel = channels.entry((message.from, message.to, message.tag));
        channel.or_default().push_back(id);
        sends[message.from.index()].push_back(id);
    }
    let (mut waits, mut round) = (Vec::new(), Round::default());
    for (rank, mut sends) in schedule.problem().all_ranks().zip(sends) {
        // The rounds and numbers of the sends, and of the receives, that no gate has asked for yet.
        let mut open: [VecDeque<(usize, u32)>; 2] = Default::default();
        let (mut sent, mut received) = (None, Vec::new());
        for index in 0..schedule.rounds(rank) {
            schedule.round(rank, index, &mut round);
            for op in round.ops() {
                let receivers = match *op {
                    Op::Send { .. } => 1,
                    Op::Multicast { set, .. } => schedule.multicast_set(set).len() - 1,
                    Op::Recv { from, tag, .. } => {
                        let channel = channels.get_mut(&(from, rank, tag));
                        open[1].extend(channel.and_then(|it| Some((index, it.pop_front()?))));
                        0
                    }
                    _ => 0,
                };
                for id in sends.drain(..receivers) {
                    let earlier = received.drain(..).chain(sent.take());
                    waits.extend(earlier.map(|earlier| (id, earlier)));
                    open[0].push_back((index, id));
                }
            }
            let gate = [round.gate().sends(), round.gate().recvs()];
            let [of_sends, of_receives] = [0, 1].map(|side| {
                open[side].partition_point(|&(round, _)| index - round >= gate[side] as usize)
            });
            sent = open[0]
                .drain(..of_sends)
                .next_back()
                .map(|it| it.1)
                .or(sent);
            received.extend(open[1].drain(..of_receives).map(|it| it.1));
        }
    }
    waits.sort_unstable();
    waits
}

/// A block that has bytes.
struct Block {
    bytes: Range<u64>,
    rank: u32,
    /// Its rank, and those with empty blocks that travel with it.
    ranks: Range<u32>,
    /// The first later block that does not follow on in the order of the ranks.
    next_apart: usize,
}

/// Translates positions in a schedule's stream to numbers of pieces.
struct Stream {
    blocks: Vec<Block>,
    pieces: u64,
}

impl Stream {
    fn new(schedule: &Schedule, carried: &[Range<u64>]) -> Self {
        let (problem, mut blocks) = (schedule.problem(), Vec::<Block>::new());
        for rank in problem.all_ranks().filter(|&rank| problem.count(rank) > 0) {
            let first = blocks.last_mut().map_or(0, |before| {
                before.ranks.end = rank.get();
                rank.get()
            });
            blocks.push(Block {
                bytes: schedule.stream_range(rank),
                rank: rank.get(),
                ranks: first..problem.ranks() as u32,
                next_apart: 0,
            });
        }
        blocks.sort_by_key(|block| block.bytes.start);
        for at in (0..blocks.len()).rev() {
            let next = blocks.get(at + 1);
            let next = next.filter(|next| next.ranks.start == blocks[at].ranks.end);
            blocks[at].next_apart = next.map_or(at + 1, |next| next.next_apart);
        }
        let mut stream = Self { blocks, pieces: 1 };
        let ends = carried.iter().flat_map(|run| [run.start, run.end]);
        let cuts = ends.filter_map(|end| {
            let bytes = &stream.blocks.get(stream.block_at(end))?.bytes;
            (end > bytes.start).then_some((bytes.end - bytes.start, end - bytes.start))
        });
        let mut distinct = BTreeSet::new();
        distinct.extend(cuts);
        stream.pieces = fewest_pieces(&distinct);
        stream
    }

    fn block_at(&self, position: u64) -> usize {
        (self.blocks).partition_point(|block| block.bytes.end <= position)
    }

    /// The piece that starts at `position`, in or at the end of a block.
    fn piece(&self, block: &Block, position: u64) -> u32 {
        let Range { start, end } = block.bytes;
        let piece = match position {
            _ if position == start => u64::from(block.ranks.start) * self.pieces,
            _ if position == end => u64::from(block.ranks.end) * self.pieces,
            _ => {
                let within = piece_at(end - start, position - start, self.pieces);
                u64::from(block.rank) * self.pieces + within
            }
        };
        piece as u32
    }

    fn ranges(&self, mut run: Range<u64>) -> impl Iterator<Item = Range<u32>> {
        std::iter::from_fn(move || {
            let first = self.blocks.get(self.block_at(run.start));
            let first = first.filter(|_| !run.is_empty())?;
            let last = &self.blocks[self.block_at(run.end - 1).min(first.next_apart - 1)];
            let end = run.end.min(last.bytes.end);
            let start = std::mem::replace(&mut run.start, end);
            Some(self.piece(first, start)..self.piece(last, end))
        })
    }
}

/// The first piece of a block of `bytes` that starts at or after `cut`.
fn piece_at(bytes: u64, cut: u64, pieces: u64) -> u64 {
    (u128::from(cut) * u128::from(pieces)).div_ceil(bytes.into()) as u64
}

/// A number of pieces that has a boundary at each cut, given with the size of its block.
fn fewest_pieces(cuts: &BTreeSet<(u64, u64)>) -> u64 {
    let fits = |&pieces: &u64| {
        cuts.iter().all(|&(bytes, cut)| {
            let start = u128::from(bytes) * u128::from(piece_at(bytes, cut, pieces));
            start / u128::from(pieces) == u128::from(cut)
        })
    };
    let gcd = |mut a: u64, mut b: u64| {
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a
    };
    let largest = cuts.last().map_or(1, |cut| cut.0);
    let grain = cuts.iter().fold(largest, |grain, cut| gcd(grain, cut.1));
    let mut candidates = (1..=FEW_PIECES).chain([largest / grain]);
    candidates.find(fits).unwrap_or(largest)
}
