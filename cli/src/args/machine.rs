//! `--machine`, `--set` and the flags for noise.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use gatherkit_sim::sweep::{Study, Variant, Vary};
use gatherkit_sim::{Machine, Noise};
use serde_json::{Value, json};

use crate::embed;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Machine")]
pub(crate) struct MachineArgs {
    /// A preset, a machine file, or loggops:L=2500,o=1500,g=1000,G=6,O=0,S=65535
    #[arg(long, default_value = "qsnet2")]
    pub(crate) machine: String,

    /// Change one value of the machine, such as bus.bandwidth=2GB/s; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub(crate) set: Vec<(String, String)>,
}

/// The same for a command that takes many machines.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Machine")]
pub(crate) struct StudyArgs {
    /// A preset, a machine file, or loggops:L=2500,o=1500,g=1000,G=6,O=0,S=65535; may be repeated
    #[arg(long, default_value = "qsnet2")]
    pub(crate) machine: Vec<String>,

    /// Change one value of the machine, such as bus.bandwidth=2GB/s; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub(crate) set: Vec<(String, String)>,

    /// Try each value of a key of the machine, or of algorithm.PARAMETER; may be repeated
    #[arg(long, value_name = "KEY=A,B,C")]
    pub(crate) vary: Vec<Vary>,
}

impl StudyArgs {
    pub(crate) fn first(&self) -> MachineArgs {
        let (machine, set) = (self.machine[0].clone(), self.set.clone());
        MachineArgs { machine, set }
    }

    pub(crate) fn study(&self) -> Study {
        let study = study(&self.machine, &self.set);
        self.vary.iter().cloned().fold(study, Study::with_axis)
    }
}

/// The study's machines, with one warning for each thing that is not built as asked.
pub(crate) fn variants(study: &Study) -> Result<Vec<Variant>> {
    let variants = study.variants()?;
    let warnings = variants.iter().flat_map(|it| it.machine().warnings());
    BTreeSet::from_iter(warnings)
        .iter()
        .for_each(crate::exit::warn);
    Ok(variants)
}

fn study(machines: &[String], set: &[(String, String)]) -> Study {
    let held = machines
        .iter()
        .filter_map(|name| Some((name, embed::machine(name)?)));
    let study = held.fold(Study::new(machines), |study, (name, machine)| {
        study.with_machine(name, machine)
    });
    set.iter()
        .fold(study, |study, (key, value)| study.with_setting(key, value))
}

pub(crate) fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .ok_or("expected KEY=VALUE, such as bus.bandwidth=2GB/s")?;
    // In a file a comma between two digits marks decimals, but here lists are written so.
    let is_digits = |text: &str| text.trim().parse::<u32>().is_ok();
    if let Some((whole, fraction)) = value.split_once(',')
        && (is_digits(whole) && is_digits(fraction) && fraction.len() < 3)
        && !key.to_lowercase().contains("allocation")
        && !key.to_lowercase().contains("dimensions")
    {
        crate::exit::warn(format_args!(
            "`{text}` is one value, {whole}.{fraction}; `compare --vary` takes a list"
        ));
    }
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

impl MachineArgs {
    pub(crate) fn load(&self) -> Result<Machine> {
        let held = embed::machine(&self.machine);
        let mut machine = held.map_or_else(|| Machine::load(&self.machine), Ok)?;
        machine.set_all(
            self.set
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str())),
        )?;
        machine.warnings().iter().for_each(crate::exit::warn);
        Ok(machine)
    }

    /// The machine, for a command whose rows name it.
    pub(crate) fn variant(&self) -> Result<Variant> {
        Ok(variants(&study(std::slice::from_ref(&self.machine), &self.set))?.remove(0))
    }

    /// The machine as the user named it.
    pub(crate) fn title(&self, machine: &Machine) -> String {
        let changes: Vec<String> = self
            .set
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        if changes.is_empty() {
            self.name(machine).to_owned()
        } else {
            format!("{} with {}", self.name(machine), changes.join(", "))
        }
    }

    /// A machine that a program holds is named by it, with its changes.
    pub(crate) fn name<'a>(&'a self, machine: &'a Machine) -> &'a str {
        embed::machine(&self.machine).map_or(machine.name(), |_| &self.machine)
    }

    /// The fields by which a row says where it was simulated.
    pub(crate) fn origin(&self, machine: &Machine) -> [(&'static str, Value); 3] {
        let settings = self.set.iter().map(|(key, value)| format!("{key}={value}"));
        let settings = Some(Vec::from_iter(settings).join(", ")).filter(|it| !it.is_empty());
        [
            ("machine", json!(self.machine)),
            ("settings", json!(settings)),
            ("model", json!(machine.model_version())),
        ]
    }

    /// The `machine` field of a command's JSON, named with the `--set` changes.
    pub(crate) fn json(&self, machine: &Machine) -> Value {
        let mut json = machine_json(machine);
        json["name"] = self.title(machine).into();
        json
    }
}

/// The `machine` field of a command's JSON, under the machine's own name.
pub(crate) fn machine_json(machine: &Machine) -> Value {
    json!({"name": machine.name(), "file": machine.to_toml(), "model": machine.model_version()})
}

#[derive(clap::Args, Debug)]
pub(crate) struct NoiseArgs {
    /// Operating-system noise and late arrival: a preset such as asci-q, or its parameters
    #[arg(long)]
    pub(crate) noise: Option<Noise>,
}

#[derive(clap::Args, Debug)]
pub(crate) struct RunsArgs {
    /// How many noisy runs make a row [default: 20 with --noise]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    runs: Option<u32>,

    /// List the time of each noisy run in the field runs_us
    #[arg(long, requires = "noise")]
    pub(crate) each_run: bool,
}

impl RunsArgs {
    pub(crate) fn count(&self, noise: &NoiseArgs) -> Result<usize> {
        ensure!(
            noise.noise.is_some() || self.runs.is_none_or(|runs| runs == 1),
            "--runs needs --noise: without it every run is the same"
        );
        Ok(self
            .runs
            .unwrap_or(if noise.noise.is_some() { 20 } else { 1 }) as usize)
    }
}
