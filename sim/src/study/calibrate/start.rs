//! Fitting a machine file that exists: which of its values are free, and which it lacks.

use std::collections::BTreeMap;

use toml_edit::DocumentMut;

use super::curve::Curve;
use super::{CalibrateError, Scope};
use crate::machine::typical::Software;
use crate::machine::units::Unit;
use crate::machine::{Stated, canonical};
use crate::study::fit::Knob;
use crate::{Machine, MachineError};

/// A value with such a comment is known.
const KNOWN: [&str; 3] = ["set", "read", "published"];
/// One with such a comment is not. With any other, only what software decides is fitted.
const UNKNOWN: [&str; 4] = ["assumed", "fitted", "derived", "not determined"];
const SOFTWARE: [&str; 5] = [
    "protocol.",
    "shared_memory.",
    "memory.",
    "nic.latency",
    "job.call_overhead",
];
/// Others have these values' effect on every benchmark.
const REDUNDANT: [&str; 3] = ["link.node.latency", "link.local.latency", "bus.latency"];

fn is_marked(value: &Stated, marks: &[&str]) -> bool {
    let rest = |mark: &&str| value.note.strip_prefix(mark);
    marks
        .iter()
        .filter_map(rest)
        .any(|rest| !rest.starts_with(char::is_alphabetic))
}

pub(super) fn is_free(machine: &Machine, key: &str) -> bool {
    let is_software = SOFTWARE.iter().any(|start| key.starts_with(start));
    let mut values = machine.values().filter(|it| it.0 == key);
    values.any(|(_, it)| !is_marked(it, &KNOWN) && (is_software || is_marked(it, &UNKNOWN)))
}

/// The times and rates that are free and that the curves can meet, with those that follow them.
pub(super) fn knobs(machine: &Machine, curves: &[Curve]) -> Vec<Knob> {
    let is_between = curves.iter().any(|it| it.scope() == Scope::BetweenNodes);
    let is_shared = curves.iter().any(|it| it.ranks > it.nodes);
    let is_met = |key: &str| match key.split('.').next() {
        Some("shared_memory" | "node") => is_shared,
        Some("job" | "memory") => true,
        _ => is_between,
    };
    let mut knobs = BTreeMap::new();
    for (key, value) in machine.values() {
        let unit = value
            .unit
            .filter(|it| matches!(it, Unit::Seconds | Unit::BytesPerSecond));
        let number = value.number.filter(|it| it.is_finite() && *it > 0.0);
        if let (Some(unit), Some(number)) = (unit, number)
            && is_met(key)
            && is_free(machine, key)
            && !REDUNDANT.contains(&key.as_str())
            && leader(value).is_none()
        {
            knobs.insert(key.as_str(), Knob::new(key, unit, number));
        }
    }
    for (key, value) in machine.values() {
        let leader = leader(value).and_then(|leader| knobs.get_mut(leader));
        if let Some(knob) = leader.filter(|knob| value.unit == Some(knob.unit)) {
            knob.keys.push(key.clone());
        }
    }
    knobs.into_values().collect()
}

fn leader(value: &Stated) -> Option<&str> {
    Some(
        value
            .note
            .strip_prefix("same as ")?
            .split([';', ':'])
            .next()?
            .trim(),
    )
}

pub(super) fn has_gpus(machine: &Machine) -> bool {
    machine.get("node.gpu.count").is_some()
}

/// `machine` with the tables of these names from `text`, which is a part of a machine file.
pub(super) fn with_tables(
    machine: &Machine,
    names: &[&str],
    text: &str,
) -> Result<Machine, CalibrateError> {
    let parse = |text: &str| text.parse::<DocumentMut>().map_err(MachineError::new);
    let (mut own, mut other) = (parse(&machine.to_toml())?, parse(text)?);
    own.retain(|name, _| !names.contains(&canonical(name).as_str()));
    other.retain(|name, _| names.contains(&name));
    // The residuals of an earlier fit no longer hold.
    let own = own.to_string();
    let own = own
        .find("\nformat")
        .filter(|_| own.starts_with("# Residuals"))
        .map_or(&*own, |at| &own[at + 1..]);
    Ok(
        Machine::from_toml(&format!("{own}\n{}", other.to_string().trim_start()))
            .map_err(MachineError::without_line)?,
    )
}

/// Makes a rank of `machine` one of so many GPUs.
pub(super) fn with_gpus(machine: &Machine, gpus: usize) -> Result<Machine, CalibrateError> {
    let level = format!(
        "[node.gpu]\ncount = {gpus}  # assumed: the most that a job had\n\
         bandwidth = \"200 GB/s\"  # assumed\n\n"
    );
    let has_levels = machine.values().any(|it| it.0.starts_with("node."));
    let names = [&Software::TABLES[..], &["node"][..usize::from(!has_levels)]].concat();
    let machine = with_tables(machine, &names, &(level + &Software::Nccl.tables()))?;
    let mut changes = vec![(
        "job.call_overhead".to_owned(),
        Software::Nccl.call_overhead().to_owned(),
    )];
    changes.push(("job.ranks_per_node".to_owned(), gpus.to_string()));
    changes.retain(|(key, _)| {
        !machine
            .values()
            .any(|it| it.0 == key && is_marked(it.1, &KNOWN))
    });
    Ok(machine.assuming(&changes)?)
}

/// `machine` with a key for each cost that collectives can show, so that the fit can turn it.
pub(super) fn completed(machine: &Machine, software: Software) -> Result<Machine, CalibrateError> {
    let mut wanted = vec![(
        "job.call_overhead".to_owned(),
        software.call_overhead().to_owned(),
    )];
    let link = machine
        .get("link.node.bandwidth")
        .filter(|it| it.is_finite());
    let tables = machine
        .values()
        .filter_map(|it| it.0.rsplit_once('.'))
        .map(|it| it.0);
    let mut protocols: Vec<&str> = tables.filter(|it| it.starts_with("protocol.")).collect();
    protocols.dedup();
    // A link whose rate is known may be more than the library gets out of it. One whose rate is
    // fitted is what the largest messages get.
    if is_free(machine, "link.node.bandwidth") {
        protocols.sort_by_key(|table| machine.get(&format!("{table}.from")).map(|it| it as u64));
        protocols.truncate(if software == Software::Nccl {
            protocols.len().saturating_sub(1)
        } else {
            0
        });
    }
    for table in protocols {
        let rate = link.filter(|_| machine.get(&format!("{table}.bandwidth")).is_none());
        wanted.extend(rate.map(|rate| {
            (
                format!("{table}.rank_bandwidth"),
                Unit::BytesPerSecond.write(0.9 * rate),
            )
        }));
    }
    if software == Software::Mpi && machine.get("nic.latency").is_none() {
        wanted.push(("nic.latency".to_owned(), "100 ns".to_owned()));
    }
    wanted.retain(|(key, _)| machine.get(key).is_none());
    Ok(machine.assuming(&wanted)?)
}

/// A number of `machine`, as a file would state it.
pub(super) fn written(machine: &Machine, key: &str) -> Option<String> {
    let (_, value) = machine.values().find(|it| it.0 == key)?;
    let number = value.number?;
    Some(
        value
            .unit
            .map_or_else(|| number.to_string(), |unit| unit.write(number)),
    )
}
