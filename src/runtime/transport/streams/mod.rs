//! Messages that are matched by their tags, on top of byte streams.

mod frame;
mod transport;

use std::time::Duration;

pub use transport::Transport;

use self::frame::{HEADER, moved};
use super::alarm::{Alarm, Need};
use super::queues::{Queues, key};
use super::raw::{Drivers, RawTransport, Ticket, TransportError};
use crate::schedule::Status;
use crate::{Capabilities, Costs, Layout, Rank};

/// Carries messages over a [`Transport`]'s byte streams.
///
/// A stream is read only while a receive waits on it, so a sender that runs ahead is held back by
/// the stream itself. A message that stands before the awaited one is set aside, in buffers that
/// are kept for reuse. After a failure the transport is dropped, which tells the peers.
#[derive(Debug)]
pub struct Streams<T> {
    transport: Option<T>,
    rank: Rank,
    layout: Layout,
    costs: Option<Costs>,
    drivers: Drivers,
    links: Box<[Link]>,
    /// By peer.
    sends: Queues<Message<*const [u8]>>,
    /// These two by peer and tag.
    receives: Queues<Message<*mut [u8]>>,
    early: Queues<Early>,
    spare: Vec<Vec<u8>>,
    /// The peers that `receives` or an unfinished read wait on.
    reading: Vec<Rank>,
    /// The peers of `sends`.
    writing: Vec<Rank>,
    stirred: Option<Ticket>,
}

// SAFETY: the buffers behind the pointers are promised to the transport, not to a thread.
unsafe impl<T: Send> Send for Streams<T> {}

#[derive(Clone, Copy, Debug)]
struct Message<P> {
    ticket: Ticket,
    peer: Rank,
    tag: u32,
    data: P,
}

#[derive(Debug)]
struct Early {
    peer: Rank,
    tag: u32,
    bytes: Vec<u8>,
}

/// How far the frames to and from one peer have come.
#[derive(Debug, Default)]
struct Link {
    written: usize,
    header: [u8; HEADER],
    read: usize,
    body: Option<Body>,
    /// Receives that are not complete.
    awaited: usize,
}

#[derive(Debug)]
enum Body {
    Awaited(Message<*mut [u8]>),
    Early { early: Early, len: u64 },
}

impl<T: Transport> Streams<T> {
    /// Takes over a transport.
    ///
    /// # Panics
    ///
    /// If its rank is not in its layout.
    pub fn new(transport: T) -> Self {
        let (rank, layout) = (transport.rank(), transport.layout());
        assert!(
            rank.index() < layout.ranks(),
            "rank {rank} is not in the layout"
        );
        Self {
            costs: transport.costs(),
            transport: Some(transport),
            rank,
            links: (0..layout.ranks()).map(|_| Link::default()).collect(),
            layout,
            drivers: Drivers::Owner,
            sends: Queues::default(),
            receives: Queues::default(),
            early: Queues::default(),
            spare: Vec::new(),
            reading: Vec::new(),
            writing: Vec::new(),
            stirred: None,
        }
    }

    #[cfg(target_os = "linux")]
    pub(super) fn for_any_thread(transport: T) -> Self
    where
        T: Send + 'static,
    {
        let drivers = Drivers::Process;
        Self {
            drivers,
            ..Self::new(transport)
        }
    }

    /// Writes more of a peer's oldest message. Returns whether all of it is out.
    fn write(
        &mut self,
        send: Message<*const [u8]>,
        busy: &mut bool,
    ) -> Result<bool, TransportError> {
        let transport = self
            .transport
            .as_mut()
            .ok_or_else(TransportError::aborted)?;
        let link = &mut self.links[send.peer.index()];
        // SAFETY: the send is pending, so its buffer is readable.
        let data = unsafe { &*send.data };
        frame::write(
            transport,
            send.peer,
            (send.tag, data),
            &mut link.written,
            busy,
        )
    }

    /// Reads more of a peer's next frame. Returns whether the stream may have more to give.
    fn read(&mut self, peer: Rank, complete: &mut Vec<Ticket>) -> Result<bool, TransportError> {
        let transport = self
            .transport
            .as_mut()
            .ok_or_else(TransportError::aborted)?;
        let link = &mut self.links[peer.index()];
        let rest = match &mut link.body {
            None => &mut link.header[link.read..],
            // SAFETY: the receive is pending, so its buffer is ours to write.
            Some(Body::Awaited(receive)) => unsafe { &mut (&mut *receive.data)[link.read..] },
            Some(Body::Early { early, len }) => {
                // Growing as the bytes arrive keeps a corrupt length from taking all memory.
                let room = (*len).min(link.read as u64 + (1 << 20));
                early.bytes.resize(room as usize, 0);
                &mut early.bytes[link.read..]
            }
        };
        if !rest.is_empty() {
            let Some(count) = moved(peer, rest.len(), transport.read(peer, rest))? else {
                return Ok(false);
            };
            link.read += count;
        }
        let len = match &link.body {
            None => HEADER as u64,
            Some(Body::Awaited(receive)) => receive.data.len() as u64,
            Some(Body::Early { len, .. }) => *len,
        };
        if link.read as u64 == len {
            link.read = 0;
            self.next_section(peer, complete)?;
        }
        Ok(true)
    }

    /// Acts on a header or a body that has been read to its end.
    fn next_section(
        &mut self,
        peer: Rank,
        complete: &mut Vec<Ticket>,
    ) -> Result<(), TransportError> {
        let link = &mut self.links[peer.index()];
        let ticket = match link.body.take() {
            None => {
                let (tag, len) = frame::parse(link.header);
                let body = match self.receives.take(key(peer.get(), tag)) {
                    Some(receive) if receive.data.len() as u64 == len => Body::Awaited(receive),
                    Some(receive) => {
                        return Err(TransportError::wrong_length(peer, receive.data.len(), len));
                    }
                    None => {
                        let bytes = self.spare.pop().unwrap_or_default();
                        let early = Early { peer, tag, bytes };
                        Body::Early { early, len }
                    }
                };
                self.links[peer.index()].body = Some(body);
                return Ok(());
            }
            Some(Body::Awaited(receive)) => receive.ticket,
            Some(Body::Early { early, .. }) => {
                // Its receive may have been posted while it was being read.
                let key = key(peer.get(), early.tag);
                let Some(receive) = self.receives.take(key) else {
                    self.early.push(key, early);
                    return Ok(());
                };
                self.deliver(early, receive.data)?;
                receive.ticket
            }
        };
        self.links[peer.index()].awaited -= 1;
        complete.push(ticket);
        Ok(())
    }

    fn deliver(&mut self, early: Early, data: *mut [u8]) -> Result<(), TransportError> {
        let Early { peer, bytes, .. } = early;
        if bytes.len() != data.len() {
            return Err(TransportError::wrong_length(
                peer,
                data.len(),
                bytes.len() as u64,
            ));
        }
        // SAFETY: `data` is the buffer of a receive that is not complete yet.
        unsafe { &mut *data }.copy_from_slice(&bytes);
        self.spare.push(bytes);
        Ok(())
    }
}

// SAFETY: buffers are lent to the safe transport only for the length of a call, and only while
// their message is in a queue. A ticket is reported as its message leaves; `abort` empties all.
unsafe impl<T: Transport> RawTransport for Streams<T> {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn capabilities(&self) -> Capabilities {
        (self.costs.into_iter()).fold(Capabilities::default(), Capabilities::with_costs)
    }

    fn max_tag(&self) -> u32 {
        u32::MAX
    }

    fn is_slow_to_poll(&self) -> bool {
        true
    }

    fn drivers(&self) -> Drivers {
        self.drivers
    }

    unsafe fn send(
        &mut self,
        ticket: Ticket,
        peer: Rank,
        tag: u32,
        data: *const [u8],
    ) -> Result<Status, TransportError> {
        let send = Message {
            ticket,
            peer,
            tag,
            data,
        };
        let key = key(peer.get(), 0);
        if self.sends.first(key).is_none() {
            if self.write(send, &mut false)? {
                return Ok(Status::Done);
            }
            self.writing.push(peer);
        }
        self.sends.push(key, send);
        Ok(Status::Pending)
    }

    unsafe fn recv(
        &mut self,
        ticket: Ticket,
        peer: Rank,
        tag: u32,
        data: *mut [u8],
    ) -> Result<Status, TransportError> {
        self.transport
            .as_ref()
            .ok_or_else(TransportError::aborted)?;
        let key = key(peer.get(), tag);
        if let Some(early) = self.early.take(key) {
            return self.deliver(early, data).map(|()| Status::Done);
        }
        let link = &mut self.links[peer.index()];
        if link.awaited == 0 {
            self.reading.push(peer);
        }
        link.awaited += 1;
        let receive = Message {
            ticket,
            peer,
            tag,
            data,
        };
        self.receives.push(key, receive);
        Ok(Status::Pending)
    }

    fn progress(&mut self, complete: &mut Vec<Ticket>) -> Result<bool, TransportError> {
        let mut busy = false;
        for index in (0..self.writing.len()).rev() {
            let (key, mut wrote) = (key(self.writing[index].get(), 0), false);
            while let Some(&mut send) = self.sends.first(key)
                && self.write(send, &mut wrote)?
            {
                self.sends.take(key);
                complete.push(send.ticket);
            }
            busy |= wrote;
            match self.sends.first(key) {
                Some(send) if wrote => self.stirred = Some(send.ticket),
                Some(_) => {}
                None => drop(self.writing.swap_remove(index)),
            }
        }
        for index in 0..self.reading.len() {
            let peer = self.reading[index];
            while self.links[peer.index()].awaited > 0 && self.read(peer, complete)? {
                busy = true;
                if let Some(Body::Awaited(receive)) = &self.links[peer.index()].body {
                    self.stirred = Some(receive.ticket);
                }
            }
        }
        self.reading
            .retain(|peer| self.links[peer.index()].awaited > 0);
        Ok(busy)
    }

    fn take_stirred(&mut self) -> Option<Ticket> {
        self.stirred.take()
    }

    fn idle(&mut self, patience: Duration) -> Result<bool, TransportError> {
        Ok(self
            .transport
            .as_mut()
            .is_some_and(|transport| transport.wait(patience)))
    }

    fn watch(&mut self, alarm: &mut Alarm) -> Result<bool, TransportError> {
        let transport = self
            .transport
            .as_mut()
            .ok_or_else(TransportError::aborted)?;
        let mut watch =
            |peers: &[Rank], need| peers.iter().all(|&peer| transport.watch(peer, need, alarm));
        Ok(watch(&self.reading, Need::Read) && watch(&self.writing, Need::Write))
    }

    fn reserve(&mut self, messages: usize) {
        let peers = messages.min(self.links.len());
        self.sends.reserve(messages, peers);
        self.receives.reserve(messages, messages);
        self.reading.reserve(peers);
        self.writing.reserve(peers);
    }

    fn abort(&mut self) {
        (self.sends, self.receives, self.early) = Default::default();
        self.reading.clear();
        self.writing.clear();
        self.links.fill_with(Link::default);
        self.transport = None;
    }
}
