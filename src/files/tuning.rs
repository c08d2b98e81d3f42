//! The file of a tuning table.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::schedule::TransferTable;
use crate::tuning::table::{collective, size};
use crate::{Collective, Layout, Spec, TuningError, TuningRule, TuningTable, text};

/// Format 2 lets a rule name a schedule. A table with none is still written as format 1.
const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: u32,
    #[serde(default)]
    source: String,
    #[serde(default, rename = "rule")]
    rules: Vec<Rule>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(deserialize_with = "collective")]
    collective: Collective,
    nodes: usize,
    ranks: usize,
    #[serde(deserialize_with = "size")]
    from_bytes: u64,
    algorithm: Option<Spec>,
    schedule: Option<String>,
}

impl TuningTable {
    /// Reads a table's file, and the schedules that it names.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, TuningError> {
        Self::parse(
            &text::read_file(&path)?,
            &path.as_ref().display().to_string(),
            path.as_ref().parent().unwrap_or(Path::new("")),
        )
    }

    /// The schedules' files that [`read`](Self::read) would open, as far as the table is readable.
    #[doc(hidden)]
    pub fn schedule_files(path: &Path) -> Vec<PathBuf> {
        // A pipe can be read only once.
        let text = path.is_file().then(|| text::read_file(path).ok()).flatten();
        let file = text.and_then(|text| toml::from_str::<File>(&text).ok());
        let folder = path.parent().unwrap_or(Path::new(""));
        let rules = file.into_iter().flat_map(|file| file.rules);
        Vec::from_iter(rules.filter_map(|rule| Some(folder.join(rule.schedule?))))
    }

    /// Reads a table's text. Paths of schedules start from the working folder.
    ///
    /// ```
    /// let table = gatherkit::TuningTable::from_toml(r#"
    ///     format = 1
    ///     [[rule]]
    ///     collective = "allgather"
    ///     nodes = 4
    ///     ranks = 16
    ///     from_bytes = 0
    ///     algorithm = "ring"
    /// "#)?;
    /// assert_eq!(table.rules()[0].algorithm().name(), "ring");
    /// # Ok::<(), gatherkit::TuningError>(())
    /// ```
    pub fn from_toml(text: &str) -> Result<Self, TuningError> {
        Self::parse(text, "tuning table", Path::new(""))
    }

    fn parse(text: &str, origin: &str, folder: &Path) -> Result<Self, TuningError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let fail = |reason: String| TuningError::Malformed {
            origin: origin.to_owned(),
            reason,
        };
        let syntax = |error: toml::de::Error| fail(error.to_string().trim_end().to_owned());
        // The version comes first, since another format's keys would only confuse.
        let Version { format } = toml::from_str(text).map_err(syntax)?;
        if !(1..=FORMAT).contains(&format) {
            return Err(fail(format!(
                "it has format {format}, and this gatherkit reads formats 1 to {FORMAT}"
            )));
        }
        let file: File = toml::from_str(text).map_err(syntax)?;
        let mut seen = std::collections::HashMap::new();
        let mut table = Self::new(file.source, []);
        for (number, rule) in (1..).zip(file.rules) {
            let rule = table.resolve(rule, folder);
            let rule = rule.map_err(|reason| fail(format!("rule {number}: {reason}")))?;
            if let Some(earlier) = seen.insert(rule.key(), number) {
                return Err(fail(format!(
                    "rules {earlier} and {number} are for the same job and size"
                )));
            }
            table.rules.push(rule);
        }
        Ok(table)
    }

    fn resolve(&mut self, rule: Rule, folder: &Path) -> Result<TuningRule, String> {
        let (collective, nodes, ranks) = (rule.collective, rule.nodes, rule.ranks);
        if nodes == 0 || ranks < nodes || ranks > Layout::MAX_RANKS {
            return Err(format!("no job has {ranks} ranks on {nodes} nodes"));
        }
        let algorithm = match (rule.algorithm, rule.schedule) {
            (Some(algorithm), None) => algorithm,
            (None, Some(path)) => {
                let schedule = self.schedule_at(&path, folder)?;
                let (of, on) = (schedule.collective(), schedule.ranks());
                if (of, on) != (collective, ranks) {
                    return Err(format!(
                        "it is for {collective} on {ranks} ranks, and {path} for {of} on {on}"
                    ));
                }
                schedule.spec()
            }
            _ => return Err("it needs either `algorithm` or `schedule`".to_owned()),
        };
        Ok(TuningRule::new(
            collective,
            nodes,
            ranks,
            rule.from_bytes,
            algorithm,
        ))
    }

    /// Reads a schedule, unless another rule has named it.
    fn schedule_at(&mut self, path: &str, folder: &Path) -> Result<TransferTable, String> {
        if let Some((_, known)) = self.schedules.iter().find(|known| known.0 == path) {
            return Ok(known.clone());
        }
        let schedule = TransferTable::read(folder.join(path)).map_err(|it| it.to_string())?;
        let taken = self.schedules.iter().map(|known| known.1.name());
        let name = TransferTable::name_apart(schedule.name(), taken);
        let schedule = schedule.with_name(&name);
        self.schedules.push((path.to_owned(), schedule.clone()));
        Ok(schedule)
    }

    /// The table as a file.
    pub fn to_toml(&self) -> String {
        let header =
            "# gatherkit tuning table. A rule serves mean blocks of from_bytes and more.\n";
        let rules = self.rules.iter().map(|rule| {
            let schedule = self.schedule_of(rule).map(|(path, _)| path.clone());
            Rule {
                collective: rule.collective(),
                nodes: rule.nodes(),
                ranks: rule.ranks(),
                from_bytes: rule.from_bytes(),
                algorithm: schedule.is_none().then(|| rule.algorithm().clone()),
                schedule,
            }
        });
        let rules = Vec::from_iter(rules);
        let has_schedule = rules.iter().any(|rule| rule.schedule.is_some());
        let file = File {
            format: if has_schedule { FORMAT } else { 1 },
            source: self.source.clone(),
            rules,
        };
        format!(
            "{header}{}",
            toml::to_string(&file).expect("a table has only strings and integers")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Problem, Rank, Registry};

    const SAMPLE: &str = include_str!("../../tests/fixtures/tuning-v1.toml");

    fn choice(nodes: usize, per_node: usize, bytes: u64) -> Option<String> {
        let problem = Problem::builder(
            Collective::Allgather,
            Layout::block(nodes, per_node).unwrap(),
        );
        let table = TuningTable::from_toml(SAMPLE).unwrap();
        table
            .select(&problem.bytes(bytes).build().unwrap())
            .map(Spec::to_string)
    }

    #[test]
    fn format_1_opens_whole_and_survives_a_round_trip() {
        let table = TuningTable::from_toml(SAMPLE).unwrap();
        assert_eq!(
            (table.source(), table.rules().len()),
            ("a sample of format 1", 4)
        );
        assert_eq!(TuningTable::from_toml(&table.to_toml()).unwrap(), table);
        let capitals = SAMPLE.replace("\"allgather\"", "\"Allgather\"");
        assert_eq!(TuningTable::from_toml(&capitals).unwrap(), table);
        let tuned = Registry::builtin().with_tuning(&table).unwrap();
        assert_ne!(tuned.fingerprint(), Registry::builtin().fingerprint());
    }

    #[test]
    fn format_2_names_a_schedule_for_exactly_its_job() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
        let table = TuningTable::read(folder.join("tuning-v2.toml")).unwrap();
        let again = |text: &str| TuningTable::parse(text, "again", &folder);
        assert_eq!(again(&table.to_toml()).unwrap(), table);
        let other_job = again(&table.to_toml().replace("ranks = 4", "ranks = 8"));
        assert!(other_job.unwrap_err().to_string().ends_with("gather on 4"));
        let registry = Registry::builtin().with_tuning(&table).unwrap();
        let choice = |ranks, root, bytes| {
            let job = Problem::builder(Collective::Gather, Layout::block(ranks, 1).unwrap());
            let job = job.root(Rank::new(root)).bytes(bytes).build().unwrap();
            let schedule = registry.schedule(&job, &Spec::new("auto")).unwrap();
            schedule.spec().name().to_owned()
        };
        assert_eq!(choice(4, 1, 1024), "schedule-v1.json");
        let others = [choice(4, 1, 1023), choice(4, 0, 1024), choice(5, 1, 1024)];
        assert_eq!(others, ["linear"; 3]);
    }

    #[test]
    fn a_rule_starts_exactly_at_its_size() {
        assert_eq!(choice(16, 4, 0).unwrap(), "bruck:radix=4");
        assert_eq!(choice(16, 4, 8191).unwrap(), "bruck:radix=4");
        assert_eq!(choice(16, 4, 8192).unwrap(), "ring");
    }

    #[test]
    fn the_nearest_job_serves_and_a_distant_one_does_not() {
        assert_eq!(choice(20, 4, 1 << 20).unwrap(), "ring");
        assert_eq!(choice(30, 4, 1 << 20).unwrap(), "bruck:radix=2");
        assert_eq!(choice(65, 4, 8), None);
        assert_eq!(choice(1, 64, 8), None);
    }

    #[test]
    fn mistakes_are_named() {
        let error = |from: &str, to: &str| {
            let table = TuningTable::from_toml(&SAMPLE.replacen(from, to, 1));
            table
                .and_then(|table| Registry::builtin().with_tuning(&table))
                .unwrap_err()
                .to_string()
        };
        assert!(error("format = 1", "format = 3").contains("it has format 3"));
        assert!(error("nodes = 16", "node = 16").contains("line 7"));
        assert!(
            error("nodes = 16", "nodes = 0").contains("rule 1: no job has 64 ranks on 0 nodes")
        );
        assert!(error("\"8 KiB\"", "8").contains("rules 2 and 3"));
        assert!(error("\"ring\"", "\"rign\"").contains("rule 3 of the tuning table"));
        assert!(error("\"ring\"", "\"auto\"").contains("it is a selector"));
    }
}
