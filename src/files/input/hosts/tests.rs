use crate::input::{Placement, compress_hosts, expand_hosts};

fn nodes(text: &str) -> Result<Vec<u32>, String> {
    let layout = Placement::from_text(text)
        .map_err(|error| error.to_string())?
        .layout(0, 0)
        .unwrap();
    Ok((0..layout.ranks() as u32)
        .map(|rank| layout.node_of(rank.into()).get())
        .collect())
}

#[test]
fn host_files_as_launchers_and_people_write_them() {
    for text in [
        "ant\nant\nbee\nant\n",
        "# job 12\nant slots=2 max_slots=4\nidle slots=0\nbee   # one\nme@ant\n",
        "\u{feff}ant:2\r\n\r\nBEE:1\r\nAnt\r\n",
        "ant:2,bee,ant",
        "ant max_slots=2\nbee max_slots=8 slots=1\nant:1 max_slots=8\n",
        "node_a\nnode_a\nnode_b\nnode_a\n",
        "node_name\nnode_a\nnode_a\nnode_b\nnode_a\n",
        "Hosts for the big run\nant SLOTS = 2\nbee\nant\n",
        "ant 2\nbee 1\nant 1\n",
        "Allocation;\nHost;Slots\nant;2,0\nbee;1\nant;1\n",
        "rank,node\n3,0\n0,0\n1,0\n2,1\n",
        "hostname\nant\nant\nbee\nant\n",
        "0\n0\n1\n0\n",
        "0 0 1 0",
        "[0, 0, 1, 0]",
        "rank,node\n0e+00,0e+00\n1e+00,0\n2.0e+00,1e+00\n3,0\n",
        "rank,host,cpu\n0,ant,0\n1,ant,1\n2,bee,0\n3,ant,2\n",
        "host,cores,tasks\nant,64,2\nbee,64,1\nant,64,1\n",
        "host,rack\nant,1\nant,1\nbee,2\nant,1\n",
        "ant slots=2e+00 // two\n/* cat\ndog */ bee username=me\nant count-max=1\n",
        "10.0.0.1:2\nfe80::1 slots=1\n10.0.0.1\n",
        "ant ant bee ant",
        "host,slots\nant,2\nhost,slots\nbee,1\nant,1\n",
        "ant 1 ant 1 bee 1 ant 1",
        "ant 1\nant 1\nbee 1\nant 1\n",
        "Allocation\nhost\nant\nant\nbee\nant\n",
        "Name,State\nant,idle\nant,idle\nbee,mixed\nant,idle\n",
        "name,host,slots\nx,ant,2\nx,bee,1\ny,ant,1\n",
        "ant,ant\nbee,ant\n",
        "ant*2\nbee\nant*1\n",
        "2*ant:bee:1*ant",
        "ant:ant:bee:ant",
        "# bsub -hostfile\nant1 2\nant2\nant1\n",
        "ant np=2\nbee np=1\nant np=1\n",
        "ant:2 binding=\"map=0,3;order=compact\"\nbee:1 binding=map=1,2\nant ifhn=ant-ib\n",
        "ant 2 all.q@ant 0,0:0,1\nbee 1 all.q <NULL>\nant 1 long.q@ant\n",
        "rank 3=+n0 slot=1\nRank 0 = +n0 slot=0:0;1:0\nrank 1=+n0\nrank 2=+n1 slots=0,1\n",
    ] {
        assert_eq!(nodes(text), Ok(vec![0, 0, 1, 0]), "{text:?}");
    }
    assert_eq!(nodes("ant 1 ant 2 bee 1"), Ok(vec![0, 0, 0, 1]));
    assert_eq!(nodes("n1:n2"), Ok(vec![0, 1]));
    assert!(nodes("Job 12\nj1\nj2\n").is_err());
    assert_eq!(nodes("7\n3\n"), Ok(vec![7, 3]));
}

#[test]
fn wrong_host_files_name_the_line_and_the_cause() {
    for (text, cause) in [
        (
            "ant\nbee slot=2\n",
            "line 2: unknown setting `slot`: did you mean `slots`?",
        ),
        ("ant slots 2\nbee\n", "line 1: `slots` needs its number"),
        ("ant:x\n", "line 1: `x` is not a number of slots"),
        (
            "host,slots\nant,3\nTotal,3\n",
            "line 3: this looks like a total",
        ),
        ("ant 4\nbee 4\nTotal 8\n", "line 3: this looks like a total"),
        ("ant:4\ntotal: 4\n", "line 2: this looks like a total"),
        ("node\nnode\nbee\n", "line 2: `node` could be a host"),
        ("host\nant\nhost\nbee\n", "line 3: `host` could be a host"),
        ("n1\nn2\nhost\nn3\n", "line 3: `host` could be a host"),
        ("ant slots=2\nnode\nbee\n", "line 2: `node` could be a host"),
        ("n[4-1]\n", "line 1: `n[4-1]` is not a range"),
        ("n[1-4\n", "lacks a `]`"),
        ("n1-4]\n", "is not a host name"),
        ("a[1-9999]b[1-9999]", "too many hosts"),
        ("n[1-2]*2", "it repeats a range"),
        ("0-3", "put a range in brackets"),
        ("ant\n4\nbee\n4\n", "line 2: it is not clear what `4` is"),
        ("ant\n1.5\n", "line 2: `1.5` is not a host name"),
        ("ant 4 bee", "line 1: it is not clear"),
        ("  4 ant\n  4 bee\n", "line 1: it is not clear"),
        ("0: ant\n1: bee\n", "line 1: `ant` is not a number of slots"),
        ("ant 0\nant 1\n", "line 1: it is not clear"),
        ("ant 1\nant 2\n", "line 2: it is not clear"),
        ("ant 2,3\nbee 4,5\n", "line 1: it is not clear"),
        ("ant gpu\nbee\n", "line 1: it is not clear"),
        ("Ant:4 gpu\nbee:4\n", "line 1: it is not clear"),
        ("ant slots=4 gpu\n", "line 1: it is not clear"),
        ("10.0.0.1 ant\n10.0.0.2 bee\n", "line 1: it is not clear"),
        ("0,0,4\n1,0,4\n", "line 1: it is not clear"),
        ("ant:2 slots=4", "both 2 and 4 slots"),
        ("ant slots=4 max-slots=2", "more than max_slots=2"),
        ("ant slots=1.000", "`1.000` is not a number of slots"),
        (
            "ant\nant.example.org\n",
            "line 2: `ant` and `ant.example.org`",
        ),
        ("ant\n^bee\n", "line 2: `^bee` is not a host name"),
        ("ant/0*4+bee/0*4", "line 1"),
        ("ant/0+ant/1", "use $PBS_NODEFILE"),
        ("ant\n/* bee\n", "line 2: the comment has no"),
        (
            "rank 0=ant slot=0\nrank 2=bee slot=0",
            "line 2: this is rank 2",
        ),
        ("rank 0=ant slot=0\nbee", "line 2: it is not clear"),
        (
            "rank 0=ant slot=0\nrank 1=+n0 slot=1",
            "line 2: it is not clear",
        ),
        (
            "host,max\nant,4\n",
            "line 2: it is not clear whether the column `max`",
        ),
        ("JOBID NODES NODELIST\n17 2 n[1-2]\n", "the column `jobid`"),
        ("Run 12\nant\nbee\n", "line 1: it is not clear"),
        ("0,0\n1,0\n", "line 1: it is not clear"),
        ("ant slots=99999999999\n", "too many ranks"),
        ("\n", "no host"),
    ] {
        assert!(
            nodes(text).is_err_and(|error| error.contains(cause)),
            "{text:?}: {:?}",
            nodes(text)
        );
    }
}

#[test]
fn what_each_scheduler_writes_gives_its_job() {
    let fours = [0, 0, 0, 0, 1, 1, 1, 1];
    let cases: [(&str, &[u32]); 6] = [
        ("launch 1 ant 4 bee 4 \n", &[0, 1, 1, 1, 1, 2, 2, 2, 2]),
        (
            "ant:4 binding=user:0,1,2,3\nbee:4 binding=user:0,1,2,3\n",
            &fours,
        ),
        (
            "ant.example.org 4 all.q@ant.example.org UNDEFINED\n\
             bee.example.org 4 all.q@bee.example.org UNDEFINED\n",
            &fours,
        ),
        (
            "rank 0=ant slot=0\nrank 1=bee slot=0:0,1\nrank 2=ant slot=1-2\nrank 3=bee slot=3\n",
            &[0, 1, 0, 1],
        ),
        ("ant[01-02,05],bee7\n", &[0, 1, 2, 3]),
        ("ant[1-2] slots=4\n", &fours),
    ];
    for (text, expected) in cases {
        assert_eq!(nodes(text).as_deref(), Ok(expected), "{text:?}");
    }
}

#[test]
fn a_typed_node_list_keeps_its_names_and_takes_a_rank_count() {
    let typed = Placement::load("Ant[09-10],bee7").unwrap();
    assert_eq!(typed.hosts(), ["ant09", "ant10", "bee7"]);
    assert_eq!(
        typed.with_ranks_per_host(2).ok(),
        Placement::load("0,0,1,1,2,2").ok()
    );
    let counted = Placement::load("ant:2,bee").unwrap();
    assert_eq!(counted.clone().with_ranks_per_host(4).ok(), Some(counted));
    for mistake in ["hots", "my hosts", "block,cyclic", "jobs/a,b"] {
        assert!(Placement::load(mistake).is_err(), "{mistake}");
    }
    assert_eq!(
        expand_hosts("r[1-2]n[9-10]-ib").unwrap(),
        ["r1n9-ib", "r1n10-ib", "r2n9-ib", "r2n10-ib"]
    );
}

#[test]
fn a_compressed_list_expands_to_the_same_names() {
    for list in [
        "a[8-11,011,09-12,3],b,c,a12",
        "r1n[1-2].x,r2n1.x,10.0.0.[1-3]",
        "h-78e7d10300245351234,h-78e7d10300245351235,n[4294967295,0]",
    ] {
        assert_eq!(compress_hosts(&expand_hosts(list).unwrap()), list);
    }
}

#[test]
fn a_job_total_or_a_core_number_is_not_taken_for_slots() {
    for (text, cause) in [
        ("NodeList|NTasks\nn[1-4]|16\n", "line 2: it is not clear"),
        ("NODELIST CPUS\nn[1-4] 16\n", "line 2: it is not clear"),
        (
            "task,host,cpu\n0,n1,4\n1,n1,5\n",
            "line 3: `n1` comes again",
        ),
    ] {
        assert!(nodes(text).is_err_and(|it| it.contains(cause)), "{text:?}");
    }
    for text in ["host,slots\nn[1-2],2\n", "host,cpus\nn1,2\nn2,2\n"] {
        assert_eq!(nodes(text), Ok(vec![0, 0, 1, 1]), "{text:?}");
    }
}

#[test]
fn a_label_is_no_host() {
    for text in ["Nodes: n[01-04]\n", "NodeList: nid1,nid2\n", "Hosts: h1\n"] {
        assert!(
            nodes(text).is_err_and(|it| it.contains("line 1")),
            "{text:?}"
        );
    }
    assert_eq!(nodes("EXEC_HOST\n2*n1:1*n2\n"), Ok(vec![0, 0, 1]));
}

#[test]
fn a_number_or_a_name_is_not_taken_for_the_wrong_column() {
    assert_eq!(nodes("node_a,node_b\n"), Ok(vec![0, 1]));
    assert_eq!(
        nodes("node id,host,slots\n7,ant,2\n9,bee,1\n"),
        Ok(vec![0, 0, 1])
    );
    assert!(nodes("nodes,ppn\n4,16\n").is_err_and(|it| it.contains("line 2: `4` could be")));
}

#[test]
fn typed_hosts_may_start_with_a_digit() {
    for list in ["2*n01:2*n02", "10.0.0.1:2,10.0.0.2:2"] {
        let placement = Placement::load(list).unwrap();
        let ranks = placement.given().unwrap().ranks();
        assert_eq!((placement.hosts().len(), ranks), (2, 4), "{list}");
    }
}
