//! The `gatherkit` binary, run as its users run it.

mod accuracy;
mod bench;
mod command;
mod compare;
mod docs;
mod explain;
mod files;
mod goal;
mod machine;
mod pictures;
mod released;
mod schedules;
mod studies;
mod sweep;
mod synthesize;
mod tune;
