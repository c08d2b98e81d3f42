//! Makes the plans of one recipe, and times them.

use gatherkit::figures::counted;

use super::{Best, Ground, Recipe, SIMULATED, Search, State};
use crate::SweepError;
use crate::study::synthesize::greedy::{self, Plan, Rules, Ways};
use crate::study::synthesize::lanes::Reach;
use crate::study::synthesize::web::Piece;
use crate::study::synthesize::{paths, regions};

/// How many more sends than the fewest a piece may take, where that is limited.
const DETOUR: u16 = 4;
/// The plans that are made in a row while each shows new regions.
const LESSONS: usize = 4;

impl Search<'_> {
    fn pieces(&self, each: u32) -> Vec<Piece> {
        let of_rank = |rank: gatherkit::Rank| {
            let (owner, count) = (rank.get(), u128::from(self.problem.count(rank)));
            let start = move |index: u32| (count * u128::from(index) / u128::from(each)) as u64;
            (0..each).map(move |index| Piece {
                owner,
                bytes: start(index + 1) - start(index),
            })
        };
        self.problem.all_ranks().flat_map(of_rank).collect()
    }
}

impl State<'_> {
    /// Plans by a recipe, and again while that shows new regions and helps. A plan must `gain` this
    /// share to replace the best. Returns the least time.
    pub(super) fn learn(&mut self, mut recipe: Recipe, gain: f64) -> Result<u64, SweepError> {
        let (search, mut least, mut setbacks) = (self.search, u64::MAX, 0);
        for _ in 0..LESSONS {
            if self.best.is_some()
                && (self.time() <= self.goal() || !self.can_afford(recipe.pieces))
            {
                break;
            }
            let plan = self.plan(&recipe);
            let time = match search.problem.ranks() <= SIMULATED {
                true => {
                    let table = search.table(&recipe, plan.moves.clone())?;
                    let schedule = table.schedule(search.problem)?;
                    search.machine.simulate(&schedule)?.latency().as_ps()
                }
                false => plan.time(),
            };
            let (planned, web) = (recipe.clone(), &search.grounds[recipe.ground].web);
            let has_learnt =
                !search.is_gather() && regions::learn(web, &plan, self.goal(), &mut recipe.regions);
            if self.best.is_none() || (time as f64) < self.time() as f64 * (1.0 - gain) {
                self.best = Some(Best {
                    recipe: planned,
                    plan,
                    time,
                });
            }
            setbacks += usize::from(time as f64 > 0.995 * least as f64);
            least = least.min(time);
            if !has_learnt || setbacks > usize::from(search.cost(recipe.pieces) < 20_000) {
                break;
            }
        }
        Ok(least)
    }

    fn plan(&mut self, recipe: &Recipe) -> Plan {
        let (search, Ground { reach, web, costs }) =
            (self.search, &self.search.grounds[recipe.ground]);
        let (pieces, cost) = (search.pieces(recipe.pieces), search.cost(recipe.pieces));
        (self.plans, self.spent) = (self.plans + 1, self.spent + cost);
        let so_far = (self.best.as_ref()).map(|best| {
            format!(
                "; {:.2} times the bound so far",
                best.time as f64 / search.bound.as_ps().max(1) as f64
            )
        });
        let what = format!(
            "plan {}, {} a block",
            self.plans,
            counted(recipe.pieces, "piece")
        );
        let progress = |moves: usize| {
            gatherkit::interrupt::check();
            let percent = (100 * moves as u64 / cost.max(1)).min(99);
            (search.progress)(&format!(
                "{what}: {percent}%{}",
                so_far.as_deref().unwrap_or_default()
            ));
        };
        progress(0);

        let given;
        let ways = if search.is_gather() {
            let goal = (search.problem.root().get(), search.bound.as_ps());
            given = paths::to_root((web, costs), &pieces, goal, &mut self.rng);
            Ways::Given(&given)
        } else if recipe.is_shallow {
            let sends = |rank| {
                web.ways_to(rank, |_| 1.0)
                    .iter()
                    .map(|way| way.0 as u16)
                    .collect()
            };
            let fewest = || (0..web.ranks() as u32).map(sends).collect();
            // A ring's shortest ways are long already.
            let detour = if *reach == Reach::Ring { 2 } else { DETOUR };
            Ways::Short(self.fewest[recipe.ground].get_or_init(fewest), detour)
        } else {
            Ways::Any
        };
        let largest = pieces.iter().map(|it| it.bytes).max().unwrap_or(0);
        let rules = Rules {
            regions: if search.is_gather() {
                &[]
            } else {
                &recipe.regions
            },
            once: recipe.once,
            relays: recipe.relays,
            window: if search.is_gather() { 1 } else { recipe.window },
            message_bytes: largest.saturating_mul(recipe.run),
            ways,
        };
        greedy::plan((web, costs), &pieces, rules, &mut self.rng, &progress)
    }
}
