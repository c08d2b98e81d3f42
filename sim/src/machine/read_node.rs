//! The tables `node` and `nic` of a machine file.

use gatherkit::text::suggest;

use super::inside::Inside;
use super::section::{Read, Section, canonical, parse_count};
use super::spec::{Assignment, Nic};
use super::topology::Cable;

const MAX_LEVELS: usize = 8;
const MAX_PARTS: u32 = 256;
/// Every pair of so many parts can have a link.
const MAX_DIRECT_PARTS: u32 = 72;

pub(super) fn read_nic(nic: Section<'_>) -> Read<Nic> {
    let nic = nic.allow(&[
        "count",
        "latency",
        "gap",
        "level",
        "parts",
        "assignment",
        "queues",
        "offload",
        "offload_overhead",
    ])?;
    let assignments = [
        ("in-turn", Assignment::InTurn),
        ("in-order", Assignment::InOrder),
        ("first", Assignment::First),
    ];
    Ok(Nic {
        count: nic.count("count", 1..=16)?.unwrap_or(1),
        gap: nic.time("gap")?.unwrap_or_default(),
        assignment: nic
            .choice("assignment", &assignments)?
            .unwrap_or(Assignment::InTurn),
        queue_per_peer: (nic.choice("queues", &[("one", false), ("per-peer", true)])?)
            .unwrap_or(false),
        offload: nic.flag("offload")?.unwrap_or(false),
    })
}

pub(super) fn read_inside(top: &Section<'_>, nics: u32) -> Read<Inside> {
    let all = top.section("node")?;
    let mut levels = Vec::new();
    for name in all.keys() {
        if levels.len() == MAX_LEVELS {
            return Err(all.invalid(name, format!("the limit is {MAX_LEVELS} levels")));
        }
        let unnamed = |_| all.invalid(name, format!("name the level too: node.socket.{name}"));
        let level = all.section(name).map_err(unnamed)?;
        let level = level.allow(&["count", "latency", "bandwidth", "join", "links"])?;
        let count = level.count("count", 1..=MAX_PARTS)?;
        levels.push((count.ok_or_else(|| level.missing("count"))?, name, level));
    }
    levels.sort_by_key(|level| level.0);

    let mut inside = Inside::default();
    for (count, name, level) in levels {
        let above = inside.leaves();
        if let Some(outer) = inside.levels.last().filter(|_| count % above != 0) {
            let reason = format!(
                "it counts a whole node's parts, so the {above} of `{}` must divide it",
                outer.name
            );
            return Err(level.invalid("count", reason));
        }
        let cable = Cable {
            pace: level.pace("bandwidth")?.unwrap_or_default(),
            latency: level.time("latency")?.unwrap_or_default(),
        };
        let direct = read_direct(&level, count, count / above)?;
        let divided = inside.divide((canonical(name), count, cable), direct.as_deref());
        divided.map_err(|[a, b]| level.invalid("links", format!("no path joins {a} and {b}")))?;
    }

    let nic = top.section("nic")?;
    inside.memory = read_level(&top.section("memory")?, &inside)?;
    if let Some(level) = read_level(&nic, &inside)? {
        let count = inside.levels[level].count;
        let parts = nic.list("parts", |text| parse_count(text, &(0..=count - 1)))?;
        let parts = parts.unwrap_or_else(|| (0..nics).map(|nic| nic * count / nics).collect());
        if parts.len() != nics as usize {
            return Err(nic.invalid("parts", format!("expected one for each of {nics} NICs")));
        }
        inside.nics = Some((level, parts));
    } else if nic.text("parts")?.is_some() {
        return Err(nic.invalid("parts", "say in nic.level which level they are parts of"));
    }
    Ok(inside)
}

/// The level that a table's key `level` names.
fn read_level(section: &Section<'_>, inside: &Inside) -> Read<Option<usize>> {
    let names = inside.levels.iter().map(|level| level.name.as_str());
    section.parsed("level", |text| {
        let found = names.clone().position(|name| name == canonical(text));
        found.ok_or_else(|| match inside.levels.is_empty() {
            true => format!("there is no table [node.{}]", text.trim()),
            false => suggest(text, names),
        })
    })
}

/// Pairs of parts, and the cables between them.
type Pairs = Vec<([u32; 2], u32)>;

/// Gives nothing for a level whose parts are joined by a switch.
fn read_direct(level: &Section<'_>, count: u32, siblings: u32) -> Read<Option<Pairs>> {
    let is_direct = level.choice("join", &[("switch", false), ("direct", true)])?;
    let listed = level.parsed("links", |text| parse_pairs(text, count, siblings))?;
    if is_direct == Some(false) && listed.is_some() {
        return Err(level.invalid("links", "they need join = \"direct\""));
    }
    if is_direct != Some(true) && listed.is_none() {
        return Ok(None);
    }
    if count > MAX_DIRECT_PARTS {
        let limit = format!("the limit with direct links is {MAX_DIRECT_PARTS}");
        return Err(level.invalid("count", limit));
    }
    let later = |a: u32| (a + 1..a - a % siblings + siblings).map(move |b| ([a, b], 1));
    Ok(listed.or_else(|| Some((0..count).flat_map(later).collect())))
}

/// Reads `0-1x2, 0-2`.
fn parse_pairs(text: &str, count: u32, siblings: u32) -> Result<Pairs, String> {
    let mut pairs = Pairs::new();
    let items = text.split(|c: char| c == ';' || c == ',' || c.is_whitespace());
    for item in items.filter(|item| !item.is_empty()) {
        let (ends, cables) = item.split_once(['x', 'X', '×']).unwrap_or((item, "1"));
        let form =
            || format!("`{item}`: expected two parts, and perhaps their cables: 0-1 or 0-1x2");
        let (a, b) = ends.split_once('-').ok_or_else(form)?;
        let number =
            |text, range| parse_count(text, &range).map_err(|why| format!("`{item}`: {why}"));
        let (a, b) = (number(a, 0..=count - 1)?, number(b, 0..=count - 1)?);
        let ends = [a.min(b), a.max(b)];
        let fault = match () {
            _ if a == b => "joins a part to itself",
            _ if a / siblings != b / siblings => "crosses the level above; leave that level out",
            _ if pairs.iter().any(|pair| pair.0 == ends) => "names a pair again",
            _ => {
                pairs.push((ends, number(cables, 1..=1024)?));
                continue;
            }
        };
        return Err(format!("`{item}` {fault}"));
    }
    Ok(pairs)
}
