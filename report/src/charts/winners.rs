//! The fastest algorithm by size and job, as a figure.

use std::collections::{BTreeMap, BTreeSet};

use gatherkit::text::format_size;
use maud::{Markup, html};

use super::{Shape, noise_notes};
use crate::Band;
use crate::along::Along;
use crate::data::{Data, Point, distinct, group, is_drawable};
use crate::draw::{Block, Entry, Legend, Text, px};
use crate::words::{capitalised, counted, figure};

const CELL: f64 = 64.0;
const PITCH: f64 = 26.0;
const MARKER: f64 = 11.0;
/// The outline of a tie, which has no colour.
const TIE: &str = "#a6a6a6";

/// The outcome at one size and job.
pub(crate) struct Contest<'a> {
    pub(crate) best: f64,
    pub(crate) winner: Point<'a>,
    /// The others that it does not lead, or leads within the noise or by too little to trust.
    pub(crate) tied: Vec<Point<'a>>,
    /// The next fastest, with its time as a multiple of the best.
    pub(crate) runner_up: Option<(Point<'a>, f64)>,
}

impl<'a> Contest<'a> {
    pub(crate) fn of(points: &[Point<'a>]) -> Option<Self> {
        let proved = points.iter().filter(|it| !it.row.is_unproved());
        let mut timed = Vec::from_iter(proved.filter_map(|it| Some((it.latency?, *it))));
        // A selector ties with the algorithm that it selects, and the algorithm's name says more.
        let selects = |point: &Point| {
            point
                .ran
                .is_some_and(|ran| ran.is_choice_of(point.algorithm))
        };
        timed.sort_by(|a, b| a.0.total_cmp(&b.0).then(selects(&a.1).cmp(&selects(&b.1))));
        let &(best, winner) = timed.first()?;
        let rivals = timed[1..]
            .iter()
            .filter(|(_, it)| it.ran.is_none() || it.ran != winner.ran);
        // The spread in a table of measurements is not that of its predictions.
        let doubt = |point: &Point| Band::doubt(point.row).filter(|_| point.is_sampled);
        let reach = doubt(&winner).map_or(best, |span| span.high.max(best));
        let trusted = best * trusted_lead(&winner).unwrap_or(1.0);
        let ties = |(time, it): &&(f64, Point)| {
            doubt(it).map_or(*time, |span| span.low.min(*time)) <= reach || *time < trusted
        };
        let next = rivals.clone().next().filter(|_| is_drawable(best));
        Some(Self {
            best,
            winner,
            tied: rivals.filter(ties).map(|it| it.1).collect(),
            runner_up: next.map(|&(time, point)| (point, time / best)),
        })
    }
}

fn trusted_lead(point: &Point) -> Option<f64> {
    point.row.get("trusted_lead")?.as_f64()
}

/// A job with its varied values, which sorts as a reader expects.
pub(crate) type Job<'a> = (Vec<u64>, u64, u64, Option<&'a str>);

/// The points of one map, by job and size.
pub(crate) fn cells<'a>(
    data: &Data,
    points: &[Point<'a>],
) -> BTreeMap<Job<'a>, BTreeMap<u64, Vec<Point<'a>>>> {
    let mut cells = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for point @ Point { row, .. } in points {
        let job = (
            data.variant(row, Along::Size),
            row.nodes(),
            row.ranks(),
            row.text("job"),
        );
        cells
            .entry(job)
            .or_default()
            .entry(row.bytes())
            .or_default()
            .push(*point);
    }
    cells
}

/// A map for each collective and source.
pub(super) fn draw(data: &Data, shape: &Shape) -> Block {
    let mut maps = Vec::new();
    for (collective, points) in data.by_collective() {
        for (source, points) in group(points, |point| point.source) {
            let mut title = capitalised(collective);
            title.extend(
                (data.sources.len() > 1).then(|| format!(", {}", data.sources[source].label)),
            );
            maps.push(map(data, &title, &points, shape));
        }
    }
    let maps = Block::column(maps, 16.0);
    let mut notes = vec!["Each cell marks the fastest algorithm.".to_owned()];
    // Narrow cells have no room for their numbers.
    if maps.body.0.contains("×</text>") {
        notes.push("A number is the runner-up's time as a multiple of it.".to_owned());
    }
    notes.extend(noise_notes(&data.points));
    if data
        .points
        .iter()
        .any(|it| it.is_sampled && Band::doubt(it.row).is_some())
    {
        notes.push("A lead within the noise is a tie.".to_owned());
    }
    if data.points.iter().any(|it| trusted_lead(it).is_some()) {
        notes.push("A lead that the variation between real jobs could undo is a tie.".to_owned());
    }
    let note = Block::note(&notes.join(" "), maps.width);
    Block::column([maps, note], 8.0)
}

fn map(data: &Data, title: &str, points: &[Point], shape: &Shape) -> Block {
    let jobs = cells(data, points);
    let sizes = Vec::from_iter(BTreeSet::from_iter(points.iter().map(|it| it.row.bytes())));
    let shares = distinct(points, |it| it.row.ranks().div_ceil(it.row.nodes()));
    let name_room = shape.room.map_or(260.0, |room| room * 0.4);
    let names = Vec::from_iter(
        jobs.values()
            .filter_map(|it| it.values().next())
            .map(|own| {
                let row = own[0].row;
                let mut words = data.variant_words(row, Along::Size);
                words.push(counted(row.nodes(), "node"));
                words.extend((shares.len() > 1).then(|| counted(row.ranks(), "rank")));
                words.extend(row.text("job").map(|job| format!("job {job}")));
                words.join(", ")
            }),
    );
    let name = |text| Text::new(text, 11.0).flush_right();
    let left = names
        .iter()
        .map(|it| name(it).width())
        .fold(0.0, f64::max)
        .min(name_room);
    let names = Vec::from_iter(names.iter().map(|it| name(it).paragraph(left)));
    let columns = sizes.len() as f64;
    let width = shape.room.map_or(CELL.max(280.0 / columns), |room| {
        ((room - left - 8.0) / columns).max(3.0)
    });
    let least = names.iter().map(|it| it.height + 4.0).fold(14.0, f64::max);
    let height = shape
        .height
        .map_or(PITCH, |all| all / names.len() as f64)
        .max(least);

    let (mut grid, mut shown, mut has_tie) = (Block::default(), Vec::new(), false);
    for (index, (name, own)) in names.into_iter().zip(jobs.values()).enumerate() {
        let top = index as f64 * height;
        grid.put(0.0, top + (height - name.height) / 2.0, name);
        for (column, bytes) in sizes.iter().enumerate() {
            let contest = own.get(bytes).and_then(|points| Contest::of(points));
            let body =
                html! { @if let Some(contest) = &contest { (cell(data, contest, width, height)) } };
            grid.put(
                left + 8.0 + column as f64 * width,
                top,
                Block {
                    width,
                    height,
                    body,
                },
            );
            has_tie |= contest.as_ref().is_some_and(|it| !it.tied.is_empty());
            shown.extend(
                contest
                    .iter()
                    .flat_map(|it| marked(it, width))
                    .map(|it| it.algorithm),
            );
        }
    }
    let labels = Vec::from_iter(sizes.iter().map(|&bytes| format_size(bytes)));
    let widest = labels
        .iter()
        .map(|it| Text::new(it, 11.0).width())
        .fold(0.0, f64::max);
    let labels = labels
        .iter()
        .enumerate()
        .step_by(((widest + 6.0) / width).ceil() as usize);
    let (bottom, centre) = (grid.height, |at: f64| left + 8.0 + at * width);
    let body = html! {
        @for (column, label) in labels {
            @let (text, x) = (Text::new(label, 11.0).centred(), centre(column as f64 + 0.5));
            @if x + text.width() / 2.0 < grid.width + 10.0 { (text.at(x, 10.0)) }
        }
        (Text::new("Bytes per rank", 12.0).centred().at(centre(columns / 2.0), 28.0))
    };
    grid.put(
        0.0,
        bottom,
        Block {
            width: 0.0,
            height: 36.0,
            body,
        },
    );
    let tie = html! { rect x="12" y="-5.5" width="18" height="11" fill="none" stroke=(TIE) {} };
    let shown = group(shown, |name| *name).into_keys();
    let entries = shown.map(|name| Entry::marker(name, data.plain_style(name)));
    let legend = Legend(
        entries
            .chain(has_tie.then(|| Entry::new("tie", tie)))
            .collect(),
    );
    let (title, legend) = (
        Text::new(title, 12.5).bold().paragraph(grid.width),
        legend.wide(grid.width),
    );
    Block::column([title, grid, legend], 5.0).part()
}

/// The winner, and as many of those that tie with it as a cell has room for.
fn marked<'a>(contest: &Contest<'a>, width: f64) -> Vec<Point<'a>> {
    let all = std::iter::once(contest.winner).chain(contest.tied.iter().copied());
    all.take((((width - 4.0) / MARKER) as usize).max(1))
        .collect()
}

fn cell(data: &Data, contest: &Contest, width: f64, height: f64) -> Markup {
    let (marked, is_tie) = (marked(contest, width), !contest.tied.is_empty());
    let lead = contest
        .runner_up
        .map(|(_, ratio)| format!("{ratio:.*}×", if ratio < 10.0 { 2 } else { 0 }));
    let lead = lead.as_deref().map(|lead| Text::new(lead, 11.0));
    let lead = lead.filter(|lead| !is_tie && lead.width() + MARKER + 8.0 <= width);
    let markers = marked.len() as f64 * MARKER;
    let left = (width - markers - lead.map_or(0.0, |lead| lead.width() + 3.0)) / 2.0;
    let names = std::iter::once(&contest.winner)
        .chain(&contest.tied)
        .map(|it| it.algorithm);
    let colour = data.plain_style(contest.winner.algorithm).colour;
    html! {
        rect class=(if is_tie { "tie" } else { "win" }) x="1" y="1" width=(px(width - 2.0)) height=(px(height - 2.0))
            stroke=[is_tie.then_some(TIE)] fill=(if is_tie { "#fff" } else { colour }) fill-opacity="0.22" {
            title { (Vec::from_iter(names).join(", ")) ": " (figure(contest.best)) " µs" }
        }
        @for (index, point) in marked.iter().enumerate() {
            (data.plain_style(point.algorithm).marker(left + (index as f64 + 0.5) * MARKER, height / 2.0, None))
        }
        @if let Some(lead) = lead { (lead.at(left + markers + 3.0, height / 2.0)) }
    }
}
