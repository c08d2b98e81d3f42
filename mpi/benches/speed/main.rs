//! The parts of `mpi/scripts/speed` that are written in Rust, on two pinned ranks.

mod overhead;

use gatherkit::bench::Bench;
use gatherkit::exec::{Call, Communicator};
use gatherkit::{Collective, Problem, Spec};
use gatherkit_mpi::{MpiTransport, NativeCollectives};
use mpi::topology::{Communicator as _, SimpleCommunicator};

fn main() {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    match (world.size(), std::env::args().nth(1).as_deref()) {
        (2, Some("auto")) => auto(&world, false),
        (2, Some("barrier")) => auto(&world, true),
        (2, Some("checks")) => checks(&world),
        (2, Some("overhead")) => overhead::run(&world),
        _ => eprintln!("run mpi/scripts/speed, which starts this on two ranks"),
    }
}

/// One-line allgathers beside a plan, back to back.
fn checks(world: &SimpleCommunicator) {
    const CALLS: usize = 200;
    let comm = Communicator::new(MpiTransport::new(world).unwrap());
    for len in [8, 256, 1 << 10, 4 << 10, 64 << 10] {
        let (input, mut output) = (vec![1u8; len], vec![0; 2 * len]);
        let mut plan = comm.plan(&Call::allgather(len)).unwrap();
        let times = overhead::medians(world, 41, |variant| match variant {
            0 => (0..CALLS).for_each(|_| comm.allgather(&input, &mut output).unwrap()),
            _ => (0..CALLS).for_each(|_| plan.run(&input, &mut output).unwrap()),
        });
        let [checked, planned] = times.map(|time| time / CALLS as f64);
        if world.rank() == 0 {
            let ratio = checked / planned;
            println!(
                "allgather {len:>7} bytes: {checked:7.3} us, plan {planned:7.3} us, ratio {ratio:.3}"
            );
        }
    }
}

/// What `gatherkit bench --backend mpi` measures.
fn auto(world: &SimpleCommunicator, barrier_start: bool) {
    let comm = Communicator::new(MpiTransport::new(world).unwrap());
    let mut library = NativeCollectives::new(world).unwrap();
    let mut native = |problem: &Problem, input: &[u8], output: &mut [u8]| {
        (library.run(problem, input, output)).map_err(std::io::Error::other)
    };
    let both = |&collective| ["auto", Bench::NATIVE].map(|name| (collective, Spec::new(name)));
    let sizes = [3, 6, 8, 10, 12, 14, 16, 18, 20].map(|power| 1 << power);
    let bench = Bench::new(Collective::ALL.iter().flat_map(both)).sizes(sizes);
    let report = bench
        .barrier_start(barrier_start)
        .run(&comm, Some(&mut native))
        .unwrap();
    for row in report
        .rows
        .iter()
        .filter(|row| world.rank() == 0 && row.algorithm.name() == "auto")
    {
        let measured = row.outcome.as_ref().unwrap();
        let (time, ratio) = (measured.times.median_us, measured.speedup.unwrap());
        println!(
            "{:<9} {:>7} bytes: {time:7.3} us, ratio {ratio:.3}",
            row.collective, row.bytes
        );
    }
}
