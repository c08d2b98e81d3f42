//! One line of results.

use gatherkit::Collective;
use gatherkit::figures::percentile;
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::results::Record;

/// One algorithm on one problem, with the fields of the commands' JSON. Times are in µs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// Gather or allgather.
    pub collective: Collective,
    /// The algorithm as it was asked for. From tuning, the winner.
    pub algorithm: String,
    /// What it resolved to, with parameters and remarks.
    pub ran: Option<String>,
    /// The number of nodes.
    pub nodes: usize,
    /// The number of ranks.
    pub ranks: usize,
    /// The size of a block; with per-rank counts, their mean, rounded down.
    pub bytes: u64,
    /// From a common start until the last rank is done. Over noisy runs, the median.
    pub latency_us: Option<f64>,
    /// A time that no algorithm can beat on the machine. Measured rows have none.
    pub bound_us: Option<f64>,
    /// The messages sent.
    pub messages: Option<u64>,
    /// The low end of the machine's [range](crate::Machine::range) for real jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub low_us: Option<f64>,
    /// Its high end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub high_us: Option<f64>,
    /// The machine's [trusted lead](crate::Machine::trusted_lead).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted_lead: Option<f64>,
    /// Why there is no latency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// The distribution of noisy runs.
    #[serde(flatten)]
    pub spread: Option<Spread>,
    /// The time of each noisy run, if the sweep [keeps them](super::Sweep::with_each_run).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_us: Option<Vec<f64>>,
    /// False if nothing shows that it gathers, so that it must win no comparison.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proved: Option<bool>,
    /// What tuning gained.
    #[serde(flatten)]
    pub gain: Option<Gain>,
}

/// Percentiles of the latency over noisy runs, by nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Spread {
    pub runs: usize,
    pub min_us: f64,
    pub p5_us: f64,
    pub p25_us: f64,
    pub p75_us: f64,
    pub p95_us: f64,
    pub p99_us: f64,
    pub max_us: f64,
    /// A 95% confidence interval for the median, whatever the distribution. It takes six runs.
    pub median_low_us: Option<f64>,
    pub median_high_us: Option<f64>,
}

/// The defaults that a tuned choice is held against, and the size of its search.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gain {
    /// The latency of `auto`.
    pub auto_us: Option<f64>,
    /// The latency of Open MPI's default choice.
    pub openmpi_us: Option<f64>,
    /// The latency of MPICH's default choice.
    pub mpich_us: Option<f64>,
    /// The algorithms and parameter settings that were tried.
    pub candidates: usize,
    /// Those of them that were given up on passing a better one's time.
    pub pruned: usize,
    /// Whether the budget ended the search early.
    #[serde(default)]
    pub budget_spent: bool,
}

impl TryFrom<&Record> for Row {
    type Error = String;

    fn try_from(record: &Record) -> Result<Self, String> {
        // A round trip through a data frame turns 8 into 8.0.
        let mut fields = record.fields().clone();
        for (key, value) in &mut fields {
            if let Some(count) = record.count(key).filter(|_| !key.ends_with("_us")) {
                *value = count.into();
            }
        }
        let row = Self::deserialize(fields).map_err(|error| error.to_string())?;
        let (nodes, ranks, latency_us) = (row.nodes, row.ranks, record.latency_us());
        if nodes > ranks {
            return Err(format!("no job has {ranks} ranks on {nodes} nodes"));
        }
        Ok(Self { latency_us, ..row })
    }
}

impl From<&Row> for Record {
    fn from(row: &Row) -> Self {
        Self::from_object(row)
    }
}

impl Row {
    /// The released form of a record that this crate made.
    pub(crate) fn of(record: Record) -> Self {
        Self::try_from(&record).expect("a simulated record has the fields of a row")
    }
}

impl Spread {
    pub(super) fn of(sorted: &[Time]) -> Self {
        let [min_us, p5_us, p25_us, p75_us, p95_us, p99_us, max_us] =
            [0, 5, 25, 75, 95, 99, 100].map(|percent| percentile(sorted, percent).as_us());
        let outside = outside_the_interval(sorted.len());
        Self {
            runs: sorted.len(),
            min_us,
            p5_us,
            p25_us,
            p75_us,
            p95_us,
            p99_us,
            max_us,
            median_low_us: outside.map(|count| sorted[count].as_us()),
            median_high_us: outside.map(|count| sorted[sorted.len() - 1 - count].as_us()),
        }
    }
}

/// How many runs lie beyond each end of the interval: the most such that so few heads in `runs`
/// tosses of a coin have a chance of at most 2.5%.
fn outside_the_interval(runs: usize) -> Option<usize> {
    let (mut log_chance, mut sum) = (-(runs as f64) * std::f64::consts::LN_2, 0.0);
    let is_rare = |&heads: &usize| {
        sum += log_chance.exp();
        log_chance += ((runs - heads) as f64 / (heads + 1) as f64).ln();
        sum <= 0.025
    };
    (0..runs).take_while(is_rare).last()
}
