//! Makes a schedule for exactly one machine, job and size.
//!
//! ```
//! use gatherkit::{Collective, Layout, Problem, Registry};
//! use gatherkit_sim::synthesize::Synthesizer;
//! use gatherkit_sim::{Machine, Sweep};
//!
//! let machine = Machine::from_toml(
//!     r#"format = 1
//!     topology = { kind = "torus", dimensions = [3, 3] }
//!     link = { node.bandwidth = "unlimited", local.bandwidth = "10 GB/s" }
//!     memory.copy = "unlimited"
//!     protocol.eager.latency = "1 us""#,
//! )?;
//! let problem = Problem::builder(Collective::Allgather, Layout::block(9, 1)?).bytes(1 << 20).build()?;
//!
//! let made = Synthesizer::new(Sweep::new(machine.clone(), Registry::builtin())).synthesize(&problem)?;
//! let latency = machine.simulate(&made.table().schedule(&problem)?)?.latency();
//! assert!(latency.as_us() < 1.05 * machine.bound(&problem).as_us());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod greedy;
mod lanes;
mod paths;
mod regions;
mod search;
mod tariff;
mod web;

use std::fmt;
use std::sync::Arc;

use gatherkit::figures::{counted, grouped};
use gatherkit::schedule::TransferTable;
use gatherkit::{NetworkMulticast, Problem, Spec};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use self::search::{Ground, Search};
use self::tariff::Costs;
use self::web::Web;
use crate::machine::capacity::Capacities;
use crate::results::Record;
use crate::sweep::{Point, Searcher};
use crate::tune::Tuner;
use crate::{Row, SimError, Sweep, SweepError};

/// The name of every table that is made, and the `algorithm` of its row.
pub const NAME: &str = "synthesized";

type Listener<T> = Option<Arc<dyn Fn(&T) + Send + Sync>>;

/// Searches for the fastest table of transfers on a sweep's machine. Equal input and an equal
/// seed give an equal table. The search is on a quiet machine; the row has the sweep's noise.
#[derive(Clone)]
pub struct Synthesizer {
    sweep: Sweep,
    seed: u64,
    effort: u64,
    budget: Option<u64>,
    progress: Listener<str>,
    keeper: Listener<Synthesis>,
}

/// A schedule that has been made, proved and timed.
#[derive(Clone, Debug)]
pub struct Synthesis {
    table: TransferTable,
    problem: Problem,
    record: Record,
}

impl Synthesis {
    /// The schedule. It is correct for any block sizes, and fast for those that it was made for.
    pub fn table(&self) -> &TransferTable {
        &self.table
    }

    /// What it was made for.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// Its simulated time, and the bound.
    pub fn row(&self) -> Row {
        Row::of(self.record.clone())
    }

    /// The row with the field `pieces` and, if the planner made it, `depth`: the most sends that a piece takes to a rank.
    pub fn record(&self) -> &Record {
        &self.record
    }
}

impl Synthesizer {
    /// The most ranks of a job. Time and memory grow with their square.
    pub const MAX_RANKS: usize = 5_000;
    /// The pieces that the plans for one problem may deliver in all, by default.
    pub const DEFAULT_EFFORT: u64 = 4_000_000;

    /// A search with seed 0.
    pub fn new(sweep: Sweep) -> Self {
        Self {
            sweep,
            seed: 0,
            effort: Self::DEFAULT_EFFORT,
            budget: None,
            progress: None,
            keeper: None,
        }
    }

    /// Settles ties in another way.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Limits the plans of one problem to so many deliveries of a piece to a rank. A plan with
    /// whole blocks has ranks × (ranks − 1), and two of those are always allowed.
    #[must_use]
    pub fn with_effort(mut self, deliveries: u64) -> Self {
        self.effort = deliveries;
        self
    }

    /// Sets the [budget](Tuner::with_budget) of the search for the [catalogue's best](Self::rival).
    #[must_use]
    pub fn with_budget(mut self, messages: u64) -> Self {
        self.budget = Some(messages);
        self
    }

    /// Tells `progress` in a few words what it is doing, some times a second.
    #[must_use]
    pub fn with_progress(mut self, progress: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(progress));
        self
    }

    /// Shows `keeper` each schedule that becomes a row of a [point](Self::point) or of a [`Tuner`].
    #[must_use]
    pub fn with_keeper(mut self, keeper: impl Fn(&Synthesis) + Send + Sync + 'static) -> Self {
        self.keeper = Some(Arc::new(keeper));
        self
    }

    /// Says at once whether the problem is within the limits.
    pub fn check(&self, problem: &Problem) -> Result<(), SweepError> {
        let (machine, ranks) = (&self.sweep.machine, problem.ranks());
        let refuse = |reason: String| Err(SimError::Unsupported(reason).into());
        if machine.spec().is_none() {
            return refuse(
                "synthesis needs a machine with a topology, and LogGOPS has none".to_owned(),
            );
        }
        if ranks > Self::MAX_RANKS {
            let (ranks, limit) = (grouped(ranks), grouped(Self::MAX_RANKS));
            return refuse(format!(
                "synthesis has a limit of {limit} ranks, and this job has {ranks}"
            ));
        }
        let (messages, limit) = (search::messages(problem, 1), self.sweep.max_messages);
        if messages > limit {
            let algorithm = NAME.to_owned();
            return Err(SweepError::TooManyMessages {
                algorithm,
                ranks,
                messages,
                limit,
            });
        }
        Ok(machine.check(problem.layout())?)
    }

    /// Makes a schedule, proves it and times it. Where the planner stays far from the bound, the
    /// table of the [catalogue's best](Self::rival) is a candidate too, and the row's `ran` says so.
    pub fn synthesize(&self, problem: &Problem) -> Result<Synthesis, SweepError> {
        let made = self.plan(problem)?;
        let time = |row: &Record| row.latency_us().unwrap_or(f64::INFINITY);
        if time(&made.record) <= 1.05 * made.record.time("bound_us").unwrap_or(0.0) {
            return Ok(made);
        }
        self.say("searching the catalogue");
        // A table has no multicast.
        let offered = problem.capabilities().with_node_multicast(false);
        let plain = Problem::builder(problem.collective(), problem.layout().clone())
            .counts(Vec::from_iter(
                problem.all_ranks().map(|rank| problem.count(rank)),
            ))
            .root(problem.root())
            .in_place(problem.in_place())
            .capabilities(offered.with_network_multicast(NetworkMulticast::None));
        let Ok(plain) = plain.build() else {
            return Ok(made);
        };
        let best = self.rival(problem).record(&plain)?;
        let spec = best.algorithm().parse::<Spec>().ok();
        let is_small = best.count("messages").is_some_and(|it| it <= self.effort);
        let Some(spec) = spec.filter(|_| is_small && time(&best) < time(&made.record)) else {
            return Ok(made);
        };
        // Not every schedule has a table: some cut blocks too finely.
        let schedule = self.sweep.registry.schedule(&plain, &spec)?;
        let Ok(table) = TransferTable::from_schedule(&schedule) else {
            return Ok(made);
        };
        let note = format!("the table of the catalogue's {}", spec.name());
        let copied = self.prove(table.with_name(NAME), problem, note)?;
        Ok(if time(&copied.record) < time(&made.record) {
            copied
        } else {
            made
        })
    }

    /// The search for the best of the catalogue that a schedule is held against. Unless it is
    /// told otherwise it has a smaller budget than `tune`, and on large jobs leaves out the dearest algorithms.
    pub fn rival(&self, problem: &Problem) -> Tuner {
        // In a large job few of the algorithms that send ranks² messages are worth their time.
        let usual = match problem.ranks() as u64 {
            ranks @ ..=256 => (200 * ranks * ranks).min(1_000_000),
            _ => 250_000,
        };
        Tuner::new(self.sweep.clone()).with_budget(self.budget.unwrap_or(usual))
    }

    /// The search for `problem`, as one row of a [`Batch`](crate::sweep::Batch).
    pub fn point(&self, problem: Problem) -> Point {
        Point::searching(self.clone(), &self.sweep, &format!("{self:?}"), problem)
    }

    fn say(&self, text: &str) {
        self.progress.iter().for_each(|progress| progress(text));
    }

    pub(crate) fn keep(&self, made: Synthesis) -> Record {
        self.keeper.iter().for_each(|keeper| keeper(&made));
        made.record
    }

    /// The planner's own best.
    pub(crate) fn plan(&self, problem: &Problem) -> Result<Synthesis, SweepError> {
        self.check(problem)?;
        let (machine, layout) = (&self.sweep.machine, problem.layout());
        let spec = machine.spec().expect("it was checked");
        let placement = spec.place(layout)?;
        let spec = spec.around(&placement);
        let mut graph = Capacities::new(&spec, (layout, &placement), |_| true);
        let seats = graph.seats(layout);
        let mut choices = Vec::new();
        for &reach in lanes::reaches(&graph, &seats, problem.collective()) {
            let lanes = lanes::choose(&mut graph, &seats, problem, reach);
            if choices.iter().all(|(_, other, _)| *other != lanes) {
                let routes = tariff::routes(&mut graph, &seats, &lanes);
                choices.push((reach, lanes, routes));
            }
        }
        let ground = |(reach, lanes, routes)| Ground {
            reach,
            web: Web::new(problem.ranks(), lanes),
            costs: Costs::new(&graph, &seats, routes),
        };
        let search = Search {
            machine,
            problem,
            grounds: &Vec::from_iter(choices.into_iter().map(ground)),
            groups: lanes::groups(&graph, &seats, problem),
            bound: machine.bound(problem),
            limits: [self.sweep.max_messages, self.effort],
            progress: &|text| self.say(text),
        };
        let found = search.run(ChaCha8Rng::seed_from_u64(self.seed))?;
        let (pieces, depth) = (
            counted(found.table.pieces(), "piece"),
            counted(found.depth, "send"),
        );
        let mut made = self.prove(
            found.table,
            problem,
            format!("{pieces} a block, {depth} deep"),
        )?;
        made.record = made.record.with("depth", found.depth);
        Ok(made)
    }

    fn prove(
        &self,
        table: TransferTable,
        problem: &Problem,
        note: String,
    ) -> Result<Synthesis, SweepError> {
        self.say("proving and timing the schedule");
        let schedule = table.schedule(problem)?;
        let mut ran = schedule.resolved();
        ran.notes.push(note);
        // Timing a table proves it. Only a fault gives cause to ask again.
        let record = self.sweep.time(&schedule, &Spec::new(NAME))?;
        if let Some(Err(cause)) = record.is_wrong().then(|| gatherkit::verify(&schedule)) {
            let (algorithm, ranks) = (NAME.to_owned(), problem.ranks());
            return Err(SweepError::WrongWinner {
                algorithm,
                ranks,
                cause,
            });
        }
        let record = record.with_ran(ran).with("pieces", table.pieces());
        let problem = problem.clone();
        Ok(Synthesis {
            table,
            problem,
            record,
        })
    }
}

impl Searcher for Synthesizer {
    fn record(&self, problem: &Problem) -> Result<Record, SweepError> {
        Ok(self.keep(self.synthesize(problem)?))
    }
}

/// It shows all that decides a table, but for the sweep.
impl fmt::Debug for Synthesizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Synthesizer")
            .field("seed", &self.seed)
            .field("effort", &self.effort)
            .field("budget", &self.budget)
            .field("max_messages", &self.sweep.max_messages)
            .finish_non_exhaustive()
    }
}
