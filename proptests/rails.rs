//! `multi-ring` keeps every rail busy, and `nccl` switches where NCCL's own model does.

use std::collections::BTreeMap;

use gatherkit::Collective::{Allgather, Gather};
use gatherkit::{Capabilities, Costs, Layout, Problem};

use crate::support::{block, messages, plan, prove};

/// `rails` NICs of 50 GB/s.
fn gpus(nodes: usize, each: usize, rails: u32, bytes: u64) -> Problem {
    let mut costs = Costs::new([], []);
    costs.node_bandwidth = 50_000 * rails.min(each as u32);
    let offered = Capabilities::default().with_rails(rails).with_costs(costs);
    let problem = block(Allgather, nodes, each).bytes(bytes);
    problem.capabilities(offered).build().unwrap()
}

#[test]
fn every_rail_carries_an_equal_share_and_no_hop_leaves_its_rail() {
    for (each, rails) in [(8, 8), (4, 2), (3, 3), (6, 2), (2, 2)] {
        for nodes in (2..=7).filter(|nodes| each > 2 || nodes % 2 == 0) {
            let problem = gpus(nodes, each as usize, rails, 48);
            prove(&problem, "multi-ring:pieces=2");
            let nic = |rank: u32| (rank / each, rank % each * rails / each);
            let (mut sent, mut received) = (BTreeMap::new(), BTreeMap::new());
            for (from, to, len) in messages(&plan(&problem, "multi-ring:pieces=2")) {
                if nic(from).0 != nic(to).0 {
                    assert_eq!(nic(from).1, nic(to).1, "{from} to {to} on {nodes} × {each}");
                    *sent.entry(nic(from)).or_insert(0) += len;
                    *received.entry(nic(to)).or_insert(0) += len;
                }
            }
            let share = (problem.total_bytes() - 48) / u64::from(rails);
            for bytes in [sent, received] {
                let bytes: Vec<u64> = bytes.into_values().collect();
                assert_eq!(bytes, vec![share; nodes * rails as usize]);
            }
        }
    }
}

#[test]
fn rings_follow_the_nodes_under_any_placement_with_no_scratch() {
    let problem = Problem::builder(Allgather, Layout::round_robin(5, 4).unwrap());
    let problem = problem.bytes(8).build().unwrap();
    assert_eq!(prove(&problem, "multi-ring:rings=2").scratch(), 0);
    let all = messages(&plan(&problem, "multi-ring:rings=2"));
    let crossing = all.iter().filter(|(from, to, _)| from % 5 != to % 5);
    assert_eq!(crossing.count(), 2 * 5 * 19);
}

#[test]
fn nccl_adds_rings_with_size_and_takes_pat_only_for_one_gpu_a_node() {
    for (nodes, each, bytes, expected) in [
        // LL has a channel for each 4 KiB of a block.
        (10, 8, 8, "multi-ring:rings=1,pieces=1"),
        (10, 8, 8191, "multi-ring:rings=1,pieces=1"),
        (10, 8, 8192, "multi-ring:rings=2,pieces=1"),
        (10, 8, 16 << 10, "multi-ring:rings=4,pieces=1"),
        // LL128 overtakes it at 1,034 ns a step ÷ (1 / 20.4 − 1 / 368), which is 22 KiB.
        (10, 8, 24 << 10, "multi-ring:rings=8,pieces=1"),
        (10, 8, 32 << 20, "multi-ring:rings=8,pieces=2"),
        (10, 2, 1 << 20, "multi-ring:rings=2,pieces=1"),
        (64, 2, 8, "multi-ring:rings=1,pieces=1"),
        (64, 1, 8, "pat:blocks=64,slots=8,pack=yes"),
        (64, 1, 128 << 10, "pat:blocks=8,slots=8,pack=yes"),
        (64, 1, 32 << 20, "multi-ring:rings=1,pieces=2"),
        (2, 1, 8, "multi-ring:rings=1,pieces=1"),
    ] {
        let schedule = plan(&gpus(nodes, each, 8, bytes), "nccl");
        let ran = schedule.ran().replace(",share=ring", "");
        assert_eq!(ran, expected, "{nodes} × {each}, {bytes} B");
    }
    let gather = block(Gather, 4, 8).bytes(8).build().unwrap();
    assert_eq!(plan(&gather, "nccl").ran(), "linear:window=0");
}
