//! Where each NIC is plugged in.

use super::{DOWN, Shape, Topology, Wiring};
use crate::machine::units::Pace;

/// A NIC's link to its switch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plug {
    pub(crate) switch: u32,
    pub(crate) pace: Pace,
    /// What static routes to it go by.
    pub(crate) address: u32,
    /// Whether the switch is its node's own router.
    is_own: bool,
}

impl Plug {
    /// Whether it can keep several links of its own router busy. It then has a queue for each.
    pub(crate) fn drives_links(&self, wiring: &Wiring) -> bool {
        let is_slower = |link| wiring.class(link).cable.pace > self.pace;
        self.is_own && wiring.leaving(self.switch).all(is_slower)
    }
}

impl Topology {
    /// Nothing for a NIC that has no cable, or whose cable is down.
    pub(crate) fn plug(&self, node: u32, nic: u32) -> Option<Plug> {
        let factor: f64 = self.faults.of_nic(node, nic).product();
        let plug = self.sound_plug(node, nic).filter(|_| factor != DOWN)?;
        let pace = plug.pace.slowed(factor);
        Some(Plug { pace, ..plug })
    }

    pub(super) fn sound_plug(&self, node: u32, nic: u32) -> Option<Plug> {
        let rails = self.shape.rails();
        let mut plug = Plug {
            switch: self.shape.switch_of(node) + nic % rails,
            pace: self.node.pace,
            // On one rail all NICs have the same number, which would waste links up.
            address: node * (self.nics / rails) + nic,
            is_own: matches!(
                self.shape,
                Shape::Torus {
                    nodes_per_switch: 1,
                    ..
                }
            ),
        };
        if let Shape::Graph(list) = &self.shape {
            let mut listed = list.nodes[node as usize].iter();
            let listed = listed.find(|it| it.nic.is_none_or(|own| own == nic))?;
            (plug.switch, plug.is_own) = (listed.switch, listed.is_own);
            plug.pace = listed.pace.unwrap_or(plug.pace);
            plug.address = if listed.nic.is_some() {
                node + nic
            } else {
                plug.address
            };
        }
        Some(plug)
    }

    /// Those of a node's NICs that work.
    pub(crate) fn plugs(&self, node: u32) -> impl Iterator<Item = Plug> + Clone {
        (0..self.nics).filter_map(move |nic| self.plug(node, nic))
    }

    /// One for each NIC of each of these nodes. A NIC that no rank can use gets a stand-in.
    pub(crate) fn ports(&self, nodes: &[u32]) -> Vec<Plug> {
        let port = |node, nic| {
            let sound = || (0..self.nics).find_map(|nic| self.sound_plug(node, nic));
            self.plug(node, nic).or_else(sound)
        };
        let of_node = |&node: &u32| (0..self.nics).filter_map(move |nic| port(node, nic));
        nodes.iter().flat_map(of_node).collect()
    }

    /// The bandwidth of the fastest of `node`'s links.
    pub(crate) fn node_pace(&self, node: u32) -> Pace {
        let paces = self.plugs(node).map(|plug| plug.pace);
        paces.min().unwrap_or(self.node.pace)
    }

    /// Makes all of a node's links so many times slower.
    pub(crate) fn slow_node(&mut self, node: u32, factor: f64) {
        self.faults.add_node(node, None, factor);
    }
}
