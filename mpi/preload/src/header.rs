//! The Rust side of `header.c`.

use std::ffi::{c_int, c_void};

use mpi::ffi::{self, MPI_Datatype};

unsafe extern "C" {
    #[link_name = "GATHERKIT_IN_PLACE"]
    pub(crate) safe static IN_PLACE: *const c_void;
    #[link_name = "GATHERKIT_PACKED"]
    pub(crate) safe static PACKED: MPI_Datatype;
    #[link_name = "GATHERKIT_BUFFERS_LARGE_BLOCKS"]
    pub(crate) safe static BUFFERS_LARGE_BLOCKS: bool;

    #[link_name = "gatherkit_decode"]
    pub(crate) fn decode(
        datatype: MPI_Datatype,
        predefined: &mut bool,
        inner: &mut MPI_Datatype,
    ) -> c_int;
}

/// # Safety
/// MPI is running.
pub(crate) unsafe fn world_rank() -> c_int {
    let mut rank = 0;
    // SAFETY: the caller's promise. If it fails, this rank speaks as the first.
    unsafe { ffi::PMPI_Comm_rank(ffi::RSMPI_COMM_WORLD, &mut rank) };
    rank
}

/// The copy callback of our attributes: a duplicate of a handle gets its own, if it ever needs one.
pub(crate) unsafe extern "C" fn no_copy<Handle>(
    _: Handle,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a pointer to an integer.
    unsafe { *copied = 0 };
    ffi::MPI_SUCCESS as c_int
}
