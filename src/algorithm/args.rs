//! The checked values of an algorithm's parameters.

use std::sync::Arc;

use super::{Algorithm, Group, Info, Stage};
use crate::{Collective, Registry, ScheduleError, Spec};

pub(crate) enum Value {
    Number(usize),
    Size(u64),
    Flag(bool),
    Choice(&'static str),
    Stage(Resolved),
}

/// An algorithm with a value for each of its parameters.
pub(crate) struct Resolved {
    pub(crate) algorithm: Arc<dyn Algorithm>,
    pub(crate) info: Arc<Info>,
    pub(crate) values: Vec<Value>,
    pub(crate) builtin: bool,
}

impl Resolved {
    pub(crate) fn plan(&self, registry: &Registry, group: &Group) -> Result<Stage, ScheduleError> {
        group.collected().foreign |= !self.builtin;
        let resolved = self;
        let stage = self.algorithm.plan(group, &Args { registry, resolved })?;
        if !stage.group().has_the_origin_of(group) {
            return Err(ScheduleError::malformed(
                "its stage is for a group that was kept from another problem or an earlier plan",
            ));
        }
        Ok(stage)
    }

    /// The spec that names it with every parameter spelt out.
    pub(crate) fn spec(&self) -> Spec {
        let params = self.info.params().iter().zip(&self.values);
        params.fold(
            Spec::new(self.info.name()),
            |spec, (param, value)| match value {
                Value::Number(number) => spec.with(param.name(), number),
                Value::Size(bytes) => spec.with(param.name(), bytes),
                Value::Flag(on) => spec.with(param.name(), if *on { "yes" } else { "no" }),
                Value::Choice(word) => spec.with(param.name(), word),
                Value::Stage(stage) => spec.with_stage(param.name(), &stage.spec()),
            },
        )
    }
}

/// The parameters of the algorithm being planned, checked and with defaults filled in.
///
/// Each getter panics if the algorithm's [`Info`] declares no parameter of that name and kind.
/// That is a mistake in the algorithm, which no input can cause.
pub struct Args<'a> {
    registry: &'a Registry,
    resolved: &'a Resolved,
}

impl Args<'_> {
    fn get<'s, T>(&'s self, name: &str, kind: &str, pick: impl Fn(&'s Value) -> Option<T>) -> T {
        let Resolved { info, values, .. } = self.resolved;
        let position = info.params().iter().position(|param| param.name() == name);
        let value = position.and_then(|position| pick(&values[position]));
        value
            .unwrap_or_else(|| panic!("`{}` declares no Param::{kind} named `{name}`", info.name()))
    }

    /// The value of a [`Param::number`](super::Param::number).
    pub fn number(&self, name: &str) -> usize {
        self.get(name, "number", |v| {
            if let Value::Number(n) = v {
                Some(*n)
            } else {
                None
            }
        })
    }

    /// The value of a [`Param::size`](super::Param::size).
    pub fn size(&self, name: &str) -> u64 {
        self.get(name, "size", |v| {
            if let Value::Size(n) = v {
                Some(*n)
            } else {
                None
            }
        })
    }

    /// The value of a [`Param::flag`](super::Param::flag).
    pub fn flag(&self, name: &str) -> bool {
        self.get(name, "flag", |v| {
            if let Value::Flag(on) = v {
                Some(*on)
            } else {
                None
            }
        })
    }

    /// The value of a [`Param::choice`](super::Param::choice).
    pub fn choice(&self, name: &str) -> &'static str {
        self.get(name, "choice", |v| {
            if let Value::Choice(word) = v {
                Some(*word)
            } else {
                None
            }
        })
    }

    /// Plans the algorithm of a [`Param::stage`](super::Param::stage) for `group`.
    pub fn stage(&self, name: &str, group: &Group) -> Result<Stage, ScheduleError> {
        let stage = self.get(name, "stage", |v| {
            if let Value::Stage(s) = v {
                Some(s)
            } else {
                None
            }
        });
        stage.plan(self.registry, group)
    }

    /// How many times this algorithm is its own stage `name`, one inside the other.
    pub(crate) fn nesting(&self, name: &str) -> usize {
        let inner = std::iter::successors(Some(self.resolved), |outer| {
            let position = outer
                .info
                .params()
                .iter()
                .position(|it| it.name() == name)?;
            match &outer.values[position] {
                Value::Stage(stage) if stage.info.name() == outer.info.name() => Some(stage),
                _ => None,
            }
        });
        inner.count() - 1
    }

    /// Plans any registered algorithm for `group`, as a part of this one.
    pub fn delegate(
        &self,
        collective: Collective,
        spec: &Spec,
        group: &Group,
    ) -> Result<Stage, ScheduleError> {
        self.registry
            .resolve(collective, spec)?
            .plan(self.registry, group)
    }
}
