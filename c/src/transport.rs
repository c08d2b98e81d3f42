//! The caller's own byte streams.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::BorrowedFd;

use gatherkit::exec::Communicator;
use gatherkit::transport::{self, conformance, Alarm, Need, Streams};
use gatherkit::{Layout, Node, Rank};

use crate::any::Any;
use crate::arguments::{null, one, place, table};
use crate::comm::Comm;
use crate::status::{bad, guard, Failure, Outcome, Status};

/// An ordered, reliable stream of bytes to and from every other rank.
///
/// The functions are called one at a time, from any thread. They must not block, unwind, or call
/// gatherkit. `write` and `read` return how many bytes they moved, or else a negative errno, which
/// is -EAGAIN if none can move now. A return of 0 means that the peer is gone.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Transport {
    /// The first argument of each function.
    pub context: *mut c_void,
    /// This rank.
    pub rank: u32,
    /// The number of ranks.
    pub ranks: u32,
    /// The node of every rank, the same on all. With NULL each has a node of its own.
    pub nodes: *const u32,
    /// Sends a prefix of the bytes. What it accepts must arrive with no further call.
    pub write: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            to: u32,
            bytes: *const c_void,
            len: usize,
        ) -> isize,
    >,
    /// Fills a prefix of the buffer.
    pub read: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            from: u32,
            buffer: *mut c_void,
            len: usize,
        ) -> isize,
    >,
    /// Returns a descriptor that poll() finds ready when the stream is, or -1. A rank that waits
    /// then sleeps on it. May be NULL.
    pub descriptor:
        Option<unsafe extern "C" fn(context: *mut c_void, peer: u32, for_writing: bool) -> c_int>,
    /// Ends the streams, so that the peers' reads return 0. It is the last call, and is made once,
    /// even if the transport is refused. May be NULL.
    pub close: Option<unsafe extern "C" fn(context: *mut c_void)>,
}

/// Closes the transport when it is dropped.
struct Open(Transport);

// SAFETY: the functions may be called from any thread.
unsafe impl Send for Open {}

impl Drop for Open {
    fn drop(&mut self) {
        if let Some(close) = self.0.close {
            // SAFETY: it is the last call.
            unsafe { close(self.0.context) };
        }
    }
}

pub(crate) struct Callbacks {
    open: Open,
    layout: Layout,
}

unsafe fn take_over(transport: *const Transport) -> Outcome<Streams<Callbacks>> {
    let open = Open(*one(transport, "transport")?);
    let Transport { rank, ranks, .. } = open.0;
    open.0.write.ok_or_else(|| null("write"))?;
    open.0.read.ok_or_else(|| null("read"))?;
    if rank >= ranks {
        return Err(bad(format!(
            "rank {rank} of {ranks} cannot be: ranks count from 0"
        )));
    }
    // This refuses too many ranks before their nodes are read.
    let mut layout = Layout::block(ranks as usize, 1).map_err(bad)?;
    if let Some(nodes) = table(open.0.nodes, ranks as usize, "nodes")? {
        layout = Layout::from_nodes(nodes.iter().copied().map(Node::new)).map_err(bad)?;
    }
    Ok(Streams::new(Callbacks { open, layout }))
}

fn moved(result: isize) -> io::Result<usize> {
    let code = || i32::try_from(result.unsigned_abs()).unwrap_or(i32::MAX);
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(code()))
}

impl transport::Transport for Callbacks {
    fn rank(&self) -> Rank {
        Rank::new(self.open.0.rank)
    }

    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn write(&mut self, to: Rank, bytes: &[u8]) -> io::Result<usize> {
        let write = self.open.0.write.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the transport is open, and the pointer and the length are a slice's.
        moved(unsafe {
            write(
                self.open.0.context,
                to.get(),
                bytes.as_ptr().cast(),
                bytes.len(),
            )
        })
    }

    fn read(&mut self, from: Rank, buffer: &mut [u8]) -> io::Result<usize> {
        let (read, len) = (
            self.open.0.read.ok_or(io::ErrorKind::Unsupported)?,
            buffer.len(),
        );
        // SAFETY: as for `write`.
        moved(unsafe {
            read(
                self.open.0.context,
                from.get(),
                buffer.as_mut_ptr().cast(),
                len,
            )
        })
    }

    fn watch(&mut self, peer: Rank, need: Need, alarm: &mut Alarm) -> bool {
        let Some(descriptor) = self.open.0.descriptor else {
            return false;
        };
        // SAFETY: the transport is open, and the alarm only polls the descriptor.
        unsafe {
            let file = descriptor(self.open.0.context, peer.get(), need == Need::Write);
            if file >= 0 {
                alarm.add(BorrowedFd::borrow_raw(file), need);
            }
            file >= 0
        }
    }
}

/// Makes a communicator on a copy of `transport`. It does not communicate.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_over_transport(
    transport: *const Transport,
    comm: *mut *mut Comm,
) -> Status {
    guard(|| {
        let (comm, end) = (place(comm, "comm"), take_over(transport));
        let (comm, end) = (comm?, end?);
        *comm = Comm::handle(Any::Own(Communicator::new(end).with_shared_progress()));
        Ok(())
    })
}

/// Tries a transport with messages of many sizes and every algorithm, and closes it. All ranks call
/// it together.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_transport_check(transport: *const Transport) -> Status {
    guard(|| {
        let verdict = conformance::check(take_over(transport)?);
        verdict.map_err(|fault| Failure(Status::GatherkitErrorTransport, fault.to_string()))
    })
}
