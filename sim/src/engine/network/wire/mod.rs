//! What carries a transfer from one node's memory to another's.

mod fast;
mod packet;
mod spread;

pub(super) use self::fast::Fast;
pub(super) use self::packet::{Packet, check_packets};
use super::Run;
use crate::Time;
use crate::engine::probe::{Names, Probe, Resource};
use crate::machine::Spec;
use crate::machine::inside::Level;
use crate::machine::topology::Fabric;

/// Buses, NICs, links and switches. A port is a NIC, numbered within the job.
///
/// A NIC sends transfers in the order that it gets them. The wire reports each departure to the
/// [`Run`], and queues an `Event::Arrive` for each arrival. It may put one off afterwards, by
/// raising the transfer's `time`.
pub(super) trait Wire<P: Probe> {
    type Event: Copy;

    /// `placement` has the machine node of each of the job's nodes.
    fn new(spec: &Spec, placement: &[u32]) -> Self;

    fn fabric(&self) -> &Fabric;

    /// The latency from one port to another, with no queues and no overheads.
    fn latency(&mut self, ports: [u32; 2]) -> Time;

    /// Gives a transfer to a port, now.
    fn send(&mut self, run: &mut Run<'_, P, Self::Event>, id: u32, port: u32);

    /// Hears the ports of a multicast set, before its first use.
    fn define_set(&mut self, set: usize, ports: &[u32]);

    /// Hears, before a multicast is sent, of a transfer for each member of its set but the sender.
    /// The wire then owns the carrier.
    fn address(&mut self, run: &mut Run<'_, P, Self::Event>, carrier: u32, receivers: Vec<u32>);

    fn handle(&mut self, run: &mut Run<'_, P, Self::Event>, event: Self::Event);

    /// The transfer that an event will read.
    fn transfer(&self, _event: Self::Event) -> Option<u32> {
        None
    }

    /// Reads what it keeps of a port, if there is one, to bring that into the cache.
    fn touch(&self, _port: u32) -> u32 {
        0
    }
}

/// The parts of the machine that a job uses.
pub(super) struct Parts<'a> {
    spec: &'a Spec,
    placement: &'a [u32],
    fabric: &'a Fabric,
}

impl<'a> Parts<'a> {
    pub(super) fn new(spec: &'a Spec, placement: &'a [u32], fabric: &'a Fabric) -> Self {
        Self {
            spec,
            placement,
            fabric,
        }
    }
}

impl Names for Parts<'_> {
    fn name(&self, resource: Resource) -> String {
        let of_node =
            |what: &str, node: u32| format!("{what} of node {}", self.placement[node as usize]);
        let of_port = |what: &str, port: u32| match self.spec.nic.count {
            1 => of_node(what, port),
            nics => of_node(&format!("{what} {}", port % nics), port / nics),
        };
        match resource {
            Resource::Memory(domain) => match self.spec.inside.memory {
                Some(level) => {
                    let Level { name, count, .. } = &self.spec.inside.levels[level];
                    of_node(
                        &format!("memory of {name} {}", domain % count),
                        domain / count,
                    )
                }
                None => of_node("memory", domain),
            },
            Resource::Inner(node, link) => {
                let name = self.spec.inside.link_name(link as usize);
                format!("link of node {}, {name}", self.placement[node as usize])
            }
            Resource::Bus(node, _) if !self.spec.bus.duplex => of_node("bus", node),
            Resource::Bus(node, way) => format!("{}, {way}", of_node("bus", node)),
            Resource::Nic(port, way) => format!("{}, {way}", of_port("NIC", port)),
            Resource::NodeLink(port, way) => format!("{}, {way}", of_port("link", port)),
            Resource::Link(link) => format!("link {}", self.fabric.link_name(link as usize)),
        }
    }

    fn levels(&self) -> Vec<&str> {
        let classes = self.fabric.wiring.classes.iter();
        let inner = self
            .spec
            .inside
            .levels
            .iter()
            .rev()
            .map(|level| &*level.name);
        inner
            .chain(["node links"])
            .chain(classes.map(|class| &*class.level))
            .collect()
    }

    fn level(&self, resource: Resource) -> Option<&str> {
        match resource {
            Resource::Inner(_, link) => {
                let inside = &self.spec.inside;
                Some(&inside.levels[inside.links[link as usize].level].name)
            }
            Resource::NodeLink(..) => Some("node links"),
            Resource::Link(link) => Some(&self.fabric.wiring.class(link as usize).level),
            _ => None,
        }
    }
}
