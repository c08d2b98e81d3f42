//! What holds for every algorithm on every machine.

use gatherkit::{
    Collective, Layout, NetworkMulticast, Node, Problem, Rank, Registry, Schedule, ScheduleError,
};
use gatherkit_sim::synthesize::Synthesizer;
use gatherkit_sim::{ExplainOptions, Machine, Noise, SimError, Sweep, Time};
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;

use super::{plan, round};

/// Each has at least 12 nodes.
const TOPOLOGIES: &[&str] = &[
    "topology.kind=switch topology.nodes=12",
    "topology.stages=4",
    "topology.radix=[2,3,2] topology.taper=[2,1.5] topology.routing=static",
    "topology.radix=3 topology.routing=spray topology.efficiency=0.5",
    "topology.kind=dragonfly topology.groups=4 topology.switches_per_group=2 \
     topology.nodes_per_group=3",
    "topology.kind=dragonfly topology.groups=3 topology.switches_per_group=2 \
     topology.nodes_per_group=5 topology.routing=spray",
    "topology.kind=dragonfly+ topology.groups=3 topology.switches_per_group=2 \
     topology.spines_per_group=2 topology.nodes_per_group=4 topology.routing=static",
    "topology.kind=torus topology.dimensions=3x2x2",
    "topology.kind=torus topology.dimensions=4x3 slow_links.t0_0:t1_0=down slow_links.t1_1:t1_2=7",
    "topology.stages=4 slow_links.s1_0:s2_0=down slow_links.s1_1:s2_1=1.5",
    "topology.kind=torus topology.dimensions=4x3 link.node.bandwidth=unlimited \
     bus.bandwidth=unlimited link.local.bandwidth=20MB/s link.local.latency=30us",
    "topology.stages=4 node.gpu.count=4 node.gpu.latency=2us node.gpu.bandwidth=10MB/s \
     node.gpu.join=direct node.gpu.links=0-1x2,1-2,2-3 nic.count=4 nic.level=gpu",
    "topology.stages=4 topology.multicast=none node.socket.count=2 node.socket.latency=3us \
     node.socket.bandwidth=20MB/s node.gpu.count=4 node.gpu.bandwidth=30MB/s nic.count=4 nic.level=gpu",
    "loggops:S=5000",
    "loggops:o=100,g=700,G=0.5,O=1,S=500",
];

const VARIATIONS: &[&str] = &[
    "bus.duplex=true",
    "bus.bandwidth=unlimited",
    "nic.count=3 protocol.large.rails=2",
    "nic.gap=2us",
    "protocol.eager.mode=acknowledged shared_memory.buffered.mode=acknowledged",
    "protocol.eager.recv_copy=true protocol.large.send_copy=2GB/s",
    "protocol.large.rank_bandwidth=300MB/s protocol.eager.latency=1us",
    "protocol.eager.send_overhead=0 protocol.eager.recv_overhead=0",
    "simulation.chunk=3000",
    "simulation.model=packet",
    "simulation.model=packet packet.virtual_channels=1",
    "packet.payload=700 packet.header=40 packet.buffer=740",
    "topology.multicast=any",
    "job.allocation=random:3",
    "link.global.latency=3us link.local.bandwidth=300MB/s",
    "memory.first_touch_bandwidth=1GB/s",
    "memory.copy=50GB/s memory.bandwidth=unlimited",
    "slow_nodes.1=2.5 slow_links.n2=3",
];

prop_compose! {
    fn runs()(
        topology in select(TOPOLOGIES),
        variations in subsequence(VARIATIONS, 0..8),
        collective in select(Collective::ALL),
        algorithm in any::<Index>(),
        ranks in prop::collection::vec((0..12u32, 0..4u64), 1..20),
        (spread, scale) in (1..=12u32, select(&[1, 300, 4_000, 30_000][..])),
        (root, in_place, uniform) in any::<(Index, bool, bool)>(),
    ) -> (Machine, Result<Schedule, ScheduleError>) {
        let machine = match topology.starts_with("loggops") {
            true => Machine::load(topology).unwrap(),
            false => round(&format!("{topology} {}", variations.join(" "))),
        };
        let layout = Layout::from_nodes(ranks.iter().map(|r| Node::new(r.0 % spread))).unwrap();
        let counts = ranks.iter().map(|r| if uniform { scale } else { scale * r.1 });
        let problem = Problem::builder(collective, layout.clone())
            .counts(counts.collect::<Vec<_>>())
            .root(Rank::new(root.index(ranks.len()) as u32))
            .in_place(in_place)
            .capabilities(machine.capabilities(&layout));
        let registry = Registry::builtin();
        let names: Vec<&str> = registry.algorithms(collective).map(|info| info.name()).collect();
        let spec = algorithm.get(&names).parse().unwrap();
        (machine, registry.schedule(&problem.build().unwrap(), &spec))
    }
}

/// An algorithm may decline a problem, though proptest fails if that becomes common. Any other
/// failure to plan fails the test.
fn planned(schedule: Result<Schedule, ScheduleError>) -> Result<Schedule, TestCaseError> {
    match schedule {
        Err(ScheduleError::NotApplicable { .. }) => Err(TestCaseError::reject("it does not apply")),
        other => Ok(other?),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        max_global_rejects: 100,
        rng_seed: RngSeed::Fixed(2),
        ..Default::default()
    })]

    #[test]
    fn runs_repeat_and_never_beat_the_bound((machine, schedule) in runs()) {
        let schedule = planned(schedule)?;
        let outcome = machine.simulate(&schedule)?;
        prop_assert!(outcome.latency() >= machine.bound(schedule.problem()));
        let reloaded = Machine::from_toml(&machine.to_toml())?;
        prop_assert_eq!(reloaded.simulate(&schedule)?, outcome);
    }

    #[test]
    fn explanations_add_up((machine, schedule) in runs(), seed: u64) {
        let schedule = planned(schedule)?;
        let noise: Noise = ["none", "period=9us,duration=1us+late=2us"][seed as usize % 2].parse()?;
        let outcome = machine.simulate_with_noise(&schedule, &noise, seed)?;
        let why = machine.explain(&schedule, &ExplainOptions::default().with_noise(noise, seed))?;
        prop_assert_eq!(why.outcome(), &outcome);
        let total: Time = why.critical_path().iter().map(|part| part.1).sum();
        prop_assert_eq!(total, outcome.latency());

        let mut reached = Time::ZERO;
        for segment in why.critical_segments() {
            prop_assert_eq!(std::mem::replace(&mut reached, segment.end), segment.start);
        }
        prop_assert_eq!(reached, outcome.latency());
        for pair in why.timeline().windows(2).filter(|pair| pair[0].rank == pair[1].rank) {
            prop_assert!(pair[0].end <= pair[1].start);
        }
        prop_assert!(why.resources().iter().all(|resource| resource.busy <= outcome.latency()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(3),
        ..Default::default()
    })]

    #[test]
    fn synthesis_is_right_and_never_beats_the_bound((machine, schedule) in runs()) {
        prop_assume!(machine.max_nodes().is_some());
        let problem = planned(schedule)?.problem().clone();
        let sweep = Sweep::new(machine.clone(), Registry::builtin());
        let synthesizer = Synthesizer::new(sweep).with_effort(1_500).with_budget(1);
        let schedule = synthesizer.synthesize(&problem)?.table().schedule(&problem)?;
        gatherkit::verify(&schedule)?;
        prop_assert!(machine.simulate(&schedule)?.latency() >= machine.bound(&problem));
    }
}

#[test]
fn a_slower_bus_is_slower_for_every_algorithm() {
    let (fast, slow) = (round(""), round("bus.bandwidth=100MB/s"));
    for &collective in Collective::ALL {
        for info in Registry::builtin().algorithms(collective) {
            let schedule = plan(&fast, &format!("{collective} {}", info.name()), 8, 2, 4_000);
            let [fast, slow] = [&fast, &slow].map(|m| m.simulate(&schedule).unwrap().latency());
            assert!(slow > fast, "{}", info.name());
        }
    }
}

#[test]
fn the_bound_is_met_where_one_resource_decides() {
    // The first byte after 950 ns, then 7 blocks over the bus at 2 ns a byte, then a receive.
    let machine = round("");
    let schedule = plan(&machine, "gather linear:window=0", 8, 1, 1_000);
    let expected = Time::from_ns(950 + 14_000 + 400);
    assert_eq!(machine.bound(schedule.problem()), expected);
    assert_eq!(machine.simulate(&schedule).unwrap().latency(), expected);
}

#[test]
fn fresh_scratch_is_paged_in_once() {
    let latency = |changes| {
        let schedule = plan(&round(""), "gather binomial", 4, 1, 1_000);
        let scratch = schedule.scratch_len(Rank::new(2));
        (
            round(changes).simulate(&schedule).unwrap().latency(),
            scratch,
        )
    };
    let (plain, scratch) = latency("");
    let (paged, _) = latency("memory.first_touch_bandwidth=10MB/s");
    assert!(paged > Time::from_ns(100 * scratch) && paged <= plain + Time::from_ns(100 * scratch));
    let reused = "memory.first_touch_bandwidth=10MB/s memory.first_touch_from=1MiB";
    assert_eq!(latency(reused).0, plain);
}

#[test]
fn noise_depends_on_the_seed_and_only_delays_a_ring() {
    let machine = round("");
    let schedule = plan(&machine, "allgather ring", 8, 1, 8);
    let noise = "period=5us,duration=1us".parse().unwrap();
    let run = |seed| {
        machine
            .simulate_with_noise(&schedule, &noise, seed)
            .unwrap()
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
    assert!(run(1).latency() > machine.simulate(&schedule).unwrap().latency());
}

#[test]
fn a_scattered_job_loses_contiguous_multicast() {
    let layout = Layout::block(3, 2).unwrap();
    let reach = |changes| round(changes).capabilities(&layout).network_multicast();
    assert_eq!(reach("job.allocation=4-7"), NetworkMulticast::Contiguous);
    assert_eq!(reach("job.allocation=1,2,4"), NetworkMulticast::None);
    assert_eq!(reach("job.allocation=spread"), NetworkMulticast::None);
}

#[test]
fn a_job_must_fit() {
    let schedule = plan(&round(""), "allgather ring", 9, 1, 8);
    let error = round("").simulate(&schedule).unwrap_err();
    assert!(matches!(
        error,
        SimError::TooManyNodes {
            needed: 9,
            available: 8,
            ..
        }
    ));
    assert!(error.is_usage() && error.to_string().contains("topology.stages"));
    let allocated = round("job.allocation=0-2").check(&Layout::block(4, 1).unwrap());
    assert!(
        allocated
            .unwrap_err()
            .to_string()
            .contains("job.allocation")
    );
}

#[test]
fn qsnet2_meets_the_papers_gather() {
    let machine = Machine::load("qsnet2").unwrap();
    let schedule = plan(&machine, "gather qsnet", 980, 4, 8);
    let us = machine.simulate(&schedule).unwrap().latency().as_us();
    assert!((us / 88.0 - 1.0).abs() < 0.1, "{us}");
    assert!(!machine.to_toml().contains("# fitted"));
}
