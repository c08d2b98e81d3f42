//! Tells a probe what LogGOPS does. Events have no room for marks, so they are kept here.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::event::Event;
use crate::engine::probe::{At, Direction, Mark, Names, Probe, Resource};
use crate::engine::slab::Slab;
use crate::machine::loggops::Costs;
use crate::{Activity, Cause, Time};

#[derive(Clone, Copy)]
struct Clocks<M> {
    cpu: At<M>,
    /// By [`Direction`].
    nic: [At<M>; 2],
    /// When it last began to take a message in.
    intake: At<M>,
}

pub(crate) struct Witness<'a, P: Probe> {
    probe: &'a mut P,
    costs: Costs,
    /// Empty unless the probe listens.
    clocks: Vec<Clocks<P::Mark>>,
    /// When each message reaches its destination.
    arrivals: Slab<At<P::Mark>>,
    /// Messages by destination, source, tag and whether they have landed, oldest first.
    channels: FxHashMap<(u32, u32, u32, bool), VecDeque<u32>>,
}

impl<'a, P: Probe> Witness<'a, P> {
    pub(super) fn new(probe: &'a mut P, costs: Costs, starts: impl Iterator<Item = u64>) -> Self {
        let clocks = (0..).zip(starts).take_while(|_| P::LISTENS);
        let clocks = clocks.map(|(rank, start)| {
            let cpu = probe.start(rank, Time::from_ps(start));
            Clocks {
                cpu,
                nic: [cpu; 2],
                intake: cpu,
            }
        });
        Self {
            clocks: clocks.collect(),
            probe,
            costs,
            arrivals: Slab::new(),
            channels: FxHashMap::default(),
        }
    }

    pub(super) fn sent(&mut self, send: Event, times: [u64; 3]) {
        let [start, departure, end] = times.map(Time::from_ps);
        let clocks = self.clocks[send.rank as usize];
        let start = clocks
            .cpu
            .later(clocks.nic[0])
            .until(Cause::NicQueue, start);
        let start = self.use_nic(send, Direction::Out, start, clocks.cpu.time);
        let left = start.after(Cause::Overhead, Time::from_ps(self.costs.overhead));
        let left = left.until(Cause::Noise, departure);
        let copying = Time::from_ps(self.costs.per_byte(send.amount).0);
        self.work(
            send,
            Activity::Send,
            start.time,
            left.after(Cause::Copy, copying),
            end,
        );
        let arrival = left.after(Cause::Latency, Time::from_ps(self.costs.latency));
        let id = self.arrivals.insert(arrival);
        self.probe
            .sent(id, send.rank, send.peer, send.amount, departure);
        self.probe.arrived(id, arrival.time);
        let channel = self.channels.entry((send.peer, send.rank, send.tag, false));
        channel.or_default().push_back(id);
    }

    pub(super) fn landed(&mut self, message: Event, times: [u64; 2]) {
        let [start, end] = times.map(Time::from_ps);
        let id = self.oldest(message, false);
        let (clocks, arrival) = (self.clocks[message.rank as usize], self.arrivals[id]);
        let start = arrival
            .later(clocks.cpu)
            .later(clocks.nic[1])
            .until(Cause::NicQueue, start);
        let start = self.use_nic(
            message,
            Direction::In,
            start,
            arrival.later(clocks.cpu).time,
        );
        self.clocks[message.rank as usize].intake = start;
        let (cause, bytes) = match self.costs.per_byte(message.amount) {
            (cpu, nic) if cpu > nic => (Cause::Copy, cpu),
            (_, nic) => (Cause::Serialisation, nic),
        };
        let done = start.after(Cause::Overhead, Time::from_ps(self.costs.overhead));
        let done = done.after(cause, Time::from_ps(bytes));
        self.work(message, Activity::Receive, start.time, done, end);
        let channel = self
            .channels
            .entry((message.rank, message.peer, message.tag, true));
        channel.or_default().push_back(id);
    }

    pub(super) fn calculated(&mut self, calc: Event, times: [u64; 2]) {
        let ([start, end], rank) = (times.map(Time::from_ps), calc.rank);
        let cpu = &mut self.clocks[rank as usize].cpu;
        cpu.mark.visit(rank);
        let done =
            (cpu.until(Cause::NicQueue, start)).after(Cause::Overhead, Time::from_ps(calc.amount));
        *cpu = done.until(Cause::Noise, end);
        if end > done.time {
            self.probe.interrupted([done.time, end]);
        }
        (self.probe).worked(rank, Activity::Compute, [start, end], None, 0);
    }

    /// `later` has met its other half, a receive that was posted at `posted`.
    pub(crate) fn matched(&mut self, later: Event, posted: u64) {
        let id = self.oldest(later, true);
        self.probe.posted(id, Time::from_ps(posted));
        self.probe.received(id);
        self.arrivals.remove(id);
    }

    /// A rendezvous has held its sender until `later` came up at `time`.
    pub(crate) fn released(&mut self, later: Event, time: u64) {
        let (time, receiver) = (Time::from_ps(time), self.clocks[later.rank as usize]);
        let sender = &mut self.clocks[later.peer as usize];
        let cause = [receiver.intake, receiver.cpu]
            .into_iter()
            .find(|at| at.time == time);
        sender.cpu = sender
            .cpu
            .later(cause.unwrap_or(sender.cpu.until(Cause::Handshake, time)));
    }

    pub(crate) fn ended(&mut self, rank: usize) {
        self.probe
            .ended(rank as u32, self.clocks[rank].cpu, &RankNics);
    }

    fn oldest(&mut self, at_receiver: Event, landed: bool) -> u32 {
        let key = (at_receiver.rank, at_receiver.peer, at_receiver.tag, landed);
        let mut channel = self.channels.remove(&key).unwrap_or_default();
        let id = channel
            .pop_front()
            .expect("a message is sent before it lands");
        if !channel.is_empty() {
            self.channels.insert(key, channel);
        }
        id
    }

    fn use_nic(
        &mut self,
        event: Event,
        way: Direction,
        mut start: At<P::Mark>,
        ready: Time,
    ) -> At<P::Mark> {
        start.mark.visit(event.rank);
        let [gap, bytes] = [self.costs.gap, self.costs.per_byte(event.amount).1].map(Time::from_ps);
        let free = start
            .after(Cause::NicQueue, gap)
            .after(Cause::Serialisation, bytes);
        self.clocks[event.rank as usize].nic[way as usize] = free;
        let nic = Resource::Nic(event.rank, way);
        self.probe
            .used(nic, gap + bytes, start.time - ready, event.amount);
        start
    }

    /// Work that noise has stretched from `done` to `end`.
    fn work(&mut self, event: Event, what: Activity, start: Time, done: At<P::Mark>, end: Time) {
        if end > done.time {
            self.probe.interrupted([done.time, end]);
        }
        self.probe.worked(
            event.rank,
            what,
            [start, end],
            Some(event.peer),
            event.amount,
        );
        self.clocks[event.rank as usize].cpu = done.until(Cause::Noise, end);
    }
}

/// LogGOPS gives each rank a NIC, and has nothing else to contend for.
struct RankNics;

impl Names for RankNics {
    fn name(&self, resource: Resource) -> String {
        match resource {
            Resource::Nic(rank, way) => format!("NIC of rank {rank}, {way}"),
            _ => String::new(),
        }
    }

    fn levels(&self) -> Vec<&str> {
        vec!["all messages"]
    }

    fn level(&self, resource: Resource) -> Option<&str> {
        matches!(resource, Resource::Nic(_, Direction::Out)).then_some("all messages")
    }
}
