//! The functions that take the place of the MPI library's. Each has the standard's contract.

use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mpi::ffi::{self, MPI_Comm, MPI_Datatype};

use crate::call::{Arguments, Blocks, Function};
use crate::error::{SUCCESS, Unserved};
use crate::{channel, header, report, settings};

/// Serves a call, passes it on with `native`, or raises its error.
///
/// # Safety
/// The arguments are as the MPI standard asks.
#[inline]
unsafe fn intercept(
    arguments: &Arguments,
    comm: MPI_Comm,
    native: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let serve = || unsafe { channel::serve(comm, arguments) };
    // A panic inside a run also breaks the communicator, so nothing half done is used again.
    match catch_unwind(AssertUnwindSafe(serve)).unwrap_or(Err(Unserved::INTERNAL)) {
        Ok(()) => SUCCESS,
        Err(Unserved::PassOn(reason)) => {
            report::passed_on(arguments.function, reason);
            native()
        }
        Err(Unserved::Failed(code)) => {
            // SAFETY: a null communicator was passed on. We hold nothing that a handler could free.
            unsafe { ffi::PMPI_Comm_call_errhandler(comm, code) };
            code
        }
    }
}

/// Defines one function. `$blocks` and `$root` are written in terms of its parameters.
macro_rules! export {
    ($name:ident, $native:ident, $function:ident, $count:ty,
     ($($layout:ident: $type:ty),*) => $blocks:expr $(, $root:ident)?) => {
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C" fn $name(
            send: *const c_void,
            send_count: $count,
            send_type: MPI_Datatype,
            recv: *mut c_void,
            $($layout: $type,)*
            recv_type: MPI_Datatype,
            $($root: c_int,)?
            comm: MPI_Comm,
        ) -> c_int {
            #[inline(never)]
            unsafe extern "C" fn ours(
                send: *const c_void,
                send_count: $count,
                send_type: MPI_Datatype,
                recv: *mut c_void,
                $($layout: $type,)*
                recv_type: MPI_Datatype,
                $($root: c_int,)?
                comm: MPI_Comm,
            ) -> c_int {
                let arguments = Arguments {
                    function: Function::$function,
                    send,
                    send_count: send_count.into(),
                    send_type,
                    recv,
                    blocks: $blocks,
                    recv_type,
                    root: 0 $(+ $root)?,
                };
                // SAFETY: the caller's promise, and the arguments are unchanged.
                unsafe {
                    intercept(&arguments, comm, || {
                        ffi::$native(
                            send, send_count, send_type, recv, $($layout,)* recv_type, $($root,)? comm,
                        )
                    })
                }
            }
            // Both have this function's form, so either is reached by a jump.
            let next = if channel::is_ignored(comm) { ffi::$native } else { ours };
            // SAFETY: the program keeps the standard's contract, and the arguments are unchanged.
            unsafe { next(send, send_count, send_type, recv, $($layout,)* recv_type, $($root,)? comm) }
        }
    };
}

export!(MPI_Gather, PMPI_Gather, Gather, c_int,
    (count: c_int) => Blocks::Equal(count.into()), root);
export!(MPI_Gatherv, PMPI_Gatherv, Gatherv, c_int,
    (counts: *const c_int, places: *const c_int) => Blocks::Listed { counts, places }, root);
export!(MPI_Allgather, PMPI_Allgather, Allgather, c_int,
    (count: c_int) => Blocks::Equal(count.into()));
export!(MPI_Allgatherv, PMPI_Allgatherv, Allgatherv, c_int,
    (counts: *const c_int, places: *const c_int) => Blocks::Listed { counts, places });

/// MPI 4's forms. One rank may call these while another calls the plain ones.
#[cfg(large_counts)]
mod large_counts {
    use mpi::ffi::{MPI_Aint, MPI_Count};

    use super::*;

    export!(MPI_Gather_c, PMPI_Gather_c, Gather, MPI_Count,
        (count: MPI_Count) => Blocks::Equal(count), root);
    export!(MPI_Gatherv_c, PMPI_Gatherv_c, Gatherv, MPI_Count,
        (counts: *const MPI_Count, places: *const MPI_Aint) => Blocks::Wide { counts, places }, root);
    export!(MPI_Allgather_c, PMPI_Allgather_c, Allgather, MPI_Count,
        (count: MPI_Count) => Blocks::Equal(count));
    export!(MPI_Allgatherv_c, PMPI_Allgatherv_c, Allgatherv, MPI_Count,
        (counts: *const MPI_Count, places: *const MPI_Aint) => Blocks::Wide { counts, places });
}

/// The function of this name and form that ours hides: the library's, or another tool's.
macro_rules! next {
    ($name:ident: fn($($form:tt)*) $(-> $result:ty)?) => {
        std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($form)*) $(-> $result)?>>(
            libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()),
        )
        .expect("the MPI library is loaded after this one")
    };
}
#[cfg(open_mpi)]
pub(crate) use next;

/// Starts MPI with `native`, and then our side of it. One form of the call may lead to another.
fn begin(native: impl FnOnce() -> c_int) -> c_int {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    let (settings, outermost) = (settings::get(), !BEGUN.swap(true, Relaxed));
    let code = native();
    if outermost && code == SUCCESS {
        // SAFETY: MPI has just started. After a failure, calls are passed on.
        let _ = catch_unwind(AssertUnwindSafe(|| unsafe { channel::start(settings) }));
    }
    code
}

/// Ends MPI with `native`, and prints the tally.
fn end(native: impl FnOnce() -> c_int) -> c_int {
    static ENDED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the program may end MPI only while it runs.
    let rank = (!ENDED.swap(true, Relaxed)).then(|| unsafe { header::world_rank() });
    channel::stop();
    let code = native();
    // Afterwards, since the program's own callbacks can still make calls in there.
    let _ = catch_unwind(|| rank.map(report::print));
    code
}

/// Defines functions that do `$around` the library's. Fortran bindings call the `PMPI_` names.
macro_rules! wrap {
    ($around:ident, $parameters:tt, $($name:ident)+) => {
        $(wrap!(@one $name, $around, $parameters);)+
    };
    (@one $name:ident, $around:ident, ($($parameter:ident: $type:ty),*)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
            // SAFETY: the program keeps the standard's contract, and the arguments are unchanged.
            $around(|| unsafe { next!($name: fn($($type),*) -> c_int)($($parameter),*) })
        }
    };
}

wrap!(begin, (count: *mut c_int, words: *mut *mut *mut c_char), MPI_Init PMPI_Init);
wrap!(begin, (count: *mut c_int, words: *mut *mut *mut c_char, wanted: c_int, given: *mut c_int),
    MPI_Init_thread PMPI_Init_thread);
wrap!(end, (), MPI_Finalize PMPI_Finalize);

/// Defines functions that free a communicator.
macro_rules! freeing {
    ($($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(comm: *mut MPI_Comm) -> c_int {
            static NEXT: LazyLock<unsafe extern "C" fn(*mut MPI_Comm) -> c_int> =
                // SAFETY: the library's function of this name has this form.
                LazyLock::new(|| unsafe { next!($name: fn(*mut MPI_Comm) -> c_int) });
            // SAFETY: the program keeps the standard's contract, and the argument is unchanged.
            unsafe { channel::freeing(comm.as_ref().copied(), || (*NEXT)(comm)) }
        }
    )+};
}

freeing!(MPI_Comm_free PMPI_Comm_free MPI_Comm_disconnect PMPI_Comm_disconnect);
