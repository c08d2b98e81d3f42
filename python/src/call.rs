//! A command under way, and the algorithms that it asks Python for.
//!
//! Python code runs only on the thread that made the call, so Ctrl-C, tracebacks and debuggers
//! work as they always do. The command's threads put questions, and wait for the answers.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gatherkit::algorithm::{Algorithm, Args, Group, Info, Stage};
use gatherkit::interrupt::Interrupted;
use gatherkit::schedule::TransferTable;
use gatherkit::{Collective, Registry, ScheduleError};
use gatherkit_cli::embed;
use pyo3::prelude::*;

use crate::machine::Model;
use crate::schedule::Schedule;
use crate::usage;

/// Each rank's node, and the root.
type Job = (Vec<u32>, usize);
/// A table, or why the algorithm does not apply.
type Answer = Result<TransferTable, String>;
/// Which function is to make a table, and for what.
type Question = (usize, Job, Sender<Answer>);
/// The exit status, the error's message, the text, the JSON and the warnings.
type Ending = (u8, String, String, Option<String>, Vec<String>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An algorithm that is a Python function. It is asked once for each job, whatever the sizes.
struct Function {
    index: usize,
    info: Info,
    questions: Sender<Question>,
    answers: Mutex<HashMap<Job, Answer>>,
}

impl Algorithm for Function {
    fn info(&self) -> Info {
        self.info.clone()
    }

    fn plan(&self, group: &Group, args: &Args) -> Result<Stage, ScheduleError> {
        let nodes = (0..group.size()).map(|member| group.node(member).get());
        let ask = |job: &Job| {
            let (reply, answer) = channel();
            let _ = self.questions.send((self.index, job.clone(), reply));
            // No answer comes once the caller has an exception.
            (answer.recv()).unwrap_or_else(|_| std::panic::resume_unwind(Box::new(Interrupted)))
        };
        let job = (nodes.collect(), group.root());
        let answer = lock(&self.answers)
            .entry(job)
            .or_insert_with_key(ask)
            .clone();
        answer
            .map_err(ScheduleError::not_applicable)?
            .plan(group, args)
    }
}

#[pyclass(frozen, module = "gatherkit._native")]
pub(crate) struct Call {
    call: embed::Call,
    questions: Mutex<Option<Receiver<Question>>>,
}

#[pymethods]
impl Call {
    /// `functions` holds a schedule of each function, for its name and its collective.
    #[new]
    fn new(
        arguments: Vec<String>,
        machines: Vec<(String, PyRef<'_, Model>)>,
        schedules: Vec<PyRef<'_, Schedule>>,
        functions: Vec<PyRef<'_, Schedule>>,
    ) -> PyResult<Self> {
        let (sender, questions) = channel();
        let tables = schedules.iter().map(|schedule| schedule.0.clone());
        let functions = functions.iter().enumerate().map(|(index, named)| Function {
            index,
            info: named.0.info(),
            questions: sender.clone(),
            answers: Mutex::default(),
        });
        let registry = functions.fold(
            tables.fold(Registry::builtin(), Registry::with),
            Registry::with,
        );
        let machines = machines
            .into_iter()
            .map(|(name, model)| (name, model.0.clone()));
        Ok(Self {
            call: embed::Call::start(arguments, registry, machines.collect())?,
            questions: Mutex::new(Some(questions)),
        })
    }

    /// Whether `name` is that of a built-in algorithm or selector.
    #[staticmethod]
    fn is_builtin(name: &str) -> bool {
        let has = |&collective: &Collective| Registry::builtin().info(collective, name).is_ok();
        name == "all" || Collective::ALL.iter().any(has)
    }

    /// Answers the questions so far with `make(function, nodes, root)`: a schedule, or a reason.
    fn answer(&self, make: &Bound<'_, PyAny>) -> PyResult<()> {
        let next = || lock(&self.questions).as_ref()?.try_recv().ok();
        while let Some((function, (nodes, root), reply)) = next() {
            let made = make.call1((function, nodes, root))?;
            let _ = reply.send(match made.cast::<Schedule>() {
                Ok(schedule) => Ok(schedule.get().0.clone()),
                Err(_) => Err(made.extract()?),
            });
        }
        Ok(())
    }

    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<Ending>> {
        let most = Duration::try_from_secs_f64(seconds).map_err(usage)?;
        Ok(py.detach(|| {
            let given = self.call.wait(most)?;
            let (status, message) = given.ending?;
            let text = String::from_utf8_lossy(&given.text).into_owned();
            Some((status, message, text, given.json, given.warnings))
        }))
    }

    fn progress(&self) -> Option<(String, u64, u64)> {
        self.call.progress()
    }

    fn stop(&self) {
        self.call.stop();
        lock(&self.questions).take();
    }
}
