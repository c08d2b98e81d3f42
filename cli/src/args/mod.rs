//! Flags that several commands share, and what they resolve to.

mod algorithms;
mod limits;
mod machine;
mod pictures;
mod problem;
mod schedules;
mod sizes;
mod tuning;

pub(crate) use algorithms::AlgorithmArgs;
pub(crate) use limits::{LimitArgs, count};
pub(crate) use machine::{
    MachineArgs, NoiseArgs, RunsArgs, StudyArgs, machine_json, setting, variants,
};
pub(crate) use pictures::PictureArgs;
pub(crate) use problem::ProblemArgs;
pub(crate) use schedules::{Body, ScheduleArgs};
pub(crate) use sizes::Sizes;
pub(crate) use tuning::TuningArgs;

use crate::output::Format;

#[derive(clap::Args, Debug)]
pub(crate) struct FormatArgs {
    /// How to print the results
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub(crate) format: Format,
}
