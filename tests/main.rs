//! The library's integration tests, in one binary.

mod exec;
mod interrupt;
