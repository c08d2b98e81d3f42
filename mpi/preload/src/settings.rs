//! The environment variables, read once.

use std::env;
use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroU32;
use std::sync::LazyLock;

use gatherkit::schedule::TransferTable;
use gatherkit::{Collective, Registry, Spec, SpecError, TuningTable};

use crate::error;

const ALGORITHM: &str = "GATHERKIT_ALGORITHM";
const SCHEDULE: &str = "GATHERKIT_SCHEDULE";
const TUNING: &str = "GATHERKIT_TUNING";
const RANKS_PER_NODE: &str = "GATHERKIT_RANKS_PER_NODE";
const SERVE_AFTER: &str = "GATHERKIT_SERVE_AFTER";
const SINGLE_COPY: &str = "GATHERKIT_SINGLE_COPY";
const HOST_BUFFERS: &str = "GATHERKIT_HOST_BUFFERS";
const VERBOSE: &str = "GATHERKIT_VERBOSE";

/// Opening a communicator and making its first plans takes a small part of this many calls' time.
const CALLS_BEFORE_SERVING: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verbosity {
    Silent,
    FirstRank,
    EveryRank,
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) registry: Registry,
    pub(crate) algorithm: String,
    /// The fingerprint of the tuning table, and what the schedule adds to it.
    fingerprints: [u64; 2],
    /// Whether neither an algorithm nor a tuning table was asked for.
    pub(crate) our_choice: bool,
    pub(crate) ranks_per_node: Option<NonZeroU32>,
    /// How many calls are passed on before a communicator is opened.
    pub(crate) serve_after: usize,
    pub(crate) single_copy: bool,
    /// The user's promise that no buffer is on a GPU.
    pub(crate) host_buffers: bool,
    pub(crate) verbosity: Verbosity,
    /// Why each collective cannot be served, if the algorithm is only for the other.
    gather_refusal: Option<String>,
    allgather_refusal: Option<String>,
}

/// The settings. Bad ones end the process: a run that ignored them would be timed as if it had not.
#[inline]
pub(crate) fn get() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        let read = same_library().and_then(|()| Settings::read());
        read.unwrap_or_else(|cause| {
            error::say(format_args!("error: {cause}"));
            std::process::exit(2)
        })
    });
    &SETTINGS
}

impl Settings {
    fn read() -> Result<Self, String> {
        let raw = |name| env::var_os(name).filter(|value| !value.is_empty());
        let text = |name| raw(name).map(|value| value.to_string_lossy().trim().to_lowercase());

        let mut registry = Registry::builtin();
        if let Some(path) = raw(TUNING) {
            let table = TuningTable::read(&path).map_err(|error| format!("{TUNING}: {error}"))?;
            registry = (registry.with_tuning(&table)).map_err(|e| format!("{TUNING}: {e}"))?;
        }

        let tuned = registry.fingerprint();
        let mut algorithm: Spec = (text(ALGORITHM).as_deref().unwrap_or("auto").parse())
            .map_err(|error| format!("{ALGORITHM}: {error}"))?;
        if let Some(path) = raw(SCHEDULE) {
            if raw(ALGORITHM).is_some() {
                return Err(format!(
                    "{SCHEDULE} and {ALGORITHM} are both set: unset one"
                ));
            }
            let table = TransferTable::read(path).map_err(|e| format!("{SCHEDULE}: {e}"))?;
            // Ranks may have copies of the file under different names.
            let table = table.with_name("schedule");
            (algorithm, registry) = (table.spec(), registry.with(table));
        }
        let [gather, allgather] = [Collective::Gather, Collective::Allgather]
            .map(|collective| registry.check(collective, &algorithm).err());
        if let (Some(gather), Some(allgather)) = (&gather, &allgather) {
            let known = |collective| registry.info(collective, algorithm.name()).is_ok();
            return Err(
                match (known(Collective::Gather), known(Collective::Allgather)) {
                    (true, _) => format!("{ALGORITHM}: {gather}"),
                    (false, true) => format!("{ALGORITHM}: {allgather}"),
                    (false, false) => format!("{ALGORITHM}: {allgather}; {gather}"),
                },
            );
        }
        let refusal = |error: SpecError| match error {
            SpecError::UnknownAlgorithm { .. } => {
                format!("`{algorithm}` is not for this collective")
            }
            other => other.to_string(),
        };

        let ranks_per_node = text(RANKS_PER_NODE).map(|given| {
            let wrong = |_| format!("{RANKS_PER_NODE} is `{given}`: expected a number from 1 up");
            given.parse().map_err(wrong)
        });
        let our_choice = algorithm.name() == "auto" && raw(TUNING).is_none();
        let serve_after = text(SERVE_AFTER).map(|given| {
            let wrong = |_| format!("{SERVE_AFTER} is `{given}`: expected a number of calls");
            given.parse().map_err(wrong)
        });
        let usual = if our_choice { CALLS_BEFORE_SERVING } else { 0 };
        let flag = |name, default| match text(name).as_deref() {
            None => Ok(default),
            Some("0" | "no" | "false" | "off") => Ok(false),
            Some("1" | "yes" | "true" | "on") => Ok(true),
            Some(given) => Err(format!("{name} is `{given}`: expected 0 or 1")),
        };
        Ok(Self {
            our_choice,
            ranks_per_node: ranks_per_node.transpose()?,
            serve_after: serve_after.transpose()?.unwrap_or(usual) as usize,
            single_copy: flag(SINGLE_COPY, true)?,
            host_buffers: flag(HOST_BUFFERS, false)?,
            verbosity: match (flag(VERBOSE, false), text(VERBOSE).unwrap_or_default()) {
                (Ok(false), _) => Verbosity::Silent,
                (Ok(true), _) => Verbosity::FirstRank,
                (_, given) if given == "2" => Verbosity::EveryRank,
                (_, given) => return Err(format!("{VERBOSE} is `{given}`: expected 0, 1 or 2")),
            },
            gather_refusal: gather.map(refusal),
            allgather_refusal: allgather.map(refusal),
            fingerprints: [tuned, registry.fingerprint().wrapping_sub(tuned)],
            registry,
            algorithm: algorithm.to_string(),
        })
    }

    #[inline]
    pub(crate) fn refusal(&self, collective: Collective) -> Option<&str> {
        match collective {
            Collective::Gather => self.gather_refusal.as_deref(),
            _ => self.allgather_refusal.as_deref(),
        }
    }

    /// The variables that all ranks must agree on, each with a digest of its meaning.
    pub(crate) fn digests(&self) -> [(&'static str, u32); 5] {
        fn digest(value: impl Hash) -> u32 {
            let mut hasher = DefaultHasher::new();
            value.hash(&mut hasher);
            hasher.finish() as u32
        }
        [
            (SCHEDULE, digest(self.fingerprints[1])),
            (ALGORITHM, digest(&self.algorithm)),
            (TUNING, digest((self.our_choice, self.fingerprints[0]))),
            (RANKS_PER_NODE, digest(self.ranks_per_node)),
            (SERVE_AFTER, digest(self.serve_after)),
        ]
    }
}

/// Open MPI's handles are pointers and the others' are integers, so mixing them would crash.
fn same_library() -> Result<(), String> {
    // Longer than any library's MPI_MAX_LIBRARY_VERSION_STRING, since ours may not be the one.
    let mut text = vec![0u8; 1 << 15];
    // SAFETY: this function may be called at any time, and has the same form in every library.
    unsafe { mpi::ffi::PMPI_Get_library_version(text.as_mut_ptr().cast(), &mut 0) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    let text = text.to_string_lossy();
    let name: Vec<_> = text
        .lines()
        .take(1)
        .flat_map(str::split_whitespace)
        .take(3)
        .collect();
    let is_other_family = match cfg!(open_mpi) {
        true => ["MPICH", "MVAPICH", "Intel"]
            .iter()
            .any(|other| text.contains(other)),
        false => text.contains("Open MPI"),
    };
    if is_other_family {
        let name = name.join(" ").replace(',', "");
        return Err(format!(
            "the preload library was built for another MPI than this program's ({name}): \
             rebuild it with MPICC set to the program's mpicc"
        ));
    }
    Ok(())
}
