//! Fits the marked values of a machine file to measured jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use super::range;
use super::runs::Runs;
use super::{ValidateError, Validation};
use crate::study::fit::{Knob, Loss, Objective, Tangent, error, reach, turned};
use crate::{LogGops, Machine};

const FITTED: &str = "fitted from ";
const TIED: &str = "same as ";
/// Errors well below this count by their square, and those above it by their size.
const SCALE: f64 = 0.15;
/// Doubling a value from its start costs as much as one row that is 20% off.
const STIFFNESS: f64 = 2.0;
/// After a knob has moved this far, the slopes are measured again and the fit goes on.
const FAR: f64 = 1.2;
const MAX_ROUNDS: usize = 4;

/// A row counts once for each so many nodes, since a machine is mostly asked about large jobs.
const NODES_A_VOTE: usize = 128;

pub(super) fn refit(machine: &Machine, runs: &Runs<'_>) -> Result<Machine, ValidateError> {
    let fit = Fit::new(machine, runs)?;
    let mut fitted = fit.machine_at(&fit.solve(None)?)?;
    if fit.jobs().len() > 1 && machine.spec().is_some() {
        range::set(&mut fitted, &runs.validation(machine, &fit.folds()?))?;
    }
    Ok(fitted)
}

/// Each fold starts from the marks in the machine file, and its own job has no say in it.
pub(super) fn leave_one_job_out(
    machine: &Machine,
    runs: &Runs<'_>,
) -> Result<Validation, ValidateError> {
    let fit = Fit::new(machine, runs)?;
    if fit.jobs().len() < 2 {
        let reason = "leaving a job out needs at least two measured jobs";
        return Err(ValidateError::Refit(reason.to_owned()));
    }
    Ok(runs.validation(machine, &fit.folds()?))
}

struct Fit<'a> {
    machine: &'a Machine,
    runs: &'a Runs<'a>,
    /// The job, the run and the measured time of each row, once for each of its votes.
    rows: Vec<(&'a str, usize, f64)>,
    knobs: Vec<Knob>,
    /// For each knob, the runs that it can change.
    reach: Vec<Vec<bool>>,
    /// The model at the marks. The slopes owe nothing to the measured times, so folds share it.
    start: OnceLock<Tangent>,
}

impl<'a> Fit<'a> {
    fn new(machine: &'a Machine, runs: &'a Runs<'a>) -> Result<Self, ValidateError> {
        let votes = runs.rows.iter().filter_map(|(row, run)| {
            let vote = (row.job(), *run.as_ref().ok()?, row.measured_us?);
            Some(std::iter::repeat_n(vote, row.nodes.div_ceil(NODES_A_VOTE)))
        });
        let rows: Vec<_> = votes.flatten().collect();
        if rows.is_empty() {
            return Err(ValidateError::Refit("no row has a time to fit to".into()));
        }
        let knobs = match machine.loggops() {
            Some(model) => loggops_knobs(model),
            None => marked_knobs(machine).map_err(ValidateError::Refit)?,
        };
        let schedules = Vec::from_iter(runs.runs.iter().map(|run| &run.schedule));
        Ok(Self {
            reach: reach(&knobs, machine, &schedules),
            machine,
            runs,
            rows,
            knobs,
            start: OnceLock::new(),
        })
    }

    fn jobs(&self) -> BTreeSet<&'a str> {
        self.rows.iter().map(|row| row.0).collect()
    }

    /// Each run's time after a fit without its job. Jobs with no times are predicted from all.
    fn folds(&self) -> Result<Vec<f64>, ValidateError> {
        let (runs, jobs) = (self.runs, self.jobs());
        let mut times = vec![f64::NAN; runs.runs.len()];
        let unmeasured = (0..times.len()).any(|run| !jobs.contains(runs.job_of(run)));
        for job in jobs
            .iter()
            .copied()
            .map(Some)
            .chain(unmeasured.then_some(None))
        {
            let machine = self.machine_at(&self.solve(job)?)?;
            let is_own = |run| jobs.get(runs.job_of(run)).copied() == job;
            let own = runs.simulate(&machine, &is_own)?;
            for (time, own) in times.iter_mut().zip(own).filter(|pair| !pair.1.is_nan()) {
                *time = own;
            }
        }
        Ok(times)
    }

    fn machine_at(&self, at: &[f64]) -> Result<Machine, ValidateError> {
        Ok(turned(self.machine, &self.knobs, at, |_, _| None)?)
    }

    fn objective(&self, without: Option<&str>) -> Objective {
        let scale = |row: &(&str, _, _)| match without {
            Some(job) if job == row.0 => f64::INFINITY,
            _ => SCALE,
        };
        Objective {
            scales: self.rows.iter().map(scale).collect(),
            ranges: self.knobs.iter().map(Knob::range).collect(),
            loss: Loss::Absolute,
            // The values that LogGOPS starts from are seldom more than its defaults.
            stiffness: self.machine.loggops().map_or(STIFFNESS, |_| 0.05),
        }
    }

    /// The best positions of the knobs, for all jobs or `without` one.
    fn solve(&self, without: Option<&str>) -> Result<Vec<f64>, ValidateError> {
        let objective = self.objective(without);
        let mut tangent = match self.start.get() {
            Some(start) => start.clone(),
            None => {
                let model = |at: &[f64], only| self.errors(at, only, None);
                let start = Tangent::new(&model, &vec![0.0; self.knobs.len()], &objective.ranges)?;
                self.start.get_or_init(|| start).clone()
            }
        };
        let model = |at: &[f64], only| self.errors(at, only, without);
        for _ in 0..MAX_ROUNDS {
            let from = tangent.at.clone();
            objective.descend(&model, &mut tangent, 0.4, 8)?;
            if from
                .iter()
                .zip(&tangent.at)
                .all(|(a, b)| (a - b).abs() < FAR)
            {
                break;
            }
            tangent = Tangent::new(&model, &tangent.at, &objective.ranges)?;
        }
        Ok(tangent.at)
    }

    fn errors(
        &self,
        at: &[f64],
        only: Option<usize>,
        without: Option<&str>,
    ) -> Result<Vec<f64>, ValidateError> {
        let counts = |job| without != Some(job);
        let wanted =
            |run| counts(self.runs.job_of(run)) && only.is_none_or(|knob| self.reach[knob][run]);
        let times = self.runs.simulate(&self.machine_at(at)?, &wanted)?;
        let error = |&(job, run, measured): &(&'a str, usize, _)| match counts(job) {
            true => error(times[run], measured),
            false => 0.0,
        };
        Ok(self.rows.iter().map(error).collect())
    }
}

/// LogGOPS has no comments to mark, so all five times are fitted, from where they are.
fn loggops_knobs(model: &LogGops) -> Vec<Knob> {
    let knob = |(key, ns)| {
        let small = if matches!(key, "G" | "O") {
            0.01
        } else {
            100.0
        };
        Knob::new(key, LogGops::unit(key), ns).within(small)
    };
    model.times().map(knob).into()
}

fn marked_knobs(machine: &Machine) -> Result<Vec<Knob>, String> {
    let marked = |mark: &'static str| {
        machine.values().filter_map(move |(key, value)| {
            let rest = value.note.strip_prefix(mark)?.split([';', ':']).next()?;
            Some((key, value.unit, rest.trim()))
        })
    };
    let mut knobs = BTreeMap::new();
    for (key, unit, start) in marked(FITTED) {
        let fail = |why: &str| format!("`{key}` is {FITTED}`{start}`, but {why}");
        let unit = unit.ok_or_else(|| fail("only times, bandwidths and ratios can be fitted"))?;
        let value = unit.parse(start).map_err(|why| fail(&why))?;
        if value == 0.0 || value.is_infinite() {
            return Err(fail("a fit starts from a finite value above zero"));
        }
        knobs.insert(key.as_str(), Knob::new(key, unit, value));
    }
    for (key, unit, leader) in marked(TIED) {
        match knobs.get_mut(leader) {
            Some(knob) if unit == Some(knob.unit) => knob.keys.push(key.clone()),
            Some(_) => {
                return Err(format!(
                    "`{key}` cannot be the {TIED}`{leader}`: their units differ"
                ));
            }
            None => {}
        }
    }
    if knobs.is_empty() {
        return Err(format!(
            "the machine marks nothing to fit; end a value's line with a comment such as \
             `# {FITTED}500 ns`"
        ));
    }
    Ok(knobs.into_values().collect())
}
