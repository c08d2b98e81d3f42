//! A table of timings together with what was run to get it.

use std::collections::BTreeMap;

use gatherkit::bench::Bench;
use gatherkit::{Layout, Node, Problem, ProblemBuilder, ProblemError, Registry, Schedule, Spec};

use super::probe::Probe;
use super::regimes::scatter;
use super::timings::{Pattern, Point, Statistic, Timings, by_size};
use super::{Scope, Setup};
use crate::Machine;
use crate::machine::typical::Software;

/// More sizes than this add time to a fit, and no knowledge.
pub(super) const MAX_SIZES: usize = 96;

#[derive(Clone, Debug)]
pub(super) struct Curve {
    pub(super) source: String,
    pub(super) name: String,
    pub(super) pattern: Pattern,
    pub(super) statistic: Statistic,
    pub(super) ranks: usize,
    pub(super) nodes: usize,
    pub(super) points: Vec<Point>,
    /// One for each point.
    pub(super) probes: Vec<Probe>,
    /// The algorithm as it was asked for at each size of a collective.
    asked: Vec<Spec>,
}

impl Curve {
    /// Fails with the reason why the table cannot serve. `remarks` gets what had to be assumed.
    pub(super) fn new(
        source: &str,
        table: Timings,
        setup: &Setup,
        registry: &Registry,
        remarks: &mut Vec<String>,
    ) -> Result<Self, String> {
        let (Some(pattern), None) = (table.pattern, &table.refusal) else {
            return Err(table.refusal.unwrap_or_default());
        };
        let points = thinned(by_size(table.points.iter().copied()));
        if points.is_empty() {
            return Err("it has no row with a time".to_owned());
        }
        let ranks = match pattern {
            Pattern::PingPong | Pattern::Stream => 2,
            _ => table.ranks.or(setup.ranks).unwrap_or_else(|| {
                remarks.push(
                    "does not state its ranks, and is taken to have had 2; give --ranks".to_owned(),
                );
                2
            }),
        };
        if !(2..=Layout::MAX_RANKS).contains(&ranks) {
            return Err(format!(
                "it needs 2 to {} ranks, not {ranks}",
                Layout::MAX_RANKS
            ));
        }
        let layout = layout(&table, ranks, setup).map_err(|error| error.to_string())?;
        let nodes = layout.nodes().len();
        if nodes == 1
            && table.nodes.is_none()
            && table.layout.is_none()
            && setup.scope == Scope::BetweenNodes
        {
            remarks.push(
                "ran on too few of the job's ranks to leave a node, and is fitted as inside one"
                    .to_owned(),
            );
        }
        let mut asked = Vec::new();
        let probe = |point: &Point| {
            let Pattern::Collective(collective) = pattern else {
                return Ok(Probe::Pairwise(pattern, layout.clone(), point.bytes));
            };
            let named = table.ran.get(&point.bytes).or(table.algorithm.as_ref());
            let ours = named.filter(|name| !name.starts_with(Bench::NATIVE));
            let spec = ours.map(|name| name.parse::<Spec>()).transpose();
            let spec = spec.map_err(|error| error.to_string())?;
            let mut spec = spec.unwrap_or_else(|| setup.algorithm.clone());
            let problem = Problem::builder(collective, layout.clone());
            if table.is_v {
                // Selectors know a `v` call by its counts, so they choose for one with a byte moved.
                let mut counts = vec![point.bytes; ranks];
                (counts[0], counts[1]) = (point.bytes + 1, point.bytes - 1);
                spec = plan(problem.clone().counts(counts), &spec, registry)?
                    .spec()
                    .clone();
            }
            let schedule = plan(problem.bytes(point.bytes), &spec, registry)?;
            asked.push(spec);
            Ok(Probe::Collective(schedule.into()))
        };
        Ok(Self {
            source: source.to_owned(),
            probes: points.iter().map(probe).collect::<Result<_, String>>()?,
            name: table.name,
            pattern,
            statistic: match table.calls {
                1 => table.statistic,
                calls => Statistic::EachOf(calls),
            },
            ranks,
            nodes,
            points,
            asked,
        })
    }

    /// Plans its collectives with the levels and the capabilities of `machine`.
    pub(super) fn plan_for(&mut self, machine: &Machine, registry: &Registry) {
        let Some(first) = self.probes[0].schedule().map(Schedule::problem) else {
            return;
        };
        let layout = machine.arrange(first.layout().clone());
        let capabilities = machine.capabilities(&layout);
        let problem = Problem::builder(first.collective(), layout).capabilities(capabilities);
        for ((probe, point), spec) in self.probes.iter_mut().zip(&self.points).zip(&self.asked) {
            if let Ok(schedule) = plan(problem.clone().bytes(point.bytes), spec, registry) {
                *probe = Probe::Collective(schedule.into());
            }
        }
    }

    /// Drops every other size, and keeps both ends.
    pub(super) fn halve(&mut self) {
        fn halve<T>(all: &mut Vec<T>) {
            let (last, mut indices) = (all.len().saturating_sub(1), 0..);
            all.retain(|_| {
                indices
                    .next()
                    .is_some_and(|it| it == last || it % 2 == 0 && it + 1 < last)
            });
        }
        halve(&mut self.points);
        halve(&mut self.probes);
        halve(&mut self.asked);
    }

    pub(super) fn layout(&self) -> &Layout {
        match &self.probes[0] {
            Probe::Pairwise(_, layout, _) => layout,
            Probe::Collective(schedule) => schedule.problem().layout(),
        }
    }

    /// Whether it asked for this algorithm or selector.
    pub(super) fn names(&self, algorithm: &str) -> bool {
        self.asked.iter().any(|spec| spec.name() == algorithm)
    }

    pub(super) fn software(&self) -> Software {
        if self.names("nccl") {
            Software::Nccl
        } else {
            Software::Mpi
        }
    }

    pub(super) fn scope(&self) -> Scope {
        if self.nodes == 1 {
            Scope::InsideNode
        } else {
            Scope::BetweenNodes
        }
    }

    /// Whether each of its messages is one block, which shows the protocols as a ping-pong does.
    pub(super) fn is_ring(&self) -> bool {
        let is_ring =
            |it: &Probe| matches!(it, Probe::Collective(it) if it.spec().name() == "ring");
        self.probes.iter().all(is_ring)
    }

    pub(super) fn messages(&self) -> u64 {
        self.probes
            .iter()
            .map(Probe::messages)
            .fold(0, u64::saturating_add)
    }

    /// The relative error expected at each point: the curve's own noise, and more for the
    /// benchmarks that the model follows less closely.
    pub(super) fn scales(&self) -> impl Iterator<Item = f64> {
        let modelling = match self.pattern {
            Pattern::PingPong => 0.0,
            Pattern::Stream => 0.02,
            Pattern::Sendrecv => 0.05,
            Pattern::Collective(_) => 0.1,
        };
        let scale = scatter(&self.points).hypot(modelling);
        self.points
            .iter()
            .map(move |point| scale.hypot(point.rounding))
    }
}

fn plan(problem: ProblemBuilder, spec: &Spec, registry: &Registry) -> Result<Schedule, String> {
    let problem = problem.build().map_err(|error| error.to_string())?;
    registry
        .schedule(&problem, spec)
        .map_err(|error| error.to_string())
}

/// Where the table's ranks were. A job fills one node after another.
fn layout(table: &Timings, ranks: usize, setup: &Setup) -> Result<Layout, ProblemError> {
    if let Some(layout) = &table.layout {
        return Ok(layout.clone());
    }
    let per_node = setup.ranks_per_node.max(1);
    let nodes = match (table.nodes, setup.scope) {
        (Some(nodes), _) => nodes.clamp(1, ranks),
        (None, Scope::InsideNode) => 1,
        // IMB runs on some of the job's ranks, or on all in another order.
        (None, _) if table.idle || table.members.len() == ranks => {
            let member = |rank: usize| {
                table
                    .members
                    .get(rank)
                    .filter(|_| table.members.len() == ranks)
                    .copied()
            };
            let mut seen = BTreeMap::new();
            return Layout::from_nodes((0..ranks).map(|rank| {
                let (node, known) = (member(rank).unwrap_or(rank) / per_node, seen.len());
                Node::new(*seen.entry(node).or_insert(known) as u32)
            }));
        }
        (None, _) => ranks.div_ceil(per_node).max(2),
    };
    Layout::from_nodes((0..ranks).map(|rank| Node::new((rank * nodes / ranks) as u32)))
}

/// At most [`MAX_SIZES`] of the points, evenly chosen, with both ends.
pub(super) fn thinned(points: Vec<Point>) -> Vec<Point> {
    if points.len() <= MAX_SIZES {
        return points;
    }
    (0..MAX_SIZES)
        .map(|i| points[i * (points.len() - 1) / (MAX_SIZES - 1)])
        .collect()
}
