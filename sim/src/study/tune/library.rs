//! Tuning rules in the formats of Open MPI and MPICH, for their own algorithms.

use std::collections::BTreeMap;
use std::fmt::Write;

use gatherkit::{Collective, Spec, TuningRule, TuningTable};
use serde_json::{Map, Value, json};

/// An MPI library that can load tuning rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Library {
    /// Open MPI 4.1 to 6.0, with `coll/tuned`.
    OpenMpi,
    /// MPICH and MVAPICH.
    Mpich,
}

/// The collectives for which Open MPI's rules may depend on the size.
///
/// Each rank sizes a call from its own send arguments, even in place, where MPI ignores them. Ranks
/// that then reach different rules run different algorithms, and the job aborts or hangs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SizeRules {
    /// None, which is safe whatever the arguments.
    #[default]
    None,
    /// Allgather and allgatherv, in which either all ranks work in place or none does. It needs
    /// them to give the same ignored arguments, and allgatherv's send types to have one size.
    Allgather,
    /// Gather too, for programs whose roots never work in place.
    All,
}

/// Why a table cannot be exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each message says what its variant and fields mean"
)]
pub enum ExportError {
    #[error("the library has no {collective} algorithm `{algorithm}`")]
    #[non_exhaustive]
    NotInLibrary {
        collective: Collective,
        algorithm: String,
    },
    #[error("it is not MPICH's selection file for MPIR algorithms (generic.json): {reason}")]
    #[non_exhaustive]
    BadBase { reason: String },
}

/// Our algorithm as the library runs it, and the library's name for it in the plain collective
/// and in the `v` form.
type Known = (&'static str, &'static str, &'static str);

const OPENMPI_GATHER: &[Known] = &[
    ("binomial", "2", ""),
    ("linear:window=1", "1", ""),
    ("linear-sync", "3", ""),
];
/// Its allgatherv has no recursive doubling, for which Bruck's is the nearest. Sparbit is left
/// out, since version 4 does not have it.
const OPENMPI_ALLGATHER: &[Known] = &[
    ("recursive-doubling", "3", "2"),
    ("bruck:rotate=yes", "2", "2"),
    ("neighbor-exchange", "5", "4"),
    ("ring", "4", "3"),
    ("gather-broadcast:gather=linear", "1", "1"),
];
const MPICH_GATHER: &[Known] = &[("binomial", "binomial", "")];
const MPICH_ALLGATHER: &[Known] = &[
    (
        "recursive-doubling",
        "recursive_doubling",
        "recursive_doubling",
    ),
    ("bruck:rotate=yes", "brucks", "brucks"),
    ("ring", "ring", "ring"),
];

fn name(spec: &str) -> &str {
    spec.split(':').next().unwrap_or(spec)
}

impl Library {
    fn known(self, collective: Collective) -> &'static [Known] {
        match (self, collective) {
            (Self::OpenMpi, Collective::Gather) => OPENMPI_GATHER,
            (Self::OpenMpi, Collective::Allgather) => OPENMPI_ALLGATHER,
            (Self::Mpich, Collective::Gather) => MPICH_GATHER,
            (Self::Mpich, Collective::Allgather) => MPICH_ALLGATHER,
            _ => &[],
        }
    }

    /// The algorithms that the library runs on this many ranks. It does not fold surplus ranks.
    pub(super) fn algorithms(self, collective: Collective, ranks: usize) -> Vec<Spec> {
        let runs = |spec: &&str| match name(spec) {
            "recursive-doubling" => ranks.is_power_of_two(),
            "neighbor-exchange" => ranks.is_multiple_of(2),
            _ => true,
        };
        self.known(collective)
            .iter()
            .map(|known| known.0)
            .filter(runs)
            .filter_map(|spec| spec.parse().ok())
            .collect()
    }

    pub(super) fn offers(self, collective: Collective, ranks: usize, spec: &Spec) -> bool {
        let plain = spec.get("radix").is_none_or(|radix| radix == "2");
        plain
            && self
                .algorithms(collective, ranks)
                .iter()
                .any(|own| own.name() == spec.name())
    }

    fn find(self, rule: &TuningRule) -> Result<Known, ExportError> {
        let (collective, algorithm) = (rule.collective(), rule.algorithm());
        let known = self
            .known(collective)
            .iter()
            .find(|known| name(known.0) == algorithm.name());
        known.copied().ok_or_else(|| ExportError::NotInLibrary {
            collective,
            algorithm: algorithm.to_string(),
        })
    }
}

/// The rules of `collective` for each rank count, by ascending size. The libraries cannot tell
/// two jobs of one rank count apart, so the one with the most nodes stands for them.
fn jobs(table: &TuningTable, collective: Collective) -> BTreeMap<usize, Vec<&TuningRule>> {
    let mut jobs: BTreeMap<usize, Vec<&TuningRule>> = BTreeMap::new();
    for rule in table
        .rules()
        .iter()
        .filter(|rule| rule.collective() == collective)
    {
        jobs.entry(rule.ranks()).or_default().push(rule);
    }
    for rules in jobs.values_mut() {
        let most = rules.iter().map(|rule| rule.nodes()).max();
        rules.retain(|rule| Some(rule.nodes()) == most);
        rules.sort_by_key(|rule| rule.from_bytes());
    }
    jobs
}

fn total_bytes(rule: &TuningRule) -> u64 {
    rule.from_bytes().saturating_mul(rule.ranks() as u64)
}

/// `table` as a file for `coll_tuned_dynamic_rules_filename`, with the default [`SizeRules`].
pub fn openmpi_rules(table: &TuningTable) -> Result<String, ExportError> {
    openmpi_rules_with(table, SizeRules::default())
}

/// As [`openmpi_rules`]. A job whose rules would depend on the size, and may not, is left to the
/// library's own. Sizes are total bytes for gather and allgather, and mean bytes a rank for
/// allgatherv.
pub fn openmpi_rules_with(table: &TuningTable, sizes: SizeRules) -> Result<String, ExportError> {
    let sections = [
        (
            0,
            "allgather",
            Collective::Allgather,
            sizes != SizeRules::None,
        ),
        (
            1,
            "allgatherv",
            Collective::Allgather,
            sizes != SizeRules::None,
        ),
        (9, "gather", Collective::Gather, sizes == SizeRules::All),
    ];
    let (mut count, mut text) = (0, String::new());
    for (id, title, collective, by_size) in sections {
        let (jobs, irregular) = (jobs(table, collective), title.ends_with('v'));
        if jobs.is_empty() {
            continue;
        }
        count += 1;
        let _ = writeln!(text, "{id} # {title}\n{} # communicator sizes", jobs.len());
        for (ranks, rules) in jobs {
            let mut lines = Vec::new();
            for rule in rules {
                let (spec, plain, v) = Library::OpenMpi.find(rule)?;
                lines.push(match irregular {
                    true if name(spec) == "recursive-doubling" => (rule.from_bytes(), v, "bruck"),
                    true => (rule.from_bytes(), v, name(spec)),
                    false => (total_bytes(rule), plain, name(spec)),
                });
            }
            lines.dedup_by_key(|line| line.1);
            if lines.len() > 1 && !by_size {
                lines = vec![(
                    0,
                    "0",
                    "the library's choice, since the winner depends on the size",
                )];
            }
            lines[0].0 = 0;
            let _ = writeln!(
                text,
                "{ranks} # ranks\n{} # rules: bytes, algorithm, fan-out, segment",
                lines.len()
            );
            for (bytes, algorithm, name) in lines {
                // Version 6 takes it for Bruck's radix, and never ends on 0. The others ignore it.
                let fan_out = if collective == Collective::Allgather && algorithm == "2" {
                    2
                } else {
                    0
                };
                let _ = writeln!(text, "{bytes} {algorithm} {fan_out} 0 # {name}");
            }
        }
    }
    Ok(format!("{count} # collectives\n{text}{OPENMPI_RECIPE}"))
}

/// It comes last, since the library looks for a file's version on its first line.
const OPENMPI_RECIPE: &str = "\
# Load it with these variables. Without the first, Open MPI 5 runs han on several nodes.
# OMPI_MCA_coll=^han OMPI_MCA_coll_tuned_use_dynamic_rules=1 OMPI_MCA_coll_tuned_dynamic_rules_filename=FILE
";

/// `table` as a file for `MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE`. That file replaces the
/// library's whole selection tree, so the rules are merged into `base`, the `generic.json` of
/// the version in use. MPICH has only one gather, so only allgather and allgatherv change.
pub fn mpich_rules(table: &TuningTable, base: &str) -> Result<String, ExportError> {
    let bad = |reason: String| ExportError::BadBase { reason };
    let mut tree: Value = serde_json::from_str(base).map_err(|error| bad(error.to_string()))?;
    let jobs = jobs(table, Collective::Allgather);
    for function in ["Allgather", "Allgatherv"] {
        let path = format!("/collective={}/comm_type=intra", function.to_lowercase());
        let branch = tree
            .pointer_mut(&path)
            .filter(|branch| branch.to_string().contains("algorithm=MPIR_"));
        let branch = branch.ok_or_else(|| bad(format!("it has no algorithm under {path}")))?;
        let mut by_ranks = Map::new();
        for (&ranks, rules) in &jobs {
            // Its recursive doubling asserts unless the rank count is a power of two.
            let sizes = json!({
                "comm_size=pow2": mpich_sizes(function, rules, true)?,
                "comm_size=any": mpich_sizes(function, rules, false)?,
            });
            let next = jobs.range(ranks + 1..).next();
            by_ranks.insert(
                next.map_or("comm_size=any".to_owned(), |(next, _)| {
                    format!("comm_size<{next}")
                }),
                sizes,
            );
        }
        if !by_ranks.is_empty() {
            *branch = by_ranks.into();
        }
    }
    Ok(format!("{tree:#}\n"))
}

fn mpich_sizes(
    function: &str,
    rules: &[&TuningRule],
    power_of_two: bool,
) -> Result<Value, ExportError> {
    let mut sizes = Map::new();
    for (index, rule) in rules.iter().enumerate() {
        let algorithm = match Library::Mpich.find(rule)?.1 {
            "recursive_doubling" if !power_of_two => "brucks",
            algorithm => algorithm,
        };
        let below = rules.get(index + 1).map(|next| total_bytes(next));
        // MPICH reads a bound as an int, so the rule below a larger one has to be the last.
        let below = below.filter(|&bytes| i32::try_from(bytes).is_ok());
        let key = below.map_or("total_msg_size=any".to_owned(), |bytes| {
            format!("total_msg_size<{bytes}")
        });
        sizes.insert(
            key,
            json!({ format!("algorithm=MPIR_{function}_intra_{algorithm}"): {} }),
        );
        if below.is_none() {
            break;
        }
    }
    Ok(sizes.into())
}
