//! The lock around an engine, and every wait. A thread that waits lets go of the lock whenever it
//! rests, and whoever holds the lock moves all runs.

use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::task::Waker;
use std::thread;
use std::time::Instant;

use super::Error;
use super::control::{Purpose, Transfer};
use super::engine::{CONTROL_SLOTS, Engine, NO_SLOT, Slot};
use super::others::{self, Drive, Link, Work};
use super::pace::{LOST_SLICE, Lull, Rest, Wish, poll_cost};
use super::planner::Planner;
use super::program::Buffers;
use super::team::Team;
use super::watcher::Watcher;
use crate::transport::{Drivers, RawTransport};

/// A rank whose calls never have to wait still moves its other runs once in this many.
const ATTEND_EVERY: u64 = 256;

/// The state that a communicator shares with its plans and requests.
pub(super) struct Shared<T: RawTransport>(Arc<Owner<T>>);

/// Other communicators reach the core only through its link, which this cuts. So the transport is
/// dropped with the last handle, and on that thread.
struct Owner<T: RawTransport>(Arc<Core<T>>);

struct Core<T: RawTransport> {
    state: Mutex<State<T>>,
    /// How many threads are blocked on the lock.
    knocking: AtomicU32,
    link: Arc<Link>,
    watcher: Watcher,
}

struct State<T: RawTransport> {
    engine: Engine<T>,
    /// By seat. One is absent during a call that all its ranks make in one order: to hold it is to
    /// have the turn.
    planners: Vec<Option<Box<Planner>>>,
    /// How many threads rest in a wait.
    resting: u32,
    /// Whether the user has shown the transport to be `Send` and `'static`.
    is_free: bool,
}

impl<T: RawTransport> Shared<T> {
    pub(super) fn new(transport: T, team: Arc<Team>) -> Self {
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
    pub(super) fn set_free(&self) -> &Arc<Link>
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
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut Session<T>) -> R) -> R {
        let core = &*self.0.0;
        Session::new(core, core.lock()).guarded(work)
    }

    /// Does `work` unless another thread has the lock.
    #[inline]
    pub(super) fn try_with<R>(&self, work: impl FnOnce(&mut Session<T>) -> R) -> Option<R> {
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
    fn lock(&self) -> MutexGuard<'_, State<T>> {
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

/// A thread's hold on the engine.
pub(super) struct Session<'a, T: RawTransport> {
    core: &'a Core<T>,
    state: ManuallyDrop<MutexGuard<'a, State<T>>>,
}

impl<'a, T: RawTransport> Session<'a, T> {
    #[inline]
    fn new(core: &'a Core<T>, state: MutexGuard<'a, State<T>>) -> Self {
        let state = ManuallyDrop::new(state);
        Self { core, state }
    }

    /// If a user's transport or algorithm panics in `work`, the engine is aborted before the
    /// unwinding can free any buffer of this function's callers.
    #[inline(always)]
    pub(super) fn guarded<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        struct AbortOnUnwind<'s, 'a, T: RawTransport>(&'s mut Session<'a, T>);
        impl<T: RawTransport> Drop for AbortOnUnwind<'_, '_, T> {
            #[cold]
            fn drop(&mut self) {
                let reason = "a transport or an algorithm panicked".to_owned();
                self.0.abort(Error::Broken { reason });
            }
        }
        let guard = AbortOnUnwind(self);
        let result = work(guard.0);
        mem::forget(guard);
        result
    }

    /// Gives a new team's planner its seat.
    pub(super) fn seat(&mut self, planner: Planner) {
        let (seat, planners) = (planner.team.seat, &mut self.state.planners);
        planners.resize_with(planners.len().max(seat + 1), || None);
        planners[seat] = Some(Box::new(planner));
    }

    /// Frees the calls that a team has cached. Its plans live on.
    pub(super) fn unseat(&mut self, seat: usize) {
        if let Some(mut planner) = self.state.planners[seat].take() {
            planner.evict(self, 0);
        }
    }

    /// Does a call that all ranks make in one order, once no other thread is in such a call.
    #[inline(always)]
    pub(super) fn in_turn<R>(
        &mut self,
        seat: usize,
        work: impl FnOnce(&mut Self, &mut Planner) -> Result<R, Error>,
    ) -> Result<R, Error> {
        if self.state.planners[seat].is_none() {
            // A panic takes the planner with it.
            self.check_health()?;
            self.wait(NO_SLOT, false, |state| state.planners[seat].is_some())?;
        }
        let mut planner = self.state.planners[seat]
            .take()
            .expect("it is this call's turn");
        let result = work(self, &mut planner);
        self.state.planners[seat] = Some(planner);
        result
    }

    /// Runs a program to its end.
    ///
    /// # Safety
    ///
    /// The buffers are valid for the length of the call, and outlive a [guard](Self::guarded).
    #[inline]
    pub(super) unsafe fn run(&mut self, slot: Slot, buffers: &Buffers) -> Result<(), Error> {
        self.claim_channel(slot)?;
        let spins = self.pace.linger();
        // SAFETY: this returns only when the run is finished or the transport aborted, and a
        // session is guarded.
        unsafe { self.start(slot, buffers, spins) }?;
        if !self.is_idle() {
            self.finish(slot)?;
        }
        self.now_and_then_attend();
        Ok(())
    }

    /// Waits for a run that has the slot's channel, and refuses if a request still wants that.
    #[inline]
    pub(super) fn claim_channel(&mut self, slot: Slot) -> Result<(), Error> {
        self.check_health()?;
        match self.is_idle() && !self.flight(slot).requested {
            true => Ok(()),
            false => self.clear_channel(slot),
        }
    }

    #[inline(never)]
    fn clear_channel(&mut self, slot: Slot) -> Result<(), Error> {
        if self.flight(slot).requested {
            return Err(Error::Busy);
        }
        while let Some(other) = self.occupant(slot) {
            if self.flight(other).requested {
                return Err(Error::Busy);
            }
            self.wait(other, true, |state| {
                state.engine.occupant(slot) != Some(other)
            })?;
        }
        self.check_health()
    }

    /// Waits for the end of a slot's run.
    #[inline(never)]
    pub(super) fn finish(&mut self, slot: Slot) -> Result<(), Error> {
        self.wait(slot, true, |state| state.engine.is_finished(slot))
    }

    /// Does one round outside any schedule, and waits for it. The caller has the turn.
    ///
    /// # Safety
    ///
    /// As for [`Control::start`](super::control::Control::start), for the length of the call.
    #[inline]
    pub(super) unsafe fn exchange(
        &mut self,
        team: &Team,
        purpose: Purpose,
        transfers: impl IntoIterator<Item = Option<Transfer>, IntoIter: ExactSizeIterator>,
    ) -> Result<(), Error> {
        self.check_health()?;
        // An agreement's buffers are younger than the session, so they need a guard of their own.
        self.guarded(|session| {
            // SAFETY: this ends only when the round is finished or the transport aborted.
            if unsafe { session.start_control(team, purpose, transfers) }? {
                return Ok(());
            }
            session.wait(CONTROL_SLOTS + team.seat, true, |state| {
                state.engine.control(team.seat).is_finished()
            })
        })?;
        self.now_and_then_attend();
        Ok(())
    }

    #[inline]
    fn now_and_then_attend(&mut self) {
        if self.starts().is_multiple_of(ATTEND_EVERY) {
            self.attend();
        }
    }

    #[cold]
    fn attend(&mut self) {
        if self.has_work() {
            // The call that is ending has succeeded, and the next one reports a failure.
            let _ = self.poll(NO_SLOT);
        }
        others::attend(&self.core.link, Instant::now());
    }

    /// Says that this thread leaves a run in flight, which it should move whatever it waits for.
    pub(super) fn leave_running(&self) {
        others::adopt(&self.core.link);
    }

    /// Does whatever can be done without waiting. Returns whether the slot's run is finished.
    pub(super) fn test(&mut self, slot: Slot, lull: &mut Lull) -> Result<bool, Error> {
        if !self.is_finished(slot) {
            self.failure()?;
            self.poll(slot)?;
        }
        if !self.is_finished(slot) {
            self.leave_running();
            self.look_around(slot, lull)?;
        }
        Ok(self.is_finished(slot))
    }

    /// After a fruitless [`test`](Self::test), has `waker` woken when another may be worth while.
    pub(super) fn snooze(&mut self, slot: Slot, lull: &Lull, waker: &Waker) -> Result<(), Error> {
        let patience = match self.rest(slot, lull, Wish::of_a_future(lull))? {
            Rest::Sleep(patience) => patience,
            Rest::None | Rest::Yield => {
                waker.wake_by_ref();
                return Ok(());
            }
        };
        let (watcher, moves) = (&self.core.watcher, self.moves());
        watcher.wake_later(waker, &mut self.alarm, patience, moves);
        Ok(())
    }

    /// Moves the other communicators, and fails if the slot's run has stood still for too long.
    fn look_around(&mut self, slot: Slot, lull: &mut Lull) -> Result<(), Error> {
        let now = Instant::now();
        self.check_timeout(slot, &mut lull.stall, now)?;
        lull.note(now, self.moves(), others::attend(&self.core.link, now));
        Ok(())
    }

    /// Drives the engine until `is_done`. It may sleep only if that takes a message.
    #[inline(never)]
    fn wait(
        &mut self,
        slot: Slot,
        needs_message: bool,
        is_done: impl Fn(&State<T>) -> bool,
    ) -> Result<(), Error> {
        let (mut spins, mut lull) = (0, None);
        while !is_done(&self.state) {
            self.failure()?;
            let state = &mut **self.state;
            loop {
                let (linger, most) = (state.engine.pace.linger(), state.engine.pace.spins());
                match state.engine.step(linger) {
                    Ok(true) if is_done(state) => return Ok(()),
                    Ok(true) => spins = 0,
                    Ok(false) if spins >= most => break,
                    Ok(false) => {
                        spins += poll_cost(state.engine.transport());
                        std::hint::spin_loop();
                    }
                    Err(error) => return Err(state.engine.fail(slot, error)),
                }
            }
            self.pause(slot, needs_message, &mut lull)?;
        }
        Ok(())
    }

    #[cold]
    fn pause(
        &mut self,
        slot: Slot,
        needs_message: bool,
        lull: &mut Option<Lull>,
    ) -> Result<(), Error> {
        let lull = lull.get_or_insert_with(|| self.pace.begin_lull());
        self.look_around(slot, lull)?;
        let core = self.core;
        let is_alone = self.state.resting == 0 && core.knocking.load(Relaxed) == 0;
        let wish = self.pace.wish(lull, needs_message, is_alone);
        let rest = self.rest(slot, lull, wish)?;
        let mut alarm = mem::take(&mut self.alarm);
        self.state.resting += 1;
        // SAFETY: nothing can panic before the guard is put back.
        unsafe { ManuallyDrop::drop(&mut self.state) };
        let mut lost_slice = false;
        match rest {
            Rest::Sleep(patience) => drop(alarm.sleep(patience)),
            Rest::None => {}
            Rest::Yield => {
                let before = Instant::now();
                thread::yield_now();
                lost_slice = before.elapsed() > LOST_SLICE;
            }
        }
        // The lock is not fair: a thread that is woken to take it would mostly come too late.
        for _ in (0..1000).take_while(|_| core.knocking.load(Relaxed) > 0) {
            thread::yield_now();
        }
        self.state = ManuallyDrop::new(core.lock());
        self.state.resting -= 1;
        self.alarm = alarm;
        if lost_slice {
            self.pace.note_lost_slice();
        }
        Ok(())
    }
}

impl<T: RawTransport> Drop for Session<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is absent only inside `pause`.
        unsafe { ManuallyDrop::drop(&mut self.state) };
    }
}

impl<T: RawTransport> Deref for Session<'_, T> {
    type Target = Engine<T>;

    #[inline]
    fn deref(&self) -> &Engine<T> {
        &self.state.engine
    }
}

impl<T: RawTransport> DerefMut for Session<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Engine<T> {
        &mut self.state.engine
    }
}
