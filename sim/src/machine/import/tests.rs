//! Small files of each kind, and the machines that they make.

use gatherkit::input::compress_hosts;

use super::*;

fn import(files: &[&str]) -> Result<Imported, String> {
    let mut importer = Importer::new();
    for text in files {
        importer.add("f", text).map_err(|error| error.to_string())?;
    }
    importer.build().map_err(|error| error.to_string())
}

fn file(files: &[&str]) -> String {
    import(files).unwrap().machine().to_toml()
}

fn edges(files: &[&str]) -> String {
    let text = file(files);
    text.split("\"\"\"")
        .nth(1)
        .unwrap()
        .trim()
        .replace('\n', ", ")
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "{parts:?} in {text}"
    );
}

const TREE: &str =
    "SwitchName=a Nodes=ant[1-2]\nSwitchName=b Nodes=ant3\nSwitchName=top Switches=a,b\n";

#[test]
fn a_tree_reads_alike_however_it_is_written() {
    for text in [
        TREE,
        "\u{feff}The tree\r\nSWITCHNAME = A  nodes=\"Ant1,ant2\" # left\r\n\r\nswitchname=b LinkSpeed=9 Nodes=ant3\r\nSwitchName=top \\\r\n Switches=a,\\ # more\r\n b",
        "$ scontrol show topology\nSwitchName=a Level=0 LinkSpeed=1 Nodes=ant[1-2] Switches=(null)\n\
         SwitchName=b Level=0 Nodes=ant3\nSwitchName=top Level=1 Nodes=ant[1-3] Switches=a,b\n",
    ] {
        assert_eq!(
            edges(&[text]),
            "n0 a, n1 a, n2 b, a top x2, b top x1",
            "{text}"
        );
        assert_eq!(
            import(&[text]).unwrap().machine().hosts(),
            ["ant1", "ant2", "ant3"]
        );
    }
    let (leaves, top) = TREE.split_at(TREE.find("SwitchName=top").unwrap());
    assert_eq!(
        edges(&[&format!("Include leaves\n{top}"), leaves]),
        edges(&[TREE])
    );
}

#[test]
fn parents_share_a_switch_and_cycles_and_islands_still_make_one_network() {
    let leaves = "SwitchName=a Nodes=ant[1-4]\nSwitchName=n7 Nodes=bee[1-2]\n";
    let above = |rest: &str| {
        edges(&[&format!("{leaves}{rest}")])
            .split("n5 switch_n7, ")
            .nth(1)
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        above("SwitchName=s Switches=a,n7\nSwitchName=t Switches=a,n7"),
        "a s x2, switch_n7 s x1, a t x2, switch_n7 t x1"
    );
    assert_eq!(
        above("SwitchName=s Switches=a,t\nSwitchName=t Switches=n7,s"),
        "a s x4, t s x2, switch_n7 t x2"
    );
    assert_eq!(
        above("SwitchName=idle"),
        "a assumed_root x4, switch_n7 assumed_root x2"
    );
    has(&import(&[leaves]).unwrap().warnings()[0], &["2 parts"]);
    let rails =
        "SwitchName=a Nodes=ant[1-2]\nSwitchName=b Nodes=ant[1-2]\nSwitchName=s Switches=a,b";
    assert_eq!(
        edges(&[rails]),
        "n0/0 a, n0/1 b, n1/0 a, n1/1 b, a s x2, b s x2"
    );
}

#[test]
fn block_sizes_make_levels() {
    let blocks = "BlockName=a Nodes=x[1-2]\nBlockName=b Nodes=x[3-4]\nBlockName=c Nodes=x[5-6]\nBlockSizes=2,4";
    has(
        &edges(&[blocks]),
        &["n5 c, a size4_0 x2, b size4_0 x2, c assumed_root x2, size4_0 assumed_root x4"],
    );
}

/// Two leaves joined by two cables. `ant2` lacks a cable, and one adapter a name.
const FABRIC: &str = r#"#
# Topology file: generated on a Monday
#
sysimgguid=0xa
switchguid=0xa(a)
Switch	36 "S-000000000000000a"		# "MF0;Left:X/U1" enhanced port 0 lid 1 lmc 0
[1]	"H-0000000000000001"[1](1) 		# "ant10 mlx5_0" lid 3 4xHDR
[2]	"H-0000000000000003"[1](3) 		# "ant9 HCA-1" lid 5 4xHDR
[3]	"H-0000000000000006"[1](6) 		# "MT1 ConnectX6   Mellanox Technologies" lid 8 2xHDR
[4]	"H-0000000000000007"[1](7) 		# "Mellanox Technologies Aggregation Node" lid 9 4xHDR
[7][ext 1]	"S-000000000000000b"[7]		# "A switch" lid 2 4xNDR
[8]	"S-000000000000000b"[8]		# "A switch" lid 2 4xFDR10

Switch	36 "S-000000000000000b"		# "A switch" base port 0 lid 2 lmc 0
[1]	"H-0000000000000002"[1](2) 		# "ant10 mlx5_2" lid 4 4xHDR
[2]	"H-0000000000000004"[1](4) 		# "ant9 HCA-3" lid 6 4xHDR
[3]	"H-0000000000000005"[1](5) 		# "ant2 mlx5_2" lid 7 4xHDR s=1 w=2 v=4
[7]	"S-000000000000000a"[7][ext 1]		# "MF0;Left:X/U1" lid 1 4xNDR
[8]	"S-000000000000000a"[8]		# "MF0;Left:X/U1" lid 1 4xFDR10

caguid=0x1
Ca	1 "H-0000000000000001"		# "ant10 mlx5_0"
[1](1) 	"S-000000000000000a"[1]		# lid 3 lmc 0 "MF0;Left:X/U1" lid 1 4xHDR
"#;

#[test]
fn every_cable_of_a_fabric_counts_once_and_keeps_its_rail() {
    let right = "s-000000000000000b";
    assert_eq!(
        edges(&[FABRIC]).replace(right, "r"),
        "n0/0 left, n0/1 r, n1/0 left, n1/1 r, n2/1 r, n3/0 left 100 Gbit/s, left r, left r 40 Gbit/s"
    );
    let imported = import(&[FABRIC]).unwrap();
    let machine = imported.machine();
    assert_eq!(
        compress_hosts(machine.hosts()),
        "ant[9-10,2],h-0000000000000006"
    );
    assert_eq!(
        (machine.nodes(), machine.get("link.node.bandwidth")),
        (2, Some(25e9))
    );
    assert_eq!(machine.get("link.local.bandwidth"), Some(50e9));
    has(
        &imported.warnings().join("\n"),
        &[
            "1 adapters inside",
            "1 adapters carry no",
            "ant2 have fewer",
        ],
    );

    let twins = import(&[&FABRIC.replace("ant9 HCA-1", "ant10 mlx5_0")]).unwrap();
    has(
        &twins.warnings().join("\n"),
        &["several hosts are called ant10"],
    );
}

#[test]
fn slurm_picks_and_orders_the_hosts_of_a_fabric() {
    let imported = import(&["SwitchName=s Nodes=ant[2,10-11]", FABRIC]).unwrap();
    assert_eq!(
        compress_hosts(imported.machine().hosts()),
        "ant[2,10-11,9],h-0000000000000006"
    );
    assert_eq!(imported.machine().nodes(), 3);
    has(&imported.warnings().join("\n"), &["does not name ant11"]);
    let unnamed = FABRIC.replace("\"ant", "\"Mellanox ant");
    has(
        &file(&[TREE, &unnamed]),
        &["a top x2", "\"200 Gbit/s\"  # read", "too few"],
    );
    has(
        &import(&["SwitchName=s Nodes=bee", FABRIC]).unwrap_err(),
        &["no host in common"],
    );
}

/// Four GPUs in two NUMA domains. NIC0 is near GPU 3, NIC1 near none, and NIC2 near GPUs 0 and 1.
fn matrix(between: fn(usize, usize) -> &'static str) -> String {
    let mut text = "\t\x1b[4mGPU0\tGPU1\tGPU2\tGPU3\tNIC0\tNIC1\tNIC2\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m\n".to_owned();
    for (a, nics) in [
        "SYS\tNODE\tPXB",
        "SYS\tNODE\tPXB",
        "NODE\tSYS\tSYS",
        "PIX\tSYS\tSYS",
    ]
    .iter()
    .enumerate()
    {
        let cells = (0..4).map(|b| if a == b { " X " } else { between(a, b) });
        let cpus = ["0-3,8-11", "4-7,12-15"][a / 2];
        text += &format!(
            "GPU{a}\t{}\t{nics}\t{cpus}\t{}\t\t{}\n",
            Vec::from_iter(cells).join("\t"),
            a / 2,
            4 + a
        );
    }
    text + "\nNIC Legend:\n\n  NIC0: mlx5_0\n  NIC1: mlx5_1\n  NIC2: mlx5_2\n"
}

#[test]
fn a_matrix_gives_the_levels_and_the_nics() {
    let switched = matrix(|_, _| "NV18");
    has(
        &file(&[&switched]),
        &[
            "ranks_per_node = 4",
            "join = \"switch\"",
            "360 GB/s",
            "parts = [0, 3]",
            "NICs mlx5_1 are",
        ],
    );
    assert_eq!(
        file(&[&switched.replace('\x1b', "").replace('\t', "   ")]),
        file(&[&switched])
    );
    has(
        &file(&[&matrix(|_, _| "NV4")]),
        &["\"0-1x4\", \"0-2x4\", \"0-3x4\", \"1-2x4\""],
    );
    let ring = file(&[&matrix(|a, b| if (a + b) % 2 == 1 { "NV2" } else { "SYS" })]);
    assert!(
        ring.contains("[\"0-1x2\", \"0-3x2\", \"1-2x2\", \"2-3x2\"]") && !ring.contains("numa")
    );
    has(
        &file(&[&matrix(|a, b| if a / 2 == b / 2 { "PHB" } else { "SYS" })]),
        &["[node.numa]\ncount = 2", "PCIe"],
    );
    has(
        &file(&[&matrix(|a, b| if a / 2 == b / 2 { "NV12" } else { "SYS" })]),
        &["[node.bridged]\ncount = 2", "[\"0-1x12\", \"2-3x12\"]"],
    );
    has(
        &file(&[&matrix(|a, b| if a + b == 1 { "NV4" } else { "SYS" })]),
        &["\"0-1x4\", \"0-2x1\"", "equal groups"],
    );

    assert_eq!(
        edges(&[TREE, &switched]),
        "n0 a, n1 a, n2 b, a top x4, b top x2"
    );
    // The NIC of the first GPU comes first, and that is the device on the right.
    has(
        &edges(&[&switched, FABRIC]),
        &["n0/0 s-000000000000000b, n0/1 left"],
    );
}

#[test]
fn a_setting_replaces_what_was_assumed() {
    let mut importer = Importer::new().with_setting("NIC.count", "3");
    importer.add("f", TREE).unwrap();
    has(
        &importer.build().unwrap().machine().to_toml(),
        &["count = 3  # set", "a top x6"],
    );
}

#[test]
fn a_malformed_file_gets_its_line_and_the_cause() {
    let gpus = matrix(|_, _| "NV4");
    let cut = |text: &str, at: &str| text[..text.find(at).unwrap()].to_owned();
    for (text, cause) in [
        (String::new(), "f: the file is empty"),
        ("# c\nhello".to_owned(), "f, line 2: this is not Slurm's"),
        (format!("{TREE}{FABRIC}"), "several tools"),
        (
            TREE.replace("a,b", "a,c"),
            "line 3: the child `c` has no SwitchName",
        ),
        (
            TREE.replace("a,b", "top"),
            "line 3: the child `top` is the switch itself",
        ),
        (
            TREE.replace("=b", "=a"),
            "line 2: `a` is already defined on line 1",
        ),
        (
            TREE.replace("Nodes=ant3", "Node=ant3"),
            "line 2: unknown key `node`; did you mean `nodes`?",
        ),
        (
            TREE.replace("ant3", "ant3 ant4"),
            "line 2: `ant4` has no key",
        ),
        (
            TREE.replace("ant3", "ant3 Nodes=ant4"),
            "line 2: `nodes` is one key too many",
        ),
        (
            TREE.replace("ant3", "ant3 LinkSpeed=fast"),
            "line 2: linkspeed=fast is not",
        ),
        (
            TREE.replace("ant3", "ant\\3"),
            "line 2: `ant\\3` is not a host name",
        ),
        (
            TREE.replace("[1-2]", "[1-2"),
            "line 1: `ant[1-2` lacks a `]`",
        ),
        (
            TREE.replace("[1-2]", "[1-4000000]"),
            "line 1: the limit is 65536 hosts",
        ),
        (format!("{TREE}stray"), "line 4: expected KEY=VALUE"),
        (
            format!("{TREE}BlockName=c Nodes=x"),
            "line 4: a topology has either",
        ),
        (
            "BlockName=c Nodes=x\nBlockSizes=2,6".to_owned(),
            "line 2: the block size 6",
        ),
        (
            cut(FABRIC, "\nSwitch\t36 \"S-000000000000000b"),
            "line 11: the switch s-000000000000000b has no record",
        ),
        (
            FABRIC.replace("2xHDR", "2xZDR"),
            "line 9: `2xzdr` is not a width and a speed",
        ),
        (
            FABRIC.replace("[2]\t\"H-0000000000000003", "[1]\t\"H-0000000000000003"),
            "line 8: port 1 of s-000000000000000a already",
        ),
        (
            FABRIC.replace("0000000006\"", "\""),
            "line 9: expected a port and its peer",
        ),
        (
            FABRIC.replace("caguid=0x1", "noise"),
            "line 21: `noise` is no line",
        ),
        (
            FABRIC.repeat(2),
            "line 29: s-000000000000000a has a second record",
        ),
        (
            gpus.replacen("NV4", "NV2", 1),
            "line 3: `nv4` in the column of gpu0 differs",
        ),
        (
            gpus.replacen("PXB", "PCI", 1),
            "line 2: `pci` in the column of nic2 is none of",
        ),
        (
            cut(&gpus, "GPU3\tNV4"),
            "line 4: the row of gpu3 is missing",
        ),
        (
            cut(&gpus, "\tPIX"),
            "line 5: the row ends before the column of nic0",
        ),
        (
            gpus.split_once('\n').unwrap().1.to_owned(),
            "line 1: the header",
        ),
    ] {
        has(&import(&[&text]).unwrap_err(), &[cause]);
    }
}

#[test]
fn no_cut_of_a_file_panics() {
    for text in [TREE, FABRIC, &matrix(|_, _| "NV4")] {
        for end in (0..text.len()).step_by(7) {
            let imported = import(&[&text[..end]]);
            assert!(
                imported.map_or_else(
                    |cause| cause.starts_with('f'),
                    |it| it.machine().nodes() > 0
                ),
                "{end}"
            );
        }
    }
}
