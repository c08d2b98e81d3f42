//! What `auto` chooses where the backend knows its [`Costs`]: the candidate whose estimated time
//! is least. An estimate adds up a few steps, each as long as its busiest resource takes.
//!
//! Only operations that IEEE 754 defines exactly are used, so every rank makes the same choice.
//! The constants marked as fitted were set against simulations: see docs/tuning.md.

mod allgather;
mod by_node;
mod gather;
mod rings;
mod steps;

use crate::{Collective, Costs, Problem};

/// An algorithm and its estimated time, which is infinite where it is not to be chosen.
type Candidate = (&'static str, f64);

/// A job as equal blocks on equal nodes.
struct Job {
    costs: Costs,
    ranks: usize,
    nodes: usize,
    /// The ranks on the fullest node.
    each: usize,
    /// The mean block, in bytes.
    block: f64,
    /// Whether each node's ranks are consecutive. If not, they are taken to be dealt in turn.
    adjacent: bool,
    node_multicast: bool,
    network_multicast: bool,
    rails: usize,
}

/// Nothing if the backend knows no costs, or if the blocks or the nodes are far from equal.
pub(super) fn cheapest(problem: &Problem) -> Option<&'static str> {
    let job = Job::of(problem)?;
    let candidates = match problem.collective() {
        Collective::Gather => job.gathers(),
        Collective::Allgather => job.allgathers(),
    };
    let (name, _) = candidates.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(name)
}

impl Job {
    fn of(problem: &Problem) -> Option<Self> {
        let (layout, offered) = (problem.layout(), problem.capabilities());
        let (costs, ranks, nodes) = (offered.costs()?, problem.ranks(), layout.nodes().len());
        let counts = problem.all_ranks().map(|rank| problem.count(rank));
        let largest = problem.uniform_count().or_else(|| counts.max())?;
        let block = problem.total_bytes() as f64 / ranks as f64;
        let mut teams = (0..nodes).map(|node| layout.ranks_on(node));
        let each = teams.clone().map(<[_]>::len).max()?;
        let is_even = (largest as f64) < 4.0 * block && each < 2 * ranks.div_ceil(nodes);
        is_even.then(|| Self {
            costs,
            ranks,
            nodes,
            each,
            block,
            adjacent: teams.all(|team| team[team.len() - 1].index() - team[0].index() < team.len()),
            node_multicast: offered.node_multicast(),
            network_multicast: offered.network_multicast().reaches(layout.nodes()),
            rails: offered.rails() as usize,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Capabilities, Layout, MessageCosts, NetworkMulticast, Registry};

    #[test]
    fn any_figures_give_candidates_that_apply() {
        for figure in [0, 1, u32::MAX] {
            let message = MessageCosts {
                send_overhead: figure,
                recv_copy: figure,
                bandwidth: figure,
                ..MessageCosts::default()
            };
            let mut costs = Costs::new([message], []);
            (costs.latency, costs.cut_bandwidth, costs.cut_nodes) = (figure, figure, figure);
            (costs.part_bandwidth, costs.part_ranks) = (figure, figure);
            let offered = Capabilities::default()
                .with_rails(figure)
                .with_node_multicast(true)
                .with_network_multicast(NetworkMulticast::Any);
            for (nodes, each) in [(1, 1), (1, 5), (7, 1), (6, 3), (2, 32)] {
                for &collective in Collective::ALL {
                    let layout = Layout::round_robin(nodes, each).unwrap();
                    let problem = Problem::builder(collective, layout).bytes(4096);
                    let problem = problem.capabilities(offered.with_costs(costs));
                    let problem = problem.build().unwrap();
                    let (job, registry) = (Job::of(&problem).unwrap(), Registry::builtin());
                    let candidates = match collective {
                        Collective::Gather => job.gathers(),
                        Collective::Allgather => job.allgathers(),
                    };
                    for (name, time) in candidates {
                        assert!(time >= 0.0, "{name} takes {time}");
                        registry.schedule(&problem, &name.parse().unwrap()).unwrap();
                    }
                }
            }
        }
    }
}
