//! What a thread does while it holds an engine's lock. Whoever holds it moves all runs.

mod shared;
mod wait;

use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::sync::MutexGuard;
use std::time::Instant;

pub(super) use self::shared::Shared;
use self::shared::{Core, State};
use super::control::{Purpose, Transfer};
use super::engine::{CONTROL_SLOTS, Engine, NO_SLOT, Slot};
use super::planner::Planner;
use super::program::Buffers;
use super::team::Team;
use super::{Error, others};
use crate::transport::RawTransport;

/// A rank whose calls never have to wait still moves its other runs once in this many.
const ATTEND_EVERY: u64 = 256;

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
            planner.shuttle.stop(self);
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
    #[inline(always)]
    pub(super) fn claim_channel(&mut self, slot: Slot) -> Result<(), Error> {
        match self.is_healthy() && self.is_idle() && !self.flight(slot).requested {
            true => Ok(()),
            false => self.clear_channel(slot),
        }
    }

    #[inline(never)]
    fn clear_channel(&mut self, slot: Slot) -> Result<(), Error> {
        self.check_health()?;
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
