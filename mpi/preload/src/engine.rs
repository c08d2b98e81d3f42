//! Decides how each call on one communicator runs, and runs it.

use std::hash::BuildHasher;

use gatherkit::Collective;
use gatherkit::exec::{self, Communicator};
use gatherkit::transport::RawTransport;
use rustc_hash::FxBuildHasher;

use crate::blockwise::Blockwise;
use crate::call::{Arguments, Call, Function, Receive};
use crate::device::Drivers;
use crate::error::Unserved;
use crate::gather::Gather;
use crate::settings::{self, Settings, Verbosity};
use crate::staging::{self, Counts, Staging};
use crate::thrift::Thrift;
use crate::view::View;
use crate::{datatype, report};

/// Up to this many ranks, a call that gets no plan has every rank send straight to every other.
const DIRECT_RANKS: usize = 16;

/// From this many bytes a rank, asking all ranks about their buffers adds little to a call.
const VOTE_FROM: usize = 128 << 10;

/// From this many bytes a rank, shared memory moves blocks one by one whatever the algorithm.
const STRAIGHT_FROM: usize = 16 << 10;

const LINEAR: &str = "linear, with no plan";
const MAYBE_ON_DEVICE: Unserved = Unserved::PassOn("a buffer may be on a GPU");

/// How the last call ran, if equal arguments are sure to run the same way.
enum Last {
    /// On a plan, straight on the program's input and output.
    Planned(exec::Call<'static>, *const [u8], *mut [u8]),
    /// On a plan, through buffers of ours.
    Staged(exec::Call<'static>, Call),
    Gather(Call),
}

pub(crate) struct Engine {
    /// A loop often repeats one call, and reading it anew would add a tenth to a small one's time.
    /// It holds until another datatype is freed.
    last: Option<(Arguments, u64, Last)>,
    /// The digest of the last shape that was given a plan, and its algorithm for the tally.
    newest: (u64, Result<String, Unserved>),
    thrift: Thrift,
    /// This rank's GPU drivers, if any rank has one.
    drivers: Option<Drivers>,
    votes: Vec<u8>,
    counts: Vec<usize>,
    blockwise: Blockwise,
    /// Present for a few ranks that share memory.
    gather: Option<Gather>,
    staging: Staging,
    comm: Communicator<View>,
}

impl Engine {
    pub(crate) fn new(view: View, drivers: Option<Drivers>) -> Self {
        let loopback = view.loopback();
        let is_near = view.shares_memory() && view.layout().ranks() <= DIRECT_RANKS;
        let gather = is_near.then(|| Gather::new(view.clone()));
        let comm = Communicator::new(view).with_registry(settings::get().registry.clone());
        Self {
            last: None,
            newest: (0, Err(Unserved::INTERNAL)),
            thrift: Thrift::new(),
            drivers,
            votes: vec![0; comm.ranks()],
            counts: vec![0; comm.ranks()],
            blockwise: Blockwise::default(),
            gather,
            staging: Staging::new(comm.rank().index(), comm.ranks(), loopback),
            comm: comm.with_checks(false),
        }
    }

    /// # Safety
    /// The arguments are as the MPI standard asks.
    #[inline]
    pub(crate) unsafe fn serve(
        &mut self,
        arguments: &Arguments,
        settings: &'static Settings,
    ) -> Result<(), Unserved> {
        self.thrift.earn();
        match (&self.last, &self.newest.1) {
            (Some((last, freed, _)), _) if last != arguments || *freed != datatype::freed() => {}
            (Some((.., Last::Planned(call, input, output))), Ok(algorithm)) => {
                // SAFETY: the arguments, which the caller vouches for, stand for these same buffers.
                let (input, output) = unsafe { (&**input, &mut **output) };
                self.comm.run(call, input, output)?;
                staging::corrupt(output);
                report::served(arguments.function, algorithm);
                return Ok(());
            }
            (Some((.., Last::Staged(planned, call))), Ok(algorithm)) => {
                report::served(arguments.function, algorithm);
                let run = |input: &[u8], output: &mut [u8]| self.comm.run(planned, input, output);
                // SAFETY: as above.
                return unsafe {
                    self.staging
                        .around(call, Counts::Equal(call.own.bytes), run)
                };
            }
            (Some((.., Last::Gather(call))), _) if let Some(gather) = &mut self.gather => {
                report::served(arguments.function, LINEAR);
                // SAFETY: as above.
                return unsafe { gather.run(call) };
            }
            _ => {}
        }
        self.last = None;
        // SAFETY: the caller's promise.
        unsafe { self.serve_anew(arguments, settings) }
    }

    /// # Safety
    /// As for [`serve`](Self::serve).
    #[inline(never)]
    unsafe fn serve_anew(
        &mut self,
        arguments: &Arguments,
        settings: &'static Settings,
    ) -> Result<(), Unserved> {
        let (function, collective) = (arguments.function, arguments.function.collective());
        if let Some(reason) = settings.refusal(collective) {
            return Err(Unserved::PassOn(reason));
        }
        if settings.our_choice && collective == Collective::Gather {
            // SAFETY: the caller's promise.
            return unsafe { self.gather(arguments) };
        }
        let (rank, ranks, freed) = (
            self.comm.rank().index(),
            self.comm.ranks(),
            datatype::freed(),
        );
        // SAFETY: the caller's promise.
        let call = unsafe { Call::read(arguments, rank, ranks) }?;

        let (mut large, mut straight) = (false, false);
        if let Some(receive) = call.receive.as_ref().filter(|_| settings.our_choice) {
            // Which ranks then wait for which is the library's affair, and programs may count on it.
            if receive.has_empty_block {
                return Err(Unserved::PassOn("a block is empty"));
            }
            large = receive.total >= VOTE_FROM * ranks;
            // Gaps cost such a call nothing, where a plan would gather into a buffer and copy again.
            straight = self.gather.is_some()
                && function == Function::Allgatherv
                && receive.total >= STRAIGHT_FROM * ranks;
            if self.drivers.is_some() && !large {
                return Err(MAYBE_ON_DEVICE);
            }
        }
        let voted = large || self.drivers.is_some();
        if voted {
            let plain =
                |receive: Receive| receive.plain.is_some() || straight && receive.datatype.dense;
            self.vote(
                &call,
                large && !(call.own.datatype.dense && call.receive.is_none_or(plain)),
            )?;
        }

        // Ranks may send less than there is room for, so an allgather goes by the room.
        let counts = match (function, &call.receive) {
            (Function::Gatherv, _) => {
                self.comm.allgather(&[call.own.bytes], &mut self.counts)?;
                Counts::Each(&self.counts)
            }
            (Function::Gather, _) | (_, None) => Counts::Equal(call.own.bytes),
            (Function::Allgather, Some(receive)) => Counts::Equal(receive.block(0).bytes),
            (Function::Allgatherv, Some(receive)) => {
                for (rank, count) in self.counts.iter_mut().enumerate() {
                    *count = receive.block(rank).bytes;
                }
                Counts::Each(&self.counts)
            }
        };
        let shape = FxBuildHasher.hash_one((collective, call.root, counts)) | 1;
        let total = counts.before(ranks);
        if !settings.our_choice || !straight && self.thrift.affords(shape, total) {
            let planned = describe(collective, &call, counts, settings);
            if self.newest.0 != shape {
                let verbose = settings.verbosity != Verbosity::Silent;
                let name =
                    (self.comm).inspect(&planned, |schedule| verbose.then(|| schedule.ran()));
                self.newest = (
                    shape,
                    name.map(Option::unwrap_or_default).map_err(Unserved::from),
                );
            }
            report::served(function, self.newest.1.as_ref().map_err(|&ending| ending)?);
            let is_equal = matches!(counts, Counts::Equal(bytes) if bytes == call.own.bytes);
            if is_equal && !voted && call.is_repeatable() {
                let equal = describe(collective, &call, Counts::Equal(call.own.bytes), settings);
                let last = match self.staging.unneeded(&call) {
                    Some((input, output)) => Last::Planned(equal, input, output),
                    None => Last::Staged(equal, call),
                };
                self.last = Some((*arguments, freed, last));
            }
            let run = |input: &[u8], output: &mut [u8]| self.comm.run(&planned, input, output);
            // SAFETY: the caller's promise.
            return unsafe { self.staging.around(&call, counts, run) };
        }

        if ranks > DIRECT_RANKS {
            return Err(Unserved::PassOn("the counts keep changing"));
        }
        report::served(function, "direct, with no plan");
        // SAFETY: the caller's promise.
        unsafe { (self.blockwise).run(&self.comm, &mut self.staging, &call, counts) }
    }

    /// Serves a gather with `auto`. A tree or a vote would make ranks wait for each other that the
    /// library lets go on.
    ///
    /// # Safety
    /// As for [`serve`](Self::serve).
    #[inline]
    unsafe fn gather(&mut self, arguments: &Arguments) -> Result<(), Unserved> {
        let Some(gather) = &mut self.gather else {
            return Err(Unserved::PassOn(
                "a gather over several nodes or many ranks",
            ));
        };
        if self.drivers.is_some() {
            return Err(MAYBE_ON_DEVICE);
        }
        let freed = datatype::freed();
        // SAFETY: the caller's promise.
        let call = unsafe { Call::read(arguments, self.comm.rank().index(), self.comm.ranks()) }?;
        report::served(arguments.function, LINEAR);
        // SAFETY: the caller's promise.
        let result = unsafe { gather.run(&call) };
        if call.is_repeatable() {
            self.last = Some((*arguments, freed, Last::Gather(call)));
        }
        result
    }

    /// Passes a call on, on all ranks, if any `would_pack` or has a buffer on a GPU. The library
    /// packs while it sends, which we cannot match on large blocks.
    fn vote(&mut self, call: &Call, would_pack: bool) -> Result<(), Unserved> {
        let on_device = |drivers: Drivers| call.addresses().any(|address| drivers.claim(address));
        let vote = if self.drivers.is_some_and(on_device) {
            2
        } else {
            u8::from(would_pack)
        };
        self.comm.allgather(&[vote], &mut self.votes)?;
        match self.votes.iter().max() {
            Some(2) => Err(Unserved::PassOn("a buffer is on a GPU")),
            Some(1) => Err(Unserved::PassOn("large blocks would need packing")),
            _ => Ok(()),
        }
    }
}

fn describe<'a>(
    collective: Collective,
    call: &Call,
    counts: Counts<'a>,
    settings: &'static Settings,
) -> exec::Call<'a> {
    let plain = match (collective, counts) {
        (Collective::Gather, Counts::Equal(bytes)) => exec::Call::gather(bytes, call.root as u32),
        (Collective::Gather, Counts::Each(counts)) => exec::Call::gatherv(counts, call.root as u32),
        (_, Counts::Equal(bytes)) => exec::Call::allgather(bytes),
        (_, Counts::Each(counts)) => exec::Call::allgatherv(counts),
    };
    plain.in_place(call.in_place).algorithm(&settings.algorithm)
}
