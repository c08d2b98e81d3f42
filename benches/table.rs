//! A ring as a table of transfers, from the builder to its simulated time.
//!
//! `cargo bench --bench table -- RANKS`, by default 1,024. Each part is run once.

use std::error::Error;
use std::time::Instant;

use gatherkit::schedule::TransferTable;
use gatherkit::{Collective, Layout, Problem};
use gatherkit_sim::Machine;

/// Prints the time of `work`, and on Linux the most memory that the process has held so far.
fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    let seconds = start.elapsed().as_secs_f64();
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    println!("{what:<12}{seconds:6.2} s {}", peak.unwrap_or_default());
    result
}

fn ring(ranks: u32) -> Result<TransferTable, Box<dyn Error>> {
    let mut ring = TransferTable::builder("table", Collective::Allgather, ranks as usize, 1);
    for step in 0..ranks - 1 {
        for rank in 0..ranks {
            let block = (rank + ranks - step) % ranks;
            ring.send(step.into(), rank, (rank + 1) % ranks, block..block + 1);
        }
    }
    Ok(ring.build()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let given = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let ranks: u32 = given.and_then(|word| word.parse().ok()).unwrap_or(1024);
    let layout = Layout::block(ranks.div_ceil(4) as usize, 4)?;
    let problem = Problem::builder(Collective::Allgather, layout);
    let (problem, machine) = (problem.bytes(8).build()?, Machine::load("qsnet2")?);

    let table = timed("build", || ring(problem.ranks() as u32))?;
    let schedule = table.schedule(&problem)?;
    let proof = timed("prove", || gatherkit::verify(&schedule))?;
    let outcome = timed("simulate", || machine.simulate(&schedule))?;
    let text = timed("write JSON", || table.to_json());
    drop((table, schedule));
    timed("read JSON", || TransferTable::from_json("table", &text))?;
    let (messages, latency) = (proof.messages(), outcome.latency().as_us());
    println!("{messages} messages, {latency} µs, {} bytes", text.len());
    Ok(())
}
