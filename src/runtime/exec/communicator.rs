//! A rank's handle on its group.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;

use super::agree::{Claim, agree};
use super::confirm::{BARRIER, NO_STAMP, confirm};
use super::control::{Purpose, Transfer, UNCHECKED};
use super::planner::{self, Planner};
use super::program::Buffers;
use super::session::{Session, Shared};
use super::team::Team;
use super::terms::Terms;
use super::{Call, Error, Plan, checked};
use crate::schedule::{Op, Span};
use crate::transport::RawTransport;
use crate::{Layout, Problem, Rank, Registry, Schedule};

/// One rank's end of a group that gathers together.
///
/// All ranks make the same calls in the same order. Elements are any plain data ([`Pod`]). An
/// output holds the blocks in rank order; it may be longer, and the rest is left untouched.
///
/// Threads may share a communicator, and run different plans at once. Its other calls take turns,
/// and must still come in the same order on all ranks.
pub struct Communicator<T: RawTransport> {
    pub(super) shared: Shared<T>,
    pub(super) team: Arc<Team>,
    /// The planner has it too, but is away during a collective call. No call changes it.
    pub(super) registry: AssertUnwindSafe<Registry>,
}

impl<T: RawTransport> Communicator<T> {
    /// Takes over one end of a transport. It does not communicate.
    pub fn new(transport: T) -> Self {
        let team = Arc::new(Team::whole(&transport));
        let shared = Shared::new(transport, Arc::clone(&team));
        Self {
            shared,
            team,
            registry: AssertUnwindSafe(Registry::builtin()),
        }
    }

    /// Uses these algorithms and this tuning instead of the built-in ones.
    #[must_use]
    pub fn with_registry(mut self, registry: Registry) -> Self {
        *self.registry = registry.clone();
        self.set(|session, planner| planner.set_registry(session, registry))
    }

    /// Fails a run, or a step of an agreement, that has been waited for this long with nothing
    /// moving. The caller's own work does not count. By default there is no limit.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.shared.with(|session| session.set_timeout(timeout));
        self
    }

    /// Says whether the ranks check that they agree, which by default they do for each new plan
    /// and each one-line call, in ⌈log2 p⌉ small messages or along with small blocks. All ranks must choose alike. Without
    /// checks a disagreement can hang or give wrong data, as in MPI. Memory stays safe.
    #[must_use]
    pub fn with_checks(self, checks: bool) -> Self {
        self.set(|session, planner| planner.set_checks(session, checks))
    }

    /// Lets a thread that waits on another communicator move this one's runs. The built-in
    /// transports allow that anyway; of yours only the bounds can tell.
    #[must_use]
    pub fn with_shared_progress(self) -> Self
    where
        T: Send + 'static,
    {
        self.shared.set_free();
        self
    }

    /// Starts a thread that moves the [requests](super::Request) in flight, so that they overlap
    /// with computing. It sleeps while there are none, and ends with the last handle.
    pub fn with_background_progress(self) -> Result<Self, Error>
    where
        T: Send + 'static,
    {
        let started = self.shared.set_free().drive_in_the_background();
        started.map_err(|error| Error::Spawn(error.into()))?;
        Ok(self)
    }

    fn set(self, change: impl FnOnce(&mut Session<T>, &mut Planner)) -> Self {
        // It fails only on a communicator that a panic has broken, which needs no settings.
        let _ = self.in_turn(|session, planner| {
            change(session, planner);
            Ok(())
        });
        self
    }

    #[inline(always)]
    pub(super) fn in_turn<R>(
        &self,
        work: impl FnOnce(&mut Session<T>, &mut Planner) -> Result<R, Error>,
    ) -> Result<R, Error> {
        self.shared.with(
            #[inline(always)]
            |session| session.in_turn(self.team.seat, work),
        )
    }

    /// This rank.
    pub fn rank(&self) -> Rank {
        self.team.rank
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.team.layout.ranks()
    }

    /// The node of every rank.
    pub fn layout(&self) -> &Layout {
        &self.team.layout
    }

    /// Gathers every rank's `input`, all of one length, into `output` on `root`. Elsewhere
    /// `output` is ignored.
    pub fn gather<E: Pod>(
        &self,
        input: &[E],
        output: &mut [E],
        root: impl Into<Rank>,
    ) -> Result<(), Error> {
        self.run(&Call::gather(input.len(), root), input, output)
    }

    /// Like [`gather`](Self::gather), where rank `r` has `counts[r]` elements.
    pub fn gatherv<E: Pod>(
        &self,
        input: &[E],
        output: &mut [E],
        counts: &[usize],
        root: impl Into<Rank>,
    ) -> Result<(), Error> {
        self.run(&Call::gatherv(counts, root), input, output)
    }

    /// Gathers every rank's `input`, all of one length, into `output` on every rank.
    #[inline]
    pub fn allgather<E: Pod>(&self, input: &[E], output: &mut [E]) -> Result<(), Error> {
        self.run(&Call::allgather(input.len()), input, output)
    }

    /// Like [`allgather`](Self::allgather), where rank `r` has `counts[r]` elements.
    pub fn allgatherv<E: Pod>(
        &self,
        input: &[E],
        output: &mut [E],
        counts: &[usize],
    ) -> Result<(), Error> {
        self.run(&Call::allgatherv(counts), input, output)
    }

    /// A gather whose root has one `buffer` of equal blocks, with its own in place. On the other
    /// ranks `buffer` is their block.
    pub fn gather_in_place<E: Pod>(
        &self,
        buffer: &mut [E],
        root: impl Into<Rank>,
    ) -> Result<(), Error> {
        let root = root.into();
        let blocks = if root == self.team.rank {
            self.ranks()
        } else {
            1
        };
        let call = Call::gather(buffer.len().div_ceil(blocks), root);
        self.run_in_place(call, buffer, root == self.team.rank)
    }

    /// Like [`gather_in_place`](Self::gather_in_place), where rank `r` has `counts[r]` elements.
    pub fn gatherv_in_place<E: Pod>(
        &self,
        buffer: &mut [E],
        counts: &[usize],
        root: impl Into<Rank>,
    ) -> Result<(), Error> {
        let root = root.into();
        self.run_in_place(Call::gatherv(counts, root), buffer, root == self.team.rank)
    }

    /// An allgather on one `buffer` of equal blocks, with this rank's in place. The blocks fill it
    /// exactly, since its length gives theirs.
    pub fn allgather_in_place<E: Pod>(&self, buffer: &mut [E]) -> Result<(), Error> {
        self.run_in_place(
            Call::allgather(buffer.len().div_ceil(self.ranks())),
            buffer,
            true,
        )
    }

    /// Like [`allgather_in_place`](Self::allgather_in_place), where rank `r` has `counts[r]`
    /// elements.
    pub fn allgatherv_in_place<E: Pod>(
        &self,
        buffer: &mut [E],
        counts: &[usize],
    ) -> Result<(), Error> {
        self.run_in_place(Call::allgatherv(counts), buffer, true)
    }

    fn run_in_place<E: Pod>(
        &self,
        call: Call,
        buffer: &mut [E],
        is_output: bool,
    ) -> Result<(), Error> {
        let (input, output): (&[E], &mut [E]) = if is_output {
            (&[], buffer)
        } else {
            (buffer, &mut [])
        };
        self.run(&call.in_place(true), input, output)
    }

    /// Runs any call once, on buffers like those of [`Plan::run`]. The plans of the last 32
    /// different calls are kept, so a call that comes again allocates nothing.
    #[inline]
    pub fn run<E: Pod>(&self, call: &Call, input: &[E], output: &mut [E]) -> Result<(), Error> {
        let buffers = Buffers::new(input, output);
        // SAFETY: the slices are borrowed throughout.
        self.in_turn(|session, planner| unsafe {
            checked::run(session, planner, call, size_of::<E>(), &buffers)
        })
    }

    /// Builds a plan together with the other ranks. If any of them asks for something else, or
    /// cannot build its part, all get an error.
    ///
    /// Runs of different plans can be in flight together, and can be started in any order.
    pub fn plan<E: Pod>(&self, call: &Call) -> Result<Plan<E, T>, Error> {
        let slot =
            self.in_turn(|session, planner| checked::plan(session, planner, call, size_of::<E>()))?;
        Ok(Plan::new(self.shared.clone(), slot))
    }

    /// Builds a plan alone, with no check that the other ranks agree. Each rank may build and drop
    /// such plans whenever it likes, but all must run them one at a time and in the same order.
    /// A disagreement does what it does [without checks](Self::with_checks).
    pub fn plan_local<E: Pod>(&self, call: &Call) -> Result<Plan<E, T>, Error> {
        let (registry, team) = (&*self.registry, &self.team);
        let slot = self.shared.with(|session| {
            let program =
                planner::program(registry, team, session.transport(), call, size_of::<E>());
            program.map(|program| session.insert(program, team.channel(UNCHECKED)))
        })?;
        Ok(Plan::new(self.shared.clone(), slot))
    }

    /// Waits until every rank has called it.
    pub fn barrier(&self) -> Result<(), Error> {
        self.in_turn(
            |session, planner| match confirm(session, planner, BARRIER)? {
                true => Ok(()),
                false => agree(session, &self.team, Ok(Claim::new(BARRIER, 0)), |_| {
                    Terms::new("a barrier")
                }),
            },
        )
    }

    /// Shows the schedule that [`run`](Self::run) would use for a call on bytes, once it is
    /// checked and cached. It serves the preload library, and is not part of the stable interface.
    #[doc(hidden)]
    pub fn inspect<R>(&self, call: &Call, look: impl FnOnce(&Schedule) -> R) -> Result<R, Error> {
        self.in_turn(|session, planner| {
            let slot = planner.fetch(session, call, 1)?;
            Ok(look(session.schedule(slot)))
        })
    }

    /// Does sends, receives and copies as one round, on the bytes that `locate` gives for each
    /// span, and leaves out those with none. It is hidden as [`inspect`](Self::inspect) is.
    ///
    /// # Safety
    ///
    /// The bytes are valid, and those written are writable and overlap no others. A copy's have
    /// one length. Every peer is another rank, as the transport numbers them.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn exchange(
        &self,
        ops: &[Op],
        locate: impl Fn(Span) -> *mut [u8],
    ) -> Result<(), Error> {
        let bytes = |span| Some(locate(span)).filter(|bytes| !bytes.is_empty());
        let transfers = ops.iter().map(|op| match *op {
            Op::Send { to, span, .. } => Some(Transfer::Send(to, bytes(span)?)),
            Op::Recv { from, span, .. } => Some(Transfer::Receive(from, bytes(span)?)),
            Op::Copy { from, to } => Some(Transfer::Copy(bytes(from)?, locate(to).cast())),
            _ => panic!("an exchange cannot do a {op}"),
        });
        // SAFETY: the caller's promise.
        self.in_turn(|session, _| unsafe {
            session.exchange(&self.team, Purpose::Exchange, transfers)
        })
    }

    /// Succeeds on all ranks if all are `ready` and have the same terms, and else fails on all.
    pub(crate) fn agree(&self, terms: Terms, ready: Result<(), Error>) -> Result<(), Error> {
        let ready = ready.map(|()| Claim::new(terms.hash(), 0));
        self.in_turn(|session, planner| {
            confirm(session, planner, NO_STAMP)?;
            agree(session, &self.team, ready, |_| terms)
        })
    }

    /// The problem of a call on bytes.
    pub(crate) fn problem(&self, call: &Call) -> Result<Problem, Error> {
        let capabilities = self
            .shared
            .with(|session| session.transport().capabilities());
        Ok(call.problem(1, &self.team.layout, capabilities)?)
    }

    pub(crate) fn registry(&self) -> Result<Registry, Error> {
        Ok(self.registry.0.clone())
    }
}

impl<T: RawTransport> Drop for Communicator<T> {
    fn drop(&mut self) {
        self.shared.with(|session| session.unseat(self.team.seat));
    }
}

impl<T: RawTransport> fmt::Debug for Communicator<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.team.rank)
            .field("ranks", &self.ranks())
            .finish_non_exhaustive()
    }
}
