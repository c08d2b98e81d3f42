//! `gatherkit explain`.

mod summary;

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gatherkit::text::format_size;
use gatherkit::{Problem, Rank, Registry};
use gatherkit_report::Timeline;
use gatherkit_sim::{ExplainOptions, Explanation, Time};
use serde_json::json;

use crate::args::{
    AlgorithmArgs, FormatArgs, LimitArgs, MachineArgs, NoiseArgs, ProblemArgs, ScheduleArgs,
    TuningArgs,
};
use crate::exit;
use crate::output::{self, grouped, microseconds};
use summary::Summary;

/// A job of up to this many ranks is shown whole unless some are chosen.
const FEW_RANKS: usize = 32;

#[derive(clap::Args)]
#[command(
    after_help = "It explains one run: by default, `auto` for an allgather of 8 bytes a rank."
)]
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
    timeline: TimelineArgs,
    #[command(flatten)]
    problem: ProblemArgs,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    noise: NoiseArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Timeline")]
struct TimelineArgs {
    /// Draw the timeline in this file
    #[arg(long, visible_alias = "timeline", value_name = "FILE.svg")]
    plot: Option<PathBuf>,

    /// Write a trace that Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,

    /// The ranks in the timeline and the trace: 0-3,64 or all [default: all of up to 32, or else
    /// the last ones on the critical path]
    #[arg(long, value_name = "RANKS", value_delimiter = ',', value_parser = ranks)]
    show_ranks: Vec<Ranks>,

    /// Draw only this part of the run, in microseconds: 20..35
    #[arg(long, value_name = "FROM..TO", value_parser = window, requires = "plot")]
    window: Option<Range<Time>>,

    /// The heading of the timeline; "" leaves it out
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
}

#[derive(Clone)]
enum Ranks {
    All,
    Between(RangeInclusive<u32>),
}

fn ranks(text: &str) -> Result<Ranks> {
    if text.trim().eq_ignore_ascii_case("all") {
        return Ok(Ranks::All);
    }
    let (first, last) = text
        .split_once("..")
        .or(text.split_once('-'))
        .unwrap_or((text, text));
    let rank = |text: &str| {
        text.trim()
            .parse::<u32>()
            .ok()
            .context("expected ranks such as 0-3,64, or all")
    };
    let between = rank(first)?..=rank(last)?;
    ensure!(!between.is_empty(), "the range runs backwards");
    Ok(Ranks::Between(between))
}

fn window(text: &str) -> Result<Range<Time>> {
    let time = |text: &str| {
        let number = text
            .trim()
            .trim_end_matches("us")
            .trim_end_matches("µs")
            .trim_end();
        number
            .parse::<f64>()
            .ok()
            .filter(|us| (0.0..1e13).contains(us))
            .map(Time::from_us_f64)
    };
    let window = text
        .split_once("..")
        .and_then(|(from, to)| Some(time(from)?..time(to)?));
    let window = window.context("expected two times in microseconds, such as 20..35")?;
    ensure!(!window.is_empty(), "it must end after it starts");
    Ok(window)
}

pub(crate) fn run(args: &Args, registry: &Registry) -> Result<()> {
    let timeline = &args.timeline;
    let (registry, machine) = (args.tuning.apply(registry)?, args.machine.load()?);
    let registry = args.schedules.apply(registry, &args.algorithms)?;
    let flags = (&args.algorithms, &args.problem);
    let (problem, spec) = args.schedules.single(flags, &registry, &machine)?;
    let collective = problem.collective();
    machine.check(problem.layout())?;
    let mut options = ExplainOptions::default().with_ranks(timeline.ranks(&problem)?);
    if let Some(noise) = &args.noise.noise {
        options = options.with_noise(noise.clone(), args.problem.seed);
    }
    let (why, schedule) = match args.schedules.goal(&spec) {
        Some(goal) => (machine.explain_goal(goal, &problem, &options), None),
        None => {
            let schedule = registry.schedule(&problem, &spec)?;
            args.limits.check(&schedule)?;
            let why = machine.explain(&schedule, &options);
            (why.map_err(Into::into), Some(schedule))
        }
    };
    let why = why.map_err(super::goal::classify)?;

    let latency = why.outcome().latency();
    ensure!(
        timeline
            .window
            .as_ref()
            .is_none_or(|window| window.start < latency),
        "--window starts after the run, which ends at {} µs",
        microseconds(latency.as_us())
    );

    let summary = Summary {
        algorithm: &spec,
        problem: &problem,
        schedule: schedule.as_ref(),
        why: &why,
    };
    let blocks = problem.uniform_count().map_or(
        format!("{} in all", format_size(problem.total_bytes())),
        format_size,
    );
    let job = output::job(problem.layout().nodes().len(), problem.ranks());
    let mut title = format!(
        "{spec} {collective} of {blocks} on {}, {job}",
        args.machine.title(&machine)
    );
    title.extend(
        args.noise
            .noise
            .as_ref()
            .map(|noise| format!(", with noise {noise} (seed {})", args.problem.seed)),
    );
    title.extend(schedule.is_none().then_some(", not proved"));
    let drawn = timeline.write(&why, &problem, &title);
    let mut results = summary
        .results()
        .with("machine", args.machine.json(&machine));
    let noise = args.noise.noise.as_ref().map(ToString::to_string);
    let run = [
        ("algorithm", json!(spec.to_string())),
        ("noise", json!(noise)),
        ("seed", json!(args.problem.seed)),
    ];
    for (key, value) in args.machine.origin(&machine).into_iter().chain(run) {
        for row in &mut results.0.rows {
            row[key] = value.clone();
        }
    }
    let results = match schedule {
        Some(_) => results,
        None => results.with("proved", false),
    };
    drawn.and(results.print(args.output.format, || summary.tables(&title)))
}

impl TimelineArgs {
    /// The ranks to record. None leaves the choice to the simulator.
    fn ranks(&self, problem: &Problem) -> Result<Vec<Rank>> {
        let last = problem.ranks() as u32 - 1;
        let mut chosen = std::collections::BTreeSet::new();
        for ranks in &self.show_ranks {
            let between = match ranks {
                Ranks::All => 0..=last,
                Ranks::Between(between) => between.clone(),
            };
            ensure!(
                *between.end() <= last,
                "--show-ranks: there is no rank {}; the last is {last}",
                between.end()
            );
            chosen.extend(between);
        }
        if self.plot.is_none() && self.trace.is_none() {
            ensure!(chosen.is_empty(), "--show-ranks needs --plot or --trace");
            // Naming a rank spares the run that finds those on the critical path.
            chosen.insert(last);
        } else if chosen.is_empty() && problem.ranks() <= FEW_RANKS {
            chosen.extend(0..=last);
        }
        Ok(chosen.into_iter().map(Rank::new).collect())
    }

    fn write(&self, why: &Explanation, problem: &Problem, title: &str) -> Result<()> {
        let mut timeline =
            Timeline::new(why, problem.layout()).with_title(self.title.as_deref().unwrap_or(title));
        if why.is_truncated() && (self.plot.is_some() || self.trace.is_some()) {
            exit::warn(format_args!(
                "the record stops after {} events: choose fewer --show-ranks",
                grouped(Explanation::MAX_EVENTS)
            ));
        }

        if let Some(window) = &self.window {
            timeline = timeline.with_window(window.clone());
        }
        self.trace
            .iter()
            .try_for_each(|path| output::write_file(path, timeline.to_trace()))?;
        let Some(path) = &self.plot else {
            return Ok(());
        };
        if why.ranks().len() > Timeline::MAX_DRAWN_RANKS {
            let (most, all) = (Timeline::MAX_DRAWN_RANKS, grouped(why.ranks().len()));
            exit::warn(format_args!(
                "the picture has the first {most} of the {all} ranks chosen; a --trace has them all"
            ));
        }
        output::write_file(path, timeline.to_svg())
    }
}
