//! Learns from a plan which sets of ranks sit behind slow links.
//!
//! A rank that ends late was either taking in all that it could, or waiting for neighbours that
//! had nothing new. Following the idle lanes back ends at a set whose ways in were all busy. If
//! that set got a piece twice, it lost time.

use fixedbitset::FixedBitSet;

use super::greedy::Plan;
use super::web::Web;

/// The shares of the time for which a lane may be idle and still count as busy.
const IDLE: [f64; 3] = [0.5, 0.15, 0.04];

/// Adds the regions of the ranks that end after `late`, and says whether any was new.
pub(super) fn learn(web: &Web, plan: &Plan, late: u64, regions: &mut Vec<FixedBitSet>) -> bool {
    let (known, ranks) = (regions.len(), web.ranks());
    let mut slow = Vec::from_iter((0..ranks).filter(|&rank| plan.ends[rank] > late));
    slow.sort_by_key(|&rank| std::cmp::Reverse(plan.ends[rank]));
    for share in IDLE {
        let mut seen = FixedBitSet::with_capacity(ranks);
        for &start in &slow {
            if seen[start] {
                continue;
            }
            let (end, mut region) = (plan.ends[start], FixedBitSet::with_capacity(ranks));
            region.insert(start);
            let mut open = vec![start];
            while let Some(rank) = open.pop() {
                for &lane in &web.into[rank] {
                    let idle = plan.starved[lane as usize] + end.saturating_sub(plan.ends[rank]);
                    let from = web.lanes[lane as usize][0] as usize;
                    if idle as f64 > share * end as f64 && !region.put(from) {
                        open.push(from);
                    }
                }
            }
            if !region.is_full() {
                seen.union_with(&region);
            }
            if (2..ranks).contains(&region.count_ones(..)) && !regions.contains(&region) {
                regions.push(region);
            }
        }
    }
    regions.len() > known
}
