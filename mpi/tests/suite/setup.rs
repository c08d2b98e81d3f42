//! Making and dropping transports, and sharing MPI with the application.

use gatherkit::exec::{Call, Communicator};
use gatherkit::transport::{RawTransport, conformance};
use gatherkit::{Node, Rank};
use gatherkit_mpi::{MpiError, MpiTransport};
use mpi::raw::AsRaw;
use mpi::topology::{Color, Communicator as _, SimpleCommunicator};
use mpi::traits::{CommunicatorCollectives, Destination, Source};

use crate::case::Nodes;

pub(crate) fn run(world: &SimpleCommunicator) {
    the_layout_follows_hosts_and_parts(world);
    for nodes in Nodes::ALL {
        conformance::check(nodes.builder(world.rank()).build(world).unwrap()).unwrap();
    }
    the_application_sees_none_of_our_messages(world);
    transports_outlive_their_communicator_and_drop_in_any_order(world);
    plans_in_flight_together_do_not_mix(world);
    dropped_transports_give_their_contexts_back();
    if world.size() > 1 {
        a_late_message_reaches_no_later_communicator(world);
        ranks_must_agree_on_shared_memory(world);
        an_intercommunicator_is_refused(world);
    }
}

fn the_layout_follows_hosts_and_parts(world: &SimpleCommunicator) {
    for nodes in Nodes::ALL {
        let transport = nodes.builder(world.rank()).build(world).unwrap();
        let layout = transport.layout();
        assert_eq!(transport.rank().get(), world.rank() as u32);
        for rank in 0..world.size() as u32 {
            assert_eq!(layout.node_of(Rank::new(rank)), Node::new(nodes.part(rank)));
        }
        let shares = layout.nodes().len() < layout.ranks() && !matches!(nodes, Nodes::MessagesOnly);
        assert_eq!(transport.uses_shared_memory(), shares, "{nodes:?}");
        // Nothing is left in /dev/shm even if the job is killed now.
        world.barrier();
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let ours: Vec<_> = maps
            .lines()
            .filter(|line| line.contains("/gatherkit-"))
            .collect();
        let unnamed = ours.iter().filter(|line| line.ends_with("(deleted)"));
        assert_eq!(unnamed.count(), usize::from(shares), "{ours:?}");
    }
}

fn the_application_sees_none_of_our_messages(world: &SimpleCommunicator) {
    let comm = Nodes::MessagesOnly.join(world).with_checks(false);
    let mut plan = comm.plan(&Call::allgather(1)).unwrap();
    let request = plan.start(vec![7u8], vec![0; comm.ranks()]).unwrap();
    world.barrier();
    assert!(world.any_process().immediate_probe().is_none());
    assert_eq!(request.wait().unwrap().1, vec![7; comm.ranks()]);
}

fn transports_outlive_their_communicator_and_drop_in_any_order(world: &SimpleCommunicator) {
    let mut comms: Vec<_> = (0..3)
        .map(|_| Communicator::new(MpiTransport::new(&world.duplicate()).unwrap()))
        .collect();
    let mut all = vec![0; world.size() as usize];
    for comm in &comms {
        comm.allgather(&[world.rank()], &mut all).unwrap();
        assert!(all.iter().copied().eq(0..world.size()));
    }
    comms.rotate_left(world.rank() as usize % 3);
}

/// MPICH has 2,048.
fn dropped_transports_give_their_contexts_back() {
    for _ in 0..2100 {
        drop(MpiTransport::new(&SimpleCommunicator::self_comm()).unwrap());
    }
}

/// Rank 1 sends to a root that has dropped its transport and made other communicators since.
fn a_late_message_reaches_no_later_communicator(world: &SimpleCommunicator) {
    let comm = Nodes::MessagesOnly.join(world).with_checks(false);
    let (kept, mut later) = ((world.rank() == 1).then_some(comm), Vec::new());
    if world.rank() == 0 {
        later.extend((0..8).map(|_| SimpleCommunicator::self_comm().duplicate()));
    }
    world.barrier();
    if let Some(comm) = kept {
        let call = Call::gather(1, 0).algorithm("linear");
        comm.run(&call, &[1u8], &mut []).unwrap();
        world.process_at_rank(0).send(&0u8);
    } else if world.rank() == 0 {
        world.process_at_rank(1).receive::<u8>();
    }
    let has_message = |comm: &SimpleCommunicator| comm.any_process().immediate_probe().is_some();
    assert!(!later.iter().any(has_message));
}

fn plans_in_flight_together_do_not_mix(world: &SimpleCommunicator) {
    let comm = Nodes::Mirrored.join(world);
    let (len, ranks) = (20_000, comm.ranks());
    let plan = |value| (value, comm.plan::<u8>(&Call::allgather(len)).unwrap());
    let mut plans: Vec<_> = (1..=3).map(plan).collect();
    plans.rotate_left(comm.rank().index() % 3);
    let requests: Vec<_> = (plans.iter_mut())
        .map(|(value, plan)| (*value, plan.start(vec![*value; len], vec![0; len * ranks])))
        .collect();
    for (value, request) in requests {
        assert_eq!(request.unwrap().wait().unwrap().1, vec![value; len * ranks]);
    }
}

fn ranks_must_agree_on_shared_memory(world: &SimpleCommunicator) {
    let builder = MpiTransport::builder().shared_memory(world.rank() != 1);
    assert_eq!(
        builder.build(world).unwrap_err().to_string(),
        "ranks 0 and 1 disagree on the transport's option `shared_memory`"
    );
}

fn an_intercommunicator_is_refused(world: &SimpleCommunicator) {
    let side = world.rank() % 2;
    let half = world.split_by_color(Color::with_value(side)).unwrap();
    // SAFETY: the communicators are live, and the new one is freed once.
    unsafe {
        let mut both = mpi::ffi::RSMPI_COMM_NULL;
        mpi::ffi::MPI_Intercomm_create(half.as_raw(), 0, world.as_raw(), 1 - side, 0, &mut both);
        let refused = MpiTransport::builder().build_raw(both).unwrap_err();
        assert_eq!(refused, MpiError::Intercommunicator);
        mpi::ffi::MPI_Comm_free(&mut both);
    }
}
