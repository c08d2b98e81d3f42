use crate::command::Folder;

const COMPARE: &str = "compare --nodes 2,4 --sizes 0,8,1k --algorithm ring --algorithm bruck";

#[test]
fn saved_results_give_the_pictures_of_the_run() {
    let folder = Folder::new();
    folder.write(
        "table.csv",
        "collective,algorithm,nodes,ranks,bytes,measured_us,p25_us\nallgather,ring,2,2,8,4,n/a\n",
    );
    for command in [
        COMPARE,
        "bench --sizes 8,64 --iterations 5 --warmup 1 --no-pin",
        "validate table.csv",
    ] {
        let json = folder.text(&format!(
            "{command} --format json --plot run.svg --report run.html"
        ));
        folder.write(
            "saved.json",
            &format!("\u{feff}{}", json.replace('\n', "\r\n")),
        );
        assert_eq!(folder.text("plot saved.json"), folder.read("run.svg"));
        assert_eq!(folder.text("plot saved.json --report again.html"), "");
        assert_eq!(folder.read("again.html"), folder.read("run.html"));
        assert!(
            folder
                .read("run.html")
                .contains(&format!("gatherkit {command} --format json"))
        );
    }
}

#[test]
fn pictures_leave_the_normal_output_as_it_is() {
    let folder = Folder::new();
    assert_eq!(
        folder.text(&format!(
            "{COMPARE} --plot a.svg --against nodes --relative"
        )),
        folder.text(COMPARE)
    );
    assert!(folder.read("a.svg").contains(">Nodes<") && folder.read("a.svg").contains("÷ fastest"));
}

#[test]
fn a_bad_file_name_is_refused_before_the_run() {
    let folder = Folder::new();
    folder.write("results.json", "precious");
    for command in [
        "compare --nodes 2",
        "bench --sizes 8",
        "validate absent.csv",
        "plot results.json",
    ] {
        folder.refuses(
            &format!("{command} --plot absent/a.svg"),
            "cannot write absent/a.svg",
        );
        folder.refuses(
            &format!("{command} --report results.json"),
            "writes HTML, not JSON",
        );
        folder.refuses(&format!("{command} --plot a --report a"), "both name a");
    }
    folder.refuses("plot results.json --plot a.svg", "results.json: not JSON");
    folder.refuses("plot a b --label one", "one --label for each file");
    assert_eq!(folder.read("results.json"), "precious");
    assert_eq!(folder.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn a_study_is_drawn_as_its_flags_say() {
    let folder = Folder::new();
    let study = format!("{COMPARE} --machine loggops --vary L=100,900 --vary G=0,1,5");
    let flags = "--against G --overlay L --width 89mm --y-range 1..100";
    folder.text(&format!(
        "{study} {flags} --plot a.svg --winners w.svg --output a.json"
    ));
    assert_eq!(
        folder.text(&format!("plot a.json {flags}")),
        folder.read("a.svg")
    );
    assert!(
        folder.read("a.svg").contains("width=\"252.28pt\"") && folder.read("a.svg").contains(">G<")
    );
    assert!(folder.read("w.svg").contains("L = 900"));
    for (flags, cause) in [
        ("--against S", "expected one of: size, nodes, ranks, L, G"),
        ("--overlay machine", "a key that is varied"),
        ("--width 3", "such as 3.5in"),
        ("--width 1in", "20 times --font-size"),
        ("--y-range 0..10", "logarithmic"),
        ("--x-range 64..8", "end after it starts"),
        ("--plot x --winners ./x", "would be lost"),
    ] {
        folder.refuses(&format!("{study} {flags}"), cause);
        folder.refuses(&format!("plot a.json {flags}"), cause);
    }
}

#[test]
fn a_figure_names_its_settings_its_calls_and_its_noise() {
    let folder = Folder::new();
    folder.text(&format!(
        "{COMPARE} --machine qsnet2 --machine lumi --set nic.gap=1us --repeat 3 --plot a.svg"
    ));
    let svg = folder.read("a.svg");
    assert!(svg.contains("with nic.gap=1us") && svg.contains("each of 3 calls in a row"));
    folder.text("explain --nodes 2 --noise late=5us --plot b.svg");
    assert!(folder.read("b.svg").contains("with noise late=5us"));
}

#[test]
fn a_bound_that_all_layers_share_is_drawn_once() {
    let folder = Folder::new();
    folder.text(
        "compare --nodes 2 --sizes 8,1k --algorithm bruck --vary algorithm.radix=2,4 \
         --overlay algorithm.radix --plot a.svg",
    );
    let svg = folder.read("a.svg");
    let counts = ["class=\"bound\"", "lower bound"].map(|it| svg.matches(it).count());
    assert_eq!(counts, [1, 1]);
}

#[test]
fn every_machine_on_an_axis_is_named() {
    let folder = Folder::new();
    folder.text(
        "compare --nodes 2 --ranks-per-node 1 --sizes 4k --algorithm ring --against machine \
         --machine loggops:L=2500,o=1500,g=1000,G=6 --machine loggops:L=5000,o=1500,g=1000,G=6 \
         --machine qsnet2 --width column --plot a.svg",
    );
    let svg = folder.read("a.svg");
    let axis = svg.split_once("class=\"panel\"").unwrap().1;
    let axis = axis.split_once(">machine<").unwrap().0;
    assert!(
        ["L=2500", "L=5000", "qsnet2"]
            .iter()
            .all(|it| axis.contains(it)),
        "{axis}"
    );
}

#[test]
fn a_lead_too_small_to_trust_is_a_tie_on_the_map() {
    let folder = Folder::new();
    folder.text(
        "compare --machine lumi --nodes 16 --ranks-per-node 1 --sizes 8 --algorithm bruck \
         --algorithm recursive-doubling --winners a.svg",
    );
    let svg = folder.read("a.svg");
    assert!(
        svg.contains("class=\"tie\"") && svg.contains("real jobs"),
        "{svg}"
    );
}
