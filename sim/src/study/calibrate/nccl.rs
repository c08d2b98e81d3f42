//! Reads the logs of nccl-tests, which may hold several collectives one after another.

use std::collections::BTreeMap;

use gatherkit::{Collective, Layout, Node};

use super::MAX_TABLES;
use super::prefix::Prefix;
use super::rows::Rows;
use super::timings::{Pattern, Timings};

const UNNAMED: &str = "the log does not say which collective it is, and other ones print alike: \
                       put the command, such as `all_gather_perf`, on a line above it";

/// What stands above a table.
#[derive(Default)]
struct Heading {
    program: Option<String>,
    /// Whether the program gave that name itself, so that no other word of the log counts.
    is_stated: bool,
    calls: Option<u32>,
    /// By rank.
    hosts: BTreeMap<usize, String>,
    refusal: Option<String>,
}

/// A table that is being read. Its columns are counted from the size.
struct Open {
    rows: Rows,
    prefix: Prefix,
    ranks: u64,
    time: usize,
    wrong: Option<usize>,
    width: usize,
}

/// Every table in the text. Older versions name no collective, but the `file` may.
pub(super) fn read(file: &str, text: &str) -> Vec<Timings> {
    if !text.contains("busbw") && !text.contains("BUSBW") {
        return Vec::new();
    }
    let (mut tables, mut heading, mut open) = (Vec::new(), Heading::default(), None::<Open>);
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.to_lowercase();
        let words = words(&line);
        let is_header = words.contains(&"busbw") && words.contains(&"count");
        if is_header || words.contains(&"nthread") || line.contains("avg bus bandwidth") {
            tables.extend(open.take().map(|it| it.rows.finish()));
        }
        if tables.len() > MAX_TABLES {
            break;
        }
        if is_header {
            let mut above = std::mem::take(&mut heading);
            above.program = above.program.or_else(|| named_by(file));
            open = Open::new(above, number, &line);
        } else if !open.as_mut().is_some_and(|table| table.take(number, &line))
            && !line.contains("concluded")
        {
            heading.take(number, &line, &words);
        }
    }
    tables.extend(open.map(|it| it.rows.finish()));
    tables
}

fn words(line: &str) -> Vec<&str> {
    let words = line.split(|c: char| c.is_whitespace() || ";|\"".contains(c));
    words.filter(|word| !word.is_empty()).take(100).collect()
}

fn named_by(file: &str) -> Option<String> {
    let name = std::path::Path::new(file)
        .file_name()?
        .to_string_lossy()
        .to_lowercase();
    name.replace(['_', '-'], "")
        .contains("allgather")
        .then(|| "all_gather_perf".to_owned())
}

impl Heading {
    fn take(&mut self, number: usize, line: &str, words: &[&str]) {
        let after = |key: &str| {
            words
                .windows(2)
                .rfind(|pair| pair[0] == key)
                .map(|pair| pair[1])
        };
        let stated = line.split_once("collective test starting:").map(|it| it.1);
        let mut names =
            (stated.unwrap_or(line)).split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        if (stated.is_some() || !self.is_stated)
            && let Some(name) = names.find(|name| name.trim_end_matches("_mpi").ends_with("_perf"))
        {
            self.program = Some(name.trim_end_matches("_mpi").to_owned());
            self.is_stated = stated.is_some();
        }
        if words.contains(&"nthread") {
            let count = |three: &[&str]| three[2].parse::<u32>().ok();
            let iterations = words.windows(3).filter(|three| three[1] == "iters:");
            let timed = iterations
                .clone()
                .find(|it| !["warmup", "agg"].contains(&it[0]));
            (self.calls, self.refusal) = (timed.and_then(count), None);
            self.hosts.clear();
            if iterations
                .filter(|it| it[0] == "agg")
                .filter_map(count)
                .any(|it| it > 1)
            {
                self.refusal = Some("it groups several calls into one launch (-m)".to_owned());
            }
        } else if line.contains("blocking enabled") {
            self.refusal = Some("it waits after each call (-z), which the model lacks".to_owned());
        } else if let (Some(rank), Some(host), true) =
            (after("rank"), after("on"), words.contains(&"device"))
        {
            let rank = rank.parse().ok().filter(|&rank| rank < Layout::MAX_RANKS);
            let known = rank.and_then(|rank| self.hosts.insert(rank, host.to_owned()));
            if rank.is_none() || known.is_some_and(|known| known != host) {
                self.refusal = Some(format!("line {number} gives no new rank"));
            } else if after("group").is_some_and(|group| group != "0") {
                self.refusal =
                    Some("its ranks ran in several groups (NCCL_TESTS_SPLIT)".to_owned());
            }
        }
    }

    fn layout(&self) -> Result<Layout, String> {
        if let Some((missing, _)) = (0..)
            .zip(self.hosts.keys())
            .find(|(rank, listed)| rank != *listed)
        {
            return Err(format!("its list of devices lacks rank {missing}"));
        }
        let (mut numbers, mut names) = (BTreeMap::new(), Vec::new());
        let nodes = self.hosts.values().map(|host| {
            Node::new(*numbers.entry(host).or_insert_with(|| {
                names.push(host);
                names.len() as u32 - 1
            }))
        });
        let layout = Layout::from_nodes(nodes);
        let layout = layout
            .map_err(|_| "the lines under `Using devices`, which give its ranks, are missing")?;
        Ok(layout.with_hosts(names))
    }
}

impl Open {
    fn new(heading: Heading, number: usize, line: &str) -> Option<Self> {
        let (before, header) = line.split_at(line.rfind("size")?);
        let titles = words(header);
        let column = |names: &[&str]| titles.iter().position(|title| names.contains(title));
        let collective = match heading.program.as_deref() {
            Some("all_gather_perf") => Some(Collective::Allgather),
            Some("gather_perf") => Some(Collective::Gather),
            _ => None,
        };
        let name = heading
            .program
            .clone()
            .unwrap_or_else(|| "a table of nccl-tests".to_owned());
        let mut table = Timings::new(name, number, collective.map(Pattern::Collective));
        if heading.program.is_none() {
            table.refuse(UNNAMED);
        } else if collective.is_some() {
            let layout = heading.layout();
            let timed = column(&["time"])
                .is_none()
                .then(|| "it gives the CPU's time (-C), not the call's".to_owned());
            table.refusal = heading.refusal.or(timed).or(layout.clone().err());
            table.layout = layout.ok();
        }
        table.ranks = table.layout.as_ref().map(Layout::ranks);
        (table.algorithm, table.calls) =
            (Some("nccl".to_owned()), heading.calls.unwrap_or(20).max(1));
        Some(Self {
            ranks: table.ranks.unwrap_or(1) as u64,
            rows: Rows::new(table, ["size", "t[usec]"].map(str::to_owned).into()),
            prefix: Prefix::new(
                before
                    .trim_end()
                    .trim_end_matches(['#', '|', ';', '"', '\t', ' ']),
            ),
            // The first is out of place.
            time: column(&["time"]).unwrap_or(0),
            wrong: column(&["#wrong"]),
            width: column(&["busbw"])? + 1,
        })
    }

    /// Whether the line is one of the table's.
    fn take(&mut self, number: usize, line: &str) -> bool {
        if line.contains("out of bounds values") && line.contains("failed") {
            self.rows
                .table
                .refuse(format!("its data failed validation (line {number})"));
        }
        let mut cells = words(self.prefix.split(line).map_or("", |parts| parts.1));
        let whole = |cell: Option<&&str>| {
            cell.and_then(|cell| gatherkit::table::whole(cell))
                .map(|it| it as u64)
        };
        let (Some(size), Some(count)) = (whole(cells.first()), whole(cells.get(1))) else {
            return false;
        };
        // Some versions leave `redop` blank where there is no reduction.
        if self.time > 3
            && cells
                .get(3)
                .is_some_and(|cell| !cell.starts_with(char::is_alphabetic))
        {
            cells.insert(3, "none");
        }
        let block = size / self.ranks;
        if self.rows.table.pattern.is_none() || size == 0 {
            return true;
        } else if cells.len() < self.width {
            // With NCCL_DEBUG the library prints into the middle of a row.
            self.rows.table.damaged.push(number);
        } else if !size.is_multiple_of(self.ranks)
            || ![1, 2, 4, 8]
                .iter()
                .any(|it| count.checked_mul(*it) == Some(block))
        {
            self.rows.table.refuse(format!(
                "line {number} has {size} bytes in all, which is not {count} elements from each of the {} ranks listed",
                self.ranks
            ));
        } else if whole(self.wrong.and_then(|at| cells.get(at))).is_some_and(|wrong| wrong > 0) {
            self.rows
                .table
                .refuse(format!("its data failed validation (line {number})"));
        } else {
            self.rows
                .take(number, &format!("{block} {}", cells[self.time]));
        }
        true
    }
}
