//! Runs schedules on real bytes, over any [transport](crate::transport).
//!
//! ```
//! use gatherkit::exec::{Communicator, Error};
//!
//! let results = Communicator::on_threads(3, |comm| {
//!     let mine = [f64::from(comm.rank().get()); 2];
//!     let mut all = [0.0; 6];
//!     comm.allgather(&mine, &mut all)?;
//!     Ok::<_, Error>(all)
//! })?;
//! assert_eq!(results, [[0.0, 0.0, 1.0, 1.0, 2.0, 2.0]; 3]);
//! # Ok::<(), Error>(())
//! ```
//!
//! A [`Call`] adds displacements or names an algorithm. A [`Plan`] does the planning and checking
//! once, and can run without blocking, as a [`Request`].
//!
//! # Progress
//!
//! A thread that waits, tests or polls moves every run of that communicator, and those of the
//! process's other communicators. For a transport of your own the latter takes
//! [`with_shared_progress`](Communicator::with_shared_progress). Nothing moves while all threads
//! compute, unless there is [background progress](Communicator::with_background_progress).

mod agree;
mod call;
mod carrier;
mod checked;
mod communicator;
mod confirm;
mod control;
mod derived;
mod engine;
mod error;
mod issuer;
mod others;
mod pace;
mod pages;
mod plan;
mod planner;
mod program;
mod session;
mod stall;
mod team;
mod terms;
pub(super) mod threads;
mod watcher;

pub use call::Call;
pub use communicator::Communicator;
pub use error::Error;
pub use plan::{Plan, Request};
#[doc(hidden)]
pub use planner::CACHED_CALLS;

pub(crate) use pace::cores;
pub(crate) use pages::Pages;
pub(crate) use terms::Terms;

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct Manual;
