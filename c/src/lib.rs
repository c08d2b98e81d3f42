//! The C interface of gatherkit. `include/gatherkit.h` is generated from this source, so the
//! comments of exported items speak to C programmers.
//!
//! Every function trusts what the header's opening comment asks of pointers and handles, and
//! checks all else.

#![cfg(target_os = "linux")]
#![allow(clippy::missing_safety_doc, reason = "one contract holds for all")]

#[macro_use]
mod any;

pub mod calls;
pub mod comm;
pub mod connect;
pub mod plan;
pub mod status;
pub mod transport;

mod arguments;
