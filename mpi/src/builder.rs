//! Setting a transport up: who shares a node with whom, and their shared memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use gatherkit::transport::{Binding, Hybrid, SharedMemory};
use gatherkit::{Layout, Node, Rank};
use mpi::ffi::MPI_Comm;
use mpi::topology::Communicator;

use crate::communicator::Private;
use crate::messages::Messages;
use crate::region::Region;
use crate::transport::Route;
use crate::{MpiError, MpiTransport};

/// Builds an [`MpiTransport`]. Made by [`MpiTransport::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct MpiTransportBuilder {
    shared_memory: bool,
    single_copy: bool,
    trusting: bool,
    part: u32,
}

/// What each rank tells the others: its host, its part, a random key, whether it wants
/// shared memory, and where it is bound.
type Introduction = [u64; 5];

impl MpiTransportBuilder {
    pub(crate) fn new() -> Self {
        Self {
            shared_memory: true,
            single_copy: true,
            trusting: false,
            part: 0,
        }
    }

    /// With `false`, MPI messages carry everything, inside a node too. All ranks must agree.
    pub fn shared_memory(mut self, used: bool) -> Self {
        self.shared_memory = used;
        self
    }

    /// With `false`, this rank never copies straight from or to another process's memory.
    pub fn single_copy(mut self, used: bool) -> Self {
        self.single_copy = used;
        self
    }

    /// Posts every receive at once, as MPI's own collectives do. It serves the preload library, and
    /// is not part of the stable interface.
    ///
    /// # Safety
    ///
    /// No message is longer than its receive.
    #[doc(hidden)]
    pub unsafe fn trusting_lengths(mut self) -> Self {
        self.trusting = true;
        self
    }

    /// Splits hosts into several nodes: two ranks are on one node only if they have the same
    /// host and the same part. Use it to treat each socket as a node, or to try a hierarchical
    /// algorithm on one machine.
    pub fn part(mut self, part: u32) -> Self {
        self.part = part;
        self
    }

    /// Makes this rank's end. Every rank of `communicator` must call it.
    pub fn build(self, communicator: &impl Communicator) -> Result<MpiTransport, MpiError> {
        // SAFETY: the reference keeps the communicator alive.
        unsafe { self.build_raw(communicator.as_raw()) }
    }

    /// Like [`build`](Self::build), for a handle that came from C or Fortran.
    ///
    /// # Safety
    ///
    /// MPI is running, and `communicator` is a live communicator.
    pub unsafe fn build_raw(self, communicator: MPI_Comm) -> Result<MpiTransport, MpiError> {
        // SAFETY: the caller's promise.
        let comm = unsafe { Private::beside(communicator) }?;
        let rank = Rank::new(comm.rank() as u32);
        let host = comm.host()?.exchange(u64::from(rank.get()))?[0];
        let key = RandomState::new().hash_one(std::process::id());
        let (part, shares) = (self.part.into(), self.shared_memory.into());
        let everyone: Vec<Introduction> =
            comm.exchange([host, part, key, shares, Binding::current().to_bits()])?;
        let key_of = |rank: Rank| everyone[rank.index()][2];
        if let Some(rank) = everyone.iter().position(|other| other[3] != everyone[0][3]) {
            let option = "shared_memory";
            return Err(MpiError::Disagreement { rank, option });
        }

        let layout = layout(&everyone)?;
        let neighbours = layout.ranks_on(layout.node_index(rank));
        let region = if self.shared_memory && layout.nodes().len() < layout.ranks() {
            let (leader, len) = (neighbours[0], SharedMemory::region_len(neighbours.len()));
            Region::share(&comm, key_of(leader), rank == leader, len)?
        } else {
            None
        };

        let raw = comm.raw();
        let key = key_of(Rank::new(0));
        // SAFETY: the promise to `trusting_lengths`.
        let messages = unsafe { Messages::new(comm, layout.clone(), key, self.trusting) }?;
        let route = match &region {
            None => Route::Messages(messages),
            Some(region) => {
                // SAFETY: the region is new, has this length, and is dropped after the route.
                let mut node = unsafe { SharedMemory::attach(region.start(), &layout, rank) };
                if !self.single_copy {
                    node = node.with_single_copy_from(None);
                }
                Route::Hybrid(Hybrid::new(node, messages))
            }
        };
        Ok(MpiTransport { route, region, raw })
    }
}

/// Numbers the nodes in the order of their first ranks, and divides them as the ranks are bound.
fn layout(everyone: &[Introduction]) -> Result<Layout, MpiError> {
    let mut nodes = HashMap::new();
    let node_of = |&[host, part, ..]: &Introduction| {
        let next = Node::new(nodes.len() as u32);
        *nodes.entry((host, part)).or_insert(next)
    };
    let nodes = Layout::from_nodes(everyone.iter().map(node_of))?;
    let binding_of = |rank: Rank| Binding::from_bits(everyone[rank.index()][4]);
    Ok(Binding::divide(nodes, binding_of))
}
