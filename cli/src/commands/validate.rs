//! `validate`: predict a table of measured times, and say how near the predictions came.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use gatherkit::Registry;
use gatherkit::text::{format_size, read_file};
use gatherkit_sim::validate::{
    Allocations, Measurement, Measurements, Prediction, Score, ValidateError, Validation, Validator,
};
use serde_json::{Map, Value, json};

use crate::args::{FormatArgs, LimitArgs, MachineArgs, PictureArgs};
use crate::exit;
use crate::output::{self, Results, microseconds};

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// A table with the columns collective, algorithm, nodes, bytes and measured_us, and
    /// optionally job and ranks
    file: PathBuf,

    /// A table of each job's nodes in rank order: job, node, and optionally first_rank, ranks,
    /// group and switch
    #[arg(long, value_name = "FILE")]
    allocation: Option<PathBuf>,

    /// Fit the values that the machine marks "fitted from", or the times of LogGOPS, to the
    /// table, and print that machine
    #[arg(long, conflicts_with_all = ["format", "plot", "winners", "report"])]
    refit: bool,

    /// Predict each job with those values fitted to the other jobs only
    #[arg(long, conflicts_with = "refit")]
    leave_one_job_out: bool,

    #[command(flatten)]
    format: FormatArgs,

    #[command(flatten)]
    limit: LimitArgs,

    #[command(flatten)]
    machine: MachineArgs,

    #[command(flatten)]
    pictures: PictureArgs,
}

pub(crate) fn run(args: &Args, registry: &Registry) -> Result<()> {
    args.pictures.check(&[])?;
    let machine = args.machine.load()?;
    let table: Measurements = read(&args.file)?;
    let allocations: Option<Allocations> = args.allocation.as_deref().map(read).transpose()?;

    let bar = output::progress(table.rows().len(), "simulating");
    let progress = |done: usize, all: usize| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    };
    let validator = Validator::new(&machine, registry)
        .with_max_messages(args.limit.max_messages)
        .with_progress(&progress);
    let validator = allocations
        .iter()
        .fold(validator, Validator::with_allocations);
    let located = |error| locate(error, args);
    if args.refit {
        let fitted = validator.refit(&table).map_err(located)?;
        bar.finish_and_clear();
        return output::print(&fitted.to_toml());
    }
    let validation = if args.leave_one_job_out {
        validator.leave_one_job_out(&table)
    } else {
        validator.predict(&table)
    };
    bar.finish_and_clear();
    let validation = validation.map_err(located)?;

    validation.warnings().iter().for_each(exit::warn);
    let hopeless = validation.rows().iter().all(|row| row.skipped().is_some());
    let mut reasons = BTreeSet::new();
    for row in validation.rows() {
        if let Some(reason) = row.skipped().filter(|&reason| reasons.insert(reason)) {
            let (file, line) = (args.file.display(), row.measurement().line());
            if hopeless {
                bail!("{file}: line {line}: {reason}; no row can be predicted");
            }
            exit::warn(format_args!(
                "{file}: line {line} and any like it are skipped: {reason}"
            ));
        }
    }

    let (title, origin) = (args.machine.title(&machine), args.machine.origin(&machine));
    let by_job = scores(&validation, Measurement::job);
    let named = |(job, score): &(&str, Score)| (job.to_string(), summary(score));
    let results = Results::new(
        "validate",
        validation
            .rows()
            .iter()
            .map(|row| fields(&table, row, &origin)),
    )
    .with("machine", args.machine.json(&machine))
    .with("summary", validation.score(|_| true).as_ref().map(summary))
    .with("jobs", by_job.iter().map(named).collect::<Map<_, _>>());
    let drawn = args.pictures.write(&results);
    drawn.and(results.print(args.format.format, || for_people(&validation, &title, args)))
}

fn read<T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static>>(
    path: &Path,
) -> Result<T> {
    read_file(path)?
        .parse()
        .with_context(|| path.display().to_string())
}

/// Names the file at fault.
fn locate(error: ValidateError, args: &Args) -> anyhow::Error {
    match (&error, &args.allocation) {
        (ValidateError::Allocations(_), Some(file)) => anyhow!("{}: {error}", file.display()),
        (ValidateError::Simulation { cause, .. }, _) if !cause.is_usage() => exit::failed(error),
        (ValidateError::Simulation { .. }, _) => {
            anyhow!("{}: {error}", args.file.display())
        }
        _ => error.into(),
    }
}

fn fields(table: &Measurements, row: &Prediction, origin: &[(&str, Value)]) -> Map<String, Value> {
    let cells = row.measurement().cells().iter().cloned();
    let mut fields: Map<_, _> = table.columns().iter().cloned().zip(cells).collect();
    fields
        .entry("ranks")
        .or_insert(row.measurement().ranks().into());
    fields.insert("predicted_us".to_owned(), row.predicted_us().into());
    if let Some([low, high]) = row.range_us() {
        fields.insert("low_us".to_owned(), low.into());
        fields.insert("high_us".to_owned(), high.into());
    }
    if let Some(reason) = row.skipped() {
        fields.insert("skipped".to_owned(), reason.into());
    }
    // A column of the table's own keeps its name and its values.
    for (key, value) in origin {
        let taken = if fields.contains_key(*key) {
            "predicted_"
        } else {
            ""
        };
        fields.insert(format!("{taken}{key}"), value.clone());
    }
    fields
}

fn summary(score: &Score) -> Value {
    json!({
        "rows": score.rows(),
        "median_error": score.median_error(),
        "within_factor_two": score.within_factor_two(),
        "within_range": score.within_range(),
        "winner_slowdown": score.winner_slowdown(),
        "worst_winner_slowdown": score.worst_winner_slowdown(),
    })
}

/// A score for each value of `key`, in the table's order.
fn scores(validation: &Validation, key: fn(&Measurement) -> &str) -> Vec<(&str, Score)> {
    let mut seen = BTreeSet::new();
    let keys = validation.rows().iter().map(|row| key(row.measurement()));
    keys.filter(|&value| seen.insert(value))
        .filter_map(|value| Some((value, validation.score(|row| key(row) == value)?)))
        .collect()
}

fn for_people(validation: &Validation, machine: &str, args: &Args) -> String {
    let cells = |row: &Prediction| {
        let it = row.measurement();
        let both = row.predicted_us().zip(it.measured_us());
        vec![
            it.job().to_owned(),
            it.collective().to_string(),
            it.algorithm().to_owned(),
            format_size(it.bytes()),
            it.measured_us().map_or(String::new(), microseconds),
            row.predicted_us()
                .map_or("skipped".to_owned(), microseconds),
            (row.range_us()).map_or(String::new(), |range| range.map(microseconds).join("–")),
            both.map_or(String::new(), |(predicted, measured)| {
                format!("{:+.0}%", (predicted / measured - 1.0) * 100.0)
            }),
        ]
    };
    let header = [
        "job",
        "collective",
        "algorithm",
        "size",
        "measured µs",
        "predicted µs",
        if validation.rows().iter().any(|row| row.range_us().is_some()) {
            "80% of jobs"
        } else {
            ""
        },
        "error",
    ];
    let rows = output::table(header, validation.rows().iter().map(cells), 3..);
    let Some(all) = validation.score(|_| true) else {
        return rows;
    };
    let ratio = |ratio: Option<f64>| ratio.map_or(String::new(), |ratio| format!("{ratio:.2}"));
    let line = |(name, score): (&str, Score)| {
        vec![
            name.to_owned(),
            score.rows().to_string(),
            format!("{:.1}%", score.median_error() * 100.0),
            format!("{:.1}%", score.within_factor_two() * 100.0),
            ratio(score.winner_slowdown()),
            ratio(score.worst_winner_slowdown()),
            (score.within_range()).map_or(String::new(), |share| format!("{:.1}%", share * 100.0)),
        ]
    };
    let lines = scores(validation, Measurement::job)
        .into_iter()
        .chain([("all", all.clone())]);
    let header = [
        "job",
        "rows",
        "median error",
        "within a factor of 2",
        "winner ÷ best",
        "at worst",
        if all.within_range().is_some() {
            "in range"
        } else {
            ""
        },
    ];
    let how = if args.leave_one_job_out {
        ", fitted without the job"
    } else {
        ""
    };
    format!(
        "{rows}\nAccuracy of {machine}{how}\n\n{}\nwinner ÷ best: the measured time of the \
         predicted winner over the best measured time, mean over sizes.\n",
        output::table(header, lines.map(line), 1..)
    )
}
