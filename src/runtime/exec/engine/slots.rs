//! Where programs are kept, from their making until nothing needs them.

use super::{Engine, Flight, Slot};
use crate::Schedule;
use crate::exec::control::{Channel, is_agreed};
use crate::exec::program::Program;
use crate::exec::stall::Age;
use crate::transport::RawTransport;

impl<T: RawTransport> Engine<T> {
    pub(crate) fn insert(&mut self, program: Program, channel: Channel) -> Slot {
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
            age: Age::default(),
            planned: true,
            requested: false,
            finished: None,
            orphan: None,
        });
        slot
    }

    pub(super) fn make_room(&mut self, messages: usize) {
        self.messages += messages;
        self.complete.reserve(self.messages);
        self.transport.reserve(self.messages);
        self.alarm
            .reset(self.messages.min(2 * self.transport.layout().ranks()));
    }

    #[inline]
    pub(crate) fn flight(&mut self, slot: Slot) -> &mut Flight {
        self.flights[slot]
            .as_mut()
            .expect("a slot outlives its handles")
    }

    pub(crate) fn schedule(&self, slot: Slot) -> &Schedule {
        &self.flights[slot]
            .as_ref()
            .expect("a slot outlives its handles")
            .program
            .schedule
    }

    /// Says that the slot's plan is gone.
    pub(crate) fn release(&mut self, slot: Slot) {
        self.flight(slot).planned = false;
        self.tidy(slot);
    }

    /// Frees whatever of a slot is no longer needed.
    pub(crate) fn tidy(&mut self, slot: Slot) {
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

    /// The run in flight on the slot's channel.
    pub(crate) fn occupant(&self, slot: Slot) -> Option<Slot> {
        let channel = self.flights[slot].as_ref()?.channel;
        let last = self.occupants.get(&channel).copied().unwrap_or(slot);
        Some(last).filter(|&last| !self.is_finished(last))
    }
}
