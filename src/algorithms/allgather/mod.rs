mod bine;
mod bruck;
mod circulant;
mod direct;
mod distance_halving;
mod gather_broadcast;
mod hardware_broadcast;
mod hierarchical;
mod locality_bruck;
mod mesh;
mod multi_leader;
mod multi_ring;
mod neighbor_exchange;
mod pat;
mod pipelined_ring;
mod qsnet;
mod recursive_doubling;
mod ring;
mod round_optimal;
mod sparbit;

pub(crate) use mesh::sides as mesh_sides;
pub(crate) use multi_ring::pieces_of as multi_ring_pieces;

use crate::Registry;

pub(super) fn register(registry: Registry) -> Registry {
    registry
        .with(ring::Ring)
        .with(pipelined_ring::PipelinedRing)
        .with(multi_ring::MultiRing)
        .with(recursive_doubling::RecursiveDoubling)
        .with(distance_halving::DistanceHalving)
        .with(bruck::Bruck)
        .with(neighbor_exchange::NeighborExchange)
        .with(sparbit::Sparbit)
        .with(direct::Direct)
        .with(mesh::Mesh)
        .with(circulant::Circulant)
        .with(round_optimal::RoundOptimal)
        .with(bine::Bine)
        .with(pat::Pat)
        .with(gather_broadcast::GatherBroadcast)
        .with(hardware_broadcast::HardwareBroadcast)
        .with(hierarchical::Hierarchical)
        .with(multi_leader::MultiLeader)
        .with(locality_bruck::LocalityBruck)
        .with(qsnet::Qsnet)
}
