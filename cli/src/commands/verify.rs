//! `gatherkit verify`.

use anyhow::{Result, bail};
use gatherkit::text::format_size;
use gatherkit::{Problem, Registry, ScheduleError, Spec};
use gatherkit_sim::goal::Goal;
use gatherkit_sim::results::Record;
use rayon::prelude::*;

use crate::args::{
    AlgorithmArgs, FormatArgs, LimitArgs, MachineArgs, ProblemArgs, ScheduleArgs, TuningArgs,
};
use crate::exit;
use crate::output::{self, Results, grouped};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    algorithms: AlgorithmArgs,
    #[command(flatten)]
    schedules: ScheduleArgs,
    #[command(flatten)]
    tuning: TuningArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    problem: ProblemArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(crate) fn run(args: &Args, registry: &Registry) -> Result<()> {
    let (files, machine) = (&args.schedules, args.machine.load()?);
    let registry = files.apply(args.tuning.apply(registry)?, &args.algorithms)?;
    let algorithms = files.resolve(&args.algorithms, &registry, |_| &["all"])?;
    let points = files.points_on(&args.problem, &[&machine], &algorithms, &[8])?;
    let points = points.concat();

    let bar = output::progress(points.len(), "verifying");
    let rows = points.par_iter().with_max_len(1);
    let rows = rows.map(|(problem, spec)| row(args, &registry, problem, spec));
    let results = Results::of("verify", rows.inspect(|_| bar.inc(1)).collect());
    drop(bar);
    if let Some(limit) = results.0.refusal() {
        bail!("{limit}");
    }
    let rows = &results.0.rows;
    output::warn_of_limits(rows);
    results.print(args.output.format, || table(rows))?;
    match rows.iter().filter_map(|row| row.get("error")).count() {
        0 => Ok(()),
        wrong => Err(exit::failed(format_args!(
            "{wrong} of {} schedules failed verification",
            rows.len()
        ))),
    }
}

fn row(args: &Args, registry: &Registry, problem: &Problem, spec: &Spec) -> Record {
    let mut row = Record::of(problem, &spec.to_string());
    let is_goal = args.schedules.goal(spec).is_some();
    let verdict = match registry.schedule(problem, spec) {
        _ if is_goal => Err(("skipped", Goal::UNPROVED.to_owned())),
        Ok(schedule) => match args.limits.check(&schedule) {
            Ok(()) => {
                row = row.with_ran(schedule.resolved());
                gatherkit::verify(&schedule).map_err(|mistake| match mistake.fault() {
                    gatherkit::Fault::PastLimit => ("limit", mistake.to_string()),
                    _ => ("error", mistake.to_string()),
                })
            }
            Err(limit) => Err(("limit", limit.to_string())),
        },
        Err(ScheduleError::NotApplicable { reason, .. }) => Err(("skipped", reason)),
        Err(mistake) => Err(("error", mistake.to_string())),
    };
    let (proof, skipped) = (
        verdict.as_ref().ok(),
        matches!(verdict, Err(("skipped" | "limit", _))),
    );
    let redundant = proof.map(|proof| proof.redundant_bytes().try_into().unwrap_or(u64::MAX));
    let row = row
        .with("ok", (!skipped).then_some(proof.is_some()))
        .with("rounds", proof.map(|proof| proof.rounds()))
        .with("messages", proof.map(|proof| proof.messages()))
        .with("scratch_bytes", proof.map(|proof| proof.scratch()))
        .with("redundant_bytes", redundant);
    match verdict {
        Ok(_) => row,
        Err(("limit", reason)) => row.past_limit(reason),
        Err((field, reason)) if is_goal => row.with(field, reason).with("proved", false),
        Err((field, reason)) => row.with(field, reason),
    }
}

fn table(rows: &[Record]) -> String {
    let header = [
        "collective",
        "algorithm",
        "result",
        "ranks",
        "block",
        "rounds",
        "messages",
        "scratch bytes",
    ];
    let cells = rows.iter().map(|row| {
        let ok = row
            .get("ok")
            .map(|ok| if ok == true { "ok" } else { "WRONG" });
        let counts = ["rounds", "messages", "scratch_bytes"].map(|field| row.count(field));
        let named = [
            row.collective().to_string(),
            row.algorithm().to_owned(),
            ok.unwrap_or("skipped").to_owned(),
            grouped(row.ranks()),
            format_size(row.bytes()),
        ];
        named
            .into_iter()
            .chain(counts.map(|count| count.map(grouped).unwrap_or_default()))
            .collect()
    });
    let reasons = rows.iter().filter_map(|row| {
        let reason = row.text("error").or(row.text("skipped"))?;
        Some(format!(
            "\n{} {} on {} ranks, {}:\n{reason}\n",
            row.collective(),
            row.algorithm(),
            row.ranks(),
            format_size(row.bytes())
        ))
    });
    output::table(header, cells, 3..) + &reasons.collect::<String>()
}
