//! Turns calls into programs, and remembers the recent ones.

use std::sync::Arc;

use super::Error;
use super::call::{Call, Key};
use super::carrier::{Carrier, Shuttle};
use super::control::{AGREED, Channel, UNCHECKED};
use super::engine::{Engine, Slot};
use super::program::Program;
use super::team::Team;
use super::terms::Terms;
use crate::schedule::Tag;
use crate::transport::RawTransport;
use crate::{Collective, Problem, Registry, Schedule, ScheduleError, Spec};

/// The cache holds at most this many programs and, beside the newest, this much scratch.
pub const CACHED_CALLS: usize = 32;
const CACHED_SCRATCH: usize = 64 << 20;

pub(super) struct Cached {
    key: Key,
    pub(super) slot: Slot,
    /// Of its terms and its messages, if there are checks.
    pub(super) hash: u64,
    pub(super) digest: u64,
    /// See [`confirm`](super::confirm). Zero until the ranks have agreed on it.
    pub(super) stamp: u64,
    carrier: Option<Arc<Carrier>>,
}

pub(super) struct Planner {
    pub(super) team: Arc<Team>,
    registry: Registry,
    checks: bool,
    /// The most recently used comes first.
    cache: Vec<Cached>,
    /// How many plans the ranks have built together, with checks and without.
    plans: [u64; 2],
    /// The last that was given out, the same on all ranks.
    stamp: u64,
    pub(super) shuttle: Shuttle,
}

impl Planner {
    pub(super) fn new(team: Arc<Team>) -> Self {
        Self {
            team,
            stamp: 1,
            registry: Registry::builtin(),
            checks: true,
            cache: Vec::new(),
            plans: [0; 2],
            shuttle: Shuttle::default(),
        }
    }

    /// One with the same settings.
    pub(super) fn for_team(&self, team: Arc<Team>) -> Self {
        let (registry, checks) = (self.registry.clone(), self.checks);
        Self {
            registry,
            checks,
            ..Self::new(team)
        }
    }

    pub(super) fn set_registry<T: RawTransport>(
        &mut self,
        engine: &mut Engine<T>,
        registry: Registry,
    ) {
        self.registry = registry;
        self.evict(engine, 0);
    }

    pub(super) fn set_checks<T: RawTransport>(&mut self, engine: &mut Engine<T>, checks: bool) {
        if std::mem::replace(&mut self.checks, checks) != checks {
            self.evict(engine, 0);
        }
    }

    pub(super) fn evict<T: RawTransport>(&mut self, engine: &mut Engine<T>, kept: usize) {
        for cached in self.cache.drain(kept..) {
            engine.release(cached.slot);
            if let Some(carrier) = cached.carrier {
                carrier.release(engine);
            }
        }
    }

    /// Builds a program with no communication.
    pub(super) fn program(
        &self,
        transport: &impl RawTransport,
        call: &Call,
        element: usize,
    ) -> Result<Program, Error> {
        program(&self.registry, &self.team, transport, call, element)
    }

    #[inline]
    pub(super) fn checks(&self) -> bool {
        self.checks
    }

    /// The channel of a new plan. One that counts as agreed is never given out again, since ranks
    /// may start its two plans in different orders.
    pub(super) fn next_channel(&mut self) -> Channel {
        let pairs = self.team.tags.len() as u64 / u64::from(Tag::LIMIT) / 2 - 2;
        let kind = usize::from(!self.checks || self.plans[0] == pairs);
        self.plans[kind] += 1;
        self.team.channel([AGREED, UNCHECKED][kind])
            + 2 * (1 + (self.plans[kind] - 1) % pairs) as Channel
    }

    /// Notes that all ranks have just agreed on their [newest](Self::newest) calls.
    pub(super) fn stamp_newest(&mut self) -> Slot {
        self.stamp += 1;
        self.cache[0].stamp = self.stamp;
        self.cache[0].slot
    }

    /// Notes that all ranks are about to run their newest calls.
    pub(super) fn observe_newest(&mut self) {
        let Cached { stamp, carrier, .. } = &self.cache[0];
        self.shuttle.observe(*stamp, carrier.as_ref());
    }

    /// The call that was last [fetched](Self::fetch).
    #[inline]
    pub(super) fn newest(&self) -> &Cached {
        &self.cache[0]
    }

    /// Brings a call to the front of the cache.
    #[inline(always)]
    pub(super) fn fetch<T: RawTransport>(
        &mut self,
        engine: &mut Engine<T>,
        call: &Call,
        element: usize,
    ) -> Result<Slot, Error> {
        match self.cache.first() {
            Some(newest) if newest.key.matches(call, element) => Ok(newest.slot),
            _ => self.fetch_older(engine, call, element),
        }
    }

    #[inline(never)]
    fn fetch_older<T: RawTransport>(
        &mut self,
        engine: &mut Engine<T>,
        call: &Call,
        element: usize,
    ) -> Result<Slot, Error> {
        match (self.cache.iter()).position(|cached| cached.key.matches(call, element)) {
            Some(index) => self.cache[..=index].rotate_right(1),
            None => self.admit(engine, call, element)?,
        }
        Ok(self.cache[0].slot)
    }

    fn admit<T: RawTransport>(
        &mut self,
        engine: &mut Engine<T>,
        call: &Call,
        element: usize,
    ) -> Result<(), Error> {
        let mut scratch = 0;
        let fits = |cached: &&Cached| {
            scratch += engine.flight(cached.slot).program.scratch_len();
            scratch <= CACHED_SCRATCH
        };
        let kept = self
            .cache
            .iter()
            .take(CACHED_CALLS - 1)
            .take_while(fits)
            .count();
        self.evict(engine, kept);

        let program = self.program(engine.transport(), call, element)?;
        let terms = || {
            self.terms(
                CALL,
                engine.transport(),
                call,
                element,
                Some(&program.schedule),
            )
        };
        let (channel, mut hash, mut digest) = match self.checks {
            true => (AGREED, terms().hash(), program.digest()),
            false => (UNCHECKED, 0, 0),
        };
        let mut carrier = None;
        // An algorithm that the caller names is run on the caller's own blocks.
        let is_ours = call
            .algorithm
            .parse()
            .is_ok_and(|spec: Spec| spec.name() == "auto");
        let problem = program.schedule.problem();
        if self.checks
            && is_ours
            && let Some(counts) = Carrier::counts(problem)
            && let padded = Call::allgatherv(&counts).in_place(true)
            && let Ok(padded) = self.program(engine.transport(), &padded, 1)
        {
            // One agreement covers both. The factor keeps their mismatches from cancelling.
            (hash, digest) = (!hash, digest.wrapping_add(padded.digest().wrapping_mul(3)));
            let slot = engine.insert(padded, self.team.channel(AGREED));
            let made = carrier.insert(Carrier::new(slot, problem, self.team.rank));
            self.shuttle.make_room(made);
        }
        let (key, slot) = (
            Key::new(call, element),
            engine.insert(program, self.team.channel(channel)),
        );
        self.cache.insert(
            0,
            Cached {
                key,
                slot,
                hash,
                digest,
                stamp: 0,
                carrier,
            },
        );
        Ok(())
    }

    /// As much of a call as could be worked out, causes before their effects.
    pub(super) fn terms(
        &self,
        operation: &str,
        transport: &impl RawTransport,
        call: &Call,
        element: usize,
        schedule: Option<&Schedule>,
    ) -> Terms {
        let shape = call.shape;
        let mut terms = Terms::new(match shape.tells_lengths {
            true => "a call on blocks of unknown lengths",
            false => operation,
        });
        terms.add("the version of gatherkit", env!("CARGO_PKG_VERSION"));
        terms.add("the collective", shape.collective);
        terms.add("the root", format_args!("root {}", shape.root));
        // As in MPI, only the root of a gather need say so.
        let in_place = shape.in_place && shape.collective != Collective::Gather;
        terms.add("working in place", if in_place { "yes" } else { "no" });
        let tuning = self.registry.fingerprint();
        terms.add(
            "the tuning table",
            format_args!("fingerprint {tuning:016x}"),
        );
        let check = |spec| self.registry.check(shape.collective, &spec);
        match call.algorithm.parse().and_then(check) {
            Ok(spec) => terms.add("the algorithm", format_args!("`{spec}`")),
            Err(_) => terms.add("the algorithm", format_args!("`{}`", call.algorithm)),
        }
        if let Ok(problem) = call.problem(element, &self.team.layout, transport.capabilities()) {
            add_tables(&mut terms, &problem);
        }
        if let Some(schedule) = schedule {
            terms.add(
                "the algorithm chosen",
                format_args!("`{}`", schedule.spec()),
            );
        }
        terms
    }
}

pub(super) fn program(
    registry: &Registry,
    team: &Arc<Team>,
    transport: &impl RawTransport,
    call: &Call,
    element: usize,
) -> Result<Program, Error> {
    let problem = call.problem(element, &team.layout, transport.capabilities())?;
    let spec: Spec = call.algorithm.parse().map_err(ScheduleError::from)?;
    Program::new(registry.schedule(&problem, &spec)?, team)
}

pub(super) const CALL: &str = "a collective call";

fn add_tables(terms: &mut Terms, problem: &Problem) {
    terms.add(
        "the multicasts on offer",
        format_args!("{:?}", problem.capabilities()),
    );
    for rank in problem.all_ranks() {
        let (node, count) = (problem.layout().node_of(rank), problem.count(rank));
        terms.add(
            format_args!("the node of rank {rank}"),
            format_args!("node {node}"),
        );
        terms.add(
            format_args!("the count of rank {rank}"),
            format_args!("{count} bytes"),
        );
    }
    let layout = problem.layout();
    terms.add(
        "the levels inside a node",
        format_args!("{}", layout.levels()),
    );
    for level in 0..layout.levels() {
        for rank in problem.all_ranks() {
            terms.add(
                format_args!("the part of rank {rank} at level {level}"),
                format_args!("part {}", layout.part_of(level, rank)),
            );
        }
    }
    for rank in problem.all_ranks().filter(|&rank| problem.count(rank) > 0) {
        let offset = problem.displacement(rank);
        terms.add(
            format_args!("the displacement of rank {rank}"),
            format_args!("{offset} bytes"),
        );
    }
}
