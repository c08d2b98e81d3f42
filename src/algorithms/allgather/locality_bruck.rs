//! The locality-aware Bruck algorithm of Bienz et al., as in MPI Advance. Each node first shares
//! its blocks. Then for d = 1, l, l²…, local rank j > 0 sends all that its node holds to the node
//! jd before it, and each node shares what came. It is Bruck's algorithm among the nodes with
//! radix l, in which a rank sends one message across the network in a phase.
//!
//! ```text
//! node n:  [0   1    2    3]
//!               ▲    ▲    ▲
//!      from    n+d  n+2d n+3d
//! ```
//!
//! Rounds `1 + 2 ⌈log_l N⌉`, bytes `(p − 1) m`, scratch `0`. On uneven nodes the radix is their
//! mean size, and the members of a smaller node take several turns. A node shares by multicast
//! where it can, and otherwise by direct sends, and blocks go straight to their places.
//!
//! With `teams` a node's blocks first go to a few of its ranks, in one more round, and only those
//! share. On a large node that saves most of the l² deliveries.
//!
//! With `share=bruck` it is the authors' code: a node shares by Bruck's algorithm, and blocks are
//! rotated in 2 p m bytes of scratch so that no range wraps.

use std::ops::Range;

use crate::algorithm::{Algorithm, Args, Group, Info, Param, Part, Stage, Step};
use crate::algorithms::compose::split;
use crate::algorithms::{log2_ceil, powers};
use crate::schedule::SetId;
use crate::{Collective, Layout, ScheduleError};

pub(super) struct LocalityBruck;

impl Algorithm for LocalityBruck {
    fn info(&self) -> Info {
        Info::new(
            Collective::Allgather,
            "locality-bruck",
            "Bruck among the nodes, with each peer served by another local rank",
        )
        .with_param(
            Param::number("peers", 0, 0..=Layout::MAX_RANKS)
                .with_help("nodes that a node hears from in a phase; 0 is one less than its ranks")
                .with_trials(&["0", "1", "7"]),
        )
        .with_param(
            Param::choice("share", &["direct", "bruck"]).with_help(
                "how a node shares: at once, or by Bruck's algorithm, as the authors do",
            ),
        )
        .with_param(
            Param::number("teams", 0, 0..=Layout::MAX_RANKS)
                .with_help("with `direct`, ranks that first collect a node's blocks; 0 is none")
                .with_trials(&["0", "8"]),
        )
        .with_costs("1 + 2 ⌈log_l N⌉", "(p − 1) m", "0")
    }

    fn plan(&self, group: &Group, args: &Args) -> Result<Stage, ScheduleError> {
        let (group, ranges) = group.by_node()?;
        let (p, n) = (group.size(), ranges.len());
        let k = match args.number("peers") {
            0 => p.div_ceil(n).max(2),
            peers => peers + 1,
        };
        let nodes = ranges.into_iter().map(|members| {
            let set = group
                .subgroup(members.clone().map(|m| (m, m..m + 1)), 0)?
                .multicast();
            Ok(Node { members, set })
        });
        let nodes = nodes.collect::<Result<Vec<_>, ScheduleError>>()?;
        if args.choice("share") == "bruck" {
            return Ok(Rotated { group, nodes, k }.stage());
        }
        let teams = args.number("teams");
        let before = usize::from(teams > 0);
        let steps = before + 1 + 2 * powers(k, n).count();

        Ok(Stage::new(
            &group,
            move |_| steps,
            move |me, i, step| {
                let index = nodes.partition_point(|node| node.members.end <= me);
                let here = &nodes[index];
                let Some(i) = i.checked_sub(before) else {
                    return here.collect(me, teams, step);
                };
                if i == 0 {
                    return here.teams(teams).for_each(|team| {
                        here.share(me, team.start, Part::blocks(team.start, team.len()), step);
                    });
                }
                let first_block = |node| first_block(&nodes, node, p);
                let blocks = |node, count| {
                    Part::blocks(
                        first_block(node),
                        first_block(node + count) - first_block(node),
                    )
                };
                let d = k.pow((i as u32 - 1) / 2);
                for (j, hop) in (1..k).zip((d..n).step_by(d)) {
                    let count = d.min(n - hop);
                    if i.is_multiple_of(2) {
                        here.share(me, here.local(j), blocks(index + hop, count), step);
                    } else if here.local(j) == me {
                        step.send(nodes[(index + n - hop) % n].local(j), blocks(index, count));
                        step.recv(
                            nodes[(index + hop) % n].local(j),
                            blocks(index + hop, count),
                        );
                    }
                }
            },
        ))
    }
}

struct Node {
    members: Range<usize>,
    set: Option<SetId>,
}

impl Node {
    /// The member that takes turn `j`.
    fn local(&self, j: usize) -> usize {
        self.members.start + j % self.members.len()
    }

    /// Its members in so many teams, or with 0 each alone.
    fn teams(&self, count: usize) -> impl Iterator<Item = Range<usize>> {
        let size = self.members.len();
        let count = if count == 0 { size } else { count.min(size) };
        (0..count).map(move |index| match count == size {
            true => self.members.start + index..self.members.start + index + 1,
            false => split(self.members.clone(), count, index),
        })
    }

    /// The part that `me` plays in bringing its team's blocks to the first of the team.
    fn collect(&self, me: usize, teams: usize, step: &mut Step) {
        for team in self.teams(teams).filter(|team| team.contains(&me)) {
            match team.start {
                head if head == me => team.skip(1).for_each(|m| step.recv(m, Part::block(m))),
                head => step.send(head, Part::block(me)),
            }
        }
    }

    /// The part that `me` plays in taking `part` from `origin` to the rest of the node.
    fn share(&self, me: usize, origin: usize, part: Part, step: &mut Step) {
        match self.set {
            Some(set) => step.multicast(set, origin, part),
            None if me != origin => step.recv(origin, part),
            None => self
                .members
                .clone()
                .filter(|&m| m != me)
                .for_each(|m| step.send(m, part)),
        }
    }
}

/// The first block of `node`, counted on past the last node.
fn first_block(nodes: &[Node], node: usize, p: usize) -> usize {
    nodes[node % nodes.len()].members.start + node / nodes.len() * p
}

/// The first half of scratch has what the node holds, from its own first block on. In the second
/// a member collects what its node shares in a phase, from its own share on.
struct Rotated {
    group: Group,
    nodes: Vec<Node>,
    k: usize,
}

impl Rotated {
    fn stage(self) -> Stage {
        let (group, total) = (self.group.clone(), self.group.total_bytes());
        let phases = 1 + powers(self.k, self.nodes.len()).count();
        let this = std::sync::Arc::new(self);
        let counted = this.clone();
        let steps = move |me| phases * counted.locate(me).1 + 1;
        let stage = Stage::new(&group, steps, move |me, i, step| {
            let (index, steps) = this.locate(me);
            let (phase, i) = (i / steps, i % steps);
            match i.checked_sub(1) {
                Some(i) => this.share(me, index, phase, 1 << i, step),
                None if phase == 0 => {
                    step.copy(
                        Part::block(me),
                        Part::scratch(total..total + this.group.bytes(me)),
                    );
                }
                None => {
                    this.rotate(me, index, phase - 1, step);
                    if phase < phases {
                        this.cross(me, index, phase, step);
                    } else {
                        this.finish(me, index, step);
                    }
                }
            }
        });
        stage.with_scratch(move |_| 2 * total)
    }

    /// The node of `me`, and the steps of one of its phases.
    fn locate(&self, me: usize) -> (usize, usize) {
        let index = self.nodes.partition_point(|node| node.members.end <= me);
        (index, 1 + log2_ceil(self.nodes[index].members.len()))
    }

    /// The bytes of `count` nodes from node `index` on, or of all if they are fewer.
    fn bytes(&self, index: usize, count: usize) -> u64 {
        let first = self.nodes[index].members.start;
        let end = index + count.min(self.nodes.len());
        let blocks = first_block(&self.nodes, end, self.group.size()) - first;
        self.group.bytes_from(first, blocks)
    }

    /// Where local member `j`'s share of a phase starts, counted on past the last member.
    fn offset(&self, index: usize, phase: usize, j: usize) -> u64 {
        let members = &self.nodes[index].members;
        match phase.checked_sub(1) {
            _ if j > members.len() => {
                self.offset(index, phase, members.len())
                    + self.offset(index, phase, j - members.len())
            }
            None => self.group.bytes_from(members.start, j),
            Some(power) => {
                let turn = split(0..self.k, members.len(), j).start;
                self.bytes(index, turn * self.k.pow(power as u32))
            }
        }
    }

    fn cross(&self, me: usize, index: usize, phase: usize, step: &mut Step) {
        let (members, n) = (&self.nodes[index].members, self.nodes.len());
        let (j, d) = (me - members.start, self.k.pow(phase as u32 - 1));
        let base = self.group.total_bytes() - self.offset(index, phase, j);
        for turn in split(0..self.k, members.len(), j).take_while(|turn| turn * d < n) {
            let (hop, count) = (turn * d, d.min(n - turn * d));
            let held = Part::scratch(0..self.bytes(index, count));
            let [start, end] = [hop, hop + count].map(|nodes| base + self.bytes(index, nodes));
            let peer = |node: usize| {
                let members = &self.nodes[node % n].members;
                members.start + ((turn + 1) * members.len() - 1) / self.k
            };
            if turn == 0 {
                step.copy(held, Part::scratch(start..end));
            } else {
                step.send(peer(index + n - hop), held);
                step.recv(peer(index + hop), Part::scratch(start..end));
            }
        }
    }

    fn share(&self, me: usize, index: usize, phase: usize, hop: usize, step: &mut Step) {
        let members = &self.nodes[index].members;
        let (j, l) = (me - members.start, members.len());
        let base = self.group.total_bytes() - self.offset(index, phase, j);
        let at = |shares| base + self.offset(index, phase, j + shares);
        let shares = |first| Part::scratch(at(first)..at(first + hop.min(l - hop)));
        step.send(members.start + (j + l - hop) % l, shares(0));
        step.recv(members.start + (j + hop) % l, shares(hop));
    }

    fn rotate(&self, me: usize, index: usize, phase: usize, step: &mut Step) {
        let members = &self.nodes[index].members;
        let [own, all] = [me - members.start, members.len()].map(|j| self.offset(index, phase, j));
        let total = self.group.total_bytes();
        let wrap = total + all - own;
        step.copy(Part::scratch(total..wrap), Part::scratch(own..all));
        step.copy(Part::scratch(wrap..total + all), Part::scratch(0..own));
    }

    fn finish(&self, me: usize, index: usize, step: &mut Step) {
        let (first, p) = (self.nodes[index].members.start, self.group.size());
        for blocks in [first..me, me + 1..p, p..p + first] {
            let at = |block: usize| self.group.bytes_from(first, block - first);
            let held = Part::scratch(at(blocks.start)..at(blocks.end));
            step.copy(held, Part::blocks(blocks.start, blocks.len()));
        }
    }
}
