//! Which operations of a GOAL file can run, on whatever machine.

use super::graph::{Graph, Mark};
use super::report::{RunError, Warnings, listing};
use super::{Goal, order};
use crate::engine::loggops::{Action, Kind};

pub(super) struct Progress<'a> {
    goal: &'a Goal,
    graph: &'a Graph,
    /// For each operation, its dependencies that are not met.
    unmet: Vec<i32>,
    /// Ranks and their operations, in the order of their release.
    released: Vec<(u32, u32)>,
    pub(super) warnings: Warnings,
}

impl<'a> Progress<'a> {
    pub(super) fn new(goal: &'a Goal) -> Self {
        let graph = &goal.graph;
        let mut unmet = vec![0; graph.nodes.len()];
        for edge in &graph.edges {
            unmet[edge.waiter() as usize] += 1;
        }
        Self {
            goal,
            graph,
            unmet,
            released: Vec::new(),
            warnings: Warnings::default(),
        }
    }

    /// Releases the operations of `rank` that have no dependencies.
    pub(super) fn begin(&mut self, rank: u32) {
        let ids = self.graph.operations(rank);
        let free = ids.filter(|&id| self.unmet[id as usize] == 0);
        self.released.extend(free.map(|id| (rank, id)));
    }

    #[inline]
    pub(super) fn mark(&mut self, rank: u32, id: u32, mark: Mark) {
        for edge in self.graph.edges(id).iter().filter(|edge| edge.is(mark)) {
            let unmet = &mut self.unmet[edge.waiter() as usize];
            *unmet = unmet.wrapping_sub(1);
            if *unmet == 0 {
                self.released.push((rank, edge.waiter()));
            }
        }
    }

    /// The lowest rank that has released operations.
    #[inline]
    pub(super) fn lowest_released(&self) -> Option<u32> {
        self.released.iter().map(|&(rank, _)| rank).min()
    }

    pub(super) fn has_released(&self, rank: u32) -> bool {
        self.released.iter().any(|&(owner, _)| owner == rank)
    }

    /// Puts each rank's released operations in LogGOPSim's order. Call it once for a batch.
    #[inline]
    pub(super) fn order_as_loggopsim(&mut self) {
        if self.released.len() > order::RUN {
            self.released.sort_by_key(|&(rank, _)| rank);
            for batch in self.released.chunk_by_mut(|a, b| a.0 == b.0) {
                order::sort(batch, |(_, id)| self.graph.shape(id).kind as u8);
            }
        }
    }

    /// Hands over what is released at `rank`: sends, then receives, then calcs.
    #[inline]
    pub(super) fn release(&mut self, rank: u32, mut take: impl FnMut(Action)) {
        for kind in [Kind::Send, Kind::Recv, Kind::Calc] {
            for &(owner, id) in &self.released {
                if owner == rank && self.graph.shape(id).kind == kind {
                    take(self.graph.action(id));
                }
            }
        }
        self.released.retain(|&(owner, _)| owner != rank);
    }

    pub(super) fn bytes(&self, id: u32) -> u64 {
        self.graph.shape(id).amount
    }

    pub(super) fn tag(&self, id: u32) -> u32 {
        self.graph.nodes[id as usize].tag
    }

    /// Warns if a send and the receive that takes it differ in size.
    #[inline]
    pub(super) fn compare_sizes(&mut self, send: u32, recv: u32) {
        if self.bytes(send) != self.bytes(recv) {
            self.warnings.add(|| {
                let (rank, line, text) = self.graph.locate(send);
                let recv = self.goal.describe(recv);
                format!(
                    "{recv} differs in size from its send, `{text}` of rank {rank} on line {line}"
                )
            });
        }
    }

    /// Whether every operation has been released.
    pub(super) fn is_exhausted(&self) -> bool {
        self.unmet.iter().all(|&unmet| unmet <= 0)
    }

    /// Judges the end of a run, from the operations that still wait and why, and from the
    /// finished sends that nothing received.
    pub(super) fn verdict(
        &self,
        mut blocked: Vec<(u32, &str)>,
        mut unreceived: Vec<u32>,
    ) -> Result<(), RunError> {
        unreceived.sort_unstable();
        if blocked.is_empty() {
            if unreceived.is_empty() {
                return Ok(());
            }
            let sends = listing(unreceived, |id| self.goal.describe(id));
            return Err(RunError::Unmatched(sends));
        }
        blocked.sort_unstable();
        let explain = |(id, why)| format!("{} {why}", self.goal.describe(id));
        let mut text = listing(blocked, explain);
        if !unreceived.is_empty() {
            text += "\nand no receive takes these sends";
            text += &listing(unreceived, |id| self.goal.describe(id));
        }
        Err(RunError::Deadlock(text))
    }
}

pub(super) const NO_MESSAGE: &str = "waits for a message";
pub(super) const NO_RECEIVE: &str = "waits for its receive, since it is too large to be eager";
