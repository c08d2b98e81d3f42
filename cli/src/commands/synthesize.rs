//! `gatherkit synthesize`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use gatherkit::{Collective, Problem, Registry, Spec};
use gatherkit_sim::Sweep;
use gatherkit_sim::sweep::{Point, Variant};
use gatherkit_sim::synthesize::{Synthesis, Synthesizer};

use super::compare::{self, Rows};
use crate::args::count;
use crate::output;

#[derive(clap::Args)]
#[group(id = "synthesis")]
pub(crate) struct Args {
    /// Keep the schedule in this file, for --schedule. It takes one machine, job and size
    #[arg(long = "save", value_name = "FILE")]
    schedule_file: Option<PathBuf>,

    /// The pieces that the plans for each size may deliver in all
    #[arg(long, value_name = "N", default_value_t = Synthesizer::DEFAULT_EFFORT, value_parser = count)]
    effort: u64,

    /// The messages that the search of the catalogue may simulate for each size [default: by the job]
    #[arg(long, value_name = "N", value_parser = count)]
    budget: Option<u64>,

    #[command(flatten)]
    compare: compare::Args,
}

struct Syntheses<'a> {
    args: &'a Args,
    /// Without the files of `--schedule`.
    catalogue: &'a Registry,
    /// With `--save`, the one search, and then what it made.
    search: Option<(Synthesizer, Problem)>,
    made: Arc<OnceLock<Synthesis>>,
}

pub(crate) fn run(mut args: Args, registry: &Registry) -> Result<()> {
    if !args.compare.names_any() {
        let algorithms = &mut args.compare.algorithms;
        algorithms.collective.get_or_insert(Collective::Allgather);
    }
    let mut rows = Syntheses {
        args: &args,
        catalogue: registry,
        search: None,
        made: Arc::default(),
    };
    compare::run_rows(&args.compare, registry, &mut rows)
}

impl Rows for Syntheses<'_> {
    const COMMAND: &'static str = "synthesize";
    const SIZES: &'static [u64] = &[1 << 20];

    fn algorithms(_: Collective) -> &'static [&'static str] {
        &["auto"]
    }

    fn points(
        &mut self,
        variant: &Variant,
        sweep: &Sweep,
        asked: Vec<(Problem, Spec)>,
    ) -> Result<Vec<Point>> {
        let (args, compare) = (self.args, &self.args.compare);
        // A file that is printed beside the result must not become the result.
        let own = match compare.names_any() {
            true => sweep.clone().with_registry(self.catalogue.clone()),
            false => sweep.clone(),
        };
        let synthesizer = Synthesizer::new(own)
            .with_seed(compare.problem.seed)
            .with_effort(args.effort)
            .with_progress(compare.save.status());
        let mut synthesizer = args
            .budget
            .into_iter()
            .fold(synthesizer, Synthesizer::with_budget);
        if args.schedule_file.is_some() {
            let made = self.made.clone();
            synthesizer = synthesizer.with_keeper(move |it| _ = made.set(it.clone()));
        }

        // Each problem comes once with each algorithm of its collective.
        let mut points = Vec::new();
        for of_collective in asked.chunk_by(|a, b| a.0.collective() == b.0.collective()) {
            for (problem, _) in of_collective.iter().filter(|it| it.1 == of_collective[0].1) {
                synthesizer.check(problem)?;
                let earlier = self.search.replace((synthesizer.clone(), problem.clone()));
                ensure!(
                    earlier.is_none() || args.schedule_file.is_none(),
                    "--save keeps one schedule: give one machine, collective, job and size"
                );
                points.push(variant.label(synthesizer.point(problem.clone())));
                if !compare.names_any() {
                    let best = synthesizer.rival(problem).point(problem.clone());
                    points.push(variant.label(best).with_field("algorithm", "catalogue"));
                }
            }
        }
        let named = variant.points(sweep, asked)?;
        points.extend(named.into_iter().filter(|_| compare.names_any()));
        Ok(points)
    }

    fn finish(&self, is_complete: bool) -> Result<()> {
        let Some((path, (synthesizer, problem))) =
            self.args.schedule_file.as_ref().zip(self.search.as_ref())
        else {
            return Ok(());
        };
        let table = match self.made.get() {
            Some(made) => made.table().clone(),
            // The row was resumed, or made by another process. The same search gives the same table.
            None if is_complete => synthesizer.synthesize(problem)?.table().clone(),
            None => return Ok(()),
        };
        output::write_file(path, table.to_json())
    }
}
