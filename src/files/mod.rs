//! Everything that reads users' files.

pub mod input;
pub(crate) mod read;
pub(crate) mod schedule;
#[doc(hidden)]
pub mod table;
mod tuning;
