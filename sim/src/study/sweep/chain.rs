//! Tasks that one thread had better do in turn.

use gatherkit::schedule::Op;

use super::point::Task;

/// Fewer messages are not worth looking at.
const DEAR: u64 = 1 << 20;
/// So many receives that are posted together take a few hundred MiB.
const CROWDED: f64 = 4e6;
/// A round with fewer receives is over before they add up.
const WIDE: usize = 256;

/// Puts each task behind its twin, whose times it can take, and lets only half of the threads
/// run those that need much memory. The order of the first tasks stays.
pub(super) fn chains(tasks: impl Iterator<Item = (usize, Task)>) -> Vec<Vec<(usize, Task)>> {
    let lanes = (rayon::current_num_threads() / 2).max(1);
    let mut chains: Vec<Vec<(usize, Task)>> = Vec::new();
    // The chains that end in a dear task, and the chain of each crowded one.
    let (mut dear, mut crowded) = (Vec::<usize>::new(), Vec::new());
    for (index, task) in tasks {
        let mut chain = chains.len();
        if let Some((schedule, DEAR..)) = task.planned() {
            let posted = schedule.estimate(|_, ops| {
                let receives = ops
                    .iter()
                    .filter(|op| matches!(op, Op::Recv { .. }))
                    .count();
                if receives >= WIDE {
                    receives as f64
                } else {
                    0.0
                }
            });
            let ends_in_twin =
                |&&at: &&usize| chains[at].last().is_some_and(|it| task.is_twin_of(&it.1));
            // Twins cost the same, and so are near each other.
            match dear.iter().rev().take(64).find(ends_in_twin) {
                Some(&twin) => chain = twin,
                None if posted >= CROWDED => {
                    chain = crowded
                        .len()
                        .checked_sub(lanes)
                        .map_or(chain, |at| crowded[at]);
                    crowded.push(chain);
                }
                None => {}
            }
            dear.push(chain);
        }
        chains.resize_with(chains.len().max(chain + 1), Vec::new);
        chains[chain].push((index, task));
    }
    chains
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gatherkit::{Collective, Layout, Problem, Registry};

    use super::super::point::tasks;
    use super::*;
    use crate::{Machine, Sweep};

    #[test]
    fn twins_and_crowded_tasks_follow_each_other() {
        let sweep = Sweep::new(Machine::load("qsnet2").unwrap(), Registry::builtin());
        let point = |(name, bytes): (&str, u64)| {
            let problem = Problem::builder(Collective::Allgather, Layout::block(600, 4).unwrap());
            (problem.bytes(bytes).build().unwrap(), name.parse().unwrap())
        };
        let points = [
            ("ring", 1 << 16),
            ("ring", 8),
            ("qsnet", 1 << 16),
            ("sparbit", 8),
            ("sparbit", 16),
            ("bruck", 8),
        ];
        let points = sweep.points(points.map(point)).into_iter().map(Arc::new);
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(2)
            .build()
            .unwrap();
        let chains = pool.install(|| chains(tasks(points.enumerate(), &|| true).into_iter()));
        let numbers = |chain: &Vec<(usize, Task)>| {
            let mut numbers = Vec::from_iter(chain.iter().map(|task| task.0));
            numbers.sort_unstable();
            numbers
        };
        let mut chains = Vec::from_iter(chains.iter().map(numbers));
        chains.sort();
        assert_eq!(chains, [vec![0, 2], vec![1], vec![3, 4], vec![5]]);
    }
}
