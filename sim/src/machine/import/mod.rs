//! Makes a machine from what a site's own tools print: Slurm's `topology.conf`, `ibnetdiscover`
//! and `nvidia-smi topo -m`.
//!
//! ```
//! use gatherkit_sim::import::Importer;
//!
//! let conf = "SwitchName=left Nodes=ant[01-04]
//!     SwitchName=right Nodes=ant[05-08]
//!     SwitchName=top Switches=left,right";
//! let mut importer = Importer::new().with_setting("link.node.bandwidth", "200 Gbit/s");
//! importer.add("topology.conf", conf)?;
//! let imported = importer.build()?;
//! assert_eq!(imported.machine().hosts()[4], "ant05");
//! # Ok::<(), gatherkit_sim::MachineError>(())
//! ```

mod gpus;
mod infiniband;
mod network;
mod node;
mod slurm;
#[cfg(test)]
mod tests;
mod write;

use gatherkit::table::{TableError, plain_lines};

use super::section::canonical;
use super::{Machine, MachineError};
use gpus::Matrix;
use network::Network;

/// Collects topology files, and makes one machine of them.
#[derive(Debug, Default)]
pub struct Importer {
    files: Vec<String>,
    slurm: slurm::Conf,
    cables: Option<Network>,
    gpus: Option<Matrix>,
    settings: Vec<(String, String)>,
}

/// A machine made from topology files.
#[derive(Clone, Debug)]
pub struct Imported {
    machine: Machine,
    warnings: Vec<String>,
}

impl Imported {
    /// The machine. Its file marks each value as `read`, `assumed` or `set`.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// What was left out of the files, or added to make a network of them.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Importer {
    /// One with no files yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// States a value of the machine file, such as one that the files do not give.
    #[must_use]
    pub fn with_setting(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Takes the text of one file, and tells its kind by what it holds. Errors name `file`.
    pub fn add(&mut self, file: &str, text: &str) -> Result<(), MachineError> {
        let text = plain_lines(text).to_lowercase();
        self.read(file, &text)
            .map_err(|error| located(file, &error))?;
        self.files.push(file.to_owned());
        Ok(())
    }

    fn read(&mut self, file: &str, text: &str) -> Result<(), TableError> {
        let has = |is_own: fn(&str) -> bool| text.lines().any(is_own);
        let second = |what| TableError::whole(format!("this is the second output of {what}"));
        match [slurm::is_own, infiniband::is_own, gpus::is_own].map(has) {
            [true, false, false] => self.slurm.read(file, text)?,
            [false, true, false] if self.cables.is_some() => {
                return Err(second("ibnetdiscover, and a machine has one network"));
            }
            [false, true, false] => self.cables = Some(infiniband::read(text)?),
            [false, false, true] => {
                let matrix = Matrix::read(text)?;
                if self.gpus.as_ref().is_some_and(|known| *known != matrix) {
                    return Err(second("nvidia-smi, and a machine has one kind of node"));
                }
                self.gpus = Some(matrix);
            }
            [false, false, false] => return Err(foreign(text)),
            _ => {
                let mixed = "it holds the output of several tools: give each a file of its own";
                return Err(TableError::whole(mixed));
            }
        }
        Ok(())
    }

    /// The machine that the files describe together.
    pub fn build(&self) -> Result<Imported, MachineError> {
        if self.files.is_empty() {
            return Err(MachineError::new("there is no file to import"));
        }
        let mut network = match (self.slurm.network()?, self.cables.clone()) {
            (Some(listed), Some(cables)) => Some(cables.with_hosts_of(&listed)?),
            (listed, cables) => listed.or(cables),
        };
        let stated = self
            .settings
            .iter()
            .rev()
            .find(|it| canonical(&it.0) == "nic.count");
        // A count that makes no sense is refused when it is set.
        let stated = stated.and_then(|it| it.1.trim().parse().ok());
        let stated = stated.filter(|count| (1..=network::MAX_NICS).contains(count));
        let node = node::Node::new(self.gpus.as_ref(), network.as_mut(), stated);
        let notes = network.iter().flat_map(|it| &it.notes).chain(&node.notes);
        let mut warnings: Vec<String> = notes.cloned().collect();

        let text = write::machine_file(&self.files, &warnings, network.as_ref(), &node);
        let mut machine = Machine::from_toml(&text).map_err(MachineError::without_line)?;
        if !self.settings.is_empty() {
            machine.set_all(self.settings.iter().cloned())?;
        }
        warnings.extend(machine.warnings());
        Ok(Imported { machine, warnings })
    }
}

fn located(file: &str, error: &TableError) -> MachineError {
    MachineError::at(error.line(), error.message()).in_file(file)
}

/// Why a file is of none of the three kinds.
fn foreign(text: &str) -> TableError {
    let Some(first) = gatherkit::table::lines(text).find(|it| !it.text.trim().starts_with('#'))
    else {
        return TableError::whole("the file is empty, or holds only comments");
    };
    let hint = match first.text.split_whitespace().next() {
        _ if text.contains("topology:") => {
            "; for topology.yaml, give the output of `scontrol show topology`"
        }
        Some("sw" | "ca") => "; run ibnetdiscover with no options",
        _ if text.contains("format = 1") => "; `machine show` reads a machine file",
        _ => "",
    };
    first.error(format!(
        "this is not Slurm's topology.conf, nor the output of ibnetdiscover or `nvidia-smi topo -m`{hint}"
    ))
}

/// Whether a line is only the shell's prompt or a fence around pasted output.
fn is_wrapping(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or("");
    first.starts_with("```")
        || first.ends_with('$')
        || line.contains("]$")
        || line.contains("]#")
        || (first.contains('@') && first.ends_with('#'))
}

/// The start of a piece of a file, fit for a message.
fn shown(text: &str) -> String {
    let start = text.trim().chars().take(60);
    start
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

/// Whether a host could be called so.
fn is_host_name(name: &str) -> bool {
    name.len() <= 253
        && name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || ".-_".contains(c))
}
