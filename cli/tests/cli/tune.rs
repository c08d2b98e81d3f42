//! `tune`, and `auto` with its table.

use crate::command::{Folder, number};

const JOB: &str = "--nodes 6 --ranks-per-node 2 --sizes 8,64k";

#[test]
fn the_winner_beats_every_default_and_auto_follows_the_table() {
    let folder = Folder::new();
    let winners = folder.rows(&format!("tune {JOB} --table tuned.toml"));
    let all = folder.rows(&format!("compare {JOB} --algorithm all"));
    let auto = folder.rows(&format!(
        "compare {JOB} --algorithm auto --tuning tuned.toml"
    ));
    assert_eq!(winners.len(), 4);
    for (winner, auto) in winners.iter().zip(&auto) {
        let rivals = all.iter().filter(|row| {
            (&row["collective"], &row["bytes"]) == (&winner["collective"], &winner["bytes"])
        });
        let best = rivals
            .map(|row| number(row, "latency_us"))
            .fold(f64::MAX, f64::min);
        // The search stops within 1% of the bound.
        assert!(
            number(winner, "latency_us") <= best.max(1.01 * number(winner, "bound_us")),
            "{winner}"
        );
        assert_eq!(
            (&auto["ran"], &auto["latency_us"]),
            (&winner["ran"], &winner["latency_us"])
        );
        assert!(number(winner, "openmpi_us") > 0.0 && number(winner, "mpich_us") > 0.0);
    }
    assert!(winners.iter().any(|winner| number(winner, "pruned") > 0.0));
}

#[test]
fn named_algorithms_keep_the_parameters_that_they_set() {
    let rows = Folder::new().rows("tune --nodes 6 --sizes 8 --collective gather --algorithm hierarchical:inter=tree,inter.radix=3");
    let winner = rows[0]["algorithm"].as_str().unwrap();
    assert!(winner.contains("inter=tree,inter.radix=3"), "{winner}");
}

#[test]
fn a_candidate_that_overflows_the_clock_is_passed_over() {
    let job =
        "--machine loggops:G=1000 --nodes 4 --ranks-per-node 1 --sizes 1TiB --collective allgather";
    let folder = Folder::new();
    folder.refuses(
        &format!("compare {job} --algorithm gather-broadcast"),
        "overflows",
    );
    let rows = folder.rows(&format!(
        "tune {job} --algorithm gather-broadcast --algorithm ring"
    ));
    assert_eq!(rows[0]["algorithm"], "ring");
}

const MEASURED: &str = "collective,algorithm,ran,nodes,ranks,bytes,latency_us
allgather,native,native,2,8,16,0.5
allgather,auto,bruck:radix=2 (a remark),2,8,16,1
allgather,ring,ring,2,8,16,2
allgather,bruck,bruck:radix=2,2,8,1024,9
allgather,ring,ring,2,8,1024,8
allgather,direct,direct,2,8,1024,7
";

#[test]
fn measurements_give_a_table_that_switches_between_the_sizes() {
    let folder = Folder::new();
    folder.write("bench.csv", MEASURED);
    folder.text("tune --measured bench.csv --table tuned.toml");
    let rows = folder.rows("compare --collective allgather --nodes 2 --sizes 127,128 --algorithm auto --tuning tuned.toml");
    let names: Vec<_> = rows
        .iter()
        .map(|row| row["ran"].as_str().unwrap().split(':').next().unwrap())
        .collect();
    assert_eq!(names, ["bruck", "direct"]);
}

#[test]
fn exports_state_sizes_as_each_library_means_them() {
    let folder = Folder::new();
    folder.write("bench.csv", MEASURED);
    let numbers = |flags: &str| {
        let rules = folder.text(&format!("tune --export openmpi --measured {flags}"));
        let words = |line| str::split(line, '#').next().unwrap().split_whitespace();
        rules.lines().flat_map(words).collect::<Vec<_>>().join(" ")
    };
    // Bruck's fan-out is 2.
    assert_eq!(
        numbers("bench.csv --size-rules allgather"),
        "2 0 1 8 2 0 2 2 0 1024 4 0 0 1 1 8 2 0 2 2 0 128 3 0 0"
    );
    assert_eq!(numbers("bench.csv"), "2 0 1 8 1 0 0 0 0 1 1 8 1 0 0 0 0");

    // A gather's rule may depend on the size only on request.
    folder.write(
        "gather.csv",
        "collective,algorithm,ran,nodes,ranks,bytes,latency_us
gather,linear-sync,linear-sync,1,4,256,1
gather,binomial,binomial,1,4,4096,1
gather,binomial,binomial,1,8,256,1
gather,binomial,binomial,1,8,4096,1
",
    );
    assert_eq!(numbers("gather.csv"), "1 9 2 4 1 0 0 0 0 8 1 0 2 0 0");
    assert_eq!(
        numbers("gather.csv --size-rules all"),
        "1 9 2 4 2 0 3 0 0 4096 2 0 0 8 1 0 2 0 0"
    );

    let branch = r#"{"comm_type=intra": {"algorithm=MPIR_x": {}}, "comm_type=inter": {}}"#;
    folder.write("base.json", &format!(r#"{{"collective=bcast": {{}}, "collective=allgather": {branch}, "collective=allgatherv": {branch}}}"#));
    let tree: serde_json::Value = serde_json::from_str(
        &folder.text("tune --measured bench.csv --export mpich --base base.json"),
    )
    .unwrap();
    let sizes = &tree["collective=allgather"]["comm_type=intra"]["comm_size=any"]["comm_size=any"];
    assert_eq!(
        sizes.to_string(),
        r#"{"total_msg_size<1024":{"algorithm=MPIR_Allgather_intra_brucks":{}},"total_msg_size=any":{"algorithm=MPIR_Allgather_intra_ring":{}}}"#
    );
    assert!(tree["collective=bcast"].is_object());
    folder.refuses("tune --export mpich", "needs --base FILE");
    folder.refuses(
        "tune --export mpich --base bench.csv",
        "bench.csv: it is not MPICH's selection file",
    );
}

#[test]
fn measurements_from_a_spreadsheet_give_the_same_winners() {
    let folder = Folder::new();
    folder.write("clean.csv", MEASURED);
    let saved = MEASURED.replace(',', ";").replace("0.5", "0,5");
    let saved = saved.replace("latency_us", "Latency (µs)");
    let saved = saved.replace("1024", "1 KiB");
    folder.write("saved.csv", &format!("Run 7\n\n{saved};;;\n"));
    assert_eq!(
        folder.rows("tune --measured saved.csv"),
        folder.rows("tune --measured clean.csv")
    );
    folder.write("bad.csv", &MEASURED.replace("0.5", "fast"));
    folder.refuses(
        "tune --measured bad.csv",
        "bad.csv: line 2: `fast` under `latency_us`",
    );
}

#[test]
fn a_run_that_gave_wrong_data_cannot_win() {
    let folder = Folder::new();
    folder.write(
        "bench.csv",
        "collective,algorithm,ran,nodes,ranks,bytes,latency_us,valid
allgather,direct,direct,2,8,16,1,FALSE
allgather,ring,ring,2,8,16,2,TRUE
",
    );
    let rows = folder.rows("tune --measured bench.csv");
    assert_eq!(rows[0]["algorithm"], "ring");
}

#[test]
fn no_budget_gives_a_winner_that_is_slower_than_auto() {
    for budget in ["1", "2e3", "1e5"] {
        let line = format!("tune --nodes 24 --sizes 8,1k --budget {budget}");
        for row in Folder::new().rows(&line) {
            for default in ["auto_us", "openmpi_us", "mpich_us"] {
                assert!(number(&row, "latency_us") <= number(&row, default), "{row}");
            }
        }
    }
}

#[test]
fn under_noise_the_winner_has_the_least_median() {
    let job = "--collective allgather --nodes 6 --ranks-per-node 2 --sizes 8";
    let noise = "--noise period=20us,duration=5us --runs 5 --seed 3";
    let (folder, latency) = (Folder::new(), |row: &_| number(row, "latency_us"));
    let winner = &folder.rows(&format!("tune {job} {noise}"))[0];
    let quiet = &folder.rows(&format!("tune {job}"))[0];
    assert!(latency(winner) > latency(quiet) && number(winner, "runs") == 5.0);

    let name = winner["algorithm"].as_str().unwrap();
    let rivals = format!("--algorithm {name} --algorithm auto --algorithm all");
    let rows = folder.rows(&format!("compare {job} {noise} {rivals}"));
    assert_eq!(latency(&rows[0]), latency(winner));
    assert_eq!(latency(&rows[1]), number(winner, "auto_us"));
    assert!(rows.iter().all(|row| latency(row) >= latency(winner)));
    folder.refuses("tune --runs 5", "--runs needs --noise");
}
