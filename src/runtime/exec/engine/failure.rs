//! Timeouts and a transport's errors, and whom they are put down to.

use std::sync::Arc;
use std::time::Instant;

use super::{CONTROL_SLOTS, Engine, NO_SLOT, Slot};
use crate::Rank;
use crate::exec::error::{Blame, Error};
use crate::exec::stall::{Marks, Stall};
use crate::transport::{RawTransport, TransportError};

impl<T: RawTransport> Engine<T> {
    /// Stops all traffic for good. Afterwards nothing touches any run's buffers.
    pub(crate) fn abort(&mut self, reason: Error) {
        self.failure.get_or_insert(reason);
        self.transport.abort();
    }

    /// The error for a run that was in flight when the engine failed, if it has.
    #[inline]
    pub(crate) fn failure(&self) -> Result<(), Error> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |first| Err(first.clone()))
    }

    #[inline]
    pub(crate) fn is_healthy(&self) -> bool {
        self.failure.is_none()
    }

    /// The error for a new call, if the engine has failed.
    #[inline]
    pub(crate) fn check_health(&self) -> Result<(), Error> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |first| Err(first.aftermath()))
    }

    /// Fails if the slot's run has stood still for the length of the timeout.
    pub(crate) fn check_timeout(
        &mut self,
        slot: Slot,
        stall: &mut Stall,
        now: Instant,
    ) -> Result<(), Error> {
        let Some(after) = self.timeout.filter(|_| slot != NO_SLOT) else {
            return Ok(());
        };
        let marks = Marks {
            complete: match slot {
                CONTROL_SLOTS.. => self.control(slot - CONTROL_SLOTS).messages_complete(),
                _ => self.flight(slot).program.messages_complete(),
            },
            moves: self.moves,
            starts: self.starts,
        };
        let flights = self.flights.iter().flatten().filter(|it| it.running);
        let controls = self.controls.iter().filter(|it| !it.is_finished());
        let in_flight = (flights.map(|it| it.age)).chain(controls.map(|it| it.age));
        if !stall.has_outlasted(after, marks, in_flight, now) {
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

    /// Credits the last movement to a run, if the transport can name one.
    pub(super) fn note_stir(&mut self) {
        let age = (self.transport.take_stirred()).and_then(|ticket| match (ticket >> 32) as Slot {
            slot @ CONTROL_SLOTS.. => Some(&mut self.controls.get_mut(slot - CONTROL_SLOTS)?.age),
            slot => Some(&mut self.flights.get_mut(slot)?.as_mut()?.age),
        });
        if let Some(age) = age {
            age.stirred = self.moves;
        }
    }

    /// Aborts after a transport's error.
    #[cold]
    pub(crate) fn fail(&mut self, slot: Slot, cause: TransportError) -> Error {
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
