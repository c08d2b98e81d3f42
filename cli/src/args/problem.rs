//! The flags that describe a job and its blocks.

use anyhow::{Context, Result, bail, ensure};
use gatherkit::input::{Counts, Placement};
use gatherkit::{Collective, Layout, Problem, Rank, Spec};
use gatherkit_sim::Machine;
use serde_json::{Value, json};

use super::Sizes;
use crate::output::grouped;

/// The most points in one command.
const MAX_POINTS: usize = 100_000;
/// The most ranks in all the layouts and tables of counts of one command, about 1 GiB.
const MAX_TABLE_RANKS: usize = 1 << 26;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Problem")]
pub(crate) struct ProblemArgs {
    /// How many nodes: a number, a list, or 16..1024 for the powers of two [default: the machine's]
    #[arg(long, value_name = "N", value_parser = node_counts, allow_negative_numbers = true)]
    nodes: Option<Sizes>,

    /// [default: the machine's]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    ranks_per_node: Option<usize>,

    /// block, round-robin, each rank's node (0,1,1,0), hosts (n[01-04]), or a host file [default: block]
    #[arg(long)]
    placement: Option<String>,

    /// Bytes for each rank: 8,1KiB,64k, or 8..1MiB for the powers of two
    #[arg(long, allow_negative_numbers = true)]
    sizes: Option<Sizes>,

    /// Each rank's own bytes: 4,0,4, a file, or one-large, ramp, random or half-empty, whose
    /// mean is each of --sizes or else 1KiB
    #[arg(long)]
    counts: Option<String>,

    /// The root of a gather [default: 0]
    #[arg(long, value_name = "RANK", allow_negative_numbers = true)]
    root: Option<u32>,

    /// Ranks with an output find their own block in it
    #[arg(long)]
    in_place: bool,

    /// The seed of noise and of skewed counts
    #[arg(long, default_value_t = 0)]
    pub(crate) seed: u64,

    /// The ranks of a schedule's file.
    #[arg(skip)]
    ranks: Option<usize>,
}

fn node_counts(text: &str) -> Result<Sizes> {
    ensure!(!text.contains(['b', 'B']), "expected a number of nodes");
    text.parse()
        .ok()
        .context("expected a number of nodes, a list such as 16,64, or a range such as 16..1024")
}

/// The blocks of one point.
enum Blocks {
    Equal(u64),
    Uneven(Counts),
}

impl ProblemArgs {
    pub(crate) fn has_counts(&self) -> bool {
        self.counts.is_some()
    }

    /// The fields by which a row tells its problem from others of the same size.
    pub(crate) fn origin(&self) -> [(&'static str, Value); 5] {
        [
            ("seed", json!(self.seed)),
            ("placement", json!(self.placement)),
            ("counts", json!(self.counts)),
            ("root", json!(self.root)),
            ("in_place", json!(self.in_place)),
        ]
    }

    /// The flag, if it is given, that overrides this key of the machine.
    pub(crate) fn overriding(&self, key: &str) -> Option<&'static str> {
        match &*key.to_lowercase().replace('-', "_") {
            "job.nodes" if self.nodes.is_some() => Some("--nodes"),
            "job.ranks_per_node" if self.ranks_per_node.is_some() => Some("--ranks-per-node"),
            _ => None,
        }
    }

    /// The same flags, with a schedule's job for what they leave open.
    pub(super) fn for_job(&self, ranks: usize, root: Option<Rank>) -> Self {
        Self {
            ranks: Some(ranks),
            root: self.root.or(root.map(Rank::get)),
            ..self.clone()
        }
    }

    /// A problem for each collective, job, size and algorithm, in that order.
    pub(crate) fn points(
        &self,
        machine: &Machine,
        algorithms: &[(Collective, Spec)],
        default_sizes: &[u64],
    ) -> Result<Vec<(Problem, Spec)>> {
        Ok(self
            .points_on(&[machine], algorithms, default_sizes)?
            .remove(0))
    }

    /// The same for each of several machines, with the files read once.
    pub(crate) fn points_on(
        &self,
        machines: &[&Machine],
        algorithms: &[(Collective, Spec)],
        default_sizes: &[u64],
    ) -> Result<Vec<Vec<(Problem, Spec)>>> {
        let counts = self
            .counts
            .as_deref()
            .map(Counts::load)
            .transpose()
            .context("--counts")?;
        let blocks = self.blocks(counts.as_ref(), default_sizes)?;
        let placement = self.placement.as_deref().map(Placement::load).transpose();
        let placement = placement.context("--placement")?.unwrap_or_default();
        let listed = counts.as_ref().and_then(Counts::ranks).or(self.ranks);
        let copies = machines.len() * if self.has_counts() { blocks.len() } else { 1 };
        let layouts = machines
            .iter()
            .map(|it| self.layouts(it, &placement, listed, copies));
        let layouts = layouts.collect::<Result<Vec<_>>>()?;
        let total = layouts.iter().map(Vec::len).sum::<usize>() * blocks.len() * algorithms.len();
        ensure!(
            total <= MAX_POINTS,
            "that is {} points, and the limit is {}",
            grouped(total),
            grouped(MAX_POINTS)
        );
        let each = machines.iter().zip(&layouts);
        each.map(|(machine, layouts)| self.cross(machine, layouts, &blocks, algorithms))
            .collect()
    }

    fn cross(
        &self,
        machine: &Machine,
        layouts: &[Layout],
        blocks: &[Blocks],
        algorithms: &[(Collective, Spec)],
    ) -> Result<Vec<(Problem, Spec)>> {
        let mut points = Vec::new();
        for same in algorithms.chunk_by(|a, b| a.0 == b.0) {
            for layout in layouts {
                let builder = Problem::builder(same[0].0, machine.arrange(layout.clone()))
                    .capabilities(machine.capabilities(layout));
                let builder = builder
                    .root(Rank::new(self.root.unwrap_or(0)))
                    .in_place(self.in_place);
                for blocks in blocks {
                    let problem = match blocks {
                        Blocks::Equal(bytes) => builder.clone().bytes(*bytes),
                        Blocks::Uneven(counts) => {
                            builder.clone().counts(counts.for_ranks(layout.ranks()))
                        }
                    };
                    let problem = problem.build()?;
                    points.extend(same.iter().map(|(_, spec)| (problem.clone(), spec.clone())));
                }
            }
        }
        Ok(points)
    }

    /// The one problem of a command that looks at a single run. Its blocks have `size` by default.
    pub(super) fn single(
        &self,
        machine: &Machine,
        collective: Collective,
        size: u64,
    ) -> Result<Problem> {
        match <[_; 1]>::try_from(self.points(
            machine,
            &[(collective, Spec::new("auto"))],
            &[size],
        )?) {
            Ok([(problem, _)]) => Ok(problem),
            Err(_) => bail!("this command takes one value of --nodes and one of --sizes"),
        }
    }

    fn blocks(&self, counts: Option<&Counts>, default_sizes: &[u64]) -> Result<Vec<Blocks>> {
        let sizes = self.sizes.as_ref().map(|sizes| &sizes.0[..]);
        match (
            counts.map(|counts| counts.clone().with_seed(self.seed)),
            sizes,
        ) {
            (None, _) => Ok(sizes
                .unwrap_or(default_sizes)
                .iter()
                .map(|&bytes| Blocks::Equal(bytes))
                .collect()),
            (Some(counts), None) => Ok(vec![Blocks::Uneven(counts)]),
            (Some(counts), Some(sizes)) => {
                let skews: Option<_> = sizes
                    .iter()
                    .map(|&mean| counts.with_mean(mean).map(Blocks::Uneven))
                    .collect();
                skews.context(
                    "these --counts already say how large the blocks are: leave out --sizes",
                )
            }
        }
    }

    /// `listed` is the ranks of a list of counts or of a schedule, which fill in what the flags leave
    /// open. Each job will be in memory `copies` times.
    fn layouts(
        &self,
        machine: &Machine,
        placement: &Placement,
        listed: Option<usize>,
        copies: usize,
    ) -> Result<Vec<Layout>> {
        let each = self.ranks_per_node.unwrap_or(1);
        let placement = placement.clone().with_ranks_per_host(each)?;
        let nodes: Option<Vec<usize>> = self.nodes.as_ref().map(|list| {
            list.0
                .iter()
                .map(|&n| n.try_into().unwrap_or(usize::MAX))
                .collect()
        });
        if let Some(layout) = placement.given() {
            let (ranks, used) = (layout.ranks(), layout.nodes().len());
            let agree = nodes.is_none_or(|nodes| nodes == [used])
                && self
                    .ranks_per_node
                    .is_none_or(|each| each.saturating_mul(used) == ranks);
            ensure!(
                agree,
                "--placement puts {ranks} ranks on {used} nodes: leave out --nodes and --ranks-per-node"
            );
            let warning = machine.check_hosts(layout).context("--placement")?;
            warning.iter().for_each(crate::exit::warn_once);
            return Ok(vec![layout.clone()]);
        }
        let usual = self.ranks.map_or(machine.ranks_per_node(), |_| 1);
        let each = self.ranks_per_node.unwrap_or(usual);
        ensure!(each > 0, "--ranks-per-node must be at least 1");
        ensure!(
            nodes.as_ref().is_none_or(|nodes| !nodes.contains(&0)),
            "--nodes must be at least 1"
        );
        let jobs: Vec<(usize, usize)> = match (nodes.as_deref(), listed) {
            (None, Some(ranks)) => vec![(ranks, each)],
            (Some(&[nodes]), Some(ranks))
                if self.ranks_per_node.is_none() && ranks % nodes == 0 =>
            {
                vec![(ranks, ranks / nodes)]
            }
            (Some(list), Some(ranks)) if self.ranks.is_some() && self.ranks_per_node.is_none() => {
                let job = |&nodes: &usize| match ranks % nodes {
                    0 => (ranks, ranks / nodes),
                    _ => (nodes, 1),
                };
                list.iter().map(job).collect()
            }
            (nodes, _) => nodes
                .unwrap_or(&[machine.nodes()])
                .iter()
                .map(|nodes| (nodes.saturating_mul(each), each))
                .collect(),
        };
        let most = jobs.iter().map(|&(ranks, _)| ranks).max().unwrap_or(0);
        ensure!(
            most <= Layout::MAX_RANKS,
            "too many ranks: the limit is {}",
            grouped(Layout::MAX_RANKS)
        );
        let held = jobs.iter().map(|&(ranks, _)| ranks).sum::<usize>() * copies;
        ensure!(
            held <= MAX_TABLE_RANKS,
            "these jobs have {} ranks in all, and the limit is {}",
            grouped(held),
            grouped(MAX_TABLE_RANKS)
        );
        jobs.into_iter()
            .map(|(ranks, each)| Ok(placement.layout(ranks, each)?))
            .collect()
    }
}
