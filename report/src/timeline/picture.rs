//! The timeline as a picture.

use std::collections::HashMap;
use std::ops::Range;

use gatherkit::Rank;
use gatherkit::text::format_size;
use gatherkit_sim::{Activity, Cause, Interval, Segment, Time};
use maud::{Markup, html};

use super::lane::{Bar, Lane};
use super::{Timeline, describe};
use crate::draw::{Block, Entry, Frame, GREY, INK, Legend, Scale, Style, Text, line, px, through};
use crate::words::{counted, figure, grouped};

const WIDTH: f64 = 780.0;
const LEFT: f64 = 128.0;
/// The height of the critical path's strip, with the room around it.
const STRIP: f64 = 38.0;
/// The bars in the whole picture, which keeps the file to a few megabytes.
const MAX_BARS: usize = 16_000;
/// More lines than this would hide the bars.
const MAX_MESSAGES: usize = 600;
const WAITING: &str = "#f0f0f0";
const MESSAGE: &str = "#8c8c8c";
const CRITICAL: &str = "#d55e00";

impl Bar for Interval {
    fn span(&self) -> Range<Time> {
        self.start..self.end
    }

    fn fill(&self) -> &'static str {
        activity_fill(self.activity)
    }

    fn tip(&self) -> String {
        describe(self)
    }
}

impl Bar for Segment {
    fn span(&self) -> Range<Time> {
        self.start..self.end
    }

    fn fill(&self) -> &'static str {
        cause_fill(self.cause)
    }

    fn tip(&self) -> String {
        format!("{}, rank {}", self.cause, self.rank.get())
    }
}

fn activity_name(activity: Activity) -> &'static str {
    match activity {
        Activity::Copy => "local copy",
        other => other.name(),
    }
}

/// They differ in lightness as well as hue, for print.
fn activity_fill(activity: Activity) -> &'static str {
    match activity {
        Activity::Send => "#004c7a",
        Activity::Receive => "#e3a9c9",
        Activity::Copy => "#a6d854",
        Activity::Noise => "url(#noise)",
        _ => "#8c510a",
    }
}

fn cause_fill(cause: Cause) -> &'static str {
    match cause {
        Cause::Overhead => "#7b5ea7",
        Cause::Copy => "#009e73",
        Cause::Latency => "#9ad2f2",
        Cause::Handshake => "#f0e442",
        Cause::Serialisation => "#e69f00",
        Cause::MemoryQueue => "url(#memory)",
        Cause::BusQueue => "url(#bus)",
        Cause::NicQueue => "url(#nic)",
        Cause::LinkQueue => "url(#link)",
        Cause::Noise => "url(#noise)",
        _ => GREY,
    }
}

/// Every kind of waiting is hatched.
fn patterns() -> Markup {
    let all = [
        ("memory", "#a33f00", "M0 2.5h5"),
        ("bus", "#b5176b", "M-1 6l7-7M-1 1l2-2M4 6l2-2"),
        ("nic", "#6b6b00", "M-1-1l7 7M-1 4l2 2M4-1l2 2"),
        ("link", "#1f78d1", "M0 2.5h5M2.5 0v5"),
        ("noise", INK, "M1.8 2.5h1.4"),
    ];
    html! {
        defs {
            @for (id, colour, strokes) in all {
                pattern id=(id) width="5" height="5" patternUnits="userSpaceOnUse" {
                    rect width="5" height="5" fill=(colour) {}
                    path d=(strokes) stroke="#fff" stroke-width="1.1" {}
                }
            }
        }
    }
}

struct Picture<'a> {
    timeline: &'a Timeline<'a>,
    window: Range<Time>,
    x: Scale,
    ranks: &'a [Rank],
    pitch: f64,
    /// The middle of each rank's lane.
    middles: HashMap<Rank, f64>,
    key: Vec<Entry>,
    notes: Vec<String>,
}

pub(super) fn draw(timeline: &Timeline) -> Block {
    let why = timeline.why;
    let whole = match why.outcome().latency() {
        Time::ZERO => Time::ZERO..Time::from_ns(1000),
        latency => Time::ZERO..latency,
    };
    let window = timeline.window.clone().unwrap_or(whole);
    let ranks = &why.ranks()[..why.ranks().len().min(Timeline::MAX_DRAWN_RANKS)];
    let pitch = (640.0 / ranks.len() as f64).clamp(4.0, 26.0);
    let middles = (ranks.iter().enumerate())
        .map(|(row, &rank)| (rank, STRIP + 4.0 + (row as f64 + 0.5) * pitch))
        .collect();
    let x = Scale::linear(window.start.as_us(), window.end.as_us(), WIDTH);
    let mut picture = Picture {
        timeline,
        window,
        x,
        ranks,
        pitch,
        middles,
        key: Vec::new(),
        notes: Vec::new(),
    };

    let content = html! { (patterns()) (picture.lanes()) (picture.messages()) (picture.critical_path()) (picture.names()) };
    let y = Scale::unmarked(STRIP + 8.0 + ranks.len() as f64 * pitch);
    let title = format!(
        "Latency {} µs, lower bound {} µs",
        figure(why.outcome().latency().as_us()),
        figure(why.bound().as_us())
    );
    let frame = Frame {
        title: &title,
        x: &picture.x,
        y: &y,
        x_title: "Time (µs)",
        y_title: "",
        left: LEFT,
    };
    let mut plot = frame.around(content);
    plot.width += 14.0;

    let all = timeline.layout.ranks();
    if ranks.len() < all {
        picture.notes.insert(
            0,
            format!(
                "Showing {} of {}.",
                grouped(ranks.len() as u64),
                counted(all as u64, "rank")
            ),
        );
    }
    if why.is_truncated() {
        picture.notes.push(
            "The record stopped at its limit, so late events are missing: choose fewer ranks."
                .to_owned(),
        );
    }
    let parts = [
        plot,
        keyed("Critical path", causes(timeline)),
        keyed("Ranks", picture.key),
        Block::note(&picture.notes.join(" "), WIDTH).indented(LEFT),
    ];
    Block::titled(&timeline.title, Block::column(parts, 10.0))
}

fn keyed(heading: &str, entries: Vec<Entry>) -> Block {
    let mut block = Legend(entries).wide(WIDTH).indented(LEFT - 6.0);
    block.body = html! { @if block.height > 0.0 { (Text::new(heading, 12.0).bold().flush_right().at(LEFT - 8.0, 8.5)) } (block.body) };
    block
}

/// The key to the critical path, which is also its sum, the greatest cause first.
fn causes(timeline: &Timeline) -> Vec<Entry> {
    let (mut causes, latency) = (
        timeline.why.critical_path(),
        timeline.why.outcome().latency().as_us(),
    );
    causes.retain(|&(_, time)| time > Time::ZERO);
    causes.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
    let entry = |(cause, time): (Cause, Time)| {
        Entry::patch(
            format!(
                "{cause}: {} µs, {:.0}%",
                figure(time.as_us()),
                100.0 * time.as_us() / latency
            ),
            cause_fill(cause),
        )
    };
    causes.into_iter().map(entry).collect()
}

impl Picture<'_> {
    fn at(&self, time: Time) -> f64 {
        self.x.at(time.as_us())
    }

    fn lanes(&mut self) -> Markup {
        let (x, window, why) = (&self.x, &self.window, self.timeline.why);
        let strip = Lane {
            x,
            window,
            top: 7.0,
            height: STRIP - 14.0,
            budget: 1000,
        };
        let (mut markup, mut summed) = strip.draw(why.critical_segments());
        if why.critical_segments().is_empty() && why.outcome().latency() > Time::ZERO {
            let excuse = Text::new(
                "This run has too many messages to keep the path in order. Its sums are below.",
                11.0,
            );
            markup = html! { rect y="1" width=(WIDTH) height=(STRIP - 1.0) fill="#fff" {} (excuse.colour(GREY).at(8.0, STRIP / 2.0)) };
        }
        markup.0 += &line((0.0, STRIP), (WIDTH, STRIP), GREY).0;
        let (height, budget) = (
            0.62 * self.pitch,
            (MAX_BARS / self.ranks.len().max(1)).min(600),
        );
        for rank in self.ranks {
            let top = self.middles[rank] - height / 2.0;
            let finish = why.outcome().finish_times()[rank.index()].clamp(window.start, window.end);
            let (bars, crowded) = Lane {
                x,
                window,
                top,
                height,
                budget,
            }
            .draw(self.timeline.intervals(*rank));
            summed |= crowded;
            markup.0 += &html! {
                g.lane { rect y=(px(top)) width=(px(self.at(finish))) height=(px(height)) fill=(WAITING) {} (bars) } "\n"
            }.0;
        }
        let present = Activity::ALL
            .iter()
            .filter(|&&activity| why.timeline().iter().any(|it| it.activity == activity));
        self.key.extend(
            present.map(|&activity| Entry::patch(activity_name(activity), activity_fill(activity))),
        );
        self.key.push(Entry::patch("waiting", WAITING));
        if summed {
            self.notes.push(
                "Where events are too many to tell apart, heights show their shares of the time."
                    .to_owned(),
            );
        }
        markup
    }

    /// A line for each message between two of the ranks shown, cut off at the window.
    fn messages(&mut self) -> Markup {
        let lines = Vec::from_iter(self.timeline.why.messages().iter().filter_map(|message| {
            let (from, to) = (
                *self.middles.get(&message.from)?,
                *self.middles.get(&message.to)?,
            );
            let edge = (to - from).signum() * 0.31 * self.pitch;
            let (start, end) = (self.at(message.sent), self.at(message.arrived));
            let along = |x: f64, whole: f64| {
                let inside = x.clamp(0.0, WIDTH);
                let share = if end > start {
                    (inside - start) / (end - start)
                } else {
                    whole
                };
                (inside, from + edge + share * (to - from - 2.0 * edge))
            };
            (end >= 0.0 && start <= WIDTH).then(|| (message, [along(start, 0.0), along(end, 1.0)]))
        }));
        if lines.len() > MAX_MESSAGES {
            self.notes.push(format!(
                "The {} messages between these ranks are too many to draw.",
                grouped(lines.len() as u64)
            ));
            return html! {};
        }
        if !lines.is_empty() {
            let sample = html! { (line((6.0, -4.0), (28.0, 4.0), MESSAGE)) circle cx="28" cy="4" r="1.5" fill=(MESSAGE) {} };
            self.key.push(Entry::new("message", sample));
        }
        html! {
            @for (message, ends) in lines {
                g.message {
                    path d=(through(ends)) stroke=(MESSAGE) stroke-width="0.7" {}
                    @if message.arrived <= self.window.end { circle cx=(px(ends[1].0)) cy=(px(ends[1].1)) r="1.5" fill=(MESSAGE) {} }
                    title { (format_size(message.bytes)) " from rank " (message.from.get()) " to rank " (message.to.get()) }
                }
            }
        }
    }

    /// Underlines each rank while the critical path is with it, and marks the bound.
    fn critical_path(&mut self) -> Markup {
        let why = self.timeline.why;
        let stays = why
            .critical_segments()
            .chunk_by(|a, b| a.rank == b.rank)
            .filter_map(|stay| {
                let y = self.middles.get(&stay[0].rank)? + 0.4 * self.pitch;
                let [start, end] = [stay[0].start, stay[stay.len() - 1].end]
                    .map(|time| self.at(time).clamp(0.0, WIDTH));
                (start < end).then(|| through([(start, y), (end.max(start + 0.6), y)]))
            });
        let path: String = stays.take(MAX_BARS).collect();
        let underline = |path: &str, width: f64| html! { path d=(path) stroke=(CRITICAL) stroke-width=(px(width)) {} };
        let mut markup = html! {};
        if !path.is_empty() {
            markup = underline(&path, (0.12 * self.pitch).max(1.2));
            self.key.push(Entry::new(
                "on the critical path",
                underline("M6 0h24", 3.0),
            ));
        }
        if self.window.contains(&why.bound()) && why.bound() > Time::ZERO {
            let (x, bottom) = (
                self.at(why.bound()),
                STRIP + 8.0 + self.ranks.len() as f64 * self.pitch,
            );
            markup.0 += &Style::BOUND
                .line(&through([(x, STRIP + 3.0), (x, bottom)]))
                .0;
            self.key.push(Entry::line("lower bound", Style::BOUND));
        }
        markup
    }

    fn names(&self) -> Markup {
        let mut last_node = String::new();
        let mut name = |rank: &Rank| {
            let (node, y) = (self.timeline.node(*rank), self.middles[rank]);
            let is_new = std::mem::replace(&mut last_node, node.clone()) != node;
            html! {
                @if is_new { (Text::new(&node, 10.0).colour(GREY).at(-LEFT, y)) }
                (Text::new(&format!("rank {}", rank.get()), 11.0).flush_right().at(-8.0, y))
            }
        };
        html! {
            (Text::new("critical path", 11.0).bold().flush_right().at(-8.0, STRIP / 2.0))
            @for rank in self.ranks.iter().step_by((13.0 / self.pitch).ceil() as usize) { (name(rank)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_colour_has_one_meaning() {
        let causes = Cause::ALL.iter().map(|&it| (cause_fill(it), it.name()));
        let activities = Activity::ALL
            .iter()
            .map(|&it| (activity_fill(it), it.name()));
        let lines = [WAITING, MESSAGE, CRITICAL, GREY].map(|colour| (colour, ""));
        let meanings = HashSet::<_>::from_iter(causes.chain(activities).chain(lines));
        let colours = HashSet::<_>::from_iter(meanings.iter().map(|it| it.0));
        assert_eq!(colours.len(), meanings.len(), "{meanings:?}");
    }
}
