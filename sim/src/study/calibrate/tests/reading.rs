//! Tables as tools print them, and as logs, mail and people change them.

use super::super::probe::Probe;
use super::super::*;
use super::{ALLGATHER, BANDWIDTH, LATENCY, calibrate, table};

const LOG: &str = "job 7 starts
# OSU MPI Allgather Latency Test v7.4
# Datatype: MPI_CHAR.
# Size   Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations  Validation
8        1.50              1.00              2.00             1000        Pass
[warning] 3 ports are down
64       2.50              2.00              3.00             1000        Pass
128      2.60
# OSU MPI Bandwidth Test v5.6
# Size      Bandwidth (MB/s)
1024        512.00
# Benchmarking Sendrecv
# #processes = 4
   #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]   Mbytes/sec
        0         1000         0.60         0.70         0.65         0.00
       16 out-of-mem.; needed X= 3.0 GB
# All processes entering MPI_Finalize
12 34 56 78 90 12
";

/// `text` with a prefix before each line. In `form`, `@` counts the lines and `%` is a weekday.
fn prefixed(form: &str, text: &str) -> String {
    let line = |(index, line): (usize, &str)| {
        let prefix = form.replace('@', &(7 + index).to_string());
        format!(
            "{}{line}\r\n",
            prefix.replace('%', ["Mon", "Tue"][usize::from(index > 4)])
        )
    };
    text.lines().enumerate().map(line).collect()
}

const PREFIXES: [&str; 23] = [
    "",
    "0: ",
    "  0:",
    "[0] ",
    "[1,0]<stdout>:",
    "[job,0]<stdout>: ",
    "node7: ",
    "% Mar  2 09:15:@ 2026[1,0]<stdout>:",
    "2026-03-02T09:15:@.25Z ",
    "2026-03-02 09:15:@,250 INFO [runner] ",
    "Mar  2 09:15:@ login1 job[4711]: ",
    "[17724429@] ",
    "[  @.500000] ",
    "slurm-17.out:@:",
    "    @\t",
    "> ",
    ">> > ",
    "// ",
    "# ",
    "+",
    "rank-0  | ",
    "größe 12 4096 ",
    "job42",
];

#[test]
fn tables_are_found_in_any_log() {
    let mut forms: Vec<String> = PREFIXES.map(|form| prefixed(form, LOG)).into();
    forms.push(format!("\u{feff}{}", LOG.replace('.', ",").to_uppercase()));
    forms.push(prefixed("\x1b[1;32m0: \x1b[0m", LOG).replace('\r', "\x1b[K\r"));
    forms.push(LOG.replace(' ', "\u{a0}"));
    forms.push(prefixed("algorithm_ring.out:", LOG));
    forms.push(prefixed("0: ", LOG).replace("0: 1024", "1: 4096 1.0\n0: 1024"));
    for text in forms {
        let tables = log::read(&plain_lines(&text));
        let found: Vec<_> = tables.iter().map(times).collect();
        assert_eq!(
            found,
            [vec![(8, 2.0), (64, 3.0)], vec![(1024, 2.0)], vec![(0, 0.7)]],
            "{text}"
        );
        assert_eq!(
            (&tables[0].damaged[..], tables[2].ranks),
            (&[8][..], Some(4)),
            "{text}"
        );
    }
}

#[test]
fn what_follows_a_table_is_not_its_rows() {
    let table = "# OSU MPI Latency Test v7.4\n# Size Latency (us)\n8 2.0\n4096 3.0\n";
    for (after, damaged) in [
        (
            "---\n #bytes #iterations t_min[usec] t_max[usec]\n2 1000 1.10 4.20\n",
            &[][..],
        ),
        ("Energy used:\n2026 12.5\n", &[6]),
    ] {
        let tables = log::read(&format!("{table}{after}"));
        assert_eq!(times(&tables[0]), [(8, 2.0), (4096, 3.0)], "{after}");
        assert_eq!(tables[0].damaged, damaged, "{after}");
    }
}

fn times(table: &timings::Timings) -> Vec<(u64, f64)> {
    assert_eq!(table.refusal, None);
    table.points.iter().map(|it| (it.bytes, it.us)).collect()
}

#[test]
fn pasted_and_saved_tables_give_the_same_times() {
    for text in [
        "# OSU MPI Latency Test v7.4\n\n| Size | Latency (us) |\n|---|--:|\n| 8 | 2.00 |\n| 1024 | 1200.5 |",
        "> **OSU MPI Latency Test**\n> | **Size** | **Latency (µs)** |\n> |8|2|\n> |1 KiB|1,200.50|",
        "I ran this: # OSU MPI Latency Test\n```\n\\# Size Latency (us)\n8\u{a0}2.0\n# 64 9.0\n1K 1200.5\n```",
        "OSU MPI Latency Test v7.4\nSize (bytes)\tLatency (us)\n8\t2,00\n1.024\t1.200,50",
        "\"# OSU MPI Latency Test\",\n\"# Size\",\"Latency (us)\"\n8,\"2,00\"\n\"1024\",\"1200,5\"",
        "# OSU MPI Latency Test;\n# Size;Latency (us)\n8;2,00\n;\n# Size;Latency (us)\n1024;1,2005E+03",
        "# OSU MPI-CUDA Latency Test\n# Send Buffer on HOST (H) and Receive Buffer on HOST (H)\n\
         # Size Latency (us)\n8,2.00\n1024, 1200.5",
    ] {
        let tables = log::read(text);
        let found: Vec<_> = tables.iter().map(times).collect();
        assert_eq!(found, [[(8, 2.0), (1024, 1200.5)]], "{text}");
        assert_eq!(tables[0].remarks(), [""; 0], "{text}");
    }
}

#[test]
fn jobs_that_print_at_once_are_kept_apart() {
    for [a, b] in [["0: ", "16: "], ["node1: ", "node2: "], ["lat | ", "bw | "]] {
        let first = prefixed(a, &table(LATENCY, 0..2, |n| n + 1.0));
        let second = prefixed(b, &table(BANDWIDTH, 0..2, |n| n * 2.0));
        let mixed = first.lines().zip(second.lines());
        let text: String = mixed.map(|(a, b)| format!("{a}\n{b}\n")).collect();
        let found: Vec<_> = log::read(&text).iter().map(times).collect();
        assert_eq!(
            found,
            [[(1, 2.0), (4, 5.0)], [(1, 0.5), (4, 0.5)]],
            "{text}"
        );
    }
    for text in [
        prefixed("0: ", LATENCY) + "0: 1 2.0\n1: 4 2.0",
        format!("{LATENCY}1 2.0\n> 4 2.0"),
    ] {
        let remarks = log::read(&text)[0].remarks();
        assert!(remarks[0].contains("prefix") && remarks[0].ends_with("line 4"));
    }
}

#[test]
fn bench_is_read_under_any_prefix() {
    let row = r#""collective": "gather", "algorithm": "linear", "nodes": 1, "ranks": 2, "bytes": 8, "latency_us": 1.5"#;
    for output in [
        format!("{{\n  \"format\": 1,\n  \"command\": \"bench\",\n  \"rows\": [\n{{{row}}}\n]\n}}"),
        format!("{{\"format\": 1, \"command\": \"bench\", \"rows\": [{{{row}}}]}}"),
        "collective,algorithm,nodes,ranks,bytes,latency_us\ngather,linear,1,2,8,1.5".to_owned(),
        "collective,algorithm,nodes,size,median_us\ngather,linear,2,8,1.5".to_owned(),
        "gather, 2 ranks on 1 node\n\nalgorithm size median\nlinear 8 B 1.50".to_owned(),
    ] {
        for form in PREFIXES {
            let text = plain_lines(&format!("job starts\n{}done", prefixed(form, &output)));
            let found: Vec<_> = bench::read(&text, true)
                .unwrap()
                .iter()
                .map(times)
                .collect();
            assert_eq!(found, [[(8, 1.5)]], "{text}");
        }
    }
}

#[test]
fn sentences_of_a_log_are_not_tables() {
    let said = "Running the OSU MPI Bandwidth test\ncollective algorithm: ring, 8 bytes\n";
    let text = format!("{said}{LATENCY}1 2.0\n# Size Latency (us)\n4096 2.4");
    let text = text.replace("Avg Latency(us)", "Latency (us)");
    let calibration = calibrate(&[(&text, &Setup::default())]).unwrap();
    assert_eq!(calibration.warnings(), [""; 0]);
    assert_eq!(calibration.residuals()[0].points.len(), 2);
}

const IMB_ROWS: &str =
    "#---\n #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n 8 1000 9.1 10.2 9.5\n";

/// The one size of the first table, as it would be simulated, and the warnings.
fn experiment(text: &str, setup: &Setup) -> (std::sync::Arc<gatherkit::Schedule>, Vec<String>) {
    let registry = Registry::builtin();
    let mut calibrator = Calibrator::new(&registry);
    calibrator.add("out", text, setup).unwrap();
    match &calibrator.curves[0].probes[..] {
        [Probe::Collective(schedule)] => (schedule.clone(), calibrator.warnings),
        other => panic!("{other:?}"),
    }
}

#[test]
fn imb_says_which_ranks_ran() {
    let (one, four) = (Setup::default(), Setup::default().with_ranks_per_node(4));
    let all: Vec<usize> = (0..16).collect();
    for (said, setup, nodes, warning) in [
        ("# #processes = 16 ", &one, &all[..], ""),
        ("# ( #processes = 16 ) ", &one, &all, ""),
        (
            "# #processes = 4; rank order (rowwise): \n#   0   4\n#   1   5",
            &four,
            &[0, 1, 0, 1],
            "",
        ),
        (
            "# #processes = 4\n# ( 12 additional processes waiting in MPI_Barrier)",
            &four,
            &[0; 4],
            "as inside one",
        ),
        (
            "# ( 2 groups of 2 processes each running simultaneous ) \n# Group 0: 0 4\n# Group 1: 1 5",
            &four,
            &[0, 1],
            "as if alone",
        ),
        ("#", &one, &[0, 1], "give --ranks"),
    ] {
        let text = format!("# Benchmarking Allgather \n{said}\n{IMB_ROWS}");
        let (schedule, warnings) = experiment(&prefixed("[0] ", &text), setup);
        let problem = schedule.problem();
        let found = problem
            .all_ranks()
            .map(|rank| problem.layout().node_index(rank));
        assert_eq!(Vec::from_iter(found), nodes, "{said}");
        assert!(warnings.concat().contains(warning) && warnings.is_empty() == warning.is_empty());
    }
}

#[test]
fn a_v_call_follows_the_librarys_rules_for_it() {
    for (name, library, algorithm) in [
        ("Gather", "openmpi", "binomial"),
        ("Gatherv", "openmpi", "linear"),
        ("Gatherv", "mpich", "linear"),
        ("Gatherv", "binomial", "binomial"),
        ("Allgather", "openmpi", "recursive-doubling"),
        ("Allgatherv", "openmpi", "gather-broadcast"),
    ] {
        let setup = Setup::default()
            .with_ranks(16)
            .with_algorithm(Spec::new(library));
        let osu = ALLGATHER.replace("Allgather", name) + "8 10.2";
        for text in [osu, format!("# Benchmarking {name}\n{IMB_ROWS}")] {
            let (schedule, _) = experiment(&text, &setup);
            assert_eq!(schedule.spec().name(), algorithm, "{text}");
            assert_eq!(schedule.problem().uniform_count(), Some(8));
        }
    }
}

#[test]
fn a_table_that_cannot_serve_says_why() {
    let osu = |title: &str, rest: &str| format!("# OSU {title} Test v7.4\n{rest}");
    let (latency, rate) = ("# Size Latency (us)\n1 0.6", "# Size Bandwidth (MB/s)\n1 5");
    let further = [
        (osu("MPI_Put Latency", latency), "not one that"),
        (osu("MPI_Get-CUDA Bandwidth", rate), "not one that"),
        (osu("NCCL-CUDA Latency", latency), "not one that"),
        (osu("MPI Latency Persistent", latency), "not one that"),
        (osu("MPI-CUDA Latency", latency), "device's memory"),
        (
            osu("MPI-ROCM Allgather Latency", latency),
            "device's memory",
        ),
        (
            osu(
                "MPI Bandwidth",
                "# Send Buffer on DEVICE (D) and Receive Buffer on HOST (H)\n",
            ) + rate,
            "device's memory",
        ),
        (
            format!("# IMB-MPI1-GPU Gather\n# Benchmarking Gather\n{IMB_ROWS}"),
            "device's memory",
        ),
        (
            format!("# Benchmarking Gather\n# #processes = many\n{IMB_ROWS}"),
            "line 2 gives no number",
        ),
        (
            "# Benchmarking PingPong\n#bytes #repetitions t[usec] defects\n8 9 1.0 4.00".to_owned(),
            "failed validation",
        ),
        (
            osu("MPI Latency", "# Size Latency (us) Transmit Size\n8 1.0 4"),
            "derived datatype",
        ),
        (
            osu("MPI Latency", "# Size (KB) Latency (us)\n8 1.0"),
            "their units",
        ),
        (
            osu("MPI Latency", "# Size Latency (ms)\n8 1.0"),
            "their units",
        ),
        (
            osu("MPI Latency", "# Size Latency (us) Latency (us)\n8 1.0 2.0"),
            "two of its columns",
        ),
        (format!("# Algorithm: ring\n# Benchmarking Allgatherv\n{IMB_ROWS}"), "unequal counts"),
        (r#"{"format": 1, "command": "bench", "arguments": ["--counts=ramp"], "rows": [{"collective": "gather",
            "algorithm": "linear", "nodes": 1, "ranks": 2, "bytes": 8, "latency_us": 1.5}]}"#.to_owned(), "unequal counts"),
        (format!("{LATENCY}8 1,250"), "line 3: `1,250`"),
        (
            format!("{LATENCY}8 1.25\n1 024 2.00"),
            "line 4 has more numbers",
        ),
        (
            format!("{LATENCY}1 2.0\n8 2.0\n1 9.0\n8 70.0"),
            "mixes two runs",
        ),
        (format!("{LATENCY}{rate}"), "without its title line"),
    ];
    for (text, reason) in [
        (
            "# OSU MPI Latency Test\n# Size Latency(us) Validation\n1 0.6 Fail",
            "failed validation (line 3)",
        ),
        (
            "# OSU MPI Bi-Directional Bandwidth Test\n# Size Bandwidth (MB/s)\n1 5",
            "not one that",
        ),
        ("# Size Latency (us)\n1 0.6", "without its title line"),
        (
            "# OSU MPI Latency Test\n# Size Latency (us)\n1 -nan\n2 0.00",
            "no row with a time",
        ),
        (
            "collective,algorithm,ranks,bytes,latency_us,valid\ngather,linear,2,8,1.5,false",
            "failed validation",
        ),
        ("{\"format\": 2, \"rows\": []}", "format 2"),
        ("# size count type time algbw busbw", "which collective"),
        ("hello", "holds no table"),
    ]
    .map(|(text, reason)| (text.to_owned(), reason))
    .into_iter()
    .chain(further)
    {
        let message = calibrate(&[(&text, &Setup::default())])
            .expect_err(&text)
            .to_string();
        assert!(
            message.contains(reason) && message.contains("out: "),
            "{message}"
        );
    }
}
