//! How an error becomes a message and an exit status.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Mutex;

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
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes a warning to standard error.
pub(crate) fn warn(warning: impl std::fmt::Display) {
    remark(format_args!("warning: {warning}"));
}

/// The same for a warning that each machine of a sweep may give.
pub(crate) fn warn_once(warning: impl std::fmt::Display) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN
        .lock()
        .is_ok_and(|mut given| given.insert(warning.to_string()))
    {
        warn(warning);
    }
}

pub(crate) fn status(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    remark(format_args!("error: {error:#}"));
    ExitCode::from(if is_failure(&error) { 1 } else { 2 })
}
