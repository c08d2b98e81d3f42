//! A schedule as data: who sends which pieces to whom, and after what.

mod builder;
mod lower;
mod stage;
#[cfg(test)]
pub(crate) mod tests;
mod trace;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use builder::{TableBuilder, TableError};

use crate::algorithm::{Algorithm, Args, Group, Info, Stage};
use crate::{Collective, Problem, Rank, Registry, Schedule, ScheduleError, Spec};

/// An algorithm for one number of ranks, given as a list of transfers. Clones are cheap.
///
/// Each block is cut into the same number of pieces, so one table serves any size and any per-rank
/// counts. Piece `i` of rank `r`'s block has the number `r × pieces + i`, and in a block of `n`
/// bytes it starts at byte `n × i ÷ pieces`, rounded down.
///
/// A rank starts its sends in the table's order, each as soon as the pieces that it carries have
/// arrived. Receives are posted ahead, and steps only order the table: they are no barriers.
///
/// ```
/// use gatherkit::schedule::TransferTable;
/// use gatherkit::{Collective, Layout, Problem, Registry};
///
/// let mut ring = TransferTable::builder("my-ring", Collective::Allgather, 4, 1);
/// for step in 0..3 {
///     for rank in 0..4 {
///         let block = (rank + 4 - step) % 4;
///         ring.send(step.into(), rank, (rank + 1) % 4, block..block + 1);
///     }
/// }
/// let registry = Registry::builtin().with(ring.build()?);
///
/// let problem = Problem::builder(Collective::Allgather, Layout::block(4, 1)?).bytes(8).build()?;
/// let proof = gatherkit::verify(&registry.schedule(&problem, &"my-ring".parse()?)?)?;
/// assert_eq!((proof.rounds(), proof.messages()), (3, 12));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct TransferTable {
    name: Arc<str>,
    rows: Arc<Rows>,
    programs: Arc<lower::Programs>,
    digest: u64,
}

/// The transfers. Once built, they are in the order of their steps.
#[derive(Clone, Debug)]
struct Rows {
    collective: Collective,
    ranks: usize,
    pieces: u32,
    root: u32,
    rows: Vec<Row>,
    /// The ranges of the transfers that have none or several, and where each one's lie.
    ranges: Vec<Range<u32>>,
    lists: Vec<Range<u32>>,
    /// A transfer, and an earlier one that it waits for. Sorted.
    after: Vec<(u32, u32)>,
    /// The first transfer of each step.
    steps: Vec<u32>,
}

#[derive(Clone, Debug)]
struct Row {
    from: u32,
    to: u32,
    /// Its pieces. If it ends at 0, it starts at the number of a list.
    pieces: Range<u32>,
}

impl Rows {
    #[inline]
    fn ranges(&self, transfer: u32) -> &[Range<u32>] {
        let pieces = &self.rows[transfer as usize].pieces;
        if pieces.end > 0 {
            return std::slice::from_ref(pieces);
        }
        let list = &self.lists[pieces.start as usize];
        &self.ranges[list.start as usize..list.end as usize]
    }

    fn after(&self, transfer: u32) -> impl Iterator<Item = u32> {
        let first = self.after.partition_point(|pair| pair.0 < transfer);
        let pairs = self.after[first..].iter();
        pairs.map_while(move |pair| (pair.0 == transfer).then_some(pair.1))
    }

    fn block(&self, rank: u32) -> Range<u32> {
        rank * self.pieces..(rank + 1) * self.pieces
    }

    fn has_output(&self, rank: u32) -> bool {
        self.collective == Collective::Allgather || rank == self.root
    }

    /// One piece, in words.
    fn describe(&self, piece: u32) -> String {
        match self.pieces {
            1 => format!("block {piece}"),
            pieces => format!("piece {} of block {}", piece % pieces, piece / pieces),
        }
    }
}

impl TransferTable {
    /// The most transfers in a table, and the most ranges of pieces.
    pub const MAX_TRANSFERS: usize = 1 << 28;

    /// Starts a table for so many ranks, with each block cut into so many pieces. `name` becomes a
    /// [`Spec`]'s: in lower case, with hyphens for what a spec cannot hold.
    pub fn builder(name: &str, collective: Collective, ranks: usize, pieces: u32) -> TableBuilder {
        TableBuilder::new(name, collective, ranks, pieces)
    }

    /// The same table under another name.
    #[must_use]
    pub fn with_name(mut self, name: &str) -> Self {
        self.name = Self::spec_name(name);
        self
    }

    /// Its name in a [`Registry`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What selects it from a [`Registry`].
    pub fn spec(&self) -> Spec {
        Spec::new(&self.name)
    }

    /// The collective that it performs.
    pub fn collective(&self) -> Collective {
        self.rows.collective
    }

    /// The number of ranks that it is for.
    pub fn ranks(&self) -> usize {
        self.rows.ranks
    }

    /// Into how many pieces each block is cut.
    pub fn pieces(&self) -> u32 {
        self.rows.pieces
    }

    /// The root, if it is a gather.
    pub fn root(&self) -> Option<Rank> {
        (self.collective() == Collective::Gather).then_some(Rank::new(self.rows.root))
    }

    /// The transfers, in the table's order.
    pub fn transfers(&self) -> impl ExactSizeIterator<Item = Transfer<'_>> + Clone {
        let rows = &*self.rows;
        (0..rows.rows.len() as u32).map(move |index| Transfer { rows, index })
    }

    #[cfg(feature = "files")]
    pub(crate) fn transfer(&self, index: usize) -> Transfer<'_> {
        let (rows, index) = (&*self.rows, index as u32);
        Transfer { rows, index }
    }

    /// Whether it is for the ranks and the root of `problem`.
    pub fn fits(&self, problem: &Problem) -> bool {
        (self.collective(), self.ranks()) == (problem.collective(), problem.ranks())
            && self.root().is_none_or(|root| root == problem.root())
    }

    pub(crate) fn spec_name(name: &str) -> Arc<str> {
        const LONGEST: usize = 120;
        let fits = |c: char| c.is_alphanumeric() || "./+#".contains(c);
        let chars = name.trim().chars().take(LONGEST);
        let name: String = chars.map(|c| if fits(c) { c } else { '-' }).collect();
        Spec::new(if name.is_empty() { "table" } else { &name })
            .name()
            .into()
    }

    /// Plans `problem` with this table.
    pub fn schedule(&self, problem: &Problem) -> Result<Schedule, ScheduleError> {
        let registry = Registry::builtin().with(self.clone());
        registry.schedule(problem, &self.spec())
    }
}

impl Algorithm for TransferTable {
    fn info(&self) -> Info {
        Info::of_table(self.collective(), &self.name, self.digest)
    }

    fn plan(&self, group: &Group, _: &Args) -> Result<Stage, ScheduleError> {
        let (ranks, root) = (self.ranks(), self.rows.root as usize);
        if group.size() != ranks {
            return Err(ScheduleError::not_applicable(format!(
                "the schedule is for {ranks} ranks, not {}",
                group.size()
            )));
        }
        if self.root().is_some() && group.root() != root {
            return Err(ScheduleError::not_applicable(format!(
                "the schedule is for root {root}, not {}",
                group.root()
            )));
        }
        Ok(stage::plan(self, group))
    }
}

/// Tables are equal if they have one name and the same transfers in the same order.
impl PartialEq for TransferTable {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.digest) == (&other.name, other.digest)
    }
}

impl Eq for TransferTable {}

impl fmt::Debug for TransferTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransferTable")
            .field("name", &self.name)
            .field("collective", &self.collective())
            .field("ranks", &self.ranks())
            .field("pieces", &self.pieces())
            .field("transfers", &self.rows.rows.len())
            .finish()
    }
}

/// One message of a [`TransferTable`].
#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    rows: &'a Rows,
    index: u32,
}

impl<'a> Transfer<'a> {
    /// The sender.
    pub fn from(self) -> Rank {
        Rank::new(self.rows.rows[self.index as usize].from)
    }

    /// The receiver.
    pub fn to(self) -> Rank {
        Rank::new(self.rows.rows[self.index as usize].to)
    }

    /// The numbers of its pieces, in the order that they travel. A signal has none.
    pub fn pieces(self) -> &'a [Range<u32>] {
        self.rows.ranges(self.index)
    }

    /// Its step, when the table's steps are numbered from 0 with no gaps.
    pub fn step(self) -> usize {
        let steps = &self.rows.steps;
        steps.partition_point(|&first| first <= self.index) - 1
    }

    /// The places in the table of the transfers that it was told to wait for.
    pub fn after(self) -> impl Iterator<Item = usize> {
        self.rows.after(self.index).map(|index| index as usize)
    }
}

impl fmt::Debug for Transfer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}: {:?}", self.from(), self.to(), self.pieces())
    }
}
