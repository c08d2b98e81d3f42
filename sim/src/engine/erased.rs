//! Any workload behind one type. An engine is compiled anew for each type of workload, which
//! takes long, and only a plain run of a schedule needs the last tenth of speed.

use gatherkit::{Layout, Rank};

use super::workload::{Host, Workload};

/// A workload with its ranks' places.
trait Ranks {
    fn layout(&self) -> &Layout;
    fn has_wildcards(&self) -> bool;
    fn estimate(&self, weigh: &dyn Fn(Rank, Rank, u64) -> u64) -> u64;
    fn is_open(&self, rank: usize) -> bool;
    fn is_fenced(&self, rank: usize) -> bool;
    fn waits_for_one(&self, rank: usize) -> bool;
    fn is_finished(&self, rank: usize) -> bool;
    fn step(&mut self, rank: usize, host: &mut dyn Host);
    fn complete(&mut self, rank: usize, token: u32) -> bool;
    fn size_mismatch(&mut self, send_token: u32, recv_token: u32);
    fn unreceived(&mut self, send_token: u32);
}

impl<W: Workload> Ranks for (&mut W, Vec<W::Place>) {
    fn layout(&self) -> &Layout {
        self.0.layout()
    }
    fn has_wildcards(&self) -> bool {
        self.0.has_wildcards()
    }
    fn estimate(&self, weigh: &dyn Fn(Rank, Rank, u64) -> u64) -> u64 {
        self.0.estimate(weigh)
    }
    fn is_open(&self, rank: usize) -> bool {
        self.0.is_open(&self.1[rank])
    }
    fn is_fenced(&self, rank: usize) -> bool {
        self.0.is_fenced(&self.1[rank])
    }
    fn waits_for_one(&self, rank: usize) -> bool {
        self.0.waits_for_one(&self.1[rank])
    }
    fn is_finished(&self, rank: usize) -> bool {
        self.0.is_finished(&self.1[rank])
    }
    fn step(&mut self, rank: usize, host: &mut dyn Host) {
        self.0.step(&mut self.1[rank], host);
    }
    fn complete(&mut self, rank: usize, token: u32) -> bool {
        self.0.complete(&mut self.1[rank], token)
    }
    fn size_mismatch(&mut self, send_token: u32, recv_token: u32) {
        self.0.size_mismatch(send_token, recv_token);
    }
    fn unreceived(&mut self, send_token: u32) {
        self.0.unreceived(send_token);
    }
}

pub(crate) struct Erased<'a>(Box<dyn Ranks + 'a>);

impl<'a> Erased<'a> {
    pub(crate) fn new<W: Workload<Place: 'a>>(workload: &'a mut W) -> Self {
        let ranks = 0..workload.layout().ranks() as u32;
        let places: Vec<_> = ranks.map(|rank| workload.start(rank.into())).collect();
        Self(Box::new((workload, places)))
    }
}

impl Workload for Erased<'_> {
    type Place = Rank;

    fn layout(&self) -> &Layout {
        self.0.layout()
    }
    fn has_wildcards(&self) -> bool {
        self.0.has_wildcards()
    }
    fn estimate(&self, weigh: impl Fn(Rank, Rank, u64) -> u64) -> u64 {
        self.0.estimate(&weigh)
    }
    fn start(&self, rank: Rank) -> Rank {
        rank
    }
    fn is_open(&self, rank: &Rank) -> bool {
        self.0.is_open(rank.index())
    }
    fn is_fenced(&self, rank: &Rank) -> bool {
        self.0.is_fenced(rank.index())
    }
    fn waits_for_one(&self, rank: &Rank) -> bool {
        self.0.waits_for_one(rank.index())
    }
    fn is_finished(&self, rank: &Rank) -> bool {
        self.0.is_finished(rank.index())
    }
    fn step<H: Host + ?Sized>(&mut self, rank: &mut Rank, host: &mut H) {
        self.0.step(rank.index(), host.as_dyn());
    }
    fn complete(&mut self, rank: &mut Rank, token: u32) -> bool {
        self.0.complete(rank.index(), token)
    }
    fn size_mismatch(&mut self, send_token: u32, recv_token: u32) {
        self.0.size_mismatch(send_token, recv_token);
    }
    fn unreceived(&mut self, send_token: u32) {
        self.0.unreceived(send_token);
    }
}
