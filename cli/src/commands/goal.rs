//! `goal export` and `goal run`.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gatherkit::input::Placement;
use gatherkit::{Layout, Registry};
use gatherkit_sim::goal::{Goal, RunError};
use gatherkit_sim::{Machine, Outcome, Time};
use serde::Serialize;
use serde_json::Number;

use super::export::{Format, Source, export};
use crate::args::{FormatArgs, MachineArgs, NoiseArgs};
use crate::exit;
use crate::output::{self, Results, grouped};

/// The most ranks that the table lists one by one.
const LISTED: usize = 64;

#[derive(clap::Subcommand, Debug)]
pub(crate) enum Args {
    /// Write one schedule as GOAL text to standard output
    Export(Source),
    /// Simulate a GOAL file and print when each rank finishes
    Run(Run),
}

#[derive(clap::Args, Debug)]
pub(crate) struct Run {
    /// The GOAL file, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    /// How many nodes the file's ranks are spread over
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    nodes: Option<u32>,

    /// [default: the machine's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks_per_node: Option<u32>,

    /// block, round-robin, each rank's node (0,1,1,0), or a host file [default: block]
    #[arg(long)]
    placement: Option<String>,

    #[command(flatten)]
    noise: NoiseArgs,

    /// The seed of noise
    #[arg(long, default_value_t = 0)]
    seed: u64,

    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(crate) fn run(args: &Args, registry: &Registry) -> Result<()> {
    match args {
        Args::Export(args) => export(args, Format::Goal, registry),
        Args::Run(args) => simulate(args),
    }
}

fn simulate(args: &Run) -> Result<()> {
    let machine = args.machine.load()?;
    let placement = args.placement.as_deref().map(Placement::load);
    let placement = placement.transpose().context("--placement")?;
    let goal = if args.file.as_os_str() == "-" {
        let stdin = io::stdin();
        ensure!(
            !io::IsTerminal::is_terminal(&stdin),
            "name a GOAL file, or pipe one to standard input"
        );
        Goal::from_reader(stdin.lock(), "<stdin>")?
    } else {
        Goal::read(&args.file)?
    };
    goal.warnings().iter().for_each(exit::warn);

    let layout = layout(args, &placement.unwrap_or_default(), &machine, goal.ranks())?;
    let noise = args.noise.noise.clone().unwrap_or_default();
    let run = goal.run_with(&machine, &layout, &noise, args.seed);
    let run = run.map_err(classify)?;
    run.warnings().iter().for_each(exit::warn);

    let outcome = run.outcome();
    let rows = outcome.finish_times().iter().enumerate();
    let rows = rows.map(|(rank, &time)| Row {
        rank,
        finish_ns: nanoseconds(time),
    });
    Results::new("goal run", rows)
        .with("machine", args.machine.json(&machine))
        .with("latency_us", outcome.latency().as_us())
        .with("messages", outcome.messages())
        .print(args.format.format, || {
            table(outcome, &args.machine.title(&machine))
        })
}

/// A run that failed exits 1, and one that was asked for wrongly 2.
pub(super) fn classify(error: RunError) -> anyhow::Error {
    match error {
        RunError::Machine(cause) if cause.is_usage() => cause.into(),
        error => exit::failed(error),
    }
}

fn layout(args: &Run, placement: &Placement, machine: &Machine, ranks: usize) -> Result<Layout> {
    let each = args.ranks_per_node.map(|each| each as usize);
    if let Some(layout) = placement
        .clone()
        .with_ranks_per_host(each.unwrap_or(1))?
        .given()
    {
        let agrees = |each| each * layout.nodes().len() == layout.ranks();
        ensure!(
            args.nodes.is_none() && each.is_none_or(agrees),
            "--placement gives each rank's node: leave out --nodes and --ranks-per-node"
        );
        let warning = machine.check_hosts(layout).context("--placement")?;
        warning.iter().for_each(exit::warn);
        return Ok(layout.clone());
    }
    let each = match (args.ranks_per_node, args.nodes) {
        (Some(each), _) => each as usize,
        (None, Some(nodes)) => ranks.div_ceil(nodes as usize),
        (None, None) => machine.ranks_per_node(),
    };
    let needed = ranks.div_ceil(each);
    ensure!(
        args.nodes.is_none_or(|nodes| nodes as usize == needed),
        "the file's {ranks} ranks fill {needed} nodes of {each}: change --nodes, or use --placement"
    );
    Ok(placement.layout(ranks, each)?)
}

#[derive(Serialize)]
struct Row {
    rank: usize,
    finish_ns: Option<Number>,
}

/// A whole number where it is one, as LogGOPSim prints it.
fn nanoseconds(time: Time) -> Option<Number> {
    match time.as_ps() {
        ps if ps.is_multiple_of(1_000) => Some((ps / 1_000).into()),
        _ => Number::from_f64(time.as_ns()),
    }
}

fn table(outcome: &Outcome, machine: &str) -> String {
    let times = outcome.finish_times();
    let is_whole = times.iter().all(|time| time.as_ps().is_multiple_of(1_000));
    let ns = |time: Time| match (grouped(time.as_ps() / 1_000), time.as_ps() % 1_000) {
        (whole, _) if is_whole => whole,
        (whole, ps) => format!("{whole}.{ps:03}"),
    };
    let (ranks, messages) = (grouped(times.len()), grouped(outcome.messages()));
    let mut text = format!("GOAL on {machine}; ranks: {ranks}, messages: {messages}\n\n");
    if times.len() <= LISTED {
        let rows = times.iter().enumerate();
        let rows = rows.map(|(rank, &time)| vec![rank.to_string(), ns(time)]);
        text += &output::table(["rank", "finish (ns)"], rows, ..);
        text += "\n";
    }
    let last = times.iter().position(|&time| time == outcome.latency());
    let (last, time) = (last.unwrap_or(0), ns(outcome.latency()));
    text += &format!("Rank {last} finishes last, at {time} ns.\n");
    if times.len() > LISTED {
        text += "--format csv lists every rank.\n";
    }
    text
}
