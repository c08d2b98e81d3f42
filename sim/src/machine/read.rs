//! From the text of a machine file to its parameters.

use std::collections::BTreeMap;

use gatherkit::text::format_size;
use gatherkit::{Layout, NetworkMulticast};
use toml_edit::Document;

use super::MachineError;
use super::allocation::{Allocation, parse_nodes};
use super::hosts::Hosts;
use super::measured::Measured;
use super::read_node::{read_inside, read_nic};
use super::read_topology::{SLOWDOWN, read_topology};
use super::section::{Read, Section, Source, line_at};
use super::spec::{Assignment, Bus, Memory, Mode, Packets, Protocol, Spec};
use super::surroundings::Surroundings;
use super::topology::Shape;
use super::{loggops::LogGops, time::Time, units::Pace};

/// The version of the file format.
const FORMAT: u32 = 1;
const MAX_PROTOCOLS: usize = 64;

const SECTIONS: &[&str] = &[
    "format",
    "name",
    "description",
    "job",
    "topology",
    "link",
    "node",
    "nic",
    "bus",
    "memory",
    "protocol",
    "shared_memory",
    "packet",
    "simulation",
    "measured",
    "background",
    "degraded",
    "slow_nodes",
    "slow_links",
];
const PROTOCOL_KEYS: [&str; 9] = [
    "from",
    "mode",
    "send_overhead",
    "recv_overhead",
    "latency",
    "send_copy",
    "recv_copy",
    "bandwidth",
    "rank_bandwidth",
];

pub(super) fn parse(text: &str) -> Read<Document<String>> {
    Document::parse(text.to_owned()).map_err(|error| {
        let line = error.span().map(|span| line_at(text, span.start));
        MachineError::at(line, format!("this is not TOML: {}", error.message()))
    })
}

/// The model in a file that has the key `loggops` in place of a network.
pub(super) fn read_loggops(text: &str) -> Read<Option<LogGops>> {
    let file = parse(text)?;
    let source = Source::new(&file, BTreeMap::new());
    let top = source.top();
    let parse = |list: &str| format!("loggops:{list}").parse::<LogGops>();
    let model = top.parsed("loggops", |list| parse(list).map_err(|e| e.to_string()))?;
    if model.is_some() {
        check_format(&top.allow(&["format", "loggops"])?)?;
    }
    Ok(model)
}

pub(super) fn write_loggops(model: &LogGops) -> String {
    let list = model.to_string().replace("loggops:", "");
    format!("format = {FORMAT}\nloggops = \"{list}\"  # ns, ns a byte (G, O) and bytes (S)\n")
}

fn check_format(top: &Section<'_>) -> Read<()> {
    match top.count("format", 0..=u32::MAX)? {
        Some(FORMAT) => Ok(()),
        Some(_) => Err(top.invalid("format", format!("this version reads format {FORMAT}"))),
        None => Err(MachineError::new(format!(
            "a machine file starts with `format = {FORMAT}`; `gatherkit machine show qsnet2` prints one"
        ))),
    }
}

pub(super) fn read_spec(top: Section<'_>) -> Read<Spec> {
    check_format(&top)?;
    let top = top.allow(SECTIONS)?;

    let mut nic = read_nic(top.section("nic")?)?;
    let nic_latency = top.section("nic")?.time("latency")?.unwrap_or_default();
    let inside = read_inside(&top, nic.count)?;
    let bus = top.section("bus")?;
    let bus = bus.allow(&["bandwidth", "latency", "duplex"])?;
    let host_latency = nic_latency + bus.time("latency")?.unwrap_or_default();
    let (topology, hosts) = read_topology(&top, nic.count, host_latency)?;
    // NICs that lead to different switches are rails, and each serves a run of ranks.
    let are_rails = match &topology.shape {
        Shape::Graph(list) => list.nics().is_some(),
        shape => shape.rails() > 1,
    };
    if are_rails && inside.nics.is_none() && top.section("nic")?.text("assignment")?.is_none() {
        nic.assignment = Assignment::InOrder;
    }
    let capacity = topology.shape.nodes();
    let reaches = [
        ("none", NetworkMulticast::None),
        ("contiguous", NetworkMulticast::Contiguous),
        ("any", NetworkMulticast::Any),
    ];
    let multicast = top.section("topology")?.choice("multicast", &reaches)?;
    let slow_nodes = read_slow_nodes(&top.section("slow_nodes")?, &hosts, capacity)?;
    let memory = read_memory(top.section("memory")?)?;

    let job = top.section("job")?;
    let job = job.allow(&["nodes", "ranks_per_node", "allocation", "call_overhead"])?;
    let allocation = job.parsed("allocation", |text| Allocation::parse(text, capacity))?;
    let available = match &allocation {
        Some(Allocation::Listed(nodes)) => nodes.len(),
        _ => capacity,
    };
    let counts = || 1..=Layout::MAX_RANKS as u32;
    let nodes = job.count("nodes", counts())?;

    let simulation = top
        .section("simulation")?
        .allow(&["model", "chunk", "max_chunks"])?;
    let by_packet = simulation.choice("model", &[("fast", false), ("packet", true)])?;
    let chunk = simulation.size("chunk")?.unwrap_or(1 << 20);
    if chunk == 0 {
        return Err(simulation.invalid("chunk", "a chunk holds at least one byte"));
    }

    let mut remote = read_protocols(&top, ("protocol", "rails"), &memory, nic.count)?;
    let mut local = read_protocols(&top, ("shared_memory", "memory_overhead"), &memory, 1)?;
    let Some(&smallest) = remote.first() else {
        let needed = "there is no protocol; add one under a heading such as [protocol.eager]";
        return Err(top.error("protocol", needed));
    };
    if local.is_empty() {
        local.push(Protocol {
            mode: Mode::Eager,
            latency: Time::ZERO,
            send_copy: Pace::FREE,
            recv_copy: memory.copy,
            ..smallest
        });
    }
    let on_nic = top.section("nic")?.time("offload_overhead")?;
    for protocol in remote.iter_mut().filter(|_| nic.offload) {
        (protocol.send_copy, protocol.recv_copy) = (Pace::FREE, Pace::FREE);
        protocol.send_overhead = on_nic.unwrap_or(protocol.send_overhead);
        protocol.recv_overhead = on_nic.unwrap_or(protocol.recv_overhead);
    }

    Ok(Spec {
        name: top.text("name")?.unwrap_or_else(|| "custom".to_owned()),
        description: top.text("description")?.unwrap_or_default(),
        nodes: nodes.map_or(available, |nodes| available.min(nodes as usize)),
        ranks_per_node: job.count("ranks_per_node", counts())?.unwrap_or(1) as usize,
        allocation: allocation.unwrap_or(Allocation::Contiguous),
        hosts: hosts.into(),
        call_overhead: job.time("call_overhead")?.unwrap_or_default(),
        topology,
        inside,
        measured: Measured::read(&top)?,
        surroundings: Surroundings::read(&top)?,
        multicast: multicast.unwrap_or_default(),
        nic,
        bus: Bus {
            pace: bus.pace("bandwidth")?.unwrap_or_default(),
            duplex: bus.flag("duplex")?.unwrap_or(true),
        },
        memory,
        remote,
        local,
        packets: read_packets(top.section("packet")?)?,
        by_packet: by_packet.unwrap_or(false),
        chunk,
        max_chunks: simulation.count("max_chunks", 1..=4096)?.unwrap_or(4),
        slow_nodes,
    })
}

fn read_packets(packet: Section<'_>) -> Read<Packets> {
    let packet = packet.allow(&["payload", "header", "virtual_channels", "buffer"])?;
    let size = |key, default: u64, least: u64, most: u64| match packet.size(key)?.unwrap_or(default)
    {
        size if (least..=most).contains(&size) => Ok(size),
        _ => Err(packet.invalid(key, format!("expected {least} B to {}", format_size(most)))),
    };
    let (payload, header) = (
        size("payload", 4096, 8, 1 << 24)?,
        size("header", 0, 0, 1 << 16)?,
    );
    if packet
        .size("buffer")?
        .is_some_and(|buffer| buffer < payload + header)
    {
        let least = payload + header;
        return Err(packet.invalid(
            "buffer",
            format!("it must hold one packet, whose payload and header are {least} B"),
        ));
    }
    Ok(Packets {
        payload,
        header,
        channels: packet.count("virtual_channels", 1..=16)?.unwrap_or(2),
        buffer: size("buffer", 2 * (payload + header), payload + header, 1 << 40)?,
    })
}

fn read_memory(memory: Section<'_>) -> Read<Memory> {
    let memory = memory.allow(&[
        "copy",
        "copy_overhead",
        "bandwidth",
        "cache",
        "first_touch_bandwidth",
        "first_touch_from",
        "multicast",
        "level",
    ])?;
    let pace = memory.pace("bandwidth")?.unwrap_or_default();
    let cache = memory.size("cache")?.unwrap_or(0);
    Ok(Memory {
        copy: memory.pace("copy")?.ok_or_else(|| memory.missing("copy"))?,
        copy_overhead: memory.time("copy_overhead")?.unwrap_or_default(),
        pace,
        cache: if pace == Pace::FREE { u64::MAX } else { cache },
        first_touch: memory.pace("first_touch_bandwidth")?.unwrap_or_default(),
        first_touch_from: memory.size("first_touch_from")?.unwrap_or(0),
        multicast: memory.flag("multicast")?.unwrap_or(true),
    })
}

/// `own` is the key that only this family of protocols has.
fn read_protocols(
    top: &Section<'_>,
    (family, own): (&str, &str),
    memory: &Memory,
    nics: u32,
) -> Read<Vec<Protocol>> {
    let all = top.section(family)?;
    let mut protocols: Vec<(Protocol, &str)> = Vec::new();
    for name in all.keys() {
        if protocols.len() == MAX_PROTOCOLS {
            return Err(all.invalid(name, format!("the limit is {MAX_PROTOCOLS} protocols")));
        }
        let section = all.section(name).map_err(|_| {
            let hint = format!("name the protocol too, as in {family}.NAME.{name}");
            all.invalid(name, hint)
        })?;
        let section = section.allow(&[&PROTOCOL_KEYS[..], &[own]].concat())?;
        let protocol = read_protocol(&section, memory, nics)?;
        let is_pushed = protocol.recv_copy == Pace::FREE && top.section("node")?.keys().count() > 0;
        for key in ["bandwidth", "rank_bandwidth"] {
            if family != "protocol" && !is_pushed && section.text(key)?.is_some() {
                let reason = "inside a node it needs a table such as [node.gpu], and no recv_copy";
                return Err(section.invalid(key, reason));
            }
        }
        if let Some((_, other)) = protocols.iter().find(|p| p.0.from == protocol.from) {
            let hint = gatherkit::text::suggest(name, protocols.iter().map(|p| p.1));
            return Err(match section.text("from")? {
                Some(_) => section.invalid("from", format!("`{other}` starts at the same size")),
                None => all.invalid(name, format!("a further protocol needs `from`; {hint}")),
            });
        }
        protocols.push((protocol, name));
    }
    protocols.sort_by_key(|(protocol, _)| protocol.from);
    if let Some((Protocol { from: 1.., .. }, name)) = protocols.first() {
        let reason = "the first protocol must start from 0 B";
        return Err(all.section(name)?.invalid("from", reason));
    }
    Ok(protocols.into_iter().map(|entry| entry.0).collect())
}

fn read_protocol(section: &Section<'_>, memory: &Memory, nics: u32) -> Read<Protocol> {
    let modes = [
        ("eager", Mode::Eager),
        ("acknowledged", Mode::Acknowledged),
        ("rendezvous", Mode::Rendezvous),
    ];
    let copy = |key| match section.flag(key) {
        Ok(Some(true)) => Ok(memory.copy),
        Ok(_) => Ok(Pace::FREE),
        Err(_) => section.pace(key).map(Option::unwrap_or_default),
    };
    Ok(Protocol {
        from: section.size("from")?.unwrap_or(0),
        mode: section.choice("mode", &modes)?.unwrap_or(Mode::Eager),
        send_overhead: section.time("send_overhead")?.unwrap_or_default(),
        recv_overhead: section.time("recv_overhead")?.unwrap_or_default(),
        latency: section.time("latency")?.unwrap_or_default(),
        send_copy: copy("send_copy")?,
        recv_copy: copy("recv_copy")?,
        memory_overhead: section.time("memory_overhead")?.unwrap_or_default(),
        message_pace: section.pace("bandwidth")?.unwrap_or_default(),
        rank_pace: section.pace("rank_bandwidth")?.unwrap_or_default(),
        rails: section.count("rails", 1..=16)?.unwrap_or(1).min(nics),
    })
}

fn read_slow_nodes(section: &Section<'_>, hosts: &Hosts, capacity: usize) -> Read<Vec<(u32, f64)>> {
    let mut slow = BTreeMap::new();
    for key in section.keys() {
        let nodes = parse_nodes(hosts.numbered(key).trim_start_matches('n'), capacity);
        let nodes = nodes.map_err(|reason| section.invalid(key, reason))?;
        let factor = section.number(key, SLOWDOWN)?.unwrap_or(1.0);
        slow.extend(nodes.into_iter().map(|node| (node, factor)));
    }
    Ok(slow.into_iter().collect())
}
