//! Holds `synthesize` against the bound and against TACOS. docs/synthesis.md has the method and
//! the results.

mod graphs;
#[allow(dead_code, reason = "the benchmark `peers` uses the rest")]
#[path = "../peers/process.rs"]
mod process;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use gatherkit::figures::figure;
use gatherkit::{Collective, Layout, Problem, Registry};
use gatherkit_sim::synthesize::Synthesizer;
use gatherkit_sim::{Machine, Sweep};
use serde_json::Value;

use graphs::Graph;
use process::Cost;

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// Regular, damaged, unequal and random graphs of up to 512 ranks
    Graphs,
    /// A DGX-1, and 4 nodes of 8 A100
    Gpus,
    /// A mesh of 1,024 ranks, on which TACOS takes minutes
    Mesh,
    /// A mesh and a torus of 4,096 ranks, without TACOS
    Large,
}

/// Holds `synthesize` against the bound and against TACOS.
#[derive(Parser, Debug)]
#[command(bin_name = "cargo bench --bench synthesis --")]
struct Args {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// A built checkout of TACOS, as an absolute path. Without it, its columns stay empty
    #[arg(long, value_name = "FOLDER")]
    tacos: Option<PathBuf>,
    /// Keep the machine files in this folder
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Bench<'a> {
    work: &'a Path,
    tacos: Option<PathBuf>,
    machines: usize,
}

fn main() -> Result<()> {
    let (args, temporary) = (Args::parse(), tempfile::tempdir()?);
    let work = args.keep.as_deref().unwrap_or(temporary.path());
    let tacos = args.tacos.map(|folder| link(&folder, work)).transpose()?;
    let mut bench = Bench {
        work,
        tacos,
        machines: 0,
    };
    let parts = match &args.parts[..] {
        [] => Part::value_variants(),
        chosen => chosen,
    };
    println!(
        "| Machine | Bound | Synthesized | Over the bound | Pieces | Depth | Catalogue | Command | TACOS | Its search |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for part in parts {
        match part {
            Part::Graphs => {
                for (name, graph) in graphs::small() {
                    bench.beside_tacos(
                        name,
                        &graph,
                        if graph.ranks() <= 64 { &[1, 4] } else { &[1] },
                    )?;
                }
            }
            Part::Gpus => {
                for size in ["1KiB", "32KiB", "1MiB", "64MiB"] {
                    bench.alone(&format!("DGX-1, {size}"), &graphs::dgx1(), size)?;
                }
                bench.alone("4 × 8 A100, 64MiB", &graphs::a100(), "64MiB")?;
                bench.alone("The same as an edge list", &graphs::a100_listed(), "64MiB")?;
            }
            Part::Mesh => {
                let mesh = Graph::grid(&[(32, 50.0); 2], false);
                bench.beside_tacos("Mesh 32 × 32", &mesh, &[1])?;
                println!(
                    "| Our search alone | | | | | | | {:.2} s | | |",
                    search_seconds(&mesh)?
                );
            }
            Part::Large => {
                bench.alone(
                    "Mesh 64 × 64",
                    &Graph::grid(&[(64, 50.0); 2], false).machine(),
                    "1MiB",
                )?;
                bench.alone(
                    "Torus 16 × 16 × 16",
                    &Graph::grid(&[(16, 50.0); 3], true).machine(),
                    "1MiB",
                )?;
            }
        }
    }
    Ok(())
}

/// Joins our driver to TACOS's library, and returns the program.
fn link(tacos: &Path, work: &Path) -> Result<PathBuf> {
    let (source, program) = (work.join("tacos.cpp"), work.join("tacos"));
    std::fs::write(&source, include_str!("tacos.cpp"))?;
    let mut compiler = Command::new("c++");
    compiler
        .args(["-std=c++17", "-O2", "-DNDEBUG", "-I"])
        .arg(tacos.join("include"));
    compiler.arg(source).arg(tacos.join("build/lib/libtacos.a"));
    process::run(compiler.arg("-o").arg(&program))?;
    Ok(program)
}

/// The CPU time until the table is built, which is where TACOS stops.
fn search_seconds(graph: &Graph) -> Result<f64> {
    let sweep = Sweep::new(Machine::from_toml(&graph.machine())?, Registry::builtin());
    let problem = Problem::builder(
        Collective::Allgather,
        Layout::block(graph.ranks() as usize, 1)?,
    );
    let (start, end) = (process::thread_ns(), Arc::new(OnceLock::new()));
    let clock = end.clone();
    let synthesizer = Synthesizer::new(sweep).with_progress(move |stage| {
        if stage.starts_with("proving") {
            clock.get_or_init(process::thread_ns);
        }
    });
    synthesizer.synthesize(&problem.bytes(MIB).build()?)?;
    Ok((end.get().context("nothing was proved")? - start) / 1e9)
}

impl Bench<'_> {
    /// Our cells of a line.
    fn ours(&mut self, machine: &str, size: &str) -> Result<String> {
        self.machines += 1;
        let file = self.work.join(format!("machine-{}.toml", self.machines));
        std::fs::write(&file, machine)?;
        let mut command = process::gatherkit(&format!(
            "synthesize --sizes {size} --format json --machine"
        ));
        let (cost, json) = process::run(command.arg(file))?;
        let rows = serde_json::from_str::<Value>(&json)?["rows"].take();
        let number =
            |row: usize, field: &str| rows[row][field].as_f64().context("a time is missing");
        let (bound, latency) = (number(0, "bound_us")?, number(0, "latency_us")?);
        let [catalogue, pieces, depth] = [
            figure(number(1, "latency_us")?),
            rows[0]["pieces"].to_string(),
            rows[0]["depth"].to_string(),
        ];
        let (ratio, bound, latency) = (latency / bound, figure(bound), figure(latency));
        Ok(format!(
            "{bound} | {latency} | {ratio:.3} | {pieces} | {depth} | {catalogue} | {cost}"
        ))
    }

    fn alone(&mut self, name: &str, machine: &str, size: &str) -> Result<()> {
        println!("| {name} | {} | | |", self.ours(machine, size)?);
        Ok(())
    }

    /// TACOS has its best of these numbers of pieces.
    fn beside_tacos(&mut self, name: &str, graph: &Graph, pieces: &[u64]) -> Result<()> {
        let Some(program) = self.tacos.clone() else {
            return self.alone(name, &graph.machine(), "1MiB");
        };
        let links = graph
            .0
            .iter()
            .map(|((a, b), link)| format!("{a} {b} {} {}\n", link.0, link.1));
        let (links, input) = (String::from_iter(links), self.work.join("links.txt"));
        let run = |&pieces: &u64| -> Result<(f64, Cost)> {
            std::fs::write(
                &input,
                format!("{} {pieces} {}\n{links}", graph.ranks(), MIB / pieces),
            )?;
            let (cost, time) = process::run(Command::new(&program).arg(&input))?;
            Ok((time.trim().parse()?, cost))
        };
        let runs = pieces.iter().map(run).collect::<Result<Vec<_>>>()?;
        let (time, cost) = runs
            .into_iter()
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .context("no run")?;
        println!(
            "| {name} | {} | {} | {:.2} s |",
            self.ours(&graph.machine(), "1MiB")?,
            figure(time),
            cost.cpu
        );
        Ok(())
    }
}
