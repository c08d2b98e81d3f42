//! Writing an algorithm.
//!
//! An [`Algorithm`] turns a [`Group`] of members, each with one block, into a [`Stage`]: for
//! each member and step, the [`Part`]s that it sends and receives. It never sees buffers,
//! displacements or nodes unless it asks, so the same code serves per-rank counts, any root, in
//! place, and any stage of a hierarchical algorithm.
//!
//! ```
//! use gatherkit::algorithm::{Algorithm, Args, Group, Info, Part, Stage};
//! use gatherkit::{Collective, Layout, Problem, Registry, ScheduleError};
//!
//! struct BackwardRing;
//!
//! impl Algorithm for BackwardRing {
//!     fn info(&self) -> Info {
//!         Info::new(Collective::Allgather, "backward-ring", "The ring, the other way round")
//!     }
//!
//!     fn plan(&self, group: &Group, _: &Args) -> Result<Stage, ScheduleError> {
//!         let p = group.size();
//!         Ok(Stage::new(group, move |_| p - 1, move |me, i, step| {
//!             step.send(me + p - 1, Part::block(me + i));
//!             step.recv(me + 1, Part::block(me + i + 1));
//!         }))
//!     }
//! }
//!
//! let registry = Registry::builtin().with(BackwardRing);
//! let problem = Problem::builder(Collective::Allgather, Layout::block(3, 2)?).bytes(8).build()?;
//! gatherkit::verify(&registry.schedule(&problem, &"backward-ring".parse()?)?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod args;
mod group;
mod info;
mod overlap;
mod shifts;
mod stage;
mod step;

pub use args::Args;
pub use group::Group;
pub use info::{Info, Param};
pub(crate) use shifts::{Shift, Shifts};
pub use stage::Stage;
pub use step::{Part, Step};

pub(crate) use args::{Resolved, Value};
pub(crate) use info::Kind;

use crate::{Problem, ScheduleError, Spec};

/// A way to gather or allgather.
pub trait Algorithm: Send + Sync + 'static {
    /// Its name, parameters and costs.
    fn info(&self) -> Info;

    /// Its steps for `group`. This must be pure: every rank plans for itself and has to reach
    /// the same answer. Tables that all members need are built here, once.
    fn plan(&self, group: &Group, args: &Args) -> Result<Stage, ScheduleError>;
}

/// A name that stands for a choice among algorithms, such as `auto`.
pub trait Selector: Send + Sync + 'static {
    /// Its name.
    fn info(&self) -> Info;

    /// The algorithm for `problem`. Like planning, this must be pure.
    fn select(&self, problem: &Problem) -> Result<Spec, ScheduleError>;

    /// As [`select`](Self::select), for a selector with parameters. `spec` has those that were
    /// given, checked against its [`Info`].
    fn select_with(&self, problem: &Problem, spec: &Spec) -> Result<Spec, ScheduleError> {
        let _ = spec;
        self.select(problem)
    }
}
