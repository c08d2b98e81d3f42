//! Results in a table, which may have been typed or been through a spreadsheet.

use gatherkit::Collective;
use gatherkit::table::{Column, Record as Cells, Sheet, TableError, needed};
use serde_json::{Map, Value};

use super::Record;
use super::record::TIMES;

pub(crate) const COLLECTIVE: Column = &["collective"];
pub(crate) const ALGORITHM: Column = &["algorithm"];
pub(crate) const NODES: Column = &["nodes"];
pub(crate) const RANKS: Column = &["ranks", "processes"];
pub(crate) const BYTES: Column = &["bytes", "bytes_per_rank", "size"];
pub(crate) const MEASURED: Column = &["measured_us", "latency_us", "median_us", "time_us"];

const TEXTS: [&str; 5] = ["job", "ran", "skipped", "model", "key"];
const COUNTS: [&str; 4] = ["messages", "runs", "candidates", "pruned"];
const FLAGS: [&str; 3] = ["budget_spent", "valid", "proved"];

/// The rows in the CSV of `compare`, `tune` or `bench`.
pub(super) fn saved(text: &str) -> Result<Vec<Record>, TableError> {
    let required = [
        COLLECTIVE,
        ALGORITHM,
        &["ran"],
        NODES,
        RANKS,
        BYTES,
        &["latency_us"],
    ];
    let names: [Column; 5] = [&TEXTS, &COUNTS, &FLAGS, &TIMES, &["runs_us"]];
    let known = Vec::from_iter(names.into_iter().flat_map(|names| names.chunks(1)));
    let rows = records(&Sheet::read(text, &required)?, &known, &[])?;
    let check = |(line, row): (_, Record)| row.checked().map_err(|why| TableError::at(line, why));
    rows.into_iter().map(check).collect()
}

/// Each row with its line. The columns that name the point and those that are `known` get their
/// standard titles, and must hold what those mean. The `loose` ones get the titles only.
pub(crate) fn records(
    sheet: &Sheet,
    known: &[Column],
    loose: &[Column],
) -> Result<Vec<(usize, Record)>, TableError> {
    let mut columns = Vec::from_iter(sheet.header.titles.iter().map(|title| (&**title, None)));
    let point = [COLLECTIVE, ALGORITHM, NODES, RANKS, BYTES];
    for &column in point.iter().chain(known).chain(loose) {
        if let Some(position) = sheet.position(column) {
            columns[position] = (column[0], Some(column).filter(|it| !loose.contains(it)));
        }
    }
    let record = |row: &Cells| {
        let mut fields = Map::new();
        let cells = columns.iter().zip(&row.cells);
        for (&(title, column), cell) in cells.filter(|((title, _), _)| !title.is_empty()) {
            let value = column.map_or_else(|| Ok(any(sheet, cell)), |it| typed(sheet, row, it));
            fields.insert(title.to_owned(), value?);
        }
        Ok((row.line, Record::from_object(fields)))
    };
    sheet.records.iter().map(record).collect()
}

fn typed(sheet: &Sheet, row: &Cells, column: Column) -> Result<Value, TableError> {
    let (name, text) = (column[0], sheet.text(row, column));
    let fail = |why| TableError::at(row.line, why);
    Ok(match name {
        "collective" => {
            let collective = needed(text, row, column)?.parse::<Collective>();
            collective
                .map_err(|why| fail(why.to_string()))?
                .name()
                .into()
        }
        "algorithm" => needed(text, row, column)?.to_lowercase().into(),
        "nodes" => sheet.whole(row, column)?.into(),
        "ranks" => needed(sheet.whole(row, column)?, row, column)?.into(),
        "bytes" => needed(sheet.size(row, column)?, row, column)?.into(),
        "runs_us" => {
            let list = text.map(serde_json::from_str::<Vec<f64>>).transpose();
            list.map_err(|_| fail("`runs_us` is not a list of times".to_owned()))?
                .into()
        }
        _ if TEXTS.contains(&name) => text.into(),
        _ if COUNTS.contains(&name) => sheet.whole(row, column)?.into(),
        _ if FLAGS.contains(&name) => {
            let neither = |cell| fail(format!("`{cell}` under `{name}` is not true or false"));
            let flag = text.map(|it| it.to_lowercase().parse::<bool>().map_err(|_| neither(it)));
            flag.transpose()?.into()
        }
        _ => sheet.number(row, column)?.into(),
    })
}

/// A cell of a column that has no meaning here.
fn any(sheet: &Sheet, cell: &str) -> Value {
    // A label such as 007 would not survive being read as a number.
    let padded = cell.starts_with('0') && cell[1..].starts_with(|c: char| c.is_ascii_digit());
    match sheet.parse_number(cell) {
        _ if cell.is_empty() => Value::Null,
        Ok(number) if padded || number.abs() >= 9e15 => cell.into(),
        Ok(number) if number.fract() == 0.0 => (number as i64).into(),
        Ok(number) => number.into(),
        Err(_) => cell.into(),
    }
}
