//! `gatherkit tune`.

mod synthesized;
mod table;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gatherkit::{Collective, Registry, Spec};
use gatherkit_sim::results::{Document, Record};
use gatherkit_sim::synthesize::Synthesizer;
use gatherkit_sim::tune::{self, Library, Tuner};
use gatherkit_sim::{Row, Sweep};

use self::synthesized::Synthesized;
use crate::args::{
    AlgorithmArgs, FormatArgs, LimitArgs, MachineArgs, NoiseArgs, ProblemArgs, RunsArgs, count,
};
use crate::exit;
use crate::output::{self, Results};
use crate::sweep::SaveArgs;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Export {
    Openmpi,
    Mpich,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum SizeRules {
    /// Safe whatever the program's arguments
    None,
    /// Allgather and allgatherv, if ranks in place give equal send arguments and send types have one size
    Allgather,
    /// Gather too, which breaks a gather whose root uses MPI_IN_PLACE
    All,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    algorithms: AlgorithmArgs,

    /// Write a tuning table, which `auto` loads with --tuning
    #[arg(long, value_name = "FILE")]
    table: Option<PathBuf>,

    /// Choose among this MPI library's own algorithms, and print its rules file
    #[arg(long, value_enum, ignore_case = true, conflicts_with_all = ["algorithms", "format"])]
    export: Option<Export>,

    /// For --export mpich: the generic.json of your MPICH version, to merge the rules into
    #[arg(long, value_name = "FILE", requires = "export")]
    base: Option<PathBuf>,

    /// For --export openmpi: the collectives whose rules may depend on the size [default: none]
    #[arg(
        long,
        value_enum,
        ignore_case = true,
        value_name = "WHICH",
        requires = "export",
        conflicts_with = "base"
    )]
    size_rules: Option<SizeRules>,

    /// Take the winners from results that `bench` saved as JSON or CSV, and simulate nothing
    #[arg(long, value_name = "FILE", num_args = 1..)]
    #[arg(conflicts_with_all = ["algorithms", "budget", "ProblemArgs", "MachineArgs", "NoiseArgs", "RunsArgs", "SaveArgs"])]
    measured: Vec<PathBuf>,

    /// The messages that the search may simulate for each size, over all noisy runs
    #[arg(long, value_name = "N", default_value_t = Tuner::DEFAULT_BUDGET, value_parser = count)]
    budget: u64,

    /// Make a synthesized schedule one more candidate. With --table, winners are saved beside it
    #[arg(long, conflicts_with_all = ["export", "measured"])]
    synthesize: bool,

    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    save: SaveArgs,
    #[command(flatten)]
    problem: ProblemArgs,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    noise: NoiseArgs,
    #[command(flatten)]
    runs: RunsArgs,
}

/// Where the winners go.
struct Outputs<'a> {
    args: &'a Args,
    /// Where the times came from.
    source: String,
    /// The text of `--base`.
    base: String,
    synthesized: Synthesized,
}

pub(crate) fn run(args: &Args, registry: &Registry) -> Result<()> {
    let base = read_base(args)?;
    if !args.measured.is_empty() {
        return from_measurements(&Outputs {
            args,
            source: "measured".to_owned(),
            base,
            synthesized: Synthesized::default(),
        });
    }

    let variant = args.machine.variant()?;
    let machine = variant.machine().clone();
    let chosen = args.algorithms.resolve(registry, |_| &["all"])?;
    let mut collectives: Vec<(Collective, Spec)> = chosen
        .iter()
        .map(|&(of, _)| (of, Spec::new("auto")))
        .collect();
    collectives.dedup();
    let everything = args
        .algorithms
        .algorithms
        .iter()
        .all(|spec| spec.name() == "all");
    let mut sweep = Sweep::new(machine.clone(), registry.clone())
        .with_max_messages(args.limits.max_messages)
        .with_each_run(args.runs.each_run);
    let mut source = format!("simulated on {}", args.machine.title(&machine));
    let runs = args.runs.count(&args.noise)?;
    if let Some(noise) = &args.noise.noise {
        sweep = sweep.with_noise(noise.clone(), args.problem.seed, runs);
        source += &format!(" with noise {noise}");
    }

    let (mut points, mut synthesized) = (Vec::new(), Synthesized::default());
    for (problem, _) in
        args.problem
            .points(&machine, &collectives, super::compare::DEFAULT_SIZES)?
    {
        let own = chosen
            .iter()
            .filter(|(of, _)| *of == problem.collective() && !everything);
        let mut tuner = Tuner::new(sweep.clone())
            .with_budget(args.budget)
            .with_algorithms(own.map(|(_, spec)| spec.clone()));
        if args.synthesize {
            let synthesizer = Synthesizer::new(sweep.clone()).with_seed(args.problem.seed);
            let synthesizer = synthesizer.with_progress(args.save.status());
            tuner = tuner.with_synthesizer(synthesized.enter(synthesizer, &problem));
        }
        if let Some(library) = args.library() {
            tuner = tuner.with_library(library);
        }
        points.push(
            variant
                .label(tuner.point(problem))
                .with_field("seed", args.problem.seed),
        );
    }
    let outputs = Outputs {
        args,
        source,
        base,
        synthesized,
    };
    let header = Results::of("tune", Vec::new()).with("machine", args.machine.json(&machine));
    args.save.run(header, points, |results, complete| {
        outputs.finish(results, complete)
    })
}

impl Args {
    fn library(&self) -> Option<Library> {
        self.export.map(|export| match export {
            Export::Openmpi => Library::OpenMpi,
            Export::Mpich => Library::Mpich,
        })
    }

    fn size_rules(&self) -> tune::SizeRules {
        match self.size_rules {
            Some(SizeRules::None) | None => tune::SizeRules::None,
            Some(SizeRules::Allgather) => tune::SizeRules::Allgather,
            Some(SizeRules::All) => tune::SizeRules::All,
        }
    }
}

/// Reads `--base`, and tries it before the search and not after.
fn read_base(args: &Args) -> Result<String> {
    match (args.export, &args.base) {
        (Some(Export::Mpich), Some(path)) => {
            let base = gatherkit::text::read_file(path)?;
            tune::mpich_rules(&tune::table("", &[])?, &base)
                .with_context(|| path.display().to_string())?;
            Ok(base)
        }
        (Some(Export::Mpich), None) => bail!(
            "--export mpich needs --base FILE: MPICH's rules file replaces its whole selection tree, so ours are \
             merged into the generic.json of your version (maint/tuning/coll/mpir/generic.json in its source)"
        ),
        (_, Some(_)) => bail!("--base is for --export mpich only"),
        (_, None) => Ok(String::new()),
    }
}

fn from_measurements(outputs: &Outputs) -> Result<()> {
    let (args, mut rows) = (outputs.args, Vec::new());
    for path in &args.measured {
        rows.extend(
            self::rows(&Document::read(path)?).with_context(|| path.display().to_string())?,
        );
    }
    rows.retain(|row| args.algorithms.collectives().contains(&row.collective));
    let winners = tune::fastest(&rows, args.library());
    ensure!(
        !winners.is_empty(),
        "--measured: no row has a time for an algorithm that can be chosen"
    );
    outputs.finish(
        &Results::of("tune", winners.iter().map(Record::from).collect()),
        true,
    )
}

fn rows(results: &Document) -> Result<Vec<Row>> {
    let row = |(number, row)| Row::try_from(row).map_err(|why| anyhow!("row {number}: {why}"));
    (1..).zip(&results.rows).map(row).collect()
}

impl Outputs<'_> {
    fn finish(&self, results: &Results<Record>, complete: bool) -> Result<()> {
        let winners = &rows(&results.0)?;
        let print = || {
            results.print(self.args.output.format, || {
                table::tables(winners, &self.source)
            })
        };
        if !complete {
            // Rules made from some of the sizes would pass for the whole.
            if self.args.table.is_some() || self.args.export.is_some() {
                exit::warn("the search is not complete, so no rules are written");
            }
            return self.args.export.map_or_else(print, |_| Ok(()));
        }
        let rules = tune::table(&self.source, winners)?;
        let write = |path: &PathBuf| self.synthesized.write_table(path, &self.source, winners);
        let written = self.args.table.as_ref().map_or(Ok(()), write);
        written.and(match self.args.export {
            None => print(),
            Some(Export::Openmpi) => {
                let text = tune::openmpi_rules_with(&rules, self.args.size_rules())?;
                if self.args.size_rules.is_none()
                    && text != tune::openmpi_rules_with(&rules, tune::SizeRules::All)?
                {
                    exit::warn(
                        "where the winner depends on the size, the choice is left to the library: Open MPI's \
                         ranks can size one call differently, and then hang. If your program rules that out, \
                         see --size-rules",
                    );
                }
                output::print(&text)
            }
            Some(Export::Mpich) => output::print(&tune::mpich_rules(&rules, &self.base)?),
        })
    }
}
