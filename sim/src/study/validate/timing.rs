//! A call as a benchmark times it, which is seldom from a common start.

use std::num::NonZeroU32;

use gatherkit::algorithm::{Algorithm, Args, Group, Info, Stage};
use gatherkit::{Collective, Problem, Registry, Schedule, ScheduleError, Spec};

use crate::machine::{Barrier, Timing};
use crate::{Machine, Noise, SimError, Time};

/// Calls back to back overlap by about one message, which a call of so many does not notice.
const MESSAGES_IN_A_LOOP: u64 = 100_000;
const MOST_CALLS: u64 = 8;
/// A call of more messages a rank ends as evenly as it starts, for all that a barrier can tell.
const SHORT_CALL: u64 = 64;

/// The time in microseconds that the benchmark of the machine's measured jobs would report.
pub(crate) fn as_measured(
    machine: &Machine,
    schedule: &Schedule,
    messages: u64,
) -> Result<f64, SimError> {
    let quiet = Noise::default();
    let barrier = match machine
        .spec()
        .map(|spec| spec.measured.timing)
        .unwrap_or_default()
    {
        Timing::CommonStart => return Ok(machine.simulate(schedule)?.latency().as_us()),
        Timing::BackToBack => {
            let calls = (MESSAGES_IN_A_LOOP / messages.max(1)).min(MOST_CALLS) as u32;
            let calls = NonZeroU32::new(calls).unwrap_or(NonZeroU32::MIN);
            let all = machine.simulate_repeated(schedule, calls, &quiet, 0)?;
            return Ok(all.latency().as_us() / f64::from(calls.get()));
        }
        Timing::AfterBarrier(barrier) => barrier,
    };

    // Each rank enters the barrier when it leaves the call before, and times itself from its own
    // exit. So the first one out also waits for the last.
    let run = |schedule, starts: &[Time]| {
        let outcome = machine.simulate_with_noise(schedule, &Noise::starting_at(starts), 0)?;
        Ok::<_, SimError>(outcome.finish_times().to_vec())
    };
    let is_short = messages <= SHORT_CALL * schedule.problem().ranks() as u64;
    let entries = if is_short {
        run(schedule, &[])?
    } else {
        Vec::new()
    };
    let layout = schedule.problem().layout().clone();
    let nothing = Problem::builder(Collective::Allgather, layout)
        .bytes(0)
        .build();
    let registry = Registry::default().with(barrier);
    let barrier = registry.schedule(
        &nothing.expect("the layout is valid"),
        &Spec::new("barrier"),
    );
    let barrier = barrier.expect("a barrier fits any job");
    let starts = run(&barrier, &entries)?;
    let spent = run(schedule, &starts)?
        .into_iter()
        .zip(starts)
        .map(|(end, start)| end - start);
    Ok(spent.max().unwrap_or_default().as_us())
}

impl Algorithm for Barrier {
    fn info(&self) -> Info {
        Info::new(
            Collective::Allgather,
            "barrier",
            "Empty messages that hold every rank for the last",
        )
    }

    fn plan(&self, group: &Group, _: &Args) -> Result<Stage, ScheduleError> {
        let p = group.size();
        let depth = p.next_power_of_two().ilog2() as usize;
        // As Open MPI 4.1 decides in coll_tuned_decision_fixed.c. Its other choices are exchanges,
        // which skew as dissemination does.
        let is_tree = match (self, p) {
            (Self::OpenMpi, 4..8) => return Ok(linear(group)),
            (Self::OpenMpi, _) => matches!(p, 256..512 | 1024..4096),
            _ => *self == Self::Tree,
        };
        if !is_tree {
            return Ok(Stage::new(
                group,
                move |_| depth,
                move |me, i, step| {
                    step.signal((me + (1 << i)) % p);
                    step.wait((me + p - (1 << i)) % p);
                },
            ));
        }
        Ok(Stage::new(
            group,
            move |_| 2 * depth,
            move |me, i, step| {
                let jump = 1 << i.min(2 * depth - 1 - i);
                let partner = me ^ jump;
                if me % jump == 0 && partner < p {
                    match (partner > me) == (i < depth) {
                        true => step.wait(partner),
                        false => step.signal(partner),
                    }
                }
            },
        ))
    }
}

/// Every rank reports to the first, which then answers them all.
fn linear(group: &Group) -> Stage {
    let p = group.size();
    Stage::new(
        group,
        |_| 2,
        move |me, i, step| {
            for peer in if me == 0 { 1..p } else { 0..1 } {
                match (me == 0) == (i == 0) {
                    true => step.wait(peer),
                    false => step.signal(peer),
                }
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use gatherkit::Layout;

    use super::*;

    /// In latencies, on a machine that has nothing else.
    fn timed(timing: &str, collective: Collective, algorithm: &str) -> f64 {
        let file = format!(
            "format = 1\ntopology = {{ kind = 'switch', nodes = 16, switch_latency = '1 us' }}\n\
             link.node.bandwidth = 'unlimited'\nmemory.copy = 'unlimited'\n\
             protocol.eager.from = 0\nmeasured.timing = '{timing}'"
        );
        let problem = Problem::builder(collective, Layout::block(16, 1).unwrap()).bytes(8);
        let schedule =
            Registry::builtin().schedule(&problem.build().unwrap(), &Spec::new(algorithm));
        as_measured(&Machine::from_toml(&file).unwrap(), &schedule.unwrap(), 64).unwrap()
    }

    #[test]
    fn the_first_rank_out_of_a_barrier_waits_for_the_last() {
        let doubling = |timing| timed(timing, Collective::Allgather, "recursive-doubling");
        assert_eq!(doubling("common-start"), 4.0);
        assert_eq!(doubling("dissemination-barrier"), 4.0);
        assert_eq!(doubling("tree-barrier"), 8.0);

        // The root comes last to the barrier, and so leaves any barrier first.
        let gather = |timing| timed(timing, Collective::Gather, "binomial");
        assert_eq!(gather("dissemination-barrier"), 8.0);
        assert_eq!(gather("back-to-back"), 0.5);
    }
}
