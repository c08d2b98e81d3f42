//! `--schedule` and `export`.

use serde_json::Value;

use crate::command::{Folder, number};

const JOB: &str = "--nodes 6 --ranks-per-node 1";
const GATHER: &str = include_str!("../../../tests/fixtures/schedule-v1.json");

/// A folder with the ring on 6 ranks in each format.
fn rings() -> Folder {
    let folder = Folder::new();
    for (name, to) in [
        ("ring.json", "json"),
        ("ring.xml", "msccl"),
        ("ring.goal", "goal"),
    ] {
        let line = format!("export --to {to} --algorithm ring --sizes 1k {JOB}");
        folder.write(name, &folder.text(&line));
    }
    folder
}

fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row[field].clone()).collect()
}

#[test]
fn an_exported_ring_is_the_ring() {
    let folder = rings();
    let files = "--schedule ring.json --schedule ring.xml --schedule ring.goal";
    let rows = folder.rows(&format!(
        "compare {files} --algorithm ring --machine loggops"
    ));
    assert_eq!(rows.len(), 4);
    for row in &rows {
        let job = ["nodes", "ranks", "bytes", "messages"].map(|field| number(row, field));
        assert_eq!(job, [6.0, 6.0, 1024.0, 30.0], "{row}");
        assert_eq!(row["latency_us"], rows[0]["latency_us"], "{row}");
        assert_eq!(row["proved"] == false, row["algorithm"] == "ring.goal");
    }
    let rows = folder.rows(&format!("verify {files} --counts 0,1,2,3,4,5 --in-place"));
    assert_eq!(column(&rows, "ok").to_string(), "[true,true,null]");
    assert_eq!(rows[0]["rounds"], 5);
    let again = folder.text("export --schedule ring.json");
    assert_eq!(again, folder.read("ring.json"));
}

#[test]
fn the_file_gives_what_the_flags_leave_open() {
    let folder = rings();
    folder.write("gather", GATHER);
    let nodes = |flags: &str| {
        let rows = folder.rows(&format!("verify --schedule ring.json {flags}"));
        column(&rows, "nodes").to_string()
    };
    assert_eq!(nodes("--ranks-per-node 2"), "[3]");
    assert_eq!(nodes("--nodes 1,2"), "[1,2]");
    assert_eq!(nodes("--schedule gather --algorithm qsnet"), "[6,6,4,4]");
    let rows = folder.rows("compare --schedule gather --sizes 8");
    assert_eq!(column(&rows, "algorithm").to_string(), r#"["./gather"]"#);
    assert!(number(&rows[0], "latency_us") > 0.0);
    folder.refuses("compare --schedule ring.xml --nodes 4", "is for 6 ranks");
    folder.refuses("explain --schedule gather --root 0", "is for root 1");
    folder.refuses(
        "verify --schedule gather --collective allgather",
        "is for gather",
    );
    folder.refuses("verify --schedule none.json", "none.json: ");
}

#[test]
fn a_file_runs_on_real_bytes() {
    let folder = rings();
    folder.write("gather.json", GATHER);
    for file in ["ring.xml", "gather.json"] {
        let line = format!("bench --schedule {file} --sizes 1,1001 -i 2 -x 0 --validate");
        assert_eq!(
            column(&folder.rows(&line), "algorithm"),
            Value::from([file; 2])
        );
    }
    folder.refuses("bench --schedule ring.goal", "cannot be run");
}

#[test]
fn a_wrong_file_is_never_timed_or_run() {
    let folder = rings();
    let wrong = folder
        .read("ring.json")
        .replacen("\"block\":0", "\"block\":1", 1);
    folder.write("wrong.json", &wrong);
    for command in ["verify", "compare", "explain", "bench", "export"] {
        let output = folder
            .command(&format!("{command} --schedule wrong.json"))
            .output();
        let output = output.unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains("wrong.json:7: transfer 0"), "{message}");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    }
}

#[test]
fn goal_is_explained_and_never_starred() {
    let folder = Folder::new();
    let text = "num_ranks 2
        rank 0 {\n a: calc 700\n b: send 100000b to 1 tag 5\n b requires a\n recv 8b from 1 }
        rank 1 {\n recv 100000b from -1 tag -1\n send 8b to 0 }";
    folder.write("a.goal", text);
    for machine in ["qsnet2", "loggops"] {
        let flags = format!("--schedule a.goal --machine {machine} --sizes 1MiB");
        let timed = &folder.rows(&format!("compare {flags}"))[0];
        let causes = folder.rows(&format!("explain {flags} --plot a.svg"));
        let total: f64 = causes.iter().map(|row| number(row, "time_us")).sum();
        assert!(
            (total - number(timed, "latency_us")).abs() < 1e-6,
            "{machine}"
        );
        assert!(folder.read("a.svg").contains("not proved"));
        let table = folder.text(&format!("compare {flags} --algorithm ring"));
        let is_starred = |name| {
            table
                .lines()
                .any(|it| it.contains(name) && it.contains('*'))
        };
        assert!(is_starred("ring") && !is_starred("a.goal"), "{table}");
    }
}

#[test]
fn a_changed_file_is_not_resumed() {
    let folder = rings();
    for (name, to) in [("ring.json", "json"), ("ring.goal", "goal")] {
        let line = format!("compare --schedule {name} --sizes 1k --resume {to}.csv");
        folder.text(&line);
        folder.text(&line);
        let other = folder.text(&format!("export --to {to} --algorithm bruck {JOB}"));
        folder.write(name, &other);
        folder.refuses(&line, &format!("{to}.csv"));
    }
}

#[test]
fn an_export_past_a_limit_names_it() {
    let folder = Folder::new();
    folder.refuses("export --to msccl --algorithm ring", "64 thread blocks");
    folder.refuses("export --to json --algorithm ring", "10,000,000");
    let line = "export --to msccl --algorithm recursive-doubling --nodes 64";
    folder.refuses(line, "limit of 71");
}

#[test]
fn the_thread_blocks_of_a_gpu_take_turns_to_send() {
    let gpu = |own: usize| {
        let block = |(id, peer): (usize, usize)| {
            let steps = [
                ("s", 2 * own),
                ("s", 2 * own + 1),
                ("r", 2 * peer),
                ("r", 2 * peer + 1),
            ];
            let steps = String::from_iter(steps.iter().enumerate().map(|(s, (kind, at))| {
                format!(r#"<step s="{s}" type="{kind}" srcbuf="o" srcoff="{at}" dstbuf="o" dstoff="{at}" cnt="1" depid="-1" deps="-1" hasdep="0"/>"#)
            }));
            format!(r#"<tb id="{id}" send="{peer}" recv="{peer}" chan="0">{steps}</tb>"#)
        };
        let blocks = String::from_iter((0..3).filter(|&peer| peer != own).enumerate().map(block));
        format!(r#"<gpu id="{own}" i_chunks="0" o_chunks="6" s_chunks="0">{blocks}</gpu>"#)
    };
    let (folder, gpus) = (Folder::new(), String::from_iter((0..3).map(gpu)));
    let head = r#"name="pairs" proto="Simple" nchannels="1" nchunksperloop="6" ngpus="3" coll="allgather" inplace="1""#;
    folder.write("pairs.xml", &format!("<algo {head}>{gpus}</algo>"));
    let table: Value = serde_json::from_str(&folder.text("export --schedule pairs.xml")).unwrap();
    let own = table["transfers"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["from"] == 0);
    assert_eq!(
        Vec::from_iter(own.map(|it| number(it, "to"))),
        [1.0, 2.0, 1.0, 2.0]
    );
}
