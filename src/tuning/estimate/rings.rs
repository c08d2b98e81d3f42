//! The times of the rings.

use super::Job;
use super::steps::most;
use crate::algorithms::multi_ring_pieces;

/// Fitted: the share of a piece's transfer that `pipelined-ring` fails to hide.
const EXPOSED: f64 = 0.3;

impl Job {
    pub(super) fn pipelined_ring(&self) -> f64 {
        self.ring(true, Some(if self.block > 32768.0 { 2.0 } else { 1.0 }))
    }

    /// `by_node` is whether it visits a node's ranks in a row. `pieces` are those of a block, if
    /// a step need not wait for its send.
    pub(super) fn ring(&self, by_node: bool, pieces: Option<f64>) -> f64 {
        let (each, count) = (self.each as f64, pieces.unwrap_or(1.0));
        let (local, remote) = (
            self.local_at(self.block / count, 1.0),
            self.remote(self.block / count, 1.0),
        );
        let across = remote.exchange(1.0, 1.0);
        let step = if self.nodes == 1 {
            local.exchange(count, each)
        } else if self.each > 1 && by_node {
            let inside = local.exchange(1.0, each - 1.0);
            // Unless a step waits for the slow hop, that hop's delay is spread over the node.
            let spread = (across + inside * (each - 1.0)) / each;
            let hop = match pieces {
                _ if remote.reply == 0.0 => spread,
                Some(pieces) => spread.max(across * pieces / 2.0),
                None => across,
            };
            hop.max(count * most([inside, remote.both_ways, remote.of_rank]))
        } else if count > 1.0 {
            let busy = count * most([remote.send + remote.recv, remote.of_rank, remote.both_ways]);
            busy.max(across + EXPOSED * busy)
        } else {
            remote.exchange(1.0, each)
        };
        let step = match by_node {
            true => step.max(self.at_an_edge(count, self.block / count)),
            false => step,
        };
        // The last piece follows the first.
        (self.ranks - 1) as f64 * step + (count - 1.0) * remote.alone
    }

    /// A step of a ring is no faster than its `count` hops from one part of a node to the next.
    fn at_an_edge(&self, count: f64, bytes: f64) -> f64 {
        if self.costs.part_ranks == 0 {
            return 0.0;
        }
        let message = self.local(bytes);
        // Messages overlap on the way, unless the receiver's CPU copies them.
        let in_turn = match self.costs.message(true, bytes).recv_copy {
            0 => count * message.recv + message.alone,
            _ => count * (message.recv + message.alone),
        };
        in_turn.max(count * message.of_rank)
    }

    /// A ring for each local index, each step of which is shared in the node during the next.
    pub(super) fn lane_rings(&self) -> f64 {
        let (each, pieces) = (
            self.each as f64,
            multi_ring_pieces(self.block as u64) as f64,
        );
        let bytes = self.block / pieces;
        let (local, remote) = (self.local(bytes), self.remote(bytes, 1.0));
        let (across, inside) = (remote.exchange(1.0, each), local.exchange(each - 1.0, each));
        let busy = most([
            remote.send + remote.recv + (each - 1.0) * (local.send + local.recv),
            remote.of_rank,
            each * remote.both_ways,
            inside - local.flight,
        ]);
        let step = most([across, inside, pieces * busy]);
        (self.nodes - 1) as f64 * step + pieces * inside + (pieces - 1.0) * remote.alone
    }

    pub(super) fn multi_ring(&self) -> f64 {
        let (each, rings) = (self.each as f64, self.rails.min(self.each).min(64) as f64);
        let pieces = multi_ring_pieces((self.block / rings) as u64) as f64;
        let bytes = self.block / (rings * pieces);
        let (local, remote) = (self.local_at(bytes, 1.0), self.remote(bytes, 1.0));
        // A piece leaves a node on one rail, and has a rail's share of its ranks to pass before the
        // next hop between nodes can hold it up. A rendezvous waits for that hop in every step.
        let (across, inside) = (remote.exchange(1.0, rings), local.one_way());
        let spread = (across + inside * (each / rings - 1.0)) * rings / each;
        let hop = if remote.reply == 0.0 { spread } else { across };
        let staying = rings * (each - 1.0) / each;
        let busy = most([
            remote.send + remote.recv + (rings - 1.0) * (local.send + local.recv),
            remote.of_rank,
            rings * remote.both_ways,
            staying.ceil() * (local.send + local.recv),
            self.at_an_edge(staying.ceil(), bytes),
            staying * each * local.both_ways,
        ]);
        (self.ranks - 1) as f64 * hop.max(pieces * busy) + (pieces - 1.0) * remote.alone
    }
}
