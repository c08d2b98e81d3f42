//! Plans and calls that the ranks agree on before any receive is posted.

use super::Error;
use super::agree::{Claim, agree};
use super::call::Call;
use super::confirm::{NO_STAMP, confirm};
use super::engine::Slot;
use super::planner::{CALL, Planner};
use super::program::Buffers;
use super::session::Session;
use crate::transport::RawTransport;

/// Builds a program together with the other ranks, on a channel of its own.
pub(super) fn plan<T: RawTransport>(
    session: &mut Session<T>,
    planner: &mut Planner,
    call: &Call,
    element: usize,
) -> Result<Slot, Error> {
    let program = planner.program(session.transport(), call, element);
    if planner.checks() {
        let schedule = program.as_ref().ok().map(|program| &program.schedule);
        let terms = planner.terms("a new plan", session.transport(), call, element, schedule);
        let ready = program.as_ref().map_err(Error::clone);
        let ready = ready.map(|program| Claim::new(terms.hash(), program.digest()));
        confirm(session, planner, NO_STAMP)?;
        agree(session, &planner.team, ready, |_| terms)?;
    }
    let (program, channel) = (program?, planner.next_channel());
    Ok(session.insert(program, channel))
}

/// An allgather with checks, even if the planner has none.
pub(super) fn allgather<T: RawTransport, E: bytemuck::Pod>(
    session: &mut Session<T>,
    planner: &mut Planner,
    input: &[E],
    output: &mut [E],
) -> Result<(), Error> {
    let (checks, buffers) = (planner.checks(), Buffers::new(input, output));
    planner.set_checks(session, true);
    let call = Call::allgather(input.len());
    // SAFETY: the slices are borrowed throughout, and outlive this guard.
    let outcome = session
        .guarded(|session| unsafe { run(session, planner, &call, size_of::<E>(), &buffers) });
    planner.set_checks(session, checks);
    outcome
}

/// Runs a call once.
///
/// # Safety
///
/// As for [`Session::run`].
#[inline(always)]
pub(super) unsafe fn run<T: RawTransport>(
    session: &mut Session<T>,
    planner: &mut Planner,
    call: &Call,
    element: usize,
    buffers: &Buffers,
) -> Result<(), Error> {
    let mut slot = match planner.fetch(session, call, element) {
        Ok(slot) => slot,
        Err(error) => return refuse(session, planner, (call, element), error, buffers),
    };
    // A cached call is checked too: another rank may have changed its mind, and would wait in an
    // agreement that this one skipped.
    if planner.checks() {
        let fits = session.flight(slot).program.fits(buffers);
        let stamp = if fits {
            planner.newest().stamp
        } else {
            NO_STAMP
        };
        let is_confirmed = match planner.shuttle.expects(stamp) {
            // SAFETY: the caller's promise, and the stamp is this call's alone.
            true if unsafe { planner.shuttle.ride(session, buffers) }? => return Ok(()),
            true => false,
            false => confirm(session, planner, stamp)?,
        };
        if !is_confirmed {
            slot = agree_anew(session, planner, (call, element), Ok(slot), buffers)?;
        }
        planner.observe_newest();
    }
    // SAFETY: the caller's promise.
    unsafe { session.run(slot, buffers) }
}

/// Fails, and with checks has the other ranks fail too.
#[cold]
fn refuse<T: RawTransport>(
    session: &mut Session<T>,
    planner: &mut Planner,
    call: (&Call, usize),
    error: Error,
    buffers: &Buffers,
) -> Result<(), Error> {
    if !planner.checks() {
        return Err(error);
    }
    confirm(session, planner, NO_STAMP)?;
    agree_anew(session, planner, call, Err(error), buffers).map(drop)
}

#[cold]
fn agree_anew<T: RawTransport>(
    session: &mut Session<T>,
    planner: &mut Planner,
    (call, element): (&Call, usize),
    found: Result<Slot, Error>,
    buffers: &Buffers,
) -> Result<Slot, Error> {
    let slot = found.as_ref().ok().copied();
    let ready = found.and_then(|slot| session.flight(slot).program.check(buffers));
    let ready = ready.map(|()| Claim::new(planner.newest().hash, planner.newest().digest));
    agree(session, &planner.team, ready, |engine| {
        let schedule = slot.map(|slot| engine.schedule(slot));
        planner.terms(CALL, engine.transport(), call, element, schedule)
    })?;
    Ok(planner.stamp_newest())
}
