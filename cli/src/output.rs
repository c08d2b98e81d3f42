//! Results as a table, CSV, JSON, LaTeX or Markdown, on standard output or in a file.

use std::io::{self, Write};

use anyhow::Result;
use comfy_table::CellAlignment;
use gatherkit_sim::results::{Document, Record};
use serde::Serialize;
use serde_json::{Value, json};

use crate::embed;
use crate::markup::{Grid, Markup};

pub(crate) use gatherkit::figures::{figure as microseconds, grouped, job};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Latex,
    Markdown,
}

/// One command's rows, with the arguments that repeat it.
pub(crate) struct Results<R = Value>(pub(crate) Document<R>);

impl Results {
    /// Each row must serialise to an object.
    pub(crate) fn new(command: &str, rows: impl IntoIterator<Item = impl Serialize>) -> Self {
        Self::of(command, rows.into_iter().map(|row| json!(row)).collect())
    }
}

impl<R: Serialize> Results<R> {
    pub(crate) fn of(command: &str, rows: Vec<R>) -> Self {
        let arguments = embed::arguments().into_iter();
        let arguments = Vec::from_iter(arguments.map(|it| it.to_string_lossy().into_owned()));
        Self(Document::new(command, rows)).with("arguments", arguments)
    }

    /// Adds a field beside `rows`.
    pub(crate) fn with(self, key: &str, value: impl Serialize) -> Self {
        Self(self.0.with(key, value))
    }

    /// Hands them to a program that [embeds](embed) the command, whatever is printed.
    pub(crate) fn share(&self) {
        if let Some(session) = embed::session() {
            session.transcript().json = Some(json!(self.0).to_string());
        }
    }

    /// Prints them. `table` gives the form for people, and is called only if that is wanted.
    pub(crate) fn print(&self, format: Format, table: impl FnOnce() -> String) -> Result<()> {
        self.share();
        print(&match format {
            Format::Table => table(),
            Format::Csv => self.0.to_csv(),
            Format::Json => self.0.to_json(),
            Format::Latex => self.grid().to(Markup::Latex),
            Format::Markdown => self.grid().to(Markup::Markdown),
        })
    }

    fn grid(&self) -> Grid {
        let rows = self
            .0
            .rows
            .iter()
            .filter_map(|row| json!(row).as_object().cloned());
        let header = |key| self.0.header.get(key).unwrap_or(&Value::Null);
        let command = header("command").as_str().unwrap_or_default();
        let on = header("machine")["name"]
            .as_str()
            .map(|name| format!(" on {name}"));
        let caption = format!("gatherkit {command}{}", on.unwrap_or_default());
        Grid::of_rows(&caption, &Vec::from_iter(rows))
    }
}

/// Says that rows were skipped for a limit, which a script that reads them might not notice.
pub(crate) fn warn_of_limits(rows: &[Record]) {
    let limits = Vec::from_iter(rows.iter().filter_map(Record::limit));
    if let Some(first) = limits.first() {
        let (some, all) = (grouped(limits.len()), grouped(rows.len()));
        crate::exit::warn(format_args!(
            "skipped {some} of {all} rows, past a limit: {first}"
        ));
    }
}

/// Writes to standard output. Unlike `print!` it does not panic on a closed pipe.
pub(crate) fn print(text: &str) -> Result<()> {
    let mut stdout = stdout();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}

/// Standard output, for text that is too long to hold.
pub(crate) fn stdout() -> Box<dyn Write> {
    match embed::session() {
        Some(session) => Box::new(embed::Printer(session)),
        None => Box::new(io::stdout().lock()),
    }
}

/// Replaces a file whole or not at all.
pub(crate) fn write_file(path: &std::path::Path, contents: impl AsRef<[u8]>) -> Result<()> {
    Ok(gatherkit_sim::results::write_file(path, contents)?)
}

/// A table for people, ending in a line break. The columns in `numeric` are aligned right.
pub(crate) fn table(
    header: impl IntoIterator<Item = impl ToString>,
    rows: impl IntoIterator<Item = Vec<String>>,
    numeric: impl std::ops::RangeBounds<usize>,
) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_preset("     ──            ")
        .set_header(header.into_iter().map(|cell| cell.to_string()))
        .add_rows(rows);
    for (_, column) in table
        .column_iter_mut()
        .enumerate()
        .filter(|(index, _)| numeric.contains(index))
    {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt() + "\n"
}

/// A progress bar on standard error, which shows only on a terminal.
pub(crate) fn progress(steps: usize, what: &'static str) -> indicatif::ProgressBar {
    let style = indicatif::ProgressStyle::with_template("{msg} {bar:30} {pos}/{len} {elapsed}");
    let bar = indicatif::ProgressBar::new(steps as u64).with_message(what);
    let bar = bar
        .with_style(style.expect("the template is valid"))
        .with_finish(indicatif::ProgressFinish::AndClear);
    match embed::session() {
        Some(session) => {
            bar.set_draw_target(indicatif::ProgressDrawTarget::hidden());
            session.transcript().bar = Some(bar.clone());
        }
        None => bar.enable_steady_tick(std::time::Duration::from_millis(500)),
    }
    bar
}
