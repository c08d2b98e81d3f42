//! The fast wire: a transfer takes its whole route at once.
//!
//! Each resource serves transfers in turn, for the time that their bytes take, and a tail arrives
//! when the last of its resources is done with it. The sender's side and the switches are
//! reserved when a NIC starts a transfer, and the receiver's side when its head gets there.
//!
//! A NIC cannot get further ahead of a busy resource than the buffers on the way hold. That is all
//! the back-pressure there is: switches do not pass it on to other routes.

mod bus;
mod route;

use self::bus::Bus;
use self::route::{Passage, Routes};
use super::Wire;
use super::spread::{Branch, branches};
use crate::engine::network::transfer::CARRIER;
use crate::engine::network::{self, Event::Arrive};
use crate::engine::pages::table_of;
use crate::engine::probe::{At, Direction, Mark, Probe, Resource};
use crate::engine::slab::{NONE, Slab};
use crate::machine::Spec;
use crate::machine::topology::Fabric;
use crate::machine::units::Pace;
use crate::{Cause, Time};

type Run<'a, P> = network::Run<'a, P, Event>;

#[derive(Clone, Copy, Debug)]
pub(in crate::engine::network) enum Event {
    /// A port may be free for the first in its queue.
    Free(u32),
    /// A transfer's head is at its receiver.
    Enter(u32),
}

/// A NIC and its link. Each time is when that is free, by [`Direction`].
#[repr(align(64))]
struct Port {
    nic: [Time; 2],
    link: [Time; 2],
    pace: Pace,
    node: u32,
    /// The transfers that wait to leave, joined by their `link`.
    first: u32,
    last: u32,
    /// What keeps the way out taken.
    cause: Cause,
    /// Whether it has a queue for each peer, or for each link of its router. None then holds it.
    has_queues: bool,
}

/// The time that so many bytes take on the bus and on a link of this pace. Most transfers are
/// like the one before them.
#[derive(Clone, Copy, Default)]
struct Load {
    key: Option<(u64, Pace)>,
    on_wire: u64,
    busy: [Time; 2],
}

impl Load {
    #[inline(always)]
    fn of(&mut self, spec: &Spec, bytes: u64, pace: Pace) -> ([Time; 2], u64) {
        if self.key != Some((bytes, pace)) {
            self.on_wire = spec.packets.with_headers(bytes);
            self.busy = [spec.bus.pace.time(bytes), pace.time(self.on_wire)];
            self.key = Some((bytes, pace));
        }
        (self.busy, self.on_wire)
    }
}

pub(in crate::engine::network) struct Fast {
    load: Load,
    routes: Routes,
    buses: Vec<Bus>,
    /// The time of a packet on a bus whose directions share it.
    shared_bus: Option<Time>,
    ports: Vec<Port>,
    /// The bytes that one link can buffer.
    room: u64,
    /// The time that those take to leave the fastest port.
    shortest_hold: Time,
    sets: Vec<Vec<Branch>>,
    /// The receivers of the multicasts that have yet to leave.
    casts: Slab<Vec<u32>>,
}

impl<P: Probe> Wire<P> for Fast {
    type Event = Event;

    fn new(spec: &Spec, placement: &[u32]) -> Self {
        let plugs = spec.topology.ports(placement);
        let routes = Routes::new(spec, placement, &plugs);
        let ports = (0..).zip(&plugs).map(|(number, plug)| Port {
            nic: [Time::ZERO; 2],
            link: [Time::ZERO; 2],
            pace: plug.pace,
            node: number / spec.nic.count,
            first: NONE,
            last: NONE,
            cause: Cause::LinkQueue,
            has_queues: spec.nic.queue_per_peer || plug.drives_links(&routes.fabric.wiring),
        });
        let room = (spec.packets.buffer + spec.packets.payload) * u64::from(spec.packets.channels);
        let fastest = plugs.iter().map(|plug| plug.pace).min().unwrap_or_default();
        Self {
            shortest_hold: fastest.time(room),
            load: Load::default(),
            buses: vec![Bus::IDLE; placement.len()],
            shared_bus: (!spec.bus.duplex).then(|| spec.bus.pace.time(spec.packets.payload)),
            ports: table_of(ports),
            routes,
            room,
            sets: Vec::new(),
            casts: Slab::new(),
        }
    }

    fn fabric(&self) -> &Fabric {
        &self.routes.fabric
    }

    #[inline]
    fn latency(&mut self, ports: [u32; 2]) -> Time {
        self.routes.latency(ports)
    }

    #[inline(always)]
    fn send(&mut self, run: &mut Run<'_, P>, id: u32, number: u32) {
        let port = &mut self.ports[number as usize];
        run.transfers[id].link = NONE;
        if port.first == NONE {
            (port.first, port.last) = (id, id);
            self.serve(run, number);
        } else {
            run.transfers[port.last].link = id;
            port.last = id;
        }
    }

    fn define_set(&mut self, set: usize, ports: &[u32]) {
        self.sets
            .resize_with(self.sets.len().max(set + 1), Vec::new);
        let switches: Vec<u32> = ports.iter().map(|&p| self.routes.switch(p)).collect();
        self.sets[set] = branches(&mut self.routes.fabric, &switches);
    }

    fn address(&mut self, run: &mut Run<'_, P>, carrier: u32, receivers: Vec<u32>) {
        run.transfers[carrier].send_token = self.casts.insert(receivers);
    }

    #[inline(always)]
    fn handle(&mut self, run: &mut Run<'_, P>, event: Event) {
        match event {
            Event::Free(port) => self.serve(run, port),
            Event::Enter(id) => self.enter(run, id),
        }
    }

    #[inline(always)]
    fn transfer(&self, event: Event) -> Option<u32> {
        match event {
            Event::Enter(id) => Some(id),
            Event::Free(port) => Some(self.ports[port as usize].first),
        }
    }

    #[inline(always)]
    fn touch(&self, port: u32) -> u32 {
        // With one NIC a node, a port has the number of its bus.
        let bus = self.buses.get(port as usize).map_or(0, |bus| bus.port);
        self.ports
            .get(port as usize)
            .map_or(0, |it| it.node ^ bus ^ self.routes.switch(port))
    }
}

/// Gives a resource `busy` more work, and returns when it is done.
#[inline(always)]
fn reserve(free: &mut Time, now: Time, busy: Time) -> Time {
    *free = now.max(*free) + busy;
    *free
}

/// Keeps the tail of a transfer that is on its way from arriving before `until`.
#[inline(always)]
fn put_off<P: Probe>(run: &mut Run<'_, P>, id: u32, until: Time) {
    let transfer = &mut run.transfers[id];
    let (time, mark) = (transfer.time, transfer.mark);
    At {
        time: transfer.time,
        mark: transfer.mark,
    } = At { time, mark }.until(Cause::BusQueue, until);
}

impl Fast {
    /// Starts the transfers in a port's queue until one has to wait.
    #[inline]
    fn serve<P: Probe>(&mut self, run: &mut Run<'_, P>, number: u32) {
        loop {
            let port = &mut self.ports[number as usize];
            let (id, transfer) = (port.first, &run.transfers[port.first]);
            let (busy, on_wire) = self.load.of(run.spec, transfer.bytes, port.pace);
            // One that its protocol keeps slow starts early, and shares the way out.
            let length = transfer.time.max(busy[0]).max(busy[1]);
            let turn = (port.link[0] - (length - busy[0].max(busy[1]))).max(port.nic[0]);
            if turn > run.now {
                return run
                    .queue
                    .push(turn, network::Event::Wire(Event::Free(number)));
            }
            port.first = transfer.link;
            let is_last = port.first == NONE;
            self.start(run, id, number, busy, (length, on_wire));
            if is_last {
                return;
            }
        }
    }

    #[inline(always)]
    fn start<P: Probe>(
        &mut self,
        run: &mut Run<'_, P>,
        id: u32,
        number: u32,
        [on_bus, on_link]: [Time; 2],
        (length, on_wire): (Time, u64),
    ) {
        let (port, now, spec) = (&mut self.ports[number as usize], run.now, run.spec);
        let transfer = run.transfers[id];
        let cause = if port.nic[0] == now {
            Cause::NicQueue
        } else {
            port.cause
        };
        let (time, mark) = (transfer.mark.time().unwrap_or(now), transfer.mark);
        let (head, waited) = (At { time, mark }.until(cause, now), now - time);
        let queued = |behind| if cause == behind { waited } else { Time::ZERO };
        port.nic[0] = now + spec.nic.gap;
        if spec.nic.gap != Time::ZERO {
            let nic = Resource::Nic(number, Direction::Out);
            run.probe
                .used(nic, spec.nic.gap, queued(Cause::NicQueue), transfer.bytes);
        }
        let link = Resource::NodeLink(number, Direction::Out);
        run.probe
            .used(link, on_link, queued(Cause::LinkQueue), transfer.bytes);
        let off_link = reserve(&mut port.link[0], now, on_link);
        let mut tail = head
            .after(Cause::Serialisation, length)
            .until(Cause::LinkQueue, off_link);
        port.cause = Cause::LinkQueue;
        if on_bus != Time::ZERO {
            let bus = &mut self.buses[port.node as usize];
            let own = if transfer.is(CARRIER) { NONE } else { id };
            let (off_bus, other) = bus.reserve(Direction::Out, own, [now, on_bus], self.shared_bus);
            bus.port = number;
            if let Some(other) = other {
                put_off(run, other, bus.free[1]);
            }
            let (bus, waited) = (
                Resource::Bus(port.node, Direction::Out),
                off_bus - tail.time,
            );
            run.probe.used(
                bus,
                on_bus,
                waited + queued(Cause::BusQueue),
                transfer.bytes,
            );
            tail = tail.until(Cause::BusQueue, off_bus);
            if off_bus > off_link {
                (port.link[0], port.cause) = (off_bus, Cause::BusQueue);
            }
        }
        run.departed(id, tail);

        let mut passage = Passage::new(now, [transfer.bytes, on_wire]);
        if transfer.is(CARRIER) {
            return self.replicate(run, id, number, (passage, tail));
        }
        self.routes
            .cross(&mut passage, [number, transfer.port], run.probe);
        self.deliver(run, id, number, (passage, tail));
    }

    /// Queues the arrival of a head. The transfer keeps its tail, its port and its links' count.
    #[inline(always)]
    fn deliver<P: Probe>(
        &mut self,
        run: &mut Run<'_, P>,
        id: u32,
        from: u32,
        (passage, tail): (Passage, At<P::Mark>),
    ) {
        self.hold(
            from,
            passage.through,
            passage.links / 2,
            Cause::LinkQueue,
            run.now,
        );
        let latency = self.routes.fabric.nearest() + passage.latency;
        let tail = tail.until(Cause::Serialisation, run.now + passage.length);
        let tail = tail
            .until(Cause::LinkQueue, passage.through)
            .after(Cause::Latency, latency);
        let transfer = &mut run.transfers[id];
        (transfer.time, transfer.mark, transfer.link) = (tail.time, tail.mark, from);
        transfer.chunks_launched = passage.links;
        run.queue
            .push(run.now + latency, network::Event::Wire(Event::Enter(id)));
    }

    /// Keeps a port from sending more while a resource so many `links` on is busy `until` then.
    #[inline(always)]
    fn hold(&mut self, port: u32, until: Time, links: u16, cause: Cause, now: Time) {
        // Most waits fit the nearest buffer, and then the port need not even be read.
        if until > now + self.shortest_hold {
            let port = &mut self.ports[port as usize];
            let free = until - port.pace.time(self.room * (1 + u64::from(links)));
            if free > port.link[0] && !port.has_queues {
                (port.link[0], port.cause) = (free, cause);
            }
        }
    }

    #[inline(never)]
    fn replicate<P: Probe>(
        &mut self,
        run: &mut Run<'_, P>,
        id: u32,
        from: u32,
        (mut passage, tail): (Passage, At<P::Mark>),
    ) {
        let carrier = run.transfers[id];
        run.transfers.remove(id);
        let receivers = std::mem::take(&mut self.casts[carrier.send_token]);
        self.casts.remove(carrier.send_token);
        let tree = std::mem::take(&mut self.sets[carrier.port as usize]);
        let mut at = self.routes.switch(from);
        while at != tree[0].switch {
            let link = self.routes.fabric.climb(at, tree[0].switch);
            at = self.routes.take_cable(&mut passage, link, run.probe);
        }
        let mut open = vec![(0, passage)];
        while let Some((branch, passage)) = open.pop() {
            for &(link, child) in &tree[branch].children {
                let mut copy = passage;
                self.routes.take_cable(&mut copy, link, run.probe);
                open.push((child as usize, copy));
            }
            let members = tree[branch]
                .members
                .iter()
                .map(|&member| receivers[member as usize]);
            for id in members.filter(|&id| id != NONE) {
                self.deliver(run, id, from, (passage, tail));
            }
        }
        self.sets[carrier.port as usize] = tree;
    }

    #[inline(always)]
    fn enter<P: Probe>(&mut self, run: &mut Run<'_, P>, id: u32) {
        let (transfer, now, spec) = (run.transfers[id], run.now, run.spec);
        let (port, bytes) = (&mut self.ports[transfer.port as usize], transfer.bytes);
        let mut tail = At {
            time: transfer.time,
            mark: transfer.mark,
        };
        let ([on_bus, on_link], _) = self.load.of(spec, bytes, port.pace);
        // A slower part here stretches the transfer. Anything beyond that is a wait.
        tail = tail.until(Cause::Serialisation, now + on_bus.max(on_link));
        let (mut served, mut outgoing) = (now, None);
        let mut pass = |resource, cause, busy, done: Time| {
            run.probe.used(resource, busy, done - tail.time, bytes);
            (tail, served) = (tail.until(cause, done), served.max(done));
        };
        if on_bus != Time::ZERO {
            let way = if spec.bus.duplex {
                Direction::In
            } else {
                Direction::Out
            };
            let bus = &mut self.buses[port.node as usize];
            let (off_bus, other) = bus.reserve(Direction::In, id, [now, on_bus], self.shared_bus);
            outgoing = other.map(|other| (other, bus.port, bus.free[0]));
            pass(
                Resource::Bus(port.node, way),
                Cause::BusQueue,
                on_bus,
                off_bus,
            );
        }
        let off_link = reserve(&mut port.link[1], now, on_link);
        pass(
            Resource::NodeLink(transfer.port, Direction::In),
            Cause::LinkQueue,
            on_link,
            off_link,
        );
        if spec.nic.gap != Time::ZERO {
            let turn = reserve(&mut port.nic[1], now, spec.nic.gap) - spec.nic.gap;
            pass(
                Resource::Nic(transfer.port, Direction::In),
                Cause::NicQueue,
                spec.nic.gap,
                turn + on_bus,
            );
        }
        if let Some((other, port, until)) = outgoing {
            put_off(run, other, until + self.routes.fabric.nearest());
            let port = &mut self.ports[port as usize];
            (port.link[0], port.cause) = (port.link[0].max(until), Cause::BusQueue);
        }
        let round_trip = self.routes.fabric.nearest() * 2;
        self.hold(
            transfer.link,
            served - round_trip,
            transfer.chunks_launched.saturating_add(1),
            Cause::LinkQueue,
            now,
        );
        run.transfers[id].time = tail.time;
        run.schedule(Arrive(id), id, tail);
    }
}
