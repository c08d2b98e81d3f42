//! A gather on one node in which no rank waits for more than it would in the library.
//!
//! Programs count on the library's buffering, though the standard does not let them. So each block
//! goes straight to the root, which takes them in any order, an empty one makes no message, and a
//! small one never waits: where shared memory has no room for it, it takes a detour through MPI.
//! So does a large block that the library would pack on the way, or would buffer.
//!
//! A sender's blocks stay in order across the two routes. To end a detour it leaves an empty
//! message in shared memory and then sends one through MPI. The root may find either route first.

mod root;
mod sender;

use std::ptr::slice_from_raw_parts_mut;
use std::time::Duration;

use gatherkit::Rank;
use gatherkit::schedule::Status;
use gatherkit::transport::{RawTransport, Ticket, TransportError};

use crate::call::Call;
use crate::datatype::Loopback;
use crate::error::Unserved;
use crate::staging;
use crate::view::View;

/// Where the root expects a sender's next message.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Shared,
    Detour {
        has_mark: bool,
    },
    /// In shared memory, and it is the mark of a detour that is over.
    Mark,
}

pub(crate) struct Gather {
    view: View,
    loopback: Loopback,
    /// For each root, during a detour, how many more blocks must take it.
    outward: Vec<Option<u32>>,
    inward: Vec<Route>,
    /// The senders whose blocks the root has yet to find, and their lanes.
    awaited: Vec<usize>,
    lanes: Vec<(Rank, u32)>,
    in_flight: usize,
    complete: Vec<Ticket>,
    is_truncated: bool,
    packed: Vec<u8>,
}

impl Gather {
    /// The view [shares memory](View::shares_memory).
    pub(crate) fn new(view: View) -> Self {
        let ranks = view.layout().ranks();
        Self {
            loopback: view.loopback(),
            view,
            outward: vec![None; ranks],
            inward: vec![Route::Shared; ranks],
            awaited: Vec::new(),
            lanes: Vec::new(),
            in_flight: 0,
            complete: Vec::new(),
            is_truncated: false,
            packed: Vec::new(),
        }
    }

    /// # Safety
    /// The call's buffers are valid, and ours for now.
    #[inline]
    pub(crate) unsafe fn run(&mut self, call: &Call) -> Result<(), Unserved> {
        // SAFETY: the caller's promise. No message is in flight when this returns.
        let result = unsafe {
            match &call.receive {
                None => self.send(&call.own, call.root),
                Some(receive) => self.collect(call, receive),
            }
        };
        let finished = self.finish();
        staging::trim(&mut self.packed);
        if cfg!(feature = "corrupt")
            && let Some(receive) = &call.receive
            && let Some(block) = (0..self.inward.len())
                .map(|rank| receive.block(rank))
                .rfind(|it| it.bytes > 0)
        {
            let first = block.start.wrapping_offset(block.datatype.first);
            // SAFETY: the caller's promise.
            staging::corrupt(unsafe { &mut *slice_from_raw_parts_mut(first, 1) });
        }
        result.and(finished)
    }

    #[inline]
    fn count(&mut self, status: Result<Status, TransportError>) -> Result<(), Unserved> {
        self.in_flight += usize::from(self.check(status)? == Status::Pending);
        Ok(())
    }

    fn poll(&mut self) -> Result<bool, Unserved> {
        let moved = self.view.progress(&mut self.complete);
        self.in_flight -= self.complete.drain(..).len();
        self.check(moved)
    }

    /// Waits for the messages in flight in shared memory.
    #[inline]
    fn finish(&mut self) -> Result<(), Unserved> {
        let mut turn = 0;
        while self.in_flight > 0 {
            if !self.poll()? {
                turn += 1;
                self.rest(turn)?;
            }
        }
        Ok(())
    }

    /// Looks for peers that have failed, now and then, and gives a crowded core away.
    fn rest(&mut self, turn: usize) -> Result<(), Unserved> {
        if !self.view.is_crowded() && !turn.is_multiple_of(1024) {
            return Ok(());
        }
        let rested = self.view.idle(Duration::ZERO);
        self.check(rested).map(drop)
    }

    #[inline(always)]
    fn check<R>(&mut self, result: Result<R, TransportError>) -> Result<R, Unserved> {
        result.map_err(|error| {
            self.view.abort();
            self.in_flight = 0;
            self.complete.clear();
            Unserved::other(error)
        })
    }
}
