//! The commands, run inside another program. It serves gatherkit's Python package, and is no part
//! of the stable interface.
//!
//! A [`Call`] has threads of its own, and what they print goes to its `Session`. So a command
//! need not know where it runs, and calls can run side by side, or after a `fork`.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use clap::{ArgAction, CommandFactory};
use gatherkit::Registry;
use gatherkit::interrupt::Interrupt;
use gatherkit_sim::Machine;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use crate::{Cli, exit};

thread_local! {
    static SESSION: OnceCell<Arc<Session>> = const { OnceCell::new() };
}

/// The words that start the command, and its arguments, where the process's own would mislead.
static COMMAND_LINE: OnceLock<[Vec<OsString>; 2]> = OnceLock::new();

/// What a call has given so far.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Transcript {
    /// What the command printed.
    pub text: Vec<u8>,
    /// Its results as JSON, whatever the format of the text.
    pub json: Option<String>,
    /// Its warnings.
    pub warnings: Vec<String>,
    /// The exit status and the error's message, once it has ended.
    pub ending: Option<(u8, String)>,
    pub(crate) bar: Option<ProgressBar>,
}

pub(crate) struct Session {
    arguments: Vec<String>,
    machines: Vec<(String, Machine)>,
    pub(crate) stop: Arc<AtomicUsize>,
    transcript: Mutex<Transcript>,
    ended: Condvar,
}

impl Session {
    pub(crate) fn transcript(&self) -> MutexGuard<'_, Transcript> {
        self.transcript
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// A session's standard output.
pub(crate) struct Printer(pub(crate) Arc<Session>);

impl std::io::Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        gatherkit::interrupt::check();
        self.0.transcript().text.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The call that this thread works for.
pub(crate) fn session() -> Option<Arc<Session>> {
    SESSION.with(|session| session.get().cloned())
}

/// The caller's own machine of this name.
pub(crate) fn machine(name: &str) -> Option<Machine> {
    let session = session()?;
    let found = session.machines.iter().find(|(own, _)| own == name);
    found.map(|(_, machine)| machine.clone())
}

/// The program's name, for usage messages.
pub(crate) fn name() -> OsString {
    let is_own = session().is_none() && COMMAND_LINE.get().is_none();
    let own = std::env::args_os().next().filter(|_| is_own);
    own.unwrap_or("gatherkit".into())
}

/// The arguments, without the program's name.
pub(crate) fn arguments() -> Vec<OsString> {
    match (session(), COMMAND_LINE.get()) {
        (Some(session), _) => Vec::from_iter(session.arguments.iter().map(Into::into)),
        (None, Some([_, arguments])) => arguments.clone(),
        (None, None) => Vec::from_iter(std::env::args_os().skip(1)),
    }
}

/// This command once more, in a process of its own.
#[cfg(target_os = "linux")]
pub(crate) fn again() -> std::io::Result<std::process::Command> {
    let program = match COMMAND_LINE.get() {
        Some([program, _]) => program.clone(),
        None => vec![std::env::current_exe()?.into()],
    };
    let mut command = std::process::Command::new(&program[0]);
    command.args(&program[1..]).args(arguments());
    Ok(command)
}

/// Is the command, in a process that `program` started, and returns the exit status.
pub fn main(program: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    COMMAND_LINE.get_or_init(|| [program, arguments]);
    crate::status(&Registry::builtin())
}

/// The flags of a command such as `["goal", "export"]`, or nothing if there is no such command.
pub fn flags(command: &[String]) -> Option<Value> {
    let mut parser = Cli::command();
    parser.build();
    let found = (command.iter()).try_fold(&parser, |outer, name| outer.find_subcommand(name))?;
    let describe = |arg: &clap::Arg| {
        json!({
            "id": arg.get_id().as_str(),
            "long": arg.get_long(),
            "repeats": matches!(arg.get_action(), ArgAction::Append),
            "is_range": arg.get_value_names().is_some_and(|names| names[0] == "FROM..TO"),
            "help": arg.get_help().map(ToString::to_string).unwrap_or_default(),
        })
    };
    let own = found.get_arguments().filter(|arg| arg.get_id() != "help");
    Some(own.map(describe).collect())
}

/// A command under way.
pub struct Call {
    session: Arc<Session>,
    interrupt: Arc<Interrupt>,
}

impl Call {
    /// The exit status after a panic.
    pub const PANICKED: u8 = 101;

    /// Starts the command. `--machine` may name any of `machines`.
    pub fn start(
        arguments: Vec<String>,
        registry: Registry,
        machines: Vec<(String, Machine)>,
    ) -> std::io::Result<Self> {
        let session = Arc::new(Session {
            arguments,
            machines,
            stop: Arc::default(),
            transcript: Mutex::default(),
            ended: Condvar::new(),
        });
        let interrupt = Arc::new(Interrupt::default());
        let (own, heeded) = (session.clone(), interrupt.clone());
        let asked = std::env::var("RAYON_NUM_THREADS").ok();
        let workers = asked.and_then(|count| count.parse().ok());
        let workers = workers.or(std::thread::available_parallelism().ok());
        // One more stands for the main thread, which mostly waits for the others.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(workers.map_or(1, NonZeroUsize::get).saturating_add(1))
            .stack_size(8 << 20)
            .start_handler(move |_| {
                SESSION.with(|session| drop(session.set(own.clone())));
                heeded.clone().heed();
            });
        let own = session.clone();
        pool.build().map_err(std::io::Error::other)?.spawn(move || {
            let ending = catch_unwind(AssertUnwindSafe(|| run(&registry)));
            own.transcript().ending = Some(ending.unwrap_or_else(|panic| {
                let message = panic.downcast_ref::<String>().map(String::as_str);
                let message = message.or(panic.downcast_ref::<&str>().copied());
                (Self::PANICKED, message.unwrap_or("interrupted").to_owned())
            }));
            own.ended.notify_all();
        });
        Ok(Self { session, interrupt })
    }

    /// Waits at most so long for the end.
    pub fn wait(&self, most: Duration) -> Option<Transcript> {
        let (session, is_running) = (&self.session, |it: &mut Transcript| it.ending.is_none());
        let waited = (session.ended).wait_timeout_while(session.transcript(), most, is_running);
        let (transcript, _) = waited.unwrap_or_else(PoisonError::into_inner);
        transcript.ending.is_some().then(|| transcript.clone())
    }

    /// What it is doing, the steps that are done, and how many there are.
    pub fn progress(&self) -> Option<(String, u64, u64)> {
        let bar = self.session.transcript().bar.clone()?;
        Some((bar.message(), bar.position(), bar.length()?))
    }

    /// Has it end soon. A sweep saves its finished rows.
    pub fn stop(&self) {
        let signal = signal_hook::consts::SIGINT as usize;
        self.session.stop.store(signal, Ordering::Relaxed);
        self.interrupt.raise();
    }
}

fn run(registry: &Registry) -> (u8, String) {
    match crate::parse_and_run(registry) {
        Ok(Ok(())) => (0, String::new()),
        Ok(Err(error)) => (exit::status_of(&error), format!("{error:#}")),
        Err(usage) => {
            // The usage that follows the first paragraph is of no help to a caller.
            let text = usage.to_string();
            let first = text.split("\n\n").next().unwrap_or_default();
            (2, first.trim_start_matches("error: ").trim_end().to_owned())
        }
    }
}
