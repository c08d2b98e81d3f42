//! Runs a GOAL file on a machine with buses and links.
//!
//! There a rank has one CPU and the machine chooses the NIC, so `cpu` and `nic` have no effect.

use gatherkit::schedule::Status;
use gatherkit::{Layout, Rank};

use super::graph::Mark;
use super::progress::{NO_MESSAGE, NO_RECEIVE, Progress};
use super::{Goal, Run, RunError};
use crate::engine::loggops::{ANY, Action, Kind};
use crate::engine::probe::Probe;
use crate::engine::workload::{Host, Workload};
use crate::machine::noise::Detours;
use crate::{Machine, SimError, Time};

const _: () = assert!(ANY == crate::engine::workload::ANY_TAG);

struct Programs<'a> {
    goal: &'a Goal,
    layout: &'a Layout,
    progress: Progress<'a>,
    /// Whether each operation has started and is not done.
    in_flight: Vec<bool>,
    batch: Vec<Action>,
    unreceived: Vec<u32>,
}

struct Place {
    rank: u32,
    has_begun: bool,
    /// Its operations that are not done.
    left: usize,
}

pub(super) fn run(
    goal: &Goal,
    machine: &Machine,
    layout: &Layout,
    detours: Detours<'_>,
    probe: &mut impl Probe,
) -> Result<Run, RunError> {
    let mut programs = Programs {
        goal,
        layout,
        progress: Progress::new(goal),
        in_flight: vec![false; goal.graph.nodes.len()],
        batch: Vec::new(),
        unreceived: Vec::new(),
    };
    if goal.graph.last_unit > 0 {
        let (file, name) = (&goal.file, machine.name());
        let ignored = || format!("{file}: `cpu` and `nic` have no effect on {name}");
        programs.progress.warnings.add(ignored);
    }
    let outcome = machine.observe(&mut programs, detours, probe);
    if matches!(outcome, Ok(_) | Err(SimError::Deadlock { .. })) {
        programs.verdict()?;
    }
    Ok(Run {
        outcome: outcome?,
        warnings: programs.progress.warnings.into_lines(),
    })
}

impl Programs<'_> {
    fn done(&mut self, place: &mut Place, id: u32) {
        self.progress.mark(place.rank, id, Mark::Done);
        place.left -= 1;
    }

    fn verdict(&mut self) -> Result<(), RunError> {
        let in_flight = (0..).zip(&self.in_flight).filter(|(_, is)| **is);
        let blocked = in_flight.map(|(id, _)| match self.goal.graph.shape(id).kind {
            Kind::Recv => (id, NO_MESSAGE),
            _ => (id, NO_RECEIVE),
        });
        self.unreceived.retain(|&id| !self.in_flight[id as usize]);
        self.unreceived.sort_unstable();
        let unreceived = std::mem::take(&mut self.unreceived);
        self.progress.verdict(blocked.collect(), unreceived)
    }
}

impl Workload for Programs<'_> {
    type Place = Place;

    fn layout(&self) -> &Layout {
        self.layout
    }

    fn has_wildcards(&self) -> bool {
        let mut nodes = self.goal.graph.nodes.iter();
        nodes.any(|node| node.peer == ANY || node.tag == ANY)
    }

    fn start(&self, rank: Rank) -> Place {
        Place {
            rank: rank.get(),
            has_begun: false,
            left: self.goal.graph.operations(rank.get()).len(),
        }
    }

    fn is_open(&self, place: &Place) -> bool {
        !place.has_begun || self.progress.has_released(place.rank)
    }

    fn step<H: Host + ?Sized>(&mut self, place: &mut Place, host: &mut H) {
        if !std::mem::replace(&mut place.has_begun, true) {
            self.progress.begin(place.rank);
        }
        let mut batch = std::mem::take(&mut self.batch);
        self.progress
            .release(place.rank, |action| batch.push(action));
        batch.sort_by_key(|action| host.receives_first() && action.kind != Kind::Recv);
        for action in batch.drain(..) {
            let (id, tag, amount) = (action.id, action.tag, action.amount);
            let peer = Rank::new(action.peer);
            let status = match action.kind {
                Kind::Send => host.send(id, peer, tag, amount),
                Kind::Recv => host.recv(id, (action.peer != ANY).then_some(peer), tag, amount),
                _ => {
                    host.calc(Time::from_ps(amount));
                    Status::Done
                }
            };
            self.progress.mark(place.rank, id, Mark::Started);
            match status {
                Status::Done => self.done(place, id),
                Status::Pending => self.in_flight[id as usize] = true,
            }
        }
        self.batch = batch;
    }

    fn complete(&mut self, place: &mut Place, id: u32) -> bool {
        self.in_flight[id as usize] = false;
        self.done(place, id);
        self.progress.lowest_released().is_some()
    }

    fn is_finished(&self, place: &Place) -> bool {
        place.has_begun && place.left == 0
    }

    fn size_mismatch(&mut self, send: u32, recv: u32) {
        self.progress.compare_sizes(send, recv);
    }

    fn unreceived(&mut self, send: u32) {
        self.unreceived.push(send);
    }
}
