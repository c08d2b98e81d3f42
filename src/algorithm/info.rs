//! What an algorithm says about itself.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use crate::Collective;

/// An algorithm's name, parameters and costs, as `gatherkit list` and the manual show them.
#[derive(Clone, Debug)]
pub struct Info {
    collective: Collective,
    name: &'static str,
    summary: &'static str,
    params: Vec<Param>,
    costs: [&'static str; 3],
    limits: &'static str,
    /// Of the transfers, if it is a table of them.
    pub(crate) digest: Option<u64>,
}

impl Info {
    /// `name` is in lower case, with hyphens between words.
    pub fn new(collective: Collective, name: &'static str, summary: &'static str) -> Self {
        Self {
            collective,
            name,
            summary,
            params: Vec::new(),
            costs: [""; 3],
            limits: "",
            digest: None,
        }
    }

    /// A name that is made at run time, for [`new`](Self::new). Each distinct one is kept once,
    /// until the program ends.
    pub fn intern(name: &str) -> &'static str {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let known = names.get(name).copied();
        let name = known.unwrap_or_else(|| name.to_owned().leak());
        names.insert(name);
        name
    }

    pub(crate) fn of_table(collective: Collective, name: &str, digest: u64) -> Self {
        Self {
            digest: Some(digest),
            ..Self::new(collective, Self::intern(name), "A table of transfers")
        }
    }

    /// Adds a parameter.
    #[must_use]
    pub fn with_param(mut self, param: Param) -> Self {
        self.params.push(param);
        self
    }

    /// States the rounds, the bytes moved and the scratch memory, as formulas for people.
    #[must_use]
    pub fn with_costs(
        mut self,
        rounds: &'static str,
        bytes: &'static str,
        scratch: &'static str,
    ) -> Self {
        self.costs = [rounds, bytes, scratch];
        self
    }

    /// States where it does not apply, or how it is extended there.
    #[must_use]
    pub fn with_limits(mut self, limits: &'static str) -> Self {
        self.limits = limits;
        self
    }

    /// The collective that it performs.
    pub fn collective(&self) -> Collective {
        self.collective
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it does, in a line.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// Its parameters.
    pub fn params(&self) -> &[Param] {
        &self.params
    }

    /// Its rounds, or nothing if they are not stated.
    pub fn rounds(&self) -> &'static str {
        self.costs[0]
    }

    /// The bytes that it moves, or nothing if they are not stated.
    pub fn bytes(&self) -> &'static str {
        self.costs[1]
    }

    /// Its scratch memory, or nothing if it is not stated.
    pub fn scratch(&self) -> &'static str {
        self.costs[2]
    }

    /// Its limits, or nothing if it has none.
    pub fn limits(&self) -> &'static str {
        self.limits
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Number(RangeInclusive<usize>),
    Size,
    Flag,
    Choice(&'static [&'static str]),
    Stage(Collective),
}

/// One parameter of an algorithm. [`Args`](super::Args) has its checked value.
#[derive(Clone, Debug)]
pub struct Param {
    name: &'static str,
    help: &'static str,
    default: String,
    trials: &'static [&'static str],
    pub(crate) kind: Kind,
}

impl Param {
    fn new(name: &'static str, default: impl ToString, kind: Kind) -> Self {
        Self {
            name,
            help: "",
            default: default.to_string(),
            trials: &[],
            kind,
        }
    }

    /// A whole number within `range`.
    pub fn number(name: &'static str, default: usize, range: RangeInclusive<usize>) -> Self {
        Self::new(name, default, Kind::Number(range))
    }

    /// A number of bytes, such as `64k`.
    pub fn size(name: &'static str, default: u64) -> Self {
        Self::new(name, default, Kind::Size)
    }

    /// `yes` or `no`.
    pub fn flag(name: &'static str, default: bool) -> Self {
        Self::new(name, if default { "yes" } else { "no" }, Kind::Flag).with_trials(&["no", "yes"])
    }

    /// One of `words`, by default the first.
    pub fn choice(name: &'static str, words: &'static [&'static str]) -> Self {
        Self::new(name, words.first().unwrap_or(&""), Kind::Choice(words)).with_trials(words)
    }

    /// Another algorithm, to run on a sub-group. Users set its parameters as `name.key=value`.
    pub fn stage(name: &'static str, collective: Collective, default: &'static str) -> Self {
        Self::new(name, default, Kind::Stage(collective))
    }

    /// Says what it means, in a few words.
    #[must_use]
    pub fn with_help(mut self, help: &'static str) -> Self {
        self.help = help;
        self
    }

    /// Gives the values that tuning and the property tests try.
    #[must_use]
    pub fn with_trials(mut self, values: &'static [&'static str]) -> Self {
        self.trials = values;
        self
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it means.
    pub fn help(&self) -> &'static str {
        self.help
    }

    /// Its value when none is given.
    pub fn default_value(&self) -> &str {
        &self.default
    }

    /// Values worth trying.
    pub fn trials(&self) -> &'static [&'static str] {
        self.trials
    }

    /// If its value is another algorithm, that algorithm's collective.
    pub fn stage_collective(&self) -> Option<Collective> {
        match self.kind {
            Kind::Stage(collective) => Some(collective),
            _ => None,
        }
    }

    /// The values that it accepts, in words.
    pub fn expects(&self) -> String {
        match &self.kind {
            Kind::Number(range) => {
                format!("a whole number from {} to {}", range.start(), range.end())
            }
            Kind::Size => "a size in bytes, such as 4096 or 64k".to_owned(),
            Kind::Flag => "yes or no".to_owned(),
            Kind::Choice(words) => format!("one of {}", words.join(", ")),
            Kind::Stage(Collective::Gather) => "any gather or allgather algorithm".to_owned(),
            Kind::Stage(collective) => format!("any {collective} algorithm"),
        }
    }
}
