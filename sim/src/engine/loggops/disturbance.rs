//! Noise on LogGOPS. It stretches whatever holds a CPU, and so delays a message's departure.

use gatherkit::Layout;

use crate::Time;
use crate::machine::noise::{Cpu, Detours};

pub(crate) struct Disturbance<'a> {
    detours: Detours<'a>,
    cpus: Vec<Cpu>,
}

impl<'a> Disturbance<'a> {
    /// Gives nothing for no noise.
    pub(crate) fn new(layout: &Layout, detours: Detours<'a>) -> Option<Self> {
        (!detours.is_none()).then(|| {
            let mut cpus = vec![Cpu { node: 0, index: 0 }; layout.ranks()];
            for (place, node) in layout.nodes().iter().enumerate() {
                for (index, rank) in (0..).zip(layout.ranks_on(place)) {
                    let node = node.get();
                    cpus[rank.index()] = Cpu { node, index };
                }
            }
            Self { detours, cpus }
        })
    }

    pub(super) fn arrival(&self, rank: u32) -> u64 {
        self.detours.arrival(rank, self.cpus[rank as usize]).as_ps()
    }

    /// When work of this length ends. An empty message's negative cost is left as it is.
    #[cold]
    pub(super) fn end(&self, rank: u32, start: u64, length: u64) -> u64 {
        if length as i64 <= 0 {
            return start.wrapping_add(length);
        }
        let [start, length] = [start, length].map(Time::from_ps);
        let (end, _) = self.detours.finish(self.cpus[rank as usize], start, length);
        end.as_ps()
    }
}
