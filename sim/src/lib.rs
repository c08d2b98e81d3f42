//! Discrete-event simulation of gatherkit schedules.

mod engine;
mod machine;
mod study;

pub use engine::causes::{Activity, Cause, ResourceKind};
pub use engine::goal;
pub use engine::outcome::Outcome;
pub use machine::import;
pub use machine::loggops::{LogGops, LogGopsError};
pub use machine::noise::{Noise, NoiseError};
pub use machine::time::Time;
pub use machine::{Machine, MachineError, SimError};
/// The version of petgraph whose graphs [`Machine::set_graph`] takes.
pub use petgraph;
pub use study::explain::{
    ExplainOptions, Explanation, Interval, LevelTraffic, MessageTrace, ResourceUse, Segment,
    Unexpected,
};
pub use study::sweep::{Gain, Row, Spread, Sweep, SweepError};
pub use study::{calibrate, results, sweep, synthesize, tune, validate};
