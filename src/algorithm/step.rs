//! One member's step, written in blocks and turned into operations on spans.

use std::ops::Range;

use super::Group;
use crate::schedule::{Buffer, Frame, Gate, Op, Round, SetId, Span, Tag, Window};

/// What a message or a copy moves. Block numbers are taken modulo the group's size.
#[derive(Clone, Copy, Debug)]
pub struct Part(Extent);

#[derive(Clone, Copy, Debug)]
enum Extent {
    Blocks { first: usize, count: usize },
    Bytes { start: u64, end: u64 },
    Scratch { start: u64, end: u64 },
}

impl Part {
    /// Every block of the group.
    pub const ALL: Self = Self::blocks(0, usize::MAX);

    /// The block of `member`.
    #[inline]
    pub const fn block(member: usize) -> Self {
        Self::blocks(member, 1)
    }

    /// `count` blocks from `first` on. If they run past the last block they go on at block 0,
    /// and travel as two messages.
    #[inline]
    pub const fn blocks(first: usize, count: usize) -> Self {
        Self(Extent::Blocks { first, count })
    }

    /// Bytes of the group's blocks laid end to end: see [`Group::offset`].
    #[inline]
    pub const fn bytes(range: Range<u64>) -> Self {
        Self(Extent::Bytes {
            start: range.start,
            end: range.end,
        })
    }

    /// Bytes of the memory asked for with [`Stage::with_scratch`](super::Stage::with_scratch).
    #[inline]
    pub const fn scratch(range: Range<u64>) -> Self {
        Self(Extent::Scratch {
            start: range.start,
            end: range.end,
        })
    }

    /// The stretch of the stream that it covers. Scratch covers none.
    #[inline]
    pub(crate) fn window(self, group: &Group) -> Window {
        let (low, size) = (group.position(0), group.size());
        let (start, end) = match self.0 {
            Extent::Blocks { count, .. } if count >= size => (low, group.position(size)),
            Extent::Blocks { first, count } => {
                let first = group.wrap(first);
                if first + count > size {
                    let (start, high) = (group.position(first), group.position(size));
                    return Window::wrapping(
                        start..high,
                        low..group.position(first + count - size),
                    );
                }
                (group.position(first), group.position(first + count))
            }
            Extent::Bytes { start, end } => (low.saturating_add(start), low.saturating_add(end)),
            Extent::Scratch { .. } => (low, low),
        };
        Window::straight(start..end)
    }
}

/// Collects what one member does in one step. Members are numbered modulo the group's size,
/// and a part with no bytes makes no message, at either end.
pub struct Step<'a> {
    pub(crate) group: &'a Group,
    pub(crate) frame: &'a Frame<'a>,
    pub(crate) round: &'a mut Round,
    pub(crate) me: usize,
}

impl Step<'_> {
    /// Sends `part` to another member.
    #[inline(always)]
    pub fn send(&mut self, to: usize, part: Part) {
        let to = self.group.rank(self.group.wrap(to));
        self.push(part, Frame::source, |span| Op::Send {
            to,
            tag: Tag::DATA,
            span,
        });
    }

    /// Receives `part` from another member. Messages between two members arrive in order.
    #[inline(always)]
    pub fn recv(&mut self, from: usize, part: Part) {
        let from = self.group.rank(self.group.wrap(from));
        self.push(part, Frame::place, |span| Op::Recv {
            from,
            tag: Tag::DATA,
            span,
        });
    }

    /// Takes part in a multicast of `part` from `origin` to the rest of the group. Every member
    /// calls it, with the set from [`Group::multicast`].
    #[inline(always)]
    pub fn multicast(&mut self, set: SetId, origin: usize, part: Part) {
        let origin = self.group.wrap(origin);
        if origin == self.me {
            self.push(part, Frame::source, |span| Op::Multicast { set, span });
        } else {
            let from = self.group.rank(origin);
            self.push(part, Frame::place, |span| Op::Recv {
                from,
                tag: Tag::MULTICAST,
                span,
            });
        }
    }

    /// Sends another member an empty message, which it takes with [`wait`](Self::wait).
    pub fn signal(&mut self, to: usize) {
        let (to, span) = (
            self.group.rank(self.group.wrap(to)),
            Span::new(Buffer::Scratch, 0, 0),
        );
        self.round.ops.push(Op::Send {
            to,
            tag: Tag::SIGNAL,
            span,
        });
    }

    /// Receives a [`signal`](Self::signal).
    pub fn wait(&mut self, from: usize) {
        let (from, span) = (
            self.group.rank(self.group.wrap(from)),
            Span::new(Buffer::Scratch, 0, 0),
        );
        self.round.ops.push(Op::Recv {
            from,
            tag: Tag::SIGNAL,
            span,
        });
    }

    /// Copies between two parts of one length. The copy is done before the next call's
    /// operation starts, so a member can pack blocks and send them in one step.
    pub fn copy(&mut self, from: Part, to: Part) {
        let (mut sources, mut targets) = (
            self.spans(from, Frame::source),
            self.spans(to, Frame::place),
        );
        let (mut i, mut j) = (0, 0);
        while i < 2 && j < 2 {
            let len = sources[i].len().min(targets[j].len());
            let (from, to);
            ((from, sources[i]), (to, targets[j])) =
                (sources[i].split_at(len), targets[j].split_at(len));
            if len > 0 {
                self.round.ops.push(Op::Copy { from, to });
            }
            i += usize::from(sources[i].is_empty());
            j += usize::from(targets[j].is_empty());
        }
    }

    /// Lets the next step start while the sends of the newest `sends` steps and the receives of
    /// the newest `recvs` steps, this one included, are in flight. Without it a step waits for
    /// everything, and so does a stage's last step.
    #[inline]
    pub fn leave_in_flight(&mut self, sends: usize, recvs: usize) {
        let rounds = |steps| u32::try_from(steps).unwrap_or(u32::MAX);
        self.round.gate = Gate::new(rounds(sends), rounds(recvs));
    }
}

impl<'a> Step<'a> {
    /// Simulations spend much of their time here, so parts that do not wrap take a short path.
    #[inline(always)]
    fn push(
        &mut self,
        part: Part,
        locate: impl Fn(&Frame<'a>, Range<u64>) -> Span,
        op: impl Fn(Span) -> Op,
    ) {
        let range = match part.0 {
            Extent::Blocks { first, count }
                if let first = self.group.wrap(first)
                    && count <= self.group.size() - first =>
            {
                self.group.position(first)..self.group.position(first + count)
            }
            Extent::Bytes { start, end } => {
                let low = self.group.position(0);
                low.saturating_add(start)..low.saturating_add(end)
            }
            _ => return self.push_any(part, locate, op),
        };
        if !range.is_empty() {
            let span = locate(self.frame, range);
            // Unlike `push`, this writes the fields in place and not through the stack.
            self.round.ops.extend(std::iter::once_with(|| op(span)));
        }
    }

    #[inline(never)]
    fn push_any(
        &mut self,
        part: Part,
        locate: impl Fn(&Frame<'a>, Range<u64>) -> Span,
        op: impl Fn(Span) -> Op,
    ) {
        let [head, tail] = self.spans(part, locate);
        if !head.is_empty() {
            self.round.ops.push(op(head));
        }
        if !tail.is_empty() {
            self.round.ops.push(op(tail));
        }
    }

    #[inline]
    fn spans(&self, part: Part, locate: impl Fn(&Frame<'a>, Range<u64>) -> Span) -> [Span; 2] {
        let none = Span::new(Buffer::Scratch, 0, 0);
        if let Extent::Scratch { start, end } = part.0 {
            return [self.frame.private(start..end), none];
        }
        let [head, tail] = part.window(self.group).pieces();
        let span = |piece: Range<u64>| {
            if piece.is_empty() {
                none
            } else {
                locate(self.frame, piece)
            }
        };
        [span(head), span(tail)]
    }
}
