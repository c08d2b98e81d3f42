//! GOAL files among the algorithms of a sweep.

use std::sync::Arc;

use gatherkit::text::format_size;
use gatherkit::{Problem, Spec};

use super::{Sweep, SweepError};
use crate::Noise;
use crate::goal::{Goal, RunError};
use crate::results::Record;

impl Sweep {
    /// Has `name` stand for a GOAL file. It is timed as it is, with the problem's layout, and its
    /// rows have `proved` false.
    #[must_use]
    pub fn with_goal(mut self, name: &str, goal: impl Into<Arc<Goal>>) -> Self {
        self.goals.push((Spec::new(name), goal.into()));
        self
    }

    pub(super) fn goal(&self, algorithm: &Spec) -> Option<&Goal> {
        let found = self.goals.iter().rfind(|(name, _)| name == algorithm);
        found.map(|(_, goal)| &**goal)
    }

    pub(super) fn time_goal(
        &self,
        goal: &Goal,
        problem: &Problem,
        name: &Spec,
    ) -> Result<Record, SweepError> {
        let (own, ranks) = (goal.ranks(), problem.ranks());
        let skipped = |reason: &str| self.skipped(problem, name, reason).with("proved", false);
        if own != ranks {
            return Ok(skipped(&format!(
                "the schedule is for {own} ranks, not {ranks}"
            )));
        }
        if self.calls.get() > 1 {
            return Ok(skipped("a GOAL file is timed once, not back to back"));
        }
        let run = |noise: &Noise, seed| {
            let run = goal.run_with(&self.machine, problem.layout(), noise, seed)?;
            Ok((run.outcome().latency(), run.outcome().messages()))
        };
        let mut ran = gatherkit::schedule::Ran::from(name.name());
        ran.notes.push(Goal::UNPROVED.to_owned());
        let block = goal.likely_block(problem.collective());
        if block != problem.total_bytes() / ranks as u64 {
            let size = format_size(block);
            (ran.notes).push(format!("its messages are those of blocks of {size}"));
        }
        // The bound holds for what gathers these blocks, and nothing shows that the file does.
        let row = |run| {
            let row = self.row(problem, name, Some(run)).with_ran(ran);
            row.with("bound_us", None::<f64>)
        };
        match self.over_runs(run, row) {
            Ok(row) => Ok(row.with("proved", false)),
            Err(RunError::Machine(cause)) => Err(SweepError::Simulation {
                algorithm: name.to_string(),
                ranks,
                cause,
            }),
            Err(fault) => {
                Ok(skipped(&format!("the schedule is wrong: {fault}")).with("valid", false))
            }
        }
    }
}
