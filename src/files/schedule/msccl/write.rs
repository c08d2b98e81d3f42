//! Lays a table out as thread blocks, within what every runtime loads.
//!
//! Each peer has thread blocks of its own for sending and for receiving, and each keeps the
//! table's order. So both ends of the first incomplete transfer are always ready, however little a
//! runtime buffers.

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::MscclLimit;
use super::{Buffer, Place};
use crate::schedule::{Transfer, TransferTable};

const MAX_STEPS: usize = 64;
const MAX_BLOCKS: usize = 64;
const MAX_CHANNELS: usize = 32;
/// Of a GPU's thread blocks on one channel, so many may send, and so many receive.
const MAX_PEERS: usize = 32;
const MAX_COUNT: u32 = 71;
/// RCCL's parser holds fewer than 4,096 elements: each `gpu`, and one's thread blocks and steps.
const MAX_ELEMENTS: usize = 4094;

#[derive(Clone, Copy)]
struct Step {
    kind: &'static str,
    source: Place,
    target: Place,
    count: u32,
    /// Steps are numbered within their GPU, in the table's order.
    awaits: Option<usize>,
}

#[derive(Default)]
struct Block {
    send: Option<u32>,
    recv: Option<u32>,
    channel: usize,
    steps: Vec<usize>,
}

#[derive(Default)]
struct Gpu {
    steps: Vec<Step>,
    blocks: Vec<Block>,
    /// The step that brought each piece, and its thread block.
    bringers: FxHashMap<u32, (usize, usize)>,
    scratch: u32,
}

struct Writer<'a> {
    table: &'a TransferTable,
    in_place: bool,
    gpus: Vec<Gpu>,
    /// The newest two thread blocks between a sender and a receiver.
    pairs: FxHashMap<(u32, u32), [usize; 2]>,
    /// For each transfer, the step and thread block that receive it.
    arrivals: Vec<(usize, usize)>,
}

fn passes(need: String, limit: String) -> MscclLimit {
    MscclLimit { need, limit }
}

fn too_many_blocks(gpu: usize) -> MscclLimit {
    passes(
        format!("rank {gpu} needs more thread blocks for its peers and messages"),
        format!("{MAX_BLOCKS} thread blocks of {MAX_STEPS} steps"),
    )
}

pub(crate) fn write(table: &TransferTable, in_place: bool) -> Result<String, MscclLimit> {
    let (ranks, pieces) = (table.ranks(), table.pieces());
    if ranks > MAX_ELEMENTS || pieces as usize > MAX_ELEMENTS * MAX_COUNT as usize {
        let need = format!("there are {ranks} ranks with {pieces} chunks each");
        return Err(passes(need, format!("{MAX_ELEMENTS} elements for a GPU")));
    }
    let mut writer = Writer {
        table,
        in_place,
        gpus: Vec::from_iter((0..ranks).map(|_| Gpu::default())),
        pairs: FxHashMap::default(),
        arrivals: Vec::new(),
    };
    (0..ranks as u32).for_each(|gpu| writer.copy_own(gpu));
    (table.transfers()).try_for_each(|transfer| writer.add(transfer))?;
    for (id, gpu) in writer.gpus.iter_mut().enumerate() {
        gpu.join_blocks().ok_or_else(|| too_many_blocks(id))?;
        let elements = ranks + gpu.blocks.len() + gpu.steps.len();
        if elements > MAX_ELEMENTS {
            let need = format!("rank {id} needs {elements} elements");
            return Err(passes(need, format!("{MAX_ELEMENTS} elements for a GPU")));
        }
    }
    Ok(writer.text())
}

impl Step {
    fn new(kind: &'static str, source: Place, target: Place, count: u32) -> Self {
        Self {
            kind,
            source,
            target,
            count,
            awaits: None,
        }
    }
}

impl Gpu {
    fn push(&mut self, block: usize, step: Step) -> (usize, usize) {
        self.blocks[block].steps.push(self.steps.len());
        self.steps.push(step);
        (self.steps.len() - 1, block)
    }

    fn stage(&mut self, count: u32) -> Place {
        self.scratch += count;
        Place {
            buffer: Buffer::Scratch,
            chunk: self.scratch - count,
        }
    }

    /// Has thread blocks that only send also receive, until they are few enough.
    fn join_blocks(&mut self) -> Option<()> {
        while self.blocks.len() > MAX_BLOCKS {
            let fit = |&(a, b): &(usize, usize)| {
                let (a, b) = (&self.blocks[a], &self.blocks[b]);
                let only_copies = a.send.or(a.recv).is_none();
                (only_copies || (a.recv.or(b.send).is_none() && a.channel == b.channel))
                    && a.steps.len() + b.steps.len() <= MAX_STEPS
            };
            let all = 0..self.blocks.len();
            let pairs = all.clone().flat_map(|a| all.clone().map(move |b| (a, b)));
            let (a, b) = pairs.filter(|(a, b)| a != b).find(fit)?;
            let Block { send, steps, .. } = std::mem::take(&mut self.blocks[a]);
            let kept = &mut self.blocks[b];
            kept.send = kept.send.or(send);
            kept.steps.extend(steps);
            kept.steps.sort_unstable();
            self.blocks.remove(a);
        }
        Some(())
    }
}

impl Writer<'_> {
    fn has_output(&self, gpu: u32) -> bool {
        self.table.root().is_none_or(|root| root.get() == gpu)
    }

    /// Where a GPU keeps a piece. With no output, it has the same layout in scratch.
    fn home(&self, gpu: u32, chunk: u32) -> Place {
        let buffer = [Buffer::Scratch, Buffer::Output][usize::from(self.has_output(gpu))];
        Place { buffer, chunk }
    }

    fn copy_own(&mut self, id: u32) {
        let pieces = self.table.pieces();
        let mut sent = self.table.transfers().filter(|it| it.from().get() == id);
        let is_mixed = |range: &std::ops::Range<u32>| {
            let blocks = range.start / pieces..=(range.end - 1) / pieces;
            blocks.contains(&id) && blocks.start() != blocks.end()
        };
        let is_needed = match self.has_output(id) {
            true => !self.in_place,
            false => sent.any(|it| it.pieces().iter().any(is_mixed)),
        };
        if !self.has_output(id) {
            self.gpus[id as usize].scratch = self.table.ranks() as u32 * pieces;
        }
        for chunk in (0..pieces)
            .step_by(MAX_COUNT as usize)
            .filter(|_| is_needed)
        {
            let (first, count) = (id * pieces + chunk, MAX_COUNT.min(pieces - chunk));
            let buffer = Buffer::Input;
            let step = Step::new("cpy", Place { buffer, chunk }, self.home(id, first), count);
            let gpu = &mut self.gpus[id as usize];
            if gpu.steps.len().is_multiple_of(MAX_STEPS) {
                gpu.blocks.push(Block::default());
            }
            let copied = gpu.push(gpu.blocks.len() - 1, step);
            (gpu.bringers).extend((first..first + count).map(|piece| (piece, copied)));
        }
    }

    fn add(&mut self, transfer: Transfer) -> Result<(), MscclLimit> {
        let (from, to) = (transfer.from().get(), transfer.to().get());
        let count: usize = transfer.pieces().iter().map(|range| range.len()).sum();
        if count > MAX_COUNT as usize {
            let need = format!("a message from rank {from} to rank {to} has {count} chunks");
            return Err(passes(need, format!("{MAX_COUNT} for a step's cnt")));
        }
        let (sending, send) = self.sending(transfer, count as u32);
        let (receiving, new) = self.receiving(transfer, count as u32, send.source);
        let [sender, receiver] = self.blocks(from, to, [sending.len(), receiving.len()])?;
        for mut step in sending {
            if step.kind == "s" {
                step.target = receiving[0].target;
            }
            self.gpus[from as usize].push(sender, step);
        }
        let gpu = &mut self.gpus[to as usize];
        let last = (receiving.into_iter()).fold((0, 0), |_, step| gpu.push(receiver, step));
        gpu.bringers.extend(new.into_iter().map(|it| (it, last)));
        self.arrivals.push(last);
        Ok(())
    }

    /// The steps that wait, pack and send, and the last of them.
    fn sending(&mut self, transfer: Transfer, count: u32) -> (Vec<Step>, Step) {
        let (from, pieces) = (transfer.from().get(), self.table.pieces());
        let is_in_place = self.in_place && self.has_output(from);
        // A thread block takes its steps in order, so the newest of each is enough to wait for.
        let mut waits = std::collections::BTreeMap::new();
        let mut wait = |(step, block): (usize, usize)| {
            let newest = waits.entry(block).or_insert(step);
            *newest = step.max(*newest);
        };
        let is_received = |&id: &usize| self.table.transfer(id).to() == transfer.from();
        let received = transfer.after().filter(is_received);
        received.for_each(|id| wait(self.arrivals[id]));
        let mut sources = Vec::new();
        for range in transfer.pieces() {
            let is_own = [range.start, range.end - 1].map(|it| it / pieces) == [from; 2];
            let source = if is_own && !is_in_place {
                let (buffer, chunk) = (Buffer::Input, range.start % pieces);
                Place { buffer, chunk }
            } else {
                let bringers = &self.gpus[from as usize].bringers;
                let bringers = range.clone().filter_map(|piece| bringers.get(&piece));
                bringers.for_each(|&bringer| wait(bringer));
                self.home(from, range.start)
            };
            sources.push((source, range.len() as u32));
        }
        let mut steps = Vec::new();
        let source = match sources[..] {
            [(source, _)] => source,
            [] => self.home(from, 0),
            _ => {
                let (slot, mut used) = (self.gpus[from as usize].stage(count), 0);
                for (source, count) in sources {
                    steps.push(Step::new("cpy", source, slot.plus(used), count));
                    used += count;
                }
                slot
            }
        };
        let send = Step::new("s", source, source, count);
        steps.push(send);
        // The runtimes take further dependencies from `nop` steps before the one that has the last.
        steps[0].awaits = waits.pop_last().map(|(_, step)| step);
        let nops = waits.into_values().map(|step| Step {
            awaits: Some(step),
            ..Step::new("nop", source, source, 0)
        });
        (nops.chain(steps).collect(), send)
    }

    /// The steps that receive and unpack, and the pieces that are new.
    fn receiving(
        &mut self,
        transfer: Transfer,
        count: u32,
        source: Place,
    ) -> (Vec<Step>, Vec<u32>) {
        let (to, pieces) = (transfer.to().get(), self.table.pieces());
        let mut new = Vec::new();
        // Each copy's first place in the message, its first piece and its length.
        let mut copies: Vec<(u32, u32, u32)> = Vec::new();
        for (at, piece) in (0..).zip(transfer.pieces().iter().cloned().flatten()) {
            let is_held = self.gpus[to as usize].bringers.contains_key(&piece);
            if is_held || piece / pieces == to || new.contains(&piece) {
                continue;
            }
            new.push(piece);
            match copies.last_mut() {
                Some(last) if (last.0 + last.2, last.1 + last.2) == (at, piece) => last.2 += 1,
                _ => copies.push((at, piece, 1)),
            }
        }
        let receive = |target| Step::new("r", source, target, count);
        let steps = match copies[..] {
            [(_, first, all)] if all == count => vec![receive(self.home(to, first))],
            [] if count == 0 => vec![receive(self.home(to, 0))],
            _ => {
                let slot = self.gpus[to as usize].stage(count);
                let copy =
                    |(at, first, n)| Step::new("cpy", slot.plus(at), self.home(to, first), n);
                let copies = copies.into_iter().map(copy);
                std::iter::once(receive(slot)).chain(copies).collect()
            }
        };
        (steps, new)
    }

    /// A thread block at each end, with room for so many more steps.
    fn blocks(&mut self, from: u32, to: u32, steps: [usize; 2]) -> Result<[usize; 2], MscclLimit> {
        let ends = [from, to].map(|gpu| gpu as usize);
        let has_room = |blocks: &[usize; 2]| {
            let used = |side: usize| self.gpus[ends[side]].blocks[blocks[side]].steps.len();
            (0..2).all(|side| used(side) + steps[side] <= MAX_STEPS)
        };
        if let Some(blocks) = self.pairs.get(&(from, to)).copied().filter(has_room) {
            return Ok(blocks);
        }
        let need = |what| format!("the messages from rank {from} to rank {to} need more {what}");
        if steps[0].max(steps[1]) > MAX_STEPS {
            let limit = format!("{MAX_STEPS} steps for a thread block");
            return Err(passes(need("steps to be packed"), limit));
        }
        // At best two thread blocks are joined into one.
        let is_full = |&&gpu: &&usize| self.gpus[gpu].blocks.len() > 2 * MAX_BLOCKS;
        if let Some(&gpu) = ends.iter().find(is_full) {
            return Err(too_many_blocks(gpu));
        }
        let is_free = |&channel: &usize| {
            let [senders, receivers] =
                ends.map(|gpu| (self.gpus[gpu].blocks.iter()).filter(|it| it.channel == channel));
            senders.clone().all(|it| it.send != Some(to))
                && senders.filter_map(|it| it.send).count() < MAX_PEERS
                && receivers.filter_map(|it| it.recv).count() < MAX_PEERS
        };
        let channel = (0..MAX_CHANNELS).find(is_free).ok_or_else(|| {
            let limit = format!("{MAX_CHANNELS} channels, each with {MAX_STEPS} steps");
            passes(need("channels"), limit)
        })?;
        let peers = [(Some(to), None), (None, Some(from))];
        let blocks = [0, 1].map(|side| {
            let ((send, recv), blocks) = (peers[side], &mut self.gpus[ends[side]].blocks);
            blocks.push(Block {
                send,
                recv,
                channel,
                steps: Vec::new(),
            });
            blocks.len() - 1
        });
        self.pairs.insert((from, to), blocks);
        Ok(blocks)
    }

    fn text(&self) -> String {
        let (table, mut text) = (self.table, String::new());
        let (ranks, pieces) = (table.ranks() as u32, table.pieces());
        let blocks = self.gpus.iter().flat_map(|gpu| &gpu.blocks);
        let channels = blocks.map(|it| it.channel).max().unwrap_or(0) + 1;
        // The runtimes divide an allgather's whole output by this, but one block of a gather.
        let per_loop = table.root().map_or(ranks * pieces, |_| pieces);
        let name = table.name().replace(|c: char| !c.is_ascii_graphic(), "-");
        let (in_place, apart) = (u8::from(self.in_place), u8::from(!self.in_place));
        let _ = writeln!(
            text,
            r#"<algo name="{name}" proto="Simple" nchannels="{channels}" nchunksperloop="{per_loop}" ngpus="{ranks}" coll="{}" inplace="{in_place}" outofplace="{apart}" minBytes="0" maxBytes="{}">"#,
            table.collective(),
            1u64 << 40
        );
        for (id, gpu) in (0..).zip(&self.gpus) {
            let output = u32::from(self.has_output(id));
            let input = if self.in_place && output == 1 {
                0
            } else {
                pieces
            };
            let _ = writeln!(
                text,
                r#"  <gpu id="{id}" i_chunks="{input}" o_chunks="{}" s_chunks="{}">"#,
                output * ranks * pieces,
                gpu.scratch
            );
            gpu.write(&mut text);
            text += "  </gpu>\n";
        }
        text + "</algo>\n"
    }
}

impl Gpu {
    fn write(&self, text: &mut String) {
        let mut seats = vec![(0, 0); self.steps.len()];
        for (id, block) in (0..).zip(&self.blocks) {
            (0..)
                .zip(&block.steps)
                .for_each(|(at, &step)| seats[step] = (id, at));
        }
        let awaited = FxHashSet::from_iter(self.steps.iter().filter_map(|step| step.awaits));
        for (id, block) in self.blocks.iter().enumerate() {
            let [send, recv] = [block.send, block.recv].map(|it| it.map_or(-1, i64::from));
            let channel = block.channel;
            let _ = writeln!(
                text,
                r#"    <tb id="{id}" send="{send}" recv="{recv}" chan="{channel}">"#
            );
            for (at, number) in block.steps.iter().enumerate() {
                let step = self.steps[*number];
                let (depid, deps) = step.awaits.map_or((-1, -1), |step| seats[step]);
                let _ = writeln!(
                    text,
                    r#"      <step s="{at}" type="{}" srcbuf="{}" srcoff="{}" dstbuf="{}" dstoff="{}" cnt="{}" depid="{depid}" deps="{deps}" hasdep="{}"/>"#,
                    step.kind,
                    step.source.buffer.letter(),
                    step.source.chunk,
                    step.target.buffer.letter(),
                    step.target.chunk,
                    step.count,
                    u8::from(awaited.contains(number))
                );
            }
            *text += "    </tb>\n";
        }
    }
}
