//! Sweeps over several machines, and over values of a machine or of an algorithm.

use std::str::FromStr;

use gatherkit::figures::grouped;
use gatherkit::text::parse_size;
use gatherkit::{Problem, Spec, SpecError};
use serde_json::{Map, Value, json};

use super::{Point, Sweep};
use crate::{Machine, MachineError};

/// What starts the key of an algorithm's parameter.
const PARAMETER: &str = "algorithm.";

/// Why a study makes no sense.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum StudyError {
    #[error("expected KEY=A,B,C, such as bus.bandwidth=1GB/s,2GB/s or algorithm.radix=2,4")]
    Syntax,
    #[error("`{0}` is given twice")]
    Twice(String),
    #[error(
        "that is more than the limit of {} machines and settings",
        grouped(Study::MAX_VARIANTS)
    )]
    TooLarge,
    #[error("none of the algorithms has a parameter `{0}`")]
    Unused(String),
    #[error(transparent)]
    Machine(#[from] MachineError),
    #[error(transparent)]
    Algorithm(#[from] SpecError),
}

/// One more axis of a sweep: `KEY=A,B,C`, with a key of the machine or `algorithm.PARAMETER`. A
/// value that holds a comma goes in quotes or brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vary {
    key: String,
    values: Vec<String>,
}

impl FromStr for Vary {
    type Err = StudyError;

    fn from_str(text: &str) -> Result<Self, StudyError> {
        let (key, list) = text.split_once('=').ok_or(StudyError::Syntax)?;
        let (mut depth, mut quoted) = (0, false);
        let values = list.split(|letter| {
            quoted ^= matches!(letter, '"' | '\'');
            depth += i32::from(letter == '[') - i32::from(letter == ']');
            letter == ',' && depth == 0 && !quoted
        });
        let values = Vec::from_iter(values.map(|value| value.trim().to_owned()));
        if key.trim().is_empty() || values.iter().any(String::is_empty) {
            return Err(StudyError::Syntax);
        }
        let key = key.trim().to_owned();
        Ok(Self { key, values })
    }
}

/// Each of some machines with each combination of some values.
///
/// ```
/// use gatherkit::{Collective, Layout, Problem, Registry, Spec};
/// use gatherkit_sim::Sweep;
/// use gatherkit_sim::results::Document;
/// use gatherkit_sim::sweep::{Batch, Study};
///
/// let problem = Problem::builder(Collective::Allgather, Layout::block(4, 4)?).bytes(65_536).build()?;
/// let study = Study::new(["qsnet2"]).with_axis("bus.bandwidth=200MB/s,900MB/s".parse()?);
/// let mut points = Vec::new();
/// for variant in study.variants()? {
///     let sweep = Sweep::new(variant.machine().clone(), Registry::builtin());
///     points.extend(variant.points(&sweep, vec![(problem.clone(), Spec::new("ring"))])?);
/// }
/// let rows = Batch::new(Document::new("compare", Vec::new()), points).run().results.rows;
/// assert_eq!(rows[0].text("bus.bandwidth"), Some("200MB/s"));
/// assert!(rows[1].latency_us() < rows[0].latency_us());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Study {
    machines: Vec<String>,
    held: Vec<(String, Machine)>,
    settings: Vec<(String, String)>,
    axes: Vec<Vary>,
}

/// One machine of a [`Study`], with one value from each axis.
#[derive(Clone, Debug)]
pub struct Variant {
    machine: Machine,
    name: String,
    settings: Option<String>,
    values: Vec<(String, String)>,
}

impl Study {
    /// The most variants. Each has a machine in memory.
    pub const MAX_VARIANTS: usize = 1_000;

    /// A study of these machines, named as for [`Machine::load`].
    pub fn new(machines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            machines: machines.into_iter().map(Into::into).collect(),
            held: Vec::new(),
            settings: Vec::new(),
            axes: Vec::new(),
        }
    }

    /// Has `name` stand for this machine, in place of a preset or a file.
    #[must_use]
    pub fn with_machine(mut self, name: &str, machine: Machine) -> Self {
        self.held.push((name.to_owned(), machine));
        self
    }

    /// Changes one value of every machine.
    #[must_use]
    pub fn with_setting(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Adds an axis.
    #[must_use]
    pub fn with_axis(mut self, axis: Vary) -> Self {
        self.axes.push(axis);
        self
    }

    /// Every variant. The last axis changes fastest.
    pub fn variants(&self) -> Result<Vec<Variant>, StudyError> {
        let sizes = self.axes.iter().map(|axis| axis.values.len());
        if sizes.fold(self.machines.len(), usize::saturating_mul) > Self::MAX_VARIANTS {
            return Err(StudyError::TooLarge);
        }
        self.check_repeats()?;
        let mut combinations = vec![Vec::new()];
        for Vary { key, values } in &self.axes {
            let with_each = |chosen: Vec<_>| {
                let with =
                    move |value: &String| [&chosen[..], &[(key.clone(), value.clone())]].concat();
                values.iter().map(with)
            };
            combinations = combinations.into_iter().flat_map(with_each).collect();
        }
        let settings = self
            .settings
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        let settings = Some(Vec::from_iter(settings).join(", ")).filter(|it| !it.is_empty());
        let mut variants = Vec::new();
        for name in &self.machines {
            let held = self.held.iter().find(|(own, _)| own == name);
            let loaded = held.map_or_else(|| Machine::load(name), |it| Ok(it.1.clone()))?;
            for values in &combinations {
                let own = values.iter().filter(|(key, _)| parameter(key).is_none());
                let mut machine = loaded.clone();
                machine.set_all(self.settings.iter().chain(own).cloned())?;
                variants.push(Variant {
                    machine,
                    name: name.clone(),
                    settings: settings.clone(),
                    values: values.clone(),
                });
            }
        }
        Ok(variants)
    }

    fn check_repeats(&self) -> Result<(), StudyError> {
        // LogGOPS has both `g` and `G`, and no other key minds its case.
        let plain = |key: &String| match key.len() {
            1 => key.clone(),
            _ => key.to_lowercase().replace('-', "_"),
        };
        let mut keys = Vec::from_iter(self.settings.iter().map(|(key, _)| plain(key)));
        keys.sort();
        keys.dedup();
        keys.extend(self.axes.iter().map(|axis| plain(&axis.key)));
        for list in self
            .axes
            .iter()
            .map(|axis| &axis.values)
            .chain([&self.machines, &keys])
        {
            if let Some(index) = (0..list.len()).find(|&at| list[..at].contains(&list[at])) {
                return Err(StudyError::Twice(list[index].clone()));
            }
        }
        Ok(())
    }

    /// The field `varied` of the results, by which a plot knows its axes: each key's values as
    /// typed, with the number in seconds, bytes or bytes a second that each stands for, if any.
    pub fn varied(&self, variants: &[Variant]) -> Map<String, Value> {
        let mut varied = Value::Object(Map::new());
        for variant in variants {
            if self.machines.len() > 1 {
                varied["machine"][&variant.name] = Value::Null;
            }
            for (key, value) in &variant.values {
                let plain = || {
                    value
                        .parse()
                        .ok()
                        .or(parse_size(value).ok().map(|it| it as f64))
                };
                varied[key][value] = json!(variant.machine.get(key).or_else(plain));
            }
        }
        varied.as_object().cloned().unwrap_or_default()
    }
}

fn parameter(key: &str) -> Option<&str> {
    let (head, name) = key.split_at_checked(PARAMETER.len())?;
    head.eq_ignore_ascii_case(PARAMETER).then_some(name)
}

impl Variant {
    /// Its machine.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Has a point's row name this variant.
    pub fn label(&self, point: Point) -> Point {
        let point = point
            .with_field("machine", &self.name)
            .with_field("settings", &self.settings);
        self.values
            .iter()
            .fold(point, |point, (key, value)| match parameter(key) {
                Some(_) => point.with_field(key, value).told_apart_by(value),
                None => point.with_field(key, value),
            })
    }

    /// The points of a sweep on its machine, with its parameters. An algorithm that lacks one of
    /// them runs without it, and so gives a level line to hold the others against.
    pub fn points(
        &self,
        sweep: &Sweep,
        mut points: Vec<(Problem, Spec)>,
    ) -> Result<Vec<Point>, StudyError> {
        let asked = Vec::from_iter(points.iter().map(|(_, spec)| spec.to_string()));
        for (key, value) in &self.values {
            let (Some(name), mut is_used) = (parameter(key), false) else {
                continue;
            };
            for (problem, spec) in points.iter_mut().filter(|it| sweep.goal(&it.1).is_none()) {
                let changed = spec.clone().with(name, value);
                match sweep.registry.check(problem.collective(), &changed) {
                    Err(SpecError::UnknownParameter { .. }) => continue,
                    checked => checked?,
                };
                if changed.params().count() == spec.params().count() {
                    return Err(StudyError::Twice(key.clone()));
                }
                (*spec, is_used) = (changed, true);
            }
            if !is_used {
                return Err(StudyError::Unused(name.to_owned()));
            }
        }
        let label = |(point, asked)| self.label(point).with_field("algorithm", asked);
        Ok(sweep
            .points(points)
            .into_iter()
            .zip(asked)
            .map(label)
            .collect())
    }
}
