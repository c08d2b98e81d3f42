//! A communicator that only gatherkit uses, and the few collectives that setting up needs.

use std::ffi::c_int;

use bytemuck::Pod;
use mpi::ffi::{self, MPI_Comm};

use crate::error::{MpiError, checked};

/// An intracommunicator that we own. Its errors are returned, whatever the application's
/// handler is.
#[derive(Debug)]
pub(crate) struct Private {
    raw: MPI_Comm,
    rank: usize,
    ranks: usize,
    leaked: bool,
}

impl Private {
    /// A communicator with the ranks of `parent`, in the same order.
    ///
    /// # Safety
    /// `parent` is a live communicator.
    pub(crate) unsafe fn beside(parent: MPI_Comm) -> Result<Self, MpiError> {
        // SAFETY: `parent` is live, and every pointer is to a local of the right type.
        unsafe {
            let (mut inter, mut group, mut raw) = (0, ffi::RSMPI_GROUP_NULL, ffi::RSMPI_COMM_NULL);
            checked!(MPI_Comm_test_inter(parent, &mut inter))?;
            if inter != 0 {
                return Err(MpiError::Intercommunicator);
            }
            // MPI_Comm_dup would run the copy callbacks of the application's attributes.
            checked!(MPI_Comm_group(parent, &mut group))?;
            let created = checked!(MPI_Comm_create(parent, group, &mut raw));
            checked!(MPI_Group_free(&mut group))?;
            created?;
            Self::own(raw)
        }
    }

    /// # Safety
    /// `raw` is a live intracommunicator that nothing else frees.
    unsafe fn own(raw: MPI_Comm) -> Result<Self, MpiError> {
        let (mut rank, mut ranks) = (0, 0);
        // SAFETY: `raw` is live, and the pointers are to locals.
        unsafe {
            checked!(MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))?;
            checked!(MPI_Comm_rank(raw, &mut rank))?;
            checked!(MPI_Comm_size(raw, &mut ranks))?;
        }
        Ok(Self {
            raw,
            rank: rank as usize,
            ranks: ranks as usize,
            leaked: false,
        })
    }

    /// The ranks that can share memory with this one, in the same order.
    pub(crate) fn host(&self) -> Result<Self, MpiError> {
        // SAFETY: our communicator is live, and the new one goes straight to its owner.
        unsafe {
            let mut raw = ffi::RSMPI_COMM_NULL;
            let (shared, info) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
            checked!(MPI_Comm_split_type(self.raw, shared, 0, info, &mut raw))?;
            Self::own(raw)
        }
    }

    #[inline]
    pub(crate) fn raw(&self) -> MPI_Comm {
        self.raw
    }

    pub(crate) fn rank(&self) -> usize {
        self.rank
    }

    pub(crate) fn ranks(&self) -> usize {
        self.ranks
    }

    /// Keeps it from being freed when this is dropped.
    pub(crate) fn leak(&mut self) {
        self.leaked = true;
    }

    /// Every rank's value, in rank order.
    pub(crate) fn exchange<T: Pod>(&self, mine: T) -> Result<Vec<T>, MpiError> {
        let mut all = vec![T::zeroed(); self.ranks];
        let (send, recv) = ((&raw const mine).cast(), all.as_mut_ptr().cast());
        let len = size_of::<T>() as c_int;
        // SAFETY: `all` has room for `len` bytes from each rank, and any bytes are a valid `T`.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            // The profiling name, because the preload library defines the plain one.
            checked!(PMPI_Allgather(send, len, byte, recv, len, byte, self.raw))?;
        }
        Ok(all)
    }

    /// Whether every rank says yes. No rank returns before all have called.
    pub(crate) fn all(&self, mine: bool) -> Result<bool, MpiError> {
        let (mine, mut least) = (i32::from(mine), 0i32);
        let (send, recv) = ((&raw const mine).cast(), (&raw mut least).cast());
        // SAFETY: both pointers are to one `i32`.
        unsafe {
            let (int, min) = (ffi::RSMPI_INT32_T, ffi::RSMPI_MIN);
            checked!(MPI_Allreduce(send, recv, 1, int, min, self.raw))?;
        }
        Ok(least == 1)
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        if !self.leaked && !mpi::environment::is_finalized() {
            // SAFETY: we own it. A failure leaks a handle, and there is nobody to tell.
            let _ = unsafe { checked!(MPI_Comm_free(&mut self.raw)) };
        }
    }
}
