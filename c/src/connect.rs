//! Communicators on the built-in transports.

use std::ffi::c_char;
use std::ptr;

use gatherkit::exec::Communicator;
use gatherkit::transport::{tcp, threads};

use crate::any::Any;
use crate::arguments::{duration, many_mut, place, text};
use crate::comm::Comm;
use crate::status::{guard, Outcome, Status};

/// Fills `comms` with a communicator for each of `ranks` threads, from 1 to 1,024, in rank order.
/// The caller starts the threads.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_for_threads(ranks: u32, comms: *mut *mut Comm) -> Status {
    guard(|| {
        // A number that is refused says nothing of the array's length.
        let ends = threads(ranks as usize)?;
        for (place, end) in many_mut(comms, ends.len(), "comms")?.iter_mut().zip(ends) {
            *place = Comm::handle(Any::Threads(Communicator::new(end)));
        }
        Ok(())
    })
}

/// How a process finds its job. Zeros are the defaults.
#[repr(C)]
pub struct Meeting {
    /// The "host:port" where rank 0 listens. With NULL, the address, the rank, the number of ranks
    /// and the token come from the variables of gatherkit, torchrun, mpirun or srun.
    pub address: *const c_char,
    /// This rank.
    pub rank: u32,
    /// The number of ranks.
    pub ranks: u32,
    /// A secret of up to 255 bytes that all ranks have. With none, the address must be on the
    /// loopback interface. Neither it nor any other traffic is encrypted.
    pub token: *const c_char,
    /// The seconds to wait for the other ranks; by default 60.
    pub timeout: f64,
    /// Ranks of one host form one node only if they have the same part.
    pub part: u32,
    /// Whether TCP carries everything, inside a node too. All ranks must agree.
    pub no_shared_memory: bool,
}

impl Meeting {
    const DEFAULT: Self = Self {
        address: ptr::null(),
        rank: 0,
        ranks: 0,
        token: ptr::null(),
        timeout: 0.0,
        part: 0,
        no_shared_memory: false,
    };

    unsafe fn read(&self) -> Outcome<tcp::Meeting> {
        let mut meeting = match text(self.address, "address")? {
            Some(address) => tcp::Meeting::new(address, self.rank as usize, self.ranks as usize),
            None => tcp::Meeting::from_env()?,
        };
        if let Some(token) = text(self.token, "token")? {
            meeting = meeting.token(token);
        }
        if self.timeout != 0.0 {
            meeting = meeting.timeout(duration(self.timeout)?);
        }
        Ok(meeting
            .part(self.part)
            .shared_memory(!self.no_shared_memory))
    }
}

/// Waits for all ranks of a job of processes, which then use TCP between hosts and shared memory
/// inside each. `meeting` may be NULL for the defaults.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_comm_over_tcp(
    meeting: *const Meeting,
    comm: *mut *mut Comm,
) -> Status {
    guard(|| {
        let comm = place(comm, "comm")?;
        let end = meeting
            .as_ref()
            .unwrap_or(&Meeting::DEFAULT)
            .read()?
            .join()?;
        *comm = Comm::handle(Any::Tcp(Communicator::new(end)));
        Ok(())
    })
}
