//! What carries a collective's bytes.
//!
//! | To run over | Use |
//! |---|---|
//! | threads | [`threads`] |
//! | processes, on Linux | `tcp` |
//! | MPI | the crate `gatherkit-mpi` |
//! | your own byte streams | implement [`Transport`], and wrap it in [`Streams`] |
//! | your own messages, with no copy | implement the unsafe [`RawTransport`] |
//! | shared memory in a node and any of these between nodes | [`SharedMemory`] and [`Hybrid`] |

mod alarm;
mod binding;
mod hybrid;
mod queues;
mod raw;
mod shm;
mod streams;
#[cfg(target_os = "linux")]
pub mod tcp;

pub use alarm::{Alarm, Need};
pub use binding::Binding;
pub use hybrid::Hybrid;
pub use raw::{Drivers, RawTransport, Ticket, TransportError};
pub use shm::SharedMemory;
pub use streams::{Streams, Transport};

// These stand on the executor. They are only named here, where users look for them.
pub use super::conformance;
pub use super::exec::threads::{MAX_THREADS, threads};
