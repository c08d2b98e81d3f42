//! The processor time of ranks that wait for a late one, and the cost of a call on a shared core.
//! docs/bench.md has the results.

#[cfg(target_os = "linux")]
fn main() {
    linux::main();
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("this benchmark needs Linux");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::net::TcpListener;
    use std::thread;
    use std::time::{Duration, Instant};

    use gatherkit::bench::pin_rank;
    use gatherkit::exec::{Call, Communicator};
    use gatherkit::transport::tcp::{Meeting, Tcp};
    use gatherkit::transport::{RawTransport, threads};

    const LATE: Duration = Duration::from_secs(2);
    const CALLS: u32 = 10_000;

    /// The calling thread's.
    fn cpu_time() -> Duration {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: it writes only `time`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    fn each<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
        thread::scope(|scope| {
            let threads = Vec::from_iter(items.into_iter().map(|it| scope.spawn(|| work(it))));
            threads.into_iter().map(|it| it.join().unwrap()).collect()
        })
    }

    fn over_tcp(ranks: usize, nodes: usize, shared_memory: bool) -> Vec<Tcp> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut meetings = vec![Meeting::hosted_on(listener, ranks)];
        meetings.extend((1..ranks).map(|rank| Meeting::new(address, rank, ranks)));
        each(meetings, |meeting| {
            let part = (meeting.rank() % nodes) as u32;
            meeting
                .part(part)
                .shared_memory(shared_memory)
                .join()
                .unwrap()
        })
    }

    /// The first `late` ranks come late to an allgather.
    fn wait<T: RawTransport + Send>(
        name: &str,
        ends: Vec<T>,
        late: usize,
        algorithm: &str,
        on_one_core: bool,
    ) {
        let shares = each(ends, |end| {
            assert!(!on_one_core || pin_rank(0, 1));
            let comm = Communicator::new(end);
            let mut plan = comm.plan(&Call::allgather(1).algorithm(algorithm)).unwrap();
            let mut all = vec![0u64; comm.ranks()];
            plan.run(&[0], &mut all).unwrap();
            comm.barrier().unwrap();
            let is_late = comm.rank().index() < late;
            if is_late {
                thread::sleep(LATE);
            }
            let (start, before) = (Instant::now(), cpu_time());
            plan.run(&[0], &mut all).unwrap();
            let share = (cpu_time() - before).div_duration_f64(start.elapsed());
            comm.barrier().unwrap();
            (!is_late).then_some(100.0 * share)
        });
        let shares = Vec::from_iter(shares.into_iter().flatten());
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        let most = shares.into_iter().fold(0.0, f64::max);
        println!("| {name} | {mean:.2}% | {most:.2}% |");
    }

    pub(super) fn main() {
        println!("| Ranks | Mean share of a core | Greatest |\n|---|---|---|");
        wait("2 threads", threads(2).unwrap(), 1, "auto", false);
        wait(
            "2 threads held to one core",
            threads(2).unwrap(),
            1,
            "auto",
            true,
        );
        wait("256 threads", threads(256).unwrap(), 1, "auto", false);
        wait("2 on TCP", over_tcp(2, 1, false), 1, "auto", false);
        wait("32 on TCP", over_tcp(32, 1, false), 1, "auto", false);
        // Each node has a late rank, and everyone receives from it directly.
        wait(
            "12 on TCP and shared memory at once",
            over_tcp(12, 2, true),
            2,
            "direct:window=0",
            false,
        );

        let times = each(threads(2).unwrap(), |end| {
            assert!(pin_rank(0, 1));
            let (comm, mut all) = (Communicator::new(end), [0u64; 2]);
            comm.barrier().unwrap();
            let start = Instant::now();
            (0..CALLS).for_each(|_| comm.allgather(&[0], &mut all).unwrap());
            start.elapsed() / CALLS
        });
        println!("\n2 threads held to one core take {:.1?} a call", times[0]);
    }
}
