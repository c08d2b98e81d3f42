//! Small cases against times worked out on paper, in ns.
//!
//! On the machine in round.toml a send costs 300 and a receive 400. The latency is 650 on one
//! switch, and 60 more for each further stage. A byte takes 2 on the bus and 1 on a link.

mod both;
mod nodes;
mod packets;

use std::collections::VecDeque;

use gatherkit::schedule::{Status, Tag};
use gatherkit::{Layout, Rank};

use self::Do::{Calc, Cast, Move, Recv, RecvAny, Send, Take, Wait};
use crate::engine::workload::{ANY_TAG, Host, Workload};
use crate::{Machine, Noise, Outcome, SimError, Time};

#[derive(Clone, Copy, Debug)]
enum Do {
    Send(u32, u64),
    Recv(u32, u64),
    RecvAny(u64),
    /// A multicast to every rank, and its receive.
    Cast(u64),
    Take(u32, u64),
    Calc(u64),
    Move(u64),
    /// Waits for everything so far.
    Wait,
}

struct Script {
    layout: Layout,
    programs: Vec<VecDeque<Do>>,
    wildcards: bool,
}

impl Workload for Script {
    /// What is left of the program, and the messages that are pending.
    type Place = (VecDeque<Do>, u32);

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn has_wildcards(&self) -> bool {
        self.wildcards
    }

    fn start(&self, rank: Rank) -> Self::Place {
        (self.programs[rank.index()].clone(), 0)
    }

    fn is_open(&self, (program, pending): &Self::Place) -> bool {
        *pending == 0 && !program.is_empty()
    }

    fn step<H: Host + ?Sized>(&mut self, (program, pending): &mut Self::Place, host: &mut H) {
        let all: Vec<Rank> = (0..self.layout.ranks() as u32).map(Rank::new).collect();
        let mut status = Status::Done;
        while let Some(step) = program.pop_front() {
            match step {
                Send(to, bytes) => status = host.send(0, to.into(), 0, bytes),
                Recv(from, bytes) => status = host.recv(0, Some(from.into()), 0, bytes),
                RecvAny(bytes) => status = host.recv(0, None, ANY_TAG, bytes),
                Cast(bytes) => status = host.multicast(0, 0, &all, bytes),
                Take(from, bytes) => {
                    status = host.recv(0, Some(from.into()), Tag::MULTICAST.get().into(), bytes);
                }
                Calc(ns) => host.calc(Time::from_ns(ns)),
                Move(bytes) => host.copy(1, bytes),
                Wait if *pending > 0 => return,
                Wait => {}
            }
            *pending += u32::from(std::mem::replace(&mut status, Status::Done) == Status::Pending);
        }
    }

    fn complete(&mut self, (_, pending): &mut Self::Place, _token: u32) -> bool {
        *pending -= 1;
        *pending == 0
    }

    fn is_finished(&self, (program, pending): &Self::Place) -> bool {
        *pending == 0 && program.is_empty()
    }
}

/// `changes` are settings separated by spaces, in which `~` is a line break.
fn try_run(changes: &str, per_node: usize, steps: &[(u32, Do)]) -> Result<Outcome, SimError> {
    let mut machine =
        Machine::from_toml(include_str!("../../../../tests/machine/round.toml")).unwrap();
    let changes = changes.split_whitespace().filter_map(|c| c.split_once('='));
    let changes = changes.map(|(key, value)| (key, value.replace('~', "\n")));
    machine.set_all(changes).unwrap();
    let ranks = steps.iter().map(|step| step.0 as usize + 1).max().unwrap();
    let layout = Layout::block(ranks.div_ceil(per_node), per_node).unwrap();
    let mut script = Script {
        programs: vec![VecDeque::new(); layout.ranks()],
        wildcards: steps.iter().any(|step| matches!(step.1, RecvAny(_))),
        layout,
    };
    for &(rank, step) in steps {
        script.programs[rank as usize].push_back(step);
    }
    machine.run_workload(&mut script, &Noise::default(), 0)
}

/// Each rank's finish time. The two wires must agree on it, unless `changes` choose one.
fn run(changes: &str, per_node: usize, steps: &[(u32, Do)]) -> Vec<f64> {
    let [fast, packet] = [FAST, PACKET].map(|wire| {
        let outcome = try_run(&format!("{wire} {changes}"), per_node, steps).unwrap();
        Vec::from_iter(outcome.finish_times().iter().map(|t| t.as_ns()))
    });
    assert_eq!(fast, packet, "the wires differ with {changes}");
    fast
}

/// Each rank's finish time when these messages start together, with one rank a node.
fn messages(changes: &str, list: &[(u32, u32, u64)]) -> Vec<f64> {
    let ends = |&(from, to, bytes)| [(from, Send(to, bytes)), (to, Recv(from, bytes))];
    run(changes, 1, &list.iter().flat_map(ends).collect::<Vec<_>>())
}

const NO_BUS: &str = "bus.bandwidth=unlimited";

const FAST: &str = "simulation.model=fast";
const PACKET: &str = "simulation.model=packet";
