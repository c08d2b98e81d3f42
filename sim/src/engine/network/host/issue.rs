//! What a workload can ask of its rank's host.

use gatherkit::Rank;
use gatherkit::schedule::Status;

use super::backlog::Task;
use super::matching::ANY_SOURCE;
use super::{Hosts, Probe, Wire};
use crate::Time;
use crate::engine::workload::{Call, Host, no_such_rank};

/// The simulation, as one rank's workload sees it.
pub(super) struct Issuing<'s, 'a, P: Probe, W: Wire<P>> {
    pub(super) hosts: &'s mut Hosts<'a, P, W>,
    pub(super) rank: u32,
}

impl<P: Probe, W: Wire<P>> Issuing<'_, '_, P, W> {
    #[inline(never)]
    fn one_by_one(&mut self, send: Call, recv: Call) -> [u32; 2] {
        self.recv(recv.token, Some(recv.peer.into()), recv.tag, recv.bytes);
        let status = self.send(send.token, send.peer.into(), send.tag, send.bytes);
        [u32::from(status == Status::Pending), 1]
    }
}

impl<P: Probe, W: Wire<P>> Host for Issuing<'_, '_, P, W> {
    #[inline(always)]
    fn receives_first(&self) -> bool {
        true
    }

    fn as_dyn(&mut self) -> &mut dyn Host {
        self
    }

    #[inline(always)]
    fn exchange(&mut self, send: Call, recv: Call, is_all: bool) -> [u32; 2] {
        (self.hosts.exchange(self.rank, send, recv, is_all))
            .unwrap_or_else(|| self.one_by_one(send, recv))
    }

    #[inline(always)]
    fn send(&mut self, token: u32, to: Rank, tag: u32, bytes: u64) -> Status {
        if to.index() >= self.hosts.processes.len() {
            self.hosts.run.failure = Some(no_such_rank(to));
            return Status::Pending;
        }
        self.hosts
            .send(self.rank, Call::new(token, to.get(), tag, bytes))
    }

    #[inline(always)]
    fn recv(&mut self, token: u32, from: Option<Rank>, tag: u32, bytes: u64) -> Status {
        let from = from.map_or(ANY_SOURCE, Rank::get);
        if let Some(id) = self
            .hosts
            .post(self.rank, Call::new(token, from, tag, bytes))
        {
            self.hosts.waiting.push(id);
        }
        Status::Pending
    }

    fn multicast(&mut self, token: u32, set: usize, members: &[Rank], bytes: u64) -> Status {
        self.hosts.define_set(set, members);
        let tag = gatherkit::schedule::Tag::MULTICAST.get().into();
        let call = Call::new(token, set as u32, tag, bytes);
        self.hosts.multicast(self.rank, call)
    }

    fn calc(&mut self, duration: Time) {
        self.hosts.local_work(self.rank, Task::Calc(duration));
    }

    fn copy(&mut self, pieces: u32, bytes: u64) {
        self.hosts.local_work(self.rank, Task::Copy(pieces, bytes));
    }

    fn touch(&mut self, bytes: u64) {
        self.hosts.local_work(self.rank, Task::Touch(bytes));
    }
}
