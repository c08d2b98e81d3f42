//! `gatherkit._native`: the little that the Python package needs of Rust. It runs the commands in
//! this process, so that a new command or flag is in Python without a line here.

mod call;
mod machine;
mod schedule;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::prelude::*;

pyo3::import_exception!(gatherkit._errors, Error);
pyo3::import_exception!(gatherkit._errors, UsageError);

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use gatherkit_cli::embed;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{call::Call, machine::Model, schedule::Builder, schedule::Schedule};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Is the command, and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, program: Vec<OsString>, arguments: Vec<OsString>) -> PyResult<u8> {
        crate::detached(py, || Ok::<_, String>(embed::main(program, arguments)))
    }

    /// A command's flags as JSON, if there is such a command.
    #[pyfunction]
    fn flags(command: Vec<String>) -> Option<String> {
        embed::flags(&command).map(|flags| flags.to_string())
    }
}

fn usage(cause: impl Display) -> PyErr {
    UsageError::new_err(cause.to_string())
}

/// Does `work` without the interpreter. Its error is the user's, and a panic is ours.
fn detached<T: Send, E: Display>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    py.detach(|| match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(usage),
        Err(_) => Err(Error::new_err("internal error: see standard error")),
    })
}
