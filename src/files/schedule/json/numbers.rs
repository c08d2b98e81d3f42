//! The numbers and ranges in a schedule's JSON.

use std::fmt;
use std::ops::RangeInclusive;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};

/// A number from 0 up, also as scripts write it: `3.0` or `"3"`.
#[derive(Clone, Copy)]
pub(super) struct Whole(pub(super) u64);

/// A number, a range such as `"4-7"`, or a list of those.
pub(super) struct Numbers(pub(super) Vec<RangeInclusive<u64>>);

/// Reads a number, or with `true` also a range.
#[derive(Clone, Copy)]
struct Item(bool);

struct List;

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(*Item(false).deserialize(deserializer)?.start()))
    }
}

impl<'de> Deserialize<'de> for Numbers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(List).map(Self)
    }
}

impl<'de> DeserializeSeed<'de> for Item {
    type Value = RangeInclusive<u64>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Visitor<'_> for Item {
    type Value = RangeInclusive<u64>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = [r#", or a range such as "4-7""#, ""][usize::from(!self.0)];
        write!(f, "a whole number from 0 up{range}")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(number..=number)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        match (0.0..1e15).contains(&number) && number.fract() == 0.0 {
            true => self.visit_u64(number as u64),
            false => Err(E::invalid_value(de::Unexpected::Float(number), &self)),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        let ends = text.split_once('-').filter(|_| self.0);
        let (first, last) = ends.unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
            _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
    }
}

impl<'de> Visitor<'de> for List {
    type Value = Vec<RangeInclusive<u64>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a whole number from 0 up, a range such as "4-7", or a list of those"#)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(vec![number..=number])
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        Item(true).visit_f64(number).map(|range| vec![range])
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Item(true).visit_str(text).map(|range| vec![range])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| list.next_element_seed(Item(true)).transpose()).collect()
    }
}
