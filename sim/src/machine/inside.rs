//! The inside of a node: its parts, such as sockets or GPUs, and the links between them.

use std::collections::VecDeque;

use super::topology::Cable;
use crate::Time;

/// One way of dividing a node.
#[derive(Clone, Debug)]
pub(crate) struct Level {
    pub(crate) name: String,
    /// Its parts in a node.
    pub(crate) count: u32,
    /// Its latency is that from one part to the next.
    pub(crate) cable: Cable,
    /// Its first link. With a switch, each part has one out and then one in.
    first: u32,
    /// With direct links, the one to take from each part towards each other.
    towards: Vec<u32>,
}

/// One direction of the cables between two parts, or between a part and its level's switch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InnerLink {
    pub(crate) level: usize,
    /// The parts that it leads from and to. The switch is none.
    pub(crate) ends: [Option<u32>; 2],
    pub(crate) cable: Cable,
}

/// Levels nest, the outermost first. The parts of the innermost are *leaves*, and hold the ranks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inside {
    pub(crate) levels: Vec<Level>,
    pub(crate) links: Vec<InnerLink>,
    /// The level whose parts the NICs belong to, and the part of each.
    pub(crate) nics: Option<(usize, Vec<u32>)>,
    /// The level whose parts each have memory of their own.
    pub(crate) memory: Option<usize>,
}

impl Inside {
    /// Adds a level inside the others. `direct` has pairs of parts and the cables between them;
    /// without it the parts are joined by a switch. The error is two parts that nothing joins.
    pub(super) fn divide(
        &mut self,
        (name, count, cable): (String, u32, Cable),
        direct: Option<&[([u32; 2], u32)]>,
    ) -> Result<(), [u32; 2]> {
        let (level, first, siblings) = (self.levels.len(), self.links.len(), count / self.leaves());
        let mut link = |ends, cable| self.links.push(InnerLink { level, ends, cable });
        let mut towards = Vec::new();
        if let Some(pairs) = direct {
            for &([a, b], cables) in pairs {
                let pace = cable.pace.slowed(1.0 / f64::from(cables));
                link([Some(a), Some(b)], Cable { pace, ..cable });
                link([Some(b), Some(a)], Cable { pace, ..cable });
            }
            towards = shortest_ways(&self.links[first..], count, siblings)?;
        } else {
            let latency = cable.latency / 2;
            for part in (0..count).map(Some) {
                link([part, None], Cable { latency, ..cable });
                link([None, part], Cable { latency, ..cable });
            }
        }
        self.levels.push(Level {
            name,
            count,
            cable,
            first: first as u32,
            towards,
        });
        Ok(())
    }

    pub(crate) fn leaves(&self) -> u32 {
        self.levels.last().map_or(1, |level| level.count)
    }

    /// The leaf of the rank with this place among so many on its node.
    pub(crate) fn leaf(&self, index: u32, ranks: u32) -> u32 {
        (u64::from(index) * u64::from(self.leaves()) / u64::from(ranks)) as u32
    }

    /// The part of a level that holds a leaf.
    pub(crate) fn part(&self, level: usize, leaf: u32) -> u32 {
        leaf * self.levels[level].count / self.leaves()
    }

    /// Shows `take` each link from one leaf to another, and returns the latency.
    pub(crate) fn route(&self, leaves: [u32; 2], take: impl FnMut(usize)) -> Time {
        self.route_above(self.levels.len(), leaves, take)
    }

    /// The same from a leaf to a NIC, or back. A NIC that belongs to no part is as near as any.
    pub(crate) fn route_to_nic(
        &self,
        (leaf, nic): (u32, u32),
        is_outward: bool,
        take: impl FnMut(usize),
    ) -> Time {
        let Some((level, parts)) = &self.nics else {
            return Time::ZERO;
        };
        let own = parts[nic as usize] * self.leaves() / self.levels[*level].count;
        let leaves = if is_outward { [leaf, own] } else { [own, leaf] };
        self.route_above(level + 1, leaves, take)
    }

    /// Over the outermost `depth` levels only.
    fn route_above(&self, depth: usize, leaves: [u32; 2], mut take: impl FnMut(usize)) -> Time {
        let mut latency = None;
        for (index, level) in self.levels[..depth].iter().enumerate() {
            let [mut from, to] = leaves.map(|leaf| self.part(index, leaf));
            if from != to && level.towards.is_empty() {
                take((level.first + 2 * from) as usize);
                take((level.first + 2 * to + 1) as usize);
                latency.get_or_insert(level.cable.latency);
            } else if from != to && latency.is_none() {
                let mut hops = 0;
                while from != to {
                    let link = level.first + level.towards[(from * level.count + to) as usize];
                    take(link as usize);
                    (from, hops) = (self.links[link as usize].ends[1].unwrap_or(to), hops + 1);
                }
                latency = Some(level.cable.latency * hops);
            }
        }
        latency.unwrap_or_default()
    }

    /// How far a NIC is from a leaf, in any measure that puts the nearer first.
    pub(super) fn distance(&self, leaf: u32, nic: u32) -> (usize, usize) {
        let (mut height, mut links) = (0, 0);
        self.route_to_nic((leaf, nic), true, |link| {
            height = height.max(self.levels.len() - self.links[link].level);
            links += 1;
        });
        (height, links)
    }

    pub(crate) fn link_name(&self, link: usize) -> String {
        let InnerLink { level, ends, .. } = self.links[link];
        let name = &self.levels[level].name;
        match ends {
            [Some(from), Some(to)] => format!("{name} {from} to {to}"),
            [Some(from), None] => format!("{name} {from}, out"),
            [_, to] => format!("{name} {}, in", to.unwrap_or(0)),
        }
    }
}

/// For each two of `count` parts, the first of `links` on a way of the fewest. Parts are joined
/// in runs of so many `siblings`.
fn shortest_ways(links: &[InnerLink], count: u32, siblings: u32) -> Result<Vec<u32>, [u32; 2]> {
    let mut towards = vec![u32::MAX; (count * count) as usize];
    let mut into = vec![Vec::new(); count as usize];
    for (index, link) in (0..).zip(links) {
        let [from, to] = link.ends.map(Option::unwrap_or_default);
        into[to as usize].push((from, index));
    }
    for goal in 0..count {
        let way = |from: u32| (from * count + goal) as usize;
        let mut frontier = VecDeque::from([goal]);
        while let Some(part) = frontier.pop_front() {
            for &(from, link) in &into[part as usize] {
                if from != goal && towards[way(from)] == u32::MAX {
                    towards[way(from)] = link;
                    frontier.push_back(from);
                }
            }
        }
        let first = goal - goal % siblings;
        let is_cut_off = |&from: &u32| from != goal && towards[way(from)] == u32::MAX;
        if let Some(from) = (first..first + siblings).find(is_cut_off) {
            return Err([goal, from]);
        }
    }
    Ok(towards)
}
