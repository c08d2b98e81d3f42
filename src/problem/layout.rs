//! Which node each rank is on, and where in it.

use std::fmt;
use std::sync::Arc;

use super::ProblemError;

/// One process of a collective, numbered from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(u32);

/// One host of a machine. Ranks on the same node share memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(u32);

macro_rules! numbered {
    ($name:ident) => {
        impl $name {
            /// The one with this number.
            #[inline]
            pub const fn new(number: u32) -> Self {
                Self(number)
            }

            /// Its number.
            #[inline]
            pub const fn get(self) -> u32 {
                self.0
            }

            /// Its number, for indexing.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<u32> for $name {
            fn from(number: u32) -> Self {
                Self(number)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}
numbered!(Rank);
numbered!(Node);

/// The node of every rank. Nodes may hold different numbers of ranks, in any order.
///
/// A node may be divided by nested [levels](Self::with_level), such as sockets and then NUMA
/// domains or GPUs. Clones share their tables.
///
/// ```
/// use gatherkit::{Layout, Node, Rank};
///
/// let layout = Layout::from_nodes([0, 7, 7, 0].map(Node::new))?;
/// assert_eq!(layout.nodes(), [Node::new(0), Node::new(7)]);
/// assert_eq!(layout.ranks_on(1), [Rank::new(1), Rank::new(2)]);
/// # Ok::<(), gatherkit::ProblemError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    tables: Arc<Tables>,
    /// From the outermost level in: each rank's part, numbered across all nodes in their order.
    levels: Arc<[Arc<[u32]>]>,
    hosts: Hosts,
}

/// Layouts are equal if they put ranks on the same nodes, whatever those are called.
#[derive(Clone, Debug, Default)]
struct Hosts(Arc<[String]>);

impl PartialEq for Hosts {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Hosts {}

#[derive(Debug, PartialEq, Eq)]
struct Tables {
    /// For each rank, its node's position in `nodes`.
    node_index: Vec<u32>,
    nodes: Vec<Node>,
    by_node: Vec<Rank>,
    /// Where each node's ranks start in `by_node`, and the end.
    starts: Vec<u32>,
}

impl Layout {
    /// The most ranks that a layout can hold.
    pub const MAX_RANKS: usize = 1 << 22;

    /// Consecutive ranks fill one node after another.
    pub fn block(nodes: usize, ranks_per_node: usize) -> Result<Self, ProblemError> {
        let ranks = rank_count(nodes, ranks_per_node)?;
        Self::from_nodes((0..ranks).map(|rank| Node((rank / ranks_per_node) as u32)))
    }

    /// Rank `r` is on node `r mod nodes`.
    pub fn round_robin(nodes: usize, ranks_per_node: usize) -> Result<Self, ProblemError> {
        let ranks = rank_count(nodes, ranks_per_node)?;
        Self::from_nodes((0..ranks).map(|rank| Node((rank % nodes) as u32)))
    }

    /// The node of rank 0, of rank 1, and so on. Node numbers may have gaps.
    pub fn from_nodes(nodes: impl IntoIterator<Item = Node>) -> Result<Self, ProblemError> {
        let node_of: Vec<Node> = nodes.into_iter().take(Self::MAX_RANKS + 1).collect();
        rank_count(1, node_of.len())?;
        let mut by_node: Vec<Rank> = (0..node_of.len() as u32).map(Rank).collect();
        by_node.sort_by_key(|rank| node_of[rank.index()]);

        let mut node_index = vec![0; node_of.len()];
        let (mut nodes, mut starts) = (Vec::new(), Vec::new());
        for (position, rank) in by_node.iter().enumerate() {
            let node = node_of[rank.index()];
            if nodes.last() != Some(&node) {
                nodes.push(node);
                starts.push(position as u32);
            }
            node_index[rank.index()] = nodes.len() as u32 - 1;
        }
        starts.push(by_node.len() as u32);
        let tables = Arc::new(Tables {
            node_index,
            nodes,
            by_node,
            starts,
        });
        let levels = Arc::default();
        Ok(Self {
            tables,
            levels,
            hosts: Hosts::default(),
        })
    }

    /// Names node 0, node 1 and so on. No schedule depends on the names, but a simulated machine
    /// that knows them puts the job on those hosts.
    #[must_use]
    pub fn with_hosts(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let hosts = Hosts(names.into_iter().map(Into::into).collect());
        Self { hosts, ..self }
    }

    /// The name of each node, by its number. Empty unless they were [given](Self::with_hosts).
    pub fn hosts(&self) -> &[String] {
        &self.hosts.0
    }

    /// Adds a level inside the innermost so far, from a label for each rank. Ranks share a part if
    /// they have equal labels and share a part of the level above, so labels may start again on
    /// each node. Parts may differ in size.
    ///
    /// ```
    /// use gatherkit::{Layout, Rank};
    ///
    /// let sockets = Layout::block(2, 3)?.with_level([0, 1, 0, 0, 0, 1])?;
    /// let parts = (0..6).map(|rank| sockets.part_of(0, Rank::new(rank)));
    /// assert!(parts.eq([0, 1, 0, 2, 2, 3]));
    /// # Ok::<(), gatherkit::ProblemError>(())
    /// ```
    pub fn with_level(self, labels: impl IntoIterator<Item = u32>) -> Result<Self, ProblemError> {
        let labels: Vec<u32> = labels.into_iter().take(Self::MAX_RANKS + 1).collect();
        if labels.len() != self.ranks() {
            return Err(ProblemError::WrongLength {
                what: "parts of a level",
                given: labels.len(),
                ranks: self.ranks(),
            });
        }
        let above = self.levels.last();
        let above = above.map_or(&self.tables.node_index[..], |parts| parts);
        let key = |rank: &Rank| (above[rank.index()], labels[rank.index()]);
        let mut order = self.tables.by_node.clone();
        order.sort_by_key(key);
        let mut parts = vec![0; self.ranks()];
        for (part, ranks) in (0..).zip(order.chunk_by(|a, b| key(a) == key(b))) {
            ranks.iter().for_each(|rank| parts[rank.index()] = part);
        }
        let levels = self.levels.iter().cloned().chain([parts.into()]).collect();
        Ok(Self { levels, ..self })
    }

    /// The same nodes with these levels in place of any others, each given as its number of parts
    /// in a node. A node's ranks are spread evenly and in order: of l ranks, number i is in part
    /// ⌊i × parts / l⌋. Each count must be a multiple of the one before it.
    ///
    /// ```
    /// use gatherkit::{Layout, Rank};
    ///
    /// let sockets_and_gpus = Layout::block(4, 8)?.with_even_levels(&[2, 8])?;
    /// assert_eq!(sockets_and_gpus.part_of(0, Rank::new(13)), 3);
    /// # Ok::<(), gatherkit::ProblemError>(())
    /// ```
    pub fn with_even_levels(self, counts: &[u32]) -> Result<Self, ProblemError> {
        let levels = Arc::default();
        let (mut layout, mut above) = (Self { levels, ..self }, 1);
        for &parts in counts {
            if parts == 0 || !parts.is_multiple_of(above) {
                return Err(ProblemError::LevelsDoNotNest { parts, above });
            }
            let mut labels = vec![0; layout.ranks()];
            for ranks in (0..layout.nodes().len()).map(|node| layout.ranks_on(node)) {
                for (i, rank) in (0..).zip(ranks) {
                    labels[rank.index()] = (i * u64::from(parts) / ranks.len() as u64) as u32;
                }
            }
            (layout, above) = (layout.with_level(labels)?, parts);
        }
        Ok(layout)
    }

    /// The layout of some of the ranks, numbered anew in the order given, each in the node and the
    /// parts that it had. They must be in the layout.
    pub fn subset(&self, ranks: impl IntoIterator<Item = Rank>) -> Result<Self, ProblemError> {
        let ranks: Vec<Rank> = ranks.into_iter().take(Self::MAX_RANKS + 1).collect();
        let nodes = Self::from_nodes(ranks.iter().map(|&rank| self.node_of(rank)))?;
        let hosts = self.hosts.clone();
        self.levels
            .iter()
            .try_fold(Self { hosts, ..nodes }, |layout, parts| {
                layout.with_level(ranks.iter().map(|rank| parts[rank.index()]))
            })
    }

    /// The number of levels inside a node.
    #[inline]
    pub fn levels(&self) -> usize {
        self.levels.len()
    }

    /// The number of parts at `level` that hold a rank, on all nodes together.
    pub fn parts(&self, level: usize) -> usize {
        let last = self.ranks_on(self.nodes().len() - 1).iter();
        last.fold(0, |most, &rank| most.max(self.part_of(level, rank) + 1))
    }

    /// The part that holds `rank` at `level`, where 0 is the outermost level inside a node. Parts
    /// that hold a rank are numbered from 0 across the whole layout, node after node.
    #[inline]
    pub fn part_of(&self, level: usize, rank: Rank) -> usize {
        self.levels[level][rank.index()] as usize
    }

    /// The number of ranks.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.tables.node_index.len()
    }

    /// The nodes that hold a rank, in ascending order.
    #[inline]
    pub fn nodes(&self) -> &[Node] {
        &self.tables.nodes
    }

    /// The node of `rank`, which must be in the layout.
    #[inline]
    pub fn node_of(&self, rank: Rank) -> Node {
        self.tables.nodes[self.node_index(rank)]
    }

    /// The position of `rank`'s node in [`nodes`](Self::nodes).
    #[inline]
    pub fn node_index(&self, rank: Rank) -> usize {
        self.tables.node_index[rank.index()] as usize
    }

    /// The ranks, ascending, on the node at this position in [`nodes`](Self::nodes).
    #[inline]
    pub fn ranks_on(&self, node_index: usize) -> &[Rank] {
        let starts = &self.tables.starts;
        &self.tables.by_node[starts[node_index] as usize..starts[node_index + 1] as usize]
    }
}

fn rank_count(nodes: usize, ranks_per_node: usize) -> Result<usize, ProblemError> {
    match nodes.saturating_mul(ranks_per_node) {
        0 => Err(ProblemError::NoRanks),
        ranks if ranks > Layout::MAX_RANKS => Err(ProblemError::TooManyRanks),
        ranks => Ok(ranks),
    }
}
