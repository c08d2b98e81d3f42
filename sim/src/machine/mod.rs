//! Machines: presets, machine files and LogGOPS, behind one type.

mod allocation;
mod arrivals;
pub(crate) mod bound;
pub(crate) mod capacity;
mod costs;
mod described;
mod edit;
mod error;
mod hosts;
pub mod import;
pub(crate) mod inside;
pub(crate) mod loggops;
mod measured;
pub(crate) mod noise;
mod read;
mod read_node;
mod read_topology;
mod section;
mod spec;
mod surroundings;
pub(crate) mod time;
pub(crate) mod topology;
pub(crate) mod typical;
pub(crate) mod units;
pub(crate) mod ways;

use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use gatherkit::text::{read_file, suggest};
use gatherkit::{Capabilities, Layout, NetworkMulticast, Node};
use petgraph::graph::UnGraph;

use self::allocation::Allocation;
pub(crate) use self::described::{Described, Stated};
use self::edit::{Editor, tidy};
pub use self::error::{MachineError, SimError};
use self::loggops::LogGops;
pub(crate) use self::measured::{Barrier, Timing};
pub(crate) use self::section::canonical;
pub(crate) use self::spec::{Mode, Packets, Protocol, Spec};

/// The names of the presets, and their files in the same order.
const PRESETS: &[&str] = &["qsnet2", "leonardo", "lumi", "polaris", "dgx-h100"];
const PRESET_FILES: [&str; PRESETS.len()] = [
    include_str!("../../presets/qsnet2.toml"),
    include_str!("../../presets/leonardo.toml"),
    include_str!("../../presets/lumi.toml"),
    include_str!("../../presets/polaris.toml"),
    include_str!("../../presets/dgx-h100.toml"),
];

/// A simulated computer. Clones share their description.
///
/// ```
/// use gatherkit::{Collective, Layout, Problem, Registry};
/// use gatherkit_sim::Machine;
///
/// let mut machine = Machine::load("qsnet2")?;
/// machine.set("bus.bandwidth", "450 MB/s")?;
///
/// let layout = Layout::block(16, 4)?;
/// let problem = Problem::builder(Collective::Allgather, layout.clone())
///     .bytes(1024)
///     .capabilities(machine.capabilities(&layout))
///     .build()?;
/// let schedule = Registry::builtin().schedule(&problem, &"ring".parse()?)?;
/// assert!(machine.simulate(&schedule)?.latency() >= machine.bound(&problem));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Machine {
    pub(crate) model: Model,
}

#[derive(Clone, Debug)]
pub(crate) enum Model {
    Network(Arc<Described>),
    LogGops(LogGops),
}

impl Machine {
    /// Loads a preset by name, `loggops:L=2500,o=1500,...`, or a machine file by its path.
    pub fn load(name: &str) -> Result<Self, MachineError> {
        let is_preset = |preset: &&str| preset.eq_ignore_ascii_case(name.trim());
        if let Some(preset) = PRESETS.iter().position(is_preset) {
            return Self::described(PRESET_FILES[preset]);
        }
        if LogGops::is_spec(name) {
            let model: LogGops = name.parse().map_err(MachineError::new)?;
            return Ok(model.into());
        }
        let path = Path::new(name);
        if !path.exists() && !name.contains(['/', '\\', '.']) {
            let stem = name.split(':').next().unwrap_or(name);
            let hint = suggest(stem, PRESETS.iter().copied().chain(["loggops"]));
            let unknown = format!("`{name}` is neither a machine preset nor a file; {hint}");
            return Err(MachineError::new(unknown));
        }
        let text = read_file(path).map_err(MachineError::new)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        Self::parse(&text, folder).map_err(|error| error.in_file(name))
    }

    /// The ordinary files that [`load`](Self::load) reads for `name`.
    pub fn files(name: &str) -> Vec<PathBuf> {
        let is_preset = |preset: &&str| preset.eq_ignore_ascii_case(name.trim());
        let path = Path::new(name);
        if PRESETS.iter().any(is_preset) || LogGops::is_spec(name) || !path.is_file() {
            return Vec::new();
        }
        let editor = read_file(path)
            .ok()
            .and_then(|text| Editor::new(&tidy(&text)).ok());
        let edges = editor.and_then(|mut editor| editor.edge_file(path.parent()?));
        [path.to_owned()].into_iter().chain(edges).collect()
    }

    /// Reads the text of a machine file.
    pub fn from_toml(text: &str) -> Result<Self, MachineError> {
        Self::parse(text, Path::new(""))
    }

    /// `folder` is where the file of an edge list is looked for.
    fn parse(text: &str, folder: &Path) -> Result<Self, MachineError> {
        let text = tidy(text);
        if let Some(model) = read::read_loggops(&text)? {
            return Ok(model.into());
        }
        if let Ok(mut editor) = Editor::new(&text)
            && editor.inline_edges(folder)?
        {
            return Self::described(&editor.text());
        }
        Self::described(&text)
    }

    fn described(text: &str) -> Result<Self, MachineError> {
        let model = Model::Network(Described::read(text)?.into());
        Ok(Self { model })
    }

    fn network(&self) -> Option<&Described> {
        match &self.model {
            Model::Network(described) => Some(described),
            Model::LogGops(_) => None,
        }
    }

    pub(crate) fn spec(&self) -> Option<&Spec> {
        self.network().map(|described| &described.spec)
    }

    /// The names of the built-in machines.
    pub fn presets() -> &'static [&'static str] {
        PRESETS
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.spec().map_or("loggops", |spec| &spec.name)
    }

    /// One line about it.
    pub fn description(&self) -> &str {
        let loggops = "LogGOPS, as in LogGOPSim: no topology, no contention, free copies";
        self.spec().map_or(loggops, |spec| &spec.description)
    }

    /// Where it is not built as its file asks, as when a taper needs part of a link.
    pub fn warnings(&self) -> Vec<String> {
        let roundings = self.spec().and_then(|spec| spec.topology.shape.roundings());
        roundings.into_iter().collect()
    }

    /// The nodes of its default job.
    pub fn nodes(&self) -> usize {
        self.spec().map_or(980, |spec| spec.nodes)
    }

    /// The ranks on each node of its default job.
    pub fn ranks_per_node(&self) -> usize {
        self.spec().map_or(4, |spec| spec.ranks_per_node)
    }

    /// The nodes that it has. LogGOPS has no limit.
    pub fn max_nodes(&self) -> Option<usize> {
        self.spec().map(|spec| spec.topology.shape.nodes())
    }

    /// The names of its nodes from node 0, if its file has `topology.hosts`. A job whose layout
    /// [names its hosts](Layout::with_hosts) then runs on those, whatever `job.allocation` says.
    pub fn hosts(&self) -> &[String] {
        self.spec().map_or(&[], |spec| &spec.hosts.names)
    }

    /// Checks the hosts that a layout names. It gives a warning if the machine has no names, so
    /// that the job cannot be put where it ran.
    pub fn check_hosts(&self, layout: &Layout) -> Result<Option<String>, SimError> {
        match (layout.hosts(), self.hosts()) {
            ([], _) => Ok(None),
            (_, []) => Ok(Some(format!(
                "{} has no host names, so the job's hosts are taken for any of its nodes, \
                 and not those where it ran; `machine import` or topology.hosts gives a machine names",
                self.name()
            ))),
            _ => self.check(layout).map(|()| None),
        }
    }

    /// The node in a slot of a switch of a group. A machine that is no dragonfly has one group.
    pub fn node_at(&self, group: usize, switch: usize, slot: usize) -> Option<Node> {
        let shape = &self.spec()?.topology.shape;
        shape.node_at(group, switch, slot).map(Node::new)
    }

    /// `layout` with the levels of its nodes, such as sockets or GPUs, for algorithms to use. The
    /// simulator seats ranks the same way whether or not their layout says so.
    pub fn arrange(&self, layout: Layout) -> Layout {
        let levels = self.spec().map_or(&[][..], |spec| &spec.inside.levels);
        let counts = Vec::from_iter(levels.iter().map(|level| level.count));
        match counts.is_empty() {
            true => layout,
            false => layout
                .with_even_levels(&counts)
                .expect("a machine's levels nest"),
        }
    }

    /// The multicasts that it offers a job with this layout, and the figures by which `auto`
    /// chooses. LogGOPS offers neither.
    pub fn capabilities(&self, layout: &Layout) -> Capabilities {
        let Some(spec) = self.spec() else {
            return Capabilities::default();
        };
        // Planning knows the job's node numbers, so they must be a shift of the machine's.
        let keeps_neighbours = |placement: &[u32]| {
            let pairs = placement.iter().zip(layout.nodes());
            let mut shifts = pairs.map(|(node, own)| node.wrapping_sub(own.get()));
            let first = shifts.next();
            shifts.all(|shift| Some(shift) == first)
        };
        let placement = spec.place(layout).ok();
        let reach = match spec.multicast {
            NetworkMulticast::Contiguous if !placement.as_deref().is_some_and(keeps_neighbours) => {
                NetworkMulticast::None
            }
            reach => reach,
        };
        let offered = Capabilities::default()
            .with_node_multicast(spec.memory.multicast)
            .with_network_multicast(reach)
            .with_rails(spec.rails());
        placement.map_or(offered, |nodes| {
            offered.with_costs(costs::of_job(&spec.around(&nodes), layout, &nodes))
        })
    }

    /// A number that its file states, by dotted key, in seconds, bytes or bytes a second.
    pub fn get(&self, key: &str) -> Option<f64> {
        self.network()?.values.get(&canonical(key))?.number
    }

    /// The unit of what [`get`](Self::get) gives, if that is a time or a bandwidth.
    #[doc(hidden)]
    pub fn unit_of(&self, key: &str) -> Option<&'static str> {
        match self.network()?.values.get(&canonical(key))?.unit? {
            units::Unit::Seconds => Some("s"),
            units::Unit::BytesPerSecond => Some("B/s"),
            units::Unit::Ratio(..) => None,
        }
    }

    /// What its file states, by dotted key.
    pub(crate) fn values(&self) -> impl Iterator<Item = (&String, &Stated)> + Clone {
        self.network().into_iter().flat_map(|it| &it.values)
    }

    /// The same with other numbers under some of the keys that have a [unit](Stated::unit), and
    /// with other comments where those are given.
    pub(crate) fn with_numbers(
        &self,
        changes: &[(&str, f64, Option<String>)],
    ) -> Result<Self, MachineError> {
        let model = match &self.model {
            Model::Network(described) => Model::Network(described.with(changes)?.into()),
            Model::LogGops(model) => Model::LogGops(model.with(changes)),
        };
        Ok(Self { model })
    }

    /// The same with these values, which are marked as assumed.
    pub(crate) fn assuming(&self, values: &[(String, String)]) -> Result<Self, MachineError> {
        self.noting(values, "assumed")
    }

    /// The same with these values, which get `note` as their comment.
    pub(crate) fn noting(
        &self,
        values: &[(String, String)],
        note: &str,
    ) -> Result<Self, MachineError> {
        let mut editor = Editor::new(&self.to_toml())?;
        for (key, value) in values {
            editor.set(key, value, note)?;
        }
        Self::described(&editor.text()).map_err(MachineError::without_line)
    }

    /// The same for a job that is given these distinct nodes of it. Its file does not show them.
    pub(crate) fn granting(&self, nodes: &[u32]) -> Self {
        let mut machine = self.clone();
        if let (Model::Network(described), [_, ..]) = (&mut machine.model, nodes) {
            Arc::make_mut(described).spec.allocation = Allocation::Listed(nodes.to_vec());
        }
        machine
    }

    /// Changes one value, as in `set("bus.bandwidth", "2 GB/s")`. An empty value removes the key.
    /// After an error the machine is as it was.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), MachineError> {
        self.set_all([(key, value)])
    }

    /// Changes values that only make sense together, such as a topology's kind and its sizes.
    pub fn set_all(
        &mut self,
        settings: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<(), MachineError> {
        let settings: Vec<_> = settings.into_iter().collect();
        let settings = settings
            .iter()
            .map(|(k, v)| (k.as_ref().trim(), v.as_ref()));
        if let Model::LogGops(model) = &mut self.model {
            let mut changed = model.clone();
            for (key, value) in settings {
                changed.set(key, value.trim()).map_err(MachineError::new)?;
            }
            *model = changed;
            return Ok(());
        }
        let mut editor = Editor::new(&self.to_toml())?;
        for (key, value) in settings.clone() {
            match canonical(key).as_str() {
                "topology.kind" => editor.keep_shape(value)?,
                "topology.file" => drop(editor.remove("topology.edges")?),
                _ => {}
            }
        }
        for (key, value) in settings {
            editor.set(key, value, "set")?;
        }
        editor.inline_edges(Path::new(""))?;
        *self = Self::described(&editor.text()).map_err(MachineError::without_line)?;
        Ok(())
    }

    /// Makes `graph` its topology. Vertices shown as `n0`, `n1` and so on are nodes, and the rest
    /// switches. `cable` may give an edge a bandwidth and a latency, as in `25 GB/s 100 ns`;
    /// where it gives nothing, the machine's `link` tables hold.
    ///
    /// ```
    /// use gatherkit_sim::{Machine, petgraph::graph::UnGraph};
    ///
    /// let mut graph = UnGraph::new_undirected();
    /// let [a, b, n0, n1] = ["a", "b", "n0", "n1"].map(|name| graph.add_node(name));
    /// graph.extend_with_edges([(n0, a, ""), (a, b, "100 MB/s"), (b, n1, "")]);
    ///
    /// let mut machine = Machine::load("qsnet2")?;
    /// machine.set_graph(&graph, |cable| cable.to_string())?;
    /// assert_eq!(machine.max_nodes(), Some(2));
    /// # Ok::<(), gatherkit_sim::MachineError>(())
    /// ```
    pub fn set_graph<N: Display, E>(
        &mut self,
        graph: &UnGraph<N, E>,
        cable: impl Fn(&E) -> String,
    ) -> Result<(), MachineError> {
        let is_plain = |c: char| c.is_alphanumeric() || c == '_';
        let name = |vertex: &N| vertex.to_string().replace(|c| !is_plain(c), "_");
        let names: Vec<String> = graph.node_weights().map(name).collect();
        let mut seen = std::collections::BTreeSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(name.to_lowercase())) {
            return Err(MachineError::new(format!(
                "two vertices are named `{name}`"
            )));
        }
        let mut edges = String::new();
        for edge in graph.raw_edges() {
            let [from, to] = [edge.source(), edge.target()].map(|end| &names[end.index()]);
            let _ = writeln!(edges, "{from} {to} {}", cable(&edge.weight));
        }
        self.set_all([("topology.kind", "graph"), ("topology.edges", &edges)])
    }

    /// Its machine file, with the comments that it was loaded with.
    pub fn to_toml(&self) -> String {
        match &self.model {
            Model::Network(described) => described.text(),
            Model::LogGops(model) => read::write_loggops(model),
        }
    }

    /// Its nodes, switches and links for Graphviz. LogGOPS has none.
    pub fn to_dot(&self) -> Option<String> {
        self.spec().map(|spec| spec.topology.to_dot())
    }
}

impl From<LogGops> for Machine {
    fn from(model: LogGops) -> Self {
        let model = Model::LogGops(model);
        Self { model }
    }
}

impl FromStr for Machine {
    type Err = MachineError;

    fn from_str(name: &str) -> Result<Self, MachineError> {
        Self::load(name)
    }
}
