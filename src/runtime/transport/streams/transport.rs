//! The safe transport trait.

use std::io;
use std::time::Duration;

use crate::transport::alarm::{Alarm, Need};
use crate::{Costs, Layout, Rank};

/// An ordered, reliable stream of bytes to and from every other rank, such as a socket gives.
///
/// [`write`](Self::write) and [`read`](Self::read) behave like those of a non-blocking socket:
/// they move as many bytes as they can at once, and fail with [`io::ErrorKind::WouldBlock`] if that
/// is none. [`Streams`](super::Streams) adds framing, tags and matching. Try an implementation with
/// [`conformance::check`](crate::transport::conformance::check).
pub trait Transport {
    /// This end's rank.
    fn rank(&self) -> Rank;

    /// The node of every rank, the same on all of them. It is asked for once.
    fn layout(&self) -> Layout;

    /// How fast the network is, the same on all ranks. It is asked for once. With no figures, the
    /// default, `auto` follows rules of thumb that suit a network as fast as memory.
    fn costs(&self) -> Option<Costs> {
        None
    }

    /// Sends a prefix of `bytes`, which is never empty, and returns its length. What it accepts
    /// must arrive with no further call.
    fn write(&mut self, to: Rank, bytes: &[u8]) -> io::Result<usize>;

    /// Like [`write`](Self::write), for `first` followed by `second`. A socket can take both in one
    /// system call, and so in one packet. By default only `first` is written.
    fn write_both(&mut self, to: Rank, first: &[u8], second: &[u8]) -> io::Result<usize> {
        let _ = second;
        self.write(to, first)
    }

    /// Fills a prefix of `buffer`, which is never empty, and returns its length. Zero means that
    /// the peer is gone.
    fn read(&mut self, from: Rank, buffer: &mut [u8]) -> io::Result<usize>;

    /// Adds to `alarm` what becomes ready when the stream to or from `peer` is, such as its
    /// socket, and returns true. Ranks and futures that wait then sleep until there is work.
    fn watch(&mut self, peer: Rank, need: Need, alarm: &mut Alarm) -> bool {
        let _ = (peer, need, alarm);
        false
    }

    /// Called when nothing has moved for a while, unless [`watch`](Self::watch) serves. It may sleep
    /// for up to `patience` if a stream that becomes ready would wake it, and returns whether it
    /// slept.
    fn wait(&mut self, patience: Duration) -> bool {
        let _ = patience;
        false
    }
}
