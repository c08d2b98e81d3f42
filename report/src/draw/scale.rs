//! Axes: where a value falls, and which values are marked.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::{Block, Text, px};
use crate::words::grouped;

pub(super) const TICK_SIZE: f64 = 11.0;
/// The room between an end of an axis and its outermost point.
const PAD: f64 = 14.0;
/// The room that zero takes at the start of an axis of counts.
const ZERO: f64 = 40.0;

pub(super) enum Label {
    None,
    Plain(String),
    /// In several lines, below a horizontal axis.
    Broken(Block),
}

impl Label {
    fn width(&self) -> f64 {
        match self {
            Self::None => 0.0,
            Self::Plain(text) => Text::new(text, TICK_SIZE).width(),
            Self::Broken(block) => block.width,
        }
    }

    /// The room that it takes beyond one line.
    pub(super) fn depth(&self) -> f64 {
        match self {
            Self::Broken(block) => (block.height - TICK_SIZE).max(0.0),
            _ => 0.0,
        }
    }

    pub(super) fn at(&self, x: f64, y: f64, anchor: &str) -> Markup {
        html! {
            @match self {
                Self::None => {}
                Self::Plain(text) => {
                    text x=(px(x)) y=(px(y + 0.35 * TICK_SIZE)) font-size=(TICK_SIZE) text-anchor=(anchor) { (text) }
                }
                Self::Broken(block) => {
                    g transform={ "translate(" (px(x - block.width / 2.0)) " " (px(y - 0.6 * TICK_SIZE)) ")" } { (block.body) }
                }
            }
        }
    }
}

/// A map from values to distances along an axis, with its ticks.
pub(crate) struct Scale {
    pub(crate) length: f64,
    logarithmic: bool,
    /// Two values, and their distances.
    values: (f64, f64),
    distances: (f64, f64),
    pub(super) ticks: Vec<(f64, Label)>,
    /// Where the axis is broken, between zero and the rest.
    pub(super) gap: Option<f64>,
}

impl Scale {
    pub(crate) fn at(&self, value: f64) -> f64 {
        if value <= 0.0 && self.logarithmic {
            return PAD;
        }
        let warp = |value: f64| if self.logarithmic { value.ln() } else { value };
        let (low, high) = (warp(self.values.0), warp(self.values.1));
        let share = if high > low {
            (warp(value) - low) / (high - low)
        } else {
            0.5
        };
        self.distances.0 + share * (self.distances.1 - self.distances.0)
    }

    /// The values at its two ends.
    pub(crate) fn range(&self) -> (f64, f64) {
        self.values
    }

    pub(crate) fn clamp(&self, value: f64) -> f64 {
        value.clamp(self.values.0, self.values.1)
    }

    fn bare(logarithmic: bool, values: (f64, f64), length: f64) -> Self {
        Self {
            length,
            logarithmic,
            values,
            distances: (0.0, length),
            ticks: Vec::new(),
            gap: None,
        }
    }

    /// A logarithmic axis that holds some positive times, with labels at least `pitch` apart.
    pub(crate) fn times(times: impl IntoIterator<Item = f64>, length: f64, pitch: f64) -> Self {
        let extend = |ends: Option<(f64, f64)>, time: f64| {
            Some(ends.map_or((time, time), |(low, high)| (low.min(time), high.max(time))))
        };
        let (low, high) = times.into_iter().fold(None, extend).unwrap_or((1.0, 10.0));
        // A factor of four always has two labels of 1, 2 or 5. Less needs labels with more digits.
        let narrowest = if (0.01..1e4).contains(&low) {
            1.5
        } else {
            4.01
        };
        let margin = (high / low).powf(0.05).max((narrowest * low / high).sqrt());
        Self::between(low / margin, high * margin, length, pitch)
    }

    /// The same axis laid on its side, where labels need their width.
    pub(crate) fn across(&self, length: f64) -> Self {
        let mut scale = Self::between(
            self.values.0,
            self.values.1,
            length,
            self.widest_label() + 12.0,
        );
        for (at, label) in &mut scale.ticks {
            if label.width() / 2.0 > 20.0 + at.min(length - *at) {
                *label = Label::None;
            }
        }
        scale
    }

    pub(crate) fn widest_label(&self) -> f64 {
        self.ticks
            .iter()
            .map(|(_, label)| label.width())
            .fold(0.0, f64::max)
    }

    /// A logarithmic axis with exactly these ends.
    pub(crate) fn between(low: f64, high: f64, length: f64, pitch: f64) -> Self {
        let mut scale = Self::bare(true, (low, high), length);

        if high / low < 4.0 {
            // The steps are closest at the top, where a pixel is worth this much.
            scale.mark_evenly(1.4 * pitch * high * (high / low).ln() / length);
            return scale;
        }
        let decade = length / (high / low).log10();
        let stride = (pitch / decade).ceil() as i32;
        let fine = decade * 2f64.log10() >= pitch && high / low < 300.0;
        let mut marks = Vec::new();
        for power in low.log10().floor() as i32..=high.log10().ceil() as i32 {
            for digit in 1..if decade >= 24.0 { 10 } else { 2 } {
                let labelled = digit == 1 && power % stride == 0 || fine && matches!(digit, 2 | 5);
                marks.push((f64::from(digit) * 10f64.powi(power), power, labelled));
            }
        }
        marks.retain(|(value, ..)| (low..=high).contains(value));
        // An axis with one label has no scale.
        let (is_bare, last) = (
            marks.iter().filter(|mark| mark.2).count() < 2,
            marks.len().saturating_sub(1),
        );
        for (index, (value, power, labelled)) in marks.into_iter().enumerate() {
            let label = match power {
                _ if !(if is_bare {
                    index == 0 || index == last
                } else {
                    labelled
                }) =>
                {
                    Label::None
                }
                0..19 => Label::Plain(grouped(value.round() as u64)),
                _ => Label::Plain(format!("{value:.*}", -power.min(0) as usize)),
            };
            scale.ticks.push((scale.at(value), label));
        }
        scale
    }

    /// A logarithmic axis of sizes or of node counts. Zero gets a place of its own.
    pub(crate) fn counts(counts: &BTreeSet<u64>, length: f64, name: fn(u64) -> String) -> Self {
        let positive = Vec::from_iter(counts.range(1..).copied());
        let (low, high) = (
            *positive.first().unwrap_or(&1),
            *positive.last().unwrap_or(&1),
        );
        let mut scale = Self::bare(true, (low as f64, high as f64), length);
        let has_zero = counts.contains(&0);
        scale.distances = (PAD + if has_zero { ZERO } else { 0.0 }, length - PAD);
        scale.gap = has_zero.then_some(PAD + ZERO / 2.0);

        let half = |count: u64| Text::new(&name(count), TICK_SIZE).width() / 2.0 + 3.0;
        let clear = |a: u64, b: u64| scale.at(a as f64) + half(a) <= scale.at(b as f64) - half(b);
        let fits = |marks: &Vec<u64>| marks.windows(2).all(|pair| clear(pair[0], pair[1]));
        let powers = Vec::from_iter(
            (0..64)
                .map(|power| 1u64 << power)
                .filter(|power| (low..=high).contains(power)),
        );
        // The values themselves if they fit; otherwise powers of two; otherwise the two ends.
        let strided = (1..=powers.len()).map(|stride| {
            let first = if stride == 5 || stride == 10 {
                powers
                    .iter()
                    .position(|power| (power.ilog2() as usize).is_multiple_of(stride))
            } else {
                None
            };
            powers
                .iter()
                .copied()
                .skip(first.unwrap_or(0))
                .step_by(stride)
                .collect()
        });
        let mut choices = std::iter::once(positive.clone())
            .chain(strided.filter(|marks: &Vec<u64>| marks.len() > 1));
        let marks = choices.find(fits).unwrap_or(vec![low, high]);

        let unlabelled = powers
            .iter()
            .filter(|power| !marks.contains(power))
            .map(|&power| (power, Label::None));
        let labelled = marks
            .iter()
            .copied()
            .chain(has_zero.then_some(0))
            .map(|count| (count, Label::Plain(name(count))));
        scale.ticks = labelled
            .chain(unlabelled)
            .map(|(count, label)| (scale.at(count as f64), label))
            .collect();
        scale
    }

    /// An axis of values as they were typed, and where each stands on it: by its number if all
    /// have one, on a logarithmic axis unless one is zero, and otherwise evenly.
    pub(crate) fn listed(
        names: &[&String],
        numbers: Option<Vec<f64>>,
        length: f64,
    ) -> (Self, Vec<f64>) {
        let logarithmic = numbers
            .as_ref()
            .is_some_and(|all| all.iter().all(|&it| it > 0.0));
        let (are_words, pitch) = (numbers.is_none(), length / names.len().max(1) as f64);
        let places = numbers.unwrap_or_else(|| (0..names.len()).map(|it| it as f64).collect());
        let ends = [places.first(), places.last()].map(|it| it.copied().unwrap_or(1.0));
        let mut scale = Self::bare(logarithmic, ends.into(), length);
        let half =
            |name: Option<&&String>| name.map_or(0.0, |it| Text::new(it, TICK_SIZE).width() / 2.0);
        // A number can be told from its neighbours, but a word that is left out is lost.
        let is_crowded = names.iter().any(|it| 2.0 * half(Some(it)) > pitch - 6.0);
        if are_words && is_crowded && pitch >= 3.0 * TICK_SIZE {
            scale.distances = (pitch / 2.0, length - pitch / 2.0);
            for (name, &place) in names.iter().zip(&places) {
                let label = Text::new(name, TICK_SIZE).centred().paragraph(pitch - 6.0);
                scale.ticks.push((scale.at(place), Label::Broken(label)));
            }
            return (scale, places);
        }
        let pad = |name| (half(name) - 10.0).clamp(PAD, PAD.max(length / 3.0));
        scale.distances = (pad(names.first()), length - pad(names.last()));
        let mut free = -20.0;
        for (name, &place) in names.iter().zip(&places) {
            let (at, half) = (scale.at(place), half(Some(name)));
            let fits = at - half >= free && at + half <= length + 20.0;
            free = if fits { at + half + 6.0 } else { free };
            scale.ticks.push((
                at,
                if fits {
                    Label::Plain(name.to_string())
                } else {
                    Label::None
                },
            ));
        }
        (scale, places)
    }

    /// An even axis from `low` to a greater `high`, neither of them negative.
    pub(crate) fn linear(low: f64, high: f64, length: f64) -> Self {
        let mut scale = Self::bare(false, (low, high), length);
        scale.mark_evenly((high - low) * 70.0 / length);
        scale
    }

    /// Marks the multiples of a round step that is no smaller than `least`.
    fn mark_evenly(&mut self, least: f64) {
        let (low, high) = self.values;
        let unit = 10f64.powf(least.log10().floor());
        let step = unit
            * [1.0, 2.0, 5.0]
                .into_iter()
                .find(|digit| digit * unit >= least)
                .unwrap_or(10.0);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let values =
            (0..self.length as u32).map(|index| ((low / step).ceil() + f64::from(index)) * step);
        for value in values.take_while(|&value| value <= high) {
            let label = if decimals == 0 {
                grouped(value.round() as u64)
            } else {
                format!("{value:.decimals$}")
            };
            self.ticks.push((self.at(value), Label::Plain(label)));
        }
    }

    /// An axis with no marks, for rows.
    pub(crate) fn unmarked(length: f64) -> Self {
        Self::bare(false, (0.0, length), length)
    }
}
