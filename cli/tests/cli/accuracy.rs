//! `calibrate` and `validate`.

use serde_json::Value;

use crate::command::{Folder, number};

const TABLE: &str = "job,collective,algorithm,nodes,ranks,bytes,measured_us,note
a,allgather,ring,4,8,8,12.5,first
a,allgather,bruck,4,8,8,7.25,
a,allgather,bruck,4,8,65536,,unmeasured
b,allgather,in-house,3,3,8,5,not one of ours
";

#[test]
fn a_resumed_file_keeps_its_ranges() {
    let folder = Folder::new();
    let line = "compare --machine lumi --nodes 4 --algorithm ring --sizes 8 --resume rows.csv";
    let fresh = folder.rows(line);
    assert!(fresh[0]["low_us"].as_f64() < fresh[0]["high_us"].as_f64());
    let resumed = folder.rows(line);
    for field in ["low_us", "high_us", "trusted_lead"] {
        assert_eq!(resumed[0][field], fresh[0][field]);
    }
}

#[test]
fn validate_predicts_what_compare_does() {
    let folder = Folder::new();
    folder.write("t.csv", TABLE);
    let rows = folder
        .rows("validate t.csv --machine leonardo --set measured.timing=common-start --plot t.svg");
    let after_barrier = folder.rows("validate t.csv --machine leonardo");
    assert!(after_barrier[1]["predicted_us"].as_f64() > rows[1]["predicted_us"].as_f64());
    let compared = folder.rows(
        "compare --machine leonardo --collective allgather --algorithm bruck --nodes 4 \
         --ranks-per-node 2 --sizes 8,64k",
    );
    assert_eq!(rows[1]["predicted_us"], compared[0]["latency_us"]);
    assert_eq!(rows[2]["predicted_us"], compared[1]["latency_us"]);
    assert_eq!(
        (&rows[0]["note"], &rows[0]["ranks"]),
        (&"first".into(), &8.into())
    );
    assert!(rows[3]["predicted_us"].is_null() && rows[3]["skipped"].is_string());
    assert!(folder.read("t.svg").contains("<svg"));

    let saved = TABLE
        .replace(',', ";")
        .replace('.', ",")
        .replace('\n', "\r\n\r\n");
    folder.write("t.csv", &format!("\u{feff}Our runs\r\n{saved}"));
    assert_eq!(
        folder.rows("validate t.csv --machine leonardo"),
        after_barrier
    );
}

#[test]
fn a_row_that_cannot_be_predicted_costs_no_other() {
    let folder = Folder::new();
    folder.write(
        "t.csv",
        "collective,algorithm,nodes,bytes,measured_us
        gather,linear,9999,8,2
        allgather,bruck,64,8000000000000000,2
        allgather,bruck,8,8000000000000000,2
        allgather,ring,2048,8,2
        allgather,bruck,8,8,2",
    );
    let rows = folder
        .rows("validate t.csv --machine lumi --set link.node.bandwidth=1MB/s --max-messages 1000");
    let skipped: Vec<_> = rows.iter().map(|row| row["skipped"].is_string()).collect();
    assert_eq!(skipped, [true, true, true, true, false]);
    assert!(number(&rows[4], "predicted_us") > 0.0);
}

#[test]
fn an_allocation_moves_the_job() {
    let folder = Folder::new();
    folder.write(
        "t.csv",
        "job,collective,algorithm,nodes,bytes,measured_us\nj,gather,linear,2,8,2",
    );
    let time = |machine: &str, allocation: &str| {
        folder.write("a.csv", allocation);
        let rows = folder.rows(&format!(
            "validate t.csv --machine {machine} --allocation a.csv"
        ));
        number(&rows[0], "predicted_us")
    };
    let second_on = |place| {
        time(
            "leonardo",
            &format!("job,node,group,switch\nj,1,1,x\nj,2,{place}"),
        )
    };
    assert!(second_on("1,x") < second_on("1,y") && second_on("1,y") < second_on("2,x"));
    let second_is = |host| time("lumi", &format!("job,node\nj,nid005000\nj,{host}"));
    assert!(second_is("nid005123") < second_is("nid005124"));

    folder.write("a.csv", "job,node\nj,1\nj,1");
    folder.refuses(
        "validate t.csv --allocation a.csv",
        "a.csv: job j has 2 ranks on 1 nodes",
    );
    folder.write(
        "t.csv",
        "collective,algorithm,nodes,bytes,measured_us\ngather,linear,9999,8,2",
    );
    folder.refuses(
        "validate t.csv --machine lumi",
        "t.csv: line 2: the job needs 9999 nodes",
    );
}

#[test]
fn a_refit_finds_a_changed_value_and_a_left_out_job_has_no_say() {
    let folder = Folder::new();
    let machine = "format = 1\n[topology]\nkind = 'switch'\nnodes = 8\n[memory]\ncopy = '9 GB/s'\n\
        [protocol.eager]\n[nic]\nlatency = '1 us'\n[link.node]\nbandwidth = '2 GB/s' # fitted from 2 GB/s\n";
    folder.write("m.toml", machine);
    let measured = |nodes: u32, rate: &str| {
        folder.text(&format!(
            "compare --machine m.toml --set link.node.bandwidth={rate} --collective allgather \
             --algorithm ring --nodes {nodes} --sizes 64k..4MiB --format csv"
        ))
    };
    folder.write("t.csv", &measured(4, "3GB/s"));
    folder.write(
        "fitted.toml",
        &folder.text("validate t.csv --machine m.toml --refit"),
    );
    for row in folder.rows("validate t.csv --machine fitted.toml") {
        assert!((number(&row, "predicted_us") / number(&row, "measured_us") - 1.0).abs() < 0.01);
    }

    // The two jobs disagree, so each is predicted as the other behaved.
    folder.write("t.csv", &(measured(4, "3GB/s") + &measured(8, "1.5GB/s")));
    for row in folder.rows("validate t.csv --machine m.toml --leave-one-job-out") {
        let ratio = number(&row, "predicted_us") / number(&row, "measured_us");
        assert!(
            if row["nodes"] == 4 {
                ratio > 1.6
            } else {
                ratio < 0.65
            },
            "{row}"
        );
    }
    for (mark, cause) in [
        ("", "marks nothing to fit"),
        ("fitted from 2 us", "a bandwidth needs a unit"),
    ] {
        folder.write("m.toml", &machine.replace("fitted from 2 GB/s", mark));
        folder.refuses("validate t.csv --machine m.toml --refit", cause);
    }
}

#[test]
fn a_fold_is_the_refit_to_the_other_jobs() {
    let folder = Folder::new();
    let head = "job,collective,algorithm,nodes,bytes,measured_us\n";
    let a = "a,allgather,ring,4,8,20\na,allgather,ring,4,1048576,900\n";
    let b = "b,allgather,ring,8,8,9\nb,allgather,ring,8,1048576,700\n";
    folder.write("both.csv", &[head, a, b].concat());
    folder.write("b.csv", &[head, b].concat());
    folder.write(
        "m.toml",
        &folder.text("validate b.csv --machine lumi --refit"),
    );
    let folds = folder.rows("validate both.csv --machine lumi --leave-one-job-out");
    let refitted = folder.rows("validate both.csv --machine m.toml");
    for (fold, row) in folds.iter().zip(&refitted).take(2) {
        assert_eq!(number(fold, "predicted_us"), number(row, "predicted_us"));
    }
}

#[test]
fn loggops_is_fitted_by_both_commands() {
    let folder = Folder::new();
    let measured = folder.text(
        "compare --machine loggops:L=900,o=250,g=300,G=0.1 --collective allgather \
         --algorithm ring --algorithm bruck --algorithm direct --nodes 8 --sizes 8,512,32k --format csv",
    );
    folder.write("t.csv", &measured);
    for command in ["validate t.csv --refit", "calibrate t.csv"] {
        folder.write(
            "m.toml",
            &folder.text(&format!("{command} --machine loggops")),
        );
        for row in folder.rows("validate t.csv --machine m.toml") {
            let ratio = number(&row, "predicted_us") / number(&row, "measured_us");
            assert!((ratio - 1.0).abs() < 0.1, "{command}: {row}");
        }
    }
    assert!(
        folder
            .text("calibrate t.csv --machine loggops:o=123")
            .contains(",o=123,")
    );
}

#[test]
fn calibrate_prints_a_machine_that_reproduces_the_benchmark() {
    let folder = Folder::new();
    let row = |power| {
        format!(
            "0: {} {:.2}\n",
            1 << power,
            2.0 + f64::from(1 << power) / 1e3
        )
    };
    let rows: String = (0..22).map(row).collect();
    folder.write(
        "log",
        &format!("0: # OSU MPI Latency Test v7.4\n0: # Size Avg Latency(us)\n{rows}"),
    );
    for topology in ["switch", "fat-tree", "dragonfly", "dragonfly+", "torus"] {
        folder.write(
            "m.toml",
            &folder.text(&format!("calibrate log --topology {topology} --nodes 600")),
        );
        let rows = folder.rows("compare --machine m.toml --collective gather --algorithm linear --nodes 2 --sizes 8,1MiB");
        for (row, expected) in rows.iter().zip([2.01, 1050.6]) {
            assert!(
                (number(row, "latency_us") / expected - 1.0).abs() < 0.02,
                "{topology}: {row}"
            );
        }
    }
}

#[test]
fn calibrate_reads_every_format_of_bench() {
    let folder = Folder::new();
    for format in ["table", "csv", "json", "osu", "imb"] {
        let output = folder.text(&format!(
            "bench --backend threads --ranks 2 --collective allgather --algorithm bruck:radix=2 \
             --sizes 8,1k --iterations 3 --warmup 0 --format {format}"
        ));
        folder.write("out", &output);
        let rows = folder.rows("calibrate out --measured inside-node");
        let seen = |row: &Value| {
            (
                number(row, "nodes"),
                number(row, "ranks"),
                number(row, "bytes"),
            )
        };
        let seen: Vec<_> = rows.iter().map(seen).collect();
        assert_eq!(seen, [(1.0, 2.0, 8.0), (1.0, 2.0, 1024.0)], "{output}");
        assert!(
            rows[0]["benchmark"].as_str().unwrap().contains("bruck"),
            "{output}"
        );
    }
}
