//! Many simulations, in parallel. A [`Sweep`] times points on one machine, and a [`Batch`] runs
//! many of them so that they can be saved, resumed and shared between processes. A [`Study`] varies
//! the machine and the algorithms' parameters.

mod batch;
mod chain;
mod goal;
mod point;
mod row;
mod saved;
mod study;

use std::num::NonZeroU32;
use std::sync::Arc;

use gatherkit::figures::{grouped, percentile};
use gatherkit::{Problem, Registry, Schedule, ScheduleError, Spec, VerifyError};
use rayon::prelude::*;

pub use batch::{Batch, BatchError, Cluster, Ending};
pub use point::Point;
pub(crate) use point::Searcher;
pub use row::{Gain, Row, Spread};
pub use study::{Study, StudyError, Variant, Vary};

use crate::goal::Goal;
use crate::results::Record;
use crate::{Machine, Noise, SimError, Time};

/// Why a point of a sweep has no row.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each message says what its variant and fields mean"
)]
pub enum SweepError {
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
    #[error(transparent)]
    Machine(#[from] SimError),
    #[error("a table of transfers is wrong: {0}")]
    Table(#[from] gatherkit::schedule::TableError),
    #[error(
        "`{algorithm}` on {} ranks takes about {} messages, and the limit is {}: raise it with --max-messages",
        grouped(*ranks), grouped(*messages), grouped(*limit)
    )]
    #[non_exhaustive]
    TooManyMessages {
        algorithm: String,
        ranks: usize,
        messages: u64,
        limit: u64,
    },
    #[error("`{algorithm}` on {ranks} ranks: {cause}")]
    #[non_exhaustive]
    Simulation {
        algorithm: String,
        ranks: usize,
        cause: SimError,
    },
    #[error("`{algorithm}` is the fastest on {ranks} ranks, but it is wrong: {cause}")]
    #[non_exhaustive]
    WrongWinner {
        algorithm: String,
        ranks: usize,
        cause: VerifyError,
    },
}

impl SweepError {
    /// Whether the request was at fault, rather than a schedule.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Simulation { cause, .. } => cause.is_usage(),
            other => !matches!(other, Self::WrongWinner { .. } | Self::Table(_)),
        }
    }

    /// Whether the point asks too much, so that others may still be worked out.
    fn is_limit(&self) -> bool {
        self.is_usage() && !matches!(self, Self::Schedule(_))
    }

    fn not_applicable(&self) -> Option<&str> {
        match self {
            Self::Schedule(ScheduleError::NotApplicable { reason, .. }) => Some(reason),
            _ => None,
        }
    }

    pub(crate) fn simulating(schedule: &Schedule, cause: SimError) -> Self {
        Self::Simulation {
            algorithm: schedule.spec().to_string(),
            ranks: schedule.problem().ranks(),
            cause,
        }
    }
}

/// Roughly how many messages `runs` runs of a schedule take, unless that is more than `limit`.
pub fn messages_within(schedule: &Schedule, runs: u64, limit: u64) -> Result<u64, SweepError> {
    match schedule.estimated_messages().saturating_mul(runs) {
        messages if messages <= limit => Ok(messages),
        messages => Err(SweepError::TooManyMessages {
            algorithm: schedule.spec().name().to_owned(),
            ranks: schedule.problem().ranks(),
            messages,
            limit,
        }),
    }
}

/// Simulates algorithms side by side. Equal input gives equal rows on any number of threads.
///
/// ```
/// use gatherkit::{Collective, Layout, Problem, Registry, Spec};
/// use gatherkit_sim::{Machine, Sweep};
///
/// let machine = Machine::load("qsnet2")?;
/// let layout = Layout::block(16, 4)?;
/// let capabilities = machine.capabilities(&layout);
/// let problem = Problem::builder(Collective::Allgather, layout).bytes(8).capabilities(capabilities).build()?;
///
/// let points = ["ring", "bruck"].map(|name| (problem.clone(), Spec::new(name)));
/// let rows = Sweep::new(machine, Registry::builtin()).compare_all(&points)?;
/// assert!(rows[1].latency_us < rows[0].latency_us);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sweep {
    pub(crate) machine: Machine,
    pub(crate) registry: Registry,
    goals: Vec<(Spec, Arc<Goal>)>,
    noise: Option<(Noise, u64, usize)>,
    each_run: bool,
    calls: NonZeroU32,
    pub(crate) max_messages: u64,
}

impl Sweep {
    /// The messages that one row may take unless [`with_max_messages`](Self::with_max_messages)
    /// says otherwise: a ring of 17,000 ranks, or a minute or two.
    pub const DEFAULT_MAX_MESSAGES: u64 = 300_000_000;

    /// A sweep with no noise.
    pub fn new(machine: Machine, registry: Registry) -> Self {
        Self {
            machine,
            registry,
            goals: Vec::new(),
            noise: None,
            each_run: false,
            calls: NonZeroU32::MIN,
            max_messages: Self::DEFAULT_MAX_MESSAGES,
        }
    }

    /// Makes each row `runs` noisy runs, at least one. Run `i` of every row meets the same noise.
    #[must_use]
    pub fn with_noise(mut self, noise: Noise, seed: u64, runs: usize) -> Self {
        self.noise = Some((noise, seed, runs.max(1)));
        self
    }

    /// Has each noisy row list the times of its runs.
    #[must_use]
    pub fn with_each_run(mut self, each_run: bool) -> Self {
        self.each_run = each_run;
        self
    }

    /// Makes each run so many [calls back to back](Machine::simulate_repeated). A row's times and
    /// messages are those of one call among them.
    #[must_use]
    pub fn with_repeat(mut self, calls: NonZeroU32) -> Self {
        self.calls = calls;
        self
    }

    /// Takes its algorithms from `registry`.
    #[must_use]
    pub fn with_registry(mut self, registry: Registry) -> Self {
        self.registry = registry;
        self
    }

    /// Refuses a row that takes more messages than this, over all its runs.
    #[must_use]
    pub fn with_max_messages(mut self, limit: u64) -> Self {
        self.max_messages = limit;
        self
    }

    /// Checks, without simulating, that [`compare`](Self::compare) accepts this point, and
    /// returns roughly how many messages it takes.
    pub fn check(&self, problem: &Problem, algorithm: &Spec) -> Result<u64, SweepError> {
        match self.plan(problem, algorithm) {
            Err(error) if error.not_applicable().is_some() => Ok(0),
            planned => Ok(planned?.1),
        }
    }

    /// Plans a point that the machine can hold and that is within the limit on messages, and
    /// returns roughly how many it takes.
    pub(crate) fn plan(
        &self,
        problem: &Problem,
        algorithm: &Spec,
    ) -> Result<(Schedule, u64), SweepError> {
        self.machine.check(problem.layout())?;
        if self.goal(algorithm).is_some() {
            return Err(ScheduleError::not_applicable(Goal::UNPROVED).into());
        }
        let schedule = self.registry.schedule(problem, algorithm)?;
        let runs = self.noise.as_ref().map_or(1, |&(_, _, runs)| runs as u64);
        let runs = runs.saturating_mul(self.calls.get().into());
        let messages = messages_within(&schedule, runs, self.max_messages)?;
        Ok((schedule, messages))
    }

    /// Simulates one point. An algorithm that does not apply gives a skipped row, and so does one
    /// of your own whose schedule is wrong.
    pub fn compare(&self, problem: &Problem, algorithm: &Spec) -> Result<Row, SweepError> {
        self.record(problem, algorithm, self.plan(problem, algorithm))
            .map(Row::of)
    }

    fn record(
        &self,
        problem: &Problem,
        algorithm: &Spec,
        plan: Result<(Schedule, u64), SweepError>,
    ) -> Result<Record, SweepError> {
        match plan {
            Ok((schedule, _)) => self.time(&schedule, algorithm),
            Err(error) => match (error.not_applicable(), self.goal(algorithm)) {
                (Some(_), Some(goal)) => self.time_goal(goal, problem, algorithm),
                (Some(reason), None) => Ok(self.skipped(problem, algorithm, reason)),
                (None, _) => Err(error),
            },
        }
    }

    pub(crate) fn skipped(&self, problem: &Problem, algorithm: &Spec, reason: &str) -> Record {
        self.row(problem, algorithm, None).with("skipped", reason)
    }

    /// The row of a run that took this time and these messages.
    pub(crate) fn timed(&self, schedule: &Schedule, algorithm: &Spec, run: (Time, u64)) -> Record {
        self.row(schedule.problem(), algorithm, Some(run))
            .with_ran(schedule.resolved())
    }

    fn row(&self, problem: &Problem, algorithm: &Spec, run: Option<(Time, u64)>) -> Record {
        let fits = run.is_some() || self.machine.check(problem.layout()).is_ok();
        let row = Record::of(problem, &algorithm.to_string())
            .with("latency_us", run.map(|run| run.0.as_us()))
            .with(
                "bound_us",
                fits.then(|| self.machine.bound_of_each(problem, self.calls).as_us()),
            )
            .with("messages", run.map(|run| run.1));
        let Some(range) = self.machine.range(problem.layout().nodes().len()) else {
            return row;
        };
        let [low, high] = range.map(|factor| run.map(|run| run.0.as_us() * factor));
        let row = row.with("low_us", low).with("high_us", high);
        row.with("trusted_lead", self.machine.trusted_lead())
    }

    /// The noise of a row's runs, and the seed of each.
    pub(crate) fn draws(&self) -> Option<(&Noise, Vec<u64>)> {
        let (noise, seed, runs) = self.noise.as_ref()?;
        // The multiplier keeps the runs of nearby seeds apart. Run 0 has the seed itself.
        let of_run = |run: u64| seed.wrapping_add(run.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        Some((noise, (0..*runs as u64).map(of_run).collect()))
    }

    pub(crate) fn time(&self, schedule: &Schedule, algorithm: &Spec) -> Result<Record, SweepError> {
        // Half a collective would win. Proving takes longer than timing, so ours are left to tests.
        if let Some(Err(fault)) = (!schedule.is_builtin()).then(|| gatherkit::verify(schedule)) {
            let reason = format!("the schedule is wrong: {fault}");
            let row = self.skipped(schedule.problem(), algorithm, &reason);
            return Ok(row.with_ran(schedule.resolved()).with("valid", false));
        }
        let failed = |cause| SweepError::simulating(schedule, cause);
        let run = |noise: &Noise, seed| {
            let all = (self.machine).simulate_repeated(schedule, self.calls, noise, seed)?;
            let calls = u64::from(self.calls.get());
            Ok((all.latency() / calls, all.messages() / calls))
        };
        let row = self.over_runs(run, |run| self.timed(schedule, algorithm, run));
        row.map_err(failed)
    }

    /// The `row` of one quiet `run`, or of the median of the noisy ones with their spread.
    fn over_runs<E: Send>(
        &self,
        run: impl Fn(&Noise, u64) -> Result<(Time, u64), E> + Sync,
        row: impl FnOnce((Time, u64)) -> Record,
    ) -> Result<Record, E> {
        let Some((noise, seeds)) = self.draws() else {
            return run(&Noise::default(), 0).map(row);
        };
        let runs = seeds.into_par_iter().map(|seed| run(noise, seed));
        let runs: Vec<(Time, u64)> = runs.collect::<Result<_, _>>()?;
        let mut latencies: Vec<Time> = runs.iter().map(|&(latency, _)| latency).collect();
        latencies.sort_unstable();
        let row = row((percentile(&latencies, 50), runs[0].1));
        let row = row.with_all(Spread::of(&latencies));
        Ok(match self.each_run {
            true => row.with(
                "runs_us",
                Vec::from_iter(runs.iter().map(|run| run.0.as_us())),
            ),
            false => row,
        })
    }

    /// Simulates every point, in parallel. The rows are in the points' order. A point past a limit
    /// is an error here, and a skipped row in a [`Batch`].
    pub fn compare_all(&self, points: &[(Problem, Spec)]) -> Result<Vec<Row>, SweepError> {
        let points = self.points(points.iter().cloned());
        let mut tasks = point::tasks(points.into_iter().map(Arc::new).enumerate(), &|| true);
        if let Some(refused) = tasks.iter().position(|(_, task)| task.is_refused()) {
            tasks.swap_remove(refused).1.run()?;
        }
        tasks.sort_by_key(|(index, _)| *index);
        let tasks = tasks.into_par_iter().with_max_len(1);
        tasks.map(|(_, task)| task.run().map(Row::of)).collect()
    }
}
