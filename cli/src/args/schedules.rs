//! `--schedule`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use gatherkit::schedule::{Opened, TransferTable};
use gatherkit::{Collective, Problem, Rank, Registry, Spec};
use gatherkit_sim::goal::Goal;
use gatherkit_sim::{Machine, Sweep};

use super::{AlgorithmArgs, ProblemArgs};
use crate::exit;

#[derive(clap::Args, Debug)]
pub(crate) struct ScheduleArgs {
    /// A schedule in our JSON, in MSCCL's XML or in GOAL; may be repeated. It gives the collective,
    /// the ranks and the root, unless flags do
    #[arg(long = "schedule", value_name = "FILE", help_heading = None::<&str>)]
    schedules: Vec<PathBuf>,

    /// Filled by [`apply`](Self::apply), which every command calls first.
    #[arg(skip)]
    files: OnceLock<Vec<File>>,
}

#[derive(Debug)]
pub(crate) struct File {
    path: PathBuf,
    spec: Spec,
    collective: Collective,
    pub(crate) ranks: usize,
    pub(crate) root: Option<Rank>,
    pub(crate) body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    Table(TransferTable),
    Goal(Arc<Goal>),
}

type Points = Vec<(Problem, Spec)>;

impl ScheduleArgs {
    /// Reads the files, and returns `registry` with those that can be proved.
    pub(crate) fn apply(&self, registry: Registry, asked: &AlgorithmArgs) -> Result<Registry> {
        let known = Collective::ALL
            .iter()
            .flat_map(|&it| registry.algorithms(it));
        let mut names = Vec::from_iter(known.map(|info| info.name().to_owned()));
        let mut files: Vec<File> = Vec::new();
        for path in &self.schedules {
            if files.iter().all(|file| file.path != *path) {
                let taken = names.iter().map(String::as_str);
                let name = TransferTable::name_apart(&TransferTable::name_of(path), taken);
                files.push(File::read(path, &name, asked.collective)?);
                names.push(name);
            }
        }
        let files = self.files.get_or_init(|| files).iter();
        Ok(files.fold(registry, |registry, file| match &file.body {
            Body::Table(table) => registry.with(table.clone()),
            Body::Goal(_) => registry,
        }))
    }

    pub(crate) fn names_any(&self) -> bool {
        !self.schedules.is_empty()
    }

    pub(crate) fn files(&self) -> &[File] {
        self.files.get().map_or(&[], |files| files)
    }

    /// The GOAL file that `spec` stands for, if it is one.
    pub(crate) fn goal(&self, spec: &Spec) -> Option<&Arc<Goal>> {
        let file = self.files().iter().find(|file| file.spec == *spec);
        file.and_then(File::goal)
    }

    /// `sweep` with the GOAL files.
    pub(crate) fn add_goals(&self, sweep: Sweep) -> Sweep {
        let files = self.files().iter();
        files.fold(sweep, |sweep, file| match file.goal() {
            Some(goal) => sweep.with_goal(file.spec.name(), goal.clone()),
            None => sweep,
        })
    }

    /// The files, and beside them the algorithms that are named. With neither, the `defaults`.
    pub(crate) fn resolve(
        &self,
        asked: &AlgorithmArgs,
        registry: &Registry,
        defaults: impl Fn(Collective) -> &'static [&'static str],
    ) -> Result<Vec<(Collective, Spec)>> {
        if self.files().is_empty() {
            return asked.resolve(registry, defaults);
        }
        let files = self.files().iter();
        let mut chosen = Vec::from_iter(files.map(|file| (file.collective, file.spec.clone())));
        let only = Some(chosen[0].0).filter(|&first| chosen.iter().all(|it| it.0 == first));
        let beside = AlgorithmArgs {
            collective: only,
            algorithms: asked.algorithms.clone(),
        };
        for choice in beside.resolve(registry, |_| &[])? {
            if !chosen.contains(&choice) {
                chosen.push(choice);
            }
        }
        chosen.sort_by_key(|choice| choice.0);
        Ok(chosen)
    }

    /// As [`ProblemArgs::points_on`]. Each file has its own job, which the algorithms share.
    pub(crate) fn points_on(
        &self,
        problem: &ProblemArgs,
        machines: &[&Machine],
        chosen: &[(Collective, Spec)],
        default_sizes: &[u64],
    ) -> Result<Vec<Points>> {
        let files = self.files();
        if files.is_empty() {
            return problem.points_on(machines, chosen, default_sizes);
        }
        let (mut all, mut seen) = (vec![Points::new(); machines.len()], HashSet::new());
        for file in files {
            let beside = chosen.iter().filter(|(collective, spec)| {
                *collective == file.collective
                    && (*spec == file.spec || files.iter().all(|other| other.spec != *spec))
            });
            let beside = Vec::from_iter(beside.cloned());
            // A GOAL file's messages have their sizes, so its rivals are timed at that size.
            let alike = files.iter().filter(|it| it.ranks == file.ranks);
            let mut sizes = Vec::from_iter(alike.filter_map(File::size));
            sizes.sort_unstable();
            sizes.dedup();
            let sizes = if sizes.is_empty() {
                default_sizes
            } else {
                &sizes
            };
            let problem = problem.for_job(file.ranks, file.root);
            for (index, points) in problem
                .points_on(machines, &beside, sizes)?
                .into_iter()
                .enumerate()
            {
                let is_new = |(problem, spec): &(Problem, Spec)| {
                    let job = (problem.ranks(), problem.layout().nodes().len());
                    let call = (problem.collective(), problem.total_bytes());
                    seen.insert((index, job, call, spec.clone()))
                };
                all[index].extend(file.keep_its_own(points)?.into_iter().filter(is_new));
            }
        }
        Ok(all)
    }

    /// The problem and the algorithm of a command that looks at a single run.
    pub(crate) fn single(
        &self,
        (asked, problem): (&AlgorithmArgs, &ProblemArgs),
        registry: &Registry,
        machine: &Machine,
    ) -> Result<(Problem, Spec)> {
        match self.files() {
            [] => {
                let (collective, spec) = asked.single(registry)?;
                Ok((problem.single(machine, collective, 8)?, spec))
            }
            [file] if asked.algorithms.is_empty() => {
                let problem = problem.for_job(file.ranks, file.root);
                let problem = problem.single(machine, file.collective, file.size().unwrap_or(8))?;
                file.check_job(problem.ranks(), problem.root())?;
                Ok((problem, file.spec.clone()))
            }
            _ => bail!("this command takes one --algorithm or one --schedule"),
        }
    }
}

impl File {
    fn read(path: &Path, name: &str, asked: Option<Collective>) -> Result<Self> {
        let opened = TransferTable::open(path).map_err(|error| match error.is_wrong_schedule() {
            true => exit::failed(error),
            false => error.into(),
        });
        let (collective, ranks, root, body) = match opened? {
            Opened::Table(it) => (
                it.collective(),
                it.ranks(),
                it.root(),
                Body::Table(it.with_name(name)),
            ),
            Opened::Other(source) => {
                let goal = Goal::from_reader(source, &path.display().to_string());
                let goal =
                    goal.context("a --schedule that is neither JSON nor XML must be GOAL")?;
                goal.warnings().iter().for_each(exit::warn);
                let collective = asked.unwrap_or_else(|| goal.likely_collective());
                let root = (collective == Collective::Gather).then(|| goal.likely_root());
                (collective, goal.ranks(), root, Body::Goal(Arc::new(goal)))
            }
        };
        ensure!(
            asked.is_none_or(|asked| asked == collective),
            "{} is for {collective}: leave out --collective",
            path.display()
        );
        Ok(Self {
            path: path.to_owned(),
            spec: Spec::new(name),
            collective,
            ranks,
            root,
            body,
        })
    }

    fn goal(&self) -> Option<&Arc<Goal>> {
        match &self.body {
            Body::Goal(goal) => Some(goal),
            Body::Table(_) => None,
        }
    }

    /// The size of a block, if the file fixes it.
    fn size(&self) -> Option<u64> {
        self.goal().map(|goal| goal.likely_block(self.collective))
    }

    /// Refuses a file that cannot be proved, for a command that would `act` on it.
    pub(crate) fn check_proof(&self, act: &str) -> Result<()> {
        let (path, why) = (self.path.display(), Goal::UNPROVED);
        ensure!(
            self.goal().is_none(),
            "{path} cannot be {act}, since it is {why}"
        );
        Ok(())
    }

    /// Refuses a job that the file is not for.
    pub(crate) fn check_job(&self, ranks: usize, root: Rank) -> Result<()> {
        let (path, own) = (self.path.display(), self.ranks);
        ensure!(
            ranks == own,
            "{path} is for {own} ranks, and the job has {ranks}"
        );
        match self
            .root
            .filter(|&own| own != root && self.goal().is_none())
        {
            Some(own) => bail!("{path} is for root {own}, and the job's is {root}"),
            None => Ok(()),
        }
    }

    /// Requires one of its points to fit. GOAL has one time, which stands at the nearest size.
    fn keep_its_own(&self, mut points: Points) -> Result<Points> {
        let own = points.iter().filter(|it| it.1 == self.spec).map(|it| &it.0);
        let checks = own.clone().map(|it| self.check_job(it.ranks(), it.root()));
        checks.reduce(Result::or).transpose()?;
        if let Some(size) = self.size() {
            let mean = |problem: &Problem| problem.total_bytes() / problem.ranks() as u64;
            let ratio = |&mean: &u64| {
                (u128::from(mean.max(size)) << 32) / u128::from(mean.min(size).max(1))
            };
            let nearest = own
                .map(mean)
                .min_by_key(|mean| (ratio(mean), *mean != size));
            points.retain(|it| it.1 != self.spec || Some(mean(&it.0)) == nearest);
        }
        Ok(points)
    }
}
