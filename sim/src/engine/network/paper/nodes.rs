//! Nodes with parts and several NICs, and what surrounds a job. Inside a node here a
//! message costs each CPU 100 and the receiver 1 a byte, with 50 between them.

use super::*;

const SOCKETS: &str = "node.socket.count=2 node.socket.latency=80ns node.socket.bandwidth=250MB/s";
const GPUS: &str = "node.gpu.count=4 node.gpu.latency=10ns node.gpu.bandwidth=1GB/s \
                    shared_memory.buffered.recv_copy=false";

fn run(changes: &str, per_node: usize, steps: &[(u32, Do)]) -> Vec<f64> {
    let plain = [
        "send_copy=false",
        "send_overhead=100ns",
        "recv_overhead=100ns",
    ];
    let plain = plain.map(|change| format!("shared_memory.buffered.{change} "));
    super::run(&(plain.concat() + changes), per_node, steps)
}

/// Each rank's finish time when these messages start together.
fn sent(changes: &str, per_node: usize, list: &[(u32, u32, u64)]) -> Vec<f64> {
    let ends = |&(from, to, bytes)| [(from, Send(to, bytes)), (to, Recv(from, bytes))];
    let last = (per_node as u32 - 1, Wait);
    let steps = list.iter().flat_map(ends).chain([last]);
    run(changes, per_node, &steps.collect::<Vec<_>>())
}

#[test]
fn a_copy_between_sockets_pays_their_latency_and_shares_their_link() {
    assert_eq!(sent(SOCKETS, 4, &[(0, 1, 1_000)])[1], 1_250.0);
    assert_eq!(
        sent(SOCKETS, 4, &[(0, 2, 1_000)])[2],
        250.0 + 80.0 + 4_000.0
    );
    let both = sent(SOCKETS, 4, &[(0, 2, 1_000), (1, 3, 1_000)]);
    assert_eq!(both[2..], [4_330.0, 8_330.0]);
    let opposed = sent(SOCKETS, 4, &[(0, 2, 1_000), (3, 1, 1_000)]);
    assert_eq!(opposed[1..3], [4_330.0; 2]);
}

#[test]
fn each_domain_has_its_share_of_the_memory() {
    let shared = "node.numa.count=2 memory.bandwidth=500MB/s memory.cache=0";
    let copies = |ranks: [u32; 2], more: &str| {
        let steps = [(ranks[0], Move(1_000)), (ranks[1], Move(1_000)), (3, Wait)];
        run(&format!("{shared} {more}"), 4, &steps)[ranks[1] as usize]
    };
    assert_eq!(copies([0, 1], ""), 4_000.0);
    assert_eq!(copies([0, 1], "memory.level=numa"), 8_000.0);
    assert_eq!(copies([0, 2], "memory.level=numa"), 4_000.0);
}

#[test]
fn messages_can_hold_the_memory_whatever_their_size() {
    let times = sent(
        "shared_memory.buffered.memory_overhead=1us",
        4,
        &[(0, 2, 0), (1, 3, 0)],
    );
    assert_eq!(times[2..], [1_250.0, 2_250.0]);
}

#[test]
fn a_switch_of_gpus_has_a_link_for_each_and_direct_links_one_for_each_pair() {
    let incast = [(1, 0, 1_000), (2, 0, 1_000), (3, 0, 1_000)];
    assert_eq!(sent(GPUS, 4, &incast)[0], 160.0 + 3_000.0 + 100.0);
    let direct = format!("{GPUS} node.gpu.join=direct");
    assert_eq!(sent(&direct, 4, &incast)[0], 160.0 + 1_000.0 + 300.0);

    let chain = format!("{GPUS} node.gpu.links=0-1x2,1-2,2-3");
    assert_eq!(sent(&chain, 4, &[(0, 1, 1_000)])[1], 160.0 + 500.0 + 100.0);
    assert_eq!(
        sent(&chain, 4, &[(0, 3, 1_000)])[3],
        180.0 + 1_000.0 + 100.0
    );
    assert_eq!(sent(&chain, 4, &[(0, 3, 1_000), (1, 2, 1_000)])[2], 2_260.0);
}

#[test]
fn between_gpus_a_rendezvous_waits_for_its_receive_and_keeps_to_its_rate() {
    let changes = format!(
        "{GPUS} shared_memory.buffered.mode=rendezvous shared_memory.buffered.bandwidth=500MB/s"
    );
    let late = [
        (0, Send(1, 1_000)),
        (1, Calc(5_000)),
        (1, Recv(0, 1_000)),
        (3, Wait),
    ];
    let arrival = 5_000.0 + 60.0 + 60.0 + 2_000.0;
    assert_eq!(
        run(&changes, 4, &late)[..2],
        [arrival + 60.0, arrival + 100.0]
    );
}

#[test]
fn a_rank_takes_the_nearest_nic_and_pays_the_way_to_it() {
    let near = 300.0 + 650.0 + 1_000.0 + 400.0;
    let one = format!("{NO_BUS} {SOCKETS} nic.level=socket");
    assert_eq!(sent(&one, 2, &[(0, 2, 1_000)])[2], near);
    assert_eq!(sent(&one, 2, &[(1, 2, 1_000)])[2], near + 3_000.0 + 80.0);
    assert_eq!(sent(&one, 2, &[(1, 3, 1_000)])[3], near + 3_000.0 + 160.0);
    let pairs = [(0, 2, 1_000), (1, 3, 1_000)];
    assert_eq!(
        sent(&format!("{one} nic.count=2"), 2, &pairs)[2..],
        [near; 2]
    );
    let first = format!("{NO_BUS} nic.count=2 nic.assignment=first");
    assert_eq!(sent(&first, 2, &pairs)[2..], [near, near + 1_000.0]);
    let down = format!("{NO_BUS} nic.count=2 slow_links.n0/0=down");
    assert_eq!(sent(&down, 2, &pairs)[2..], [near, near + 1_000.0]);
}

#[test]
fn a_long_message_also_pays_the_latency_to_a_far_nic() {
    let far = format!("{NO_BUS} node.socket.count=2 node.socket.latency=80ns nic.level=socket");
    assert_eq!(sent(&far, 2, &[(1, 2, 1_000)])[2], 2_350.0 + 80.0);
}

#[test]
fn two_ranks_on_one_gpu_pay_for_a_copy() {
    assert_eq!(sent(GPUS, 8, &[(0, 1, 1_000)])[1], 150.0 + 1_000.0 + 100.0);
}

#[test]
fn a_fault_goes_by_a_hosts_name_before_a_nodes_number() {
    let named = format!("{NO_BUS} topology.hosts=n[1-8] slow_links.n2=3");
    assert_eq!(messages(&named, &[(0, 1, 1_000)])[1], 4_350.0);
}

#[test]
fn a_message_that_changes_rail_crosses_the_spine() {
    let tree = "nic.count=2 topology.rails=true";
    let graph = "nic.count=2 topology.kind=graph \
                 topology.edges=n0/0,a~n1/0,a~n0/1,b~n1/1,b~a,top~b,top";
    for rails in [tree, graph] {
        assert_eq!(sent(rails, 2, &[(1, 3, 0)])[3], 1_350.0);
        assert_eq!(sent(rails, 2, &[(0, 3, 0)])[3], 1_350.0 + 60.0);
    }
}

#[test]
fn each_rail_serves_a_run_of_ranks() {
    let rails = "nic.count=2 topology.rails=true";
    assert_eq!(sent(rails, 4, &[(1, 4, 0)])[4], 1_350.0);
    assert_eq!(sent(rails, 4, &[(2, 4, 0)])[4], 1_350.0 + 60.0);
}

#[test]
fn a_node_that_outruns_its_routers_links_feeds_them_all_at_once() {
    let torus = "topology.kind=torus topology.dimensions=4x4 bus.bandwidth=unlimited \
                 link.node.bandwidth=unlimited link.local.bandwidth=1MB/s";
    let times = messages(torus, &[1, 3, 4, 12].map(|to| (0, to, 9_000)));
    assert_eq!(times[12], 4.0 * 300.0 + 680.0 + 9e6 + 400.0);
}

#[test]
fn with_a_queue_for_each_peer_a_slow_one_holds_up_no_other() {
    let slow = format!("{NO_BUS} slow_links.n1=100 protocol.large.mode=eager");
    let steps = [
        (0, Send(1, 1_000_000)),
        (1, Recv(0, 1_000_000)),
        (0, Calc(2_000_000)),
        (0, Send(7, 100)),
        (7, Recv(0, 100)),
    ];
    for wire in [FAST, PACKET] {
        assert!(
            run(
                &format!("{slow} {wire} packet.virtual_channels=1"),
                1,
                &steps
            )[7] > 9e7
        );
    }
    let apart = run(&format!("{slow} nic.queues=per-peer"), 1, &steps);
    assert_eq!(apart[7], 2_000_600.0 + 770.0 + 100.0 + 400.0);
}

#[test]
fn a_nic_that_forwards_escapes_its_hosts_slowness_and_copies() {
    let slow = "slow_nodes.1=10 protocol.eager.recv_copy=1GB/s";
    let relay = [
        (0, Send(1, 100)),
        (1, Recv(0, 100)),
        (1, Wait),
        (1, Send(0, 100)),
        (0, Recv(1, 100)),
    ];
    assert_eq!(run(slow, 1, &relay)[0], 2.0 * 850.0 + 800.0 * 11.0);
    let offload = format!("{slow} nic.offload=true nic.offload_overhead=50ns");
    assert_eq!(run(&offload, 1, &relay)[0], 2.0 * 850.0 + 4.0 * 50.0);
}

#[test]
fn other_jobs_take_bandwidth_and_add_a_wait_by_their_share_of_the_machine() {
    // The job has 4 of 8 nodes, so a link is busy a quarter of the time: a wait of 100 at each.
    let busy = format!("{NO_BUS} background.load=0.5 background.burst=600ns");
    let times = run(&busy, 1, &[(0, Send(3, 300)), (3, Recv(0, 300))]);
    assert!(
        (times[3] - (300.0 + 710.0 + 200.0 + 400.0 + 400.0)).abs() < 0.01,
        "{times:?}"
    );
    assert_eq!(messages(&busy, &[(0, 1, 300)])[1], 1_650.0);
}

#[test]
fn a_job_has_a_degraded_node_once_that_is_more_likely_than_not() {
    let degraded = format!("{NO_BUS} degraded.share=0.25 degraded.factor=3");
    assert_eq!(messages(&degraded, &[(0, 1, 1_000)])[1], 2_350.0);
    let three = [(0, Send(1, 1_000)), (1, Recv(0, 1_000)), (2, Wait)];
    assert_eq!(run(&degraded, 1, &three)[1], 4_350.0);
}

#[test]
fn each_rank_pays_for_the_call() {
    assert_eq!(
        messages("job.call_overhead=1us", &[(0, 1, 0)]),
        [1_300.0, 2_350.0]
    );
}
