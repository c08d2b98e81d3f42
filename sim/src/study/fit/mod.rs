//! Robust least squares on the logarithms of times, for models that are slow to evaluate.
//!
//! It is Gauss–Newton in a trust region. A Jacobian costs one evaluation for each knob, so each
//! is kept for several steps and corrected by what those steps show.

mod knob;
mod reach;

pub(crate) use knob::{Knob, turned};
pub(crate) use reach::reach;

/// Wide enough to reach across the small steps that queueing puts into simulated times.
const PROBE: f64 = 0.08;

/// What is being fitted: ln(predicted / measured) of each observation, with the knobs at these
/// positions. Given a knob, it may give NaN for those that this knob cannot change.
pub(crate) type Model<'a, E> = &'a dyn Fn(&[f64], Option<usize>) -> Result<Vec<f64>, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    /// Like the absolute error. Convex, so it finds its way from a poor start.
    Absolute,
    /// Cauchy's: a point that is far off loses all its pull.
    Forgiving,
}

pub(crate) struct Objective {
    /// The error expected of each observation. Infinity leaves it out.
    pub(crate) scales: Vec<f64>,
    pub(crate) ranges: Vec<(f64, f64)>,
    pub(crate) loss: Loss,
    /// How strongly knobs are held at their start, which settles those that the data leaves open.
    pub(crate) stiffness: f64,
}

/// The model near one point.
#[derive(Clone, Debug)]
pub(crate) struct Tangent {
    pub(crate) at: Vec<f64>,
    pub(crate) errors: Vec<f64>,
    /// For each knob, the slope of each error.
    slopes: Vec<Vec<f64>>,
}

impl Tangent {
    pub(crate) fn new<E>(
        model: Model<'_, E>,
        at: &[f64],
        ranges: &[(f64, f64)],
    ) -> Result<Self, E> {
        let (errors, mut slopes) = (model(at, None)?, Vec::new());
        for (knob, &(least, most)) in ranges.iter().enumerate() {
            let mut near = at.to_vec();
            let step = PROBE.copysign(most - (at[knob] + PROBE));
            near[knob] += step;
            if near[knob] < least {
                slopes.push(vec![0.0; errors.len()]);
                continue;
            }
            let changes = model(&near, Some(knob))?.into_iter().zip(&errors);
            let slope = changes.map(|(new, old)| (new - old) / step);
            slopes.push(slope.map(|s| if s.is_nan() { 0.0 } else { s }).collect());
        }
        let at = at.to_vec();
        Ok(Self { at, errors, slopes })
    }

    /// The errors that the slopes predict at another point.
    fn errors_at(&self, at: &[f64]) -> Vec<f64> {
        let mut errors = self.errors.clone();
        for ((slopes, new), old) in self.slopes.iter().zip(at).zip(&self.at) {
            for (error, slope) in errors.iter_mut().zip(slopes) {
                *error += slope * (new - old);
            }
        }
        errors
    }

    /// Schubert's update: the least change to each error's non-zero slopes that explains `errors`.
    fn learn(&mut self, at: &[f64], errors: &[f64]) {
        let moves: Vec<f64> = at
            .iter()
            .zip(&self.at)
            .map(|(new, old)| new - old)
            .collect();
        for (row, (actual, expected)) in errors.iter().zip(self.errors_at(at)).enumerate() {
            let involved = |knob: &usize| self.slopes[*knob][row] != 0.0;
            let knobs: Vec<usize> = (0..moves.len()).filter(involved).collect();
            // Too short a move shows only roughness.
            let length = PROBE * PROBE + knobs.iter().map(|&k| moves[k] * moves[k]).sum::<f64>();
            for knob in knobs {
                self.slopes[knob][row] += (actual - expected) * moves[knob] / length;
            }
        }
    }
}

impl Objective {
    fn cost(&self, at: &[f64], errors: &[f64]) -> f64 {
        let loss = |(error, scale): (&f64, &f64)| {
            let square = (error / scale).powi(2);
            match self.loss {
                Loss::Absolute => 2.0 * ((1.0 + square).sqrt() - 1.0),
                Loss::Forgiving => square.ln_1p(),
            }
        };
        errors.iter().zip(&self.scales).map(loss).sum::<f64>() + self.stiffness * dot(at, at)
    }

    /// The weights under which least squares has the same gradient as the loss.
    fn weights(&self, errors: &[f64]) -> Vec<f64> {
        let weight = |(error, scale): (&f64, &f64)| {
            let spread = 1.0 + (error / scale).powi(2);
            let spread = if self.loss == Loss::Absolute {
                spread.sqrt()
            } else {
                spread
            };
            1.0 / (spread * scale * scale)
        };
        errors.iter().zip(&self.scales).map(weight).collect()
    }

    /// The best point within `radius` if the model were as straight as `tangent`.
    pub(crate) fn propose(&self, tangent: &Tangent, radius: f64) -> Vec<f64> {
        let mut at = tangent.at.clone();
        for _ in 0..12 {
            let errors = tangent.errors_at(&at);
            let weights = self.weights(&errors);
            let weigh =
                |slopes: &Vec<f64>| slopes.iter().zip(&weights).map(|(s, w)| s * w).collect();
            let weighed: Vec<Vec<f64>> = tangent.slopes.iter().map(weigh).collect();
            let products = |row: &Vec<f64>| tangent.slopes.iter().map(|s| dot(row, s)).collect();
            let normal: Vec<Vec<f64>> = weighed.iter().map(products).collect();
            let mut gradient: Vec<f64> = weighed.iter().map(|row| dot(row, &errors)).collect();
            // One knob at a time, which makes the bounds trivial to respect.
            for _ in 0..300 {
                let mut largest = 0.0f64;
                for (knob, &(least, most)) in self.ranges.iter().enumerate() {
                    let pull = gradient[knob] + self.stiffness * at[knob];
                    let free = at[knob] - pull / (normal[knob][knob] + self.stiffness);
                    let centre = tangent.at[knob];
                    let new = free
                        .clamp(centre - radius, centre + radius)
                        .clamp(least, most);
                    let change = new - std::mem::replace(&mut at[knob], new);
                    for (gradient, product) in gradient.iter_mut().zip(&normal[knob]) {
                        *gradient += product * change;
                    }
                    largest = largest.max(change.abs());
                }
                if largest < 1e-5 {
                    break;
                }
            }
        }
        at
    }

    /// Moves `tangent` downhill with at most `steps` evaluations of the model.
    pub(crate) fn descend<E>(
        &self,
        model: Model<'_, E>,
        tangent: &mut Tangent,
        mut radius: f64,
        steps: usize,
    ) -> Result<(), E> {
        for _ in 0..steps {
            let at = self.propose(tangent, radius);
            let cost = self.cost(&tangent.at, &tangent.errors);
            if cost - self.cost(&at, &tangent.errors_at(&at)) < 1e-3 * cost {
                break;
            }
            let errors = model(&at, None)?;
            tangent.learn(&at, &errors);
            if self.cost(&at, &errors) < cost {
                (tangent.at, tangent.errors) = (at, errors);
            } else {
                radius /= 3.0;
            }
        }
        Ok(())
    }

    /// Tries one knob far from its start, and leaves it there if that is clearly better. The
    /// slopes are then out of date.
    pub(crate) fn leap<E>(
        &self,
        model: Model<'_, E>,
        tangent: &mut Tangent,
        knob: usize,
        (least, most): (f64, f64),
    ) -> Result<(), E> {
        const CLEARLY: f64 = 6.0;
        let mut to_beat = self.cost(&tangent.at, &tangent.errors) - CLEARLY;
        for position in [-1.2f64, -0.5, 0.5] {
            let mut at = tangent.at.clone();
            at[knob] = position.clamp(least, most);
            let errors = model(&at, None)?;
            let cost = self.cost(&at, &errors);
            if cost < to_beat {
                (tangent.at, tangent.errors, to_beat) = (at, errors, cost);
            }
        }
        Ok(())
    }

    /// The standard error of each knob's position while all the others are free too, and held
    /// only by the stiffness.
    pub(crate) fn leeways(&self, tangent: &Tangent) -> Vec<f64> {
        let weigh = |slopes: &Vec<f64>| {
            slopes
                .iter()
                .zip(&self.scales)
                .map(|(s, e)| s / e)
                .collect()
        };
        let weighed: Vec<Vec<f64>> = tangent.slopes.iter().map(weigh).collect();
        let products = |a: &Vec<f64>| weighed.iter().map(|b| dot(a, b)).collect();
        let mut matrix: Vec<Vec<f64>> = weighed.iter().map(products).collect();
        let knobs = 0..matrix.len();
        knobs
            .clone()
            .for_each(|knob| matrix[knob][knob] += self.stiffness);
        // Gauss–Jordan in place. The matrix is positive definite, so no pivot is zero.
        for knob in knobs.clone() {
            let pivot = std::mem::replace(&mut matrix[knob][knob], 1.0);
            matrix[knob].iter_mut().for_each(|it| *it /= pivot);
            let own = matrix[knob].clone();
            for (_, row) in matrix.iter_mut().enumerate().filter(|it| it.0 != knob) {
                let factor = std::mem::take(&mut row[knob]);
                row.iter_mut()
                    .zip(&own)
                    .for_each(|(it, own)| *it -= factor * own);
            }
        }
        knobs.map(|knob| matrix[knob][knob].sqrt()).collect()
    }

    /// The standard error of each knob's position, given the earlier knobs that are determined
    /// to within `limit`. So of two knobs with the same effect, only the first is.
    pub(crate) fn uncertainties(&self, tangent: &Tangent, limit: f64) -> Vec<f64> {
        let mut explained: Vec<Vec<f64>> = Vec::new();
        let uncertainty = |slopes: &Vec<f64>| {
            let mut own: Vec<f64> = slopes
                .iter()
                .zip(&self.scales)
                .map(|(s, e)| s / e)
                .collect();
            for direction in &explained {
                let shared = dot(&own, direction);
                own.iter_mut()
                    .zip(direction)
                    .for_each(|(x, d)| *x -= shared * d);
            }
            let uncertainty = dot(&own, &own).sqrt().recip();
            if uncertainty <= limit {
                explained.push(own.iter().map(|x| x * uncertainty).collect());
            }
            uncertainty
        };
        tangent.slopes.iter().map(uncertainty).collect()
    }
}

/// What a [`Model`] gives for two times in microseconds. A job of one rank can take no time at all.
pub(crate) fn error(predicted: f64, measured: f64) -> f64 {
    ((predicted + 1e-6) / measured).ln()
}

pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// t = a + b n, with a third knob that only doubles as the first. The truth is a = 3, b = 0.5.
    fn line(at: &[f64], _: Option<usize>) -> Result<Vec<f64>, ()> {
        let error = |power: i32| {
            let n = 2f64.powi(power - 4);
            let measured = (3.0 + 0.5 * n) * if power == 9 { 20.0 } else { 1.0 };
            (((at[0] + at[2]).exp() + at[1].exp() * n) / measured).ln()
        };
        Ok((0..14).map(error).collect())
    }

    #[test]
    fn finds_a_line_despite_an_outlier_and_knows_what_it_cannot_tell() {
        let objective = Objective {
            scales: vec![0.02; 14],
            ranges: vec![(-5.0, 5.0); 3],
            loss: Loss::Absolute,
            stiffness: 0.1,
        };
        let mut tangent = Tangent::new(&line, &[0.0; 3], &objective.ranges).unwrap();
        objective.descend(&line, &mut tangent, 1.0, 20).unwrap();
        let at = &tangent.at;
        assert!(((at[0] + at[2]).exp() / 3.0 - 1.0).abs() < 0.01, "{at:?}");
        assert!((at[1].exp() / 0.5 - 1.0).abs() < 0.01, "{at:?}");
        let tangent = Tangent::new(&line, at, &objective.ranges).unwrap();
        let uncertainties = objective.uncertainties(&tangent, 0.2);
        assert!(uncertainties[1] < 0.02 && uncertainties[2] > 1e3);
        // Only the sum of the twins is known, which halves the variance of each.
        let leeways = objective.leeways(&tangent);
        assert!(
            leeways[1] < 0.02 && (leeways[0] - 5f64.sqrt()).abs() < 0.01,
            "{leeways:?}"
        );
    }
}
