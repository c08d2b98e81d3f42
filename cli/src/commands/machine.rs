//! `gatherkit machine`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gatherkit::text::read_file;
use gatherkit_sim::Machine;
use gatherkit_sim::import::Importer;

use crate::args::setting;
use crate::output::print;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a machine file with its comments, ready to edit; this also checks a file of your own
    Show(Chosen),
    /// Print a machine's nodes, switches and links for Graphviz
    Dot(Chosen),
    /// Print a machine file made from a site's topology files
    Import(Import),
}

#[derive(clap::Args)]
struct Import {
    /// Slurm's topology.conf, or the output of ibnetdiscover or `nvidia-smi topo -m`
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// State what the files do not say, such as link.node.bandwidth=200Gbit/s; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
}

impl Import {
    fn machine_file(&self) -> Result<String> {
        let with =
            |importer: Importer, (key, value): &(String, String)| importer.with_setting(key, value);
        let mut importer = self.set.iter().fold(Importer::new(), with);
        for file in &self.files {
            importer.add(&file.display().to_string(), &read_file(file)?)?;
        }
        let imported = importer.build()?;
        imported.warnings().iter().for_each(crate::exit::warn);
        Ok(imported.machine().to_toml())
    }
}

#[derive(clap::Args)]
struct Chosen {
    /// A preset (see `gatherkit list`), a machine file, or loggops:L=2500,o=1500,...
    #[arg(value_name = "NAME", default_value = "qsnet2")]
    name: String,
    /// Change one value, such as bus.bandwidth=2GB/s; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
}

impl Chosen {
    fn load(&self) -> Result<Machine> {
        let mut machine = Machine::load(&self.name)?;
        machine.set_all(self.set.iter().cloned())?;
        machine.warnings().iter().for_each(crate::exit::warn);
        Ok(machine)
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    print(&match &args.action {
        Action::Show(chosen) => chosen.load()?.to_toml(),
        Action::Import(import) => import.machine_file()?,
        Action::Dot(chosen) => (chosen.load()?.to_dot()).context("LogGOPS has no topology")?,
    })
}
