//! The synthesized schedules that win, which a tuning table names as files.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use gatherkit::Problem;
use gatherkit::schedule::TransferTable;
use gatherkit_sim::results::Record;
use gatherkit_sim::synthesize::{NAME, Synthesizer};
use gatherkit_sim::{Row, tune};

use crate::output;

/// Each problem's search, and its table once that has won.
#[derive(Default)]
pub(super) struct Synthesized(Vec<(Synthesizer, Problem, Arc<OnceLock<TransferTable>>)>);

impl Synthesized {
    /// Returns the synthesizer for the tuner of `problem`.
    pub(super) fn enter(&mut self, synthesizer: Synthesizer, problem: &Problem) -> Synthesizer {
        if let Err(reason) = synthesizer.check(problem) {
            crate::exit::warn(format_args!("no schedule is synthesized: {reason}"));
        }
        let table = Arc::<OnceLock<_>>::default();
        self.0
            .push((synthesizer.clone(), problem.clone(), table.clone()));
        synthesizer.with_keeper(move |made| _ = table.set(made.table().clone()))
    }

    /// Writes the winners' schedules beside `path`, and then the table that names them.
    pub(super) fn write_table(&self, path: &Path, source: &str, winners: &[Row]) -> Result<()> {
        let (mut winners, mut files) = (winners.to_vec(), Vec::new());
        for row in winners.iter_mut().filter(|row| row.algorithm == NAME) {
            let (collective, nodes, ranks, bytes) =
                (row.collective, row.nodes, row.ranks, row.bytes);
            let is_its = |problem: &Problem| {
                (
                    problem.collective(),
                    problem.layout().nodes().len(),
                    problem.ranks(),
                ) == (collective, nodes, ranks)
                    && Record::of(problem, NAME).bytes() == bytes
            };
            let Some((synthesizer, problem, kept)) = self.0.iter().find(|it| is_its(&it.1)) else {
                continue;
            };
            let table = match kept.get() {
                Some(table) => table.clone(),
                // The row was resumed, or made by another process.
                None => synthesizer.synthesize(problem)?.table().clone(),
            };
            let stem = path.file_stem().unwrap_or_default().display();
            let name = format!("{stem}-{collective}-{nodes}-{ranks}-{bytes}.json");
            output::write_file(&path.with_file_name(&name), table.to_json())?;
            let table = table.with_name(&format!("{NAME}-{}", files.len()));
            row.ran = Some(table.name().to_owned());
            files.push((name, table));
        }
        let rules = tune::table(source, &winners)?;
        let rules = files
            .into_iter()
            .fold(rules, |rules, it| rules.with_schedule(it.0, it.1));
        output::write_file(path, rules.to_toml())
    }
}
