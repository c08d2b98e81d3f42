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
    /// step, whatever it has just received. A team is rooted at its leader, and the teams and the
    /// leaders without one lie end to end, in order. With `joins`, receives that follow each other
    /// in the stream are passed on as one.
    pub(crate) fn relayed(
        inter: Self,
        teams: &[Group],
        joins: bool,
    ) -> Result<Self, ScheduleError> {
        let group = inter.group().parent().ok_or_else(not_a_subgroup)?.0.clone();
        let alone = |(seat, &leader): (usize, &u32)| Team {
            members: leader as usize..leader as usize + 1,
            leader: leader as usize,
            steps: inter.steps(seat),
            set: None,
        };
        let leaders = members_in_parent(inter.group())?.iter().enumerate();
        let mut seats: Vec<Team> = leaders.map(alone).collect();
        for team in teams {
            let first = members_in_parent(team)?[0] as usize;
            let seat = seats.partition_point(|it| it.leader < first);
            seats[seat].members = first..first + team.size();
            seats[seat].set = team.multicast();
            if seats[seat].set.is_none() {
                group.note("multicast in nodes emulated by a send to each rank");
            }
        }
        let members = |(seat, team): (u32, &Team)| std::iter::repeat_n(seat, team.members.len());
        let team_of = (0..).zip(&seats).flat_map(members).collect();
        Ok(Self::from_pattern(
            &group,
            Relayed {
                inter,
                teams: seats,
                team_of,
                joins,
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
    /// The leader's, among the leaders.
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
    /// One for each member of `inter`.
    teams: Vec<Team>,
    team_of: Vec<u32>,
    joins: bool,
}

impl Relayed {
    fn team(&self, me: usize) -> (usize, &Team) {
        let seat = self.team_of[me] as usize;
        (seat, &self.teams[seat])
    }

    /// How many steps of the leader in `seat` are sure to have their receives complete when step
    /// `index` opens.
    fn arrived(&self, seat: usize, index: usize, round: &mut Round) -> usize {
        if index == 0 || index == self.teams[seat].steps {
            return index;
        }
        let start = round.ops.len();
        let gate = self.inter.replay(seat, index - 1, round);
        round.ops.truncate(start);
        index.saturating_sub(gate.recvs() as usize)
    }
}

impl Pattern for Relayed {
    fn steps(&self, me: usize) -> usize {
        let (_, team) = self.team(me);
        team.steps.saturating_add((team.members.len() > 1).into())
    }

    fn emit(&self, group: &Group, me: usize, index: usize, frame: &Frame, round: &mut Round) {
        let (seat, team) = self.team(me);
        if me == team.leader && index < team.steps {
            self.inter.emit(seat, index, frame, round);
            if index + 1 == team.steps {
                round.gate = Gate::FENCE;
            }
        }
        if team.members.len() == 1 {
            return;
        }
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
            self.arrived(seat, index - 1, step.round)..self.arrived(seat, index, step.round);
        let start = step.round.ops.len();
        for earlier in fresh {
            self.inter.replay(seat, earlier, step.round);
        }
        let replayed = start..step.round.ops.len();
        let pass_on = |bytes: Range<u64>, step: &mut Step| {
            if !bytes.is_empty() {
                team.share(Part::bytes(bytes), step);
            }
        };
        let (base, mut held) = (group.position(0), 0..0);
        for at in replayed.clone() {
            let written = step.round.ops[at].writes();
            if let Some(span) = written.filter(|span| span.buffer() == Buffer::Output) {
                let next = span.offset() - base..span.end() - base;
                if self.joins && held.end == next.start {
                    held.end = next.end;
                } else {
                    pass_on(std::mem::replace(&mut held, next), step);
                }
            }
        }
        pass_on(held, step);
        step.round.ops.drain(replayed);
    }

    fn needs(&self, group: &Group, me: usize) -> Needs {
        let (seat, team) = self.team(me);
        Needs {
            window: Part::ALL.window(group),
            scratch: if me == team.leader {
                self.inter.needs(seat).scratch
            } else {
                0
            },
            undeclared: true,
        }
    }
}
