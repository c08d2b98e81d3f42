//! What MPI does for this rank alone, on a communicator of ours that returns errors.

use std::ffi::c_int;
use std::sync::{Mutex, OnceLock, PoisonError};

use mpi::ffi::{self, MPI_Comm};

use crate::call::Data;
use crate::error::{Unserved, check};

struct Alone(MPI_Comm);

// SAFETY: a handle is not tied to a thread.
unsafe impl Send for Alone {}

static ALONE: OnceLock<Mutex<Alone>> = OnceLock::new();

/// # Safety
/// `MPI_Init` has just returned.
pub(crate) unsafe fn start() -> Result<(), Unserved> {
    // SAFETY: the caller's promise, so the program has no attribute that would be copied.
    unsafe {
        let mut comm = ffi::RSMPI_COMM_NULL;
        check(ffi::PMPI_Comm_dup(ffi::RSMPI_COMM_SELF, &mut comm))?;
        check(ffi::PMPI_Comm_set_errhandler(
            comm,
            ffi::RSMPI_ERRORS_RETURN,
        ))?;
        ALONE.get_or_init(|| Mutex::new(Alone(comm)));
    }
    Ok(())
}

/// Makes one call on the communicator, while no other thread does.
pub(crate) fn with(call: impl FnOnce(MPI_Comm) -> c_int) -> Result<(), Unserved> {
    let alone = ALONE.get().ok_or(Unserved::INTERNAL)?.lock();
    check(call(alone.unwrap_or_else(PoisonError::into_inner).0))
}

/// Copies from one type to another in one pass, as the library's gathers do with a root's block.
/// Returns `None` if a count is too large for that.
///
/// # Safety
/// Both are valid and have the same bytes, which are some, and `to` is writable.
pub(crate) unsafe fn copy(from: Data, to: Data) -> Option<Result<(), Unserved>> {
    let count = |data: Data| data.count(data.bytes).ok();
    let (sent, received) = (count(from)?, count(to)?);
    let (source, target) = (from.datatype.raw, to.datatype.raw);
    // SAFETY: the caller's promise.
    Some(with(|comm| unsafe {
        ffi::PMPI_Gather(
            from.start.cast(),
            sent,
            source,
            to.start.cast(),
            received,
            target,
            0,
            comm,
        )
    }))
}
