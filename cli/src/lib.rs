//! The `gatherkit` command as a library, so that your own algorithms get every command.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     // Add yours with `.with(MyAlgorithm)`.
//!     gatherkit_cli::run(gatherkit::Registry::builtin())
//! }
//! ```

mod args;
mod commands;
#[doc(hidden)]
pub mod embed;
mod exit;
mod files;
#[cfg(feature = "mpi")]
mod job;
mod launcher;
mod markup;
mod output;
mod sweep;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use gatherkit::Registry;

/// Gather and allgather algorithms: prove them, simulate them, run them.
#[derive(Parser)]
#[command(name = "gatherkit", version, max_term_width = 100)]
#[command(after_help = "Exit status: 0 success, 1 a failed check or run, 2 bad usage or input.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs the command that the process's arguments name, with the algorithms of `registry`.
pub fn run(registry: Registry) -> ExitCode {
    status(&registry).into()
}

fn status(registry: &Registry) -> u8 {
    let status = parse_and_run(registry)
        .map(exit::status)
        .unwrap_or_else(|usage| {
            let _ = usage.print();
            usage.exit_code() as u8
        });
    #[cfg(feature = "mpi")]
    if status != 0 {
        job::decline();
    }
    status
}

fn parse_and_run(registry: &Registry) -> Result<anyhow::Result<()>, clap::Error> {
    let mut parser = Cli::command();
    let words = std::iter::once(embed::name()).chain(embed::arguments());
    let matches = parser.try_get_matches_from_mut(words)?;
    let cli = Cli::from_arg_matches(&matches)?;
    Ok(files::check(&parser, &matches).and_then(|()| cli.command.run(registry)))
}
