//! How `auto` chooses: by a tuning table where one applies, else by estimates where the backend
//! knows its costs, and otherwise by rules of thumb.

mod auto;
mod estimate;
mod rules;
pub(crate) mod table;

pub(crate) use auto::register;
pub use table::{TuningError, TuningRule, TuningTable};
