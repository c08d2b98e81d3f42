//! Finds the fastest algorithm for each problem, and turns the winners into rules.
//!
//! ```
//! use gatherkit::{Collective, Layout, Problem, Registry};
//! use gatherkit_sim::tune::{self, Tuner};
//! use gatherkit_sim::{Machine, Sweep};
//!
//! let problem = Problem::builder(Collective::Gather, Layout::block(8, 4)?).bytes(8).build()?;
//! let tuner = Tuner::new(Sweep::new(Machine::load("qsnet2")?, Registry::builtin()));
//! let winner = tuner.tune(&problem)?;
//!
//! let table = tune::table("simulated on qsnet2", std::slice::from_ref(&winner))?;
//! let tuned = Registry::builtin().with_tuning(&table)?;
//! assert_eq!(Some(tuned.schedule(&problem, &"auto".parse()?)?.ran()), winner.ran);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod library;
mod neighbours;
mod rules;
mod search;

use gatherkit::{Problem, ScheduleError, Spec};

pub use library::{
    ExportError, Library, SizeRules, mpich_rules, openmpi_rules, openmpi_rules_with,
};
pub use rules::{fastest, table};

use crate::results::Record;
use crate::sweep::{Point, Searcher};
use crate::synthesize::Synthesizer;
use crate::{Gain, Row, Sweep, SweepError, Time};
use search::Search;

/// Searches algorithms, their parameters and their stages on a sweep's machine. If the sweep has
/// [noise](Sweep::with_noise), every candidate meets the same runs of it and the median counts.
///
/// It starts from each algorithm's defaults and changes one parameter at a time while that
/// helps. A simulation is given up as soon as it passes the time that it has to beat, and the
/// search ends when the best is within 1% of the machine's bound. The choices of `auto`, `openmpi`
/// and `mpich` are always timed, so a search of all algorithms ends with nothing slower.
#[derive(Clone, Debug)]
pub struct Tuner {
    sweep: Sweep,
    budget: u64,
    library: Option<Library>,
    algorithms: Vec<Spec>,
    synthesizer: Option<Synthesizer>,
}

impl Tuner {
    /// The messages that the search for one problem may simulate, by default.
    pub const DEFAULT_BUDGET: u64 = 40_000_000;

    /// A search of all the algorithms that `sweep` has.
    pub fn new(sweep: Sweep) -> Self {
        Self {
            sweep,
            budget: Self::DEFAULT_BUDGET,
            library: None,
            algorithms: Vec::new(),
            synthesizer: None,
        }
    }

    /// Leaves out the candidates that could take the search past this many simulated messages,
    /// over all their runs. A budget in seconds would give different winners from run to run.
    #[must_use]
    pub fn with_budget(mut self, messages: u64) -> Self {
        self.budget = messages;
        self
    }

    /// Searches these algorithms only, keeping the parameters that they set.
    #[must_use]
    pub fn with_algorithms(mut self, algorithms: impl IntoIterator<Item = Spec>) -> Self {
        self.algorithms = algorithms.into_iter().collect();
        self
    }

    /// Chooses among an MPI library's own algorithms only, so that the result can be exported.
    #[must_use]
    pub fn with_library(mut self, library: Library) -> Self {
        self.library = Some(library);
        self
    }

    /// Makes a schedule of `synthesizer`'s one more candidate, where the problem is within its
    /// limits. Its [keeper](Synthesizer::with_keeper) is shown those that win.
    #[must_use]
    pub fn with_synthesizer(mut self, synthesizer: Synthesizer) -> Self {
        self.synthesizer = Some(synthesizer);
        self
    }

    /// The fastest choice for `problem`, verified, with its [`Gain`] over the defaults.
    pub fn tune(&self, problem: &Problem) -> Result<Row, SweepError> {
        self.record(problem).map(Row::of)
    }

    /// The search for `problem`, as one row of a [`Batch`](crate::sweep::Batch).
    pub fn point(&self, problem: Problem) -> Point {
        let search = (
            self.budget,
            self.sweep.max_messages,
            self.library,
            &self.algorithms,
        );
        let more = self.synthesizer.iter().map(|it| format!("{it:?}"));
        let search = format!("{search:?}{}", String::from_iter(more));
        Point::searching(self.clone(), &self.sweep, &search, problem)
    }

    /// The best of the algorithms.
    fn search(&self, problem: &Problem) -> Result<Record, SweepError> {
        self.sweep.machine.check(problem.layout())?;
        let mut search = Search::new(&self.sweep, problem, self.budget);
        let defaults = search.time_in_full(["auto", "openmpi", "mpich"])?;
        let [auto_us, openmpi_us, mpich_us] = defaults.map(|time| time.map(Time::as_us));
        match self.library {
            Some(library) => {
                search.among(&library.algorithms(problem.collective(), problem.ranks()))?
            }
            None => search.from(&self.starts(problem)?)?,
        }
        let (candidates, pruned, budget_spent) = search.effort();
        let Some((spec, run)) = search.best() else {
            let reason = "no candidate applies within the limit on messages";
            return Ok(self.sweep.skipped(problem, &Spec::new("auto"), reason));
        };
        let schedule = self.sweep.registry.schedule(problem, &spec)?;
        if let Err(cause) = gatherkit::verify(&schedule) {
            return Err(SweepError::WrongWinner {
                algorithm: spec.to_string(),
                ranks: problem.ranks(),
                cause,
            });
        }
        let gain = Gain {
            auto_us,
            openmpi_us,
            mpich_us,
            candidates,
            pruned,
            budget_spent,
        };
        let row = match self.sweep.draws() {
            // The search kept only the median of the runs.
            Some(_) => self.sweep.time(&schedule, &spec)?,
            None => self
                .sweep
                .timed(&schedule, &spec, (run.latency, run.messages)),
        };
        Ok(row.with_all(gain))
    }

    /// Where the search starts, each with the parameters that it must keep.
    fn starts(&self, problem: &Problem) -> Result<Vec<(Spec, Spec)>, ScheduleError> {
        let (registry, collective) = (&self.sweep.registry, problem.collective());
        let mut named = self.algorithms.clone();
        if named.is_empty() {
            named.push(Spec::new("auto"));
            named.extend(
                registry
                    .algorithms(collective)
                    .chain(registry.selectors(collective))
                    .map(|info| Spec::new(info.name())),
            );
        }
        let mut starts = Vec::new();
        for spec in named {
            match registry.schedule(problem, &spec) {
                Ok(schedule) if starts.iter().any(|(start, _)| start == schedule.spec()) => {}
                Ok(schedule) => starts.push((schedule.spec().clone(), spec)),
                Err(ScheduleError::NotApplicable { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(starts)
    }
}

impl Searcher for Tuner {
    fn record(&self, problem: &Problem) -> Result<Record, SweepError> {
        let best = self.search(problem)?;
        let time = |row: &Record| row.latency_us().unwrap_or(f64::INFINITY);
        let has_room = time(&best) > 1.01 * best.time("bound_us").unwrap_or(0.0);
        let synthesizer = self.synthesizer.as_ref();
        let Some(synthesizer) = synthesizer.filter(|it| has_room && it.check(problem).is_ok())
        else {
            return Ok(best);
        };
        let made = synthesizer.plan(problem)?;
        let candidates = best.count("candidates").unwrap_or(0) + 1;
        let best = match time(made.record()) < time(&best) {
            true => synthesizer.keep(made).with_all(Row::of(best).gain),
            false => best,
        };
        Ok(best.with("candidates", candidates))
    }
}
