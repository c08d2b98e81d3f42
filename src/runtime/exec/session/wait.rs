//! Every wait and test. A thread lets go of the lock whenever it rests.

use std::mem::{self, ManuallyDrop};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::thread;
use std::time::Instant;

use super::Session;
use super::shared::State;
use crate::exec::engine::Slot;
use crate::exec::pace::{LOST_SLICE, Lull, Rest, Wish, poll_cost};
use crate::exec::{Error, others};
use crate::transport::RawTransport;

impl<T: RawTransport> Session<'_, T> {
    /// Does whatever can be done without waiting. Returns whether the slot's run is finished.
    pub(crate) fn test(&mut self, slot: Slot, lull: &mut Lull) -> Result<bool, Error> {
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
    pub(crate) fn snooze(&mut self, slot: Slot, lull: &Lull, waker: &Waker) -> Result<(), Error> {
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
    pub(super) fn wait(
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
