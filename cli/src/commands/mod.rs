//! The commands, one to a module.

mod bench;
mod calibrate;
mod compare;
mod completions;
mod explain;
mod export;
mod goal;
mod list;
mod machine;
mod plot;
mod synthesize;
mod tune;
mod validate;
mod verify;

use anyhow::Result;
use gatherkit::Registry;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Simulate algorithms side by side; with no arguments, on the 980 × 4 QsNetII machine
    Compare(compare::Args),
    /// Prove schedules correct
    Verify(verify::Args),
    /// Search for the fastest algorithm at each size, and write tuning rules
    Tune(tune::Args),
    /// Make a schedule for exactly this machine, job and size, and time it beside the catalogue's best
    Synthesize(synthesize::Args),
    /// Show the algorithms with their parameters and costs, and the machine presets
    List(list::Args),
    /// Print a machine as a file to edit, or as a graph
    Machine(machine::Args),

    /// Run and time real collectives, on threads or under mpirun
    Bench(bench::Args),

    /// Show where the time of one simulated run went
    Explain(explain::Args),

    /// Draw saved results again, or lay several over each other
    Plot(plot::Args),
    /// Print one schedule as JSON, MSCCL XML or GOAL
    Export(export::Args),
    /// Write a schedule in LogGOPSim's GOAL format, or simulate a GOAL file
    #[command(subcommand)]
    Goal(goal::Args),

    /// Print a machine file fitted to the output of OSU, IMB or bench
    Calibrate(calibrate::Args),

    /// Predict a table of measured times, and score the predictions
    Validate(validate::Args),

    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self, registry: &Registry) -> Result<()> {
        match self {
            Self::Compare(args) => compare::run(&args, registry),
            Self::Verify(args) => verify::run(&args, registry),
            Self::Tune(args) => tune::run(&args, registry),
            Self::Synthesize(args) => synthesize::run(args, registry),
            Self::List(args) => list::run(&args, registry),
            Self::Machine(args) => machine::run(&args),

            Self::Bench(args) => bench::run(&args, registry),

            Self::Explain(args) => explain::run(&args, registry),

            Self::Plot(args) => plot::run(&args),
            Self::Export(args) => export::run(&args, registry),
            Self::Goal(args) => goal::run(&args, registry),

            Self::Calibrate(args) => calibrate::run(&args, registry),
            Self::Validate(args) => validate::run(&args, registry),
            Self::Completions(args) => completions::run(&args),
        }
    }
}
