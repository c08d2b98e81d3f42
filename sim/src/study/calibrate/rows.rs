//! The columns and rows of one table of OSU or IMB.

use std::collections::BTreeSet;

use gatherkit::table::{Line, Sheet, TableError};

use super::timings::{Pattern, Statistic, Timings, holds_two_runs};

const SIZE: &[&str] = &["size", "size(b)", "size(bytes)", "bytes"];
const SLOWEST: &[&str] = &["maxlatency(us)", "t_max[usec]", "t[usec]"];
const MEAN: &[&str] = &["avglatency(us)", "latency(us)", "t_avg[usec]"];
const BANDWIDTH: &[&str] = &["bandwidth(mb/s)"];

/// A table that is being read.
pub(super) struct Rows {
    pub(super) table: Timings,
    pub(super) titles: Vec<String>,
    /// The columns of the size and of the time or bandwidth.
    columns: Option<[usize; 2]>,
    /// Those two cells of each row, and its line. What a comma means takes all of them to tell.
    cells: String,
    lines: Vec<usize>,
    sizes: BTreeSet<u64>,
}

impl Rows {
    pub(super) fn new(mut table: Timings, titles: Vec<String>) -> Self {
        let find = |wanted: &[&str]| {
            let position = |name: &&str| titles.iter().position(|title| title == name);
            wanted.iter().find_map(position)
        };
        let value = match table.pattern {
            Some(Pattern::Stream) => find(BANDWIDTH),
            _ => find(SLOWEST).or(find(MEAN)),
        };
        if find(SLOWEST).is_none() {
            table.statistic = Statistic::MeanRank;
        }
        let columns = find(SIZE).zip(value).map(Into::into);
        if table.pattern.is_none() {
            table.refuse("this benchmark is not one that calibration uses");
        } else if find(&["transmitsize"]).is_some() {
            table.refuse("it times a derived datatype, which the model lacks");
        } else if value.is_some_and(|at| titles[at + 1..].contains(&titles[at])) {
            table.refuse("two of its columns hold a result; give each a table of its own");
        } else if columns.is_none() {
            table.refuse("its columns or their units are not those of this benchmark");
        }
        Self {
            table,
            titles,
            columns,
            cells: "size\tresult\n".to_owned(),
            lines: Vec::new(),
            sizes: BTreeSet::new(),
        }
    }

    fn split(&self, number: usize, text: &str) -> Vec<String> {
        let words = text.split(|c: char| c.is_whitespace() || ";|\"*`".contains(c));
        let mut cells: Vec<String> = Vec::new();
        for word in words.filter(|word| !word.is_empty()) {
            match cells.last_mut() {
                Some(size) if ["b", "kb", "kib", "mb", "mib"].contains(&word) => *size += word,
                _ => cells.push(word.to_owned()),
            }
        }
        let has_separator = |cell: &String| cell.starts_with(',') || cell.ends_with(',');
        let too_few = cells.len() == 1 && self.titles.len() > 1;
        if too_few || cells.iter().take(2).any(has_separator) {
            cells = Line { number, text }.cells(',');
            cells.retain(|cell| !cell.is_empty());
        }
        cells
    }

    /// Whether the line, without the table's prefix, heads a table of some other program.
    pub(super) fn is_ended_by(&self, text: &str) -> bool {
        let mut words = text.split([' ', '#']).filter(|word| !word.is_empty());
        !self.lines.is_empty()
            && words.next().is_some_and(|word| SIZE.contains(&word))
            && text.contains(['[', '('])
            && words.next().is_some_and(|word| !is_number(word))
    }

    /// After other text, a new size below the largest is the job's own output, such as a date.
    fn belongs(&mut self, number: usize, size: &str) -> bool {
        let Ok(size) = size.parse::<u64>() else {
            return true;
        };
        let is_apart = self.lines.last().is_some_and(|last| last + 1 < number);
        let goes_back = self.sizes.len() > 1 && self.sizes.last() > Some(&size);
        if is_apart && goes_back && !size.is_power_of_two() && !self.sizes.contains(&size) {
            return false;
        }
        self.sizes.insert(size);
        true
    }

    /// Takes a line that has the table's prefix, without it. It need not be a row.
    pub(super) fn take(&mut self, number: usize, text: &str) {
        let failed = format!("its data failed validation (line {number})");
        let (cells, count) = (self.split(number, text), self.titles.len());
        let Some([size, value]) = self.columns else {
            return;
        };
        if text.contains("data validation error") {
            return self.table.refuse(failed);
        }
        let is_size = |cell: &String| is_number(cell.trim_end_matches(['k', 'm', 'i', 'b']));
        if !cells.iter().take(size + 1).all(is_size) || cells.len() <= size {
            return self.overhear(number, text);
        }
        // IMB writes words after the last column when a size ran out of time, but no number.
        if cells.len() > count && cells[size + 1..=count].iter().all(|cell| is_number(cell)) {
            return self.table.refuse(format!(
                "line {number} has more numbers than the header has columns, so it is not clear \
                 which is which"
            ));
        }
        let results = &cells[size + 1..count.min(cells.len())];
        let defects = self.titles.iter().zip(&cells).find(|it| it.0 == "defects");
        let defective = defects.is_some_and(|it| it.1.contains(|c| ('1'..='9').contains(&c)));
        let is_result = |cell: &String| is_number(cell) || cell == "pass";
        let is_spoilt = |cell: &String| is_number(cell) || cell.ends_with("nan") || cell == "inf";
        if defective || results.iter().any(|cell| cell == "fail") {
            self.table.refuse(failed);
        } else if cells.len() >= count && results.iter().all(is_result) && is_number(&cells[value])
        {
            if !self.belongs(number, &cells[size]) {
                return self.table.damaged.push(number);
            }
            self.cells += &format!("{}\t{}\n", cells[size], cells[value]);
            self.lines.push(number);
        } else if cells.len() <= count && results.len() <= 1 || results.iter().any(is_spoilt) {
            // IMB says so where it had no memory for a size.
            let is_explained = text.contains("out-of-mem");
            self.table.damaged.extend((!is_explained).then_some(number));
        }
    }

    /// Notes a line that is not one of the table's, if it ends as a row would.
    pub(super) fn overhear(&mut self, number: usize, text: &str) {
        let cells = self.split(number, &text.replace(':', " "));
        let results = cells
            .iter()
            .rev()
            .take_while(|it| is_number(it) || *it == "pass");
        let has_decimals = results.clone().any(|cell| cell.contains(['.', ',']));
        if results.count() >= self.titles.len() && has_decimals && !text.contains('#') {
            self.table.strays.push(number);
        }
    }

    pub(super) fn finish(mut self) -> Timings {
        let Ok(sheet) = Sheet::read(&self.cells, &[&["size"], &["result"]]) else {
            return self.table;
        };
        for (record, &line) in sheet.records.iter().zip(&self.lines) {
            let read = || {
                Ok::<_, TableError>(
                    sheet
                        .size(record, &["size"])?
                        .zip(sheet.number(record, &["result"])?),
                )
            };
            match read() {
                // OSU's megabyte is a million bytes, so bytes over MB/s are microseconds.
                Ok(Some((bytes, rate))) if self.table.pattern == Some(Pattern::Stream) => {
                    self.table
                        .push(line, bytes, bytes as f64 / rate, 0.005 / rate);
                }
                Ok(Some((bytes, us))) => self.table.push(line, bytes, us, 0.005 / us),
                Ok(None) => self.table.damaged.push(line),
                Err(cause) => self
                    .table
                    .refuse(format!("line {line}: {}", cause.message())),
            }
        }
        if !self.table.simultaneous && holds_two_runs(&self.table.points) {
            self.table
                .refuse("it has sizes twice with quite different times, so it mixes two runs");
        }
        self.table.damaged.sort_unstable();
        self.table
    }
}

/// Whether it is a number under some choice of marks. A date or an address is not.
fn is_number(cell: &str) -> bool {
    let plain = cell.replace([',', '\''], "");
    let digits = plain.replacen('.', "", usize::from(cell.len() != plain.len()));
    let grouped = cell.split('.').skip(1).all(|group| group.len() == 3);
    let digits = if grouped {
        plain.replace('.', "")
    } else {
        digits
    };
    cell.starts_with(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok()
}
