//! What a schedule costs over plain MPI messages, beside the same messages written by hand.
//!
//! A sample is the slower rank's time for one call after a barrier.

use std::ffi::c_int;
use std::time::Instant;

use gatherkit::exec::{Call, Communicator};
use gatherkit_mpi::MpiTransport;
use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::{Communicator as _, SimpleCommunicator};
use mpi::traits::CommunicatorCollectives;

const PAGE: usize = 4096;

pub(crate) fn run(world: &SimpleCommunicator) {
    let transport = MpiTransport::builder().shared_memory(false).build(world);
    let comm = Communicator::new(transport.unwrap());
    let (own, rank) = (world.duplicate(), world.rank() as usize);
    for (name, is_gather) in [("gather", true), ("allgather", false)] {
        for len in [8, 1 << 10, 1 << 16, 1 << 20] {
            let mut memory = vec![1u8; 3 * len + 2 * PAGE];
            let skip = memory.as_ptr().align_offset(PAGE);
            let (input, output) = memory[skip..].split_at_mut(len.next_multiple_of(PAGE));
            let call = match is_gather {
                true => Call::gather(len, 0).algorithm("linear"),
                false => Call::allgather(len).algorithm("ring"),
            };
            let mut plan = comm.plan(&call).unwrap();
            let samples = (60_000_000 / len).clamp(300, 10_000);
            let [planned, by_hand] = medians(world, samples, |variant| match variant {
                0 => plan.run(&input[..len], output).unwrap(),
                _ => by_hand(&own, rank, is_gather, &input[..len], output),
            });
            if rank == 0 {
                let ratio = planned / by_hand;
                println!(
                    "{name:<9} {len:>7} bytes: {planned:7.3} us, by hand {by_hand:7.3} us, ratio {ratio:.3}"
                );
            }
        }
    }
}

fn by_hand(
    comm: &SimpleCommunicator,
    rank: usize,
    is_gather: bool,
    input: &[u8],
    output: &mut [u8],
) {
    let (len, peer, receives) = (input.len(), 1 - rank, !is_gather || rank == 0);
    let (output, count, other) = (output[..2 * len].as_mut_ptr(), len as c_int, peer as c_int);
    // SAFETY: the blocks lie within the buffers, which are borrowed until the wait is over.
    unsafe {
        let (byte, comm) = (ffi::RSMPI_UINT8_T, comm.as_raw());
        let (mut requests, mut live) = ([ffi::RSMPI_REQUEST_NULL; 2], 0);
        if !is_gather || rank == 1 {
            ffi::MPI_Isend(
                input.as_ptr().cast(),
                count,
                byte,
                other,
                0,
                comm,
                &mut requests[0],
            );
            live += 1;
        }
        if receives {
            let block = output.add(peer * len).cast();
            ffi::MPI_Irecv(block, count, byte, other, 0, comm, &mut requests[live]);
            live += 1;
            output
                .add(rank * len)
                .copy_from_nonoverlapping(input.as_ptr(), len);
        }
        ffi::MPI_Waitall(
            live as c_int,
            requests.as_mut_ptr(),
            ffi::RSMPI_STATUSES_IGNORE,
        );
    }
}

/// The median time in microseconds of each of two variants, which take turns at going first.
pub(crate) fn medians(
    world: &SimpleCommunicator,
    samples: usize,
    mut run: impl FnMut(usize),
) -> [f64; 2] {
    let mut times = [vec![0.0; samples], vec![0.0; samples]];
    for turn in 0..2 * samples {
        let variant = turn.div_ceil(2) % 2;
        world.barrier();
        let start = Instant::now();
        run(variant);
        times[variant][turn / 2] = start.elapsed().as_secs_f64() * 1e6;
    }
    times.map(|own| {
        let mut slowest = own.clone();
        world.all_reduce_into(&own[..], &mut slowest[..], SystemOperation::max());
        slowest.sort_by(f64::total_cmp);
        slowest[samples / 2]
    })
}
