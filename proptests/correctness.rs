//! Every algorithm is proved on random problems, with random parameters and stages.

use gatherkit::algorithm::{Algorithm, Args, Group, Info, Part, Stage};
use gatherkit::{
    Capabilities, CheckError, Checker, Collective, Layout, NetworkMulticast, Node, Problem, Rank,
    Registry, ScheduleError, Spec,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::{block, names, prove};

fn problems(collective: Collective) -> impl Strategy<Value = Problem> {
    let count = prop_oneof![Just(0u64), 1..12u64];
    // A node, a count, and the order and gap of the block in the output.
    let ranks = prop::collection::vec((0..6u32, count, any::<u8>(), 0..3u64), 1..28);
    let reach = select(
        &[
            NetworkMulticast::None,
            NetworkMulticast::Contiguous,
            NetworkMulticast::Any,
        ][..],
    );
    (ranks, any::<Index>(), any::<[bool; 5]>(), reach).prop_map(
        move |(ranks, root, flags, reach)| {
            let [in_place, equal, adjacent, displaced, shared] = flags;
            let mut nodes: Vec<u32> = ranks.iter().map(|rank| rank.0).collect();
            if adjacent {
                nodes.sort_unstable();
            }
            let counts: Vec<u64> = ranks
                .iter()
                .map(|rank| if equal { ranks[0].1 } else { rank.1 })
                .collect();
            // Up to three levels, from the bits of that order.
            let mut layout = Layout::from_nodes(nodes.into_iter().map(Node::new)).unwrap();
            for level in 0..ranks[0].2 / 8 % 4 {
                let labels = ranks.iter().map(|rank| u32::from(rank.2 >> level & 1));
                layout = layout.with_level(labels).unwrap();
            }
            let mut builder = Problem::builder(collective, layout);
            if displaced {
                let mut order: Vec<usize> = (0..ranks.len()).collect();
                order.sort_by_key(|&rank| ranks[rank].2);
                let (mut displacements, mut end) = (vec![0; ranks.len()], 0);
                for rank in order {
                    displacements[rank] = end + ranks[rank].3;
                    end = displacements[rank] + counts[rank];
                }
                builder = builder.displacements(displacements);
            }
            let offered = Capabilities::default()
                .with_node_multicast(shared)
                .with_network_multicast(reach)
                .with_rails(ranks[0].2 as u32 % 5);
            let root = Rank::new(root.index(ranks.len()) as u32);
            builder
                .counts(counts)
                .root(root)
                .in_place(in_place)
                .capabilities(offered)
                .build()
                .unwrap()
        },
    )
}

/// Any algorithm, with small values that no trial has, and any algorithm as each stage.
fn spec(collective: Collective, depth: usize, picks: &mut impl Iterator<Item = Index>) -> Spec {
    let registry = Registry::builtin();
    let mut infos: Vec<&Info> = registry.algorithms(collective).collect();
    let composed = |info: &Info| {
        info.params()
            .iter()
            .any(|param| param.stage_collective().is_some())
    };
    if depth == 0 && picks.next().unwrap().index(2) == 0 {
        infos.retain(|info| composed(info));
    }
    let info = *picks.next().unwrap().get(&infos);
    info.params()
        .iter()
        .fold(Spec::new(info.name()), |spec, param| {
            let pick = picks.next().unwrap();
            match param.stage_collective() {
                Some(_) if depth > 1 => spec,
                Some(stage) => {
                    let stage = if pick.index(5) == 0 {
                        Collective::Allgather
                    } else {
                        stage
                    };
                    let inner = self::spec(stage, depth + 1, picks);
                    let with_inner = spec.clone().with_stage(param.name(), &inner);
                    // A name that both collectives have means the gather in a gather's place.
                    if registry.check(collective, &with_inner).is_ok() {
                        with_inner
                    } else {
                        spec
                    }
                }
                None => {
                    let values = ["0", "1", "2", "3", "5", "7", "1000"]
                        .iter()
                        .chain(param.trials());
                    let specs = values.map(|value| spec.clone().with(param.name(), value));
                    let accepted: Vec<Spec> = specs
                        .filter(|spec| registry.check(collective, spec).is_ok())
                        .collect();
                    pick.get(&accepted).clone()
                }
            }
        })
}

fn cases() -> impl Strategy<Value = (Problem, Spec)> {
    select(Collective::ALL).prop_flat_map(|collective| {
        let specs = prop::collection::vec(any::<Index>(), 40)
            .prop_map(move |picks| spec(collective, 0, &mut picks.into_iter().cycle()));
        (problems(collective), specs)
    })
}

/// `hierarchical` inside itself, one to four times, with any stage at each level.
fn nested() -> impl Strategy<Value = (Problem, Spec)> {
    let level = (
        select(&["linear", "binomial", "tree", "ring"][..]),
        1..3,
        any::<bool>(),
    );
    let levels = prop::collection::vec(level, 2..6);
    (select(Collective::ALL), levels).prop_flat_map(|(collective, levels)| {
        let spec = levels.iter().fold(Spec::new("binomial"), |intra, level| {
            let outer = Spec::new("hierarchical").with_stage("intra", &intra);
            let outer = outer.with("inter", level.0).with("leaders", level.1);
            outer.with("overlap", level.2)
        });
        (problems(collective), Just(spec.with("inter", "bruck")))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_hierarchy_of_any_depth_is_correct_on_any_levels((problem, spec) in nested()) {
        prove(&problem, &spec.to_string());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(3000, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_composition_is_correct((problem, spec) in cases()) {
        match Registry::builtin().schedule(&problem, &spec) {
            Ok(schedule) => {
                let proof = gatherkit::verify(&schedule);
                prop_assert!(proof.is_ok(), "{}: {}", schedule.ran(), proof.unwrap_err());
            }
            // Only an algorithm that itself regroups ranks by node may refuse to be a stage.
            Err(error) => {
                let regroups = ["hierarchical", "qsnet", "hardware-broadcast", "multi-leader", "locality-bruck"];
                prop_assert!(error.to_string().contains("cannot regroup"), "{spec}: {error}");
                prop_assert!(spec.params().any(|(_, value)| regroups.contains(&value)), "{spec}");
            }
        }
    }
}

#[test]
fn every_algorithm_passes_the_checker() {
    let checker = Checker::new(&Registry::builtin()).with_cases(120);
    for &collective in Collective::ALL {
        for name in names(collective) {
            let proved = checker
                .check(collective, &Spec::new(name))
                .unwrap_or_else(|error| panic!("{error}"));
            assert!(
                proved >= 90,
                "{collective} {name} applied to only {proved} cases"
            );
        }
    }
}

#[test]
fn round_optimal_delivers_each_piece_once_for_any_count() {
    for p in (1..=70).chain([97, 129, 255]) {
        for pieces in [1, 2, 6, 9] {
            let counts: Vec<u64> = (0..p).map(|rank| if rank == 0 { 90 } else { 0 }).collect();
            let problem = block(Collective::Allgather, p, 1)
                .counts(counts)
                .build()
                .unwrap();
            let proof = prove(&problem, &format!("round-optimal:pieces={pieces},pack=no"));
            assert_eq!(proof.messages(), pieces * (p as u64 - 1));
            assert!(proof.rounds() < pieces as usize + p.next_power_of_two().ilog2() as usize);
        }
    }
}

/// A linear gather that is right only if the root is member 0.
struct ForgetsTheRoot;

impl Algorithm for ForgetsTheRoot {
    fn info(&self) -> Info {
        Info::new(Collective::Gather, "forgetful", "")
    }

    fn plan(&self, group: &Group, _: &Args) -> Result<Stage, ScheduleError> {
        let p = group.size();
        Ok(Stage::new(
            group,
            |_| 1,
            move |me, _, step| match me {
                0 => (1..p).for_each(|from| step.recv(from, Part::block(from))),
                _ => step.send(0, Part::block(me)),
            },
        ))
    }
}

struct NeverApplies;

impl Algorithm for NeverApplies {
    fn info(&self) -> Info {
        Info::new(Collective::Allgather, "never", "")
    }

    fn plan(&self, _: &Group, _: &Args) -> Result<Stage, ScheduleError> {
        Err(ScheduleError::not_applicable("it needs a torus"))
    }
}

#[test]
fn the_checker_reports_a_small_failing_case() {
    let checker = Checker::new(&Registry::builtin().with(ForgetsTheRoot));
    let failure = checker
        .check(Collective::Gather, &Spec::new("forgetful"))
        .unwrap_err();
    assert!(failure.to_string().contains("; root 1"), "{failure}");
    let CheckError::Wrong { problem, .. } = failure else {
        panic!("{failure}")
    };
    assert_eq!((problem.ranks(), problem.root()), (2, Rank::new(1)));
}

#[test]
fn the_checker_does_not_pass_what_it_could_not_plan() {
    let checker = Checker::new(&Registry::builtin().with(NeverApplies));
    for (spec, cause) in [
        ("never", "needs a torus"),
        ("rinng", "did you mean `ring`"),
        ("bruck:radix=1", "cannot be `1`"),
    ] {
        let failure = checker
            .check(Collective::Allgather, &spec.parse().unwrap())
            .unwrap_err();
        assert!(failure.to_string().contains(cause), "{failure}");
    }
}
