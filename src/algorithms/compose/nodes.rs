//! The two levels of a hierarchical algorithm: teams within nodes, and their leaders. A team's
//! stage may be hierarchical again, and then divides the team at the layout's next level.

use std::ops::Range;

use super::broadcast;
use crate::ScheduleError;
use crate::algorithm::{Args, Group, Stage};

type Planned = Result<Stage, ScheduleError>;

/// Part `index` of `range` cut into `parts` whose lengths differ by at most one.
pub(crate) fn split(range: Range<usize>, parts: usize, index: usize) -> Range<usize> {
    let cut = |i: usize| range.start + (i as u64 * range.len() as u64 / parts as u64) as usize;
    cut(index)..cut(index + 1)
}

/// A group in node order, cut into teams. The root leads its own team.
pub(crate) struct Nodes {
    group: Group,
    /// The teams of more than one member, each rooted at its leader.
    teams: Vec<Group>,
    leaders: Group,
    /// How many times a team's gather divides it further, and so its broadcast too.
    depth: usize,
    joins: bool,
}

impl Nodes {
    /// Makes `teams_per_node` teams on each node, or fewer on a node with fewer members.
    pub(crate) fn new(group: &Group, teams_per_node: usize) -> Result<Self, ScheduleError> {
        let (group, nodes) = group.by_node()?;
        Self::of_parts(group, nodes, teams_per_node, 0)
    }

    /// The teams of `hierarchical`. As a stage inside one node it takes for nodes the parts of the
    /// outermost level that divides its members.
    pub(crate) fn nested(group: &Group, args: &Args) -> Result<Self, ScheduleError> {
        let levels = group.problem().layout().levels();
        let depth = args.nesting("intra").min(levels);
        let dividing = group
            .parent()
            .and_then(|_| group.dividing_tier(0..group.size()));
        let tier = dividing.unwrap_or(0);
        // A stage cannot regroup, so the order must suit the stages below already.
        let (order, parts) = group.order_by(tier..1 + if depth > 0 { levels } else { tier });
        Self::of_parts(
            group.reordered(&order)?,
            parts,
            args.number("leaders"),
            depth,
        )
    }

    fn of_parts(
        group: Group,
        nodes: Vec<Range<usize>>,
        teams_per_node: usize,
        depth: usize,
    ) -> Result<Self, ScheduleError> {
        let root = group.root();
        let parts: Vec<(usize, Range<usize>)> = nodes
            .into_iter()
            .flat_map(|node| {
                let count = teams_per_node.min(node.len());
                (0..count).map(move |i| split(node.clone(), count, i))
            })
            .map(|team| {
                (
                    if team.contains(&root) {
                        root
                    } else {
                        team.start
                    },
                    team,
                )
            })
            .collect();
        let teams = parts
            .iter()
            .filter(|(_, team)| team.len() > 1)
            .map(|(leader, team)| {
                group.subgroup(team.clone().map(|m| (m, m..m + 1)), leader - team.start)
            })
            .collect::<Result<_, _>>()?;
        let root_team = parts.partition_point(|(_, team)| team.end <= root);
        let leaders = group.subgroup(parts, root_team)?;
        Ok(Self {
            group,
            teams,
            leaders,
            depth,
            joins: false,
        })
    }

    /// With `overlap`, has leaders pass on the adjacent blocks of a step as one message.
    pub(crate) fn joining(self, joins: bool) -> Self {
        Self { joins, ..self }
    }

    /// One member for each team, whose block is all of the team's.
    pub(crate) fn leaders(&self) -> &Group {
        &self.leaders
    }

    /// The gather `intra` in each team, then the gather `inter` among the leaders.
    pub(crate) fn gather(
        &self,
        intra: impl Fn(&Group) -> Planned,
        inter: Stage,
        overlap: bool,
    ) -> Planned {
        let intra = self.in_each_team(intra)?;
        if overlap {
            return Stage::overlapped(intra, inter);
        }
        Stage::sequence(&self.group, [intra, Stage::parallel(&self.group, [inter])?])
    }

    /// The gather `intra` in each team, the allgather `inter` among the leaders, and a broadcast
    /// in each team, down the levels that its gather came up.
    pub(crate) fn allgather(
        &self,
        intra: impl Fn(&Group) -> Planned,
        inter: Stage,
        overlap: bool,
    ) -> Planned {
        let intra = self.in_each_team(intra)?;
        if overlap {
            return Stage::sequence(
                &self.group,
                [intra, Stage::relayed(inter, &self.teams, self.joins)?],
            );
        }
        let mut stages = vec![intra, Stage::parallel(&self.group, [inter])?];
        let with_leader = |team: &Group| {
            let first = team.parent().map_or(0, |(_, members)| members[0] as usize);
            (first + team.root(), first..first + team.size())
        };
        let mut teams: Vec<_> = self.teams.iter().map(with_leader).collect();
        for left in (0..=self.depth).rev() {
            let (mut shares, mut below) = (Vec::new(), Vec::new());
            for (leader, team) in teams {
                let tier = self.group.dividing_tier(team.clone()).filter(|_| left > 0);
                let part = |&member: &usize| tier.map_or(member, |it| self.group.part(it, member));
                let (members, mut heads): (Vec<usize>, _) = (team.collect(), Vec::new());
                for part in members.chunk_by(|a, b| part(a) == part(b)) {
                    let part = part[0]..part[0] + part.len();
                    let head = if part.contains(&leader) {
                        leader
                    } else {
                        part.start
                    };
                    heads.push(head);
                    below.extend((part.len() > 1).then_some((head, part)));
                }
                shares.push(self.share(leader, &heads)?);
            }
            stages.push(Stage::parallel(&self.group, shares)?);
            teams = below;
        }
        Stage::sequence(&self.group, stages)
    }

    /// A broadcast of all blocks from `leader` to the rest of `members`, which ascend.
    fn share(&self, leader: usize, members: &[usize]) -> Planned {
        let from = |is_past: bool| if is_past { self.group.size() } else { 0 };
        let parts = members
            .iter()
            .map(|&m| (m, from(m > leader)..from(m >= leader)));
        let root = members.partition_point(|&member| member < leader);
        let group = self.group.subgroup(parts, root)?;
        Ok(broadcast::multicast_or_tree(&group, "in nodes"))
    }

    fn in_each_team(&self, plan: impl Fn(&Group) -> Planned) -> Planned {
        let stages = self.teams.iter().map(plan).collect::<Result<Vec<_>, _>>()?;
        Stage::parallel(&self.group, stages)
    }
}
