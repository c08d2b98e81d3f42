//! Branch and bound over one problem's candidates.

use gatherkit::figures::percentile;
use gatherkit::schedule::Op;
use gatherkit::{Problem, Schedule, ScheduleError, Spec};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::neighbours::neighbours;
use crate::{Noise, SimError, Sweep, SweepError, Time};

/// An algorithm whose defaults take more than this many times the best is not refined.
const SLACK: u64 = 3;
/// Candidates simulated at once against one deadline. It is fixed, and not the number of
/// threads, so that the result does not depend on them.
const BATCH: usize = 4;
/// Passes over an algorithm's parameters. Nearly all settle in two.
const PASSES: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) latency: Time,
    pub(super) messages: u64,
}

#[derive(Clone, Copy)]
enum Verdict {
    Finished(Run),
    SlowerThan(Time),
    /// It does not apply, or passes a limit.
    Unfit,
    /// It has this many messages, too many for the present pass or for what is left of the budget.
    Deferred(u64),
}

struct Candidate {
    spec: Spec,
    schedule: Schedule,
    /// Roughly how many all its runs take.
    messages: u64,
}

impl Candidate {
    /// Simulates its runs up to `deadline`, and says how many messages that took. The median
    /// stands for them, and does not depend on how late the runs beyond it are.
    fn judge(&self, sweep: &Sweep, deadline: Time) -> Result<(Verdict, u64), SweepError> {
        let quiet = Noise::default();
        let (noise, seeds) = sweep.draws().unwrap_or((&quiet, vec![0]));
        let endings = seeds.par_iter().map(|&seed| {
            let ending = sweep
                .machine
                .simulate_within(&self.schedule, (noise, seed), deadline);
            Ok(ending?.map(|outcome| Run {
                latency: outcome.latency(),
                messages: outcome.messages(),
            }))
        });
        let endings: Result<Vec<_>, _> = endings.collect();
        let mut endings = match endings {
            Err(SimError::PastLimit(_) | SimError::Overflow) => return Ok((Verdict::Unfit, 0)),
            endings => endings.map_err(|cause| SweepError::simulating(&self.schedule, cause))?,
        };
        endings.sort_by_key(|ending| ending.map_or(Time::MAX, |run| run.latency));
        if let Ok(median) = percentile(&endings, 50) {
            return Ok((Verdict::Finished(median), self.messages));
        }
        // A multicast is sent once and costs a message for each receiver, so the cost goes by the
        // share of the sends that were made.
        let is_send = |op: &&Op| matches!(op, Op::Send { .. } | Op::Multicast { .. });
        let sends = self
            .schedule
            .estimate(|_, ops| ops.iter().filter(is_send).count() as f64);
        let share = |ending: &Result<Run, u64>| match ending {
            Ok(_) => 1.0,
            Err(sent) => (*sent as f64 / sends).min(1.0),
        };
        let share = endings.iter().map(share).sum::<f64>() / endings.len() as f64;
        Ok((
            Verdict::SlowerThan(deadline),
            (share * self.messages as f64) as u64,
        ))
    }
}

pub(super) struct Search<'a> {
    sweep: &'a Sweep,
    problem: &'a Problem,
    bound: Time,
    /// Messages that may still be simulated.
    budget: u64,
    /// Whether a candidate was left out for want of budget.
    spent: bool,
    /// The most messages that a candidate of the present pass may have.
    cap: u64,
    verdicts: FxHashMap<Spec, Verdict>,
    best: Option<(Spec, Run)>,
}

impl<'a> Search<'a> {
    pub(super) fn new(sweep: &'a Sweep, problem: &'a Problem, budget: u64) -> Self {
        let bound = sweep.machine.bound(problem);
        Self {
            sweep,
            problem,
            bound,
            budget,
            spent: false,
            cap: u64::MAX,
            verdicts: FxHashMap::default(),
            best: None,
        }
    }

    pub(super) fn best(&self) -> Option<(Spec, Run)> {
        self.best.clone()
    }

    /// Candidates simulated, how many of them were cut short, and whether the budget ran out.
    pub(super) fn effort(&self) -> (usize, usize, bool) {
        let count = |test: fn(&Verdict) -> bool| {
            self.verdicts
                .values()
                .filter(|verdict| test(verdict))
                .count()
        };
        let pruned = count(|verdict| matches!(verdict, Verdict::SlowerThan(_)));
        (
            pruned + count(|verdict| matches!(verdict, Verdict::Finished(_))),
            pruned,
            self.spent,
        )
    }

    /// Tries exactly these.
    pub(super) fn among(&mut self, specs: &[Spec]) -> Result<(), SweepError> {
        self.budget = u64::MAX;
        specs.iter().try_for_each(|spec| {
            self.fastest(std::slice::from_ref(spec), self.to_beat(1))
                .map(drop)
        })
    }

    /// Refines each start, keeping the parameters that its second spec sets.
    pub(super) fn from(&mut self, starts: &[(Spec, Spec)]) -> Result<(), SweepError> {
        // What has been timed already competes, however little of the budget there is.
        for (start, _) in starts {
            self.enter(start);
        }
        // Cheap candidates go first: a few with p² messages could use up the whole budget, and
        // a good time to beat cuts them short.
        for cap in [self.budget / 50, self.budget / 8, u64::MAX] {
            self.cap = cap;
            for batch in starts.chunks(BATCH) {
                let specs: Vec<Spec> = batch.iter().map(|(start, _)| start.clone()).collect();
                self.fastest(&specs, self.to_beat(SLACK))?;
            }
            let timed = starts
                .iter()
                .filter_map(|(start, kept)| Some((self.finished(start)?.latency, start, kept)));
            let mut timed: Vec<_> = timed.collect();
            timed.sort_by_key(|&(latency, ..)| latency);
            for (latency, start, kept) in timed {
                if latency <= self.to_beat(SLACK) {
                    self.descend(start.clone(), latency, kept)?;
                }
            }
        }
        Ok(())
    }

    /// The whole latency of each of `names`, which is not charged to the budget.
    pub(super) fn time_in_full<const N: usize>(
        &mut self,
        names: [&str; N],
    ) -> Result<[Option<Time>; N], SweepError> {
        let specs = names.map(|name| {
            let schedule = self.sweep.registry.schedule(self.problem, &Spec::new(name));
            schedule.ok().map(|schedule| schedule.spec().clone())
        });
        let mut batch: Vec<Candidate> = Vec::new();
        for spec in specs.iter().flatten() {
            if batch.iter().all(|other| other.spec != *spec) {
                batch.extend(self.plan(spec)?);
            }
        }
        self.judge_all(&batch, Time::MAX)?;
        Ok(specs.map(|spec| Some(self.finished(&spec?)?.latency)))
    }

    fn descend(
        &mut self,
        mut spec: Spec,
        mut latency: Time,
        kept: &Spec,
    ) -> Result<(), SweepError> {
        for _ in 0..PASSES {
            let before = latency;
            // A new stage brings keys of its own, which come right after its name.
            for position in 0.. {
                let Some((key, _)) = spec.params().nth(position) else {
                    break;
                };
                let holds =
                    |(set, _): (&str, &str)| set == key || set.starts_with(&format!("{key}."));
                if kept.params().any(holds) {
                    continue;
                }
                let others = neighbours(&self.sweep.registry, self.problem, &spec, key);
                if let Some(better) = self.fastest(&others, latency)? {
                    (spec, latency) = better;
                }
            }
            if latency == before {
                break;
            }
        }
        Ok(())
    }

    /// The fastest of `specs`, with all its parameters, if it takes less than `deadline`.
    fn fastest(
        &mut self,
        specs: &[Spec],
        mut deadline: Time,
    ) -> Result<Option<(Spec, Time)>, SweepError> {
        let (registry, collective) = (&self.sweep.registry, self.problem.collective());
        let specs: Vec<Spec> = specs
            .iter()
            .filter_map(|spec| registry.check(collective, spec).ok())
            .collect();
        let (mut fastest, mut rest) = (None, &specs[..]);
        while !rest.is_empty() && !self.is_over() {
            let (batch, seen) = self.next_batch(rest, deadline)?;
            let cost = self.judge_all(&batch, deadline)?;
            self.budget = self.budget.saturating_sub(cost);
            for spec in &rest[..seen] {
                if let Some(run) = self.finished(spec).filter(|run| run.latency < deadline) {
                    (deadline, fastest) = (run.latency, Some((spec.clone(), run.latency)));
                    self.enter(spec);
                }
            }
            rest = &rest[seen..];
        }
        Ok(fastest)
    }

    /// The first of `specs` that need simulating and that the budget could pay for in full, and
    /// how many of `specs` that settles.
    fn next_batch(
        &mut self,
        specs: &[Spec],
        deadline: Time,
    ) -> Result<(Vec<Candidate>, usize), SweepError> {
        let (mut batch, mut left) = (Vec::<Candidate>::new(), self.budget);
        for (index, spec) in specs.iter().enumerate() {
            if batch.len() == BATCH {
                return Ok((batch, index));
            }
            if !self.is_open(spec, deadline) || batch.iter().any(|other| other.spec == *spec) {
                continue;
            }
            let Some(candidate) = self.plan(spec)? else {
                continue;
            };
            let messages = candidate.messages;
            // A search must end with an answer, whatever that costs.
            let is_needed = self.best.is_none() && batch.is_empty();
            if messages <= self.cap && (messages <= left || is_needed) {
                left = left.saturating_sub(messages);
                batch.push(candidate);
            } else if messages <= self.cap && !batch.is_empty() {
                // Those before it may be cut short, and leave enough.
                return Ok((batch, index));
            } else {
                self.spent |= messages <= self.cap;
                let deferred = Verdict::Deferred(messages);
                self.verdicts.entry(spec.clone()).or_insert(deferred);
            }
        }
        Ok((batch, specs.len()))
    }

    fn plan(&mut self, spec: &Spec) -> Result<Option<Candidate>, SweepError> {
        match self.sweep.plan(self.problem, spec) {
            Ok((schedule, messages)) => Ok(Some(Candidate {
                spec: spec.clone(),
                schedule,
                messages,
            })),
            Err(
                SweepError::TooManyMessages { .. }
                | SweepError::Schedule(ScheduleError::NotApplicable { .. }),
            ) => {
                self.verdicts.insert(spec.clone(), Verdict::Unfit);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Simulates `batch` up to `deadline`, and says how many messages that took.
    fn judge_all(&mut self, batch: &[Candidate], deadline: Time) -> Result<u64, SweepError> {
        let each = batch.par_iter().with_max_len(1);
        let judged = each.map(|candidate| candidate.judge(self.sweep, deadline));
        let judged: Vec<_> = judged.collect::<Result<_, _>>()?;
        let mut total = 0_u64;
        for (candidate, (verdict, cost)) in batch.iter().zip(judged) {
            self.verdicts.insert(candidate.spec.clone(), verdict);
            total = total.saturating_add(cost);
        }
        Ok(total)
    }

    fn is_open(&self, spec: &Spec, deadline: Time) -> bool {
        match self.verdicts.get(spec) {
            None => true,
            Some(&Verdict::SlowerThan(passed)) => passed < deadline,
            Some(&Verdict::Deferred(messages)) => messages <= self.cap,
            Some(Verdict::Finished(_) | Verdict::Unfit) => false,
        }
    }

    fn finished(&self, spec: &Spec) -> Option<Run> {
        match self.verdicts.get(spec) {
            Some(&Verdict::Finished(run)) => Some(run),
            _ => None,
        }
    }

    /// Makes `spec` the best, if it has finished and is.
    fn enter(&mut self, spec: &Spec) {
        if let Some(run) = self
            .finished(spec)
            .filter(|run| run.latency < self.to_beat(1))
        {
            self.best = Some((spec.clone(), run));
        }
    }

    fn to_beat(&self, slack: u64) -> Time {
        self.best
            .as_ref()
            .map_or(Time::MAX, |(_, run)| run.latency * slack)
    }

    fn is_over(&self) -> bool {
        self.best.is_some() && self.to_beat(1) <= self.bound + self.bound / 100
    }
}

#[cfg(test)]
mod tests {
    use gatherkit::{Collective, Layout, Registry};

    use super::*;
    use crate::Machine;
    use crate::tune::Tuner;

    #[test]
    fn a_search_keeps_within_its_budget() {
        let sweep = Sweep::new(Machine::load("qsnet2").unwrap(), Registry::builtin());
        let problem = Problem::builder(Collective::Allgather, Layout::block(16, 4).unwrap());
        let problem = problem.bytes(4096).build().unwrap();
        let starts = Tuner::new(sweep.clone()).starts(&problem).unwrap();
        for budget in [3000, 10_000, 30_000] {
            let mut search = Search::new(&sweep, &problem, budget);
            search.from(&starts).unwrap();
            let finished = search
                .verdicts
                .keys()
                .filter(|spec| search.finished(spec).is_some());
            let used: u64 = finished
                .map(|spec| sweep.check(&problem, spec).unwrap())
                .sum();
            assert!(
                search.spent && 0 < used && used <= budget,
                "{used} of {budget}"
            );
        }
    }
}
