//! Schedules broken on purpose, each of which the verifier must catch.

use super::*;
use crate::schedule::{Buffer, Gate, Op, Span};
use crate::{Capabilities, Collective, Layout, Problem, Registry};

fn schedule(collective: Collective, spec: &str) -> Schedule {
    let problem = Problem::builder(collective, Layout::block(2, 2).unwrap())
        .bytes(8)
        .build();
    Registry::builtin()
        .schedule(&problem.unwrap(), &spec.parse().unwrap())
        .unwrap()
}

/// Verifies with `change` applied to one round of one rank.
fn broken(
    schedule: &Schedule,
    rank: u32,
    index: usize,
    change: impl Fn(&mut Round),
) -> VerifyError {
    let source = |r: Rank, i, round: &mut Round| {
        schedule.round(r, i, round);
        if rank == r.get() && i == index {
            change(round);
        }
    };
    verify_rounds(schedule, &source, None).expect_err("the mistake went unnoticed")
}

fn broken_ring(rank: u32, index: usize, change: impl Fn(&mut Round)) -> VerifyError {
    broken(
        &schedule(Collective::Allgather, "ring"),
        rank,
        index,
        change,
    )
}

fn span_of(op: &mut Op) -> &mut Span {
    match op {
        Op::Send { span, .. }
        | Op::Recv { span, .. }
        | Op::Multicast { span, .. }
        | Op::Copy { to: span, .. } => span,
        Op::Reorder => unreachable!(),
    }
}

fn output(offset: u64, len: u64) -> Span {
    Span::new(Buffer::Output, offset, len)
}

#[test]
fn a_dropped_send_leaves_its_receive_unmatched() {
    let error = broken_ring(1, 2, |round| _ = round.ops.remove(0));
    assert_eq!(
        (error.fault(), error.rank(), error.round()),
        (Fault::Unmatched, Rank::new(2), Some(2))
    );
    assert_eq!(
        error.to_string(),
        "rank 2, round 2: the receive of output[24..32] from rank 1 has no match: rank 1 ends without sending it"
    );
}

#[test]
fn a_dropped_copy_leaves_a_block_missing() {
    let error = broken_ring(1, 0, |round| _ = round.ops.pop());
    assert_eq!(
        error.to_string(),
        "wrong result on rank 1: output[8..16] was never written, and should hold the block of rank 1"
    );
}

#[test]
fn swapped_receives_put_blocks_in_the_wrong_place() {
    let error = broken(
        &schedule(Collective::Gather, "linear:window=0"),
        0,
        0,
        |round| {
            let first = *span_of(&mut round.ops[0]);
            *span_of(&mut round.ops[0]) = std::mem::replace(span_of(&mut round.ops[1]), first);
        },
    );
    assert_eq!(
        error.to_string(),
        "wrong result on rank 0: output[8..16] holds the block of rank 2, and should hold the block of rank 1"
    );
}

#[test]
fn a_send_shifted_by_a_byte_is_caught() {
    let error = broken_ring(3, 2, |round| *span_of(&mut round.ops[0]) = output(9, 8));
    assert_eq!(
        (error.fault(), error.rank()),
        (Fault::WrongResult, Rank::new(0))
    );
    assert!(
        error
            .to_string()
            .contains("the block of rank 1 from its byte 1 on"),
        "{error}"
    );
}

#[test]
fn a_block_sent_before_it_arrives_is_unwritten() {
    let error = broken_ring(3, 0, |round| *span_of(&mut round.ops[0]) = output(0, 8));
    assert_eq!(error.fault(), Fault::Unwritten);
}

#[test]
fn a_gate_that_opens_too_soon_is_a_race() {
    let error = broken_ring(2, 0, |round| round.gate = Gate::new(0, 1));
    assert_eq!(
        error.to_string(),
        "rank 2, round 1: the send of output[8..16] to rank 3 races with the receive of output[8..16] \
         from rank 1 of round 0, which may still be in flight"
    );
}

#[test]
fn a_receive_over_a_send_in_flight_is_a_race() {
    let error = broken_ring(2, 1, |round| *span_of(&mut round.ops[1]) = output(4, 8));
    assert_eq!(error.fault(), Fault::Race);
}

#[test]
fn bounds_peers_and_lengths_are_checked() {
    let with_recv = |span| broken_ring(0, 0, |round| *span_of(&mut round.ops[1]) = span).fault();
    assert_eq!(with_recv(output(25, 8)), Fault::OutOfBounds);
    assert_eq!(with_recv(output(u64::MAX - 1, 8)), Fault::OutOfBounds);
    assert_eq!(
        with_recv(Span::new(Buffer::Input, 0, 8)),
        Fault::OutOfBounds
    );
    assert_eq!(with_recv(output(24, 7)), Fault::LengthMismatch);
    for peer in [0, 4] {
        let send = Op::Send {
            to: Rank::new(peer),
            tag: Default::default(),
            span: output(0, 8),
        };
        assert_eq!(
            broken_ring(0, 1, |round| round.ops[0] = send).fault(),
            Fault::BadPeer
        );
    }
}

#[test]
fn a_written_gap_is_caught() {
    let problem = Problem::builder(Collective::Allgather, Layout::block(3, 1).unwrap());
    let problem = problem.bytes(8).displacements([32, 0, 16]).build().unwrap();
    for spec in ["ring", "bruck"] {
        let schedule = Registry::builtin()
            .schedule(&problem, &spec.parse().unwrap())
            .unwrap();
        verify(&schedule).unwrap();
        let stray = Op::Copy {
            from: Span::new(Buffer::Input, 0, 1),
            to: output(9, 1),
        };
        let error = broken(&schedule, 1, 0, |round| round.ops.push(stray));
        assert!(
            error
                .to_string()
                .ends_with("output[9..10] holds the block of rank 1, and should be left alone")
        );
    }
}

#[test]
fn sending_before_receiving_deadlocks_and_the_cycle_is_printed() {
    let ring = schedule(Collective::Allgather, "ring");
    let source = |rank, index, round: &mut Round| {
        ring.round(rank, 0, round);
        round
            .ops
            .retain(|op| matches!((index, op), (0, Op::Send { .. }) | (1, Op::Recv { .. })));
    };
    let error = verify_rounds(&ring, &source, None).unwrap_err();
    assert_eq!(error.fault(), Fault::Deadlock);
    for rank in 0..4 {
        let line = format!(
            "\n  rank {rank}, round 0: the send of input[0..8] to rank {}",
            (rank + 1) % 4
        );
        assert!(error.to_string().contains(&line), "{error}");
    }
}

#[test]
fn no_message_of_any_algorithm_can_be_dropped_or_shortened() {
    let registry = Registry::builtin();
    let capabilities = Capabilities::default().with_node_multicast(true);
    for &collective in Collective::ALL {
        let problem = Problem::builder(collective, Layout::round_robin(3, 2).unwrap());
        let problem = problem
            .bytes(8)
            .root(Rank::new(4))
            .capabilities(capabilities)
            .build()
            .unwrap();
        for info in registry.algorithms(collective) {
            let schedule = registry
                .schedule(&problem, &crate::Spec::new(info.name()))
                .unwrap();
            verify(&schedule).unwrap();
            for (rank, index) in problem
                .all_ranks()
                .flat_map(|r| (0..schedule.rounds(r)).map(move |i| (r, i)))
            {
                let mut round = Round::default();
                schedule.round(rank, index, &mut round);
                let messages = round
                    .ops
                    .iter()
                    .enumerate()
                    .filter(|(_, op)| !matches!(op, Op::Copy { .. } | Op::Reorder));
                for (position, op) in messages {
                    broken(&schedule, rank.get(), index, |round| {
                        _ = round.ops.remove(position)
                    });
                    let span = *span_of(&mut op.clone());
                    if !span.is_empty() {
                        let short = span.split_at(span.len() - 1).0;
                        broken(&schedule, rank.get(), index, |round| {
                            *span_of(&mut round.ops[position]) = short
                        });
                    }
                }
            }
        }
    }
}
