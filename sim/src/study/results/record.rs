//! One algorithm on one problem.

use gatherkit::schedule::Ran;
use gatherkit::{Collective, Layout, Problem};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

/// A simulated clock ends long before this, and axes need room above their data.
const MAX_US: f64 = 1e18;
/// The times that a row may have beside a measured and a predicted one.
pub(super) const TIMES: [&str; 14] = [
    "latency_us",
    "bound_us",
    "min_us",
    "p5_us",
    "p25_us",
    "p75_us",
    "p95_us",
    "p99_us",
    "max_us",
    "median_low_us",
    "median_high_us",
    "auto_us",
    "openmpi_us",
    "mpich_us",
];

/// One result, simulated or measured: the fields of a row of the commands' JSON, in their order.
/// It has a collective, an algorithm, a job and a size, and any further fields.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Record {
    fields: Map<String, Value>,
    ran: Option<Ran>,
}

impl Record {
    /// A row with no result yet.
    pub fn new(collective: Collective, algorithm: &str, layout: &Layout, bytes: u64) -> Self {
        Self::from_object(json!({
            "collective": collective,
            "algorithm": algorithm,
            "ran": null,
            "nodes": layout.nodes().len(),
            "ranks": layout.ranks(),
            "bytes": bytes,
        }))
    }

    /// The same for a problem. Its size is the mean block, rounded down.
    pub fn of(problem: &Problem, algorithm: &str) -> Self {
        let bytes = problem.total_bytes() / problem.ranks() as u64;
        Self::new(problem.collective(), algorithm, problem.layout(), bytes)
    }

    /// Takes an object's fields as they are.
    pub(crate) fn from_object(object: impl Serialize) -> Self {
        let (fields, ran) = (Map::new(), None);
        let record = Self { fields, ran }.with_all(object);
        let ran = record.text("ran").map(|ran| ran.trim().into());
        Self { ran, ..record }
    }

    /// Sets a field. One that it has already keeps its place.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.fields.insert(key.to_owned(), json!(value));
        self
    }

    /// Sets each field of an object.
    #[must_use]
    pub fn with_all(mut self, object: impl Serialize) -> Self {
        if let Value::Object(fields) = json!(object) {
            self.fields.extend(fields);
        }
        self
    }

    /// Says what the algorithm resolved to.
    #[must_use]
    pub fn with_ran(mut self, ran: Ran) -> Self {
        self = self.with("ran", ran.to_string());
        self.ran = Some(ran);
        self
    }

    /// Says that the row has no result because it is past a limit.
    #[must_use]
    pub fn past_limit(self, reason: impl ToString) -> Self {
        self.with("skipped", reason.to_string())
            .with("past_limit", true)
    }

    /// The limit that it is past.
    pub fn limit(&self) -> Option<&str> {
        self.get("past_limit").and(self.text("skipped"))
    }

    /// Every field.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.fields
    }

    /// The collective's name.
    pub fn collective(&self) -> &str {
        self.text("collective").unwrap_or_default()
    }

    /// The algorithm as it was asked for. From tuning, the winner.
    pub fn algorithm(&self) -> &str {
        self.text("algorithm").unwrap_or_default()
    }

    /// What it resolved to.
    pub fn ran(&self) -> Option<&Ran> {
        self.ran.as_ref()
    }

    /// The nodes. A row that gives only its ranks has one on each.
    pub fn nodes(&self) -> u64 {
        self.count("nodes").or(self.count("ranks")).unwrap_or(1)
    }

    /// The ranks.
    pub fn ranks(&self) -> u64 {
        self.count("ranks").unwrap_or_else(|| self.nodes())
    }

    /// The size of a block.
    pub fn bytes(&self) -> u64 {
        self.count("bytes").unwrap_or_default()
    }

    /// The time in microseconds. A run that gave wrong data has none.
    pub fn latency_us(&self) -> Option<f64> {
        self.time("latency_us").filter(|_| !self.is_wrong())
    }

    /// Whether the algorithm gave wrong data.
    pub fn is_wrong(&self) -> bool {
        self.get("valid") == Some(&Value::Bool(false))
    }

    /// Whether nothing shows that it gathers at all, so that it must win no comparison.
    pub fn is_unproved(&self) -> bool {
        self.get("proved") == Some(&Value::Bool(false))
    }

    /// A field, unless it is absent, null or empty.
    pub fn get(&self, key: &str) -> Option<&Value> {
        let value = self.fields.get(key);
        value.filter(|value| !value.is_null() && *value != "")
    }

    /// A field that is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// A field that is a whole number.
    pub fn count(&self, key: &str) -> Option<u64> {
        whole(self.get(key)?)
    }

    /// A field that is a possible time, in microseconds.
    pub fn time(&self, key: &str) -> Option<f64> {
        let time = self.get(key)?.as_f64();
        time.filter(|time| (0.0..=MAX_US).contains(time))
    }

    /// Refuses a row that lacks a field or has a senseless one, and tidies its names.
    pub(super) fn checked(mut self) -> Result<Self, String> {
        let missing = |key| format!("`{key}` is missing");
        // A measurement table's further columns are its owner's, and may hold anything.
        let times = match ["predicted_us", "measured_us"].map(|key| self.fields.contains_key(key)) {
            [false, false] if !self.fields.contains_key("latency_us") => {
                return Err(missing("latency_us"));
            }
            [false, _] => &TIMES[..],
            [true, _] => &[],
        };
        for key in times.iter().chain(&["measured_us", "predicted_us"]) {
            if let (Some(value), None) = (self.get(key), self.time(key)) {
                let expected = format!("expected microseconds, from 0 to {MAX_US:e}");
                return Err(format!("`{key}` is {value}: {expected}"));
            }
        }
        for (key, least) in [("nodes", 1), ("ranks", 1), ("bytes", 0)] {
            if let Some(value) = self.get(key).filter(|it| whole(it) < Some(least)) {
                let expected = format!("expected a whole number from {least} up");
                return Err(format!("`{key}` is {value}: {expected}"));
            }
        }
        for key in ["collective", "algorithm", "job"] {
            let Some(value) = self.get(key) else { continue };
            let text = value
                .as_str()
                .map_or(value.to_string(), |it| it.trim().to_owned());
            let lower = (key == "collective").then(|| text.to_lowercase());
            self = self.with(key, lower.unwrap_or(text));
        }
        let size = if self.get("nodes").is_some() {
            "nodes"
        } else {
            "ranks"
        };
        let needed = [size, "collective", "algorithm", "bytes"];
        match needed.into_iter().find(|key| self.get(key).is_none()) {
            Some(key) => Err(missing(key)),
            None => Ok(self),
        }
    }
}

/// A round trip through a data frame turns 8 into 8.0.
pub(super) fn whole(value: &Value) -> Option<u64> {
    let float = value.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0);
    value.as_u64().or(float.map(|number| number as u64))
}

impl TryFrom<Value> for Record {
    type Error = String;

    fn try_from(row: Value) -> Result<Self, String> {
        match row {
            Value::Object(fields) => Self::from_object(fields).checked(),
            _ => Err("expected an object".to_owned()),
        }
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields.serialize(serializer)
    }
}
