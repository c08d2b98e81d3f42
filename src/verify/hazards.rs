//! The checks that need only one rank's rounds: bounds, peers and races.
//!
//! They are all that memory safety needs, so the executor runs them too.

use super::MAX_IN_FLIGHT;
use super::error::{Fault, Site, VerifyError};
use super::intervals::{Intervals, MAX_BUFFER, address};
use crate::schedule::{Buffer, Gate, Op, Round, Span};
use crate::{Rank, Schedule};

/// The memory that one side's messages use, each byte marked with the newest round to use it.
struct InFlight {
    rounds: Intervals<usize>,
    /// Messages of earlier rounds are complete.
    oldest: usize,
    /// How many more may start before the complete ones are forgotten.
    until_sweep: usize,
}

impl InFlight {
    const FEW: usize = 1024;

    fn new() -> Self {
        Self {
            rounds: Intervals::new(),
            oldest: 0,
            until_sweep: Self::FEW,
        }
    }

    #[inline]
    fn start(&mut self, site: Site, span: Span) -> Result<(), VerifyError> {
        self.rounds.assign(address(span), site.round);
        self.until_sweep -= 1;
        if self.until_sweep == 0 {
            let left = self.rounds.retain(|round| round >= self.oldest);
            // Each of them needs an operation of another rank.
            if 2 * left > MAX_IN_FLIGHT {
                return Err(site.past_limit());
            }
            self.until_sweep = (left / 4).max(Self::FEW);
        }
        Ok(())
    }

    fn round_using(&self, span: Span) -> Option<usize> {
        self.rounds
            .within(address(span))
            .map(|run| run.value)
            .find(|&round| round >= self.oldest)
    }

    fn pass_gate(&mut self, next: usize, newest: u32) {
        self.oldest = self.oldest.max(next.saturating_sub(newest as usize));
        if newest == 0 {
            self.rounds.clear();
        }
    }
}

/// Checks one rank's rounds, given in order.
pub(crate) struct RankChecker<'a> {
    schedule: &'a Schedule,
    rank: Rank,
    /// The lengths of the buffers, indexed by [`Buffer`].
    lens: [u64; 3],
    next: usize,
    sends: InFlight,
    recvs: InFlight,
}

impl<'a> RankChecker<'a> {
    pub(crate) fn new(schedule: &'a Schedule, rank: Rank) -> Self {
        let problem = schedule.problem();
        let lens = [
            problem.input_len(rank),
            problem.output_len(rank),
            schedule.scratch_len(rank).min(MAX_BUFFER),
        ];
        Self {
            schedule,
            rank,
            lens,
            next: 0,
            sends: InFlight::new(),
            recvs: InFlight::new(),
        }
    }

    /// The length that spans of scratch are checked against.
    #[cfg(feature = "runtime")]
    pub(crate) fn scratch_len(&self) -> u64 {
        self.lens[Buffer::Scratch as usize]
    }

    /// Checks the next round.
    pub(crate) fn check(&mut self, ops: &[Op], gate: Gate) -> Result<(), VerifyError> {
        for &op in ops {
            self.check_op(Site {
                rank: self.rank,
                round: self.next,
                op,
            })?;
        }
        self.next += 1;
        self.sends.pass_gate(self.next, gate.sends());
        self.recvs.pass_gate(self.next, gate.recvs());
        Ok(())
    }

    fn check_op(&mut self, site: Site) -> Result<(), VerifyError> {
        match site.op {
            Op::Send { to, span, .. } => {
                self.peer(site, to)?;
                self.read(site, span)?;
                self.sends.start(site, span)?;
            }
            Op::Multicast { set, span } => {
                if !self.schedule.multicast_set(set).contains(&self.rank) {
                    return Err(site.error(Fault::BadPeer, "names a set that the rank is not in"));
                }
                self.read(site, span)?;
                self.sends.start(site, span)?;
            }
            Op::Recv { from, span, .. } => {
                self.peer(site, from)?;
                self.write(site, span)?;
                self.recvs.start(site, span)?;
            }
            Op::Copy { from, to } => {
                self.read(site, from)?;
                self.write(site, to)?;
                if from.len() != to.len() {
                    return Err(site.error(Fault::LengthMismatch, "has ends of different lengths"));
                }
                if from.overlaps(to) {
                    return Err(site.error(Fault::Race, "overlaps itself"));
                }
            }
            Op::Reorder => {
                if !self.schedule.problem().has_output(self.rank) {
                    return Err(site.error(Fault::OutOfBounds, "is on a rank with no output"));
                }
                self.read(
                    site,
                    Span::new(Buffer::Scratch, 0, self.schedule.problem().total_bytes()),
                )?;
                self.write(
                    site,
                    Span::new(Buffer::Output, 0, self.lens[Buffer::Output as usize]),
                )?;
            }
        }
        Ok(())
    }

    fn peer(&self, site: Site, peer: Rank) -> Result<(), VerifyError> {
        let ranks = self.schedule.problem().ranks();
        if peer == self.rank {
            Err(site.error(Fault::BadPeer, "names the rank itself"))
        } else if peer.index() >= ranks {
            Err(site.error(
                Fault::BadPeer,
                format_args!("names a rank past the last, {}", ranks - 1),
            ))
        } else {
            Ok(())
        }
    }

    /// Whoever reads or writes must stay in bounds and clear of receives in flight.
    fn read(&self, site: Site, span: Span) -> Result<(), VerifyError> {
        let len = self.lens[span.buffer() as usize];
        if span.offset() == u64::MAX {
            return Err(site.error(
                Fault::OutOfBounds,
                "is for blocks that the stage does not say the rank holds",
            ));
        }
        if span.end() > len {
            return Err(site.error(
                Fault::OutOfBounds,
                format_args!("passes the buffer's end, at {len} bytes"),
            ));
        }
        self.recvs.round_using(span).map_or(Ok(()), |round| {
            Err(self.race(site, span, round, Op::writes))
        })
    }

    fn write(&self, site: Site, span: Span) -> Result<(), VerifyError> {
        if span.buffer() == Buffer::Input {
            return Err(site.error(Fault::OutOfBounds, "writes to the input"));
        }
        self.read(site, span)?;
        self.sends
            .round_using(span)
            .map_or(Ok(()), |round| Err(self.race(site, span, round, Op::reads)))
    }

    #[cold]
    fn race(
        &self,
        site: Site,
        span: Span,
        index: usize,
        uses: fn(&Op) -> Option<Span>,
    ) -> VerifyError {
        let mut round = Round::default();
        self.schedule.round(self.rank, index, &mut round);
        let mut messages = round
            .ops()
            .iter()
            .filter(|op| !matches!(op, Op::Copy { .. }));
        let other = messages.find(|op| uses(op).is_some_and(|used| used.overlaps(span)));
        let other = other.map_or("message".to_owned(), Op::to_string);
        site.error(
            Fault::Race,
            format_args!("races with the {other} of round {index}, which may still be in flight"),
        )
    }
}
