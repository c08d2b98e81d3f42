//! The choices that differ from one choice in a single parameter.

use gatherkit::algorithm::Param;
use gatherkit::{Collective, Layout, Problem, Registry, Spec};

/// The parameter that a key such as `inter.radix` names in `spec`, which has all its keys.
fn param<'a>(
    registry: &'a Registry,
    collective: Collective,
    spec: &Spec,
    key: &str,
) -> Option<&'a Param> {
    let (path, name) = key
        .rsplit_once('.')
        .map_or((None, key), |(path, name)| (Some(path), name));
    let info = match path {
        None => registry.info(collective, spec.name()),
        Some(path) => registry.info(
            param(registry, collective, spec, path)?.stage_collective()?,
            spec.get(path)?,
        ),
    };
    info.ok()?
        .params()
        .iter()
        .find(|param| param.name() == name)
}

/// The levels inside a node that divide the one above, and not into single ranks.
fn useful_levels(layout: &Layout) -> usize {
    let mut counts = vec![layout.nodes().len()];
    counts.extend((0..layout.levels()).map(|level| layout.parts(level)));
    let divides = |two: &&[usize]| two[0] < two[1] && two[1] < layout.ranks();
    counts.windows(2).filter(divides).count()
}

/// Whether `key` is the `intra` of a `hierarchical`, with a level of the layout left below it.
fn can_nest(spec: &Spec, key: &str, layout: &Layout) -> bool {
    let owner = match key.strip_suffix(".intra") {
        Some(path) => spec.get(path),
        None => (key == "intra").then(|| spec.name()),
    };
    owner == Some("hierarchical") && key.matches("intra").count() <= useful_levels(layout)
}

/// `spec` with each value worth trying for `key`.
pub(super) fn neighbours(
    registry: &Registry,
    problem: &Problem,
    spec: &Spec,
    key: &str,
) -> Vec<Spec> {
    let collective = problem.collective();
    let Some(param) = param(registry, collective, spec, key) else {
        return Vec::new();
    };
    let Some(inner) = param.stage_collective() else {
        return param
            .trials()
            .iter()
            .map(|value| spec.clone().with(key, value))
            .collect();
    };
    let mut stages: Vec<Spec> = param
        .trials()
        .iter()
        .filter_map(|trial| trial.parse().ok())
        .collect();
    if can_nest(spec, key, problem.layout()) {
        // One more level may gain only with the right pair of stages.
        let flat = [Spec::new("linear").with("window", 0), Spec::new("binomial")];
        for (intra, inter) in flat.iter().flat_map(|a| flat.iter().map(move |b| (a, b))) {
            let nested = Spec::new("hierarchical").with_stage("intra", intra);
            stages.push(nested.with_stage("inter", inter));
        }
    }
    for info in registry.algorithms(inner) {
        // Other stages nest one level deep, or the search would have no end.
        let composed = info
            .params()
            .iter()
            .any(|param| param.stage_collective().is_some());
        if composed && (key.contains('.') || info.name() == spec.name()) {
            continue;
        }
        // An algorithm can lose at its default and win at another radix, so its first
        // parameter is tried along with it.
        stages.push(Spec::new(info.name()));
        for first in info.params().iter().take(1) {
            stages.extend(
                first
                    .trials()
                    .iter()
                    .map(|value| Spec::new(info.name()).with(first.name(), value)),
            );
        }
    }
    stages
        .iter()
        .map(|stage| spec.clone().with_stage(key, stage))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hierarchy_deepens_while_the_layout_has_a_level_to_divide_by() {
        let registry = Registry::builtin();
        for (levels, depth) in [(&[][..], 0), (&[2], 1), (&[2, 4], 2), (&[1, 2, 2, 8], 1)] {
            for &collective in Collective::ALL {
                let layout = Layout::block(3, 8).unwrap().with_even_levels(levels);
                let problem = Problem::builder(collective, layout.unwrap());
                let problem = problem.build().unwrap();
                let (mut spec, mut key) = (Spec::new("hierarchical"), "intra".to_owned());
                while let Some(deeper) = neighbours(&registry, &problem, &spec, &key)
                    .into_iter()
                    .find(|other| other.get(&key) == Some("hierarchical"))
                {
                    spec = registry.check(collective, &deeper).unwrap();
                    let across = neighbours(&registry, &problem, &spec, &format!("{key}.inter"));
                    assert!(across.len() > 10, "{spec}");
                    key += ".intra";
                }
                assert_eq!(key.matches('.').count(), depth, "{levels:?}");
            }
        }
    }
}
