//! How ranks are laid on nodes.

use super::{InputError, from_file, hosts, is_list};
use crate::{Layout, ProblemError, Spec};

/// `block`, `round-robin`, each rank's node, or a host file.
///
/// ```
/// use gatherkit::input::Placement;
///
/// let hosts = Placement::from_text("ant slots=3\nbee:2  # the small one\n")?;
/// assert_eq!(hosts, Placement::load("0,0,0,1,1")?);
/// assert_eq!(hosts.given().map(|layout| layout.ranks()), Some(5));
/// # Ok::<(), gatherkit::input::InputError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    kind: Kind,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Block,
    RoundRobin,
    Given(Layout),
}

impl Placement {
    /// Reads a name, a list of nodes such as `0,1,1,0`, a list of hosts such as `ant[01-04],bee`,
    /// or a host file.
    pub fn load(argument: &str) -> Result<Self, InputError> {
        let kind = match Spec::new(argument).name() {
            "block" => Kind::Block,
            "round-robin" | "roundrobin" | "cyclic" => Kind::RoundRobin,
            _ if is_list(argument) && !argument.contains(['*', ':']) => {
                Kind::Given(hosts::list(argument)?)
            }
            _ if is_host_list(argument) => return Self::from_text(argument),
            _ => return from_file(argument, &["block", "round-robin"], Self::from_text),
        };
        Ok(Self { kind })
    }

    /// Reads the text of a host file or node list of Open MPI, Hydra, Intel MPI, Slurm, PBS, LSF
    /// or Grid Engine, or a table with a `host` column.
    pub fn from_text(text: &str) -> Result<Self, InputError> {
        let (layout, hosts) = hosts::file(text)?;
        let kind = Kind::Given(layout.with_hosts(hosts));
        Ok(Self { kind })
    }

    /// The name of each node, by its number and in lower case. Empty unless hosts were named.
    pub fn hosts(&self) -> &[String] {
        self.given().map_or(&[], Layout::hosts)
    }

    /// Puts this many ranks on each host of a node list, which names every host once and gives
    /// it one rank. Any other placement stays as it is.
    pub fn with_ranks_per_host(mut self, ranks: usize) -> Result<Self, ProblemError> {
        if self.given().map(Layout::ranks) == Some(self.hosts().len()) {
            let layout = Layout::block(self.hosts().len(), ranks)?;
            self.kind = Kind::Given(layout.with_hosts(self.hosts()));
        }
        Ok(self)
    }

    /// The layout of a list or a host file, which also sets the number of ranks.
    pub fn given(&self) -> Option<&Layout> {
        match &self.kind {
            Kind::Given(layout) => Some(layout),
            _ => None,
        }
    }

    /// Lays `ranks` ranks on as many nodes of `ranks_per_node` as they need. A
    /// [given](Self::given) layout stays as it is.
    pub fn layout(&self, ranks: usize, ranks_per_node: usize) -> Result<Layout, ProblemError> {
        let node = |number: usize| crate::Node::new(number as u32);
        match &self.kind {
            Kind::Given(layout) => Ok(layout.clone()),
            _ if ranks_per_node == 0 => Err(ProblemError::NoRanks),
            Kind::Block => Layout::from_nodes((0..ranks).map(|rank| node(rank / ranks_per_node))),
            Kind::RoundRobin => Layout::from_nodes(
                (0..ranks).map(|rank| node(rank % ranks.div_ceil(ranks_per_node))),
            ),
        }
    }
}

/// Whether an argument lists hosts. A single word is more likely a misspelt name or file.
fn is_host_list(argument: &str) -> bool {
    let is_name = |word: &str| ["block", "round-robin", "cyclic"].contains(&word.trim());
    argument.contains(['[', ',', ':', '*'])
        && !argument.contains(['/', '\\'])
        && !argument.split([',', ':']).any(is_name)
        && !std::path::Path::new(argument).exists()
}
