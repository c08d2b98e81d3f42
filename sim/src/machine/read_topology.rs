//! The tables `topology`, `link` and `slow_links` of a machine file.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::MachineError;
use super::hosts::Hosts;
use super::section::{Read, Section, parse_count};
use super::time::Time;
use super::units::Unit;
use crate::machine::topology::{
    Cable, DOWN, Dragonfly, EdgeList, Faults, MAX_NODES, Routing, Shape, Stage, Topology,
};

pub(super) const SLOWDOWN: RangeInclusive<f64> = 1.0..=1e6;
const SIZE: RangeInclusive<u32> = 1..=MAX_NODES as u32;

/// The keys of every kind of topology.
const COMMON_KEYS: [&str; 7] = [
    "kind",
    "hosts",
    "switch_latency",
    "routing",
    "efficiency",
    "multicast",
    "first_node",
];

#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub(super) keys: &'static [&'static str],
    read: fn(&Section<'_>, u32) -> Read<Shape>,
}

const fn kind(keys: &'static [&str], read: fn(&Section<'_>, u32) -> Read<Shape>) -> Kind {
    Kind { keys, read }
}

const DRAGONFLY_KEYS: &[&str] = &[
    "groups",
    "switches_per_group",
    "nodes_per_group",
    "global_links",
];
const DRAGONFLY_PLUS_KEYS: &[&str] = &[
    "groups",
    "switches_per_group",
    "spines_per_group",
    "nodes_per_group",
    "global_links",
];

pub(super) const KINDS: [(&str, Kind); 6] = [
    ("switch", kind(&["nodes"], read_switch)),
    (
        "fat-tree",
        kind(
            &["radix", "stages", "taper", "global_from", "rails"],
            read_fat_tree,
        ),
    ),
    ("dragonfly", kind(DRAGONFLY_KEYS, read_dragonfly)),
    ("dragonfly+", kind(DRAGONFLY_PLUS_KEYS, read_dragonfly_plus)),
    (
        "torus",
        kind(&["dimensions", "nodes_per_switch"], read_torus),
    ),
    ("graph", kind(&["edges", "file"], read_graph)),
];

pub(super) fn read_topology(
    top: &Section<'_>,
    nics: u32,
    host_latency: Time,
) -> Read<(Topology, Hosts)> {
    let section = top.section("topology")?;
    let Some(kind) = section.choice("kind", &KINDS)? else {
        let all = KINDS.iter().flat_map(|(_, kind)| kind.keys.iter().copied());
        let all: Vec<&str> = COMMON_KEYS.into_iter().chain(all).collect();
        return Err(section.allow(&all)?.missing("kind"));
    };
    let section = section.allow(&[&COMMON_KEYS, kind.keys].concat())?;
    let shape = (kind.read)(&section, nics)?;
    shape
        .check_size()
        .map_err(|reason| section.invalid("kind", reason))?;

    let routings = [
        ("static", Routing::Static),
        ("adaptive", Routing::Adaptive),
        ("spray", Routing::Spray),
    ];
    let routing = section.choice("routing", &routings)?;
    if routing == Some(Routing::Spray) && matches!(shape, Shape::Torus { .. } | Shape::Graph(_)) {
        return Err(section.invalid("routing", "it needs a fat tree or a dragonfly"));
    }
    section.count("first_node", 0..=u32::MAX)?;

    let links = top.section("link")?.allow(&["node", "local", "global"])?;
    let node = read_cable(&links, "node", None)?;
    let local = read_cable(&links, "local", Some(node))?;
    let mut topology = Topology {
        shape,
        nics,
        queueing: Time::ZERO,
        host_latency,
        routing: routing.unwrap_or(Routing::Adaptive),
        switch_latency: section.time("switch_latency")?.unwrap_or_default(),
        efficiency: section.number("efficiency", 0.001..=1.0)?.unwrap_or(1.0),
        node,
        local,
        global: read_cable(&links, "global", Some(local))?,
        faults: Faults::default(),
    };

    let hosts = section.parsed("hosts", |list| Hosts::parse(list, topology.shape.nodes()))?;
    let hosts = hosts.unwrap_or_default();
    let slow = top.section("slow_links")?;
    for key in slow.keys() {
        let factor = match slow.text(key)? {
            Some(word) if word.trim().eq_ignore_ascii_case("down") => DOWN,
            Some(word) if word.trim().starts_with(char::is_alphabetic) => {
                return Err(slow.invalid(key, "expected how many times slower it is, or `down`"));
            }
            _ => slow.number(key, SLOWDOWN)?.unwrap_or(1.0),
        };
        let degraded = topology.degrade(&hosts.numbered(key), factor);
        degraded.map_err(|reason| slow.invalid(key, reason))?;
    }
    Ok((topology, hosts))
}

fn read_cable(links: &Section<'_>, class: &str, default: Option<Cable>) -> Read<Cable> {
    let link = links.section(class)?.allow(&["bandwidth", "latency"])?;
    let pace = link.pace("bandwidth")?.or(default.map(|cable| cable.pace));
    let latency = link.time("latency")?.or(default.map(|cable| cable.latency));
    Ok(Cable {
        pace: pace.ok_or_else(|| link.missing("bandwidth"))?,
        latency: latency.unwrap_or_default(),
    })
}

fn size(section: &Section<'_>, key: &str) -> Read<u32> {
    let size = section.count(key, SIZE)?;
    size.ok_or_else(|| section.missing(key))
}

fn sizes(section: &Section<'_>, key: &str) -> Read<Vec<u32>> {
    let sizes = section.list(key, |text| parse_count(text, &SIZE))?;
    sizes.ok_or_else(|| section.missing(key))
}

fn read_switch(section: &Section<'_>, _nics: u32) -> Read<Shape> {
    Ok(Shape::FatTree(vec![Stage {
        down: size(section, "nodes")?,
        up: 0,
        rails: 1,
        global: false,
        taper: [1.0; 2],
    }]))
}

fn read_fat_tree(section: &Section<'_>, nics: u32) -> Read<Shape> {
    let radix = sizes(section, "radix")?;
    let stages = match section.count("stages", 1..=24)? {
        Some(stages) => stages as usize,
        None if (2..=24).contains(&radix.len()) => radix.len(),
        None => return Err(section.missing("stages")),
    };
    let taper = section.list("taper", |text| {
        let (down, up) = text.split_once(':').unwrap_or((text, "1"));
        let side = Unit::Ratio(0.01, 1e6);
        Ok(side.parse(down)? / side.parse(up)?)
    })?;
    let taper = taper.unwrap_or_else(|| vec![1.0]);
    let lists = [
        ("radix", radix.len(), stages),
        ("taper", taper.len(), stages - 1),
    ];
    for (key, given, needed) in lists {
        if given != 1 && given != needed {
            let reason = format!("{stages} stages need one value or {needed}, not {given}");
            return Err(section.invalid(key, reason));
        }
    }
    let global_from = section.count("global_from", 2..=24)?.unwrap_or(u32::MAX);
    let rails = if section.flag("rails")? == Some(true) {
        nics
    } else {
        1
    };
    if rails > 1 && stages == 1 {
        return Err(section.invalid("rails", "they need a second stage to join them"));
    }
    let stage = |index: usize| {
        let down = radix[index % radix.len()] * if index == 1 { rails } else { 1 };
        let ports = f64::from(if index == 0 {
            down * nics / rails
        } else {
            down
        });
        let up = (ports / taper[index % taper.len()]).round().max(1.0) as u32;
        Stage {
            down,
            rails: if index == 0 { rails } else { 1 },
            up: if index + 1 == stages { 0 } else { up },
            global: index as u32 + 2 >= global_from,
            taper: [taper[index % taper.len()], ports / f64::from(up)],
        }
    };
    Ok(Shape::FatTree((0..stages).map(stage).collect()))
}

fn read_groups(section: &Section<'_>, spines: u32) -> Read<Shape> {
    Ok(Shape::Dragonfly(Dragonfly {
        groups: size(section, "groups")?,
        switches: size(section, "switches_per_group")?,
        spines,
        nodes: size(section, "nodes_per_group")?,
        global_links: section.count("global_links", SIZE)?.unwrap_or(1),
    }))
}

fn read_dragonfly(section: &Section<'_>, _nics: u32) -> Read<Shape> {
    read_groups(section, 0)
}

fn read_dragonfly_plus(section: &Section<'_>, _nics: u32) -> Read<Shape> {
    read_groups(section, size(section, "spines_per_group")?)
}

fn read_torus(section: &Section<'_>, _nics: u32) -> Read<Shape> {
    Ok(Shape::Torus {
        dimensions: sizes(section, "dimensions")?,
        nodes_per_switch: section.count("nodes_per_switch", SIZE)?.unwrap_or(1),
    })
}

fn read_graph(section: &Section<'_>, nics: u32) -> Read<Shape> {
    // Loading has replaced `file` by `edges`, unless both were given.
    if section.text("file")?.is_some() {
        return Err(section.invalid("file", "give either `file` or `edges`"));
    }
    let edges = section.text("edges")?;
    let edges = edges.ok_or_else(|| section.missing("edges"))?;
    let list = EdgeList::parse(&edges).map_err(|(line, reason)| match line {
        Some(line) => MachineError::at(Some(section.first_line("edges") + line - 1), reason),
        None => section.invalid("edges", reason),
    })?;
    if let Some(needed) = list.nics().filter(|&needed| needed > nics) {
        let reason = format!(
            "they name NIC {}, so nic.count must be at least {needed}",
            needed - 1
        );
        return Err(section.invalid("edges", reason));
    }
    Ok(Shape::Graph(Arc::new(list)))
}
