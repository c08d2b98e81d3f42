//! Switches, cables and hosts, as far as a site's files show them.

use std::collections::BTreeMap;

use gatherkit::table::TableError;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::MachineError;
use crate::machine::hosts::{listed, short};
use crate::machine::topology::{MAX_TABULATED_SWITCHES, node_and_nic};

pub(super) const MAX_NICS: usize = 16;
/// Each is a line of the machine file, which must stay within the limit of a file's size.
pub(super) const MAX_HOSTS: usize = 1 << 16;
pub(super) const MAX_CABLES: usize = 1 << 19;

/// In Mbit/s, if the file states it.
pub(super) type Speed = Option<u32>;

#[derive(Clone, Debug, Default)]
pub(super) struct Network {
    /// Names that an edge list can hold.
    pub(super) switches: Vec<String>,
    taken: FxHashSet<String>,
    pub(super) cables: Vec<Cable>,
    pub(super) hosts: Vec<Host>,
    /// How many of the first hosts make the default job.
    pub(super) job: usize,
    /// The number of the device behind each NIC, as in `mlx5_4`. Empty if the file shows only
    /// which switches are neighbours, and so neither the NICs nor the number of cables.
    pub(super) devices: Vec<Option<u32>>,
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cable {
    pub(super) ends: [usize; 2],
    pub(super) speed: Speed,
    /// Where cables are not shown: the ports of hosts whose traffic it is taken to have room for.
    pub(super) hosts: Option<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Host {
    pub(super) name: String,
    pub(super) ports: Vec<Port>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Port {
    pub(super) nic: usize,
    pub(super) switch: usize,
    pub(super) speed: Speed,
}

/// The commonest value, and of several such the greatest.
pub(super) fn usual<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    values
        .into_iter()
        .for_each(|it| *counts.entry(it).or_insert(0usize) += 1);
    counts.into_iter().max_by_key(|it| it.1).map(|it| it.0)
}

/// Refuses one more of something than a machine can have.
pub(super) fn within(
    count: usize,
    limit: usize,
    what: &str,
    line: usize,
) -> Result<(), TableError> {
    match count <= limit {
        true => Ok(()),
        false => Err(TableError::at(line, format!("the limit is {limit} {what}"))),
    }
}

pub(super) const MAX_SWITCHES: usize = MAX_TABULATED_SWITCHES as usize;

impl Network {
    /// Gives it a name of its own, as near to `wanted` as an edge list allows.
    pub(super) fn add_switch(&mut self, wanted: &str) -> usize {
        let plain = |c: char| {
            if c.is_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        };
        let mut name: String = wanted.chars().take(64).map(plain).collect();
        name = name.replace("--", "__");
        let headings = [
            "from",
            "to",
            "source",
            "target",
            "src",
            "dst",
            "destination",
        ];
        if !name.starts_with(char::is_alphabetic)
            || node_and_nic(&name).is_some()
            || headings.contains(&&*name)
        {
            name.insert_str(0, "switch_");
        }
        while !self.taken.insert(name.clone()) {
            name += &format!("_{}", self.switches.len());
        }
        self.switches.push(name);
        self.switches.len() - 1
    }

    /// For each switch, a label that it shares with those that it has a path to.
    pub(super) fn islands(&self) -> Vec<usize> {
        let mut islands = UnionFind::new(self.switches.len());
        for cable in &self.cables {
            islands.union(cable.ends[0], cable.ends[1]);
        }
        islands.into_labeling()
    }

    /// Slurm says which of the fabric's hosts take jobs, and in what order.
    pub(super) fn with_hosts_of(mut self, slurm: &Self) -> Result<Self, MachineError> {
        let cabled = std::mem::take(&mut self.hosts);
        let by_name: FxHashMap<&str, &Host> =
            cabled.iter().map(|it| (short(&it.name), it)).collect();
        let own = |host: &Host| by_name.get(short(&host.name)).copied();
        let unnamed = cabled.iter().filter(|it| it.name.starts_with("h-")).count();
        let unknown = slurm.hosts.iter().filter(|it| own(it).is_none()).count();
        if 2 * unnamed > cabled.len() && 2 * unknown > slurm.hosts.len() {
            let mut listed = slurm.clone();
            let speed = usual(
                cabled
                    .iter()
                    .flat_map(|it| &it.ports)
                    .filter_map(|it| it.speed),
            );
            let ports = listed.hosts.iter_mut().flat_map(|it| &mut it.ports);
            ports.for_each(|port| port.speed = speed);
            let note = "ibnetdiscover names too few of Slurm's hosts, so it gives only the speed of a cable";
            listed.notes.push(note.to_owned());
            return Ok(listed);
        }
        let mut by_leaf = FxHashMap::default();
        for host in &slurm.hosts {
            if let Some(own) = own(host) {
                by_leaf.entry(host.ports[0].switch).or_insert(own);
            }
        }
        if by_leaf.is_empty() {
            return Err(MachineError::new(
                "topology.conf and the output of ibnetdiscover have no host in common: import one of them",
            ));
        }
        let (mut guessed, mut lost) = (Vec::new(), Vec::new());
        for host in &slurm.hosts {
            let like = own(host).or_else(|| by_leaf.get(&host.ports[0].switch).copied());
            match (own(host), like) {
                (None, Some(_)) => guessed.push(&host.name),
                (None, None) => lost.push(&host.name),
                _ => {}
            }
            let (name, ports) = (host.name.clone(), like.map(|it| it.ports.clone()));
            self.hosts.extend(ports.map(|ports| Host { name, ports }));
        }
        for (names, fate) in [
            (
                guessed,
                "assumed to be cabled like their neighbours in topology.conf",
            ),
            (
                lost,
                "left out, as are all their neighbours in topology.conf",
            ),
        ] {
            if !names.is_empty() {
                self.notes.push(format!(
                    "ibnetdiscover does not name {}: they are {fate}",
                    listed(&names)
                ));
            }
        }
        self.job = self.hosts.len();
        let scheduled: FxHashSet<&str> = slurm.hosts.iter().map(|it| short(&it.name)).collect();
        let others = cabled
            .iter()
            .filter(|it| !scheduled.contains(short(&it.name)));
        self.hosts.extend(others.cloned());
        Ok(self)
    }
}
