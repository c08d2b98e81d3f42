//! The ways to fit a machine with a network, and the choice between them.

use gatherkit::{Collective, Layout};

use super::curve::Curve;
use super::draft::{Draft, Frame};
use super::result::REPRODUCED_WITHIN;
use super::timings::{Pattern, Statistic};
use super::{CalibrateError, Calibrator, Scope, estimate, memory, polish, prior, start};
use crate::Machine;
use crate::machine::typical::Software;

/// A machine, and the keys that the timings leave open.
type Fitted = (Machine, Vec<String>);

/// Up to so many messages, a second fit takes about a second.
const WORTH_TWO_FITS: u64 = 100_000;
/// The values of a draft that are not in a protocol's table, but depend on the protocols.
const PATH: [&str; 2] = ["link.node.bandwidth", "nic.latency"];
const TIMING: &str = "measured.timing";

impl Calibrator<'_> {
    pub(super) fn fit_network(
        &self,
        curves: &mut [Curve],
        warnings: &mut Vec<String>,
    ) -> Result<Fitted, CalibrateError> {
        let mut start = self.start.clone();
        if let Some(start) = &mut start {
            // A setting may also be meant for a table that only the fit will add.
            let _ = start.set_all(self.settings.iter().cloned());
            // How far its own jobs strayed says nothing of another fit.
            for key in [&["measured.low", "measured.high"][..], &["measured.nodes"]] {
                let _ = start.set_all(key.iter().map(|key| (key, "")));
            }
            for curve in curves.iter_mut() {
                let warning = start.check_hosts(curve.layout())?;
                warnings.extend(warning.filter(|it| !warnings.contains(it)));
                curve.plan_for(start, self.registry);
            }
        }
        let (start, software) = (start.as_ref(), curves[0].software());
        if curves
            .iter()
            .any(|it| !matches!(it.pattern, Pattern::Collective(_)))
        {
            return self.by_protocols(start, curves);
        }
        let as_given = curves.to_vec();
        let typical = self.by_typical(start, curves, software)?;
        if software == Software::Nccl
            || messages(curves) > WORTH_TWO_FITS
            || is_reproduced(&typical.0, curves)?
        {
            return Ok(typical);
        }
        // A dense, quiet table may show switches of protocol at other sizes than the typical ones.
        match self.by_protocols(start, &as_given) {
            Ok(found) if is_reproduced(&found.0, &as_given)? => {
                curves.clone_from_slice(&as_given);
                Ok(found)
            }
            _ => Ok(typical),
        }
    }

    fn frame(&self, curves: &[Curve], software: Software) -> Frame {
        let most = |of: &dyn Fn(&Curve) -> usize| curves.iter().map(of).max().unwrap_or(1);
        let capacity = self.nodes.unwrap_or(4096).clamp(2, Layout::MAX_RANKS);
        Frame {
            topology: self.topology,
            capacity: capacity.max(most(&|curve| curve.nodes)),
            job_nodes: self.nodes.unwrap_or(64).clamp(1, capacity),
            ranks_per_node: most(&|curve| match curve.pattern {
                Pattern::Collective(_) if curve.nodes > 1 || software == Software::Nccl => {
                    curve.ranks.div_ceil(curve.nodes)
                }
                _ => 1,
            }),
            link: None,
        }
    }

    /// For collectives alone.
    fn by_typical(
        &self,
        start: Option<&Machine>,
        curves: &mut [Curve],
        software: Software,
    ) -> Result<Fitted, CalibrateError> {
        let frame = self.frame(curves, software);
        let typical = || Machine::from_toml(&Draft::typical(&frame, software));
        let mut machine = start::with_tables(&start.cloned().map_or_else(typical, Ok)?, &[], "")?;
        if software == Software::Nccl && !start::has_gpus(&machine) {
            machine = start::with_gpus(&machine, frame.ranks_per_node)?;
        }
        machine.set_all(self.settings.iter().cloned())?;
        let machine = start::completed(&machine, software)?;
        let is_stated = machine.values().any(|it| it.0 == TIMING);
        let Some(timing) = usual_timing(curves).filter(|_| !is_stated) else {
            return prior::fit(&machine, curves, self.registry);
        };
        let timed = machine.assuming(&[(TIMING.to_owned(), timing.to_owned())])?;
        let timed = prior::fit(&timed, curves, self.registry)?;
        // Gathers show whether the ranks left a barrier, because their root leaves it first.
        let is_gather = |it: &Curve| it.pattern == Pattern::Collective(Collective::Gather);
        if !curves.iter().any(is_gather) || messages(curves) > WORTH_TWO_FITS {
            return Ok(timed);
        }
        let to_beat = 0.8 * polish::mean_error(&timed.0, curves)?;
        let mut again = curves.to_vec();
        let together = prior::fit(&machine, &mut again, self.registry)?;
        if polish::mean_error(&together.0, &again)? < to_beat {
            curves.clone_from_slice(&again);
            return Ok(together);
        }
        Ok(timed)
    }

    /// Reads the protocols off the plainest curves.
    fn by_protocols(
        &self,
        start: Option<&Machine>,
        curves: &[Curve],
    ) -> Result<Fitted, CalibrateError> {
        let mut frame = self.frame(curves, Software::Mpi);
        let known = start.filter(|it| !start::is_free(it, PATH[0]));
        frame.link = known
            .and_then(|it| it.get(PATH[0]))
            .filter(|it| it.is_finite());
        let remote = estimate::protocols(curves, Scope::BetweenNodes);
        let local = estimate::protocols(curves, Scope::InsideNode);
        let measured = [("protocol", &remote), ("shared_memory", &local)];
        let measured: Vec<&str> = measured
            .iter()
            .filter(|it| !it.1.is_empty())
            .map(|it| it.0)
            .collect();
        let draft = |memory: Option<memory::Memory>| {
            let draft = Draft::new(&frame, &remote, &local, memory);
            let mut machine = Machine::from_toml(&draft.text)?;
            if let Some(start) = start {
                let path = PATH.into_iter().filter(|_| !remote.is_empty());
                let keys = path.chain(["memory.bandwidth", "memory.cache"]);
                let keys =
                    keys.filter(|key| start.get(key).is_none() || start::is_free(start, key));
                let written = |key: &str| Some((key.to_owned(), start::written(&machine, key)?));
                let values: Vec<_> = keys.filter_map(written).collect();
                machine = start::with_tables(start, &measured, &draft.text)?.assuming(&values)?;
            }
            machine.set_all(self.settings.iter().cloned())?;
            Ok::<_, CalibrateError>((machine, draft.knobs()))
        };
        let memory = memory::estimate(curves, |memory| Ok(draft(memory)?.0))?;
        let (machine, mut knobs) = draft(memory)?;
        // A setting may also have removed a knob's whole table.
        let is_free = |key: &String| {
            let table = key.split('.').next().unwrap_or(key);
            match start {
                None => machine.values().any(|it| it.0 == key && it.1.note != "set"),
                Some(_)
                    if ["protocol", "shared_memory"].contains(&table)
                        && !measured.contains(&table) =>
                {
                    false
                }
                Some(_) => start::is_free(&machine, key),
            }
        };
        for knob in &mut knobs {
            knob.keys.retain(is_free);
            let own = knob.keys.first().and_then(|key| machine.get(key));
            if let Some(own) = own.filter(|it| start.is_some() && it.is_normal()) {
                knob.start = own;
            }
        }
        knobs.retain(|knob| !knob.keys.is_empty());
        polish::polish(&machine, &knobs, curves, 1)
    }
}

fn messages(curves: &[Curve]) -> u64 {
    curves.iter().map(Curve::messages).sum()
}

/// How benchmarks of these libraries time a call. A mean over the ranks hides a barrier's skew.
fn usual_timing(curves: &[Curve]) -> Option<&'static str> {
    match curves[0].software() {
        Software::Nccl => Some("back-to-back"),
        _ if curves.iter().any(|it| it.statistic == Statistic::MeanRank) => None,
        _ if curves.iter().any(|it| it.names("openmpi")) => Some("openmpi-barrier"),
        _ => Some("dissemination-barrier"),
    }
}

fn is_reproduced(machine: &Machine, curves: &[Curve]) -> Result<bool, CalibrateError> {
    let points = curves.iter().flat_map(|curve| &curve.points);
    let mut pairs = points.zip(polish::simulate(machine, curves)?);
    Ok(pairs.all(|(point, us)| (us / point.us - 1.0).abs() <= REPRODUCED_WITHIN))
}
