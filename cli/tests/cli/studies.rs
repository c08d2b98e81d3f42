//! `--vary`, several machines, what a row says of its origin, and tables for papers.

use serde_json::Value;

use crate::command::{Folder, number};

const JOB: &str = "compare --collective allgather --nodes 5 --ranks-per-node 2 --sizes 4k";

#[test]
fn each_variant_has_the_time_of_its_own_command() {
    let folder = Folder::new();
    let rows = folder.rows(&format!(
        "{JOB} --algorithm bruck --algorithm ring --machine qsnet2 --machine lumi \
         --set nic.gap=1us --vary link.node.bandwidth=0.2GB/s,800MB/s --vary algorithm.radix=2,4"
    ));
    assert_eq!(rows.len(), 16);
    for row in rows.iter().step_by(3) {
        let fields = [
            "machine",
            "settings",
            "link.node.bandwidth",
            "algorithm",
            "algorithm.radix",
        ];
        let [machine, settings, link, algorithm, radix] =
            fields.map(|it| row[it].as_str().unwrap());
        let algorithm = algorithm.replace("bruck", &format!("bruck:radix={radix}"));
        let alone = &folder.rows(&format!(
            "{JOB} --machine {machine} --set {settings} --set link.node.bandwidth={link} --algorithm {algorithm}"
        ))[0];
        assert_eq!(
            (&row["latency_us"], &row["ran"]),
            (&alone["latency_us"], &alone["ran"])
        );
    }
    assert_eq!(rows[0]["link.node.bandwidth"], "0.2GB/s");
    let text = folder.text(&format!(
        "{JOB} --algorithm bruck --algorithm ring --vary algorithm.radix=2,4"
    ));
    let lines = ["bruck radix=2", "bruck radix=4", "ring", "* "].map(|it| text.matches(it).count());
    assert_eq!(lines, [1, 1, 1, 2], "{text}");
}

#[test]
fn a_varied_sweep_can_grow_and_be_resumed() {
    for file in ["rows.json", "rows.csv"] {
        let folder = Folder::new();
        let line = format!(
            "{JOB} --algorithm bruck --algorithm ring --machine loggops --noise late=9us --runs 6 --each-run \
             --vary algorithm.radix=2,3 --vary g=500 --vary G=1"
        );
        let first = folder.rows(&format!("{line} --output {file}"));
        let bound = first[0]["bound_us"].to_string();
        folder.write(file, &folder.read(file).replace(&bound, "0.5"));
        let mut whole = folder.rows(&format!("{line},7.0"));
        for row in whole.iter_mut().filter(|row| row["G"] == "1") {
            row["bound_us"] = 0.5.into();
        }
        assert_eq!(folder.rows(&format!("{line},7.0 --resume {file}")), whole);
    }
}

#[test]
fn senseless_axes_are_refused() {
    let folder = Folder::new();
    let many = Vec::from_iter((1..=40).map(|it| it.to_string())).join(",");
    for (flags, cause) in [
        ("--vary bus.bandwidth", "expected KEY=A,B,C"),
        ("--vary nic.count=1,,2", "expected KEY=A,B,C"),
        ("--vary bus.bandwith=1GB/s", "did you mean `bandwidth`?"),
        ("--vary nic.count=1,1", "`1` is given twice"),
        (
            "--vary nic.count=1,2 --set NIC.count=3",
            "`nic.count` is given twice",
        ),
        ("--machine lumi --machine lumi", "`lumi` is given twice"),
        (
            "--algorithm ring --vary algorithm.radix=2",
            "has a parameter `radix`",
        ),
        (
            "--algorithm bruck --vary algorithm.radix=2,1",
            "cannot be `1`",
        ),
        (
            "--algorithm bruck:radix=3 --vary algorithm.radix=2",
            "given twice",
        ),
        (
            &format!("--vary nic.count={many} --vary topology.taper={many}"),
            "limit of 1,000",
        ),
        (
            "--vary job.ranks_per_node=1,2",
            "--ranks-per-node overrides",
        ),
        ("--vary job.nodes=2,4", "--nodes overrides"),
        ("--each-run", "--noise"),
    ] {
        folder.refuses(&format!("{JOB} {flags}"), cause);
    }
    let shapes = "--set topology.kind=torus --set job.nodes=5 --vary topology.dimensions=[3,2],[6]";
    assert_eq!(
        folder.rows(&format!("{JOB} --algorithm ring {shapes}"))[0]["topology.dimensions"],
        "[3,2]"
    );
}

#[test]
fn a_noisy_row_gives_its_origin_its_runs_and_an_interval_for_the_median() {
    let line = format!("{JOB} --algorithm ring --noise late=50us --seed 7 --each-run");
    let row = &Folder::new().rows(&line)[0];
    assert_eq!(
        (&row["machine"], &row["settings"], number(row, "seed")),
        (&"qsnet2".into(), &Value::Null, 7.0)
    );
    assert!(row["noise"].as_str().unwrap().contains("late="));
    let mut runs: Vec<f64> = serde_json::from_value(row["runs_us"].clone()).unwrap();
    assert_eq!(
        runs[0],
        number(
            &Folder::new().rows(&format!("{line} --runs 1"))[0],
            "latency_us"
        )
    );
    runs.sort_by(f64::total_cmp);
    // Of 20 runs, the 6th and the 15th hold the median with a chance of 95.9%.
    let fields = ["median_low_us", "latency_us", "median_high_us"];
    assert_eq!(
        fields.map(|it| number(row, it)),
        [runs[5], runs[9], runs[14]]
    );
    assert!(Folder::new().rows(&format!("{line} --runs 5"))[0]["median_low_us"].is_null());
}

#[test]
fn tables_for_papers_mark_the_winner_and_keep_text_as_text() {
    let folder = Folder::new();
    let line =
        "compare --nodes 16 --sizes 8 --algorithm ring --algorithm bruck --set name=a_b&c%|<i>\\x";
    let find = |text: &str, start: &str| {
        text.lines()
            .find(|it| it.trim().starts_with(start))
            .unwrap()
            .to_owned()
    };
    let latex = folder.text(&format!("{line} --format latex"));
    assert!(
        latex.contains(r"a\_b\&c\%$|$$<$i$>$\textbackslash{}x") && latex.is_ascii(),
        "{latex}"
    );
    assert!(
        find(&latex, "bruck &").contains(r"\textbf{") && !find(&latex, "ring &").contains("textbf")
    );
    let greek = folder.text(&format!("{line}α-β≈Δ --format latex"));
    assert!(
        greek.contains(r"$\alpha$-$\beta$$\approx$$\Delta$") && greek.is_ascii(),
        "{greek}"
    );
    let markdown = folder.text(&format!("{line} --format markdown"));
    assert!(markdown.contains(r"a\_b\&c%\|\<i\>\\x"), "{markdown}");
    assert!(find(&markdown, "| bruck").contains("**") && !find(&markdown, "| ring").contains('*'));
    for command in [
        "list",
        "verify --nodes 2",
        "tune --nodes 2 --sizes 8",
        "bench --sizes 8 -i 1 -x 0 --no-pin",
    ] {
        let latex = folder.text(&format!("{command} --format latex"));
        assert!(
            latex.contains(r"\begin{tabular}") && latex.is_ascii(),
            "{latex}"
        );
    }
}

#[test]
fn repeated_calls_overlap_and_keep_above_their_bound() {
    let folder = Folder::new();
    // Between two ranks a call is o + L + o, and in a stream of them only one o counts.
    let pair = "compare --collective gather --algorithm linear --nodes 2 --ranks-per-node 1 --sizes 1 \
                --machine loggops:L=3000,o=1000,g=0,G=0";
    let time = |calls| {
        number(
            &folder.rows(&format!("{pair} --repeat {calls}"))[0],
            "latency_us",
        )
    };
    assert_eq!([1, 2, 8].map(time), [5.0, 3.0, 1.5]);
    for machine in [
        "qsnet2",
        "qsnet2 --set simulation.model=packet",
        "lumi",
        "loggops",
    ] {
        let line = format!(
            "compare --algorithm all --nodes 3 --ranks-per-node 2 --sizes 0,8,20k --machine {machine}"
        );
        let [once, often] = [1, 4].map(|calls| folder.rows(&format!("{line} --repeat {calls}")));
        for (once, often) in once.iter().zip(&often) {
            assert_eq!(once["messages"], often["messages"], "{often}");
            assert_ne!(once["key"], often["key"]);
            let time = often["latency_us"].as_f64();
            assert!(
                time.is_none_or(|time| time >= number(often, "bound_us")),
                "{often}"
            );
        }
    }
    folder.refuses("compare --repeat 0", "from 1 up");
    folder.refuses(&format!("{JOB} --repeat 1e6 --max-messages 1e6"), "limit");
}

#[test]
fn named_ranks_arrive_exactly_that_late() {
    let folder = Folder::new();
    folder.write("Late+1.csv", "rank,late_us\n2,700\n");
    for machine in ["qsnet2", "loggops"] {
        let line = format!(
            "compare --collective gather --algorithm linear --nodes 4 --sizes 8 --runs 1 --machine {machine}"
        );
        let time = |noise| {
            number(
                &folder.rows(&format!("{line} --noise {noise}"))[0],
                "latency_us",
            )
        };
        let named = time("late=700us,ranks=2");
        assert!((time("late=200us,ranks=2") + 500.0 - named).abs() < 1e-6);
        assert_eq!(time("arrivals=Late+1.csv+none"), named);
        assert!(time("late=700us,ranks=1,2-3") > named);
        folder.refuses(&format!("{line} --noise late=1us,ranks=99"), "rank 99");
    }
    let line = format!("{JOB} --algorithm ring --noise arrivals=Late+1.csv");
    folder.refuses(&format!("{line} --output Late+1.csv"), "would be lost");
    folder.text(&format!("{line} --output rows.json"));
    folder.write("Late+1.csv", "rank,late_us\n2,800\n");
    folder.refuses(
        &format!("{line} --resume rows.json"),
        "not a point of this sweep",
    );
}

#[test]
fn predicted_and_measured_rows_give_their_origin() {
    let folder = Folder::new();
    let table = "machine,collective,algorithm,nodes,bytes,measured_us\nours,gather,linear,2,8,2\n";
    folder.write("times.csv", table);
    let row = &folder.rows("validate times.csv --machine lumi --set nic.gap=1us")[0];
    let fields = ["machine", "predicted_machine", "settings"].map(|it| &row[it]);
    assert_eq!(fields, ["ours", "lumi", "nic.gap=1us"]);
    assert!(row["model"].is_string());
    let row = &folder.rows("bench --sizes 8 --iterations 2 --warmup 1 --no-pin --seed 7")[0];
    assert!(
        row["backend"] == "threads" && row["seed"] == 7 && row["host"].is_string(),
        "{row}"
    );
}

#[test]
fn a_table_says_which_leads_are_within_the_noise() {
    let folder = Folder::new();
    let line =
        "compare --collective gather --nodes 8 --sizes 8,1k --algorithm tree --algorithm auto";
    let noisy = folder.text(&format!("{line} --noise late=50us --format markdown"));
    assert!(
        noisy.contains("at 8 B the lead over tree is within the noise.")
            && !noisy.contains("at 1 KiB the lead"),
        "{noisy}"
    );
    assert!(!folder.text(line).contains("within the noise"));
}

#[test]
fn rows_of_one_size_say_which_problem_they_are() {
    let folder = Folder::new();
    let job = "--collective gather --algorithm binomial --nodes 4 --sizes 1k";
    let flags = "--counts ramp --placement round-robin --root 3";
    let row = &folder.rows(&format!("compare {job} {flags}"))[0];
    assert_eq!(
        ["counts", "placement", "root", "in_place"].map(|key| row[key].to_string()),
        ["\"ramp\"", "\"round-robin\"", "3", "false"]
    );
    let csv = folder.text(&format!("explain {job} --noise late=5us --format csv"));
    let first = csv.lines().nth(1).unwrap();
    assert!(
        first.contains(",qsnet2,") && first.ends_with(",binomial,late=5us,0"),
        "{csv}"
    );
}
