//! The socket and the NUMA domain that a process is bound to, from the files that Linux keeps.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::{Layout, Rank};

/// Where on its host a rank runs. A transport whose ranks exchange theirs can give its layout
/// [levels](Self::divide).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Binding {
    /// The socket and the NUMA domain, each as one more than its first processor. It is 0 if the
    /// rank may run in several.
    parts: [u32; 2],
}

impl Binding {
    /// The calling thread's. It is unbound on a system that does not say.
    pub fn current() -> Self {
        Self::under(Path::new("/")).unwrap_or_default()
    }

    fn under(root: &Path) -> Option<Self> {
        let status = fs::read_to_string(root.join("proc/thread-self/status")).ok()?;
        let mut lines = status.lines();
        let allowed = processors(lines.find_map(|it| it.strip_prefix("Cpus_allowed_list:"))?)?;
        let first = allowed.first()?.start();
        let cpu = root.join(format!("sys/devices/system/cpu/cpu{first}"));
        let holder = |list: &Path| {
            let part = processors(&fs::read_to_string(list).ok()?)?;
            let holds = |cpu| part.iter().any(|range| range.contains(&cpu));
            let is_bound = allowed.iter().cloned().flatten().all(holds);
            part.first()?.start().checked_add(1).filter(|_| is_bound)
        };
        let socket = holder(&cpu.join("topology/core_siblings_list"));
        // A processor's folder has a link to its domain, `node0` or so.
        let mut entries = fs::read_dir(&cpu).ok()?.flatten();
        let domain = entries.find(|it| it.file_name().as_encoded_bytes().starts_with(b"node"));
        let domain = domain.and_then(|it| holder(&it.path().join("cpulist")));
        let parts = [socket, domain].map(|part| part.unwrap_or(0));
        Some(Self { parts })
    }

    /// As a number, to send to other ranks.
    pub fn to_bits(self) -> u64 {
        u64::from(self.parts[0]) << 32 | u64::from(self.parts[1])
    }

    /// The binding that [`to_bits`](Self::to_bits) gave this number for.
    pub fn from_bits(bits: u64) -> Self {
        let parts = [(bits >> 32) as u32, bits as u32];
        Self { parts }
    }

    /// Adds to `layout` a level of sockets and one of NUMA domains, each only if it divides some
    /// node further. A node stays whole at a level where any of its ranks is unbound.
    pub fn divide(mut layout: Layout, binding_of: impl Fn(Rank) -> Self) -> Layout {
        for level in 0..2 {
            let part = |&rank: &Rank| binding_of(rank).parts[level];
            let mut labels = vec![0; layout.ranks()];
            for ranks in (0..layout.nodes().len()).map(|node| layout.ranks_on(node)) {
                if ranks.iter().all(|rank| part(rank) != 0) {
                    ranks.iter().for_each(|it| labels[it.index()] = part(it));
                }
            }
            let finer = layout.clone().with_level(labels);
            let finer = finer.expect("there is a label for each rank");
            if innermost_parts(&finer) > innermost_parts(&layout) {
                layout = finer;
            }
        }
        layout
    }
}

fn innermost_parts(layout: &Layout) -> usize {
    match layout.levels() {
        0 => layout.nodes().len(),
        levels => layout.parts(levels - 1),
    }
}

/// A list such as `0-3,64-67`.
fn processors(list: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of two domains of two cores, whose second threads are processors 8 to 15.
    fn on_mock_host(allowed: &str, has_numa: bool) -> Binding {
        let root = tempfile::tempdir().unwrap();
        let write = |path: String, text: String| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text + "\n").unwrap();
        };
        let status = format!("Name:\trank\nCpus_allowed:\tffff\nCpus_allowed_list:\t{allowed}");
        write("proc/thread-self/status".to_owned(), status);
        for cpu in 0..16 {
            let folder = format!("sys/devices/system/cpu/cpu{cpu}");
            let group = |cores: u32| {
                let (first, last) = (cpu % 8 / cores * cores, cpu % 8 / cores * cores + cores - 1);
                format!("{first}-{last},{}-{}", first + 8, last + 8)
            };
            write(format!("{folder}/topology/core_siblings_list"), group(4));
            if has_numa {
                write(format!("{folder}/node{}/cpulist", cpu % 8 / 2), group(2));
            }
        }
        let binding = Binding::under(root.path()).unwrap_or_default();
        Binding::from_bits(binding.to_bits())
    }

    /// Each level's parts, for four ranks a node with these processors.
    fn levels(allowed: &[&str], has_numa: bool) -> Vec<Vec<usize>> {
        let bindings = Vec::from_iter(allowed.iter().map(|it| on_mock_host(it, has_numa)));
        let nodes = Layout::block(allowed.len() / 4, 4).unwrap();
        let layout = Binding::divide(nodes, |rank| bindings[rank.index()]);
        let ranks = (0..allowed.len() as u32).map(Rank::new);
        let parts = |level| ranks.clone().map(|it| layout.part_of(level, it)).collect();
        (0..layout.levels()).map(parts).collect()
    }

    #[test]
    fn bound_ranks_give_the_levels_that_divide_them() {
        let dealt = ["0,8", "4,12", "10", "5"];
        assert_eq!(levels(&dealt, true), [[0, 1, 0, 1], [0, 2, 1, 2]]);
        assert_eq!(levels(&dealt, false), [[0, 1, 0, 1]]);
        let (first, second) = ("0-3,8-11", "4-7,12-15");
        assert_eq!(
            levels(&[first, first, second, second], true),
            [[0, 0, 1, 1]]
        );
        assert_eq!(levels(&["0", "1", "2", "3"], true), [[0, 0, 1, 1]]);
        assert!(levels(&["0", "1", "8", "9"], true).is_empty());
    }

    #[test]
    fn an_unbound_rank_leaves_its_node_whole() {
        for unbound in ["0-15", "3-4", "", "many", "99"] {
            assert!(levels(&["0", "1", "4", unbound], true).is_empty());
        }
        let two_nodes = ["0", "0-15", "4", "5", "0", "1", "4", "5"];
        assert_eq!(levels(&two_nodes, true), [[0, 0, 0, 0, 1, 1, 2, 2]]);
    }
}
