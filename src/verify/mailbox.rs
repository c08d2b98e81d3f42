//! First-in, first-out matching of sends with receives.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::Rank;
use crate::schedule::{Span, Tag, Token};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Channel {
    pub(super) from: Rank,
    pub(super) to: Rank,
    pub(super) tag: Tag,
}

/// One end of a message.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) span: Span,
    pub(super) token: Token,
    pub(super) sends: bool,
    /// For the sender of a multicast, its entry in the run's table of them.
    pub(super) multicast: Option<u32>,
}

struct Link {
    end: End,
    next: u32,
}

/// The ends that wait for their other end. A channel's are all sends or all receives.
#[derive(Default)]
pub(super) struct Mailbox {
    /// The first and last link of each channel that has any.
    queues: FxHashMap<Channel, (u32, u32)>,
    links: Vec<Link>,
    free: Vec<u32>,
}

impl Mailbox {
    /// Returns the other end, if it is waiting. Otherwise `end` waits.
    pub(super) fn offer(&mut self, channel: Channel, end: End) -> Option<End> {
        let queue = match self.queues.entry(channel) {
            Entry::Occupied(mut queue)
                if self.links[queue.get().0 as usize].end.sends != end.sends =>
            {
                let (first, last) = *queue.get();
                let link = &self.links[first as usize];
                if first == last {
                    queue.remove();
                } else {
                    queue.get_mut().0 = link.next;
                }
                self.free.push(first);
                return Some(link.end);
            }
            queue => queue,
        };
        let (slot, link) = (
            self.free.pop().unwrap_or(self.links.len() as u32),
            Link { end, next: 0 },
        );
        match self.links.get_mut(slot as usize) {
            Some(reused) => *reused = link,
            None => self.links.push(link),
        }
        let (_, last) = queue.or_insert((slot, slot));
        self.links[*last as usize].next = slot;
        *last = slot;
        None
    }

    /// The most ends that have waited at one time.
    pub(super) fn peak(&self) -> usize {
        self.links.len()
    }

    /// The oldest waiting end of each channel, in the order of the channels.
    pub(super) fn waiting(&self) -> Vec<(Channel, End)> {
        let oldest = self
            .queues
            .iter()
            .map(|(&channel, &(first, _))| (channel, self.links[first as usize].end));
        let mut waiting: Vec<_> = oldest.collect();
        waiting.sort_by_key(|&(channel, _)| channel);
        waiting
    }
}
