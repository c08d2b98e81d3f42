//! The simulations that a table of measurements asks for.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::atomic::{AtomicUsize, Ordering};

use gatherkit::{Layout, Node, Problem, Schedule, Spec};
use rayon::prelude::*;

use super::timing::as_measured;
use super::{Measurement, Measurements, Prediction};
use super::{ValidateError, Validation, Validator};
use crate::{Machine, SimError};

struct Job {
    name: String,
    layout: Layout,
    /// The machine's nodes that it had. Empty if the machine's own allocation holds.
    nodes: Vec<u32>,
}

/// One simulation. Rows share it when a selector picks an algorithm that was also measured.
pub(super) struct Run {
    pub(super) schedule: Schedule,
    job: usize,
    line: usize,
    messages: u64,
}

/// A run's index, and its time in microseconds.
type Attempt = (usize, Result<f64, SimError>);

pub(super) struct Runs<'a> {
    pub(super) runs: Vec<Run>,
    /// Each row with the index of its run, or the reason why it has none.
    pub(super) rows: Vec<(&'a Measurement, Result<usize, String>)>,
    jobs: Vec<Job>,
    warnings: Vec<String>,
    progress: &'a (dyn Fn(usize, usize) + Sync),
}

impl<'a> Runs<'a> {
    pub(super) fn new(
        with: &Validator<'a>,
        table: &'a Measurements,
    ) -> Result<Self, ValidateError> {
        let mut all = Self {
            runs: Vec::new(),
            rows: Vec::new(),
            jobs: Vec::new(),
            warnings: Vec::new(),
            progress: with.progress,
        };
        let (mut jobs, mut runs) = (BTreeMap::new(), BTreeMap::new());
        for row in table.rows() {
            let job = match jobs.entry((&row.job, row.nodes, row.ranks)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(all.place(with, row)?),
            };
            let run = job.clone().and_then(|job| {
                let (schedule, messages) = schedule(with, row, &all.jobs[job].layout)?;
                let key = (job, row.collective.name(), schedule.ran(), row.bytes);
                Ok(*runs.entry(key).or_insert_with(|| {
                    all.runs.push(Run {
                        schedule,
                        job,
                        line: row.line,
                        messages,
                    });
                    all.runs.len() - 1
                }))
            });
            all.rows.push((row, run));
        }
        Ok(all)
    }

    /// Adds a row's job and gives its index, or the reason why the machine cannot hold it.
    fn place(
        &mut self,
        with: &Validator<'_>,
        row: &Measurement,
    ) -> Result<Result<usize, String>, ValidateError> {
        let job = &row.job;
        let size = (row.nodes, row.ranks);
        let placed = with
            .allocations
            .map(|all| all.place(job, size, with.machine));
        let placed = placed
            .transpose()
            .map_err(|error| ValidateError::Allocations(error.into()))?;
        let (layout, nodes) = match placed {
            Some(Some(placed)) => {
                self.warnings.extend(placed.warnings);
                (placed.layout, placed.nodes)
            }
            unlisted => {
                if unlisted.is_some() {
                    let default = "so it has the machine's default allocation";
                    self.warnings
                        .push(format!("the allocations lack job {job}, {default}"));
                }
                let node = |rank: usize| Node::new((rank * row.nodes / row.ranks) as u32);
                match Layout::from_nodes((0..row.ranks).map(node)) {
                    Ok(layout) => (layout, Vec::new()),
                    Err(error) => return Ok(Err(error.to_string())),
                }
            }
        };
        let nodes: Vec<u32> = nodes.into_iter().map(|node| node as u32).collect();
        if let Err(cause) = with.machine.granting(&nodes).check(&layout) {
            return Ok(Err(cause.to_string()));
        }
        let name = row.job().to_owned();
        self.jobs.push(Job {
            name,
            layout,
            nodes,
        });
        Ok(Ok(self.jobs.len() - 1))
    }

    pub(super) fn job_of(&self, run: usize) -> &str {
        &self.jobs[self.runs[run].job].name
    }

    /// Simulates every run. One that asks too much of the machine costs only its own rows.
    pub(super) fn predict(mut self, machine: &Machine) -> Result<Validation, ValidateError> {
        let mut times = vec![f64::NAN; self.runs.len()];
        for (index, result) in self.attempt(machine, &|_| true) {
            match result {
                Ok(time) => times[index] = time,
                Err(cause) if cause.is_usage() => {
                    for row in self.rows.iter_mut().filter(|row| row.1 == Ok(index)) {
                        row.1 = Err(cause.to_string());
                    }
                }
                Err(cause) => return Err(self.runs[index].failed(cause)),
            }
        }
        Ok(self.validation(machine, &times))
    }

    /// The time in microseconds of each run that is `wanted`, and NaN for the others.
    pub(super) fn simulate(
        &self,
        machine: &Machine,
        wanted: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<f64>, ValidateError> {
        let mut times = vec![f64::NAN; self.runs.len()];
        for (index, result) in self.attempt(machine, wanted) {
            times[index] = result.map_err(|cause| self.runs[index].failed(cause))?;
        }
        Ok(times)
    }

    fn attempt(&self, machine: &Machine, wanted: &dyn Fn(usize) -> bool) -> Vec<Attempt> {
        let machines = self.jobs.iter().map(|job| machine.granting(&job.nodes));
        let machines: Vec<Machine> = machines.collect();
        let mut order: Vec<usize> = (0..self.runs.len()).filter(|&run| wanted(run)).collect();
        // The longest start first, so that no thread is left alone with one at the end.
        order.sort_by_key(|&run| Reverse(self.runs[run].messages));
        let done = AtomicUsize::new(0);
        let simulate = |&index: &usize| {
            let run = &self.runs[index];
            let time = as_measured(&machines[run.job], &run.schedule, run.messages);
            (self.progress)(done.fetch_add(1, Ordering::Relaxed) + 1, order.len());
            (index, time)
        };
        let mut results: Vec<_> = order.iter().par_bridge().map(simulate).collect();
        results.sort_by_key(|result| result.0);
        results
    }

    pub(super) fn validation(&self, machine: &Machine, times: &[f64]) -> Validation {
        let predict = |(row, run): &(&Measurement, Result<usize, String>)| Prediction {
            measurement: (*row).clone(),
            range: machine.range(row.nodes),
            result: run
                .clone()
                .map(|run| (self.runs[run].schedule.ran(), times[run])),
        };
        Validation {
            rows: self.rows.iter().map(predict).collect(),
            warnings: self.warnings.clone(),
        }
    }
}

impl Run {
    fn failed(&self, cause: SimError) -> ValidateError {
        let line = self.line;
        ValidateError::Simulation { line, cause }
    }
}

/// A row's schedule and its number of messages, or the reason to skip the row.
fn schedule(
    with: &Validator<'_>,
    row: &Measurement,
    layout: &Layout,
) -> Result<(Schedule, u64), String> {
    let problem = Problem::builder(row.collective, with.machine.arrange(layout.clone()))
        .bytes(row.bytes)
        .capabilities(with.machine.capabilities(layout))
        .build()
        .map_err(|error| error.to_string())?;
    let plan = || {
        let spec = row.algorithm.parse::<Spec>()?;
        with.registry.schedule(&problem, &spec)
    };
    let schedule = plan().map_err(|error| error.to_string())?;
    let messages = crate::sweep::messages_within(&schedule, 1, with.max_messages);
    Ok((schedule, messages.map_err(|error| error.to_string())?))
}
