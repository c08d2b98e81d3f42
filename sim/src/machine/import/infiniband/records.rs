//! The records of the file, as devices and their cables.

use std::collections::BTreeMap;

use gatherkit::table::{TableError, lines};

use crate::machine::import::network::{MAX_CABLES, MAX_SWITCHES, Speed, within};
use crate::machine::import::{is_wrapping, shown};

/// What one lane carries after its encoding, in Mbit/s.
const LANES: [(&str, u32); 9] = [
    ("sdr", 2_000),
    ("ddr", 4_000),
    ("qdr", 8_000),
    ("fdr10", 10_000),
    ("fdr", 13_636),
    ("edr", 25_000),
    ("hdr", 50_000),
    ("ndr", 100_000),
    ("xdr", 200_000),
];
/// How lines start that say nothing of cables: identifiers, headings of `-g`, and complaints.
const ASIDES: [&str; 13] = [
    "#",
    "vendid",
    "devid",
    "switchguid",
    "caguid",
    "rtguid",
    "chassis",
    "non-chassis",
    "hostname:",
    "ibwarn",
    "src/",
    "libibnetdisc/",
    "discover",
];

/// A switch, an adapter or a router, under its identifier such as `s-0002c90200417670`.
#[derive(Default)]
pub(super) struct Device<'a> {
    pub(super) description: &'a str,
    /// The `sysimgguid` that the devices of one chassis or card share.
    pub(super) system: Option<&'a str>,
    /// The first line that names it, and whether it has a record.
    pub(super) line: usize,
    recorded: bool,
    pub(super) ports: BTreeMap<u32, Peer<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Peer<'a> {
    pub(super) id: &'a str,
    pub(super) port: u32,
    pub(super) speed: Speed,
}

pub(super) type Devices<'a> = BTreeMap<&'a str, Device<'a>>;

pub(in crate::machine::import) fn is_own(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or("");
    let names_device = || ["\"s-", "\"h-"].iter().any(|id| line.contains(id));
    (matches!(first, "switch" | "ca") || first.starts_with('[')) && names_device()
}

/// The identifier in the first quotes, and what follows it.
fn identifier(text: &str) -> Option<(&str, &str)> {
    let (id, rest) = text.split_once('"')?.1.split_once('"')?;
    let (kind, guid) = id.split_once('-')?;
    let is_guid = guid.len() == 16 && guid.bytes().all(|byte| byte.is_ascii_hexdigit());
    (matches!(kind, "s" | "h" | "r") && is_guid).then_some((id, rest))
}

/// The description in the comment, which may itself hold quotes, and the words after it.
fn comment(rest: &str) -> (&str, &str) {
    let comment = rest.split_once('#').map_or("", |parts| parts.1);
    let quoted = comment
        .split_once('"')
        .and_then(|parts| parts.1.rsplit_once('"'));
    quoted.unwrap_or(("", comment))
}

fn port_number(text: &str) -> Option<u32> {
    text.trim_start()
        .strip_prefix('[')?
        .split_once(']')?
        .0
        .parse()
        .ok()
}

/// The speed in a word such as `4xhdr`. The tool prints question marks for what it does not know.
fn speed(words: &str) -> Result<Speed, String> {
    let is_speed =
        |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('x');
    let word = words.split_whitespace().rfind(is_speed);
    let Some((width, rate)) = word
        .filter(|it| !it.contains('?'))
        .and_then(|it| it.split_once('x'))
    else {
        return Ok(None);
    };
    let lanes = width
        .parse::<u32>()
        .ok()
        .filter(|it| [1, 2, 4, 8, 12].contains(it));
    let lane = LANES.iter().find(|lane| lane.0 == rate);
    let unknown = || {
        format!(
            "`{}x{}` is not a width and a speed, such as 4xHDR",
            shown(width),
            shown(rate)
        )
    };
    lanes
        .zip(lane)
        .map(|(lanes, lane)| Some(lanes * lane.1))
        .ok_or_else(unknown)
}

pub(super) fn parse(text: &str) -> Result<Devices<'_>, TableError> {
    let mut devices = Devices::new();
    let (mut current, mut system, mut ends, mut switches) = (None, None, 0, 0);
    for line in lines(text) {
        let (text, number) = (line.text.trim(), line.number);
        let first = text.split_whitespace().next().unwrap_or(text);
        let named = || Device {
            line: number,
            ..Device::default()
        };
        if let Some(guid) = text.strip_prefix("sysimgguid=") {
            system = guid.split_whitespace().next().filter(|&it| it != "0x0");
            current = None;
        } else if matches!(first, "switch" | "ca" | "rt")
            && (current.is_some() || text.contains('"'))
        {
            let expected =
                || line.error("expected the device's identifier, such as \"S-0002c90200417670\"");
            let (id, rest) = identifier(text).ok_or_else(expected)?;
            let device = devices.entry(id).or_insert_with(named);
            if std::mem::replace(&mut device.recorded, true) {
                return Err(
                    line.error(format!("{id} has a second record: the file holds two runs"))
                );
            }
            // A map of names changes only the descriptions on the lines of cables.
            if device.description.is_empty() {
                device.description = comment(rest).0;
            }
            (device.system, current) = (system.take(), Some(id));
            switches += usize::from(first == "switch");
            within(switches, MAX_SWITCHES, "switches", number)?;
        } else if text.starts_with('[') && !is_wrapping(text) {
            let own =
                current.ok_or_else(|| line.error("this port has no Switch or Ca line above it"))?;
            let peer = identifier(text)
                .and_then(|(id, rest)| Some((port_number(text)?, id, port_number(rest)?, rest)));
            let expected = || {
                line.error("expected a port and its peer, such as [1] \"S-0002c90200417670\"[7]")
            };
            let (port, id, peer_port, rest) = peer.ok_or_else(expected)?;
            let (description, words) = comment(rest);
            let speed = speed(words).map_err(|cause| line.error(cause))?;
            for ((near, port), far) in [
                ((own, port), (id, peer_port)),
                ((id, peer_port), (own, port)),
            ] {
                let device = devices.entry(near).or_insert_with(named);
                let peer = Peer {
                    id: far.0,
                    port: far.1,
                    speed,
                };
                let known = device.ports.entry(port).or_insert(peer);
                if (known.id, known.port) != far {
                    return Err(line.error(format!(
                        "port {port} of {near} already leads to port {} of {}",
                        known.port, known.id
                    )));
                }
                known.speed = known.speed.or(speed);
                if near == id && !description.is_empty() {
                    device.description = description;
                }
            }
            ends += 1;
            within(ends / 2, MAX_CABLES, "cables", number)?;
        } else if !devices.is_empty()
            && !ASIDES.iter().any(|it| text.starts_with(it))
            && !is_wrapping(text)
        {
            return Err(line.error(format!("`{}` is no line of ibnetdiscover", shown(text))));
        }
    }
    // A switch's record lists its adapters, so only the adapters' own records can be missed.
    let unrecorded = devices
        .iter()
        .filter(|(id, it)| id.starts_with('s') && !it.recorded);
    match unrecorded.min_by_key(|it| it.1.line) {
        Some((id, device)) => Err(TableError::at(
            device.line,
            format!("the switch {id} has no record: the file is cut short"),
        )),
        None => Ok(devices),
    }
}
