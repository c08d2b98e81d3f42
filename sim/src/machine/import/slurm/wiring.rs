//! The network that the entries describe, with what they leave out assumed.

use std::collections::BTreeMap;

use gatherkit::table::TableError;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Conf, Entry};
use crate::MachineError;
use crate::machine::hosts::listed;
use crate::machine::import::network::{Cable, Host, MAX_NICS, Network, Port, usual};
use crate::machine::import::{located, shown};

impl Conf {
    /// `None` if no file was read.
    pub(in crate::machine::import) fn network(&self) -> Result<Option<Network>, MachineError> {
        let Some(first) = self.entries.first() else {
            let no_blocks = || MachineError::new("topology.conf has BlockSizes but no BlockName");
            return self
                .block_sizes
                .is_empty()
                .then_some(None)
                .ok_or_else(no_blocks);
        };
        let mut network = Network::default();
        for entry in &self.entries {
            network.add_switch(&entry.name);
        }
        self.plug_hosts(&mut network);
        if network.hosts.is_empty() {
            return Err(located(
                &first.file,
                &TableError::at(first.line, "no switch or block has Nodes"),
            ));
        }
        for (parent, entry) in self.entries.iter().enumerate() {
            for name in &entry.switches {
                let child = self.by_name.get(name).filter(|&&child| child != parent);
                let &child = child.ok_or_else(|| self.orphan(entry, name))?;
                network.cables.push(uplink(child, parent));
            }
        }
        if first.is_block {
            self.group_blocks(&mut network);
        }
        join_islands(&mut network, first.is_block);
        size_trunks(&mut network);
        if self.speeds {
            network.notes.push("LinkSpeed is not used, since it has no unit: set link.node.bandwidth and link.local.bandwidth".to_owned());
        }
        if let Some(path) = self
            .includes
            .first()
            .filter(|_| self.entries.iter().all(|it| it.file == first.file))
        {
            network.notes.push(format!(
                "`Include {path}` is not followed: give that file too"
            ));
        }
        Ok(Some(network))
    }

    fn orphan(&self, entry: &Entry, name: &str) -> MachineError {
        let cause = match self.includes.first() {
            _ if name == entry.name => "is the switch itself".to_owned(),
            Some(path) => format!("has no SwitchName line; give the included file {path} too"),
            None => "has no SwitchName line".to_owned(),
        };
        located(
            &entry.file,
            &TableError::at(entry.line, format!("the child `{}` {cause}", shown(name))),
        )
    }

    fn plug_hosts(&self, network: &mut Network) {
        let mut numbers = FxHashMap::default();
        // `scontrol` lists under each switch all the nodes below it, so leaves come first.
        for leaves in [true, false] {
            let entries = self.entries.iter().enumerate();
            for (switch, entry) in entries.filter(|it| it.1.switches.is_empty() == leaves) {
                for name in &entry.nodes {
                    let number = *numbers.entry(name).or_insert(network.hosts.len());
                    if number == network.hosts.len() {
                        network.hosts.push(Host {
                            name: name.clone(),
                            ports: Vec::new(),
                        });
                    }
                    let ports = &mut network.hosts[number].ports;
                    if ports
                        .last()
                        .is_none_or(|last| leaves && last.switch != switch)
                    {
                        ports.push(Port {
                            nic: ports.len(),
                            switch,
                            speed: None,
                        });
                    }
                }
            }
        }
        network.job = network.hosts.len();
        let counts = network.hosts.iter().map(|host| host.ports.len());
        let nics = usual(counts).unwrap_or(1).min(MAX_NICS);
        let more = network.hosts.iter().filter(|host| host.ports.len() > nics);
        let more: Vec<&String> = more.map(|host| &host.name).collect();
        if !more.is_empty() {
            let note = format!(
                "{} are under more leaves than most hosts, and keep the first {nics}",
                listed(&more)
            );
            network.notes.push(note);
        }
        if nics > 1 {
            network.notes.push(format!(
                "most hosts are under {nics} leaves, and are assumed to have a NIC on each"
            ));
        }
        network
            .hosts
            .iter_mut()
            .for_each(|host| host.ports.truncate(nics));
    }

    /// Each larger size makes one switch over so many consecutive blocks.
    fn group_blocks(&self, network: &mut Network) {
        let mut tops: Vec<usize> = (0..self.entries.len()).collect();
        for sizes in self.block_sizes.windows(2) {
            let groups = tops.chunks(sizes[1] / sizes[0]).enumerate();
            let over = groups.map(|(index, group)| match group {
                &[only] => only,
                _ => {
                    let parent = network.add_switch(&format!("size{}_{index}", sizes[1]));
                    network
                        .cables
                        .extend(group.iter().map(|&child| uplink(child, parent)));
                    parent
                }
            });
            tops = over.collect();
        }
    }
}

fn uplink(child: usize, parent: usize) -> Cable {
    Cable {
        ends: [child, parent],
        speed: None,
        hosts: Some(1),
    }
}

/// Puts one switch above the parts that have no path between them, and drops those with no host.
fn join_islands(network: &mut Network, is_usual: bool) {
    let islands = network.islands();
    let ports = network.hosts.iter().flat_map(|host| &host.ports);
    // A part whose switches are all children of one another hangs by its first leaf.
    let mut leaves = BTreeMap::new();
    for port in ports {
        leaves.entry(islands[port.switch]).or_insert(port.switch);
    }
    network
        .cables
        .retain(|cable| leaves.contains_key(&islands[cable.ends[0]]));
    if leaves.len() == 1 {
        return;
    }
    let children: FxHashSet<usize> = network.cables.iter().map(|cable| cable.ends[0]).collect();
    let is_top =
        |switch: &usize| !children.contains(switch) && leaves.contains_key(&islands[*switch]);
    let mut tops: Vec<usize> = (0..islands.len()).filter(is_top).collect();
    let topped: FxHashSet<usize> = tops.iter().map(|&top| islands[top]).collect();
    tops.extend(
        leaves
            .iter()
            .filter(|it| !topped.contains(it.0))
            .map(|it| *it.1),
    );
    let root = network.add_switch("assumed_root");
    network
        .cables
        .extend(tops.into_iter().map(|top| uplink(top, root)));
    if !is_usual {
        network.notes.push(format!(
            "topology.conf has {} parts with no switch in common, which no job of Slurm spans; a switch is assumed above them",
            leaves.len()
        ));
    }
}

/// Gives each switch as much room upwards as there is from below, shared among its parents.
fn size_trunks(network: &mut Network) {
    let mut graph = DiGraph::<(), ()>::new();
    (0..network.switches.len()).for_each(|_| _ = graph.add_node(()));
    let mut seen = FxHashSet::default();
    network
        .cables
        .retain(|Cable { ends: [a, b], .. }| seen.insert([*a.min(b), *a.max(b)]));
    for Cable {
        ends: [child, parent],
        ..
    } in &network.cables
    {
        graph.add_edge(NodeIndex::new(*parent), NodeIndex::new(*child), ());
    }
    let mut load = vec![0; network.switches.len()];
    let per_host = network
        .hosts
        .iter()
        .map(|host| host.ports.len())
        .max()
        .unwrap_or(1);
    for host in &network.hosts {
        host.ports
            .iter()
            .for_each(|port| load[port.switch] += per_host.div_ceil(host.ports.len()));
    }
    // Children come before their parents, but for the one link that closes a cycle.
    let (mut walk, mut done) = (DfsPostOrder::empty(&graph), vec![false; load.len()]);
    for start in graph.node_indices() {
        walk.move_to(start);
        while let Some(switch) = walk.next(&graph) {
            done[switch.index()] = true;
            let up = graph.edges_directed(switch, petgraph::Incoming);
            let up: Vec<usize> = up
                .map(|edge| petgraph::visit::EdgeRef::id(&edge).index())
                .collect();
            let open = up
                .iter()
                .filter(|&&it| !done[network.cables[it].ends[1]])
                .count();
            let most = network.hosts.len() * per_host;
            let share = load[switch.index()].min(most).div_ceil(open.max(1)).max(1);
            for cable in up {
                network.cables[cable].hosts = Some(share);
                load[network.cables[cable].ends[1]] += share;
            }
        }
    }
}
