use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::schedule::table::tests::{problem, random_table};
use crate::schedule::{Op, Round};
use crate::{Collective, Layout, Node, Problem, Rank, Registry, Schedule, Spec, verify};

const JSON: &str = include_str!("../../../tests/fixtures/schedule-v1.json");
const XML: &str = include_str!("../../../tests/fixtures/line.xml");

fn listed(table: &TransferTable) -> Vec<String> {
    table.transfers().map(|it| format!("{it:?}")).collect()
}

/// The sender, receiver and length of each message of a proved schedule, sorted.
fn messages(schedule: &Schedule) -> Vec<(Rank, Rank, u64)> {
    verify(schedule).unwrap();
    let (mut all, mut round) = (Vec::new(), Round::default());
    for rank in schedule.problem().all_ranks() {
        for index in 0..schedule.rounds(rank) {
            schedule.round(rank, index, &mut round);
            all.extend(round.ops().iter().filter_map(|op| match *op {
                Op::Send { to, span, .. } => Some((rank, to, span.len())),
                _ => None,
            }));
        }
    }
    all.sort();
    all
}

#[test]
fn format_1_opens_whole() {
    let table = TransferTable::from_json("sample", JSON).unwrap();
    let expected = [
        "3 -> 2: [6..7]",
        "3 -> 0: [7..8]",
        "1 -> 0: []",
        "2 -> 0: [5..6]",
        "2 -> 1: [4..5, 6..7]",
        "0 -> 1: [5..6, 7..8]",
        "0 -> 1: [0..2]",
    ];
    assert_eq!(listed(&table), expected);
    let waits = table.transfers().flat_map(|it| it.after());
    assert_eq!(Vec::from_iter(waits), [2, 5]);
    assert_eq!(table.root(), Some(Rank::new(1)));
    let loose = JSON
        .replace("\"from\": 3", "\"from\": 3.0")
        .replace("\"to\": 0", "\"to\": \"0\"");
    assert_eq!(TransferTable::from_json("sample", &loose).unwrap(), table);
}

#[test]
fn msccl_steps_become_transfers() {
    let expected = [
        "0 -> 1: [0..1]",
        "1 -> 2: [1..2]",
        "2 -> 1: [2..3]",
        "1 -> 2: [0..1]",
        "1 -> 0: [1..3]",
    ];
    assert_eq!(
        listed(&TransferTable::from_msccl("line", XML).unwrap()),
        expected
    );
}

#[test]
fn any_table_reads_back() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for case in 0..100 {
        let table = random_table(&mut rng, 0);
        assert_eq!(
            TransferTable::from_json("random", &table.to_json()),
            Ok(table.clone())
        );
        let xml = table.to_msccl(case % 2 == 0).unwrap();
        let back = TransferTable::from_msccl("random", &xml).unwrap();
        let [mut ours, mut theirs] = [&table, &back].map(listed);
        ours.sort();
        theirs.sort();
        assert_eq!((ours, table.root()), (theirs, back.root()));
    }
}

#[test]
fn every_algorithm_reads_back_to_its_messages() {
    let (registry, layout) = (Registry::builtin(), [0, 1, 2, 0, 1, 1, 2].map(Node::new));
    for &collective in Collective::ALL {
        let job = Problem::builder(collective, Layout::from_nodes(layout).unwrap());
        let job = job.root(Rank::new(3));
        let jobs = [job.clone().bytes(96), job.counts([0, 9, 0, 0, 50, 7, 0])];
        let names = registry
            .algorithms(collective)
            .map(|it| Spec::new(it.name()));
        let cut = ["pipelined-ring:segment=32", "multi-ring:rings=3"].map(|it| it.parse().unwrap());
        let specs = Vec::from_iter(names.chain(cut));
        for problem in jobs.map(|job| job.build().unwrap()) {
            for schedule in specs.iter().flat_map(|it| registry.schedule(&problem, it)) {
                let (table, ran) = (TransferTable::from_schedule(&schedule), schedule.ran());
                let table = table.unwrap_or_else(|error| panic!("{ran}: {error}"));
                let mut tables = vec![TransferTable::from_json("back", &table.to_json())];
                match table.to_msccl(false) {
                    Ok(xml) => tables.push(TransferTable::from_msccl("back", &xml)),
                    Err(limit) => assert!(problem.uniform_count().is_none(), "{ran}: {limit}"),
                }
                for back in tables {
                    let back = back.unwrap().schedule(&problem).unwrap();
                    assert_eq!(messages(&back), messages(&schedule), "{ran}");
                }
            }
        }
    }
}

#[test]
fn msccl_files_keep_to_the_limits_or_name_one() {
    let export = |algorithm: &str, ranks| {
        let job = Problem::builder(Collective::Allgather, Layout::block(ranks, 1).unwrap());
        let (job, spec) = (job.bytes(8).build().unwrap(), algorithm.parse().unwrap());
        let schedule = Registry::builtin().schedule(&job, &spec).unwrap();
        TransferTable::from_schedule(&schedule)
            .unwrap()
            .to_msccl(false)
    };
    for (algorithm, ranks) in [("ring", 70), ("direct:window=0", 40)] {
        let xml = export(algorithm, ranks).unwrap();
        assert!(!xml.contains("<step s=\"64\"") && !xml.contains("<tb id=\"64\""));
        assert!(xml.contains("nchannels=\"2\""), "{algorithm}");
        let back = TransferTable::from_msccl("back", &xml).unwrap();
        assert_eq!(back.transfers().len(), ranks * (ranks - 1));
    }
    let limit = |algorithm, ranks| export(algorithm, ranks).unwrap_err().to_string();
    assert!(limit("recursive-doubling", 256).contains("has 128 chunks"));
    assert!(limit("direct:window=0", 70).contains("64 thread blocks"));
}

/// Changes the first `from` on a line, and gives the error with whether it is a wrong schedule.
fn mistake(text: &str, line: usize, from: &str, to: &str) -> (String, bool) {
    let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
    assert!(lines[line - 1].contains(from), "{from}");
    lines[line - 1] = lines[line - 1].replacen(from, to, 1);
    let read = match text.starts_with('{') {
        true => TransferTable::from_json,
        false => TransferTable::from_msccl,
    };
    let error = read("f", &lines.join("\n")).unwrap_err();
    (error.to_string(), error.is_wrong_schedule())
}

#[test]
#[rustfmt::skip]
fn mistakes_have_their_place() {
    let deep = "[".repeat(100_000);
    let nested = "<a>".repeat(100_000);
    let cases = [
        (JSON, 2, "1", "2, \"new\": 0", "f: it has format 2", false),
        (JSON, 6, "4,", "4, // µ", "f:6: key must be a string, at column 15: JSON has no comments", false),
        (JSON, 6, "4", "4000000000", "f: there are 4000000000 ranks", false),
        (JSON, 7, "pieces", "peices", "f:7: unknown field `peices`", false),
        (JSON, 10, "\"to\": 2", "\"to\": -2", "f:10: invalid type: integer `-2`", false),
        (JSON, 10, "\"to\": 2", "\"to\": 4", "f:10: transfer 0: there is no rank 4", true),
        (JSON, 11, "[1]", "[2]", "f:11: transfer 1: there is no piece 2", true),
        (JSON, 11, "[1]", &deep, "f:11: ", false),
        (JSON, 13, "\"step\": 2", "\"step\": 0", "f:13: transfer 3: rank 0 sends piece 1 of block 2, before", true),
        (JSON, 13, "\"after\": 2", "\"after\": 0", "f:13: transfer 3: it waits for transfer 0", true),
        (JSON, 13, "\"after\": 2", "\"after\": \"0-9999999999\"", "f:13: transfer 3: the file's ranges", false),
        (JSON, 16, "\"block\": 0", "\"block\": 0, \"piece\": 0", "f: rank 1 never receives piece 1 of block 0", true),
        (XML, 2, "allgather", "allreduce", "f:2: <algo> has coll=\"allreduce\"", false),
        (XML, 2, "inplace=\"1\"", "inplace=\"0\"", "f:25: gpu 2, thread block 0, step 0: it reads chunk 2", true),
        (XML, 5, "cnt=\"1\"", "cnt=\"2000000000\"", "f:5: <step> takes the chunks moved past", false),
        (XML, 5, "type=\"s\"", "type=\"rrs\"", "f:5: <step> has type=\"rrs\"", false),
        (XML, 5, "depid=\"-1\" deps=\"-1\" hasdep=\"0\"", "depid=\"0\" deps=\"0\" hasdep=\"1\"", "f:5: gpu 0, thread block 0, step 0: deadlock", true),
        (XML, 6, "dstoff=\"1\"", "dstoff=\"2\"", "f:6: gpu 0, thread block 0, step 1: it uses chunk 3", true),
        (XML, 6, "cnt=\"2\"", "cnt=\"1\"", "f:6: gpu 0, thread block 0, step 1: it has cnt=\"1\"", true),
        (XML, 12, "rcs", "r", "f:27: gpu 2, thread block 0, step 2: it has no match", true),
        (XML, 12, "dstbuf=\"o\"", "dstbuf=\"s\"", "f:12: gpu 1, thread block 0, step 1: it races with the step on line 16", true),
        (XML, 16, "hasdep=\"1\"", "hasdep=\"0\"", "f:19: gpu 1, thread block 2, step 0: it waits for step 1", true),
        (XML, 19, "depid=\"1\"", "depid=\"-1\"", "f:19: gpu 1, thread block 2, step 0: it reads chunk 2", true),
        (XML, 23, "<note>", &nested, "f:23: <a> is nested past the limit", false),
        (XML, 27, "dstoff=\"0\"", "dstoff=\"1\"", "f:22: gpu 2: in a call in place, no step puts chunk 0 of gpu 0", true),
        (XML, 30, "</algo>", "", "f:30: the file ends inside", false),
    ];
    let missed = cases.iter().filter_map(|&(text, line, from, to, start, is_wrong)| {
        let found = mistake(text, line, from, to);
        (!found.0.starts_with(start) || found.1 != is_wrong).then_some((start, found))
    });
    assert_eq!(Vec::from_iter(missed), []);
}

#[test]
fn a_changed_file_is_refused_or_right() {
    const WORDS: [&str; 9] = ["0", "1", "2", "3", "-1", "4294967295", "s", "o", "rcs"];
    let (mut rng, mut accepted) = (ChaCha8Rng::seed_from_u64(4), 0);
    for case in 0..3_000 {
        let (sample, read): (_, fn(&str, &str) -> _) = match case % 2 {
            0 => (JSON, TransferTable::from_json),
            _ => (XML, TransferTable::from_msccl),
        };
        let mut text = sample.to_owned();
        for _ in 0..rng.random_range(1..3) {
            let at = rng.random_range(0..text.len());
            let digit = text[at..].find(char::is_numeric).map_or(at, |it| at + it);
            match rng.random_range(0..8) {
                0 => text.replace_range(at..(at + 40).min(text.len()), "\""),
                1 => text.insert_str(at, &sample[at / 2..at / 2 + 100]),
                _ => text.replace_range(digit..=digit, WORDS[rng.random_range(0..WORDS.len())]),
            }
        }
        if let Ok::<TransferTable, _>(table) = read("changed", &text) {
            verify(
                &table
                    .schedule(&problem(&table).bytes(5).build().unwrap())
                    .unwrap(),
            )
            .unwrap();
            accepted += 1;
        }
    }
    assert!((100..2_000).contains(&accepted), "{accepted}");
}
