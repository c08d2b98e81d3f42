//! MSCCL's XML, as the parser of ROCm/rccl defines it (`src/misc/msccl/msccl_parser.cc`).
//!
//! A GPU has thread blocks that run side by side, each a list of steps with at most one peer to
//! send to and one to receive from. Steps move chunks between three buffers, and may wait for a step
//! of another thread block.

mod link;
mod parse;
mod run;
mod write;

use std::ops::Range;

pub(super) use write::write;

use super::FileError;
use crate::Collective;
use crate::schedule::TransferTable;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Buffer {
    Input,
    Output,
    Scratch,
}

/// The first of some chunks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    buffer: Buffer,
    chunk: u32,
}

impl Place {
    fn plus(self, chunks: u32) -> Self {
        let chunk = self.chunk + chunks;
        Self { chunk, ..self }
    }
}

impl Buffer {
    const ALL: [Self; 3] = [Self::Input, Self::Output, Self::Scratch];

    fn letter(self) -> &'static str {
        ["i", "o", "s"][self as usize]
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let buffer = ["the input", "the output", "scratch"][self.buffer as usize];
        write!(f, "chunk {} of {buffer}", self.chunk)
    }
}

/// A file, with its thread blocks and steps numbered through all GPUs.
struct Program {
    collective: Collective,
    chunks_per_loop: u32,
    /// Whether it is for calls in place, for each kind of call that it serves.
    modes: Vec<bool>,
    /// By their `id`.
    gpus: Vec<Gpu>,
    blocks: Vec<Block>,
    steps: Vec<Step>,
}

struct Gpu {
    id: u32,
    line: usize,
    /// The sizes of its buffers.
    chunks: [u32; 3],
    /// The input and output chunks of the `<copy>` elements that SCCL wrote.
    copies: Vec<(u32, u32)>,
}

struct Block {
    gpu: u32,
    id: u32,
    line: usize,
    send: Option<u32>,
    recv: Option<u32>,
    channel: u32,
    steps: Range<usize>,
}

struct Step {
    block: usize,
    line: usize,
    sends: bool,
    receives: bool,
    /// What it reads, unless that is a message, and what it writes.
    source: Option<Place>,
    target: Option<Place>,
    count: u32,
    /// The `id` of a thread block, and a step of it.
    awaits: Option<(u32, u32)>,
    /// Whether it tells the other thread blocks that it is done.
    announces: bool,
}

impl Program {
    fn gpu_of(&self, step: usize) -> u32 {
        self.blocks[self.steps[step].block].gpu
    }

    /// Says that a step is wrong.
    fn wrong(&self, step: usize, cause: impl std::fmt::Display) -> FileError {
        let Step { block, line, .. } = self.steps[step];
        let Block { gpu, id, steps, .. } = &self.blocks[block];
        let place = format!("gpu {gpu}, thread block {id}, step {}", step - steps.start);
        FileError::wrong(line, format_args!("{place}: {cause}"))
    }
}

pub(super) fn read(name: &str, text: &str) -> Result<TransferTable, FileError> {
    run::table(name, &parse::parse(text)?)
}
