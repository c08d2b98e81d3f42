//! Properties of every registered algorithm, and the faults that other libraries have shipped.

mod adaptations;
mod choices;
mod correctness;
mod costs;
mod faults;
mod findings;
mod formula;
mod levels;
mod manual;
mod rails;
mod selectors;
mod support;
