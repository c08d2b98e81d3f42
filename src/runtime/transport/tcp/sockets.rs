//! Streams to the other ranks, each made when it is first needed.
//!
//! A connection carries bytes one way, from the rank that made it. So two ranks never have to
//! settle whose connection counts, a sender needs no answer, and closing one loses nothing.

use std::fmt;
use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use super::porter::{Hello, Porter, VERSION};
use crate::transport::alarm::{Alarm, Need};
use crate::transport::streams::Transport;
use crate::{Costs, Layout, Rank};

/// After waiting this long for a peer's connection, a rank makes one itself, to see if it lives.
const WONDER: Duration = Duration::from_millis(100);
/// How long the connection of a peer that has left may still be on its way.
const GRACE: Duration = Duration::from_millis(300);
/// A host that has not answered for 5 + 5 × 2 seconds is gone.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(5))
    .with_interval(Duration::from_secs(2))
    .with_retries(5);
/// A small message and its header then take one system call.
const READ_AHEAD: usize = 2048;

/// One rank's TCP connections: the network of a [`Tcp`](super::Tcp).
pub struct Sockets {
    hello: Hello,
    layout: Layout,
    costs: Option<Costs>,
    porter: Porter,
    peers: Box<[Peer]>,
}

struct Peer {
    address: SocketAddr,
    /// With how much of the hello has gone.
    outbound: Option<(TcpStream, usize)>,
    inbound: Option<BufReader<TcpStream>>,
    /// Since when its connection has been waited for, and since when it is known to have left.
    awaited: Option<Instant>,
    left: Option<Instant>,
}

impl Peer {
    /// The stream to it, once that is ready for messages.
    fn outbound(&mut self, hello: &Hello) -> io::Result<&TcpStream> {
        let (stream, greeted) = match &mut self.outbound {
            Some(outbound) => outbound,
            none => none.insert((dial(self.address)?, 0)),
        };
        while *greeted < size_of::<Hello>() {
            *greeted += stream.write(&bytemuck::bytes_of(hello)[*greeted..])?;
        }
        Ok(stream)
    }

    /// Whether a peer that has not connected never will.
    fn has_left(&mut self, hello: &Hello) -> io::Result<bool> {
        let now = Instant::now();
        if self.left.is_none() && now - *self.awaited.get_or_insert(now) > WONDER {
            // Nothing ever comes this way but the end.
            match self
                .outbound(hello)
                .and_then(|stream| stream.peek(&mut [0]))
            {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    return Err(error);
                }
                _ => self.left = Some(now),
            }
        }
        Ok(self.left.is_some_and(|then| now - then > GRACE))
    }
}

fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = Socket::new(
        Domain::for_address(address),
        Type::STREAM.nonblocking(),
        None,
    )?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket.into()),
    }
}

impl Sockets {
    /// `hello` has this rank and the job's key.
    pub(super) fn new(
        hello: Hello,
        layout: Layout,
        costs: Option<Costs>,
        porter: Porter,
        addresses: &[SocketAddr],
    ) -> Self {
        let peer = |&address: &SocketAddr| Peer {
            address,
            outbound: None,
            inbound: None,
            awaited: None,
            left: None,
        };
        let peers = addresses.iter().map(peer).collect();
        Self {
            hello,
            layout,
            costs,
            porter,
            peers,
        }
    }

    fn admit(&mut self) -> io::Result<()> {
        self.porter.poll(|hello, stream| {
            if hello.version == VERSION
                && hello.has_token(&self.hello.token)
                && let Some(peer @ Peer { inbound: None, .. }) =
                    self.peers.get_mut(hello.rank as usize)
            {
                // If this fails the connection has ended, and a read will say so.
                let _ = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE);
                peer.inbound = Some(BufReader::with_capacity(READ_AHEAD, stream));
            }
        })
    }
}

impl Transport for Sockets {
    fn rank(&self) -> Rank {
        Rank::new(self.hello.rank)
    }

    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn costs(&self) -> Option<Costs> {
        self.costs
    }

    fn write_both(&mut self, to: Rank, first: &[u8], second: &[u8]) -> io::Result<usize> {
        let stream = self.peers[to.index()].outbound(&self.hello)?;
        // Unlike a plain write, the standard library's vectored one may raise SIGPIPE.
        let both = [first, second].map(IoSlice::new);
        SockRef::from(stream).send_vectored_with_flags(&both, libc::MSG_NOSIGNAL)
    }

    fn write(&mut self, to: Rank, bytes: &[u8]) -> io::Result<usize> {
        self.peers[to.index()].outbound(&self.hello)?.write(bytes)
    }

    fn read(&mut self, from: Rank, buffer: &mut [u8]) -> io::Result<usize> {
        if self.peers[from.index()].inbound.is_none() {
            self.admit()?;
        }
        let peer = &mut self.peers[from.index()];
        if let Some(inbound) = &mut peer.inbound {
            return inbound.read(buffer);
        }
        match peer.has_left(&self.hello)? {
            true => Ok(0),
            false => Err(ErrorKind::WouldBlock.into()),
        }
    }

    fn watch(&mut self, peer: Rank, need: Need, alarm: &mut Alarm) -> bool {
        let peer = &self.peers[peer.index()];
        match (need, &peer.inbound, &peer.outbound) {
            (Need::Read, Some(inbound), _) => alarm.add(inbound.get_ref(), need),
            // A sleep is short enough to find in time that it has left.
            (Need::Read, None, _) => self.porter.watch(alarm),
            (Need::Write, _, Some((outbound, _))) => alarm.add(outbound, need),
            (Need::Write, _, None) => return false,
        }
        true
    }
}

impl fmt::Debug for Sockets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let open = |peer: &Peer| {
            usize::from(peer.outbound.is_some()) + usize::from(peer.inbound.is_some())
        };
        f.debug_struct("Sockets")
            .field("rank", &self.hello.rank)
            .field("address", &self.peers[self.hello.rank as usize].address)
            .field("connections", &self.peers.iter().map(open).sum::<usize>())
            .finish_non_exhaustive()
    }
}
