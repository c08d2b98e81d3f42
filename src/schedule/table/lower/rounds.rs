//! Puts one rank's messages in rounds.
//!
//! A gate waits for the oldest receives. So a rank posts its receives in the order that its sends
//! need them, and starts a new round wherever a send needs fewer than all. The gate before a send
//! then waits for that send's pieces and for little else.
//!
//! Nothing can deadlock. Before a send, a rank waits only for transfers that come earlier in the
//! table, and by then it has posted all of those that it receives. So both ends of the first
//! incomplete transfer are always started.

use super::{Action, Item, Messages, NONE, Programs, Receive, Rows, Send};
use crate::schedule::Gate;

/// Receives are posted this many before their place in the table. Posting all at once would hold
/// the whole table in a network's queues.
const AHEAD: usize = 64;
/// A receive that no send needs is waited for once this many more have had their place.
const SLACK: usize = 192;

impl Messages {
    /// Gives every receive a send to be waited for at, or a place beyond the last, such that
    /// messages from one rank keep their order. `next_from` is all `NONE` before and after.
    pub(super) fn set_dues(&mut self, table: &Rows, next_from: &mut [u32]) {
        let (mut send, mut unpacked) = (0, 0);
        for (index, receive) in self.receives.iter_mut().enumerate() {
            let is_early = |send: &Send| send.follows as usize <= index + SLACK;
            while self.sends.get(send).is_some_and(is_early) {
                send += 1;
            }
            // After the last send, slots are unpacked one by one as they fill.
            let beyond = if send == self.sends.len() {
                unpacked
            } else {
                0
            };
            receive.due = receive.due.min(send as u32 + beyond);
            unpacked += u32::from(matches!(receive.item.get().0, Action::RecvInSlot));
        }
        let sender = |receive: &Receive| table.rows[receive.transfer as usize].from as usize;
        for receive in self.receives.iter_mut().rev() {
            let next = &mut next_from[sender(receive)];
            receive.due = receive.due.min(*next);
            *next = receive.due;
        }
        for receive in &self.receives {
            next_from[sender(receive)] = NONE;
        }
    }

    pub(super) fn write(&self, programs: &mut Programs) {
        let Self { sends, receives } = self;
        let mut order: Vec<usize> = (0..receives.len()).collect();
        order.sort_by_key(|&index| receives[index].due);
        let mut rounds = Rounds {
            programs,
            receives,
            order: &order,
            posted: Vec::with_capacity(order.len()),
            is_posted: vec![false; order.len()],
            all_posted: 0,
        };
        let in_slot = |it: &&Receive| matches!(it.item.get().0, Action::RecvInSlot);
        let unpacks = receives.iter().filter(in_slot).map(|it| it.due + 1);
        let stops = unpacks.fold(sends.len() as u32, u32::max);
        let (mut received, mut sent, mut started) = (0, 0, Vec::with_capacity(sends.len()));
        for stop in 0..stops {
            let send = sends.get(stop as usize);
            let is_due = |&&index: &&usize| receives[index].due <= stop;
            let due = received..received + order[received..].iter().take_while(is_due).count();
            let waits = send.map(|send| send.waits).filter(|&waits| waits > sent);
            if !due.is_empty() || waits.is_some() {
                rounds.post(send.map_or(usize::MAX, |send| send.follows as usize + AHEAD));
                let since = |round: Option<u32>| round.map_or(NONE, |round| rounds.now() - round);
                let gate = Gate::new(
                    since(waits.map(|waits| started[waits as usize - 1])),
                    since(due.clone().last().map(|at| rounds.posted[at])),
                );
                rounds.programs.close(gate);
                let arrived = order[due.clone()].iter().map(|&index| &receives[index]);
                let slots = arrived.filter(in_slot).map(|it| it.item.get().1);
                (rounds.programs.items).extend(slots.map(|slot| Item::new(Action::Unpack, slot)));
                (received, sent) = (due.end, waits.unwrap_or(sent));
            }
            if let Some(send) = send {
                if started.last() == Some(&rounds.now()) && sends[started.len() - 1].is_awaited {
                    rounds.programs.close(Gate::OPEN);
                }
                started.push(rounds.now());
                rounds.programs.items.push(send.item);
            }
        }
        rounds.post(usize::MAX);
        rounds.programs.close(Gate::FENCE);
    }
}

/// One rank's rounds, while its receives are being posted in them.
struct Rounds<'a> {
    programs: &'a mut Programs,
    receives: &'a [Receive],
    /// The receives, in the order to post them.
    order: &'a [usize],
    /// The round of each of `order` that is posted.
    posted: Vec<u32>,
    is_posted: Vec<bool>,
    /// So many of the first receives in the table's order are posted.
    all_posted: usize,
}

impl Rounds<'_> {
    fn now(&self) -> u32 {
        self.programs.rounds.len() as u32
    }

    /// Posts receives until the first `count` in the table's order are among them.
    fn post(&mut self, count: usize) {
        while self.all_posted < count.min(self.order.len()) {
            let at = self.posted.len();
            let due = |at: usize| self.receives[self.order[at]].due;
            if self.posted.last() == Some(&self.now()) && due(at - 1) != due(at) {
                self.programs.close(Gate::OPEN);
            }
            self.posted.push(self.now());
            self.programs.items.push(self.receives[self.order[at]].item);
            self.is_posted[self.order[at]] = true;
            while self.is_posted.get(self.all_posted) == Some(&true) {
                self.all_posted += 1;
            }
        }
    }
}
