//! The output of `ibnetdiscover`: a record for each switch and adapter, with a line for each cable.

mod records;

use std::collections::{BTreeMap, BTreeSet};

use gatherkit::table::TableError;
use rustc_hash::FxHashMap;

pub(super) use self::records::is_own;
use self::records::parse;
use super::is_host_name;
use super::network::{Cable, Host, MAX_HOSTS, MAX_NICS, Network, Port, Speed, usual, within};
use crate::machine::hosts::listed;

/// Words in the description that an adapter has until its host gives it one.
const MAKERS: [&str; 7] = [
    "mellanox", "nvidia", "qlogic", "intel", "voltaire", "cisco", "hp",
];

/// `leaf01` of `MF0;leaf01:MQM8700/U1`, or a description that is one word.
fn switch_name<'a>(id: &'a str, description: &'a str) -> &'a str {
    let managed = description
        .split_once(';')
        .and_then(|it| it.1.split(':').next());
    Some(managed.unwrap_or(description))
        .filter(|it| is_host_name(it))
        .unwrap_or(id)
}

/// The host and the device in a description such as `ant01 mlx5_0`.
fn owner(description: &str) -> Option<(&str, &str)> {
    let description = description.trim();
    let (host, device) = description.split_once(' ').unwrap_or((description, ""));
    let is_numbered = |prefix| {
        host.strip_prefix(prefix)
            .is_some_and(|it: &str| it.parse::<u32>().is_ok())
    };
    let is_stock = device
        .split_whitespace()
        .chain([host])
        .any(|word| MAKERS.contains(&word))
        || device.is_empty() && ["hca-", "mlx4_", "mlx5_"].into_iter().any(is_numbered);
    (is_host_name(host) && !is_stock).then_some((host, device.trim()))
}

/// `HCA-5` and `mlx5_4` both name a host's fifth adapter, which is number 4.
pub(super) fn device_number(name: &str) -> Option<u32> {
    match name.strip_prefix("hca-") {
        Some(ordinal) => ordinal.parse::<u32>().ok()?.checked_sub(1),
        None => name.rsplit_once('_')?.1.parse().ok(),
    }
}

/// One cable of a host: the number of its device, and where it leads.
type Plug = (Option<u32>, usize, Speed);

pub(super) fn read(text: &str) -> Result<Network, TableError> {
    let devices = parse(text)?;
    let mut network = Network::default();
    let switches = devices.iter().filter(|it| it.0.starts_with('s'));
    let mut numbers = FxHashMap::default();
    for (&id, device) in switches.clone() {
        numbers.insert(id, network.add_switch(switch_name(id, device.description)));
    }
    for (&id, device) in switches.clone() {
        // Each is listed at both ends. One that returns to its own switch leads nowhere.
        for peer in device.ports.values().filter(|peer| id < peer.id) {
            let (ends, speed) = ([numbers[id], numbers[peer.id]], peer.speed);
            network.cables.push(Cable {
                ends,
                speed,
                hosts: None,
            });
        }
    }
    if numbers.is_empty() {
        network.add_switch("assumed_switch");
        network.notes.push(
            "the adapters are cabled back to back, and a switch is assumed between them".to_owned(),
        );
    }

    let in_switches: BTreeSet<&str> = switches.filter_map(|it| it.1.system).collect();
    let (inner, adapters): (Vec<_>, Vec<_>) = devices
        .iter()
        .filter(|it| it.0.starts_with('h'))
        .partition(|(_, it)| {
            it.description.contains("aggregation node")
                || it.system.is_some_and(|it| in_switches.contains(it))
        });
    if !inner.is_empty() {
        network.notes.push(format!(
            "{} adapters inside switches (aggregation nodes) are no hosts, and are left out",
            inner.len()
        ));
    }
    // Several hosts that were never named may all be `localhost`.
    let mut owners = BTreeSet::new();
    let named = adapters.iter().filter_map(|it| owner(it.1.description));
    let shared = named
        .filter(|it| !owners.insert(*it) && (!it.1.is_empty() || it.0.starts_with("localhost")));
    let shared: BTreeSet<&str> = shared.map(|it| it.0).collect();

    let (mut hosts, mut systems, mut unnamed) =
        (BTreeMap::<_, Vec<Plug>>::new(), BTreeMap::new(), 0);
    for (&id, adapter) in adapters {
        let owner = owner(adapter.description).filter(|it| !shared.contains(it.0));
        let first_of_card = adapter
            .system
            .map_or(id, |system| *systems.entry(system).or_insert(id));
        let (name, device) = owner.unwrap_or((first_of_card, ""));
        unnamed += usize::from(owner.is_none());
        for peer in adapter.ports.values() {
            let switch = numbers
                .get(peer.id)
                .copied()
                .or(numbers.is_empty().then_some(0));
            if let Some(switch) = switch {
                hosts.entry((owner.is_none(), name)).or_default().push((
                    device_number(device),
                    switch,
                    peer.speed,
                ));
            }
        }
        within(hosts.len(), MAX_HOSTS, "hosts", adapter.line)?;
    }
    if hosts.is_empty() {
        return Err(TableError::whole("no host's adapter is cabled to a switch"));
    }
    if !shared.is_empty() {
        network.notes.push(format!(
            "several hosts are called {}, so that is taken for no name",
            listed(&Vec::from_iter(shared))
        ));
    }
    if unnamed > 0 {
        network.notes.push(format!("{unnamed} adapters carry no host name: each card is assumed to be a host, named h-GUID, and these come last"));
    }
    arrange(&mut network, hosts);
    let ports = network
        .hosts
        .iter()
        .flat_map(|host| &host.ports)
        .map(|port| port.speed);
    let unknown = ports
        .chain(network.cables.iter().map(|it| it.speed))
        .filter(Option::is_none)
        .count();
    if unknown > 0 {
        network.notes.push(format!(
            "{unknown} cables state no speed, and are assumed to have the usual one"
        ));
    }
    let islands = network.islands();
    let home = islands[network.hosts[0].ports[0].switch];
    match numbers
        .iter()
        .filter(|it| islands[*it.1] != home)
        .map(|it| (devices[it.0].line, it.0))
        .min()
    {
        Some((line, id)) => Err(TableError::at(
            line,
            format!(
                "no path leads from {id} to {}: the file holds two networks",
                network.hosts[0].name
            ),
        )),
        None => Ok(network),
    }
}

/// Numbers the hosts and their NICs. The keys say whether a host lacks a name.
fn arrange(network: &mut Network, hosts: BTreeMap<(bool, &str), Vec<Plug>>) {
    let mut hosts: Vec<_> = hosts.into_iter().collect();
    let any_named = hosts.iter().any(|it| !it.0.0);
    let crowded = hosts
        .iter()
        .filter(|it| it.1.len() > MAX_NICS)
        .map(|it| it.0.1);
    let crowded: Vec<&str> = crowded.collect();
    if !crowded.is_empty() {
        network.notes.push(format!(
            "{} keep only {MAX_NICS} of their ports",
            listed(&crowded)
        ));
    }
    for (_, plugs) in &mut hosts {
        plugs.sort_by_key(|plug| plug.0);
        plugs.truncate(MAX_NICS);
    }
    let devices = |plugs: &[Plug]| Vec::from_iter(plugs.iter().map(|plug| plug.0));
    let most = hosts.iter().map(|it| it.1.len()).max().unwrap_or(1);
    let fullest = hosts.iter().filter(|it| it.1.len() == most);
    network.devices = usual(fullest.map(|it| devices(&it.1))).unwrap_or_default();

    let candidates = hosts.iter().filter(|it| it.0.0 != any_named);
    let enough = usual(candidates.map(|it| it.1.len())).unwrap_or(1);
    let class = |((unnamed, _), plugs): &((bool, &str), Vec<Plug>)| {
        (*unnamed && any_named, plugs.len() < enough)
    };
    hosts.sort_by_cached_key(|it| (class(it), natural(it.0.1)));
    network.job = hosts
        .iter()
        .filter(|it| class(it) == (false, false))
        .count();
    let short = hosts
        .iter()
        .filter(|it| class(it) == (false, true))
        .map(|it| it.0.1);
    let short: Vec<&str> = short.collect();
    if !short.is_empty() {
        network.notes.push(format!(
            "{} have fewer than the usual {enough} ports, and are not in the default job",
            listed(&short)
        ));
    }
    for ((_, name), plugs) in hosts {
        // A host that lacks a cable keeps its other devices on their rails.
        let rail = |plug: &Plug| {
            network
                .devices
                .iter()
                .position(|it| it.is_some() && *it == plug.0)
        };
        let rails: Option<Vec<usize>> = plugs.iter().map(rail).collect();
        let rails = rails.filter(|rails| rails.is_sorted_by(|a, b| a < b));
        let nics = rails.unwrap_or_else(|| (0..plugs.len()).collect());
        let ports = nics
            .into_iter()
            .zip(plugs)
            .map(|(nic, (_, switch, speed))| Port { nic, switch, speed });
        network.hosts.push(Host {
            name: name.to_owned(),
            ports: ports.collect(),
        });
    }
}

/// A key by which `ant9` comes before `ant10`.
fn natural(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| {
        (
            if run[0].is_ascii_digit() {
                run.len()
            } else {
                0
            },
            run,
        )
    })
    .collect()
}
