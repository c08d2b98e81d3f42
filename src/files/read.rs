//! From a path to text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::text::format_size;

/// The largest file that [`read_file`] accepts, 64 MiB.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// Reads a text file in UTF-8, or in UTF-16 with a byte-order mark. Errors name the file.
pub fn read_file(path: impl AsRef<Path>) -> io::Result<String> {
    let path = path.as_ref();
    let named =
        |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
    let text = File::open(path).and_then(|file| read_text(file, MAX_FILE_BYTES));
    text.map_err(named)
}

/// The same from any source of at most `limit` bytes.
pub(crate) fn read_text(source: impl Read, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    check_length(bytes.len() as u64, limit)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(crate) fn check_length(length: u64, limit: u64) -> io::Result<()> {
    if length <= limit {
        return Ok(());
    }
    let cause = format!(
        "the file is larger than the limit of {}",
        format_size(limit)
    );
    Err(io::Error::new(io::ErrorKind::FileTooLarge, cause))
}
