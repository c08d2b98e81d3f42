//! Ends long work early, for a host that outlives it, such as an interpreter. It serves
//! gatherkit's own crates, and is no part of the stable interface.
//!
//! The work is pure, so it is simply unwound, and no caller between has an error to pass on.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The interrupts that are raised and still have a thread. While it is 0, a check is one load.
static RAISED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static HEEDED: OnceCell<Arc<Interrupt>> = const { OnceCell::new() };
}

/// A request to stop, for the threads that heed it.
#[derive(Debug, Default)]
pub struct Interrupt(AtomicBool);

/// What [`check`] unwinds with.
#[derive(Debug)]
pub struct Interrupted;

impl Interrupt {
    /// Has this thread heed it, for the rest of its life.
    pub fn heed(self: Arc<Self>) {
        HEEDED.with(|heeded| drop(heeded.set(self)));
    }

    /// Has its threads unwind at their next [`check`].
    pub fn raise(&self) {
        if !self.0.swap(true, Relaxed) {
            RAISED.fetch_add(1, Relaxed);
        }
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        RAISED.fetch_sub(usize::from(*self.0.get_mut()), Relaxed);
    }
}

/// Unwinds, without a panic's message, if this thread heeds an interrupt that is raised.
#[inline(always)]
pub fn check() {
    if RAISED.load(Relaxed) != 0 {
        check_this_thread();
    }
}

#[cold]
fn check_this_thread() {
    if HEEDED.with(|heeded| heeded.get().is_some_and(|own| own.0.load(Relaxed))) {
        std::panic::resume_unwind(Box::new(Interrupted));
    }
}
