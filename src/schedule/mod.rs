//! Schedules, and what a backend needs to walk one.
//!
//! A [`Schedule`] gives any rank's rounds on demand. A [`Cursor`] issues their operations to a
//! [`Backend`] as the gates allow. A [`TransferTable`] is an algorithm given as data.

mod cursor;
mod frame;
mod op;
mod ran;
mod size;
pub(crate) mod table;

use std::fmt;
use std::ops::Range;

#[cfg(feature = "files")]
#[doc(hidden)]
pub use crate::files::schedule::Opened;
#[cfg(feature = "files")]
pub use crate::files::schedule::{FileError, MscclLimit};
pub use cursor::{Backend, Cursor, Status, Token};
pub use op::{Buffer, Gate, Op, Round, SetId, Span, Tag};
pub use ran::Ran;
pub use table::{TableBuilder, TableError, Transfer, TransferTable};

pub(crate) use frame::{Frame, Window};

use crate::algorithm::{Shifts, Stage};
use crate::{Problem, Rank, ScheduleError, Spec};
use frame::Home;

/// How the blocks reach the output of a rank that has one.
#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    /// The output holds the stream, from this offset on.
    Direct(u64),
    /// Each block goes straight to its displacement.
    Scattered,
    /// Scratch holds the stream, and a last round reorders it.
    Reordered,
}

/// Every rank's rounds for one problem, produced on demand and never stored.
///
/// ```
/// use gatherkit::schedule::Round;
/// use gatherkit::{Collective, Layout, Problem, Rank, Registry};
///
/// let problem = Problem::builder(Collective::Allgather, Layout::block(4, 1)?).bytes(8).build()?;
/// let schedule = Registry::builtin().schedule(&problem, &"ring".parse()?)?;
///
/// let mut round = Round::default();
/// schedule.round(Rank::new(2), 1, &mut round);
/// assert_eq!(round.ops()[0].to_string(), "send of output[8..16] to rank 3");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Schedule {
    problem: Problem,
    stage: Stage,
    /// Each rank's number in the stage's group. Absent when they are the same.
    members: Option<Box<[u32]>>,
    delivery: Delivery,
    /// Where every rank's output holds the stream, if it does and the input is apart from it.
    plain: Option<u64>,
    /// The rule of its steps, if they have one and go by rank, with no scratch.
    shifts: Option<Shifts>,
    reorder: Vec<(Span, Span)>,
    sets: Vec<Box<[Rank]>>,
    spec: Spec,
    notes: Vec<String>,
    builtin: bool,
    /// Whether it is a table, whose open gates only keep its receives apart.
    pub(crate) is_table: bool,
}

impl Schedule {
    /// The most rounds that one rank can have.
    pub const MAX_ROUNDS: usize = 1 << 30;

    pub(crate) fn new(stage: Stage, spec: Spec) -> Result<Self, ScheduleError> {
        let group = stage.group();
        if group.parent().is_some() {
            return Err(ScheduleError::malformed(
                "a plan for a sub-group must be wrapped in Stage::parallel",
            ));
        }
        if (0..group.size()).any(|member| stage.steps(member) >= Self::MAX_ROUNDS) {
            let limit = Self::MAX_ROUNDS;
            return Err(ScheduleError::not_applicable(format!(
                "a rank would pass the limit of {limit} rounds"
            )));
        }
        let members = (!group.is_in_rank_order()).then(|| {
            let mut members = vec![0; group.size()];
            (0..group.size())
                .for_each(|member| members[group.rank(member).index()] = member as u32);
            members.into()
        });
        let runs = runs(&stage);
        let (delivery, reorder) = match runs[..] {
            [] => (Delivery::Direct(0), Vec::new()),
            [(_, to)] => (Delivery::Direct(to.offset()), Vec::new()),
            _ if stage.is_blockwise() && members.is_none() => (Delivery::Scattered, Vec::new()),
            _ => (Delivery::Reordered, runs),
        };
        let collected = std::mem::take(&mut *group.collected());
        let (problem, sets, notes) = (group.problem().clone(), collected.sets, collected.notes);
        let is_plain = problem.collective() == crate::Collective::Allgather && !problem.in_place();
        let plain = match delivery {
            Delivery::Direct(base) if is_plain => Some(base),
            _ => None,
        };
        Ok(Self {
            plain,
            shifts: stage.shifts().filter(|_| members.is_none()),
            problem,
            stage,
            members,
            delivery,
            reorder,
            sets,
            spec,
            notes,
            builtin: !collected.foreign,
            is_table: false,
        })
    }

    /// The problem that it solves.
    #[inline]
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The algorithm, with every parameter. If a selector was asked for, this is its choice.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The [`spec`](Self::spec), and in brackets how it was adapted to this problem.
    pub fn ran(&self) -> String {
        self.resolved().to_string()
    }

    /// The parts of [`ran`](Self::ran).
    pub fn resolved(&self) -> Ran {
        let (spec, notes) = (self.spec.to_string(), self.notes.clone());
        Ran { spec, notes }
    }

    /// Whether all its stages are this crate's own algorithms, which its tests prove.
    pub fn is_builtin(&self) -> bool {
        self.builtin
    }

    /// Whether it is sure to have the same rounds as another schedule of the same problem.
    #[doc(hidden)]
    pub fn is_twin_of(&self, other: &Self) -> bool {
        self.builtin
            && other.builtin
            && (self.spec == other.spec || self.shifts.is_some() && self.shifts == other.shifts)
    }

    /// How many rounds `rank` has: at least one, though a round may be empty.
    #[inline]
    pub fn rounds(&self, rank: Rank) -> usize {
        self.stage.steps(self.member(rank)).max(1) + usize::from(self.reorders(rank))
    }

    /// Replaces `round` with round `index` of `rank`.
    pub fn round(&self, rank: Rank, index: usize, round: &mut Round) {
        let steps = self.stage.steps(self.member(rank));
        if index == 0 || index + 1 >= steps || !self.middle_round(rank, index, round) {
            self.any_round(rank, index, steps, round);
        }
    }

    /// Makes a round that is neither the first step nor the last, if the problem is a plain
    /// allgather. Nearly every round of a long simulation is one of those.
    #[inline(always)]
    fn middle_round(&self, rank: Rank, index: usize, round: &mut Round) -> bool {
        let Some(base) = self.plain else {
            return false;
        };
        round.ops.clear();
        round.gate = Gate::FENCE;
        let (me, group) = (self.member(rank), self.stage.group());
        let range = group.position(me)..group.position(me + 1);
        let given = Span::new(Buffer::Input, 0, range.end - range.start);
        let frame = Frame {
            home: Home::Whole(Buffer::Output, base),
            own: (range, given),
            private: 0,
        };
        self.stage.emit(me, index, &frame, round);
        true
    }

    #[inline(never)]
    fn any_round(&self, rank: Rank, index: usize, steps: usize, round: &mut Round) {
        round.ops.clear();
        round.gate = Gate::FENCE;
        let me = self.member(rank);
        let frame = self.frame(rank, me);
        if index < steps {
            self.stage.emit(me, index, &frame, round);
        }
        if index == 0 && !self.stage.sends_own_apart(me) {
            place_own_block(&frame, round);
        }
        if index + 1 >= steps {
            round.gate = Gate::FENCE;
            if index == steps.max(1) && self.reorders(rank) {
                round.ops.push(Op::Reorder);
            }
        }
    }

    /// The size of `rank`'s scratch buffer.
    pub fn scratch_len(&self, rank: Rank) -> u64 {
        let me = self.member(rank);
        self.frame(rank, me)
            .private
            .saturating_add(self.stage.needs(me).scratch)
    }

    /// The ranks of a multicast set, the sender among them: all on one node, or one on each of
    /// several nodes. A set of another schedule may give none.
    #[inline]
    pub fn multicast_set(&self, set: SetId) -> &[Rank] {
        self.sets.get(set.index()).map_or(&[], |ranks| ranks)
    }

    /// The copies, from scratch to output, that [`Op::Reorder`] stands for. They are the same
    /// on every rank, and move each gathered byte once.
    #[inline]
    pub fn reorder(&self) -> &[(Span, Span)] {
        &self.reorder
    }

    /// Where `rank`'s block lies in the stream.
    #[inline]
    pub(crate) fn stream_range(&self, rank: Rank) -> Range<u64> {
        let (group, me) = (self.stage.group(), self.member(rank));
        group.position(me)..group.position(me + 1)
    }

    /// Where the caller put `rank`'s block.
    #[inline]
    pub(crate) fn given(&self, rank: Rank) -> Span {
        let problem = &self.problem;
        if problem.in_place() && problem.has_output(rank) {
            Span::new(
                Buffer::Output,
                problem.displacement(rank),
                problem.count(rank),
            )
        } else {
            Span::new(Buffer::Input, 0, problem.count(rank))
        }
    }

    #[inline]
    fn member(&self, rank: Rank) -> usize {
        self.members
            .as_ref()
            .map_or(rank.index(), |members| members[rank.index()] as usize)
    }

    #[inline]
    fn reorders(&self, rank: Rank) -> bool {
        self.delivery == Delivery::Reordered && self.problem.has_output(rank)
    }

    #[inline]
    fn frame(&self, rank: Rank, me: usize) -> Frame<'_> {
        let own = (self.stream_range(rank), self.given(rank));
        let (home, private) = match self.delivery {
            _ if !self.problem.has_output(rank) => {
                let needs = self.stage.needs(me);
                // A leaf sends from its input and keeps nothing.
                let kept = if needs.window.len() > own.1.len() || needs.undeclared {
                    needs.window
                } else {
                    Window::default()
                };
                (Home::Partial(kept), kept.len())
            }
            Delivery::Direct(base) => (Home::Whole(Buffer::Output, base), 0),
            Delivery::Scattered => (Home::Scattered(&self.problem), 0),
            Delivery::Reordered => (Home::Whole(Buffer::Scratch, 0), self.problem.total_bytes()),
        };
        Frame { home, own, private }
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedule")
            .field("ran", &self.ran())
            .field("problem", &self.problem)
            .finish()
    }
}

/// Adds to a first round the copy of the own block to its place among the others: after the
/// messages have started, so that it overlaps them, unless one of them needs that place.
fn place_own_block(frame: &Frame, round: &mut Round) {
    let (range, from) = frame.own.clone();
    if from.is_empty() || matches!(frame.home, Home::Partial(window) if window.len() == 0) {
        return;
    }
    let to = frame.place(range);
    if from != to {
        let needed = round
            .ops
            .iter()
            .flat_map(|op| [op.reads(), op.writes()])
            .flatten()
            .any(|span| span.overlaps(to));
        round.ops.insert(
            if needed { 0 } else { round.ops.len() },
            Op::Copy { from, to },
        );
    }
}

/// The longest stretches of the stream that are also contiguous in the output.
fn runs(stage: &Stage) -> Vec<(Span, Span)> {
    let (group, problem) = (stage.group(), stage.group().problem());
    let run = |start, place, len| {
        (
            Span::new(Buffer::Scratch, start, len),
            Span::new(Buffer::Output, place, len),
        )
    };
    if problem.is_packed() && group.is_in_rank_order() {
        return vec![run(0, 0, problem.total_bytes())];
    }
    let mut runs: Vec<(Span, Span)> = Vec::new();
    for member in (0..group.size()).filter(|&member| group.bytes(member) > 0) {
        let (place, len) = (
            problem.displacement(group.rank(member)),
            group.bytes(member),
        );
        match runs.last_mut() {
            Some(last) if last.1.end() == place => {
                *last = run(last.0.offset(), last.1.offset(), last.0.len() + len)
            }
            _ => runs.push(run(group.position(member), place, len)),
        }
    }
    runs
}
