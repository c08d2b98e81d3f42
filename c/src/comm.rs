//! A communicator's handle, its settings and its sub-groups.

use crate::any::AnyComm;
use crate::arguments::{duration, free, handle, one, one_mut, place};
use crate::status::{guard, Failure, Outcome, Status};

/// One rank's end of a group. Threads may share one, but not while it is being set or freed.
pub struct Comm(Option<AnyComm>);

fn lost() -> Failure {
    let reason = "the communicator cannot be used after a setting has failed";
    Failure(Status::GatherkitErrorBroken, reason.to_owned())
}

impl Comm {
    pub(crate) fn handle(comm: AnyComm) -> *mut Self {
        handle(Self(Some(comm)))
    }

    pub(crate) unsafe fn get<'a>(comm: *const Self) -> Outcome<&'a AnyComm> {
        one(comm, "comm")?.0.as_ref().ok_or_else(lost)
    }

    /// Makes a call of all ranks. If `read` finds this rank's arguments bad, the others are told,
    /// and do not wait for it.
    pub(crate) unsafe fn together<A>(
        comm: *const Self,
        read: impl FnOnce(&AnyComm) -> Outcome<A>,
        call: impl FnOnce(&AnyComm, A) -> Outcome,
    ) -> Status {
        guard(|| {
            let comm = Self::get(comm)?;
            match read(comm) {
                Ok(arguments) => call(comm, arguments),
                Err(Failure(_, reason)) => Err(with!(comm, it => it.withdraw(reason)).into()),
            }
        })
    }

    unsafe fn set(comm: *mut Self, change: impl FnOnce(AnyComm) -> Outcome<AnyComm>) -> Outcome {
        let Self(comm) = one_mut(comm, "comm")?;
        *comm = Some(change(comm.take().ok_or_else(lost)?)?);
        Ok(())
    }
}

impl AnyComm {
    pub(crate) fn rank(&self) -> u32 {
        with!(self, it => it.rank().get())
    }

    pub(crate) fn ranks(&self) -> usize {
        with!(self, it => it.ranks())
    }
}

/// This rank, or UINT32_MAX for NULL.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_rank(comm: *const Comm) -> u32 {
    Comm::get(comm).map_or(u32::MAX, AnyComm::rank)
}

/// The number of ranks, or 0 for NULL.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_ranks(comm: *const Comm) -> u32 {
    Comm::get(comm).map_or(0, |comm| comm.ranks() as u32)
}

/// The node of `rank`, or UINT32_MAX if there is no such rank.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_node(comm: *const Comm, rank: u32) -> u32 {
    match Comm::get(comm) {
        Ok(comm) if (rank as usize) < comm.ranks() => {
            with!(comm, it => it.layout().node_of(rank.into()).get())
        }
        _ => u32::MAX,
    }
}

/// Fails a call that has been waited for this long with nothing moving. By default there is no
/// limit. Sub-groups share it.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_set_timeout(comm: *mut Comm, seconds: f64) -> Status {
    guard(|| {
        let timeout = duration(seconds)?;
        Comm::set(comm, |comm| Ok(map!(comm, it => it.with_timeout(timeout))))
    })
}

/// Says whether the ranks check that they agree, as by default they do. All must choose alike.
/// Without checks a disagreement or one rank's bad argument can hang the others, as in MPI.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_set_checks(comm: *mut Comm, checks: bool) -> Status {
    guard(|| Comm::set(comm, |comm| Ok(map!(comm, it => it.with_checks(checks)))))
}

/// Starts a thread that moves requests while the caller computes. If that fails, the communicator
/// is broken.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_start_progress(comm: *mut Comm) -> Status {
    guard(|| {
        Comm::set(comm, |comm| {
            Ok(map!(comm, it => it.with_background_progress()?))
        })
    })
}

/// Makes a communicator of the ranks that give one `colour`, in the order of their keys. It shares
/// the transport, so a failure breaks both.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_split(
    comm: *const Comm,
    colour: u32,
    key: u32,
    part: *mut *mut Comm,
) -> Status {
    let part = place(part, "part");
    Comm::together(
        comm,
        |_| part,
        |comm, part| {
            *part = Comm::handle(map!(comm, it => it.split(colour, key)?));
            Ok(())
        },
    )
}

/// Frees it, unless it is NULL. The transport ends with the last of its communicators, plans and
/// requests, and peers that still wait for this rank then get an error.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_free(comm: *mut Comm) {
    free(comm);
}
