//! The gathers that `auto` considers, and their times.

use super::steps::{levels, most};
use super::{Candidate, Job};

/// Fitted: what `linear` is granted. Where the root's link is the limit every gather is estimated
/// much alike, and it alone makes no other traffic.
const SIMPLICITY: f64 = 0.97;
/// Fitted: the blocks that enter a node for each of its ranks, when a tree ignores the nodes.
const FORWARDED: f64 = 1.3;

/// The ranks or the leaders that a gather is among.
#[derive(Clone, Copy)]
pub(super) struct Members {
    pub(super) count: usize,
    /// The block of each.
    pub(super) bytes: f64,
    /// How many in a row share a node.
    pub(super) together: usize,
    /// If they are dealt to the nodes in turn, how far apart two on a node are.
    period: Option<usize>,
}

impl Members {
    /// Whether the first shares a node with the one `hop` after it.
    fn is_near(self, hop: usize) -> bool {
        hop < self.together || self.period.is_some_and(|period| hop.is_multiple_of(period))
    }
}

impl Job {
    pub(super) fn gathers(&self) -> Vec<Candidate> {
        let ranks = Members {
            count: self.ranks,
            bytes: self.block,
            together: if self.adjacent { self.each } else { 1 },
            period: (!self.adjacent).then_some(self.nodes),
        };
        // One message in so many happens to stay in its node.
        let strangers = (self.each - ranks.together) as f64 * (1.0 - 1.0 / self.nodes as f64);
        let crowding = FORWARDED * strangers * self.remote(self.block, 2.0).of_receiver;
        // Some subtree lies across two nodes, neither of them the root's.
        let straddling = match ranks.together > 1 && self.nodes > 2 {
            true => 2.0 * self.remote(self.block, 1.0).one_way(),
            false => 0.0,
        };
        let graded =
            |lag, growth| self.graded(ranks, (lag, growth), true).max(straddling) + crowding;
        let mut all = vec![
            ("linear:window=0", self.linear() * SIMPLICITY),
            ("tree", self.tree(ranks, 4) + crowding),
            ("tree:radix=8", self.tree(ranks, 8) + crowding),
            ("tree:radix=16", self.tree(ranks, 16) + crowding),
            ("graded-tree:lag=4", graded(4, 1)),
            ("graded-tree:lag=8", graded(8, 1)),
            ("graded-tree:lag=16", graded(16, 1)),
            ("graded-tree:lag=8,growth=2", graded(8, 2)),
        ];
        if self.each == 1 || self.nodes == 1 {
            return all;
        }
        let inter = |lag, leaders: usize| {
            self.graded(self.leaders(leaders), (lag, 1), true) + self.regroup(1)
        };
        let node = Members {
            count: self.each,
            together: self.each,
            ..ranks
        };
        let half = self
            .local(self.block)
            .incast((self.each.div_ceil(2) - 1) as f64);
        let (linear, graded) = (self.to_leaders(), self.graded(node, (4, 1), true));
        all.extend([
            (
                "hierarchical:inter=graded-tree,inter.lag=4",
                linear + inter(4, 1),
            ),
            (
                "hierarchical:inter=graded-tree,inter.lag=8",
                linear + inter(8, 1),
            ),
            (
                "hierarchical:inter=graded-tree,inter.lag=16",
                linear + inter(16, 1),
            ),
            (
                "hierarchical:inter=graded-tree,inter.lag=4,leaders=2",
                half + inter(4, 2),
            ),
            (
                "hierarchical:intra=graded-tree,intra.lag=4,inter=graded-tree,inter.lag=4",
                graded + inter(4, 1),
            ),
        ]);
        all
    }

    /// So many leaders on each node.
    pub(super) fn leaders(&self, together: usize) -> Members {
        Members {
            count: self.nodes * together,
            bytes: self.block * self.each as f64 / together as f64,
            together,
            period: None,
        }
    }

    fn linear(&self) -> f64 {
        let (local, remote) = (self.local(self.block), self.remote(self.block, 2.0));
        let (near, far) = ((self.each - 1) as f64, (self.ranks - self.each) as f64);
        let cpu = local.send + local.flight + near * local.recv + far * remote.recv;
        most([local.incast(near), remote.incast(far), cpu])
    }

    pub(super) fn tree(&self, members: Members, radix: usize) -> f64 {
        let level = |(stride, blocks, peers): (usize, f64, f64)| {
            let (bytes, sharing) = (blocks * members.bytes, members.together.div_ceil(stride));
            let distance = (stride * radix / members.together) as f64;
            let (local, remote) = (self.local(bytes), self.remote(bytes, distance));
            let near = (1..=peers as usize).filter(|peer| members.is_near(peer * stride));
            let near = near.count() as f64;
            let cpu = near * local.recv + (peers - near) * remote.recv;
            let memory = (sharing - 1) as f64 * local.of_receiver;
            most([local.incast(near), remote.incast(peers - near), cpu, memory])
        };
        let scratch = match members.count > radix {
            true => self.first_touch(members.bytes * (members.count / radix) as f64),
            false => 0.0,
        };
        levels(members.count, radix).map(level).sum::<f64>() + scratch
    }

    /// Follows the root's link and CPU through its children, of which there are about `√(2 p)`.
    fn graded(&self, members: Members, shape: (usize, usize), is_whole: bool) -> f64 {
        let (
            Members {
                count,
                bytes,
                together,
                ..
            },
            (lag, growth),
        ) = (members, shape);
        // A subtree begins anywhere in a node.
        let left = if is_whole && together < count {
            together.div_ceil(2)
        } else {
            together
        };
        let (mut hop, mut child, mut cpu, mut link) = (1, 0_usize, 0.0_f64, 0.0_f64);
        let (mut timed, mut ready) = (1, 0.0);
        while hop < count {
            let size = (1 + growth * child.saturating_sub(lag)).min(count - hop);
            // Subtrees of much the same size are ready at much the same time.
            if size * 4 > timed * 5 || size < timed {
                let subtree = Members {
                    count: size,
                    together: left,
                    ..members
                };
                (timed, ready) = (size, self.graded(subtree, shape, false));
            }
            let message = match members.is_near(hop) {
                true => self.local(size as f64 * bytes),
                false => self.remote(
                    size as f64 * bytes,
                    (hop / together).max(1 + usize::from(is_whole)) as f64,
                ),
            };
            let mut arrival = ready + message.send + message.flight;
            if !members.is_near(hop) {
                link = link.max(arrival) + message.of_receiver;
                arrival = link.max(arrival + message.alone);
            } else {
                arrival += message.alone;
            }
            cpu = cpu.max(arrival) + message.recv;
            (hop, child) = (hop + size, child + 1);
        }
        // Inside a node, a block that is forwarded crosses the memory twice.
        let crossings = (count - 1) + count.saturating_sub(lag + 2);
        match together >= count {
            true => cpu.max(crossings as f64 * self.local(bytes).of_receiver),
            false => cpu,
        }
    }
}
