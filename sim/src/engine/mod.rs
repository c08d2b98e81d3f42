//! The second floor: engines, which time one workload on one machine.

pub(crate) mod causes;
mod erased;
pub mod goal;
mod loggops;
pub(crate) mod model;
mod network;
pub(crate) mod outcome;
mod pages;
pub(crate) mod probe;
mod queue;
mod repeat;
mod slab;
mod version;
pub(crate) mod workload;
