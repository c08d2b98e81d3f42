//! An explanation as JSON and as tables.

use std::cmp::Reverse;

use gatherkit::{Problem, Rank, Schedule, Spec};
use gatherkit_sim::goal::Goal;
use gatherkit_sim::{Explanation, ResourceUse, Time};
use indicatif::HumanBytes;
use serde_json::json;

use crate::output::{self, Results, grouped, microseconds};

/// The table has the busiest few of each kind, so that the CPUs cannot crowd out the links.
const RESOURCES_OF_A_KIND: usize = 2;

pub(super) struct Summary<'a> {
    pub(super) algorithm: &'a Spec,
    pub(super) problem: &'a Problem,
    /// A GOAL file has none.
    pub(super) schedule: Option<&'a Schedule>,
    pub(super) why: &'a Explanation,
}

struct Scratch {
    rank: Rank,
    most: u64,
    total: u64,
}

impl Summary<'_> {
    fn latency(&self) -> Time {
        self.why.outcome().latency()
    }

    fn ran(&self) -> String {
        let unproved = || format!("{} ({})", self.algorithm, Goal::UNPROVED);
        self.schedule.map_or_else(unproved, Schedule::ran)
    }

    fn share(&self, time: Time) -> f64 {
        time.as_ps() as f64 / self.latency().as_ps().max(1) as f64
    }

    fn over_bound(&self) -> Option<f64> {
        (self.why.bound() > Time::ZERO).then(|| self.latency().as_us() / self.why.bound().as_us())
    }

    fn scratch(&self) -> Scratch {
        let mut scratch = Scratch {
            rank: Rank::new(0),
            most: 0,
            total: 0,
        };
        for rank in self.problem.all_ranks() {
            let bytes = self.schedule.map_or(0, |it| it.scratch_len(rank));
            scratch.total = scratch.total.saturating_add(bytes);
            if bytes > scratch.most {
                (scratch.rank, scratch.most) = (rank, bytes);
            }
        }
        scratch
    }

    pub(super) fn results(&self) -> Results {
        let (why, problem, scratch) = (self.why, self.problem, self.scratch());
        let rows = why.critical_path().into_iter().map(|(cause, time)| {
            json!({"cause": cause.name(), "time_us": time.as_us(), "time_ps": time.as_ps(), "share": self.share(time)})
        });
        let resources = why.resources().iter().map(|it| {
            json!({
                "name": it.name, "kind": it.kind.name(), "busy_us": it.busy.as_us(),
                "utilisation": self.share(it.busy), "waited_us": it.waited.as_us(), "bytes": it.bytes,
            })
        });
        let levels = why
            .levels()
            .iter()
            .map(|it| json!({"name": it.name, "messages": it.messages, "bytes": it.bytes}));
        let unexpected = why.unexpected();
        Results::new("explain", rows)
            .with("collective", problem.collective())
            .with("algorithm", self.algorithm)
            .with("ran", self.ran())
            .with("nodes", problem.layout().nodes().len())
            .with("ranks", problem.ranks())
            .with("bytes", problem.total_bytes() / problem.ranks() as u64)
            .with("latency_us", self.latency().as_us())
            .with("latency_ps", self.latency().as_ps())
            .with("bound_us", why.bound().as_us())
            .with("bound_reason", why.bound_reason())
            .with("bound_cut", why.bound_cut())
            .with("over_bound", self.over_bound())
            .with("messages", why.outcome().messages())
            .with("critical_ranks", Vec::from_iter(why.critical_ranks().iter().map(|rank| rank.get())))
            .with("resources", Vec::from_iter(resources))
            .with("levels", Vec::from_iter(levels))
            .with("unexpected", json!({"rank": unexpected.rank.get(), "messages": unexpected.messages, "bytes": unexpected.bytes}))
            .with("scratch", json!({"rank": scratch.rank.get(), "bytes": scratch.most, "total_bytes": scratch.total}))
    }

    pub(super) fn tables(&self, title: &str) -> String {
        [
            format!("{title}\n"),
            self.facts(),
            self.critical_path(),
            self.resources(),
            self.levels(),
        ]
        .join("\n")
    }

    fn facts(&self) -> String {
        let (why, scratch, unexpected) = (self.why, self.scratch(), self.why.unexpected());
        let distance = self
            .over_bound()
            .map(|ratio| format!("; the latency is {ratio:.2} times that"));
        let ranks = Vec::from_iter(
            why.critical_ranks()
                .iter()
                .map(|rank| rank.get().to_string()),
        );
        let facts = [
            ("ran", self.ran()),
            (
                "latency",
                format!("{} µs", microseconds(self.latency().as_us())),
            ),
            (
                "lower bound",
                format!(
                    "{} µs{}",
                    microseconds(why.bound().as_us()),
                    distance.unwrap_or_default()
                ),
            ),
            ("why", why.bound_reason().to_owned()),
            ("messages", grouped(why.outcome().messages())),
            (
                "unexpected messages",
                match unexpected.messages {
                    0 => "none".to_owned(),
                    most => format!(
                        "at most {} at once, on rank {}, which buffers {}",
                        grouped(most),
                        unexpected.rank.get(),
                        HumanBytes(unexpected.bytes)
                    ),
                },
            ),
            (
                "scratch memory",
                match scratch.most {
                    0 => "none".to_owned(),
                    most => format!(
                        "at most {}, on rank {}; {} in all",
                        HumanBytes(most),
                        scratch.rank.get(),
                        HumanBytes(scratch.total)
                    ),
                },
            ),
            ("last critical ranks", ranks.join(" → ")),
        ];
        facts
            .map(|(name, value)| format!(" {name:<21}{value}\n"))
            .concat()
    }

    /// The times have the digits of the latency, and are rounded so that the column adds up.
    fn critical_path(&self) -> String {
        let mut causes = self.why.critical_path();
        causes.sort_by_key(|&(_, time)| Reverse(time));
        let total = microseconds(self.latency().as_us());
        let digits = total
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len());
        let unit = 10u64.pow(6 - digits as u32);
        let units = total.replace([',', '.'], "").parse().unwrap_or(0);
        let times = Vec::from_iter(causes.iter().map(|(_, time)| time.as_ps()));
        let line = |name: &str, time: Time, units: u64| {
            if time == Time::ZERO {
                return vec![name.to_owned(), "–".to_owned(), String::new()];
            }
            let shown = match digits {
                0 => grouped(units),
                _ => format!("{:.digits$}", (units * unit) as f64 / 1e6),
            };
            vec![name.to_owned(), shown, percent(self.share(time))]
        };
        let lines = causes.iter().zip(apportion(&times, unit, units));
        let lines = lines.map(|(&(cause, time), units)| line(cause.name(), time, units));
        output::table(
            ["critical path", "µs", "share"],
            lines.chain([line("total", self.latency(), units)]),
            1..,
        )
    }

    fn resources(&self) -> String {
        let all = self.why.resources();
        let leads = |&(index, it): &(usize, &ResourceUse)| {
            all[..index]
                .iter()
                .filter(|other| other.kind == it.kind)
                .count()
                < RESOURCES_OF_A_KIND
        };
        let lines = all.iter().enumerate().filter(leads).map(|(_, it)| {
            let waited = if it.waited > Time::ZERO {
                microseconds(it.waited.as_us())
            } else {
                "–".to_owned()
            };
            vec![
                it.name.clone(),
                microseconds(it.busy.as_us()),
                percent(self.share(it.busy)),
                waited,
                HumanBytes(it.bytes).to_string(),
            ]
        });
        output::table(
            [
                "busiest resources",
                "busy µs",
                "share",
                "all waits µs",
                "bytes",
            ],
            lines,
            1..,
        )
    }

    fn levels(&self) -> String {
        let lines = self.why.levels().iter().map(|it| {
            vec![
                it.name.clone(),
                grouped(it.messages),
                HumanBytes(it.bytes).to_string(),
            ]
        });
        output::table(["traffic by level", "crossings", "bytes"], lines, 1..)
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The parts in whole units that sum to `total`. Those with the largest remainders are rounded up.
fn apportion(parts: &[u64], unit: u64, total: u64) -> Vec<u64> {
    let mut units = Vec::from_iter(parts.iter().map(|part| part / unit));
    let mut order = Vec::from_iter(0..parts.len());
    order.sort_by_key(|&index| Reverse(parts[index] % unit));
    order.truncate(total.saturating_sub(units.iter().sum()) as usize);
    order.into_iter().for_each(|index| units[index] += 1);
    units
}
