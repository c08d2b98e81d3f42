//! The levels and the NICs of a node, from its GPUs' matrix and its cables.

use petgraph::unionfind::UnionFind;

use super::gpus::{Matrix, Path};
use super::infiniband::device_number;
use super::network::{MAX_NICS, Network, usual};

/// No GPU has more.
const MOST_NVLINKS: u32 = 18;

#[derive(Debug, Default)]
pub(super) struct Node {
    /// From the outermost in, and the GPUs last. Empty if there is no matrix.
    pub(super) levels: Vec<Level>,
    pub(super) nics: usize,
    /// Where their number comes from.
    pub(super) source: &'static str,
    /// The GPU nearest to each NIC. Empty if that is not known.
    pub(super) nearest: Vec<usize>,
    pub(super) notes: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Level {
    pub(super) name: &'static str,
    pub(super) count: usize,
    pub(super) join: Join,
}

#[derive(Debug, PartialEq)]
pub(super) enum Join {
    /// The links between CPUs.
    Host,
    Pcie,
    /// Each GPU has so many NVLinks to a switch.
    Switch(u32),
    /// Pairs, and the NVLinks of each.
    Direct(Vec<([usize; 2], u32)>),
}

impl Node {
    /// It numbers the NICs of a cabled `network` anew, in the order of their GPUs.
    pub(super) fn new(
        matrix: Option<&Matrix>,
        network: Option<&mut Network>,
        stated: Option<usize>,
    ) -> Self {
        let leaves = network
            .iter()
            .flat_map(|it| &it.hosts)
            .map(|host| host.ports.len());
        let mut node = Self {
            nics: leaves.max().unwrap_or(1),
            source: "assumed",
            ..Self::default()
        };
        let cabled = network.filter(|it| !it.devices.is_empty());
        if let Some(network) = &cabled {
            (node.nics, node.source) = (network.devices.len(), "read: the most cables of a host");
        }
        if let Some(matrix) = matrix {
            node.add_levels(matrix);
            match cabled {
                Some(network) => node.match_nics(matrix, network),
                None => node.choose_nics(matrix),
            }
        }
        if let Some(nics) = stated.filter(|&nics| nics != node.nics) {
            node.nics = nics;
            node.nearest.clear();
        }
        node
    }

    fn add_levels(&mut self, matrix: &Matrix) {
        let gpus = matrix.paths.len();
        let pairs = || (0..gpus).flat_map(|a| (a + 1..gpus).map(move |b| [a, b]));
        let nvlinks = |[a, b]: [usize; 2]| match matrix.paths[a][b] {
            Path::NvLinks(count) => Some(([a, b], count)),
            _ => None,
        };
        let mut links: Vec<_> = pairs().filter_map(nvlinks).collect();
        let linked = labels(gpus, links.iter().map(|link| link.0));
        let is_near = |&[a, b]: &[usize; 2]| match (&matrix.affinities[a], &matrix.affinities[b]) {
            (Some(a), Some(b)) => a == b,
            _ => matrix.paths[a][b] != Path::System,
        };
        // NVLinks that cross between domains leave those no part to play.
        let domains = labels(
            gpus,
            pairs()
                .filter(is_near)
                .chain(links.iter().map(|link| link.0)),
        );
        let islands = match even_groups(&linked) {
            _ if links.is_empty() => gpus,
            Some(islands) => islands,
            None => {
                self.notes.push("the NVLinks do not form equal groups of consecutive GPUs, so PCIe between groups is assumed to act as one NVLink a pair".to_owned());
                links.extend(
                    pairs()
                        .filter(|&[a, b]| linked[a] != linked[b])
                        .map(|pair| (pair, 1)),
                );
                1
            }
        };
        let mut add = |name, count, join| self.levels.push(Level { name, count, join });
        let domains = even_groups(&domains).filter(|&it| islands.is_multiple_of(it));
        match domains {
            Some(domains) if 1 < domains && domains < islands => add("numa", domains, Join::Host),
            None if islands > 1 => self.notes.push("the GPUs are not spread evenly and in order over NUMA domains, so those are left out".to_owned()),
            _ => {}
        }
        let mut add = |name, count, join| self.levels.push(Level { name, count, join });
        if links.is_empty() {
            return add("gpu", gpus, Join::Pcie);
        }
        if islands > 1 {
            add("bridged", islands, Join::Pcie);
        }
        let (size, count) = (
            gpus / islands,
            usual(links.iter().map(|link| link.1)).unwrap_or(1),
        );
        let is_uniform =
            links.len() == gpus * (size - 1) / 2 && links.iter().all(|link| link.1 == count);
        // Through a switch the matrix shows a GPU's total under every peer.
        let is_switched = is_uniform && count * (size as u32 - 1) > MOST_NVLINKS;
        add(
            "gpu",
            gpus,
            if is_switched {
                Join::Switch(count)
            } else {
                Join::Direct(links)
            },
        );
    }

    /// The matrix also lists the NICs for storage and those with no cable.
    fn choose_nics(&mut self, matrix: &Matrix) {
        let gpus = matrix.paths.len();
        let least = |nic: usize| matrix.paths.iter().map(|row| row[gpus + nic]).min();
        let Some(best) = (0..matrix.nics.len()).filter_map(least).min() else {
            return;
        };
        let mut candidates: Vec<usize> = (0..matrix.nics.len()).collect();
        candidates.retain(|&nic| least(nic) <= Some(best.max(Path::Switches)));
        candidates.sort_by_key(|&nic| least(nic));
        let mut unused: Vec<&str> = matrix.nics.iter().map(String::as_str).collect();
        for nic in candidates {
            let gpu = nearest(matrix, nic, &self.nearest);
            if !self.nearest.contains(&gpu) && self.nearest.len() < MAX_NICS {
                self.nearest.push(gpu);
                unused.retain(|name| *name != matrix.nics[nic]);
            }
        }
        self.nearest.sort_unstable();
        (self.nics, self.source) = (
            self.nearest.len(),
            "read: those nearest to the GPUs, at most one for each",
        );
        if !unused.is_empty() {
            self.notes.push(format!(
                "the NICs {} are assumed not to serve GPUs, which have nearer ones or one already",
                unused.join(", ")
            ));
        }
    }

    fn match_nics(&mut self, matrix: &Matrix, network: &mut Network) {
        for device in &network.devices {
            let nic = matrix
                .nics
                .iter()
                .position(|name| device.is_some() && device_number(name) == *device);
            let Some(nic) = nic else {
                self.notes.push("nvidia-smi does not list all the adapters that are cabled, so they are assumed to be spread evenly over the GPUs".to_owned());
                return self.nearest.clear();
            };
            self.nearest.push(nearest(matrix, nic, &self.nearest));
        }
        let mut order: Vec<usize> = (0..self.nearest.len()).collect();
        order.sort_by_key(|&nic| self.nearest[nic]);
        for port in network.hosts.iter_mut().flat_map(|host| &mut host.ports) {
            port.nic = order
                .iter()
                .position(|&nic| nic == port.nic)
                .unwrap_or(port.nic);
        }
        self.nearest.sort_unstable();
    }
}

/// Of the GPUs nearest to a NIC, one that is not `taken`, and far from those that are.
fn nearest(matrix: &Matrix, nic: usize, taken: &[usize]) -> usize {
    let gpus = matrix.paths.len();
    let room = |gpu: usize| {
        taken
            .iter()
            .map(|other| other.abs_diff(gpu))
            .min()
            .unwrap_or(0)
    };
    let key = |&gpu: &usize| {
        (
            matrix.paths[gpu][gpus + nic],
            std::cmp::Reverse(room(gpu).min(2)),
        )
    };
    (0..gpus).min_by_key(key).unwrap_or(0)
}

/// For each GPU, a label that it shares with those that these pairs join it to.
fn labels(gpus: usize, pairs: impl Iterator<Item = [usize; 2]>) -> Vec<usize> {
    let mut sets = UnionFind::new(gpus);
    pairs.for_each(|[a, b]| _ = sets.union(a, b));
    sets.into_labeling()
}

/// The number of groups, if they are consecutive and of one size.
fn even_groups(labels: &[usize]) -> Option<usize> {
    let runs: Vec<&[usize]> = labels.chunk_by(|a, b| a == b).collect();
    let is_whole = |run: &&[usize]| labels.iter().filter(|&&it| it == run[0]).count() == run.len();
    runs.iter()
        .all(|run| run.len() == runs[0].len() && is_whole(run))
        .then_some(runs.len())
}
