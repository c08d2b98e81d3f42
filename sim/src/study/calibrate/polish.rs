//! Turns the draft's knobs until the simulated benchmarks match the measured ones.

use rayon::prelude::*;

use super::CalibrateError;
use super::curve::Curve;
use crate::Machine;
use crate::study::fit::{Knob, Loss, Objective, Tangent, error, turned};

/// A value with a greater relative standard error counts as not determined.
pub(super) const DETERMINED_WITHIN: f64 = 0.25;

/// The time of every point of every curve, in microseconds.
pub(super) fn simulate(machine: &Machine, curves: &[Curve]) -> Result<Vec<f64>, CalibrateError> {
    let probes = curves
        .iter()
        .flat_map(|curve| curve.probes.iter().map(|p| (p, curve.statistic)));
    let probes: Vec<_> = probes.collect();
    let times = probes
        .par_iter()
        .map(|(probe, statistic)| probe.run(machine, *statistic));
    Ok(times.collect::<Result<_, _>>()?)
}

fn errors(machine: &Machine, curves: &[Curve]) -> Result<Vec<f64>, CalibrateError> {
    let points = curves.iter().flat_map(|curve| &curve.points);
    let pairs = points.zip(simulate(machine, curves)?);
    Ok(pairs.map(|(point, us)| error(us, point.us)).collect())
}

/// The mean size of the logarithmic error, for telling which of two machines is nearer.
pub(super) fn mean_error(machine: &Machine, curves: &[Curve]) -> Result<f64, CalibrateError> {
    let errors = errors(machine, curves)?;
    Ok(errors.iter().map(|it| it.abs()).sum::<f64>() / errors.len() as f64)
}

/// The fitted machine with a note on each knob, and the keys that the data leaves open. More
/// `rounds` than one are for a rough draft.
pub(super) fn polish(
    draft: &Machine,
    knobs: &[Knob],
    curves: &[Curve],
    rounds: usize,
) -> Result<(Machine, Vec<String>), CalibrateError> {
    let model = |at: &[f64], _| errors(&turned(draft, knobs, at, |_, _| None)?, curves);
    let mut objective = Objective {
        scales: curves.iter().flat_map(Curve::scales).collect(),
        ranges: knobs.iter().map(Knob::range).collect(),
        loss: Loss::Absolute,
        stiffness: 1.0,
    };
    let mut tangent = Tangent::new(&model, &vec![0.0; knobs.len()], &objective.ranges)?;
    let free = objective.ranges.clone();
    for _ in 0..rounds {
        let open = hold_open_knobs(&mut objective, &tangent);
        objective.descend(&model, &mut tangent, 0.7, 8)?;
        // A cost can hide behind another at its guess, as a copy does behind a transfer.
        for knob in (0..knobs.len()).filter(|&knob| open[knob]) {
            objective.leap(&model, &mut tangent, knob, free[knob])?;
        }
        objective.ranges.clone_from(&free);
        tangent = Tangent::new(&model, &tangent.at, &objective.ranges)?;
    }
    let still_open = hold_open_knobs(&mut objective, &tangent);
    objective.loss = Loss::Forgiving;
    objective.descend(&model, &mut tangent, 0.3, 8)?;

    let note = |index: usize, key: &str| {
        let knob = &knobs[index];
        Some(match &knob.keys[0] {
            leader if leader != key => format!("same as {leader}"),
            _ if still_open[index] => "not determined: a guess".to_owned(),
            _ if knob.start > 0.0 => format!("fitted from {}", knob.unit.write(knob.start)),
            _ => "fitted".to_owned(),
        })
    };
    let open = knobs.iter().zip(&still_open).filter(|pair| *pair.1);
    let undetermined = open.map(|(knob, _)| knob.keys[0].clone()).collect();
    Ok((turned(draft, knobs, &tangent.at, note)?, undetermined))
}

/// Stops the knobs that the timings do not determine where they are, and says which those are.
fn hold_open_knobs(objective: &mut Objective, tangent: &Tangent) -> Vec<bool> {
    let uncertainties = objective.uncertainties(tangent, DETERMINED_WITHIN);
    let open: Vec<bool> = uncertainties
        .iter()
        .map(|&it| it > DETERMINED_WITHIN)
        .collect();
    for knob in (0..open.len()).filter(|&knob| open[knob]) {
        objective.ranges[knob] = (tangent.at[knob], tangent.at[knob]);
    }
    open
}
