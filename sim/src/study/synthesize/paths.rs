//! The way of each piece of a gather to its root.
//!
//! Pieces take their cheapest ways, where a resource gets steeply dearer as its load nears the
//! greatest. Taking each out and routing it again a few times evens the loads.

use rand::Rng;
use rand::seq::SliceRandom;

use super::web::{Piece, Price, Tariff, Web};

const PASSES: usize = 4;
/// The trees of ways that a pass works out at most. Pieces share them.
const TREES: usize = 256;
/// How many times its own length a message pays on the most loaded resource.
const STEEPNESS: f64 = 64.0;

/// The lanes of each piece, in order. No gather takes less than `least`.
pub(super) fn to_root(
    (web, tariff): (&Web, &impl Tariff),
    pieces: &[Piece],
    (root, least): (u32, u64),
    rng: &mut impl Rng,
) -> Vec<Vec<u32>> {
    let usual = pieces
        .iter()
        .map(|it| it.bytes)
        .sum::<u64>()
        .div_ceil(pieces.len() as u64);
    let mut prices = vec![Price::default(); web.lanes.len()];
    (prices.iter_mut().enumerate()).for_each(|(lane, price)| tariff.price(lane, usual, price));
    let (mut loads, mut own) = (vec![0.0; tariff.resources()], Price::default());
    let mut load = |loads: &mut [f64], way: &[u32], piece: usize, sign: f64| {
        for &lane in way {
            tariff.price(lane as usize, pieces[piece].bytes, &mut own);
            own.uses
                .iter()
                .for_each(|it| loads[it.0 as usize] += sign * it.1 as f64);
        }
    };

    let mut ways = vec![Vec::new(); pieces.len()];
    let mut order = Vec::from_iter(0..pieces.len());
    for _ in 0..PASSES {
        order.shuffle(rng);
        order.sort_by_key(|&piece| std::cmp::Reverse(pieces[piece].bytes.max(1).ilog2()));
        for batch in order.chunks(pieces.len().div_ceil(TREES)) {
            gatherkit::interrupt::check();
            batch
                .iter()
                .for_each(|&piece| load(&mut loads, &ways[piece], piece, -1.0));
            let most = loads.iter().copied().fold(least.max(1) as f64, f64::max);
            let tree = web.ways_to(root, |lane| {
                let toll = |&(resource, busy): &(u32, u64)| {
                    // The 16th power, by steps that give the same on every host.
                    let share = (loads[resource as usize] + busy as f64) / most;
                    busy as f64 * (0..4).fold(share, |power, _| power * power)
                };
                1.0 + prices[lane].flight as f64
                    + STEEPNESS * prices[lane].uses.iter().map(toll).sum::<f64>()
            });
            for &piece in batch {
                let (way, mut at) = (&mut ways[piece], pieces[piece].owner);
                way.clear();
                while at != root {
                    way.push(tree[at as usize].1);
                    at = web.lanes[tree[at as usize].1 as usize][1];
                }
                load(&mut loads, way, piece, 1.0);
            }
        }
    }
    ways
}
