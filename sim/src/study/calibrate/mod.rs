//! Makes a machine from the output of OSU, IMB, nccl-tests and `gatherkit bench`, or from a table
//! of measured collectives.
//!
//! ```
//! use gatherkit::Registry;
//! use gatherkit_sim::calibrate::{Calibrator, Setup};
//!
//! let output = "# OSU MPI Latency Test v7.4
//! ## Size       Avg Latency(us)
//! 8                       2.00
//! 1024                    2.10
//! 65536                   8.55
//! 1048576               106.86";
//! let registry = Registry::builtin();
//! let mut calibrator = Calibrator::new(&registry);
//! calibrator.add("latency.txt", output, &Setup::default())?;
//! let calibration = calibrator.fit()?;
//! let bandwidth = calibration.machine().get("link.node.bandwidth").expect("it is in the file");
//! assert!((bandwidth / 10e9 - 1.0).abs() < 0.01);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bench;
mod curve;
mod draft;
mod estimate;
mod heading;
mod log;
mod loggops;
mod memory;
mod nccl;
mod network;
mod polish;
mod prefix;
mod prior;
mod probe;
mod regimes;
mod result;
mod rows;
mod start;
#[cfg(test)]
mod tests;
mod timings;

pub use result::{Calibration, Residual, Residuals};

use gatherkit::table::{TableError, plain_lines};
use gatherkit::{Registry, Spec};

use crate::machine::typical::Software;
use crate::{Machine, MachineError, SimError};
use curve::Curve;

/// The messages that one pass over all the tables may take. A fit makes about a hundred passes.
const MAX_MESSAGES: u64 = 2_000_000;
/// The same for collectives alone, whose fit repeats only what each value can change.
const MAX_COLLECTIVE_MESSAGES: u64 = 10_000_000;
const MAX_TABLES: usize = 500;

/// Why there is no calibration.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CalibrateError {
    /// A file is not the output of a benchmark, or is damaged.
    #[error("{file}: {cause}")]
    #[non_exhaustive]
    Unreadable {
        /// The name that it was given under.
        file: String,
        /// What is wrong with it.
        cause: crate::validate::TableError,
    },
    /// No table can serve, for these reasons.
    #[error("there are no timings to fit: {}", .0.join("; "))]
    NothingUsable(Vec<String>),
    /// A setting was refused.
    #[error(transparent)]
    Machine(#[from] MachineError),
    /// A benchmark does not run on the machine.
    #[error(transparent)]
    Simulation(#[from] SimError),
}

/// Where a benchmark's ranks were.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// On two or more nodes.
    #[default]
    BetweenNodes,
    /// All on one node.
    InsideNode,
}

/// The network to assume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TopologyKind {
    /// One switch that never blocks.
    #[default]
    Switch,
    /// A full fat tree with 16 links down from each switch.
    FatTree,
    /// Groups of 16 switches and 256 nodes.
    Dragonfly,
    /// Groups of 16 leaves, 16 spines and 256 nodes.
    DragonflyPlus,
    /// A cube, with one node on each switch.
    Torus,
}

/// How a benchmark was run, for whatever its output does not say.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    scope: Scope,
    ranks: Option<usize>,
    ranks_per_node: usize,
    algorithm: Spec,
}

impl Default for Setup {
    /// Two ranks on two nodes, with Open MPI's choice of algorithms.
    fn default() -> Self {
        Self {
            scope: Scope::default(),
            ranks: None,
            ranks_per_node: 1,
            algorithm: Spec::new("openmpi"),
        }
    }
}

impl Setup {
    /// Where the ranks were.
    #[must_use]
    pub fn with_scope(mut self, scope: Scope) -> Self {
        self.scope = scope;
        self
    }

    /// The ranks of a collective. OSU does not print them; 2 are assumed, with a warning.
    #[must_use]
    pub fn with_ranks(mut self, ranks: usize) -> Self {
        self.ranks = Some(ranks);
        self
    }

    /// How many ranks shared a node in a benchmark between nodes.
    #[must_use]
    pub fn with_ranks_per_node(mut self, ranks: usize) -> Self {
        self.ranks_per_node = ranks;
        self
    }

    /// The algorithm behind the MPI library's collectives.
    #[must_use]
    pub fn with_algorithm(mut self, algorithm: Spec) -> Self {
        self.algorithm = algorithm;
        self
    }
}

/// Collects benchmark output, and fits one machine to all of it.
#[derive(Debug)]
pub struct Calibrator<'a> {
    registry: &'a Registry,
    loggops: bool,
    start: Option<Machine>,
    topology: TopologyKind,
    nodes: Option<usize>,
    settings: Vec<(String, String)>,
    curves: Vec<Curve>,
    warnings: Vec<String>,
}

impl<'a> Calibrator<'a> {
    /// `registry` holds the algorithms that collective timings name.
    pub fn new(registry: &'a Registry) -> Self {
        Self {
            registry,
            loggops: false,
            start: None,
            topology: TopologyKind::default(),
            nodes: None,
            settings: Vec::new(),
            curves: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Fits the six parameters of [LogGOPS](crate::LogGops), which has no network and no size.
    #[must_use]
    pub fn with_loggops(mut self) -> Self {
        self.loggops = true;
        self
    }

    /// Starts from a machine, and keeps its name, its network, its hosts and its nodes, in place of
    /// [a kind](Self::with_topology) and [a size](Self::with_nodes). Values that its file marks as
    /// `read`, `published` or `set` are left alone. LogGOPS is fitted afresh.
    #[must_use]
    pub fn with_start(mut self, machine: Machine) -> Self {
        self.loggops = machine.loggops().is_some();
        self.start = Some(machine).filter(|_| !self.loggops);
        self
    }

    /// The kind of network.
    #[must_use]
    pub fn with_topology(mut self, topology: TopologyKind) -> Self {
        self.topology = topology;
        self
    }

    /// The size of the machine. By default it has room for 4,096 nodes, and jobs take 64.
    #[must_use]
    pub fn with_nodes(mut self, nodes: usize) -> Self {
        self.nodes = Some(nodes);
        self
    }

    /// States a value of the machine file, which the fit then leaves alone.
    #[must_use]
    pub fn with_setting(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Takes every table in `text`. One that cannot serve becomes a warning that names `file`.
    pub fn add(&mut self, file: &str, text: &str, setup: &Setup) -> Result<(), CalibrateError> {
        let unreadable = |cause: TableError| CalibrateError::Unreadable {
            file: file.to_owned(),
            cause: cause.into(),
        };
        let text = plain_lines(text);
        let mut tables = log::read(&text);
        tables.extend(nccl::read(file, &text));
        tables.extend(bench::read(&text, tables.is_empty()).map_err(unreadable)?);
        if tables.is_empty() {
            let expected = "it holds no table of OSU, IMB, nccl-tests, `gatherkit bench` or measured collectives";
            return Err(unreadable(TableError::whole(expected)));
        }
        if self.curves.len() + tables.len() > MAX_TABLES {
            let limit = format!("the limit is {MAX_TABLES} tables in all");
            return Err(unreadable(TableError::whole(limit)));
        }
        for table in tables {
            let place = format!("{file}: line {}: {}", table.line, table.name);
            let mut remarks = table.remarks();
            match Curve::new(file, table, setup, self.registry, &mut remarks) {
                Ok(curve) => self.curves.push(curve),
                Err(reason) => remarks.insert(0, format!("is left out: {reason}")),
            }
            self.warnings
                .extend(remarks.iter().map(|remark| format!("{place} {remark}")));
        }
        Ok(())
    }

    /// Finds the protocols, and fits their costs by simulating the benchmarks.
    pub fn fit(&self) -> Result<Calibration, CalibrateError> {
        let mut warnings = self.warnings.clone();
        let mut curves = self.curves.clone();
        self.keep_one_software(&mut curves, &mut warnings);
        let is_simple = self.loggops || curves.iter().any(|it| it.probes[0].schedule().is_none());
        let limit = if is_simple {
            MAX_MESSAGES
        } else {
            MAX_COLLECTIVE_MESSAGES
        };
        if !is_simple {
            thin(&mut curves, limit, &mut warnings);
        }
        let mut curves = affordable(&curves, limit, &mut warnings);
        if curves.is_empty() {
            return Err(CalibrateError::NothingUsable(warnings));
        }
        let (machine, open) = if self.loggops {
            let between = curves.iter().any(|it| it.scope() == Scope::BetweenNodes);
            let scope = if between {
                Scope::BetweenNodes
            } else {
                Scope::InsideNode
            };
            for Curve { source, name, .. } in curves.extract_if(.., |it| it.scope() != scope) {
                warnings.push(format!(
                    "{source}: {name} is left out: it ran inside a node, and LogGOPS has one cost for all pairs of ranks"
                ));
            }
            loggops::fit(
                &curves,
                &estimate::protocols(&curves, scope),
                &self.settings,
            )?
        } else {
            self.fit_network(&mut curves, &mut warnings)?
        };
        let times = polish::simulate(&machine, &curves)?;
        Ok(Calibration::new(machine, &curves, &times, open, warnings))
    }

    /// A rank is either a GPU or a process, so one machine cannot have the tables of both.
    fn keep_one_software(&self, curves: &mut Vec<Curve>, warnings: &mut Vec<String>) {
        let (other, why) = match self.start.as_ref().is_some_and(start::has_gpus) {
            true => (
                Software::Mpi,
                "the host's memory, and the machine's ranks are GPUs",
            ),
            false => (
                Software::Nccl,
                "a device's memory, and other tables the host's",
            ),
        };
        if curves.iter().any(|it| it.software() != other) {
            for Curve { source, name, .. } in curves.extract_if(.., |it| it.software() == other) {
                warnings.push(format!("{source}: {name} is left out: it times {why}"));
            }
        }
    }
}

/// Each algorithm shows other costs, so the costliest lose sizes before any is left out.
fn thin(curves: &mut [Curve], limit: u64, warnings: &mut Vec<String>) {
    let sizes: Vec<usize> = curves.iter().map(|it| it.points.len()).collect();
    while curves
        .iter()
        .map(Curve::messages)
        .fold(0, u64::saturating_add)
        > limit
    {
        let longer = curves.iter_mut().filter(|it| it.points.len() > 4);
        let Some(costliest) = longer.max_by_key(|it| it.messages()) else {
            break;
        };
        costliest.halve();
    }
    for (
        Curve {
            source,
            name,
            ranks,
            points,
            ..
        },
        all,
    ) in curves.iter().zip(sizes)
    {
        if points.len() < all {
            warnings.push(format!(
                "{source}: {name} on {ranks} ranks keeps {} of its {all} sizes: the tables pass the \
                 limit of {limit} simulated messages", points.len()
            ));
        }
    }
}

/// The curves, without those largest ones that would make the fit take many minutes.
fn affordable(curves: &[Curve], limit: u64, warnings: &mut Vec<String>) -> Vec<Curve> {
    let mut order: Vec<usize> = (0..curves.len()).collect();
    order.sort_by_key(|&index| curves[index].messages());
    let mut total = 0u64;
    let count = order.iter().take_while(|&&index| {
        total = total.saturating_add(curves[index].messages());
        total <= limit
    });
    let dropped = &order[count.count()..];
    for &index in dropped {
        let Curve {
            source,
            name,
            ranks,
            ..
        } = &curves[index];
        warnings.push(format!(
            "{source}: {name} on {ranks} ranks is left out: the tables pass the limit of \
                 {limit} simulated messages (`validate` takes large jobs)"
        ));
    }
    let kept = (0..curves.len()).filter(|index| !dropped.contains(index));
    kept.map(|index| curves[index].clone()).collect()
}
