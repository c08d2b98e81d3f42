//! `gatherkit bench`.

#[cfg(feature = "mpi")]
mod mpi;
mod present;
#[cfg(target_os = "linux")]
mod tcp;

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gatherkit::bench::{Bench, BenchError, Report};
use gatherkit::input::Counts;
use gatherkit::text::parse_size;
use gatherkit::transport::MAX_THREADS;
use gatherkit::{Collective, Rank, Registry, Spec, exec};

#[cfg(feature = "mpi")]
use self::mpi::on_mpi;
#[cfg(target_os = "linux")]
use self::tcp::on_tcp;
use crate::args::{AlgorithmArgs, PictureArgs, ScheduleArgs, Sizes, TuningArgs};
use crate::exit;

#[derive(clap::Args)]
#[command(
    after_help = "With no --algorithm it times `auto`, and on MPI also `native`, the library's own call."
)]
pub(crate) struct Args {
    /// What carries the bytes; start `mpi` with mpirun
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    backend: Backend,
    /// How many threads or processes [default: 2, or those of --counts or --schedule]; on MPI, mpirun decides
    #[arg(long)]
    ranks: Option<usize>,
    #[command(flatten)]
    algorithms: AlgorithmArgs,
    #[command(flatten)]
    schedules: ScheduleArgs,
    /// Bytes per rank: 8,1KiB,64k, or 8..1MiB for the powers of two [default: 1..1MiB]
    #[arg(long)]
    sizes: Option<Sizes>,
    /// Sizes as OSU takes them, doubling from MIN to MAX
    #[arg(short, long, value_name = "[MIN:]MAX", value_parser = osu_sizes, conflicts_with = "sizes")]
    message_size: Option<Sizes>,
    /// Each rank's own bytes: 4,0,4, a file, or one-large, ramp, random or half-empty, whose
    /// mean is each of --sizes or else 1KiB
    #[arg(long)]
    counts: Option<String>,
    /// The seed of skewed counts
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The root of gathers [default: 0]
    #[arg(long)]
    root: Option<u32>,
    /// Ranks with an output find their own block in it
    #[arg(long)]
    in_place: bool,
    /// Timed calls for each size [default: 1000, and 100 above 8 KiB]
    #[arg(short, long)]
    iterations: Option<usize>,
    /// Untimed calls before them [default: 200, and 40 above 8 KiB]
    #[arg(short = 'x', long)]
    warmup: Option<usize>,
    /// Show more: what ran and where, or with --format osu the columns of OSU's -f
    #[arg(short, long)]
    full: bool,
    /// Check every gathered byte; exit 1 if one is wrong
    #[arg(short = 'c', long, alias = "validation")]
    validate: bool,
    /// Start each call as its rank leaves a barrier, like OSU, and not at a common instant
    #[arg(long)]
    barrier_start: bool,
    /// Let the system move the ranks between cores
    #[arg(long)]
    no_pin: bool,
    /// On MPI or TCP, treat each run of this many ranks as a node of its own
    #[arg(long)]
    ranks_per_node: Option<NonZeroU32>,
    /// On MPI or TCP, send messages inside a node too
    #[arg(long)]
    no_shared_memory: bool,
    /// Fail a call that stands still for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout: Option<Duration>,
    /// How to print the results
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    tuning: TuningArgs,
    #[command(flatten)]
    pictures: PictureArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Backend {
    #[default]
    Threads,
    Mpi,
    Tcp,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Osu,
    Imb,
    Latex,
    Markdown,
}

fn osu_sizes(text: &str) -> Result<Sizes> {
    let (low, high) = text.split_once(':').unwrap_or(("", text));
    let bound = |text: &str, default| {
        if text.is_empty() {
            Ok(default)
        } else {
            parse_size(text)
        }
    };
    let (low, high) = (bound(low, 1)?, bound(high, 1 << 20)?);
    ensure!(
        low <= high,
        "the least size, {low}, is above the greatest, {high}"
    );
    let doubling = std::iter::successors(Some(low), |size| Some(size.checked_mul(2)?.max(1)));
    let sizes = Vec::from_iter(doubling.take_while(|&size| size <= high));
    if let Some(last) = sizes.last().filter(|&&last| last < high) {
        exit::warn(format_args!(
            "-m doubles its sizes, so it stops at {last} and not at {high}"
        ));
    }
    Ok(Sizes(sizes))
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|timeout| !timeout.is_zero())
        .context("expected a number of seconds above 0, such as 30 or 0.5")
}

pub(crate) fn run(args: &Args, registry: &Registry) -> Result<()> {
    args.pictures.check(&[])?;
    let registry = &(args.schedules).apply(args.tuning.apply(registry)?, &args.algorithms)?;
    let mut files = args.schedules.files().iter();
    files.try_for_each(|file| file.check_proof("run"))?;
    let report = match args.backend {
        Backend::Threads => Some(on_threads(args, registry)?),
        Backend::Mpi => on_mpi(args, registry)?,
        Backend::Tcp => on_tcp(args, registry)?,
    };
    report.map_or(Ok(()), |report| present::present(args, &report))
}

fn on_threads(args: &Args, registry: &Registry) -> Result<Report> {
    let ranks = args.local_ranks("threads", MAX_THREADS)?;
    ensure!(
        args.ranks_per_node.is_none() && !args.no_shared_memory,
        "--ranks-per-node and --no-shared-memory need --backend mpi or tcp"
    );
    let bench = args.bench(registry, ranks)?;
    bench.run_on_threads(ranks, registry).map_err(classify)
}

#[cfg(not(feature = "mpi"))]
fn on_mpi(_: &Args, _: &Registry) -> Result<Option<Report>> {
    anyhow::bail!(
        "this build has no MPI backend: install an MPI library with its headers, then run \
         `cargo install --locked --path cli --features mpi` in gatherkit's source folder"
    )
}

#[cfg(not(target_os = "linux"))]
fn on_tcp(_: &Args, _: &Registry) -> Result<Option<Report>> {
    anyhow::bail!("the TCP backend needs Linux")
}

/// A run that failed exits 1, and one that was asked for wrongly 2.
fn classify(error: BenchError) -> anyhow::Error {
    use exec::Error::{Broken, Spawn, Timeout, Transport, Unmatched, Unsafe};
    match error {
        BenchError::Native(_)
        | BenchError::Exec(
            Timeout { .. } | Transport { .. } | Broken { .. } | Spawn(_) | Unsafe(_) | Unmatched,
        ) => exit::failed(error),
        _ => error.into(),
    }
}

impl Args {
    /// How many ranks to start on this host, as at `most` so many of a `kind`.
    fn local_ranks(&self, kind: &str, most: usize) -> Result<usize> {
        ensure!(
            !crate::launcher::started_several(),
            "under mpirun every process would time {kind} of its own: add --backend mpi"
        );
        let listed = self.counts()?.and_then(|counts| counts.ranks());
        let of_file = self.schedules.files().first().map(|file| file.ranks);
        let ranks = self.ranks.or(listed).or(of_file).unwrap_or(2);
        ensure!(
            (1..=most).contains(&ranks),
            "{ranks} ranks were asked for: {kind} allow 1 to {most}"
        );
        Ok(ranks)
    }

    /// The benchmark that the flags describe, for a job of `ranks` ranks.
    fn bench(&self, registry: &Registry, ranks: usize) -> Result<Bench> {
        if let Some(asked) = self.ranks {
            ensure!(
                asked == ranks,
                "--ranks is {asked}, but mpirun started {ranks}"
            );
        }
        let files = self.schedules.files();
        let of_file = files.iter().find_map(|file| file.root);
        let root = self.root.map(Rank::new).or(of_file).unwrap_or_default();
        files.iter().try_for_each(|it| it.check_job(ranks, root))?;
        let mut bench = Bench::new(self.entrants(registry)?)
            .root(root)
            .in_place(self.in_place)
            .validate(self.validate)
            .barrier_start(self.barrier_start)
            .pin(!self.no_pin);
        bench = match (
            self.counts()?,
            self.sizes.as_ref().or(self.message_size.as_ref()),
        ) {
            (None, None) => bench,
            (None, Some(Sizes(sizes))) => bench.sizes(sizes.iter().copied()),
            (Some(counts), None) => bench.counts([counts.for_ranks(ranks)]),
            (Some(skew), Some(Sizes(means))) => {
                let table = |&mean| Some(skew.with_mean(mean)?.for_ranks(ranks));
                let tables: Option<Vec<_>> = means.iter().map(table).collect();
                bench.counts(tables.context(
                    "these --counts already say how large the blocks are: leave out --sizes",
                )?)
            }
        };
        bench = self.iterations.into_iter().fold(bench, Bench::iterations);
        bench = self.warmup.into_iter().fold(bench, Bench::warmup);
        Ok(self.timeout.into_iter().fold(bench, Bench::timeout))
    }

    fn counts(&self) -> Result<Option<Counts>> {
        let counts = self.counts.as_deref().map(Counts::load).transpose();
        Ok(counts
            .context("--counts")?
            .map(|counts| counts.with_seed(self.seed)))
    }

    /// The registry does not know `native`, so it is set aside and put last.
    fn entrants(&self, registry: &Registry) -> Result<Vec<(Collective, Spec)>> {
        let (native, asked) = (Spec::new(Bench::NATIVE), &self.algorithms.algorithms);
        let ours = AlgorithmArgs {
            collective: self.algorithms.collective,
            algorithms: asked
                .iter()
                .filter(|&spec| *spec != native)
                .cloned()
                .collect(),
        };
        let only_native =
            ours.algorithms.is_empty() && !asked.is_empty() && self.schedules.files().is_empty();
        let mut entrants = if only_native {
            Vec::new()
        } else {
            self.schedules.resolve(&ours, registry, |_| &["auto"])?
        };
        if asked.contains(&native) || asked.is_empty() && self.backend == Backend::Mpi {
            let mut collectives = ours.collectives();
            collectives.retain(|&it| only_native || entrants.iter().any(|&(of, _)| of == it));
            entrants.extend(collectives.into_iter().map(|it| (it, native.clone())));
        }
        Ok(entrants)
    }
}
