//! The top floor: studies, which ask many questions of an engine.

pub mod calibrate;
pub(crate) mod explain;
mod fit;
pub mod results;
pub mod sweep;
pub mod synthesize;
pub mod tune;
pub mod validate;
