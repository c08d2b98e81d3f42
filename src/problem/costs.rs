//! What a backend knows of its machine's speed.

/// What a message costs from some size on. Times are in nanoseconds, and rates in MB/s with 0 for
/// no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MessageCosts {
    /// The smallest message that it applies to, in bytes.
    pub from: u32,
    /// The sender's CPU time.
    pub send_overhead: u32,
    /// The receiver's CPU time.
    pub recv_overhead: u32,
    /// A delay besides the network's.
    pub latency: u32,
    /// The rate at which the sender's CPU copies it.
    pub send_copy: u32,
    /// The rate at which the receiver's CPU copies it.
    pub recv_copy: u32,
    /// For how long it holds its node's memory, whatever its size.
    pub memory_overhead: u32,
    /// The rate of one message.
    pub bandwidth: u32,
    /// The rate of all that a rank sends.
    pub send_bandwidth: u32,
    /// The rate of all that a rank receives.
    pub recv_bandwidth: u32,
    /// The rate into a node, where such messages take fewer of its NICs than others do.
    pub node_bandwidth: u32,
    /// Whether the data waits for a request and its reply.
    pub rendezvous: bool,
    /// Whether the send waits for word of its arrival.
    pub acknowledged: bool,
}

/// Rough figures of the part of a machine that a job has, from which `auto` estimates its
/// candidates. Times are in nanoseconds, and rates in MB/s with 0 for no limit.
///
/// Every rank must be given the same. They are whole numbers so that ranks can compare them.
///
/// ```
/// use gatherkit::{Capabilities, Costs, MessageCosts};
///
/// let mut message = MessageCosts::default();
/// (message.send_overhead, message.recv_overhead) = (200, 200);
/// let mut costs = Costs::new([message], [message]);
/// (costs.latency, costs.node_bandwidth, costs.copy) = (1500, 12_000, 10_000);
/// assert_eq!(Capabilities::default().with_costs(costs).costs(), Some(costs));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Costs {
    remote: [Option<MessageCosts>; 7],
    local: [Option<MessageCosts>; 3],
    /// The network's latency between nodes that follow each other in the job.
    pub near_latency: u32,
    /// The network's latency between any two of the job's nodes.
    pub latency: u32,
    /// The least time between two messages into a node, or out of it.
    pub gap: u32,
    /// The rate into a node, through the NICs that the job uses.
    pub node_bandwidth: u32,
    /// Whether what leaves a node shares that rate with what enters it.
    pub half_duplex: bool,
    /// The rate of the network's narrowest cut around a set of the job's nodes.
    pub cut_bandwidth: u32,
    /// The job's nodes that share that cut.
    pub cut_nodes: u32,
    /// The rate out of one part of a node, such as a socket or a GPU, at the level where that is
    /// least for each of the part's ranks.
    pub part_bandwidth: u32,
    /// The job's ranks that share that rate, or 0 if nodes have no parts.
    pub part_ranks: u32,
    /// The rate from one such part to one other, where direct links make that less.
    pub pair_bandwidth: u32,
    /// The latency that the links between such parts add to a message.
    pub part_latency: u32,
    /// The rate of one CPU's copies.
    pub copy: u32,
    /// The rate of all of a node's copies together.
    pub memory_bandwidth: u32,
    /// The size in bytes up to which a copy does not count against that rate.
    pub cache: u32,
    /// The rate at which scratch memory is first written.
    pub first_touch: u32,
    /// The size in bytes from which scratch memory costs that.
    pub first_touch_from: u32,
}

impl Costs {
    /// The costs of messages between nodes and inside one, each by ascending size, and no other
    /// cost. The first seven of the former are kept, and three of the latter.
    pub fn new(
        remote: impl IntoIterator<Item = MessageCosts>,
        local: impl IntoIterator<Item = MessageCosts>,
    ) -> Self {
        let (mut remote, mut local) = (remote.into_iter().fuse(), local.into_iter().fuse());
        Self {
            remote: std::array::from_fn(|_| remote.next()),
            local: std::array::from_fn(|_| local.next()),
            near_latency: 0,
            latency: 0,
            gap: 0,
            node_bandwidth: 0,
            half_duplex: false,
            cut_bandwidth: 0,
            cut_nodes: 0,
            part_bandwidth: 0,
            part_ranks: 0,
            pair_bandwidth: 0,
            part_latency: 0,
            copy: 0,
            memory_bandwidth: 0,
            cache: 0,
            first_touch: 0,
            first_touch_from: 0,
        }
    }

    /// What a message of this size costs, inside a node or between two.
    pub(crate) fn message(&self, local: bool, bytes: f64) -> MessageCosts {
        let list: &[_] = if local { &self.local } else { &self.remote };
        let mut list = list.iter().flatten().copied();
        let first = list.next().unwrap_or_default();
        list.rfind(|it| f64::from(it.from) <= bytes)
            .unwrap_or(first)
    }
}
