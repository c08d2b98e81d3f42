//! The small print under a plot.

use std::collections::BTreeSet;

use gatherkit::text::format_size;

use crate::data::{Point, distinct, group};
use crate::words::counted;

/// The most names in a note, after which it gives a count.
const MAX_NAMED: usize = 8;

/// Whether bands are shaded areas. More than two of those would merge, and are drawn as bars.
pub(super) fn is_shaded(points: &[Point]) -> bool {
    distinct(points, |point| {
        point.band.map(|_| (point.source, point.name))
    })
    .iter()
    .flatten()
    .count()
        <= 2
}

/// How the times were taken: under which noise, and in how many calls.
pub(super) fn noise_notes(points: &[Point]) -> Vec<String> {
    let note = |Point { row, .. }: &Point| {
        let noise = row
            .text("noise")
            .map_or("Noise".to_owned(), |it| format!("Noise: {it}"));
        let seed = row.count("seed").map(|seed| format!(", seed {seed}"));
        Some(format!(
            "{noise}; {}{}.",
            counted(row.count("runs")?, "run"),
            seed.unwrap_or_default()
        ))
    };
    let repeated = |Point { row, .. }: &Point| {
        let calls = row.count("repeat").filter(|&calls| calls > 1)?;
        Some(format!(
            "Times are for each of {} in a row.",
            counted(calls, "call")
        ))
    };
    let notes = distinct(points, note).into_iter();
    notes.chain(distinct(points, repeated)).flatten().collect()
}

/// What the picture cannot say for itself: what its bands mean, and what it leaves out.
pub(super) fn notes(points: &[Point], has_lines: bool) -> Vec<String> {
    let mut notes = noise_notes(points);
    let bands = Vec::from_iter(
        distinct(points, |point| Some(point.band?.meaning))
            .into_iter()
            .flatten(),
    );
    if !bands.is_empty() {
        let shape = if has_lines && is_shaded(points) {
            "bands"
        } else {
            "bars"
        };
        notes.push(format!(
            "Markers are medians; {shape} run from the {}.",
            bands.join(", or from the ")
        ));
    }
    let mut list = |what: &str, is_so: fn(&Point) -> bool| {
        let sizes = BTreeSet::from_iter(
            points
                .iter()
                .filter(|point| is_so(point))
                .map(|point| point.row.bytes()),
        );
        let all_alike = points
            .iter()
            .all(|point| is_so(point) == sizes.contains(&point.row.bytes()));
        let affected = group(points.iter().filter(|point| is_so(point)), |point| {
            point.name
        });
        if all_alike && sizes.len() == 1 && affected.len() > 1 {
            notes.extend(
                sizes
                    .iter()
                    .map(|&bytes| format!("{what}: every algorithm at {}.", format_size(bytes))),
            );
            return;
        }
        let mut names = Vec::new();
        for (name, own) in group(points, |point| point.name) {
            match own.iter().filter(|point| is_so(point)).count() {
                0 => {}
                all if all == own.len() => names.push(name.to_owned()),
                some => names.push(format!("{name} ({some} of {} points)", own.len())),
            }
        }
        if names.len() > MAX_NAMED {
            let more = names.split_off(MAX_NAMED - 1).len();
            names.push(format!("and {more} more"));
        }
        notes.extend((!names.is_empty()).then(|| format!("{what}: {}.", names.join(", "))));
    };
    list("Skipped", |point| {
        point.latency.is_none() && !point.row.is_wrong()
    });
    list("Wrong data, so not drawn", |point| point.row.is_wrong());
    list("Not proved correct", |point| point.row.is_unproved());
    list("Zero latency, which a log axis cannot show", |point| {
        point.latency.is_some() && point.drawn().is_none()
    });
    if has_lines {
        notes.extend(coinciding(points));
    }
    notes
}

/// Names the lines that hide each other from end to end.
fn coinciding(points: &[Point]) -> Option<String> {
    let lines = group(
        points.iter().filter(|point| point.drawn().is_some()),
        |point| (point.source, point.name),
    );
    let course = |point: &&Point| {
        (
            point.row.nodes(),
            point.row.ranks(),
            point.row.bytes(),
            point.latency.map(f64::to_bits),
        )
    };
    let alike = group(lines, |((source, _), line)| {
        (*source, BTreeSet::from_iter(line.iter().map(course)))
    });
    let names = alike
        .values()
        .filter(|lines| lines.len() > 1)
        .map(|lines| Vec::from_iter(lines.iter().map(|line| line.0.1)).join(" = "));
    let names = Vec::from_iter(BTreeSet::from_iter(names));
    (!names.is_empty()).then(|| format!("Lines that coincide: {}.", names.join("; ")))
}
