//! What `auto` is told about a job over TCP.

use crate::{Costs, Layout, MessageCosts};

/// In MB/s.
const LINK: u32 = 300;

/// Round figures for 2.5 Gbit/s Ethernet, or nothing where no message needs TCP.
///
/// They are assumed and not measured, so that a job's choices are the same at every launch. The link
/// is a slow one, because that is where a needless byte costs most. A socket's copies are left out,
/// since they overlap with the wire.
pub(super) fn nominal(layout: &Layout, shares_memory: bool) -> Option<Costs> {
    let socket = MessageCosts {
        send_overhead: 5000,
        recv_overhead: 2000,
        ..MessageCosts::default()
    };
    let memory = MessageCosts {
        send_overhead: 100,
        recv_overhead: 100,
        recv_copy: 10_000,
        ..MessageCosts::default()
    };
    let mut costs = Costs::new([socket], [if shares_memory { memory } else { socket }]);
    (costs.near_latency, costs.latency) = (15_000, 15_000);
    (costs.node_bandwidth, costs.copy) = (LINK, 10_000);
    // Fitted, on the test cluster: several streams that meet on a link get four fifths of what one
    // gets. A cut around two nodes says so, since it slows all but the traffic between neighbours.
    (costs.cut_nodes, costs.cut_bandwidth) = (2, 2 * LINK * 4 / 5);
    (layout.nodes().len() > 1 || !shares_memory).then_some(costs)
}
