//! What a message costs on each lane, by the machine's description.
//!
//! It holds all its resources from one instant, where the engine takes them one after another. A
//! plan is only an estimate, and a simulation has the last word.

use super::web::{Price, Tariff};
use crate::Time;
use crate::machine::capacity::{Capacities, Seat};
use crate::machine::units::Pace;
use crate::machine::{Mode, Protocol};

/// Resources that are no arcs. There is one of each for every rank, which is enough for those
/// that nodes, memories and NICs have: each goes by the first rank that uses it.
#[derive(Clone, Copy)]
enum Host {
    Cpu,
    Stream,
    LocalStream,
    Memory,
    BusOut,
    BusIn,
    NicOut,
    NicIn,
}

const HOSTS: usize = Host::NicIn as usize + 1;

/// The first rank that shares each of these with a rank.
#[derive(Clone, Copy)]
struct Sharers {
    node: u32,
    memory: u32,
    nic: u32,
}

pub(super) struct Costs<'a> {
    graph: &'a Capacities<'a>,
    seats: &'a [Seat],
    sharers: Vec<Sharers>,
    /// The memories of a node.
    domains: u32,
    /// For each lane its ranks, its arcs and its latency.
    routes: Vec<([u32; 2], Vec<u32>, Time)>,
}

/// The arcs and the latency of each of `lanes`.
pub(super) fn routes(
    graph: &mut Capacities<'_>,
    seats: &[Seat],
    lanes: &[[u32; 2]],
) -> Vec<([u32; 2], Vec<u32>, Time)> {
    let mut routed = Vec::new();
    let route = |&ranks: &[u32; 2]| {
        let (arcs, latency) = graph.route(ranks.map(|rank| seats[rank as usize]), &mut routed);
        (ranks, arcs, latency)
    };
    lanes.iter().map(route).collect()
}

impl<'a> Costs<'a> {
    pub(super) fn new(
        graph: &'a Capacities<'a>,
        seats: &'a [Seat],
        routes: Vec<([u32; 2], Vec<u32>, Time)>,
    ) -> Self {
        let inside = &graph.spec.inside;
        let domains = inside.memory.map_or(1, |level| inside.levels[level].count);
        let mut firsts = rustc_hash::FxHashMap::default();
        let sharers = (0..).zip(seats).map(|(rank, seat)| {
            let keys = [
                (0, 0),
                (1, seat.leaf * domains / inside.leaves()),
                (2, seat.nic),
            ];
            let [node, memory, nic] =
                keys.map(|key| *firsts.entry((seat.node, key)).or_insert(rank));
            Sharers { node, memory, nic }
        });
        Self {
            graph,
            seats,
            sharers: sharers.collect(),
            domains,
            routes,
        }
    }

    fn host(&self, kind: Host, rank: u32) -> u32 {
        (self.graph.arcs.len() + rank as usize * HOSTS + kind as usize) as u32
    }

    /// Takes a rank's CPU and memory for one end of a message, and returns how long that lasts.
    fn work(
        &self,
        rank: u32,
        (copy, overhead): (Pace, Time),
        extra: Time,
        price: &mut Price,
    ) -> Time {
        let (spec, bytes) = (self.graph.spec, price.bytes);
        let node = self.graph.placement[self.seats[rank as usize].node as usize];
        let slow = spec.slow_nodes.binary_search_by_key(&node, |slow| slow.0);
        let factor = slow.map_or(1.0, |found| spec.slow_nodes[found].1);
        let time = Time::from_ps(((copy.time(bytes) + overhead).as_ps() as f64 * factor) as u64);
        hold(price, self.host(Host::Cpu, rank), time);
        let is_shared = bytes > spec.memory.cache && copy != Pace::FREE;
        let shared = spec.memory.pace.time(bytes) * u64::from(self.domains * u32::from(is_shared));
        hold(
            price,
            self.host(Host::Memory, self.sharers[rank as usize].memory),
            shared + extra,
        );
        time.max(shared)
    }

    /// Takes the buses and the NICs, and returns the longest that any is held.
    fn leave_node(&self, ranks: [u32; 2], protocol: &Protocol, price: &mut Price) -> Time {
        let (graph, spec, bytes) = (self.graph, self.graph.spec, price.bytes);
        let mut longest = spec.bus.pace.time(bytes);
        for (rank, is_outward) in ranks.into_iter().zip([true, false]) {
            let (seat, sharers) = (self.seats[rank as usize], self.sharers[rank as usize]);
            let bus = if is_outward || !spec.bus.duplex {
                Host::BusOut
            } else {
                Host::BusIn
            };
            hold(
                price,
                self.host(bus, sharers.node),
                spec.bus.pace.time(bytes),
            );
            let nic = if is_outward {
                Host::NicOut
            } else {
                Host::NicIn
            };
            hold(price, self.host(nic, sharers.nic), spec.nic.gap);
            let all = (0..spec.nic.count).map(|step| Seat {
                nic: (seat.nic + step) % spec.nic.count,
                ..seat
            });
            let arcs = all.map(|seat| graph.nic_arc(seat, is_outward));
            let working = arcs.filter(|&arc| graph.arcs[arc as usize].bandwidth > 0.0);
            for arc in working.cycle().take(protocol.rails as usize) {
                let busy = graph.busy(arc, bytes.div_ceil(protocol.rails.into()));
                longest = longest.max(busy);
                hold(price, arc, busy);
            }
        }
        longest
    }
}

fn hold(price: &mut Price, resource: u32, time: Time) {
    match price.uses.iter_mut().find(|it| it.0 == resource) {
        _ if time == Time::ZERO => {}
        Some((_, busy)) => *busy = busy.saturating_add(time.as_ps()),
        None => price.uses.push((resource, time.as_ps())),
    }
}

impl Tariff for Costs<'_> {
    fn resources(&self) -> usize {
        self.graph.arcs.len() + self.seats.len() * HOSTS
    }

    fn price(&self, lane: usize, bytes: u64, price: &mut Price) {
        price.uses.clear();
        (price.bytes, price.length, price.flight) = (bytes, 0, 0);
        if bytes == 0 {
            return;
        }
        let (spec, (ranks @ [from, to], arcs, latency)) = (self.graph.spec, &self.routes[lane]);
        let is_local = self.seats[*from as usize].node == self.seats[*to as usize].node;
        let list = if is_local { &spec.local } else { &spec.remote };
        let protocol = &list[list[1..].iter().take_while(|it| it.from <= bytes).count()];

        let send = self.work(
            *from,
            (protocol.send_copy, protocol.send_overhead),
            Time::ZERO,
            price,
        );
        let recv = self.work(
            *to,
            (protocol.recv_copy, protocol.recv_overhead),
            protocol.memory_overhead,
            price,
        );
        let stream = if is_local {
            Host::LocalStream
        } else {
            Host::Stream
        };
        hold(
            price,
            self.host(stream, *from),
            protocol.rank_pace.time(bytes),
        );
        let mut wire = protocol.message_pace.max(protocol.rank_pace).time(bytes);
        for &arc in arcs {
            let busy = self.graph.busy(arc, bytes);
            wire = wire.max(busy);
            hold(price, arc, busy);
        }
        if !is_local {
            wire = wire.max(self.leave_node(*ranks, protocol, price));
        }
        // A receiver that copies from another part takes the links while it does.
        let is_pulled = is_local && protocol.recv_copy != Pace::FREE;
        let moved = if is_pulled {
            wire.max(recv)
        } else {
            wire + recv
        };
        let trips = if protocol.mode == Mode::Rendezvous && !is_local {
            3
        } else {
            1
        };
        price.length = price.uses.iter().map(|it| it.1).max().unwrap_or(0);
        price.flight = (send + protocol.latency + *latency * trips + moved)
            .as_ps()
            .max(price.length);
    }
}
