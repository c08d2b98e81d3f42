//! Processes with no MPI: TCP between hosts, and shared memory inside each.
//!
//! ```no_run
//! use gatherkit::exec::Communicator;
//! use gatherkit::transport::tcp::Meeting;
//!
//! let comm = Communicator::new(Meeting::from_env()?.join()?);
//! let names = comm.allgather_any(std::process::id().to_string().as_bytes())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! **Nothing is encrypted, not even the token.** It keeps out other jobs and those who can only
//! connect, but not those who can read or alter the network's traffic.

mod costs;
mod error;
mod meeting;
mod memory;
mod porter;
mod rendezvous;
mod sockets;

pub use error::MeetingError;
pub use meeting::{Meeting, Tcp};
pub use sockets::Sockets;
