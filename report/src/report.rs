//! What to draw, and the two forms that it takes.

use std::ops::RangeInclusive;

use crate::along::{Along, Varied};
use crate::charts::{self, Chart, Shape};
use crate::data::{Data, distinct};
use crate::draw::{Block, MARGIN};
use crate::results::Results;
use crate::{Band, page, words};

/// The size of the legend's and the axes' titles, in the units of a drawing.
const TEXT: f64 = 12.0;
const LOWEST_PANEL: f64 = 80.0;

/// What latency is plotted against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Axis {
    /// The bytes of each rank, with a panel for each job.
    Size,
    /// The number of nodes, with a panel for each size.
    Nodes,
    /// The number of ranks, with a panel for each size.
    Ranks,
}

/// A figure or a page made from some results. The same results always give the same bytes.
#[derive(Clone, Debug)]
pub struct Report {
    results: Vec<Results>,
    axis: Option<Axis>,
    varied_axis: Option<String>,
    overlay: Option<String>,
    relative: bool,
    title: Option<String>,
    band: Band,
    /// In points.
    width: Option<f64>,
    height: Option<f64>,
    font_size: Option<f64>,
    ranges: Shape,
}

impl Report {
    /// Several sets of results are laid over each other wherever they have a collective and a
    /// rank count in common.
    pub fn new(results: impl IntoIterator<Item = Results>) -> Self {
        Self {
            results: results.into_iter().collect(),
            axis: None,
            relative: false,
            title: None,
            varied_axis: None,
            overlay: None,
            band: Band::default(),
            width: None,
            height: None,
            font_size: None,
            ranges: Shape::default(),
        }
    }

    /// Plots latency against this. The default is the axis with the most values, or, for the
    /// results of `validate`, predicted against measured.
    #[must_use]
    pub fn with_axis(mut self, axis: Axis) -> Self {
        self.axis = Some(axis);
        self
    }

    /// The keys that the results varied, such as `machine` or `bus.bandwidth`. Each has a panel
    /// for each of its values, unless it is the axis or the overlay.
    pub fn varied(&self) -> Vec<String> {
        Varied::of(&self.results)
            .into_iter()
            .map(|it| it.key)
            .collect()
    }

    /// Plots latency against one of the [varied](Self::varied) keys.
    #[must_use]
    pub fn with_varied_axis(mut self, key: impl Into<String>) -> Self {
        self.varied_axis = Some(key.into());
        self
    }

    /// Lays the values of one of the [varied](Self::varied) keys over each other.
    #[must_use]
    pub fn with_overlay(mut self, key: impl Into<String>) -> Self {
        self.overlay = Some(key.into());
        self
    }

    /// Chooses what is drawn around the medians of noisy rows.
    #[must_use]
    pub fn with_band(mut self, band: Band) -> Self {
        self.band = band;
        self
    }

    /// Lays a figure out for this width, in points. Below 20 times the font size, it is shrunk.
    #[must_use]
    pub fn with_width(mut self, points: f64) -> Self {
        self.width = Some(points).filter(|it| it.is_normal() && *it > 0.0);
        self
    }

    /// Gives a figure this height, in points, or else the least that its panels and words need.
    #[must_use]
    pub fn with_height(mut self, points: f64) -> Self {
        self.height = Some(points).filter(|it| it.is_normal() && *it > 0.0);
        self
    }

    /// The size of a figure's legend and axis titles, in points: 9, or with a width 8.
    #[must_use]
    pub fn with_font_size(mut self, points: f64) -> Self {
        self.font_size = Some(points).filter(|it| it.is_normal() && *it > 0.0);
        self
    }

    /// The ends of a figure's axis of sizes, nodes or ranks.
    #[must_use]
    pub fn with_x_range(mut self, range: RangeInclusive<u64>) -> Self {
        self.ranges.x = Some(range);
        self
    }

    /// The ends of a figure's axis of latency. Unless they are above zero and in order, it keeps its own.
    #[must_use]
    pub fn with_y_range(mut self, range: RangeInclusive<f64>) -> Self {
        let (low, high) = (*range.start(), *range.end());
        self.ranges.y = Some(range).filter(|_| 1e-6 <= low && low < high && high <= 1e18);
        self
    }

    /// Plots each latency as a multiple of the fastest at its size and job, which parts lines
    /// that lie close together.
    #[must_use]
    pub fn with_relative(mut self, relative: bool) -> Self {
        self.relative = relative;
        self
    }

    /// Replaces the heading. An empty one leaves it out of the figure.
    #[must_use]
    pub fn with_title(mut self, title: impl Into<String>) -> Self {
        self.title = Some(title.into());
        self
    }

    /// One figure, as an SVG file.
    pub fn to_svg(&self) -> String {
        self.figure(|data| self.charts(data)[0])
    }

    /// The map of the fastest algorithm by size and job, as an SVG file.
    pub fn to_winners_svg(&self) -> String {
        self.figure(|_| Chart::Winners)
    }

    fn figure(&self, chart: impl for<'a> Fn(&Data<'a>) -> Chart<'a>) -> String {
        let varied = Varied::of(&self.results);
        let data = Data::new(&self.results, &varied, self.overlay.as_deref(), self.band);
        let (title, chart) = (self.title(&data), chart(&data));
        let font = self
            .font_size
            .unwrap_or(if self.width.is_some() { 8.0 } else { 9.0 });
        let points = font.min(self.width.map_or(font, |width| width / 20.0)) / TEXT;
        let [room, tall] =
            [self.width, self.height].map(|side| Some(side? / points - 2.0 * MARGIN));
        let draw = |height| {
            let shape = Shape {
                room,
                height,
                ..self.ranges.clone()
            };
            Block::titled(&title, chart.draw(&data, &self.results, &shape))
        };
        // The highest panels with which the whole still fits.
        let mut figure = draw(tall.map(|tall| {
            let (mut low, mut high) = (LOWEST_PANEL, tall);
            while high > low * 1.005 {
                let middle = low.midpoint(high);
                let fits = draw(Some(middle)).height <= tall;
                *if fits { &mut low } else { &mut high } = middle;
            }
            low
        }));
        figure.height = figure.height.max(tall.unwrap_or_default());
        figure.width = figure.width.max(room.unwrap_or_default());
        let points = self
            .width
            .map_or(points, |width| width / (figure.width + 2.0 * MARGIN));
        let is_sized = self.width.or(self.height).or(self.font_size).is_some();
        figure.to_file(&title, is_sized.then_some(points))
    }

    /// One page that needs no network and no script: every plot, the winners, the rows, the
    /// machine and the command.
    pub fn to_html(&self) -> String {
        let varied = Varied::of(&self.results);
        let data = Data::new(&self.results, &varied, self.overlay.as_deref(), self.band);
        page::page(
            &self.title(&data),
            &self.results,
            &data,
            &self.charts(&data),
        )
    }

    /// Every chart worth drawing, the main one first. There is at least one.
    fn charts<'a>(&self, data: &Data<'a>) -> Vec<Chart<'a>> {
        let mut charts = Vec::from_iter(Along::varying(data).into_iter().map(Chart::Latency));
        if charts::has_predictions(&self.results) {
            let all = self.results.iter().all(Results::is_validation);
            // A table of measurements has too many sizes for a panel each.
            charts.truncate(if all { 0 } else { 2 });
            charts.push(Chart::Predictions);
            charts.extend(all.then_some(Chart::Latency(Along::Size)));
        }
        let varied = data
            .varied
            .iter()
            .find(|it| Some(&it.key) == self.varied_axis.as_ref());
        if let Some(chosen) = varied
            .map(|it| Along::Varied(it))
            .or(self.axis.map(Along::from))
            .or(charts.is_empty().then_some(Along::Size))
            .map(Chart::Latency)
        {
            charts.retain(|&chart| chart != chosen);
            charts.insert(0, chosen);
        }
        let first = charts
            .iter()
            .enumerate()
            .find_map(|(index, chart)| Some((index, chart.axis()?)));
        let has_rivals = distinct(&data.points, |point| (point.source, point.name)).len() > 1;
        match first {
            Some((_, axis)) if self.relative => charts.insert(0, Chart::Relative(axis)),
            Some((0, axis)) if has_rivals && Along::varying(data).contains(&axis) => {
                charts.insert(1, Chart::Relative(axis))
            }
            _ => {}
        }
        charts
    }

    fn title(&self, data: &Data) -> String {
        if let Some(title) = &self.title {
            return title.clone();
        }
        let collectives = Vec::from_iter(data.by_collective().into_keys()).join(" and ");
        let labels = Vec::from_iter(data.sources.iter().map(|source| &*source.label));
        // A single machine has its changes in its name.
        let settings = distinct(&data.points, |point| point.row.text("settings"));
        let has_several = self.results.iter().any(|it| !it.header.machines.is_empty());
        let what = match Vec::from_iter(settings)[..] {
            [Some(settings)] if has_several => format!("{collectives} latency with {settings}"),
            _ => format!("{collectives} latency"),
        };
        words::capitalised(
            match labels[..] {
                [one] => format!("{what}, {one}"),
                ["measured", other] => format!("{what}, {other} against measured"),
                [one, other] => format!("{what}, {one} and {other}"),
                _ => what,
            }
            .trim_start(),
        )
    }
}
