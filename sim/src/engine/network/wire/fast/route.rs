//! A transfer's way through the switches.
//!
//! Links are reserved at the time that a transfer starts, not when its head reaches them. That
//! shifts each link's clock by about the same for all that use it, and saves an event a link.

use rustc_hash::FxHashMap;

use super::reserve;
use crate::Time;
use crate::engine::probe::{Probe, Resource};
use crate::machine::topology::{self, Fabric};
use crate::machine::units::Pace;
use crate::machine::{Packets, Spec};

/// The most parts in which a transfer is spread over the paths of an adaptive mesh.
const STRANDS: u64 = 8;

/// A transfer, or some of its strands, on the way.
#[derive(Clone, Copy)]
pub(super) struct Passage {
    start: Time,
    /// Without headers, and with them.
    bytes: [u64; 2],
    pub(super) links: u16,
    pub(super) latency: Time,
    /// The longest that a link would take if it were idle.
    pub(super) length: Time,
    /// When the last link is done with it.
    pub(super) through: Time,
}

impl Passage {
    #[inline(always)]
    pub(super) fn new(start: Time, bytes: [u64; 2]) -> Self {
        let zero = Time::ZERO;
        Self {
            start,
            bytes,
            links: 0,
            latency: zero,
            length: zero,
            through: zero,
        }
    }

    fn join(&mut self, other: Self) {
        self.links = self.links.max(other.links);
        self.latency = self.latency.max(other.latency);
        self.length = self.length.max(other.length);
        self.through = self.through.max(other.through);
    }
}

/// Where a port is plugged in.
#[derive(Clone, Copy, Default)]
struct Plug {
    switch: u32,
    /// Its number in the whole machine. In a pooled fabric, its way down from the top, in bits.
    address: u32,
    /// The links up from its switch that are [ample](Routes::ample), in a row.
    ample: u16,
}

pub(super) struct Routes {
    plugs: Vec<Plug>,
    /// In a pooled fabric, the links and their latency between addresses that differ in so many bits.
    spans: [(u16, Time); 33],
    /// For each link, whether it is a pool as fast as all the job's ports below it together. It
    /// cannot be the bottleneck, so it needs no queue.
    ample: Vec<bool>,
    pub(super) fabric: Fabric,
    /// Empty unless the fabric is pooled.
    pools: Vec<[u32; 3]>,
    /// When each link has carried all that it has been given.
    free: Vec<Time>,
    /// The same for the one cable of a pool that multicasts take.
    cables: FxHashMap<usize, Time>,
    packets: Packets,
    /// Working space: strands, and the switch that each has reached.
    strands: Vec<(u32, Passage)>,
}

impl Routes {
    pub(super) fn new(spec: &Spec, placement: &[u32], ports: &[topology::Plug]) -> Self {
        let fabric = Fabric::pooled(&spec.topology, placement.iter().copied().max().unwrap_or(0));
        let plugs = ports.iter().map(|port| Plug {
            switch: port.switch,
            address: port.address,
            ample: 0,
        });
        let mut routes = Self {
            plugs: plugs.collect(),
            spans: [(0, Time::ZERO); 33],
            ample: vec![false; fabric.wiring.links.len()],
            pools: fabric.pools().unwrap_or_default(),
            free: vec![Time::ZERO; fabric.wiring.links.len()],
            fabric,
            cables: FxHashMap::default(),
            packets: spec.packets,
            strands: Vec::new(),
        };
        if !routes.pools.is_empty() {
            routes.survey_pools(ports.iter().map(|port| port.pace));
        }
        routes
    }

    /// Finds the ample pools, and gives each plug its way down. `paces` are those of the ports.
    fn survey_pools(&mut self, paces: impl Iterator<Item = Pace>) {
        let (wiring, pools) = (&self.fabric.wiring, &self.pools);
        // Switches are numbered by height, so only the top has none with a higher number above it.
        let way_up = |leaf: u32| {
            let switches =
                std::iter::successors(Some(leaf as usize), |&s| Some(pools[s][2] as usize));
            switches.take_while(|&switch| pools[switch][2] as usize > switch)
        };
        let (mut below, mut fastest) = (vec![0.0; pools.len()], Pace::from_bandwidth(1.0));
        for (plug, pace) in self.plugs.iter().zip(paces) {
            way_up(plug.switch).for_each(|switch| below[switch] += pace.bandwidth());
            fastest = fastest.min(pace);
        }
        for (&[up, down, _], below) in pools.iter().zip(below).filter(|(_, below)| *below > 0.0) {
            let class = wiring.class(up as usize);
            let ample = class.single <= fastest && class.cable.pace.bandwidth() >= below * 0.9999;
            (self.ample[up as usize], self.ample[down as usize]) = (ample, ample);
        }
        // The first switch of each height has the most children.
        let (mut shifts, mut bits, mut span) = (Vec::new(), 0, (0, Time::ZERO));
        for [up, _, above] in way_up(0).map(|switch| pools[switch]) {
            let children = pools.iter().filter(|pool| pool[2] == above).count();
            shifts.push(bits);
            span = (
                span.0 + 2,
                span.1 + wiring.class(up as usize).cable.latency * 2,
            );
            self.spans[bits + 1..].fill(span);
            bits += children.next_power_of_two().ilog2() as usize;
        }
        for plug in &mut self.plugs {
            let digits =
                way_up(plug.switch).map(|s| pools[s][1] - wiring.leaving(pools[s][2]).start as u32);
            plug.address = digits
                .zip(&shifts)
                .map(|(digit, shift)| digit << shift)
                .sum();
            let ample = way_up(plug.switch).take_while(|&s| self.ample[pools[s][0] as usize]);
            plug.ample = ample.count() as u16;
        }
    }

    pub(super) fn switch(&self, port: u32) -> u32 {
        self.plugs[port as usize].switch
    }

    #[inline(always)]
    fn span(&self, [from, to]: [Plug; 2]) -> (u16, Time) {
        self.spans[(u32::BITS - (from.address ^ to.address).leading_zeros()) as usize]
    }

    #[inline(always)]
    pub(super) fn latency(&mut self, ports: [u32; 2]) -> Time {
        let plugs = ports.map(|port| self.plugs[port as usize]);
        match self.pools.is_empty() {
            true => self.fabric.latency(plugs[0].switch, plugs[1].switch),
            false => self.fabric.nearest() + self.span(plugs).1,
        }
    }

    /// Takes a link for a multicast, which keeps to one cable of a pool.
    pub(super) fn take_cable(
        &mut self,
        passage: &mut Passage,
        link: usize,
        probe: &mut impl Probe,
    ) -> u32 {
        if self.fabric.wiring.class(link).cables > 1.0 && !self.ample[link] {
            let busy = self.fabric.wiring.class(link).single.time(passage.bytes[1]);
            let free = self.cables.entry(link).or_default();
            passage.length = passage.length.max(busy);
            passage.through = passage.through.max(reserve(free, passage.start, busy));
        }
        self.take(passage, link, probe)
    }

    /// Returns the switch at the link's end.
    #[inline(always)]
    pub(super) fn take(
        &mut self,
        passage: &mut Passage,
        link: usize,
        probe: &mut impl Probe,
    ) -> u32 {
        let (class, [bytes, on_wire]) = (self.fabric.wiring.class(link), passage.bytes);
        let (busy, mut waited) = (class.cable.pace.time(on_wire), Time::ZERO);
        if !self.ample[link] {
            waited = self.free[link] - passage.start;
            let packet = class
                .single
                .time(on_wire.min(self.packets.payload + self.packets.header));
            passage.length = passage.length.max(busy).max(packet);
            passage.through =
                passage
                    .through
                    .max(reserve(&mut self.free[link], passage.start, busy));
        }
        probe.used(Resource::Link(link as u32), busy, waited, bytes);
        passage.links = passage.links.saturating_add(1);
        passage.latency += class.cable.latency;
        self.fabric.wiring.links[link].to
    }

    #[inline(always)]
    pub(super) fn cross<P: Probe>(
        &mut self,
        passage: &mut Passage,
        ports: [u32; 2],
        probe: &mut P,
    ) {
        let [from, to] = ports.map(|port| self.plugs[port as usize]);
        let span = self.span([from, to]);
        if !P::LISTENS && !self.pools.is_empty() && span.0 / 2 <= from.ample.min(to.ample) {
            (passage.links, passage.latency) = span;
        } else {
            *passage = self.walk(*passage, [from.switch, to.switch], to.address, probe);
        }
    }

    #[inline(never)]
    fn walk(
        &mut self,
        mut passage: Passage,
        [mut at, mut goal]: [u32; 2],
        address: u32,
        probe: &mut impl Probe,
    ) -> Passage {
        if !self.pools.is_empty() {
            while at != goal {
                let ([up, _, above], [_, down, other]) =
                    (self.pools[at as usize], self.pools[goal as usize]);
                self.take(&mut passage, up as usize, probe);
                self.take(&mut passage, down as usize, probe);
                (at, goal) = (above, other);
            }
        } else if self.fabric.is_adaptive() {
            self.spread(&mut passage, [at, goal], address, probe);
        } else {
            while at != goal {
                let link = self.fabric.next(at, goal, address);
                at = self.take(&mut passage, link, probe);
            }
        }
        passage
    }

    /// Routes each strand as the packet wire would route a packet.
    fn spread(
        &mut self,
        whole: &mut Passage,
        [from, goal]: [u32; 2],
        address: u32,
        probe: &mut impl Probe,
    ) {
        let count = self.packets.count(whole.bytes[0]).min(STRANDS);
        let mut strands = std::mem::take(&mut self.strands);
        strands.extend((0..count).map(|index| {
            let bytes = whole
                .bytes
                .map(|all| all / count + u64::from(index < all % count));
            (from, Passage { bytes, ..*whole })
        }));
        // The strands that are at one switch share the search for its links.
        while let Some(at) = strands.iter().map(|strand| strand.0).find(|&at| at != goal) {
            self.fabric.consider(at, goal, address);
            for (switch, strand) in strands.iter_mut().filter(|strand| strand.0 == at) {
                let link = self
                    .fabric
                    .choose(strand.bytes[1], |link| self.free[link] - whole.start);
                *switch = self.take(strand, link, probe);
            }
            strands.rotate_left(1);
        }
        strands.drain(..).for_each(|(_, strand)| whole.join(strand));
        self.strands = strands;
    }
}
