//! What the points of a plot differ in.

use gatherkit_sim::results::Record;
use indexmap::IndexMap;

use crate::Axis;
use crate::data::{Data, distinct};
use crate::results::Results;

/// A key that a sweep varied: `machine`, a key of the machine, or an algorithm's parameter.
#[derive(PartialEq)]
pub(crate) struct Varied {
    pub(crate) key: String,
    /// Its values as typed, with the number of each. If all have one, they are in its order.
    pub(crate) values: IndexMap<String, Option<f64>>,
}

impl Varied {
    pub(crate) fn of(all: &[Results]) -> Vec<Self> {
        let mut keys = IndexMap::<&String, IndexMap<_, _>>::new();
        for (key, values) in all.iter().flat_map(|results| &results.header.varied) {
            keys.entry(key).or_default().extend(
                values
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(text, it)| (text.clone(), it.as_f64())),
            );
        }
        let varied = |(key, mut values): (&String, IndexMap<_, Option<f64>>)| {
            if values.values().all(Option::is_some) {
                values
                    .sort_by(|_, a, _, b| a.unwrap_or_default().total_cmp(&b.unwrap_or_default()));
            }
            Self {
                key: key.clone(),
                values,
            }
        };
        keys.into_iter().map(varied).collect()
    }

    /// The place of a row's value, counted from 1, or 0 if it has none.
    pub(crate) fn place(&self, row: &Record) -> u64 {
        let index = row
            .text(&self.key)
            .and_then(|text| self.values.get_index_of(text));
        index.map_or(0, |index| index as u64 + 1)
    }

    /// Its values, with a space before a unit as on the axis of sizes.
    pub(crate) fn ticks(&self) -> Vec<String> {
        let tick = |(text, number): (&String, &Option<f64>)| {
            let unit = text.trim_start_matches(|c: char| !c.is_alphabetic());
            match number.is_some() && unit.len() > 1 && !unit.contains(|c: char| c.is_ascii_digit())
            {
                true => format!("{} {unit}", text[..text.len() - unit.len()].trim())
                    .trim()
                    .to_owned(),
                false => text.clone(),
            }
        };
        self.values.iter().map(tick).collect()
    }

    pub(crate) fn numbers(&self) -> Option<Vec<f64>> {
        self.values.values().copied().collect()
    }

    pub(crate) fn words(&self, row: &Record) -> Option<String> {
        let value = row.text(&self.key)?;
        Some(
            match self.key.strip_prefix("algorithm.").unwrap_or(&self.key) {
                "machine" => value.to_owned(),
                key => format!("{key} = {value}"),
            },
        )
    }
}

/// The horizontal axis.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Along<'a> {
    Size,
    Nodes,
    Ranks,
    Varied(&'a Varied),
}

impl From<Axis> for Along<'_> {
    fn from(axis: Axis) -> Self {
        match axis {
            Axis::Size => Self::Size,
            Axis::Nodes => Self::Nodes,
            Axis::Ranks => Self::Ranks,
        }
    }
}

impl<'a> Along<'a> {
    pub(crate) fn of(self, row: &Record) -> u64 {
        match self {
            Self::Size => row.bytes(),
            Self::Nodes => row.nodes(),
            Self::Ranks => row.ranks(),
            Self::Varied(varied) => varied.place(row),
        }
    }

    /// The axes along which the points differ, the one with the most values first. Machines, and
    /// other values that are no numbers, are an axis only on request.
    pub(crate) fn varying(data: &Data<'a>) -> Vec<Self> {
        let values = |axis: Self| distinct(&data.points, |point| axis.of(point.row)).len();
        // Jobs of one rank count are laid over each other, whatever their nodes.
        let overlaid = data.sources.len() > 1 && values(Self::Ranks) == 1;
        let scale = if values(Self::Nodes) > 1 && !overlaid {
            Self::Nodes
        } else {
            Self::Ranks
        };
        let numeric = data.varied.iter().filter(|it| it.numbers().is_some());
        let mut axes = Vec::from_iter(
            [Self::Size, scale]
                .into_iter()
                .chain(numeric.map(|&it| Self::Varied(it))),
        );
        // Each machine may have a job of its own size, which makes no line.
        let in_one_panel = |axis: Self| {
            let places = distinct(&data.points, |it| {
                (data.variant(it.row, axis), axis.of(it.row))
            });
            places.len() > distinct(&data.points, |it| data.variant(it.row, axis)).len()
        };
        axes.retain(|&axis| in_one_panel(axis));
        axes.sort_by_key(|&axis| std::cmp::Reverse(values(axis)));
        axes
    }
}
