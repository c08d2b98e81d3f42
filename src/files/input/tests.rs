use super::*;

fn counts(text: &str) -> Result<Vec<u64>, String> {
    Counts::from_text(text)
        .map(|counts| counts.for_ranks(0))
        .map_err(|error| error.to_string())
}

#[test]
fn count_files_as_people_save_them() {
    for text in [
        "4\n0\n1536\n",
        "4,0,1536",
        "4; 0; 1,5 KiB;\n",
        "4 0 1.5 kib",
        "[4, 0, 1536]",
        "[4, 0,\n 1536]\n",
        "\u{feff}Bytes for each rank\r\n\r\n4\r\n0 # idle\r\n1536\r\n",
        "4\r0\r1536\r",
        "BYTES\n\"4\"\n\"0\"\n\"1536\"\n",
        "4.0\n0.0\n1536.0\n",
        "Run 7 of 2026;;\n;;\nRank;Bytes;Note\n2;1536,0;last\n0;4;\n1;0\n",
        "rank\tcount\n0\t4\n1\t0\n2\t1536\n",
        "rank,count,bytes\n0e+00,1,4e+00\n1e+00,0,0e+00\n2e+00,384,1.536e+03\n",
        "| rank | bytes |\n|--:|--:|\n| 0 | 4 |\n| 1 | 0 |\n| 2 | 1536 |\n",
        "rank bytes\n0 4\n1 0\n2 1536\n",
        "rank,bytes\n0,4\n1,0\n2,\"1,5 KiB\"\n",
    ] {
        assert_eq!(counts(text), Ok(vec![4, 0, 1536]), "{text:?}");
    }
}

#[test]
fn a_typed_list_may_have_a_count_on_each_line() {
    assert_eq!(Counts::load("4\n0\n8"), Counts::load("4,0,8"));
}

#[test]
fn ambiguous_or_wrong_counts_name_the_line_and_the_cause() {
    for (text, cause) in [
        ("512\n1,536\n", "line 2: `1,536` could be several counts"),
        ("1,234,567\n2,345,678\n", "line 1: `1,234,567` could be"),
        ("rank,node,len\n0,0,4\n1,0,4\n", "line 2: `0,0,4` could be"),
        (
            "host,bytes\nant,4\nTotal,4\n",
            "line 3: this looks like a total",
        ),
        ("512\n1,024\n", "line 2: `024` stands alone"),
        ("512\n1.024\n", "line 2: `1.024` is not a size"),
        ("0 4\n1 8\n", "add the header `rank,bytes`"),
        ("4\n\n-1\n", "line 3: `-1` is not a size"),
        ("4;1,500 KiB", "the comma could mark thousands or decimals"),
        ("rank;bytes\n0;1,500k\n", "line 2: in `1,500k` the comma"),
        ("#N/A\n4\n", "line 1: `#n/a` is not a size"),
        ("4\n#DIV/0!\n4\n", "line 2: `#div/0!` is not a size"),
        ("rank\n0\n1\n", "line 1: there is a column of ranks"),
        ("4,,4", "a count is missing"),
        ("4\nfour\n", "line 2: `four` is not a size"),
        (
            "rank,bytes\n0,4\n2,4\n",
            "line 3: this is rank 2, and no line has rank 1",
        ),
        ("rank,bytes\n0,4\n0,4\n", "line 3: rank 0 is given twice"),
        ("rank,bytes\n0,1,024\n", "line 2: 3 values under 2"),
        ("rank,size (KiB)\n0,4\n", "has a unit"),
        ("# nothing\n", "there are no counts"),
    ] {
        assert!(
            counts(text).is_err_and(|error| error.contains(cause)),
            "{text:?}: {:?}",
            counts(text)
        );
    }
}

#[test]
fn skews_keep_their_mean_and_follow_their_seed() {
    let skew = |text: &str, ranks| Counts::load(text).unwrap().for_ranks(ranks);
    for name in skew::Skew::NAMES {
        for ranks in [1, 2, 7, 64] {
            assert_eq!(
                skew(&format!("{name}:mean=100"), ranks).iter().sum::<u64>(),
                100 * ranks as u64
            );
        }
        assert_eq!(
            skew(name, 64) == skew(&format!("{name}:seed=1"), 64),
            name == "ramp"
        );
    }
    assert_eq!(
        skew("half-empty", 8)
            .iter()
            .filter(|&&count| count == 0)
            .count(),
        4
    );
    assert_eq!(skew("one-large:mean=8", 8).iter().max(), Some(&57));
    assert!(
        Counts::load("rmap")
            .unwrap_err()
            .to_string()
            .contains("did you mean `ramp`?")
    );
}

#[test]
fn no_count_is_dropped_as_a_title() {
    let joined = Counts::from_text("rank,bytes\n0,4\n1,8\nrank,bytes\n2,16\n").unwrap();
    assert_eq!(joined.for_ranks(3), [4, 8, 16]);
    for (text, cause) in [
        ("bytes\n4\n8\nbytes\n16\n", "line 4: `bytes` is not a size"),
        ("4\n8\nbytes\n16\n", "line 1: this looks like counts"),
        ("NA\n8\n8\n", "is not a size"),
        (".5k\n8\n", "line 1: `.5k` is not a size"),
    ] {
        let error = Counts::from_text(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text:?}: {error}");
    }
}

#[test]
fn a_title_or_a_label_that_changes_the_counts_is_refused() {
    for (text, cause) in [
        ("size (MB)\n4\n8\n", "line 1: the title has a unit"),
        ("Sizes in KiB\n4\n8\n", "line 1: the title has a unit"),
        ("rank,kbytes\n0,4\n", "line 1: the title has a unit"),
        ("rank,size (kilobytes)\n0,4\n", "has a unit"),
        ("counts = [4, 8,\n12, 16]\n", "line 1: the list starts"),
        (" [1] 4 8 12\n[4] 16 20\n", "line 1: `[1]` could be a label"),
    ] {
        assert!(counts(text).is_err_and(|it| it.contains(cause)), "{text:?}");
    }
    assert_eq!(counts("Run of 4 MiB in all\nbytes\n4\n8\n"), Ok(vec![4, 8]));
}

#[test]
fn a_summary_row_is_no_rank() {
    for label in ["Total:", "Grand Total", "Average", "mean"] {
        let read = counts(&format!("host,bytes\nant,4\nbee,8\n{label},12\n"));
        assert!(read.is_err_and(|it| it.contains("line 4")), "{label}");
    }
}

#[test]
fn two_columns_that_could_decide_a_count_are_refused() {
    for header in [
        "rank,size,unit",
        "rank,count,size",
        "rank,bytes_in,bytes_out",
    ] {
        let read = counts(&format!("{header}\n0,4,8\n"));
        assert!(read.is_err_and(|it| it.contains("two ways")), "{header}");
    }
}
