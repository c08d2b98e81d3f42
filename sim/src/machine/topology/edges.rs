//! Any graph, as a list of edges: `n0 leaf1`, `leaf1 spine 25 GB/s 100 ns`.

use std::collections::BTreeMap;

use gatherkit::table::{Column, Header, Record, lines, uncommented};
use petgraph::unionfind::UnionFind;

use super::wiring::MAX_TABULATED_SWITCHES;
use crate::Time;
use crate::machine::units::{Pace, parse_bandwidth, parse_time};

/// The line at fault, if one is, and the reason.
type Fault = (Option<usize>, String);

/// A link between two switches.
#[derive(Clone, Debug)]
pub(super) struct Edge {
    pub(super) ends: [u32; 2],
    pub(super) pace: Option<Pace>,
    pub(super) latency: Option<Time>,
    /// It acts as one link with the bandwidth of so many.
    pub(super) trunk: u32,
}

/// Where one of a node's NICs is plugged in, or all are.
#[derive(Clone, Debug)]
pub(super) struct Attachment {
    pub(super) nic: Option<u32>,
    /// Whether the switch is the node's own router.
    pub(super) is_own: bool,
    pub(super) switch: u32,
    pub(super) pace: Option<Pace>,
}

/// A connected graph of switches, with nodes on some.
#[derive(Clone, Debug, Default)]
pub(crate) struct EdgeList {
    pub(super) switches: Vec<String>,
    pub(super) edges: Vec<Edge>,
    pub(super) nodes: Vec<Vec<Attachment>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Vertex {
    /// A node, or one of its NICs.
    Node(u32, Option<u32>),
    Switch(String),
}

struct Row {
    line: usize,
    ends: [Vertex; 2],
    pace: Option<Pace>,
    latency: Option<Time>,
    trunk: u32,
}

/// The numbers in the name of a node, such as `7`, `n7` or `node7`, or of its NIC: `n7/1`.
pub(crate) fn node_and_nic(name: &str) -> Option<(u32, Option<u32>)> {
    let digits = ["node", "n", ""]
        .iter()
        .find_map(|p| name.strip_prefix(p))?;
    Some(match digits.split_once('/') {
        Some((node, nic)) => (node.parse().ok()?, Some(nic.parse::<u16>().ok()?.into())),
        None => (digits.parse().ok()?, None),
    })
}

/// Splits at spaces, semicolons and commas. After the two names a unit belongs to the number
/// before it, and a comma between digits is a decimal comma, unless one parts the names.
fn fields(line: &str) -> Vec<String> {
    let line = line.replace(['"', '\''], "");
    let line = line.replace("--", " ").replace("->", " ");
    let is_gap = |c: char| c.is_whitespace() || matches!(c, ',' | ';' | '|');
    let mut fields: Vec<String> = Vec::new();
    let (mut comma_parts, mut after_comma) = (false, false);
    for piece in line.split_inclusive(is_gap) {
        let word = piece.trim_end_matches(is_gap);
        let is_digits = word.starts_with(|c: char| c.is_ascii_digit());
        let goes_on = fields.len() > 2 && (!is_digits || (after_comma && !comma_parts));
        match fields.last_mut() {
            _ if word.is_empty() => {}
            Some(number) if goes_on && !number.contains(char::is_alphabetic) => {
                *number += if is_digits { "," } else { " " };
                *number += word;
            }
            _ => fields.push(word.to_owned()),
        }
        after_comma = piece.ends_with(',') && !word.is_empty();
        comma_parts |= piece.ends_with(',') && fields.len() == 1;
    }
    fields
}

fn parse_row(line: usize, fields: &[String]) -> Result<Row, String> {
    let [from, to, quantities @ ..] = fields else {
        return Err("an edge needs the names of its two ends".to_owned());
    };
    if from.is_empty() || to.is_empty() {
        return Err("an edge needs the names of its two ends".to_owned());
    }
    let ends = [from, to].map(|name| {
        let name = name.to_lowercase();
        node_and_nic(&name).map_or(Vertex::Switch(name), |(node, nic)| Vertex::Node(node, nic))
    });
    if ends[0] == ends[1] {
        return Err(format!("the edge joins `{from}` to itself"));
    }
    for pair in quantities.windows(2) {
        let is_digits = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        if pair[0].parse::<u64>().is_ok() && is_digits(&pair[1]) {
            return Err(format!(
                "`{}` and `{}` could be one number or two: use a decimal point, and a unit on each",
                pair[0], pair[1]
            ));
        }
    }
    let (mut pace, mut latency, mut trunk) = (None, None, 1);
    for text in quantities.iter().filter(|text| !text.is_empty()) {
        if let Some(Ok(links @ 1..)) = text.strip_prefix(['x', 'X']).map(str::parse) {
            if ends.iter().any(|end| matches!(end, Vertex::Node(..))) {
                return Err(format!("`{text}` is for links between switches"));
            }
            trunk = links;
            continue;
        }
        match (parse_bandwidth(text), parse_time(text)) {
            (Ok(bandwidth), _) => pace = Some(Pace::from_bandwidth(bandwidth)),
            (_, Ok(time)) => latency = Some(time),
            (Err(reason), _) if text.contains('/') => return Err(format!("`{text}`: {reason}")),
            _ => {
                return Err(format!(
                    "`{text}` is neither a bandwidth, such as 25 GB/s, nor a latency, such as 100 ns"
                ));
            }
        }
    }
    Ok(Row {
        line,
        ends,
        pace,
        latency,
        trunk,
    })
}

const FROM: Column = &["from", "source", "src"];
const TO: Column = &["to", "target", "dst", "destination"];

/// The header, if there is one. A title such as "Links from leaves to spines" is none.
fn header(text: &str) -> Option<Header> {
    let mut headers = lines(text)
        .take(20)
        .map(|line| Header::new(line, line.separator()));
    headers.find(|header| {
        header.position(FROM).and(header.position(TO)).is_some()
            && (header.separator != ' ' || header.width() <= 4)
    })
}

/// The two ends, then any bandwidth and latency, of each row under a header.
fn tabulated(header: &Header, text: &str) -> Vec<Record> {
    let quantities = ["bandwidth", "latency"].map(|quantity| {
        let mut titles = header.titles.iter();
        titles.position(|title| title.to_lowercase().contains(quantity))
    });
    let columns = [[FROM, TO].map(|end| header.position(end)), quantities];
    let pick = |Record { line, cells }: Record| {
        let named = columns.as_flattened().iter().flatten();
        // The rest of a number that a decimal comma split runs past the last title.
        let is_rest =
            |cell: &&String| header.separator == ',' && cell.starts_with(char::is_numeric);
        let rest = cells.get(header.titles.len()).filter(is_rest);
        let cells = named
            .filter_map(|&at| cells.get(at))
            .chain(rest)
            .cloned()
            .collect();
        Record { line, cells }
    };
    header.records(text).map(pick).collect()
}

fn parse_rows(text: &str) -> Result<Vec<Row>, Fault> {
    let text = &uncommented(text);
    let header = header(text);
    let titles = header.as_ref().map_or(0, |header| header.line);
    let records = match &header {
        Some(header) if header.separator != ' ' => tabulated(header, text),
        // Spaces also stand before units, so the cells come in the usual order.
        _ => lines(text)
            .filter(|line| line.number > titles)
            .map(|line| Record {
                line: line.number,
                cells: fields(line.text),
            })
            .collect(),
    };
    let mut rows = Vec::new();
    for Record { line, cells } in records {
        match parse_row(line, &cells) {
            Ok(row) => rows.push(row),
            Err(_) if cells.iter().all(String::is_empty) => {}
            Err(_) if header.is_none() && rows.is_empty() && !is_data(&cells) => {}
            Err(reason) => return Err((Some(line), reason)),
        }
    }
    // A title of two words reads as an edge, but between switches that nothing else names.
    if let [first, rest @ ..] = &rows[..] {
        let is_stray = |end: &Vertex| {
            matches!(end, Vertex::Switch(_)) && !rest.iter().any(|row| row.ends.contains(end))
        };
        if first.ends.iter().all(is_stray) {
            rows.remove(0);
        }
    }
    Ok(rows)
}

/// Whether a row joins a node or has a bandwidth, as no title does.
fn is_data(fields: &[String]) -> bool {
    let is_node = |name: &String| node_and_nic(&name.to_lowercase()).is_some();
    let is_rate = |text: &String| text.starts_with(char::is_numeric) && text.contains('/');
    fields.iter().take(2).any(is_node) || fields.iter().any(is_rate)
}

impl EdgeList {
    /// The NICs that a node must have, if any is named.
    pub(crate) fn nics(&self) -> Option<u32> {
        let named = self.nodes.iter().flatten().filter_map(|it| it.nic);
        named.max().map(|nic| nic + 1)
    }

    /// A node with one edge, to a switch, is plugged into that switch. Any other node has a
    /// router of its own, which forwards. Nodes are numbered in the order of their names' numbers.
    pub(crate) fn parse(text: &str) -> Result<Self, Fault> {
        let rows = parse_rows(text)?;
        let mut incident: BTreeMap<&Vertex, Vec<&Row>> = BTreeMap::new();
        for row in &rows {
            for end in &row.ends {
                incident.entry(end).or_default().push(row);
            }
        }
        let plug = |vertex: &Vertex| match (vertex, &incident[vertex][..]) {
            (Vertex::Node(..), [row]) => {
                let switch = row.ends.iter().find(|end| matches!(end, Vertex::Switch(_)));
                switch.map(|switch| (switch, *row))
            }
            _ => None,
        };

        let mut list = Self::default();
        let mut numbers = BTreeMap::new();
        for &vertex in incident.keys().filter(|vertex| plug(vertex).is_none()) {
            numbers.insert(vertex, list.switches.len() as u32);
            list.switches.push(match vertex {
                Vertex::Node(number, None) => format!("r{number}"),
                Vertex::Node(node, Some(nic)) => {
                    let reason = format!("the NIC n{node}/{nic} needs one link, to a switch");
                    return Err((incident[vertex].last().map(|row| row.line), reason));
                }
                Vertex::Switch(name) => name.clone(),
            });
        }
        if list.switches.len() as u64 > MAX_TABULATED_SWITCHES {
            let limit = format!("the graph passes the limit of {MAX_TABULATED_SWITCHES} switches");
            return Err((None, limit));
        }
        let mut last = None;
        for (&node, rows) in &incident {
            let &Vertex::Node(number, nic) = node else {
                break;
            };
            match last.replace((number, nic)) {
                Some((same, None)) if same == number => {
                    let reason = format!("n{number} is also linked as a whole; name its NIC there");
                    return Err((Some(rows[0].line), reason));
                }
                Some((same, _)) if same == number => {}
                _ => list.nodes.push(Vec::new()),
            }
            let plugged = plug(node);
            if let Some((_, row)) = plugged.filter(|(_, row)| row.latency.is_some()) {
                let reason = "all nodes' links have one latency: set link.node.latency";
                return Err((Some(row.line), reason.to_owned()));
            }
            let index = list.nodes.len() - 1;
            list.nodes[index].push(Attachment {
                nic,
                is_own: plugged.is_none(),
                switch: numbers[plugged.map_or(node, |(switch, _)| switch)],
                pace: plugged.and_then(|(_, row)| row.pace),
            });
        }
        let Some(first) = list.nodes.first().map(|node| node[0].switch) else {
            let reason = "the graph has no nodes; name them n0, n1 and so on";
            return Err((None, reason.to_owned()));
        };

        let mut islands = UnionFind::new(list.switches.len());
        for row in &rows {
            if let [Some(&a), Some(&b)] = row.ends.each_ref().map(|end| numbers.get(end)) {
                islands.union(a, b);
                list.edges.push(Edge {
                    ends: [a, b],
                    pace: row.pace,
                    latency: row.latency,
                    trunk: row.trunk,
                });
            }
        }
        match numbers.iter().find(|entry| !islands.equiv(*entry.1, first)) {
            Some((vertex, &stray)) => {
                let [from, to] = [stray, first].map(|switch| &list.switches[switch as usize]);
                let reason = format!("no path leads from `{from}` to `{to}`");
                Err((Some(incident[vertex][0].line), reason))
            }
            None => Ok(list),
        }
    }
}
