//! Predicts a table of measured times, and scores the predictions.
//!
//! ```
//! use gatherkit::Registry;
//! use gatherkit_sim::Machine;
//! use gatherkit_sim::validate::{Measurements, Validator};
//!
//! let table: Measurements = "collective,algorithm,nodes,bytes,measured_us
//!     allgather,ring,16,8,52
//!     allgather,bruck,16,8,15".parse()?;
//! let (machine, registry) = (Machine::load("lumi")?, Registry::builtin());
//! let validation = Validator::new(&machine, &registry).predict(&table)?;
//! let score = validation.score(|_| true).expect("both rows were measured");
//! assert_eq!(score.winner_slowdown(), Some(1.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allocations;
mod measurements;
mod range;
mod refit;
mod runs;
mod score;
mod timing;

pub use allocations::Allocations;
pub use measurements::{Measurement, Measurements};
pub use score::Score;
pub(crate) use timing::as_measured;

use gatherkit::Registry;

use crate::{Machine, MachineError, SimError, Sweep};
use runs::Runs;

/// Why a table cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct TableError(#[from] gatherkit::table::TableError);

impl TableError {
    /// The line at fault, counted from 1, if the fault has one.
    pub fn line(&self) -> Option<usize> {
        self.0.line()
    }
}

/// Why a table could not be predicted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ValidateError {
    /// The allocations contradict themselves or the measurements.
    #[error(transparent)]
    Allocations(TableError),
    /// The machine refused an allocation or a fitted value.
    #[error(transparent)]
    Machine(#[from] MachineError),
    /// A row could not be simulated.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Simulation {
        /// The row's line in the measurements.
        line: usize,
        /// What went wrong.
        cause: SimError,
    },
    /// There is nothing to fit, or nothing to fit it to.
    #[error("{0}")]
    Refit(String),
}

/// One row of a table, and what the simulator makes of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    measurement: Measurement,
    /// What ran and its time in microseconds, or why nothing did.
    result: Result<(String, f64), String>,
    range: Option<[f64; 2]>,
}

impl Prediction {
    /// The row.
    pub fn measurement(&self) -> &Measurement {
        &self.measurement
    }

    /// The simulated time in microseconds, unless the row was skipped.
    pub fn predicted_us(&self) -> Option<f64> {
        self.result.as_ref().ok().map(|result| result.1)
    }

    /// Where 80% of real jobs should fall, in microseconds, if the machine [knows](Machine::range).
    pub fn range_us(&self) -> Option<[f64; 2]> {
        let predicted = self.predicted_us()?;
        Some(self.range?.map(|factor| predicted * factor))
    }

    /// What the row's algorithm resolved to, unless the row was skipped.
    pub fn ran(&self) -> Option<&str> {
        self.result.as_ref().ok().map(|result| result.0.as_str())
    }

    /// Why there is no prediction.
    pub fn skipped(&self) -> Option<&str> {
        self.result.as_ref().err().map(String::as_str)
    }
}

/// The predictions for a whole table.
#[derive(Clone, Debug, PartialEq)]
pub struct Validation {
    rows: Vec<Prediction>,
    warnings: Vec<String>,
}

impl Validation {
    /// One for each row of the table, in order.
    pub fn rows(&self) -> &[Prediction] {
        &self.rows
    }

    /// Jobs that could not be put where the allocations say.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Scores the rows for which `include` holds. `None` if none has both times.
    pub fn score(&self, include: impl Fn(&Measurement) -> bool) -> Option<Score> {
        let rows = self.rows.iter().filter(|row| include(&row.measurement));
        let timed = rows
            .clone()
            .filter_map(|row| Some((&row.measurement, row.predicted_us()?)));
        let is_held = |row: &Prediction| {
            let [low, high] = row.range_us()?;
            Some((low..=high).contains(&row.measurement.measured_us?))
        };
        Some(Score::new(timed)?.holding(rows.filter_map(is_held)))
    }
}

/// Simulates measured jobs on a machine.
#[derive(Clone, Copy)]
pub struct Validator<'a> {
    machine: &'a Machine,
    registry: &'a Registry,
    allocations: Option<&'a Allocations>,
    max_messages: u64,
    progress: &'a (dyn Fn(usize, usize) + Sync),
}

impl<'a> Validator<'a> {
    /// Jobs go where the machine's own `job.allocation` puts them.
    pub fn new(machine: &'a Machine, registry: &'a Registry) -> Self {
        Self {
            machine,
            registry,
            allocations: None,
            max_messages: Sweep::DEFAULT_MAX_MESSAGES,
            progress: &|_, _| {},
        }
    }

    /// Puts jobs on the nodes that they had.
    #[must_use]
    pub fn with_allocations(mut self, allocations: &'a Allocations) -> Self {
        self.allocations = Some(allocations);
        self
    }

    /// Skips rows that take more messages than this.
    #[must_use]
    pub fn with_max_messages(mut self, limit: u64) -> Self {
        self.max_messages = limit;
        self
    }

    /// Reports how many of a batch of simulations are done, and how many there are.
    #[must_use]
    pub fn with_progress(mut self, report: &'a (dyn Fn(usize, usize) + Sync)) -> Self {
        self.progress = report;
        self
    }

    /// Predicts every row, with no regard to the measured times. A row that the machine or its
    /// algorithm cannot run is [skipped](Prediction::skipped).
    pub fn predict(&self, table: &Measurements) -> Result<Validation, ValidateError> {
        Runs::new(self, table)?.predict(self.machine)
    }

    /// Fits to the table each value whose comment in the machine file starts with
    /// `fitted from`, beginning at the value named there. One commented `same as KEY` follows
    /// that key. Of LogGOPS it fits L, o, g, G and O, beginning at their values.
    ///
    /// With several jobs it also finds the machine's [range](Machine::range), by leaving each out.
    pub fn refit(&self, table: &Measurements) -> Result<Machine, ValidateError> {
        refit::refit(self.machine, &Runs::new(self, table)?)
    }

    /// Predicts each job after a [`refit`](Self::refit) to the other jobs alone.
    pub fn leave_one_job_out(&self, table: &Measurements) -> Result<Validation, ValidateError> {
        refit::leave_one_job_out(self.machine, &Runs::new(self, table)?)
    }
}

impl std::fmt::Debug for Validator<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Validator");
        fields.field("machine", &self.machine.name());
        fields.finish_non_exhaustive()
    }
}
