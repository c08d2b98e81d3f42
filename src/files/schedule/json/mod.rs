//! Our own format. Keys may come in any order, so the header is read in a pass of its own, and
//! the transfers then go straight into the table.

mod numbers;
mod write;

use std::fmt;
use std::ops::{Range, RangeInclusive};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use self::numbers::{Numbers, Whole};
pub(super) use self::write::write;
use super::FileError;
use crate::figures::grouped;
use crate::schedule::{TableBuilder, TransferTable};
use crate::{Collective, Rank};

const FORMAT: u64 = 1;
/// How many more ranges and waits a file may stand for than it spells out. A few bytes can name
/// one piece of each of a million blocks.
const MAX_IMPLIED: u64 = 1 << 22;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a schedule")]
struct Header {
    format: Whole,
    collective: String,
    ranks: Whole,
    pieces: Option<Whole>,
    root: Option<Whole>,
    #[serde(rename = "transfers")]
    _transfers: IgnoredAny,
    #[serde(rename = "name")]
    _name: Option<String>,
    #[serde(rename = "comment")]
    _comment: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a transfer")]
struct Entry {
    step: Option<Whole>,
    from: Whole,
    to: Whole,
    #[serde(alias = "blocks")]
    block: Option<Numbers>,
    #[serde(alias = "pieces")]
    piece: Option<Numbers>,
    parts: Option<Vec<Part>>,
    after: Option<Numbers>,
    #[serde(rename = "comment")]
    _comment: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a `block`")]
struct Part {
    #[serde(alias = "blocks")]
    block: Numbers,
    #[serde(alias = "pieces")]
    piece: Option<Numbers>,
}

pub(super) fn read(name: &str, text: &str) -> Result<TransferTable, FileError> {
    let header = header(text)?;
    let refuse = |cause: String| FileError::malformed(None, cause);
    let collective = header.collective.parse::<Collective>();
    let collective = collective.map_err(|error| refuse(error.to_string()))?;
    let small = |Whole(number), key| {
        u32::try_from(number).map_err(|_| refuse(format!("`{key}` is {number}, past the limit")))
    };
    let ranks = small(header.ranks, "ranks")?;
    let pieces = small(header.pieces.unwrap_or(Whole(1)), "pieces")?;
    let mut table = TransferTable::builder(name, collective, ranks as usize, pieces);
    table.root(Rank::new(small(header.root.unwrap_or(Whole(0)), "root")?));
    table.check_shape().map_err(|it| refuse(it.to_string()))?;

    let mut reading = Reading {
        table,
        ranks,
        pieces,
        step: 0,
        implied: 0,
        ranges: Vec::new(),
    };
    let mut refused = None;
    let read = each_transfer(text, usize::MAX, &mut |id, entry| {
        let added = reading.add(entry);
        refused = added.err().map(|error| (id, error));
        refused.is_none()
    });
    let placed = |id: usize, error: FileError| FileError {
        line: each_transfer(text, id, &mut |_, _| true)
            .err()
            .map(|it| it.line()),
        cause: format!("transfer {id}: {}", error.cause),
        ..error
    };
    if let Some((id, error)) = refused {
        return Err(placed(id, error));
    }
    read.map_err(|error| syntax(text, &error))?;
    reading.table.build().map_err(|error| {
        let wrong = FileError::wrong(None, error.reason());
        error
            .transfer()
            .into_iter()
            .fold(wrong, |it, id| placed(id, it))
    })
}

fn header(text: &str) -> Result<Header, FileError> {
    #[derive(Deserialize)]
    struct Version {
        format: Whole,
    }
    if text.trim_start().starts_with('[') {
        let cause = "expected an object with `format`, `collective`, `ranks` and `transfers`";
        return Err(FileError::malformed(1, cause));
    }
    let header = serde_json::from_str::<Header>(text);
    // The version comes first, since another format's keys would only confuse.
    let format = match &header {
        Ok(header) => header.format.0,
        Err(error) if !error.is_data() => FORMAT,
        Err(_) => serde_json::from_str::<Version>(text).map_or(FORMAT, |it| it.format.0),
    };
    if format != FORMAT {
        let cause = format!("it has format {format}, and this gatherkit reads format {FORMAT}");
        return Err(FileError::malformed(None, cause));
    }
    header.map_err(|error| syntax(text, &error))
}

fn syntax(text: &str, error: &serde_json::Error) -> FileError {
    let (line, column) = (error.line(), error.column());
    let cause = error.to_string();
    let cause = cause.trim_end_matches(&format!(" at line {line} column {column}"));
    let own = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let rest = &own[own.floor_char_boundary(column.saturating_sub(1))..];
    let found = match rest.chars().next().filter(|_| error.is_syntax()) {
        Some('/' | '#') => ": JSON has no comments, but there is the key `comment`".to_owned(),
        Some(_) => format!(": found `{}`", String::from_iter(rest.chars().take(20))),
        None => String::new(),
    };
    FileError::malformed(line, format_args!("{cause}, at column {column}{found}"))
}

struct Reading {
    table: TableBuilder,
    ranks: u32,
    pieces: u32,
    step: u64,
    implied: u64,
    ranges: Vec<Range<u32>>,
}

impl Reading {
    fn add(&mut self, entry: Entry) -> Result<(), FileError> {
        self.ranges.clear();
        match (entry.block, entry.piece, entry.parts) {
            (Some(block), piece, None) => self.add_part(Part { block, piece })?,
            (None, None, Some(parts)) => parts.into_iter().try_for_each(|it| self.add_part(it))?,
            _ => {
                let cause = "it needs either `block`, perhaps with `piece`, or `parts`";
                return Err(FileError::malformed(None, cause));
            }
        }
        let from = below(entry.from.0, self.ranks, "rank")?;
        let to = below(entry.to.0, self.ranks, "rank")?;
        self.step = entry.step.map_or(self.step, |step| step.0);
        let id = (self.table).send_packed(self.step, from, to, self.ranges.drain(..));
        for waits in entry.after.into_iter().flat_map(|it| it.0) {
            self.imply(waits.end() - waits.start())?;
            waits.for_each(|earlier| self.table.after(id, earlier as usize));
        }
        Ok(())
    }

    fn add_part(&mut self, Part { block, piece }: Part) -> Result<(), FileError> {
        let each = self.pieces;
        let within = |range: &RangeInclusive<u64>, count, what| {
            Ok(*range.start() as u32..below(*range.end(), count, what)? + 1)
        };
        let pieces = piece.iter().flat_map(|it| &it.0);
        let pieces = pieces.map(|range| within(range, each, "piece"));
        let pieces = pieces.collect::<Result<Vec<_>, FileError>>()?;
        if piece.is_some() && pieces.is_empty() {
            return Err(FileError::malformed(None, "`piece` names no piece"));
        }
        for (index, blocks) in block.0.iter().enumerate() {
            let blocks = within(blocks, self.ranks, "block")?;
            if piece.is_none() {
                self.ranges.push(blocks.start * each..blocks.end * each);
                continue;
            }
            self.imply(((blocks.len() - usize::from(index == 0)) * pieces.len()) as u64)?;
            for first in blocks.map(|block| block * each) {
                let ranges = pieces.iter().map(|it| first + it.start..first + it.end);
                self.ranges.extend(ranges);
            }
        }
        Ok(())
    }

    fn imply(&mut self, more: u64) -> Result<(), FileError> {
        self.implied = self.implied.saturating_add(more);
        if self.implied <= MAX_IMPLIED {
            return Ok(());
        }
        let limit = grouped(MAX_IMPLIED);
        let cause = format!("the file's ranges stand for more parts than the limit of {limit}");
        Err(FileError::malformed(None, cause))
    }
}

fn below(number: u64, count: u32, what: &str) -> Result<u32, FileError> {
    if number < count.into() {
        return Ok(number as u32);
    }
    let cause = format!("there is no {what} {number}: the last is {}", count - 1);
    Err(FileError::wrong(None, cause))
}

/// Hands each transfer to `take`, for as long as that says yes. Before transfer `stop` it fails,
/// with that one's line.
fn each_transfer(
    text: &str,
    stop: usize,
    take: &mut dyn FnMut(usize, Entry) -> bool,
) -> serde_json::Result<()> {
    serde_json::Deserializer::from_str(text).deserialize_map(File(Transfers { stop, take }))
}

struct File<'a>(Transfers<'a>);

struct Transfers<'a> {
    stop: usize,
    take: &'a mut dyn FnMut(usize, Entry) -> bool,
}

impl<'de> Visitor<'de> for File<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a schedule")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "transfers" => map.next_value_seed(&mut self.0)?,
                _ => map.next_value().map(|IgnoredAny| ())?,
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Transfers<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Transfers<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of transfers")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        for id in 0..self.stop {
            let Some(entry) = list.next_element()? else {
                return Ok(());
            };
            if !(self.take)(id, entry) {
                break;
            }
        }
        // An object is no flag, so this fails where the transfer starts.
        list.next_element::<bool>()?;
        Err(de::Error::custom("stopped"))
    }
}
