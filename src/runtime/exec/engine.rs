//! Every collective that is in flight on one transport. Nothing here waits.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::Error;
use super::control::{Channel, Control, Purpose, Transfer, first_tag, is_agreed};
use super::error::Blame;
use super::issuer::Port;
use super::pace::{Lull, Marks, Pace, Rest, Stall, Wish};
use super::program::{Buffers, Program};
use super::team::{self, Team};
use crate::transport::{Alarm, RawTransport, Ticket, TransportError};
use crate::{Rank, Schedule};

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
    /// Whether a plan or a cache entry refers to it.
    planned: bool,
    /// Whether a request has yet to collect its result.
    pub(super) requested: bool,
    /// Tells that request of the end while another thread has the lock.
    pub(super) finished: Option<Arc<AtomicBool>>,
    /// The buffers of a run whose request was dropped.
    pub(super) orphan: Option<Box<dyn Send>>,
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
    /// See [`Marks`].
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

    pub(super) fn insert(&mut self, program: Program, channel: Channel) -> Slot {
        self.make_room(program.messages);
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.flights.push(None);
            self.flights.len() - 1
        });
        self.vacant.reserve(self.flights.len());
        if !is_agreed(channel) {
            self.occupants.reserve(2 * self.flights.len());
        }
        self.flights[slot] = Some(Flight {
            program,
            channel,
            running: false,
            planned: true,
            requested: false,
            finished: None,
            orphan: None,
        });
        slot
    }

    fn make_room(&mut self, messages: usize) {
        self.messages += messages;
        self.complete.reserve(self.messages);
        self.transport.reserve(self.messages);
        self.alarm
            .reset(self.messages.min(2 * self.transport.layout().ranks()));
    }

    #[inline]
    pub(super) fn flight(&mut self, slot: Slot) -> &mut Flight {
        self.flights[slot]
            .as_mut()
            .expect("a slot outlives its handles")
    }

    pub(super) fn schedule(&self, slot: Slot) -> &Schedule {
        &self.flights[slot]
            .as_ref()
            .expect("a slot outlives its handles")
            .program
            .schedule
    }

    /// Says that the slot's plan is gone.
    pub(super) fn release(&mut self, slot: Slot) {
        self.flight(slot).planned = false;
        self.tidy(slot);
    }

    /// Frees whatever of a slot is no longer needed.
    pub(super) fn tidy(&mut self, slot: Slot) {
        let flight = self.flight(slot);
        if flight.running && self.failure.is_none() {
            return;
        }
        let flight = self.flight(slot);
        flight.orphan = None;
        if !flight.planned && !flight.requested {
            let channel = flight.channel;
            self.messages -= flight.program.messages;
            self.flights[slot] = None;
            self.vacant.push(slot);
            if self.occupants.get(&channel) == Some(&slot) {
                self.occupants.remove(&channel);
            }
        }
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

    /// The run in flight on the slot's channel.
    pub(super) fn occupant(&self, slot: Slot) -> Option<Slot> {
        let channel = self.flights[slot].as_ref()?.channel;
        let last = self.occupants.get(&channel).copied().unwrap_or(slot);
        Some(last).filter(|&last| !self.is_finished(last))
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
        let flight = self.flight(slot);
        flight.program.check(buffers)?;
        // SAFETY: the buffers are checked and lent, and the last run is finished.
        unsafe { flight.program.rewind(buffers) };
        flight.running = true;
        let channel = flight.channel;
        self.running += 1;
        self.starts += 1;
        if !self
            .advance(slot, spins)
            .map_err(|error| self.fail(slot, error))?
            && !is_agreed(channel)
        {
            self.occupants.insert(channel, slot);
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

    /// Stops all traffic for good. Afterwards nothing touches any run's buffers.
    pub(super) fn abort(&mut self, reason: Error) {
        self.failure.get_or_insert(reason);
        self.transport.abort();
    }

    /// The error for a run that was in flight when the engine failed, if it has.
    #[inline]
    pub(super) fn failure(&self) -> Result<(), Error> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |first| Err(first.clone()))
    }

    /// The error for a new call, if the engine has failed.
    #[inline]
    pub(super) fn check_health(&self) -> Result<(), Error> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |first| Err(first.aftermath()))
    }

    #[inline]
    pub(super) fn is_finished(&self, slot: Slot) -> bool {
        self.flights[slot]
            .as_ref()
            .is_none_or(|flight| !flight.running)
    }

    /// Fails if the slot's run has stood still for the length of the timeout.
    pub(super) fn check_timeout(
        &mut self,
        slot: Slot,
        stall: &mut Stall,
        now: Instant,
    ) -> Result<(), Error> {
        let (after, complete) = match (self.timeout, slot) {
            (None, _) | (_, NO_SLOT) => return Ok(()),
            (Some(after), CONTROL_SLOTS..) => (
                after,
                self.control(slot - CONTROL_SLOTS).messages_complete(),
            ),
            (Some(after), _) => (after, self.flight(slot).program.messages_complete()),
        };
        let (moves, starts) = (self.moves, self.starts);
        if !stall.has_outlasted(
            after,
            Marks {
                complete,
                moves,
                starts,
            },
            now,
        ) {
            return Ok(());
        }
        let Blame {
            round,
            peer,
            during,
        } = self.culprit(slot, None);
        self.abort(Error::Timeout {
            after,
            round,
            peer,
            during,
        });
        self.failure()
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
            } else if self.flight(slot).program.complete(message) {
                self.resume(slot, spins)?;
            }
        }
        self.moves += u64::from(moved);
        Ok(moved)
    }

    #[inline(never)]
    fn resume(&mut self, slot: Slot, spins: u32) -> Result<(), TransportError> {
        self.advance(slot, spins).map(drop)
    }

    /// Returns whether the run is finished.
    #[inline(always)]
    fn advance(&mut self, slot: Slot, spins: u32) -> Result<bool, TransportError> {
        let flight = self.flights[slot].as_mut().expect("a running slot is kept");
        let port = Port {
            transport: &mut self.transport,
            complete: &mut self.complete,
            first_ticket: first_ticket(slot),
            first_tag: first_tag(flight.channel),
            spins,
            is_agreed: is_agreed(flight.channel),
        };
        if !flight.program.advance(port)? {
            return Ok(false);
        }
        flight.running = false;
        self.running -= 1;
        if let Some(finished) = &flight.finished {
            finished.store(true, Release);
            if flight.orphan.is_some() {
                self.tidy(slot);
            }
        }
        Ok(true)
    }

    /// Aborts after a transport's error.
    #[cold]
    pub(super) fn fail(&mut self, slot: Slot, cause: TransportError) -> Error {
        let Blame {
            round,
            peer,
            during,
        } = self.culprit(slot, cause.peer());
        let (peer, cause) = (cause.peer().or(peer), Arc::new(cause));
        let error = Error::Transport {
            round,
            peer,
            during,
            cause,
        };
        self.abort(error.clone());
        error
    }

    /// The oldest message with the peer at fault, if possible one of `slot`.
    fn culprit(&self, slot: Slot, suspect: Option<Rank>) -> Blame {
        let mut slots = [slot]
            .into_iter()
            .chain(0..self.flights.len())
            .chain((CONTROL_SLOTS..).take(self.controls.len()));
        (slots.find_map(|slot| self.blame(slot, suspect)))
            .or_else(|| self.blame(slot, None))
            .unwrap_or_else(|| Blame {
                round: 0,
                peer: None,
                during: "a collective".to_owned(),
            })
    }

    fn blame(&self, slot: Slot, suspect: Option<Rank>) -> Option<Blame> {
        match slot {
            CONTROL_SLOTS.. => self.control(slot - CONTROL_SLOTS).blame(suspect),
            _ => self.flights.get(slot)?.as_ref()?.program.blame(suspect),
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
