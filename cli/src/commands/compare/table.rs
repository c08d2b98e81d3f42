//! A comparison as tables for people: an algorithm to a line, a size to a column.

use std::collections::HashMap;
use std::hash::Hash;

use gatherkit::text::format_size;
use gatherkit_sim::results::Record;

use crate::markup::{Grid, Markup};
use crate::output::{self, grouped, microseconds};

/// The 8-byte gather on 980 × 4 ranks, from the abstract of Roweth and Addison, "Optimised
/// Gather Collectives on QsNetII", EuroPVM/MPI 2005.
const PAPER_US: f64 = 88.0;

pub(crate) struct Tables<'a> {
    pub(crate) rows: &'a [Record],
    /// Where a row ran.
    pub(crate) machine: &'a dyn Fn(&Record) -> String,
    /// Whether the sizes are means.
    pub(crate) uneven: bool,
}

impl Tables<'_> {
    pub(crate) fn to_text(&self) -> String {
        let mut text = String::new();
        for grids in self.grids() {
            text += &format!("{}\n\n", grids[0].caption);
            for grid in &grids {
                let starred = |(cell, wins): &(String, bool)| {
                    format!("{}{cell}", if *wins { "* " } else { "" })
                };
                let lines = grid
                    .lines
                    .iter()
                    .map(|line| line.iter().map(starred).collect());
                text += &output::table(grid.columns.iter().map(|column| &column.0), lines, 1..);
                text += "\n";
                text.extend(grid.notes.iter().map(|note| format!(" {note}\n")));
                text.extend((!grid.notes.is_empty()).then_some("\n"));
            }
        }
        text + "* the fastest at that block size. No algorithm can beat the lower bound.\n"
    }

    pub(crate) fn to(&self, markup: Markup) -> String {
        let table = |mut grid: Grid| {
            grid.caption += ". The fastest at each block size is in bold.";
            grid.to(markup)
        };
        Vec::from_iter(self.grids().into_iter().flatten().map(table)).join("\n")
    }

    /// One for each machine, collective and job, and more where the sizes would not fit a line.
    fn grids(&self) -> Vec<Vec<Grid>> {
        let job = |row: &&Record| {
            (
                (self.machine)(row),
                row.collective().to_owned(),
                row.nodes(),
                row.ranks(),
            )
        };
        let grids = |(job, rows): (_, Vec<&Record>)| {
            let (machine, collective, nodes, ranks) = job;
            let runs = rows.iter().find_map(|row| row.count("runs"));
            let what = runs.map_or("latency in µs".to_owned(), |runs| {
                format!("median of {runs} runs in µs (5th–95th percentile)")
            });
            let calls = rows[0].count("repeat").filter(|&calls| calls > 1);
            let each =
                calls.map(|calls| format!(", for each of {} calls in a row", grouped(calls)));
            let noise = rows[0]
                .text("noise")
                .map(|noise| format!(", with noise {noise}"));
            let what = what + &String::from_iter(each.into_iter().chain(noise));
            let caption = format!(
                "{collective} on {machine}, {}: {what}",
                output::job(nodes, ranks)
            );
            let sizes = group(rows.iter().copied(), |row| row.bytes());
            let lines = group(rows.iter().copied(), |row| name(row));
            let parts = sizes.chunks(if runs.is_some() { 3 } else { 6 });
            let mut grids = Vec::from_iter(parts.map(|sizes| self.grid(&caption, &lines, sizes)));
            if let Some(last) = grids.last_mut() {
                last.notes = lines.iter().flat_map(remarks).collect();
                last.notes.extend(sizes.iter().filter_map(tie));
                last.notes.extend(doubts(&sizes));
            }
            grids
        };
        group(self.rows, job).into_iter().map(grids).collect()
    }

    fn grid(
        &self,
        caption: &str,
        lines: &[(String, Vec<&Record>)],
        sizes: &[(u64, Vec<&Record>)],
    ) -> Grid {
        type Cell<'a> = &'a dyn Fn(&[&Record]) -> Option<(String, bool)>;
        let line = |title: &str, cell: Cell| {
            let cells = sizes
                .iter()
                .map(|(_, rivals)| cell(rivals).unwrap_or_default());
            Vec::from_iter(std::iter::once((title.to_owned(), false)).chain(cells))
        };
        let timed = |(title, _): &(String, _)| {
            line(title, &|rivals| {
                Some(cell(rivals.iter().find(|row| name(row) == *title)?, rivals))
            })
        };
        let bound = |rivals: &[&Record]| rivals.iter().find_map(|row| row.time("bound_us"));
        let has_bound = sizes.iter().any(|(_, rivals)| bound(rivals).is_some());
        let bound = line("(lower bound)", &|rivals| {
            Some((microseconds(bound(rivals)?), false))
        });
        let mean = if self.uneven { "mean " } else { "" };
        Grid {
            caption: caption.to_owned(),
            columns: line("algorithm", &|rivals| {
                Some((mean.to_owned() + &format_size(rivals[0].bytes()), true))
            }),
            lines: lines
                .iter()
                .map(timed)
                .chain(has_bound.then_some(bound))
                .collect(),
            notes: Vec::new(),
        }
    }
}

/// The algorithm, with those of the varied parameters that it has.
fn name(row: &Record) -> String {
    let ran = row.ran().filter(|ran| !ran.is_choice_of(row.algorithm()));
    let varied = row.fields().iter().filter_map(|(key, value)| {
        let parameter = key
            .to_lowercase()
            .strip_prefix("algorithm.")?
            .replace('_', "-");
        let has = |spec: &str| {
            spec.split([':', ','])
                .any(|it| it.split('=').next() == Some(&parameter))
        };
        let shown = format!(" {parameter}={}", value.as_str()?);
        ran.map_or(row.ran().is_none(), |ran| has(&ran.spec))
            .then_some(shown)
    });
    row.algorithm().to_owned() + &String::from_iter(varied)
}

fn cell(row: &Record, rivals: &[&Record]) -> (String, bool) {
    let Some(latency) = row.latency_us() else {
        return (
            if row.is_wrong() { "WRONG" } else { "skipped" }.to_owned(),
            false,
        );
    };
    let mut text = microseconds(latency);
    if let Some((low, high)) = row.time("p5_us").zip(row.time("p95_us")) {
        text += &format!(" ({}–{})", microseconds(low), microseconds(high));
    }
    let proved = rivals.iter().filter(|row| !row.is_unproved());
    let mut times = proved.filter_map(|row| row.latency_us());
    (
        text,
        !row.is_unproved() && times.all(|other| latency <= other),
    )
}

/// Says where a line is not plainly the algorithm asked for: selected, adapted or skipped.
fn remarks((name, rows): &(String, Vec<&Record>)) -> Vec<String> {
    let remark = |row: &&&Record| match (row.ran(), row.text("skipped")) {
        (_, Some(reason)) => format!("skipped: {reason}"),
        (Some(ran), _) if ran.is_choice_of(row.algorithm()) => format!("ran {ran}"),
        (ran, _) => ran.map(|ran| ran.notes.join("; ")).unwrap_or_default(),
    };
    let placed = |(said, own): (String, Vec<&&Record>)| {
        let sizes = group(own.iter(), |row| format_size(row.bytes()));
        let sizes = Vec::from_iter(sizes.into_iter().map(|(size, _)| size));
        match own.len() == rows.len() {
            true => format!("{name}: {said}"),
            false => format!("{name} at {}: {said}", sizes.join(", ")),
        }
    };
    let remarks = group(rows, remark).into_iter();
    remarks
        .filter(|(said, _)| !said.is_empty())
        .map(placed)
        .collect()
}

/// Names those that the fastest at one size leads only within the noise, as the map of winners does.
fn tie((bytes, rivals): &(u64, Vec<&Record>)) -> Option<String> {
    let proved = rivals.iter().filter(|row| !row.is_unproved());
    let timed = Vec::from_iter(proved.filter_map(|row| Some((row.latency_us()?, *row))));
    let &(best, winner) = timed.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
    // Below six runs there is no interval for the median.
    let reach = winner.time("median_high_us").or(winner.time("max_us"))?;
    let tied = timed.iter().filter(|(time, row)| {
        let low = row.time("median_low_us").or(row.time("min_us"));
        *time > best && low.is_some_and(|low| low <= reach)
    });
    let names = Vec::from_iter(group(tied, |it| name(it.1)).into_iter().map(|it| it.0));
    (!names.is_empty()).then(|| {
        format!(
            "at {} the lead over {} is within the noise.",
            format_size(*bytes),
            names.join(", ")
        )
    })
}

/// On a machine that was fitted to real jobs, how far those stray, and which leads they could undo.
fn doubts(sizes: &[(u64, Vec<&Record>)]) -> Vec<String> {
    let mut rows = sizes.iter().flat_map(|(_, rivals)| rivals);
    let range = rows.find_map(|row| {
        let factor = |key| Some(row.time(key)? / row.latency_us().filter(|&time| time > 0.0)?);
        let (low, high) = (factor("low_us")?, factor("high_us")?);
        Some(format!(
            "80% of real jobs should take {low:.2} to {high:.2} times these, from a common start."
        ))
    });
    let close = sizes.iter().filter_map(|(bytes, rivals)| {
        let trusted = rivals.iter().find_map(|row| row.get("trusted_lead")?.as_f64())?;
        let timed = rivals.iter().filter_map(|row| Some((row.latency_us()?, row)));
        let by_time = |a: &(f64, _), b: &(f64, _)| a.0.total_cmp(&b.0);
        let (best, winner) = timed.clone().min_by(by_time)?;
        let ran = |row: &Record| row.ran().map(|ran| ran.spec.clone());
        let others = timed.filter(|(time, row)| *time > best && ran(row) != ran(winner));
        let (next, rival) = others.min_by(by_time).filter(|(next, _)| *next < best * trusted)?;
        let [lead, trusted] = [next / best, trusted].map(|factor| (factor - 1.0) * 100.0);
        Some(format!(
            "at {} the lead over {} is {lead:.0}%, too small to trust: real jobs move one by {trusted:.0}%.",
            format_size(*bytes),
            name(rival)
        ))
    });
    range.into_iter().chain(close).collect()
}

/// The paper's figure beside ours, if the rows have that point.
pub(super) fn beside_the_paper(rows: &[Record]) -> String {
    let point = |row: &&Record| {
        (row.collective(), row.algorithm()) == ("gather", "qsnet")
            && (row.nodes(), row.ranks(), row.bytes()) == (980, 3920, 8)
    };
    let ours = rows
        .iter()
        .find(point)
        .and_then(|row| Some((row.latency_us()?, row.ranks())));
    ours.map_or(String::new(), |(ours, ranks)| {
        format!(
            "qsnet gather of 8 B on {} ranks: {} µs here, {PAPER_US} µs in the paper (Roweth and Addison, 2005).\n\
             Two assumptions were chosen to meet that figure, so this is no validation.\n",
            grouped(ranks),
            microseconds(ours)
        )
    })
}

/// The items with each key, in the order that the keys first appear.
fn group<T, K: Clone + Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}
