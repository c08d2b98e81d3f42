//! How the jobs that a machine was fitted to were timed, and how far such jobs stray.

use super::Machine;
use super::section::{Read, Section};

/// What comes before each timed call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Timing {
    /// Nothing: the ranks start together.
    #[default]
    CommonStart,
    /// The call before it.
    BackToBack,
    AfterBarrier(Barrier),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Barrier {
    Dissemination,
    Tree,
    /// Open MPI's choice for the number of ranks.
    OpenMpi,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Measured {
    pub(crate) timing: Timing,
    /// Real times over predicted ones, and the nodes of the largest job that showed them.
    range: Option<([f64; 2], u32)>,
    lead: Option<f64>,
}

/// The least range of a job far larger than any measured one. It is assumed, and leans upwards
/// because what a model lacks mostly adds time.
const UNSEEN: [f64; 2] = [0.72, 1.8];
/// The doublings of the largest measured job over which the range widens to that.
const DOUBLINGS: f64 = 3.0;

impl Measured {
    pub(super) fn read(top: &Section<'_>) -> Read<Self> {
        let section = top.section("measured")?;
        let section = section.allow(&["timing", "low", "high", "nodes", "lead"])?;
        let timings = [
            ("common-start", Timing::CommonStart),
            ("back-to-back", Timing::BackToBack),
            (
                "dissemination-barrier",
                Timing::AfterBarrier(Barrier::Dissemination),
            ),
            ("tree-barrier", Timing::AfterBarrier(Barrier::Tree)),
            ("openmpi-barrier", Timing::AfterBarrier(Barrier::OpenMpi)),
        ];
        let (low, high) = (
            section.number("low", 0.001..=1.0)?,
            section.number("high", 1.0..=1e3)?,
        );
        if low.is_some() != high.is_some() {
            return Err(section.missing(if low.is_some() { "high" } else { "low" }));
        }
        let nodes = section.count("nodes", 1..=u32::MAX)?.unwrap_or(u32::MAX);
        Ok(Self {
            timing: section.choice("timing", &timings)?.unwrap_or_default(),
            lead: section.number("lead", 1.0..=1e3)?,
            range: low.zip(high).map(|(low, high)| ([low, high], nodes)),
        })
    }
}

impl Machine {
    /// The factors on a predicted time between which 80% of real jobs on so many nodes should
    /// fall. Only a machine that was fitted to several jobs knows them.
    pub fn range(&self, nodes: usize) -> Option<[f64; 2]> {
        let ([low, high], largest) = self.spec()?.measured.range?;
        let beyond = ((nodes as f64 / f64::from(largest)).log2() / DOUBLINGS).clamp(0.0, 1.0);
        // A range that is that wide already stays as it is.
        let lack = ((UNSEEN[1] / UNSEEN[0]).ln() - (high / low).ln()).max(0.0);
        let [down, up] = [low / UNSEEN[0], UNSEEN[1] / high].map(|gap| gap.ln().max(0.0));
        let step = beyond * lack / (down + up).max(f64::MIN_POSITIVE);
        Some([low / (down * step).exp(), high * (up * step).exp()])
    }

    /// The factor by which a winner must be predicted to lead, for 80% of real jobs to keep it.
    pub fn trusted_lead(&self) -> Option<f64> {
        self.spec()?.measured.lead
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_widens_past_the_measured_jobs() {
        let mut machine = Machine::load("qsnet2").unwrap();
        assert_eq!(machine.range(16), None);
        let narrow = [
            ("measured.low", "0.9"),
            ("measured.high", "1.2"),
            ("measured.nodes", "16"),
        ];
        machine.set_all(narrow).unwrap();
        let width =
            |machine: &Machine, nodes| machine.range(nodes).map(|[low, high]| high / low).unwrap();
        assert_eq!(machine.range(16), Some([0.9, 1.2]));
        assert!(width(&machine, 32) > 1.5 && width(&machine, 32) < 1.8);
        assert!((width(&machine, 128) - 2.5).abs() < 1e-9);
        assert_eq!(machine.range(128), machine.range(1024));
        machine.set("measured.high", "3").unwrap();
        assert_eq!(machine.range(1024), Some([0.9, 3.0]));
    }
}
