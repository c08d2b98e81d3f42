//! What `auto` chooses with no tuning table and no estimate.
//!
//! The rules know the job's shape and sizes and the backend's multicasts, and nothing else of the
//! machine. Their thresholds were fitted to simulations of the three presets: see docs/tuning.md.

use crate::{Collective, Problem};

const KIB: u64 = 1 << 10;

/// What the rules look at.
struct Job {
    ranks: usize,
    nodes: usize,
    mean: u64,
    largest: u64,
    node_multicast: bool,
    network_multicast: bool,
    oversubscribed: bool,
}

pub(super) fn rule_of_thumb(problem: &Problem) -> &'static str {
    let (nodes, offered) = (problem.layout().nodes(), problem.capabilities());
    let counts = problem.all_ranks().map(|rank| problem.count(rank));
    let job = Job {
        ranks: problem.ranks(),
        nodes: nodes.len(),
        mean: problem.total_bytes() / problem.ranks() as u64,
        largest: problem
            .uniform_count()
            .or_else(|| counts.max())
            .unwrap_or(0),
        node_multicast: offered.node_multicast(),
        network_multicast: offered.network_multicast().reaches(nodes),
        oversubscribed: offered.oversubscribed(),
    };
    match problem.collective() {
        Collective::Gather => job.gather(),
        Collective::Allgather => job.allgather(),
    }
}

impl Job {
    fn shares_nodes(&self) -> bool {
        self.ranks >= 2 * self.nodes
    }

    fn gather(&self) -> &'static str {
        let by_node = self.shares_nodes() && self.nodes > 1 && self.mean <= 4 * KIB;
        match (self.ranks, self.nodes) {
            (..=12, _) | (..=24, 1) => "linear:window=0",
            // Ranks that take turns gain nothing from receiving side by side.
            (_, 1) if self.oversubscribed => "linear:window=0",
            // Forwarding a large block costs more than the messages that it saves.
            _ if self.largest >= 128 * KIB => "linear:window=256",
            (_, ..=32) if by_node => "hierarchical:inter=graded-tree,inter.lag=16",
            _ if by_node => "hierarchical:inter=graded-tree,inter.lag=8",
            (128.., _) if self.mean >= 16 * KIB => "graded-tree:lag=8,growth=2",
            _ if self.mean >= KIB / 2 => "graded-tree:lag=16",
            _ => "graded-tree:lag=8",
        }
    }

    fn allgather(&self) -> &'static str {
        if self.ranks <= 2 {
            return "ring";
        }
        if self.nodes == 1 && self.node_multicast {
            // Ranks that take turns pay for all p² deliveries, and sleep on each other's inboxes.
            let is_crowded = self.oversubscribed && self.ranks > 12 && self.mean < 128 * KIB;
            return if is_crowded {
                "hierarchical"
            } else {
                "locality-bruck"
            };
        }
        let from_a_node = self.mean * self.ranks as u64 / self.nodes as u64;
        if self.network_multicast && (from_a_node >= KIB / 4 || self.ranks <= 12) {
            return match (self.shares_nodes(), self.mean >= 16 * KIB) {
                (false, _) => "hardware-broadcast:from=leaders,window=64",
                (true, false) => "hardware-broadcast:from=leaders,window=8",
                (true, true) => "hardware-broadcast:from=leaders,window=1",
            };
        }
        // Elsewhere a block's owner sends it many times, which one large block cannot afford.
        if self.largest >= 32 * KIB && self.largest >= 4 * self.mean {
            return "round-optimal";
        }
        if self.shares_nodes() && self.nodes > 1 && self.mean < KIB / 2 {
            return match self.nodes {
                ..=16 => "locality-bruck:peers=15",
                17..=512 => "locality-bruck:peers=7",
                _ => "locality-bruck",
            };
        }
        let large = self.mean
            >= if self.shares_nodes() {
                16 * KIB
            } else {
                128 * KIB
            };
        match self.ranks {
            ..=16 => "bruck:radix=16",
            _ if large => "direct",
            128.. if self.mean < 32 => "mesh:dimensions=3,along.window=0",
            _ => "mesh:along.window=0",
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Capabilities, Collective, Layout, NetworkMulticast, Problem, Registry, Spec};

    #[test]
    fn every_rule_names_an_algorithm_that_applies() {
        let mut chosen = std::collections::HashSet::new();
        for nodes in [1, 2, 5, 20, 130, 600] {
            for (each, reach) in [
                (1, NetworkMulticast::None),
                (1, NetworkMulticast::Any),
                (3, NetworkMulticast::None),
                (3, NetworkMulticast::Any),
                (13, NetworkMulticast::None),
            ] {
                for (first, rest) in [
                    (8, 8),
                    (600, 600),
                    (1 << 15, 1 << 15),
                    (1 << 20, 1 << 20),
                    (1 << 20, 8),
                ] {
                    for &collective in Collective::ALL {
                        let counts: Vec<u64> = (0..nodes * each)
                            .map(|rank| if rank == 0 { first } else { rest })
                            .collect();
                        let offered = Capabilities::default()
                            .with_node_multicast(true)
                            .with_network_multicast(reach)
                            .with_oversubscribed(each > 3);
                        let problem =
                            Problem::builder(collective, Layout::block(nodes, each).unwrap());
                        let problem = problem
                            .counts(counts)
                            .capabilities(offered)
                            .build()
                            .unwrap();
                        Registry::builtin()
                            .schedule(&problem, &Spec::new("auto"))
                            .unwrap();
                        chosen.insert(super::rule_of_thumb(&problem));
                    }
                }
            }
        }
        assert_eq!(chosen.len(), 20, "a rule was never reached: {chosen:?}");
    }
}
