//! Calls that are made of gathers: sub-groups, broadcast, and blocks of unknown lengths.

use std::sync::Arc;

use bytemuck::Pod;

use super::agree::{Claim, agree};
use super::confirm::{NO_STAMP, confirm};
use super::terms::Terms;
use super::{Call, Communicator, Error, checked};
use crate::Rank;
use crate::transport::RawTransport;

/// In place of a hash of its terms, as for a barrier.
const SPLIT: u64 = 2;

impl<T: RawTransport> Communicator<T> {
    /// Divides the ranks by `colour`, and returns a communicator for this rank's part. There the
    /// ranks are in the order of their `key`, and then of their ranks here.
    ///
    /// It starts with this one's registry and checks. Both use one transport, so they have one
    /// timeout, a failure breaks both, and it names ranks as the transport does.
    ///
    /// ```
    /// use gatherkit::exec::{Communicator, Error};
    ///
    /// Communicator::on_threads(4, |comm| {
    ///     let me = comm.rank().get();
    ///     let (row, mut both) = (comm.split(me / 2, 0)?, [0; 2]);
    ///     row.allgather(&[me], &mut both)?;
    ///     assert_eq!(both, [me & 2, me | 1]);
    ///     Ok::<(), Error>(())
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn split(&self, colour: u32, key: u32) -> Result<Self, Error> {
        let team = self.in_turn(|session, planner| {
            let place = session.add_seat();
            let first_tag = place.as_ref().map_or(0, |(_, tags)| tags.start);
            let mut all = vec![[0; 3]; self.ranks()];
            // Wrong tags would pair any two messages, so this is checked whatever the setting.
            let ready = place.as_ref().map(|_| Claim::new(SPLIT, 0));
            confirm(session, planner, NO_STAMP)?;
            agree(
                session,
                &self.team,
                ready.ok_or(Error::TooManyGroups),
                |_| Terms::new("a split"),
            )?;
            checked::allgather(session, planner, &[[colour, key, first_tag]], &mut all)?;
            let ranks = (0..)
                .map(Rank::new)
                .zip(&all)
                .filter(|(_, it)| it[0] == colour);
            let mut members = Vec::from_iter(ranks.map(|(rank, it)| (rank, it[2])));
            members.sort_by_key(|&(rank, _)| all[rank.index()][1]);
            let team = Arc::new(
                self.team
                    .part(&members, place.ok_or(Error::TooManyGroups)?)?,
            );
            session.seat(planner.for_team(Arc::clone(&team)));
            Ok(team)
        })?;
        let (shared, registry) = (self.shared.clone(), self.registry.clone());
        Ok(Self {
            shared,
            team,
            registry: std::panic::AssertUnwindSafe(registry),
        })
    }

    /// Takes this rank's turn in a call or a new plan that it cannot join, so that the others get
    /// [`Error::Refused`] with the reason and do not wait. Without checks they are not told.
    /// Returns this rank's own error.
    pub fn withdraw(&self, reason: impl Into<String>) -> Error {
        let reason = reason.into();
        let error = Error::Withdrawn { reason };
        let told = match self.in_turn(|_, planner| Ok(planner.checks())) {
            // With no terms it differs from no call, and so only its reason is told.
            Ok(true) => self.agree(Terms(String::new()), Err(error.clone())),
            other => other.map(drop),
        };
        told.err().unwrap_or(error)
    }

    /// Copies `buffer` from `root` to every other rank, down a binomial tree between the nodes. It
    /// has one length on all.
    pub fn broadcast<E: Pod>(&self, buffer: &mut [E], root: impl Into<Rank>) -> Result<(), Error> {
        let root = root.into();
        if root.index() >= self.ranks() {
            // This fails on all ranks, and says why.
            return self.gather::<E>(&[], &mut [], root);
        }
        let mut counts = vec![0; self.ranks()];
        counts[root.index()] = buffer.len();
        let call = Call::allgatherv(&counts).algorithm("hierarchical");
        self.run(&call.in_place(true), &[], buffer)
    }

    /// Like [`allgather`](Self::allgather), for blocks whose lengths only their owners know.
    /// Returns every rank's.
    ///
    /// ```
    /// use gatherkit::exec::{Communicator, Error};
    ///
    /// Communicator::on_threads(2, |comm| {
    ///     let word = ["a", "longer"][comm.rank().index()];
    ///     assert_eq!(comm.allgather_any(word.as_bytes())?, [&b"a"[..], b"longer"]);
    ///     Ok::<(), Error>(())
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn allgather_any<E: Pod>(&self, input: &[E]) -> Result<Vec<Vec<E>>, Error> {
        self.any_lengths(input, None)
    }

    /// Like [`allgather_any`](Self::allgather_any), but ranks other than `root` get no blocks.
    pub fn gather_any<E: Pod>(
        &self,
        input: &[E],
        root: impl Into<Rank>,
    ) -> Result<Vec<Vec<E>>, Error> {
        self.any_lengths(input, Some(root.into()))
    }

    fn any_lengths<E: Pod>(&self, input: &[E], root: Option<Rank>) -> Result<Vec<Vec<E>>, Error> {
        let mut lengths = vec![0; self.ranks()];
        let mut first = Call::allgather(1);
        first.shape.tells_lengths = true;
        self.run(&first, &[input.len() as u64], &mut lengths)?;
        let counts = Vec::from_iter(lengths.into_iter().map(|length| length as usize));
        let call = root.map_or(Call::allgatherv(&counts), |root| {
            Call::gatherv(&counts, root)
        });
        let kept = if root.is_none_or(|root| root == self.rank()) {
            &counts[..]
        } else {
            &[]
        };
        let total = kept.iter().copied().fold(0, usize::saturating_add);
        let Ok(mut output) = bytemuck::try_zeroed_vec(total) else {
            // The short buffer tells the other ranks.
            let _ = self.run(&call, input, &mut []);
            let bytes = total.saturating_mul(size_of::<E>()) as u64;
            return Err(Error::OutOfMemory { bytes });
        };
        self.run(&call, input, &mut output)?;
        let mut rest = &output[..];
        let next = |&count| rest.split_off(..count).unwrap_or_default().to_vec();
        Ok(kept.iter().map(next).collect())
    }
}
