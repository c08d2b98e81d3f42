//! No output replaces an input or another output, and no value is misread in silence.

use crate::command::{Folder, number};

const SMALL: &str = "--nodes 2 --ranks-per-node 1 --algorithm ring";

fn contents(folder: &Folder) -> Vec<(std::path::PathBuf, Option<Vec<u8>>)> {
    let paths = folder
        .path("")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path());
    let mut all = Vec::from_iter(paths.map(|path| (path.clone(), std::fs::read(path).ok())));
    all.sort();
    all
}

#[cfg(unix)]
#[test]
fn an_output_may_not_be_an_input_under_any_of_its_names() {
    let folder = Folder::new();
    folder.write("in", "8\n8\n");
    folder.write(
        "graph",
        "format = 1\n[topology]\nkind = \"graph\"\nfile = \"in\"\n",
    );
    std::fs::create_dir(folder.path("sub")).unwrap();
    std::fs::hard_link(folder.path("in"), folder.path("hard")).unwrap();
    for (link, target) in [("soft", "in"), ("here", "."), ("dangling", "new")] {
        std::os::unix::fs::symlink(target, folder.path(link)).unwrap();
    }
    let before = contents(&folder);
    let absolute = folder.path("in").display().to_string();
    let mut spellings = [
        "in",
        "./in",
        "sub/../in",
        "soft",
        "hard",
        "here/in",
        &absolute,
    ]
    .into_iter()
    .cycle();
    let shared = "--counts,--placement,--machine,--machine graph --title,--set topology.file=";
    for (command, inputs, outputs) in [
        ("compare", shared, "--output --resume --plot --report"),
        ("compare", "--tuning", "--output --resume --plot --report"),
        ("compare --output other", "--resume", "--plot --report"),
        ("explain", shared, "--plot --timeline --trace"),
        (
            "tune",
            "--counts,--placement,--machine,--export mpich --base",
            "--output --table",
        ),
        ("tune", "--measured", "--table"),
        ("bench", "--counts,--tuning", "--plot --report"),
        (
            "validate",
            ",other --allocation,other --machine",
            "--plot --report",
        ),
        ("plot", ",other", "--plot --report"),
    ] {
        for input in inputs.split(',') {
            let input = format!("{input} in").replace("= ", "=");
            for (output, name) in outputs.split(' ').zip(&mut spellings) {
                folder.refuses(
                    &format!("{command} {input} {output} {name}"),
                    "the input would be lost",
                );
            }
        }
    }
    for outputs in [
        "tune --table new --output ./new",
        "tune --table dangling --resume here/new",
        "compare --plot new --output sub/../new",
        "compare --report soft --plot hard",
        "explain --plot new --trace dangling",
    ] {
        folder.refuses(outputs, "one of them would be lost");
    }
    let by_variable = folder
        .command("compare --plot soft")
        .env("GATHERKIT_TUNING", "in")
        .output();
    let message = String::from_utf8(by_variable.unwrap().stderr).unwrap();
    assert!(
        message.contains("GATHERKIT_TUNING and --plot both name soft"),
        "{message}"
    );
    let stdout = std::fs::File::options()
        .append(true)
        .open(folder.path("in"))
        .unwrap();
    let redirected = folder
        .command("compare --output hard")
        .stdout(stdout)
        .output();
    assert_eq!(redirected.unwrap().status.code(), Some(2));
    assert_eq!(contents(&folder), before);
}

#[cfg(unix)]
#[test]
fn names_that_only_look_alike_are_written_and_links_are_kept() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("ramp", folder.path("link")).unwrap();
    for save in [
        "--output link",
        "--output ramp --resume ./ramp",
        "--resume link",
    ] {
        folder.text(&format!(
            "compare {SMALL} --counts ramp {save} --plot qsnet2"
        ));
    }
    assert!(folder.path("link").is_symlink() && folder.read("ramp").contains("latency_us"));
}

#[test]
fn an_ending_that_promises_another_format_is_refused() {
    let folder = Folder::new();
    for (line, cause) in [
        (
            "compare --output x.tex",
            "--output writes JSON or CSV, not TEX",
        ),
        (
            "compare --resume x.XLSX",
            "--resume writes JSON or CSV, not XLSX",
        ),
        ("compare --output x.csv.gz", "not GZ"),
        ("compare --plot x.tex", "name the file x.svg"),
        ("tune --output x.toml", "use --table"),
        ("tune --table x.json", "--table writes TOML"),
        ("explain --trace x.csv", "--trace writes JSON"),
    ] {
        folder.refuses(line, cause);
    }
    assert!(contents(&folder).is_empty());
    folder.text(&format!("compare {SMALL} --output x.out"));
    folder.write("x.tex", &folder.read("x.out"));
    folder.text(&format!("compare {SMALL} --resume x.tex"));
}

#[test]
fn a_value_that_may_not_mean_what_was_typed_is_explained() {
    let folder = Folder::new();
    let warning = |line: &str| {
        let output = folder.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let verify = "verify --algorithm linear --ranks-per-node 1";
    for (flags, expected) in [
        ("--nodes 4..980", "4 to 512, and leaves out 980"),
        ("--nodes 3..12", "4 to 8, and leaves out 3 and 12"),
        ("--nodes 2 --sizes 8..1000", "leaves out 1000"),
        ("--nodes 2 --set topology.taper=1,2", "is one value, 1.2"),
    ] {
        let warning = warning(&format!("{verify} {flags}"));
        assert!(warning.contains(expected), "{flags}: {warning}");
    }
    assert_eq!(
        warning(&format!("{verify} --nodes 4..12,12 --sizes 0..1k")),
        ""
    );
    assert!(warning("bench -m 8:20 -i 1 -x 0 --no-pin").contains("stops at 16"));
    for (flags, cause) in [
        ("--set topology.taper=1,2,4", "not a list"),
        ("--set bus.latency=1us,2us", "not a list"),
        ("--max-messages 1,5", "expected a whole number"),
        ("--max-messages 10,20,40", "expected a whole number"),
    ] {
        folder.refuses(&format!("compare {flags}"), cause);
    }
    folder.text(&format!("compare {SMALL} --max-messages 5,000,000"));
}

#[test]
fn calibration_uses_a_row_whose_algorithm_has_a_note() {
    let folder = Folder::new();
    let job = "--collective allgather --nodes 1 --ranks-per-node 6 --sizes 8..64k --format json";
    let json = folder.text(&format!("compare {job} --algorithm recursive-doubling"));
    assert!(json.contains("ranks folded)"), "{json}");
    folder.write("bench.json", &json.replace("\"compare\"", "\"bench\""));
    let residuals = folder.rows("calibrate bench.json --measured inside-node");
    assert_eq!((residuals.len(), number(&residuals[0], "ranks")), (14, 6.0));
}

#[test]
fn an_output_may_not_be_a_schedule_of_the_tuning_table() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("sub")).unwrap();
    folder.write("sub/made.json", "{}");
    folder.write(
        "sub/table.toml",
        "format = 2\n[[rule]]\ncollective = \"gather\"\nnodes = 4\nranks = 4\nfrom_bytes = 0\n\
         schedule = \"made.json\"\n",
    );
    for output in ["compare --output", "explain --trace"] {
        let line = format!("{output} sub/made.json --tuning sub/table.toml");
        folder.refuses(&line, "the input would be lost");
    }
}
