//! Which model gave an answer, so that results of different ones are never mixed.

use crate::Machine;

/// Raise it with any change that moves a time of the network model.
const NETWORK: u32 = 3;
/// LogGOPS follows LogGOPSim's rules. Raise both when an algorithm's schedule changes.
const LOGGOPS: u32 = 1;

impl Machine {
    /// The model that times it and that model's version, such as `loggops 1`.
    pub fn model_version(&self) -> String {
        match self.spec() {
            Some(spec) if spec.by_packet => format!("packet {NETWORK}"),
            Some(_) => format!("network {NETWORK}"),
            None => format!("loggops {LOGGOPS}"),
        }
    }
}
