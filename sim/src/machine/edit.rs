//! Changes to the text of a machine file that keep its comments and layout.

use std::path::{Path, PathBuf};

use gatherkit::text::read_file;
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::MachineError;
use super::read_topology::KINDS;
use super::section::{Read, canonical};
use crate::machine::topology::EdgeList;

/// Turns what people type into TOML, line for line: a title becomes a comment, `key: value`
/// gets its `=`, and a value such as `900 MB/s` its quotes. TOML is left as it is.
pub(super) fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}');
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if text.parse::<DocumentMut>().is_ok() {
        return text;
    }
    let (mut started, mut in_string) = (false, false);
    let tidy_line = |line: &str| {
        let was_in_string = in_string;
        in_string ^= (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
        let line = line.replace('\u{a0}', " ");
        let bare = line.trim();
        if was_in_string || in_string || bare.is_empty() || bare.starts_with(['#', '[']) {
            return line + "\n";
        }
        let setting = bare.split_once('=');
        let setting = setting.or_else(|| bare.split_once([':', '\t', ';']));
        let top_keys = ["format", "name", "description"];
        started |= bare.contains('=');
        started |= setting.is_some_and(|(key, _)| top_keys.contains(&canonical(key).as_str()));
        match setting {
            _ if !started => format!("# {line}\n"),
            Some((key, rest)) => format!("{} = {}\n", key.trim(), quoted(rest.trim())),
            None => line + "\n",
        }
    };
    text.lines().map(tidy_line).collect()
}

/// A value and its comment, with the value in quotes if TOML needs them.
fn quoted(rest: &str) -> String {
    let (value, comment) = rest.split_at(rest.find('#').unwrap_or(rest.len()));
    if rest.starts_with(['"', '\'', '[', '{']) || value.trim().parse::<Value>().is_ok() {
        return rest.to_owned();
    }
    let value = value.trim().trim_matches(['“', '”']);
    format!("{} {comment}", Value::from(value))
}

pub(super) struct Editor(DocumentMut);

impl Editor {
    pub(super) fn new(text: &str) -> Read<Self> {
        text.parse().map(Self).map_err(MachineError::new)
    }

    pub(super) fn text(&self) -> String {
        self.0.to_string()
    }

    /// The table that holds a dotted key, made if need be, and the key's spelling there.
    fn locate(&mut self, key: &str) -> Read<(&mut dyn TableLike, String)> {
        let spelling = |table: &dyn TableLike, name: &str| {
            let found = table.iter().find(|e| canonical(e.0) == canonical(name));
            found.map_or(name.trim(), |entry| entry.0).to_owned()
        };
        let mut names: Vec<&str> = key.split('.').collect();
        let last = names.pop().unwrap_or(key);
        let mut table: &mut dyn TableLike = self.0.as_table_mut();
        for name in names {
            let name = spelling(table, name);
            let item = table.entry(&name).or_insert_with(|| {
                let mut table = Table::new();
                table.set_implicit(true);
                Item::Table(table)
            });
            let wrong = || MachineError::new(format!("`{key}`: `{name}` is a value, not a table"));
            table = item.as_table_like_mut().ok_or_else(wrong)?;
        }
        let last = spelling(table, last);
        Ok((table, last))
    }

    pub(super) fn remove(&mut self, key: &str) -> Read<Option<Item>> {
        let (table, name) = self.locate(key)?;
        Ok(table.remove(&name))
    }

    /// Sets a value, or removes the key if the value is empty.
    pub(super) fn set(&mut self, key: &str, value: &str, note: &str) -> Read<()> {
        if value.trim().is_empty() {
            let absent = || MachineError::new(format!("there is no `{key}` to remove"));
            return self.remove(key)?.map(drop).ok_or_else(absent);
        }
        let parsed = value.trim().parse::<Value>();
        let mut value = parsed.unwrap_or_else(|_| value.into());
        // The old mark of provenance no longer holds. An inline table has no room for a new one.
        let (outer, parent) = self.locate(key.rsplit_once('.').map_or("", |parts| parts.0))?;
        if !outer.get(&parent).is_some_and(Item::is_inline_table) {
            value.decor_mut().set_suffix(format!("  # {note}"));
        }
        let (table, name) = self.locate(key)?;
        let item = Item::Value(value);
        match table.get_mut(&name) {
            Some(old) if old.is_table_like() => {
                let reason = format!("`{key}` is a table; set one of its keys");
                return Err(MachineError::new(reason));
            }
            Some(old) => *old = item,
            None => drop(table.insert(&name, item)),
        }
        Ok(())
    }

    /// Removes the keys that describe other kinds of topology than `kind`.
    pub(super) fn keep_shape(&mut self, kind: &str) -> Read<()> {
        let Some((_, kept)) = KINDS.iter().find(|k| canonical(k.0) == canonical(kind)) else {
            return Ok(());
        };
        let keys = KINDS.iter().flat_map(|(_, kind)| kind.keys);
        for key in keys.filter(|key| !kept.keys.contains(key)) {
            self.remove(&format!("topology.{key}"))?;
        }
        Ok(())
    }

    /// The file that `topology.file` names.
    pub(super) fn edge_file(&mut self, folder: &Path) -> Option<PathBuf> {
        let (table, name) = self.locate("topology.file").ok()?;
        Some(folder.join(table.get(&name)?.as_str()?))
    }

    /// Replaces `topology.file` by the edges in that file, so that the text stands alone.
    /// Returns whether there was one.
    pub(super) fn inline_edges(&mut self, folder: &Path) -> Read<bool> {
        let Some(path) = self.edge_file(folder) else {
            return Ok(false);
        };
        let (table, name) = self.locate("topology.file")?;
        if table.iter().any(|entry| canonical(entry.0) == "edges") {
            return Ok(false);
        }
        let edges = read_file(&path).map_err(MachineError::new)?;
        let edges = edges.replace("\r\n", "\n").replace('\r', "\n");
        EdgeList::parse(&edges)
            .map_err(|(line, reason)| MachineError::at(line, reason).in_file(path.display()))?;
        table.remove(&name);
        table.insert("edges", Item::Value(edges.into()));
        Ok(true)
    }
}
