//! The packet wire, which is the reference for the fast one.
//!
//! A NIC cuts transfers into packets ([`nic`]). A packet crosses a link only when a virtual channel
//! at the far end has room for it, and credit for that room comes back when it has left ([`link`]).
//! Switches cut through, and route or replicate each packet when it is first in its channel.
//!
//! No cycle of packets can wait for each other. Switches are numbered, and a packet moves to a
//! further class of channels each time that its route turns from falling numbers to rising ones.
//! So a fat tree needs one class.

mod link;
mod nic;

use gatherkit::Rank;

use self::link::{Channel, End, Link};
use self::nic::{Flow, Port};
use super::Wire;
use super::spread::{Branch, branches};
use crate::engine::network;
use crate::engine::probe::{At, Direction, Mark, Probe, Resource};
use crate::engine::slab::{NONE, Slab};
use crate::engine::workload::Workload;
use crate::machine::topology::{Cable, Fabric, Routing};
use crate::machine::{Packets, Spec};
use crate::{Cause, SimError, Time};

/// The most packets that the NICs of one run may take in.
const MAX_PACKETS: u64 = 50_000_000;

type Run<'a, P> = network::Run<'a, P, Event>;

#[derive(Clone, Copy, Debug)]
pub(in crate::engine::network) enum Event {
    /// A packet's head is at the far end of its link.
    Head(u32),
    /// A packet's tail has left its channel, for one of the links that it goes on by.
    Left(u32),
    /// A link may be able to take its next packet.
    Wake(u32),
    /// A NIC may be able to take in the first packet in its channel.
    Intake(u32),
}

/// A packet, from entering one link until it has left the channel at its end.
#[derive(Clone, Copy)]
struct Hop<M> {
    /// Its head, at the end of the link.
    head: At<M>,
    tail: At<M>,
    flow: u32,
    bytes: u32,
    channel: u32,
    /// Its branch of a multicast's tree, or while it climbs to the root [`NONE`].
    branch: u32,
    /// The links that it has yet to leave by.
    copies: u32,
    class: u16,
    /// Whether its link leads to a lower switch.
    falling: bool,
    /// Whether it is the first of its transfer.
    first: bool,
}

pub(in crate::engine::network) struct Packet<M> {
    fabric: Fabric,
    packets: Packets,
    /// The fabric's, then each port's way out and way in.
    links: Vec<Link>,
    channels: Vec<Channel>,
    ports: Vec<Port>,
    buses: Vec<[Time; 2]>,
    hops: Slab<Hop<M>>,
    flows: Slab<Flow<M>>,
    sets: Vec<Vec<Branch>>,
    delivered: u64,
}

fn too_many(packets: impl std::fmt::Display) -> SimError {
    SimError::PastLimit(format!(
        "{packets} packets pass the packet model's limit of 50,000,000; use fewer nodes or \
         smaller sizes, or simulation.model=fast"
    ))
}

/// Refuses a workload that is sure to be too large, by what a few of its ranks receive.
pub(in crate::engine::network) fn check_packets(
    spec: &Spec,
    workload: &impl Workload,
) -> Result<(), SimError> {
    let layout = workload.layout();
    let packets = workload.estimate(|to: Rank, from, bytes| {
        u64::from(layout.node_index(to) != layout.node_index(from)) * spec.packets.count(bytes)
    });
    match packets {
        ..=MAX_PACKETS => Ok(()),
        _ => Err(too_many(format_args!("about {:.1e}", packets as f64))),
    }
}

impl<M: Mark, P: Probe<Mark = M>> Wire<P> for Packet<M> {
    type Event = Event;

    fn new(spec: &Spec, placement: &[u32]) -> Self {
        let (topology, nics, packets) = (&spec.topology, spec.nic.count, spec.packets);
        let fabric = Fabric::new(topology, placement.iter().copied().max().unwrap_or(0));
        let (wiring, in_order) = (&fabric.wiring, topology.routing != Routing::Spray);
        let between = wiring.links.iter().enumerate().map(|(index, link)| {
            let (class, resource) = (wiring.class(index), Resource::Link(index as u32));
            Link::new(
                resource,
                End::Switch(link.to),
                (class.cable, class.cables),
                &packets,
                in_order,
            )
        });
        let mut links: Vec<Link> = between.collect();
        let mut ports = Vec::new();
        // The latencies of bus and NIC count as part of the cable.
        let latency = topology.host_latency + topology.node.latency;
        for (port, plug) in (0..).zip(topology.ports(placement)) {
            ports.push(Port::new(
                port / nics,
                plug.switch,
                plug.address,
                links.len() as u32,
            ));
            let link = |way, end, latency| {
                let cable = (
                    Cable {
                        pace: plug.pace,
                        latency,
                    },
                    1.0,
                );
                Link::new(
                    Resource::NodeLink(port, way),
                    end,
                    cable,
                    &packets,
                    in_order,
                )
            };
            let mut out = link(
                Direction::Out,
                End::Switch(plug.switch),
                latency + topology.switch_latency,
            );
            if spec.nic.queue_per_peer || plug.drives_links(wiring) {
                out.queue_in_memory();
            }
            links.extend([out, link(Direction::In, End::Port(port), latency)]);
        }
        Self {
            fabric,
            packets,
            links,
            channels: Vec::new(),
            ports,
            buses: vec![[Time::ZERO; 2]; placement.len()],
            hops: Slab::new(),
            flows: Slab::new(),
            sets: Vec::new(),
            delivered: 0,
        }
    }

    fn fabric(&self) -> &Fabric {
        &self.fabric
    }

    fn latency(&mut self, ports: [u32; 2]) -> Time {
        let [from, to] = ports.map(|port| self.ports[port as usize].switch);
        self.fabric.latency(from, to)
    }

    fn send(&mut self, run: &mut Run<'_, P>, id: u32, port: u32) {
        self.accept(run, id, port);
    }

    fn define_set(&mut self, set: usize, ports: &[u32]) {
        self.sets
            .resize_with(self.sets.len().max(set + 1), Vec::new);
        let switches: Vec<u32> = ports
            .iter()
            .map(|&p| self.ports[p as usize].switch)
            .collect();
        self.sets[set] = branches(&mut self.fabric, &switches);
    }

    fn address(&mut self, run: &mut Run<'_, P>, carrier: u32, receivers: Vec<u32>) {
        run.transfers[carrier].link = self.open_flow(run, carrier, receivers);
    }

    fn handle(&mut self, run: &mut Run<'_, P>, event: Event) {
        match event {
            Event::Head(hop) => {
                let channel = &mut self.channels[self.hops[hop].channel as usize];
                if !channel.in_order {
                    return self.forward(run, hop);
                }
                channel.packets.push_back(hop);
                if channel.packets.len() == 1 {
                    self.forward(run, hop);
                }
            }
            Event::Left(hop) => self.left(run, hop),
            Event::Intake(hop) => self.forward(run, hop),
            Event::Wake(link) => {
                if self.links[link as usize].wake == run.now {
                    self.links[link as usize].wake = Time::MAX;
                    self.serve(run, link as usize);
                }
            }
        }
    }
}

fn push<P: Probe>(run: &mut Run<'_, P>, time: Time, event: Event) {
    run.queue.push(time, network::Event::Wire(event));
}

impl<M: Mark> Packet<M> {
    /// Sends on a packet that is first in its channel.
    fn forward<P: Probe<Mark = M>>(&mut self, run: &mut Run<'_, P>, id: u32) {
        let hop = self.hops[id];
        let at = match self.links[self.channels[hop.channel as usize].link as usize].end {
            End::Port(port) => return self.take_in(run, id, port),
            End::Switch(switch) => switch,
        };
        let flow = &self.flows[hop.flow];
        let Some(set) = flow.set else {
            let port = &self.ports[flow.port as usize];
            if at == port.switch {
                return self.request(run, id, (port.way_in(), NONE), at);
            }
            self.fabric.consider(at, port.switch, port.address);
            let on_wire = u64::from(hop.bytes) + self.packets.header;
            let link = self
                .fabric
                .choose(on_wire, |link| self.links[link].wait(run.now));
            return self.request(run, id, (link, NONE), at);
        };
        let root = self.sets[set][0].switch;
        if hop.branch == NONE && at != root {
            let link = self.fabric.climb(at, root);
            return self.request(run, id, (link, NONE), at);
        }
        let branch = &self.sets[set][if hop.branch == NONE {
            0
        } else {
            hop.branch as usize
        }];
        // Past the last switch a copy's branch is its receiver's place in the set.
        let receivers = branch.members.iter().filter_map(|&member| {
            let id = Some(flow.receivers[member as usize].0).filter(|&id| id != NONE)?;
            Some((self.ports[run.transfers[id].port as usize].way_in(), member))
        });
        let ways: Vec<_> = branch.children.iter().copied().chain(receivers).collect();
        self.hops[id].copies = ways.len().max(1) as u32;
        if ways.is_empty() {
            push(run, hop.tail.time.max(run.now), Event::Left(id));
        }
        for way in ways {
            self.request(run, id, way, at);
        }
    }

    /// Puts a packet at switch `at` in the queue for a link.
    fn request<P: Probe<Mark = M>>(
        &mut self,
        run: &mut Run<'_, P>,
        id: u32,
        (index, branch): (usize, u32),
        at: u32,
    ) {
        let (hop, link) = (&self.hops[id], &mut self.links[index]);
        let (class, falling) = match link.end {
            End::Switch(to) => (hop.class + u16::from(hop.falling && to > at), to < at),
            End::Port(_) => (0, true),
        };
        link.backlog += link
            .cable
            .pace
            .time(u64::from(hop.bytes) + self.packets.header);
        link.waiting.push_back(link::Request {
            hop: id,
            branch,
            class,
            falling,
        });
        self.serve(run, index);
    }

    /// Starts what a link can take now, and has it woken when it may take more.
    fn serve<P: Probe<Mark = M>>(&mut self, run: &mut Run<'_, P>, index: usize) {
        if let Resource::NodeLink(port, Direction::Out) = self.links[index].resource {
            return self.inject(run, port);
        }
        while !self.links[index].waiting.is_empty() {
            let link = &mut self.links[index];
            if link.free - link.ahead > run.now {
                return link.wake_at(run, index, link.free - link.ahead);
            }
            link.collect_credit(&mut self.channels, run.now);
            // Within a class the oldest goes first. A class with no room holds up no other.
            let mut full = Vec::new();
            let mut found = None;
            for place in 0..link.waiting.len() {
                let request = link.waiting[place];
                if !full.contains(&request.class) {
                    let size = u64::from(self.hops[request.hop].bytes) + self.packets.header;
                    if let Some(channel) =
                        link.claim(&mut self.channels, index, request.class, size)
                    {
                        found = link
                            .waiting
                            .remove(place)
                            .map(|request| (request, channel, size));
                        break;
                    }
                    full.push(request.class);
                }
            }
            let Some((request, channel, size)) = found else {
                return link.wait_for_credit(run, index);
            };
            let hop = self.hops[request.hop];
            let busy = link.cable.pace.time(size);
            link.backlog = link.backlog - busy;
            link.free = link.free.max(run.now) + busy;
            run.probe.used(
                link.resource,
                busy,
                run.now - hop.head.time,
                hop.bytes.into(),
            );
            let head = hop.head.until(Cause::LinkQueue, run.now);
            let through = head.after(Cause::Serialisation, busy);
            let tail = hop.tail.later(through.until(Cause::LinkQueue, link.free));
            push(run, tail.time, Event::Left(request.hop));
            let link::Request {
                branch,
                class,
                falling,
                ..
            } = request;
            self.enter_link(
                run,
                index,
                Hop {
                    head,
                    tail,
                    channel,
                    branch,
                    copies: 1,
                    class,
                    falling,
                    ..hop
                },
            );
        }
    }

    fn enter_link<P: Probe<Mark = M>>(
        &mut self,
        run: &mut Run<'_, P>,
        link: usize,
        mut hop: Hop<M>,
    ) {
        let latency = self.links[link].cable.latency;
        (hop.head, hop.tail) = (
            hop.head.after(Cause::Latency, latency),
            hop.tail.after(Cause::Latency, latency),
        );
        self.flows[hop.flow].in_flight += 1;
        push(run, hop.head.time, Event::Head(self.hops.insert(hop)));
    }

    fn left<P: Probe<Mark = M>>(&mut self, run: &mut Run<'_, P>, id: u32) {
        self.hops[id].copies -= 1;
        let hop = self.hops[id];
        if hop.copies > 0 {
            return;
        }
        self.hops.remove(id);
        let channel = &mut self.channels[hop.channel as usize];
        channel.packets.pop_front();
        let (index, next) = (channel.link as usize, channel.packets.front().copied());
        let size = u64::from(hop.bytes) + self.packets.header;
        self.links[index].give_credit(run, index, hop.channel, size);
        if let End::Port(_) = self.links[index].end {
            self.taken_in(run, hop);
        }
        self.release_flow(hop.flow);
        if let Some(next) = next {
            self.forward(run, next);
        }
    }
}
