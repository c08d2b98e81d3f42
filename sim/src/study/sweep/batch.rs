//! Runs the points of a long sweep: in parallel, over several processes if there are any, and so
//! that finished rows survive an interruption.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::chain::chains;
use super::point::{Point, digest, tasks};
use super::{SweepError, saved};
use crate::results::{Document, Record, check_writable};

const TICK: Duration = Duration::from_millis(50);

/// Processes that share a [`Batch`]. Each runs the same one.
pub trait Cluster {
    /// This process's number. Process 0 reads and writes the files.
    fn rank(&self) -> usize;

    /// Every process's bytes, by rank. All call it together.
    fn exchange(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>>;
}

/// Why a batch did not finish. It may have happened in another process.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct BatchError {
    message: String,
    usage: bool,
}

impl BatchError {
    /// Whether the request was at fault, rather than a schedule or the cluster.
    pub fn is_usage(&self) -> bool {
        self.usage
    }

    pub(super) fn usage(cause: impl ToString) -> Self {
        let (message, usage) = (cause.to_string(), true);
        Self { message, usage }
    }

    fn failed(cause: impl ToString) -> Self {
        let (message, usage) = (cause.to_string(), false);
        Self { message, usage }
    }
}

impl From<SweepError> for BatchError {
    fn from(error: SweepError) -> Self {
        let (message, usage) = (error.to_string(), error.is_usage());
        Self { message, usage }
    }
}

/// How a batch ended. Every process has all the rows.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ending {
    /// The finished rows, in the order of their points.
    pub results: Document,
    /// The greatest value that a process found in its [stop flag](Batch::with_stop), or 0.
    pub stop: usize,
    /// The first error.
    pub error: Option<BatchError>,
}

/// What one process tells the others at each tick.
#[derive(Default, Serialize, Deserialize)]
struct News {
    rows: Vec<(usize, Record)>,
    error: Option<BatchError>,
    stop: usize,
}

/// A sweep that can be saved as it goes, stopped, resumed, and spread over processes.
///
/// ```
/// use gatherkit::{Collective, Layout, Problem, Registry, Spec};
/// use gatherkit_sim::results::Document;
/// use gatherkit_sim::sweep::Batch;
/// use gatherkit_sim::{Machine, Sweep};
///
/// # let folder = tempfile::tempdir()?;
/// # let file = folder.path().join("rows.csv");
/// let sweep = Sweep::new(Machine::load("qsnet2")?, Registry::builtin());
/// let problem = Problem::builder(Collective::Allgather, Layout::block(16, 4)?).bytes(8).build()?;
/// let points = sweep.points(["ring", "bruck"].map(|name| (problem.clone(), Spec::new(name))));
///
/// let batch = Batch::new(Document::new("compare", Vec::new()), points);
/// let ending = batch.with_output(&file).with_resume(&file).run();
/// assert_eq!((ending.error, ending.results.rows.len()), (None, 2));
/// assert_eq!(Document::read(&file)?.rows[1].algorithm(), "bruck");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Batch<'a> {
    results: Document,
    points: Vec<Arc<Point>>,
    rows: Vec<Option<Record>>,
    output: Option<PathBuf>,
    resume: Option<PathBuf>,
    cluster: Option<&'a mut dyn Cluster>,
    stop: Option<&'a AtomicUsize>,
    progress: &'a dyn Fn(usize),
    notice: &'a dyn Fn(&str),
}

impl<'a> Batch<'a> {
    /// The rows of `points` will replace those of `results`, which gives the header.
    pub fn new(results: Document, points: impl IntoIterator<Item = Point>) -> Self {
        let points = Vec::from_iter(points.into_iter().map(Arc::new));
        Self {
            results,
            rows: vec![None; points.len()],
            points,
            output: None,
            resume: None,
            cluster: None,
            stop: None,
            progress: &|_| (),
            notice: &|_| (),
        }
    }

    /// Keeps the rows in this file as they finish. It is always whole, and at most a second behind.
    #[must_use]
    pub fn with_output(mut self, path: impl Into<PathBuf>) -> Self {
        self.output = Some(path.into());
        self
    }

    /// Takes over the rows in this file. If it is also the output, it need not exist yet.
    /// Rows from another version of the model are worked out again, and a copy of their file is kept.
    #[must_use]
    pub fn with_resume(mut self, path: impl Into<PathBuf>) -> Self {
        self.resume = Some(path.into());
        self
    }

    /// Shares the points with other processes.
    #[must_use]
    pub fn with_cluster(mut self, cluster: &'a mut dyn Cluster) -> Self {
        self.cluster = Some(cluster);
        self
    }

    /// Ends as soon as `flag` is not 0. Simulations under way run out unheeded.
    #[must_use]
    pub fn with_stop(mut self, flag: &'a AtomicUsize) -> Self {
        self.stop = Some(flag);
        self
    }

    /// Calls `progress` with the number of finished rows, many times a second.
    #[must_use]
    pub fn with_progress(mut self, progress: &'a dyn Fn(usize)) -> Self {
        self.progress = progress;
        self
    }

    /// Calls `notice` with what a user should know before the work starts.
    #[must_use]
    pub fn with_notice(mut self, notice: &'a dyn Fn(&str)) -> Self {
        self.notice = notice;
        self
    }

    /// Works out the rows. One that is past a limit is skipped, unless that leaves no result.
    pub fn run(mut self) -> Ending {
        let ended = self.open().and_then(|share| self.work(share));
        let mut saved = self.save();
        if let Some(reason) = self.results.refusal().filter(|_| ended == Ok(0)) {
            saved = Err(BatchError::usage(reason));
            self.results.rows.clear();
        }
        Ending {
            results: self.results,
            stop: *ended.as_ref().unwrap_or(&0),
            error: ended.and(saved).err(),
        }
    }

    fn rank(&self) -> usize {
        self.cluster.as_ref().map_or(0, |cluster| cluster.rank())
    }

    /// Reads the rows to resume from, and returns the number of processes.
    fn open(&mut self) -> Result<usize, BatchError> {
        let all = self.exchange(digest(self.points.iter().map(|point| &point.key)))?;
        if let Some(other) = all.iter().position(|theirs| *theirs != all[0]) {
            return Err(BatchError::usage(format_args!(
                "ranks 0 and {other} were started with different arguments or files"
            )));
        }
        let mut news = News::default();
        if self.rank() == 0 {
            match self.resumed() {
                Ok(rows) => news.rows = rows,
                Err(error) => news.error = Some(error),
            }
        }
        self.share(news).map(|_| all.len())
    }

    fn resumed(&self) -> Result<Vec<(usize, Record)>, BatchError> {
        let writable = self.output.as_deref().map(check_writable).transpose();
        writable.map_err(BatchError::usage)?;
        // A batch script can then resume from its first run on.
        let is_new = |path: &PathBuf| {
            self.resume == self.output && !path.metadata().is_ok_and(|file| file.len() > 0)
        };
        let path = self.resume.as_ref().filter(|path| !is_new(path));
        let same = |path: &PathBuf| path.canonicalize().ok();
        let is_output = self.resume.as_ref().map(same) == self.output.as_ref().map(same);
        path.map_or(Ok(Vec::new()), |path| {
            saved::rows(path, is_output, &self.points, self.notice)
        })
    }

    /// Gathers rows until all are in, one fails or a process is told to stop.
    fn work(&mut self, processes: usize) -> Result<usize, BatchError> {
        let stop = self.stop;
        let stop = || stop.map_or(0, |flag| flag.load(Ordering::Relaxed));
        let open = self.points.iter().cloned().enumerate();
        let open = open.filter(|(index, _)| self.rows[*index].is_none());
        let tasks = tasks(open, &|| stop() == 0);

        let (sender, receiver) = mpsc::channel();
        let (wanted, running) = (Arc::new(()), Arc::new(()));
        for chain in chains(tasks.into_iter().skip(self.rank()).step_by(processes)) {
            let (sender, wanted) = (sender.clone(), Arc::downgrade(&wanted));
            let running = Arc::downgrade(&running);
            rayon::spawn_fifo(move || {
                let _running = running.upgrade();
                let (mut chain, mut earlier) = (chain.into_iter().peekable(), None);
                while let Some((index, task)) = chain.next_if(|_| wanted.strong_count() > 0) {
                    let next = chain.peek().map(|next| &next.1);
                    let panicked = |_| Err(BatchError::failed("an algorithm panicked"));
                    let row = catch_unwind(AssertUnwindSafe(|| Ok(task.row(&mut earlier, next)?)));
                    let _ = sender.send((index, row.unwrap_or_else(panicked)));
                }
            });
        }
        let (mut saved, mut saved_at, mut is_alone) = (0, Instant::now(), false);
        loop {
            let done = self.rows.iter().flatten().count();
            (self.progress)(done);
            if done == self.points.len() {
                return Ok(0);
            }
            let mut news = News::default();
            if done > saved && saved_at.elapsed() >= Duration::from_secs(1) {
                (news.error, saved, saved_at) = (self.save().err(), done, Instant::now());
            }
            // The caller may be the pool's only free thread. Otherwise it stays free to save rows.
            is_alone &= Arc::strong_count(&running) == 1;
            if is_alone {
                rayon::yield_now();
            }
            let first = receiver.recv_timeout(TICK);
            is_alone |= first.is_err() && Arc::strong_count(&running) == 1;
            for (index, row) in first.into_iter().chain(receiver.try_iter()) {
                match row {
                    Ok(row) => news.rows.push((index, row)),
                    Err(error) => news.error = news.error.or(Some(error)),
                }
            }
            news.stop = stop();
            if let stop @ 1.. = self.share(news)? {
                return Ok(stop);
            }
        }
    }

    /// Takes in every process's rows, and returns the first error or the greatest stop.
    fn share(&mut self, mine: News) -> Result<usize, BatchError> {
        let (mut error, mut stop) = (None, 0);
        for news in self.exchange(mine)? {
            for (index, row) in news.rows {
                self.rows[index] = Some(row);
            }
            (error, stop) = (error.or(news.error), stop.max(news.stop));
        }
        error.map_or(Ok(stop), Err)
    }

    fn exchange<T>(&mut self, mine: T) -> Result<Vec<T>, BatchError>
    where
        T: Serialize + serde::de::DeserializeOwned,
    {
        let Some(cluster) = &mut self.cluster else {
            return Ok(vec![mine]);
        };
        let mine = serde_json::to_vec(&mine).map_err(BatchError::failed)?;
        let all = cluster.exchange(&mine).map_err(BatchError::failed)?;
        let read = |theirs: Vec<u8>| serde_json::from_slice(&theirs).map_err(BatchError::failed);
        all.into_iter().map(read).collect()
    }

    fn save(&mut self) -> Result<(), BatchError> {
        self.results.rows = self.rows.iter().flatten().cloned().collect();
        let has_news =
            self.rank() == 0 && !self.results.rows.is_empty() && self.results.refusal().is_none();
        let path = self.output.as_ref().filter(|_| has_news);
        path.map_or(Ok(()), |path| {
            self.results.save(path).map_err(BatchError::usage)
        })
    }
}
