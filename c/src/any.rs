//! C has one type for a handle, and Rust one for each transport.

use gatherkit::exec::{Communicator, Plan, Request};
use gatherkit::transport::tcp::Tcp;
use gatherkit::transport::{SharedMemory, Streams};

use crate::transport::Callbacks;

pub(crate) enum Any<A, B, C> {
    Threads(A),
    Tcp(B),
    Own(C),
}

type Own = Streams<Callbacks>;

pub(crate) type AnyComm = Any<Communicator<SharedMemory>, Communicator<Tcp>, Communicator<Own>>;
pub(crate) type AnyPlan = Any<Plan<u8, SharedMemory>, Plan<u8, Tcp>, Plan<u8, Own>>;
pub(crate) type AnyRequest = Any<Request<u8, SharedMemory>, Request<u8, Tcp>, Request<u8, Own>>;

/// Evaluates an expression on whichever is inside.
macro_rules! with {
    ($any:expr, $it:ident => $work:expr) => {
        match $any {
            $crate::any::Any::Threads($it) => $work,
            $crate::any::Any::Tcp($it) => $work,
            $crate::any::Any::Own($it) => $work,
        }
    };
}

/// Likewise, for a result that belongs to the same transport.
macro_rules! map {
    ($any:expr, $it:ident => $work:expr) => {
        match $any {
            $crate::any::Any::Threads($it) => $crate::any::Any::Threads($work),
            $crate::any::Any::Tcp($it) => $crate::any::Any::Tcp($work),
            $crate::any::Any::Own($it) => $crate::any::Any::Own($work),
        }
    };
}
