//! Serves the gathers and allgathers of unmodified MPI programs, through `LD_PRELOAD`.
//!
//! A call goes from `exports` to its communicator's `channel`, is read into a `call`, has
//! its buffers made plain by `staging`, and is run by the `engine` on that communicator's view
//! of the `world`. With `auto`, a `gather` has a way of its own.

#![allow(
    clippy::unnecessary_cast,
    reason = "MPI_Aint and MPI_Fint are different integers in each library"
)]

mod blockwise;
mod call;
mod channel;
mod chart;
mod datatype;
mod device;
mod engine;
mod error;
mod exports;
#[cfg(open_mpi)]
mod fortran;
mod gather;
mod header;
mod local;
mod report;
mod settings;
mod staging;
mod thrift;
mod view;
mod world;
