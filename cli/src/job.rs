//! This process as one rank of an MPI job.

use anyhow::{Context, Result, ensure};
use gatherkit::exec::Communicator;
use gatherkit_mpi::mpi::collective::{CommunicatorCollectives, SystemOperation};
use gatherkit_mpi::mpi::environment::Universe;
use gatherkit_mpi::mpi::topology::{Communicator as _, SimpleCommunicator};
use gatherkit_mpi::mpi::{self, Threading};
use gatherkit_mpi::{MpiTransport, MpiTransportBuilder};

use crate::{exit, launcher};

/// MPI, started. Only [`finish`](Self::finish) ends it, because that waits for every rank: a rank
/// that fails alone just exits, and the launcher stops the others.
pub(crate) struct Job(std::mem::ManuallyDrop<Universe>);

impl Job {
    /// Starts MPI together with the other ranks, or fails if one of them had to [`decline`].
    pub(crate) fn start() -> Result<Self> {
        Self::roll_call(true)
    }

    fn roll_call(ready: bool) -> Result<Self> {
        // Other threads may run, but only this one calls MPI.
        let started = mpi::initialize_with_threading(Threading::Funneled);
        let (universe, _) = started.context("MPI was started already")?;
        let (world, mut first) = (universe.world(), 0);
        let own = if ready { i32::MAX } else { world.rank() };
        world.all_reduce_into(&own, &mut first, SystemOperation::min());
        ensure!(
            first == i32::MAX,
            "rank {first} could not start: see its message"
        );
        Ok(Self(std::mem::ManuallyDrop::new(universe)))
    }

    pub(crate) fn world(&self) -> SimpleCommunicator {
        self.0.world()
    }

    pub(crate) fn rank(&self) -> usize {
        self.world().rank() as usize
    }

    pub(crate) fn connect(
        &self,
        builder: MpiTransportBuilder,
    ) -> Result<Communicator<MpiTransport>> {
        let transport = builder.build(&self.world()).map_err(exit::failed)?;
        Ok(Communicator::new(transport))
    }

    pub(crate) fn finish(self) {
        drop(std::mem::ManuallyDrop::into_inner(self.0));
    }
}

/// Tells the other ranks that this one failed before it started MPI. MPICH's launcher would leave
/// them waiting for it.
pub(crate) fn decline() {
    let uses_mpi =
        |command: String| ["bench", "compare", "synthesize", "tune"].contains(&command.as_str());
    let command = std::env::args_os()
        .nth(1)
        .and_then(|word| word.into_string().ok());
    if launcher::started_several()
        && command.is_some_and(uses_mpi)
        && !mpi::environment::is_initialized()
    {
        let _ = Job::roll_call(false);
    }
}

/// `own`, if every rank has a value. Otherwise the first rank that has an error keeps it, to
/// report it once, and the others get `None`.
pub(crate) fn unanimous<T>(comm: &Communicator<MpiTransport>, own: Result<T>) -> Result<Option<T>> {
    let mut failed = vec![0; comm.ranks()];
    (comm.allgather(&[u8::from(own.is_err())], &mut failed)).map_err(exit::failed)?;
    match failed.iter().position(|&failed| failed != 0) {
        Some(first) if first != comm.rank().index() => Ok(None),
        _ => own.map(Some),
    }
}
