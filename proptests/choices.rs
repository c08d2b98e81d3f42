//! How near `auto`, and the defaults of `hardware-broadcast`, come to the best on the presets.

use gatherkit::Collective::{Allgather, Gather};
use gatherkit::{Collective, Layout, Problem, Registry, Spec};
use gatherkit_sim::Machine;
use gatherkit_sim::tune::Tuner;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{plan, rounds};

struct Job {
    machine: Machine,
    problem: Problem,
}

impl Job {
    fn new(machine: &Machine, collective: Collective, layout: Layout, bytes: u64) -> Self {
        let (offered, layout) = (machine.capabilities(&layout), machine.arrange(layout));
        let problem = Problem::builder(collective, layout).bytes(bytes);
        Self {
            machine: machine.clone(),
            problem: problem.capabilities(offered).build().unwrap(),
        }
    }

    fn on_qsnet2(collective: Collective, nodes: usize, each: usize, bytes: u64) -> Self {
        let machine = Machine::load("qsnet2").unwrap();
        Self::new(
            &machine,
            collective,
            Layout::block(nodes, each).unwrap(),
            bytes,
        )
    }

    fn time(&self, spec: &str) -> f64 {
        let outcome = self.machine.simulate(&plan(&self.problem, spec));
        outcome.unwrap().latency().as_us()
    }

    /// How many times as long `auto` takes as the fastest algorithm with its defaults.
    fn auto_over_best(&self) -> f64 {
        let registry = Registry::builtin();
        let all = registry.algorithms(self.problem.collective());
        self.time("auto")
            / all
                .map(|info| self.time(info.name()))
                .fold(f64::MAX, f64::min)
    }
}

/// A job with so many ranks on each node and at most `most` in all, and the flags that repeat it.
fn awkward(rng: &mut ChaCha8Rng, each: usize, most: usize) -> (Job, String) {
    let name = *Machine::presets().choose(rng).unwrap();
    let collective = *[Gather, Allgather, Allgather].choose(rng).unwrap();
    let most = (most / each).max(2);
    let top = (most >> rng.random_range(0..3)).max(2);
    let nodes = match rng.random_range(top / 2..=top).max(2) {
        nodes if rng.random_bool(0.3) => 1 << nodes.ilog2(),
        nodes => nodes,
    };
    let allocation = match rng.random_range(0..4) {
        0 => "contiguous".to_owned(),
        1 => "spread".to_owned(),
        2 => format!("random:{}", rng.random::<u8>()),
        _ => format!("0-{},{}-{nodes}", nodes / 2 - 1, nodes / 2 + 1),
    };
    let mut settings = vec![("job.allocation", allocation)];
    if rng.random_bool(0.3) {
        let dimensions = rng.random_range(2..=3);
        let side = (2..)
            .find(|side: &usize| side.pow(dimensions) > nodes)
            .unwrap();
        let routing = ["adaptive", "static"].choose(rng).unwrap();
        settings.extend([
            ("topology.kind", "torus".to_owned()),
            (
                "topology.dimensions",
                format!("{:?}", vec![side; dimensions as usize]),
            ),
            ("topology.routing", routing.to_string()),
        ]);
    }
    let mut machine = Machine::load(name).unwrap();
    machine.set_all(settings.clone()).unwrap();
    let (placement, layout) = match rng.random_bool(0.35) {
        true => ("round-robin", Layout::round_robin(nodes, each)),
        false => ("block", Layout::block(nodes, each)),
    };
    let bytes = rng.random_range(2..=3_u64) << rng.random_range(2..20);
    let settings = settings
        .iter()
        .map(|(key, value)| format!(" --set '{key}={value}'"));
    let flags = format!(
        "--machine {name} --collective {collective} --nodes {nodes} --ranks-per-node {each} \
         --placement {placement} --sizes {bytes}{}",
        String::from_iter(settings)
    );
    (
        Job::new(&machine, collective, layout.unwrap(), bytes),
        flags,
    )
}

/// The mean of `auto` over the best default, and each job's, the worst first.
fn sample(seed: u64, each: impl Iterator<Item = usize>, most: usize) -> (f64, Vec<(f64, String)>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let jobs = each.map(|each| awkward(&mut rng, each, most));
    let mut ratios = Vec::from_iter(jobs.map(|(job, flags)| (job.auto_over_best(), flags)));
    ratios.sort_by(|a, b| b.0.total_cmp(&a.0));
    let sum: f64 = ratios.iter().map(|(ratio, _)| ratio).sum();
    (sum / ratios.len() as f64, ratios)
}

#[test]
fn auto_is_near_the_best_default_on_awkward_jobs() {
    let few = [1, 1, 2, 3, 4, 8, 16].into_iter().cycle().take(70);
    let (mean, ratios) = sample(1, few.chain([32, 32, 64, 64, 128, 128]), 64);
    assert!(mean <= 1.1, "{mean} on average");
    assert!(ratios[0].0 <= 1.3, "{:#?}", &ratios[..3]);
}

#[test]
#[ignore = "it takes minutes"]
fn auto_is_near_the_best_default_on_a_wide_sample() {
    let each = [1, 1, 2, 3, 4, 6, 8, 16, 32, 64, 128].into_iter().cycle();
    let (mean, ratios) = sample(2, each.take(550), 384);
    let over = |limit: f64| ratios.iter().filter(|(ratio, _)| *ratio > limit).count();
    println!(
        "mean {mean:.3}; {} over 1.1 and {} over 1.3",
        over(1.1),
        over(1.3)
    );
    for (ratio, flags) in &ratios[..10] {
        println!("{ratio:.2} {flags}");
    }
    assert!(mean <= 1.1 && over(1.3) == 0);
}

#[test]
fn a_hole_in_the_allocation_does_not_mislead_auto() {
    let mut machine = Machine::load("qsnet2").unwrap();
    machine.set("job.allocation", "0-31,33-64").unwrap();
    for &collective in Collective::ALL {
        let job = Job::new(
            &machine,
            collective,
            Layout::block(64, 4).unwrap(),
            64 << 10,
        );
        let ratio = job.auto_over_best();
        assert!(ratio <= 1.1, "{collective}: {ratio}");
    }
}

#[test]
fn auto_uses_every_rail_for_large_blocks() {
    let machine = Machine::load("dgx-h100").unwrap();
    let job = Job::new(&machine, Allgather, Layout::block(32, 8).unwrap(), 32 << 20);
    let ratio = job.time("auto") / machine.bound(&job.problem).as_us();
    assert!(ratio <= 1.15, "{ratio}");
}

#[test]
fn auto_knows_which_sizes_take_one_rail_and_which_messages_overlap() {
    for (name, nodes, each, bytes) in [
        ("leonardo", 16, 4, 16 << 10),
        ("dgx-h100", 2, 32, 1 << 20),
        ("dgx-h100", 2, 128, 32 << 10),
    ] {
        let (machine, layout) = (Machine::load(name).unwrap(), Layout::block(nodes, each));
        let ratio = Job::new(&machine, Allgather, layout.unwrap(), bytes).auto_over_best();
        assert!(ratio <= 1.1, "{name}: {ratio}");
    }
}

#[test]
fn auto_spares_large_nodes_a_delivery_for_each_pair_of_ranks() {
    for name in ["qsnet2", "leonardo", "lumi"] {
        let (machine, layout) = (Machine::load(name).unwrap(), Layout::block(600, 128));
        let schedule = plan(
            &Job::new(&machine, Allgather, layout.unwrap(), 8).problem,
            "auto",
        );
        let (rounds, ran) = (rounds(&schedule, 5), schedule.ran());
        // A simulation's memory goes by the receives in flight, and its time by all of them.
        assert!(rounds.iter().all(|ops| ops.len() <= 64), "{name}: {ran}");
        assert!(name != "qsnet2" || rounds.concat().len() <= 160, "{ran}");
    }
}

#[test]
fn loggops_and_uneven_jobs_keep_the_rules_of_thumb() {
    let layout = Layout::block(16, 4).unwrap();
    let loggops = Machine::load("loggops").unwrap();
    assert_eq!(loggops.capabilities(&layout), Default::default());

    let offered = Machine::load("lumi").unwrap().capabilities(&layout);
    let counts = Vec::from_iter((0..64).map(|rank| if rank == 5 { 1 << 20 } else { 8 }));
    let problem = Problem::builder(Allgather, layout).counts(counts);
    let problem = problem.capabilities(offered).build().unwrap();
    assert_eq!(plan(&problem, "auto").spec().name(), "round-optimal");
}

#[test]
fn the_defaults_of_the_hardware_broadcast_are_near_its_best() {
    for (nodes, each) in [(8, 4), (48, 4), (48, 1)] {
        for bytes in [8, 64, 1 << 10, 64 << 10] {
            let job = Job::on_qsnet2(Allgather, nodes, each, bytes);
            let mut best = job.time("hardware-broadcast:from=root");
            for (window, overlap) in [(1, "yes"), (4, "yes"), (64, "yes"), (64, "no")] {
                let spec =
                    format!("hardware-broadcast:from=leaders,window={window},overlap={overlap}");
                best = best.min(job.time(&spec));
            }
            let ratio = job.time("hardware-broadcast") / best;
            assert!(ratio <= 1.6, "{nodes} × {each}, {bytes} B: {ratio}");
        }
    }
}

/// Time is left to benchmarks, so this counts messages, of which a CPU simulates some millions a
/// second.
#[test]
fn the_default_machine_needs_few_messages_for_auto_and_for_tuning() {
    let mut tuning = 0;
    for bytes in [8, 1 << 10, 64 << 10] {
        let problem = Job::on_qsnet2(Allgather, 980, 4, bytes).problem;
        let messages = |name| {
            let schedule = Registry::builtin().schedule(&problem, &Spec::new(name));
            schedule.unwrap().estimated_messages()
        };
        assert!(messages("auto") < 4_000_000, "{bytes} B");
        tuning += Tuner::DEFAULT_BUDGET
            + ["auto", "openmpi", "mpich"]
                .map(messages)
                .iter()
                .sum::<u64>();
    }
    assert!(tuning <= 200_000_000, "{tuning}");
}
