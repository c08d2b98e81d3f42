//! The lines that launchers take and schedulers write.

use super::{Entry, ranges, slots};
use crate::input::ranks;
use crate::table::{Line, TableError, whole};
use crate::text::suggest;

const SLOTS: &[&str] = &["slots", "count", "cpu", "cpus", "ranks", "np"];
/// Settings that do not bear on where ranks are.
const IGNORED: &[&str] = &["ifhn", "user", "username", "user_name", "binding", "port"];
const TITLE_WORDS: &[&str] = &[
    "host", "hosts", "node", "nodes", "job", "run", "list", "file", "for", "of", "the",
];
const ADVICE: &str = "write `HOST slots=N` on each line, add a header such as `rank,node`, or \
                      start a title with #";

/// How a line says where ranks are. All lines of a file say it in one way.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `ant slots=2`, `ant:2`, `ant*2`, `2*ant`, and lists of hosts.
    Hosts,
    /// `ant 2 bee 2`, as in LSF's `LSB_MCPU_HOSTS`.
    Pairs,
    /// `ant1 2` or `ant1` alone, as LSF's `bsub -hostfile` takes.
    Optional,
    /// `ant 2 all.q@ant UNDEFINED`.
    GridEngine,
    /// `rank 0=ant slot=1-2`.
    Rankfile,
}

pub(super) fn read<'a>(
    lines: impl Iterator<Item = Line<'a>> + Clone,
) -> Result<Vec<Entry>, TableError> {
    let mut rest = lines.clone().skip_while(|&line| is_title(line)).peekable();
    // With nothing below it, a line of words is a list of hosts.
    let titles = rest.peek().map_or(0, |first| first.number);
    let lines = lines.skip_while(|line| line.number < titles);
    let alone = lines.clone().nth(1).is_none();
    let slots_are_optional = has_optional_slots(lines.clone());

    let (mut entries, mut ranked) = (Vec::new(), Vec::new());
    let mut first: Option<(Form, Line)> = None;
    for line in lines.take(crate::Layout::MAX_RANKS + 1) {
        let text = tidy(line.text);
        let words = words(&text);
        let form = match form(&words) {
            Form::Hosts | Form::Pairs if slots_are_optional => Form::Optional,
            form => form,
        };
        let (usual, earlier) = *first.get_or_insert((form, line));
        if form != usual {
            let odd = if usual == Form::Pairs { earlier } else { line };
            return Err(odd.error(unclear(odd.text, "it is unlike the other lines")));
        }
        let mut add = |name: &str, slots| entries.push(Entry::new(line.number, name, slots));
        let read = match form {
            Form::Hosts => hosts(&text, &words, alone).map(|hosts| {
                hosts.into_iter().for_each(|(name, slots)| add(name, slots));
            }),
            Form::GridEngine => slots(words[1]).map(|slots| add(words[0], slots)),
            Form::Pairs => pairs(line, &words, &mut entries),
            Form::Optional if words.len() == 1 => {
                add(words[0], 1);
                Ok(())
            }
            Form::Optional => pairs(line, &words, &mut entries),
            Form::Rankfile => rank(&words).map(|(rank, name)| {
                ranked.push((rank, line.number, Entry::new(line.number, name, 1)));
            }),
        };
        read.map_err(|cause| line.error(cause))?;
    }
    entries.extend(ranks::in_order(ranked)?);
    Ok(entries)
}

/// Whether each line is one host, and only some give a number. All hosts must start alike, or a
/// title such as `Job 12` would pass for one.
fn has_optional_slots<'a>(mut lines: impl Iterator<Item = Line<'a>>) -> bool {
    let (mut start, mut widths) = (None, [false; 2]);
    let are_hosts = lines.all(|line| {
        let mut words = line.text.split_whitespace();
        let (name, count) = (words.next().unwrap_or(""), words.next());
        widths[usize::from(count.is_some())] = true;
        let first = name.chars().next().map(|c| c.to_ascii_lowercase());
        name.starts_with(char::is_alphabetic)
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || ".-_".contains(c))
            && (count.is_none() || name.contains(|c: char| c.is_ascii_digit()))
            && *start.get_or_insert(first) == first
            && count.is_none_or(|count| whole(count).is_some())
            && words.next().is_none()
    });
    are_hosts && widths == [true; 2]
}

fn unclear(text: &str, why: &str) -> String {
    format!(
        "it is not clear what `{:.60}` means, since {why}: {ADVICE}",
        text.trim()
    )
}

/// Lower case, with no quotes, and no spaces around `=` and `:`.
fn tidy(text: &str) -> String {
    let text = text.to_lowercase().replace(['"', '\''], "");
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    [" =", "= ", " :", ": "]
        .iter()
        .fold(text, |text, spaced| text.replace(spaced, spaced.trim()))
}

/// The hosts, numbers and settings of a line. A list of cores runs on to the next space, and is
/// left out.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for piece in ranges::split(text, |c| c == ' ') {
        for word in ranges::split(piece, |c| matches!(c, ',' | ';' | '|')) {
            words.push(word);
            let is_rankfile = words[0] == "rank" && word.starts_with("slot");
            if word.starts_with("binding=") || is_rankfile {
                break;
            }
        }
    }
    words
}

fn form(words: &[&str]) -> Form {
    let is_pair = |pair: &[&str]| {
        matches!(pair, [name, count]
            if whole(count).is_some() && whole(name).is_none() && !name.contains([':', '=', '*']))
    };
    match words {
        ["rank", assignment, ..] if assignment.contains('=') => Form::Rankfile,
        [_, _, queue, rest @ ..]
            if is_pair(&words[..2])
                && (matches!(rest, ["undefined" | "<null>"])
                    || ((queue.contains('@') || queue.ends_with(".q"))
                        && !rest.concat().contains(char::is_alphabetic))) =>
        {
            Form::GridEngine
        }
        [_, ..] if words.chunks(2).all(is_pair) => Form::Pairs,
        _ => Form::Hosts,
    }
}

/// Prose: words side by side, of which one after the first could not be a numbered host, and
/// which start as a sentence does or hold a word that titles have.
fn is_title(line: Line) -> bool {
    let text = tidy(line.text);
    let words = words(&text);
    let is_prose = |word: &str| {
        word.starts_with(char::is_alphabetic) && !word.contains(|c: char| c.is_ascii_digit())
    };
    let cells = line.text.split([',', ';', '\t']);
    let mut later = cells.flat_map(|cell| cell.split_whitespace().skip(1));
    let mut letters = line.text.trim_start_matches([' ', '"']).chars();
    let is_sentence = letters.next().is_some_and(char::is_uppercase)
        && letters.next().is_some_and(char::is_lowercase);
    later.any(|word| is_prose(word) && !word.eq_ignore_ascii_case("slots"))
        && !text.contains('=')
        && form(&words) == Form::Hosts
        && line.text.split_whitespace().next().is_some_and(is_prose)
        && (is_sentence || words.iter().any(|word| TITLE_WORDS.contains(word)))
}

fn pairs(line: Line, words: &[&str], entries: &mut Vec<Entry>) -> Result<(), String> {
    for pair in words.chunks(2) {
        let slots = slots(pair[1])?;
        // So LSF's affinity files look, and lists of each rank's host: a pair to a line, whose
        // number changes within a host.
        let is_numbered = |last: &Entry| last.name == pair[0] && last.slots != slots;
        if slots == 0 || words.len() == 2 && entries.last().is_some_and(is_numbered) {
            return Err(unclear(line.text, "the number could be a core or a rank"));
        }
        entries.push(Entry::new(line.number, pair[0], slots));
    }
    Ok(())
}

/// The rank and the host of `rank 0=ant slot=1-2`. `+n3` is node 3 of the allocation.
fn rank<'a>(words: &[&'a str]) -> Result<(usize, &'a str), String> {
    let (rank, name) = words[1].split_once('=').unwrap_or((words[1], ""));
    let is_known = |word: &str| ["slot", "user"].iter().any(|key| word.starts_with(key));
    if name.contains('[') || !words[2..].iter().all(|word| is_known(word)) {
        return Err("expected `rank N=HOST slot=CORES`".to_owned());
    }
    Ok((ranks::rank(rank)?, name.strip_prefix("+n").unwrap_or(name)))
}

/// A host, and the slots and the most slots that its line gives it.
struct Host<'a> {
    name: &'a str,
    slots: Option<usize>,
    most: Option<usize>,
}

/// Hosts, each followed by its settings.
fn hosts<'a>(text: &str, words: &[&'a str], alone: bool) -> Result<Vec<(&'a str, usize)>, String> {
    let mut hosts: Vec<Host> = Vec::new();
    for &word in words {
        match (word.split_once('='), hosts.last_mut()) {
            (Some((key, value)), Some(host)) => host.set(key, value)?,
            (Some(_), None) => return Err(format!("`{word:.60}` has no host before it")),
            _ if word == "slots" => {
                return Err("`slots` needs its number, as in slots=4".to_owned());
            }
            // LSF writes 4*ant:2*bee, or ant:ant:bee.
            _ if word.contains('*') || is_colon_list(word) => {
                for piece in word.split(':') {
                    hosts.push(Host::new(piece)?);
                }
            }
            _ => hosts.push(Host::new(word)?),
        }
    }
    if hosts.len() > 1 && hosts.iter().any(|host| host.slots.is_none()) {
        let numbers = hosts.iter().filter(|host| whole(host.name).is_some());
        let is_list = match numbers.count() {
            0 => alone || ranges::split(text, |c| c == ',').count() >= hosts.len(),
            count => alone && count == hosts.len(),
        };
        if !is_list || text.contains('=') {
            return Err(unclear(text, "not every word need be a host"));
        }
    }
    let slots = |host: Host<'a>| match (host.slots, host.most) {
        (Some(slots), Some(most)) if slots > most => {
            Err(format!("{slots} slots are more than max_slots={most}"))
        }
        // Open MPI takes the most for the slots of a host that gives no other number.
        (slots, most) => Ok((host.name, slots.or(most).unwrap_or(1))),
    };
    hosts.into_iter().map(slots).collect()
}

/// Two words around a colon are more likely a host and its misspelt slots, unless they look alike.
fn is_colon_list(word: &str) -> bool {
    let names: Vec<&str> = word.split(':').collect();
    let is_name = |name: &&str| name.starts_with(char::is_alphabetic);
    let are_alike = matches!(names[..], [a, b] if a.chars().next() == b.chars().next());
    // LSF writes neither ranges nor a label, as in `Nodes: n[1-4]`.
    let is_labelled = word.contains('[') || super::HOST.contains(&names[0]);
    (names.len() > 2 || are_alike)
        && !is_labelled
        && names.iter().all(is_name)
        && word.parse::<std::net::Ipv6Addr>().is_err()
}

impl<'a> Host<'a> {
    fn new(word: &'a str) -> Result<Self, String> {
        let (name, count) = match (word.split_once('*'), word.split_once(':')) {
            (Some((left, right)), _) => match (whole(left), whole(right)) {
                _ if word.contains('[') => return Err(unclear(word, "it repeats a range")),
                (Some(_), Some(_)) => return Err(unclear(word, "either could be the host")),
                (Some(_), None) => (right, Some(left)),
                (None, _) => (left, Some(right)),
            },
            _ if word.parse::<std::net::Ipv6Addr>().is_ok() => (word, None),
            (_, Some((name, count))) => (name, Some(count)),
            _ => (word, None),
        };
        Ok(Self {
            name,
            slots: count.map(slots).transpose()?,
            most: None,
        })
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let key = key.replace('-', "_");
        let limited = key.strip_prefix("max_").or(key.strip_suffix("_max"));
        let field = match limited {
            _ if IGNORED.contains(&key.as_str()) => return Ok(()),
            Some(key) if SLOTS.contains(&key) => &mut self.most,
            _ if SLOTS.contains(&key.as_str()) => &mut self.slots,
            _ => {
                let hint = suggest(&key, ["slots", "max_slots"]);
                return Err(format!("unknown setting `{key:.60}`: {hint}"));
            }
        };
        let value = slots(value)?;
        match field.replace(value) {
            Some(other) if other != value => Err(format!(
                "`{}` is given both {other} and {value} slots",
                self.name
            )),
            _ => Ok(()),
        }
    }
}
