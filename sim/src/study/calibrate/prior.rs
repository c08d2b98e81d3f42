//! Fits a machine to collectives alone. They show few costs apart from the others, so each value
//! is drawn towards that of a typical machine, and leaves it as far as the timings insist.

use gatherkit::Registry;
use rayon::prelude::*;

use super::curve::Curve;
use super::polish::{DETERMINED_WITHIN, simulate};
use super::{CalibrateError, Scope, start};
use crate::Machine;
use crate::machine::typical::Software;
use crate::machine::units::Unit;
use crate::study::fit::{Knob, Loss, Objective, Tangent, error, reach, turned};

/// What the model misses of a collective at best.
const SCALE: f64 = 0.1;
/// A value is expected within a factor of about 2 of the typical one.
const STIFFNESS: f64 = 2.0;
const ROUNDS: usize = 4;
/// The slopes hold for a step of this length.
const SETTLED: f64 = 0.4;
const CALL: &str = "job.call_overhead";

/// The fitted machine with a note on each value, and the keys that the timings leave open. The
/// curves are planned anew, since a selector may go by what was fitted.
pub(super) fn fit(
    draft: &Machine,
    curves: &mut [Curve],
    registry: &Registry,
) -> Result<(Machine, Vec<String>), CalibrateError> {
    let plan = |curves: &mut [Curve], machine: &Machine| {
        curves
            .iter_mut()
            .for_each(|it| it.plan_for(machine, registry))
    };
    plan(curves, draft);
    let mut knobs = start::knobs(draft, curves);
    // A GPU's ring shows its overheads only as a part of its latency.
    let is_nccl = curves[0].software() == Software::Nccl;
    knobs.retain(|it| !is_nccl || it.keys[0] == CALL || !it.keys[0].ends_with("_overhead"));
    let mut moved = [0.0; 3];
    for _ in 0..ROUNDS {
        let step = rescale(draft, &mut knobs, curves, moved)?;
        moved = std::array::from_fn(|kind| moved[kind] + step[kind]);
        if step.iter().all(|it| it.abs() < SETTLED) {
            break;
        }
    }
    let objective = Objective {
        scales: curves
            .iter()
            .flat_map(|it| &it.points)
            .map(|it| SCALE.hypot(it.rounding))
            .collect(),
        ranges: knobs.iter().map(Knob::range).collect(),
        loss: Loss::Absolute,
        stiffness: STIFFNESS,
    };
    let (mut at, mut uncertainties) = (vec![0.0; knobs.len()], Vec::new());
    for _ in 0..ROUNDS {
        plan(curves, &turned(draft, &knobs, &at, |_, _| None)?);
        let points = curves.iter().flat_map(|it| {
            it.probes
                .iter()
                .zip(&it.points)
                .map(|(probe, point)| (probe, point.us, it.statistic))
        });
        let points: Vec<_> = points.collect();
        let schedules: Vec<_> = points.iter().filter_map(|it| it.0.schedule()).collect();
        let reach = reach(&knobs, draft, &schedules);
        let model = |at: &[f64], only: Option<usize>| {
            let machine = turned(draft, &knobs, at, |_, _| None)?;
            let each = points
                .par_iter()
                .enumerate()
                .map(|(index, (probe, us, statistic))| match only {
                    Some(knob) if !reach[knob][index] => Ok(f64::NAN),
                    _ => Ok(error(probe.run(&machine, *statistic)?, *us)),
                });
            each.collect::<Result<Vec<f64>, CalibrateError>>()
        };
        let mut tangent = Tangent::new(&model, &at, &objective.ranges)?;
        uncertainties = objective.leeways(&tangent);
        objective.descend(&model, &mut tangent, 0.7, 6)?;
        let moved = at
            .iter()
            .zip(&tangent.at)
            .any(|(from, to)| (from - to).abs() > SETTLED);
        at = tangent.at;
        if !moved {
            break;
        }
    }
    let is_open = |index: usize| uncertainties[index] > 2.0 * DETERMINED_WITHIN;
    let note = |index: usize, key: &str| {
        let (knob, start) = (&knobs[index], knobs[index].unit.write(knobs[index].start));
        Some(match &knob.keys[0] {
            leader if leader != key => format!("same as {leader}"),
            _ if is_open(index) => format!("not determined: a guess, from {start}"),
            _ => format!("fitted from {start}"),
        })
    };
    let machine = turned(draft, &knobs, &at, note)?;
    plan(curves, &machine);
    let open = (0..knobs.len()).filter(|&index| is_open(index));
    Ok((
        machine,
        open.map(|index| knobs[index].keys[0].clone()).collect(),
    ))
}

/// Moves the starts together: the cost of a call, all times of the messages, and all their rates.
/// So a machine that is far from typical in its speed still has typical proportions. It gives
/// the logarithms of the three factors, and `moved` is the sum of the earlier ones.
fn rescale(
    draft: &Machine,
    knobs: &mut [Knob],
    curves: &[Curve],
    moved: [f64; 3],
) -> Result<[f64; 3], CalibrateError> {
    let is_between = curves.iter().any(|it| it.scope() == Scope::BetweenNodes);
    let kind = |knob: &Knob| match (knob.keys[0].split('.').next(), knob.unit) {
        _ if knob.keys[0] == CALL => Some(0),
        (Some("memory"), _) => None,
        (Some("shared_memory" | "node"), _) if is_between => None,
        _ if is_between && knob.keys[0].ends_with("_copy") => None,
        (_, Unit::Seconds) => Some(1),
        _ => Some(2),
    };
    let scaled = |knobs: &[Knob], factors: [f64; 3]| -> Vec<Knob> {
        let scale = |knob: &Knob| {
            let factor = kind(knob).map_or(1.0, |kind| factors[kind]);
            let start = if knob.unit == Unit::Seconds {
                knob.start * factor
            } else {
                knob.start / factor
            };
            let (least, most) = knob.unit.range();
            let mut knob = knob.clone();
            knob.start = start.clamp(least.max(1e-11), most);
            knob
        };
        knobs.iter().map(scale).collect()
    };
    let times = |factors| {
        simulate(
            &turned(
                draft,
                &scaled(knobs, factors),
                &vec![0.0; knobs.len()],
                |_, _| None,
            )?,
            curves,
        )
    };
    // Each point's time is nearly a sum of the three, and of a rest that none of them changes.
    let whole = times([1.0; 3])?;
    let call = knobs
        .iter()
        .find(|it| kind(it) == Some(0))
        .map_or(0.0, |it| it.start * 1e6);
    let [slower, narrower] = [times([1.0, 2.0, 1.0])?, times([1.0, 1.0, 2.0])?];
    let measured = curves.iter().flat_map(|it| &it.points).enumerate();
    let parts = measured.map(|(index, point)| {
        let parts = [
            call,
            slower[index] - whole[index],
            narrower[index] - whole[index],
        ]
        .map(|it| it.max(0.0));
        let share = (whole[index] / parts.iter().sum::<f64>()).min(1.0);
        let parts = parts.map(|it| it * share);
        (parts, whole[index] - parts.iter().sum::<f64>(), point.us)
    });
    let parts: Vec<_> = parts.collect();
    let cost = |logs: &[f64; 3]| {
        let factors = logs.map(f64::exp);
        let miss = |(parts, rest, us): &([f64; 3], f64, f64)| {
            let sum: f64 = parts
                .iter()
                .zip(factors)
                .map(|(part, factor)| part * factor)
                .sum();
            error(sum + rest.max(0.0), *us).abs() / SCALE
        };
        let surprise =
            (0..3).map(|kind| [3.0, 0.3, 0.2][kind] * (moved[kind] + logs[kind]).powi(2).ln_1p());
        parts.iter().map(miss).sum::<f64>() + surprise.sum::<f64>()
    };
    // A coarse grid over every speed that a machine may have, and then finer ones.
    let mut best = moved.map(|it| 4.0 - it);
    for (step, steps) in [(1.0, 11), (0.25, 4), (0.05, 5)] {
        let around = |centre: f64| (-steps..=steps).map(move |it| centre + step * f64::from(it));
        let grid = around(best[0]).flat_map(|a| {
            around(best[1]).flat_map(move |b| around(best[2]).map(move |c| [a, b, c]))
        });
        let cheapest = grid
            .map(|logs| (cost(&logs), logs))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        best = cheapest.map_or(best, |it| it.1);
    }
    knobs.clone_from_slice(&scaled(knobs, best.map(f64::exp)));
    Ok(best)
}
