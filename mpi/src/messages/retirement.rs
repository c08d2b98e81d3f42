//! Freeing a transport's communicator, once nothing can arrive on it any more.
//!
//! MPI reuses a freed communicator's context, so a late message would reach whichever has it next.
//! A rank that drops its transport therefore only starts a sum, over all ranks, of the messages
//! sent less those received. It frees the communicator when it later finds that sum to be zero.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{mem, ptr};

use mpi::ffi::{self, MPI_Comm, MPI_Request};

use crate::error::{MpiError, SUCCESS, checked};

/// The share of a rank that cannot count its messages. No other shares can cancel it.
const UNKNOWN: [i64; 2] = [0, 1];

struct Entry {
    comm: MPI_Comm,
    /// Once the transport is gone: the sum's request, this rank's share, and room for the result.
    sum: Option<(MPI_Request, Box<[[i64; 2]; 2]>)>,
}

// SAFETY: handles are not tied to a thread, and only threads that may call MPI come here.
unsafe impl Send for Entry {}

fn entries() -> MutexGuard<'static, Vec<Entry>> {
    static ENTRIES: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
    ENTRIES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Entry {
    fn begin(&mut self, share: [i64; 2]) {
        let mut values = Box::new([share, UNKNOWN]);
        let [ours, all] = values.each_mut().map(|value| value.as_mut_ptr().cast());
        // SAFETY: the communicator is live, and the values are kept until the request has ended.
        // After a failure the request is null and the result unknown, which leaks a handle.
        unsafe {
            let (word, sum, mut request) =
                (ffi::RSMPI_INT64_T, ffi::RSMPI_SUM, ffi::RSMPI_REQUEST_NULL);
            ffi::MPI_Iallreduce(ours, all, 2, word, sum, self.comm, &mut request);
            self.sum = Some((request, values));
        }
    }

    /// Returns whether it must be looked at again.
    fn tend(&mut self) -> bool {
        let (Some((request, values)), mut ended) = (&mut self.sum, 0) else {
            return true;
        };
        // SAFETY: the request is live or null, and nothing else frees the communicator.
        unsafe {
            if checked!(MPI_Test(request, &mut ended, ffi::RSMPI_STATUS_IGNORE)).is_err() {
                mem::forget(self.sum.take());
                return false;
            }
            if ended != 0 && values[1] == [0, 0] {
                ffi::MPI_Comm_free(&mut self.comm);
            }
        }
        ended == 0
    }
}

/// Takes over the freeing of a communicator. All its ranks do so.
pub(super) fn enrol(comm: MPI_Comm) -> Result<(), MpiError> {
    static HOOK: OnceLock<Result<(), MpiError>> = OnceLock::new();
    // SAFETY: the callbacks have the forms that MPI asks for.
    let hook = || unsafe {
        let (mut key, nothing) = (0, ptr::null_mut());
        checked!(MPI_Comm_create_keyval(
            Some(no_copy),
            Some(at_the_end),
            &mut key,
            nothing
        ))?;
        checked!(MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, nothing))
    };
    HOOK.get_or_init(hook).clone()?;
    let mut entries = entries();
    entries.retain_mut(Entry::tend);
    entries.push(Entry { comm, sum: None });
    Ok(())
}

/// Says that this rank is done with it, and how many more messages it has sent than received.
pub(super) fn retire(comm: MPI_Comm, balance: Option<i64>) {
    let mut entries = entries();
    if let Some(entry) = entries.iter_mut().find(|entry| entry.comm == comm) {
        entry.begin(balance.map_or(UNKNOWN, |balance| [balance, 0]));
    }
    entries.retain_mut(Entry::tend);
}

/// `MPI_Finalize` calls it first, and wants no request left. Transports that are still there join
/// the sums of their peers.
unsafe extern "C" fn at_the_end(_: MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    let mut entries = mem::take(&mut *entries());
    for entry in entries.iter_mut().filter(|entry| entry.sum.is_none()) {
        entry.begin(UNKNOWN);
    }
    while !entries.is_empty() {
        entries.retain_mut(Entry::tend);
        std::thread::yield_now();
    }
    SUCCESS
}

unsafe extern "C" fn no_copy(
    _: MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a pointer to an integer.
    unsafe { *copied = 0 };
    SUCCESS
}
