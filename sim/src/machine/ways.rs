//! Cheapest ways in a graph that is given by the arcs into each vertex.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// For each of so many vertices, the cost of its cheapest way to any of `goals` and the label of that way's
/// first arc. `into` gives the tail, cost and label of each arc into a vertex.
pub(crate) fn ways_to<L: Copy + Default, I: Iterator<Item = (u32, f64, L)>>(
    goals: impl IntoIterator<Item = u32>,
    vertices: usize,
    into: impl Fn(usize) -> I,
) -> Vec<(f64, L)> {
    let mut ways = vec![(f64::INFINITY, L::default()); vertices];
    // The bits of positive numbers are in their order.
    let mut frontier = BinaryHeap::from_iter(goals.into_iter().map(|goal| Reverse((0, goal))));
    frontier
        .iter()
        .for_each(|goal| ways[goal.0.1 as usize].0 = 0.0);
    while let Some(Reverse((bits, vertex))) = frontier.pop() {
        let left = f64::from_bits(bits);
        if left > ways[vertex as usize].0 {
            continue;
        }
        for (from, cost, label) in into(vertex as usize) {
            if left + cost < ways[from as usize].0 {
                ways[from as usize] = (left + cost, label);
                frontier.push(Reverse(((left + cost).to_bits(), from)));
            }
        }
    }
    ways
}
