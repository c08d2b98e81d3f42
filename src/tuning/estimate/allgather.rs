//! The allgathers that `auto` considers, and their times.

use super::steps::{levels, most};
use super::{Candidate, Job};
use crate::algorithms::mesh_sides;

const NEVER: f64 = f64::INFINITY;
/// Fitted: what `mesh` is charged, since its lines drift apart and meet in the network.
const DRIFT: f64 = 1.02;
/// Fitted: what `bruck` is charged, since the messages that wrap put its ranks out of step.
const WRAPPING: f64 = 1.1;
/// More receives in flight than this, in all, would take a simulation over 400 MiB.
const MOST_RECEIVES: usize = 1 << 22;

/// A step in which every rank swaps messages with `peers` others, `stride` ranks apart.
#[derive(Clone, Copy)]
struct Swap {
    bytes: f64,
    peers: f64,
    stride: usize,
    /// The messages to each peer.
    count: f64,
    /// Whether the peers form closed lines, as in a mesh. Otherwise they follow each rank.
    closed: bool,
}

impl Job {
    pub(super) fn allgathers(&self) -> Vec<Candidate> {
        let only = |condition: bool, time: f64| if condition { time } else { NEVER };
        let (doubles, multicasts) = (self.ranks.is_power_of_two(), self.network_multicast);
        // Many messages at once, or large ones, get in each other's way.
        let is_light = self.ranks <= 256 && self.block < 65536.0;
        let mut all = vec![
            ("recursive-doubling", only(doubles, self.doubling())),
            ("distance-halving", only(doubles, self.halving())),
            ("bruck", self.bruck(2)),
            ("bruck:radix=4", self.bruck(4)),
            ("bruck:radix=8", self.bruck(8)),
            ("bruck:radix=16", self.bruck(16)),
            ("mesh:along.window=0", self.mesh(2)),
            ("mesh:dimensions=3,along.window=0", self.mesh(3)),
            ("ring", self.ring(self.adjacent, None)),
            ("pipelined-ring", only(self.adjacent, self.pipelined_ring())),
            ("direct", self.direct(8.0)),
            ("direct:window=0", only(is_light, self.direct(NEVER))),
            ("sparbit", self.trees(|stride| stride)),
            // Smaller blocks are packed.
            (
                "round-optimal",
                only(
                    self.block >= 2048.0,
                    self.trees(|stride| self.ranks.div_ceil(2 * stride)),
                ),
            ),
            (
                "hardware-broadcast:from=root,overlap=no",
                only(multicasts, self.one_multicast()),
            ),
            // The narrowest window shortens only the last steps, which count on few nodes.
            (
                "hardware-broadcast:from=leaders,overlap=yes,window=2",
                only(multicasts && self.nodes <= 64, self.multicasts(2.0, 1.0)),
            ),
            (
                "hardware-broadcast:from=leaders,overlap=yes,window=4",
                only(multicasts, self.multicasts(4.0, 1.0)),
            ),
            (
                "hardware-broadcast:from=leaders,overlap=yes,window=8",
                only(multicasts, self.multicasts(8.0, 1.0)),
            ),
            (
                "hardware-broadcast:from=leaders,overlap=yes,window=16",
                only(multicasts, self.multicasts(16.0, 1.0)),
            ),
        ];
        let has_teams = self.each >= 32 && self.node_multicast;
        // Without teams, each rank has a receive in flight from every other of its node.
        if self.each > 1 && (!has_teams || self.ranks <= MOST_RECEIVES / self.each) {
            all.push((
                "locality-bruck",
                self.locality(self.ranks.div_ceil(self.nodes), self.each),
            ));
        }
        if self.each > 1 && self.nodes > 1 {
            let is_even = self.each * self.nodes == self.ranks;
            all.extend([
                ("locality-bruck:peers=7", self.locality(8, self.each)),
                ("locality-bruck:peers=15", self.locality(16, self.each)),
                ("multi-ring", self.multi_ring()),
                (
                    "multi-ring:share=direct",
                    only(is_even && self.rails > 1, self.lane_rings()),
                ),
                (
                    "hardware-broadcast:from=leaders,overlap=yes,window=8,batch=4",
                    only(multicasts && self.nodes >= 64, self.multicasts(8.0, 4.0)),
                ),
                ("hierarchical:inter=ring,overlap=yes", self.leaders_ring()),
                (
                    "hierarchical:inter=direct,overlap=yes",
                    self.leaders_direct(),
                ),
                ("multi-leader", only(is_even, self.lanes(2, NEVER))),
                (
                    "multi-leader:inter.radix=8",
                    only(is_even, self.lanes(8, NEVER) * WRAPPING),
                ),
                (
                    "multi-leader:inter=direct",
                    only(is_even, self.lanes(self.nodes, 8.0)),
                ),
            ]);
        }
        if has_teams {
            all.extend([
                ("locality-bruck:peers=7,teams=8", self.locality(8, 8)),
                ("locality-bruck:peers=15,teams=8", self.locality(16, 8)),
                ("locality-bruck:peers=31,teams=8", self.locality(32, 8)),
            ]);
        }
        all
    }

    /// A swap of so many blocks with one peer.
    fn pair(&self, blocks: f64, stride: usize, closed: bool) -> Swap {
        let bytes = blocks * self.block;
        Swap {
            bytes,
            peers: 1.0,
            stride,
            count: 1.0,
            closed,
        }
    }

    /// The share of a swap's messages that stay in their node, and whether it is every rank's.
    fn staying(&self, swap: Swap) -> (f64, bool) {
        let Swap {
            peers,
            stride,
            closed,
            ..
        } = swap;
        let (each, span) = (self.each as f64, stride * (peers as usize + 1));
        let in_reach = each / stride as f64;
        if self.nodes == 1 || self.adjacent && closed && self.each.is_multiple_of(span) {
            (1.0, true)
        } else if !self.adjacent {
            let period = self.nodes / gcd(self.nodes, stride);
            ((peers / period as f64).floor() / peers, true)
        } else if closed && span.is_multiple_of(self.each) || span >= self.ranks && peers > 1.0 {
            ((in_reach - 1.0).max(0.0) / peers, true)
        } else {
            let near = in_reach.floor().min(peers);
            (
                near * (1.0 - (near + 1.0) / (2.0 * in_reach)) / peers,
                false,
            )
        }
    }

    /// `window` is the most peers in flight.
    fn windowed(&self, swap: Swap, window: f64) -> f64 {
        let Swap {
            bytes,
            peers,
            count,
            ..
        } = swap;
        let ((staying, is_alike), each) = (self.staying(swap), self.each as f64);
        let (near, far) = (peers * staying, peers * (1.0 - staying));
        let ranks_apart = swap.stride as f64 * (peers + 1.0) / 2.0;
        let span = swap.stride * (peers as usize + 1);
        let local = match self.adjacent {
            // The lines lie inside the parts of a node.
            true if swap.closed && (self.costs.part_ranks as usize).is_multiple_of(span) => 0.0,
            true => ranks_apart,
            false => ranks_apart / self.nodes as f64,
        };
        let local = self.local_at(bytes, local);
        let inside = local.exchange(count * near.ceil(), each * near / near.ceil().max(1.0));
        if staying >= 1.0 {
            return inside.max((peers / window).ceil() * local.one_way());
        }
        let distance = if self.adjacent {
            ranks_apart / each
        } else {
            ranks_apart
        };
        let remote = self.remote(bytes, distance.min(self.nodes as f64 / 2.0));
        // A rank at its node's edge sends everything across.
        let worst = if is_alike { far.ceil() } else { peers };
        most([
            inside,
            remote.exchange(count * worst, each * far / worst),
            far * (remote.send + remote.recv) + near * (local.send + local.recv),
            (peers / window).ceil() * remote.exchange(1.0, 1.0 / each),
        ])
    }

    fn swap(&self, swap: Swap) -> f64 {
        self.windowed(swap, NEVER)
    }

    fn doubling(&self) -> f64 {
        let step = |(stride, blocks, _)| self.swap(self.pair(blocks, stride, true));
        levels(self.ranks, 2).map(step).sum()
    }

    fn halving(&self) -> f64 {
        let step =
            |held: usize| self.swap(self.pair(held as f64, (self.ranks / 2 / held).max(1), true));
        step(1)
            + levels(self.ranks, 2)
                .map(|(held, ..)| step(held))
                .sum::<f64>()
    }

    fn bruck(&self, radix: usize) -> f64 {
        let step = |(stride, blocks, peers): (usize, f64, f64)| {
            let swap = Swap {
                peers,
                ..self.pair(blocks, stride, false)
            };
            // Blocks that wrap round the end of the buffer make one more message.
            let wrapped = self
                .costs
                .message(self.nodes == 1, swap.bytes)
                .send_overhead;
            self.swap(swap) + if stride > 1 { wrapped.into() } else { 0.0 }
        };
        levels(self.ranks, radix).map(step).sum::<f64>() * WRAPPING
    }

    /// A binomial tree from every rank, with a message for each block. `distance` says how far
    /// the step goes that leaves a rank with every `stride`-th block.
    fn trees(&self, distance: impl Fn(usize) -> usize) -> f64 {
        let step = |(stride, ..): (usize, f64, f64)| {
            let count = (self.ranks.div_ceil(stride) - self.ranks.div_ceil(2 * stride)) as f64;
            self.swap(Swap {
                count,
                ..self.pair(1.0, distance(stride), false)
            })
        };
        levels(self.ranks, 2).map(step).sum()
    }

    fn mesh(&self, dimensions: u32) -> f64 {
        let (mut stride, mut time) = (1, 0.0);
        for side in mesh_sides(self.ranks, dimensions)
            .into_iter()
            .filter(|&side| side > 1)
        {
            let peers = side as f64 - 1.0;
            time += self.swap(Swap {
                peers,
                ..self.pair(stride as f64, stride, true)
            });
            stride *= side;
        }
        if stride < self.ranks {
            // Some ranks are folded, and each one more block makes its line's messages longer.
            let fold = |blocks| self.swap(self.pair(blocks, 1, false));
            time = time * (2.0 - stride as f64 / self.ranks as f64)
                + fold(1.0)
                + fold(self.ranks as f64);
        }
        time * DRIFT
    }

    fn direct(&self, window: f64) -> f64 {
        let peers = (self.ranks - 1).max(1) as f64;
        self.windowed(
            Swap {
                peers,
                ..self.pair(1.0, 1, true)
            },
            window,
        )
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
