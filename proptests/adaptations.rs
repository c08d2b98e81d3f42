//! What sets each algorithm apart, beyond being correct, and what `ran` says about it.

use gatherkit::Collective::{Allgather, Gather};
use gatherkit::schedule::{Op, Round};
use gatherkit::{Collective, Problem, Rank, Registry, Schedule};

use crate::support::{block, like_qsnet, messages, names, on_nodes, plan, prove, rounds};

fn flat(collective: Collective, ranks: usize) -> Problem {
    block(collective, ranks, 1).bytes(8).build().unwrap()
}

fn peers(schedule: &Schedule, rank: u32) -> Vec<u32> {
    let mut peers: Vec<u32> = messages(schedule)
        .into_iter()
        .filter(|sent| sent.0 == rank)
        .map(|sent| sent.1)
        .collect();
    peers.dedup();
    peers
}

#[test]
fn the_registry_has_the_names_that_scripts_rely_on() {
    let gather = "linear linear-sync binomial tree bine irregular-tree hierarchical qsnet auto openmpi mpich";
    let allgather = "ring pipelined-ring recursive-doubling distance-halving bruck neighbor-exchange sparbit \
        direct mesh circulant round-optimal bine pat gather-broadcast hardware-broadcast hierarchical \
        multi-leader locality-bruck qsnet auto openmpi mpich";
    for (collective, wanted) in [(Gather, gather), (Allgather, allgather)] {
        wanted
            .split(' ')
            .for_each(|name| assert!(names(collective).contains(&name), "{name}"));
        for info in Registry::builtin().algorithms(collective) {
            assert!(
                info.params()
                    .iter()
                    .all(|param| !param.help().is_empty() && !param.trials().is_empty()),
                "{}",
                info.name()
            );
        }
    }
}

#[test]
fn partners_are_those_of_the_papers() {
    let cases: [(&str, usize, &[u32]); 12] = [
        ("recursive-doubling", 16, &[1, 2, 4, 8]),
        ("distance-halving", 16, &[8, 4, 2, 1]),
        ("bine", 16, &[1, 15, 3, 11]),
        ("bine:order=swing", 16, &[11, 3, 15, 1]),
        ("bine:order=permute", 16, &[11, 3, 15, 1]),
        ("bine:order=send", 16, &[11, 3, 15, 1]),
        ("bine:order=any-even", 18, &[11, 13, 3, 17, 1]),
        ("bruck", 11, &[10, 9, 7, 3]),
        ("circulant", 11, &[10, 9, 8, 5]),
        ("sparbit", 11, &[8, 4, 2, 1]),
        ("neighbor-exchange", 8, &[1, 7, 1, 7]),
        ("mesh", 12, &[1, 2, 3, 6, 9]),
    ];
    for (spec, ranks, wanted) in cases {
        assert_eq!(
            peers(&plan(&flat(Allgather, ranks), spec), 0),
            wanted,
            "{spec}"
        );
    }
    let parents = |spec| -> Vec<u32> {
        messages(&plan(&flat(Gather, 8), spec))
            .iter()
            .map(|sent| sent.1)
            .collect()
    };
    assert_eq!(parents("binomial"), [0, 0, 2, 0, 4, 4, 6]);
    assert_eq!(parents("tree:radix=3"), [0, 0, 0, 3, 3, 0, 6]);
    assert_eq!(parents("bine"), [0, 3, 0, 3, 4, 7, 0]);
}

/// The figures are those that the authors' own code gave.
#[test]
fn messages_are_those_of_the_authors_code() {
    let sent = |problem: &Problem, spec, rank| -> Vec<(u32, u64)> {
        let all = messages(&plan(problem, spec)).into_iter();
        all.filter(|sent| sent.0 == rank)
            .map(|(_, to, bytes)| (to, bytes / 8))
            .collect()
    };
    let by_flat = |ranks, spec, rank| sent(&flat(Allgather, ranks), spec, rank);
    let distances = by_flat(16, "pat:blocks=1", 0)
        .into_iter()
        .map(|(to, _)| 16 - to);
    assert!(distances.eq([8, 4, 2, 1, 1, 2, 1, 1, 4, 2, 1, 1, 2, 1, 1]));
    assert_eq!(
        by_flat(9, "pat", 0),
        [(1, 1), (5, 1), (7, 2), (8, 2), (8, 2)]
    );
    assert_eq!(
        by_flat(11, "pat:blocks=2,slots=8", 0),
        [(3, 1), (7, 1), (9, 2), (9, 1), (10, 2), (10, 2), (10, 1)]
    );
    assert_eq!(
        by_flat(16, "bine:order=send", 5),
        [(4, 1), (10, 1), (2, 2), (6, 4), (4, 8)]
    );
    assert_eq!(
        by_flat(18, "bine:order=any-even", 0),
        [(11, 1), (13, 2), (3, 3), (17, 7), (1, 4)]
    );
    let nodes = block(Allgather, 4, 4).bytes(8).build().unwrap();
    assert_eq!(
        sent(&nodes, "locality-bruck:share=bruck", 1),
        [(0, 1), (3, 2), (13, 4), (0, 4), (3, 8)]
    );
}

#[test]
fn the_authors_forms_are_correct_on_any_problem() {
    let checker = gatherkit::Checker::new(&Registry::builtin()).with_cases(100);
    for spec in [
        "bine:order=permute",
        "bine:order=send",
        "bine:order=any-even",
        "pat:slots=8",
        "locality-bruck:share=bruck",
    ] {
        let proved = checker.check(Allgather, &spec.parse().unwrap());
        assert!(
            proved.unwrap_or_else(|error| panic!("{error}")) > 80,
            "{spec}"
        );
    }
}

#[test]
fn ran_says_how_many_ranks_were_folded() {
    let cases = [
        (
            Allgather,
            "recursive-doubling",
            3920,
            "1872 of 3920 ranks folded",
        ),
        (
            Allgather,
            "recursive-doubling:radix=4",
            13,
            "1 of 13 ranks folded",
        ),
        (Allgather, "distance-halving", 6, "2 of 6 ranks folded"),
        (
            Allgather,
            "bine",
            7,
            "two-block form, distances double; 3 of 7 ranks folded",
        ),
        (Gather, "bine", 7, "3 of 7 ranks folded"),
        (Allgather, "neighbor-exchange", 7, "1 of 7 ranks folded"),
        (Allgather, "mesh", 13, "grid of 3 × 4; 1 of 13 ranks folded"),
    ];
    for (collective, spec, ranks, note) in cases {
        let ran = plan(&flat(collective, ranks), spec).ran();
        assert!(ran.ends_with(&format!("({note})")), "{ran}");
        assert!(!plan(&flat(collective, 16), spec).ran().contains("folded"));
    }
}

#[test]
fn the_hardware_broadcast_is_emulated_on_nodes_with_a_gap() {
    for (spec, multicasts) in [
        ("hardware-broadcast:from=leaders", 4),
        ("hardware-broadcast:from=root", 1),
        ("qsnet", 1),
    ] {
        for (nodes, emulated) in [([3, 4, 6, 5], false), ([3, 4, 5, 7], true)] {
            let problem = on_nodes(Allgather, nodes)
                .bytes(8)
                .capabilities(like_qsnet())
                .build()
                .unwrap();
            let schedule = plan(&problem, spec);
            let ops = (0..4).flat_map(|rank| rounds(&schedule, rank)).flatten();
            let found = ops.filter(|op| matches!(op, Op::Multicast { .. })).count();
            assert_eq!(found, if emulated { 0 } else { multicasts }, "{spec}");
            assert_eq!(
                schedule.ran().contains("emulated by a tree"),
                emulated,
                "{spec}"
            );
        }
    }
}

#[test]
fn the_irregular_tree_moves_a_large_block_once() {
    for large in 1..64 {
        let counts: Vec<u64> = (0..64)
            .map(|rank| if rank == large { 1 << 20 } else { 8 })
            .collect();
        let problem = block(Gather, 64, 1).counts(counts).build().unwrap();
        let moves = |spec| prove(&problem, spec).bytes() >> 20;
        assert_eq!(moves("irregular-tree"), 1);
        let own = rounds(&plan(&problem, "irregular-tree"), large).concat();
        assert!(!own.iter().any(|op| matches!(op, Op::Copy { .. })));
        assert_eq!(moves("binomial"), u128::from(u32::count_ones(large)));
    }
}

#[test]
fn packing_and_segments_shape_the_messages() {
    let problem = flat(Allgather, 32);
    let sizes = |problem: &Problem, spec| -> Vec<u64> {
        messages(&plan(problem, spec))
            .iter()
            .map(|sent| sent.2)
            .collect()
    };
    assert_eq!(sizes(&problem, "sparbit"), [8; 32 * 31]);
    assert_eq!(
        sizes(&problem, "sparbit:pack=yes"),
        [8, 16, 32, 64, 128].repeat(32)
    );
    assert_eq!(
        sizes(&problem, "bruck:rotate=yes"),
        [8, 16, 32, 64, 128].repeat(32)
    );
    assert_eq!(sizes(&problem, "pat:blocks=4").iter().max(), Some(&32));
    assert_eq!(
        sizes(&problem, "pipelined-ring:segment=5"),
        [5, 3].repeat(32 * 31)
    );
    assert_eq!(
        sizes(&flat(Gather, 32), "tree:segment=20").iter().max(),
        Some(&20)
    );

    let large = block(Allgather, 32, 1).bytes(2048).build().unwrap();
    assert_eq!(sizes(&large, "sparbit:pack=small"), [2048; 32 * 31]);
}

#[test]
fn only_leaders_cross_the_network() {
    for (collective, leaders) in [(Gather, 1), (Allgather, 1), (Allgather, 2)] {
        let problem = on_nodes(collective, (0..20).map(|rank| rank % 5))
            .bytes(8)
            .root(Rank::new(7))
            .build()
            .unwrap();
        let sent = messages(&plan(&problem, &format!("hierarchical:leaders={leaders}")));
        let crossing = sent.iter().filter(|(from, to, _)| from % 5 != to % 5);
        let ranks: std::collections::BTreeSet<u32> =
            crossing.flat_map(|&(from, to, _)| [from, to]).collect();
        assert_eq!(ranks.len(), 5 * leaders);
        assert!(ranks.contains(&7));
    }
}

#[test]
fn overlap_shares_blocks_while_the_leaders_still_exchange() {
    let problem = block(Allgather, 6, 3)
        .bytes(8)
        .capabilities(like_qsnet())
        .build()
        .unwrap();
    let both = |spec: &str| {
        let has = |ops: &[Op], kind: fn(&Op) -> bool| ops.iter().any(kind);
        let leader = rounds(&plan(&problem, spec), 0);
        leader
            .iter()
            .filter(|ops| {
                has(ops, |op| matches!(op, Op::Send { .. }))
                    && has(ops, |op| matches!(op, Op::Multicast { .. }))
            })
            .count()
    };
    assert_eq!(both("hierarchical:inter=ring"), 0);
    assert_eq!(both("hierarchical:inter=ring,overlap=yes"), 5);
    for inter in [
        "ring",
        "direct",
        "mesh",
        "pat",
        "pipelined-ring,inter.segment=5",
    ] {
        let proof = prove(&problem, &format!("hierarchical:overlap=yes,inter={inter}"));
        assert_eq!(
            proof.most_received(),
            18 * 8,
            "{inter} shared a block twice"
        );
    }
}

#[test]
fn overlap_lets_the_root_hear_from_other_nodes_while_its_own_gathers() {
    let problem = block(Gather, 4, 3).bytes(8).build().unwrap();
    let left_in_flight = |spec, rank| {
        let mut round = Round::default();
        plan(&problem, spec).round(Rank::new(rank), 0, &mut round);
        round.gate().recvs()
    };
    assert_eq!(left_in_flight("hierarchical", 0), 0);
    assert_eq!(left_in_flight("hierarchical:overlap=yes", 0), 1);
    assert_eq!(
        left_in_flight("hierarchical:overlap=yes", 3),
        0,
        "a leaf must wait for its node"
    );
}

#[test]
fn any_flat_algorithm_is_any_stage() {
    let regroups = [
        "hierarchical",
        "qsnet",
        "hardware-broadcast",
        "multi-leader",
        "locality-bruck",
        "auto",
        "openmpi",
        "mpich",
        "nccl",
    ];
    let flat_names = |collective| {
        names(collective)
            .into_iter()
            .filter(|name| !regroups.contains(name))
    };
    let nodes = [0, 1, 2, 0, 3, 0, 4, 1, 0, 5, 0, 2, 6];
    for (collective, stage) in [
        (Gather, "intra"),
        (Gather, "inter"),
        (Allgather, "intra"),
        (Allgather, "inter"),
    ] {
        let counts: Vec<u64> = (0..13).map(|rank| rank * 7 % 5).collect();
        let problem = on_nodes(collective, nodes)
            .counts(counts)
            .root(Rank::new(8))
            .build()
            .unwrap();
        let gathers = flat_names(Gather).filter(|_| (collective, stage) != (Allgather, "inter"));
        for name in gathers.chain(flat_names(Allgather)) {
            for overlap in ["no", "yes"] {
                prove(
                    &problem,
                    &format!("hierarchical:{stage}={name},overlap={overlap}"),
                );
            }
        }
    }
}

#[test]
fn a_segment_too_small_for_the_data_is_refused() {
    for (collective, spec) in [
        (Gather, "tree:segment=1"),
        (Allgather, "pipelined-ring:segment=1"),
        (Allgather, "gather-broadcast:segment=1"),
    ] {
        let problem = block(collective, 4, 1).bytes(1 << 50).build().unwrap();
        let refusal = Registry::builtin()
            .schedule(&problem, &spec.parse().unwrap())
            .unwrap_err();
        assert!(refusal.to_string().contains("limit of"), "{refusal}");
    }
}
