//! Calls back to back, as a benchmark's loop makes them.

use std::num::NonZeroU32;

use gatherkit::schedule::Cursor;
use gatherkit::{Layout, Problem, Rank, Schedule};

use super::workload::{Cursors, Host, Workload};
use crate::{Machine, Noise, Outcome, SimError, Time};

impl Machine {
    /// Times `calls` calls of a schedule. Each rank starts its next as soon as it has finished the
    /// last, with no barrier. The outcome is that of them all: divide its latency by `calls`.
    ///
    /// ```
    /// # use gatherkit::{Collective, Layout, Problem, Registry};
    /// # use gatherkit_sim::{Machine, Noise};
    /// let problem = Problem::builder(Collective::Gather, Layout::block(16, 1)?).bytes(8).build()?;
    /// let schedule = Registry::builtin().schedule(&problem, &"binomial".parse()?)?;
    /// let machine = Machine::load("qsnet2")?;
    /// let twenty = machine.simulate_repeated(&schedule, 20.try_into()?, &Noise::default(), 0)?;
    /// assert!(twenty.latency() / 20 < machine.simulate(&schedule)?.latency());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn simulate_repeated(
        &self,
        schedule: &Schedule,
        calls: NonZeroU32,
        noise: &Noise,
        seed: u64,
    ) -> Result<Outcome, SimError> {
        let further = calls.get() - 1;
        if further == 0 {
            return self.simulate_with_noise(schedule, noise, seed);
        }
        let call = self.cursors(schedule);
        let scratch = call.untouched.clone();
        let mut repeated = Repeated {
            call,
            scratch,
            further,
            overhead: self.spec().map_or(Time::ZERO, |spec| spec.call_overhead),
        };
        self.run_workload(&mut repeated, noise, seed)
    }

    /// A time for each of so many calls that no algorithm can beat. Calls overlap, so it may lie
    /// below the bound of one: together they are one way to move blocks `calls` times as large.
    pub(crate) fn bound_of_each(&self, problem: &Problem, calls: NonZeroU32) -> Time {
        let calls = u64::from(calls.get());
        if calls == 1 {
            return self.bound(problem);
        }
        let counts = problem.all_ranks().map(|rank| problem.count(rank));
        let whole = Problem::builder(problem.collective(), problem.layout().clone())
            .counts(Vec::from_iter(counts.map(|it| it.saturating_mul(calls))))
            .root(problem.root())
            .in_place(problem.in_place())
            .capabilities(problem.capabilities());
        self.bound(whole.build().as_ref().unwrap_or(problem)) / calls
    }
}

struct Repeated<'a> {
    call: Cursors<'a>,
    /// Fresh scratch goes back to the operating system after a call, so each pages it in again.
    scratch: Vec<u64>,
    /// The calls after the first.
    further: u32,
    /// What each of those takes to enter.
    overhead: Time,
}

impl Workload for Repeated<'_> {
    /// The place in this call, and the calls that follow it.
    type Place = (Cursor, u32);

    fn layout(&self) -> &Layout {
        self.call.layout()
    }

    fn estimate(&self, weigh: impl Fn(Rank, Rank, u64) -> u64) -> u64 {
        (self.call.estimate(weigh)).saturating_mul(u64::from(self.further) + 1)
    }

    fn start(&self, rank: Rank) -> Self::Place {
        (self.call.start(rank), self.further)
    }

    fn is_open(&self, (cursor, left): &Self::Place) -> bool {
        self.call.is_open(cursor) || (*left > 0 && cursor.is_finished())
    }

    fn is_fenced(&self, (cursor, _): &Self::Place) -> bool {
        self.call.is_fenced(cursor)
    }

    fn waits_for_one(&self, (cursor, _): &Self::Place) -> bool {
        self.call.waits_for_one(cursor)
    }

    fn step<H: Host + ?Sized>(&mut self, (cursor, left): &mut Self::Place, host: &mut H) {
        if cursor.is_finished() {
            if self.overhead != Time::ZERO {
                host.calc(self.overhead);
            }
            let rank = cursor.rank();
            (*cursor, *left) = (self.call.start(rank), *left - 1);
            if let Some(&bytes) = self.scratch.get(rank.index()) {
                self.call.untouched[rank.index()] = bytes;
            }
        }
        self.call.step(cursor, host);
    }

    fn complete(&mut self, (cursor, _): &mut Self::Place, token: u32) -> bool {
        self.call.complete(cursor, token)
    }

    fn is_finished(&self, (cursor, left): &Self::Place) -> bool {
        *left == 0 && cursor.is_finished()
    }
}
