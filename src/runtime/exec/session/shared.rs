//! The lock around an engine, and who may take it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

use super::Session;
use crate::exec::engine::{Engine, NO_SLOT};
use crate::exec::others::{Drive, Link, Work};
use crate::exec::planner::Planner;
use crate::exec::team::Team;
use crate::exec::watcher::Watcher;
use crate::transport::{Drivers, RawTransport};

/// The state that a communicator shares with its plans and requests.
pub(crate) struct Shared<T: RawTransport>(Arc<Owner<T>>);

/// Other communicators reach the core only through its link, which this cuts. So the transport is
/// dropped with the last handle, and on that thread.
struct Owner<T: RawTransport>(Arc<Core<T>>);

pub(super) struct Core<T: RawTransport> {
    state: Mutex<State<T>>,
    /// How many threads are blocked on the lock.
    pub(super) knocking: AtomicU32,
    pub(super) link: Arc<Link>,
    pub(super) watcher: Watcher,
}

pub(super) struct State<T: RawTransport> {
    pub(super) engine: Engine<T>,
    /// By seat. One is absent during a call that all its ranks make in one order: to hold it is to
    /// have the turn.
    pub(super) planners: Vec<Option<Box<Planner>>>,
    /// How many threads rest in a wait.
    pub(super) resting: u32,
    /// Whether the user has shown the transport to be `Send` and `'static`.
    is_free: bool,
}

impl<T: RawTransport> Shared<T> {
    pub(crate) fn new(transport: T, team: Arc<Team>) -> Self {
        let link = Link::new(transport.rank(), transport.layout());
        let drivers = transport.drivers();
        let state = Mutex::new(State {
            engine: Engine::new(transport),
            planners: vec![Some(Box::new(Planner::new(team)))],
            resting: 0,
            is_free: false,
        });
        let (knocking, watcher) = Default::default();
        let owner = Owner(Arc::new(Core {
            state,
            knocking,
            link,
            watcher,
        }));
        // SAFETY: the transport vouches for its drivers, and the owner cuts the link.
        unsafe { owner.0.link.open(&*owner.0, drivers) };
        Self(Arc::new(owner))
    }

    /// Lets any thread drive it.
    pub(crate) fn set_free(&self) -> &Arc<Link>
    where
        T: Send + 'static,
    {
        let core = &*self.0.0;
        self.with(|session| session.state.is_free = true);
        // SAFETY: the bounds say so, and the owner cuts the link.
        unsafe { core.link.open(core, Drivers::Process) };
        &core.link
    }

    /// Does `work` under the lock.
    #[inline(always)]
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut Session<T>) -> R) -> R {
        let core = &*self.0.0;
        Session::new(core, core.lock()).guarded(work)
    }

    /// Does `work` unless another thread has the lock.
    #[inline]
    pub(crate) fn try_with<R>(&self, work: impl FnOnce(&mut Session<T>) -> R) -> Option<R> {
        let core = &*self.0.0;
        Some(Session::new(core, core.try_lock()?).guarded(work))
    }
}

impl<T: RawTransport> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: RawTransport> Drop for Owner<T> {
    fn drop(&mut self) {
        self.0.link.cut();
        self.0.watcher.close();
    }
}

impl<T: RawTransport> Core<T> {
    #[inline]
    fn try_lock(&self) -> Option<MutexGuard<'_, State<T>>> {
        match self.state.try_lock() {
            Ok(state) => Some(state),
            // The panic that poisoned the lock also aborted the engine, which reports that.
            Err(TryLockError::Poisoned(state)) => Some(state.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.try_lock().unwrap_or_else(|| self.knock())
    }

    #[cold]
    fn knock(&self) -> MutexGuard<'_, State<T>> {
        self.knocking.fetch_add(1, Relaxed);
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.knocking.fetch_sub(1, Relaxed);
        state
    }
}

impl<T: RawTransport> Drive for Core<T> {
    fn drive(&self) -> Work {
        let Some(state) = self.try_lock().filter(|state| state.resting == 0) else {
            return Work::Attended;
        };
        Session::new(self, state).guarded(|session| {
            let may = session.state.is_free || session.transport().drivers() != Drivers::Owner;
            if !may || !session.has_work() {
                self.link.note_idle();
                return Work::None;
            }
            // A failure stays in the engine for its owner to find.
            match session.poll(NO_SLOT) {
                Ok(false) => Work::Waiting,
                _ => Work::Moved,
            }
        })
    }

    fn drive_to_the_end(&self) {
        let is_over = |state: &State<T>| !state.engine.has_work() || self.link.is_closing();
        let mut session = Session::new(self, self.lock());
        let _ = session.guarded(|session| session.wait(NO_SLOT, true, is_over));
    }
}
