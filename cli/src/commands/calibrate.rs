//! `calibrate`: a machine file from benchmark output.

use std::path::PathBuf;

use anyhow::Result;
use gatherkit::text::{format_size, read_file};
use gatherkit::{Layout, Registry, Spec};
use gatherkit_sim::calibrate::{Calibration, Calibrator, Residuals, Scope, Setup, TopologyKind};
use gatherkit_sim::{LogGops, Machine};
use serde_json::json;

use crate::args::{machine_json, setting};
use crate::exit;
use crate::output::{self, Format, Results};

#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// Output of osu_latency, osu_bw, osu_gather, osu_allgather, IMB-MPI1, nccl-tests or `gatherkit bench`,
    /// alone or in a job's log; or a table of measured collectives, as `validate` takes
    #[arg(value_name = "FILE", required_unless_present = "inside_node")]
    files: Vec<PathBuf>,

    /// Where the ranks of those benchmarks were
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    measured: Measured,

    /// A further file, measured inside one node; may be repeated
    #[arg(long, value_name = "FILE")]
    inside_node: Vec<PathBuf>,

    /// The ranks of OSU's collectives, which it does not print [default: 2]
    #[arg(long, value_parser = count(2))]
    ranks: Option<u32>,

    /// The ranks on each node in collectives and Sendrecv between nodes
    #[arg(long, default_value_t = 1, value_parser = count(1))]
    ranks_per_node: u32,

    /// The algorithm behind the MPI library's collectives, such as mpich or ring
    #[arg(long, default_value = "openmpi")]
    algorithm: Spec,

    /// Start from this machine file or preset, and keep its network, hosts and nodes; or fit
    /// loggops, where values given as in loggops:o=300 are left alone
    #[arg(long, conflicts_with_all = ["topology", "nodes"])]
    machine: Option<String>,

    /// The network of the machine
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    topology: Topology,

    /// The nodes of the machine [default: room for 4096, and jobs of 64]
    #[arg(long, value_parser = count(1))]
    nodes: Option<u32>,

    /// State a value that the fit must leave alone, such as topology.taper=2; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,

    /// The machine file (table), the residual of every size (csv), or both (json)
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

fn count(least: i64) -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(least..=Layout::MAX_RANKS as i64)
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Measured {
    #[default]
    BetweenNodes,
    InsideNode,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Topology {
    #[default]
    Switch,
    FatTree,
    Dragonfly,
    #[value(name = "dragonfly+", alias = "dragonfly-plus")]
    DragonflyPlus,
    Torus,
}

pub(crate) fn run(args: &Args, registry: &Registry) -> Result<()> {
    let mut calibrator = Calibrator::new(registry).with_topology(match args.topology {
        Topology::Switch => TopologyKind::Switch,
        Topology::FatTree => TopologyKind::FatTree,
        Topology::Dragonfly => TopologyKind::Dragonfly,
        Topology::DragonflyPlus => TopologyKind::DragonflyPlus,
        Topology::Torus => TopologyKind::Torus,
    });
    if let Some(nodes) = args.nodes {
        calibrator = calibrator.with_nodes(nodes as usize);
    }
    let mut settings = Vec::new();
    if let Some(name) = &args.machine {
        calibrator = calibrator.with_start(Machine::load(name)?);
        let stated = name
            .split_once(':')
            .filter(|_| name.parse::<LogGops>().is_ok());
        settings.extend(
            stated
                .iter()
                .flat_map(|it| it.1.split(','))
                .filter_map(|it| setting(it).ok()),
        );
    }
    for (key, value) in settings.iter().chain(&args.set) {
        calibrator = calibrator.with_setting(key, value);
    }
    let scope = match args.measured {
        Measured::BetweenNodes => Scope::BetweenNodes,
        Measured::InsideNode => Scope::InsideNode,
    };
    for (files, scope) in [(&args.files, scope), (&args.inside_node, Scope::InsideNode)] {
        let setup = Setup::default()
            .with_scope(scope)
            .with_ranks_per_node(args.ranks_per_node as usize)
            .with_algorithm(args.algorithm.clone());
        let ranks = args.ranks.map(|ranks| ranks as usize);
        let setup = ranks.into_iter().fold(setup, Setup::with_ranks);
        for file in files {
            calibrator.add(&file.display().to_string(), &read_file(file)?, &setup)?;
        }
    }
    let calibration = calibrator.fit()?;
    calibration.warnings().iter().for_each(exit::warn);

    let rows = calibration.residuals().iter().flat_map(|table| {
        table.points.iter().map(|point| {
            json!({
                "file": table.file,
                "benchmark": table.benchmark,
                "nodes": table.nodes,
                "ranks": table.ranks,
                "bytes": point.bytes,
                "measured_us": point.measured_us,
                "predicted_us": point.predicted_us,
                "outlier": point.outlier,
            })
        })
    });
    Results::new("calibrate", rows)
        .with("machine", machine_json(calibration.machine()))
        .with("undetermined", calibration.undetermined())
        .with("warnings", calibration.warnings())
        .print(args.format, || {
            let report = report(&calibration);
            exit::remark(&report);
            // The file keeps the record of its own fit.
            let comment = |line: &str| format!("# {line}").trim_end().to_owned() + "\n";
            report.lines().map(comment).collect::<String>() + &calibration.machine().to_toml()
        })
}

fn report(calibration: &Calibration) -> String {
    let cells = |table: &Residuals| {
        let errors = table
            .points
            .iter()
            .map(|p| (p.predicted_us / p.measured_us - 1.0).abs());
        let outliers = table.points.iter().filter(|point| point.outlier);
        let mut outliers: Vec<String> = outliers.map(|point| format_size(point.bytes)).collect();
        if outliers.len() > 3 {
            outliers = vec![format!("{} sizes", outliers.len())];
        }
        vec![
            table.file.replace(char::is_control, " "),
            table.benchmark.replace(char::is_control, " "),
            table.nodes.to_string(),
            table.ranks.to_string(),
            table.points.len().to_string(),
            format!("{:.1}%", table.median_error * 100.0),
            format!("{:.1}%", errors.fold(0.0, f64::max) * 100.0),
            outliers.join(", "),
        ]
    };
    let header = [
        "file",
        "benchmark",
        "nodes",
        "ranks",
        "sizes",
        "median",
        "worst",
        "outliers",
    ];
    let table = output::table(header, calibration.residuals().iter().map(cells), 2..7);
    let open: String = calibration
        .undetermined()
        .iter()
        .map(|key| format!("  {key}\n"))
        .collect();
    let heading = if open.is_empty() {
        ""
    } else {
        "\nNot determined by these timings:\n"
    };
    format!("Residuals of the fit:\n\n{table}{heading}{open}")
}
