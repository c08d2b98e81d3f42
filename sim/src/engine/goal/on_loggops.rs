//! Runs a GOAL file on the LogGOPS model, with the quirks of LogGOPSim.

use super::graph::Mark;
use super::progress::{NO_MESSAGE, NO_RECEIVE, Progress};
use super::{Goal, Run, RunError};
use crate::engine::loggops::{Disturbance, Event, Kind, Pending, Timeline};
use crate::engine::probe::Probe;
use crate::{LogGops, SimError};

struct Engine<'a, P: Probe> {
    progress: Progress<'a>,
    timeline: Timeline<'a, P>,
    /// CPUs and NICs of each rank.
    units: usize,
    cpus: Vec<u64>,
    /// Outgoing and incoming.
    nics: Vec<(u64, u64)>,
    posted: Pending,
    unexpected: Pending,
    /// Sends that are never done: the receive came late, and is small enough not to expect a
    /// rendezvous.
    stranded: Vec<u32>,
}

pub(super) fn run<P: Probe>(
    goal: &Goal,
    model: &LogGops,
    noise: Option<&Disturbance<'_>>,
    probe: &mut P,
) -> Result<Run, RunError> {
    let (ranks, units) = (goal.ranks(), usize::from(goal.graph.last_unit) + 1);
    let mut engine = Engine {
        progress: Progress::new(goal),
        timeline: Timeline::new(model, ranks, noise, probe),
        units,
        cpus: vec![0; ranks * units],
        nics: vec![(0, 0); ranks * units],
        posted: Pending::new(ranks),
        unexpected: Pending::new(ranks),
        stranded: Vec::new(),
    };
    let mut shapes = goal.graph.shapes.iter();
    let has_empty = shapes.any(|shape| shape.kind == Kind::Send && shape.amount == 0);
    if P::LISTENS && (has_empty || units > 1) {
        let cause = "on LogGOPS only a GOAL file with one CPU and NIC a rank, and with no empty \
                     message, can be explained";
        return Err(SimError::Unsupported(cause.to_owned()).into());
    }
    if has_empty {
        engine.timeline.expect_empty_messages();
    }
    for rank in 0..ranks as u32 {
        engine.cpus[rank as usize * units..][..units].fill(engine.timeline.arrival(rank));
        engine.progress.begin(rank);
        engine.progress.order_as_loggopsim();
        engine.release(rank);
    }
    while let Some((time, event)) = engine.timeline.next_event() {
        engine.process(time, event);
    }

    let latest = |clocks: &[u64]| clocks.iter().copied().fold(0, u64::max);
    let outcome = engine
        .timeline
        .finish(engine.cpus.chunks(units).map(latest));
    if outcome.is_err() && has_empty {
        let cause = "a clock overflows, or an empty message, which LogGOPS charges for -1 bytes, \
                     leaves one below zero";
        return Err(SimError::Unsupported(cause.to_owned()).into());
    }
    let outcome = outcome?;
    engine.verdict()?;
    if P::LISTENS {
        engine.timeline.witness.ended(outcome.last_rank());
    }
    Ok(Run {
        outcome,
        warnings: engine.progress.warnings.into_lines(),
    })
}

impl<P: Probe> Engine<'_, P> {
    #[inline(always)]
    fn process(&mut self, time: u64, event: Event) {
        let (rank, id) = (event.rank, event.id);
        let first = rank as usize * self.units;
        let cpu = &mut self.cpus[first + usize::from(event.cpu())];
        let (tx, rx) = &mut self.nics[first + usize::from(event.nic())];
        let timeline = &mut self.timeline;
        match event.kind() {
            Kind::Calc if timeline.calc(time, event, cpu) => {
                self.progress.mark(rank, id, Mark::Started);
                self.progress.mark(rank, id, Mark::Done);
            }
            Kind::Send if timeline.send(time, event, cpu, tx) => {
                self.progress.mark(rank, id, Mark::Started);
                if timeline.is_eager(event.amount) {
                    self.progress.mark(rank, id, Mark::Done);
                }
            }
            Kind::Recv => {
                self.progress.mark(rank, id, Mark::Started);
                if let Some((sender, send)) = self.unexpected.take(event) {
                    if timeline.is_eager(event.amount)
                        && !timeline.is_eager(self.progress.bytes(send))
                    {
                        self.stranded.push(send);
                    }
                    self.complete(time, event, sender, send, id);
                } else {
                    self.posted.add(event);
                }
            }
            Kind::Message if timeline.land(time, event, cpu, rx) => match self.posted.take(event) {
                Some((_, recv)) => self.complete(time, event, event.peer, id, recv),
                None => self.unexpected.add(event),
            },
            _ => {}
        }
        self.progress.order_as_loggopsim();
        while let Some(rank) = self.progress.lowest_released() {
            self.release(rank);
        }
    }

    /// Finishes a receive and its message. The `later` of the two decides, by its own size, CPU
    /// and NIC, whether and how the sender is released.
    #[inline(always)]
    fn complete(&mut self, time: u64, later: Event, sender: u32, send: u32, recv: u32) {
        self.progress.compare_sizes(send, recv);
        // A receive may have wildcards, so the witness hears the message's source and tag.
        let mut met = later;
        if P::LISTENS {
            (met.peer, met.tag) = (sender, self.progress.tag(send));
            let posted = if later.kind() == Kind::Recv { time } else { 0 };
            self.timeline.witness.matched(met, posted);
        }
        if !self.timeline.is_eager(later.amount) {
            if P::LISTENS {
                self.timeline.witness.released(met, time);
            }
            self.progress.mark(sender, send, Mark::Done);
            let first = sender as usize * self.units;
            let cpu = &mut self.cpus[first + usize::from(later.cpu())];
            let (tx, _) = &mut self.nics[first + usize::from(later.nic())];
            (*cpu, *tx) = (time.max(*cpu), time.max(*tx));
        }
        self.progress.mark(later.rank, recv, Mark::Done);
    }

    fn release(&mut self, rank: u32) {
        let first = rank as usize * self.units;
        self.progress.release(rank, |action| {
            let mut time = self.cpus[first + usize::from(action.cpu)];
            if action.kind == Kind::Send {
                time = time.max(self.nics[first + usize::from(action.nic)].0);
            }
            self.timeline.queue(time, rank, action);
        });
    }

    fn verdict(&self) -> Result<(), RunError> {
        let is_eager = |&id: &u32| self.timeline.is_eager(self.progress.bytes(id));
        let sends = self.unexpected.left().map(|(_, send)| send.id);
        let (unreceived, large): (Vec<_>, _) = sends.partition(is_eager);
        let receives = self.posted.left().map(|(_, recv)| (recv.id, NO_MESSAGE));
        let mut blocked: Vec<_> = receives.collect();
        blocked.extend(large.into_iter().map(|id| (id, NO_RECEIVE)));
        if !self.stranded.is_empty() && !self.progress.is_exhausted() {
            let why = "never completes: it is above the eager limit S and its receive is not";
            blocked.extend(self.stranded.iter().map(|&id| (id, why)));
        }
        self.progress.verdict(blocked, unreceived)
    }
}
