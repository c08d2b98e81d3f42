//! What a GOAL file's traffic says of the collective that it performs.

use std::hash::{Hash, Hasher};

use gatherkit::schedule::Tag;
use gatherkit::{Collective, Rank};

use super::Goal;
use crate::engine::loggops::Kind;

impl Goal {
    /// Why a GOAL file is timed and never starred or run.
    pub const UNPROVED: &str = "not proved: GOAL does not say what its messages carry";

    /// An allgather if every rank is sent data, and otherwise a gather.
    pub fn likely_collective(&self) -> Collective {
        match self.inflows().contains(&0) && self.ranks() > 1 {
            true => Collective::Gather,
            false => Collective::Allgather,
        }
    }

    /// The first of the ranks that are sent the most.
    pub fn likely_root(&self) -> Rank {
        let inflows = (0..self.ranks() as u32).zip(self.inflows()).rev();
        Rank::new(inflows.max_by_key(|it| it.1).map_or(0, |it| it.0))
    }

    /// The size of a block, if the root, or in an allgather the rank that is sent the least, gets
    /// each other block once.
    pub fn likely_block(&self, collective: Collective) -> u64 {
        let inflows = self.inflows().into_iter();
        let bytes = match collective {
            Collective::Gather => inflows.max(),
            _ => inflows.min(),
        };
        bytes.unwrap_or(0) / self.ranks().saturating_sub(1).max(1) as u64
    }

    /// The bytes sent to each rank, but for the signals that [`export`](super::export()) writes.
    fn inflows(&self) -> Vec<u64> {
        let mut inflows = vec![0u64; self.ranks()];
        for action in (0..self.graph.nodes.len() as u32).map(|id| self.graph.action(id)) {
            let is_signal = (action.amount, action.tag) == (1, Tag::SIGNAL.get().into());
            let inflow = inflows.get_mut(action.peer as usize);
            if let Some(inflow) = inflow.filter(|_| action.kind == Kind::Send && !is_signal) {
                *inflow = inflow.saturating_add(action.amount);
            }
        }
        inflows
    }

    /// Of all that decides its times.
    pub(crate) fn digest(&self) -> u64 {
        let (graph, mut hasher) = (&self.graph, rustc_hash::FxHasher::default());
        (&graph.nodes, &graph.shapes, &graph.edges).hash(&mut hasher);
        (graph.blocks.iter()).for_each(|block| block.first.hash(&mut hasher));
        hasher.finish()
    }
}
