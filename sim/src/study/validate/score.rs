//! How near a set of predictions came.

use std::collections::BTreeMap;

use super::Measurement;
use crate::study::fit::median;

/// The accuracy of some predictions.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    rows: usize,
    median_error: f64,
    within_factor_two: f64,
    within_range: Option<f64>,
    /// For each contest, the measured time of the predicted winner over the best measured time.
    slowdowns: Vec<f64>,
    /// For each contest, by what factor the predicted winner's lead over the next was wrong.
    upsets: Vec<f64>,
}

impl Score {
    /// Scores rows against their predicted times in microseconds. `None` if no row was measured.
    pub(super) fn new<'a>(rows: impl IntoIterator<Item = (&'a Measurement, f64)>) -> Option<Self> {
        let mut ratios = Vec::new();
        let mut contests = BTreeMap::<_, Vec<Entrant>>::new();
        for (row, predicted) in rows {
            let Some(measured) = row.measured_us else {
                continue;
            };
            ratios.push(predicted / measured);
            let contest = (
                &row.job,
                row.collective.name(),
                row.nodes,
                row.ranks,
                row.bytes,
            );
            contests.entry(contest).or_default().push(Entrant {
                algorithm: &row.algorithm,
                predicted,
                measured,
            });
        }
        let near = ratios.iter().filter(|ratio| (0.5..=2.0).contains(*ratio));
        Some(Self {
            rows: ratios.len(),
            median_error: median(ratios.iter().map(|ratio| (ratio - 1.0).abs()).collect())?,
            within_factor_two: near.count() as f64 / ratios.len() as f64,
            within_range: None,
            upsets: contests.values().filter_map(|all| upset(all)).collect(),
            slowdowns: contests.values().filter_map(|all| slowdown(all)).collect(),
        })
    }

    /// Takes, for each row with a range, whether that holds its measured time.
    pub(super) fn holding(mut self, held: impl Iterator<Item = bool>) -> Self {
        self.within_range = mean(&Vec::from_iter(held.map(f64::from)));
        self
    }

    /// The factor within which this share of the predicted winners' leads were right.
    pub(super) fn upset(mut self, share: f64) -> Option<f64> {
        self.upsets.sort_by(f64::total_cmp);
        let held = (self.upsets.len() as f64 * share).ceil() as usize;
        self.upsets.get(held.checked_sub(1)?).copied()
    }

    /// The share of rows whose measured time lies in their range, if they have one.
    pub fn within_range(&self) -> Option<f64> {
        self.within_range
    }

    /// The number of rows that have both a measurement and a prediction.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The median of |predicted − measured| / measured: 0.2 is 20%.
    pub fn median_error(&self) -> f64 {
        self.median_error
    }

    /// The share of rows predicted at between half and twice the measured time, from 0 to 1.
    pub fn within_factor_two(&self) -> f64 {
        self.within_factor_two
    }

    /// The measured time of the predicted winner over the best measured time, averaged over
    /// every job, collective and size at which several algorithms were measured.
    pub fn winner_slowdown(&self) -> Option<f64> {
        mean(&self.slowdowns)
    }

    /// The largest of the ratios that [`winner_slowdown`](Self::winner_slowdown) averages.
    pub fn worst_winner_slowdown(&self) -> Option<f64> {
        self.slowdowns.iter().copied().reduce(f64::max)
    }
}

struct Entrant<'a> {
    algorithm: &'a str,
    predicted: f64,
    measured: f64,
}

fn slowdown(entrants: &[Entrant]) -> Option<f64> {
    entrants
        .iter()
        .find(|other| other.algorithm != entrants[0].algorithm)?;
    let least = |time: fn(&Entrant) -> f64| entrants.iter().map(time).fold(f64::MAX, f64::min);
    let (predicted, best) = (least(|e| e.predicted), least(|e| e.measured));
    // A selector ties with the algorithm that it selects; the table's order must not decide.
    let winners = entrants.iter().filter(|e| e.predicted == predicted);
    mean(&winners.map(|e| e.measured / best).collect::<Vec<_>>())
}

fn upset(entrants: &[Entrant]) -> Option<f64> {
    let by_time = |a: &&Entrant, b: &&Entrant| a.predicted.total_cmp(&b.predicted);
    let first = entrants.iter().min_by(by_time)?;
    let second = entrants
        .iter()
        .filter(|e| e.predicted > first.predicted)
        .min_by(by_time)?;
    let ratio = (second.measured / first.measured) / (second.predicted / first.predicted);
    Some(ratio.max(ratio.recip())).filter(|ratio| ratio.is_finite())
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::validate::Measurements;

    #[test]
    fn the_three_figures_match_a_worked_example() {
        let table: Measurements = "collective,algorithm,nodes,bytes,measured_us
            allgather,ring,4,8,10
            allgather,bruck,4,8,15
            allgather,ring,4,64,20
            allgather,bruck,4,64,40
            allgather,ring,4,512,
            gather,linear,4,8,100
            gather,linear,8,8,100"
            .parse()
            .unwrap();
        let predicted = [11.0, 6.0, 20.0, 80.0, 1.0, 130.0, 50.0];
        let score = Score::new(table.rows().iter().zip(predicted)).unwrap();
        assert_eq!(score.rows(), 6);
        // The errors are 0, 0.1, 0.3, 0.5, 0.6 and 1.
        assert!((score.median_error() - 0.4).abs() < 1e-12);
        assert_eq!(score.within_factor_two(), 5.0 / 6.0);
        assert_eq!(score.winner_slowdown(), Some(1.25));
        assert_eq!(score.worst_winner_slowdown(), Some(1.5));
        // Bruck was to lead by 11/6 and trailed by 1.5. The ring was to lead by 4 and led by 2.
        assert_eq!(score.clone().upset(0.5), Some(2.0));
        assert!((score.upset(0.8).unwrap() - 2.75).abs() < 1e-12);
        assert_eq!(Score::new([]), None);
    }
}
