//! A communicator's view of the one transport. It only renumbers ranks and tags, so it costs little.

use std::cell::Cell;
use std::ffi::c_int;
use std::time::Duration;
use std::{io, thread};

use gatherkit::schedule::Status;
use gatherkit::transport::{RawTransport, SharedMemory, Ticket, TransportError};
use gatherkit::{Capabilities, Layout, Node, Rank};
use gatherkit_mpi::MpiTransport;
use rustc_hash::FxHashMap;

use crate::datatype::Loopback;
use crate::error::Unserved;
use crate::world::{GATHER_TAG, Hub, TAGS, World};

/// A peer may be waiting for one of the program's own messages, which moves only while we call
/// MPI. But calling it delays a small block. So a wait first polls only our messages, this often.
const PATIENCE: u32 = 48;
/// Once that was not enough, waits call MPI from their start, for this many messages.
const WARY_FOR: u32 = 256;

#[inline(always)]
fn node_of(hub: &mut Hub) -> Option<&mut SharedMemory> {
    // SAFETY: this file only calls its methods.
    unsafe { hub.transport.node() }
}

/// A rank of a view, as the world knows it.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub(crate) rank: Rank,
    /// What it [claimed](World::claim_tags). A message has a tag of its sender's, so that ranks
    /// need not find tags that are free on all of them.
    pub(crate) tags: u32,
}

/// Copies of one view take turns: none has messages in flight while another is used.
#[derive(Clone)]
pub(crate) struct View {
    world: &'static World,
    members: Vec<Member>,
    rank: Rank,
    own: Member,
    layout: Layout,
    capabilities: Capabilities,
    set: Vec<Rank>,
    /// The polls since anything moved, and what is left of [`WARY_FOR`].
    fruitless: Cell<u32>,
    wary: Cell<u32>,
}

impl View {
    pub(crate) fn new(world: &'static World, members: Vec<Member>) -> Result<Self, Unserved> {
        let mut nodes = FxHashMap::default();
        let (me, capabilities, layout) = world.with(|Hub { transport, .. }| {
            let layout = Layout::from_nodes(members.iter().map(|member| {
                let next = Node::new(nodes.len() as u32);
                *nodes
                    .entry(transport.layout().node_of(member.rank))
                    .or_insert(next)
            }));
            let all = transport.layout();
            let parts = |level| {
                members
                    .iter()
                    .map(move |it| all.part_of(level, it.rank) as u32)
            };
            let with_levels = |layout: Layout| {
                (0..all.levels()).try_fold(layout, |layout, level| layout.with_level(parts(level)))
            };
            let layout = layout.and_then(with_levels);
            (transport.rank(), transport.capabilities(), layout)
        });
        let rank = members.iter().position(|member| member.rank == me);
        let rank = rank.ok_or(Unserved::INTERNAL)?;
        Ok(Self {
            world,
            rank: Rank::new(rank as u32),
            own: members[rank],
            members,
            layout: layout.map_err(Unserved::other)?,
            capabilities,
            set: Vec::new(),
            fruitless: Cell::new(0),
            wary: Cell::new(0),
        })
    }

    pub(crate) fn loopback(&self) -> Loopback {
        Loopback {
            comm: self.world.private,
            rank: self.own.rank.get() as c_int,
            tag: self.own.tags as c_int,
        }
    }

    /// The world's rank of a member, and the tag that it sends a gather's blocks with.
    #[inline]
    pub(crate) fn lane(&self, rank: usize) -> (Rank, u32) {
        let Member { rank, tags } = self.members[rank];
        (rank, tags + GATHER_TAG)
    }

    #[inline]
    pub(crate) fn drive_mpi(&self) {
        self.world.with(Hub::drive_mpi);
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.world.crowded
    }

    pub(crate) fn shares_memory(&self) -> bool {
        self.layout.nodes().len() == 1
            && (self.members.len() == 1 || self.world.with(|hub| node_of(hub).is_some()))
    }

    /// Leaves a gather's block in shared memory, if there is room.
    #[inline]
    pub(crate) fn try_send(&self, to: usize, data: &[u8]) -> bool {
        let (to, tag) = (self.members[to].rank, self.own.tags + GATHER_TAG);
        let send = |hub: &mut Hub| Some(node_of(hub)?.try_send(to, tag, data));
        self.world.with(send) == Some(true)
    }

    /// Takes a gather's block, if it has this length and is the next thing in shared memory.
    #[inline]
    pub(crate) fn try_recv(&self, from: usize, data: &mut [u8]) -> bool {
        let (from, tag) = self.lane(from);
        let receive = |hub: &mut Hub| Some(node_of(hub)?.try_recv(from, tag, data));
        self.world.with(receive) == Some(true)
    }

    /// Looks in shared memory for the next message of one of these [lanes](Self::lane). If it finds
    /// none, `is_sure` says whether none can be hidden behind one that is half written.
    #[inline]
    pub(crate) fn peek(
        &self,
        lanes: &[(Rank, u32)],
        complete: &mut Vec<Ticket>,
        is_sure: Option<&mut bool>,
    ) -> Result<Option<(usize, usize)>, TransportError> {
        self.with(|hub| {
            // SAFETY: only its methods are called.
            let node = unsafe { hub.transport.node() }.ok_or_else(TransportError::aborted)?;
            let complete = if self.world.lock.is_some() {
                &mut hub.complete
            } else {
                complete
            };
            let found = node.peek(lanes, complete)?;
            if let Some(is_sure) = is_sure {
                *is_sure = node.is_drained();
            }
            Ok(found)
        })
    }

    /// Counts a poll, and returns whether waits should call MPI by now.
    #[inline]
    pub(crate) fn is_wary_after(&self, moved: bool) -> bool {
        self.fruitless.set(if moved {
            0
        } else {
            self.fruitless.get().saturating_add(1)
        });
        if self.fruitless.get() > PATIENCE {
            self.wary.set(WARY_FOR);
        }
        !moved && self.wary.get() > 0
    }

    #[inline(always)]
    fn with<R>(
        &self,
        work: impl FnOnce(&mut Hub) -> Result<R, TransportError>,
    ) -> Result<R, TransportError> {
        let result = self.world.with(
            #[inline(always)]
            |hub| match hub.aborted {
                false => work(hub),
                true => Err(TransportError::aborted()),
            },
        );
        result.map_err(|error| self.renumber(error))
    }

    #[cold]
    fn renumber(&self, error: TransportError) -> TransportError {
        let peer = (self.members.iter()).position(|member| Some(member.rank) == error.peer());
        TransportError::new(
            peer.map(|peer| Rank::new(peer as u32)),
            io::Error::other(error),
        )
    }

    #[inline(always)]
    fn start(
        &self,
        ticket: Ticket,
        tag: u32,
        start: impl FnOnce(&mut MpiTransport, Ticket) -> Result<Status, TransportError>,
    ) -> Result<Status, TransportError> {
        assert!(tag < TAGS);
        self.wary.set(self.wary.get().saturating_sub(1));
        let threads = self.world.lock.is_some();
        self.with(
            #[inline(always)]
            |hub| {
                hub.issued += 1;
                let status = start(
                    &mut hub.transport,
                    if threads { hub.issued } else { ticket },
                )?;
                if status == Status::Done {
                    self.fruitless.set(0);
                } else if threads {
                    hub.owners.insert(hub.issued, (self.own.tags, ticket));
                }
                Ok(status)
            },
        )
    }
}

// SAFETY: every message goes to a transport that keeps the contract, and its ticket comes back to
// this view alone. Without threads, a view's messages are complete before another's start.
unsafe impl RawTransport for View {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    #[inline(always)]
    unsafe fn send(
        &mut self,
        ticket: Ticket,
        to: Rank,
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        let (to, tags) = (self.members[to.index()].rank, self.own.tags);
        // SAFETY: the caller's promise.
        self.start(ticket, tag, |transport, ticket| unsafe {
            transport.send(ticket, to, tags + tag, data)
        })
    }

    #[inline(always)]
    unsafe fn recv(
        &mut self,
        ticket: Ticket,
        from: Rank,
        tag: u32,
        data: *mut [u8],
    ) -> Result<Status, TransportError> {
        let Member { rank, tags } = self.members[from.index()];
        // SAFETY: the caller's promise.
        self.start(ticket, tag, |transport, ticket| unsafe {
            transport.recv(ticket, rank, tags + tag, data)
        })
    }

    unsafe fn multicast(
        &mut self,
        ticket: Ticket,
        set: &[Rank],
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        self.set.clear();
        (self.set).extend(set.iter().map(|rank| self.members[rank.index()].rank));
        // SAFETY: the caller's promise.
        self.start(ticket, tag, |transport, ticket| unsafe {
            transport.multicast(ticket, &self.set, self.own.tags + tag, data)
        })
    }

    #[inline]
    fn linger(&mut self, from: Rank, len: usize, spins: u32) {
        let from = self.members[from.index()].rank;
        if self.wary.get() == 0 {
            (self.world).with(|hub| hub.transport.linger(from, len, spins.min(PATIENCE)));
            self.fruitless.set(PATIENCE);
        }
    }

    #[inline]
    fn progress(&mut self, complete: &mut Vec<Ticket>) -> Result<bool, TransportError> {
        let moved = self.with(|hub| {
            if self.world.lock.is_none() {
                return hub.transport.progress(complete);
            }
            let (before, moved) = (complete.len(), hub.transport.progress(&mut hub.complete)?);
            let ours = |ticket: &mut Ticket| hub.owners[ticket].0 == self.own.tags;
            complete.extend(hub.complete.extract_if(.., ours));
            for ticket in &mut complete[before..] {
                *ticket = hub.owners.remove(ticket).expect("it was just seen").1;
            }
            Ok(moved || complete.len() > before)
        })?;
        if self.is_wary_after(moved) {
            self.drive_mpi();
        }
        Ok(moved)
    }

    /// Like the MPI libraries it never sleeps, since the program's messages would not wake it.
    /// It yields only to other ranks: a time slice given to another program is lost.
    fn idle(&mut self, _patience: Duration) -> Result<bool, TransportError> {
        self.with(|hub| hub.transport.idle(Duration::ZERO))?;
        if self.world.crowded {
            thread::yield_now();
        }
        Ok(true)
    }

    fn reserve(&mut self, messages: usize) {
        self.world.with(|hub| hub.transport.reserve(messages));
    }

    fn abort(&mut self) {
        self.world.with(|hub| {
            hub.aborted = true;
            hub.transport.abort();
        });
    }
}
