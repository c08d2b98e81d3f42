//! `gatherkit bench --backend tcp`. Unless it is told where to meet, this process is rank 0, and
//! starts itself again for the others.

use std::hash::{BuildHasher, RandomState};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::{env, io};

use anyhow::Result;
use gatherkit::Registry;
use gatherkit::bench::{Report, pin_rank};
use gatherkit::exec::Communicator;
use gatherkit::transport::tcp::Meeting;

use super::{Args, classify};
use crate::exit;

/// Rank 0 has a socket for each while they meet, and few systems allow more than 1,024 files.
const MAX_PROCESSES: usize = 256;

/// The other ranks. If this one fails, they are not left behind.
struct Others(Vec<Child>);

impl Drop for Others {
    fn drop(&mut self) {
        for child in &mut self.0 {
            let _ = (child.kill(), child.wait());
        }
    }
}

fn start(ranks: usize, others: &mut Others) -> io::Result<Meeting> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let token = format!(
        "{:x?}",
        [0, 1].map(|half| RandomState::new().hash_one(half))
    );
    let mut command = crate::embed::again()?;
    command.env("GATHERKIT_ADDRESS", listener.local_addr()?.to_string());
    command
        .env("GATHERKIT_TOKEN", &token)
        .env("GATHERKIT_RANKS", ranks.to_string());
    // Rank 0 hears of whatever goes wrong, and says it once.
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    for rank in 1..ranks {
        others
            .0
            .push(command.env("GATHERKIT_RANK", rank.to_string()).spawn()?);
    }
    Ok(Meeting::hosted_on(listener, ranks).token(token))
}

/// Only rank 0 gets the report.
pub(super) fn on_tcp(args: &Args, registry: &Registry) -> Result<Option<Report>> {
    let mut others = Others(Vec::new());
    let meeting = if env::var_os("GATHERKIT_ADDRESS").is_some() {
        Meeting::from_env()?
    } else {
        let ranks = args.local_ranks("processes", MAX_PROCESSES)?;
        // Bad arguments are refused before anything is started.
        let _ = args.bench(registry, ranks)?;
        start(ranks, &mut others)
            .map_err(|error| exit::failed(format!("cannot start the ranks: {error}")))?
    };
    let rank = meeting.rank();
    let part = args.ranks_per_node.map_or(0, |size| rank as u32 / size);
    let end = meeting
        .part(part)
        .shared_memory(!args.no_shared_memory)
        .join();
    let comm = Communicator::new(end.map_err(exit::failed)?).with_registry(registry.clone());
    let comm = args
        .timeout
        .into_iter()
        .fold(comm, Communicator::with_timeout);
    if !args.no_pin {
        pin_rank(rank, comm.ranks());
    }
    let report = args
        .bench(registry, comm.ranks())?
        .run(&comm, None)
        .map_err(classify)?;
    Ok((rank == 0).then_some(report))
}
