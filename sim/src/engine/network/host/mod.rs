//! The ranks' side of the network model, and the loop over its events.

mod backlog;
mod cpu;
mod exchange;
mod inside;
mod issue;
mod launch;
mod matching;
mod multicast;
mod prefetch;
mod price;
mod protocol;

use std::collections::VecDeque;

use gatherkit::{Layout, Rank};

use self::backlog::Task;
use self::issue::Issuing;
use self::matching::{Inbox, WildInbox};
use self::multicast::{Cast, Set};
use self::price::Prices;
use super::transfer::{CARRIER, MULTICAST, PIECE, POSTED};
use super::wire::{Parts, Wire};
use super::{Event, Run};
use crate::engine::model::Ending;
use crate::engine::pages::{table, table_of};
use crate::engine::probe::{At, Probe};
use crate::engine::queue::EventQueue;
use crate::engine::slab::Slab;
use crate::engine::workload::{MAX_IN_FLIGHT, Workload, all_finished, too_many_in_flight};
use crate::machine::Spec;
use crate::machine::noise::{Cpu, Detours};
use crate::{Outcome, SimError, Time};

/// About as many transfers as a core's own cache holds beside the rest.
const CACHED_TRANSFERS: usize = 1 << 13;

/// What every message needs of a rank.
#[repr(align(64))]
struct Process<M> {
    /// When the CPU has done all that it has been given. It runs ahead of the simulation's clock
    /// for as long as it uses nothing that is shared.
    cpu: At<M>,
    /// Work that ends by then meets no noise.
    quiet_until: Time,
    inbox: Inbox,
    node: u32,
    /// Whether it waits for the clock to reach `cpu`. New work then goes to its backlog.
    stalled: bool,
    has_backlog: bool,
    /// Whether its last send shared the memory, so that its next will probably too.
    copies_much: bool,
}

const _: () = assert!(size_of::<Process<()>>() == 64);

/// The rest of a rank.
struct Details {
    backlog: VecDeque<Task>,
    /// When its messages between nodes, and those inside one, have used up their `rank_bandwidth`.
    stream_free: [Time; 2],
    cpu: Cpu,
    /// Its innermost part of its node.
    leaf: u32,
    /// Its memory, numbered within the job.
    domain: u32,
}

/// A workload, and how far each rank has come in it.
struct Programs<'w, L: Workload> {
    workload: &'w mut L,
    places: Vec<L::Place>,
}

impl<L: Workload> Programs<'_, L> {
    #[inline(always)]
    fn complete(&mut self, rank: u32, token: u32) -> bool {
        self.workload
            .complete(&mut self.places[rank as usize], token)
    }
}

pub(super) struct Hosts<'a, P: Probe, W: Wire<P>> {
    run: Run<'a, P, W::Event>,
    wire: W,
    prices: Prices<'a>,
    detours: Detours<'a>,
    processes: Vec<Process<P::Mark>>,
    details: Vec<Details>,
    /// Empty unless the workload has wildcards.
    wild: Vec<WildInbox>,
    /// How many times longer each node's CPUs take.
    slowdowns: Vec<f64>,
    /// When each memory is free, and each link inside each node.
    memories: Vec<Time>,
    inner_links: Vec<Time>,
    /// Working space: the links inside a node that a message takes.
    way: Vec<usize>,
    casts: Slab<Cast<P::Mark>>,
    sets: Vec<Option<Set>>,
    /// Receives of the step being issued whose arrivals have no event to come.
    waiting: Vec<u32>,
    /// Working space of `prefetch`.
    coming: Vec<(Event<W::Event>, u32)>,
    /// Tasks in all backlogs.
    deferred: usize,
    messages: u64,
    /// The tokens of sends and receives that differ in size.
    mismatches: Vec<(u32, u32)>,
    /// The machine node of each of the job's nodes.
    placement: Vec<u32>,
}

impl<'a, P: Probe, W: Wire<P>> Hosts<'a, P, W> {
    pub(super) fn new(
        spec: &'a Spec,
        (layout, placement): (&Layout, Vec<u32>),
        detours: Detours<'a>,
        probe: &'a mut P,
    ) -> Self {
        let (inside, nics) = (&spec.inside, spec.nic.count);
        let slowdowns = placement.iter().map(|node| {
            let slow = spec.slow_nodes.binary_search_by_key(node, |slow| slow.0);
            slow.map_or(1.0, |found| spec.slow_nodes[found].1)
        });
        let domains = inside.memory.map_or(1, |level| inside.levels[level].count);

        let mut processes = table(layout.ranks());
        let mut details = Vec::with_capacity(layout.ranks());
        let mut seated = vec![0; placement.len()];
        for rank in (0..layout.ranks() as u32).map(Rank::new) {
            let node = layout.node_index(rank);
            let cpu = Cpu {
                node: placement[node],
                index: seated[node],
            };
            seated[node] += 1;
            let ranks = layout.ranks_on(node).len() as u32;
            let nic = if nics == 1 {
                0
            } else {
                spec.nic_of(cpu.node, cpu.index, ranks)
            };
            let leaf = inside.leaf(cpu.index, ranks);
            processes.push(Process {
                cpu: probe.start(rank.get(), detours.arrival(rank.get(), cpu)),
                quiet_until: Time::ZERO,
                inbox: Inbox::new(node as u32 * nics + nic),
                node: node as u32,
                stalled: false,
                has_backlog: false,
                copies_much: false,
            });
            details.push(Details {
                backlog: VecDeque::new(),
                stream_free: [Time::ZERO; 2],
                cpu,
                leaf,
                domain: node as u32 * domains + leaf * domains / inside.leaves(),
            });
        }

        Self {
            run: Run {
                spec,
                now: Time::ZERO,
                queue: EventQueue::new(),
                transfers: Slab::with_room(2 * layout.ranks()),
                probe,
                failure: None,
            },
            wire: W::new(spec, &placement),
            prices: Prices::new(spec),
            detours,
            processes,
            details,
            wild: Vec::new(),
            slowdowns: slowdowns.collect(),
            memories: vec![Time::ZERO; placement.len() * domains as usize],
            inner_links: vec![Time::ZERO; placement.len() * inside.links.len()],
            way: Vec::new(),
            casts: Slab::new(),
            sets: Vec::new(),
            waiting: Vec::new(),
            coming: Vec::new(),
            deferred: 0,
            messages: 0,
            mismatches: Vec::new(),
            placement,
        }
    }

    pub(super) fn run(
        mut self,
        workload: &mut impl Workload,
        deadline: Time,
    ) -> Result<Ending, SimError> {
        let ranks = 0..self.processes.len() as u32;
        if workload.has_wildcards() {
            self.wild.resize_with(ranks.len(), WildInbox::default);
        }
        let places = table_of(ranks.clone().map(|r| workload.start(r.into())));
        let programs = &mut Programs { workload, places };
        for rank in ranks {
            self.enter(rank);
            self.advance(programs, rank);
        }
        while let Some((now, event)) = self.run.queue.pop().filter(|_| self.run.failure.is_none()) {
            if now > deadline {
                return Ok(Err(self.messages));
            }
            self.run.now = now;
            if self.run.transfers.records().len() > CACHED_TRANSFERS {
                self.prefetch(programs);
            }
            match event {
                Event::Wire(event) => self.wire.handle(&mut self.run, event),
                Event::Launch(id) => self.launch(id),
                Event::Arrive(id) => {
                    let received = self.arrive(id);
                    self.complete(programs, received);
                }
                Event::Acknowledge(id) => {
                    let sent = self.acknowledge(id);
                    self.complete(programs, sent);
                }
                Event::Receive(id) => self.resume_receive(programs, id),
                Event::Advance(rank) => self.resume_advance(programs, rank),
                Event::Resume(rank) => self.resume(programs, rank),
            }
        }
        self.leave();
        self.outcome(programs).map(Ok)
    }

    /// The result, once every event has been handled.
    fn outcome(self, programs: &mut Programs<'_, impl Workload>) -> Result<Outcome, SimError> {
        let (run, Programs { workload, places }) = (self.run, programs);
        for (send, recv) in self.mismatches {
            workload.size_mismatch(send, recv);
        }
        for transfer in run.transfers.records() {
            if !transfer.is(POSTED | PIECE | MULTICAST | CARRIER) {
                workload.unreceived(transfer.send_token);
            }
        }
        run.failure.map_or(Ok(()), Err)?;
        all_finished(*workload, places.iter())?;
        let finish = self.processes.iter().map(|process| process.cpu.time);
        let outcome = Outcome::new(finish.collect(), self.messages)?;
        let (last, names) = (
            outcome.last_rank(),
            Parts::new(run.spec, &self.placement, self.wire.fabric()),
        );
        run.probe
            .ended(last as u32, self.processes[last].cpu, &names);
        Ok(outcome)
    }

    /// Tells the workload that a rank's operation is complete, if one is.
    #[inline(always)]
    fn complete(&mut self, programs: &mut Programs<'_, impl Workload>, done: Option<(u32, u32)>) {
        if let Some((rank, token)) = done
            && programs.complete(rank, token)
        {
            self.advance_soon(programs, rank);
        }
    }

    #[inline(never)]
    fn advance(&mut self, programs: &mut Programs<'_, impl Workload>, rank: u32) {
        let place = &mut programs.places[rank as usize];
        while programs.workload.is_open(place) {
            programs
                .workload
                .step(place, &mut Issuing { hosts: self, rank });
            // They were posted before the step's sends, and are taken in after them.
            if !self.waiting.is_empty() {
                let is_all = programs.workload.waits_for_one(place);
                for index in 0..self.waiting.len() {
                    if let Some(token) = self.expect(self.waiting[index], is_all) {
                        programs.workload.complete(place, token);
                    }
                }
                self.waiting.clear();
            }
            if self.run.transfers.records().len() + self.deferred > MAX_IN_FLIGHT {
                self.run.failure = Some(too_many_in_flight());
                return;
            }
        }
    }
}
