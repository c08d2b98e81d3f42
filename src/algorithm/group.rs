//! The ranks that run one stage, and their blocks.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::problem::Offsets;
use crate::schedule::SetId;
use crate::{Node, Problem, Rank, ScheduleError};

/// What the groups of one schedule collect while it is planned.
#[derive(Default)]
pub(crate) struct Collected {
    pub(crate) sets: Vec<Box<[Rank]>>,
    pub(crate) notes: Vec<String>,
    /// Whether an algorithm from outside this crate had a part.
    pub(crate) foreign: bool,
}

struct Context {
    problem: Problem,
    collected: Mutex<Collected>,
}

struct Members {
    context: Arc<Context>,
    size: usize,
    root: usize,
    /// Absent when member `m` is rank `m`.
    ranks: Option<Box<[Rank]>>,
    /// Positions in the stream: all blocks end to end, in the order of the outermost group.
    offsets: Offsets,
    /// The group that this is a sub-group of, and each member's number there.
    parent: Option<(Group, Box<[u32]>)>,
}

/// Members `0..size`, each with one block. The blocks lie end to end in member order.
///
/// At the top, members are the problem's ranks. In a [`subgroup`](Self::subgroup) a member may
/// stand for several, as a node's leader does. Clones share their tables.
#[derive(Clone)]
pub struct Group(Arc<Members>);

impl Group {
    pub(crate) fn world(problem: &Problem) -> Self {
        Self(Arc::new(Members {
            context: Arc::new(Context {
                problem: problem.clone(),
                collected: Mutex::default(),
            }),
            size: problem.ranks(),
            root: problem.root().index(),
            ranks: None,
            offsets: problem.offsets().clone(),
            parent: None,
        }))
    }

    /// The number of members, at least 1.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The member that a gather ends at.
    #[inline]
    pub fn root(&self) -> usize {
        self.0.root
    }

    /// The rank of `member`.
    #[inline]
    pub fn rank(&self, member: usize) -> Rank {
        self.0
            .ranks
            .as_ref()
            .map_or(Rank::new(member as u32), |ranks| ranks[member])
    }

    /// The node of `member`.
    pub fn node(&self, member: usize) -> Node {
        self.problem().layout().node_of(self.rank(member))
    }

    /// The size of `member`'s block.
    #[inline]
    pub fn bytes(&self, member: usize) -> u64 {
        self.position(member + 1) - self.position(member)
    }

    /// The size of all blocks before `member`'s, which may be `size` to count them all.
    #[inline]
    pub fn offset(&self, member: usize) -> u64 {
        self.position(member) - self.position(0)
    }

    /// The size of all blocks.
    #[inline]
    pub fn total_bytes(&self) -> u64 {
        self.offset(self.size())
    }

    /// Adds a remark, such as how many ranks were folded, to what the schedule says it ran.
    pub fn note(&self, remark: impl Into<String>) {
        // Sub-groups each add their own, and a few tell the story.
        const MOST: usize = 6;
        let (remark, notes) = (remark.into(), &mut self.collected().notes);
        if notes.len() < MOST && !notes.contains(&remark) {
            notes.push(remark);
        }
    }

    /// A smaller group. Each part gives a new member: the member of this group that acts for
    /// it, and the blocks that it has by then. Each range must begin where the last one ended.
    /// `root` is a position among the parts.
    pub fn subgroup(
        &self,
        parts: impl IntoIterator<Item = (usize, Range<usize>)>,
        root: usize,
    ) -> Result<Self, ScheduleError> {
        let parts: Vec<_> = parts.into_iter().collect();
        let size = self.size();
        let inside = parts
            .iter()
            .all(|(m, blocks)| *m < size && blocks.start <= blocks.end && blocks.end <= size);
        if root >= parts.len()
            || !inside
            || parts.windows(2).any(|two| two[0].1.end != two[1].1.start)
        {
            return Err(ScheduleError::malformed(
                "a sub-group needs a root, members of its parent, and adjacent ranges of blocks",
            ));
        }
        let sizes = parts
            .iter()
            .map(|(_, blocks)| self.position(blocks.end) - self.position(blocks.start));
        Ok(Self(Arc::new(Members {
            context: self.0.context.clone(),
            size: parts.len(),
            root,
            ranks: Some(parts.iter().map(|&(member, _)| self.rank(member)).collect()),
            offsets: Offsets::packed(self.position(parts[0].1.start), sizes),
            parent: Some((
                self.clone(),
                parts.iter().map(|&(member, _)| member as u32).collect(),
            )),
        })))
    }

    /// The same members in another order: new member `m` is this group's `order[m]`. Blocks are
    /// then gathered in that order, and one reorder at the end puts them in the caller's.
    ///
    /// A sub-group cannot change the order of its parent's blocks, so there only the order
    /// that it already has applies.
    pub fn reordered(&self, order: &[usize]) -> Result<Self, ScheduleError> {
        if order.iter().copied().eq(0..self.size()) {
            return Ok(self.clone());
        }
        if self.0.parent.is_some() {
            return Err(ScheduleError::not_applicable(
                "a stage cannot regroup its ranks: choose a flat algorithm for it",
            ));
        }
        let mut sorted = order.to_vec();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..self.size()) {
            return Err(ScheduleError::malformed(
                "an order must name each member once",
            ));
        }
        Ok(Self(Arc::new(Members {
            context: self.0.context.clone(),
            size: self.size(),
            root: order
                .iter()
                .position(|&member| member == self.root())
                .unwrap_or(0),
            ranks: Some(order.iter().map(|&member| self.rank(member)).collect()),
            offsets: Offsets::packed(0, order.iter().map(|&member| self.bytes(member))),
            parent: None,
        })))
    }

    /// The group [`reordered`](Self::reordered) so that each node's members are adjacent, and
    /// their range on each node. Nodes come in the order of their first members.
    pub fn by_node(&self) -> Result<(Self, Vec<Range<usize>>), ScheduleError> {
        let (order, nodes) = self.order_by(0..1);
        Ok((self.reordered(&order)?, nodes))
    }

    /// The part of the machine that holds `member`. Tier 0 is its node, and the layout's levels
    /// follow.
    pub(crate) fn part(&self, tier: usize, member: usize) -> usize {
        let (layout, rank) = (self.problem().layout(), self.rank(member));
        match tier {
            0 => layout.node_index(rank),
            _ => layout.part_of(tier - 1, rank),
        }
    }

    /// The outermost tier that divides `members`, if any does.
    pub(crate) fn dividing_tier(&self, members: Range<usize>) -> Option<usize> {
        (0..=self.problem().layout().levels()).find(|&tier| {
            let first = self.part(tier, members.start);
            members.clone().any(|m| self.part(tier, m) != first)
        })
    }

    /// An order in which the members of each part of these tiers are adjacent, and the range of
    /// that for each part of the outermost. Parts come in the order of their first members.
    pub(crate) fn order_by(&self, tiers: Range<usize>) -> (Vec<usize>, Vec<Range<usize>>) {
        let (mut order, mut key): (Vec<usize>, Vec<usize>) = ((0..self.size()).collect(), vec![]);
        for tier in tiers.rev() {
            let mut first = rustc_hash::FxHashMap::default();
            key = (0..self.size())
                .map(|m| *first.entry(self.part(tier, m)).or_insert(m))
                .collect();
            order.sort_by_key(|&member| key[member]);
        }
        let parts = order
            .chunk_by(|&a, &b| key[a] == key[b])
            .scan(0, |end, part| {
                *end += part.len();
                Some(*end - part.len()..*end)
            });
        let parts = parts.collect();
        (order, parts)
    }

    /// The set for [`Step::multicast`](super::Step::multicast), if the backend can reach exactly
    /// these members: all on one node, or one on each of several nodes.
    pub fn multicast(&self) -> Option<SetId> {
        let offered = self.problem().capabilities();
        let mut nodes: Vec<Node> = (0..self.size()).map(|member| self.node(member)).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let reached = match nodes.len() {
            1 => offered.node_multicast() && self.size() > 1,
            count => count == self.size() && offered.network_multicast().reaches(&nodes),
        };
        reached.then(|| {
            let sets = &mut self.collected().sets;
            sets.push((0..self.size()).map(|member| self.rank(member)).collect());
            SetId(sets.len() as u32 - 1)
        })
    }

    #[inline]
    pub(crate) fn problem(&self) -> &Problem {
        &self.0.context.problem
    }

    /// The size of `count` blocks from `first` on, going on at block 0 after the last.
    #[inline]
    pub(crate) fn bytes_from(&self, first: usize, count: usize) -> u64 {
        let first = self.wrap(first);
        let wrapped = (first + count).saturating_sub(self.size());
        self.offset(first + count - wrapped) - self.offset(first) + self.offset(wrapped)
    }

    pub(crate) fn largest_block(&self) -> u64 {
        match self.0.offsets {
            Offsets::Uniform { bytes, .. } => bytes,
            Offsets::Table(_) => (0..self.size()).map(|m| self.bytes(m)).max().unwrap_or(0),
        }
    }

    /// The member whose block holds the byte at `offset`, which is below the total.
    #[inline]
    pub(crate) fn member_at(&self, offset: u64) -> usize {
        self.0.offsets.block_at(self.position(0) + offset)
    }

    /// Where `member`'s block starts in the stream.
    #[inline]
    pub(crate) fn position(&self, member: usize) -> u64 {
        self.0.offsets.start(member)
    }

    /// Any index, taken modulo the size. Nearly all are below twice the size, and a division
    /// would cost as much as the rest of a step.
    #[inline]
    pub(crate) fn wrap(&self, index: usize) -> usize {
        let size = self.size();
        let once = index.min(index.wrapping_sub(size));
        if once < size { once } else { once % size }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether both were made while planning one schedule.
    pub(crate) fn has_the_origin_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.context, &other.0.context)
    }

    pub(crate) fn is_in_rank_order(&self) -> bool {
        self.0.ranks.is_none()
    }

    pub(crate) fn parent(&self) -> Option<(&Self, &[u32])> {
        self.0
            .parent
            .as_ref()
            .map(|(parent, members)| (parent, &**members))
    }

    pub(crate) fn collected(&self) -> MutexGuard<'_, Collected> {
        self.0
            .context
            .collected
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
