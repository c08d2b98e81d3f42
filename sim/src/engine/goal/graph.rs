//! A GOAL file in memory: about 16 bytes for each operation and 4 for each dependency.

use std::ops::Range;

use petgraph::algo::{astar, toposort};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::engine::loggops::{ANY, Action, Kind};

/// The part of an operation that tends to repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub(super) kind: Kind,
    pub(super) cpu: u8,
    pub(super) nic: u8,
    /// Bytes, or a calc's picoseconds.
    pub(super) amount: u64,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Node {
    pub(super) shape: u32,
    pub(super) peer: u32,
    pub(super) tag: u32,
    /// Where its edges end. They start where those of the node before end.
    pub(super) edges_end: u32,
}

/// The moment of an operation that another waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Done,
    Started,
}

/// Leads to an operation that waits.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct Edge(u32);

impl Edge {
    #[inline]
    pub(super) fn new(waiter: u32, mark: Mark) -> Self {
        Self(waiter << 1 | mark as u32)
    }

    #[inline]
    pub(super) fn waiter(self) -> u32 {
        self.0 >> 1
    }

    #[inline]
    pub(super) fn is(self, mark: Mark) -> bool {
        self.0 & 1 == mark as u32
    }
}

/// Where a rank's block starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub(super) first: u32,
    pub(super) line: u64,
    pub(super) outline: usize,
}

/// Operations are numbered through the whole file.
#[derive(Clone, Debug, Default)]
pub(super) struct Graph {
    pub(super) blocks: Vec<Block>,
    pub(super) nodes: Vec<Node>,
    pub(super) shapes: Vec<Shape>,
    pub(super) edges: Vec<Edge>,
    /// The file with only its line ends and each operation's label, closed by a colon. It is
    /// read only to word a report.
    pub(super) outline: Vec<u8>,
    /// Ranks with an operation that waits for one written after it. Only they can have a cycle.
    pub(super) backward: Vec<u32>,
    /// The highest CPU or NIC number.
    pub(super) last_unit: u8,
}

impl Graph {
    /// The most operations, and the most dependencies.
    pub(super) const LIMIT: usize = i32::MAX as usize;

    pub(super) fn operations(&self, rank: u32) -> Range<u32> {
        let next = self.blocks.get(rank as usize + 1);
        self.blocks[rank as usize].first..next.map_or(self.nodes.len() as u32, |next| next.first)
    }

    #[inline]
    pub(super) fn shape(&self, id: u32) -> &Shape {
        &self.shapes[self.nodes[id as usize].shape as usize]
    }

    #[inline]
    pub(super) fn action(&self, id: u32) -> Action {
        let (node, shape) = (&self.nodes[id as usize], self.shape(id));
        Action {
            kind: shape.kind,
            cpu: shape.cpu,
            nic: shape.nic,
            amount: shape.amount,
            peer: node.peer,
            tag: node.tag,
            id,
        }
    }

    /// In the order of their lines.
    #[inline]
    pub(super) fn edges(&self, id: u32) -> &[Edge] {
        let end = |id: u32| self.nodes[id as usize].edges_end as usize;
        &self.edges[id.checked_sub(1).map_or(0, end)..end(id)]
    }

    /// The operation's rank, line and text.
    pub(super) fn locate(&self, id: u32) -> (u32, u64, String) {
        let rank = self.blocks.partition_point(|block| block.first <= id) - 1;
        let block = self.blocks[rank];
        let entries = self.outline[block.outline..].split(|&byte| byte == b':');
        let (mut line, mut label) = (block.line, &[][..]);
        for entry in entries.take((id - block.first) as usize + 1) {
            label = entry.trim_ascii_start();
            line += (entry.len() - label.len()) as u64;
        }
        let colon = if label.is_empty() { "" } else { ": " };
        let text = format!("{}{colon}{}", label.escape_ascii(), self.text(id));
        (rank as u32, line, text)
    }

    fn text(&self, id: u32) -> String {
        let action = self.action(id);
        let signed = |number: u32| if number == ANY { -1 } else { i64::from(number) };
        let (amount, peer, tag) = (action.amount, signed(action.peer), signed(action.tag));
        match action.kind {
            Kind::Send => format!("send {amount}b to {peer} tag {tag}"),
            Kind::Recv => format!("recv {amount}b from {peer} tag {tag}"),
            _ => format!("calc {}", amount / 1_000),
        }
    }

    /// Operations of one rank, each of which waits for the next, and the last for the first.
    pub(super) fn cycle(&self) -> Option<Vec<u32>> {
        self.backward.iter().find_map(|&rank| {
            let ids = self.operations(rank);
            let first = ids.start;
            let waits = ids.flat_map(|id| {
                let edges = self.edges(id).iter();
                edges.map(move |edge| (edge.waiter() - first, id - first))
            });
            let graph = DiGraph::<(), ()>::from_edges(waits);
            let start = toposort(&graph, None).err()?.node_id();
            let closes = |node: NodeIndex| graph.contains_edge(node, start);
            let (_, mut path) = astar(&graph, start, closes, |_| 1, |_| 0)?;
            let earliest = (0..path.len()).min_by_key(|&place| path[place])?;
            path.rotate_left(earliest);
            Some(path.iter().map(|n| first + n.index() as u32).collect())
        })
    }
}
