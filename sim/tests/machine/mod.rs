//! Machines, and the network model.

mod explain;
mod files;
mod grid;
mod properties;
mod synthesis;
mod wires;

use gatherkit::{Collective, Layout, Problem, Registry, Schedule};
use gatherkit_sim::Machine;

const ROUND: &str = include_str!("round.toml");

/// round.toml with settings that are separated by spaces.
fn round(changes: &str) -> Machine {
    let mut machine = Machine::from_toml(ROUND).unwrap();
    let changes = changes.split_whitespace().filter_map(|c| c.split_once('='));
    machine.set_all(changes).unwrap();
    machine
}

/// `what` is a collective and an algorithm.
fn plan(machine: &Machine, what: &str, nodes: usize, per_node: usize, bytes: u64) -> Schedule {
    let (collective, algorithm) = what.split_once(' ').unwrap();
    let layout = Layout::block(nodes, per_node).unwrap();
    let problem = Problem::builder(collective.parse::<Collective>().unwrap(), layout.clone())
        .bytes(bytes)
        .capabilities(machine.capabilities(&layout));
    let schedule =
        Registry::builtin().schedule(&problem.build().unwrap(), &algorithm.parse().unwrap());
    schedule.unwrap()
}
