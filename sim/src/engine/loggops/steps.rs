//! Runs a workload's steps on LogGOPS. Local copies are free, so they vanish.
//!
//! A rank releases one batch at a time: a step's messages, or [`BATCH`] of them if it has more.
//! The next batch follows when all of this one has started and the gate is open. `goal::export`
//! writes the same rule as dependencies, and a property test holds the two to the same times.
//!
//! A batch that would be queued at one time is a single event, a wake-up. It keeps tickets for
//! all its operations, so that nothing comes between them, and the step is produced only then.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::event::{Action, Event, Kind};
use super::issue::{Clocks, Issuing};
use super::{Pending, Timeline};
use crate::SimError;
use crate::engine::model::Ending;
use crate::engine::pages::table_of;
use crate::engine::probe::Probe;
use crate::engine::workload::{MAX_IN_FLIGHT, Workload, all_finished, too_many_in_flight};

/// LogGOPSim keeps the order of operations released together only up to this many.
pub(crate) const BATCH: usize = 16;
/// About as many ranks as fit a processor's nearer caches.
const CACHED_RANKS: usize = 8_192;
/// A calc needs no event, which leaves their kind free for wake-ups.
const WAKE_UP: Action = Action {
    kind: Kind::Calc,
    cpu: 0,
    nic: 0,
    amount: 0,
    peer: 0,
    tag: 0,
    id: 0,
};

/// One rank, in one cache line.
#[repr(align(64))]
struct Process<Place> {
    place: Place,
    clocks: Clocks,
}

pub(super) struct Steps<'a, W: Workload, P: Probe> {
    workload: &'a mut W,
    timeline: Timeline<'a, P>,
    processes: Vec<Process<W::Place>>,
    posted: Pending,
    unexpected: Pending,
    /// What is left of each step that is longer than a batch.
    backlogs: FxHashMap<u32, VecDeque<Action>>,
    batch: VecDeque<Action>,
    failure: Option<SimError>,
}

impl<'a, W: Workload, P: Probe> Steps<'a, W, P> {
    pub(super) fn new(workload: &'a mut W, timeline: Timeline<'a, P>) -> Self {
        let ranks = workload.layout().ranks();
        let process = |rank: u32| Process {
            place: workload.start(rank.into()),
            clocks: Clocks {
                cpu: timeline.arrival(rank),
                tx: 0,
                rx: 0,
                unstarted: 0,
                has_backlog: false,
            },
        };
        Self {
            processes: table_of((0..ranks as u32).map(process)),
            workload,
            timeline,
            posted: Pending::new(ranks),
            unexpected: Pending::new(ranks),
            backlogs: FxHashMap::default(),
            batch: VecDeque::new(),
            failure: None,
        }
    }

    pub(super) fn run(mut self, deadline: u64) -> Result<Ending, SimError> {
        let in_time = self.run_events(deadline);
        self.failure.map_or(Ok(()), Err)?;
        if !in_time {
            return Ok(Err(self.timeline.messages));
        }
        let outcome = self
            .timeline
            .finish(self.processes.iter().map(|p| p.clocks.cpu))?;
        all_finished(self.workload, self.processes.iter().map(|p| &p.place))?;
        if let Some((rank, send)) = self.unexpected.left().next() {
            return Err(SimError::Faulty(format!(
                "rank {rank} never receives a message that rank {} sends it",
                send.source
            )));
        }
        if P::LISTENS {
            self.timeline.witness.ended(outcome.last_rank());
        }
        Ok(Ok(outcome))
    }

    fn run_events(&mut self, deadline: u64) -> bool {
        (0..self.processes.len() as u32).for_each(|rank| self.release_apart(rank));
        let mut receives = Vec::with_capacity(BATCH);
        let mut warm = if self.processes.len() > CACHED_RANKS {
            0
        } else {
            usize::MAX
        };
        while let Some((time, event)) = self.timeline.next_event() {
            if time > deadline || self.failure.is_some() {
                return false;
            }
            warm = warm.checked_sub(1).unwrap_or_else(|| self.warm_up());
            match event.kind() {
                Kind::Calc => self.wake(time, event, &mut receives),
                Kind::Message => self.land(time, event),
                Kind::Send => self.send(time, event),
                Kind::Recv => self.recv(time, event),
            }
        }
        true
    }

    /// Loads the ranks of the next few events, so that their cache misses overlap. Returns how
    /// many events that covers.
    #[inline(never)]
    fn warm_up(&self) -> usize {
        let (mut count, mut sum) = (0, 0);
        self.timeline.agenda.preview(48, |event| {
            let lists = self.posted.touch(event.rank) ^ self.unexpected.touch(event.rank);
            sum ^= lists ^ self.processes[event.rank as usize].clocks.unstarted;
            count += 1;
        });
        std::hint::black_box(sum);
        count
    }

    /// Takes the rank's open step, if it has one. With `due`, a time and a ticket, the sends of
    /// a short step start at once and its receives are put aside. All else goes to `self.batch`.
    /// Returns the next ticket, if the step was short.
    #[inline(always)]
    fn step(&mut self, rank: u32, due: Option<(u64, u64, &mut Vec<Action>)>) -> Option<u64> {
        let ranks = self.processes.len();
        let Process { place, clocks } = &mut self.processes[rank as usize];
        let mut issuing = Issuing {
            rank,
            ranks,
            clocks,
            timeline: &mut self.timeline,
            batch: &mut self.batch,
            failure: &mut self.failure,
            due,
            is_short: false,
        };
        self.workload.step(place, &mut issuing);
        issuing.due.filter(|_| issuing.is_short).map(|due| due.1)
    }

    #[inline(always)]
    fn is_open(&self, rank: u32) -> bool {
        self.workload.is_open(&self.processes[rank as usize].place)
    }

    #[inline(always)]
    fn wake(&mut self, time: u64, wake_up: Event, receives: &mut Vec<Action>) {
        let (rank, ticket) = (wake_up.rank, wake_up.order - Kind::Calc as u64);
        self.processes[rank as usize].clocks.unstarted = 0;
        while self.is_open(rank) {
            receives.clear();
            let Some(next_ticket) = self.step(rank, Some((time, ticket, receives))) else {
                return self.wake_to_long_step(time, ticket, rank);
            };
            for &recv in receives.iter() {
                self.recv(time, Event::new(0, rank, recv));
            }
            if !receives.is_empty() {
                return;
            }
            if next_ticket != ticket {
                return self.release_apart(rank);
            }
        }
    }

    #[inline(always)]
    fn send(&mut self, time: u64, send: Event) {
        let Process { place, clocks } = &mut self.processes[send.rank as usize];
        if !self
            .timeline
            .send(time, send, &mut clocks.cpu, &mut clocks.tx)
        {
            return;
        }
        clocks.unstarted -= 1;
        if self.timeline.is_eager(send.amount) {
            self.workload.complete(place, send.id);
        }
        self.release(send.rank);
    }

    #[inline(always)]
    fn recv(&mut self, time: u64, recv: Event) {
        self.processes[recv.rank as usize].clocks.unstarted -= 1;
        match self.unexpected.take(recv) {
            Some((_, send)) => self.complete(time, recv, send, recv.id),
            None => {
                self.posted.add(recv);
                self.release(recv.rank);
            }
        }
    }

    #[inline(always)]
    fn land(&mut self, time: u64, message: Event) {
        let Clocks { cpu, rx, .. } = &mut self.processes[message.rank as usize].clocks;
        if self.timeline.land(time, message, cpu, rx) {
            match self.posted.take(message) {
                Some((_, recv)) => self.complete(time, message, message.id, recv),
                None => self.unexpected.add(message),
            }
        }
    }

    /// Finishes a receive and its message, of which `later` has just come up.
    #[inline(always)]
    fn complete(&mut self, time: u64, later: Event, send: u32, recv: u32) {
        let (rank, sender) = (later.rank, later.peer);
        if P::LISTENS {
            let posted = if later.kind() == Kind::Recv { time } else { 0 };
            self.timeline.witness.matched(later, posted);
        }
        self.workload
            .complete(&mut self.processes[rank as usize].place, recv);
        if self.timeline.is_eager(later.amount) {
            return self.release(rank);
        }
        if P::LISTENS {
            self.timeline.witness.released(later, time);
        }
        let Process { place, clocks } = &mut self.processes[sender as usize];
        self.workload.complete(place, send);
        (clocks.cpu, clocks.tx) = (clocks.cpu.max(time), clocks.tx.max(time));
        self.release_apart(rank.min(sender));
        self.release_apart(rank.max(sender));
    }

    /// Queues the rank's next batch, if it is due.
    #[inline(always)]
    fn release(&mut self, rank: u32) {
        let Process { place, clocks } = &mut self.processes[rank as usize];
        if clocks.unstarted > 0 || !(clocks.has_backlog || self.workload.is_open(place)) {
            return;
        }
        // With messages in flight, the gate of an empty round could still hold the batch back.
        if clocks.has_backlog || clocks.tx > clocks.cpu || !self.workload.is_fenced(place) {
            return self.queue_batch(rank);
        }
        clocks.unstarted = 1;
        let agenda = &mut self.timeline.agenda;
        let ticket = agenda.take_tickets(BATCH as u64);
        agenda.add(clocks.cpu, Event::new(ticket, rank, WAKE_UP));
    }

    /// One shared copy of `release`, for its rarer callers.
    #[inline(never)]
    fn release_apart(&mut self, rank: u32) {
        self.release(rank);
    }

    /// Queues a batch as one event for each operation.
    #[inline(never)]
    fn queue_batch(&mut self, rank: u32) {
        if self.processes[rank as usize].clocks.has_backlog {
            self.batch = self.backlogs.remove(&rank).unwrap_or_default();
        }
        while self.batch.is_empty() && self.is_open(rank) {
            self.step(rank, None);
        }
        let Clocks { cpu, tx, .. } = self.processes[rank as usize].clocks;
        let ticket = self.timeline.agenda.take_tickets(BATCH as u64);
        // Nothing can land while the CPU is busy, and the next batch waits for a send that starts
        // later still. So it changes no time to post an eager receive now, and saves its event.
        if let (2, Some(&a), Some(&b)) = (self.batch.len(), self.batch.front(), self.batch.back())
            && let (send, recv) = if a.kind == Kind::Send { (a, b) } else { (b, a) }
            && (send.kind, recv.kind) == (Kind::Send, Kind::Recv)
            && (tx > cpu && self.timeline.is_eager(recv.amount))
        {
            self.batch.clear();
            let clocks = &mut self.processes[rank as usize].clocks;
            (clocks.unstarted, clocks.has_backlog) = (2, false);
            self.timeline.agenda.add(tx, Event::new(ticket, rank, send));
            return self.recv(cpu, Event::new(0, rank, recv));
        }
        self.split_off_batch(rank, ticket, |timeline, event| {
            let time = if event.kind() == Kind::Recv {
                cpu
            } else {
                cpu.max(tx)
            };
            timeline.agenda.add(time, event);
        });
    }

    #[inline(never)]
    fn wake_to_long_step(&mut self, time: u64, ticket: u64, rank: u32) {
        if self.batch.is_empty() {
            self.processes[rank as usize].clocks.unstarted = 1;
            let again = Event::new(ticket, rank, WAKE_UP);
            self.timeline.agenda.postpone(time, again);
        } else {
            self.split_off_batch(rank, ticket, |timeline, event| {
                timeline.agenda.postpone(time, event)
            });
        }
    }

    /// Hands the first of `self.batch` to `queue`, sends first, and keeps the rest for later.
    #[inline(always)]
    fn split_off_batch(
        &mut self,
        rank: u32,
        mut ticket: u64,
        queue: impl Fn(&mut Timeline<'a, P>, Event),
    ) {
        if self.posted.peak() + self.unexpected.peak() > MAX_IN_FLIGHT {
            self.failure = Some(too_many_in_flight());
        }
        let count = self.batch.len().min(BATCH);
        for kind in [Kind::Send, Kind::Recv] {
            for &action in self.batch.range(..count).filter(|a| a.kind == kind) {
                queue(&mut self.timeline, Event::new(ticket, rank, action));
                ticket += Event::TICKET;
            }
        }
        let clocks = &mut self.processes[rank as usize].clocks;
        (clocks.unstarted, clocks.has_backlog) = (count as u32, count < self.batch.len());
        if clocks.has_backlog {
            self.batch.drain(..count);
            self.backlogs.insert(rank, std::mem::take(&mut self.batch));
        } else {
            self.batch.clear();
        }
    }
}
