//! `gatherkit machine`, and machine files in other commands.

use crate::command::Folder;

#[test]
fn an_edited_preset_and_set_agree() {
    let folder = Folder::new();
    let preset = folder.text("machine show qsnet2");
    folder.write("mine.toml", &preset.replace("900 MB/s", "300 MB/s"));
    let latency = |machine: &str| {
        let line = format!("compare --algorithm ring --nodes 4 --sizes 4k {machine}");
        folder.rows(&line)[0]["latency_us"].as_f64().unwrap()
    };
    let edited = latency("--machine mine.toml");
    assert_eq!(edited, latency("--set bus.bandwidth=300MB/s"));
    assert!(edited > latency(""));
}

#[test]
fn faults_name_the_file_and_the_line() {
    let folder = Folder::new();
    folder.write("bad.toml", "format = 1\n\n[nic]\ncout = 2\n");
    folder.refuses("machine show bad.toml", "bad.toml, line 4: unknown key");
    folder.refuses("machine show absent.toml", "absent.toml");
    folder.refuses("machine dot loggops", "no topology");
    let dot = folder.text("machine dot qsnet2 --set topology.stages=2");
    assert!(dot.starts_with("graph {") && dot.contains("n15"));
}

#[test]
fn every_command_reports_a_rounded_taper() {
    for command in [
        "compare --nodes 2 --sizes 8",
        "tune --nodes 2 --sizes 8",
        "explain --nodes 2",
        "machine show qsnet2",
    ] {
        let line = format!("{command} --set topology.taper=3");
        let output = Folder::new().command(&line).output().unwrap();
        let warnings = String::from_utf8(output.stderr).unwrap();
        assert_eq!(warnings.matches("is built as 4:1").count(), 1, "{command}");
    }
}

#[test]
fn named_hosts_keep_their_places_in_every_command() {
    let folder = Folder::new();
    let named = "machine show qsnet2 --set topology.stages=2 --set job.allocation=spread \
                 --set topology.hosts=ant[01-08],bee[1-8].example.org";
    folder.write("named.toml", &folder.text(named));
    folder.write(
        "ping.goal",
        &folder.text("goal export --algorithm ring --nodes 2 --ranks-per-node 1"),
    );
    for (command, field) in [
        ("compare --algorithm ring --sizes 8", "latency_us"),
        ("goal run ping.goal", "finish_ns"),
    ] {
        let time = |job: &str| {
            folder.rows(&format!("{command} --machine named.toml {job}"))[0][field].clone()
        };
        let (near, far) = (
            time("--placement ANT01.lan,ant02"),
            time("--placement bee2,ant01"),
        );
        assert_eq!(near, time("--placement 0,1 --set job.allocation=0,1"));
        assert_eq!(far, time("--placement 0,1 --set job.allocation=9,0"));
        assert!(near.as_f64() < far.as_f64());
    }
    for command in ["compare", "tune --sizes 8", "explain", "goal run ping.goal"] {
        let line = format!("{command} --placement ant01,ant09");
        folder.refuses(&format!("{line} --machine named.toml"), "no host ant09");
        let output = folder.command(&line).output().unwrap();
        let warnings = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && warnings.contains("qsnet2 has no host names"));
    }
    let on_named = "compare --machine named.toml";
    folder.refuses(
        &format!("{on_named} --placement ant01.a,ant01.b"),
        "are one host",
    );
    folder.refuses(
        &format!("{on_named} --placement ant01,bee1.other.org"),
        "no host",
    );
    folder.refuses(
        &format!("{on_named} --set topology.hosts=a[1-17]"),
        "17 names for 16",
    );
    folder.refuses(
        &format!("{on_named} --set topology.hosts=a,A"),
        "listed twice",
    );
}
