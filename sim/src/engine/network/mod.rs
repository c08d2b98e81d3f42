//! The network model, which docs/simulator.md describes.
//!
//! The [`host`] is the ranks' side of it: CPUs, memory, protocols and matching. It hands each
//! transfer between nodes to a [`wire`], and hears when that has arrived.

mod host;
#[cfg(test)]
mod paper;
mod transfer;
mod wire;

use self::host::Hosts;
use self::transfer::{LEADS, PIECE, Transfer};
use self::wire::{Fast, Packet};
use super::erased::Erased;
use super::model::{Ending, Model};
use super::probe::{At, Probe};
use super::queue::EventQueue;
use super::slab::Slab;
use super::workload::Workload;
use crate::machine::Spec;
use crate::machine::noise::Detours;
use crate::{SimError, Time};

#[derive(Clone, Copy, Debug)]
enum Event<W> {
    Wire(W),
    /// A transfer's next chunk is ready to leave its sender.
    Launch(u32),
    /// A transfer's tail has arrived.
    Arrive(u32),
    /// Word of a transfer's arrival is back at the sender.
    Acknowledge(u32),
    /// A transfer's receiver is free to take it in.
    Receive(u32),
    /// A rank's CPU is free for its next round.
    Advance(u32),
    /// A rank's CPU is free for its backlog.
    Resume(u32),
}

/// What host and wire share. `W` is an event of the wire.
struct Run<'a, P: Probe, W> {
    spec: &'a Spec,
    now: Time,
    queue: EventQueue<Event<W>>,
    transfers: Slab<Transfer<P::Mark>>,
    probe: &'a mut P,
    failure: Option<SimError>,
}

impl<P: Probe, W: Copy> Run<'_, P, W> {
    /// Queues the next event of a transfer.
    #[inline(always)]
    fn schedule(&mut self, event: Event<W>, id: u32, at: At<P::Mark>) {
        if P::LISTENS {
            self.transfers[id].mark = at.mark;
        }
        self.queue.push(at.time, event);
    }

    /// Hears from the wire that the tail of a transfer leaves its node.
    #[inline(always)]
    fn departed(&mut self, id: u32, at: At<P::Mark>) {
        let Transfer { state, next, .. } = self.transfers[id];
        if state & (PIECE | LEADS) == PIECE | LEADS {
            self.schedule(Event::Launch(next), next, at);
        }
    }

    /// The instant of the transfer's event that is being handled.
    #[inline(always)]
    fn reached(&self, id: u32) -> At<P::Mark> {
        At {
            time: self.now,
            mark: if P::LISTENS {
                self.transfers[id].mark
            } else {
                P::Mark::default()
            },
        }
    }
}

impl Model for Spec {
    fn run<P: Probe>(
        &self,
        workload: &mut impl Workload,
        detours: Detours<'_>,
        deadline: Time,
        probe: &mut P,
    ) -> Result<Ending, SimError> {
        let layout = workload.layout();
        let placement = self.place(layout)?;
        let spec = &*self.around(&placement);
        if spec.by_packet {
            wire::check_packets(spec, &*workload)?;
            Hosts::<P, Packet<P::Mark>>::new(spec, (layout, placement), detours, probe)
                .run(&mut Erased::new(workload), deadline)
        } else {
            Hosts::<P, Fast>::new(spec, (layout, placement), detours, probe).run(workload, deadline)
        }
    }
}
