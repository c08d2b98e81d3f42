//! What is kept for each of the program's communicators, from its first call until it is freed.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use gatherkit::Collective;
use gatherkit_mpi::MpiTransport;
use mpi::ffi::{self, MPI_Comm};

use crate::call::{Arguments, Call};
use crate::device::Drivers;
use crate::engine::Engine;
use crate::error::{SUCCESS, Unserved, check};
use crate::settings::{self, Settings, Verbosity};
use crate::view::{Member, View};
use crate::world::{self, World};
use crate::{header, local};

/// An allgather counts as one more call for every this many bytes, which take about as long.
const BYTES_OF_A_CALL: usize = 4 << 10;

/// What `MPI_Init` sets up.
struct Process {
    world: World,
    /// The key of our attribute.
    key: c_int,
    drivers: Drivers,
}

static PROCESS: OnceLock<Process> = OnceLock::new();
/// Whether all ranks have the same settings, and so count alike towards opening a channel.
static UNANIMOUS: AtomicBool = AtomicBool::new(false);
/// Counts freed channels. A handle may name another communicator once this has changed.
static FREED: AtomicU64 = AtomicU64::new(0);

/// The communicator that was last found to have all its calls passed on. On one rank a call takes
/// the library so little time that even the look-up below would show.
static IGNORED: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub(crate) fn is_ignored(comm: MPI_Comm) -> bool {
    IGNORED.load(Relaxed) == comm.0 as usize
}

/// A communicator, the value of `FREED` when it was looked up, and its channel.
type Found = Option<(MPI_Comm, u64, *const RefCell<Channel>)>;

thread_local! {
    /// This thread's last look-ups, the newest first.
    static RECENT: Cell<[Found; 4]> = const { Cell::new([None; _]) };
    /// The communicator whose attributes this thread is deleting.
    static FREEING: Cell<Option<MPI_Comm>> = const { Cell::new(None) };
}

/// Frees a communicator with `native`. Calls that the program's callbacks make on it are passed
/// on: a channel made then would never be deleted, and would serve the next one with that handle.
pub(crate) fn freeing(comm: Option<MPI_Comm>, native: impl FnOnce() -> c_int) -> c_int {
    let outer = FREEING.replace(comm);
    FREED.fetch_add(1, Relaxed);
    let code = native();
    FREEING.set(outer);
    code
}

/// The attribute that we give a communicator.
///
/// The standard has threads take turns on a communicator, so it needs no lock.
enum Channel {
    /// Opening costs as much as many small calls, so this many are passed on first.
    Waiting {
        calls: usize,
        ranks: usize,
    },
    Open(Box<Engine>),
    /// How every call ends.
    Closed(Unserved),
}

/// Makes the transport and opens `MPI_COMM_WORLD`, which costs little beside `MPI_Init`.
///
/// # Safety
/// `MPI_Init` has just returned, and all ranks are here.
pub(crate) unsafe fn start(settings: &Settings) -> Result<(), Unserved> {
    let (mut key, mut threads) = (0, 0);
    // SAFETY: the caller's promise. The callbacks have the forms that MPI asks for.
    unsafe {
        let comm = ffi::RSMPI_COMM_WORLD;
        check(ffi::PMPI_Query_thread(&mut threads))?;
        check(ffi::PMPI_Comm_create_keyval(
            Some(header::no_copy),
            Some(free),
            &mut key,
            ptr::null_mut(),
        ))?;
        local::start()?;
        let part = (settings.ranks_per_node).map_or(0, |size| header::world_rank() as u32 / size);
        // As for the library's own calls, the program answers for counts that do not match.
        let builder = MpiTransport::builder()
            .trusting_lengths()
            .part(part)
            .single_copy(settings.single_copy);
        let transport = builder.build_raw(comm).map_err(Unserved::other)?;
        PROCESS.get_or_init(|| Process {
            world: World::new(transport, threads == ffi::RSMPI_THREAD_MULTIPLE),
            key,
            drivers: if settings.host_buffers {
                Drivers::default()
            } else {
                Drivers::loaded()
            },
        });
        // Ranks may differ, as long as they do not gather together.
        if let Ok(engine) = open(comm, settings)? {
            UNANIMOUS.store(true, Relaxed);
            if let channel @ Channel::Waiting { .. } = &mut *(*find(comm)?).borrow_mut() {
                *channel = Channel::Open(engine);
            }
        }
    }
    Ok(())
}

/// Called before `MPI_Finalize`, which may still make calls.
pub(crate) fn stop() {
    PROCESS.get().inspect(|process| process.world.stop());
}

/// # Safety
/// The arguments are as the MPI standard asks.
#[inline]
pub(crate) unsafe fn serve(comm: MPI_Comm, arguments: &Arguments) -> Result<(), Unserved> {
    let (settings, freed) = (settings::get(), FREED.load(Relaxed));
    // SAFETY: it is this thread's, and changes only below.
    let mut recent = unsafe { &*RECENT.with(Cell::as_ptr) }.iter().flatten();
    let channel = match recent.find(|found| (found.0, found.1) == (comm, freed)) {
        Some(found) => found.2,
        None => {
            // SAFETY: the caller's promise.
            let (channel, [first, second, third, _]) = (unsafe { find(comm) }?, RECENT.get());
            RECENT.set([Some((comm, freed, channel)), first, second, third]);
            channel
        }
    };
    // SAFETY: a channel lives as long as its communicator, which may not be freed during a call.
    let mut channel = unsafe { &*channel }
        .try_borrow_mut()
        .map_err(|_| Unserved::other("two calls overlap on one communicator"))?;
    if let Channel::Waiting { calls, ranks } = &mut *channel {
        // Only in an allgather do all ranks know the size.
        let bytes = match arguments.function.collective() {
            // SAFETY: the caller's promise.
            Collective::Allgather => unsafe { Call::gathered(arguments, *ranks) },
            _ => 0,
        };
        match calls.checked_sub(1 + bytes / BYTES_OF_A_CALL) {
            Some(left) => *calls = left,
            // SAFETY: the caller's promise, and all ranks have counted alike.
            None if unsafe { may_open(arguments, *ranks, settings) } => {
                // SAFETY: as above.
                *channel = unsafe { open_now(comm, settings) }
            }
            None => {
                *calls = 0;
                return Err(Unserved::PassOn("no allgather has opened the communicator"));
            }
        }
    }
    match &mut *channel {
        // SAFETY: the caller's promise.
        Channel::Open(engine) => unsafe { engine.serve(arguments, settings) },
        Channel::Waiting { .. } => Err(Unserved::PassOn("the communicator has had few calls")),
        Channel::Closed(ending) => {
            if matches!(ending, Unserved::PassOn(_)) && settings.verbosity == Verbosity::Silent {
                IGNORED.store(comm.0 as usize, Relaxed);
            }
            Err(*ending)
        }
    }
}

/// Opening waits for all ranks, which is harmless only in a call that does so anyway. But an
/// algorithm that was asked for is always followed.
///
/// # Safety
/// As for [`serve`].
#[inline]
unsafe fn may_open(arguments: &Arguments, ranks: usize, settings: &Settings) -> bool {
    // SAFETY: the caller's promise.
    !(settings.our_choice && UNANIMOUS.load(Relaxed))
        || unsafe { Call::joins_all(arguments, ranks) }
}

/// The communicator's channel.
///
/// # Safety
/// `comm` is live or null.
unsafe fn find(comm: MPI_Comm) -> Result<*const RefCell<Channel>, Unserved> {
    let process = PROCESS.get().filter(|_| !mpi::environment::is_finalized());
    let key = process
        .ok_or(Unserved::PassOn("outside MPI_Init and MPI_Finalize"))?
        .key;
    if FREEING.get() == Some(comm) {
        return Err(Unserved::PassOn("the communicator is being freed"));
    }
    let (mut channel, mut found, mut inter, mut ranks) =
        (ptr::null_mut::<RefCell<Channel>>(), 0, 0, 0);
    // SAFETY: `comm` is live once known not to be null, and our attribute is a boxed channel.
    unsafe {
        if comm == ffi::RSMPI_COMM_NULL {
            return Err(Unserved::INVALID);
        }
        check(ffi::PMPI_Comm_get_attr(
            comm,
            key,
            (&raw mut channel).cast(),
            &mut found,
        ))?;
        if found == 0 {
            check(ffi::PMPI_Comm_test_inter(comm, &mut inter))?;
            check(ffi::PMPI_Comm_size(comm, &mut ranks))?;
            let calls = if UNANIMOUS.load(Relaxed) {
                settings::get().serve_after
            } else {
                0
            };
            channel = Box::into_raw(Box::new(RefCell::new(match (inter, ranks as usize) {
                (0, 1) if calls > 0 => {
                    Channel::Closed(Unserved::PassOn("a communicator of one rank"))
                }
                (0, ranks) => Channel::Waiting { calls, ranks },
                _ => Channel::Closed(Unserved::PassOn("an intercommunicator")),
            })));
            check(ffi::PMPI_Comm_set_attr(comm, key, channel.cast()))?;
        }
    }
    Ok(channel)
}

/// # Safety
/// As for [`open`].
#[cold]
unsafe fn open_now(comm: MPI_Comm, settings: &Settings) -> Channel {
    // SAFETY: the caller's promise.
    match unsafe { open(comm, settings) } {
        Ok(Ok(engine)) => Channel::Open(engine),
        Ok(Err(name)) => Channel::Closed(Unserved::other(format_args!("ranks disagree on {name}"))),
        Err(ending) => Channel::Closed(ending),
    }
}

/// The communicator's engine, or else a variable that its ranks disagree on. It makes one
/// allgather, where the program has asked for a collective anyway.
///
/// # Safety
/// `comm` is a live intracommunicator, and all its ranks are here.
unsafe fn open(
    comm: MPI_Comm,
    settings: &Settings,
) -> Result<Result<Box<Engine>, &'static str>, Unserved> {
    const NO_TAGS: u32 = u32::MAX;
    let process = PROCESS.get().ok_or(Unserved::INTERNAL)?;
    // SAFETY: the caller's promise.
    let ranks = unsafe { world::ranks_of(comm) }?;
    let (tags, digests) = (process.world.claim_tags(), settings.digests());
    let mut mine = vec![tags.unwrap_or(NO_TAGS), process.drivers.any().into()];
    mine.extend(digests.iter().map(|&(_, digest)| digest));
    let mut all = mine.repeat(ranks.len());
    // SAFETY: `all` has room for `mine` from each rank.
    check(unsafe {
        let (len, word) = (mine.len() as c_int, ffi::RSMPI_UINT32_T);
        ffi::PMPI_Allgather(
            mine.as_ptr().cast(),
            len,
            word,
            all.as_mut_ptr().cast(),
            len,
            word,
            comm,
        )
    })?;
    let column = |index: usize| all.iter().copied().skip(index).step_by(mine.len());
    for (index, (name, digest)) in (2..).zip(digests) {
        if column(index).any(|other| other != digest) {
            return Ok(Err(name));
        }
    }
    if column(0).any(|tags| tags == NO_TAGS) {
        return Err(Unserved::PassOn("the tags are used up"));
    }
    let members = ranks.into_iter().zip(column(0));
    let view = View::new(
        &process.world,
        members.map(|(rank, tags)| Member { rank, tags }).collect(),
    )?;
    let drivers = column(1)
        .any(|loaded| loaded != 0)
        .then_some(process.drivers);
    Ok(Ok(Box::new(Engine::new(view, drivers))))
}

unsafe extern "C" fn free(_: MPI_Comm, _: c_int, value: *mut c_void, _: *mut c_void) -> c_int {
    FREED.fetch_add(1, Relaxed);
    IGNORED.store(0, Relaxed);
    let _ = std::panic::catch_unwind(|| {
        // SAFETY: `find` boxed it, and MPI calls this once.
        drop(unsafe { Box::from_raw(value.cast::<RefCell<Channel>>()) })
    });
    SUCCESS
}
