//! What a message of some size costs. Most messages are as large as the one before them.

use super::cpu::Work;
use crate::Time;
use crate::machine::units::Pace;
use crate::machine::{Mode, Protocol, Spec};

#[derive(Clone, Copy)]
pub(super) struct Price<'a> {
    pub(super) protocol: &'a Protocol,
    pub(super) mode: Mode,
    pub(super) latency: Time,
    pub(super) send: Work,
    pub(super) recv: Work,
    /// The same where the copy takes links inside the node.
    pub(super) pull: Work,
    /// The least time on the wire, if it goes there whole and at once.
    pub(super) whole: Option<Time>,
    is_quick: bool,
}

impl<'a> Price<'a> {
    #[inline(never)]
    pub(super) fn new(spec: &'a Spec, local: bool, bytes: u64) -> Self {
        let list = if local { &spec.local } else { &spec.remote };
        let protocol = &list[list[1..].iter().take_while(|p| p.from <= bytes).count()];
        let is_whole = bytes <= spec.chunk
            && protocol.rails == 1
            && protocol.rank_pace == Pace::FREE
            && spec.inside.nics.is_none();
        let mut send = Work::new(spec, (protocol.send_copy, bytes), protocol.send_overhead);
        let mut recv = Work::new(spec, (protocol.recv_copy, bytes), protocol.recv_overhead);
        recv.memory += protocol.memory_overhead;
        [send.on_nic, recv.on_nic] = [spec.nic.offload && !local; 2];
        let mut price = Self {
            is_quick: false,
            protocol,
            mode: protocol.mode,
            latency: protocol.latency,
            send,
            recv,
            pull: recv.pulled(),
            whole: is_whole.then(|| protocol.message_pace.time(bytes)),
        };
        price.is_quick = price.mode == Mode::Eager
            && (!local || spec.inside.levels.is_empty())
            && price.send.memory == Time::ZERO
            && price.recv.memory == Time::ZERO;
        price
    }
}

/// The latest price between nodes, and the latest inside one.
pub(super) struct Prices<'a>([Price<'a>; 2]);

impl<'a> Prices<'a> {
    /// The price of a message, if it is the latest and the message is eager and shares no memory.
    #[inline(always)]
    pub(super) fn quick(&self, local: bool, bytes: u64) -> Option<&Price<'a>> {
        Some(&self.0[usize::from(local)])
            .filter(|price| price.send.bytes == bytes && price.is_quick)
    }

    pub(super) fn new(spec: &'a Spec) -> Self {
        Self([false, true].map(|local| Price::new(spec, local, 0)))
    }

    #[inline(always)]
    pub(super) fn of(&mut self, spec: &'a Spec, local: bool, bytes: u64) -> &Price<'a> {
        let price = &mut self.0[usize::from(local)];
        if price.send.bytes != bytes {
            *price = Price::new(spec, local, bytes);
        }
        price
    }
}
