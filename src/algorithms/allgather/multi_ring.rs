//! Several rings side by side, each with a share of every block, as NCCL's channels are. They
//! enter and leave a node through different ranks, so every NIC sends and receives at once.
//!
//! ```text
//! [0 ─► 1 ─► 2 ─► 3]     [2 ─► 3 ─► 0 ─► 1]       ring 0 and ring 1 on even nodes
//!  ▲              ▼       ▲              ▼
//! [0 ◄─ 1 ◄─ 2 ◄─ 3]     [2 ◄─ 3 ◄─ 0 ◄─ 1]       and on odd ones, by local index
//! ```
//!
//! Rounds `(p − 1) n`, bytes `(p − 1) m`, scratch `0`, with any placement.
//!
//! A hop between equal nodes joins ranks of equal local index, and so stays on its rail. The one
//! exception is the hop that closes an odd number of nodes with two ranks each.
//!
//! A ring's share of a block is cut into n pieces, and a piece is forwarded n steps after its
//! receive. So one piece crosses the network while the one before it passes through the node.
//!
//! With `share=direct` the ranks of each local index have a ring of their own, for their own blocks,
//! and each sends what arrives straight to the rest of its node. That is N n rounds, of larger messages.

use std::ops::Range;

use crate::algorithm::{Algorithm, Args, Group, Info, Param, Part, Stage};
use crate::{Collective, ScheduleError};

/// The steps whose sends may be in flight, as the slots of NCCL's buffer.
const SLOTS: usize = 8;

/// The default for a ring's `share` of the mean block. A second piece of a small one would cost more
/// than it hides.
pub(crate) fn pieces_of(share: u64) -> usize {
    1 + usize::from(share >= 128 << 10)
}

pub(super) struct MultiRing;

impl Algorithm for MultiRing {
    fn info(&self) -> Info {
        Info::new(
            Collective::Allgather,
            "multi-ring",
            "Rings side by side, each of which crosses between nodes on another rail",
        )
        .with_param(
            Param::number("rings", 0, 0..=64)
                .with_help("rings, up to the ranks of the fullest node; 0 is one for each rail")
                .with_trials(&["0", "2", "4"]),
        )
        .with_param(
            Param::number("pieces", 0, 0..=256)
                .with_help("pieces of a ring's share of a block; 0 is 2 from 128 KiB, and else 1")
                .with_trials(&["0", "1", "2", "4"]),
        )
        .with_param(Param::choice("share", &["ring", "direct"]).with_help(
            "blocks pass through a node along the rings, or each rank has a ring across nodes and sends to its neighbours",
        ))
        .with_costs("(p − 1) n", "(p − 1) m", "0")
    }

    fn plan(&self, group: &Group, args: &Args) -> Result<Stage, ScheduleError> {
        let p = group.size();
        let (order, nodes) = group.order_by(0..1 + group.problem().layout().levels());
        if args.choice("share") == "direct" {
            if nodes.iter().all(|node| node.len() == nodes[0].len()) {
                return Ok(lanes(group, order, nodes.len(), args.number("pieces")));
            }
            group.note("shared along the rings, as nodes are unequal");
        }
        let (asked, fullest) = (args.number("rings"), nodes.iter().map(Range::len).max());
        let count = match asked {
            0 if nodes.len() == 1 => 1,
            0 => group.problem().capabilities().rails().min(64) as usize,
            _ => asked,
        };
        let count = count.min(fullest.unwrap_or(1));
        let pieces = match args.number("pieces") {
            0 => pieces_of(group.total_bytes() / (p * count) as u64),
            pieces => pieces,
        };
        if count != asked || pieces != args.number("pieces") {
            group.note(format!("rings {count}, pieces {pieces}"));
        }
        let ring = |index| Ring::new(&order, &nodes, index, count);
        let (rings, blocks) = ((0..count).map(ring).collect::<Vec<_>>(), group.clone());
        let stage = Stage::new(
            group,
            move |_| (p - 1) * pieces,
            move |me, i, step| {
                let (hops, piece) = (i / pieces, i % pieces);
                for (index, ring) in rings.iter().enumerate() {
                    let place = ring.places[me] as usize + p;
                    let at = |place| ring.members[blocks.wrap(place)] as usize;
                    let part =
                        |place| cut(&blocks, at(place), piece * count + index, pieces * count);
                    step.send(at(place - p + 1), part(place - hops));
                    step.recv(at(place - 1), part(place - hops - 1));
                }
                step.leave_in_flight(SLOTS.max(pieces) - 1, pieces - 1);
            },
        );
        Ok(stage.blockwise())
    }
}

/// A ring for each local index of so many equal `nodes`, whose members lie in `order`.
fn lanes(group: &Group, order: Vec<usize>, nodes: usize, pieces: usize) -> Stage {
    let (each, blocks) = (order.len() / nodes, group.clone());
    let pieces = match pieces {
        0 => pieces_of(group.total_bytes() / order.len() as u64),
        _ => pieces,
    };
    let mut places = vec![0; order.len()];
    (order.iter().enumerate()).for_each(|(place, &member)| places[member] = place);
    let stage = Stage::new(
        group,
        move |_| (nodes - usize::from(each == 1)) * pieces,
        move |me, i, step| {
            let (hops, node, lane) = (i / pieces, places[me] / each + nodes, places[me] % each);
            let at = |node: usize, lane: usize| order[node % nodes * each + lane % each];
            let part = |node, lane| cut(&blocks, at(node, lane), i % pieces, pieces);
            let held = part(node - hops, lane);
            if hops + 1 < nodes {
                step.send(at(node + 1, lane), held);
                step.recv(at(node - 1, lane), part(node - hops - 1, lane));
            }
            for shift in 1..each {
                let from = lane + each - shift;
                step.send(at(node, lane + shift), held);
                step.recv(at(node, from), part(node - hops, from));
            }
            step.leave_in_flight(SLOTS.max(pieces) - 1, pieces - 1);
        },
    );
    stage.blockwise()
}

/// Part `index` of `member`'s block, cut into `parts` whose lengths differ by at most one.
#[inline]
fn cut(group: &Group, member: usize, index: usize, parts: usize) -> Part {
    if parts == 1 {
        return Part::block(member);
    }
    let (bytes, index, parts) = (group.bytes(member), index as u64, parts as u64);
    let start = |i: u64| group.offset(member) + i * (bytes / parts) + i.min(bytes % parts);
    Part::bytes(start(index)..start(index + 1))
}

struct Ring {
    /// In the order that it visits them.
    members: Vec<u32>,
    /// Each member's place in that order.
    places: Vec<u32>,
}

impl Ring {
    /// Ring `index` of `count`. Each of `nodes` is a range of `order`.
    fn new(order: &[usize], nodes: &[Range<usize>], index: usize, count: usize) -> Self {
        let mut members = Vec::with_capacity(order.len());
        for (n, node) in nodes.iter().enumerate() {
            let size = node.len();
            let first = (index * size).div_ceil(count);
            // The local index at which the ring crosses into a node. It alternates between two
            // neighbours, and an odd number of nodes needs a third to close the ring.
            let door = |n: usize| match n % nodes.len() {
                n if n % 2 == 1 => (first + size - 1) % size,
                n if n > 0 && n + 1 == nodes.len() && size > 2 => (first + 1) % size,
                _ => first % size,
            };
            // Within a single node, rings differ only by direction.
            let descends = if nodes.len() == 1 { index } else { n } % 2 == 1;
            let stride = if descends { size - 1 } else { 1 };
            let (entry, exit) = (door(n), Some(door(n + 1)));
            let exit = exit.filter(|&exit| exit != entry);
            let walk = (0..size)
                .map(|i| ((entry as u64 + i as u64 * stride as u64) % size as u64) as usize);
            let path = walk.filter(|&local| Some(local) != exit).chain(exit);
            members.extend(path.map(|local| order[node.start + local] as u32));
        }
        let mut places = vec![0; order.len()];
        for (place, &member) in (0..).zip(&members) {
            places[member as usize] = place;
        }
        Self { members, places }
    }
}
