//! Machines that are known come back from their benchmarks.

use std::fmt::Write;

use gatherkit::{Collective, Layout, Problem};

use super::super::probe::Probe;
use super::super::timings::{Pattern, Statistic};
use super::super::*;
use super::{ALLGATHER, BANDWIDTH, LATENCY, calibrate, table};

const KNOWN: &str = r#"format = 1
[topology]
kind = "switch"
nodes = 16
switch_latency = "100 ns"
[link.node]
bandwidth = "11 GB/s"
[nic]
latency = "650 ns"
[memory]
copy = "7 GB/s"
[protocol.eager]
send_overhead = "330 ns"
recv_overhead = "330 ns"
bandwidth = "3 GB/s"
[protocol.rendezvous]
from = "32 KiB"
mode = "rendezvous"
send_overhead = "330 ns"
recv_overhead = "330 ns"
latency = "4 us"
[shared_memory.eager]
send_overhead = "90 ns"
recv_overhead = "90 ns"
latency = "280 ns"
recv_copy = "5 GB/s"
"#;

/// Its ranks send and receive many messages at once, which tells the CPU from the NIC.
const ALGORITHM: &str = "direct";

fn setup() -> Setup {
    Setup::default().with_algorithm(Spec::new(ALGORITHM))
}

/// What OSU would print on `machine`, with the times at `spoilt` sizes six times too long.
fn osu(machine: &Machine, pattern: Pattern, layout: &Layout, spoilt: &[u64]) -> String {
    let mut text = String::from(match pattern {
        Pattern::PingPong => LATENCY,
        Pattern::Stream => BANDWIDTH,
        _ => ALLGATHER,
    });
    for bytes in (0..23).map(|power| 1 << power) {
        let probe = match pattern {
            Pattern::Collective(collective) => {
                let problem = Problem::builder(collective, layout.clone()).bytes(bytes);
                let (problem, spec) = (problem.build().unwrap(), Spec::new(ALGORITHM));
                Probe::Collective(
                    Registry::builtin()
                        .schedule(&problem, &spec)
                        .unwrap()
                        .into(),
                )
            }
            _ => Probe::Pairwise(pattern, layout.clone(), bytes),
        };
        let slower = if spoilt.contains(&bytes) { 6.0 } else { 1.0 };
        let us = probe.run(machine, Statistic::MeanRank).unwrap() * slower;
        let value = if pattern == Pattern::Stream {
            bytes as f64 / us
        } else {
            us
        };
        writeln!(text, "{bytes:<10}{value:18.2}").unwrap();
    }
    text
}

fn round_trip(spoilt: &[u64]) -> Calibration {
    let (known, registry) = (Machine::from_toml(KNOWN).unwrap(), Registry::builtin());
    let mut calibrator = Calibrator::new(&registry).with_nodes(16);
    let allgather = Pattern::Collective(Collective::Allgather);
    for (pattern, scope, nodes, per_node) in [
        (Pattern::PingPong, Scope::BetweenNodes, 2, 1),
        (Pattern::Stream, Scope::BetweenNodes, 2, 1),
        (allgather, Scope::BetweenNodes, 2, 1),
        (Pattern::PingPong, Scope::InsideNode, 1, 2),
        (Pattern::Stream, Scope::InsideNode, 1, 2),
    ] {
        let text = osu(
            &known,
            pattern,
            &Layout::block(nodes, per_node).unwrap(),
            spoilt,
        );
        calibrator
            .add("osu", &text, &setup().with_scope(scope))
            .unwrap();
    }
    let calibration = calibrator.fit().unwrap();
    let fitted = calibration.machine();
    for key in [
        "link.node.bandwidth",
        "nic.latency",
        "memory.copy",
        "protocol.eager.send_overhead",
        "protocol.eager.recv_overhead",
        "protocol.eager.bandwidth",
        "protocol.rendezvous.from",
        "protocol.rendezvous.latency",
        "shared_memory.eager.send_overhead",
        "shared_memory.eager.latency",
        "shared_memory.eager.recv_copy",
    ] {
        let ratio = fitted.get(key).unwrap_or(0.0) / known.get(key).unwrap();
        assert!(
            (ratio - 1.0).abs() < 0.05,
            "{key}: {ratio}\n{}",
            fitted.to_toml()
        );
    }
    assert_eq!(calibration.undetermined(), ["topology.switch_latency"]);
    calibration
}

#[test]
fn a_known_machine_comes_back_within_five_percent() {
    for table in round_trip(&[]).residuals() {
        assert!(table.median_error < 0.02, "{table:?}");
    }
}

#[test]
fn outliers_are_named_and_change_nothing() {
    let spoilt = [4, 2048, 1 << 20];
    let calibration = round_trip(&spoilt);
    let warned = calibration.warnings().iter();
    assert_eq!(
        warned
            .filter(|it| it.contains("at 3 of its 23 sizes"))
            .count(),
        5
    );
    for table in calibration.residuals() {
        let outliers = table.points.iter().filter(|point| point.outlier);
        assert_eq!(Vec::from_iter(outliers.map(|point| point.bytes)), spoilt);
    }
}

#[test]
fn ping_pong_alone_leaves_the_overhead_open() {
    let (known, registry) = (Machine::from_toml(KNOWN).unwrap(), Registry::builtin());
    let text = osu(
        &known,
        Pattern::PingPong,
        &Layout::block(2, 1).unwrap(),
        &[],
    );
    let mut calibrator = Calibrator::new(&registry).with_setting("memory.copy", "3 GB/s");
    calibrator.add("osu", &text, &Setup::default()).unwrap();
    let calibration = calibrator.fit().unwrap();
    let open = |key: &str| calibration.undetermined().iter().any(|it| it == key);
    assert!(open("protocol.eager.send_overhead") && open("shared_memory.eager.latency"));
    assert!(!open("link.node.bandwidth") && !open("memory.copy"));
    assert_eq!(calibration.machine().get("memory.copy"), Some(3e9));
    assert!(calibration.residuals()[0].median_error < 0.01);
}

fn worst_error(calibration: &Calibration) -> f64 {
    let points = calibration.residuals().iter().flat_map(|it| &it.points);
    let errors = points.map(|it| (it.predicted_us / it.measured_us - 1.0).abs());
    errors.fold(0.0, f64::max)
}

fn lone_us(machine: &Machine, bytes: u64) -> f64 {
    let probe = Probe::Pairwise(Pattern::PingPong, Layout::block(2, 1).unwrap(), bytes);
    probe.run(machine, Statistic::MeanRank).unwrap()
}

#[test]
fn sparse_sizes_are_all_met_and_the_stream_gives_the_rest() {
    let text = format!(
        "{LATENCY}1 1.00\n8 1.00\n256 1.40\n1024 1.70\n4096 3.20\n16384 6.50\n65536 11.50\n\
         {BANDWIDTH}1 3.00\n1024 3000.00\n4096 7400.00\n16384 10800.00\n65536 11800.00\n\
         262144 11900.00\n1048576 11900.00\n4194304 11900.00"
    );
    let calibration = calibrate(&[(&text, &Setup::default())]).unwrap();
    assert_eq!(calibration.warnings(), [""; 0]);
    let machine = calibration.machine();
    assert!((lone_us(machine, 64 << 10) / 11.5 - 1.0).abs() < 0.03);
    assert!((90.0..100.0).contains(&lone_us(machine, 1 << 20)));
}

#[test]
fn any_sparse_curve_that_only_bends_one_way_is_reproduced() {
    use rand::{Rng, SeedableRng};
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(3);
    for _ in 0..12 {
        let (mut text, mut bytes, mut us) = (LATENCY.to_owned(), 1u64, rng.random_range(1.0..3.0));
        let mut per_byte: f64 = 1e-3;
        while bytes <= 4 << 20 {
            writeln!(text, "{bytes} {us:.2}").unwrap();
            let next = bytes << rng.random_range(2..=4);
            per_byte = (per_byte * rng.random_range(0.3..1.0)).max(4e-5);
            (bytes, us) = (next, us + per_byte * (next - bytes) as f64);
        }
        let calibration = calibrate(&[(&text, &Setup::default())]).unwrap();
        assert!(worst_error(&calibration) < 0.1, "{text}{calibration:?}");
    }
}

#[test]
fn a_full_node_shows_its_memory_bandwidth() {
    let between = table(LATENCY, 0..12, |n| 2.0 + n / 1e4);
    let pair = table(LATENCY, 0..12, |n| 0.3 + n / 1e4);
    let inside = Setup::default()
        .with_scope(Scope::InsideNode)
        .with_ranks(64);
    let fit = |us: &dyn Fn(f64) -> f64| {
        let full = table(ALLGATHER, 6..11, us);
        calibrate(&[
            (&between, &Setup::default()),
            (&pair, &inside),
            (&full, &inside),
        ])
        .unwrap()
    };
    let bound = fit(&|n| 64.0 * 64.0 * n / 50e3);
    assert!(worst_error(&bound) < 0.1, "{:?}", bound.warnings());
    let bandwidth = bound.machine().get("memory.bandwidth").unwrap();
    assert!((bandwidth / 50e9 - 1.0).abs() < 0.1, "{bandwidth}");

    let free = fit(&|n| 64.0 * (0.15 + n / 1e4));
    assert_eq!(free.machine().get("memory.bandwidth"), None);
}

#[test]
fn rows_that_take_seconds_are_used() {
    let text = table(ALLGATHER, 0..9, |n| 1.2e6 + 3.0 * n);
    let calibration = calibrate(&[(&text, &Setup::default().with_ranks(64))]).unwrap();
    assert_eq!(calibration.residuals()[0].points.len(), 9);
    // The library changes its algorithm, and the time does not: so it is spent once a call.
    assert_eq!(calibration.warnings(), [""; 0]);
    let call = calibration.machine().get("job.call_overhead").unwrap();
    assert!((call / 1.2 - 1.0).abs() < 0.05, "{call}");
}

/// Fits LogGOPS to the benchmarks as they run on `known`.
fn loggops_from(known: &str, patterns: &[Pattern]) -> ([f64; 5], Vec<String>) {
    let (known, registry) = (Machine::load(known).unwrap(), Registry::builtin());
    let mut calibrator = Calibrator::new(&registry).with_loggops();
    for &pattern in patterns {
        let ranks = if matches!(pattern, Pattern::Collective(_)) {
            8
        } else {
            2
        };
        let text = osu(&known, pattern, &Layout::block(ranks, 1).unwrap(), &[]);
        calibrator
            .add("osu", &text, &setup().with_ranks(ranks))
            .unwrap();
    }
    let calibration = calibrator.fit().unwrap();
    assert_eq!(
        calibration.warnings(),
        [""; 0],
        "{:?}",
        calibration.machine()
    );
    let stored = Machine::from_toml(&calibration.machine().to_toml()).unwrap();
    let times = stored.loggops().unwrap().times().map(|it| it.1);
    (times, calibration.undetermined().to_vec())
}

#[test]
fn loggops_comes_back_as_far_as_the_benchmarks_separate_it() {
    let near = |found: f64, known: f64| (found / known - 1.0).abs() < 0.05;
    let all = [
        Pattern::PingPong,
        Pattern::Stream,
        Pattern::Collective(Collective::Allgather),
    ];

    let ([l, o, _, per_byte, _], open) = loggops_from("loggops", &all[..1]);
    assert!(near(l + 2.0 * o, 5500.0) && near(per_byte, 6.0));
    assert_eq!(open, ["g", "o", "O", "S"]);

    // The CPU is slower than the NIC for each message, and hides its gap.
    let (found, open) = loggops_from("loggops:O=2", &all);
    let [l, o, _, per_byte, cpu_per_byte] = found;
    assert!(near(l, 2500.0) && near(o, 1500.0), "{found:?}");
    assert!(near(per_byte, 6.0) && near(cpu_per_byte, 2.0), "{found:?}");
    assert_eq!(open, ["g", "S"]);

    let (found, _) = loggops_from("loggops:L=900,o=150,g=400,G=0.08", &all[..2]);
    let [l, o, g, per_byte, _] = found;
    assert!(
        near(l + 2.0 * o, 1200.0) && near(g, 400.0) && near(per_byte, 0.08),
        "{found:?}"
    );
}
