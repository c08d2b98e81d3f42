//! Latency against size, nodes or ranks.

use std::collections::{BTreeMap, BTreeSet};

use gatherkit::text::format_size;
use maud::{Markup, html};

use super::{GAP, Panel, Shape, extent, is_shaded, tip};
use crate::along::Along;
use crate::data::{Data, Point, distinct, group};
use crate::draw::{Block, Entry, Frame, Legend, Scale, Style, px, through};
use crate::words::grouped;

/// Markers closer together than this would hide their line.
const MARKER_PITCH: f64 = 11.0;

/// One collective's panels, on the same axes, `across` to a row.
pub(super) fn draw(
    data: &Data,
    panels: &[Panel],
    axis: Along,
    across: usize,
    shape: &Shape,
) -> Block {
    let points = Vec::from_iter(panels.iter().flat_map(|panel| panel.points.iter().copied()));
    let sole_bound = sole_bound(data, &points);
    let (legend, cell) = (legend(data, &points, axis, sole_bound), shape.cell(across));
    let (width, height) = match (cell, across) {
        (Some(cell), _) => (cell, (0.6 * cell).min(300.0)),
        (_, 1) => (480.0, (legend.0.len() as f64 * 17.0).clamp(320.0, 480.0)),
        (_, 2) => (380.0, 290.0),
        _ => (270.0, 220.0),
    };
    let y = shape.times(extent(panels), shape.height.unwrap_or(height));
    let left = Frame::left(&y);
    let width = cell.map_or(width, |cell| Frame::inside(cell, left));
    let counts = |name| {
        let ends = shape
            .x
            .iter()
            .flat_map(|range| [*range.start(), *range.end()]);
        let counts = points.iter().map(|point| axis.of(point.row)).chain(ends);
        (
            Scale::counts(&BTreeSet::from_iter(counts), width, name),
            Vec::new(),
        )
    };
    let (x_title, (x, places)) = match axis {
        Along::Size => ("Bytes per rank", counts(format_size)),
        Along::Nodes => ("Nodes", counts(grouped)),
        Along::Ranks => ("Ranks", counts(grouped)),
        Along::Varied(it) => (
            &*it.key,
            Scale::listed(&Vec::from_iter(it.ticks().iter()), it.numbers(), width),
        ),
    };
    let headroom = panels
        .iter()
        .map(|it| Frame::heading(&it.title, &x).height)
        .fold(0.0, f64::max);
    let is_shaded = is_shaded(&points);
    let plots = panels.iter().map(|panel| {
        let frame = Frame {
            title: &panel.title,
            x: &x,
            y: &y,
            x_title,
            y_title: panel.quantity,
            left,
        };
        let plot = Plot {
            data,
            frame: &frame,
            axis,
            places: &places,
            is_shaded,
            sole_bound,
            shift: 0.0,
        };
        let content = plot.draw(&panel.points);
        // An inner picture hides what leaves it.
        frame.below(
            headroom,
            match shape.y {
                Some(_) => html! { svg width=(px(x.length)) height=(px(y.length)) { (content) } },
                None => content,
            },
        )
    });
    let plots = Block::grid(plots.collect(), across, GAP);
    if across == 1 && cell.is_none() {
        return Frame::with_legend(plots, legend.tall(280.0));
    }
    let indent = if plots.width < 400.0 { 0.0 } else { left };
    let legend = legend.wide(plots.width - indent).indented(indent);
    Block::column([plots, legend], 6.0)
}

/// The source whose bound stands for all, if the others' lie on it or there are none.
fn sole_bound(data: &Data, points: &[Point]) -> Option<usize> {
    let mark = |point: &Point| {
        let (row, bound) = (point.row, point.drawn_bound()?);
        let variant = data.variant(row, Along::Size);
        Some((
            variant,
            row.nodes(),
            row.ranks(),
            row.bytes(),
            bound.to_bits(),
        ))
    };
    let bounded = points.iter().filter(|point| point.drawn_bound().is_some());
    let mut courses = group(bounded, |point| point.source)
        .into_iter()
        .map(|(source, own)| {
            (
                source,
                BTreeSet::from_iter(own.into_iter().filter_map(mark)),
            )
        });
    let (source, first) = courses.next()?;
    courses.all(|(_, course)| course == first).then_some(source)
}

/// The algorithms in the order of their lines' right ends, then the bound, then the sources.
fn legend(data: &Data, points: &[Point], axis: Along, sole_bound: Option<usize>) -> Legend {
    let drawn = points.iter().filter(|point| point.drawn().is_some());
    let last = |own: Vec<&Point<'_>>| {
        let end = own
            .into_iter()
            .max_by_key(|point| (axis.of(point.row), point.row.ranks(), point.row.bytes()))?;
        Some((
            end.drawn()?,
            end.name.to_owned(),
            data.plain_style(end.name),
        ))
    };
    let mut ends = Vec::from_iter(
        group(drawn, |point| point.name)
            .into_values()
            .filter_map(last),
    );
    ends.sort_by(|a, b| b.0.total_cmp(&a.0));
    let overlay = data.sources.len() > 1;
    let entry = |(_, name, style): (f64, String, Style)| {
        Entry::line(name, if overlay { style.overlaid(0) } else { style })
    };
    let mut entries = Vec::from_iter(ends.into_iter().map(entry));
    let bounded = distinct(points, |point| point.drawn_bound().map(|_| point.source));
    let mut bounded = Vec::from_iter(bounded.into_iter().flatten());
    bounded.retain(|&source| sole_bound.is_none_or(|sole| sole == source));
    // A real machine may well beat the bound of a simulated one.
    let beside_real = points
        .iter()
        .any(|point| data.sources[point.source].is_measured);
    entries.extend(bounded.iter().map(|&source| {
        let label = match (bounded.len(), beside_real) {
            (1, false) => "lower bound".to_owned(),
            (1, true) => "simulated lower bound".to_owned(),
            _ => format!("lower bound, {}", data.sources[source].label),
        };
        Entry::line(label, Style::bound(data.layer(source)))
    }));
    if overlay {
        let source =
            |index: usize| Entry::line(&data.sources[index].label, Style::layer(data.layer(index)));
        entries.extend(
            distinct(points, |point| point.source)
                .into_iter()
                .map(source),
        );
    }
    Legend(entries)
}

#[derive(Clone, Copy)]
struct Plot<'a> {
    data: &'a Data<'a>,
    frame: &'a Frame<'a>,
    axis: Along<'a>,
    /// Where each value of a varied key stands.
    places: &'a [f64],
    is_shaded: bool,
    sole_bound: Option<usize>,
    /// How far a line is moved sideways, so that its bars stand clear of the others'.
    shift: f64,
}

impl Plot<'_> {
    fn draw(&self, points: &[Point]) -> Markup {
        let mut lines = group(points.iter().copied(), |point| (point.source, point.name));
        lines
            .values_mut()
            .for_each(|line| line.sort_by_key(|point| self.axis.of(point.row)));
        let has_bars = !self.is_shaded && points.iter().any(|point| point.band.is_some());
        let pitch = if has_bars {
            (20.0 / lines.len() as f64).min(3.0)
        } else {
            0.0
        };
        let shifted = |index: usize| Self {
            shift: pitch * (index as f64 - (lines.len() - 1) as f64 / 2.0),
            ..*self
        };
        html! {
            @for (index, line) in lines.values().enumerate() { (shifted(index).band(line)) }
            @for (source, own) in group(points, |point| point.source) {
                @if self.sole_bound.is_none_or(|sole| sole == source) { (self.bound(source, &own)) }
            }
            @for (index, line) in lines.values().enumerate() { (shifted(index).line(line)) }
        }
    }

    fn place(&self, place: u64, time: f64) -> (f64, f64) {
        let listed = self.places.get((place as usize).wrapping_sub(1));
        let (x, y) = self
            .frame
            .point(listed.copied().unwrap_or(place as f64), time);
        (x + self.shift, y)
    }

    /// The end of a band, which may run off the plot.
    fn at(&self, point: &Point, time: f64) -> (f64, f64) {
        self.place(self.axis.of(point.row), self.frame.y.clamp(time))
    }

    /// The stretches of a line. It breaks at a skipped point, and after zero, as its axis does.
    fn stretches<'p, 'd>(
        &self,
        line: &'p [Point<'d>],
        has: fn(&Point) -> bool,
    ) -> impl Iterator<Item = &'p [Point<'d>]> {
        let joined = move |a: &Point, b: &Point| has(a) && has(b) && self.axis.of(a.row) > 0;
        line.chunk_by(joined)
            .filter(move |stretch| has(&stretch[0]))
    }

    fn line(&self, line: &[Point]) -> Markup {
        let style = self.data.style(&line[0]);
        let place = |point: &Point| Some(self.place(self.axis.of(point.row), point.drawn()?));
        let mut body = String::new();
        for stretch in self.stretches(line, |point| point.drawn().is_some()) {
            if stretch.len() > 1 {
                body += &style.line(&through(stretch.iter().filter_map(place))).0;
            }
            let mut marked = f64::MIN;
            for (index, point) in stretch.iter().enumerate() {
                let Some((x, y)) = place(point) else { continue };
                if x - marked >= MARKER_PITCH || stretch.len() <= 32 || index + 1 == stretch.len() {
                    body += &style.marker(x, y, Some(&tip(self.data, point))).0;
                    marked = x;
                }
            }
        }
        style.series(maud::PreEscaped(body))
    }

    fn band(&self, line: &[Point]) -> Markup {
        let style = self.data.style(&line[0]);
        let outline = |stretch: &[Point]| {
            let high = stretch
                .iter()
                .filter_map(|point| Some(self.at(point, point.band?.high / point.unit)));
            let low = stretch
                .iter()
                .rev()
                .filter_map(|point| Some(self.at(point, point.band?.low / point.unit)));
            through(high.chain(low))
        };
        html! {
            @for stretch in self.stretches(line, |point| point.drawn().is_some() && point.band.is_some()) {
                (style.series(html! {
                    @if !self.is_shaded {
                        path class="band" d=(String::from_iter(stretch.chunks(1).map(outline))) stroke=(style.colour) stroke-width="1.2" stroke-opacity="0.75" {}
                    } @else if stretch.len() > 1 {
                        path class="band" d=(outline(stretch)) fill=(style.colour) fill-opacity="0.17" {}
                    } @else {
                        path class="band" d=(outline(stretch)) stroke=(style.colour) stroke-width="7" stroke-opacity="0.25" {}
                    }
                }))
            }
        }
    }

    fn bound(&self, source: usize, points: &[&Point]) -> Markup {
        let mut least = BTreeMap::<u64, f64>::new();
        for point in points {
            if let Some(bound) = point.drawn_bound() {
                let entry = least.entry(self.axis.of(point.row)).or_insert(bound);
                *entry = entry.min(bound);
            }
        }
        let least = Vec::from_iter(least);
        let place = |&(x, bound): &(u64, f64)| self.place(x, bound);
        html! {
            @for stretch in least.chunk_by(|a, _| a.0 > 0) {
                @let (x, y) = place(&stretch[0]);
                @let path = if stretch.len() > 1 { through(stretch.iter().map(place)) } else { through([(x - 8.2, y), (x + 8.5, y)]) };
                g class="bound" { (Style::bound(self.data.layer(source)).line(&path)) }
            }
        }
    }
}
