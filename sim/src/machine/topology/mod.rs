//! The switches and the links between them.

mod degrade;
mod detours;
mod dot;
mod edges;
mod fabric;
mod faults;
mod hubs;
mod mesh;
mod plug;
mod shape;
mod tree;
mod wiring;

pub(crate) use edges::{EdgeList, node_and_nic};
pub(crate) use fabric::Fabric;
pub(crate) use faults::{DOWN, Faults};
pub(crate) use plug::Plug;
pub(crate) use shape::{Dragonfly, MAX_NODES, Shape, Stage};
pub(crate) use wiring::{MAX_TABULATED_SWITCHES, Wiring};

use crate::Time;
use crate::machine::units::Pace;

/// How a message chooses among its shortest paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Routing {
    /// By its destination alone.
    Static,
    /// At each switch, each packet takes the link that will have carried it first.
    Adaptive,
    /// Its packets take every path, so that parallel links act as one.
    Spray,
}

/// A class of link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cable {
    pub(crate) pace: Pace,
    pub(crate) latency: Time,
}

/// A network as a machine file describes it. [`Fabric`] is one built for a run.
#[derive(Clone, Debug)]
pub(crate) struct Topology {
    pub(crate) shape: Shape,
    /// The NICs of a node.
    pub(crate) nics: u32,
    pub(crate) routing: Routing,
    /// Of the bus and the NIC, at each end of a path.
    pub(crate) host_latency: Time,
    pub(crate) switch_latency: Time,
    /// The share of the bandwidth between switches that a job gets.
    pub(crate) efficiency: f64,
    /// The wait for other jobs' traffic at each of those links.
    pub(crate) queueing: Time,
    pub(crate) node: Cable,
    pub(crate) local: Cable,
    pub(crate) global: Cable,
    pub(crate) faults: Faults,
}

impl Topology {
    /// The latency between two nodes on one switch.
    pub(crate) fn nearest(&self) -> Time {
        (self.host_latency + self.node.latency) * 2 + self.switch_latency
    }

    /// A link between switches as a job meets it: with the next switch's latency.
    fn hop(&self, cable: Cable) -> Cable {
        Cable {
            pace: cable.pace.slowed(1.0 / self.efficiency),
            latency: cable.latency + self.switch_latency + self.queueing,
        }
    }
}
