//! The quick check that all ranks repeat a call that they once agreed on together.
//!
//! A full [agreement](super::agree) gives its call a stamp. Later the ranks only compare stamps:
//! in a [carrier](super::carrier) with the call's data, or else in ⌈log2 p⌉ steps of dissemination.

use super::Error;
use super::control::{Purpose, Transfer};
use super::planner::Planner;
use super::session::Session;
use super::team::Team;
use crate::transport::RawTransport;

/// The stamp of a rank that needs a full agreement, and that of a barrier. Calls have the rest.
pub(super) const NO_STAMP: u64 = 0;
pub(super) const BARRIER: u64 = 1;

/// Finds out whether all ranks have this stamp, and it is one. It is the first thing that every
/// checked call does, unless that [rides](super::carrier::Shuttle::ride).
pub(super) fn confirm<T: RawTransport>(
    session: &mut Session<T>,
    planner: &mut Planner,
    stamp: u64,
) -> Result<bool, Error> {
    let is_common = match planner.shuttle.run_empty(session, stamp)? {
        Some(is_common) => is_common,
        None => spread(session, &planner.team, stamp)? == stamp,
    };
    Ok(is_common && stamp != NO_STAMP)
}

/// The stamp that all ranks have, or none.
fn spread<T: RawTransport>(
    session: &mut Session<T>,
    team: &Team,
    mut stamp: u64,
) -> Result<u64, Error> {
    let ranks = team.ranks();
    for step in (0..).take_while(|step| 1 << step < ranks) {
        let (ours, mut theirs) = (stamp.to_le_bytes(), [0; 8]);
        let transfers = [
            Transfer::Send(team.after(1 << step), &ours),
            Transfer::Receive(team.after(ranks - (1 << step)), &mut theirs),
        ];
        // SAFETY: both are borrowed throughout.
        unsafe { session.exchange(team, Purpose::Confirmation(step), transfers.map(Some)) }?;
        if theirs != ours {
            stamp = NO_STAMP;
        }
    }
    Ok(stamp)
}
