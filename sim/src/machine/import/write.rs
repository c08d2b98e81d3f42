//! The text of the machine file.

use std::fmt::Write;
use std::path::Path;

use gatherkit::input::compress_hosts;
use toml_edit::Value;

use super::network::{Network, Speed, usual};
use super::node::{Join, Level, Node};
use crate::machine::typical::Software;

/// What NCCL expects of one NVLink of a V100, an A100 or an H100, in GB/s.
const NVLINK: u32 = 20;

pub(super) fn machine_file(
    files: &[String],
    notes: &[String],
    network: Option<&Network>,
    node: &Node,
) -> String {
    let software = if node.levels.is_empty() {
        Software::Mpi
    } else {
        Software::Nccl
    };
    let files = files.iter().map(|file| {
        let name = Path::new(file).file_name().unwrap_or(file.as_ref());
        name.to_string_lossy().into_owned()
    });
    let description = Value::from(format!(
        "Imported from {}",
        Vec::from_iter(files).join(", ")
    ));
    let mut text = "# Each value is marked read (from the site's files), assumed or set. `gatherkit calibrate\n\
                    # --machine` fits the assumed times and rates to benchmarks.\n"
        .to_owned();
    for note in notes {
        let _ = writeln!(text, "# - {note}");
    }
    let _ = writeln!(
        text,
        "format = 1\nname = \"imported\"\ndescription = {description}\n\n[job]"
    );
    if let Some(network) = network.filter(|it| it.job < it.hosts.len()) {
        let _ = writeln!(
            text,
            "nodes = {}  # read: the hosts that take jobs come first",
            network.job
        );
    }
    text += &match node.levels.last() {
        Some(gpus) => format!(
            "ranks_per_node = {}  # read: one for each GPU\n",
            gpus.count
        ),
        None => "ranks_per_node = 1  # assumed\n".to_owned(),
    };
    let _ = writeln!(
        text,
        "call_overhead = \"{}\"  # assumed",
        software.call_overhead()
    );
    node.levels.iter().for_each(|it| level(&mut text, it));

    let _ = writeln!(text, "\n[nic]\ncount = {}  # {}", node.nics, node.source);
    if !node.nearest.is_empty() {
        let _ = writeln!(
            text,
            "level = \"gpu\"\nparts = {:?}  # read: the nearest GPU of each",
            node.nearest
        );
    } else if software == Software::Nccl && node.nics > 1 {
        text += "level = \"gpu\"  # assumed: evenly and in order\n";
    }
    text += "latency = \"450 ns\"  # assumed\nqueues = \"per-peer\"  # assumed\n";

    let hosts = network.iter().flat_map(|it| &it.hosts);
    let ports = usual(
        hosts
            .flat_map(|host| &host.ports)
            .filter_map(|port| port.speed),
    );
    let cables = usual(
        network
            .iter()
            .flat_map(|it| &it.cables)
            .filter_map(|it| it.speed),
    );
    text += &match ports {
        Some(speed) => format!(
            "\n[link.node]\nbandwidth = \"{}\"  # read: the usual cable of a host\n",
            rate(speed)
        ),
        None => "\n[link.node]\nbandwidth = \"100 Gbit/s\"  # assumed\n".to_owned(),
    };
    text += "latency = \"20 ns\"  # assumed\n";
    if let Some(speed) = cables {
        let _ = writeln!(
            text,
            "\n[link.local]\nbandwidth = \"{}\"  # read: the usual cable between switches",
            rate(speed)
        );
    }
    let _ = write!(
        text,
        "\n{}\n[topology]\nswitch_latency = \"130 ns\"  # assumed\n",
        software.tables()
    );
    match network {
        Some(network) => graph(&mut text, network, node.nics, [ports, cables]),
        None => {
            text +=
                "kind = \"switch\"  # assumed: no file shows the network\nnodes = 32  # assumed\n"
        }
    }
    text
}

fn rate(megabits: u32) -> String {
    format!("{} Gbit/s", f64::from(megabits) / 1e3)
}

fn level(text: &mut String, Level { name, count, join }: &Level) {
    let _ = writeln!(text, "\n[node.{name}]\ncount = {count}  # read");
    *text += &match join {
        Join::Host => "bandwidth = \"20 GB/s\"  # assumed: the links between CPUs\n".to_owned(),
        Join::Pcie => "bandwidth = \"20 GB/s\"  # assumed: 16 lanes of PCIe 4\n".to_owned(),
        Join::Switch(links) => format!(
            "join = \"switch\"  # assumed: no GPU has {links} NVLinks for each of its peers\n\
             bandwidth = \"{} GB/s\"  # assumed: {NVLINK} GB/s for each of {links} NVLinks\n",
            NVLINK * links
        ),
        Join::Direct(links) => {
            let links = links
                .iter()
                .map(|([a, b], cables)| format!("{a}-{b}x{cables}"));
            format!(
                "join = \"direct\"  # assumed: the matrix does not show a switch\n\
                 links = {:?}  # read\nbandwidth = \"{NVLINK} GB/s\"  # assumed: one NVLink\n",
                Vec::from_iter(links)
            )
        }
    };
}

/// `usual` is the speed of a host's cables, and that of the others.
fn graph(text: &mut String, network: &Network, nics: usize, usual: [Speed; 2]) {
    let names: Vec<&str> = network.hosts.iter().map(|host| &*host.name).collect();
    let _ = writeln!(
        text,
        "kind = \"graph\"\nhosts = \"{}\"  # read",
        compress_hosts(&names)
    );
    let is_cabled = !network.devices.is_empty();
    if !is_cabled {
        *text += "# topology.conf shows no cables. It is assumed that no level blocks: a link marked xN stands\n\
                  # for N of link.local, which is as much as lies below it. topology.efficiency = 0.5 halves them.\n";
    }
    *text += "edges = \"\"\"\n";
    let unusual = |speed: Speed, usual: Speed| {
        speed
            .filter(|_| speed != usual)
            .map_or(String::new(), |it| format!(" {}", rate(it)))
    };
    for (node, host) in network.hosts.iter().enumerate() {
        let leaves = host.ports.len();
        if nics == 1 || (leaves == 1 && !is_cabled) {
            let port = host.ports[0];
            let _ = writeln!(
                text,
                "n{node} {}{}",
                network.switches[port.switch],
                unusual(port.speed, usual[0])
            );
            continue;
        }
        for nic in 0..nics {
            let port = match is_cabled {
                true => host.ports.iter().find(|port| port.nic == nic),
                false => host.ports.get(nic * leaves / nics),
            };
            // A host keeps a cable even if it is on none of the NICs that are asked for.
            let spare = host
                .ports
                .first()
                .filter(|_| nic == 0 && host.ports.iter().all(|it| it.nic >= nics));
            if let Some(port) = port.or(spare) {
                let _ = writeln!(
                    text,
                    "n{node}/{nic} {}{}",
                    network.switches[port.switch],
                    unusual(port.speed, usual[0])
                );
            }
        }
    }
    let leaves = network
        .hosts
        .iter()
        .map(|host| host.ports.len())
        .max()
        .unwrap_or(1);
    for cable in &network.cables {
        let [from, to] = cable.ends.map(|end| &network.switches[end]);
        let _ = match cable.hosts {
            Some(ports) => writeln!(text, "{from} {to} x{}", (ports * nics).div_ceil(leaves)),
            None => writeln!(text, "{from} {to}{}", unusual(cable.speed, usual[1])),
        };
    }
    *text += "\"\"\"\n";
}
