//! A rank's CPU, which does one piece of work after another, and its node's memory.

use super::backlog::Task;
use super::{Hosts, Process, Wire};
use crate::engine::probe::{Mark, Probe, Resource};
use crate::machine::Spec;
use crate::machine::units::Pace;
use crate::{Activity, Cause, Time};

/// A copy, and then an overhead.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub(super) bytes: u64,
    copy: Time,
    overhead: Time,
    /// The two together.
    pub(super) total: Time,
    /// How long the copy takes the node's memory.
    pub(super) memory: Time,
    /// Whether the NIC does it, which nothing disturbs.
    pub(super) on_nic: bool,
    /// Whether the copy takes links inside the node.
    is_pulled: bool,
}

impl Work {
    #[inline]
    pub(super) fn new(spec: &Spec, (pace, bytes): (Pace, u64), overhead: Time) -> Self {
        let (memory, inside) = (&spec.memory, &spec.inside);
        let domains = inside.memory.map_or(1, |level| inside.levels[level].count);
        let is_shared = bytes > memory.cache && pace != Pace::FREE;
        Self {
            bytes,
            copy: pace.time(bytes),
            overhead,
            total: pace.time(bytes) + overhead,
            memory: if is_shared {
                memory.pace.time(bytes) * domains.into()
            } else {
                Time::ZERO
            },
            on_nic: false,
            is_pulled: false,
        }
    }

    pub(super) fn pulled(self) -> Self {
        // Links are reserved in the order of time, as work that takes the memory is done.
        let memory = self.memory.max(Time::from_ps(1));
        Self {
            memory,
            is_pulled: true,
            ..self
        }
    }
}

impl<M> Process<M> {
    /// Whether it has to wait for the clock before it can do `work`.
    #[inline(always)]
    pub(super) fn must_wait(&self, work: &Work, now: Time) -> bool {
        self.stalled || (work.memory != Time::ZERO && self.cpu.time > now)
    }

    /// Does `work` in one addition, if it meets neither noise, nor the memory, nor a listener.
    #[inline(always)]
    pub(super) fn spend_quietly<P: Probe>(&mut self, work: &Work) -> bool {
        let end = self.cpu.time + work.total;
        let is_quiet = !P::LISTENS && work.memory == Time::ZERO && end <= self.quiet_until;
        if is_quiet {
            self.cpu.time = end;
        }
        is_quiet
    }
}

impl<P: Probe, W: Wire<P>> Hosts<'_, P, W> {
    /// Does work that [need not wait](Process::must_wait).
    #[inline(never)]
    pub(super) fn spend(&mut self, rank: u32, (what, peer): (Activity, Option<u32>), work: &Work) {
        let process = &mut self.processes[rank as usize];
        let start = process.cpu.time;
        process.cpu.mark.visit(rank);
        if work.copy != Time::ZERO {
            self.work(rank, Cause::Copy, work.copy);
        }
        if let (Activity::Receive, Some(from)) = (what, peer)
            && work.is_pulled
        {
            self.pull_inside([from, rank], start, work.bytes);
        }
        if work.memory != Time::ZERO {
            let domain = self.details[rank as usize].domain;
            let (cpu, free) = (
                &mut self.processes[rank as usize].cpu,
                &mut self.memories[domain as usize],
            );
            *free = start.max(*free) + work.memory;
            self.run.probe.used(
                Resource::Memory(domain),
                work.memory,
                *free - cpu.time,
                work.bytes,
            );
            *cpu = cpu.until(Cause::MemoryQueue, *free);
        }
        let cause = if what == Activity::Copy {
            Cause::Copy
        } else {
            Cause::Overhead
        };
        let cpu = &mut self.processes[rank as usize].cpu;
        let end = if work.on_nic {
            *cpu = cpu.after(cause, work.overhead);
            cpu.time
        } else {
            self.work(rank, cause, work.overhead)
        };
        self.run
            .probe
            .worked(rank, what, [start, end], peer, work.bytes);
    }

    /// Returns when it ends.
    #[inline(always)]
    fn work(&mut self, rank: u32, cause: Cause, duration: Time) -> Time {
        let process = &mut self.processes[rank as usize];
        let end = process.cpu.after(cause, duration);
        if end.time > process.quiet_until {
            return self.disturbed_work(rank, cause, duration);
        }
        process.cpu = end;
        end.time
    }

    #[cold]
    fn disturbed_work(&mut self, rank: u32, cause: Cause, duration: Time) -> Time {
        let process = &mut self.processes[rank as usize];
        let slowdown = self.slowdowns[process.node as usize];
        let slower = Time::from_ps((duration.as_ps() as f64 * (slowdown - 1.0)) as u64);
        let (cpu, start) = (self.details[rank as usize].cpu, process.cpu.time);
        let (end, quiet_until) = self.detours.finish(cpu, start, duration + slower);
        let worked = process.cpu.after(cause, duration + slower);
        process.cpu = worked.until(Cause::Noise, end);
        if slowdown == 1.0 {
            process.quiet_until = quiet_until;
        }
        if end > worked.time {
            self.run.probe.interrupted([worked.time, end]);
        }
        process.cpu.time
    }

    /// A rank calls the collective. Its host must do that even where the NIC does the rest.
    pub(super) fn enter(&mut self, rank: u32) {
        let spec = self.run.spec;
        if spec.call_overhead != Time::ZERO || spec.nic.offload {
            let work = Work::new(spec, (Pace::FREE, 0), spec.call_overhead);
            self.spend(rank, (Activity::Compute, None), &work);
        }
    }

    /// A host that is interrupted when its NIC is done learns of that afterwards.
    pub(super) fn leave(&mut self) {
        let offload = self.run.spec.nic.offload;
        for rank in (0..self.processes.len() as u32).filter(|_| offload) {
            let work = Work::new(self.run.spec, (Pace::FREE, 0), Time::ZERO);
            self.spend(rank, (Activity::Compute, None), &work);
        }
    }

    pub(super) fn local_work(&mut self, rank: u32, task: Task) {
        let memory = &self.run.spec.memory;
        let (what, pace, bytes, overhead) = match task {
            Task::Copy(pieces, bytes) => {
                let overhead = memory.copy_overhead * pieces.into();
                (Activity::Copy, memory.copy, bytes, overhead)
            }
            Task::Touch(n) => (Activity::Copy, Pace::FREE, n, memory.first_touch.time(n)),
            Task::Calc(duration) => (Activity::Compute, Pace::FREE, 0, duration),
            _ => unreachable!("messages are not local work"),
        };
        let work = Work::new(self.run.spec, (pace, bytes), overhead);
        if self.processes[rank as usize].must_wait(&work, self.run.now) {
            self.defer(rank, task);
        } else {
            self.spend(rank, (what, None), &work);
        }
    }
}
