//! Export to Graphviz.

use petgraph::dot::{Config, Dot};
use petgraph::graph::UnGraph;

use super::{DOWN, Fabric, Faults, Topology};
use crate::machine::units::Pace;

impl Topology {
    /// Every node, switch and link. A link's tooltip is its bandwidth, and degraded ones are red.
    pub(crate) fn to_dot(&self) -> String {
        let fabric = Fabric::physical(self);
        let wiring = &fabric.wiring;
        let sound = Self {
            faults: Faults::default(),
            ..self.clone()
        };
        let sound_classes = Fabric::physical(&sound).wiring.classes.len() as u32;

        let mut graph: UnGraph<String, Wire> = UnGraph::default();
        for switch in 0..wiring.switches() {
            graph.add_node(fabric.switch_name(switch));
        }
        for from in 0..wiring.switches() {
            for index in wiring.leaving(from) {
                let link = wiring.links[index];
                if from < link.to {
                    let wire = Wire(wiring.class(index).cable.pace, link.class >= sound_classes);
                    graph.add_edge(from.into(), link.to.into(), wire);
                }
            }
        }
        for node in 0..self.shape.nodes() as u32 {
            let vertex = graph.add_node(format!("n{node}"));
            for nic in 0..self.nics {
                if let Some(sound) = self.sound_plug(node, nic) {
                    let pace = self
                        .plug(node, nic)
                        .map_or(sound.pace.slowed(DOWN), |it| it.pace);
                    graph.add_edge(vertex, sound.switch.into(), Wire(pace, pace != sound.pace));
                }
            }
        }
        Dot::with_attr_getters(
            &graph,
            &[Config::EdgeNoLabel],
            &|_, edge| edge.weight().to_string(),
            &|_, (vertex, _)| match vertex.index() < wiring.switches() as usize {
                true => "shape = box ".to_owned(),
                false => String::new(),
            },
        )
        .to_string()
    }
}

/// A link's bandwidth, and whether it is degraded.
struct Wire(Pace, bool);

impl std::fmt::Display for Wire {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "tooltip = \"{:.3} GB/s\" ", self.0.bandwidth() / 1e9)?;
        f.write_str(if self.1 { "color = red " } else { "" })
    }
}
