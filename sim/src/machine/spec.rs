//! The parameters of the network model, checked and in the model's units.

use std::sync::Arc;

use super::allocation::Allocation;
use super::hosts::Hosts;
use super::inside::Inside;
use super::measured::Measured;
use super::surroundings::Surroundings;
use crate::machine::topology::Topology;
use crate::machine::units::Pace;
use crate::machine::{SimError, time::Time};
use gatherkit::{Layout, NetworkMulticast};

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) nodes: usize,
    pub(crate) ranks_per_node: usize,
    pub(crate) allocation: Allocation,
    pub(crate) hosts: Arc<Hosts>,
    /// What each rank's CPU takes to enter a collective.
    pub(crate) call_overhead: Time,
    pub(crate) topology: Topology,
    pub(crate) inside: Inside,
    pub(crate) surroundings: Surroundings,
    pub(crate) measured: Measured,
    pub(crate) multicast: NetworkMulticast,
    pub(crate) nic: Nic,
    pub(crate) bus: Bus,
    pub(crate) memory: Memory,
    /// Between nodes, by ascending size, the first from 0 bytes.
    pub(crate) remote: Vec<Protocol>,
    /// The same inside a node.
    pub(crate) local: Vec<Protocol>,
    pub(crate) packets: Packets,
    /// Whether each packet is simulated.
    pub(crate) by_packet: bool,
    pub(crate) chunk: u64,
    pub(crate) max_chunks: u32,
    /// Machine nodes, and how many times longer their CPUs take.
    pub(crate) slow_nodes: Vec<(u32, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Nic {
    pub(crate) count: u32,
    /// The least time between two messages in one direction.
    pub(crate) gap: Time,
    pub(crate) assignment: Assignment,
    /// Whether a peer that is busy holds up no message to another.
    pub(crate) queue_per_peer: bool,
    /// Whether it does the work for messages between nodes, in place of the host.
    pub(crate) offload: bool,
}

/// Which of the NICs that are nearest to it a rank takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assignment {
    InTurn,
    /// Each serves an even share of consecutive ranks.
    InOrder,
    First,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bus {
    pub(crate) pace: Pace,
    pub(crate) duplex: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    /// One CPU's copies.
    pub(crate) copy: Pace,
    pub(crate) copy_overhead: Time,
    /// All of a node's copies together.
    pub(crate) pace: Pace,
    /// Copies of up to this size do not contend for the memory.
    pub(crate) cache: u64,
    pub(crate) first_touch: Pace,
    pub(crate) first_touch_from: u64,
    pub(crate) multicast: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Packets {
    /// The most data in one.
    pub(crate) payload: u64,
    pub(crate) header: u64,
    /// Virtual channels of a link.
    pub(crate) channels: u32,
    /// The bytes that each channel can buffer, besides those that are on the cable.
    pub(crate) buffer: u64,
}

impl Packets {
    #[inline(always)]
    pub(crate) fn count(&self, bytes: u64) -> u64 {
        if bytes <= self.payload {
            1
        } else {
            bytes.div_ceil(self.payload)
        }
    }

    /// What a link carries for so much data.
    #[inline(always)]
    pub(crate) fn with_headers(&self, bytes: u64) -> u64 {
        bytes.saturating_add(self.header.saturating_mul(self.count(bytes)))
    }
}

/// When a message leaves, and when its send is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It leaves at once, and the send is complete.
    Eager,
    /// It leaves at once, and the send waits for word of its arrival.
    Acknowledged,
    /// It leaves when the receive is posted, and the send waits for word of its arrival.
    Rendezvous,
}

/// How messages are sent from some size on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Protocol {
    pub(crate) from: u64,
    pub(crate) mode: Mode,
    pub(crate) send_overhead: Time,
    pub(crate) recv_overhead: Time,
    /// A delay that holds no resource.
    pub(crate) latency: Time,
    pub(crate) send_copy: Pace,
    pub(crate) recv_copy: Pace,
    /// How long each holds the receiver's memory, besides its bytes.
    pub(crate) memory_overhead: Time,
    /// The limit of one message.
    pub(crate) message_pace: Pace,
    /// The limit of all of a sender's messages together.
    pub(crate) rank_pace: Pace,
    /// How many NICs a message is striped over.
    pub(crate) rails: u32,
}

impl Spec {
    /// The machine node of each of `layout`'s nodes.
    pub(crate) fn place(&self, layout: &Layout) -> Result<Vec<u32>, SimError> {
        let needed = layout.nodes().last().map_or(0, |node| node.index() + 1);
        let capacity = self.topology.shape.nodes();
        let too_many = |available, holder: &str, key: &str| SimError::TooManyNodes {
            needed,
            available,
            holder: holder.to_owned(),
            remedy: format!("enlarge {key} in a machine file or with --set"),
        };
        let granted = if layout.hosts().len() >= needed && !self.hosts.names.is_empty() {
            let found = self.hosts.find(layout.hosts(), &self.name);
            found.map_err(SimError::Unsupported)?
        } else if needed > capacity {
            let key = self.topology.shape.size_key();
            return Err(too_many(capacity, &self.name, key));
        } else {
            self.allocation.grant(needed, capacity)
        };
        if needed > granted.len() {
            return Err(too_many(granted.len(), "its allocation", "job.allocation"));
        }
        let nodes: Vec<u32> = layout.nodes().iter().map(|n| granted[n.index()]).collect();
        match self.topology.cut(&nodes) {
            Some([a, b]) => Err(SimError::Unsupported(format!(
                "the network is cut: with the links that are down, no path joins n{a} and n{b}"
            ))),
            None => Ok(nodes),
        }
    }

    /// The NIC of the rank with this place among so many on a machine node.
    pub(crate) fn nic_of(&self, node: u32, index: u32, ranks: u32) -> u32 {
        let leaf = self.inside.leaf(index, ranks);
        let plugged = (0..self.nic.count).filter(|&nic| self.topology.plug(node, nic).is_some());
        let distance = |&nic: &u32| self.inside.distance(leaf, nic);
        let least = plugged.clone().map(|nic| distance(&nic)).min();
        let mut nearest = plugged.filter(|nic| Some(distance(nic)) == least);
        let count = nearest.clone().count().max(1) as u64;
        let turn = match self.nic.assignment {
            Assignment::InTurn => u64::from(index) % count,
            Assignment::InOrder => {
                // Each part's ranks go through that part's NICs.
                let parts = self
                    .inside
                    .nics
                    .as_ref()
                    .map_or(1, |it| self.inside.levels[it.0].count);
                u64::from(index) * count * u64::from(parts) / u64::from(ranks) % count
            }
            Assignment::First => 0,
        };
        nearest.nth(turn as usize).unwrap_or(0)
    }

    /// The NICs of a node that belong to different ranks.
    pub(super) fn rails(&self) -> u32 {
        let are_apart = self.inside.nics.is_some() || self.nic.assignment == Assignment::InOrder;
        if are_apart { self.nic.count } else { 1 }
    }

    /// The size from which scratch memory has to be paged in, if that takes time.
    pub(crate) fn fresh_from(&self) -> Option<u64> {
        (self.memory.first_touch != Pace::FREE).then_some(self.memory.first_touch_from)
    }
}
