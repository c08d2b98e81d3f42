//! One row to be worked out, and how it is known again.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::{Debug, Display};
use std::hash::Hasher;
use std::sync::Arc;

use gatherkit::{Problem, Schedule, Spec};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Sweep, SweepError};
use crate::results::Record;

/// A plan takes memory by the rank, so points are planned ahead only up to this many in all.
const PLANNED_RANKS: usize = 1 << 23;

/// What finds the row of a problem by trying many schedules.
pub(crate) trait Searcher: Debug + Send + Sync {
    fn record(&self, problem: &Problem) -> Result<Record, SweepError>;
}

/// One row of a [`Batch`](super::Batch), from [`Sweep::points`] or a search such as
/// [`Tuner::point`](crate::tune::Tuner::point).
#[derive(Clone, Debug)]
pub struct Point {
    /// A digest of everything that decides the row. It stands in each row, so that a CSV file can
    /// be resumed as safely as JSON.
    pub(super) key: String,
    sweep: Arc<Sweep>,
    problem: Problem,
    algorithm: Spec,
    /// If there is one, `algorithm` only stands for the size of its work.
    searcher: Option<Arc<dyn Searcher>>,
    fields: Map<String, Value>,
}

/// A point that is ready to run.
pub(super) struct Task {
    point: Arc<Point>,
    /// The schedule with its messages, unless planning is left until it runs.
    plan: Option<Result<(Schedule, u64), SweepError>>,
}

impl Sweep {
    /// A point for each problem and algorithm.
    pub fn points(&self, points: impl IntoIterator<Item = (Problem, Spec)>) -> Vec<Point> {
        let (sweep, setting) = (Arc::new(self.clone()), self.digest());
        let goals = self.goals.iter();
        let goals = HashMap::<_, _>::from_iter(goals.map(|(name, goal)| (name, goal.digest())));
        let what = |spec: &Spec| match goals.get(spec) {
            Some(contents) => format!("{spec} {contents}"),
            None => spec.to_string(),
        };
        let point = |(problem, spec): (Problem, Spec)| Point {
            key: digest([&setting, &problem_digest(&problem), &what(&spec)]),
            sweep: sweep.clone(),
            problem,
            algorithm: spec,
            searcher: None,
            fields: Map::new(),
        };
        Vec::from_iter(points).into_par_iter().map(point).collect()
    }

    pub(crate) fn digest(&self) -> String {
        let noise = self.noise.iter();
        let noise = noise.map(|(noise, seed, runs)| format!("{} {seed} {runs}", noise.identity()));
        let fixed = [
            self.machine.to_toml(),
            self.registry.fingerprint().to_string(),
        ];
        let each_run = self.each_run.then(|| "each run".to_owned());
        let calls = (self.calls.get() > 1).then(|| format!("{} calls", self.calls));
        digest(fixed.into_iter().chain(noise).chain(each_run).chain(calls))
    }
}

impl Point {
    /// `search` is all that decides the row but the sweep and the problem.
    pub(crate) fn searching(
        searcher: impl Searcher + 'static,
        sweep: &Sweep,
        search: &str,
        problem: Problem,
    ) -> Self {
        Self {
            key: digest([&sweep.digest(), search, &problem_digest(&problem)]),
            sweep: Arc::new(sweep.clone()),
            problem,
            algorithm: Spec::new("auto"),
            searcher: Some(Arc::new(searcher)),
            fields: Map::new(),
        }
    }

    /// Gives its row one more field.
    #[must_use]
    pub fn with_field(mut self, key: &str, value: impl Serialize) -> Self {
        self.fields.insert(key.to_owned(), json!(value));
        self
    }

    /// Makes it another point than one that is alike but for `value`.
    pub(super) fn told_apart_by(mut self, value: &str) -> Self {
        self.key = digest([&self.key, value]);
        self
    }

    pub(super) fn blank(&self) -> Record {
        Record::of(&self.problem, &self.algorithm.to_string())
    }

    pub(super) fn model(&self) -> String {
        self.sweep.machine.model_version()
    }

    /// Adds to a result what says where it came from.
    pub(super) fn label(&self, row: Record) -> Record {
        let noise = self.sweep.noise.as_ref();
        row.with("machine", self.sweep.machine.name())
            .with("settings", ())
            .with("noise", noise.map(|(noise, ..)| noise.to_string()))
            .with("seed", noise.map(|(_, seed, _)| seed))
            .with("repeat", self.sweep.calls)
            .with_all(&self.fields)
            .with("model", self.model())
            .with("key", &self.key)
    }
}

/// Numbered points in the order to start them: the dearest first, so that none is left to run
/// alone. Each is planned once: here, or if it is among the largest, when it runs.
pub(super) fn tasks(
    points: impl Iterator<Item = (usize, Arc<Point>)>,
    is_wanted: &(dyn Fn() -> bool + Sync),
) -> Vec<(usize, Task)> {
    let mut points = Vec::from_iter(points);
    points.sort_by_key(|(_, it)| (it.problem.ranks(), it.problem.total_bytes()));
    let mut ranks = 0;
    let points = points.into_iter().map(|(index, point)| {
        ranks += point.problem.ranks();
        (index, point, ranks <= PLANNED_RANKS)
    });
    let task = |(index, point, ahead): (_, Arc<Point>, bool)| {
        let plan = || point.sweep.plan(&point.problem, &point.algorithm);
        let plan = (ahead && is_wanted()).then(plan);
        (index, Task { point, plan })
    };
    let mut tasks: Vec<_> = Vec::from_iter(points)
        .into_par_iter()
        .rev()
        .map(task)
        .collect();
    tasks.sort_by_key(|(_, task)| Reverse(task.cost()));
    tasks
}

impl Task {
    /// Any measure of its work.
    fn cost(&self) -> u64 {
        match (&self.plan, &self.point.searcher) {
            (Some(Ok(_)), Some(_)) => self.point.problem.total_bytes(),
            (Some(Ok((_, messages))), None) => *messages,
            _ => u64::MAX,
        }
    }

    /// The schedule that it will time, and its messages.
    pub(super) fn planned(&self) -> Option<(&Schedule, u64)> {
        let (schedule, messages) = self.plan.as_ref()?.as_ref().ok()?;
        self.point
            .searcher
            .is_none()
            .then_some((schedule, *messages))
    }

    /// Whether the two would be the same simulation, as a selector and its choice are.
    pub(super) fn is_twin_of(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.point, &other.point);
        let schedules = self.planned().zip(other.planned());
        schedules.is_some_and(|(a, b)| a.0.is_twin_of(b.0))
            && Arc::ptr_eq(&own.sweep, &theirs.sweep)
            && own.problem == theirs.problem
            && own.problem.layout().hosts() == theirs.problem.layout().hosts()
    }

    /// Whether planning has shown that running it is an error.
    pub(super) fn is_refused(&self) -> bool {
        matches!(&self.plan, Some(Err(error)) if error.not_applicable().is_none())
    }

    pub(super) fn run(self) -> Result<Record, SweepError> {
        let Point {
            sweep,
            problem,
            algorithm,
            searcher,
            ..
        } = &*self.point;
        let plan = self.plan.unwrap_or_else(|| sweep.plan(problem, algorithm));
        match (plan, searcher) {
            (Err(error), _) if error.not_applicable().is_none() => Err(error),
            (_, Some(searcher)) => searcher.record(problem),
            (plan, None) => sweep.record(problem, algorithm, plan),
        }
    }

    /// Its row in a batch, where one past a limit is skipped. `earlier` is the row of the task
    /// before it, which this replaces if `next` is its twin.
    pub(super) fn row(
        self,
        earlier: &mut Option<Record>,
        next: Option<&Self>,
    ) -> Result<Record, SweepError> {
        let point = self.point.clone();
        let is_wanted_again = next.is_some_and(|next| next.is_twin_of(&self));
        let row = match earlier.take().zip(self.planned()) {
            Some((row, (schedule, _))) => Ok(row
                .with("algorithm", point.algorithm.to_string())
                .with_ran(schedule.resolved())),
            None => self.run(),
        };
        *earlier = row.as_ref().ok().filter(|_| is_wanted_again).cloned();
        let skipped = |error| {
            point
                .sweep
                .row(&point.problem, &point.algorithm, None)
                .past_limit(error)
        };
        Ok(point.label(match row {
            Err(error) if error.is_limit() => skipped(error),
            row => row?,
        }))
    }
}

/// The leading letter keeps spreadsheets from reading a number.
pub(super) fn digest(parts: impl IntoIterator<Item = impl Display>) -> String {
    let mut hasher = fnv::FnvHasher::default();
    for part in parts {
        hasher.write(format!("{part}\0").as_bytes());
    }
    format!("k{:016x}", hasher.finish())
}

fn problem_digest(problem: &Problem) -> String {
    let mut hasher = fnv::FnvHasher::default();
    for rank in problem.all_ranks() {
        hasher.write(&problem.layout().node_of(rank).get().to_le_bytes());
        hasher.write(&problem.count(rank).to_le_bytes());
    }
    for host in problem.layout().hosts() {
        hasher.write(format!("{host}\0").as_bytes());
    }
    let (collective, root) = (problem.collective(), problem.root());
    let (in_place, ranks) = (problem.in_place(), hasher.finish());
    digest([format_args!("{collective} {root} {in_place} {ranks}")])
}
