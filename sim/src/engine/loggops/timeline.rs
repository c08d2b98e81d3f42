//! LogGOPSim's rules for when an event starts and what it costs.
//!
//! A clock says until when a CPU, or one direction of a NIC, is busy. The caller keeps the
//! clocks and lends them. Sums wrap, as they do in LogGOPSim, where an empty message can take a
//! clock below zero and a later cost bring it back.

use super::agenda::Agenda;
use super::event::{Action, Event};
use super::lines::Lines;
use super::witness::Witness;
use super::{Disturbance, LIMIT, LogGops};
use crate::engine::probe::Probe;
use crate::machine::loggops::Costs;
use crate::{Outcome, SimError, Time};

pub(crate) struct Timeline<'a, P: Probe> {
    pub(crate) witness: Witness<'a, P>,
    pub(super) agenda: Agenda,
    lines: Lines,
    /// Off if an empty message can turn a clock back, since lines rely on rising clocks.
    use_lines: bool,
    costs: Costs,
    noise: Option<&'a Disturbance<'a>>,
    longest_calc: u64,
    /// The bits of every message's size, which bounds the largest cheaply.
    size_bits: u64,
    pub(super) messages: u64,
}

impl<'a, P: Probe> Timeline<'a, P> {
    pub(crate) fn new(
        model: &LogGops,
        ranks: usize,
        noise: Option<&'a Disturbance<'a>>,
        probe: &'a mut P,
    ) -> Self {
        let arrivals = (0..ranks as u32).map(|rank| noise.map_or(0, |noise| noise.arrival(rank)));
        Self {
            witness: Witness::new(probe, model.costs(), arrivals),
            agenda: Agenda::default(),
            lines: Lines::new(ranks),
            use_lines: true,
            costs: model.costs(),
            noise,
            longest_calc: 0,
            size_bits: 0,
            messages: 0,
        }
    }

    /// Prepares for empty messages, whose costs can be negative.
    pub(crate) fn expect_empty_messages(&mut self) {
        let costs = &self.costs;
        self.use_lines = costs.slowest_rate().of(1) <= costs.overhead.min(costs.gap);
    }

    /// When a rank's CPUs are first free.
    pub(crate) fn arrival(&self, rank: u32) -> u64 {
        self.noise.map_or(0, |noise| noise.arrival(rank))
    }

    /// Whether a send of so many bytes is done without waiting for its receive.
    #[inline(always)]
    pub(crate) fn is_eager(&self, bytes: u64) -> bool {
        bytes <= self.costs.eager_limit
    }

    /// Queues an operation that has been released.
    #[inline(always)]
    pub(crate) fn queue(&mut self, time: u64, rank: u32, action: Action) {
        let ticket = self.agenda.take_tickets(1);
        self.agenda.add(time, Event::new(ticket, rank, action));
    }

    #[inline(always)]
    pub(crate) fn next_event(&mut self) -> Option<(u64, Event)> {
        self.agenda.pop()
    }

    /// Starts a calc and returns true, or makes it wait for the CPU.
    #[inline(always)]
    pub(crate) fn calc(&mut self, time: u64, event: Event, cpu: &mut u64) -> bool {
        if *cpu > time {
            return self.wait(*cpu, event);
        }
        self.longest_calc = self.longest_calc.max(event.amount);
        *cpu = self.work(event.rank, time, event.amount);
        if P::LISTENS {
            self.witness.calculated(event, [time, *cpu]);
        }
        self.call_next(*cpu, event);
        true
    }

    /// Starts a send and returns true, or makes it wait for the CPU and the NIC.
    #[inline(always)]
    pub(crate) fn send(&mut self, time: u64, event: Event, cpu: &mut u64, tx: &mut u64) -> bool {
        if *cpu > time || *tx > time {
            return self.wait(*cpu.max(tx), event);
        }
        let (cpu_bytes, nic_bytes) = self.costs.per_byte(event.amount);
        let mut departure = time.wrapping_add(self.costs.overhead);
        *cpu = departure.wrapping_add(cpu_bytes);
        if let Some(noise) = self.noise {
            departure = noise.end(event.rank, time, self.costs.overhead);
            *cpu = noise.end(event.rank, departure, cpu_bytes);
        }
        *tx = time.wrapping_add(self.costs.gap).wrapping_add(nic_bytes);
        if P::LISTENS {
            self.witness.sent(event, [time, departure, *cpu]);
        }
        self.call_next(*cpu.max(tx), event);
        self.size_bits |= event.amount;
        self.messages += 1;
        let message = event.message(self.agenda.take_tickets(1));
        let arrival = departure.wrapping_add(self.costs.latency);
        self.agenda.add(arrival, message);
        true
    }

    /// Takes in a message and returns true, or makes it wait for the CPU and the NIC.
    #[inline(always)]
    pub(crate) fn land(&mut self, time: u64, event: Event, cpu: &mut u64, rx: &mut u64) -> bool {
        if *cpu > time || *rx > time {
            return self.wait(*cpu.max(rx), event);
        }
        let (cpu_bytes, nic_bytes) = self.costs.per_byte(event.amount);
        let cost = self.costs.overhead.wrapping_add(cpu_bytes.max(nic_bytes));
        *cpu = self.work(event.rank, time, cost);
        *rx = time.wrapping_add(self.costs.gap).wrapping_add(nic_bytes);
        if P::LISTENS {
            self.witness.landed(event, [time, *cpu]);
        }
        self.call_next(*cpu.max(rx), event);
        true
    }

    /// The result, from each rank's latest CPU clock.
    pub(crate) fn finish(&self, clocks: impl Iterator<Item = u64>) -> Result<Outcome, SimError> {
        let finish: Vec<Time> = clocks.map(Time::from_ps).collect();
        let overflowed = self.agenda.passed_limit
            || self.longest_calc > LIMIT
            || self.size_bits / 2 > self.costs.slowest_rate().bytes_within(LIMIT)
            || finish.iter().any(|time| time.as_ps() > LIMIT);
        if overflowed {
            return Err(SimError::Overflow);
        }
        Outcome::new(finish, self.messages)
    }

    #[inline(always)]
    pub(super) fn work(&self, rank: u32, start: u64, length: u64) -> u64 {
        match self.noise {
            Some(noise) => noise.end(rank, start, length),
            None => start.wrapping_add(length),
        }
    }

    #[inline(always)]
    fn wait(&mut self, until: u64, mut event: Event) -> bool {
        // Most events wait once and alone, which needs no line.
        if event.order & Event::WAITED == 0 || !self.use_lines {
            event.order |= Event::WAITED;
            self.agenda.postpone(until, event);
        } else if let Some(leader) = self.lines.join(event) {
            self.agenda.postpone(until, leader);
        }
        false
    }

    /// Puts the next in the line of an event that has started on the agenda.
    #[inline(always)]
    fn call_next(&mut self, ready: u64, event: Event) {
        if event.order & Event::LINED_UP != 0 {
            self.advance_line(ready, event.rank, event.order, event.needs());
        }
    }

    #[inline(never)]
    fn advance_line(&mut self, ready: u64, rank: u32, order: u64, needs: u32) {
        if let Some(next) = self.lines.leave(rank, order, needs) {
            self.agenda.postpone(ready, next);
        }
    }
}
