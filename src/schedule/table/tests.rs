use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::schedule::{Op, Round};
use crate::{Layout, verify};

/// A right table with packed, repeated and empty messages, and waits.
pub(crate) fn random_table(rng: &mut ChaCha8Rng, least: usize) -> TransferTable {
    let (ranks, pieces) = (rng.random_range(2..7u32), rng.random_range(1..4));
    let (collective, root) = (Collective::ALL[rng.random_range(0..2)], ranks / 2);
    let mut table = TransferTable::builder("random", collective, ranks as usize, pieces);
    table.root(Rank::new(root));
    let all = ranks * pieces;
    let holds = |rank| Vec::from_iter((0..all).map(|piece| piece / pieces == rank));
    let mut held = Vec::from_iter((0..ranks).map(holds));
    let mut met = vec![Vec::new(); ranks as usize];
    let is_done = |held: &[Vec<bool>]| match collective {
        Collective::Gather => !held[root as usize].contains(&false),
        Collective::Allgather => !held.concat().contains(&false),
    };
    let mut count = 0;
    while count < least || !is_done(&held) {
        let from = rng.random_range(0..ranks);
        let to = (from + rng.random_range(1..ranks)) % ranks;
        let (start, wants_new) = (rng.random_range(0..all), rng.random_bool(0.8));
        let chosen = (start..all).chain(0..start).filter(|&piece| {
            held[from as usize][piece as usize] && !(wants_new && held[to as usize][piece as usize])
        });
        let chosen = Vec::from_iter(chosen.take(rng.random_range(0..5)));
        let ranges = chosen.iter().map(|&piece| piece..piece + 1);
        let id = table.send_packed(count as u64 / 3, from, to, ranges);
        if let Some(&earlier) = met[from as usize].choose(rng).filter(|_| count % 4 == 0) {
            table.after(id, earlier);
        }
        for piece in chosen {
            held[to as usize][piece as usize] = true;
        }
        met[from as usize].push(id);
        met[to as usize].push(id);
        count += 1;
    }
    table.build().unwrap()
}

pub(crate) fn problem(table: &TransferTable) -> crate::ProblemBuilder {
    let layout = Layout::block(table.ranks(), 1).unwrap();
    Problem::builder(table.collective(), layout).root(table.root().unwrap_or(Rank::new(0)))
}

#[test]
fn every_table_that_builds_is_proved_for_any_counts() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for case in 0..300 {
        // The long ones pass the windows of posted receives.
        let table = random_table(&mut rng, if case % 50 == 0 { 2_000 } else { 0 });
        let counts = Vec::from_iter((0..table.ranks()).map(|_| rng.random_range(0..9)));
        let backwards = (0..table.ranks() as u64).rev().map(|place| 10 * place);
        let uneven = problem(&table).counts(counts).in_place(case % 3 == 0);
        let uneven = match case % 2 {
            0 => uneven.displacements(Vec::from_iter(backwards)),
            _ => uneven,
        };
        verify(&table.schedule(&uneven.build().unwrap()).unwrap()).unwrap();
        let even = table.schedule(&problem(&table).bytes(12).build().unwrap());
        let messages = verify(&even.unwrap()).unwrap().messages();
        assert_eq!(messages, table.transfers().len() as u64);
    }
}

#[test]
fn a_send_waits_only_for_its_own_pieces() {
    // Rank 1 forwards block 2 before block 0, although block 0 was sent to it first.
    let mut table = TransferTable::builder("line", Collective::Allgather, 3, 1);
    for (from, to, block) in [
        (0, 1, 0),
        (2, 1, 2),
        (1, 0, 1),
        (1, 2, 1),
        (1, 0, 2),
        (1, 2, 0),
    ] {
        table.send(0, from, to, block..block + 1);
    }
    let table = table.build().unwrap();
    let schedule = table.schedule(&problem(&table).bytes(8).build().unwrap());
    let (schedule, mut round) = (schedule.unwrap(), Round::default());
    let rounds = (0..schedule.rounds(Rank::new(1))).map(|index| {
        schedule.round(Rank::new(1), index, &mut round);
        let words = round.ops().iter().filter_map(|op| match op {
            Op::Send { to, .. } => Some(format!("to {to}")),
            Op::Recv { from, .. } => Some(format!("from {from}")),
            _ => None,
        });
        let gate = [round.gate().sends(), round.gate().recvs()].map(|rounds| rounds.min(9));
        format!("{} {gate:?}", Vec::from_iter(words).join(", "))
    });
    let expected = [
        "to 0, to 2, from 2 [9, 9]",
        "from 0 [9, 1]",
        "to 0 [9, 1]",
        "to 2 [0, 0]",
    ];
    assert_eq!(Vec::from_iter(rounds), expected);
}

#[test]
fn a_gather_keeps_only_what_passes_through() {
    let mut table = TransferTable::builder("chain", Collective::Gather, 4, 2);
    table.send(1, 1, 0, 6..8);
    table.send(0, 3, 1, 6..8);
    table.send(0, 1, 0, 2..4);
    table.send(0, 2, 0, 4..6);
    let table = table.build().unwrap();
    let schedule = table.schedule(&problem(&table).counts([1, 2, 3, 5]).build().unwrap());
    let schedule = schedule.unwrap();
    let scratch = [0, 1, 2, 3].map(|rank| schedule.scratch_len(Rank::new(rank)));
    assert_eq!(scratch, [0, 5, 0, 0]);
    verify(&schedule).unwrap();
}

#[test]
fn mistakes_name_their_transfer() {
    let error = |transfers: &[(u64, u32, u32, u32)], after: Option<(usize, usize)>| {
        let mut table = TransferTable::builder("wrong", Collective::Gather, 3, 1);
        for &(step, from, to, block) in transfers {
            table.send(step, from, to, block..block + 1);
        }
        after.inspect(|&(id, earlier)| table.after(id, earlier));
        table.build().unwrap_err().to_string()
    };
    let right = [(0, 1, 0, 1), (0, 2, 0, 2)];
    let cases = [
        (error(&right[..1], None), "rank 0 never receives block 2"),
        (error(&[(0, 1, 3, 1)], None), "0: there is no rank 3"),
        (error(&[(0, 1, 1, 1)], None), "0: rank 1 sends to itself"),
        (error(&[(0, 1, 0, 3)], None), "0: there is no block 3"),
        (error(&[(0, 1, 0, 2)], None), "block 2, which it never"),
        (
            error(&[(5, 2, 1, 2), (4, 1, 0, 2)], None),
            "transfer 1: rank 1 sends block 2, before",
        ),
        (error(&right, Some((0, 1))), "does not come before"),
        (error(&right, Some((1, 0))), "rank 2 neither sends nor"),
        (error(&right, Some((1, 7))), "transfer 7, and there is none"),
    ];
    for (error, expected) in cases {
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_table_changes_the_fingerprint_and_fits_only_its_job() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let [one, other] = [0, 1].map(|_| random_table(&mut rng, 0));
    let print = |table: &TransferTable| Registry::builtin().with(table.clone()).fingerprint();
    assert_ne!(print(&one), print(&other));
    assert_eq!(print(&one), print(&one.clone()));
    let larger = Problem::builder(one.collective(), Layout::block(9, 1).unwrap());
    let error = one.schedule(&larger.build().unwrap()).unwrap_err();
    assert!(error.to_string().ends_with("ranks, not 9"), "{error}");
    assert_eq!(one.with_name("My Ring_2: a,b").name(), "my-ring-2--a-b");
}
