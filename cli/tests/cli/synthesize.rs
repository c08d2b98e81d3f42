//! `synthesize`, and its schedules in other commands.

use crate::command::{Folder, number};

const JOB: &str = "--machine torus.toml --collective allgather --sizes 1MiB";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write(
        "torus.toml",
        r#"format = 1
        topology = { kind = "torus", dimensions = [3, 3] }
        link = { node.bandwidth = "unlimited", local.bandwidth = "10 GB/s" }
        memory.copy = "unlimited"
        protocol.eager.latency = "1 us""#,
    );
    folder
}

#[test]
fn a_saved_schedule_takes_the_time_that_was_printed() {
    let folder = folder();
    let rows = folder.rows(&format!(
        "synthesize {JOB} --save made.json --output rows.json"
    ));
    let [made, best] = [0, 1].map(|row| number(&rows[row], "latency_us"));
    assert_eq!(
        [&rows[0]["algorithm"], &rows[1]["algorithm"]],
        ["synthesized", "catalogue"]
    );
    assert!(made < 1.05 * number(&rows[0], "bound_us") && made < best);
    let again = folder.rows(&format!("compare {JOB} --schedule made.json"));
    assert_eq!(number(&again[0], "latency_us"), made);

    folder.text(&format!(
        "synthesize {JOB} --save resumed.json --resume rows.json"
    ));
    assert_eq!(folder.read("resumed.json"), folder.read("made.json"));
}

#[test]
fn a_file_that_is_printed_beside_it_does_not_change_the_result() {
    let (folder, job) = (Folder::new(), "--nodes 8 --ranks-per-node 1 --sizes 8");
    folder.write(
        "bruck.json",
        &folder.text(&format!("export --algorithm bruck:radix=3 {job}")),
    );
    folder.text(&format!("synthesize {job} --budget 1 --save alone.json"));
    folder.text(&format!(
        "synthesize {job} --budget 1 --schedule bruck.json --save beside.json"
    ));
    assert_eq!(folder.read("beside.json"), folder.read("alone.json"));
}

#[test]
fn a_tuning_table_names_a_synthesized_winner() {
    let folder = folder();
    let tuned = folder.rows(&format!(
        "tune {JOB} --budget 2000 --synthesize --table tuned.toml"
    ));
    assert_eq!(tuned[0]["algorithm"], "synthesized");
    let auto = folder.rows(&format!(
        "compare {JOB} --algorithm auto --tuning tuned.toml"
    ));
    assert_eq!(auto[0]["latency_us"], tuned[0]["latency_us"]);
}

#[test]
fn what_cannot_be_made_or_kept_is_refused() {
    let folder = folder();
    folder.refuses("synthesize --machine loggops --nodes 2", "topology");
    folder.refuses("synthesize --nodes 1000 --ranks-per-node 6", "5,000 ranks");
    folder.refuses("synthesize --nodes 8 --max-messages 100", "--max-messages");
    folder.refuses(
        "synthesize --nodes 2 --sizes 8,16 --save made.json",
        "one schedule",
    );
    folder.refuses(
        "synthesize --machine torus.toml --save torus.toml",
        "--save",
    );
    assert!(!folder.path("made.json").exists());
}
