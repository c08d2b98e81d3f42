//! Rough times, in nanoseconds, of the steps that collectives are made of.

use super::Job;
use crate::{Costs, MessageCosts};

/// The time for `bytes` at a rate in MB/s.
pub(super) fn at(rate: u32, bytes: f64) -> f64 {
    match rate {
        0 => 0.0,
        _ => bytes * 1e3 / f64::from(rate),
    }
}

pub(super) fn most<const N: usize>(times: [f64; N]) -> f64 {
    times.into_iter().fold(0.0, f64::max)
}

/// The times of one message.
#[derive(Clone, Copy)]
pub(super) struct Message {
    is_local: bool,
    /// Of the sender's CPU.
    pub(super) send: f64,
    /// Of the receiver's CPU.
    pub(super) recv: f64,
    /// Between the two, but for the bytes.
    pub(super) flight: f64,
    /// From its arrival until the send is complete.
    pub(super) reply: f64,
    /// Of its bytes, on an idle machine.
    pub(super) alone: f64,
    /// For which it holds what only its rank uses.
    pub(super) of_rank: f64,
    /// For which it holds the way into its receiver.
    pub(super) of_receiver: f64,
    /// For which it holds what its node shares, if as much comes the other way.
    pub(super) both_ways: f64,
}

impl Message {
    fn new(costs: MessageCosts, bytes: f64) -> Self {
        Self {
            is_local: true,
            send: f64::from(costs.send_overhead) + at(costs.send_copy, bytes),
            recv: f64::from(costs.recv_overhead) + at(costs.recv_copy, bytes),
            flight: costs.latency.into(),
            reply: 0.0,
            alone: 0.0,
            of_rank: 0.0,
            of_receiver: 0.0,
            both_ways: 0.0,
        }
    }

    /// Inside a node of `each` ranks, while every rank sends to one that is `distance` away.
    fn local(costs: &Costs, bytes: f64, (each, distance): (f64, f64)) -> Self {
        let own = costs.message(true, bytes);
        let copies = f64::from(u8::from(own.send_copy > 0) + u8::from(own.recv_copy > 0));
        let memory = copies * memory(costs, bytes) + f64::from(own.memory_overhead);
        let mut message = Self::new(own, bytes);
        (message.of_receiver, message.both_ways) = (memory, memory);
        // With no copy by the receiver, the links carry it at the protocol's rates.
        let pushed = |rate| {
            if own.recv_copy == 0 {
                at(rate, bytes)
            } else {
                0.0
            }
        };
        let together = f64::from(costs.part_ranks);
        if together > 0.0 && together < each {
            // The share of a part's messages that leave it.
            let leaving = (distance / together).min((each - together) / (each - 1.0));
            let (part, pair) = (
                at(costs.part_bandwidth, bytes),
                at(costs.pair_bandwidth, bytes),
            );
            let link = most([
                part,
                pair,
                pushed(own.bandwidth),
                pushed(own.send_bandwidth),
            ]);
            message.flight += leaving * f64::from(costs.part_latency);
            message.alone = leaving * (link - at(own.recv_copy, bytes)).max(0.0);
            message.of_rank =
                leaving * pushed(costs.part_bandwidth).max(pushed(own.send_bandwidth));
            message.of_receiver = memory.max(leaving * part);
            message.both_ways = memory.max(leaving * part * together / each);
        }
        // The protocol's rate also holds inside a part.
        message.alone = message.alone.max(pushed(own.bandwidth));
        message.reply = if own.acknowledged {
            message.flight
        } else {
            0.0
        };
        message
    }

    /// Between nodes that are `distance` apart in the job, while every node sends that far.
    fn remote(costs: &Costs, bytes: f64, distance: f64) -> Self {
        let own = costs.message(false, bytes);
        let latency = f64::from(if distance <= 1.0 {
            costs.near_latency
        } else {
            costs.latency
        });
        let (node, gap) = (at(costs.node_bandwidth, bytes), f64::from(costs.gap));
        let (nics, cut) = (
            at(own.node_bandwidth, bytes),
            at(costs.cut_bandwidth, bytes),
        );
        let crossing = distance.min(costs.cut_nodes.into()).max(1.0);
        let directions = if costs.half_duplex { 2.0 } else { 1.0 };
        let (message, of_rank) = (Self::new(own, bytes), at(own.send_bandwidth, bytes));
        Self {
            is_local: false,
            flight: message.flight + latency * if own.rendezvous { 3.0 } else { 1.0 },
            reply: if own.acknowledged { latency } else { 0.0 },
            alone: most([at(own.bandwidth, bytes), of_rank, node, cut]),
            of_rank,
            of_receiver: most([node, nics, gap, cut, at(own.recv_bandwidth, bytes)]),
            both_ways: most([node * directions, nics, gap, cut * crossing]),
            ..message
        }
    }

    /// From the start of the send to the end of the receive, on an idle machine.
    pub(super) fn one_way(self) -> f64 {
        self.send + self.flight + self.alone + self.recv
    }

    /// From one send until the next can follow it.
    pub(super) fn pace(self) -> f64 {
        self.send.max(self.of_rank)
    }

    /// `ranks` of each node each send `count` of it at once, and receive as many.
    pub(super) fn exchange(self, count: f64, ranks: f64) -> f64 {
        if count <= 0.0 || ranks <= 0.0 {
            return 0.0;
        }
        let cpu = count * (self.send + self.recv);
        if self.is_local {
            // A CPU that has more to send does not wait for the first to arrive.
            let wait = if count > 1.0 && self.reply == 0.0 {
                0.0
            } else {
                self.flight
            };
            let wire = self.one_way() + (count - 1.0) * self.of_rank;
            return self.reply + wire.max(wait + cpu.max(count * ranks * self.both_ways));
        }
        let queue = (count - 1.0) * most([self.send, self.recv, self.of_rank]);
        let wire = (self.alone + queue).max(count * ranks * self.both_ways);
        cpu.max(self.send + self.flight + wire + self.recv.max(self.reply))
    }

    /// One rank takes in `count` of it, which are all sent at once.
    pub(super) fn incast(self, count: f64) -> f64 {
        if count <= 0.0 {
            return 0.0;
        }
        let queue = (self.alone + count * self.recv)
            .max(count * self.of_receiver + self.recv.min(self.alone));
        self.send + self.flight + queue
    }
}

/// For how long a copy holds its node's memory.
pub(super) fn memory(costs: &Costs, bytes: f64) -> f64 {
    match bytes > f64::from(costs.cache) {
        true => at(costs.memory_bandwidth, bytes),
        false => 0.0,
    }
}

/// Each step of Bruck's algorithm or level of a tree: how far apart its peers are, the mean
/// number of blocks that each brings, and how many peers there are.
pub(super) fn levels(members: usize, radix: usize) -> impl Iterator<Item = (usize, f64, f64)> {
    let strides = std::iter::successors(Some(1_usize), move |stride| stride.checked_mul(radix));
    strides
        .take_while(move |&stride| stride < members)
        .map(move |stride| {
            let fetched = (members - stride).min(stride.saturating_mul(radix - 1));
            let peers = fetched.div_ceil(stride) as f64;
            (stride, fetched as f64 / peers, peers)
        })
}

impl Job {
    pub(super) fn total(&self) -> f64 {
        self.block * self.ranks as f64
    }

    /// Between any two ranks of a node.
    pub(super) fn local(&self, bytes: f64) -> Message {
        self.local_at(bytes, self.each as f64)
    }

    /// Between two that are `distance` apart.
    pub(super) fn local_at(&self, bytes: f64, distance: f64) -> Message {
        Message::local(&self.costs, bytes, (self.each as f64, distance))
    }

    pub(super) fn remote(&self, bytes: f64, distance: f64) -> Message {
        Message::remote(&self.costs, bytes, distance)
    }

    /// A rank first writes so much scratch memory.
    pub(super) fn first_touch(&self, bytes: f64) -> f64 {
        match bytes >= f64::from(self.costs.first_touch_from) {
            true => at(self.costs.first_touch, bytes),
            false => 0.0,
        }
    }

    /// `ranks` of a node each copy all blocks from scratch memory into their order.
    pub(super) fn reorder(&self, ranks: usize) -> f64 {
        let (costs, total) = (&self.costs, self.total());
        at(costs.copy, total).max(ranks as f64 * memory(costs, total)) + self.first_touch(total)
    }

    /// What it costs `ranks` of a node that blocks are gathered by node.
    pub(super) fn regroup(&self, ranks: usize) -> f64 {
        if self.adjacent {
            0.0
        } else {
            self.reorder(ranks)
        }
    }

    /// Each node's leader takes in the node's blocks.
    pub(super) fn to_leaders(&self) -> f64 {
        self.local(self.block).incast(self.each as f64 - 1.0)
    }
}
