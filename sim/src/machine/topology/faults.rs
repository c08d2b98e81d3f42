//! Links that are slow or down.

use std::collections::BTreeMap;
use std::sync::Arc;

/// The factor by which a link that is down is slower.
pub(crate) const DOWN: f64 = f64::INFINITY;

/// The links between two switches.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    /// Both directions, as numbered in the whole machine.
    pub(super) links: Vec<usize>,
    pub(super) factor: f64,
    /// The subtrees, by height and number, whose pools of links up they are part of.
    pub(super) pools: Vec<(u32, u32)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Faults {
    /// By node: one NIC or all, and the factor by which its link is slower.
    nodes: BTreeMap<u32, Vec<(Option<u32>, f64)>>,
    pub(super) links: Vec<Fault>,
    /// For each switch, a number that it shares with those it can reach. Absent if none is down.
    pub(super) islands: Option<Arc<[u32]>>,
}

impl Faults {
    pub(crate) fn is_sound_between_switches(&self) -> bool {
        self.links.is_empty()
    }

    pub(super) fn add_node(&mut self, node: u32, nic: Option<u32>, factor: f64) {
        self.nodes.entry(node).or_default().push((nic, factor));
    }

    /// The factors by which a NIC's link is slower.
    pub(super) fn of_nic(&self, node: u32, nic: u32) -> impl Iterator<Item = f64> {
        let faults = self.nodes.get(&node).into_iter().flatten();
        let own = faults.filter(move |fault| fault.0.is_none_or(|own| own == nic));
        own.map(|fault| fault.1)
    }

    pub(super) fn is_none(&self) -> bool {
        self.nodes.is_empty() && self.links.is_empty()
    }
}
