//! Finds the links that a fault names, and what they cut off.

use petgraph::unionfind::UnionFind;

use super::faults::{DOWN, Fault};
use super::wiring::MAX_TABULATED_SWITCHES;
use super::{Fabric, Plug, Routing, Shape, Topology, edges};

impl Topology {
    /// Slows the links of a node (`n17`), that of one NIC (`n17/1`), or those between two switches (`s1_4:s2_5`).
    pub(crate) fn degrade(&mut self, link: &str, factor: f64) -> Result<(), String> {
        let Some((from, to)) = link.split_once(':') else {
            let last = self.shape.nodes() - 1;
            let node = edges::node_and_nic(link).filter(|&(node, _)| node as usize <= last);
            let (node, nic) = node.ok_or_else(|| {
                format!("expected a node from n0 to n{last}, or two switches joined by `:`")
            })?;
            if nic.is_some_and(|nic| nic >= self.nics) {
                return Err(format!("a node's NICs are 0 to {}", self.nics - 1));
            }
            self.faults.add_node(node, nic, factor);
            return Ok(());
        };
        let fabric = Fabric::physical(self);
        let wiring = &fabric.wiring;
        let unknown = || {
            format!("no link joins `{from}` and `{to}`; `gatherkit machine dot` shows the names")
        };
        let find =
            |name: &str| (0..wiring.switches()).find(|&s| fabric.switch_name(s) == name.trim());
        let (a, b) = find(from).zip(find(to)).ok_or_else(unknown)?;
        let between = |from, to| {
            wiring
                .leaving(from)
                .filter(move |&link| wiring.links[link].to == to)
        };
        let links: Vec<usize> = between(a, b).chain(between(b, a)).collect();
        if links.is_empty() {
            return Err(unknown());
        }
        if self
            .faults
            .links
            .iter()
            .any(|fault| fault.links.contains(&links[0]))
        {
            return Err("these two switches are named already".to_owned());
        }
        if factor == DOWN && u64::from(wiring.switches()) > MAX_TABULATED_SWITCHES {
            return Err(format!(
                "routes round a link that is down have a limit of {MAX_TABULATED_SWITCHES} switches"
            ));
        }
        let pools = match self.shape {
            Shape::Dragonfly(fly) => fly.pools([a, b]),
            _ => fabric.subtree(a.min(b)).into_iter().collect(),
        };
        self.faults.links.push(Fault {
            links,
            factor,
            pools,
        });
        if let (Shape::Dragonfly(fly), Routing::Spray) = (&self.shape, self.routing) {
            // The switch may still have global links, but spraying knows it by its local ones.
            let down = self
                .faults
                .links
                .iter()
                .filter(|fault| fault.factor == DOWN);
            let lost = |&switch: &u32| {
                down.clone()
                    .filter(|fault| fault.pools.contains(&(0, switch)))
                    .count()
            };
            let is_emptied = |switch: &u32| lost(switch) + 1 >= fly.switches.max(2) as usize;
            if let Some(switch) = [a, b]
                .into_iter()
                .find(is_emptied)
                .filter(|_| fly.spines == 0)
            {
                let name = fabric.switch_name(switch);
                return Err(format!(
                    "spray routing has no link left in the group of {name}; choose adaptive"
                ));
            }
        }
        if factor == DOWN {
            let mut is_up = vec![true; wiring.links.len()];
            let down = self
                .faults
                .links
                .iter()
                .filter(|fault| fault.factor == DOWN);
            down.flat_map(|fault| &fault.links)
                .for_each(|&link| is_up[link] = false);
            let mut islands = UnionFind::new(wiring.switches() as usize);
            for switch in 0..wiring.switches() {
                for link in wiring.leaving(switch).filter(|&link| is_up[link]) {
                    islands.union(switch, wiring.links[link].to);
                }
            }
            self.faults.islands = Some(islands.into_labeling().into());
        }
        Ok(())
    }

    /// Two of `nodes` that links which are down keep apart, if there are any.
    pub(crate) fn cut(&self, nodes: &[u32]) -> Option<[u32; 2]> {
        let (&first, others) = nodes.split_first().filter(|_| !self.faults.is_none())?;
        let islands = self.faults.islands.as_ref();
        let island = |plug: Plug| islands.map(|islands| islands[plug.switch as usize]);
        // Any NIC that works may be asked to reach any other.
        let home = self.plugs(first).next().map(island);
        let is_at_home = |node| {
            let mut plugs = self.plugs(node).peekable();
            plugs.peek().is_some() && plugs.all(|plug| Some(island(plug)) == home)
        };
        let is_apart = |&&node: &&u32| !is_at_home(first) || !is_at_home(node);
        others.iter().find(is_apart).map(|&other| [first, other])
    }
}
