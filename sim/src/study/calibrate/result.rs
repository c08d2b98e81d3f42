//! A fitted machine, and how well it fits.

use gatherkit::text::format_size;

use super::curve::Curve;
use crate::Machine;
use crate::study::fit::median;

/// The median error above which a table earns a warning.
const POOR_FIT: f64 = 0.25;
/// The error above which a single size does.
pub(super) const REPRODUCED_WITHIN: f64 = 0.1;

/// A machine fitted to benchmarks.
#[derive(Clone, Debug)]
pub struct Calibration {
    machine: Machine,
    residuals: Vec<Residuals>,
    undetermined: Vec<String>,
    warnings: Vec<String>,
}

/// How one table of timings compares with the same benchmark on the fitted machine.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Residuals {
    /// The name that its file was given under.
    pub file: String,
    /// The benchmark, such as `osu_bw`.
    pub benchmark: String,
    /// The ranks that it was taken to have run on.
    pub ranks: usize,
    /// The nodes that it was taken to have run on.
    pub nodes: usize,
    /// The median of |predicted − measured| / measured.
    pub median_error: f64,
    /// Its sizes, ascending.
    pub points: Vec<Residual>,
}

/// One size of one benchmark. For a bandwidth test the times are per message.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Residual {
    /// The size of a message, or of one rank's block.
    pub bytes: u64,
    /// The benchmark's time in microseconds.
    pub measured_us: f64,
    /// The fitted machine's.
    pub predicted_us: f64,
    /// Whether it lies so far off that it had next to no say in the fit.
    pub outlier: bool,
}

impl Residuals {
    fn warning(&self) -> Option<String> {
        let off = |point: &&Residual| (point.predicted_us / point.measured_us - 1.0).abs();
        let missed = self.points.iter().filter(|it| off(it) > REPRODUCED_WITHIN);
        let worst = missed.clone().max_by(|a, b| off(a).total_cmp(&off(b)))?;
        let verdict = if self.median_error > POOR_FIT {
            format!(
                "fits poorly (median error {:.0}%): the model lacks one of its costs, or it is \
                 noisy, disagrees with another table, or was not run as stated",
                self.median_error * 100.0
            )
        } else {
            let (count, all) = (missed.count(), self.points.len());
            let limit = REPRODUCED_WITHIN * 100.0;
            format!("is not reproduced within {limit}% at {count} of its {all} sizes")
        };
        Some(format!(
            "{}: {} on {} ranks {verdict}; at {} the machine takes {:.2} µs for a measured {:.2}",
            self.file,
            self.benchmark,
            self.ranks,
            format_size(worst.bytes),
            worst.predicted_us,
            worst.measured_us
        ))
    }
}

impl Calibration {
    /// `times` holds one for each point of each curve.
    pub(super) fn new(
        machine: Machine,
        curves: &[Curve],
        times: &[f64],
        undetermined: Vec<String>,
        mut warnings: Vec<String>,
    ) -> Self {
        let mut times = times.iter();
        let residuals = |curve: &Curve| {
            let each = curve.points.iter().zip(curve.scales()).zip(times.by_ref());
            let points: Vec<Residual> = each
                .map(|((point, scale), &predicted_us)| Residual {
                    bytes: point.bytes,
                    measured_us: point.us,
                    predicted_us,
                    outlier: (predicted_us / point.us).ln().abs() > (4.0 * scale).max(0.2),
                })
                .collect();
            let errors = points
                .iter()
                .map(|p| (p.predicted_us / p.measured_us - 1.0).abs());
            Residuals {
                file: curve.source.clone(),
                benchmark: curve.name.clone(),
                ranks: curve.ranks,
                nodes: curve.nodes,
                median_error: median(errors.collect()).unwrap_or(0.0),
                points,
            }
        };
        let residuals: Vec<Residuals> = curves.iter().map(residuals).collect();
        warnings.extend(residuals.iter().filter_map(Residuals::warning));
        Self {
            machine,
            residuals,
            undetermined,
            warnings,
        }
    }

    /// The machine. Its file marks each value as fitted, assumed or not determined.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// One entry for each table that was used.
    pub fn residuals(&self) -> &[Residuals] {
        &self.residuals
    }

    /// The keys whose values are guesses, because the timings do not determine them.
    pub fn undetermined(&self) -> &[String] {
        &self.undetermined
    }

    /// The tables and rows that were left out and why, and where the machine does not
    /// reproduce a table.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
