//! Checks a problem as it is put together.

use super::{Capabilities, Collective, Layout, Offsets, Problem, Rank};

/// Why a problem or a layout is impossible.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each message says what its variant and fields mean"
)]
pub enum ProblemError {
    #[error("there are no ranks: at least 1 node with 1 rank is needed")]
    NoRanks,
    #[error("too many ranks: the limit is {}", Layout::MAX_RANKS)]
    TooManyRanks,
    #[error("root {root} is out of range: the ranks are 0 to {}", ranks - 1)]
    #[non_exhaustive]
    RootOutOfRange { root: Rank, ranks: usize },
    #[error("{given} {what} were given for {ranks} ranks: each rank needs one")]
    #[non_exhaustive]
    WrongLength {
        what: &'static str,
        given: usize,
        ranks: usize,
    },
    #[error("the gathered data would take {bytes} bytes: the limit is 2^56 (64 PiB)")]
    #[non_exhaustive]
    TooManyBytes { bytes: u128 },
    #[error("the blocks of ranks {first} and {second} overlap in the output, at byte {offset}")]
    #[non_exhaustive]
    Overlap {
        first: Rank,
        second: Rank,
        offset: u64,
    },
    #[error("unknown collective `{given}`: expected `gather` or `allgather`")]
    #[non_exhaustive]
    UnknownCollective { given: String },
    #[error(
        "a level of {parts} parts a node cannot lie inside one of {above}: expected a positive multiple"
    )]
    #[non_exhaustive]
    LevelsDoNotNest { parts: u32, above: u32 },
}

#[derive(Clone, Debug)]
enum Counts {
    Uniform(u64),
    PerRank(Vec<u64>),
}

/// Builds a [`Problem`]. Made by [`Problem::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ProblemBuilder {
    collective: Collective,
    layout: Layout,
    counts: Counts,
    displacements: Option<Vec<u64>>,
    root: Rank,
    in_place: bool,
    capabilities: Capabilities,
}

impl ProblemBuilder {
    pub(super) fn new(collective: Collective, layout: Layout) -> Self {
        Self {
            collective,
            layout,
            counts: Counts::Uniform(0),
            displacements: None,
            root: Rank::new(0),
            in_place: false,
            capabilities: Capabilities::default(),
        }
    }

    /// Gives every rank a block of this size.
    pub fn bytes(mut self, bytes_per_rank: u64) -> Self {
        self.counts = Counts::Uniform(bytes_per_rank);
        self
    }

    /// Gives each rank its own block size, in bytes.
    pub fn counts(mut self, counts: impl Into<Vec<u64>>) -> Self {
        self.counts = Counts::PerRank(counts.into());
        self
    }

    /// Places each rank's block in the output. By default they are packed in rank order.
    pub fn displacements(mut self, displacements: impl Into<Vec<u64>>) -> Self {
        self.displacements = Some(displacements.into());
        self
    }

    /// Sets the root.
    pub fn root(mut self, root: Rank) -> Self {
        self.root = root;
        self
    }

    /// Says that ranks with an output find their own block there.
    pub fn in_place(mut self, in_place: bool) -> Self {
        self.in_place = in_place;
        self
    }

    /// Says which multicasts the backend offers.
    pub fn capabilities(mut self, capabilities: Capabilities) -> Self {
        self.capabilities = capabilities;
        self
    }

    /// Checks the root, the lengths of the tables, the sizes and that no blocks overlap.
    pub fn build(self) -> Result<Problem, ProblemError> {
        let ranks = self.layout.ranks();
        if self.root.index() >= ranks {
            return Err(ProblemError::RootOutOfRange {
                root: self.root,
                ranks,
            });
        }
        let offsets = match &self.counts {
            &Counts::Uniform(bytes) => {
                within_limit(u128::from(bytes) * ranks as u128)?;
                Offsets::Uniform { base: 0, bytes }
            }
            Counts::PerRank(counts) => {
                one_per_rank("counts", counts, ranks)?;
                within_limit(counts.iter().map(|&count| u128::from(count)).sum())?;
                Offsets::packed(0, counts.iter().copied())
            }
        };
        let mut problem = Problem {
            collective: self.collective,
            layout: self.layout,
            extent: offsets.start(ranks),
            offsets,
            displacements: None,
            root: self.root,
            in_place: self.in_place,
            capabilities: self.capabilities,
        };
        if let Some(table) = self.displacements {
            one_per_rank("displacements", &table, ranks)?;
            displace(&mut problem, table)?;
        }
        Ok(problem)
    }
}

/// Moves the blocks to `table`. The displacement of an empty block is ignored, as in MPI.
fn displace(problem: &mut Problem, mut table: Vec<u64>) -> Result<(), ProblemError> {
    let mut filled: Vec<Rank> = problem
        .all_ranks()
        .filter(|&r| problem.count(r) > 0)
        .collect();
    if filled
        .iter()
        .all(|&rank| table[rank.index()] == problem.displacement(rank))
    {
        return Ok(());
    }
    filled.sort_by_key(|rank| table[rank.index()]);
    let (mut first, mut end) = (filled[0], 0);
    for second in filled {
        let offset = table[second.index()];
        if offset < end {
            return Err(ProblemError::Overlap {
                first,
                second,
                offset,
            });
        }
        end = within_limit(u128::from(offset) + u128::from(problem.count(second)))?;
        first = second;
    }
    for rank in problem.all_ranks().filter(|&rank| problem.count(rank) == 0) {
        table[rank.index()] = 0;
    }
    problem.extent = end;
    problem.displacements = Some(table.into());
    Ok(())
}

fn one_per_rank(what: &'static str, table: &[u64], ranks: usize) -> Result<(), ProblemError> {
    if table.len() == ranks {
        Ok(())
    } else {
        Err(ProblemError::WrongLength {
            what,
            given: table.len(),
            ranks,
        })
    }
}

fn within_limit(bytes: u128) -> Result<u64, ProblemError> {
    let fits = u64::try_from(bytes)
        .ok()
        .filter(|&bytes| bytes <= Problem::MAX_BYTES);
    fits.ok_or(ProblemError::TooManyBytes { bytes })
}
