//! The record that a send and its receive share.

use crate::Time;
use crate::engine::slab::NONE;

/// A message, or a piece of one that travels on its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer<M> {
    /// Before a rendezvous, when the side that came first was ready. When the wire gets it, the
    /// least time that its protocol lets it take. After that it is the wire's.
    pub(super) time: Time,
    /// Explains `time` before a rendezvous, and later the time of its pending event.
    pub(super) mark: M,
    pub(super) bytes: u64,
    pub(super) from: u32,
    pub(super) to: u32,
    /// In a multicast, the number of its `Cast`.
    pub(super) send_token: u32,
    pub(super) recv_token: u32,
    /// The next that waits for a match on its channel. In a piece, the whole message.
    pub(super) next: u32,
    /// The NIC that it heads for. In a message sent in pieces, those yet to arrive. In a carrier,
    /// its set.
    pub(super) port: u32,
    /// For the wire's use.
    pub(super) link: u32,
    /// In a piece, and in a message that goes whole, it is the wire's.
    pub(super) chunks_launched: u16,
    pub(super) path: Path,
    pub(super) state: u8,
}

/// What carries a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Path {
    /// The wire, to another node.
    Remote,
    /// The memory of one part of a node.
    Shared,
    /// The receiver's copy, over the links inside a node.
    Pulled,
    /// Those links alone.
    Pushed,
}

impl Path {
    #[inline(always)]
    pub(super) fn of(local: bool) -> Self {
        if local { Self::Shared } else { Self::Remote }
    }

    #[inline(always)]
    pub(super) fn is_local(self) -> bool {
        self != Self::Remote
    }

    /// Whether only word of it travels, and the CPUs move its bytes.
    #[inline(always)]
    pub(super) fn is_copied(self) -> bool {
        matches!(self, Self::Shared | Self::Pulled)
    }
}

/// Its receive has been posted.
pub(super) const POSTED: u8 = 1;
pub(super) const ARRIVED: u8 = 1 << 1;
pub(super) const RECEIVED: u8 = 1 << 2;
/// Its send is not complete yet.
pub(super) const UNACKNOWLEDGED: u8 = 1 << 3;
pub(super) const PIECE: u8 = 1 << 4;
/// It is one receiver's part of a multicast.
pub(super) const MULTICAST: u8 = 1 << 5;
/// It is a multicast on its way through the switches.
pub(super) const CARRIER: u8 = 1 << 6;
/// Its next chunk has had its turn at the sender's own bandwidth.
pub(super) const PACED: u8 = 1 << 7;
/// In a piece: the next chunk follows when this has left its node.
pub(super) const LEADS: u8 = PACED;

impl<M: Default> Transfer<M> {
    #[inline(always)]
    pub(super) fn new(from: u32, to: u32, bytes: u64, state: u8) -> Self {
        Self {
            time: Time::ZERO,
            mark: M::default(),
            bytes,
            from,
            to,
            send_token: 0,
            recv_token: 0,
            next: NONE,
            port: 0,
            link: NONE,
            chunks_launched: 0,
            path: Path::Remote,
            state,
        }
    }

    #[inline(always)]
    pub(super) fn is(&self, state: u8) -> bool {
        self.state & state != 0
    }
}
