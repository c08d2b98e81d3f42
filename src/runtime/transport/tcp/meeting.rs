//! Where and how a job's ranks find each other.

use std::collections::HashMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};
use std::time::{Duration, Instant};

use super::costs;
use super::error::{MeetingError, cannot, setting};
use super::memory::Offer;
use super::porter::{Hello, Porter, Token};
use super::rendezvous::{Entry, Line, Roll};
use super::sockets::Sockets;
use crate::transport::hybrid::Hybrid;
use crate::transport::shm::SharedMemory;
use crate::transport::streams::Streams;
use crate::{Costs, Layout, Node, Rank};

/// One process's end of a job that has [met](Meeting).
pub type Tcp = Hybrid<Streams<Sockets>>;

/// The variables that give a rank and the number of ranks: ours, and those of torchrun, Open MPI,
/// Hydra and `srun`. An inner launcher comes before one that may have started it.
const LAUNCHERS: [[&str; 2]; 5] = [
    ["GATHERKIT_RANK", "GATHERKIT_RANKS"],
    ["RANK", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

enum Place {
    Address(String),
    Listener(TcpListener),
}

/// How one rank joins its job. Rank 0 listens at an address, and the others come there.
///
/// Each rank then listens for its peers on a port that the system chooses, at the one IP address
/// from which it reached rank 0.
#[must_use]
pub struct Meeting {
    place: Place,
    rank: usize,
    ranks: usize,
    token: String,
    timeout: Duration,
    part: u32,
    shared_memory: bool,
    costs: Option<Costs>,
}

impl Meeting {
    /// The most ranks of a job.
    pub const MAX_RANKS: usize = 1 << 16;

    /// Rank `rank` of `ranks`, which meet at rank 0's `address`: a host and a port.
    pub fn new(address: impl ToString, rank: usize, ranks: usize) -> Self {
        Self::at(Place::Address(address.to_string()), rank, ranks)
    }

    /// Rank 0, which listens already. So the system can choose a free port.
    pub fn hosted_on(listener: TcpListener, ranks: usize) -> Self {
        Self::at(Place::Listener(listener), 0, ranks)
    }

    fn at(place: Place, rank: usize, ranks: usize) -> Self {
        let (token, timeout) = (String::new(), Duration::from_secs(60));
        Self {
            place,
            rank,
            ranks,
            token,
            timeout,
            part: 0,
            shared_memory: true,
            costs: None,
        }
    }

    /// The rank and the size that torchrun, `mpirun` or `srun` gave, or else `GATHERKIT_RANK` and
    /// `GATHERKIT_RANKS`, which come first. The token is `GATHERKIT_TOKEN`. The address is
    /// `GATHERKIT_ADDRESS`, or `MASTER_ADDR` with the port after `MASTER_PORT`, which is PyTorch's.
    pub fn from_env() -> Result<Self, MeetingError> {
        Self::from_variables(|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, MeetingError> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let number = |name: &str| {
            let value = variable(name).ok_or_else(|| setting(format!("{name} is not set")))?;
            let number = value.trim().parse::<u32>().map(|number| number as usize);
            number.map_err(|_| setting(format!("{name} is `{value}`, which is not a whole number")))
        };
        let [rank, ranks] = (LAUNCHERS.iter().find(|[rank, _]| variable(rank).is_some())).ok_or_else(|| {
            setting("no launcher has given a rank: use torchrun, mpirun or srun, or set GATHERKIT_RANK and GATHERKIT_RANKS")
        })?;
        let address = match (variable("GATHERKIT_ADDRESS"), variable("MASTER_ADDR")) {
            (Some(address), _) => address,
            (_, Some(host)) if host.parse::<std::net::Ipv6Addr>().is_ok() => {
                format!("[{host}]:{}", number("MASTER_PORT")? + 1)
            }
            (_, Some(host)) => format!("{host}:{}", number("MASTER_PORT")? + 1),
            _ => {
                return Err(setting(
                    "set GATHERKIT_ADDRESS to a host and a port of rank 0, such as 127.0.0.1:29400",
                ));
            }
        };
        let token = variable("GATHERKIT_TOKEN").unwrap_or_default();
        Ok(Self::new(address, number(rank)?, number(ranks)?).token(token))
    }

    /// This rank.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// A secret of up to 255 bytes that all ranks have. With none, the address must be on the
    /// loopback interface.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = token.into();
        self
    }

    /// How long to wait for the other ranks: by default a minute, and at most a month.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.clamp(Duration::from_millis(1), Duration::from_secs(30 * 86_400));
        self
    }

    /// Splits hosts into several nodes: two ranks are on one node only if they have the same host
    /// and the same part.
    pub fn part(mut self, part: u32) -> Self {
        self.part = part;
        self
    }

    /// With `false`, TCP carries everything, inside a node too. All ranks must agree.
    pub fn shared_memory(mut self, used: bool) -> Self {
        self.shared_memory = used;
        self
    }

    /// Tells `auto` how fast the network is, in place of round figures for 2.5 Gbit/s Ethernet.
    /// All ranks must agree.
    pub fn costs(mut self, costs: Costs) -> Self {
        self.costs = Some(costs);
        self
    }

    /// Waits for all ranks, and makes this one's end. If the system refuses shared memory to any,
    /// all use TCP alone.
    pub fn join(self) -> Result<Tcp, MeetingError> {
        let (mut hello, addresses) = (self.hello()?, self.addresses()?);
        let (offer, _file) = Offer::new().map_err(cannot("make shared memory"))?;
        hello.memory = offer;
        let (shares, rank) = (self.shared_memory, Rank::new(hello.rank));
        let given = self.costs;
        let (porter, line, (key, entries)) = self.meet(hello, &addresses)?;

        let mut nodes = HashMap::new();
        let layout = Layout::from_nodes(entries.iter().map(|entry| {
            let next = Node::new(nodes.len() as u32);
            *nodes.entry((entry.memory.host, entry.part)).or_insert(next)
        }));
        let layout = layout.map_err(|error| setting(error.to_string()))?;
        let first = layout.ranks_on(layout.node_index(rank))[0];
        let node = shares
            .then(|| entries[first.index()].memory.attach(&layout, rank).ok())
            .flatten();
        let all_share = line.all(node.is_some())?;

        let addresses = Vec::from_iter(entries.iter().map(Entry::address));
        let sockets = Sockets::new(
            Hello::new(key, rank.get()),
            layout.clone(),
            given.or_else(|| costs::nominal(&layout, all_share)),
            porter,
            &addresses,
        );
        let network = Streams::for_any_thread(sockets);
        let end = match node.filter(|_| all_share) {
            Some(node) => Hybrid::new(node, network),
            None => Hybrid::bypassing(SharedMemory::alone(layout.ranks(), rank), network),
        };
        let is_beside = |entry: &&Entry| entry.memory.kernel == offer.kernel;
        Ok(end.among(entries.iter().filter(is_beside).count()))
    }

    fn hello(&self) -> Result<Hello, MeetingError> {
        let (Self { rank, ranks, .. }, most) = (self, Self::MAX_RANKS);
        if rank >= ranks || *ranks > most {
            return Err(setting(format!(
                "rank {rank} of {ranks} cannot be: ranks count from 0, and a job has at most {most}"
            )));
        }
        let (mut token, bytes): (Token, _) = ([0; _], self.token.as_bytes());
        token[0] =
            u8::try_from(bytes.len()).map_err(|_| setting("the token is longer than 255 bytes"))?;
        token[1..][..bytes.len()].copy_from_slice(bytes);
        let mut hello = Hello::new(token, *rank as u32);
        (hello.ranks, hello.part, hello.shares_memory) =
            (*ranks as u32, self.part, self.shared_memory.into());
        Ok(hello)
    }

    /// Those that the place stands for, and that may be used.
    fn addresses(&self) -> Result<Vec<SocketAddr>, MeetingError> {
        let mut addresses: Vec<_> = match &self.place {
            Place::Listener(listener) => vec![listener.local_addr().map_err(cannot("listen"))?],
            Place::Address(address) => {
                let found = address.trim().to_socket_addrs();
                found
                    .map_err(cannot(format!("read `{address}` as a host and a port")))?
                    .collect()
            }
        };
        if let Some(vague) = addresses
            .iter()
            .find(|it| it.ip().is_unspecified() || it.port() == 0)
        {
            return Err(setting(format!(
                "the other ranks cannot find {vague}: name one interface and one port"
            )));
        }
        addresses
            .retain(|address| !self.token.is_empty() || address.ip().to_canonical().is_loopback());
        match addresses.is_empty() {
            true => Err(setting(
                "an address off the loopback interface needs a token, such as GATHERKIT_TOKEN, to keep strangers out",
            )),
            false => Ok(addresses),
        }
    }

    fn meet(
        self,
        mut hello: Hello,
        addresses: &[SocketAddr],
    ) -> Result<(Porter, Line, Roll), MeetingError> {
        let mut listen = |ip: IpAddr| {
            let listener = TcpListener::bind((ip, 0))?;
            hello.port = listener.local_addr()?.port().into();
            Ok((Porter::new(listener)?, ip))
        };
        if self.rank > 0 {
            let deadline = Instant::now() + self.timeout;
            let stream = Line::dial(addresses, deadline)?;
            let listening = stream.local_addr().and_then(|own| listen(own.ip()));
            let (porter, _) = listening.map_err(cannot("listen for the other ranks"))?;
            let (line, roll) = Line::visit(stream, &hello, deadline, self.timeout)?;
            return Ok((porter, line, roll));
        }
        let listener = match self.place {
            Place::Listener(listener) => Ok(listener),
            Place::Address(_) => TcpListener::bind(addresses),
        };
        let listening =
            listener.and_then(|it| Ok((listen(it.local_addr()?.ip())?, Porter::new(it)?)));
        let ((porter, ip), door) =
            listening.map_err(cannot(format!("listen at {}", addresses[0])))?;
        let (line, roll) = Line::host(door, &hello, ip, self.timeout)?;
        Ok((porter, line, roll))
    }
}

/// It leaves out the token.
impl fmt::Debug for Meeting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meeting")
            .field("rank", &self.rank)
            .field("ranks", &self.ranks)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let variables =
            HashMap::<_, _>::from_iter(text.split(' ').flat_map(|it| it.split_once('=')));
        match Meeting::from_variables(|name| variables.get(name).map(|&value| value.to_owned())) {
            Ok(Meeting {
                place: Place::Address(address),
                rank,
                ranks,
                token,
                ..
            }) => format!("{rank} of {ranks} at {address} {token}"),
            other => other.unwrap_err().to_string(),
        }
    }

    #[test]
    fn each_launchers_variables_are_read() {
        for (variables, expected) in [
            (
                "RANK=3 WORLD_SIZE=8 MASTER_ADDR=a MASTER_PORT=29500 SLURM_PROCID=0",
                "3 of 8 at a:29501 ",
            ),
            (
                "RANK=0 WORLD_SIZE=1 MASTER_ADDR=::1 MASTER_PORT=1",
                "0 of 1 at [::1]:2 ",
            ),
            (
                "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 GATHERKIT_ADDRESS=a:1",
                "1 of 2 at a:1 ",
            ),
            (
                "PMI_RANK=1 PMI_SIZE=2 GATHERKIT_ADDRESS=a:1 GATHERKIT_TOKEN=t",
                "1 of 2 at a:1 t",
            ),
            (
                "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4 GATHERKIT_ADDRESS=a:1",
                "2 of 4 at a:1 ",
            ),
            (
                "SLURM_PROCID=0 GATHERKIT_ADDRESS=a:1",
                "SLURM_STEP_NUM_TASKS is not set",
            ),
            (
                "RANK=-1 GATHERKIT_ADDRESS=a:1",
                "RANK is `-1`, which is not a whole number",
            ),
        ] {
            assert_eq!(read(variables), expected);
        }
    }

    /// Nothing is bound or connected to: the addresses are only read.
    #[test]
    fn only_a_token_allows_an_address_off_the_loopback_interface() {
        let allowed = |address, token| Meeting::new(address, 0, 1).token(token).addresses().is_ok();
        assert!(
            allowed("127.0.0.1:1", "") && allowed("[::1]:1", "") && allowed("192.0.2.1:1", "t")
        );
        assert!(
            !allowed("192.0.2.1:1", "")
                && !allowed("0.0.0.0:1", "t")
                && !allowed("127.0.0.1:0", "")
        );
    }
}
