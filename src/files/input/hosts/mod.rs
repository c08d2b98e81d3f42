//! Host files and node lists: from their lines or rows to each rank's node.

mod launchers;
mod ranges;
#[cfg(test)]
mod tests;

pub use ranges::{compress_hosts, count_hosts, expand_hosts};

use std::net::IpAddr;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{InputError, bare, ranks};
use crate::table::{Column, Header, Line, TableError, lines, uncommented, whole};
use crate::{Layout, Node, ProblemError};

const HOST: Column = &[
    "host",
    "hosts",
    "hostname",
    "hostnames",
    "hostfile",
    "exec_host",
    "node",
    "nodelist",
    "nodename",
    "nodes",
    "name",
];
const RANKS: Column = &[
    "slots",
    "count",
    "ranks",
    "np",
    "ppn",
    "tasks",
    "ntasks",
    "procs",
    "processes",
    "mpiprocs",
];
const CPUS: Column = &["cpu", "cpus", "ncpus", "cores"];
/// Columns of numbers that are plainly not a host's ranks.
const LABELS: Column = &[
    "", "id", "index", "node", "rack", "group", "cell", "switch", "leaf", "bytes", "size", "core",
];

/// A host or a range of hosts, and how many consecutive ranks each has.
struct Entry {
    line: usize,
    name: String,
    slots: usize,
}

impl Entry {
    fn new(line: usize, name: &str, slots: usize) -> Self {
        let name = name.to_owned();
        Self { line, name, slots }
    }
}

/// Each rank's node number, on one line.
pub(super) fn list(text: &str) -> Result<Layout, InputError> {
    let text = &bare(text);
    let cells = lines(text).flat_map(|line| line.cells(line.separator()));
    let mut cells: Vec<String> = cells.collect();
    cells.pop_if(|last| last.is_empty());
    let nodes = cells.iter().map(|cell| {
        let number = whole(cell.trim_matches(['[', ']'])).and_then(|n| n.try_into().ok());
        let wrong = || InputError::new(format_args!("`{cell}` is not a node number"));
        number.map(Node::new).ok_or_else(wrong)
    });
    Layout::from_nodes(nodes.collect::<Result<Vec<_>, _>>()?).map_err(InputError::new)
}

/// The layout, and the name of each of its nodes if the hosts have names.
pub(super) fn file(text: &str) -> Result<(Layout, Vec<String>), InputError> {
    let text = without_c_comments(&uncommented(text))?;
    // A title and a header take a few lines, and every other one has a host.
    if lines(&text).nth(Layout::MAX_RANKS + 100).is_some() {
        return Err(InputError::new(ProblemError::TooManyRanks));
    }
    let lower = &text.to_lowercase();
    let entries = match ranks::header(lower, HOST, is_host_name) {
        Some(header) if header.width() > 1 => table(&header, lower)?,
        Some(header) => {
            check_heading(&header, lower)?;
            launchers::read(lines(&text).skip_while(|line| line.number <= header.line))?
        }
        None => launchers::read(lines(&text))?,
    };
    place(&entries)
}

/// Refuses a heading of one word that comes again, or that has hosts above it.
fn check_heading(header: &Header, text: &str) -> Result<(), TableError> {
    let gaps = [' ', '\t', ',', ';', '"'];
    let heading = header.titles.concat();
    let is_host = |line: &Line| {
        let word = line.text.trim_matches(gaps).split([':', '*']).next();
        word.is_some_and(|word| host(word).is_ok())
    };
    let mut above = lines(text).take_while(|line| line.number < header.line);
    // One word alone may be a title.
    let is_late =
        above.clone().filter(is_host).count() > 1 || above.any(|line| line.text.contains("slots="));
    let again = lines(text)
        .find(|line| line.number > header.line && line.text.trim_matches(gaps) == heading);
    let Some(line) = (again.map(|line| line.number)).or(is_late.then_some(header.line)) else {
        return Ok(());
    };
    let cause = format!(
        "`{heading}` could be a host or a heading: write `{heading} slots=1`, or start it with #"
    );
    Err(TableError::at(line, cause))
}

/// Open MPI also takes `//` and `/* */`. Lines keep their numbers.
fn without_c_comments(mut text: &str) -> Result<String, TableError> {
    let mut kept = String::new();
    while let Some(slash) = text.find('/') {
        let (before, rest) = text.split_at(slash);
        kept += before;
        let end = match rest.as_bytes().get(1) {
            Some(b'/') => rest.find('\n'),
            Some(b'*') => rest[2..].find("*/").map(|at| at + 4),
            _ => {
                kept.push('/');
                Some(1)
            }
        };
        let open = || TableError::at(kept.matches('\n').count() + 1, "the comment has no `*/`");
        let (comment, after) = rest.split_at(end.ok_or_else(open)?);
        kept.extend(comment.matches('\n'));
        text = after;
    }
    Ok(kept + text)
}

/// Tells a host such as `node_a` from a heading such as `node_name`.
fn is_host_name(word: &str) -> bool {
    word.split_once('_')
        .is_some_and(|(_, rest)| !["name", "names", "id", "list", "number", "host"].contains(&rest))
}

fn table(header: &Header, text: &str) -> Result<Vec<Entry>, TableError> {
    // Beside a host, `node` is its number; beside a list of nodes, `nodes` is how many they are,
    // and `name` is the job's.
    let name = (header.position(&["host", "hostname", "host name", "node name", "nodelist"]))
        .or(ranks::column(header, &HOST[..HOST.len() - 2]))
        .or(ranks::column(header, HOST))
        .unwrap_or(0);
    // In a row for each rank, `cpu` is where the rank runs.
    let ranked = header.position(&["rank"]).is_some();
    let count = ranks::column(header, RANKS).or(ranks::column(header, CPUS).filter(|_| !ranked));
    let title = count.map_or("", |column| header.titles[column].as_str());
    let is_per_host = [
        "slots", "ppn", "mpiprocs", "per node", "per_node", "per-node",
    ]
    .iter()
    .any(|word| title.contains(word));
    let entries = ranks::rows(header, text, |line, cells| {
        let mut titled = header.titles.iter().zip(cells).enumerate();
        let stray = titled.find(|&(column, (title, cell))| {
            let word = title.split([' ', '_']).next().unwrap_or(title);
            column != name && whole(cell).is_some() && !LABELS.contains(&word)
        });
        if let (Some((_, (title, _))), None, false) = (stray, count, ranked) {
            return Err(format!(
                "it is not clear whether the column `{title}` gives a host's ranks: call it \
                 `slots`, or add a column of that name"
            ));
        }
        if ["nodes", "hosts"].contains(&&*header.titles[name]) && whole(&cells[name]).is_some() {
            return Err(format!(
                "`{}` could be a node's number or how many there are: call the column `node`, or \
                 use --nodes",
                cells[name]
            ));
        }
        let slots = count.map_or(Ok(1), |column| slots(&cells[column]))?;
        // Under one title, sinfo gives each node's number and squeue and sacct the job's.
        let is_list = ranges::count_hosts(&cells[name]).is_ok_and(|hosts| hosts > 1);
        if count.is_some() && is_list && !is_per_host {
            return Err(format!(
                "it is not clear whether `{title}` is for each of these hosts or for all: give \
                 each host's ranks in a column `slots`"
            ));
        }
        Ok(Entry::new(line, &cells[name], slots))
    })?;
    let mut seen = FxHashSet::default();
    if count.is_some()
        && ranks::column(header, RANKS).is_none()
        && let Some(again) = entries.iter().find(|it| !seen.insert(it.name.as_str()))
    {
        let cause = format!(
            "`{:.60}` comes again, so `{title}` could be where a rank runs: call it `slots`, or \
             add a column `rank`",
            again.name
        );
        return Err(TableError::at(again.line, cause));
    }
    Ok(entries)
}

/// Hosts that are all numbers are the machine's own nodes. Names are numbered as they come.
fn place(entries: &[Entry]) -> Result<(Layout, Vec<String>), InputError> {
    let (mut nodes, mut seen, mut hosts) = (Vec::new(), FxHashMap::default(), 0);
    let mut are_numbers = None;
    for entry in entries {
        let fail = |cause: String| TableError::at(entry.line, cause);
        ranks::no_total(&entry.name).map_err(fail)?;
        let patterns = ranges::split(&entry.name, |c| c == ',');
        let mut names = Vec::new();
        for pattern in patterns {
            names.extend(ranges::expand(pattern, hosts + names.len()).map_err(fail)?);
        }
        hosts += names.len();
        if names.is_empty() {
            return Err(fail("the host is missing".to_owned()).into());
        }
        if names.len().saturating_mul(entry.slots) > Layout::MAX_RANKS - nodes.len() {
            return Err(fail(ProblemError::TooManyRanks.to_string()).into());
        }
        for name in &names {
            let name = host(name).map_err(fail)?;
            let number = whole(name).and_then(|number| u32::try_from(number).ok());
            if *are_numbers.get_or_insert(number.is_some()) != number.is_some() {
                let cause = format!(
                    "it is not clear what `{name}` is, since hosts must be all names or all \
                     numbers: write slots as `HOST slots=N`"
                );
                return Err(fail(cause).into());
            }
            if entry.slots > 0 {
                let next = (seen.len() as u32, entry.line);
                let node = number.unwrap_or_else(|| seen.entry(name.to_owned()).or_insert(next).0);
                nodes.extend(std::iter::repeat_n(Node::new(node), entry.slots));
            }
        }
    }
    if nodes.is_empty() {
        return Err(InputError::new("it names no host with a slot"));
    }
    let twice = seen.iter().filter_map(|(name, &(_, line))| {
        let short = name.split_once('.')?.0;
        Some((seen.get(short)?.1.max(line), short, name))
    });
    if let Some((line, short, name)) = twice.min() {
        let cause = format!("`{short}` and `{name}` could be one host or two: use one spelling");
        return Err(TableError::at(line, cause).into());
    }
    let mut names = vec![String::new(); seen.len()];
    for (name, (node, _)) in seen {
        names[node as usize] = name;
    }
    Ok((Layout::from_nodes(nodes).map_err(InputError::new)?, names))
}

/// The host of `host` or `user@host`.
fn host(word: &str) -> Result<&str, String> {
    let name = word.rsplit('@').next().unwrap_or(word);
    let is_name = name.starts_with(char::is_alphanumeric)
        && name.contains(char::is_alphabetic)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || ".-_".contains(c));
    if is_name || whole(name).is_some() || name.parse::<IpAddr>().is_ok() {
        return Ok(name);
    }
    let hint = match name.chars().next() {
        Some('^') => ": delete the hosts that it excludes",
        Some('+') => ": only the launcher knows which host that is",
        _ if name.contains("/0") => ": PBS's exec_host counts CPUs, so use $PBS_NODEFILE",
        Some('0'..='9') if name.contains('-') => ": put a range in brackets, as in [0-3]",
        _ => "",
    };
    Err(format!(
        "`{}` is not a host name{hint}",
        word.escape_debug()
    ))
}

fn slots(word: &str) -> Result<usize, String> {
    whole(word).ok_or_else(|| format!("`{word:.60}` is not a number of slots"))
}
