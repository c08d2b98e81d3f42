//! How far real jobs stray from predictions that were made without them.

use super::Validation;
use crate::{Machine, MachineError};

const HELD: f64 = 0.8;
/// A few jobs that happen to agree do not show that the next will.
const LEAST: [f64; 2] = [0.9, 1.15];

/// The narrowest range that holds 80% of these ratios, and [`LEAST`].
fn narrowest(mut ratios: Vec<f64>) -> Option<[f64; 2]> {
    ratios.sort_by(f64::total_cmp);
    let held = (ratios.len() as f64 * HELD).ceil().max(1.0) as usize;
    let range = |run: &[f64]| [run[0].min(LEAST[0]), run[held - 1].max(LEAST[1])];
    let ranges = ratios.windows(held).map(range);
    ranges.min_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])))
}

/// Writes into `machine` the range that predictions of jobs left out of its fit show.
pub(super) fn set(machine: &mut Machine, folds: &Validation) -> Result<(), MachineError> {
    let rows = folds.rows.iter().filter_map(|row| {
        let ratio = row.measurement.measured_us? / row.predicted_us()?;
        ratio.is_finite().then_some((ratio, row.measurement.nodes))
    });
    let (ratios, nodes): (Vec<f64>, Vec<usize>) = rows.unzip();
    let Some(([low, high], nodes)) = narrowest(ratios).zip(nodes.into_iter().max()) else {
        return Ok(());
    };
    let up = |factor: f64| (factor.min(1e3) * 100.0).ceil() / 100.0;
    let lead = folds.score(|_| true).and_then(|score| score.upset(HELD));
    let found = [
        ("measured.low", Some((low * 100.0).floor().max(1.0) / 100.0)),
        ("measured.high", Some(up(high))),
        ("measured.lead", lead.map(up)),
    ];
    let found = found
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?.to_string())));
    let largest = ("measured.nodes".to_owned(), nodes.to_string());
    let values = Vec::from_iter(found.chain([largest]));
    *machine = machine.noting(&values, "derived: from jobs left out of the fit")?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_range_leaves_out_the_fifth_that_widens_it_most() {
        let ratios = vec![0.7, 0.8, 1.0, 1.0, 1.0, 1.1, 1.2, 1.3, 3.0, 4.0];
        assert_eq!(narrowest(ratios), Some([0.7, 1.3]));
        assert_eq!(narrowest(vec![1.0; 5]), Some(LEAST));
        assert_eq!(narrowest(Vec::new()), None);
    }
}
