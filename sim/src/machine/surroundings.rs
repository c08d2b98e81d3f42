//! What a job meets on a machine in service: other jobs' traffic, and nodes that are not sound.

use std::borrow::Cow;

use super::Spec;
use super::read_topology::SLOWDOWN;
use super::section::{Read, Section};
use crate::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Surroundings {
    /// The share of the time for which other jobs hold a link between switches, when they have
    /// the whole machine.
    load: f64,
    /// How long they hold it at a time.
    burst: Time,
    /// The share of the nodes whose links are slow, and how many times.
    degraded: (f64, f64),
}

impl Surroundings {
    pub(super) fn read(top: &Section<'_>) -> Read<Self> {
        let background = top.section("background")?.allow(&["load", "burst"])?;
        let degraded = top.section("degraded")?.allow(&["share", "factor"])?;
        let share = degraded.number("share", 0.0..=1.0)?;
        let factor = degraded.number("factor", SLOWDOWN)?;
        if share.is_some() != factor.is_some() {
            return Err(degraded.missing(if share.is_some() { "factor" } else { "share" }));
        }
        Ok(Self {
            load: background.number("load", 0.0..=0.95)?.unwrap_or(0.0),
            burst: background.time("burst")?.unwrap_or_default(),
            degraded: share.zip(factor).unwrap_or_default(),
        })
    }
}

impl Spec {
    /// The machine as a job on these nodes of it typically finds it. That is never faster.
    pub(crate) fn around(&self, placement: &[u32]) -> Cow<'_, Self> {
        if self.surroundings == Surroundings::default() {
            return Cow::Borrowed(self);
        }
        let Surroundings {
            load,
            burst,
            degraded: (share, factor),
        } = self.surroundings;
        let (mut spec, nodes) = (self.clone(), placement.len());
        let topology = &mut spec.topology;

        let load = load * (1.0 - nodes as f64 / topology.shape.nodes() as f64);
        topology.efficiency *= 1.0 - load;
        // The mean wait of a queue with random arrivals and equal services (M/D/1).
        topology.queueing = Time::from_ns_f64(burst.as_ns() * load / (2.0 * (1.0 - load)));

        // The median of a Poisson count, which reaches 1 at a mean of ln 2.
        let slow = ((nodes as f64 * share + 1.0 - std::f64::consts::LN_2) as usize).min(nodes);
        for index in 0..slow {
            topology.slow_node(placement[(2 * index + 1) * nodes / (2 * slow)], factor);
        }
        spec.surroundings = Surroundings::default();
        Cow::Owned(spec)
    }
}
