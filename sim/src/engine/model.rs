//! The one way into every engine.

use gatherkit::{Layout, Problem, Schedule};

use super::erased::Erased;
use super::probe::Probe;
use super::workload::{Cursors, Workload};
use crate::machine::bound::Bound;
use crate::machine::noise::Detours;
use crate::machine::{self, Machine, Spec};
use crate::{Noise, Outcome, SimError, Time};

/// An outcome, or the messages that had been sent when the run was sure to miss its deadline.
pub(crate) type Ending = Result<Outcome, u64>;

/// A way to time a workload.
pub(crate) trait Model {
    fn run<P: Probe>(
        &self,
        workload: &mut impl Workload,
        detours: Detours<'_>,
        deadline: Time,
        probe: &mut P,
    ) -> Result<Ending, SimError>;
}

impl Machine {
    /// Whether a job with this layout fits.
    pub fn check(&self, layout: &Layout) -> Result<(), SimError> {
        self.spec().map_or(Ok(()), |s| s.place(layout).map(drop))
    }

    /// A time that no algorithm can beat. It is zero for a job that does not fit.
    pub fn bound(&self, problem: &Problem) -> Time {
        self.reasoned_bound(problem).time
    }

    pub(crate) fn reasoned_bound(&self, problem: &Problem) -> Bound {
        match &self.model {
            machine::Model::Network(described) => machine::bound::bound(&described.spec, problem),
            machine::Model::LogGops(model) => {
                let reason = "one rank must hear from every other, and take in their bytes";
                Bound::new(model.bound(problem), reason)
            }
        }
    }

    /// Times a schedule. Equal input gives equal output on any host.
    pub fn simulate(&self, schedule: &Schedule) -> Result<Outcome, SimError> {
        self.simulate_with_noise(schedule, &Noise::default(), 0)
    }

    /// Times a schedule under one draw of `noise`, which is the same for every schedule.
    pub fn simulate_with_noise(
        &self,
        schedule: &Schedule,
        noise: &Noise,
        seed: u64,
    ) -> Result<Outcome, SimError> {
        let ending = self.simulate_within(schedule, (noise, seed), Time::MAX)?;
        ending.map_err(|_| SimError::Overflow)
    }

    /// Times a schedule, or gives up once it is sure to miss `deadline`.
    pub(crate) fn simulate_within(
        &self,
        schedule: &Schedule,
        (noise, seed): (&Noise, u64),
        deadline: Time,
    ) -> Result<Ending, SimError> {
        let detours = Detours::new(noise, seed);
        let ending = self.run(&mut self.cursors(schedule), detours, deadline, &mut ())?;
        Ok(
            ending.and_then(|outcome| match outcome.latency() <= deadline {
                true => Ok(outcome),
                false => Err(outcome.messages()),
            }),
        )
    }

    pub(crate) fn run_workload(
        &self,
        workload: &mut impl Workload,
        noise: &Noise,
        seed: u64,
    ) -> Result<Outcome, SimError> {
        self.observe(workload, Detours::new(noise, seed), &mut ())
    }

    /// Runs a workload to its end.
    pub(crate) fn observe(
        &self,
        workload: &mut impl Workload,
        detours: Detours<'_>,
        probe: &mut impl Probe,
    ) -> Result<Outcome, SimError> {
        let ending = self.run(&mut Erased::new(workload), detours, Time::MAX, probe)?;
        ending.map_err(|_| SimError::Overflow)
    }

    pub(crate) fn cursors<'a>(&self, schedule: &'a Schedule) -> Cursors<'a> {
        Cursors::new(schedule, self.spec().and_then(Spec::fresh_from))
    }

    pub(crate) fn loggops(&self) -> Option<&crate::LogGops> {
        match &self.model {
            machine::Model::LogGops(model) => Some(model),
            machine::Model::Network(_) => None,
        }
    }
}

impl Model for Machine {
    fn run<P: Probe>(
        &self,
        workload: &mut impl Workload,
        detours: Detours<'_>,
        deadline: Time,
        probe: &mut P,
    ) -> Result<Ending, SimError> {
        detours.check(workload.layout())?;
        match &self.model {
            machine::Model::Network(network) => {
                network.spec.run(workload, detours, deadline, probe)
            }
            machine::Model::LogGops(model) => model.run(workload, detours, deadline, probe),
        }
    }
}

#[cfg(test)]
mod tests {
    use gatherkit::{Collective, Registry};

    use super::*;

    #[test]
    fn every_model_stops_at_a_deadline() {
        let problem = Problem::builder(Collective::Allgather, Layout::block(20, 1).unwrap());
        let (problem, ring) = (problem.bytes(8).build().unwrap(), "ring".parse().unwrap());
        let schedule = Registry::builtin().schedule(&problem, &ring).unwrap();
        for name in ["qsnet2", "loggops"] {
            let machine = Machine::load(name).unwrap();
            let whole = machine.simulate(&schedule).unwrap();
            let quiet = (&Noise::default(), 0);
            let within = |deadline| machine.simulate_within(&schedule, quiet, deadline).unwrap();
            let sent = within(whole.latency() / 4).unwrap_err();
            assert!(sent > 0 && sent < whole.messages() / 2, "{name}: {sent}");
            assert_eq!(within(whole.latency()), Ok(whole));
        }
    }
}
