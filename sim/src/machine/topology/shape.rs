//! The kinds of topology, and where their nodes are.

use std::sync::Arc;

use super::EdgeList;
use super::wiring::MAX_TABULATED_SWITCHES;

/// The most nodes that a machine can have.
pub(crate) const MAX_NODES: usize = 1 << 22;
const MAX_LINKS: u64 = 1 << 24;

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    /// From the nodes up. One stage is a single switch.
    FatTree(Vec<Stage>),
    Dragonfly(Dragonfly),
    Torus {
        dimensions: Vec<u32>,
        nodes_per_switch: u32,
    },
    Graph(Arc<EdgeList>),
}

/// The switches at one height of a fat tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stage {
    pub(crate) down: u32,
    pub(crate) up: u32,
    /// The switches of the first stage that share each node's NICs between them.
    pub(crate) rails: u32,
    /// Whether the links up are of the class `global`.
    pub(crate) global: bool,
    /// The links down for each link up, as asked for and as whole links make it.
    pub(crate) taper: [f64; 2],
}

/// Groups of switches, each group linked to every other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dragonfly {
    pub(crate) groups: u32,
    /// A group's switches that have nodes.
    pub(crate) switches: u32,
    /// With none, a group's switches are all linked to each other. With some, it is Dragonfly+.
    pub(crate) spines: u32,
    pub(crate) nodes: u32,
    /// Links between two groups. In Dragonfly+, from each spine.
    pub(crate) global_links: u32,
}

impl Dragonfly {
    /// The pools, by height and number, of a link between two switches: those of its switches
    /// with nodes, or if it is global those of its groups.
    pub(super) fn pools(&self, ends: [u32; 2]) -> Vec<(u32, u32)> {
        let leaves = self.groups * self.switches;
        let groups = ends.map(|switch| match switch.checked_sub(leaves) {
            Some(spine) => spine / self.spines,
            None => switch / self.switches,
        });
        if groups[0] != groups[1] {
            return groups.map(|group| (1, group)).to_vec();
        }
        let ends = ends.into_iter().filter(|&switch| switch < leaves);
        ends.map(|leaf| (0, leaf)).collect()
    }
}

fn product(factors: impl IntoIterator<Item = u32>) -> u64 {
    let factors = factors.into_iter().map(u64::from);
    factors.fold(1, u64::saturating_mul)
}

impl Shape {
    pub(crate) fn nodes(&self) -> usize {
        let nodes = match self {
            Self::FatTree(stages) => {
                product(stages.iter().map(|stage| stage.down)) / u64::from(stages[0].rails)
            }
            Self::Dragonfly(fly) => product([fly.groups, fly.nodes]),
            Self::Torus {
                dimensions,
                nodes_per_switch,
            } => product(dimensions.iter().copied().chain([*nodes_per_switch])),
            Self::Graph(list) => list.nodes.len() as u64,
        };
        usize::try_from(nodes).unwrap_or(usize::MAX)
    }

    /// Says where whole links give another taper than was asked for.
    pub(crate) fn roundings(&self) -> Option<String> {
        let Self::FatTree(stages) = self else {
            return None;
        };
        let tapers = stages
            .iter()
            .filter(|stage| stage.up > 0)
            .map(|stage| stage.taper);
        let built = tapers
            .clone()
            .map(|[_, built]| format!("{}:1", (built * 100.0).round() / 100.0));
        let built = built.collect::<Vec<_>>().join(", ");
        let differs = tapers
            .clone()
            .any(|[asked, built]| (built / asked - 1.0).abs() > 0.01);
        differs.then(|| {
            format!(
                "a switch has whole links, so topology.taper is built as {built}, from the nodes up"
            )
        })
    }

    /// The key that makes room for more nodes.
    pub(crate) fn size_key(&self) -> &'static str {
        match self {
            Self::FatTree(stages) if stages.len() == 1 => "topology.nodes",
            Self::FatTree(_) => "topology.stages",
            Self::Dragonfly(_) => "topology.groups",
            Self::Torus { .. } => "topology.dimensions",
            Self::Graph(_) => "topology.edges",
        }
    }

    /// Refuses what is too large to build.
    pub(crate) fn check_size(&self) -> Result<(), String> {
        let within = |count: u64, limit: u64, what: &str| {
            let fits = (count <= limit).then_some(());
            fits.ok_or_else(|| format!("this topology passes the limit of {limit} {what}"))
        };
        let nodes = self.nodes() as u64;
        within(nodes, MAX_NODES as u64, "nodes")?;
        let links = match self {
            Self::FatTree(stages) => (0..stages.len())
                .map(|height| {
                    let ups = stages[..=height].iter().map(|stage| stage.up);
                    product(ups.chain(stages[height + 1..].iter().map(|stage| stage.down)))
                })
                .fold(0, u64::saturating_add),
            Self::Dragonfly(fly) => {
                let switches = product([fly.groups, fly.switches + fly.spines]);
                within(switches, MAX_TABULATED_SWITCHES, "switches")?;
                let ports = [fly.groups, fly.spines.max(1), fly.global_links];
                switches * u64::from(fly.switches) + product(ports) * u64::from(fly.groups) / 2
            }
            Self::Torus { dimensions, .. } => nodes * dimensions.len() as u64,
            Self::Graph(list) => list.edges.len() as u64,
        };
        within(links, MAX_LINKS, "links")
    }

    /// The switch of a node's first NIC. Switches with nodes are numbered first, except in a graph.
    pub(crate) fn switch_of(&self, node: u32) -> u32 {
        match self {
            Self::FatTree(stages) => node / stages[0].down * stages[0].rails,
            Self::Dragonfly(fly) => {
                let within = u64::from(node % fly.nodes) * u64::from(fly.switches);
                node / fly.nodes * fly.switches + (within / u64::from(fly.nodes)) as u32
            }
            Self::Torus {
                nodes_per_switch, ..
            } => node / nodes_per_switch,
            Self::Graph(list) => list.nodes[node as usize][0].switch,
        }
    }

    /// The switches that a node's NICs lead to in turn.
    pub(crate) fn rails(&self) -> u32 {
        match self {
            Self::FatTree(stages) => stages[0].rails,
            _ => 1,
        }
    }

    /// A node by its place. A machine that is no dragonfly has one group.
    pub(crate) fn node_at(&self, group: usize, switch: usize, slot: usize) -> Option<u32> {
        let (per_group, switches) = match self {
            Self::Dragonfly(fly) => (fly.nodes as usize, fly.switches as usize),
            _ => (self.nodes(), 0),
        };
        let first = group.checked_mul(per_group).filter(|&n| n < self.nodes())?;
        let wanted = (group * switches).checked_add(switch)?;
        let nodes = first as u32..(first + per_group) as u32;
        let mut on_switch =
            nodes.filter(|&node| (self.switch_of(node) / self.rails()) as usize == wanted);
        on_switch.nth(slot)
    }
}
