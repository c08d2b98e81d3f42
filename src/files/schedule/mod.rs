//! Tables of transfers as files: our JSON, and MSCCL's XML.

mod json;
mod msccl;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::read::{check_length, read_text};
use crate::schedule::TransferTable;
use crate::text::MAX_FILE_BYTES;

/// About 20 million transfers.
const MAX_JSON_BYTES: u64 = 1 << 30;
/// So much of a file is looked at to tell its format.
const HEAD_BYTES: u64 = 4096;

/// Why a file gives no schedule: its name, the line and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}{}: {cause}", line.map_or(String::new(), |line| format!(":{line}")))]
pub struct FileError {
    file: String,
    line: Option<usize>,
    cause: String,
    is_wrong: bool,
}

impl FileError {
    /// The line, counted from 1, unless the fault is the whole file's.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// Whether the file is well formed, and the schedule in it does not do its job.
    pub fn is_wrong_schedule(&self) -> bool {
        self.is_wrong
    }

    fn malformed(line: impl Into<Option<usize>>, cause: impl ToString) -> Self {
        // A cause may quote the file, which may be one long word.
        const LONGEST: usize = 600;
        let mut cause = cause.to_string();
        if cause.len() > LONGEST {
            let ends = [LONGEST / 3, cause.len() - LONGEST / 2];
            let [from, to] = ends.map(|at| cause.floor_char_boundary(at));
            cause.replace_range(from..to, "…");
        }
        Self {
            file: String::new(),
            line: line.into(),
            cause: cause.replace(char::is_control, " "),
            is_wrong: false,
        }
    }

    fn wrong(line: impl Into<Option<usize>>, cause: impl ToString) -> Self {
        Self {
            is_wrong: true,
            ..Self::malformed(line, cause)
        }
    }

    fn of(self, file: &str) -> Self {
        let file = file.to_owned();
        Self { file, ..self }
    }
}

/// What a file holds. The simulator reads GOAL, and a pipe can be opened only once.
#[doc(hidden)]
pub enum Opened {
    Table(TransferTable),
    Other(Box<dyn Read>),
}

impl TransferTable {
    /// Reads our JSON or MSCCL's XML, and checks the schedule. The table is named after the file:
    /// `ring.json`, or with no dot `./ring`, so that it replaces no algorithm of a registry.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let cause = "it is neither JSON nor MSCCL XML. GOAL cannot be proved, so it is never run";
        match Self::open(path.as_ref())? {
            Opened::Table(table) => Ok(table),
            Opened::Other(_) => {
                Err(FileError::malformed(None, cause).of(&path.as_ref().display().to_string()))
            }
        }
    }

    #[doc(hidden)]
    pub fn open(path: &Path) -> Result<Opened, FileError> {
        open(path).map_err(|error| error.of(&path.display().to_string()))
    }

    /// The name of a table that is read from `path`.
    #[doc(hidden)]
    pub fn name_of(path: &Path) -> String {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let folder = if name.contains('.') { "" } else { "./" };
        Self::spec_name(&format!("{folder}{name}")).to_string()
    }

    /// `name`, with a number after it if it is among `taken`.
    #[doc(hidden)]
    pub fn name_apart<'a>(name: &str, taken: impl Iterator<Item = &'a str> + Clone) -> String {
        let short = String::from_iter(name.chars().take(100));
        let names = std::iter::once(name.to_owned()).chain((2..).map(|n| format!("{short}#{n}")));
        let mut free = names.filter(|name| taken.clone().all(|other| other != name));
        free.next().unwrap_or_default()
    }

    /// Reads the text of our JSON format. The table and its errors get `name`.
    ///
    /// ```
    /// let table = gatherkit::schedule::TransferTable::from_json("swap", r#"{
    ///     "format": 1, "collective": "allgather", "ranks": 2,
    ///     "transfers": [{"from": 0, "to": 1, "block": 0}, {"from": 1, "to": 0, "block": 1}]
    /// }"#)?;
    /// assert_eq!(table.transfers().len(), 2);
    /// # Ok::<(), gatherkit::schedule::FileError>(())
    /// ```
    pub fn from_json(name: &str, text: &str) -> Result<Self, FileError> {
        json::read(name, text).map_err(|error| error.of(name))
    }

    /// Reads the text of an MSCCL XML file. The table and its errors get `name`.
    ///
    /// The file is first proved as it stands, with its thread blocks side by side. The table has
    /// its messages, but each rank starts them in one order, and local copies are the table's own.
    pub fn from_msccl(name: &str, text: &str) -> Result<Self, FileError> {
        msccl::read(name, text).map_err(|error| error.of(name))
    }

    /// Writes the table in our JSON format, a transfer to a line.
    pub fn write_json(&self, out: impl io::Write) -> io::Result<()> {
        json::write(self, out)
    }

    /// The table in our JSON format.
    pub fn to_json(&self) -> String {
        let mut bytes = Vec::new();
        self.write_json(&mut bytes).expect("memory takes any bytes");
        String::from_utf8(bytes).expect("it is all ASCII")
    }

    /// The table as MSCCL XML for calls in place, or for calls with an input of their own. The
    /// error says which limit of the runtimes it passes.
    pub fn to_msccl(&self, in_place: bool) -> Result<String, MscclLimit> {
        msccl::write(self, in_place)
    }
}

/// Why a table does not fit the runtimes that load MSCCL XML.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{need}, and MSCCL's runtimes have a limit of {limit}")]
pub struct MscclLimit {
    need: String,
    limit: String,
}

fn open(path: &Path) -> Result<Opened, FileError> {
    let unreadable = |error: io::Error| FileError::malformed(None, error);
    let (mut file, mut head) = (File::open(path).map_err(unreadable)?, Vec::new());
    let length = file.metadata().map_err(unreadable)?.len();
    let start = file.by_ref().take(HEAD_BYTES).read_to_end(&mut head);
    start.map_err(unreadable)?;
    let first = encoding_rs::UTF_8.decode(&head).0.trim().chars().next();
    let ending = path.extension().map(|it| it.to_ascii_lowercase());
    let is_empty = first.is_none() && (head.len() as u64) < HEAD_BYTES;
    let source = io::Cursor::new(head).chain(file);
    let (read, limit): (fn(&str, &str) -> _, _) =
        match (first, ending.as_ref().and_then(|it| it.to_str())) {
            _ if is_empty => return Err(FileError::malformed(None, "the file is empty")),
            (Some('{' | '['), _) => (json::read, MAX_JSON_BYTES),
            (Some('<'), _) | (_, Some("xml")) => (msccl::read, MAX_FILE_BYTES),
            (_, Some("json")) => (json::read, MAX_JSON_BYTES),
            _ => return Ok(Opened::Other(Box::new(source))),
        };
    check_length(length, limit).map_err(unreadable)?;
    let text = read_text(source, limit).map_err(unreadable)?;
    read(&TransferTable::name_of(path), &text).map(Opened::Table)
}
