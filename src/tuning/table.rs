//! Tuning tables.

use serde::{Deserialize, Serialize};

use crate::schedule::TransferTable;
use crate::{Collective, Problem, Spec, SpecError, text};

/// Why a tuning table cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each message says what its variant and fields mean"
)]
pub enum TuningError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{origin}: {reason}")]
    #[non_exhaustive]
    Malformed { origin: String, reason: String },
    #[error("rule {rule} of the tuning table: {cause}")]
    #[non_exhaustive]
    Algorithm { rule: usize, cause: SpecError },
}

/// One line of a [`TuningTable`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TuningRule {
    #[serde(deserialize_with = "collective")]
    collective: Collective,
    nodes: usize,
    ranks: usize,
    #[serde(deserialize_with = "size")]
    from_bytes: u64,
    algorithm: Spec,
}

impl TuningRule {
    /// For jobs of about this shape, `algorithm` serves blocks of `from_bytes` and more.
    pub fn new(
        collective: Collective,
        nodes: usize,
        ranks: usize,
        from_bytes: u64,
        algorithm: Spec,
    ) -> Self {
        Self {
            collective,
            nodes,
            ranks,
            from_bytes,
            algorithm,
        }
    }

    /// The collective that it is for.
    pub fn collective(&self) -> Collective {
        self.collective
    }

    /// The nodes of the job that was tuned.
    pub fn nodes(&self) -> usize {
        self.nodes
    }

    /// The ranks of the job that was tuned.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The smallest mean block that it serves.
    pub fn from_bytes(&self) -> u64 {
        self.from_bytes
    }

    /// Its choice.
    pub fn algorithm(&self) -> &Spec {
        &self.algorithm
    }

    pub(crate) fn key(&self) -> (Collective, usize, usize, u64) {
        (self.collective, self.ranks, self.nodes, self.from_bytes)
    }

    /// How far its job is from `problem`, as a ratio, unless either the nodes or the ranks
    /// differ by more than a factor of two. One node is never like several.
    fn distance(&self, problem: &Problem) -> Option<f64> {
        let apart = |a: usize, b: usize| a.max(b) as f64 / a.min(b) as f64;
        let nodes = problem.layout().nodes().len();
        let (by_nodes, by_ranks) = (apart(self.nodes, nodes), apart(self.ranks, problem.ranks()));
        (by_nodes.max(by_ranks) <= 2.0 && (self.nodes == 1) == (nodes == 1))
            .then_some(by_nodes * by_ranks)
    }
}

/// The best algorithm by job and block size, for [`Registry::with_tuning`](crate::Registry::with_tuning).
///
/// ```
/// use gatherkit::{Collective, Layout, Problem, Registry, TuningRule, TuningTable};
///
/// let rule = TuningRule::new(Collective::Allgather, 4, 16, 0, "ring".parse()?);
/// let table = TuningTable::new("four nodes of four", [rule]);
/// let problem = Problem::builder(Collective::Allgather, Layout::block(4, 4)?).bytes(8).build()?;
/// let schedule = Registry::builtin().with_tuning(&table)?.schedule(&problem, &"auto".parse()?)?;
/// assert_eq!(schedule.spec().name(), "ring");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TuningTable {
    pub(crate) source: String,
    pub(crate) rules: Vec<TuningRule>,
    /// The schedules that rules may choose, each with its file.
    pub(crate) schedules: Vec<(String, TransferTable)>,
}

impl TuningTable {
    /// A table of these rules. `source` tells readers where they came from. Of rules for one
    /// job and size, the first stands.
    pub fn new(source: impl Into<String>, rules: impl IntoIterator<Item = TuningRule>) -> Self {
        let mut rules: Vec<_> = rules.into_iter().collect();
        rules.sort_by_key(TuningRule::key);
        rules.dedup_by_key(|rule| rule.key());
        Self {
            source: source.into(),
            rules,
            schedules: Vec::new(),
        }
    }

    /// Lets rules choose `schedule` by its [`spec`](TransferTable::spec). The table's file names
    /// it by `path`, which starts from that file's folder, and where the caller must write it.
    #[must_use]
    pub fn with_schedule(mut self, path: impl Into<String>, schedule: TransferTable) -> Self {
        self.schedules.push((path.into(), schedule));
        self
    }

    /// The schedule that `rule` chooses, and its file.
    pub(crate) fn schedule_of(&self, rule: &TuningRule) -> Option<&(String, TransferTable)> {
        self.schedules.iter().find(|(_, schedule)| {
            (schedule.collective(), schedule.name()) == (rule.collective, rule.algorithm.name())
        })
    }

    /// Where the rules came from.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The rules.
    pub fn rules(&self) -> &[TuningRule] {
        &self.rules
    }

    /// The choice for `problem`, from the nearest job that is within a factor of two of it in
    /// both nodes and ranks. A job's lowest rule also serves smaller blocks. A rule that names a
    /// schedule counts only for that schedule's ranks and root.
    pub fn select(&self, problem: &Problem) -> Option<&Spec> {
        let bytes = problem.total_bytes() / problem.ranks() as u64;
        let rules = self
            .rules()
            .iter()
            .filter(|rule| rule.collective == problem.collective())
            .filter(|rule| self.schedule_of(rule).is_none_or(|it| it.1.fits(problem)));
        let ranked = rules.filter_map(|rule| {
            let size = (rule.from_bytes > bytes, rule.from_bytes.abs_diff(bytes));
            // Distances are at least 1, where the bits of floats order as they do.
            Some((
                (
                    rule.distance(problem)?.to_bits(),
                    rule.ranks,
                    rule.nodes,
                    size,
                ),
                rule,
            ))
        });
        ranked
            .min_by_key(|&(rank, _)| rank)
            .map(|(_, rule)| &rule.algorithm)
    }
}

/// A collective's name, in any letter case.
pub(crate) fn collective<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Collective, D::Error> {
    let name = String::deserialize(deserializer)?;
    name.parse().map_err(serde::de::Error::custom)
}

/// A number of bytes, or text such as `"64 KiB"`.
pub(crate) fn size<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a number of bytes, or a size such as \"64 KiB\""
    )]
    enum Size {
        Bytes(u64),
        Text(String),
    }
    match Size::deserialize(deserializer)? {
        Size::Bytes(bytes) => Ok(bytes),
        Size::Text(text) => text::parse_size(&text).map_err(serde::de::Error::custom),
    }
}
