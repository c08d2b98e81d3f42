//! Slurm's `topology.conf`, in its tree and block forms, and `scontrol show topology`.

mod wiring;

use gatherkit::input::{count_hosts, expand_hosts};
use gatherkit::table::{TableError, whole};
use gatherkit::text::suggest;
use rustc_hash::{FxHashMap, FxHashSet};

use super::network::{MAX_CABLES, MAX_HOSTS, MAX_SWITCHES, within};
use super::{is_host_name, is_wrapping, shown};

const OPENERS: [&str; 4] = ["switchname", "blockname", "blocksizes", "ringname"];
/// The last of each are what `scontrol` adds.
const SWITCH_KEYS: &[&str] = &["nodes", "switches", "linkspeed", "level"];
const BLOCK_KEYS: &[&str] = &["nodes", "blockindex", "blocksize"];

/// One or more files, since one may include another.
#[derive(Clone, Debug, Default)]
pub(super) struct Conf {
    entries: Vec<Entry>,
    by_name: FxHashMap<String, usize>,
    hosts: FxHashSet<String>,
    /// The hosts and switches that all entries list.
    mentions: usize,
    block_sizes: Vec<usize>,
    speeds: bool,
    includes: Vec<String>,
}

/// A switch or a block.
#[derive(Clone, Debug)]
struct Entry {
    file: String,
    line: usize,
    name: String,
    is_block: bool,
    nodes: Vec<String>,
    switches: Vec<String>,
}

pub(super) fn is_own(line: &str) -> bool {
    let line = line.trim_start();
    OPENERS.iter().any(|key| line.starts_with(key))
}

/// The lines without comments, each joined to the next if it ends in a backslash.
fn joined(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut lines = (1..).zip(text.lines());
    std::iter::from_fn(move || {
        let (number, mut line) = lines.next()?;
        let mut whole = String::new();
        loop {
            let bare = line.split('#').next().unwrap_or(line).trim_end();
            let Some(start) = bare.strip_suffix('\\') else {
                return Some((number, whole + bare));
            };
            whole += start;
            line = lines.next().map_or("", |next| next.1);
        }
    })
}

/// Each `key=value` of a line. A list may have spaces after its commas, or be in quotes.
fn settings(line: &str) -> Result<Vec<(&str, String)>, String> {
    let (first, mut rest) = line.split_once('=').unwrap_or((line, ""));
    let (mut key, mut found) = (first.trim(), Vec::new());
    if !line.contains('=') || key.contains(char::is_whitespace) {
        return Err(format!("expected KEY=VALUE, not `{}`", shown(first)));
    }
    loop {
        let (value, next) = match rest.split_once('=') {
            Some((before, after)) => {
                let glued = || format!("a space is missing in `{}=`", shown(before));
                let parts = before.trim_end().rsplit_once(char::is_whitespace);
                let (value, next) = parts.ok_or_else(glued)?;
                (value, Some((next, after)))
            }
            None => (rest, None),
        };
        let value = value.trim();
        let quoted = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        let mut words = value
            .split_whitespace()
            .zip(value.split_whitespace().skip(1));
        let stray = words.find(|(a, b)| !a.ends_with(',') && !b.starts_with(','));
        if let (None, Some((_, word))) = (quoted, stray) {
            return Err(format!(
                "`{}` has no key, nor a comma before it",
                shown(word)
            ));
        }
        if found.iter().any(|(known, _)| *known == key) || found.len() > SWITCH_KEYS.len() {
            return Err(format!("`{}` is one key too many for a line", shown(key)));
        }
        found.push((key, quoted.unwrap_or(value).to_owned()));
        let Some(next) = next else {
            return Ok(found);
        };
        (key, rest) = next;
    }
}

impl Conf {
    /// After an error it is as it was.
    pub(super) fn read(&mut self, file: &str, text: &str) -> Result<(), TableError> {
        let (mut conf, mut started) = (self.clone(), false);
        for (number, line) in joined(text) {
            let line = line.trim();
            started |= is_own(line) || line.contains('=');
            if let Some(("include", path)) = line.split_once(char::is_whitespace) {
                conf.includes.push(shown(path));
            } else if started && !line.is_empty() && !is_wrapping(line) {
                let taken = conf.take(file, number, line);
                taken.map_err(|cause| TableError::at(number, cause))?;
                within(conf.entries.len(), MAX_SWITCHES, "switches", number)?;
                within(conf.hosts.len(), MAX_HOSTS, "hosts", number)?;
            }
        }
        *self = conf;
        Ok(())
    }

    fn take(&mut self, file: &str, line: usize, text: &str) -> Result<(), String> {
        let settings = settings(text)?;
        let (opener, name) = (settings[0].0, &settings[0].1);
        let keys = match opener {
            "switchname" => SWITCH_KEYS,
            "blockname" => BLOCK_KEYS,
            "blocksizes" if settings.len() == 1 => return self.take_block_sizes(name),
            "blocksizes" => return Err("BlockSizes stands on a line of its own".to_owned()),
            "aggregatedblock" => return Ok(()),
            "ringname" => {
                return Err(
                    "Slurm's ring form is not read; an edge list can describe it".to_owned(),
                );
            }
            _ => {
                let hint = suggest(opener, ["SwitchName", "BlockName", "BlockSizes"]);
                return Err(format!(
                    "a line cannot start with `{}`; {hint}",
                    shown(opener)
                ));
            }
        };
        if name.is_empty() || name.contains([',', '[']) {
            return Err(format!("expected one name after `{opener}=`"));
        }
        let mut entry = Entry {
            file: file.to_owned(),
            line,
            name: name.clone(),
            is_block: opener == "blockname",
            nodes: Vec::new(),
            switches: Vec::new(),
        };
        for (key, value) in &settings[1..] {
            match *key {
                _ if !keys.contains(key) => {
                    let hint = suggest(key, keys.iter().copied());
                    return Err(format!("unknown key `{}`; {hint}", shown(key)));
                }
                "nodes" => entry.nodes = self.names(value, MAX_HOSTS, "hosts")?,
                "switches" => entry.switches = self.names(value, MAX_SWITCHES, "switches")?,
                _ if whole(value).is_none() => {
                    return Err(format!("{key}={} is not a whole number", shown(value)));
                }
                _ => self.speeds |= *key == "linkspeed" && value != "1",
            }
        }
        if let Some(name) = entry.nodes.iter().find(|name| !is_host_name(name)) {
            return Err(format!("`{}` is not a host name", shown(name)));
        }
        if self
            .entries
            .first()
            .is_some_and(|first| first.is_block != entry.is_block)
        {
            return Err("a topology has either switches or blocks, and this has both".to_owned());
        }
        if let Some(&earlier) = self.by_name.get(name) {
            let earlier = self.entries[earlier].line;
            return Err(format!(
                "`{}` is already defined on line {earlier}",
                shown(name)
            ));
        }
        self.by_name.insert(name.clone(), self.entries.len());
        self.hosts.extend(entry.nodes.iter().cloned());
        self.entries.push(entry);
        Ok(())
    }

    fn names(&mut self, list: &str, limit: usize, what: &str) -> Result<Vec<String>, String> {
        let list = if list == "(null)" { "" } else { list };
        let count = count_hosts(list).map_err(|error| error.to_string())?;
        if count > limit {
            return Err(format!("the limit is {limit} {what}"));
        }
        self.mentions += count;
        if self.mentions > MAX_CABLES {
            return Err(format!("the limit is {MAX_CABLES} links"));
        }
        expand_hosts(list).map_err(|error| error.to_string())
    }

    fn take_block_sizes(&mut self, list: &str) -> Result<(), String> {
        self.block_sizes.clear();
        for word in list.split(',').map(str::trim) {
            let size = whole(word).filter(|&size| size > 0);
            let size =
                size.ok_or_else(|| format!("`{}` is not the size of a block", shown(word)))?;
            let fits = |&last: &usize| {
                size > last && size.is_multiple_of(last) && (size / last).is_power_of_two()
            };
            if !self.block_sizes.last().is_none_or(fits) {
                return Err(format!(
                    "the block size {size} is not 2, 4, 8… times the one before it"
                ));
            }
            self.block_sizes.push(size);
        }
        Ok(())
    }
}
