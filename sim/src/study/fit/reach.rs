//! Which simulations a knob can change, so that its slopes cost only those.

use std::collections::BTreeSet;
use std::ops::Range;

use gatherkit::schedule::{Op, Round, Schedule};
use rayon::prelude::*;

use super::Knob;
use crate::Machine;

/// For each knob, whether it can change the time of each schedule.
pub(crate) fn reach(knobs: &[Knob], machine: &Machine, schedules: &[&Schedule]) -> Vec<Vec<bool>> {
    let traffic: Vec<_> = schedules.par_iter().map(|it| traffic(it)).collect();
    let reach = |knob: &Knob| {
        let uses = knob.keys.iter().map(|key| messages_of(key, machine));
        let uses: Vec<_> = uses.collect();
        let reached = |sent: &BTreeSet<Message>| {
            let is_sent = |sizes| sent.range(sizes).next().is_some();
            uses.iter().cloned().any(|sizes| sizes.is_none_or(is_sent))
        };
        traffic.iter().map(reached).collect()
    };
    knobs.iter().map(reach).collect()
}

/// Whether it stays inside a node, and its size.
type Message = (bool, u64);

/// The messages that `key` applies to, if it belongs to a protocol.
fn messages_of(key: &str, machine: &Machine) -> Option<Range<Message>> {
    let (family, _) = key.split_once('.')?;
    let local = family == "shared_memory";
    (local || family == "protocol").then_some(())?;
    let from = |key: &str| {
        let table = key.rsplit_once('.').map_or(key, |parts| parts.0);
        machine.get(&format!("{table}.from")).unwrap_or(0.0) as u64
    };
    let start = from(key);
    // Handshakes and ranks that share a node may borrow the first protocol's costs.
    (local || start > 0).then_some(())?;
    let others = machine.values().filter(|(key, _)| key.starts_with(family));
    let end = others.map(|it| from(it.0)).filter(|&size| size > start);
    Some((local, start)..(local, end.min().unwrap_or(u64::MAX)))
}

fn traffic(schedule: &Schedule) -> BTreeSet<Message> {
    let layout = schedule.problem().layout();
    let (mut sent, mut round) = (BTreeSet::new(), Round::default());
    for rank in schedule.problem().all_ranks() {
        for index in 0..schedule.rounds(rank) {
            schedule.round(rank, index, &mut round);
            for op in round.ops() {
                match *op {
                    Op::Send { to, span, .. } => {
                        sent.insert((layout.node_of(to) == layout.node_of(rank), span.len()));
                    }
                    Op::Multicast { span, .. } => {
                        sent.extend([(false, span.len()), (true, span.len())])
                    }
                    _ => {}
                }
            }
        }
    }
    sent
}
