//! The times of the allgathers that bring each block into a node once, and share it there.

use super::Job;
use super::steps::{Message, at, levels, memory, most};

impl Job {
    /// `origins` ranks of each node each pass `bytes` to the others.
    fn share(&self, origins: f64, bytes: f64) -> f64 {
        if self.each == 1 {
            return 0.0;
        }
        let (each, message) = (self.each as f64, self.local(bytes));
        let sends = (origins / each).ceil() * self.sends_to_share();
        let cpu = sends * message.send + (origins - (origins / each).floor()) * message.recv;
        let memory = message.send + origins * self.read_by_all(bytes);
        let links = message.alone + (sends - 1.0) * message.pace();
        message.flight + message.reply + most([cpu, memory, links])
    }

    /// For how long a node's memory or inner links are held while all its ranks take in `bytes`.
    fn read_by_all(&self, bytes: f64) -> f64 {
        let overhead = f64::from(self.costs.message(true, bytes).memory_overhead);
        let links = at(self.costs.part_bandwidth, bytes) * f64::from(self.costs.part_ranks);
        (self.each as f64 * (memory(&self.costs, bytes) + overhead)).max(links)
    }

    fn sends_to_share(&self) -> f64 {
        let others = self.each as f64 - 1.0;
        if self.node_multicast {
            others.min(1.0)
        } else {
            others
        }
    }

    pub(super) fn locality(&self, radix: usize, teams: usize) -> f64 {
        let each = self.each as f64;
        let phase = |(stride, blocks, peers): (usize, f64, f64)| {
            let (bytes, turns) = (blocks * each * self.block, (peers / each).ceil());
            let message = self.remote(bytes, stride as f64 * (peers + 1.0) / 2.0);
            message.exchange(turns, peers / turns) + self.share(peers, bytes)
        };
        let phases: f64 = levels(self.nodes, radix).map(phase).sum();
        let team = each / teams as f64;
        let collect = self.local_at(self.block, 1.0).incast(team.ceil() - 1.0);
        collect + self.share(teams as f64, team * self.block) + phases + self.regroup(self.each)
    }

    /// Bruck's algorithm along each lane, then a direct exchange in each node. `window` is the most
    /// peers in flight along a lane.
    pub(super) fn lanes(&self, radix: usize, window: f64) -> f64 {
        let each = self.each as f64;
        let step = |(stride, blocks, peers): (usize, f64, f64)| {
            let distance = stride as f64 * (peers + 1.0) / 2.0;
            let message = self.remote(blocks * self.block, distance);
            let turns = (peers / window).ceil() * message.exchange(1.0, 1.0 / each);
            message.exchange(peers, each).max(turns)
        };
        let lane = self.local(self.block * self.nodes as f64);
        // Ranks that are dealt in turn already lie lane by lane.
        let reorder = if self.adjacent {
            self.reorder(self.each)
        } else {
            0.0
        };
        let turns = ((each - 1.0) / 8.0).ceil() * lane.one_way();
        let inside = lane.exchange(each - 1.0, each).max(turns);
        levels(self.nodes, radix).map(step).sum::<f64>() + inside + reorder
    }

    /// One node's blocks, on their way to a node `distance` away.
    fn of_a_node(&self, distance: f64) -> Message {
        self.remote(self.each as f64 * self.block, distance)
    }

    /// A leader can take in a node's blocks every `pace`, and passes them on `window` steps later.
    /// A step has those of `batch` nodes.
    fn relayed(&self, message: Message, pace: f64, (window, batch): (f64, f64)) -> f64 {
        let (nodes, bytes) = (
            self.nodes as f64 / batch,
            self.each as f64 * self.block * batch,
        );
        let local = self.local(bytes);
        let send = local.send * self.sends_to_share();
        let relay = match self.each {
            1 => 0.0,
            _ => most([
                local.pace() * self.sends_to_share(),
                local.recv + 2.0 * local.reply,
                self.read_by_all(bytes),
            ]),
        };
        // The node's own blocks are passed on during the first step.
        let first = self.to_leaders() + relay.max(message.one_way() + message.reply);
        let last = (window.min(nodes) - 1.0) * relay + self.share(1.0, bytes);
        let steps =
            (nodes - 2.0).max(0.0) * most([batch * pace, batch * message.recv + send, relay]);
        first + steps + last + self.regroup(self.each)
    }

    pub(super) fn multicasts(&self, window: f64, batch: f64) -> f64 {
        let message = self.of_a_node(2.0);
        let pace = message
            .of_receiver
            .max((message.one_way() + message.reply) / window);
        self.relayed(message, pace, (window / batch, batch))
            + (2.0 * batch - 1.0) * message.of_receiver
    }

    pub(super) fn one_multicast(&self) -> f64 {
        let (gather, total) = (
            self.to_leaders() + self.tree(self.leaders(1), 4),
            self.total(),
        );
        gather
            + self.remote(total, 2.0).one_way()
            + self.share(1.0, total)
            + self.regroup(self.each)
    }

    pub(super) fn leaders_ring(&self) -> f64 {
        let message = self.of_a_node(1.0);
        self.relayed(message, message.exchange(1.0, 1.0), (1.0, 1.0))
    }

    pub(super) fn leaders_direct(&self) -> f64 {
        let message = self.of_a_node(self.nodes as f64 / 2.0);
        let relay = self.local(self.each as f64 * self.block).send * self.sends_to_share();
        let (cpu, turn) = (
            message.send + message.recv + relay,
            message.exchange(1.0, 1.0) / 8.0,
        );
        self.relayed(
            message,
            most([message.both_ways, message.of_rank, cpu, turn]),
            (8.0, 1.0),
        )
    }
}
