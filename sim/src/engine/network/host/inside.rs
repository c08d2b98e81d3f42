//! Messages on the links inside a node.
//!
//! A receiver that copies a message holds the links while it does. Where the protocol has no such
//! copy, as between GPUs, the links carry the message with no CPU.

use super::{Event, Hosts, Probe, Wire};
use crate::engine::network::transfer::{Path, Transfer};
use crate::engine::probe::Resource;
use crate::machine::units::Pace;
use crate::{Cause, Time};

impl<P: Probe, W: Wire<P>> Hosts<'_, P, W> {
    fn leaves(&self, ranks: [u32; 2]) -> [u32; 2] {
        ranks.map(|rank| self.details[rank as usize].leaf)
    }

    /// How a message between two ranks of a node goes, and the latency of the links on its way.
    #[inline(never)]
    pub(super) fn way_inside(&mut self, ranks: [u32; 2], bytes: u64) -> (Path, Time) {
        let leaves @ [from, to] = self.leaves(ranks);
        let protocol = self.prices.of(self.run.spec, true, bytes).protocol;
        let path = match protocol.recv_copy {
            // Where no CPU copies it, something must move it inside one part too.
            Pace::FREE if from != to || protocol.send_copy == Pace::FREE => Path::Pushed,
            _ if from == to => Path::Shared,
            _ => Path::Pulled,
        };
        (path, self.run.spec.inside.route(leaves, drop))
    }

    /// Gives `bytes` to each of `self.way`'s links of a rank's node at `start`. Returns when the
    /// last would be done if all were idle, and when it is.
    fn take_way(&mut self, rank: u32, start: Time, bytes: u64) -> [Time; 2] {
        let (links, node) = (
            &self.run.spec.inside.links,
            self.processes[rank as usize].node,
        );
        let mut ends = [start; 2];
        for link in self.way.drain(..) {
            let free = &mut self.inner_links[node as usize * links.len() + link];
            let (busy, waited) = (links[link].cable.pace.time(bytes), *free - start);
            *free = start + waited + busy;
            ends = [ends[0].max(start + busy), ends[1].max(*free)];
            self.run
                .probe
                .used(Resource::Inner(node, link as u32), busy, waited, bytes);
        }
        ends
    }

    /// Sends a message that the links carry by themselves.
    #[inline(never)]
    pub(super) fn push_inside(&mut self, id: u32) {
        let Transfer {
            from, to, bytes, ..
        } = self.run.transfers[id];
        let (spec, now) = (self.run.spec, self.run.now);
        let protocol = self.prices.of(spec, true, bytes).protocol;
        let latency = spec
            .inside
            .route(self.leaves([from, to]), |link| self.way.push(link));
        let mut pace = protocol.message_pace.max(protocol.rank_pace);
        if self.way.is_empty() {
            pace = pace.max(spec.memory.copy);
        }
        let own = pace.time(bytes);
        let [idle, done] = self.take_way(from, now, bytes);
        let stream = &mut self.details[from as usize].stream_free[1];
        *stream = now.max(*stream) + protocol.rank_pace.time(bytes);
        let tail = (self.run.reached(id))
            .until(Cause::Serialisation, idle.max(now + own))
            .until(Cause::LinkQueue, done.max(*stream))
            .after(Cause::Latency, latency);
        self.run.transfers[id].time = tail.time;
        self.run.schedule(Event::Arrive(id), id, tail);
    }

    /// Holds up a copy that began at `start` until the links from the sender have carried it.
    #[inline(never)]
    pub(super) fn pull_inside(&mut self, ranks @ [_, to]: [u32; 2], start: Time, bytes: u64) {
        let leaves = self.leaves(ranks);
        self.run
            .spec
            .inside
            .route(leaves, |link| self.way.push(link));
        let [idle, done] = self.take_way(to, start, bytes);
        let cpu = &mut self.processes[to as usize].cpu;
        *cpu = cpu.until(Cause::Copy, idle).until(Cause::LinkQueue, done);
    }

    /// Stretches a transfer between these ports by the way to a NIC of another part, at each end.
    pub(super) fn reach_nics(&mut self, id: u32, ports: [u32; 2]) {
        let Transfer {
            from,
            to,
            bytes,
            time,
            ..
        } = self.run.transfers[id];
        let (spec, now) = (self.run.spec, self.run.now);
        let (mut length, mut latency) = (time, Time::ZERO);
        for (rank, port, is_outward) in [(from, ports[0], true), (to, ports[1], false)] {
            // A multicast has no one receiver.
            let Some(details) = self.details.get(rank as usize) else {
                continue;
            };
            let ends = (details.leaf, port % spec.nic.count);
            latency += spec
                .inside
                .route_to_nic(ends, is_outward, |link| self.way.push(link));
            length = length.max(self.take_way(rank, now, bytes)[1] - now);
        }
        if latency != Time::ZERO {
            // The wire takes this as a least length, so its own time must not hide the latency.
            let (node, nic) = (ports[0] / spec.nic.count, ports[0] % spec.nic.count);
            let plug = spec.topology.plug(self.placement[node as usize], nic);
            let pace = plug.map_or(Pace::FREE, |plug| plug.pace);
            let on_link = pace.time(spec.packets.with_headers(bytes));
            length = length.max(on_link).max(spec.bus.pace.time(bytes));
        }
        self.run.transfers[id].time = length + latency;
    }
}
