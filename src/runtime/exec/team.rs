//! The ranks of one communicator, among those of its transport.
//!
//! The lower half of the transport's tags is the first communicator's. A rank gives each of its
//! sub-groups a block of the upper half, and a message has a tag of its sender's block. So ranks
//! need not find a block that is free on all of them.

use std::ops::Range;

use crate::schedule::Tag;
use crate::transport::RawTransport;
use crate::{Layout, ProblemError, Rank};

#[derive(Debug)]
pub(super) struct Team {
    /// In the team's own numbering.
    pub(super) rank: Rank,
    pub(super) layout: Layout,
    /// How many teams this rank had before it.
    pub(super) seat: usize,
    /// Those that this rank sends with.
    pub(super) tags: Range<u32>,
    /// Each member's rank on the transport. Empty for the first team.
    members: Box<[Rank]>,
    /// For each rank of the transport, how far its tags lie from this rank's. Empty likewise.
    pub(super) shifts: Box<[u32]>,
}

/// The tags of the team at `seat`, if there are any left.
pub(super) fn tags(max_tag: u32, seat: usize) -> Option<Range<u32>> {
    let half: u32 = 1 << ((u64::from(max_tag) + 1).ilog2() - 1);
    let Some(index) = seat.checked_sub(1) else {
        return Some(0..half);
    };
    // About as many teams as plans in each.
    let block: u32 = 1 << ((half.ilog2() + 3) / 2);
    let start = (index < (half / block - 1) as usize).then(|| half + index as u32 * block)?;
    Some(start..start + block)
}

impl Team {
    pub(super) fn whole(transport: &impl RawTransport) -> Self {
        Self {
            rank: transport.rank(),
            layout: transport.layout().clone(),
            seat: 0,
            tags: tags(transport.max_tag(), 0).unwrap_or_default(),
            members: Box::default(),
            shifts: Box::default(),
        }
    }

    /// `members` are ranks of this team, with their first tags. This rank is one of them.
    pub(super) fn part(
        &self,
        members: &[(Rank, u32)],
        (seat, tags): (usize, Range<u32>),
    ) -> Result<Self, ProblemError> {
        let everyone = self.layout.ranks().max(self.shifts.len());
        let mut shifts = vec![0; everyone].into_boxed_slice();
        for &(rank, first) in members {
            shifts[self.on_transport(rank).index()] = first.wrapping_sub(tags.start);
        }
        let ranks = || members.iter().map(|&(rank, _)| rank);
        Ok(Self {
            rank: Rank::new(ranks().take_while(|&rank| rank != self.rank).count() as u32),
            layout: self.layout.subset(ranks())?,
            seat,
            tags,
            members: ranks().map(|rank| self.on_transport(rank)).collect(),
            shifts,
        })
    }

    /// The engine's number for one of the team's channels.
    pub(super) fn channel(&self, channel: u32) -> u32 {
        self.tags.start / u32::from(Tag::LIMIT) + channel
    }

    #[inline]
    pub(super) fn ranks(&self) -> usize {
        self.layout.ranks()
    }

    #[inline]
    pub(super) fn on_transport(&self, rank: Rank) -> Rank {
        self.members.get(rank.index()).copied().unwrap_or(rank)
    }

    /// The transport's rank of the member `offset` places after this one.
    #[inline]
    pub(super) fn after(&self, offset: usize) -> Rank {
        let (index, ranks) = (self.rank.index() + offset, self.ranks());
        self.on_transport(Rank::new(
            if index < ranks { index } else { index - ranks } as u32
        ))
    }
}

/// The tag with which `from` sends what this rank would send with `tag`.
#[inline]
pub(super) fn senders_tag(shifts: &[u32], from: Rank, tag: u32) -> u32 {
    shifts
        .get(from.index())
        .map_or(tag, |&shift| tag.wrapping_add(shift))
}
