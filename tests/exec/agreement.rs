//! Ranks that disagree all get an error that names the difference.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gatherkit::exec::{Call, Communicator, Error};
use gatherkit::transport::{Streams, Transport};
use gatherkit::{Collective, Layout, Rank, Registry, TuningRule, TuningTable};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::support::{Case, Pipes, each, on_threads};

/// Each rank in turn is the odd one out, with a plan and with a call that the others have cached.
fn differ(usual: Call, odd: Call, words: &[&str]) {
    on_threads(3, |comm| {
        let (input, mut output) = ([0u8; 4], [0; 64]);
        comm.run(&usual, &input, &mut output).unwrap();
        for outsider in 0..3 {
            let call = if comm.rank().index() == outsider {
                odd
            } else {
                usual
            };
            for result in [
                comm.plan::<u8>(&call).map(drop),
                comm.run(&call, &input, &mut output),
            ] {
                let error = result.unwrap_err();
                let message = error.to_string();
                assert!(matches!(error, Error::Disagreement { .. }), "{message}");
                assert!(
                    message.contains(&format!("rank {outsider} has")),
                    "{message}"
                );
                assert!(words.iter().all(|word| message.contains(word)), "{message}");
            }
        }
        assert!(Case::new(Collective::Allgather, "auto", vec![3; 3]).check(&comm, 0));
    });
}

#[test]
fn on_any_argument() {
    let usual = Call::allgather(4);
    differ(
        usual.algorithm("ring"),
        usual.algorithm("bruck"),
        &["algorithm", "ring", "bruck"],
    );
    differ(
        usual.algorithm("bruck"),
        usual.algorithm("bruck:radix=3"),
        &["radix=2", "radix=3"],
    );
    differ(
        usual,
        usual.algorithm("nonsense"),
        &["algorithm", "nonsense"],
    );
    differ(usual, Call::allgather(5), &["count", "4 bytes", "5 bytes"]);
    differ(
        usual,
        Call::allgatherv(&[4, 9, 4]),
        &["the count of rank 1", "9 bytes"],
    );
    differ(
        usual,
        usual.displacements(&[0, 4, 20]),
        &["the displacement of rank 2", "20 bytes"],
    );
    differ(usual, usual.in_place(true), &["in place"]);
    differ(usual, Call::gather(4, 0), &["collective", "allgather"]);
    differ(
        Call::gather(4, 0),
        Call::gather(4, 2),
        &["root 0", "root 2"],
    );
    differ(
        Call::gather(4, 0),
        Call::gather(4, 7),
        &["root 0", "root 7"],
    );
}

#[test]
fn on_tuning_even_where_it_selects_alike() {
    on_threads(2, |comm| {
        let from_bytes = 4096 << comm.rank().get();
        let rule = |from, name: &str| {
            TuningRule::new(Collective::Allgather, 1, 2, from, name.parse().unwrap())
        };
        let table = TuningTable::new("test", [rule(0, "bruck"), rule(from_bytes, "ring")]);
        let comm = comm.with_registry(Registry::builtin().with_tuning(&table).unwrap());
        let message = comm.allgather(&[0u8], &mut [0; 2]).unwrap_err().to_string();
        assert!(
            message.contains("disagree on the tuning table"),
            "{message}"
        );
    });
}

/// Calls that are repeated, left and taken up again, with one rank now and then out of step.
#[test]
fn a_check_that_travels_with_the_data_lets_no_difference_through() {
    for ranks in [2, 3, 5] {
        on_threads(ranks, |comm| {
            let (mut random, mut output) = (ChaCha8Rng::seed_from_u64(1), vec![7u8; 20_000]);
            let mut cases = Vec::from_iter((0..40).map(|index| {
                let most = [8, 200, 2000, 3000][index % 4];
                let counts = (0..ranks).map(|_| random.random_range(0..=most)).collect();
                let mut case = Case::new(Collective::ALL[index / 4 % 2], "auto", counts);
                case.lay_out((0..ranks).rev(), index % 3);
                (case.root, case.in_place) = ((index % ranks) as u32, index % 5 == 0);
                case
            }));
            for salt in 0..250 {
                let (near, far) = (random.random_range(0..3), random.random_range(0..40));
                cases.swap(0, if salt % 3 == 0 { far } else { near });
                for turn in 0..random.random_range(1..5) {
                    assert!(cases[0].check(&comm, salt + turn));
                }
                let is_odd = comm.rank().index() == salt % ranks;
                let case = &cases[usize::from(is_odd)];
                let input = vec![0; case.counts[comm.rank().index()]];
                match random.random_range(0..6) {
                    0 => comm.barrier().unwrap(),
                    1 => assert!(comm.run(&case.call(), &input, &mut output).is_err()),
                    2 if is_odd => assert!(comm.barrier().is_err()),
                    2 => assert!(comm.run(&case.call(), &input, &mut output).is_err()),
                    _ => {}
                }
            }
            assert!(output.iter().all(|&byte| byte == 7));
        });
    }
}

/// Counts the writes of a stream, each of which is one small message.
struct Counted<'a>(Pipes, &'a AtomicUsize);

impl Transport for Counted<'_> {
    fn rank(&self) -> Rank {
        self.0.rank()
    }

    fn layout(&self) -> Layout {
        self.0.layout()
    }

    fn write(&mut self, to: Rank, bytes: &[u8]) -> io::Result<usize> {
        self.1.fetch_add(1, Relaxed);
        self.0.write(to, bytes)
    }

    fn read(&mut self, from: Rank, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(from, buffer)
    }
}

#[test]
fn a_small_allgather_that_is_repeated_has_no_more_messages_than_its_plan() {
    each(
        Pipes::connect(&Layout::block(8, 1).unwrap(), 1 << 16),
        |pipes| {
            let (writes, mut all) = (AtomicUsize::new(0), [0u64; 8]);
            let comm = Communicator::new(Streams::new(Counted(pipes, &writes)));
            let mut plan = comm.plan(&Call::allgather(1)).unwrap();
            comm.allgather(&[1], &mut all).unwrap();
            writes.store(0, Relaxed);
            plan.run(&[1], &mut all).unwrap();
            let planned = writes.swap(0, Relaxed);
            comm.allgather(&[1], &mut all).unwrap();
            assert!(planned > 0 && writes.load(Relaxed) == planned);
        },
    );
}

#[test]
fn on_the_kind_of_operation() {
    on_threads(2, |comm| {
        let result = match comm.rank().index() {
            0 => comm.barrier(),
            _ => comm.allgather(&[0u8], &mut [0; 2]),
        };
        assert!(
            result
                .unwrap_err()
                .to_string()
                .contains("rank 0 has a barrier")
        );
    });
}

#[test]
fn one_ranks_short_buffer_stops_all() {
    let errors = on_threads(5, |comm| {
        let len = if comm.rank().index() == 3 { 4 } else { 5 };
        comm.allgather(&[0u8], &mut vec![0; len]).unwrap_err()
    });
    for (rank, error) in errors.iter().enumerate() {
        assert!(
            error
                .to_string()
                .contains("the output of rank 3 has 4 elements"),
            "{error}"
        );
        assert_eq!(matches!(error, Error::Refused { .. }), rank != 3);
    }
}

#[test]
fn two_spellings_of_one_call_agree() {
    on_threads(2, |comm| {
        let call = match comm.rank().index() {
            0 => Call::allgather(2).algorithm("bruck"),
            _ => Call::allgatherv(&[2, 2])
                .displacements(&[0, 2])
                .algorithm("Bruck:radix=2"),
        };
        comm.run(&call, &[0u8; 2], &mut [0; 4]).unwrap();
    });
}

#[test]
fn unchecked_counts_that_differ_write_nothing_out_of_bounds() {
    for count in [8, 2000, 100_000] {
        on_threads(2, |comm| {
            let (comm, mut output) = (comm.with_checks(false), vec![7u8; 4 * count]);
            let own = count * (1 + comm.rank().index());
            let error = comm
                .allgather(&vec![0; own], &mut output[..2 * own])
                .unwrap_err();
            assert!(matches!(error, Error::Transport { .. }), "{error}");
            assert!(output[2 * own..].iter().all(|&byte| byte == 7));
        });
    }
}
