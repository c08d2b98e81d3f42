//! Steps for a group, and the two ways to combine them: in turn, and side by side.

use super::{Group, Part, Shifts, Step};
use crate::ScheduleError;
use crate::schedule::{Frame, Gate, Round, Window};

/// What a member needs in memory while a stage runs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// The blocks that pass through it, unless it has an output and so room for all.
    pub(crate) window: Window,
    pub(crate) scratch: u64,
    /// Whether a stage has not said what the member holds, and so may send it any block, even
    /// its own.
    pub(crate) undeclared: bool,
}

impl Needs {
    /// A gather only ever adds to what a member holds, so the wider window contains the other.
    /// Stages end in a fence, so they can share one scratch area.
    pub(super) fn then(self, next: Self) -> Self {
        let wider = if next.window.len() >= self.window.len() {
            next
        } else {
            self
        };
        Self {
            scratch: self.scratch.max(next.scratch),
            undeclared: self.undeclared || next.undeclared,
            ..wider
        }
    }
}

/// The behaviour of a stage on its group.
pub(crate) trait Pattern: Send + Sync {
    fn steps(&self, me: usize) -> usize;
    fn emit(&self, group: &Group, me: usize, index: usize, frame: &Frame, round: &mut Round);
    fn needs(&self, group: &Group, me: usize) -> Needs;
}

type PerMember<T> = Option<Box<dyn Fn(usize) -> T + Send + Sync>>;

/// Every member's steps on one [`Group`]: what an algorithm plans.
#[must_use]
pub struct Stage {
    group: Group,
    pattern: Box<dyn Pattern>,
    holds: PerMember<Part>,
    scratch: PerMember<u64>,
    apart: PerMember<bool>,
    blockwise: bool,
    shifts: Option<Shifts>,
}

impl Stage {
    /// Member `me` has `steps(me)` steps, and `step(me, i, ..)` writes step `i`. Steps are
    /// asked for when needed, in any order, so both must be pure and should be quick.
    pub fn new(
        group: &Group,
        steps: impl Fn(usize) -> usize + Send + Sync + 'static,
        step: impl Fn(usize, usize, &mut Step) + Send + Sync + 'static,
    ) -> Self {
        Self::from_pattern(group, Flat { steps, step })
    }

    pub(crate) fn from_pattern(group: &Group, pattern: impl Pattern + 'static) -> Self {
        Self {
            group: group.clone(),
            pattern: Box::new(pattern),
            holds: None,
            scratch: None,
            apart: None,
            blockwise: false,
            shifts: None,
        }
    }

    /// Says which blocks pass through each member of a gather, its own included, so that it
    /// gets scratch for those alone. Without this it gets room for all.
    pub fn holding(mut self, blocks: impl Fn(usize) -> Part + Send + Sync + 'static) -> Self {
        self.holds = Some(Box::new(blocks));
        self
    }

    /// Gives each member this many bytes to address as [`Part::scratch`].
    pub fn with_scratch(mut self, bytes: impl Fn(usize) -> u64 + Send + Sync + 'static) -> Self {
        self.scratch = Some(Box::new(bytes));
        self
    }

    /// Promises that no part reaches across two blocks. Blocks can then go straight to
    /// scattered displacements, with no scratch and no reorder.
    pub fn blockwise(mut self) -> Self {
        self.blockwise = true;
        self
    }

    /// Promises that these members, which have no output, send their own blocks only as messages
    /// of their own. Unless the stage is part of another, those blocks are then never copied.
    pub(crate) fn sending_own_apart(
        mut self,
        members: impl Fn(usize) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.apart = Some(Box::new(members));
        self
    }

    pub(super) fn made_of(mut self, shifts: Shifts) -> Self {
        self.shifts = Some(shifts);
        self
    }

    pub(crate) fn shifts(&self) -> Option<Shifts> {
        self.shifts
    }

    /// Runs `stages`, all planned for `group`, one after another. A member moves on as soon as
    /// its own part of a stage is complete.
    pub fn sequence(
        group: &Group,
        stages: impl IntoIterator<Item = Self>,
    ) -> Result<Self, ScheduleError> {
        let stages: Vec<Self> = stages.into_iter().collect();
        if !stages.iter().all(|stage| stage.group.is(group)) {
            return Err(ScheduleError::malformed(
                "the stages of a sequence must share its group: wrap those of sub-groups in Stage::parallel",
            ));
        }
        let blockwise = stages.iter().all(|stage| stage.blockwise);
        Ok(Self {
            blockwise,
            ..Self::from_pattern(group, Sequence(stages))
        })
    }

    /// Runs `stages`, planned for disjoint sub-groups of `group`, side by side. Members in none
    /// of them do nothing.
    pub fn parallel(
        group: &Group,
        stages: impl IntoIterator<Item = Self>,
    ) -> Result<Self, ScheduleError> {
        let stages: Vec<Self> = stages.into_iter().collect();
        let fault = || {
            ScheduleError::malformed(
                "parallel stages must be on disjoint sub-groups of their group",
            )
        };
        let mut seats = vec![Seat::IDLE; group.size()];
        for (index, stage) in stages.iter().enumerate() {
            let (_, members) = stage
                .group
                .parent()
                .filter(|(parent, _)| parent.is(group))
                .ok_or_else(fault)?;
            for (member, &outer) in members.iter().enumerate() {
                let seat = Seat {
                    stage: index as u32,
                    member: member as u32,
                };
                if std::mem::replace(&mut seats[outer as usize], seat) != Seat::IDLE {
                    return Err(fault());
                }
            }
        }
        Ok(Self::from_pattern(group, Parallel { stages, seats }))
    }

    #[inline]
    pub(crate) fn group(&self) -> &Group {
        &self.group
    }

    pub(crate) fn sends_own_apart(&self, me: usize) -> bool {
        self.apart.as_ref().is_some_and(|apart| apart(me))
    }

    pub(crate) fn is_blockwise(&self) -> bool {
        self.blockwise
    }

    #[inline]
    pub(crate) fn steps(&self, me: usize) -> usize {
        self.pattern.steps(me)
    }

    /// Appends step `index` of `me` to `round`.
    #[inline]
    pub(crate) fn emit(&self, me: usize, index: usize, frame: &Frame, round: &mut Round) {
        self.pattern.emit(&self.group, me, index, frame, round);
    }

    pub(crate) fn needs(&self, me: usize) -> Needs {
        let inner = self.pattern.needs(&self.group, me);
        Needs {
            window: self
                .holds
                .as_ref()
                .map_or(inner.window, |holds| holds(me).window(&self.group)),
            scratch: self
                .scratch
                .as_ref()
                .map_or(inner.scratch, |scratch| scratch(me)),
            undeclared: inner.undeclared && self.holds.is_none(),
        }
    }
}

struct Flat<N, S> {
    steps: N,
    step: S,
}

impl<N, S> Pattern for Flat<N, S>
where
    N: Fn(usize) -> usize + Send + Sync,
    S: Fn(usize, usize, &mut Step) + Send + Sync,
{
    fn steps(&self, me: usize) -> usize {
        (self.steps)(me)
    }

    fn emit(&self, group: &Group, me: usize, index: usize, frame: &Frame, round: &mut Round) {
        (self.step)(
            me,
            index,
            &mut Step {
                group,
                frame,
                round,
                me,
            },
        );
    }

    fn needs(&self, group: &Group, _: usize) -> Needs {
        Needs {
            window: Part::ALL.window(group),
            scratch: 0,
            undeclared: true,
        }
    }
}

struct Sequence(Vec<Stage>);

impl Pattern for Sequence {
    fn steps(&self, me: usize) -> usize {
        self.0
            .iter()
            .fold(0, |sum, stage| sum.saturating_add(stage.steps(me)))
    }

    fn emit(&self, _: &Group, me: usize, mut index: usize, frame: &Frame, round: &mut Round) {
        for stage in &self.0 {
            let steps = stage.steps(me);
            if index < steps {
                stage.emit(me, index, frame, round);
                // Earlier stages are complete, and a relay reads that from the gate.
                let recvs = round.gate.recvs().min(index as u32 + 1);
                round.gate = if index + 1 == steps {
                    Gate::FENCE
                } else {
                    Gate::new(round.gate.sends(), recvs)
                };
                return;
            }
            index -= steps;
        }
    }

    fn needs(&self, _: &Group, me: usize) -> Needs {
        let each = self.0.iter().map(|stage| stage.needs(me));
        each.fold(Needs::default(), Needs::then)
    }
}

/// A member's place in one of several parallel stages.
#[derive(Clone, Copy, PartialEq)]
struct Seat {
    stage: u32,
    member: u32,
}

impl Seat {
    const IDLE: Self = Self {
        stage: u32::MAX,
        member: 0,
    };
}

struct Parallel {
    stages: Vec<Stage>,
    seats: Vec<Seat>,
}

impl Parallel {
    fn seat(&self, me: usize) -> Option<(&Stage, usize)> {
        let seat = self.seats[me];
        Some((self.stages.get(seat.stage as usize)?, seat.member as usize))
    }
}

impl Pattern for Parallel {
    fn steps(&self, me: usize) -> usize {
        self.seat(me)
            .map_or(0, |(stage, member)| stage.steps(member))
    }

    fn emit(&self, _: &Group, me: usize, index: usize, frame: &Frame, round: &mut Round) {
        if let Some((stage, member)) = self.seat(me) {
            stage.emit(member, index, frame, round);
        }
    }

    fn needs(&self, _: &Group, me: usize) -> Needs {
        self.seat(me)
            .map(|(stage, member)| stage.needs(member))
            .unwrap_or_default()
    }
}
