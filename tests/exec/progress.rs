//! Who moves a run, and what a timeout counts.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake};
use std::thread::{self, sleep};
use std::time::Duration;

use gatherkit::exec::{Call, Communicator, Error, Plan, Request};
use gatherkit::transport::{self, RawTransport};

use super::support::{PATIENCE, block, each, gathered, on_threads, over, pipes, with_nodes};

const LEN: usize = 64 << 10;

fn ring<T: RawTransport>(comm: &Communicator<T>, len: usize) -> Plan<u8, T> {
    comm.plan(&Call::allgather(len).algorithm("ring")).unwrap()
}

fn start<T: RawTransport>(comm: &Communicator<T>, len: usize, salt: usize) -> Request<u8, T> {
    let (input, output) = (
        block(comm.rank().index(), len, salt),
        vec![0; comm.ranks() * len],
    );
    ring(comm, len).start(input, output).unwrap()
}

/// Rank 0 starts on one communicator and then does `elsewhere` on another, which the other ranks
/// join only once they have finished. It starts first, so that nothing is there for it yet.
fn across<T: RawTransport + Send + 'static>(
    ends: impl Fn() -> Vec<T>,
    prepare: fn(Communicator<T>) -> Communicator<T>,
    elsewhere: fn(&Communicator<T>, &AtomicBool),
) {
    let (started, finished) = (std::sync::Barrier::new(2), AtomicBool::new(false));
    each(ends().into_iter().zip(ends()).collect(), |(a, b)| {
        let [a, b] = [a, b].map(|end| prepare(Communicator::new(end).with_timeout(PATIENCE)));
        let (rank, mut plan) = (a.rank().index(), ring(&a, LEN));
        let mut start = || plan.start(block(rank, LEN, 0), vec![0; 2 * LEN]).unwrap();
        let early = (rank == 0).then(&mut start);
        started.wait();
        if rank == 0 {
            elsewhere(&b, &finished);
        }
        assert!(early.unwrap_or_else(start).wait().unwrap().1 == gathered(2, LEN, 0));
        if rank == 1 {
            finished.store(true, SeqCst);
            elsewhere(&b, &finished);
        }
    });
}

#[test]
fn a_wait_on_one_communicator_moves_the_others() {
    fn ways<T: RawTransport + Send>() -> [fn(&Communicator<T>, &AtomicBool); 3] {
        [
            |comm, _| comm.barrier().unwrap(),
            |comm, _| thread::scope(|scope| drop(scope.spawn(|| comm.barrier().unwrap()))),
            |comm, _| {
                let mut plan = comm.plan_local(&Call::allgather(1)).unwrap();
                let mut request = plan.start(vec![0u8], vec![0; 2]).unwrap();
                while !request.test().unwrap() {
                    sleep(Duration::from_micros(20));
                }
            },
        ]
    }
    for way in ways() {
        across(|| transport::threads(2).unwrap(), |comm| comm, way);
    }
    for way in ways() {
        across(|| pipes(2, 8000), Communicator::with_shared_progress, way);
    }
}

#[test]
fn background_progress_moves_a_run_that_nobody_waits_for() {
    let compute = |_: &Communicator<_>, finished: &AtomicBool| {
        while !finished.load(SeqCst) {
            sleep(Duration::from_millis(1));
        }
    };
    let in_background = |comm: Communicator<_>| comm.with_background_progress().unwrap();
    across(|| pipes(2, 8000), in_background, compute);
}

#[test]
fn threads_run_different_plans_in_any_order() {
    fn opposite<T: RawTransport + Send>(comm: Communicator<T>) {
        let (rank, mut plans) = (
            comm.rank().index(),
            [8, LEN, 8].map(|len| (len, ring(&comm, len))),
        );
        let mut plans = Vec::from_iter(plans.iter_mut().enumerate());
        plans.rotate_left(rank);
        thread::scope(|scope| {
            for (salt, (len, plan)) in plans {
                scope.spawn(move || {
                    let (input, mut output) = (block(rank, *len, salt), vec![0; 2 * *len]);
                    for _ in 0..20 {
                        plan.run(&input, &mut output).unwrap();
                        assert!(output == gathered(2, *len, salt));
                        output.fill(0);
                    }
                });
                sleep(Duration::from_millis(5));
            }
            // These take turns, and are alike, so their order does not matter.
            for _ in 0..2 {
                scope.spawn(|| (0..20).for_each(|_| comm.allgather(&[1], &mut [0; 2]).unwrap()));
            }
        });
    }
    on_threads(2, opposite);
    over(pipes(2, 8000), opposite);
}

/// The other thread's wait ends only after the tests have.
#[test]
fn a_test_does_not_block_behind_a_wait() {
    fn beside<T: RawTransport + Send>(comm: Communicator<T>) {
        let (mut slow, mut quick) = (ring(&comm, 1), ring(&comm, LEN));
        let mut slow = move || slow.run(&[0], &mut [0; 2]).unwrap();
        thread::scope(|scope| {
            if comm.rank().index() == 0 {
                scope.spawn(&mut slow);
                sleep(Duration::from_millis(10));
            }
            let mut request = quick.start(vec![0; LEN], vec![0; 2 * LEN]).unwrap();
            while !request.test().unwrap() {
                sleep(Duration::from_micros(20));
            }
            comm.barrier().unwrap();
        });
        if comm.rank().index() == 1 {
            slow();
        }
    }
    on_threads(2, beside);
    over(pipes(2, 8000), beside);
}

#[test]
fn a_timeout_does_not_count_the_callers_own_work() {
    let timeout = Duration::from_millis(30);
    let ends = transport::threads(2).unwrap().into_iter();
    let comms = Vec::from_iter(ends.map(|end| Communicator::new(end).with_checks(false)));
    let comms = Vec::from_iter(comms.into_iter().map(|comm| comm.with_timeout(timeout)));
    let mut early = start(&comms[0], 8, 0);
    for _ in 0..3 {
        assert!(!early.test().unwrap());
        sleep(2 * timeout);
    }
    let late = start(&comms[1], 8, 0);
    for request in [early, late] {
        assert_eq!(request.wait().unwrap().1, gathered(2, 8, 0));
    }
}

/// Each look at the run finds that one more piece of its one message has gone.
#[test]
fn a_timeout_does_not_count_a_message_that_moves() {
    let timeout = Duration::from_millis(1);
    let comms = pipes(2, 1000)
        .into_iter()
        .map(|end| Communicator::new(end).with_checks(false));
    let comms = Vec::from_iter(comms.map(|comm| comm.with_timeout(timeout)));
    let mut requests = Vec::from_iter(comms.iter().map(|comm| start(comm, LEN, 0)));
    while !requests.is_empty() {
        requests.retain_mut(|request| !request.test().unwrap());
        sleep(timeout);
    }
}

/// Each look finds that the awaited message has moved, or the one that it is queued behind.
#[test]
fn a_timeout_does_not_count_a_message_that_moves_while_other_runs_start() {
    fn beside<T: RawTransport>(ends: Vec<T>, len: usize) {
        let timeout = Duration::from_micros(200);
        let comms = (ends.into_iter()).map(|end| Communicator::new(end).with_checks(false));
        let comms = Vec::from_iter(comms.map(|comm| comm.with_timeout(timeout)));
        let round = |len, salt| comms.iter().map(move |comm| start(comm, len, salt));
        let (mut awaited, mut later) = (Vec::from_iter(round(len, 0)), Vec::new());
        awaited.extend(round(len, 1));
        for turn in 0.. {
            awaited.retain_mut(|request| !request.test().unwrap());
            if awaited.is_empty() {
                assert!(turn > 16, "it did not outlast a timeout");
                return;
            }
            later.extend(round(8, 2));
            sleep(timeout);
        }
    }
    beside(pipes(2, 1000), LEN);
    with_nodes(&[0, 0], None, |ends| beside(ends, 6 << 20));
}

#[test]
fn a_local_plan_does_not_wait_behind_a_collective_call() {
    let built = std::sync::Barrier::new(2);
    on_threads(2, |comm| {
        thread::scope(|scope| {
            if comm.rank().index() == 0 {
                scope.spawn(|| comm.barrier().unwrap());
                sleep(Duration::from_millis(10));
                comm.plan_local::<u8>(&Call::allgather(1)).unwrap();
            }
            built.wait();
        });
        if comm.rank().index() == 1 {
            comm.barrier().unwrap();
        }
    });
}

#[test]
fn a_timeout_ends_a_wait_while_other_runs_go_on() {
    let ends = transport::threads(2).unwrap().into_iter();
    let comms = ends.map(|end| Communicator::new(end).with_checks(false));
    let [ours, theirs] = Vec::from_iter(comms).try_into().unwrap();
    let ours = ours.with_timeout(Duration::from_millis(20));
    let (mut stuck, _never) = (start(&ours, 8, 0), ring(&theirs, 8));
    let error = loop {
        let mut others = [start(&ours, 8, 1), start(&theirs, 8, 1)];
        if let Err(error) = stuck.test() {
            break error;
        }
        while !others.iter_mut().all(|other| other.test().unwrap()) {}
    };
    assert!(matches!(error, Error::Timeout { .. }), "{error}");
}

#[test]
fn thousands_of_runs_are_in_flight_at_once() {
    fn thousands<T: RawTransport>(comm: Communicator<T>) {
        let (comm, len) = (comm.with_checks(false), |salt: usize| {
            [8, 200, 1000, 17_000][salt % 4]
        });
        let mut plans = Vec::from_iter((0..2000).map(|salt| (salt, ring(&comm, len(salt)))));
        if comm.rank().index() == 1 {
            plans.reverse();
        }
        let requests = Vec::from_iter(plans.iter_mut().map(|(salt, plan)| {
            let input = vec![*salt as u8 ^ comm.rank().get() as u8; len(*salt)];
            (*salt, plan.start(input, vec![0; 2 * len(*salt)]).unwrap())
        }));
        for (salt, request) in requests {
            let blocks = [0, 1].map(|rank| vec![salt as u8 ^ rank; len(salt)]);
            assert!(request.wait().unwrap().1 == blocks.concat());
        }
    }
    on_threads(2, thousands);
    over(pipes(2, 1 << 16), thousands);
    with_nodes(&[0, 0], None, |ends| over(ends, thousands));
}

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A future that asked to be polled at once would be polled hundreds of thousands of times.
#[test]
fn a_future_sleeps_until_there_is_work() {
    on_threads(2, |comm| {
        let (rank, mut plan) = (comm.rank().index(), ring(&comm, LEN));
        sleep(Duration::from_millis(300) * rank as u32);
        let mut future = pin!(plan.start(block(rank, LEN, 0), vec![0; 2 * LEN]).unwrap());
        let (waker, mut polls) = (Arc::new(Unpark(thread::current())).into(), 0);
        let buffers = loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(buffers) => break buffers.unwrap(),
                Poll::Pending => thread::park(),
            }
            polls += 1;
        };
        assert!(
            buffers.1 == gathered(2, LEN, 0) && polls < 10_000,
            "{polls} polls"
        );
    });
}
