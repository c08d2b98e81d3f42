//! The points of `compare` and `tune` as a batch: `--output`, `--resume`, signals and `mpirun`.

#[cfg(feature = "mpi")]
mod mpi;

use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use gatherkit_sim::results::Record;
use gatherkit_sim::sweep::{Batch, Cluster, Point};

use crate::output::{self, Results};
use crate::{embed, exit, launcher};

#[derive(clap::Args)]
pub(crate) struct SaveArgs {
    /// Also keep the rows in this file as they finish: CSV if it ends in .csv, otherwise JSON
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Go on from the rows in FILE, by default the --output file, and keep it up to date
    #[arg(long, value_name = "FILE")]
    resume: Option<Option<PathBuf>>,

    #[arg(skip)]
    bar: Arc<OnceLock<indicatif::WeakProgressBar>>,
}

impl SaveArgs {
    fn target(&self) -> Option<&PathBuf> {
        let resumed = self.resume.as_ref().and_then(Option::as_ref);
        self.output.as_ref().or(resumed)
    }

    /// What lets a long point say on the progress bar how far it is.
    pub(crate) fn status(&self) -> impl Fn(&str) + Send + Sync + use<> {
        let bar = self.bar.clone();
        move |text| {
            if let Some(bar) = bar.get().and_then(|bar| bar.upgrade()) {
                bar.set_message(text.to_owned());
            }
        }
    }

    /// Works out the points. One process gives `finish` the rows, and whether they are all there.
    pub(crate) fn run(
        &self,
        header: Results<Record>,
        points: Vec<Point>,
        finish: impl FnOnce(&Results<Record>, bool) -> Result<()>,
    ) -> Result<()> {
        let resume = self.resume.as_ref().map(|path| {
            let path = path.as_ref().or(self.output.as_ref());
            path.context("--resume needs a file, or --output")
        });
        let (resume, mut cluster) = (resume.transpose()?, join()?);
        let (all, leads) = (
            points.len(),
            cluster.as_ref().is_none_or(|it| it.rank() == 0),
        );
        let signal = stop_flag()?;
        let bar = leads.then(|| output::progress(all, "simulating"));
        bar.iter().for_each(|bar| _ = self.bar.set(bar.downgrade()));
        let progress = |done| bar.iter().for_each(|bar| bar.set_position(done as u64));

        let notice = |text: &str| bar.iter().for_each(|bar| bar.suspend(|| exit::warn(text)));

        let mut batch = Batch::new(header.0, points)
            .with_stop(&signal)
            .with_progress(&progress)
            .with_notice(&notice);
        batch = self.target().into_iter().fold(batch, Batch::with_output);
        batch = resume.into_iter().fold(batch, Batch::with_resume);
        if let Some(cluster) = &mut cluster {
            batch = batch.with_cluster(&mut **cluster);
        }
        let ending = batch.run();
        drop(bar);

        let done = ending.results.rows.len();
        if leads {
            output::warn_of_limits(&ending.results.rows);
        }
        let results = Results(ending.results);
        results.share();
        // The rows are shown even if they could not be saved, so that they are not lost.
        let shown = (leads && done > 0).then(|| finish(&results, done == all));
        let ended = match ending.error {
            Some(error) if error.is_usage() => Err(error.into()),
            Some(error) => Err(exit::failed(error)),
            None => shown.unwrap_or(Ok(())),
        };
        if ending.stop == 0 || done == all || embed::session().is_some() {
            return ended;
        }
        if leads {
            ended.unwrap_or_else(|error| exit::remark(format_args!("error: {error:#}")));
            let advice = match self.target() {
                Some(path) => format!("go on with --resume {}", path.display()),
                None => "with --output FILE a sweep can be resumed".to_owned(),
            };
            exit::remark(format_args!(
                "interrupted after {done} of {all} rows; {advice}"
            ));
        }
        drop(cluster);
        std::process::exit(128 + ending.stop as i32);
    }
}

/// Holds the number of a signal that ends the sweep. A program that embeds it keeps its own handlers.
fn stop_flag() -> Result<Arc<AtomicUsize>> {
    if let Some(session) = embed::session() {
        return Ok(session.stop.clone());
    }
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
    }
    Ok(signal)
}

/// The other processes, if a launcher started several.
fn join() -> Result<Option<Box<dyn Cluster>>> {
    if launcher::started_several() {
        #[cfg(feature = "mpi")]
        return Ok(Some(Box::new(mpi::Ranks::join()?)));
        #[cfg(not(feature = "mpi"))]
        exit::warn(
            "this build has no MPI, so every process runs the whole sweep: \
             install gatherkit with `--features mpi` to share it",
        );
    }
    Ok(None)
}
