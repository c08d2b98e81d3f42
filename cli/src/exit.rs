//! How an error becomes a message and an exit status.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Mutex;

use crate::embed;

/// A check or a run that failed, which exits 1. Any other error is bad usage or input, and
/// exits 2.
#[derive(Debug)]
struct Failed(String);

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failed {}

/// An error that exits 1.
pub(crate) fn failed(cause: impl std::fmt::Display) -> anyhow::Error {
    Failed(cause.to_string()).into()
}

/// Whether [`failed`] made it.
pub(crate) fn is_failure(error: &anyhow::Error) -> bool {
    error.is::<Failed>()
}

/// Writes a line to standard error. If that is closed there is nobody to tell.
pub(crate) fn remark(line: impl std::fmt::Display) {
    if embed::session().is_none() {
        let _ = writeln!(io::stderr(), "{line}");
    }
}

/// Writes a warning to standard error.
pub(crate) fn warn(warning: impl std::fmt::Display) {
    match embed::session() {
        Some(session) => session.transcript().warnings.push(warning.to_string()),
        None => remark(format_args!("warning: {warning}")),
    }
}

/// The same for a warning that each machine of a sweep may give.
pub(crate) fn warn_once(warning: impl std::fmt::Display) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let warning = warning.to_string();
    let is_new = match embed::session() {
        Some(session) => !session.transcript().warnings.contains(&warning),
        None => GIVEN
            .lock()
            .is_ok_and(|mut given| given.insert(warning.clone())),
    };
    if is_new {
        warn(warning);
    }
}

pub(crate) fn status_of(error: &anyhow::Error) -> u8 {
    if is_failure(error) { 1 } else { 2 }
}

pub(crate) fn status(result: anyhow::Result<()>) -> u8 {
    let Err(error) = result else {
        return 0;
    };
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return 0;
    }
    remark(format_args!("error: {error:#}"));
    status_of(&error)
}
