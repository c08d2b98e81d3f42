//! The names of a machine's nodes.

use gatherkit::input::{compress_hosts, expand_hosts};
use rustc_hash::FxHashMap;

#[derive(Debug, Default)]
pub(crate) struct Hosts {
    /// From node 0, in lower case. The last nodes may have none.
    pub(crate) names: Vec<String>,
    nodes: FxHashMap<String, u32>,
    /// By the names that have a domain, without it. `None` where several come to the same.
    shortened: FxHashMap<String, Option<u32>>,
}

/// A name without its domain. An address has none.
pub(super) fn short(name: &str) -> &str {
    match name.split_once('.') {
        Some((host, _)) if host.contains(char::is_alphabetic) => host,
        _ => name,
    }
}

impl Hosts {
    pub(super) fn parse(list: &str, capacity: usize) -> Result<Self, String> {
        let list = list.to_lowercase().replace(';', ",");
        let names = expand_hosts(&list).map_err(|error| error.to_string())?;
        if names.len() > capacity {
            let count = names.len();
            return Err(format!("these are {count} names for {capacity} nodes"));
        }
        let mut hosts = Self::default();
        for (node, name) in (0..).zip(&names) {
            if hosts.nodes.insert(name.clone(), node).is_some() {
                return Err(format!("`{name}` is listed twice"));
            }
            if short(name) != name {
                let entry = hosts.shortened.entry(short(name).to_owned());
                entry.and_modify(|it| *it = None).or_insert(Some(node));
            }
        }
        Ok(Self { names, ..hosts })
    }

    /// One side may lack the domain. Two different domains are two hosts.
    pub(crate) fn node(&self, name: &str) -> Option<u32> {
        let name = name.to_lowercase();
        let own = self.nodes.get(&name).or(self.nodes.get(short(&name)));
        own.copied().or_else(|| *self.shortened.get(&name)?)
    }

    /// The key of a fault, with a host's name turned into its node's number: `ant07/1` to `n6/1`.
    pub(super) fn numbered(&self, key: &str) -> String {
        let (name, nic) = key.split_at(key.find('/').unwrap_or(key.len()));
        let node = self.node(name);
        node.map_or_else(|| key.to_lowercase(), |node| format!("n{node}{nic}"))
    }

    /// The node of each of a job's hosts.
    pub(super) fn find(&self, job: &[String], machine: &str) -> Result<Vec<u32>, String> {
        let found: Vec<Option<u32>> = job.iter().map(|name| self.node(name)).collect();
        let lacking = job.iter().zip(&found).filter(|pair| pair.1.is_none());
        let lacking: Vec<&String> = lacking.map(|pair| pair.0).collect();
        if !lacking.is_empty() {
            let (lacking, known) = (listed(&lacking), listed(&self.names));
            return Err(format!(
                "{machine} has no host {lacking}; its topology.hosts are {known}"
            ));
        }
        let nodes: Vec<u32> = found.into_iter().flatten().collect();
        let mut seen = FxHashMap::default();
        for (node, name) in nodes.iter().zip(job) {
            if let Some(other) = seen.insert(node, name) {
                return Err(format!("`{other}` and `{name}` are one host of {machine}"));
            }
        }
        Ok(nodes)
    }
}

/// The start of a host list, for a message.
pub(super) fn listed(names: &[impl AsRef<str>]) -> String {
    let list = compress_hosts(names);
    match list.char_indices().nth(100) {
        Some((end, _)) => format!("{}… ({} in all)", &list[..end], names.len()),
        None => list,
    }
}
