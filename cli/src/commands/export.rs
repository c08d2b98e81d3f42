//! `gatherkit export`, and `goal export`.

use std::io::Write;

use anyhow::{Result, ensure};
use gatherkit::schedule::TransferTable;
use gatherkit::{NetworkMulticast, Problem, Registry, Schedule};
use gatherkit_sim::goal;

use crate::args::{
    AlgorithmArgs, Body, LimitArgs, MachineArgs, ProblemArgs, ScheduleArgs, TuningArgs,
};
use crate::output::{self, grouped};

/// So many fit a JSON file that can be read again, and take about 2 GiB to trace.
const MAX_MESSAGES: u64 = 10_000_000;
/// A GPU has at most 4,096 steps, and a message takes two. The rest allows for the estimate.
const MAX_MESSAGES_OF_A_GPU: u64 = 3_000;

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The format
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    to: Format,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Json,
    #[value(alias = "xml")]
    Msccl,
    Goal,
}

#[derive(clap::Args, Debug)]
pub(crate) struct Source {
    #[command(flatten)]
    algorithm: AlgorithmArgs,
    #[command(flatten)]
    schedules: ScheduleArgs,
    #[command(flatten)]
    limit: LimitArgs,
    #[command(flatten)]
    tuning: TuningArgs,
    #[command(flatten)]
    problem: ProblemArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(crate) fn run(args: &Args, registry: &Registry) -> Result<()> {
    export(&args.source, args.to, registry)
}

pub(super) fn export(args: &Source, format: Format, registry: &Registry) -> Result<()> {
    let registry = (args.schedules).apply(args.tuning.apply(registry)?, &args.algorithm)?;
    let files = args.schedules.files();
    files.iter().try_for_each(|it| it.check_proof("exported"))?;
    let flags = (&args.algorithm, &args.problem);
    let (problem, spec) = (args.schedules).single(flags, &registry, &args.machine.load()?)?;
    let schedule = registry.schedule(&without_multicast(&problem)?, &spec)?;
    args.limit.check(&schedule)?;
    let mut out = output::stdout();
    let table = match (format, files.first().map(|file| &file.body)) {
        (Format::Goal, _) => return Ok(goal::export(&schedule, out)?),
        (_, Some(Body::Table(table))) => table.clone(),
        _ => traced(&schedule, format)?,
    };
    match format {
        Format::Msccl => out.write_all(table.to_msccl(problem.in_place())?.as_bytes())?,
        _ => table.write_json(out)?,
    }
    Ok(())
}

/// None of the formats has one.
fn without_multicast(given: &Problem) -> Result<Problem> {
    let offered = given.capabilities().with_node_multicast(false);
    let counts = Vec::from_iter(given.all_ranks().map(|rank| given.count(rank)));
    let problem = Problem::builder(given.collective(), given.layout().clone())
        .capabilities(offered.with_network_multicast(NetworkMulticast::None))
        .counts(counts)
        .root(given.root())
        .in_place(given.in_place());
    Ok(problem.build()?)
}

fn traced(schedule: &Schedule, format: Format) -> Result<TransferTable> {
    let (messages, ranks) = (schedule.estimated_messages(), schedule.problem().ranks());
    let size = format!(
        "`{}` on {} ranks has about {} messages",
        schedule.spec().name(),
        grouped(ranks),
        grouped(messages)
    );
    ensure!(
        format != Format::Msccl || messages <= MAX_MESSAGES_OF_A_GPU * ranks as u64,
        "{size}, and MSCCL's runtimes have a limit of 64 thread blocks of 64 steps"
    );
    let limit = grouped(MAX_MESSAGES);
    ensure!(
        messages <= MAX_MESSAGES,
        "{size}, and the limit for this format is {limit}"
    );
    Ok(TransferTable::from_schedule(schedule)?)
}
