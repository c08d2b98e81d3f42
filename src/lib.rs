//! Gather and allgather algorithms, written once as pure schedules, then proved correct or run on
//! real bytes. `gatherkit-sim` times the same schedules on a simulated cluster, and
//! `gatherkit-mpi` runs them over MPI.
//!
//! # Run a collective
//!
//! Each rank has a [`Communicator`](exec::Communicator) on some [transport]. Here the ranks are
//! threads, and `auto` chooses the algorithm.
//!
//! ```
//! # #[cfg(feature = "runtime")] {
//! use gatherkit::exec::{Communicator, Error};
//!
//! let results = Communicator::on_threads(3, |comm| {
//!     let mut all = [0u32; 3];
//!     comm.allgather(&[10 * comm.rank().get()], &mut all)?;
//!     Ok::<_, Error>(all)
//! })?;
//! assert_eq!(results, [[0, 10, 20]; 3]);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every rank makes the same calls in the same order. [`exec`] also has gather, per-rank counts,
//! persistent plans and futures.
//!
//! # Plan a schedule and prove it
//!
//! A [`Problem`] says where the ranks are and how large their blocks. The [`Registry`] turns it
//! and an algorithm's name into a [`Schedule`], and [`verify`] proves that correct under any timing.
//!
//! ```
//! use gatherkit::{Collective, Layout, Node, Problem, Rank, Registry};
//!
//! let uneven_nodes = Layout::from_nodes([0, 1, 1, 0, 2].map(Node::new))?;
//! let problem = Problem::builder(Collective::Gather, uneven_nodes)
//!     .counts([8, 0, 1024, 8, 8])
//!     .root(Rank::new(2))
//!     .build()?;
//! let schedule = Registry::builtin().schedule(&problem, &"hierarchical:inter=tree".parse()?)?;
//!
//! let proof = gatherkit::verify(&schedule)?;
//! assert_eq!(proof.most_received(), 24);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A schedule does no I/O, reads no clock and is never stored: it gives any round of any rank on
//! demand. Messages between two ranks match in the order that they were started.
//!
//! # Go further
//!
//! | To | See |
//! |---|---|
//! | Write an algorithm, in about 20 lines | [`algorithm`], and [`Checker`] to test it |
//! | Run over your own network | [`transport`] |
//! | Have `auto` follow your machine's tuning | [`TuningTable`] |
//! | Time collectives | [`bench`](mod@bench) |
//! | Give schedules a meaning of your own | [`schedule`] |
//!
//! # Features
//!
//! With neither, the crate is problems, algorithms, schedules and the verifier, and has no I/O and
//! no `unsafe`. Both are on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `runtime` | [`exec`], [`transport`] and [`bench`](mod@bench) |
//! | `files` | [`input`], [`text::read_file`], and reading and writing a [`TuningTable`] or a [`schedule::TransferTable`] |

#![deny(unsafe_code)]
#![cfg_attr(not(feature = "runtime"), forbid(unsafe_code))]

pub mod algorithm;
mod algorithms;
#[doc(hidden)]
pub mod figures;
#[cfg(feature = "files")]
mod files;
#[doc(hidden)]
pub mod interrupt;
mod problem;
mod registry;
#[cfg(feature = "runtime")]
mod runtime;
pub mod schedule;
mod spec;
pub mod text;
mod tuning;
mod verify;

#[cfg(feature = "files")]
pub use files::input;
#[cfg(feature = "files")]
#[doc(hidden)]
pub use files::table;
pub use problem::{
    Capabilities, Collective, Costs, Layout, MessageCosts, NetworkMulticast, Node, Problem,
    ProblemBuilder, ProblemError, Rank,
};
pub use registry::{Registry, ScheduleError};
#[cfg(feature = "runtime")]
pub use runtime::{bench, exec, transport};
pub use schedule::Schedule;
pub use spec::{Spec, SpecError};
pub use tuning::{TuningError, TuningRule, TuningTable};
pub use verify::{CheckError, Checker, Fault, Proof, VerifyError, verify};
