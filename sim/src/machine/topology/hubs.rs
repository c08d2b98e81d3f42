//! A Dragonfly+ whose packets take every minimal path. A group's spines then act as one hub, with
//! a pool of links to each of its leaves and one to each other group.

use super::wiring::{Class, Link, Wiring};
use super::{Cable, Dragonfly, Topology};
use crate::Time;

#[derive(Debug)]
pub(super) struct Hubs {
    /// In a group, and in all. The hubs are numbered after them.
    leaves: [u32; 2],
    /// Of a route between leaves of one group, and of two.
    latencies: [Time; 2],
}

impl Hubs {
    pub(super) fn new(topology: &Topology, fly: &Dragonfly) -> (Self, Wiring) {
        let pool = |cable, cables: u32, level: &str| {
            let (hop, cables) = (topology.hop(cable), f64::from(cables));
            let pace = hop.pace.slowed(1.0 / cables);
            let (cable, level) = (Cable { pace, ..hop }, level.to_owned());
            Class {
                cable,
                cables,
                single: hop.pace,
                level,
            }
        };
        let local = pool(topology.local, fly.spines, "local");
        let global = pool(topology.global, fly.spines * fly.global_links, "global");
        let in_group = local.cable.latency * 2;
        let hubs = Self {
            leaves: [fly.switches, fly.groups * fly.switches],
            latencies: [in_group, in_group + global.cable.latency],
        };
        let (mut wiring, [each, all]) = (Wiring::default(), hubs.leaves);
        wiring.classes = vec![local, global];
        for leaf in 0..all {
            wiring.first.push(leaf);
            wiring.links.push(Link::new(all + leaf / each, 0));
        }
        for group in 0..fly.groups {
            wiring.first.push(wiring.links.len() as u32);
            let others = (0..fly.groups).filter(|&other| other != group);
            wiring
                .links
                .extend((0..each).map(|leaf| Link::new(group * each + leaf, 0)));
            wiring
                .links
                .extend(others.map(|other| Link::new(all + other, 1)));
        }
        wiring.first.push(wiring.links.len() as u32);
        (hubs, wiring)
    }

    /// The link on from `at` towards the leaf `goal`.
    #[inline]
    pub(super) fn next(&self, wiring: &Wiring, at: u32, goal: u32) -> usize {
        let [each, all] = self.leaves;
        let port = match (at.checked_sub(all), goal / each) {
            (None, _) => 0,
            (Some(own), group) if own == group => goal % each,
            (Some(own), group) => each + group - u32::from(group > own),
        };
        (wiring.first[at as usize] + port) as usize
    }

    /// Between two leaves, beyond that on one.
    pub(super) fn latency(&self, from: u32, to: u32) -> Time {
        match from == to {
            true => Time::ZERO,
            false => self.latencies[usize::from(from / self.leaves[0] != to / self.leaves[0])],
        }
    }

    pub(super) fn name(&self, switch: u32) -> String {
        let [each, all] = self.leaves;
        match switch.checked_sub(all) {
            Some(group) => format!("g{group}_spines"),
            None => format!("g{}_s{}", switch / each, switch % each),
        }
    }
}
