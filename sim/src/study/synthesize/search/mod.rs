//! Tries ways to plan one job, and keeps the fastest.

mod attempt;

use std::cell::OnceCell;

use fixedbitset::FixedBitSet;
use gatherkit::schedule::TransferTable;
use gatherkit::{Collective, Problem};
use rand_chacha::ChaCha8Rng;

use super::NAME;
use super::greedy::Plan;
use super::lanes::Reach;
use super::tariff::Costs;
use super::web::{Move, Price, Tariff, Web};
use crate::{Machine, SweepError, Time};

/// The pieces of a block that are tried, in turn.
const PIECES: [u32; 14] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128];
/// Jobs of up to so many ranks have every plan simulated. In larger ones the planner's own times
/// choose among the plans.
const SIMULATED: usize = 256;

/// A set of lanes with their prices.
pub(super) struct Ground<'a> {
    pub(super) reach: Reach,
    pub(super) web: Web,
    pub(super) costs: Costs<'a>,
}

/// All that decides a plan, but chance.
#[derive(Clone)]
struct Recipe {
    ground: usize,
    pieces: u32,
    regions: Vec<FixedBitSet>,
    once: bool,
    relays: bool,
    window: usize,
    /// The pieces that one message may carry.
    run: u64,
    is_shallow: bool,
}

struct Best {
    recipe: Recipe,
    plan: Plan,
    /// In ps: simulated, or else planned.
    time: u64,
}

pub(super) struct Found {
    pub(super) table: TransferTable,
    pub(super) depth: u16,
}

pub(super) struct Search<'a> {
    pub(super) machine: &'a Machine,
    pub(super) problem: &'a Problem,
    pub(super) grounds: &'a [Ground<'a>],
    /// The first regions, and whether each is joined by all pairs.
    pub(super) groups: (Vec<FixedBitSet>, bool),
    pub(super) bound: Time,
    /// The most messages of one plan, and the deliveries of a piece that all plans may add up to.
    pub(super) limits: [u64; 2],
    pub(super) progress: &'a dyn Fn(&str),
}

struct State<'a> {
    search: &'a Search<'a>,
    rng: ChaCha8Rng,
    spent: u64,
    plans: usize,
    best: Option<Best>,
    /// For each ground, the fewest sends to each rank from each.
    fewest: Vec<OnceCell<Vec<Vec<u16>>>>,
}

/// The fewest messages of a plan that sends each of so many pieces of a block by itself.
pub(super) fn messages(problem: &Problem, pieces: u32) -> u64 {
    let receivers = problem
        .all_ranks()
        .filter(|&rank| problem.has_output(rank))
        .count();
    u64::from(pieces) * receivers as u64 * (problem.ranks() as u64 - 1)
}

impl Search<'_> {
    pub(super) fn run(&self, rng: ChaCha8Rng) -> Result<Found, SweepError> {
        let ranks = self.problem.ranks();
        let mut state = State {
            search: self,
            rng,
            spent: 0,
            plans: 0,
            best: None,
            fewest: vec![OnceCell::new(); self.grounds.len()],
        };
        let (regions, is_chatty) = (self.groups.0.clone(), self.is_chatty());
        let first = Recipe {
            ground: usize::from(is_chatty && self.grounds[0].reach == Reach::Ring)
                % self.grounds.len(),
            pieces: 1,
            once: !regions.is_empty(),
            relays: regions.is_empty() || !self.groups.1,
            regions,
            window: if ranks <= 2 * SIMULATED { 8 } else { 1 },
            run: if is_chatty { u64::MAX } else { 1 },
            is_shallow: ranks <= SIMULATED,
        };
        state.learn(first, 0.0)?;
        // The rules are first compared while plans are cheap.
        state.split(8)?;
        state.vary()?;
        for _ in 0..2 {
            let (coarse, before) = (state.recipe().pieces, state.time());
            state.split(u32::MAX)?;
            if state.recipe().pieces != coarse {
                state.vary()?;
            }
            if state.time() as f64 > 0.99 * before as f64 {
                break;
            }
        }
        // Chance decides the last steps of a small job.
        while state.plans < 100 && state.spent < 100_000 && !state.is_over() {
            state.learn(state.recipe(), 0.0)?;
        }
        let best = state.best.expect("the first plan is always made");
        (self.progress)("building the table");
        let depth = best.plan.depth;
        let table = self.table(&best.recipe, best.plan.moves)?;
        Ok(Found { table, depth })
    }

    fn is_gather(&self) -> bool {
        self.problem.collective() == Collective::Gather
    }

    /// Whether on most lanes two blocks take hardly longer than one.
    fn is_chatty(&self) -> bool {
        let (Ground { web, costs, .. }, mut price) = (&self.grounds[0], Price::default());
        let block = self.problem.total_bytes() / self.problem.ranks() as u64;
        let is_flat = |&lane: &usize| {
            let [one, two] = [block, 2 * block].map(|bytes| {
                costs.price(lane, bytes, &mut price);
                price.length as f64
            });
            two < 1.3 * one
        };
        2 * (0..web.lanes.len()).filter(is_flat).count() > web.lanes.len()
    }

    /// Roughly the work of a plan.
    fn cost(&self, pieces: u32) -> u64 {
        let ranks = self.problem.ranks() as u64;
        u64::from(pieces) * ranks * (ranks - 1)
    }

    fn table(&self, recipe: &Recipe, moves: Vec<Move>) -> Result<TransferTable, SweepError> {
        let (problem, lanes) = (self.problem, &self.grounds[recipe.ground].web.lanes);
        let mut table =
            TransferTable::builder(NAME, problem.collective(), problem.ranks(), recipe.pieces);
        if self.is_gather() {
            table.root(problem.root());
        }
        table.reserve(moves.len());
        for it in moves {
            let [from, to] = lanes[it.lane as usize];
            table.send(it.step.into(), from, to, it.first..it.first + it.count);
        }
        Ok(table.build()?)
    }
}

impl State<'_> {
    fn recipe(&self) -> Recipe {
        self.best
            .as_ref()
            .expect("the first plan is always made")
            .recipe
            .clone()
    }

    fn time(&self) -> u64 {
        self.best.as_ref().map_or(u64::MAX, |best| best.time)
    }

    /// A time that is good enough. The more work has been done, the further it is from the bound.
    fn goal(&self) -> u64 {
        let slack = ((self.spent as f64).sqrt() / 12_000.0).min(0.02);
        (self.search.bound.as_ps() as f64 * (1.0 + slack)) as u64
    }

    fn is_over(&self) -> bool {
        self.time() <= self.goal()
            || !self.can_afford(self.best.as_ref().map_or(1, |it| it.recipe.pieces))
    }

    /// However large the job, it gets a second plan, which has learnt from the first.
    fn can_afford(&self, pieces: u32) -> bool {
        let (cost, [messages, budget]) = (self.search.cost(pieces), self.search.limits);
        self::messages(self.search.problem, pieces) <= messages
            && (self.spent + cost <= budget || (self.plans < 2 && pieces == 1))
    }

    /// Cuts the blocks finer, into at `most` so many pieces, until that has ceased to help.
    fn split(&mut self, most: u32) -> Result<(), SweepError> {
        let problem = self.search.problem;
        let largest = problem
            .all_ranks()
            .map(|rank| problem.count(rank))
            .max()
            .unwrap_or(0);
        let chunk = self.search.machine.spec().map_or(u64::MAX, |it| it.chunk);
        let (mut tried, mut failures) = (self.recipe().pieces, 0);
        for pieces in PIECES
            .into_iter()
            .filter(|&pieces| pieces <= most && u64::from(pieces) <= largest)
        {
            // Dear plans take larger strides.
            let stride = if self.search.cost(tried) < 600 {
                1
            } else {
                tried
            };
            if pieces >= tried + stride && failures < 3 && self.can_afford(pieces) {
                let recipe = Recipe {
                    pieces,
                    run: 1,
                    ..self.recipe()
                };
                let (before, time) = (self.time(), self.learn(recipe, 0.001)?);
                failures = match time as f64 / before as f64 {
                    ..0.99 => 0,
                    // Messages in chunks take turns, which no plan foresees. Smaller ones may do well.
                    _ if largest / u64::from(pieces) > chunk => failures,
                    _ if self.search.cost(pieces) > 100_000 => failures + 2,
                    ..1.1 => failures + usize::from(pieces > 12),
                    _ => failures + 1 + usize::from(pieces > 4),
                };
                tried = pieces;
            }
        }
        Ok(())
    }

    /// Changes one rule at a time.
    fn vary(&mut self) -> Result<(), SweepError> {
        let own = self.recipe();
        for ground in (0..self.search.grounds.len()).filter(|&it| it != own.ground) {
            let regions = self.search.groups.0.clone();
            self.learn(
                Recipe {
                    ground,
                    regions,
                    ..own.clone()
                },
                0.001,
            )?;
        }
        for run in [4, 16, 256, u64::MAX] {
            let recipe = Recipe {
                run,
                pieces: 1,
                ..self.recipe()
            };
            let before = self.time();
            if self.learn(recipe, 0.001)? as f64 > 1.2 * before as f64 {
                break;
            }
        }
        if !self.search.is_gather() {
            let recipe = self.recipe();
            self.learn(
                Recipe {
                    once: !recipe.once,
                    ..recipe
                },
                0.001,
            )?;
            let recipe = self.recipe();
            if recipe.once && !recipe.relays {
                self.learn(
                    Recipe {
                        relays: true,
                        ..recipe
                    },
                    0.001,
                )?;
            }
            let recipe = self.recipe();
            if recipe.is_shallow {
                self.learn(
                    Recipe {
                        is_shallow: false,
                        ..recipe
                    },
                    0.02,
                )?;
            }
            for window in [1, 8, 32] {
                if window != self.recipe().window {
                    self.learn(
                        Recipe {
                            window,
                            ..self.recipe()
                        },
                        0.001,
                    )?;
                }
            }
        }
        Ok(())
    }
}
