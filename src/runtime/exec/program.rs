//! One rank's rounds, stored and checked.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Error;
use super::error::Blame;
use super::issuer::{Beat, EAGER, Issuer, Port};
use super::pages::Pages;
use super::team::Team;
use crate::runtime::pattern::mix;
use crate::schedule::{Cursor, Gate, Op, Round, Span, Tag, Token};
use crate::transport::{RawTransport, TransportError};
use crate::verify::RankChecker;
use crate::{Problem, Rank, Schedule};

/// A rank's part in one schedule, ready to run any number of times.
#[derive(Debug)]
pub(super) struct Program {
    pub(super) schedule: Schedule,
    team: Arc<Team>,
    /// With the transport's ranks, as are the multicast sets that it uses, by their numbers.
    ops: Vec<Op>,
    sets: Vec<Box<[Rank]>>,
    beats: Vec<Beat>,
    /// Each round's beats, and its gate.
    rounds: Vec<(Range<usize>, Gate)>,
    cursor: Cursor,
    /// For each operation, its token while it is pending.
    pending: Vec<Option<Token>>,
    /// How many are. A run ends only at zero, whatever its last gate says.
    outstanding: usize,
    /// The most messages that a run can have in flight, counting each receiver of a multicast.
    pub(super) messages: usize,
    /// How many messages have been pending and are now complete, over all runs.
    completions: usize,
    scratch: Pages,
    /// The lengths of the input and the output. An input that is ignored has none.
    lens: (Option<u64>, u64),
    /// Where the buffers start, indexed by [`Buffer`](crate::schedule::Buffer).
    bases: [*mut u8; 3],
}

// SAFETY: the pointers are to plain bytes that are promised to the run, not to a thread.
unsafe impl Send for Program {}

impl Program {
    /// The rounds are checked as they are stored: an algorithm might answer differently twice.
    pub(super) fn new(schedule: Schedule, team: &Arc<Team>) -> Result<Self, Error> {
        let rank = team.rank;
        let (mut ops, mut rounds) = (Vec::new(), Vec::new());
        let (mut checker, mut round) = (RankChecker::new(&schedule, rank), Round::default());
        let mut cursor = Cursor::new(&schedule, rank);
        let (mut messages, mut in_flight) = (0, 0);
        for index in 0..schedule.rounds(rank) {
            schedule.round(rank, index, &mut round);
            let start = ops.len();
            make_room(&mut ops, round.ops().len())?;
            make_room(&mut rounds, 1)?;
            ops.extend_from_slice(round.ops());
            if round.gate() == Gate::FENCE {
                receive_last(&mut ops[start..], schedule.problem(), rank);
            }
            checker.check(&ops[start..], round.gate())?;
            rounds.push((start..ops.len(), round.gate()));
            let receivers = |op: &Op| match *op {
                Op::Multicast { set, .. } => schedule.multicast_set(set).len(),
                _ => usize::from(is_message(op)),
            };
            in_flight += ops[start..].iter().map(receivers).sum::<usize>();
            messages = in_flight.max(messages);
            if round.gate() == Gate::FENCE {
                in_flight = 0;
            }
        }
        let depth = |(_, gate): &(_, Gate)| gate.sends().max(gate.recvs()) as usize;
        cursor.reserve(rounds.iter().map(depth).max().unwrap_or(0));
        let scratch = Pages::zeroed(checker.scratch_len())?;
        let (mut pending, mut beats) = (Vec::new(), Vec::new());
        make_room(&mut pending, ops.len())?;
        pending.resize(ops.len(), None);
        let sets = route(&mut ops, &schedule, team);
        for (round, gate) in &mut rounds {
            let first = beats.len();
            make_room(&mut beats, round.len())?;
            Beat::compile(&mut beats, (&ops, round.clone()), *gate, team);
            *round = first..beats.len();
        }
        let problem = schedule.problem();
        let has_input = !(problem.in_place() && problem.has_output(rank));
        Ok(Self {
            messages,
            pending,
            lens: (
                has_input.then(|| problem.count(rank)),
                problem.output_len(rank),
            ),
            outstanding: 0,
            completions: 0,
            bases: [ptr::null_mut(); 3],
            schedule,
            ops,
            team: Arc::clone(team),
            sets,
            beats,
            rounds,
            cursor,
            scratch,
        })
    }

    /// A hash of the lengths sent to each peer with each tag, in order, less the same of those
    /// received. If every message has its receive, the ranks' digests add up to zero.
    pub(super) fn digest(&self) -> u64 {
        let (me, mut streams) = (self.team.after(0), FxHashMap::default());
        let mut add = |from: Rank, to: Rank, tag: Tag, span: Span| {
            let name =
                mix(u64::from(from.get()) << 32 | u64::from(to.get())) ^ u64::from(tag.get());
            let hash = streams.entry((from, to, tag)).or_insert(name);
            *hash = mix(mix(*hash) ^ span.len());
        };
        for &op in &self.ops {
            match op {
                Op::Send { to, tag, span } => add(me, to, tag, span),
                Op::Recv { from, tag, span } => add(from, me, tag, span),
                Op::Multicast { set, span } => {
                    let others = self.sets[set.index()].iter().filter(|&&to| to != me);
                    others.for_each(|&to| add(me, to, Tag::MULTICAST, span));
                }
                _ => {}
            }
        }
        let signed = |((from, ..), hash): ((Rank, _, _), u64)| {
            if from == me {
                hash
            } else {
                hash.wrapping_neg()
            }
        };
        streams.into_iter().map(signed).fold(0, u64::wrapping_add)
    }

    pub(super) fn messages_complete(&self) -> usize {
        self.completions
    }

    pub(super) fn scratch_len(&self) -> usize {
        self.scratch.len()
    }

    /// Whether the input is this rank's block, and the output holds every block.
    #[inline(always)]
    pub(super) fn fits(&self, buffers: &Buffers) -> bool {
        let (input, output) = (buffers.input.len() as u64, buffers.output.len() as u64);
        self.lens.0.is_none_or(|needed| input == needed) && output >= self.lens.1
    }

    /// As [`fits`](Self::fits), with the reason.
    #[cold]
    pub(super) fn check(&self, buffers: &Buffers) -> Result<(), Error> {
        let wrong = |buffer, given: usize, needed: u64| Error::BufferLength {
            buffer,
            rank: self.cursor.rank(),
            given: given / buffers.element,
            needed: needed as usize / buffers.element,
        };
        let (input, output) = (buffers.input.len(), buffers.output.len());
        match self.lens {
            (Some(needed), _) if input as u64 != needed => Err(wrong("input", input, needed)),
            (_, needed) if (output as u64) < needed => Err(wrong("output", output, needed)),
            _ => Ok(()),
        }
    }

    /// Begins a run. Returns whether it is finished.
    ///
    /// # Safety
    ///
    /// The buffers pass [`check`](Self::check), and are this run's until it is finished or the
    /// transport is aborted. The last run is finished.
    #[inline(always)]
    pub(super) unsafe fn start<T: RawTransport>(
        &mut self,
        buffers: &Buffers,
        port: Port<T>,
    ) -> Result<bool, TransportError> {
        let (input, output) = (buffers.input.cast_mut().cast(), buffers.output.cast());
        self.bases = [input, output, self.scratch.as_mut_ptr()];
        self.cursor.rewind();
        // The shortest runs are one beat, and setting up the loops would be a fifth of their work.
        if self.beats.len() == 1 && self.rounds.len() == 1 {
            self.issue(0..1, Gate::FENCE, port)?;
            return Ok(self.outstanding == 0);
        }
        self.advance(port)
    }

    /// Issues every round that is open. Returns whether the run is finished.
    #[inline(never)]
    pub(super) fn advance<T: RawTransport>(
        &mut self,
        port: Port<T>,
    ) -> Result<bool, TransportError> {
        while let Some(index) = self.cursor.open_round() {
            let (beats, gate) = self.rounds[index].clone();
            let port = Port {
                transport: &mut *port.transport,
                complete: &mut *port.complete,
                ..port
            };
            self.issue(beats, gate, port)?;
        }
        Ok(self.outstanding == 0)
    }

    #[inline(always)]
    fn issue<T: RawTransport>(
        &mut self,
        beats: Range<usize>,
        gate: Gate,
        port: Port<T>,
    ) -> Result<(), TransportError> {
        let mut issuer = Issuer {
            port,
            schedule: &self.schedule,
            pending: &mut self.pending,
            outstanding: &mut self.outstanding,
            bases: &self.bases,
            sets: &self.sets,
        };
        let mut outcome = Ok(());
        self.cursor.issue_by(
            gate,
            #[inline(always)]
            |tokens| {
                let pending = issuer.round(&self.beats[beats], tokens);
                pending.map_err(|error| outcome = Err(error)).ok()
            },
        );
        outcome
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        self.outstanding == 0 && self.cursor.is_finished()
    }

    /// Records that a message is complete. Returns whether the run can advance.
    #[inline]
    pub(super) fn complete(&mut self, message: usize) -> bool {
        let token = self.pending[message].take();
        self.outstanding -= 1;
        self.completions = self.completions.wrapping_add(1);
        self.cursor
            .complete(token.expect("a ticket is reported once"))
            || self.outstanding == 0
    }

    /// The oldest message in flight with `suspect`, or with anyone.
    pub(super) fn blame(&self, suspect: Option<Rank>) -> Option<Blame> {
        let fits = |&peer: &Rank| peer != self.team.after(0) && suspect.is_none_or(|it| it == peer);
        self.pending.iter().zip(&self.ops).find_map(|(&token, op)| {
            let round = token?.round();
            let collective = self.schedule.problem().collective();
            let mut during = format!(
                "{collective} `{}`, at the {op}",
                self.schedule.spec().name()
            );
            let peer = match *op {
                Op::Send { to: peer, .. } | Op::Recv { from: peer, .. } => {
                    Some(Some(peer).filter(fits)?)
                }
                Op::Multicast { set, .. } => {
                    let set = self.sets[set.index()].iter().copied();
                    let peers: Vec<Rank> = set.filter(fits).collect();
                    let names: Vec<String> = peers.iter().map(Rank::to_string).collect();
                    during += &format!(", waiting for rank {}", names.join(" or "));
                    Some(*peers.first()?).filter(|_| peers.len() == 1)
                }
                _ => None,
            };
            Some(Blame {
                round,
                peer,
                during,
            })
        })
    }
}

/// Gives checked operations the transport's ranks.
fn route(ops: &mut [Op], schedule: &Schedule, team: &Team) -> Vec<Box<[Rank]>> {
    let mut sets: Vec<Box<[Rank]>> = Vec::new();
    for op in ops {
        match op {
            Op::Send { to: peer, .. } | Op::Recv { from: peer, .. } => {
                *peer = team.on_transport(*peer)
            }
            &mut Op::Multicast { set, .. } => {
                sets.resize_with(sets.len().max(set.index() + 1), Box::default);
                let ranks = schedule.multicast_set(set).iter();
                if sets[set.index()].is_empty() {
                    sets[set.index()] = ranks.map(|&rank| team.on_transport(rank)).collect();
                }
            }
            _ => {}
        }
    }
    sets
}

/// An algorithm may have any number of rounds, and all are stored.
fn make_room<V>(values: &mut Vec<V>, more: usize) -> Result<(), Error> {
    values.try_reserve(more).map_err(|_| Error::OutOfMemory {
        bytes: ((values.len() + more) * size_of::<V>()) as u64,
    })
}

/// Moves a round's one receive to its end, if the message is tiny or will wait in shared memory. Then
/// nothing is left to do when it arrives, and the transport need not queue the receive.
fn receive_last(ops: &mut [Op], problem: &Problem, rank: Rank) {
    const SMALL: u64 = 16 << 10;
    let mut receives = (0..ops.len()).filter(|&index| matches!(ops[index], Op::Recv { .. }));
    let layout = problem.layout();
    if let (Some(index), None) = (receives.next(), receives.next())
        && let Op::Recv { from, span, .. } = ops[index]
        && (span.len() <= EAGER
            || span.len() <= SMALL
                && problem.capabilities().node_multicast()
                && layout.ranks_on(layout.node_index(rank)).contains(&from))
    {
        ops[index..].rotate_left(1);
    }
}

fn is_message(op: &Op) -> bool {
    matches!(op, Op::Send { .. } | Op::Recv { .. } | Op::Multicast { .. })
}

/// A caller's input and output, as bytes.
#[derive(Debug)]
pub(super) struct Buffers {
    pub(super) input: *const [u8],
    pub(super) output: *mut [u8],
    /// The size of an element, for error messages.
    element: usize,
}

impl Buffers {
    #[inline]
    pub(super) fn new<E: bytemuck::Pod>(input: &[E], output: &mut [E]) -> Self {
        Self {
            input: bytemuck::cast_slice::<E, u8>(input),
            output: bytemuck::cast_slice_mut::<E, u8>(output),
            element: size_of::<E>().max(1),
        }
    }
}
