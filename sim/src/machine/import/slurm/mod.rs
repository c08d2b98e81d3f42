//! Slurm's `topology.conf`, in its tree and block forms, and `scontrol show topology`.

use std::collections::BTreeMap;

use gatherkit::input::{count_hosts, expand_hosts};
use gatherkit::table::{TableError, whole};
use gatherkit::text::suggest;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use rustc_hash::{FxHashMap, FxHashSet};

use super::network::{
    Cable, Host, MAX_CABLES, MAX_HOSTS, MAX_NICS, MAX_SWITCHES, Network, Port, usual, within,
};
use super::{is_host_name, is_wrapping, located, shown};
use crate::MachineError;
use crate::machine::hosts::listed;

const OPENERS: [&str; 4] = ["switchname", "blockname", "blocksizes", "ringname"];
/// The last of each are what `scontrol` adds.
const SWITCH_KEYS: &[&str] = &["nodes", "switches", "linkspeed", "level"];
const BLOCK_KEYS: &[&str] = &["nodes", "blockindex", "blocksize"];

/// One or more files, since one may include another.
#[derive(Clone, Debug, Default)]
pub(super) struct Conf {
    entries: Vec<Entry>,
    by_name: FxHashMap<String, usize>,
    hosts: FxHashSet<String>,
    /// The hosts and switches that all entries list.
    mentions: usize,
    block_sizes: Vec<usize>,
    speeds: bool,
    includes: Vec<String>,
}

/// A switch or a block.
#[derive(Clone, Debug)]
struct Entry {
    file: String,
    line: usize,
    name: String,
    is_block: bool,
    nodes: Vec<String>,
    switches: Vec<String>,
}

pub(super) fn is_own(line: &str) -> bool {
    let line = line.trim_start();
    OPENERS.iter().any(|key| line.starts_with(key))
}

/// The lines without comments, each joined to the next if it ends in a backslash.
fn joined(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut lines = (1..).zip(text.lines());
    std::iter::from_fn(move || {
        let (number, mut line) = lines.next()?;
        let mut whole = String::new();
        loop {
            let bare = line.split('#').next().unwrap_or(line).trim_end();
            let Some(start) = bare.strip_suffix('\\') else {
                return Some((number, whole + bare));
            };
            whole += start;
            line = lines.next().map_or("", |next| next.1);
        }
    })
}

/// Each `key=value` of a line. A list may have spaces after its commas, or be in quotes.
fn settings(line: &str) -> Result<Vec<(&str, String)>, String> {
    let (first, mut rest) = line.split_once('=').unwrap_or((line, ""));
    let (mut key, mut found) = (first.trim(), Vec::new());
    if !line.contains('=') || key.contains(char::is_whitespace) {
        return Err(format!("expected KEY=VALUE, not `{}`", shown(first)));
    }
    loop {
        let (value, next) = match rest.split_once('=') {
            Some((before, after)) => {
                let glued = || format!("a space is missing in `{}=`", shown(before));
                let parts = before.trim_end().rsplit_once(char::is_whitespace);
                let (value, next) = parts.ok_or_else(glued)?;
                (value, Some((next, after)))
            }
            None => (rest, None),
        };
        let value = value.trim();
        let quoted = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        let mut words = value
            .split_whitespace()
            .zip(value.split_whitespace().skip(1));
        let stray = words.find(|(a, b)| !a.ends_with(',') && !b.starts_with(','));
        if let (None, Some((_, word))) = (quoted, stray) {
            return Err(format!(
                "`{}` has no key, nor a comma before it",
                shown(word)
            ));
        }
        if found.iter().any(|(known, _)| *known == key) || found.len() > SWITCH_KEYS.len() {
            return Err(format!("`{}` is one key too many for a line", shown(key)));
        }
        found.push((key, quoted.unwrap_or(value).to_owned()));
        let Some(next) = next else {
            return Ok(found);
        };
        (key, rest) = next;
    }
}

impl Conf {
    /// After an error it is as it was.
    pub(super) fn read(&mut self, file: &str, text: &str) -> Result<(), TableError> {
        let (mut conf, mut started) = (self.clone(), false);
        for (number, line) in joined(text) {
            let line = line.trim();
            started |= is_own(line) || line.contains('=');
            if let Some(("include", path)) = line.split_once(char::is_whitespace) {
                conf.includes.push(shown(path));
            } else if started && !line.is_empty() && !is_wrapping(line) {
                let taken = conf.take(file, number, line);
                taken.map_err(|cause| TableError::at(number, cause))?;
                within(conf.entries.len(), MAX_SWITCHES, "switches", number)?;
                within(conf.hosts.len(), MAX_HOSTS, "hosts", number)?;
            }
        }
        *self = conf;
        Ok(())
    }

    fn take(&mut self, file: &str, line: usize, text: &str) -> Result<(), String> {
        let settings = settings(text)?;
        let (opener, name) = (settings[0].0, &settings[0].1);
        let keys = match opener {
            "switchname" => SWITCH_KEYS,
            "blockname" => BLOCK_KEYS,
            "blocksizes" if settings.len() == 1 => return self.take_block_sizes(name),
            "blocksizes" => return Err("BlockSizes stands on a line of its own".to_owned()),
            "aggregatedblock" => return Ok(()),
            "ringname" => {
                return Err(
                    "Slurm's ring form is not read; an edge list can describe it".to_owned(),
                );
            }
            _ => {
                let hint = suggest(opener, ["SwitchName", "BlockName", "BlockSizes"]);
                return Err(format!(
                    "a line cannot start with `{}`; {hint}",
                    shown(opener)
                ));
            }
        };
        if name.is_empty() || name.contains([',', '[']) {
            return Err(format!("expected one name after `{opener}=`"));
        }
        let mut entry = Entry {
            file: file.to_owned(),
            line,
            name: name.clone(),
            is_block: opener == "blockname",
            nodes: Vec::new(),
            switches: Vec::new(),
        };
        for (key, value) in &settings[1..] {
            match *key {
                _ if !keys.contains(key) => {
                    let hint = suggest(key, keys.iter().copied());
                    return Err(format!("unknown key `{}`; {hint}", shown(key)));
                }
                "nodes" => entry.nodes = self.names(value, MAX_HOSTS, "hosts")?,
                "switches" => entry.switches = self.names(value, MAX_SWITCHES, "switches")?,
                _ if whole(value).is_none() => {
                    return Err(format!("{key}={} is not a whole number", shown(value)));
                }
                _ => self.speeds |= *key == "linkspeed" && value != "1",
            }
        }
        if let Some(name) = entry.nodes.iter().find(|name| !is_host_name(name)) {
            return Err(format!("`{}` is not a host name", shown(name)));
        }
        if self
            .entries
            .first()
            .is_some_and(|first| first.is_block != entry.is_block)
        {
            return Err("a topology has either switches or blocks, and this has both".to_owned());
        }
        if let Some(&earlier) = self.by_name.get(name) {
            let earlier = self.entries[earlier].line;
            return Err(format!(
                "`{}` is already defined on line {earlier}",
                shown(name)
            ));
        }
        self.by_name.insert(name.clone(), self.entries.len());
        self.hosts.extend(entry.nodes.iter().cloned());
        self.entries.push(entry);
        Ok(())
    }

    fn names(&mut self, list: &str, limit: usize, what: &str) -> Result<Vec<String>, String> {
        let list = if list == "(null)" { "" } else { list };
        let count = count_hosts(list).map_err(|error| error.to_string())?;
        if count > limit {
            return Err(format!("the limit is {limit} {what}"));
        }
        self.mentions += count;
        if self.mentions > MAX_CABLES {
            return Err(format!("the limit is {MAX_CABLES} links"));
        }
        expand_hosts(list).map_err(|error| error.to_string())
    }

    fn take_block_sizes(&mut self, list: &str) -> Result<(), String> {
        self.block_sizes.clear();
        for word in list.split(',').map(str::trim) {
            let size = whole(word).filter(|&size| size > 0);
            let size =
                size.ok_or_else(|| format!("`{}` is not the size of a block", shown(word)))?;
            let fits = |&last: &usize| {
                size > last && size.is_multiple_of(last) && (size / last).is_power_of_two()
            };
            if !self.block_sizes.last().is_none_or(fits) {
                return Err(format!(
                    "the block size {size} is not 2, 4, 8… times the one before it"
                ));
            }
            self.block_sizes.push(size);
        }
        Ok(())
    }

    /// `None` if no file was read.
    pub(super) fn network(&self) -> Result<Option<Network>, MachineError> {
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
