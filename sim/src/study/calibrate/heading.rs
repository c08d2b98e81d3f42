//! What OSU and IMB print above a table. All lines here are in lower case.

use gatherkit::Collective;

use super::timings::{Pattern, Timings};

const DEVICE: &str = "it times a device's memory, and the machine describes the host's";

/// Where a title starts in `line`, and a table with no rows of the benchmark that it names.
pub(super) fn title(line: &str) -> Option<(usize, Timings)> {
    let starts = ["osu ", "benchmarking "].map(|word| line.match_indices(word));
    let mut starts = starts.into_iter().flatten().take(8);
    starts.find_map(|(at, _)| {
        let words = line[at..].split(|c: char| c.is_whitespace() || "\",;|*`".contains(c));
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).take(12).collect();
        let mut table = match words[..] {
            ["osu", library, ref rest @ ..] => {
                let end = rest.iter().position(|word| word.starts_with("test"))?;
                osu(library, &rest[..end])
            }
            ["benchmarking", name] => imb(name.trim_start_matches("multi-")),
            _ => return None,
        };
        // A sentence in a job's log can look like this too, but it names nothing that we know.
        let marked = line[..at].trim_end().ends_with('#');
        (marked || table.pattern.is_some()).then_some(())?;
        if let Some((algorithm, ranks)) = own_remark(line) {
            (table.algorithm, table.ranks) = (Some(algorithm.to_owned()), Some(ranks));
        }
        Some((at, table))
    })
}

fn osu(library: &str, test: &[&str]) -> Timings {
    // `MPI-CUDA` is MPI on a device's memory, and `MPI_Put` is one-sided.
    let on_device = library.starts_with("mpi-");
    let known = match test {
        _ if library != "mpi" && !on_device => None,
        ["latency"] => Some(("latency", Pattern::PingPong)),
        ["bandwidth"] => Some(("bw", Pattern::Stream)),
        [name, "latency"] => collective(name).map(|pattern| (*name, pattern)),
        _ => None,
    };
    let Some((program, pattern)) = known else {
        return Timings::new(format!("OSU {library} {}", test.join(" ")), 0, None);
    };
    let mut table = Timings::new(format!("osu_{program}"), 0, Some(pattern));
    table.is_v = program.ends_with('v');
    table.refusal = on_device.then(|| DEVICE.to_owned());
    table
}

fn imb(name: &str) -> Timings {
    let (shown, pattern) = match name {
        "pingpong" | "pingpongspecificsource" | "pingponganysource" => {
            ("PingPong", Some(Pattern::PingPong))
        }
        "sendrecv" => (name, Some(Pattern::Sendrecv)),
        _ => (name, collective(name)),
    };
    let (first, rest) = shown.split_at_checked(1).unwrap_or(("", shown));
    let mut table = Timings::new(format!("IMB {}{rest}", first.to_uppercase()), 0, pattern);
    table.is_v = name.ends_with("gatherv");
    table
}

fn collective(name: &str) -> Option<Pattern> {
    match name {
        "gather" | "gatherv" => Some(Pattern::Collective(Collective::Gather)),
        "allgather" | "allgatherv" => Some(Pattern::Collective(Collective::Allgather)),
        _ => None,
    }
}

/// The algorithm and the ranks that `gatherkit bench` adds to a title in OSU's style.
fn own_remark(title: &str) -> Option<(&str, usize)> {
    let (_, rest) = title.rsplit_once("gatherkit ")?.1.split_once(", ")?;
    let (algorithm, ranks) = rest.split_once(" ranks)")?.0.rsplit_once(", ")?;
    Some((algorithm, ranks.parse().ok()?))
}

/// Whether this is the command line of IMB, and if so, why the tables after it cannot serve.
pub(super) fn imb_command(line: &str) -> Option<Option<&'static str>> {
    let (_, rest) = line.split_once("imb-mpi1")?;
    let on_host = ["type cpu", "type host"].iter().any(|it| rest.contains(it));
    Some((rest.starts_with("-gpu") && !on_host).then_some(DEVICE))
}

/// Takes what a line between the title and the header says.
pub(super) fn remark(table: &mut Timings, number: usize, line: &str) {
    let numbers = |text: &str| -> Vec<usize> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric());
        let words = words.filter(|word| !word.is_empty());
        words.map_while(|word| word.parse().ok()).collect()
    };
    let after = |phrase| line.split_once(phrase).map(|parts| numbers(parts.1));
    if line.contains("additional process") {
        table.idle = true;
    } else if let Some(found) = after("groups of")
        .or_else(|| after("#processes"))
        .or_else(|| after("processes ="))
    {
        table.ranks = found.first().copied();
        table.simultaneous |= line.contains("groups of");
        if found.is_empty() {
            table.refuse(format!("line {number} gives no number of processes"));
        }
    } else if line.contains("buffer on") {
        let on_host = line.matches("on host").count() == 2;
        table.refusal = (!on_host).then(|| DEVICE.to_owned());
    } else if let (Some(ranks), Some((_, list))) = (table.ranks, line.rsplit_once('#')) {
        // Under `-map` and `-multi`, the ranks of the job that take part follow in their order.
        let list = list
            .trim_start()
            .strip_prefix("group")
            .map_or(list, |group| {
                group.split_once(':').map_or("", |parts| parts.1)
            });
        let missing = ranks - table.members.len().min(ranks);
        table
            .members
            .extend(numbers(list).into_iter().take(missing));
    }
}

/// Where a table's header starts in `line`, and one title for each column.
pub(super) fn column_titles(line: &str) -> Option<(usize, Vec<String>)> {
    let starts = ["size", "group", "bytes"].map(|word| line.match_indices(word).take(8));
    starts.into_iter().flatten().find_map(|(at, _)| {
        let words = line[at..].split(|c: char| c.is_whitespace() || "#;,|\"*`\\".contains(c));
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).take(64).collect();
        let has_unit = |word: &&str| ["s)", "b/s"].iter().any(|unit| word.contains(unit));
        // What stands before a header's own `#` is a prefix, whatever its words.
        let is_marked = line[..at].trim_end().ends_with('#');
        let header = if is_marked { &line[at..] } else { line };
        match words[..] {
            ["bytes", "repetitions", ..] | ["group", "bytes", "repetitions", ..] => {}
            // The tables of `bench` and `validate` have a reader of their own.
            _ if header.contains("algorithm") => return None,
            [first, ref rest @ ..] if first == "size" || first.starts_with("size(") => {
                let is_number = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
                (rest.iter().any(has_unit) && !rest.iter().any(is_number)).then_some(())?;
            }
            _ => return None,
        }
        // OSU's titles hold spaces, as in `P50 Tail Lat(us)` and `Bandwidth (MB/s)`.
        let mut titles: Vec<String> = Vec::new();
        let mut unfinished = false;
        for word in words {
            let word = word.replace(['µ', 'μ'], "u");
            match titles.last_mut() {
                Some(title) if unfinished || word.starts_with('(') => title.push_str(&word),
                _ => titles.push(word.clone()),
            }
            let percentile = word
                .strip_prefix('p')
                .is_some_and(|n| n.parse::<u8>().is_ok());
            unfinished = percentile || ["avg", "min", "max", "tail", "transmit"].contains(&&*word);
        }
        Some((at, titles))
    })
}
