//! Messages that belong to no schedule: one round at a time, and always waited for.

use super::error::Blame;
use super::issuer::copy_while_polling;
use super::stall::Age;
use super::team::{Team, senders_tag};
use crate::Rank;
use crate::schedule::{Status, Tag};
use crate::transport::{RawTransport, Ticket, TransportError};

/// A range of tags. Runs in flight together have different ones, so their messages cannot mix.
pub(super) type Channel = u32;

/// Calls that all ranks make in the same order need no channels of their own. They have one if the
/// ranks have agreed on them, and another if not. The one below these is for [`Control`].
pub(super) const AGREED: Channel = 1;
pub(super) const UNCHECKED: Channel = 2;

/// Whether every message of a channel is known to have the length of its receive.
#[inline]
pub(super) fn is_agreed(channel: Channel) -> bool {
    channel % 2 == AGREED
}

pub(super) const fn first_tag(channel: Channel) -> u32 {
    channel * Tag::LIMIT as u32
}

/// One thing that such a round does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Transfer {
    Send(Rank, *const [u8]),
    Receive(Rank, *mut [u8]),
    Copy(*const [u8], *mut u8),
}

/// What a round is for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Purpose {
    /// This step of a confirmation or of an agreement. The messages of each have one length.
    Confirmation(usize),
    Agreement(usize),
    /// Telling each other why that failed.
    Explanation(usize),
    /// A round that the caller wrote.
    #[default]
    Exchange,
}

#[derive(Debug, Default)]
pub(super) struct Control {
    purpose: Purpose,
    /// The peer of each message, while it is pending.
    peers: Vec<Option<Rank>>,
    outstanding: usize,
    pub(super) age: Age,
}

impl Control {
    /// Starts a round, with tickets from `first_ticket` on.
    ///
    /// # Safety
    ///
    /// The peers are other members of `team`, as the transport numbers them. The bytes are valid, and those written are used by nothing else,
    /// until the round is finished or the transport aborted.
    #[inline(always)]
    pub(super) unsafe fn start(
        &mut self,
        transport: &mut impl RawTransport,
        complete: &mut Vec<Ticket>,
        (team, first_ticket): (&Team, Ticket),
        spins: u32,
        purpose: Purpose,
        transfers: impl IntoIterator<Item = Option<Transfer>, IntoIter: ExactSizeIterator>,
    ) -> Result<(), TransportError> {
        self.purpose = purpose;
        self.peers.clear();
        let tag = team.tags.start
            + match purpose {
                Purpose::Confirmation(_) => 0,
                Purpose::Agreement(_) => 3,
                Purpose::Exchange => 1,
                Purpose::Explanation(_) => 2,
            };
        let mut transfers = transfers.into_iter();
        while let Some(transfer) = transfers.next() {
            let Some(transfer) = transfer else { continue };
            let message = self.peers.len();
            let ticket = first_ticket + message as Ticket;
            // SAFETY: the caller's promise.
            let status = unsafe {
                match transfer {
                    Transfer::Send(to, data) => {
                        self.peers.push(Some(to));
                        transport.send(ticket, to, tag, data)?
                    }
                    Transfer::Receive(from, data) => {
                        self.peers.push(Some(from));
                        if matches!(purpose, Purpose::Confirmation(_) | Purpose::Agreement(_)) {
                            transport.vouch(from);
                        }
                        if self.outstanding == 0 && transfers.len() == 0 {
                            transport.linger(from, data.len(), spins);
                        }
                        transport.recv(ticket, from, senders_tag(&team.shifts, from, tag), data)?
                    }
                    Transfer::Copy(from, to) => {
                        copy_while_polling(from, to, self.outstanding, transport, complete)?;
                        continue;
                    }
                }
            };
            match status {
                Status::Done => self.peers[message] = None,
                Status::Pending => self.outstanding += 1,
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn complete(&mut self, message: usize) {
        self.peers[message] = None;
        self.outstanding -= 1;
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        self.outstanding == 0
    }

    pub(super) fn messages_complete(&self) -> usize {
        self.peers.len() - self.outstanding
    }

    /// The newest message pending with `suspect`, or with anyone.
    pub(super) fn blame(&self, suspect: Option<Rank>) -> Option<Blame> {
        let mut peers = self.peers.iter().flatten().copied();
        let peer = peers.rfind(|&peer| suspect.is_none_or(|suspect| suspect == peer))?;
        let (round, what) = match self.purpose {
            Purpose::Confirmation(step) | Purpose::Agreement(step) | Purpose::Explanation(step) => {
                (step, "the ranks' agreement")
            }
            Purpose::Exchange => (0, "an exchange"),
        };
        let (peer, during) = (Some(peer), format!("{what}, waiting for rank {peer}"));
        Some(Blame {
            round,
            peer,
            during,
        })
    }
}
