//! Sub-groups, broadcast, and blocks of unknown lengths.

use gatherkit::exec::{Call, Communicator, Error};
use gatherkit::transport::RawTransport;

use super::support::{Case, block, every_algorithm, on_threads, over, pipes, with_nodes};

/// Six ranks, on threads, on streams, and on three nodes.
macro_rules! on_each_transport {
    ($work:ident) => {
        on_threads(6, $work);
        over(pipes(6, 4000), $work);
        with_nodes(&[0, 1, 0, 2, 0, 1], None, |ends| over(ends, $work));
    };
}

#[test]
fn every_algorithm_runs_in_sub_groups() {
    fn work<T: RawTransport>(comm: Communicator<T>) {
        let me = comm.rank().get();
        // These put the ranks' blocks of tags out of step.
        let first = comm.split(u32::from(me < 2), 0).unwrap();
        let _extra = (me < 2).then(|| first.split(0, 0).unwrap());
        let part = comm.split(me % 2, 9 - me).unwrap();
        let mut members = [0; 3];
        part.allgather(&[me], &mut members).unwrap();
        assert_eq!(members, [4, 2, 0].map(|rank| rank + me % 2));
        assert_eq!(
            part.layout().node_of(part.rank()),
            comm.layout().node_of(comm.rank())
        );
        for (salt, (collective, name)) in every_algorithm().into_iter().enumerate() {
            let case = Case::new(collective, &name, vec![[9, 100, 20_000][salt % 3]; 3]);
            assert_eq!(case.check(&part, salt), case.check(&part, salt + 1));
        }
        let (pair, mut both) = (part.split(u32::from(me < 2), 0).unwrap(), [9; 2]);
        drop((comm, part));
        pair.allgather(&[me], &mut both).unwrap();
        assert_eq!(
            both,
            if me < 2 {
                [me, 9]
            } else {
                [4 + me % 2, 2 + me % 2]
            }
        );
    }
    on_each_transport!(work);
}

#[test]
fn threads_use_groups_of_the_same_ranks_at_once() {
    on_threads(3, |comm| {
        let mut groups = [0, 1, 2].map(|salt| (salt, comm.split(0, 0).unwrap()));
        groups.rotate_left(comm.rank().index());
        std::thread::scope(|scope| {
            for (salt, group) in &groups {
                let case = Case::new(gatherkit::Collective::Allgather, "ring", vec![50; 3]);
                scope.spawn(move || (0..20).for_each(|_| assert!(case.check(group, *salt))));
            }
        });
    });
}

#[test]
fn ranks_of_a_sub_group_that_disagree_are_named_as_it_numbers_them() {
    on_threads(4, |comm| {
        let pair = comm.split(comm.rank().get() / 2, 0).unwrap();
        let error = pair
            .plan::<u8>(&Call::allgather(pair.rank().index()))
            .unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("rank 0 has 0 bytes, but rank 1 has 1 bytes"),
            "{error}"
        );
        let error = match comm.rank().index() {
            0 => comm.split(0, 0).unwrap_err(),
            _ => comm.allgather(&[[0u32; 3]], &mut [[0; 3]; 4]).unwrap_err(),
        };
        assert!(error.to_string().contains("rank 0 has a split"), "{error}");
        comm.with_checks(false)
            .split(0, 0)
            .unwrap()
            .barrier()
            .unwrap();
    });
}

#[test]
fn sub_groups_end_at_their_limit() {
    on_threads(1, |comm| {
        let made = std::iter::repeat_with(|| comm.split(0, 0)).take_while(Result::is_ok);
        assert_eq!(made.count(), 16_383);
        assert!(matches!(comm.split(0, 0), Err(Error::TooManyGroups)));
    });
}

#[test]
fn a_broadcast_reaches_everyone_from_any_root() {
    fn work<T: RawTransport>(comm: Communicator<T>) {
        for (root, len) in (0..6).zip([0, 1, 30, 5000, 70_000, 8]).cycle().take(12) {
            let mut buffer = block(comm.rank().index(), len, 0);
            comm.broadcast(&mut buffer, root).unwrap();
            assert!(buffer == block(root as usize, len, 0));
        }
        assert!(matches!(
            comm.broadcast(&mut [0u8], 6),
            Err(Error::Problem(_))
        ));
        let error = comm.broadcast(&mut [0u8], comm.rank()).unwrap_err();
        assert!(matches!(error, Error::Disagreement { .. }), "{error}");
    }
    on_each_transport!(work);
}

#[test]
fn blocks_of_unknown_lengths_come_back_apart() {
    fn work<T: RawTransport>(comm: Communicator<T>) {
        let blocks = Vec::from_iter((0..6).map(|rank| block(rank, [3, 0, 20_000][rank % 3], 0)));
        let own = &blocks[comm.rank().index()];
        assert!(comm.allgather_any(own).unwrap() == blocks);
        let at_root = if comm.rank().index() == 4 {
            &blocks[..]
        } else {
            &[]
        };
        assert!(comm.gather_any(own, 4).unwrap() == at_root);
    }
    on_each_transport!(work);
}

#[test]
fn unknown_lengths_do_not_pair_with_an_allgather_of_eight_bytes() {
    Communicator::on_threads(2, |comm| {
        let mut all = [0u64; 2];
        for _ in 0..3 {
            let outcome = match comm.rank().get() {
                0 => comm.allgather_any(b"hello").map(drop),
                _ => comm.allgather(&[7], &mut all),
            };
            assert!(matches!(outcome, Err(Error::Disagreement { .. })));
            comm.allgather(&[7], &mut all)?;
        }
        Ok::<(), Error>(())
    })
    .unwrap();
}
