//! Two ways for the stages of a hierarchical algorithm to run at the same time.
//!
//! Both work with any algorithm among the leaders, because they learn what its steps touch by
//! replaying them.

use std::ops::Range;

use super::stage::{Needs, Pattern};
use super::{Group, Part, Stage, Step};
use crate::ScheduleError;
use crate::schedule::{Buffer, Frame, Gate, Round, SetId, Span};

impl Stage {
    /// `intra`, then `inter` on a sub-group of leaders, with no fence between them: a leader
    /// waits for `intra` only before a step that touches its own block.
    pub(crate) fn overlapped(intra: Self, inter: Self) -> Result<Self, ScheduleError> {
        let group = intra.group().clone();
        let mut own = vec![Span::new(Buffer::Output, 0, 0); group.size()];
        let leaders = inter.group();
        for (leader, &member) in members_in_parent(leaders)?.iter().enumerate() {
            own[member as usize] = Span::new(
                Buffer::Output,
                leaders.position(leader),
                leaders.bytes(leader),
            );
        }
        let inter = Self::parallel(&group, [inter])?;
        Ok(Self::from_pattern(&group, Overlapped { intra, inter, own }))
    }

    /// Runs `inter` on a sub-group of leaders, each of which passes on to its team, in the next
    /// step, whatever it has just received. A team is rooted at its leader.
    pub(crate) fn relayed(inter: Self, teams: &[Group]) -> Result<Self, ScheduleError> {
        let group = inter.group().parent().ok_or_else(not_a_subgroup)?.0.clone();
        let inter = Self::parallel(&group, [inter])?;
        let mut team_of = vec![u32::MAX; group.size()];
        let mut seats = Vec::with_capacity(teams.len());
        for team in teams {
            let members = members_in_parent(team)?;
            members
                .iter()
                .for_each(|&member| team_of[member as usize] = seats.len() as u32);
            let first = members[0] as usize;
            seats.push(Team {
                members: first..first + members.len(),
                leader: first + team.root(),
                steps: inter.steps(first + team.root()),
                set: team.multicast(),
            });
        }
        if seats.iter().any(|team| team.set.is_none()) {
            group.note("multicast in nodes emulated by a send to each rank");
        }
        Ok(Self::from_pattern(
            &group,
            Relayed {
                inter,
                teams: seats,
                team_of,
            },
        ))
    }

    /// Appends step `index` of `me`, with output spans standing for positions in the stream, and
    /// returns its gate. The caller takes the operations off again.
    fn replay(&self, me: usize, index: usize, round: &mut Round) -> Gate {
        let outer = std::mem::replace(&mut round.gate, Gate::FENCE);
        self.emit(me, index, &Frame::STREAM, round);
        std::mem::replace(&mut round.gate, outer)
    }
}

fn not_a_subgroup() -> ScheduleError {
    ScheduleError::malformed("overlapped stages must be planned for sub-groups")
}

fn members_in_parent(group: &Group) -> Result<&[u32], ScheduleError> {
    Ok(group.parent().ok_or_else(not_a_subgroup)?.1)
}

struct Overlapped {
    intra: Stage,
    inter: Stage,
    /// The part of the stream that `intra` brings to each leader.
    own: Vec<Span>,
}

impl Overlapped {
    fn touches_own(&self, me: usize, index: usize, round: &mut Round) -> bool {
        let start = round.ops.len();
        self.inter.replay(me, index, round);
        let mut spans = round
            .ops
            .drain(start..)
            .flat_map(|op| [op.reads(), op.writes()])
            .flatten();
        spans.any(|span| span.overlaps(self.own[me]))
    }
}

impl Pattern for Overlapped {
    fn steps(&self, me: usize) -> usize {
        self.intra.steps(me).saturating_add(self.inter.steps(me))
    }

    fn emit(&self, _: &Group, me: usize, index: usize, frame: &Frame, round: &mut Round) {
        let intra_steps = self.intra.steps(me);
        if index < intra_steps {
            self.intra.emit(me, index, frame, round);
        } else {
            let frame = frame.beyond(self.intra.needs(me).scratch);
            self.inter.emit(me, index - intra_steps, &frame, round);
        }
        let Some(next) = (index + 1)
            .checked_sub(intra_steps)
            .filter(|&next| next < self.inter.steps(me))
        else {
            return;
        };
        if next == 0 {
            round.gate = Gate::new(1, 1);
        }
        if self.touches_own(me, next, round) {
            let (gate, inter_rounds) = (round.gate, next as u32);
            round.gate = Gate::new(
                gate.sends().min(inter_rounds),
                gate.recvs().min(inter_rounds),
            );
        }
    }

    fn needs(&self, _: &Group, me: usize) -> Needs {
        let (intra, inter) = (self.intra.needs(me), self.inter.needs(me));
        Needs {
            scratch: intra.scratch.saturating_add(inter.scratch),
            ..intra.then(inter)
        }
    }
}

struct Team {
    members: Range<usize>,
    leader: usize,
    /// The leader's steps among the leaders.
    steps: usize,
    set: Option<SetId>,
}

impl Team {
    fn share(&self, part: Part, step: &mut Step) {
        match self.set {
            Some(set) => step.multicast(set, self.leader, part),
            None if step.me != self.leader => step.recv(self.leader, part),
            None => self
                .members
                .clone()
                .filter(|&member| member != self.leader)
                .for_each(|member| step.send(member, part)),
        }
    }
}

struct Relayed {
    inter: Stage,
    teams: Vec<Team>,
    /// Out of range for a leader that is alone.
    team_of: Vec<u32>,
}

impl Relayed {
    /// How many of the leader's steps are sure to have their receives complete when step `index`
    /// opens.
    fn arrived(&self, team: &Team, index: usize, round: &mut Round) -> usize {
        if index == 0 || index == team.steps {
            return index;
        }
        let start = round.ops.len();
        let gate = self.inter.replay(team.leader, index - 1, round);
        round.ops.truncate(start);
        index.saturating_sub(gate.recvs() as usize)
    }
}

impl Pattern for Relayed {
    fn steps(&self, me: usize) -> usize {
        match self.teams.get(self.team_of[me] as usize) {
            Some(team) => team.steps.saturating_add(1),
            None => self.inter.steps(me),
        }
    }

    fn emit(&self, group: &Group, me: usize, index: usize, frame: &Frame, round: &mut Round) {
        let team = self.teams.get(self.team_of[me] as usize);
        let own_steps = match team {
            Some(team) => team.steps * usize::from(me == team.leader),
            None => self.inter.steps(me),
        };
        if index < own_steps {
            self.inter.emit(me, index, frame, round);
            if index + 1 == own_steps {
                round.gate = Gate::FENCE;
            }
        }
        let Some(team) = team else {
            return;
        };
        let step = &mut Step {
            group,
            frame,
            round,
            me,
        };
        if index == 0 {
            return team.share(Part::blocks(team.members.start, team.members.len()), step);
        }
        let fresh =
            self.arrived(team, index - 1, step.round)..self.arrived(team, index, step.round);
        let start = step.round.ops.len();
        for earlier in fresh {
            self.inter.replay(team.leader, earlier, step.round);
        }
        let replayed = start..step.round.ops.len();
        for at in replayed.clone() {
            let written = step.round.ops[at].writes();
            if let Some(span) = written.filter(|span| span.buffer() == Buffer::Output) {
                let base = group.position(0);
                team.share(Part::bytes(span.offset() - base..span.end() - base), step);
            }
        }
        step.round.ops.drain(replayed);
    }

    fn needs(&self, group: &Group, me: usize) -> Needs {
        Needs {
            window: Part::ALL.window(group),
            undeclared: true,
            ..self.inter.needs(me)
        }
    }
}
