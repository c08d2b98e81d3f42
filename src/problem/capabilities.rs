//! What a backend offers beyond messages between two ranks.

use super::{Costs, Node};

/// The sets of nodes that the network's switches can multicast to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NetworkMulticast {
    /// None.
    #[default]
    None,
    /// Nodes with consecutive numbers, as on QsNet.
    Contiguous,
    /// Any set.
    Any,
}

impl NetworkMulticast {
    /// Whether it reaches `nodes`, which are several, distinct and ascending.
    pub(crate) fn reaches(self, nodes: &[Node]) -> bool {
        match (self, nodes) {
            (Self::Any, [_, _, ..]) => true,
            (Self::Contiguous, [first, .., last]) => last.index() - first.index() < nodes.len(),
            _ => false,
        }
    }
}

/// The multicasts that a backend can perform, and what it knows of its speed. Planning emulates
/// other multicasts with a tree.
///
/// The default offers none and knows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Capabilities {
    node_multicast: bool,
    network_multicast: NetworkMulticast,
    /// One less than the rails, so that the default is one.
    more_rails: u32,
    oversubscribed: bool,
    costs: Option<Costs>,
}

impl Capabilities {
    /// Offers, or not, one write and many readers among the ranks of a node.
    #[must_use]
    pub const fn with_node_multicast(mut self, offered: bool) -> Self {
        self.node_multicast = offered;
        self
    }

    /// Offers multicast across nodes, to one rank on each.
    #[must_use]
    pub const fn with_network_multicast(mut self, reach: NetworkMulticast) -> Self {
        self.network_multicast = reach;
        self
    }

    /// Says that a node has so many NICs, each of which serves an even share of its ranks, in
    /// order. `multi-ring` runs a ring through each. The default is one, and 0 counts as one.
    #[must_use]
    pub const fn with_rails(mut self, rails: u32) -> Self {
        self.more_rails = rails.saturating_sub(1);
        self
    }

    /// The NICs of a node that serve different ranks.
    pub const fn rails(self) -> u32 {
        self.more_rails + 1
    }

    /// Says that a node's ranks take turns on fewer processors, so that `auto` saves work and
    /// not steps.
    #[must_use]
    pub const fn with_oversubscribed(mut self, oversubscribed: bool) -> Self {
        self.oversubscribed = oversubscribed;
        self
    }

    /// Whether a node's ranks outnumber its processors, as far as the backend knows.
    pub const fn oversubscribed(self) -> bool {
        self.oversubscribed
    }

    /// Tells `auto` how fast the machine is.
    #[must_use]
    pub const fn with_costs(mut self, costs: Costs) -> Self {
        self.costs = Some(costs);
        self
    }

    /// How fast the machine is, if the backend knows.
    pub const fn costs(self) -> Option<Costs> {
        self.costs
    }

    /// Whether the ranks of a node can multicast among themselves.
    pub const fn node_multicast(self) -> bool {
        self.node_multicast
    }

    /// The sets of nodes that a multicast can reach.
    pub const fn network_multicast(self) -> NetworkMulticast {
        self.network_multicast
    }
}
