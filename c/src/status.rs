//! How a call ends: a code, and a message for the thread that made it.

use std::cell::RefCell;
use std::ffi::{c_char, c_int, CString};
use std::panic::{catch_unwind, AssertUnwindSafe};

use gatherkit::exec::Error;
use gatherkit::transport::tcp::MeetingError;

/// How a call ended. After TIMEOUT, TRANSPORT or INTERNAL the output holds unspecified bytes,
/// nothing touches the buffers any more, and the communicator can only be freed. After any other
/// error nothing was started, and it works as before.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Success.
    GatherkitOk = 0,
    /// A null pointer, a short buffer, a root that is no rank, and the like.
    GatherkitErrorArgument = 1,
    /// The algorithm is unknown, or cannot serve this call.
    GatherkitErrorAlgorithm = 2,
    /// The ranks asked for different things.
    GatherkitErrorDisagreement = 3,
    /// Another rank cannot take part.
    GatherkitErrorRefused = 4,
    /// Memory, threads, sockets or tags have run out, or the system refused them.
    GatherkitErrorResources = 5,
    /// The plan is still in flight.
    GatherkitErrorBusy = 6,
    /// The ranks did not meet.
    GatherkitErrorMeeting = 7,
    /// Nothing moved for as long as the timeout.
    GatherkitErrorTimeout = 8,
    /// A peer died, or the transport failed.
    GatherkitErrorTransport = 9,
    /// An earlier failure broke the communicator.
    GatherkitErrorBroken = 10,
    /// A bug in gatherkit.
    GatherkitErrorInternal = 11,
}

use Status::*;

/// By code.
const TEXTS: [&str; GatherkitErrorInternal as usize + 1] = [
    "success\0",
    "bad argument\0",
    "unusable algorithm\0",
    "the ranks disagree\0",
    "another rank cannot take part\0",
    "out of resources\0",
    "the plan is in flight\0",
    "the ranks did not meet\0",
    "timed out\0",
    "the transport failed\0",
    "the communicator is broken\0",
    "internal error\0",
];

pub(crate) struct Failure(pub(crate) Status, pub(crate) String);

pub(crate) type Outcome<V = ()> = Result<V, Failure>;

pub(crate) fn bad(reason: impl ToString) -> Failure {
    Failure(GatherkitErrorArgument, reason.to_string())
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Problem(_)
            | Error::BufferLength { .. }
            | Error::Withdrawn { .. }
            | Error::TooManyThreads => GatherkitErrorArgument,
            Error::Schedule(_) | Error::Unsafe(_) | Error::Unmatched => GatherkitErrorAlgorithm,
            Error::Disagreement { .. } => GatherkitErrorDisagreement,
            Error::Refused { .. } => GatherkitErrorRefused,
            Error::OutOfMemory { .. } | Error::TooManyGroups | Error::Spawn(_) => {
                GatherkitErrorResources
            }
            Error::Busy => GatherkitErrorBusy,
            Error::Timeout { .. } => GatherkitErrorTimeout,
            Error::Transport { .. } => GatherkitErrorTransport,
            Error::Broken { .. } => GatherkitErrorBroken,
            _ => GatherkitErrorInternal,
        };
        Self(status, error.to_string())
    }
}

impl From<MeetingError> for Failure {
    fn from(error: MeetingError) -> Self {
        match error {
            MeetingError::Setting { .. } => bad(error),
            _ => Self(GatherkitErrorMeeting, error.to_string()),
        }
    }
}

thread_local! {
    static LAST: RefCell<CString> = RefCell::default();
}

/// The body of every exported function that could fail or panic.
pub(crate) fn guard(work: impl FnOnce() -> Outcome) -> Status {
    // A communicator that a panic passes through marks itself as broken.
    let Failure(status, message) = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => return GatherkitOk,
        Ok(Err(failure)) => failure,
        Err(cause) => {
            let text = cause.downcast_ref::<String>().map(String::as_str);
            let text = text.or(cause.downcast_ref::<&str>().copied());
            let message = format!("a bug in gatherkit: {}", text.unwrap_or("it panicked"));
            Failure(GatherkitErrorInternal, message)
        }
    };
    let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
    // A thread that is ending has nowhere to keep it.
    let _ = LAST.try_with(|last| last.replace(message));
    status
}

/// The cause of this thread's last failure, or "" if it has had none. It is valid until the
/// thread's next failure.
#[no_mangle]
pub extern "C" fn gatherkit_last_error() -> *const c_char {
    let last = LAST.try_with(|last| last.borrow().as_ptr());
    last.unwrap_or(&0)
}

/// A few words for any status, which stay valid.
#[no_mangle]
pub extern "C" fn gatherkit_status_text(status: c_int) -> *const c_char {
    let text = TEXTS.get(status as usize).unwrap_or(&"unknown status\0");
    text.as_ptr().cast()
}

/// The library's version, such as "0.1.0".
#[no_mangle]
pub extern "C" fn gatherkit_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(guard(|| panic!("a\0{}", 1 + 1)), GatherkitErrorInternal);
        assert_eq!(LAST.take().to_str(), Ok("a bug in gatherkit: a 2"));
    }
}
