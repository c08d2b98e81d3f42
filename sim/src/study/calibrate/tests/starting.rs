//! Logs of nccl-tests, tables of collectives, and fits that start from a machine.

use gatherkit::{Collective, Layout, Problem};

use super::super::nccl::read;
use super::super::*;
use super::{LATENCY, table};
use crate::import::Importer;

/// A run on two hosts of two GPUs, at 20 µs and 40 GB/s.
fn log(program: &str) -> String {
    let mut text = format!(
        "# Collective test starting: {program}\n\
         # nThread 1 nGpus 1 minBytes 8 step: 2(factor) warmup iters: 5 iters: 2 agg iters: 1\n"
    );
    for (rank, host) in ["ant3", "ant3", "ant1", "ant1"].iter().enumerate() {
        text += &format!("#  Rank {rank} Group 0 Pid 7 on {host} device 0 [0x07] A GPU\n");
    }
    text += "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n\
             # (B) (elements) (us) (GB/s) (GB/s) (us) (GB/s) (GB/s)\n\
             0 0 float none -1 1.00 0.00 0.00 0 1.00 0.00 0.00 0\n";
    for size in [1u32 << 10, 1 << 24, 1 << 28] {
        let (count, us) = (size / 16, 20.0 + f64::from(size) / 40e3);
        text += &format!("{size} {count} float none -1 {us:.2} 1.00 1.00 0 9.99 1.00 1.00 0\n");
    }
    text + &format!("# Out of bounds values : 0 OK\n# Collective test concluded: {program}\n")
}

#[test]
fn a_block_is_the_size_over_the_ranks_and_the_time_is_out_of_place() {
    let plain = log("all_gather_perf");
    let older = plain
        .replace(" redop root", "")
        .replace(" none -1", "")
        .replace(" Group 0", "");
    let labelled = String::from_iter(plain.lines().map(|line| format!("[1,0]<stdout>: {line}\n")));
    let unnamed = plain.replace("all_gather_perf", "");
    for (file, text) in [
        ("out", &plain),
        ("out", &older),
        ("out", &labelled),
        ("out", &plain.replace(" none", "")),
        (
            "out",
            &(log("alltoall_perf") + &plain + &log("reduce_scatter_perf")),
        ),
        (
            "out",
            &format!("mpirun ./build/all_gather_perf_mpi -b 8\n{unnamed}"),
        ),
        ("logs/All-Gather.txt", &unnamed),
    ] {
        let mut tables = read(file, text);
        tables.retain(|table| table.refusal.is_none());
        let [table] = &tables[..] else {
            panic!("{text}{tables:?}");
        };
        let points = Vec::from_iter(table.points.iter().map(|it| (it.bytes, it.us)));
        assert_eq!(
            points,
            [(256, 20.03), (4 << 20, 439.43), (64 << 20, 6730.89)],
            "{text}"
        );
        let layout = table.layout.as_ref().unwrap();
        assert_eq!((layout, table.calls), (&Layout::block(2, 2).unwrap(), 2));
        assert_eq!(layout.hosts(), ["ant3", "ant1"]);
    }
}

#[test]
fn another_experiment_is_left_out_with_its_reason() {
    let plain = log("all_gather_perf");
    for (from, to, reason) in [
        (
            "all_gather_perf",
            "all_reduce_perf",
            "not one that calibration uses",
        ),
        ("all_gather_perf", "", "which collective"),
        ("Rank 1 ", "", "lacks rank 1"),
        ("Rank 3 ", "", "from each of the 3 ranks"),
        ("Rank ", "", "are missing"),
        ("Rank 3 Group 0", "Rank 3 Group 1", "several groups"),
        ("agg iters: 1", "agg iters: 4", "(-m)"),
        ("# size", "# Blocking Enabled: wait\n# size", "(-z)"),
        (" time ", " cputime ", "(-C)"),
        (" 0 9.99", " 3 9.99", "failed validation"),
        ("0 OK", "2 FAILED", "failed validation"),
    ] {
        let refusal = read("out", &plain.replace(from, to)).remove(0).refusal;
        assert!(
            refusal.as_ref().is_some_and(|it| it.contains(reason)),
            "{reason}: {refusal:?}"
        );
    }
}

fn site() -> Machine {
    let conf =
        "SwitchName=a Nodes=ant[1-2]\nSwitchName=b Nodes=ant[3-4]\nSwitchName=c Switches=a,b";
    let mut importer = Importer::new().with_setting("link.node.bandwidth", "50 GB/s");
    importer.add("conf", conf).unwrap();
    importer.build().unwrap().machine().clone()
}

fn from(start: Option<Machine>, text: &str) -> Result<Calibration, CalibrateError> {
    let registry = Registry::builtin();
    let mut calibrator = start
        .into_iter()
        .fold(Calibrator::new(&registry), Calibrator::with_start);
    calibrator.add("out", text, &Setup::default())?;
    calibrator.fit()
}

#[test]
fn a_start_keeps_its_hosts_and_what_is_known() {
    for text in [
        table(LATENCY, 0..12, |n| 2.0 + n / 1e4),
        log("all_gather_perf"),
    ] {
        let calibration = from(Some(site()), &text).unwrap();
        let machine = calibration.machine();
        assert_eq!(calibration.warnings(), [""; 0], "{}", machine.to_toml());
        assert_eq!(
            (machine.hosts(), machine.max_nodes()),
            (site().hosts(), Some(4))
        );
        assert_eq!(machine.get("link.node.bandwidth"), Some(50e9));
        assert_eq!(
            machine.get("node.gpu.count"),
            text.contains("busbw").then_some(2.0)
        );
    }
    let elsewhere = from(Some(site()), &log("all_gather_perf").replace("ant1", "bee"));
    assert!(elsewhere.unwrap_err().to_string().contains("no host bee"));
}

#[test]
fn allgathers_on_a_few_nodes_predict_gathers_on_more() {
    let (known, registry) = (Machine::load("lumi").unwrap(), Registry::builtin());
    let us = |machine: &Machine, collective, algorithm, nodes, bytes| {
        let problem = Problem::builder(collective, Layout::block(nodes, 1).unwrap()).bytes(bytes);
        let schedule = registry.schedule(&problem.build().unwrap(), &Spec::new(algorithm));
        machine
            .simulate(&schedule.unwrap())
            .unwrap()
            .latency()
            .as_us()
    };
    let mut text = "collective,algorithm,nodes,bytes,measured_us\n".to_owned();
    for algorithm in ["ring", "bruck", "direct"] {
        for bytes in [8, 512, 32 << 10, 2 << 20] {
            let us = us(&known, Collective::Allgather, algorithm, 6, bytes);
            text += &format!("allgather,{algorithm},6,{bytes},{us}\n");
        }
    }
    let calibration = from(None, &text).unwrap();
    for (algorithm, bytes) in [("linear", 8), ("binomial", 8), ("binomial", 64 << 10)] {
        let [fitted, real] = [calibration.machine(), &known]
            .map(|it| us(it, Collective::Gather, algorithm, 32, bytes));
        assert!(
            (0.67..1.5).contains(&(fitted / real)),
            "{algorithm}: {fitted} for {real}"
        );
    }
}

#[test]
fn no_word_of_a_prefix_is_taken_for_one_of_the_log() {
    for prefix in [
        "all_gather_perf.log:",
        "nccl_perf-1 | ",
        "size_sweep.out:",
        "rank 0: ",
    ] {
        let sizes = |program| {
            let text = log(program);
            let text = String::from_iter(text.lines().map(|line| format!("{prefix}{line}\n")));
            let table = read("out", &text).remove(0);
            table.refusal.is_none().then_some(table.points.len())
        };
        assert_eq!(sizes("all_gather_perf"), Some(3), "{prefix}");
        assert_eq!(sizes("alltoall_perf"), None, "{prefix}");
    }
}
