//! A topology built for one run, and the routes over it.

use super::detours::Bypasses;
use super::hubs::Hubs;
use super::mesh::Mesh;
use super::tree::Tree;
use super::wiring::{Choice, MAX_TABULATED_SWITCHES};
use super::{Routing, Shape, Topology, Wiring};
use crate::machine::time::Time;

#[derive(Debug)]
enum Router {
    Tree(Tree),
    Mesh(Mesh),
    Hubs(Hubs),
}

/// Latencies here run from one node's memory to another's.
#[derive(Debug)]
pub(crate) struct Fabric {
    pub(crate) wiring: Wiring,
    router: Router,
    /// Replaces the router's routes where links are slow or down.
    detours: Option<Bypasses>,
    adaptive: bool,
    nearest: Time,
    choices: Vec<Choice>,
}

impl Fabric {
    /// Builds as much as the nodes up to `last_node` can use. Links are pooled only by `spray`.
    pub(crate) fn new(topology: &Topology, last_node: u32) -> Self {
        Self::build(topology, last_node, topology.routing == Routing::Spray)
    }

    /// The same, with an adaptive fat tree or Dragonfly+ pooled too, as its packets take every
    /// link up.
    pub(crate) fn pooled(topology: &Topology, last_node: u32) -> Self {
        let spreads = topology.routing == Routing::Adaptive
            && match topology.shape {
                Shape::FatTree(_) => true,
                Shape::Dragonfly(fly) => fly.spines > 0 && topology.faults.links.is_empty(),
                _ => false,
            };
        Self::build(
            topology,
            last_node,
            spreads || topology.routing == Routing::Spray,
        )
    }

    /// Every switch and link of the machine, none of them pooled.
    pub(super) fn physical(topology: &Topology) -> Self {
        Self::build(topology, topology.shape.nodes() as u32 - 1, false)
    }

    fn build(topology: &Topology, mut last_node: u32, pooled: bool) -> Self {
        let faults = &topology.faults.links;
        if !faults.is_empty() {
            // A detour may lead through any part of the machine.
            last_node = topology.shape.nodes() as u32 - 1;
        }
        let leaves = topology.shape.switch_of(last_node) + topology.shape.rails();
        let tree = |(tree, wiring)| (Router::Tree(tree), wiring);
        let (router, mut wiring) = match &topology.shape {
            Shape::FatTree(stages) => tree(Tree::fat(topology, stages, leaves, pooled)),
            Shape::Dragonfly(fly) if pooled && topology.routing == Routing::Adaptive => {
                let (hubs, wiring) = Hubs::new(topology, fly);
                (Router::Hubs(hubs), wiring)
            }
            Shape::Dragonfly(fly) if pooled => tree(Tree::pooled_dragonfly(topology, fly, leaves)),
            _ => {
                let (mesh, wiring) = Mesh::new(topology);
                (Router::Mesh(mesh), wiring)
            }
        };
        let adaptive = topology.routing == Routing::Adaptive && !pooled;
        let mut detours = None;
        if let (Router::Tree(tree), true) = (&router, pooled) {
            tree.shrink_pools(&mut wiring, faults);
        } else if !faults.is_empty() {
            let slow = faults
                .iter()
                .flat_map(|fault| fault.links.iter().map(|&link| (link, fault.factor)));
            slow.clone()
                .for_each(|(link, factor)| wiring.slow(link, factor, factor));
            // Static routes know only whether a link is down.
            let avoided = slow.filter(|(_, factor)| adaptive || factor.is_infinite());
            detours = Bypasses::new(&wiring, avoided)
                .filter(|_| u64::from(wiring.switches()) <= MAX_TABULATED_SWITCHES);
        }
        Self {
            wiring,
            router,
            detours,
            adaptive,
            nearest: topology.nearest(),
            choices: Vec::new(),
        }
    }

    /// The latency between two nodes on one switch, which no path beats.
    pub(crate) fn nearest(&self) -> Time {
        self.nearest
    }

    pub(crate) fn is_adaptive(&self) -> bool {
        self.adaptive
    }

    /// For each switch of a pooled fabric its link up, the link back down and the switch above.
    /// There is one route between two switches there. Any other fabric gives nothing.
    pub(crate) fn pools(&self) -> Option<Vec<[u32; 3]>> {
        match &self.router {
            Router::Tree(tree) => tree.pools(&self.wiring),
            _ => None,
        }
    }

    /// The link on from `at` when all are idle. `address` numbers the destination's NIC.
    #[inline]
    pub(crate) fn next(&mut self, at: u32, goal: u32, address: u32) -> usize {
        match (&self.router, &self.detours) {
            (Router::Tree(tree), None) => tree.next(&self.wiring, at, goal, address),
            (Router::Hubs(hubs), _) => hubs.next(&self.wiring, at, goal),
            _ => self.consider(at, goal, address),
        }
    }

    /// Lists the links that lead from `at` towards `goal` for [`choose`](Self::choose), and
    /// returns the one for an idle network.
    pub(crate) fn consider(&mut self, at: u32, goal: u32, address: u32) -> usize {
        let (wiring, choices) = (&self.wiring, &mut self.choices);
        choices.clear();
        let usual = match (&mut self.detours, &mut self.router) {
            (Some(detours), _) => detours.choices(wiring, [at, goal], address, choices),
            (None, Router::Tree(tree)) => tree.choices(wiring, [at, goal], address, choices),
            (None, Router::Mesh(mesh)) => mesh.choices(wiring, [at, goal], address, choices),
            (None, Router::Hubs(hubs)) => {
                choices.push((hubs.next(wiring, at, goal), 1.0));
                0
            }
        };
        choices.rotate_left(usual);
        choices.truncate(if self.adaptive { usize::MAX } else { 1 });
        choices[0].0
    }

    /// Of the links last considered, the one that gets `bytes` through first. `wait` says how
    /// long a link is taken.
    pub(crate) fn choose(&self, bytes: u64, wait: impl Fn(usize) -> Time) -> usize {
        let through = |&&(link, factor): &&Choice| {
            let own = self.wiring.class(link).cable.pace.time(bytes.max(1));
            wait(link) + Time::from_ps((own.as_ps() as f64 * f64::from(factor)) as u64)
        };
        match &self.choices[..] {
            [only] => only.0,
            choices => choices.iter().min_by_key(through).unwrap_or(&choices[0]).0,
        }
    }

    /// The latency of an idle route between the nodes of two switches.
    #[inline]
    pub(crate) fn latency(&mut self, from: u32, to: u32) -> Time {
        match (&self.router, &self.detours) {
            (Router::Tree(tree), None) => return tree.latency(from, to),
            (Router::Hubs(hubs), _) => return self.nearest + hubs.latency(from, to),
            _ => {}
        }
        let (mut at, mut latency) = (from, self.nearest);
        while at != to {
            let link = self.next(at, to, 0);
            latency += self.wiring.class(link).cable.latency;
            at = self.wiring.links[link].to;
        }
        latency
    }

    /// The switch that replicates multicasts among the nodes of these switches.
    pub(crate) fn multicast_root(&mut self, switches: &[u32]) -> u32 {
        match (&self.router, &mut self.detours) {
            (Router::Tree(tree), None) => tree.common_ancestor(&self.wiring, switches),
            (Router::Tree(tree), Some(detours)) => {
                let usual = tree.common_ancestor(&self.wiring, switches);
                detours.nearest(
                    &self.wiring,
                    tree.peers(usual).chain([switches[0]]),
                    switches,
                )
            }
            _ => switches[0],
        }
    }

    /// The link on from `at` towards a [multicast root](Self::multicast_root).
    pub(crate) fn climb(&mut self, at: u32, root: u32) -> usize {
        match (&self.router, &self.detours) {
            (Router::Tree(tree), None) => tree.first_up(at),
            _ => self.next(at, root, 0),
        }
    }

    pub(crate) fn switch_name(&self, switch: u32) -> String {
        match &self.router {
            Router::Tree(tree) => tree.name(switch),
            Router::Mesh(mesh) => mesh.name(switch).to_owned(),
            Router::Hubs(hubs) => hubs.name(switch),
        }
    }

    pub(crate) fn link_name(&self, link: usize) -> String {
        let from = self.wiring.first.partition_point(|&f| f as usize <= link) - 1;
        let to = self.switch_name(self.wiring.links[link].to);
        format!("{} to {to}", self.switch_name(from as u32))
    }

    /// The height and number of the subtree that a switch of a fat tree serves.
    pub(super) fn subtree(&self, switch: u32) -> Option<(u32, u32)> {
        match &self.router {
            Router::Tree(tree) => Some(tree.subtree(switch)),
            _ => None,
        }
    }
}
