//! The algorithms by name: the one list behind every command, test and table.

use std::fmt;
use std::hash::Hasher;
use std::sync::{Arc, LazyLock};

use crate::algorithm::{Algorithm, Group, Info, Kind, Param, Resolved, Selector, Value};
use crate::{Collective, Problem, Schedule, Spec, SpecError, TuningError, TuningTable, text};

/// Why there is no schedule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// The algorithm or a parameter is unknown, or a value is wrong.
    #[error(transparent)]
    Spec(#[from] SpecError),
    /// The algorithm does not apply to this problem.
    #[error("{reason}")]
    #[non_exhaustive]
    NotApplicable {
        /// Why not.
        reason: String,
    },
    /// The algorithm put its groups or stages together wrongly.
    #[error("the algorithm is malformed: {reason}")]
    #[non_exhaustive]
    Malformed {
        /// The rule that it broke.
        reason: &'static str,
    },
}

impl ScheduleError {
    /// Says that an algorithm does not apply. Commands show `reason` in a skipped row.
    pub fn not_applicable(reason: impl Into<String>) -> Self {
        Self::NotApplicable {
            reason: reason.into(),
        }
    }

    pub(crate) fn malformed(reason: &'static str) -> Self {
        Self::Malformed { reason }
    }
}

#[derive(Clone)]
enum Body {
    Algorithm(Arc<dyn Algorithm>),
    Selector(Arc<dyn Selector>),
}

#[derive(Clone)]
struct Entry {
    info: Arc<Info>,
    body: Body,
    builtin: bool,
}

/// Algorithms and selectors by name. Clones are cheap.
///
/// ```
/// use gatherkit::{Collective, Layout, Problem, Registry};
///
/// let problem = Problem::builder(Collective::Allgather, Layout::block(8, 4)?).bytes(64).build()?;
/// let schedule = Registry::builtin().schedule(&problem, &"bruck:radix=4".parse()?)?;
/// assert_eq!(schedule.spec().get("radix"), Some("4"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Registry {
    entries: Arc<Vec<Entry>>,
    fingerprint: u64,
}

impl Registry {
    /// Every algorithm and selector of this crate.
    pub fn builtin() -> Self {
        static BUILTIN: LazyLock<Registry> = LazyLock::new(|| {
            let empty = Registry {
                entries: Arc::default(),
                fingerprint: 0,
            };
            let mut all = crate::algorithms::register(empty);
            for entry in Arc::make_mut(&mut all.entries) {
                entry.builtin = true;
            }
            crate::tuning::register(all, None)
        });
        BUILTIN.clone()
    }

    /// Adds an algorithm. It replaces any of the same collective and name.
    #[must_use]
    pub fn with(self, algorithm: impl Algorithm) -> Self {
        self.insert(algorithm.info(), Body::Algorithm(Arc::new(algorithm)))
    }

    /// Adds a selector. It replaces any of the same collective and name.
    #[must_use]
    pub fn with_selector(self, selector: impl Selector) -> Self {
        self.insert(selector.info(), Body::Selector(Arc::new(selector)))
    }

    /// Has `auto` follow `table` wherever it applies. Each of its algorithms must be registered,
    /// and its schedules are added.
    pub fn with_tuning(mut self, table: &TuningTable) -> Result<Self, TuningError> {
        for (_, schedule) in &table.schedules {
            self = self.with(schedule.clone());
        }
        let mut hasher = fnv::FnvHasher::default();
        for (rule, line) in (1..).zip(table.rules()) {
            let resolved = self.resolve(line.collective(), line.algorithm());
            let spec = resolved
                .map_err(|cause| TuningError::Algorithm { rule, cause })?
                .spec();
            let (collective, nodes, ranks) = (line.collective(), line.nodes(), line.ranks());
            hasher.write(
                format!("{collective} {nodes} {ranks} {} {spec};", line.from_bytes()).as_bytes(),
            );
        }
        self.fingerprint = hasher.finish();
        Ok(crate::tuning::register(self, Some(Arc::new(table.clone()))))
    }

    /// The algorithms for `collective`, in the order that they were added.
    pub fn algorithms(&self, collective: Collective) -> impl Iterator<Item = &Info> {
        self.entries(collective)
            .filter(|entry| matches!(entry.body, Body::Algorithm(_)))
            .map(|entry| &*entry.info)
    }

    /// The selectors for `collective`.
    pub fn selectors(&self, collective: Collective) -> impl Iterator<Item = &Info> {
        self.entries(collective)
            .filter(|entry| matches!(entry.body, Body::Selector(_)))
            .map(|entry| &*entry.info)
    }

    /// The algorithm or selector of this name.
    pub fn info(&self, collective: Collective, name: &str) -> Result<&Info, SpecError> {
        Ok(&self.find(collective, name)?.info)
    }

    /// Checks the name, the parameters and their values, and returns `spec` with every
    /// default filled in.
    pub fn check(&self, collective: Collective, spec: &Spec) -> Result<Spec, SpecError> {
        let entry = self.find(collective, spec.name())?;
        match entry.body {
            Body::Algorithm(_) => Ok(self.resolve(collective, spec)?.spec()),
            Body::Selector(_) => self.values(&entry.info, spec).map(|_| spec.clone()),
        }
    }

    /// Plans `problem` with the algorithm that `spec` names or selects.
    pub fn schedule(&self, problem: &Problem, spec: &Spec) -> Result<Schedule, ScheduleError> {
        let collective = problem.collective();
        let entry = self.find(collective, spec.name())?;
        let resolved = match &entry.body {
            Body::Algorithm(_) => self.resolve(collective, spec)?,
            Body::Selector(selector) => {
                self.values(&entry.info, spec)?;
                self.resolve(collective, &selector.select_with(problem, spec)?)?
            }
        };
        let stage = resolved.plan(self, &Group::world(problem))?;
        let mut schedule = Schedule::new(stage, resolved.spec())?;
        schedule.is_table = resolved.info.digest.is_some();
        Ok(schedule)
    }

    /// A number that differs between registries whose `auto` has different tuning, or that have
    /// different [tables of transfers](crate::schedule::TransferTable).
    pub fn fingerprint(&self) -> u64 {
        let tables = self.entries.iter().filter_map(|entry| {
            let mut hasher = fnv::FnvHasher::with_key(entry.info.digest?);
            hasher.write(entry.info.name().as_bytes());
            Some(hasher.finish())
        });
        tables.fold(self.fingerprint, u64::wrapping_add)
    }

    pub(crate) fn resolve(
        &self,
        collective: Collective,
        spec: &Spec,
    ) -> Result<Resolved, SpecError> {
        let Entry {
            info,
            body,
            builtin,
        } = self.find(collective, spec.name())?;
        let Body::Algorithm(algorithm) = body else {
            let hint = "it is a selector, and an algorithm is needed here".to_owned();
            return Err(SpecError::UnknownAlgorithm {
                collective,
                given: spec.name().to_owned(),
                hint,
            });
        };
        Ok(Resolved {
            algorithm: algorithm.clone(),
            info: info.clone(),
            values: self.values(info, spec)?,
            builtin: *builtin,
        })
    }

    fn insert(mut self, info: Info, body: Body) -> Self {
        let entries = Arc::make_mut(&mut self.entries);
        entries.retain(|old| {
            (old.info.collective(), old.info.name()) != (info.collective(), info.name())
        });
        entries.push(Entry {
            info: Arc::new(info),
            body,
            builtin: false,
        });
        self
    }

    fn entries(&self, collective: Collective) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(move |entry| entry.info.collective() == collective)
    }

    fn find(&self, collective: Collective, name: &str) -> Result<&Entry, SpecError> {
        let named = |entry: &&Entry| entry.info.name().eq_ignore_ascii_case(name);
        self.entries(collective).find(named).ok_or_else(|| {
            let hint = match self.entries.iter().find(named) {
                Some(other) => format!("it is for {} only", other.info.collective()),
                None => text::suggest(
                    name,
                    self.entries(collective).map(|entry| entry.info.name()),
                ),
            };
            SpecError::UnknownAlgorithm {
                collective,
                given: name.to_owned(),
                hint,
            }
        })
    }

    fn values(&self, info: &Info, spec: &Spec) -> Result<Vec<Value>, SpecError> {
        for (key, _) in spec.params() {
            let takes = |param: &Param| match key.split_once('.') {
                Some((stage, _)) => stage == param.name() && param.stage_collective().is_some(),
                None => key == param.name(),
            };
            if !info.params().iter().any(takes) {
                let hint = text::suggest(key, info.params().iter().map(Param::name));
                return Err(SpecError::UnknownParameter {
                    algorithm: info.name().to_owned(),
                    given: key.to_owned(),
                    hint,
                });
            }
        }
        info.params()
            .iter()
            .map(|param| self.value(param, spec))
            .collect()
    }

    fn value(&self, param: &Param, spec: &Spec) -> Result<Value, SpecError> {
        let given = spec.get(param.name()).unwrap_or(param.default_value());
        let value = match &param.kind {
            Kind::Number(range) => given
                .parse()
                .ok()
                .filter(|n| range.contains(n))
                .map(Value::Number),
            Kind::Size => text::parse_size(given)
                .ok()
                .map(|bytes| Value::Size(bytes.min(Problem::MAX_BYTES))),
            Kind::Flag => match given {
                "yes" | "true" | "on" | "1" => Some(Value::Flag(true)),
                "no" | "false" | "off" | "0" => Some(Value::Flag(false)),
                _ => None,
            },
            Kind::Choice(words) => words
                .iter()
                .find(|&&word| word == given)
                .map(|word| Value::Choice(word)),
            Kind::Stage(collective) => {
                let own = spec.params().filter_map(|(key, value)| {
                    Some((key.strip_prefix(param.name())?.strip_prefix('.')?, value))
                });
                let stage = own.fold(given.parse()?, |stage: Spec, (key, value)| {
                    stage.with(key, value)
                });
                // An allgather leaves all blocks at the root too, so it can stand for a gather.
                let known = |collective| self.find(collective, stage.name()).is_ok();
                let collective = if !known(*collective) && known(Collective::Allgather) {
                    Collective::Allgather
                } else {
                    *collective
                };
                Some(Value::Stage(self.resolve(collective, &stage)?))
            }
        };
        value.ok_or_else(|| SpecError::BadValue {
            algorithm: spec.name().to_owned(),
            parameter: param.name().to_owned(),
            given: given.to_owned(),
            expected: param.expects(),
        })
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::builtin()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(
                self.entries
                    .iter()
                    .map(|entry| (entry.info.collective(), entry.info.name())),
            )
            .finish()
    }
}
