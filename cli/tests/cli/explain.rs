use serde_json::Value;

use crate::command::{Folder, number};

const RUN: &str = "--collective gather --algorithm binomial --nodes 4 --sizes 1k";

#[test]
fn the_causes_add_up_to_the_latency_that_compare_gives() {
    let folder = Folder::new();
    for noise in ["", "--noise late=3us --seed 5"] {
        let why: Value =
            serde_json::from_str(&folder.text(&format!("explain {RUN} {noise} --format json")))
                .unwrap();
        let rows = why["rows"].as_array().unwrap();
        let sum = |field| rows.iter().map(|row| number(row, field)).sum::<f64>();
        assert_eq!(sum("time_ps"), number(&why, "latency_ps"));
        assert!((sum("time_us") - number(&why, "latency_us")).abs() < 1e-9);
        let noisy = rows
            .iter()
            .any(|row| row["cause"] == "noise" && number(row, "time_us") > 0.0);
        assert_eq!(noisy, !noise.is_empty());

        let compared = &folder.rows(&format!("compare {RUN} {noise} --runs 1"))[0];
        for field in ["latency_us", "bound_us", "messages", "ran", "bytes"] {
            assert_eq!(why[field], compared[field], "{field} {noise}");
        }
        // Rank 8 collects the upper half of the 16 blocks, and three blocks a node cross memory.
        assert_eq!(
            (&why["scratch"]["rank"], number(&why["scratch"], "bytes")),
            (&Value::from(8), 8192.0)
        );
        assert_eq!(number(&why["levels"][0], "messages"), 12.0);
        assert!(
            number(&why["resources"][0], "busy_us") > 0.0 && why["unexpected"]["messages"].is_u64()
        );
    }
}

#[test]
fn the_printed_column_adds_up_too() {
    let text = Folder::new().text(&format!("explain {RUN}"));
    let table = text
        .split("\n\n")
        .find(|part| part.starts_with(" critical path"))
        .unwrap();
    let digits = |line: &str| {
        line.split_whitespace()
            .rev()
            .nth(1)?
            .replace(['.', ','], "")
            .parse::<u64>()
            .ok()
    };
    let times = Vec::from_iter(table.lines().filter_map(digits));
    let (total, parts) = times.split_last().unwrap();
    assert!(
        parts.len() > 3 && parts.iter().sum::<u64>() == *total,
        "{table}"
    );
    assert!(
        (100..10_000).contains(total),
        "three or four figures: {table}"
    );
}

#[test]
fn ranks_can_be_chosen_from_a_full_machine() {
    let folder = Folder::new();
    folder.text("explain --collective gather --algorithm qsnet --show-ranks 3919,0-1 --plot a.svg --trace a.json");
    let (picture, trace) = (folder.read("a.svg"), folder.read("a.json"));
    assert!(picture.contains("Showing 3 of 3,920 ranks") && picture.contains(">rank 3919<"));
    assert!(trace.contains("rank 3919 (node 979)") && !trace.contains("rank 2 (node"));
    assert!(picture.len() + trace.len() < 200_000);
}

#[test]
fn bad_requests_are_refused_and_write_nothing() {
    let folder = Folder::new();
    for (flags, cause) in [
        (
            "--show-ranks 0-4000000000 --plot a.svg",
            "there is no rank 4000000000; the last is 15",
        ),
        ("--show-ranks 3-1 --plot a.svg", "backwards"),
        ("--show-ranks 1", "needs --plot or --trace"),
        ("--window 5..5 --plot a.svg", "must end after it starts"),
        (
            "--window 1e6..2e6 --plot a.svg --trace a.json",
            "starts after the run",
        ),
        ("--trace absent/a.json", "cannot write"),
        ("--max-messages 2", "--max-messages"),
    ] {
        folder.refuses(&format!("explain {RUN} {flags}"), cause);
    }
    folder.refuses("explain --sizes 8,16", "one of --sizes");
    assert_eq!(folder.path("").read_dir().unwrap().count(), 0);
}
