//! One benchmark's times by size.

use std::collections::BTreeMap;

use gatherkit::{Collective, Layout};

use crate::study::fit::median;

/// Why a table of `gatherkit bench --counts` cannot serve.
pub(super) const UNEQUAL: &str = "it ran with unequal counts, which it does not list";
/// The noise of a quiet machine.
const SLACK: f64 = 1.03;

/// What the ranks did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    /// Half the time of a round trip.
    PingPong,
    /// The time per message when windows of them are sent one way.
    Stream,
    /// Each rank of a ring sends to the next while it receives from the last.
    Sendrecv,
    Collective(Collective),
}

/// Whose time is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Statistic {
    SlowestRank,
    MeanRank,
    /// That of each of so many calls back to back.
    EachOf(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point {
    pub(super) bytes: u64,
    pub(super) us: f64,
    /// The relative error that printing the figure may have added.
    pub(super) rounding: f64,
    /// Whether its neighbours leave room for it, so that it is unlikely to be an accident.
    pub(super) plausible: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Timings {
    pub(super) name: String,
    pub(super) line: usize,
    /// `None` for a benchmark that has no use here.
    pub(super) pattern: Option<Pattern>,
    pub(super) statistic: Statistic,
    /// These three are known only if the file states them.
    pub(super) ranks: Option<usize>,
    pub(super) nodes: Option<usize>,
    pub(super) algorithm: Option<String>,
    /// Each rank's host, if the file lists them.
    pub(super) layout: Option<Layout>,
    /// The calls back to back whose mean is each time.
    pub(super) calls: u32,
    /// What a selector resolved to at each size.
    pub(super) ran: BTreeMap<u64, String>,
    /// Whether other groups of ranks ran the same benchmark meanwhile.
    pub(super) simultaneous: bool,
    /// Whether some of the job's ranks took no part.
    pub(super) idle: bool,
    /// The job's ranks that did, in order, if the file lists them.
    pub(super) members: Vec<usize>,
    /// Whether it timed the call that takes a count for each rank, such as `MPI_Gatherv`.
    pub(super) is_v: bool,
    pub(super) points: Vec<Point>,
    /// The lines of rows that could not be read.
    pub(super) damaged: Vec<usize>,
    /// The lines that look like rows, but lack the table's prefix.
    pub(super) strays: Vec<usize>,
    /// Why none of it can serve.
    pub(super) refusal: Option<String>,
}

impl Timings {
    const MAX_BYTES: u64 = 1 << 40;

    pub(super) fn new(name: String, line: usize, pattern: Option<Pattern>) -> Self {
        Self {
            name,
            line,
            pattern,
            statistic: Statistic::SlowestRank,
            ranks: None,
            nodes: None,
            algorithm: None,
            layout: None,
            calls: 1,
            ran: BTreeMap::new(),
            simultaneous: false,
            idle: false,
            members: Vec::new(),
            is_v: false,
            strays: Vec::new(),
            points: Vec::new(),
            damaged: Vec::new(),
            refusal: None,
        }
    }

    pub(super) fn push(&mut self, line: usize, bytes: u64, us: f64, rounding: f64) {
        // An empty collective returns at once, and an empty stream has no bandwidth.
        if bytes == 0 && !matches!(self.pattern, Some(Pattern::PingPong | Pattern::Sendrecv)) {
            return;
        }
        // Nothing takes under a nanosecond, and a machine file's times end at an hour.
        if (1e-3..1e9).contains(&us) && bytes <= Self::MAX_BYTES {
            self.points.push(Point {
                bytes,
                us,
                rounding,
                plausible: false,
            });
        } else {
            self.damaged.push(line);
        }
    }

    /// What a reader should know about a table that is used.
    pub(super) fn remarks(&self) -> Vec<String> {
        let counted = |lines: &[usize], what| {
            let (count, first) = (lines.len(), lines.first()?);
            Some(format!("has {count} {what}, the first on line {first}"))
        };
        let pairs = self.pattern == Some(Pattern::PingPong) && self.ranks > Some(2);
        let remarks = [
            counted(&self.damaged, "row(s) with no usable time"),
            counted(
                &self.strays,
                "unread row(s) under another prefix than its header's",
            ),
            (self.simultaneous || pairs)
                .then(|| "ran in several groups at once, and is fitted as if alone".to_owned()),
        ];
        remarks.into_iter().flatten().collect()
    }

    /// The first reason is the one kept.
    pub(super) fn refuse(&mut self, reason: impl Into<String>) {
        self.refusal.get_or_insert(reason.into());
    }
}

/// One point for each size, in ascending order. Of repeats it keeps the median, and of two
/// middle ones the faster, because disturbances only ever add time.
pub(super) fn by_size(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    let mut points: Vec<Point> = points.into_iter().collect();
    points.sort_by(|a, b| a.bytes.cmp(&b.bytes).then(a.us.total_cmp(&b.us)));
    let repeats = points.chunk_by(|a, b| a.bytes == b.bytes);
    let mut points: Vec<Point> = repeats.map(|same| same[(same.len() - 1) / 2]).collect();
    // A larger message takes no less time, and no more for each byte.
    for index in 0..points.len() {
        let (before, point) = (points[index.saturating_sub(1)], points[index]);
        let after = points.get(index + 1).unwrap_or(&point);
        let cheaper = point.us * before.bytes as f64 <= SLACK * before.us * point.bytes as f64;
        points[index].plausible = cheaper && rises(&[before, point, *after]);
    }
    points
}

/// Whether no time is clearly below the one before it.
pub(super) fn rises(points: &[Point]) -> bool {
    points.windows(2).all(|two| two[0].us <= SLACK * two[1].us)
}

/// Whether the sizes that it has twice mostly took quite different times.
pub(super) fn holds_two_runs(points: &[Point]) -> bool {
    let mut points = points.to_vec();
    points.sort_by(|a, b| a.bytes.cmp(&b.bytes).then(a.us.total_cmp(&b.us)));
    let repeats = points.chunk_by(|a, b| a.bytes == b.bytes);
    let repeats = repeats.filter(|same| same.len() > 1);
    let spreads = repeats.map(|same| same[same.len() * 3 / 4].us / same[same.len() / 4].us);
    median(spreads.collect()).is_some_and(|spread| spread > 2.0)
}
