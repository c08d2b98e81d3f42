//! Follows each chunk through a program, to prove it and to learn what its messages carry.

use rustc_hash::FxHashMap;

use super::link::Graph;
use super::parse::MAX_CHUNKS;
use super::{Buffer, FileError, Place, Program};
use crate::figures::grouped;
use crate::schedule::TransferTable;
use crate::{Collective, Rank};

/// How the blocks are cut, and who gathers them.
#[derive(Clone, Copy)]
struct Shape {
    ranks: u32,
    pieces: u32,
    root: Option<u32>,
}

impl Shape {
    fn of(program: &Program) -> Result<Self, FileError> {
        let ranks = program.gpus.len() as u32;
        // No attribute names the root of a gather: it is who has the most of the output written.
        let root = (program.collective == Collective::Gather).then(|| {
            let mut written = vec![0; ranks as usize];
            for (index, step) in program.steps.iter().enumerate() {
                if step.target.is_some_and(|it| it.buffer == Buffer::Output) {
                    written[program.gpu_of(index) as usize] += step.count;
                }
            }
            let size = |gpu: usize| program.gpus[gpu].chunks[Buffer::Output as usize];
            let root = (0..written.len())
                .rev()
                .max_by_key(|&it| (size(it), written[it]));
            root.unwrap_or(0) as u32
        });
        let (chunks, key) = root.map_or((program.chunks_per_loop, "nchunksperloop"), |root| {
            let chunks = program.gpus[root as usize].chunks;
            (chunks[Buffer::Output as usize], "the root's o_chunks")
        });
        let cause = if chunks == 0 || !chunks.is_multiple_of(ranks) {
            format!("{key} is {chunks}, which gives {ranks} gpus no equal blocks")
        } else if u64::from(chunks) > MAX_CHUNKS {
            format!("{key} is past the limit of {}", grouped(MAX_CHUNKS))
        } else {
            let pieces = chunks / ranks;
            return Ok(Self {
                ranks,
                pieces,
                root,
            });
        };
        Err(FileError::malformed(None, cause))
    }

    fn has_output(self, gpu: u32) -> bool {
        self.root.is_none_or(|root| root == gpu)
    }

    fn describe(self, piece: u32) -> String {
        format!(
            "chunk {} of gpu {}",
            piece % self.pieces,
            piece / self.pieces
        )
    }
}

pub(super) fn table(name: &str, program: &Program) -> Result<TransferTable, FileError> {
    let (shape, mut graph) = (Shape::of(program)?, Graph::new(program)?);
    let (order, mut carried) = (std::mem::take(&mut graph.order), Vec::new());
    for &in_place in &program.modes {
        let mut run = Run {
            program,
            graph: &mut graph,
            shape,
            in_place,
            cells: FxHashMap::default(),
            uses: Vec::new(),
        };
        carried = run.follow(&order)?;
        run.check_outputs()?;
    }

    let mut table =
        TransferTable::builder(name, program.collective, shape.ranks as _, shape.pieces);
    table.root(Rank::new(shape.root.unwrap_or(0)));
    // The messages on the longest chain that leads to each step give the table its steps.
    let (mut depths, mut sends) = (vec![0; order.len()], Vec::new());
    for &step in &order {
        let links = graph.links[step];
        let local = [links.previous, links.awaited].into_iter().flatten();
        let end = |it: usize| depths[it] + u64::from(program.steps[it].sends);
        let remote = links.sender.map_or(0, |sender| depths[sender] + 1);
        depths[step] = local.map(end).fold(remote, u64::max);
    }
    let mut transfers = vec![0; order.len()];
    for (step, pieces) in carried.iter().enumerate() {
        let block = &program.blocks[program.steps[step].block];
        if let Some(to) = block.send.filter(|_| program.steps[step].sends) {
            let ranges = pieces.iter().map(|&piece| piece..piece + 1);
            transfers[step] = table.send_packed(depths[step], block.gpu, to, ranges);
            sends.push(step);
        }
    }
    // A send also keeps waiting for the receives that its thread block has waited for.
    let mut newest = vec![None; order.len()];
    for &step in &order {
        let links = graph.links[step];
        newest[step] = links.sender.or(links.previous.and_then(|it| newest[it]));
    }
    for block in &program.blocks {
        let mut waits = Vec::new();
        for step in block.steps.clone() {
            let links = graph.links[step];
            waits.extend(
                links
                    .awaited
                    .and_then(|it| newest[it])
                    .into_iter()
                    .chain(links.sender),
            );
            for sender in waits.extract_if(.., |_| program.steps[step].sends) {
                let brought = carried[sender].first();
                if brought.is_none_or(|piece| carried[step].first() != Some(piece)) {
                    table.after(transfers[step], transfers[sender]);
                }
            }
        }
    }
    table.build().map_err(|error| match error.transfer() {
        Some(id) => program.wrong(sends[id], error.reason()),
        None => FileError::wrong(None, error),
    })
}

/// A chunk that some step has used.
struct Cell {
    piece: u32,
    /// Whether it has held this piece from the start.
    is_given: bool,
    /// The newest reader and writer of this piece here, in [`Run::uses`].
    newest: [Option<u32>; 2],
    /// The same of the piece that was here before.
    replaced: [Option<u32>; 2],
}

const READ: usize = 0;
const WRITE: usize = 1;

struct Run<'a, 'p> {
    program: &'p Program,
    graph: &'a mut Graph<'p>,
    shape: Shape,
    in_place: bool,
    cells: FxHashMap<(u32, Place), Cell>,
    /// A step, and the use of the same kind before it.
    uses: Vec<(u32, Option<u32>)>,
}

impl Run<'_, '_> {
    /// Returns the pieces that each step sends.
    fn follow(&mut self, order: &[usize]) -> Result<Vec<Vec<u32>>, FileError> {
        let mut carried = vec![Vec::new(); order.len()];
        for &index in order {
            let step = &self.program.steps[index];
            let pieces = match (self.graph.links[index].sender, step.source) {
                (Some(sender), _) => carried[sender].clone(),
                (None, Some(source)) => {
                    let source = self.locate(index, source)?;
                    let pieces = (0..step.count).map(|at| self.read(index, source.plus(at)));
                    pieces.collect::<Result<_, _>>()?
                }
                (None, None) => Vec::new(),
            };
            if let Some(target) = step.target {
                let target = self.locate(index, target)?;
                for (at, &piece) in (0..).zip(&pieces) {
                    self.write(index, target.plus(at), piece)?;
                }
            }
            if step.sends {
                carried[index] = pieces;
            }
        }
        Ok(carried)
    }

    /// Checks a step's bounds. In place, the input is a part of the output.
    fn locate(&self, step: usize, place: Place) -> Result<Place, FileError> {
        let (gpu, Shape { ranks, pieces, .. }) = (self.program.gpu_of(step), self.shape);
        let declared = self.program.gpus[gpu as usize].chunks[place.buffer as usize];
        let size = declared.min([pieces, ranks * pieces, u32::MAX][place.buffer as usize]);
        let last = place.plus(self.program.steps[step].count - 1);
        if last.chunk >= size {
            let cause = format!("it uses {last}, which has {size} chunks");
            return Err(self.program.wrong(step, cause));
        }
        Ok(match place.buffer {
            Buffer::Input if self.in_place && self.shape.has_output(gpu) => Place {
                buffer: Buffer::Output,
                chunk: gpu * pieces + place.chunk,
            },
            _ => place,
        })
    }

    /// The piece that the caller put there.
    fn given(&self, gpu: u32, place: Place) -> Option<u32> {
        let Shape { pieces, .. } = self.shape;
        let is_own = self.in_place && self.shape.has_output(gpu) && place.chunk / pieces == gpu;
        match place.buffer {
            Buffer::Input => Some(gpu * pieces + place.chunk),
            Buffer::Output if is_own => Some(place.chunk),
            _ => None,
        }
    }

    fn take(&mut self, gpu: u32, place: Place) -> Option<Cell> {
        self.cells.remove(&(gpu, place)).or_else(|| {
            Some(Cell {
                piece: self.given(gpu, place)?,
                is_given: true,
                newest: [None; 2],
                replaced: [None; 2],
            })
        })
    }

    fn put_back(&mut self, step: usize, place: Place, mut cell: Cell, kind: usize) {
        let before = cell.newest[kind].replace(self.uses.len() as u32);
        self.uses.push((step as u32, before));
        self.cells.insert((self.program.gpu_of(step), place), cell);
    }

    /// The newest use, from `next` on, that is sure to be over before `step`, or with `false` is not.
    fn find(
        &mut self,
        mut next: Option<u32>,
        step: usize,
        is_before: bool,
    ) -> Result<Option<usize>, FileError> {
        while let Some(at) = next {
            let other;
            (other, next) = self.uses[at as usize];
            if self.graph.is_before(other as usize, step)? == is_before {
                return Ok(Some(other as usize));
            }
        }
        Ok(None)
    }

    fn race(&self, step: usize, place: Place, other: usize) -> FileError {
        let line = self.program.steps[other].line;
        let cause = format!("it races with the step on line {line} for {place}: neither waits");
        self.program.wrong(step, cause)
    }

    fn read(&mut self, step: usize, place: Place) -> Result<u32, FileError> {
        let Some(cell) = self.take(self.program.gpu_of(step), place) else {
            let cause = format!("it reads {place}, and waits for no step that writes it");
            return Err(self.program.wrong(step, cause));
        };
        if let Some(newest) = cell.newest[WRITE].filter(|_| !cell.is_given)
            && self.find(Some(newest), step, true)?.is_none()
        {
            return Err(self.race(step, place, self.uses[newest as usize].0 as usize));
        }
        let piece = cell.piece;
        self.put_back(step, place, cell, READ);
        Ok(piece)
    }

    fn write(&mut self, step: usize, place: Place, piece: u32) -> Result<(), FileError> {
        let old = self.take(self.program.gpu_of(step), place);
        let cell = match old {
            // Writing what is there already can harm no step that uses it.
            Some(cell) if cell.piece == piece => cell,
            _ if place.buffer == Buffer::Input => {
                return Err(self
                    .program
                    .wrong(step, format_args!("it overwrites {place}")));
            }
            _ => Cell {
                piece,
                is_given: false,
                newest: [None; 2],
                replaced: old.map_or([None; 2], |cell| cell.newest),
            },
        };
        for newest in cell.replaced {
            if let Some(other) = self.find(newest, step, false)? {
                return Err(self.race(step, place, other));
            }
        }
        self.put_back(step, place, cell, WRITE);
        Ok(())
    }

    fn check_outputs(&self) -> Result<(), FileError> {
        let Shape { ranks, pieces, .. } = self.shape;
        let gpus = self.program.gpus.iter();
        for gpu in gpus.filter(|gpu| self.shape.has_output(gpu.id)) {
            let copies = gpu.copies.iter().filter(|copy| copy.0 < pieces);
            let copied = FxHashMap::from_iter(copies.map(|it| (it.1, gpu.id * pieces + it.0)));
            for chunk in 0..ranks * pieces {
                let buffer = Buffer::Output;
                let place = Place { buffer, chunk };
                let cell = self.cells.get(&(gpu.id, place));
                let before = || (self.given(gpu.id, place)).or(copied.get(&chunk).copied());
                if cell.map(|cell| cell.piece).or_else(before) == Some(chunk) {
                    continue;
                }
                let wanted = self.shape.describe(chunk);
                return Err(
                    match cell.and_then(|it| Some((it.piece, it.newest[WRITE]?))) {
                        Some((piece, writer)) => {
                            let found = self.shape.describe(piece);
                            let cause =
                                format!("it leaves {found} in {place}, where {wanted} belongs");
                            (self.program).wrong(self.uses[writer as usize].0 as usize, cause)
                        }
                        None => {
                            let mode = if self.in_place { "in" } else { "out of" };
                            FileError::wrong(
                                gpu.line,
                                format_args!(
                                    "gpu {}: in a call {mode} place, no step puts {wanted} in {place}",
                                    gpu.id
                                ),
                            )
                        }
                    },
                );
            }
        }
        Ok(())
    }
}
