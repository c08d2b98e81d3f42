//! What is to be gathered, by whom and from where.

mod builder;
mod capabilities;
mod costs;
mod layout;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use builder::{ProblemBuilder, ProblemError};
pub use capabilities::{Capabilities, NetworkMulticast};
pub use costs::{Costs, MessageCosts};
pub use layout::{Layout, Node, Rank};

/// Who ends up with every rank's block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Collective {
    /// The root.
    Gather,
    /// Every rank.
    Allgather,
}

impl Collective {
    /// Every collective.
    pub const ALL: &[Self] = &[Self::Gather, Self::Allgather];

    /// Its name on the command line and in files.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Gather => "gather",
            Self::Allgather => "allgather",
        }
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Collective {
    type Err = ProblemError;

    fn from_str(text: &str) -> Result<Self, ProblemError> {
        let named = |c: &&Self| c.name().eq_ignore_ascii_case(text.trim());
        let found = Self::ALL.iter().find(named).copied();
        found.ok_or_else(|| ProblemError::UnknownCollective {
            given: text.to_owned(),
        })
    }
}

/// Where consecutive blocks start when they are packed end to end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Offsets {
    /// Block `i` starts at `base + i × bytes`.
    Uniform { base: u64, bytes: u64 },
    /// The start of each block, and the end of the last.
    Table(Arc<[u64]>),
}

impl Offsets {
    /// Offsets of blocks of these sizes, whose sum the caller knows not to overflow.
    pub(crate) fn packed(base: u64, sizes: impl Iterator<Item = u64> + Clone) -> Self {
        let bytes = sizes.clone().next().unwrap_or(0);
        if sizes.clone().all(|size| size == bytes) {
            return Self::Uniform { base, bytes };
        }
        let ends = sizes.scan(base, |end, size| {
            *end += size;
            Some(*end)
        });
        Self::Table(std::iter::once(base).chain(ends).collect())
    }

    #[inline]
    pub(crate) fn start(&self, block: usize) -> u64 {
        match self {
            Self::Uniform { base, bytes } => base + block as u64 * bytes,
            Self::Table(starts) => starts[block],
        }
    }

    /// The last block that starts at or before `position`.
    pub(crate) fn block_at(&self, position: u64) -> usize {
        match self {
            Self::Uniform { base, bytes } => {
                (position.saturating_sub(*base) / (*bytes).max(1)) as usize
            }
            Self::Table(starts) => starts
                .partition_point(|&start| start <= position)
                .saturating_sub(1),
        }
    }
}

/// One collective call, as every rank sees it. All sizes and offsets are in bytes.
///
/// Clones share their tables.
///
/// ```
/// use gatherkit::{Collective, Layout, Problem, Rank};
///
/// let problem = Problem::builder(Collective::Gather, Layout::block(1, 3)?)
///     .counts([4, 0, 4])
///     .root(Rank::new(2))
///     .build()?;
/// assert_eq!(problem.displacement(Rank::new(2)), 4);
/// # Ok::<(), gatherkit::ProblemError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    collective: Collective,
    layout: Layout,
    offsets: Offsets,
    /// Absent when the blocks are packed in rank order from offset 0.
    displacements: Option<Arc<[u64]>>,
    extent: u64,
    root: Rank,
    in_place: bool,
    capabilities: Capabilities,
}

impl Problem {
    /// The largest output buffer, 64 PiB. It leaves room for arithmetic on offsets.
    pub const MAX_BYTES: u64 = 1 << 56;

    /// Starts a problem with empty blocks, root 0, not in place and with no multicast.
    pub fn builder(collective: Collective, layout: Layout) -> ProblemBuilder {
        ProblemBuilder::new(collective, layout)
    }

    /// Gather or allgather.
    #[inline]
    pub fn collective(&self) -> Collective {
        self.collective
    }

    /// The node of each rank.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The number of ranks.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.layout.ranks()
    }

    /// Every rank, ascending.
    pub fn all_ranks(&self) -> impl ExactSizeIterator<Item = Rank> + Clone + use<> {
        (0..self.ranks() as u32).map(Rank::new)
    }

    /// The size of `rank`'s block.
    #[inline]
    pub fn count(&self, rank: Rank) -> u64 {
        self.offsets.start(rank.index() + 1) - self.offsets.start(rank.index())
    }

    /// The size of every block, if they are equal.
    #[inline]
    pub fn uniform_count(&self) -> Option<u64> {
        match self.offsets {
            Offsets::Uniform { bytes, .. } => Some(bytes),
            Offsets::Table(_) => None,
        }
    }

    /// The sum of the blocks' sizes.
    #[inline]
    pub fn total_bytes(&self) -> u64 {
        self.offsets.start(self.ranks())
    }

    /// Where `rank`'s block belongs in the output.
    #[inline]
    pub fn displacement(&self, rank: Rank) -> u64 {
        match &self.displacements {
            Some(table) => table[rank.index()],
            None => self.offsets.start(rank.index()),
        }
    }

    /// The root of a gather. In an allgather, the rank that trees are rooted at.
    #[inline]
    pub fn root(&self) -> Rank {
        self.root
    }

    /// Whether ranks that have an output find their own block in it, and have no input.
    #[inline]
    pub fn in_place(&self) -> bool {
        self.in_place
    }

    /// The multicasts that the backend offers.
    pub fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    /// Whether `rank` ends up with every block.
    #[inline]
    pub fn has_output(&self, rank: Rank) -> bool {
        self.collective == Collective::Allgather || rank == self.root
    }

    /// The size of `rank`'s input buffer.
    pub fn input_len(&self, rank: Rank) -> u64 {
        if self.in_place && self.has_output(rank) {
            0
        } else {
            self.count(rank)
        }
    }

    /// The size of `rank`'s output buffer, gaps included.
    pub fn output_len(&self, rank: Rank) -> u64 {
        if self.has_output(rank) {
            self.extent
        } else {
            0
        }
    }

    pub(crate) fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// Whether the output holds the blocks end to end, in rank order, from offset 0.
    pub(crate) fn is_packed(&self) -> bool {
        self.displacements.is_none()
    }
}
