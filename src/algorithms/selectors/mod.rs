//! Selectors that make the default choices of MPI libraries and NCCL.
//!
//! A problem with unequal counts takes the choice of an MPI library's `v` collective.

mod mpich;
mod nccl;
mod openmpi;

use crate::{Collective, Registry};

pub(super) fn register(registry: Registry) -> Registry {
    Collective::ALL
        .iter()
        .fold(registry, |registry, &collective| {
            registry
                .with_selector(openmpi::OpenMpi(collective))
                .with_selector(mpich::Mpich(collective))
                .with_selector(nccl::Nccl(collective))
        })
}
