//! The observer that records a run.

use std::cmp::Reverse;

use gatherkit::{Layout, Problem, Rank, Schedule};
use rustc_hash::FxHashMap;

use super::history::{History, Log};
use super::{
    ExplainOptions, Explanation, Interval, LevelTraffic, MessageTrace, ResourceUse, Unexpected,
};
use crate::engine::probe::{At, Mark, MessageId, Names, Probe, Resource};
use crate::goal::{Goal, RunError};
use crate::machine::noise::Detours;
use crate::{Activity, Machine, Outcome, ResourceKind, SimError, Time};

const BUSIEST: usize = 8;

#[derive(Clone, Copy, Default)]
struct Usage {
    busy: Time,
    waited: Time,
    messages: u64,
    bytes: u64,
}

impl Usage {
    fn add(&mut self, busy: Time, waited: Time, bytes: u64) {
        self.busy += busy;
        self.waited += waited;
        self.messages += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

#[derive(Clone, Copy, Default)]
struct InFlight {
    trace: MessageTrace,
    posted: Time,
    announced: Option<Time>,
}

/// The unexpected messages of one rank: when each came, when it was posted, and its bytes.
type Waits = Vec<(Time, Time, u64)>;

struct Tracer<'a> {
    log: Option<&'a Log>,
    /// Of the work that has yet to be reported.
    interruptions: Vec<[Time; 2]>,
    layout: Layout,
    chosen: Vec<bool>,
    cpus: Vec<Usage>,
    resources: FxHashMap<Resource, Usage>,
    inside_nodes: Usage,
    in_flight: Vec<InFlight>,
    waits: Vec<Waits>,
    timeline: Vec<Interval>,
    messages: Vec<MessageTrace>,
    truncated: bool,
    /// These three are known at the end.
    critical: History<'a>,
    busiest: Vec<ResourceUse>,
    levels: Vec<LevelTraffic>,
}

impl<'a> Tracer<'a> {
    fn new(layout: &Layout, ranks: &[Rank], log: Option<&'a Log>) -> Result<Self, SimError> {
        let count = layout.ranks();
        let mut chosen = vec![false; count];
        for rank in ranks {
            let last = count - 1;
            let absent = || SimError::Unsupported(format!("rank {rank} is past the last, {last}"));
            *chosen.get_mut(rank.index()).ok_or_else(absent)? = true;
        }
        Ok(Self {
            log,
            interruptions: Vec::new(),
            layout: layout.clone(),
            chosen,
            cpus: vec![Usage::default(); count],
            resources: FxHashMap::default(),
            inside_nodes: Usage::default(),
            in_flight: Vec::new(),
            waits: vec![Vec::new(); count],
            timeline: Vec::new(),
            messages: Vec::new(),
            truncated: false,
            critical: History::default(),
            busiest: Vec::new(),
            levels: Vec::new(),
        })
    }

    fn message(&mut self, id: MessageId) -> &mut InFlight {
        if self.in_flight.len() <= id as usize {
            self.in_flight.resize(id as usize + 1, InFlight::default());
        }
        &mut self.in_flight[id as usize]
    }

    fn unexpected(&self) -> Unexpected {
        let peaks = (0..).zip(&self.waits).map(|(rank, waits)| {
            let came = waits.iter().map(|&(time, _, bytes)| (time, true, bytes));
            let went = waits.iter().map(|&(_, time, bytes)| (time, false, bytes));
            let mut changes: Vec<_> = came.chain(went).collect();
            changes.sort_unstable();
            let (mut messages, mut bytes, mut peak) = (0, 0, (0, 0));
            for (_, comes, size) in changes {
                (messages, bytes) = match comes {
                    true => (messages + 1, bytes + size),
                    false => (messages - 1, bytes - size),
                };
                peak = (peak.0.max(messages), peak.1.max(bytes));
            }
            Unexpected {
                rank: Rank::new(rank),
                messages: peak.0,
                bytes: peak.1,
            }
        });
        let worst = peaks.min_by_key(|peak| Reverse((peak.messages, peak.bytes)));
        worst.unwrap_or_default()
    }
}

fn keep<T>(list: &mut Vec<T>, item: T, truncated: &mut bool) {
    if list.len() < Explanation::MAX_EVENTS {
        list.push(item);
    } else {
        *truncated = true;
    }
}

impl<'a> Probe for Tracer<'a> {
    type Mark = History<'a>;

    fn origin(&self, rank: u32) -> History<'a> {
        History::new(rank, self.log)
    }

    fn interrupted(&mut self, span: [Time; 2]) {
        self.interruptions.push(span);
    }

    fn worked(&mut self, rank: u32, what: Activity, span: [Time; 2], peer: Option<u32>, n: u64) {
        let mut busy = Time::ZERO;
        let mut record = |activity, start, end, peer: Option<u32>, bytes| {
            if activity != Activity::Noise {
                busy += end - start;
            }
            if self.chosen[rank as usize] && end > start {
                let (rank, peer) = (Rank::new(rank), peer.map(Rank::new));
                let interval = Interval {
                    rank,
                    activity,
                    start,
                    end,
                    peer,
                    bytes,
                };
                keep(&mut self.timeline, interval, &mut self.truncated);
            }
        };
        let [mut start, end] = span;
        for [from, to] in self.interruptions.drain(..) {
            record(what, start, from, peer, n);
            record(Activity::Noise, from, to, None, 0);
            start = to;
        }
        record(what, start, end, peer, n);
        self.cpus[rank as usize].add(busy, Time::ZERO, n);
    }

    fn used(&mut self, resource: Resource, busy: Time, waited: Time, bytes: u64) {
        let usage = self.resources.entry(resource).or_default();
        usage.add(busy, waited, bytes);
    }

    fn sent(&mut self, id: MessageId, from: u32, to: u32, bytes: u64, time: Time) {
        self.message(id).trace = MessageTrace {
            from: Rank::new(from),
            to: Rank::new(to),
            bytes,
            sent: time,
            arrived: time,
        };
    }

    fn announced(&mut self, id: MessageId, time: Time) {
        self.message(id).announced = Some(time);
    }

    fn posted(&mut self, id: MessageId, time: Time) {
        self.message(id).posted = time;
    }

    fn arrived(&mut self, id: MessageId, time: Time) {
        self.message(id).trace.arrived = time;
    }

    fn received(&mut self, id: MessageId) {
        let message = std::mem::take(self.message(id));
        let trace = message.trace;
        let (seen, buffered) = match message.announced {
            Some(time) => (time, 0),
            None => (trace.arrived, trace.bytes),
        };
        if seen < message.posted {
            self.waits[trace.to.index()].push((seen, message.posted, buffered));
        }
        if self.layout.node_index(trace.from) == self.layout.node_index(trace.to) {
            self.inside_nodes.add(Time::ZERO, Time::ZERO, trace.bytes);
        }
        if self.chosen[trace.from.index()] || self.chosen[trace.to.index()] {
            keep(&mut self.messages, trace, &mut self.truncated);
        }
    }

    fn ended(&mut self, rank: u32, end: At<History<'a>>, names: &impl Names) {
        self.critical = end.mark;
        self.critical.visit(rank);
        (self.busiest, self.levels) = (busiest(self, names), levels(self, names));
        // The gap after a NIC's last message can outlast the run.
        for nic in self
            .busiest
            .iter_mut()
            .filter(|r| r.kind == ResourceKind::Nic)
        {
            nic.busy = nic.busy.min(end.time);
        }
        self.busiest.sort_by_key(|resource| Reverse(resource.busy));
    }
}

impl Machine {
    /// Times a schedule, and records where the time went. It is several times slower than
    /// [`simulate`](Self::simulate).
    ///
    /// ```
    /// use gatherkit::{Collective, Layout, Problem, Registry};
    /// use gatherkit_sim::{ExplainOptions, Machine, Time};
    ///
    /// let problem = Problem::builder(Collective::Allgather, Layout::block(4, 4)?).bytes(8).build()?;
    /// let schedule = Registry::builtin().schedule(&problem, &"ring".parse()?)?;
    /// let why = Machine::load("qsnet2")?.explain(&schedule, &ExplainOptions::default())?;
    /// let total: Time = why.critical_path().iter().map(|(_, time)| *time).sum();
    /// assert_eq!(total, why.outcome().latency());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn explain(
        &self,
        schedule: &Schedule,
        options: &ExplainOptions,
    ) -> Result<Explanation, SimError> {
        self.explain_run(schedule.problem(), options, &|detours, tracer| {
            self.observe(&mut self.cursors(schedule), detours, tracer)
        })
    }

    /// The same for a GOAL file. `problem` gives its layout, and the bound to hold it against.
    pub fn explain_goal(
        &self,
        goal: &Goal,
        problem: &Problem,
        options: &ExplainOptions,
    ) -> Result<Explanation, RunError> {
        self.explain_run(problem, options, &|detours, tracer| {
            let run = goal.observe(self, problem.layout(), detours, tracer);
            run.map(|run| run.outcome().clone())
        })
    }

    fn explain_run<E: From<SimError>>(
        &self,
        problem: &Problem,
        options: &ExplainOptions,
        run: &impl Fn(Detours<'_>, &mut Tracer<'_>) -> Result<Outcome, E>,
    ) -> Result<Explanation, E> {
        let log = Log::default();
        let final_run = !options.ranks.is_empty();
        let mut tracer = Tracer::new(problem.layout(), &options.ranks, final_run.then_some(&log))?;
        let detours = Detours::new(&options.noise, options.seed);
        let outcome = run(detours, &mut tracer)?;
        let critical_ranks = tracer.critical.ranks();
        if !final_run {
            drop(tracer);
            return self.explain_run(problem, &options.clone().with_ranks(critical_ranks), run);
        }

        tracer.timeline.sort_by_key(|i| (i.rank, i.start));
        tracer.messages.sort_by_key(|m| (m.sent, m.from, m.to));
        let chosen = problem.all_ranks().filter(|r| tracer.chosen[r.index()]);
        Ok(Explanation {
            outcome,
            bound: self.reasoned_bound(problem),
            critical_path: tracer.critical.causes(),
            critical_segments: tracer.critical.segments(),
            ranks: chosen.collect(),
            critical_ranks,
            unexpected: tracer.unexpected(),
            resources: tracer.busiest,
            levels: tracer.levels,
            timeline: tracer.timeline,
            messages: tracer.messages,
            truncated: tracer.truncated,
        })
    }
}

fn kind(resource: Resource) -> ResourceKind {
    match resource {
        Resource::Memory(_) => ResourceKind::Memory,
        Resource::Bus(..) => ResourceKind::Bus,
        Resource::Nic(..) => ResourceKind::Nic,
        Resource::NodeLink(..) | Resource::Link(_) | Resource::Inner(..) => ResourceKind::Link,
    }
}

fn busiest(tracer: &Tracer<'_>, names: &impl Names) -> Vec<ResourceUse> {
    let report = |name, kind, usage: &Usage| ResourceUse {
        name,
        kind,
        busy: usage.busy,
        waited: usage.waited,
        bytes: usage.bytes,
    };
    let mut cpus: Vec<_> = tracer.cpus.iter().enumerate().collect();
    cpus.sort_by_key(|(_, usage)| Reverse(usage.busy));
    let mut busiest: Vec<_> = (cpus.iter().take(BUSIEST))
        .map(|(rank, usage)| report(format!("CPU of rank {rank}"), ResourceKind::Cpu, usage))
        .collect();

    let mut others: Vec<_> = tracer.resources.iter().collect();
    others.sort_by_key(|&(resource, usage)| (Reverse(usage.busy), *resource));
    for &wanted in ResourceKind::ALL {
        let of_kind = others.iter().filter(|entry| kind(*entry.0) == wanted);
        let named = of_kind.map(|&(&r, usage)| report(names.name(r), wanted, usage));
        busiest.extend(named.take(BUSIEST));
    }
    busiest.retain(|resource| resource.busy > Time::ZERO);
    busiest
}

fn levels(tracer: &Tracer<'_>, names: &impl Names) -> Vec<LevelTraffic> {
    let mut levels: Vec<LevelTraffic> = Vec::new();
    let mut count = |name: &str, usage: &Usage| {
        if levels.iter().all(|level| level.name != name) {
            levels.push(LevelTraffic {
                name: name.to_owned(),
                messages: 0,
                bytes: 0,
            });
        }
        for level in levels.iter_mut().filter(|level| level.name == name) {
            level.messages += usage.messages;
            level.bytes = level.bytes.saturating_add(usage.bytes);
        }
    };
    count("inside nodes", &tracer.inside_nodes);
    // Naming the levels first fixes their order.
    for level in names.levels() {
        count(level, &Usage::default());
    }
    for (&resource, usage) in &tracer.resources {
        names.level(resource).inspect(|level| count(level, usage));
    }
    levels
}
