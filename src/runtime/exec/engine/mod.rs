//! Every collective that is in flight on one transport. Nothing here waits.

mod failure;
mod slots;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Error;
use super::control::{Channel, Control, Purpose, Transfer, first_tag, is_agreed};
use super::issuer::Port;
use super::pace::{Lull, Pace, Rest, Wish};
use super::program::{Buffers, Program};
use super::stall::Age;
use super::team::{self, Team};
use crate::transport::{Alarm, RawTransport, Ticket, TransportError};

/// Where a program is kept. It is also the upper half of its messages' tickets.
pub(super) type Slot = usize;

/// Stands for no run in particular, and so has no timeout.
pub(super) const NO_SLOT: Slot = CONTROL_SLOTS - 1;
/// From here on, a slot stands for the [`Control`] of the team at each seat.
pub(super) const CONTROL_SLOTS: Slot = 1 << 31;

pub(super) struct Flight {
    pub(super) program: Program,
    channel: Channel,
    pub(super) running: bool,
    age: Age,
    /// Whether a plan or a cache entry refers to it.
    planned: bool,
    /// Whether a request has yet to collect its result.
    pub(super) requested: bool,
    /// Tells that request of the end while another thread has the lock.
    pub(super) finished: Option<Arc<AtomicBool>>,
    /// The buffers of a run whose request was dropped.
    pub(super) orphan: Option<Box<dyn Send>>,
}

impl Flight {
    #[inline]
    fn announce_end(&self) {
        if let Some(finished) = &self.finished {
            finished.store(true, Release);
        }
    }

    #[inline(always)]
    fn port<'a, T>(
        &self,
        transport: &'a mut T,
        complete: &'a mut Vec<Ticket>,
        slot: Slot,
        spins: u32,
    ) -> Port<'a, T> {
        Port {
            transport,
            complete,
            first_ticket: first_ticket(slot),
            first_tag: first_tag(self.channel),
            spins,
            is_agreed: is_agreed(self.channel),
        }
    }
}

pub(super) struct Engine<T: RawTransport> {
    transport: T,
    flights: Vec<Option<Flight>>,
    vacant: Vec<Slot>,
    /// For channels that several programs may have, the last that was left running.
    occupants: FxHashMap<Channel, Slot>,
    complete: Vec<Ticket>,
    controls: Vec<Control>,
    running: usize,
    /// How many runs have been started, and how often the transport has moved anything.
    starts: u64,
    moves: u64,
    /// How many messages could be in flight if every program ran at once.
    messages: usize,
    timeout: Option<Duration>,
    pub(super) pace: Pace,
    pub(super) alarm: Alarm,
    failure: Option<Error>,
}

impl<T: RawTransport> Engine<T> {
    pub(super) fn new(transport: T) -> Self {
        let pace = Pace::new(transport.ranks_on_host());
        let mut engine = Self {
            transport,
            flights: Vec::new(),
            vacant: Vec::new(),
            occupants: FxHashMap::default(),
            complete: Vec::new(),
            controls: Vec::new(),
            running: 0,
            starts: 0,
            moves: 0,
            messages: 0,
            timeout: None,
            pace,
            alarm: Alarm::default(),
            failure: None,
        };
        engine.add_seat();
        engine
    }

    /// The seat and the tags of a new team, unless this rank has had too many.
    pub(super) fn add_seat(&mut self) -> Option<(usize, Range<u32>)> {
        let seat = self.controls.len();
        let tags = team::tags(self.transport.max_tag(), seat)?;
        self.controls.push(Control::default());
        self.make_room(2);
        Some((seat, tags))
    }

    #[inline]
    pub(super) fn control(&self, seat: usize) -> &Control {
        &self.controls[seat]
    }

    pub(super) fn transport(&self) -> &T {
        &self.transport
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = Some(timeout);
        self.transport.expect_abort();
    }

    /// Whether no program runs.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.running == 0
    }

    /// Whether a program runs that can still end.
    pub(super) fn has_work(&self) -> bool {
        self.running > 0 && self.failure.is_none()
    }

    #[inline]
    pub(super) fn starts(&self) -> u64 {
        self.starts
    }

    pub(super) fn moves(&self) -> u64 {
        self.moves
    }

    /// Starts a run. With `spins`, it may wait that briefly for a first message.
    ///
    /// # Safety
    ///
    /// The engine has not failed, and the slot has no [`occupant`](Self::occupant). Unless this
    /// fails, the buffers are the run's until it is finished or the engine has failed.
    #[inline(always)]
    pub(super) unsafe fn start(
        &mut self,
        slot: Slot,
        buffers: &Buffers,
        spins: u32,
    ) -> Result<(), Error> {
        let flight = self.flights[slot]
            .as_mut()
            .expect("a slot outlives its handles");
        if !flight.program.fits(buffers) {
            return flight.program.check(buffers);
        }
        self.starts += 1;
        let port = flight.port(&mut self.transport, &mut self.complete, slot, spins);
        // SAFETY: the buffers are checked and lent, and the last run is finished.
        match unsafe { flight.program.start(buffers, port) } {
            Ok(true) => flight.announce_end(),
            Ok(false) => {
                (flight.running, flight.age.started) = (true, self.starts);
                self.running += 1;
                if !is_agreed(flight.channel) {
                    self.occupants.insert(flight.channel, slot);
                }
            }
            Err(error) => return Err(self.fail(slot, error)),
        }
        Ok(())
    }

    /// Starts a round outside any schedule. Returns whether it is finished.
    ///
    /// # Safety
    ///
    /// As for [`Control::start`]. The engine has not failed, and the last such round is finished.
    #[inline(always)]
    pub(super) unsafe fn start_control(
        &mut self,
        team: &Team,
        purpose: Purpose,
        transfers: impl IntoIterator<Item = Option<Transfer>, IntoIter: ExactSizeIterator>,
    ) -> Result<bool, Error> {
        self.starts += 1;
        let (transport, complete) = (&mut self.transport, &mut self.complete);
        let (slot, control) = (CONTROL_SLOTS + team.seat, &mut self.controls[team.seat]);
        control.age.started = self.starts;
        let (place, spins) = ((team, first_ticket(slot)), self.pace.linger());
        // SAFETY: the caller's promise.
        match unsafe { control.start(transport, complete, place, spins, purpose, transfers) } {
            Ok(()) => Ok(control.is_finished()),
            Err(error) => Err(self.fail(slot, error)),
        }
    }

    /// Does whatever can be done without waiting, until the slot's run is finished. Returns whether
    /// anything moved. The engine has not failed.
    pub(super) fn poll(&mut self, slot: Slot) -> Result<bool, Error> {
        let before = self.moves;
        let mut turn = || {
            while self.step(0)? {
                if slot != NO_SLOT && self.is_finished(slot) {
                    return Ok(false);
                }
            }
            self.transport.idle(Duration::ZERO)
        };
        turn().map_err(|error| self.fail(slot, error))?;
        Ok(self.moves != before)
    }

    /// Prepares to rest, and sets the alarm.
    pub(super) fn rest(&mut self, slot: Slot, lull: &Lull, wish: Wish) -> Result<Rest, Error> {
        let rest = lull.rest(wish, self.timeout, &mut self.transport, &mut self.alarm);
        rest.map_err(|error| self.fail(slot, error))
    }

    #[inline]
    pub(super) fn is_finished(&self, slot: Slot) -> bool {
        self.flights[slot]
            .as_ref()
            .is_none_or(|flight| !flight.running)
    }

    /// Polls the transport once, and advances the runs that this lets go on.
    #[inline]
    pub(super) fn step(&mut self, spins: u32) -> Result<bool, TransportError> {
        let mut moved = self.transport.progress(&mut self.complete)?;
        while let Some(ticket) = self.complete.pop() {
            moved = true;
            let (slot, message) = ((ticket >> 32) as Slot, ticket as u32 as usize);
            if slot >= CONTROL_SLOTS {
                self.controls[slot - CONTROL_SLOTS].complete(message);
            } else if let program = &mut self.flight(slot).program
                && program.complete(message)
            {
                match program.is_finished() {
                    true => self.end(slot),
                    false => self.resume(slot, spins)?,
                }
            }
        }
        if moved {
            self.moves += 1;
            if self.timeout.is_some() {
                self.note_stir();
            }
        }
        Ok(moved)
    }

    #[inline(never)]
    fn resume(&mut self, slot: Slot, spins: u32) -> Result<(), TransportError> {
        let flight = self.flights[slot].as_mut().expect("a running slot is kept");
        let port = flight.port(&mut self.transport, &mut self.complete, slot, spins);
        if flight.program.advance(port)? {
            self.end(slot);
        }
        Ok(())
    }

    #[inline(always)]
    fn end(&mut self, slot: Slot) {
        self.running -= 1;
        let flight = self.flight(slot);
        flight.running = false;
        flight.announce_end();
        if flight.orphan.is_some() {
            self.tidy(slot);
        }
    }
}

impl<T: RawTransport> Drop for Engine<T> {
    fn drop(&mut self) {
        // Scratch and abandoned buffers are about to be freed.
        if self.running > 0 {
            self.transport.abort();
        }
    }
}

fn first_ticket(slot: Slot) -> Ticket {
    (slot as Ticket) << 32
}
