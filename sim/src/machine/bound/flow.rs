//! The cut with the most bytes behind it for its bandwidth, by maximum flows.
//!
//! All bytes can reach a sink in a time T exactly when a flow does that leaves each vertex at its
//! bytes ÷ T. Where the flow falls short, its minimum cut gives a longer T, which is tried next. A
//! sink that has passed becomes a source without limit: any cut that leaves it out has been tried.
//! So the later flows stay near their sinks.

/// A flow within this share of its demand has met it.
const TOLERANCE: f64 = 1e-9;

/// One direction of an arc, in the list of its head. Its reverse is at the index with bit 0 flipped.
#[derive(Clone, Copy)]
struct Residual {
    tail: u32,
    left: f64,
}

struct Flows {
    arcs: Vec<Residual>,
    into: Vec<Vec<u32>>,
    /// What each vertex can still send.
    supply: Vec<f64>,
    /// The arcs from each vertex to the sink, or `u32::MAX`.
    levels: Vec<u32>,
    /// The vertices that have a level, nearest first.
    reached: Vec<u32>,
    /// How many of each vertex's arcs have been used up in this phase.
    tried: Vec<usize>,
    /// Arcs that may still be looked at.
    budget: u64,
}

/// The vertices beyond the tightest cut that leaves out one of `sinks`, if there is any.
/// An arc is a tail, a head and a bandwidth, which may be infinite.
///
/// After looking at `budget` arcs it gives the tightest so far, which is at least as tight as
/// that round any one sink.
pub(super) fn tightest(
    arcs: &[(u32, u32, f64)],
    bytes: &[u64],
    sinks: &[u32],
    budget: u64,
) -> Option<Vec<bool>> {
    let total = bytes.iter().sum::<u64>() as f64;
    let mut inflow = vec![0.0; bytes.len()];
    arcs.iter().for_each(|arc| inflow[arc.1 as usize] += arc.2);
    let alone = |sink: u32| (total - bytes[sink as usize] as f64) / inflow[sink as usize];
    let sinks = sinks
        .iter()
        .copied()
        .filter(|&it| (bytes[it as usize] as f64) < total);
    let worst = sinks
        .clone()
        .max_by(|&a, &b| alone(a).total_cmp(&alone(b)))?;
    let mut beyond = Vec::from_iter((0..bytes.len() as u32).map(|vertex| vertex == worst));
    // Where every sink can take in any amount, start from a time that no real cut allows.
    let finite = arcs.iter().map(|arc| arc.2).filter(|it| it.is_finite());
    let mut time = alone(worst).max(0.5 / (finite.sum::<f64>() + 1.0));

    let mut flows = Flows::new(arcs, bytes.len(), budget);
    flows.supply = bytes.iter().map(|&it| it as f64 / time).collect();
    let mut passed = Vec::new();
    for sink in sinks {
        while !flows.fill(sink, total / time) {
            if flows.budget == 0 {
                return Some(beyond);
            }
            let cut = Vec::from_iter(flows.levels.iter().map(|&level| level != u32::MAX));
            let crossing = arcs
                .iter()
                .filter(|arc| !cut[arc.0 as usize] && cut[arc.1 as usize]);
            let behind = bytes.iter().zip(&cut).filter(|it| !it.1).map(|it| it.0);
            let longer = behind.sum::<u64>() as f64 / crossing.map(|arc| arc.2).sum::<f64>();
            if longer <= time {
                break;
            }
            (time, beyond) = (longer, cut);
            flows = Flows::new(
                arcs,
                bytes.len(),
                flows.budget.saturating_sub(arcs.len() as u64),
            );
            flows.supply = bytes.iter().map(|&it| it as f64 / time).collect();
            passed
                .iter()
                .for_each(|&it| flows.supply[it] = f64::INFINITY);
        }
        flows.supply[sink as usize] = f64::INFINITY;
        passed.push(sink as usize);
    }
    Some(beyond)
}

impl Flows {
    fn new(arcs: &[(u32, u32, f64)], vertices: usize, budget: u64) -> Self {
        let mut flows = Self {
            arcs: Vec::with_capacity(2 * arcs.len()),
            into: vec![Vec::new(); vertices],
            supply: Vec::new(),
            levels: vec![u32::MAX; vertices],
            reached: Vec::new(),
            tried: vec![0; vertices],
            budget,
        };
        for &(tail, head, bandwidth) in arcs {
            for (tail, head, left) in [(tail, head, bandwidth), (head, tail, 0.0)] {
                flows.into[head as usize].push(flows.arcs.len() as u32);
                flows.arcs.push(Residual { tail, left });
            }
        }
        flows
    }

    /// Whether `demand` more can flow into `sink`. If not, the vertices with a level are those
    /// that could still send there.
    fn fill(&mut self, sink: u32, mut demand: f64) -> bool {
        let (enough, speck) = (demand * TOLERANCE, demand * TOLERANCE * 1e-6);
        while demand > enough {
            if self.budget == 0 || !self.survey(sink, demand, speck) {
                return false;
            }
            demand -= self.draw(sink, demand, speck);
        }
        true
    }

    /// Gives levels to the vertices round `sink`, until they have `demand` to send or none is
    /// left. Returns whether they have anything.
    fn survey(&mut self, sink: u32, demand: f64, speck: f64) -> bool {
        for vertex in self.reached.drain(..) {
            (self.levels[vertex as usize], self.tried[vertex as usize]) = (u32::MAX, 0);
        }
        self.reached.push(sink);
        self.levels[sink as usize] = 0;
        let (mut next, mut found) = (0, 0.0);
        while let Some(&vertex) = self.reached.get(next).filter(|_| found < demand) {
            let (vertex, supply) = (vertex as usize, self.supply[vertex as usize]);
            next += 1;
            found += if supply > speck { supply } else { 0.0 };
            if supply.is_infinite() {
                break;
            }
            self.budget = self.budget.saturating_sub(self.into[vertex].len() as u64);
            for &arc in &self.into[vertex] {
                let Residual { tail, left } = self.arcs[arc as usize];
                if left > speck && self.levels[tail as usize] == u32::MAX {
                    self.levels[tail as usize] = self.levels[vertex] + 1;
                    self.reached.push(tail);
                }
            }
        }
        found > 0.0
    }

    /// Moves up to `demand` to `sink` down the levels, and returns how much. It keeps its own
    /// stack, as a ring has thousands of levels.
    fn draw(&mut self, sink: u32, demand: f64, speck: f64) -> f64 {
        let take = |supply: &mut f64, wanted: f64| {
            let taken = supply.min(wanted);
            *supply -= taken;
            taken
        };
        // A vertex, what is asked of it, and what it has found.
        let mut stack = vec![(
            sink as usize,
            demand,
            take(&mut self.supply[sink as usize], demand),
        )];
        loop {
            let (vertex, wanted, found) = stack[stack.len() - 1];
            let arc = self.into[vertex]
                .get(self.tried[vertex])
                .filter(|_| wanted - found > speck);
            if let Some(&arc) = arc {
                let Residual { tail, left } = self.arcs[arc as usize];
                if left > speck && self.levels[tail as usize] == self.levels[vertex] + 1 {
                    let wanted = left.min(wanted - found);
                    stack.push((
                        tail as usize,
                        wanted,
                        take(&mut self.supply[tail as usize], wanted),
                    ));
                } else {
                    self.tried[vertex] += 1;
                }
                continue;
            }
            stack.pop();
            let Some((head, _, gathered)) = stack.last_mut() else {
                return found;
            };
            let arc = self.into[*head][self.tried[*head]] as usize;
            self.arcs[arc].left -= found;
            self.arcs[arc ^ 1].left += found;
            *gathered += found;
            self.tried[*head] += usize::from(wanted - found > speck);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::tightest;

    #[test]
    fn no_set_of_vertices_is_tighter() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let count = rng.random_range(2..9);
            let mut arcs = Vec::from_iter((0..count).map(|it| (it, (it + 1) % count)));
            arcs.extend((0..count).map(|it| (it, (it + rng.random_range(1..count)) % count)));
            let widths = [1.0, 2.0, 7.0, 30.0, f64::INFINITY];
            let arcs = Vec::from_iter(
                arcs.iter()
                    .map(|it| (it.0, it.1, widths[rng.random_range(0..5)])),
            );
            let bytes = Vec::from_iter((0..count).map(|_| rng.random_range(0..4)));
            let sinks = Vec::from_iter((0..count).filter(|_| rng.random()));
            let time = |beyond: &dyn Fn(u32) -> bool| {
                let behind: u64 = (0..count)
                    .filter(|&it| !beyond(it))
                    .map(|it| bytes[it as usize])
                    .sum();
                let crossing = arcs.iter().filter(|arc| !beyond(arc.0) && beyond(arc.1));
                let has_sink = sinks.iter().any(|&it| beyond(it));
                if has_sink && behind > 0 {
                    behind as f64 / crossing.map(|arc| arc.2).sum::<f64>()
                } else {
                    0.0
                }
            };
            let all = (0..1 << count).map(|set: u32| time(&|vertex| set >> vertex & 1 == 1));
            let found = tightest(&arcs, &bytes, &sinks, u64::MAX);
            let found = found.map_or(0.0, |beyond| time(&|vertex| beyond[vertex as usize]));
            assert_eq!(
                found,
                all.fold(0.0, f64::max),
                "{arcs:?} {bytes:?} {sinks:?}"
            );
        }
    }
}
