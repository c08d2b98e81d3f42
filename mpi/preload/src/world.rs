//! The one transport of the process.
//!
//! It is made in `MPI_Init`, the only moment at which making a communicator is sure not to deadlock
//! with one that the program is making.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use gatherkit::Rank;
use gatherkit::transport::{RawTransport, Ticket};
use gatherkit_mpi::MpiTransport;
use mpi::ffi::{self, MPI_Comm, MPI_Request};
use rustc_hash::FxHashMap;

use crate::error::{Unserved, check};

/// The tags of one view. It runs only blocking calls, which use the executor's lowest.
pub(crate) const TAGS: u32 = 32;
/// The one that [gathers](crate::gather) use, and one with which nothing is ever sent.
pub(crate) const GATHER_TAG: u32 = TAGS - 1;
const SILENT_TAG: u32 = TAGS - 2;

pub(crate) struct Hub {
    pub(crate) transport: MpiTransport,
    pub(crate) aborted: bool,
    /// With threads, views have messages in flight together. These are the view and its own ticket
    /// for each, the last ticket given out, and those complete that their view has yet to collect.
    pub(crate) owners: FxHashMap<Ticket, (u32, Ticket)>,
    pub(crate) issued: Ticket,
    pub(crate) complete: Vec<Ticket>,
    /// A receive that never ends. Testing it drives MPI at a fraction of the cost of a probe.
    endless: Option<MPI_Request>,
}

impl Hub {
    /// Lets the program's own messages move.
    #[inline]
    pub(crate) fn drive_mpi(&mut self) {
        let (comm, rank) = (self.transport.private_communicator(), self.transport.rank());
        // SAFETY: the communicator is never freed, and the request is live.
        unsafe {
            let ignore = ffi::RSMPI_STATUS_IGNORE;
            match &mut self.endless {
                Some(request) => ffi::PMPI_Test(request, &mut 0, ignore),
                None => ffi::PMPI_Iprobe(
                    rank.get() as c_int,
                    SILENT_TAG as c_int,
                    comm,
                    &mut 0,
                    ignore,
                ),
            };
        }
    }
}

pub(crate) struct World {
    hub: UnsafeCell<Hub>,
    /// Present if threads may call MPI at once.
    pub(crate) lock: Option<Mutex<()>>,
    /// Whether the node has more ranks than cores.
    pub(crate) crowded: bool,
    pub(crate) private: MPI_Comm,
    views: AtomicU32,
}

// SAFETY: the hub is used under the lock, or else by threads that the program has promised to make
// take turns. MPI handles are not tied to a thread.
unsafe impl Sync for World {}
// SAFETY: as above.
unsafe impl Send for World {}

impl World {
    pub(crate) fn new(transport: MpiTransport, threads: bool) -> Self {
        let layout = transport.layout();
        let neighbours = layout.ranks_on(layout.node_index(transport.rank())).len();
        // SAFETY: the communicator is live, and an empty receive writes nothing.
        let endless = unsafe {
            let (comm, mut request) = (transport.private_communicator(), ffi::RSMPI_REQUEST_NULL);
            let (rank, tag) = (transport.rank().get() as c_int, SILENT_TAG as c_int);
            let code = ffi::PMPI_Irecv(
                ptr::null_mut(),
                0,
                ffi::RSMPI_UINT8_T,
                rank,
                tag,
                comm,
                &mut request,
            );
            check(code).ok().map(|()| request)
        };
        Self {
            // SAFETY: it only reads a setting.
            crowded: neighbours as i64
                > unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as i64,
            private: transport.private_communicator(),
            lock: threads.then(Mutex::default),
            views: AtomicU32::new(0),
            hub: UnsafeCell::new(Hub {
                transport,
                aborted: false,
                owners: FxHashMap::default(),
                issued: 0,
                complete: Vec::new(),
                endless,
            }),
        }
    }

    /// Leaves no request for `MPI_Finalize` to find.
    pub(crate) fn stop(&self) {
        if let Some(mut request) = self.with(|hub| hub.endless.take()) {
            // SAFETY: the request is live.
            unsafe {
                ffi::PMPI_Cancel(&mut request);
                ffi::PMPI_Wait(&mut request, ffi::RSMPI_STATUS_IGNORE);
            }
        }
    }

    /// The first of some tags that this rank has never sent with, while there are any.
    pub(crate) fn claim_tags(&self) -> Option<u32> {
        let views = self.with(|hub| hub.transport.max_tag()) / TAGS;
        let next = |view| (view < views).then_some(view + 1);
        Some(self.views.try_update(Relaxed, Relaxed, next).ok()? * TAGS)
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut Hub) -> R) -> R {
        let lock = |lock| Mutex::lock(lock).unwrap_or_else(PoisonError::into_inner);
        let _turn = self.lock.as_ref().map(lock);
        // SAFETY: it is this thread's turn, and no `work` comes here again.
        work(unsafe { &mut *self.hub.get() })
    }
}

/// The rank in `MPI_COMM_WORLD` of each of `comm`'s, unless some have none.
///
/// # Safety
/// `comm` is a live intracommunicator.
pub(crate) unsafe fn ranks_of(comm: MPI_Comm) -> Result<Vec<Rank>, Unserved> {
    // SAFETY: the caller's promise. Both tables have `size` entries.
    let ranks = unsafe {
        let (mut size, mut part, mut all) = (0, ffi::RSMPI_GROUP_NULL, ffi::RSMPI_GROUP_NULL);
        check(ffi::PMPI_Comm_size(comm, &mut size))?;
        check(ffi::PMPI_Comm_group(comm, &mut part))?;
        check(ffi::PMPI_Comm_group(ffi::RSMPI_COMM_WORLD, &mut all))?;
        let own: Vec<c_int> = (0..size).collect();
        let mut ranks = own.clone();
        check(ffi::PMPI_Group_translate_ranks(
            part,
            size,
            own.as_ptr(),
            all,
            ranks.as_mut_ptr(),
        ))?;
        check(ffi::PMPI_Group_free(&mut part))?;
        check(ffi::PMPI_Group_free(&mut all))?;
        ranks
    };
    // MPI_UNDEFINED is negative.
    let ranks = ranks
        .into_iter()
        .map(|rank| u32::try_from(rank).map(Rank::new));
    (ranks.collect::<Result<_, _>>()).map_err(|_| Unserved::PassOn("processes of several jobs"))
}
