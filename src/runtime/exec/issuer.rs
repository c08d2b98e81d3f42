//! Turns a round's operations into real messages and copies.

use std::ops::Range;
use std::{mem, ptr};

use super::team::{Team, senders_tag};
use crate::schedule::{Gate, Op, Span, Status, Tag, Token};
use crate::transport::{RawTransport, Ticket, TransportError};
use crate::{Rank, Schedule};

/// Where a run's messages go.
pub(super) struct Port<'a, T> {
    pub(super) transport: &'a mut T,
    pub(super) complete: &'a mut Vec<Ticket>,
    /// Added to a message's number to make its ticket.
    pub(super) first_ticket: Ticket,
    /// Added to a schedule's tag to make the transport's.
    pub(super) first_tag: u32,
    /// How long the transport may [linger](RawTransport::linger).
    pub(super) spins: u32,
    /// Whether the receives may be [vouched for](RawTransport::vouch).
    pub(super) is_agreed: bool,
}

/// The bytes of `span`, given where each buffer starts.
#[inline]
pub(super) fn locate(bases: &[*mut u8; 3], span: Span) -> *mut [u8] {
    let start = bases[span.buffer() as usize].wrapping_add(span.offset() as usize);
    ptr::slice_from_raw_parts_mut(start, span.len() as usize)
}

/// Copies above this size are cut up, so that messages move meanwhile.
const COPY_STEP: usize = 32 << 10;

/// A local copy that does not hold up the `outstanding` messages.
///
/// # Safety
///
/// As for [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub(super) unsafe fn copy_while_polling(
    from: *const [u8],
    to: *mut u8,
    outstanding: usize,
    transport: &mut impl RawTransport,
    complete: &mut Vec<Ticket>,
) -> Result<(), TransportError> {
    // SAFETY: the caller's promise.
    unsafe {
        if from.len() > COPY_STEP && outstanding > 0 {
            return copy_in_steps(from, to, transport, complete);
        }
        copy_bytes(from, to);
    }
    Ok(())
}

/// # Safety
///
/// As for [`ptr::copy_nonoverlapping`].
#[inline(never)]
unsafe fn copy_in_steps(
    from: *const [u8],
    to: *mut u8,
    transport: &mut impl RawTransport,
    complete: &mut Vec<Ticket>,
) -> Result<(), TransportError> {
    let step = COPY_STEP.max(from.len() / 32).next_multiple_of(4096);
    for start in (0..from.len()).step_by(step) {
        transport.progress(complete)?;
        let len = step.min(from.len() - start);
        // SAFETY: the caller's promise. The piece lies within both ranges.
        unsafe { ptr::copy_nonoverlapping(from.cast::<u8>().add(start), to.add(start), len) };
    }
    Ok(())
}

/// A copy that spares a word or two the call of `memcpy`.
///
/// # Safety
///
/// As for [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub(super) unsafe fn copy_bytes(from: *const [u8], to: *mut u8) {
    let (len, from) = (from.len(), from.cast::<u8>());
    // SAFETY: the caller's promise. Both words lie within the ranges.
    unsafe {
        if (8..=16).contains(&len) {
            ptr::copy_nonoverlapping(from, to, 8);
            ptr::copy_nonoverlapping(from.add(len - 8), to.add(len - 8), 8);
        } else {
            ptr::copy_nonoverlapping(from, to, len);
        }
    }
}

/// A send, a multicast or a receive, as the transport wants it.
#[derive(Clone, Copy, Debug)]
struct Hop {
    /// Its operation's place in the program, which also numbers its ticket.
    op: u32,
    /// The transport's rank, or for a multicast the set's number.
    peer: u32,
    /// From the channel's first.
    tag: u32,
    is_multicast: bool,
    span: Span,
}

#[derive(Clone, Copy, Debug)]
enum Local {
    Copy(Span, Span),
    Reorder,
}

/// Consecutive operations of a round, in this order. Most rounds are one beat, and then no branch
/// goes two ways in a run: after a wait the processor would guess such a branch wrong.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Beat {
    send: Option<Hop>,
    local: Option<Local>,
    receive: Option<Hop>,
    /// Whether the round then only waits for the receive, and for at most a small send.
    lingers: bool,
}

/// Up to this size a message is likely to have left by the time that its reply has come.
pub(super) const EAGER: u64 = 2 << 10;

impl Beat {
    /// Appends the beats of the round that is `ops[round]`. Its ranks are the transport's.
    pub(super) fn compile(
        beats: &mut Vec<Self>,
        (ops, round): (&[Op], Range<usize>),
        gate: Gate,
        team: &Team,
    ) {
        let (first, mut last_place) = (beats.len(), u8::MAX);
        for index in round {
            let place = match ops[index] {
                Op::Send { .. } | Op::Multicast { .. } => 0,
                Op::Copy { .. } | Op::Reorder => 1,
                Op::Recv { .. } => 2,
            };
            if place <= mem::replace(&mut last_place, place) {
                beats.push(Self::default());
            }
            let beat = beats.last_mut().expect("one was pushed");
            let hop = |peer, tag, span| {
                Some(Hop {
                    op: index as u32,
                    peer,
                    tag,
                    is_multicast: matches!(ops[index], Op::Multicast { .. }),
                    span,
                })
            };
            match ops[index] {
                Op::Send { to, tag, span } => beat.send = hop(to.get(), tag.get().into(), span),
                Op::Multicast { set, span } => {
                    beat.send = hop(set.index() as u32, Tag::MULTICAST.get().into(), span);
                }
                Op::Copy { from, to } => beat.local = Some(Local::Copy(from, to)),
                Op::Reorder => beat.local = Some(Local::Reorder),
                Op::Recv { from, tag, span } => {
                    let tag = senders_tag(&team.shifts, from, tag.get().into());
                    beat.receive = hop(from.get(), tag, span);
                }
            }
        }
        if let Some(last) = beats[first..].last_mut() {
            last.lingers = gate == Gate::FENCE;
        }
    }
}

/// Every `unsafe` block here rests on two things. The checker has shown that each span lies in its
/// buffer, that the input is never written, and that no write meets an operation which the gates
/// let be in flight with it. And the caller of `Program::start` has lent the buffers.
pub(super) struct Issuer<'a, T> {
    pub(super) port: Port<'a, T>,
    pub(super) schedule: &'a Schedule,
    pub(super) pending: &'a mut [Option<Token>],
    pub(super) outstanding: &'a mut usize,
    pub(super) bases: &'a [*mut u8; 3],
    /// The multicast sets, by their numbers.
    pub(super) sets: &'a [Box<[Rank]>],
}

impl<T: RawTransport> Issuer<'_, T> {
    /// Starts a round with these tokens for its sends and its receives. Returns how many of each
    /// are pending.
    #[inline(always)]
    pub(super) fn round(
        &mut self,
        beats: &[Beat],
        [send_token, receive_token]: [Token; 2],
    ) -> Result<[u32; 2], TransportError> {
        let (mut sends, mut receives) = (0, 0);
        for beat in beats {
            let mut leaving = 0;
            if let Some(hop) = &beat.send {
                let outcome = self.send(hop);
                if !matches!(outcome, Ok(Status::Done)) {
                    sends += 1;
                    leaving = usize::from(hop.span.len() <= EAGER);
                    self.record(hop, send_token, outcome)?;
                }
            }
            match beat.local {
                Some(Local::Copy(from, to)) => self.copy(from, to)?,
                Some(Local::Reorder) => self.reorder()?,
                None => {}
            }
            if let Some(hop) = &beat.receive {
                let outcome = self.receive(hop, beat.lingers && *self.outstanding == leaving);
                if !matches!(outcome, Ok(Status::Done)) {
                    receives += 1;
                    self.record(hop, receive_token, outcome)?;
                }
            }
        }
        Ok([sends, receives])
    }

    /// Notes a message that is pending, or that an error will want to name.
    #[inline(always)]
    fn record(
        &mut self,
        hop: &Hop,
        token: Token,
        outcome: Result<Status, TransportError>,
    ) -> Result<(), TransportError> {
        self.pending[hop.op as usize] = Some(token);
        *self.outstanding += 1;
        outcome.map(drop)
    }

    #[inline(always)]
    fn address(&self, hop: &Hop) -> (Ticket, u32, *mut [u8]) {
        (
            self.port.first_ticket + Ticket::from(hop.op),
            self.port.first_tag.wrapping_add(hop.tag),
            locate(self.bases, hop.span),
        )
    }

    #[inline(always)]
    fn send(&mut self, hop: &Hop) -> Result<Status, TransportError> {
        let ((ticket, tag, data), transport) = (self.address(hop), &mut *self.port.transport);
        // SAFETY: see the type.
        unsafe {
            match hop.is_multicast {
                false => transport.send(ticket, Rank::new(hop.peer), tag, data),
                true => transport.multicast(ticket, &self.sets[hop.peer as usize], tag, data),
            }
        }
    }

    #[inline(always)]
    fn receive(&mut self, hop: &Hop, lingers: bool) -> Result<Status, TransportError> {
        let ((ticket, tag, data), from) = (self.address(hop), Rank::new(hop.peer));
        let transport = &mut *self.port.transport;
        if self.port.is_agreed {
            // SAFETY: the ranks' digests have cancelled, and the channel has only such programs.
            unsafe { transport.vouch(from) };
        }
        if lingers {
            transport.linger(from, data.len(), self.port.spins);
        }
        // SAFETY: see the type.
        unsafe { transport.recv(ticket, from, tag, data) }
    }

    #[inline(always)]
    fn copy(&mut self, from: Span, to: Span) -> Result<(), TransportError> {
        let (from, to) = (locate(self.bases, from), locate(self.bases, to).cast());
        let Port {
            transport,
            complete,
            ..
        } = &mut self.port;
        // SAFETY: see the type.
        unsafe { copy_while_polling(from, to, *self.outstanding, *transport, complete) }
    }

    #[inline(always)]
    fn reorder(&mut self) -> Result<(), TransportError> {
        std::hint::cold_path();
        for &(from, to) in self.schedule.reorder() {
            self.copy(from, to)?;
        }
        Ok(())
    }
}
