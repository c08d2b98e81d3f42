//! A layout's levels, and the hierarchies that follow them.

use gatherkit::Collective::{Allgather, Gather};
use gatherkit::{Layout, Problem, Rank};

use crate::support::{messages, plan, prove};

const TWO_LEVELS: &str = "hierarchical:intra=hierarchical,intra.intra=hierarchical";

fn parts(layout: &Layout, level: usize) -> Vec<usize> {
    let ranks = (0..layout.ranks() as u32).map(Rank::new);
    ranks.map(|rank| layout.part_of(level, rank)).collect()
}

#[test]
fn even_levels_nest_and_survive_a_subset() {
    let layout = Layout::round_robin(2, 3).unwrap();
    let layout = layout.with_even_levels(&[2, 8]).unwrap();
    assert_eq!(parts(&layout, 0), [0, 2, 0, 2, 1, 3]);
    assert_eq!(parts(&layout, 1), [0, 3, 1, 4, 2, 5]);
    let subset = layout.subset([5, 2, 0].map(Rank::new)).unwrap();
    assert_eq!([0, 1].map(|it| parts(&subset, it)), [[1, 0, 0], [2, 1, 0]]);

    let refusal = |counts| layout.clone().with_even_levels(counts).unwrap_err();
    assert!(refusal(&[2, 3]).to_string().contains("3 parts a node"));
    assert!(refusal(&[0]).to_string().contains("positive multiple"));
    let short = layout.with_level([0, 1]).unwrap_err().to_string();
    assert!(short.starts_with("2 parts of a level were given for 6"));
}

#[test]
fn each_part_is_left_by_one_message_each_way() {
    let nodes = Layout::block(2, 16).unwrap();
    let adjacent = nodes.clone().with_even_levels(&[2, 4]).unwrap();
    // As `mpirun --map-by socket` deals them.
    let dealt = nodes.with_level((0..32).map(|rank| rank % 2)).unwrap();
    let dealt = dealt.with_level((0..32).map(|rank| rank / 2 % 2)).unwrap();
    for layout in [adjacent, dealt] {
        for (collective, ways) in [(Gather, 1), (Allgather, 2)] {
            let problem = Problem::builder(collective, layout.clone()).bytes(8);
            let problem = problem.root(Rank::new(7)).build().unwrap();
            prove(&problem, TWO_LEVELS);
            let all = messages(&plan(&problem, TWO_LEVELS));
            for (level, count) in [(0, 4), (1, 8)] {
                let part = parts(&layout, level);
                let crosses = |it: &&(u32, u32, u64)| part[it.0 as usize] != part[it.1 as usize];
                assert_eq!(all.iter().filter(crosses).count(), ways * (count - 1));
            }
        }
    }
}

#[test]
fn levels_do_not_change_a_hierarchy_that_does_not_nest() {
    for nodes in [1, 3] {
        let plain = Layout::block(nodes, 6).unwrap();
        let labels = (0..6 * nodes as u32).map(|rank| rank % 2);
        let layouts = [plain.clone().with_level(labels).unwrap(), plain];
        for collective in [Gather, Allgather] {
            let [with, without] = layouts.clone().map(|layout| {
                let problem = Problem::builder(collective, layout).bytes(8);
                messages(&plan(&problem.build().unwrap(), "hierarchical:leaders=2"))
            });
            assert_eq!(with, without);
        }
    }
}
