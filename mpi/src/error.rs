//! Return codes as errors.

use std::ffi::{CStr, c_int};

use mpi::ffi;

/// Why a transport could not be made, or a call to MPI failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each message says what its variant and fields mean"
)]
pub enum MpiError {
    #[error("{function} failed with code {code}: {message}")]
    #[non_exhaustive]
    Call {
        function: &'static str,
        code: i32,
        message: String,
    },
    #[error("the communicator is an intercommunicator: merge its two groups first")]
    Intercommunicator,
    #[error("the MPI library has too few tags: MPI_TAG_UB must be at least 32,768")]
    TooFewTags,
    #[error("ranks 0 and {rank} disagree on the transport's option `{option}`")]
    #[non_exhaustive]
    Disagreement { rank: usize, option: &'static str },
    #[error("the MPI library's own call cannot take this problem: {reason}")]
    #[non_exhaustive]
    Unfit { reason: &'static str },
    #[error(transparent)]
    Layout(#[from] gatherkit::ProblemError),
}

/// Calls a function of the MPI library and checks what it returns. The caller supplies `unsafe`.
macro_rules! checked {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::error::check(stringify!($function), mpi::ffi::$function($($argument),*))
    };
}
pub(crate) use checked;

pub(crate) const SUCCESS: c_int = ffi::MPI_SUCCESS as c_int;

#[inline]
pub(crate) fn check(function: &'static str, code: c_int) -> Result<(), MpiError> {
    if code == SUCCESS {
        Ok(())
    } else {
        Err(describe(function, code))
    }
}

#[cold]
fn describe(function: &'static str, code: c_int) -> MpiError {
    let mut text = [0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: the buffer has the length that MPI asks for. If the call fails it stays empty.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
    let message = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    MpiError::Call {
        function,
        code,
        message: message.to_string_lossy().into_owned(),
    }
}
