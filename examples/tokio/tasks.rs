//! Four ranks as tokio tasks on one worker thread. While they await a rank that is late, they leave
//! that thread to other tasks.

use std::error::Error;
use std::time::Duration;

use gatherkit::exec::{self, Call, Communicator};
use gatherkit::transport::{self, RawTransport};
use tokio::{runtime, task, time};

const RANKS: usize = 4;

async fn rank<T: RawTransport + Send + 'static>(end: T) -> Result<Vec<u32>, exec::Error> {
    let comm = Communicator::new(end);
    let me = comm.rank().get();

    // Planning waits for the other ranks, as `Meeting::join` does, so it must not hold up a worker.
    let planning = task::spawn_blocking(move || comm.plan(&Call::allgather(1)));
    let mut plan = planning.await.expect("planning does not panic")?;

    let (mut mine, mut all) = (vec![me], vec![0; RANKS]);
    for _ in 0..3 {
        if me == 0 {
            time::sleep(Duration::from_millis(100)).await;
        }
        (mine, all) = plan.start(mine, all)?.await?;
        mine[0] += all.iter().sum::<u32>();
    }
    Ok(all)
}

fn main() -> Result<(), Box<dyn Error>> {
    let runtime = runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()?;
    runtime.block_on(async {
        let ends = transport::threads(RANKS)?.into_iter();
        for task in Vec::from_iter(ends.map(rank).map(task::spawn)) {
            let all = task.await??;
            assert_eq!(all, [36, 37, 38, 39]);
            println!("a task has {all:?}");
        }
        Ok(())
    })
}
