//! Tables with a row for each rank or host, whose header is optional.

use std::cmp::Ordering;

use crate::Layout;
use crate::table::{Column, Header, Record, TableError, lines, whole};

/// The last of the first few lines that has the column, and only words; or, in files that were
/// joined, its first copy. A word alone on its line is no header if `is_data` says so.
pub(super) fn header(text: &str, names: Column, is_data: fn(&str) -> bool) -> Option<Header> {
    let below = lines(text).skip(1).map(Some).chain([None]);
    let headers = lines(text).zip(below).take(12).filter_map(|(line, below)| {
        let header = Header::new(line, line.separator());
        let width = header.titles.len();
        let plausible = !line.text.contains(|c: char| c.is_ascii_digit() || c == '=')
            && (header.width() > 1 || !header.titles.iter().any(|title| is_data(title)))
            && !(header.titles.iter()).all(|title| is_data(title) && is_named(title, names))
            // Parted by spaces, a title such as "bytes for each rank" would look like a header.
            && (header.separator != ' '
                || width == 1
                || below.is_some_and(|line| line.cells(' ').len() == width));
        (plausible && column(&header, names).is_some()).then_some(header)
    });
    let headers: Vec<Header> = headers.collect();
    let last = headers.last()?.titles.clone();
    headers.into_iter().find(|header| header.titles == last)
}

/// The first column whose title starts with one of these words.
pub(super) fn column(header: &Header, names: Column) -> Option<usize> {
    header
        .titles
        .iter()
        .position(|title| is_named(title, names))
}

pub(super) fn is_named(title: &str, names: Column) -> bool {
    let word = title.split([' ', '_', '(']).next();
    names.contains(&title) || word.is_some_and(|word| names.contains(&word))
}

/// Reads each row. If there is a `rank` column, the rows are put in its order.
pub(super) fn rows<T>(
    header: &Header,
    text: &str,
    read: impl Fn(usize, &[String]) -> Result<T, String>,
) -> Result<Vec<T>, TableError> {
    let ranks = header.titles.iter().position(|title| title == "rank");
    let mut rows = Vec::new();
    for record in header.records(text).take(Layout::MAX_RANKS + 1) {
        let Record { line, cells } = header.fit(record)?;
        let fail = |cause| TableError::at(line, cause);
        let first = cells.iter().find(|cell| !cell.is_empty());
        first.map_or(Ok(()), |cell| no_total(cell)).map_err(fail)?;
        let rank = ranks.map_or(Ok(rows.len()), |column| rank(&cells[column]));
        rows.push((rank.map_err(fail)?, line, read(line, &cells).map_err(fail)?));
    }
    in_order(rows)
}

/// Refuses the first word of a row that sums up the others.
pub(super) fn no_total(word: &str) -> Result<(), String> {
    match word.trim_end_matches(':') {
        "total" | "totals" | "sum" | "subtotal" | "grand total" | "average" | "mean" => {
            Err("this looks like a total: delete it, or start it with #".to_owned())
        }
        _ => Ok(()),
    }
}

pub(super) fn rank(cell: &str) -> Result<usize, String> {
    whole(cell).ok_or_else(|| format!("`{cell}` is not a rank"))
}

/// Sorts rows, each a rank, a line and a value, and requires each rank exactly once.
pub(super) fn in_order<T>(mut rows: Vec<(usize, usize, T)>) -> Result<Vec<T>, TableError> {
    rows.sort_by_key(|&(rank, ..)| rank);
    let checked = (0..).zip(rows).map(|(expected, (rank, line, row))| {
        let cause = match rank.cmp(&expected) {
            Ordering::Equal => return Ok(row),
            Ordering::Less => format!("rank {rank} is given twice"),
            Ordering::Greater => format!("this is rank {rank}, and no line has rank {expected}"),
        };
        Err(TableError::at(line, cause))
    });
    checked.collect()
}
