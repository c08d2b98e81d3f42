//! `gatherkit compare`.

pub(super) mod table;

use std::num::NonZeroU32;

use anyhow::{Result, bail};
use gatherkit::{Collective, Problem, Registry, Spec};
use gatherkit_sim::Sweep;
use gatherkit_sim::results::Record;
use gatherkit_sim::sweep::{Point, Variant};

use crate::args::{
    AlgorithmArgs, FormatArgs, LimitArgs, NoiseArgs, PictureArgs, ProblemArgs, RunsArgs,
    ScheduleArgs, StudyArgs, TuningArgs, machine_json,
};
use crate::exit;
use crate::markup::Markup;
use crate::output::{self, Format, Results};
use crate::sweep::SaveArgs;

/// A small, a medium and a large block.
pub(super) const DEFAULT_SIZES: &[u64] = &[8, 1 << 10, 64 << 10];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) algorithms: AlgorithmArgs,
    #[command(flatten)]
    schedules: ScheduleArgs,
    #[command(flatten)]
    tuning: TuningArgs,
    #[command(flatten)]
    limits: LimitArgs,
    /// Simulate this many calls back to back, and give the time for each
    #[arg(long, value_name = "N", default_value = "1", value_parser = calls, help_heading = None::<&str>)]
    repeat: NonZeroU32,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    pub(super) save: SaveArgs,
    #[command(flatten)]
    pub(super) problem: ProblemArgs,
    #[command(flatten)]
    machine: StudyArgs,
    #[command(flatten)]
    noise: NoiseArgs,
    #[command(flatten)]
    runs: RunsArgs,
    #[command(flatten)]
    pictures: PictureArgs,
}

fn calls(text: &str) -> Result<NonZeroU32, &'static str> {
    let calls = u32::try_from(crate::args::count(text)?).ok();
    let calls = calls.filter(|&calls| calls <= 1_000_000);
    calls
        .and_then(NonZeroU32::new)
        .ok_or("the limit is 1,000,000 calls")
}

fn default_algorithms(collective: Collective) -> &'static [&'static str] {
    match collective {
        Collective::Gather => &["linear", "binomial", "tree", "qsnet", "auto"],
        _ => &[
            "gather-broadcast",
            "recursive-doubling",
            "ring",
            "hardware-broadcast",
            "qsnet",
            "auto",
        ],
    }
}

/// What a command with these flags works out.
pub(super) trait Rows {
    const COMMAND: &'static str;
    const SIZES: &'static [u64];

    /// Those of a command line that names none.
    fn algorithms(collective: Collective) -> &'static [&'static str];

    fn points(
        &mut self,
        variant: &Variant,
        sweep: &Sweep,
        asked: Vec<(Problem, Spec)>,
    ) -> Result<Vec<Point>>;

    /// Writes any files of its own.
    fn finish(&self, _is_complete: bool) -> Result<()> {
        Ok(())
    }
}

struct Comparison;

impl Rows for Comparison {
    const COMMAND: &'static str = "compare";
    const SIZES: &'static [u64] = DEFAULT_SIZES;

    fn algorithms(collective: Collective) -> &'static [&'static str] {
        default_algorithms(collective)
    }

    fn points(
        &mut self,
        variant: &Variant,
        sweep: &Sweep,
        asked: Vec<(Problem, Spec)>,
    ) -> Result<Vec<Point>> {
        Ok(variant.points(sweep, asked)?)
    }
}

pub(crate) fn run(args: &Args, registry: &Registry) -> Result<()> {
    run_rows(args, registry, &mut Comparison)
}

pub(super) fn run_rows<R: Rows>(args: &Args, registry: &Registry, work: &mut R) -> Result<()> {
    let (registry, study) = (args.tuning.apply(registry)?, args.machine.study());
    let variants = crate::args::variants(&study)?;
    let machines = Vec::from_iter(variants.iter().map(|variant| variant.machine()));
    let files = &args.schedules;
    let registry = files.apply(registry, &args.algorithms)?;
    let algorithms = files.resolve(&args.algorithms, &registry, R::algorithms)?;
    let problems = files.points_on(&args.problem, &machines, &algorithms, R::SIZES)?;
    let (seed, runs) = (args.problem.seed, args.runs.count(&args.noise)?);

    let mut points = Vec::new();
    for (variant, problems) in variants.iter().zip(problems) {
        let mut sweep = files
            .add_goals(Sweep::new(variant.machine().clone(), registry.clone()))
            .with_max_messages(args.limits.max_messages)
            .with_repeat(args.repeat)
            .with_each_run(args.runs.each_run);
        if let Some(noise) = &args.noise.noise {
            sweep = sweep.with_noise(noise.clone(), seed, runs);
        }
        let own = work.points(variant, &sweep, problems)?.into_iter();
        points.extend(own.map(|point| {
            let fields = args.problem.origin().into_iter();
            fields.fold(point, |point, (key, value)| point.with_field(key, value))
        }));
    }
    let (first, varied) = (args.machine.first(), study.varied(&variants));
    for key in varied.keys() {
        if let Some(flag) = args.problem.overriding(key) {
            bail!("{flag} overrides every value of --vary {key}: give only one of them");
        }
    }
    args.pictures
        .check(&Vec::from_iter(varied.keys().cloned()))?;
    let mut header = Results::of(R::COMMAND, Vec::new()).with("machine", first.json(machines[0]));
    if args.machine.machine.len() > 1 {
        let each = machines
            .iter()
            .step_by(machines.len() / args.machine.machine.len());
        header = header.with("machines", Vec::from_iter(each.map(|it| machine_json(it))));
    }
    if !varied.is_empty() {
        header = header.with("varied", &varied);
    }
    let machine = |row: &Record| {
        let is_machines =
            |key: &&String| *key != "machine" && !key.to_lowercase().starts_with("algorithm.");
        let values = varied.keys().filter(is_machines);
        let values = values.filter_map(|key| Some(format!("{key}={}", row.text(key)?)));
        let changes = Vec::from_iter(
            row.text("settings")
                .map(str::to_owned)
                .into_iter()
                .chain(values),
        );
        let name = row
            .text("machine")
            .filter(|_| varied.contains_key("machine"));
        let with = if changes.is_empty() { "" } else { " with " };
        format!(
            "{}{with}{}",
            name.unwrap_or(first.name(machines[0])),
            changes.join(", ")
        )
    };
    args.save.run(header, points, |results, is_complete| {
        let (rows, uneven) = (&results.0.rows, args.problem.has_counts());
        let tables = table::Tables {
            rows,
            machine: &machine,
            uneven,
        };
        let drawn = work.finish(is_complete).and(args.pictures.draw(&results.0));
        drawn.and(match args.output.format {
            Format::Latex => output::print(&tables.to(Markup::Latex)),
            Format::Markdown => output::print(&tables.to(Markup::Markdown)),
            format => results.print(format, || match args.is_the_papers_setting() {
                true => tables.to_text() + &table::beside_the_paper(rows),
                false => tables.to_text(),
            }),
        })?;
        match results.0.rows.iter().find(|row| row.is_wrong()) {
            Some(row) => Err(exit::failed(format_args!(
                "`{}` on {} ranks: {}",
                row.algorithm(),
                row.ranks(),
                row.text("skipped").unwrap_or_default()
            ))),
            None => Ok(()),
        }
    })
}

impl Args {
    /// Whether the command line says what to run.
    pub(super) fn names_any(&self) -> bool {
        !self.algorithms.algorithms.is_empty() || self.schedules.names_any()
    }

    fn is_the_papers_setting(&self) -> bool {
        let Self {
            machine,
            noise,
            problem,
            ..
        } = self;
        matches!(&machine.machine[..], [one] if one.eq_ignore_ascii_case("qsnet2"))
            && (machine.set.is_empty() && machine.vary.is_empty())
            && (noise.noise.is_none() && self.repeat.get() == 1)
            && !problem.has_counts()
    }
}
