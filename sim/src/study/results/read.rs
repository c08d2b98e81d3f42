//! Saved results, read back.

use std::io;
use std::path::Path;

use serde_json::{Map, Value};

use super::record::whole;
use super::{Document, FORMAT, Record, is_csv, table};

/// The commands whose rows are latencies.
const COMMANDS: [&str; 5] = ["compare", "synthesize", "tune", "bench", "validate"];

/// Why some JSON is not results.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum ReadError {
    #[error("not JSON ({0}): save results with `--format json`")]
    Syntax(String),
    #[error("not gatherkit's results: {0}")]
    Envelope(String),
    #[error("the results have format {0}, and this version of gatherkit reads format {FORMAT}")]
    Format(u64),
    #[error(
        "these are results of `{0}`: only compare, synthesize, tune, bench and validate give latencies by size"
    )]
    Command(String),
    #[error("row {0}: {1}")]
    Row(usize, String),
}

impl Document {
    /// Reads a file as [`save`](Self::save) writes it. CSV may have been through a spreadsheet,
    /// and has no header. Errors name the file.
    pub fn read(path: &Path) -> io::Result<Self> {
        let text = gatherkit::text::read_file(path)?;
        let read = if is_csv(path) {
            let (rows, header) = (table::saved(&text), Map::new());
            rows.map(|rows| Self { header, rows })
                .map_err(|error| error.to_string())
        } else {
            Self::from_json(&text).map_err(|error| error.to_string())
        };
        let named = |error| format!("{}: {error}", path.display());
        read.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, named(error)))
    }

    /// Reads the JSON of `compare`, `tune`, `bench` or `validate`.
    pub fn from_json(text: &str) -> Result<Self, ReadError> {
        let json = serde_json::from_str(text);
        Self::from_value(json.map_err(|error| ReadError::Syntax(error.to_string()))?)
    }

    pub(crate) fn from_value(json: Value) -> Result<Self, ReadError> {
        let envelope = |problem: &str| Err(ReadError::Envelope(problem.to_owned()));
        let mut header = match (whole(&json["format"]), json) {
            (Some(FORMAT), Value::Object(header)) => header,
            (Some(other), _) => return Err(ReadError::Format(other)),
            _ => return envelope("expected an object with a `format` number and `rows`"),
        };
        match header.shift_remove("rows") {
            Some(Value::Array(rows)) => Document { header, rows }.into_records(),
            _ => envelope("expected a list of `rows`"),
        }
    }
}

impl Document<Value> {
    /// Checks that the rows are results.
    pub fn into_records(self) -> Result<Document, ReadError> {
        let Self { header, rows } = self;
        let command = header.get("command").and_then(Value::as_str);
        if let Some(other) = command.filter(|command| !COMMANDS.contains(command)) {
            return Err(ReadError::Command(other.to_owned()));
        }
        let read = |(number, row)| Record::try_from(row).map_err(|it| ReadError::Row(number, it));
        let rows = (1..).zip(rows).map(read).collect::<Result<_, _>>()?;
        Ok(Document { header, rows })
    }
}
