//! GOAL, the schedule language of LogGOPSim: write it, read it and run it.
//!
//! ```
//! use gatherkit_sim::goal::Goal;
//! use gatherkit_sim::{Machine, Time};
//!
//! let text = "num_ranks 2
//!     rank 0 { send 1b to 1 }
//!     rank 1 { recv 1b from 0 }";
//! let goal = Goal::from_reader(text.as_bytes(), "ping.goal")?;
//! let run = goal.run(&Machine::load("loggops:L=2500,o=1500")?)?;
//! assert_eq!(run.outcome().finish_times(), [1_500, 5_500].map(Time::from_ns));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod build;
mod export;
mod graph;
mod guess;
mod on_loggops;
mod on_network;
mod order;
mod parse;
mod progress;
mod report;
mod scan;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use gatherkit::{Layout, Node};

pub use export::export;
pub use report::{ReadError, RunError};

use crate::engine::loggops::Disturbance;
use crate::engine::probe::Probe;
use crate::machine::noise::Detours;
use crate::{Machine, Noise, Outcome, SimError};

/// A GOAL file that has been read. It can be run many times, on any machine.
#[derive(Clone)]
pub struct Goal {
    file: String,
    graph: graph::Graph,
    warnings: Vec<String>,
}

impl Goal {
    /// Reads the file at `path`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|error| ReadError::io(&name, error))?;
        Self::from_reader(file, &name)
    }

    /// Reads GOAL text as a stream, without keeping it. Messages call it `name`.
    pub fn from_reader(source: impl Read, name: &str) -> Result<Self, ReadError> {
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source);
        let (graph, warnings) = parse::read(text, name)?;
        Ok(Self {
            file: name.to_owned(),
            graph,
            warnings: warnings.into_lines(),
        })
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.graph.blocks.len()
    }

    /// What was accepted but looks like a mistake, such as a label that is defined twice.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Simulates the file, with the machine's usual number of consecutive ranks on each node.
    pub fn run(&self, machine: &Machine) -> Result<Run, RunError> {
        let node = |rank| Node::new((rank / machine.ranks_per_node()) as u32);
        let layout = Layout::from_nodes((0..self.ranks()).map(node));
        let layout = layout.map_err(|error| SimError::Unsupported(error.to_string()))?;
        self.run_with(machine, &layout, &Noise::default(), 0)
    }

    /// Simulates the file with its ranks on the nodes of `layout`, under one draw of `noise`.
    pub fn run_with(
        &self,
        machine: &Machine,
        layout: &Layout,
        noise: &Noise,
        seed: u64,
    ) -> Result<Run, RunError> {
        self.observe(machine, layout, Detours::new(noise, seed), &mut ())
    }

    pub(crate) fn observe(
        &self,
        machine: &Machine,
        layout: &Layout,
        detours: Detours<'_>,
        probe: &mut impl Probe,
    ) -> Result<Run, RunError> {
        if layout.ranks() != self.ranks() {
            let (file, ranks, placed) = (&self.file, self.ranks(), layout.ranks());
            let cause = format!("{file} has {ranks} ranks, but the placement has {placed}");
            return Err(SimError::Unsupported(cause).into());
        }
        if let Some(cycle) = self.graph.cycle() {
            let operations = report::listing(cycle, |id| self.describe(id));
            return Err(RunError::Cycle(operations));
        }
        let Some(model) = machine.loggops() else {
            return on_network::run(self, machine, layout, detours, probe);
        };
        detours.check(layout)?;
        let noise = Disturbance::new(layout, detours);
        on_loggops::run(self, model, noise.as_ref(), probe)
    }

    fn describe(&self, id: u32) -> String {
        let (rank, line, text) = self.graph.locate(id);
        format!("{}:{line}: rank {rank}: `{text}`", self.file)
    }
}

impl fmt::Debug for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Goal")
            .field("file", &self.file)
            .field("ranks", &self.ranks())
            .field("operations", &self.graph.nodes.len())
            .finish_non_exhaustive()
    }
}

/// The result of running a GOAL file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    outcome: Outcome,
    warnings: Vec<String>,
}

impl Run {
    /// When each rank is done.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// What the run showed to be suspect, such as a receive whose size is not its send's.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
