//! The bound's cuts and distances, and schedules that are made to meet them.

use gatherkit::{Collective, Layout, Problem, Rank, Registry};
use gatherkit_sim::synthesize::{Synthesis, Synthesizer};
use gatherkit_sim::{ExplainOptions, Machine, Sweep, Time};

/// Links of 1 GB/s and 1 µs, and hosts that cost nothing.
fn free(settings: &[(&str, &str)]) -> Machine {
    let mut machine = Machine::from_toml(
        r#"format = 1
        topology = { kind = "switch", nodes = 1 }
        link.node.bandwidth = "unlimited"
        link.local = { bandwidth = "1 GB/s", latency = "1 us" }
        memory.copy = "unlimited"
        protocol.eager.latency = "0 ns"
        shared_memory.direct.latency = "0 ns""#,
    )
    .unwrap();
    machine.set_all(settings.iter().copied()).unwrap();
    machine
}

fn graph(edges: &str) -> Machine {
    free(&[
        ("topology.kind", "graph"),
        ("topology.edges", &edges.replace(", ", "\n")),
    ])
}

/// Two triangles, and one link between them.
const BARBELL: &str = "0 1, 1 2, 2 0, 3 4, 4 5, 5 3, 2 3 0.1 GB/s";

fn job(collective: Collective, nodes: usize, per_node: usize, bytes: u64) -> Problem {
    let layout = Layout::block(nodes, per_node).unwrap();
    Problem::builder(collective, layout)
        .bytes(bytes)
        .build()
        .unwrap()
}

fn synthesize(machine: &Machine, problem: &Problem) -> Synthesis {
    let sweep = Sweep::new(machine.clone(), Registry::builtin());
    let synthesizer = Synthesizer::new(sweep).with_effort(40_000).with_budget(1);
    synthesizer.synthesize(problem).unwrap()
}

#[track_caller]
fn assert_within(share: f64, made: &Synthesis) {
    let row = made.row();
    let ratio = row.latency_us.unwrap() / row.bound_us.unwrap();
    assert!((1.0..1.0 + share).contains(&ratio), "{row:?}");
}

#[track_caller]
fn assert_bound(machine: &Machine, problem: &Problem, us: f64) {
    let bound = machine.bound(problem).as_us();
    assert!((bound - us).abs() < 1e-3, "{bound} is not {us}");
}

#[test]
fn the_tightest_cut_decides_and_is_named() {
    let (machine, problem) = (graph(BARBELL), job(Collective::Allgather, 6, 1, 10_000));
    assert_bound(&machine, &problem, 301.0);
    let ring = Registry::builtin().schedule(&problem, &"ring".parse().unwrap());
    let why = machine
        .explain(&ring.unwrap(), &ExplainOptions::default())
        .unwrap();
    assert!(why.bound_cut() == ["r2 to r3"] || why.bound_cut() == ["r3 to r2"]);
    assert!(why.bound_reason().starts_with("30,000 bytes must cross"));
}

#[test]
fn a_gather_minds_only_the_cuts_before_its_root() {
    let gather = |root| {
        let problem = Problem::builder(Collective::Gather, Layout::block(6, 1).unwrap());
        let problem = problem.counts([10_000, 10_000, 10_000, 0, 0, 1_000]);
        problem.root(Rank::new(root)).build().unwrap()
    };
    assert_bound(&graph(BARBELL), &gather(5), 301.0);
    assert_bound(&graph(BARBELL), &gather(0), 11.5);
}

#[test]
fn a_link_that_is_down_leaves_the_cut() {
    let torus = [("topology.kind", "torus"), ("topology.dimensions", "3x3")];
    let (mut machine, problem) = (free(&torus), job(Collective::Allgather, 9, 1, 30_000));
    assert_bound(&machine, &problem, 61.0);
    machine.set("slow_links.t1_1:t1_2", "down").unwrap();
    assert_bound(&machine, &problem, 81.0);
}

#[test]
fn the_longest_distance_is_found_away_from_the_first_and_last_rank() {
    let line = graph("1 0, 0 4, 4 2 7 us, 2 3");
    assert_eq!(
        line.bound(&job(Collective::Allgather, 5, 1, 1)),
        Time::from_ns(10_000)
    );
}

#[test]
fn on_the_packet_wire_far_blocks_come_late_to_the_cut() {
    let mut machine = graph("0 1, 1 2 50 us, 2 3 1 TB/s 0 ns, 1 4 1 TB/s 50 us, 2 4 1 TB/s");
    let problem = job(Collective::Gather, 5, 1, 10_000);
    assert_bound(&machine, &problem, 51.0);
    machine.set("simulation.model", "packet").unwrap();
    assert_bound(&machine, &problem, 81.0);
}

#[test]
fn schedules_come_near_the_bound_on_direct_links() {
    let torus = [
        ("topology.kind", "torus"),
        ("topology.dimensions", "4x3"),
        ("slow_links.t1_1:t1_2", "down"),
    ];
    let ladder =
        graph("0 1, 1 2 3 GB/s, 2 3, 4 5 0.5 GB/s, 5 6, 6 7, 0 4, 1 5 0.2 GB/s, 2 6, 3 7 2 GB/s");
    for (machine, nodes) in [(graph(BARBELL), 6), (free(&torus), 12), (ladder, 8)] {
        for &collective in Collective::ALL {
            assert_within(
                0.05,
                &synthesize(&machine, &job(collective, nodes, 1, 1 << 20)),
            );
        }
    }
}

#[test]
fn tiny_blocks_take_the_quickest_ways_whole() {
    let machine = graph("0 1, 1 2, 2 3, 3 0 9 us, 0 2 5 us");
    let made = synthesize(&machine, &job(Collective::Allgather, 4, 1, 2));
    assert_within(0.01, &made);
    assert_eq!(made.table().pieces(), 1);
}

#[test]
fn a_block_that_dwarfs_the_rest_is_split() {
    let torus = free(&[("topology.kind", "torus"), ("topology.dimensions", "3x3")]);
    let problem = Problem::builder(Collective::Allgather, Layout::block(9, 1).unwrap());
    let counts = [0, 5, 0, 0, 8 << 20, 0, 100, 0, 0];
    assert_within(
        0.5,
        &synthesize(&torus, &problem.counts(counts).build().unwrap()),
    );
}

#[test]
fn gpus_take_each_piece_into_their_node_once_in_few_sends() {
    let machine = free(&[
        ("topology.nodes", "3"),
        ("link.node.bandwidth", "1 GB/s"),
        ("node.gpu.count", "4"),
        ("node.gpu.bandwidth", "12 GB/s"),
        ("nic.count", "4"),
        ("nic.level", "gpu"),
    ]);
    let problem = job(Collective::Allgather, 3, 4, 1_000_000);
    assert_bound(&machine, &problem, 2_000.0);
    let made = synthesize(&machine, &problem);
    assert_within(0.05, &made);
    assert!(made.record().count("depth").unwrap() <= 6);
}

#[test]
fn boxes_in_an_edge_list_are_found() {
    let links = (0..12).map(|gpu| format!("n{gpu} box{} 12 GB/s, n{gpu} net", gpu / 4));
    let machine = graph(&Vec::from_iter(links).join(", "));
    assert_within(
        0.05,
        &synthesize(&machine, &job(Collective::Allgather, 12, 1, 1 << 24)),
    );
}

#[test]
fn direct_links_inside_a_node_are_cut_too() {
    let machine = free(&[
        ("node.gpu.count", "4"),
        ("node.gpu.join", "direct"),
        ("node.gpu.bandwidth", "1 GB/s"),
        ("node.gpu.links", "0-1x8,2-3x8,1-2"),
    ]);
    let problem = job(Collective::Allgather, 1, 4, 1_000_000);
    assert_bound(&machine, &problem, 2_000.0);
    assert_within(0.05, &synthesize(&machine, &problem));
}

#[test]
fn a_seed_gives_one_table() {
    let (machine, problem) = (graph(BARBELL), job(Collective::Allgather, 6, 1, 1 << 20));
    let [first, second] = [(); 2].map(|()| synthesize(&machine, &problem).table().to_json());
    assert_eq!(first, second);
}
