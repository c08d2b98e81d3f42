//! A benchmark's report in each format.

use anyhow::Result;
use gatherkit::bench::{Bench, Report, Row};
use gatherkit::text::format_size;
use serde_json::{Value, json};

use super::{Args, Backend, Format};
use crate::commands::compare::table::Tables;
use crate::exit;
use crate::markup::Markup;
use crate::output::{self, Results, microseconds};

pub(super) fn present(args: &Args, report: &Report) -> Result<()> {
    report.warnings.iter().for_each(exit::warn);
    let results = Results::new(
        "bench",
        report.rows.iter().map(|row| fields(args, report, row)),
    )
    .with("backend", args.backend)
    .with("host", &report.host)
    .with("start", start(report))
    .with("affinity", &report.affinity)
    .with("warnings", &report.warnings);
    if matches!(args.format, Format::Osu | Format::Imb) {
        notes(report).iter().for_each(exit::warn);
    }
    let drawn = args.pictures.write(&results);
    let printed = output::print(&match args.format {
        Format::Table => table(args, report),
        Format::Csv => results.0.to_csv(),
        Format::Json => results.0.to_json(),
        Format::Osu => report.to_osu(args.full),
        Format::Imb => report.to_imb(),
        Format::Latex => for_a_paper(args, &results, Markup::Latex)?,
        Format::Markdown => for_a_paper(args, &results, Markup::Markdown)?,
    });
    let is_wrong = |row: &&Row| row.outcome.as_ref().is_ok_and(|it| it.valid == Some(false));
    match report.rows.iter().find(is_wrong) {
        Some(row) => Err(exit::failed(format_args!("{} gave wrong data", label(row)))),
        None => drawn.and(printed),
    }
}

fn start(report: &Report) -> &'static str {
    if report.barrier_start {
        "barrier"
    } else {
        "clock"
    }
}

fn for_a_paper(args: &Args, results: &Results, markup: Markup) -> Result<String> {
    let backend = json!(args.backend);
    let tables = Tables {
        rows: &results.0.clone().into_records()?.rows,
        machine: &|_| backend.as_str().unwrap_or_default().to_owned(),
        uneven: args.counts.is_some(),
    };
    Ok(tables.to(markup))
}

fn label(row: &Row) -> String {
    format!(
        "{} {} at {}",
        row.collective,
        row.algorithm,
        format_size(row.bytes)
    )
}

fn fields(args: &Args, report: &Report, row: &Row) -> Value {
    let measured = row.outcome.as_ref().ok();
    let times = measured.map(|measured| measured.times);
    let mut fields = json!({
        "collective": row.collective,
        "algorithm": row.algorithm,
        "ran": measured.map(|measured| &measured.ran),
        "nodes": report.layout.nodes().len(),
        "ranks": report.layout.ranks(),
        "bytes": row.bytes,
        "latency_us": times.map(|times| times.median_us),
        "min_us": times.map(|times| times.min_us),
        "p99_us": times.map(|times| times.p99_us),
        "iterations": times.map(|times| times.samples),
        "backend": args.backend,
        "host": report.host,
        "start": start(report),
        "seed": args.seed,
    });
    let optional = [
        (
            "speedup",
            json!(measured.and_then(|measured| measured.speedup)),
        ),
        ("valid", json!(measured.and_then(|measured| measured.valid))),
        ("modes", json!(times.and_then(|times| times.modes))),
        ("skipped", json!(row.outcome.as_ref().err())),
    ];
    for (key, value) in optional.into_iter().filter(|(_, value)| !value.is_null()) {
        fields[key] = value;
    }
    fields
}

/// What the columns cannot say: the rows with two modes, and each reason for skipping once.
fn notes(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    for row in &report.rows {
        let note = match row.outcome.as_ref().map(|measured| measured.times.modes) {
            Ok(None) => continue,
            Ok(Some(modes)) => {
                let [fast, slow] = modes.map(|mode| {
                    format!(
                        "{:.0}% near {} µs",
                        mode.share * 100.0,
                        microseconds(mode.latency_us)
                    )
                });
                format!("{} has two modes: {fast} and {slow}", label(row))
            }
            Err(reason) => format!("{} {} is skipped: {reason}", row.collective, row.algorithm),
        };
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    notes
}

fn table(args: &Args, report: &Report) -> String {
    let has_native = report
        .rows
        .iter()
        .any(|row| row.algorithm.name() == Bench::NATIVE);
    let shown = [
        true,
        true,
        true,
        true,
        true,
        has_native,
        args.validate,
        args.full,
    ];
    let select = |cells: [String; 8]| {
        let cells = cells.into_iter().zip(shown);
        Vec::from_iter(cells.filter_map(|(cell, shown)| shown.then_some(cell)))
    };
    let header = [
        "algorithm",
        "size",
        "median µs",
        "min µs",
        "p99 µs",
        "native ÷ this",
        "valid",
        "ran",
    ];
    let cells = |row: &Row| {
        let mut cells: [String; 8] = Default::default();
        (cells[0], cells[1]) = (row.algorithm.to_string(), format_size(row.bytes));
        cells[2] = "skipped".to_owned();
        if let Ok(measured) = &row.outcome {
            let times = measured.times;
            [cells[2], cells[3], cells[4]] =
                [times.median_us, times.min_us, times.p99_us].map(microseconds);
            cells[5] = format!("{:.2}", measured.speedup.unwrap_or_default());
            cells[6] = if measured.valid == Some(true) {
                "yes"
            } else {
                "NO"
            }
            .to_owned();
            cells[7].clone_from(&measured.ran);
        }
        select(cells)
    };
    let (ranks, nodes) = (report.layout.ranks(), report.layout.nodes().len());
    let backend = match args.backend {
        Backend::Threads => "threads",
        Backend::Mpi => "MPI",
        Backend::Tcp => "TCP",
    };
    let plural = |count: usize| if count == 1 { "" } else { "s" };
    let place = format!(
        "{ranks} rank{} on {nodes} node{} ({backend})",
        plural(ranks),
        plural(nodes)
    );
    let mut parts = Vec::new();
    for section in report.rows.chunk_by(|a, b| a.collective == b.collective) {
        let numeric = 1..5 + usize::from(has_native);
        let table = output::table(
            select(header.map(str::to_owned)),
            section.iter().map(cells),
            numeric,
        );
        parts.push(format!(
            "{}, {place}: the slowest rank's time\n\n{table}",
            section[0].collective
        ));
    }
    parts.push(
        notes(report)
            .iter()
            .map(|note| format!("{note}\n"))
            .collect(),
    );
    if args.full || !report.warnings.is_empty() && ranks <= 16 {
        let list = |cpus: &[usize]| Vec::from_iter(cpus.iter().map(usize::to_string)).join(",");
        let rows = (report.affinity.iter().enumerate()).map(|(rank, it)| {
            vec![
                rank.to_string(),
                it.moves.to_string(),
                list(&it.cores),
                list(&it.allowed),
            ]
        });
        parts.push(output::table(
            ["rank", "moves", "cores used", "processors allowed"],
            rows,
            ..2,
        ));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}
