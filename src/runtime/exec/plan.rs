//! Persistent plans, and their runs in flight.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::task::{Context, Poll, Waker};

use bytemuck::Pod;

use super::Error;
use super::engine::Slot;
use super::others;
use super::pace::Lull;
use super::program::Buffers;
use super::session::Shared;
use crate::Problem;
use crate::transport::RawTransport;

/// A collective on elements of type `E`, built once and run many times with no allocation.
///
/// It keeps no data and no buffer between runs. Made by
/// [`Communicator::plan`](super::Communicator::plan).
///
/// ```
/// use gatherkit::exec::{Call, Communicator, Error};
///
/// Communicator::on_threads(2, |comm| {
///     let mut plan = comm.plan(&Call::allgather(1).algorithm("ring"))?;
///     let mut all = [0; 2];
///     for step in 0..100 {
///         plan.run(&[step + comm.rank().get()], &mut all)?;
///         assert_eq!(all, [step, step + 1]);
///     }
///     Ok::<(), Error>(())
/// })?;
/// # Ok::<(), Error>(())
/// ```
pub struct Plan<E, T: RawTransport> {
    shared: Shared<T>,
    slot: Slot,
    problem: Problem,
    finished: Arc<AtomicBool>,
    element: PhantomData<fn(E) -> E>,
}

impl<E: Pod, T: RawTransport> Plan<E, T> {
    pub(super) fn new(shared: Shared<T>, slot: Slot) -> Self {
        others::prepare();
        Self {
            problem: shared.with(|session| session.schedule(slot).problem().clone()),
            finished: Arc::default(),
            shared,
            slot,
            element: PhantomData,
        }
    }

    /// What it gathers, in bytes.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The algorithm that it runs, with every parameter.
    pub fn ran(&self) -> String {
        self.shared
            .with(|session| session.schedule(self.slot).ran())
    }

    /// Runs it and waits for the end. Other runs in flight move on meanwhile.
    ///
    /// `input` is this rank's block; in place it is ignored where there is an output. `output`
    /// reaches at least to the end of the last block; in a gather it is ignored but on the root.
    #[inline]
    pub fn run(&mut self, input: &[E], output: &mut [E]) -> Result<(), Error> {
        let buffers = Buffers::new(input, output);
        // SAFETY: the slices are borrowed throughout.
        self.shared
            .with(|session| unsafe { session.run(self.slot, &buffers) })
    }

    /// Starts a run on buffers like those of [`run`](Self::run). The request owns them until the
    /// end, so that forgetting it is harmless. After an error they are dropped.
    ///
    /// A plan has one run at a time. If the last one's request was dropped early, this first waits
    /// for that run to end.
    pub fn start(&mut self, input: Vec<E>, mut output: Vec<E>) -> Result<Request<E, T>, Error>
    where
        E: Send,
    {
        let buffers = Buffers::new(&input, &mut output);
        // SAFETY: the request keeps the vectors untouched until the run is finished or has failed.
        // Dropped earlier, it gives them to the engine; forgotten, it leaks them.
        unsafe { self.launch(&buffers, (input, output)) }
    }

    /// Like [`start`](Self::start), on buffers that the caller keeps. The request ends with two
    /// empty vectors.
    ///
    /// # Safety
    ///
    /// Until the request has reported its end or an error, both buffers stay where they are,
    /// nothing writes `input`, and nothing uses `output`. Dropping the request is not its end.
    pub unsafe fn start_borrowed(
        &mut self,
        input: &[E],
        output: &mut [E],
    ) -> Result<Request<E, T>, Error>
    where
        E: Send,
    {
        // SAFETY: the caller's promise.
        unsafe { self.launch(&Buffers::new(input, output), Default::default()) }
    }

    /// # Safety
    ///
    /// The buffers are lent for the length of the run.
    #[inline]
    unsafe fn launch(
        &mut self,
        buffers: &Buffers,
        owned: (Vec<E>, Vec<E>),
    ) -> Result<Request<E, T>, Error>
    where
        E: Send,
    {
        self.shared.with(|session| {
            session.claim_channel(self.slot)?;
            self.finished.store(false, Relaxed);
            let finished = &mut session.flight(self.slot).finished;
            finished.get_or_insert_with(|| Arc::clone(&self.finished));
            // SAFETY: the caller's promise.
            unsafe { session.start(self.slot, buffers, 0) }?;
            session.flight(self.slot).requested = true;
            if !session.is_finished(self.slot) {
                session.leave_running();
            }
            Ok::<(), Error>(())
        })?;
        Ok(Request {
            shared: self.shared.clone(),
            slot: self.slot,
            finished: Arc::clone(&self.finished),
            lull: Lull::default(),
            buffers: Some(owned),
        })
    }
}

impl<E, T: RawTransport> Drop for Plan<E, T> {
    fn drop(&mut self) {
        self.shared.with(|session| session.release(self.slot));
    }
}

impl<E, T: RawTransport> fmt::Debug for Plan<E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("problem", &self.problem)
            .finish_non_exhaustive()
    }
}

/// A run in flight. It ends with the input and the output that it was given.
///
/// It moves whenever anything is tested, awaited or waited for: see the
/// [manual](crate::exec#progress). As a [`Future`] it sleeps until there is work, on any executor.
/// If it is dropped, the run goes on in the same way and its result is thrown away.
///
/// ```
/// use gatherkit::exec::{Call, Communicator, Error};
///
/// Communicator::on_threads(2, |comm| {
///     let mut plan = comm.plan(&Call::allgather(1))?;
///     let mut request = plan.start(vec![comm.rank().get()], vec![0; 2])?;
///     while !request.test()? {
///         // Other work goes here.
///     }
///     let (_input, output) = request.wait()?;
///     assert_eq!(output, [0, 1]);
///     Ok::<(), Error>(())
/// })?;
/// # Ok::<(), Error>(())
/// ```
#[must_use = "a run moves only while its communicator is driven"]
pub struct Request<E: Pod + Send, T: RawTransport> {
    shared: Shared<T>,
    slot: Slot,
    finished: Arc<AtomicBool>,
    lull: Lull,
    /// Absent once the result has been collected.
    buffers: Option<(Vec<E>, Vec<E>)>,
}

impl<E: Pod + Send, T: RawTransport> Request<E, T> {
    /// Does whatever can be done without waiting. Returns whether the run is finished, so that
    /// [`wait`](Self::wait) would return at once. It never blocks, not even on another thread.
    ///
    /// # Panics
    ///
    /// This and `wait` panic on a request that has already given its result as a future.
    pub fn test(&mut self) -> Result<bool, Error> {
        self.poll_for(None)
    }

    /// Unless it returns true, a `waker` is woken later.
    fn poll_for(&mut self, waker: Option<&Waker>) -> Result<bool, Error> {
        assert!(self.buffers.is_some(), "{COLLECTED}");
        if self.finished.load(Acquire) {
            return Ok(true);
        }
        let outcome = self.shared.try_with(|session| {
            let finished = session.test(self.slot, &mut self.lull)?;
            match waker {
                Some(waker) if !finished => {
                    session.snooze(self.slot, &self.lull, waker).map(|()| false)
                }
                _ => Ok(finished),
            }
        });
        outcome.unwrap_or_else(|| {
            // The thread that has the lock moves this run too.
            waker.inspect(|waker| waker.wake_by_ref());
            Ok(false)
        })
    }

    /// Waits for the end, and returns the input and the output.
    pub fn wait(mut self) -> Result<(Vec<E>, Vec<E>), Error> {
        assert!(self.buffers.is_some(), "{COLLECTED}");
        self.shared.with(|session| session.finish(self.slot))?;
        Ok(self.collect().expect(COLLECTED))
    }

    /// Lets go of the slot. The buffers come back unless the run still uses them.
    fn collect(&mut self) -> Option<(Vec<E>, Vec<E>)> {
        let mut buffers = Some(self.buffers.take()?);
        self.shared.with(|session| {
            let flight = session.flight(self.slot);
            flight.requested = false;
            if flight.running {
                flight.orphan = Some(Box::new(buffers.take()));
            }
            session.tidy(self.slot);
        });
        buffers
    }
}

const COLLECTED: &str = "the request has already given its result";

impl<E: Pod + Send, T: RawTransport> Unpin for Request<E, T> {}

impl<E: Pod + Send, T: RawTransport> Future for Request<E, T> {
    type Output = Result<(Vec<E>, Vec<E>), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.poll_for(Some(context.waker()))? {
            true => Poll::Ready(Ok(self.collect().expect(COLLECTED))),
            false => Poll::Pending,
        }
    }
}

impl<E: Pod + Send, T: RawTransport> Drop for Request<E, T> {
    fn drop(&mut self) {
        self.collect();
    }
}

impl<E: Pod + Send, T: RawTransport> fmt::Debug for Request<E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}
