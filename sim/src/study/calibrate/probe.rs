//! The benchmarks themselves, run on the simulator.

use std::num::NonZeroU32;
use std::sync::Arc;

use gatherkit::schedule::Status;
use gatherkit::{Layout, Rank, Schedule};

use super::timings::{Pattern, Statistic};
use crate::engine::workload::{Host, Workload};
use crate::study::validate::as_measured;
use crate::{Machine, Noise, SimError};

/// The messages that osu_bw has in flight by default.
const WINDOW: usize = 64;
const MESSAGES_IN_A_LOOP: u64 = 20_000;

/// One size of one benchmark.
#[derive(Clone, Debug)]
pub(super) enum Probe {
    Pairwise(Pattern, Layout, u64),
    Collective(Arc<Schedule>),
}

impl Probe {
    pub(super) fn messages(&self) -> u64 {
        match self {
            Self::Pairwise(pattern, layout, _) => {
                (timed_messages(*pattern) * layout.ranks()) as u64
            }
            Self::Collective(schedule) => schedule.estimated_messages(),
        }
    }

    pub(super) fn schedule(&self) -> Option<&Schedule> {
        match self {
            Self::Pairwise(..) => None,
            Self::Collective(schedule) => Some(schedule),
        }
    }

    /// The time that the benchmark would print, in microseconds.
    pub(super) fn run(&self, machine: &Machine, statistic: Statistic) -> Result<f64, SimError> {
        let (outcome, count) = match self {
            Self::Collective(schedule) if statistic == Statistic::SlowestRank => {
                return as_measured(machine, schedule, self.messages());
            }
            Self::Collective(schedule) => {
                let calls = match statistic {
                    // Calls overlap by a few messages, which a call of very many does not notice.
                    Statistic::EachOf(calls) => {
                        u64::from(calls).min(MESSAGES_IN_A_LOOP / self.messages().max(1))
                    }
                    _ => 1,
                };
                let calls = NonZeroU32::new(calls as u32).unwrap_or(NonZeroU32::MIN);
                let outcome = machine.simulate_repeated(schedule, calls, &Noise::default(), 0)?;
                (outcome, calls.get() as usize)
            }
            Self::Pairwise(pattern, layout, bytes) => {
                let mut benchmark = Benchmark {
                    pattern: *pattern,
                    layout,
                    bytes: *bytes,
                };
                let outcome = machine.run_workload(&mut benchmark, &Noise::default(), 0)?;
                (outcome, timed_messages(*pattern))
            }
        };
        let finishes = outcome.finish_times();
        let us = match (self, statistic) {
            (Self::Collective(_), Statistic::MeanRank) => {
                finishes.iter().map(|time| time.as_us()).sum::<f64>() / finishes.len() as f64
            }
            _ => outcome.latency().as_us(),
        };
        Ok(us / count as f64)
    }
}

/// Enough steps for the time of one to have settled.
fn steps(pattern: Pattern) -> usize {
    if pattern == Pattern::Stream { 4 } else { 8 }
}

/// What the benchmark divides its time by.
fn timed_messages(pattern: Pattern) -> usize {
    match pattern {
        Pattern::Stream => steps(pattern) / 2 * WINDOW,
        _ => steps(pattern),
    }
}

/// Each rank waits for all of one step's messages before it begins the next.
struct Benchmark<'a> {
    pattern: Pattern,
    layout: &'a Layout,
    bytes: u64,
}

struct Place {
    rank: usize,
    steps: usize,
    pending: usize,
}

impl Workload for Benchmark<'_> {
    type Place = Place;

    fn layout(&self) -> &Layout {
        self.layout
    }

    fn start(&self, rank: Rank) -> Place {
        Place {
            rank: rank.index(),
            steps: 0,
            pending: 0,
        }
    }

    fn is_open(&self, place: &Place) -> bool {
        place.pending == 0 && place.steps < steps(self.pattern)
    }

    fn step<H: Host + ?Sized>(&mut self, place: &mut Place, host: &mut H) {
        let (me, ranks) = (place.rank, self.layout.ranks());
        let next = Rank::new(((me + 1) % ranks) as u32);
        let previous = Rank::new(((me + ranks - 1) % ranks) as u32);
        let outward = place.steps.is_multiple_of(2);
        let (count, bytes) = match self.pattern {
            Pattern::Stream if outward => (WINDOW, self.bytes),
            // The word that a window has arrived.
            Pattern::Stream => (1, 1),
            _ => (1, self.bytes),
        };
        let both = self.pattern == Pattern::Sendrecv;
        let my_turn = outward == (me == 0);
        for token in 0..count as u32 {
            let recv = (both || !my_turn).then(|| host.recv(token, Some(previous), 0, bytes));
            let send = (both || my_turn).then(|| host.send(token, next, 0, bytes));
            let waiting = [recv, send].into_iter().flatten();
            place.pending += waiting.filter(|&status| status != Status::Done).count();
        }
        place.steps += 1;
    }

    fn complete(&mut self, place: &mut Place, _token: u32) -> bool {
        place.pending -= 1;
        place.pending == 0
    }

    fn is_finished(&self, place: &Place) -> bool {
        place.pending == 0 && place.steps == steps(self.pattern)
    }
}
