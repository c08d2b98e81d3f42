//! The machines of the benchmark. Their ranks' own links and copies are free.

use std::collections::BTreeMap;

use gatherkit_sim::petgraph::unionfind::UnionFind;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const FREE: &str = "format = 1\nmemory.copy = \"unlimited\"\nprotocol.eager.latency = \"0 ns\"\n";

/// NVLinks by pair.
const DGX1: [(u32, u32, u32); 16] = [
    (0, 1, 2),
    (0, 2, 1),
    (0, 3, 1),
    (0, 4, 2),
    (1, 2, 1),
    (1, 3, 2),
    (1, 5, 1),
    (2, 3, 2),
    (2, 6, 2),
    (3, 7, 1),
    (4, 5, 2),
    (4, 6, 1),
    (4, 7, 1),
    (5, 6, 1),
    (5, 7, 2),
    (6, 7, 2),
];

/// Direct links between ranks, by their ends: GiB/s and µs.
#[derive(Clone, Default)]
pub(crate) struct Graph(pub(crate) BTreeMap<(u32, u32), (f64, f64)>);

impl Graph {
    fn join(&mut self, a: u32, b: u32, link: (f64, f64)) {
        if a != b {
            self.0.insert((a.min(b), a.max(b)), link);
        }
    }

    /// Each side has its length and its bandwidth.
    pub(crate) fn grid(sides: &[(u32, f64)], wraps: bool) -> Self {
        let (ranks, mut stride) = (sides.iter().map(|side| side.0).product(), 1);
        let mut graph = Self::default();
        for &(length, bandwidth) in sides {
            for rank in 0..ranks {
                let place = rank / stride % length;
                if wraps || place + 1 < length {
                    let next = rank - place * stride + (place + 1) % length * stride;
                    graph.join(rank, next, (bandwidth, 0.5));
                }
            }
            stride *= length;
        }
        graph
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.0.keys().map(|ends| ends.1 + 1).max().unwrap_or(0)
    }

    fn is_joined(&self, ranks: u32) -> bool {
        let mut parts = UnionFind::new(ranks as usize);
        let joins = self.0.keys().filter(|ends| parts.union(ends.0, ends.1));
        joins.count() + 1 == ranks as usize
    }

    pub(crate) fn machine(&self) -> String {
        let line = |((a, b), (bandwidth, latency)): (&(u32, u32), &(f64, f64))| {
            format!("{a} {b} {bandwidth} GiB/s {latency} us\n")
        };
        listed(&String::from_iter(self.0.iter().map(line)))
    }
}

fn listed(edges: &str) -> String {
    format!(
        "{FREE}link.node.bandwidth = \"unlimited\"\n[topology]\nkind = \"graph\"\nedges = \"\"\"\n{edges}\"\"\"\n"
    )
}

fn boxes() -> Graph {
    let mut graph = Graph::default();
    for rank in 0..64 {
        (rank - rank % 8..rank).for_each(|other| graph.join(rank, other, (40.0, 0.5)));
        graph.join(rank, (rank + 8) % 64, (5.0, 2.0));
    }
    graph
}

/// The first that `draw` makes from a seed in which all ranks are joined.
fn drawn(ranks: u32, seed: u64, draw: impl Fn(&mut ChaCha8Rng) -> Graph) -> Graph {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut graphs = std::iter::repeat_with(|| draw(&mut rng));
    graphs
        .find(|graph| graph.is_joined(ranks))
        .expect("there is no end to them")
}

fn damaged(whole: &Graph, share: f64) -> Graph {
    drawn(whole.ranks(), 1, |rng| {
        let mut graph = whole.clone();
        graph.0.retain(|_, _| !rng.random_bool(share));
        graph
    })
}

fn unequal(mut graph: Graph) -> Graph {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for link in graph.0.values_mut() {
        let bandwidth = [12.5, 25.0, 50.0, 100.0].choose(&mut rng).unwrap_or(&50.0);
        *link = (*bandwidth, f64::from(rng.random_range(1..=4)) / 2.0);
    }
    graph
}

/// `chance` is that of a link between two ranks.
fn random(ranks: u32, chance: impl Fn(u32, u32) -> f64) -> Graph {
    drawn(ranks, 3, |rng| {
        let mut graph = Graph::default();
        for (a, b) in (0..ranks).flat_map(|a| (0..a).map(move |b| (a, b))) {
            if rng.random_bool(chance(a, b)) {
                graph.join(a, b, (50.0, 0.5));
            }
        }
        graph
    })
}

/// Graphs on which TACOS takes at most seconds.
pub(crate) fn small() -> Vec<(&'static str, Graph)> {
    let (mesh, torus) = (
        Graph::grid(&[(8, 50.0); 2], false),
        Graph::grid(&[(4, 50.0); 3], true),
    );
    let dgx = DGX1.map(|(a, b, links)| ((a, b), (25.0 * f64::from(links), 0.7)));
    vec![
        ("Mesh 8 × 8", mesh.clone()),
        (
            "Mesh, 100 and 25 GiB/s by axis",
            Graph::grid(&[(8, 100.0), (8, 25.0)], false),
        ),
        ("Mesh, a tenth of the links dead", damaged(&mesh, 0.1)),
        ("Torus 4 × 4 × 4", torus.clone()),
        (
            "Torus, 100, 25 and 5 GiB/s by axis",
            Graph::grid(&[(4, 100.0), (4, 25.0), (4, 5.0)], true),
        ),
        ("Torus, a fifth of the links dead", damaged(&torus, 0.2)),
        ("Torus, unequal links", unequal(torus)),
        ("DGX-1 as a graph", Graph(dgx.into())),
        ("8 boxes of 8, in rings of slow links", boxes()),
        ("Random, 64 ranks", random(64, |_, _| 0.12)),
        ("Random, unequal links", unequal(random(64, |_, _| 0.12))),
        (
            "Random, 4 clusters of 16",
            random(64, |a, b| if a / 16 == b / 16 { 0.6 } else { 0.005 }),
        ),
        ("Mesh 16 × 16", Graph::grid(&[(16, 50.0); 2], false)),
        ("Torus 8 × 8 × 8", Graph::grid(&[(8, 50.0); 3], true)),
    ]
}

/// One node of 8 GPUs with direct links.
pub(crate) fn dgx1() -> String {
    let links = DGX1.map(|(a, b, links)| format!("{a}-{b}x{links}"));
    format!(
        r#"{FREE}job.ranks_per_node = 8
        topology = {{ kind = "switch", nodes = 1 }}
        link.node.bandwidth = "unlimited"
        shared_memory.direct.latency = "0 ns"
        node.gpu = {{ count = 8, join = "direct", links = {links:?}, bandwidth = "25 GiB/s", latency = "0.7 us" }}"#
    )
}

/// The GPUs of [`a100`] as the nodes of an edge list.
pub(crate) fn a100_listed() -> String {
    let links = (0..32).map(|gpu| {
        format!(
            "n{gpu} box{} 300 GB/s 0.35 us\nn{gpu} net 25 GB/s 1 us\n",
            gpu / 8
        )
    });
    listed(&String::from_iter(links))
}

/// 4 nodes of 8 GPUs on a switch, each with a NIC of its own.
pub(crate) fn a100() -> String {
    format!(
        r#"{FREE}job.ranks_per_node = 8
        topology = {{ kind = "switch", nodes = 4 }}
        link.node = {{ bandwidth = "25 GB/s", latency = "1 us" }}
        nic = {{ count = 8, level = "gpu" }}
        shared_memory.direct.latency = "0 ns"
        node.gpu = {{ count = 8, bandwidth = "300 GB/s", latency = "0.7 us" }}"#
    )
}
