//! The kinds of plot, and how their panels are arranged.

mod curves;
mod notes;
mod predictions;
mod ranking;
pub(crate) mod winners;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use gatherkit::text::format_size;

pub(crate) use predictions::has_predictions;

use self::notes::{is_shaded, noise_notes, notes};
use crate::along::Along;
use crate::data::{Data, Point, distinct, group};
use crate::draw::{Block, Scale};
use crate::results::Results;
use crate::words::{capitalised, counted, figure, grouped, job};

/// An axis makes room for a band up to this multiple of its median.
const MAX_BAND: f64 = 100.0;
/// The room between two plots.
const GAP: f64 = 14.0;

/// What is asked of a figure's size and axes. What is not given is chosen to suit it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shape {
    /// The width of the whole.
    pub(crate) room: Option<f64>,
    /// The height of each plotted area.
    pub(crate) height: Option<f64>,
    pub(crate) x: Option<RangeInclusive<u64>>,
    pub(crate) y: Option<RangeInclusive<f64>>,
}

impl Shape {
    /// The width of each of so many plots side by side.
    fn cell(&self, across: usize) -> Option<f64> {
        Some((self.room? + GAP) / across as f64 - GAP)
    }

    /// How many plots of at least this width fit side by side.
    fn most(&self, width: f64, otherwise: usize) -> usize {
        self.room
            .map_or(otherwise, |room| ((room / width) as usize).max(1))
    }

    fn times(&self, extent: impl Iterator<Item = f64>, length: f64) -> Scale {
        match &self.y {
            Some(range) => Scale::between(*range.start(), *range.end(), length, 20.0),
            None => Scale::times(extent, length, 20.0),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Chart<'a> {
    Latency(Along<'a>),
    /// Latency over the least at the same place.
    Relative(Along<'a>),
    Predictions,
    Winners,
}

impl<'a> Chart<'a> {
    pub(crate) fn axis(self) -> Option<Along<'a>> {
        match self {
            Self::Latency(axis) | Self::Relative(axis) => Some(axis),
            Self::Predictions | Self::Winners => None,
        }
    }

    pub(crate) fn heading(self) -> String {
        match self {
            Self::Latency(Along::Size) => "Latency by size",
            Self::Latency(Along::Nodes) => "Latency by node count",
            Self::Latency(Along::Ranks) => "Latency by rank count",
            Self::Latency(Along::Varied(varied)) => return format!("Latency by {}", varied.key),
            Self::Relative(_) => "Latency relative to the fastest",
            Self::Predictions => "Predicted against measured",
            Self::Winners => "The fastest algorithm",
        }
        .to_owned()
    }

    pub(crate) fn draw(self, data: &Data, results: &[Results], shape: &Shape) -> Block {
        let block = match self {
            _ if data.points.is_empty() => Block::default(),
            Self::Latency(axis) => latency(data, axis, false, shape),
            Self::Relative(axis) => latency(data, axis, true, shape),
            Self::Predictions => predictions::draw(data, results, shape),
            Self::Winners => winners::draw(data, shape),
        };
        match block.height > 0.0 {
            true => block,
            false => Block::note("There are no rows to plot.", shape.room.unwrap_or(400.0)),
        }
    }
}

/// The points that share a pair of axes.
struct Panel<'a> {
    title: String,
    /// The title of the axis of latency.
    quantity: &'static str,
    points: Vec<Point<'a>>,
}

/// A part for each collective. They stand side by side if each has one panel.
fn latency(data: &Data, axis: Along, relative: bool, shape: &Shape) -> Block {
    let is_shown = |point: &Point| match (axis, axis.of(point.row)) {
        (Along::Varied(_), place) => place > 0,
        (_, place) => shape.x.as_ref().is_none_or(|range| range.contains(&place)),
    };
    let parts = group(data.points.iter().copied().filter(is_shown), |point| {
        point.row.collective()
    });
    let parts = Vec::from_iter(
        parts
            .into_values()
            .map(|points| (panels(data, &points, axis, relative), points)),
    );
    let has_lines = |panel: &Panel| distinct(&panel.points, |point| axis.of(point.row)).len() > 1;
    let fit = match parts.iter().all(|(panels, _)| panels.iter().any(has_lines)) {
        true => shape.most(230.0, 3),
        false => shape.most(340.0, 2),
    };
    let most = parts
        .iter()
        .map(|(panels, _)| panels.len())
        .max()
        .unwrap_or(1);
    let across = fit.min(match most {
        1 => parts.len().clamp(1, 2),
        4 if fit == 3 => 2,
        _ => most,
    });
    let blocks = parts.iter().map(|(panels, points)| {
        let has_lines = panels.iter().any(has_lines);
        let draw = if has_lines {
            curves::draw
        } else {
            ranking::draw
        };
        let plot = draw(data, panels, axis, across, shape);
        let notes = notes(points, has_lines);
        let note = Block::column(notes.iter().map(|note| Block::note(note, plot.width)), 0.0);
        Block::column([plot, note], 8.0).part()
    });
    Block::grid(blocks.collect(), if most == 1 { across } else { 1 }, GAP)
}

fn panels<'a>(data: &Data, points: &[Point<'a>], axis: Along, relative: bool) -> Vec<Panel<'a>> {
    // What the panels differ in. Anything finer splits them only where one source has several
    // values of it, so that a run on threads lies over a simulation with as many ranks.
    let coarse = |point: &Point| {
        let (row, variant) = (point.row, data.variant(point.row, axis));
        match axis {
            Along::Size => (row.ranks(), variant),
            _ => (row.bytes(), variant),
        }
    };
    let fine = |point: &Point<'a>| {
        let (row, each) = (point.row, point.row.ranks().div_ceil(point.row.nodes()));
        match axis {
            Along::Size => (row.nodes(), 0, row.text("job")),
            Along::Nodes | Along::Ranks => (0, each, None),
            Along::Varied(_) => (row.nodes(), each, None),
        }
    };
    let mut panels = Vec::new();
    for (_, points) in group(points.iter().copied(), coarse).sorted_by(|a, _, b, _| a.cmp(b)) {
        let line = |point: &Point<'a>| {
            (
                point.source,
                // The job itself may be what is varied.
                matches!(axis, Along::Ranks | Along::Varied(_)).then_some(axis.of(point.row)),
            )
        };
        let split = distinct(&points, |point| (line(point), fine(point))).len()
            > distinct(&points, line).len();
        for (_, mut points) in
            group(points, |point| split.then(|| fine(point))).sorted_by(|a, _, b, _| a.cmp(b))
        {
            if relative {
                measure_in_fastest(&mut points, axis);
            }
            panels.push(Panel {
                quantity: if relative {
                    "Latency ÷ fastest"
                } else {
                    "Latency (µs)"
                },
                title: [
                    vec![panel_title(&points, axis)],
                    data.variant_words(points[0].row, axis),
                ]
                .concat()
                .join(", "),
                points,
            });
        }
    }
    let is_blank = |panel: &Panel| panel.points.iter().all(|point| point.drawn().is_none());
    if !panels.iter().all(is_blank) {
        panels.retain(|panel| !is_blank(panel));
    }
    panels
}

fn measure_in_fastest(points: &mut [Point], axis: Along) {
    for rivals in group(points, |point| axis.of(point.row)).into_values() {
        let fastest = rivals
            .iter()
            .filter(|point| !point.row.is_unproved())
            .filter_map(|point| point.drawn())
            .reduce(f64::min);
        // With nothing to compare it to, even the bound has no place.
        rivals
            .into_iter()
            .for_each(|point| point.unit = fastest.unwrap_or(f64::INFINITY));
    }
}

fn panel_title(points: &[Point], axis: Along) -> String {
    let row = points[0].row;
    let collective = capitalised(row.collective());
    if let Along::Varied(_) = axis {
        let jobs = distinct(points, |point| job(point.row.nodes(), point.row.ranks()));
        let job = if jobs.len() == 1 {
            format!(", {}", jobs[0])
        } else {
            String::new()
        };
        return format!("{collective} of {}{job}", format_size(row.bytes()));
    }
    if axis != Along::Size {
        let shares = distinct(points, |point| {
            point.row.ranks().div_ceil(point.row.nodes())
        });
        let each = if shares.len() == 1 {
            format!(", {} per node", counted(shares[0], "rank"))
        } else {
            String::new()
        };
        return format!("{collective} of {}{each}", format_size(row.bytes()));
    }
    let nodes = BTreeSet::from_iter(points.iter().map(|point| point.row.nodes()));
    match row.text("job") {
        _ if nodes.len() > 1 => {
            let nodes = Vec::from_iter(nodes.into_iter().map(grouped)).join(" or ");
            format!(
                "{collective}, {} on {nodes} nodes",
                counted(row.ranks(), "rank")
            )
        }
        Some(name) => format!(
            "{collective}, job {name} ({})",
            counted(row.ranks(), "rank")
        ),
        None => format!("{collective}, {}", job(row.nodes(), row.ranks())),
    }
}

/// What shows when the pointer rests on a point.
fn tip(data: &Data, point: &Point) -> String {
    let row = point.row;
    let mut tip = format!(
        "{}: {} µs",
        data.full_name(point),
        figure(point.latency.unwrap_or_default())
    );
    tip.extend(
        point
            .band
            .map(|band| format!(" ({}–{})", figure(band.low), figure(band.high))),
    );
    tip += &format!(
        "\n{}, {}",
        format_size(row.bytes()),
        job(row.nodes(), row.ranks())
    );
    tip.extend(
        point
            .ran
            .map(ToString::to_string)
            .filter(|ran| ran != point.name)
            .map(|ran| format!("\nran {ran}")),
    );
    tip
}

/// Every value that a logarithmic axis must hold to show these points.
fn extent<'a>(panels: &'a [Panel]) -> impl Iterator<Item = f64> + 'a {
    let values = |point: &Point| {
        // One interrupted call must not flatten the whole plot: its band runs off the top.
        let tallest = MAX_BAND * point.latency.unwrap_or_default();
        let (low, high) = point
            .band
            .map(|band| (band.low, band.high.min(tallest)))
            .unzip();
        [point.latency, point.row.time("bound_us"), low, high].map(|time| point.scaled(time?))
    };
    panels
        .iter()
        .flat_map(|panel| &panel.points)
        .flat_map(values)
        .flatten()
}
