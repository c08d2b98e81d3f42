//! Lets the check of a small one-line call travel with its data, in no steps of its own.
//!
//! A call's carrier is an allgather of its blocks, each behind its rank's [stamp](super::confirm),
//! in a buffer of ours. All ranks expect the same call next, since they go only by what they have
//! confirmed together, and whatever a rank is then asked, it first runs that call's carrier. So
//! messages always match, and every rank learns every stamp. If all are the expected one, the
//! blocks are copied out and the call is done. Otherwise no output has been written.

use std::ptr::slice_from_raw_parts;
use std::sync::Arc;

use super::Error;
use super::engine::{Engine, Slot};
use super::issuer::copy_bytes;
use super::program::Buffers;
use super::session::Session;
use crate::transport::RawTransport;
use crate::{Collective, Problem, Rank};

const STAMP: usize = size_of::<u64>();

/// Copying larger blocks out of an allgather's carrier costs more than a check of its own.
const LARGEST_BLOCK: u64 = 2 << 10;
const LARGEST_TOTAL: u64 = 128 << 10;
/// A carrier of at most this many bytes a rank costs about as much as such a check. So it may
/// stand in for a gather, and wait for its call while another is made.
const LIGHT_BLOCK: u64 = 256;
const LIGHT_TOTAL: u64 = 8 << 10;

/// One rank's block of the call.
#[derive(Clone, Copy, Debug)]
struct Seat {
    /// Where its stamp is in the carrier. The block follows.
    start: usize,
    len: usize,
    displacement: usize,
}

#[derive(Debug)]
pub(super) struct Carrier {
    slot: Slot,
    seats: Box<[Seat]>,
    own: Seat,
    len: usize,
    has_output: bool,
    has_input: bool,
    is_light: bool,
}

/// Whether a problem's carrier would be light, unless it should have none.
fn weigh(problem: &Problem) -> Option<bool> {
    let counts = || problem.all_ranks().map(|rank| problem.count(rank));
    let (largest, total) = (counts().max()?, counts().sum::<u64>());
    let is_light = largest <= LIGHT_BLOCK && total <= LIGHT_TOTAL;
    let is_allgather = problem.collective() == Collective::Allgather;
    let fits = is_light || is_allgather && largest <= LARGEST_BLOCK && total <= LARGEST_TOTAL;
    (fits && problem.layout().ranks() > 1).then_some(is_light)
}

impl Carrier {
    /// The counts of a problem's carrier, if it should have one.
    pub(super) fn counts(problem: &Problem) -> Option<Vec<usize>> {
        let count = |rank| STAMP + problem.count(rank) as usize;
        weigh(problem).map(|_| problem.all_ranks().map(count).collect())
    }

    /// `slot` holds an allgather in place of the problem's [`counts`](Self::counts).
    pub(super) fn new(slot: Slot, problem: &Problem, me: Rank) -> Arc<Self> {
        let mut end = 0;
        let seats = Box::from_iter(problem.all_ranks().map(|rank| {
            let (start, len) = (end, problem.count(rank) as usize);
            end += STAMP + len;
            Seat {
                start,
                len,
                displacement: problem.displacement(rank) as usize,
            }
        }));
        Arc::new(Self {
            slot,
            own: seats[me.index()],
            seats,
            len: end,
            has_output: problem.has_output(me),
            has_input: !(problem.in_place() && problem.has_output(me)),
            is_light: weigh(problem) == Some(true),
        })
    }

    /// Gives up one hold on it, and with the last its program.
    pub(super) fn release<T: RawTransport>(self: Arc<Self>, engine: &mut Engine<T>) {
        if let Some(carrier) = Arc::into_inner(self) {
            engine.release(carrier.slot);
        }
    }
}

/// Which carrier runs next. That changes only with the outcome of a check, so ranks that differ
/// in their settings or their caches still agree on it.
#[derive(Debug, Default)]
pub(super) struct Shuttle {
    /// With the stamp of its call.
    expected: Option<(Arc<Carrier>, u64)>,
    /// Whether the last check was not of that call.
    missed: bool,
    /// The stamp of the last call that did not ride.
    last: u64,
    /// At least as long as any carrier.
    buffer: Vec<u8>,
}

impl Shuttle {
    pub(super) fn make_room(&mut self, carrier: &Carrier) {
        self.buffer.resize(self.buffer.len().max(carrier.len), 0);
    }

    #[inline]
    pub(super) fn expects(&self, stamp: u64) -> bool {
        matches!(self.expected, Some((_, expected)) if expected == stamp)
    }

    /// Notes that all ranks are about to make a call which does not ride.
    pub(super) fn observe(&mut self, stamp: u64, carrier: Option<&Arc<Carrier>>) {
        let is_repeated = std::mem::replace(&mut self.last, stamp) == stamp;
        if let Some(carrier) = carrier.filter(|carrier| carrier.is_light || is_repeated)
            && self.expected.is_none()
        {
            (self.expected, self.missed) = (Some((Arc::clone(carrier), stamp)), false);
        }
    }

    pub(super) fn stop<T: RawTransport>(&mut self, engine: &mut Engine<T>) {
        if let Some((carrier, _)) = self.expected.take() {
            carrier.release(engine);
        }
    }

    /// Makes the expected call, unless another rank does not. Returns whether it was made.
    ///
    /// # Safety
    ///
    /// The buffers are valid, and have passed the check of that call's program.
    #[inline(always)]
    pub(super) unsafe fn ride<T: RawTransport>(
        &mut self,
        session: &mut Session<T>,
        buffers: &Buffers,
    ) -> Result<bool, Error> {
        let (carrier, stamp) = self.expected.as_ref().expect("a call is expected");
        let (own, output) = (carrier.own, buffers.output.cast::<u8>());
        let block = match carrier.has_input {
            true => buffers.input.cast(),
            false => output.wrapping_add(own.displacement).cast_const(),
        };
        let place = self.buffer[own.start + STAMP..][..own.len].as_mut_ptr();
        // SAFETY: the check has shown that the block is there.
        unsafe { copy_bytes(slice_from_raw_parts(block, own.len), place) };
        if !run(session, carrier, &mut self.buffer, *stamp)? {
            self.miss(session);
            return Ok(false);
        }
        if carrier.has_output {
            for seat in &carrier.seats {
                let block = &self.buffer[seat.start + STAMP..][..seat.len];
                // SAFETY: the check has shown that the output holds every block that has bytes.
                unsafe { copy_bytes(block, output.wrapping_add(seat.displacement)) };
            }
        }
        self.missed = false;
        Ok(true)
    }

    /// Runs the carrier, if there is one, for another call. Returns whether all have its stamp.
    pub(super) fn run_empty<T: RawTransport>(
        &mut self,
        session: &mut Session<T>,
        stamp: u64,
    ) -> Result<Option<bool>, Error> {
        let Some((carrier, _)) = &self.expected else {
            return Ok(None);
        };
        let is_common = run(session, carrier, &mut self.buffer, stamp)?;
        self.miss(session);
        Ok(Some(is_common))
    }

    #[inline(never)]
    fn miss<T: RawTransport>(&mut self, engine: &mut Engine<T>) {
        let is_light = self.expected.as_ref().is_some_and(|it| it.0.is_light);
        if std::mem::replace(&mut self.missed, true) || !is_light {
            self.stop(engine);
        }
        self.last = 0;
    }
}

/// Returns whether all ranks have this stamp.
#[inline(always)]
fn run<T: RawTransport>(
    session: &mut Session<T>,
    carrier: &Carrier,
    buffer: &mut [u8],
    stamp: u64,
) -> Result<bool, Error> {
    let stamp = stamp.to_le_bytes();
    buffer[carrier.own.start..][..STAMP].copy_from_slice(&stamp);
    let buffers = Buffers::new(&[], buffer);
    session.guarded(
        #[inline(always)]
        |session| {
            // SAFETY: the buffer is borrowed throughout. A panic frees it, but only after this guard.
            unsafe { session.run(carrier.slot, &buffers) }
        },
    )?;
    Ok((carrier.seats.iter()).all(|seat| buffer[seat.start..][..STAMP] == stamp))
}
