//! One direction of a link, the virtual channels at its far end, and the credit for them.

use std::collections::VecDeque;

use super::{Event, Run, push};
use crate::Time;
use crate::engine::probe::{Probe, Resource};
use crate::machine::Packets;
use crate::machine::topology::Cable;

#[derive(Clone, Copy)]
pub(super) enum End {
    Switch(u32),
    Port(u32),
}

/// A buffer at the end of a link.
pub(super) struct Channel {
    pub(super) link: u32,
    /// The bytes that the link's near end knows to be free.
    credit: u64,
    /// Whether a packet waits for those before it. In a pool, which is many cables, it does not.
    pub(super) in_order: bool,
    pub(super) packets: VecDeque<u32>,
}

/// A packet that waits for a link, and what it will be on it.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) hop: u32,
    pub(super) branch: u32,
    pub(super) class: u16,
    pub(super) falling: bool,
}

pub(super) struct Link {
    pub(super) resource: Resource,
    pub(super) end: End,
    pub(super) cable: Cable,
    pub(super) free: Time,
    /// How long before that a packet may start: a pool carries one on each of its cables.
    pub(super) ahead: Time,
    pub(super) waiting: VecDeque<Request>,
    /// The time that those will take.
    pub(super) backlog: Time,
    /// Its next `Event::Wake`, if it has one.
    pub(super) wake: Time,
    /// Whether it waits for credit that has not been sent yet.
    starved: bool,
    /// The first channel of each class. They are made on first use.
    classes: Vec<u32>,
    /// The channels of a class, and the bytes that each holds.
    lanes: (u32, u64),
    in_order: bool,
    /// Bytes for which credit has not come back.
    owed: u64,
    /// Credit on its way: when it comes, its channel and its bytes.
    returning: VecDeque<(Time, u32, u64)>,
}

impl Link {
    pub(super) fn new(
        resource: Resource,
        end: End,
        (cable, cables): (Cable, f64),
        packets: &Packets,
        in_order: bool,
    ) -> Self {
        // Room for a round trip, without which credit alone would slow a long cable.
        let on_cable = (cable.pace.bandwidth().min(1e15) * cable.latency.as_ns() * 2e-9) as u64;
        let buffers = packets.buffer * u64::from(packets.channels) * cables as u64;
        // A NIC takes packets in one at a time.
        let is_port = matches!(end, End::Port(_));
        let lanes = if is_port || !in_order {
            1
        } else {
            packets.channels
        };
        Self {
            resource,
            end,
            cable,
            free: Time::ZERO,
            ahead: cable.pace.time(packets.payload + packets.header) * (cables as u64 - 1),
            waiting: VecDeque::new(),
            backlog: Time::ZERO,
            wake: Time::MAX,
            starved: false,
            classes: Vec::new(),
            lanes: (
                lanes,
                buffers / u64::from(lanes)
                    + on_cable
                        .div_ceil(lanes.into())
                        .next_multiple_of(packets.payload + packets.header),
            ),
            in_order: in_order || is_port,
            owed: 0,
            returning: VecDeque::new(),
        }
    }

    /// Lets any number of packets wait at its end, each for its own link on.
    pub(super) fn queue_in_memory(&mut self) {
        (self.lanes, self.in_order) = ((1, u64::MAX / 2), false);
    }

    /// What a switch can tell of how long a packet would wait for it.
    pub(super) fn wait(&self, now: Time) -> Time {
        let back = self.returning.iter().take_while(|credit| credit.0 <= now);
        let owed = self.owed - back.map(|credit| credit.2).sum::<u64>();
        (self.free - now) + self.backlog + self.cable.pace.time(owed)
    }

    pub(super) fn collect_credit(&mut self, channels: &mut [Channel], now: Time) {
        while let Some((_, channel, bytes)) = self.returning.pop_front_if(|credit| credit.0 <= now)
        {
            channels[channel as usize].credit += bytes;
            self.owed -= bytes;
        }
    }

    /// Takes room in the emptiest channel of a class, if that has enough.
    pub(super) fn claim(
        &mut self,
        channels: &mut Vec<Channel>,
        index: usize,
        class: u16,
        bytes: u64,
    ) -> Option<u32> {
        let (lanes, credit) = self.lanes;
        while self.classes.len() <= class.into() {
            self.classes.push(channels.len() as u32);
            channels.extend((0..lanes).map(|_| Channel {
                link: index as u32,
                credit,
                in_order: self.in_order,
                packets: VecDeque::new(),
            }));
        }
        let first = self.classes[usize::from(class)];
        let emptiest =
            (first..first + lanes).max_by_key(|&channel| channels[channel as usize].credit)?;
        let credit = &mut channels[emptiest as usize].credit;
        *credit = credit.checked_sub(bytes)?;
        self.owed += bytes;
        Some(emptiest)
    }

    pub(super) fn give_credit<P: Probe>(
        &mut self,
        run: &mut Run<'_, P>,
        index: usize,
        channel: u32,
        bytes: u64,
    ) {
        self.returning
            .push_back((run.now + self.cable.latency, channel, bytes));
        if self.starved {
            self.wait_for_credit(run, index);
        }
    }

    pub(super) fn wait_for_credit<P: Probe>(&mut self, run: &mut Run<'_, P>, index: usize) {
        self.starved = self.returning.is_empty();
        if let Some(&(time, ..)) = self.returning.front() {
            self.wake_at(run, index, time);
        }
    }

    pub(super) fn wake_at<P: Probe>(&mut self, run: &mut Run<'_, P>, index: usize, time: Time) {
        if time == Time::MAX {
            run.failure = Some(crate::SimError::Overflow);
        } else if time < self.wake {
            self.wake = time;
            push(run, time, Event::Wake(index as u32));
        }
    }
}
