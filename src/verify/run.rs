//! One run of all ranks in which every send waits for its receive.

use std::collections::VecDeque;

use super::error::{Fault, Site, VerifyError};
use super::mailbox::{Channel, End, Mailbox};
use super::memory::{Expected, Memory, Payload};
use super::{Log, MAX_IN_FLIGHT, Message, Proof};
use crate::schedule::{Backend, Cursor, Gate, Op, Round, SetId, Span, Status, Tag, Token};
use crate::{Rank, Schedule};

#[derive(Clone, Copy, Default)]
struct Tally {
    sent: u64,
    received: u64,
    rounds: usize,
}

struct World<'a> {
    schedule: &'a Schedule,
    expected: Expected,
    memories: Vec<Memory>,
    tallies: Vec<Tally>,
    messages: u64,
    mailbox: Mailbox,
    /// For each multicast, the ranks that have yet to take it.
    multicasts: Vec<usize>,
    payload: Payload,
    log: Option<&'a mut Log>,
    /// Messages that have completed and that their cursors have yet to hear of.
    completed: Vec<(Rank, Token)>,
    /// The rank and round being issued.
    rank: Rank,
    round: usize,
}

/// The rounds must have passed the [`RankChecker`](super::RankChecker). With no races it does
/// not matter when, between its start and its completion, a message's bytes move.
pub(super) fn run(
    schedule: &Schedule,
    source: &impl Fn(Rank, usize, &mut Round),
    log: Option<&mut Log>,
) -> Result<Proof, VerifyError> {
    let ranks = schedule.problem().all_ranks();
    let mut cursors: Vec<Cursor> = ranks
        .clone()
        .map(|rank| Cursor::new(schedule, rank))
        .collect();
    let mut world = World {
        schedule,
        expected: Expected::new(schedule),
        memories: ranks
            .clone()
            .map(|rank| Memory::new(schedule, rank))
            .collect(),
        tallies: vec![Tally::default(); ranks.len()],
        messages: 0,
        mailbox: Mailbox::default(),
        multicasts: Vec::new(),
        payload: Payload::new(),
        log,
        completed: Vec::new(),
        rank: Rank::new(0),
        round: 0,
    };
    let (mut ready, mut round): (VecDeque<Rank>, _) = (ranks.collect(), Round::default());
    // An unmatched message is the cause of the wrong result beside it, so it is reported first.
    let mut result = Ok(());
    while let Some(rank) = ready.pop_front() {
        crate::interrupt::check();
        let cursor = &mut cursors[rank.index()];
        while let Some(index) = cursor.open_round() {
            source(rank, index, &mut round);
            (world.rank, world.round) = (rank, index);
            let talks = round
                .ops()
                .iter()
                .any(|op| !matches!(op, Op::Copy { .. } | Op::Reorder));
            let goes_on = schedule.is_table && round.gate() == Gate::OPEN;
            world.tallies[rank.index()].rounds += usize::from(talks && !goes_on);
            cursor.issue(round.ops(), round.gate(), &mut world)?;
        }
        if cursor.is_finished() && result.is_ok() {
            result = world.memories[rank.index()].finish(schedule, rank, &world.expected);
        }
        let opened = world
            .completed
            .drain(..)
            .filter(|&(rank, token)| cursors[rank.index()].complete(token));
        ready.extend(opened.map(|(rank, _)| rank));
    }
    stuck(&cursors, &world.mailbox).map_or(result, Err)?;
    Ok(world.proof())
}

impl World<'_> {
    /// Offers one end of a message, and moves its bytes if the other end is there.
    fn offer(&mut self, channel: Channel, end: End) -> Result<Status, VerifyError> {
        if end.sends && self.log.is_some() {
            self.record(channel, end.span);
        }
        let Some(other) = self.mailbox.offer(channel, end) else {
            if self.mailbox.peak() > MAX_IN_FLIGHT {
                return Err(site(channel, end).past_limit());
            }
            return Ok(Status::Pending);
        };
        let (send, recv) = if end.sends {
            (end, other)
        } else {
            (other, end)
        };
        if send.span.len() != recv.span.len() {
            let (sent, wanted, receiver) = (send.span.len(), recv.span.len(), site(channel, recv));
            let detail = format_args!("has {sent} bytes, but its match takes {wanted}: {receiver}");
            return Err(site(channel, send).error(Fault::LengthMismatch, detail));
        }
        let read =
            self.memories[channel.from.index()].read(self.schedule, send.span, &mut self.payload);
        read.map_err(|hole| unwritten(site(channel, send), hole))?;
        self.memories[channel.to.index()].write(self.schedule, recv.span, &self.payload);

        let last = other.multicast.is_none_or(|entry| {
            self.multicasts[entry as usize] -= 1;
            self.multicasts[entry as usize] == 0
        });
        if last {
            self.completed
                .push((site(channel, other).rank, other.token));
        }
        Ok(Status::Done)
    }

    #[cold]
    fn record(&mut self, Channel { from, to, tag }: Channel, span: Span) {
        // A hole is reported when the message is matched.
        let _ = self.memories[from.index()].read(self.schedule, span, &mut self.payload);
        if let Some((messages, carried)) = &mut self.log {
            let first = carried.len();
            carried.extend(self.payload.iter().map(|&(start, len)| start..start + len));
            messages.push(Message {
                from,
                to,
                tag,
                carries: first..carried.len(),
            });
        }
    }

    fn count_send(&mut self, span: Span) {
        let sent = &mut self.tallies[self.rank.index()].sent;
        *sent = sent.saturating_add(span.len());
        self.messages += 1;
    }

    fn here(&self, op: Op) -> Site {
        Site {
            rank: self.rank,
            round: self.round,
            op,
        }
    }

    fn proof(&self) -> Proof {
        let problem = self.schedule.problem();
        let mut proof = Proof {
            messages: self.messages,
            ..Proof::default()
        };
        for (rank, tally) in problem.all_ranks().zip(&self.tallies) {
            proof.bytes += u128::from(tally.received);
            if problem.has_output(rank) {
                let lacked = problem.total_bytes() - problem.count(rank);
                proof.redundant_bytes += u128::from(tally.received.saturating_sub(lacked));
            }
            proof.rounds = proof.rounds.max(tally.rounds);
            proof.most_sent = proof.most_sent.max(tally.sent);
            proof.most_received = proof.most_received.max(tally.received);
            proof.scratch = proof.scratch.max(self.schedule.scratch_len(rank));
        }
        proof
    }
}

impl Backend for World<'_> {
    type Error = VerifyError;

    fn send(
        &mut self,
        token: Token,
        to: Rank,
        tag: Tag,
        span: Span,
    ) -> Result<Status, VerifyError> {
        self.count_send(span);
        self.offer(
            Channel {
                from: self.rank,
                to,
                tag,
            },
            End {
                span,
                token,
                sends: true,
                multicast: None,
            },
        )
    }

    fn recv(
        &mut self,
        token: Token,
        from: Rank,
        tag: Tag,
        span: Span,
    ) -> Result<Status, VerifyError> {
        let received = &mut self.tallies[self.rank.index()].received;
        *received = received.saturating_add(span.len());
        self.offer(
            Channel {
                from,
                to: self.rank,
                tag,
            },
            End {
                span,
                token,
                sends: false,
                multicast: None,
            },
        )
    }

    fn multicast(&mut self, token: Token, set: SetId, span: Span) -> Result<Status, VerifyError> {
        self.count_send(span);
        let (from, mut waiting) = (self.rank, 0);
        let end = End {
            span,
            token,
            sends: true,
            multicast: Some(self.multicasts.len() as u32),
        };
        for &to in self
            .schedule
            .multicast_set(set)
            .iter()
            .filter(|&&to| to != from)
        {
            waiting += usize::from(
                self.offer(
                    Channel {
                        from,
                        to,
                        tag: Tag::MULTICAST,
                    },
                    end,
                )? == Status::Pending,
            );
        }
        self.multicasts.push(waiting);
        Ok(if waiting == 0 {
            Status::Done
        } else {
            Status::Pending
        })
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<(), VerifyError> {
        let here = self.here(Op::Copy { from, to });
        let memory = &mut self.memories[self.rank.index()];
        memory
            .read(self.schedule, from, &mut self.payload)
            .map_err(|hole| unwritten(here, hole))?;
        memory.write(self.schedule, to, &self.payload);
        Ok(())
    }

    fn reorder(&mut self) -> Result<(), VerifyError> {
        let done = self.memories[self.rank.index()].reorder(
            self.schedule,
            &self.expected,
            &mut self.payload,
        );
        done.map_err(|hole| unwritten(self.here(Op::Reorder), hole))
    }
}

fn site(
    Channel { from, to, tag }: Channel,
    End {
        span, token, sends, ..
    }: End,
) -> Site {
    let (rank, op) = if sends {
        (from, Op::Send { to, tag, span })
    } else {
        (to, Op::Recv { from, tag, span })
    };
    Site {
        rank,
        round: token.round(),
        op,
    }
}

fn unwritten(site: Site, hole: Span) -> VerifyError {
    site.error(
        Fault::Unwritten,
        format_args!("reads {hole}, where nothing has been put yet"),
    )
}

/// Why the run stopped early, if it did: follows who waits for whom, to a rank that is done or
/// round a cycle.
fn stuck(cursors: &[Cursor], mailbox: &Mailbox) -> Option<VerifyError> {
    const SHOWN: usize = 8;
    let mut waits: Vec<Option<(Site, Rank)>> = vec![None; cursors.len()];
    for (channel, end) in mailbox.waiting() {
        let (site, peer) = (
            site(channel, end),
            if end.sends { channel.to } else { channel.from },
        );
        if cursors[peer.index()].is_finished() {
            let missing = if end.sends { "receiving" } else { "sending" };
            return Some(site.error(
                Fault::Unmatched,
                format_args!("has no match: rank {peer} ends without {missing} it"),
            ));
        }
        if cursors[site.rank.index()].waits_for(end.token) {
            waits[site.rank.index()].get_or_insert((site, peer));
        }
    }
    let (mut path, mut next) = (Vec::new(), waits.iter().flatten().next()?.0.rank);
    while let Some((site, peer)) = waits[next.index()].take() {
        path.push(site);
        next = peer;
    }
    let cycle = &path[path.iter().position(|site| site.rank == next).unwrap_or(0)..];
    let mut lines: Vec<String> = cycle
        .iter()
        .take(SHOWN)
        .map(|site| format!("  {site}"))
        .collect();
    if cycle.len() > SHOWN {
        lines.push(format!("  and {} more", cycle.len() - SHOWN));
    }
    let detail = format_args!(
        "is part of a deadlock; each of these waits for the next:\n{}",
        lines.join("\n")
    );
    Some(cycle[0].error(Fault::Deadlock, detail))
}
