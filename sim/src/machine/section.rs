//! Typed access to one table of a machine file, with errors that give the line.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use gatherkit::text::suggest;
use toml_edit::{Document, Item, TableLike, Value};

use super::MachineError;
use super::described::{Stated, Values};
use super::time::Time;
use super::units::{Pace, Unit};

pub(super) type Read<T> = Result<T, MachineError>;

/// Keys match in any letter case, with `-` or `_`.
pub(crate) fn canonical(key: &str) -> String {
    key.trim().to_lowercase().replace('-', "_")
}

/// The line, from 1, of the byte at `offset`.
pub(super) fn line_at(text: &str, offset: usize) -> usize {
    let before = text.bytes().take(offset);
    before.filter(|&byte| byte == b'\n').count() + 1
}

/// A file being read.
pub(super) struct Source<'a> {
    file: &'a Document<String>,
    /// Every value read so far. A quantity that is here already is not read again.
    pub(super) values: RefCell<Values>,
}

impl<'a> Source<'a> {
    pub(super) fn new(file: &'a Document<String>, values: Values) -> Self {
        let values = values.into();
        Self { file, values }
    }

    pub(super) fn top(&'a self) -> Section<'a> {
        Section {
            source: self,
            prefix: String::new(),
            table: Some(self.file.as_table()),
            offset: None,
        }
    }

    fn state(&self, key: String, value: &Value) {
        let span = value.span().unwrap_or_default();
        let comment = value.decor().suffix().and_then(|suffix| suffix.span());
        let span = span.start..comment.as_ref().map_or(span.end, |comment| comment.end);
        let note = self.file.raw()[comment.unwrap_or_default()].trim();
        self.values.borrow_mut().entry(key).or_insert(Stated {
            note: note.trim_start_matches(['#', ' ']).to_owned(),
            span,
            ..Stated::default()
        });
    }
}

/// A table, which may be absent.
pub(super) struct Section<'a> {
    source: &'a Source<'a>,
    /// The dotted key with its last dot, or nothing at the top.
    prefix: String,
    table: Option<&'a dyn TableLike>,
    offset: Option<usize>,
}

impl<'a> Section<'a> {
    /// The keys, as they are written.
    pub(super) fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let tables = self.table.into_iter();
        tables.flat_map(|table| table.iter().map(|entry| entry.0))
    }

    fn find(&self, key: &str) -> Option<(Option<usize>, &'a Item)> {
        let table = self.table?;
        let (key, item) = table.get_key_value(key).or_else(|| {
            let wanted = canonical(key);
            table.get_key_value(self.keys().find(|key| canonical(key) == wanted)?)
        })?;
        Some((key.span().map(|span| span.start), item))
    }

    /// An error at `key`'s line, or else at the table's.
    pub(super) fn error(&self, key: &str, message: impl ToString) -> MachineError {
        let offset = self.find(key).and_then(|found| found.0).or(self.offset);
        MachineError::at(
            offset.map(|at| line_at(self.source.file.raw(), at)),
            message,
        )
    }

    pub(super) fn invalid(&self, key: &str, reason: impl AsRef<str>) -> MachineError {
        let value = self.find(key).and_then(|found| found.1.as_value());
        let shown = value.map(plain).filter(|text| text.len() <= 60);
        let shown = shown.map_or(String::new(), |text| format!(" = {text}"));
        let (prefix, reason) = (&self.prefix, reason.as_ref());
        self.error(key, format!("{prefix}{key}{shown}: {reason}"))
    }

    pub(super) fn missing(&self, key: &str) -> MachineError {
        self.error(key, format!("{}{key} is missing", self.prefix))
    }

    /// Refuses all keys but these, and any that is given in two spellings.
    pub(super) fn allow(self, known: &[&str]) -> Read<Self> {
        let mut seen = Vec::new();
        for key in self.keys() {
            let (name, prefix) = (canonical(key), &self.prefix);
            if !known.contains(&name.as_str()) {
                let hint = suggest(&name, known.iter().copied());
                return Err(self.error(key, format!("unknown key `{prefix}{key}`; {hint}")));
            }
            if seen.contains(&name) {
                return Err(self.error(key, format!("{prefix}{name} is given twice")));
            }
            seen.push(name);
        }
        Ok(self)
    }

    pub(super) fn section(&self, key: &str) -> Read<Self> {
        let found = self.find(key);
        let table = found.map(|(_, item)| {
            let wrong = || format!("expected a table, headed [{}{key}]", self.prefix);
            let table = item.as_table_like();
            table.ok_or_else(|| self.invalid(key, wrong()))
        });
        Ok(Self {
            source: self.source,
            prefix: format!("{}{}.", self.prefix, canonical(key)),
            table: table.transpose()?,
            offset: found.and_then(|found| found.0),
        })
    }

    /// The line on which the text of a string starts.
    pub(super) fn first_line(&self, key: &str) -> usize {
        let span = self.find(key).and_then(|found| found.1.span());
        let start = span.map_or(0, |span| span.start);
        let text = self.source.file.raw();
        let after_quotes = text.get(start + 3..).unwrap_or("");
        line_at(text, start) + usize::from(after_quotes.starts_with(['\r', '\n']))
    }

    pub(super) fn parsed<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Read<Option<T>> {
        let Some((_, item)) = self.find(key) else {
            return Ok(None);
        };
        let value = item.as_value().filter(|value| !value.is_inline_table());
        let value = value.ok_or_else(|| self.invalid(key, "expected a value, not a table"))?;
        self.source
            .state(self.prefix.clone() + &canonical(key), value);
        let parsed = parse(&plain(value));
        parsed.map(Some).map_err(|reason| self.invalid(key, reason))
    }

    /// Keeps what `parse` gives as the number under `key`.
    fn numeric<T: Copy>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
        keep: impl FnOnce(T, &mut Stated),
    ) -> Read<Option<T>> {
        Ok(self.parsed(key, parse)?.inspect(|&parsed| {
            let mut values = self.source.values.borrow_mut();
            let entry = values.entry(self.prefix.clone() + &canonical(key));
            entry.and_modify(|stated| keep(parsed, stated));
        }))
    }

    fn quantity(&self, key: &str, unit: Unit) -> Read<Option<f64>> {
        let path = self.prefix.clone() + &canonical(key);
        if let Some(known) = self.source.values.borrow().get(&path)
            && known.unit.is_some()
        {
            return Ok(known.number);
        }
        let keep = |n, it: &mut Stated| (it.number, it.unit) = (Some(n), Some(unit));
        self.numeric(key, |text| unit.parse(text), keep)
    }

    pub(super) fn text(&self, key: &str) -> Read<Option<String>> {
        self.parsed(key, |text| Ok(text.to_owned()))
    }

    pub(super) fn time(&self, key: &str) -> Read<Option<Time>> {
        let seconds = self.quantity(key, Unit::Seconds)?;
        Ok(seconds.map(|seconds| Time::from_us_f64(seconds * 1e6)))
    }

    pub(super) fn pace(&self, key: &str) -> Read<Option<Pace>> {
        let bandwidth = self.quantity(key, Unit::BytesPerSecond)?;
        Ok(bandwidth.map(Pace::from_bandwidth))
    }

    pub(super) fn size(&self, key: &str) -> Read<Option<u64>> {
        let parse = gatherkit::table::size;
        self.numeric(key, parse, |n, it| it.number = Some(n as f64))
    }

    pub(super) fn count(&self, key: &str, range: RangeInclusive<u32>) -> Read<Option<u32>> {
        let parse = |text: &str| parse_count(text, &range);
        self.numeric(key, parse, |n, it| it.number = Some(n.into()))
    }

    pub(super) fn number(&self, key: &str, range: RangeInclusive<f64>) -> Read<Option<f64>> {
        self.quantity(key, Unit::Ratio(*range.start(), *range.end()))
    }

    /// One value or a list of them.
    pub(super) fn list<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Read<Option<Vec<T>>> {
        self.parsed(key, |text| text.split([';', 'x']).map(parse).collect())
    }

    pub(super) fn flag(&self, key: &str) -> Read<Option<bool>> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Read<Option<T>> {
        self.parsed(key, |text| {
            let wanted = canonical(text);
            let found = choices.iter().find(|c| canonical(c.0) == wanted);
            let hint = || suggest(text, choices.iter().map(|choice| choice.0));
            found.map(|choice| choice.1).ok_or_else(hint)
        })
    }
}

pub(super) fn parse_count(text: &str, range: &RangeInclusive<u32>) -> Result<u32, String> {
    let count = text.trim().parse().ok().filter(|n| range.contains(n));
    let (least, most) = (range.start(), range.end());
    count.ok_or_else(|| format!("expected a whole number from {least} to {most}"))
}

/// A value as text, so that `4` and `"4"` read alike. A list is joined by semicolons.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.value().clone(),
        Value::Integer(number) => number.value().to_string(),
        Value::Float(number) => number.value().to_string(),
        Value::Boolean(flag) => flag.value().to_string(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(";"),
        Value::Datetime(date) => date.value().to_string(),
        Value::InlineTable(_) => "{...}".to_owned(),
    }
}
