//! From XML to a [`Program`].

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::{Block, Buffer, FileError, Gpu, Place, Program, Step};
use crate::figures::grouped;
use crate::{Collective, Layout};

const MAX_DEPTH: usize = 32;
const MAX_ATTRIBUTES: usize = 64;
/// The most chunks that all steps together may move. The proof follows each.
pub(super) const MAX_CHUNKS: u64 = 1 << 22;

/// An element's attributes.
struct Element<'a> {
    name: &'a str,
    line: usize,
    attributes: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> Element<'a> {
    fn new(tag: &'a BytesStart<'_>, line: usize) -> Result<Self, FileError> {
        let attributes = tag.attributes().take(MAX_ATTRIBUTES + 1);
        let attributes = attributes.map(|it| it.map(|it| (it.key.0, it.value)));
        let attributes = attributes.collect::<Result<Vec<_>, _>>();
        let element = Self {
            name: tag.name().0,
            line,
            attributes: attributes.map_err(|error| FileError::malformed(line, error))?,
        };
        match element.attributes.len() > MAX_ATTRIBUTES {
            true => Err(element.refuse(format!("passes the limit of {MAX_ATTRIBUTES} attributes"))),
            false => Ok(element),
        }
    }

    fn refuse(&self, cause: String) -> FileError {
        FileError::malformed(self.line, format_args!("<{}> {cause}", self.name))
    }

    fn get(&self, key: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|it| it.0 == key);
        found.map(|it| it.1.trim())
    }

    fn text(&self, key: &str) -> Result<&str, FileError> {
        (self.get(key)).ok_or_else(|| self.refuse(format!("has no `{key}`")))
    }

    fn unexpected(&self, key: &str, expected: &str) -> FileError {
        let given = self.get(key).unwrap_or_default();
        self.refuse(format!("has {key}=\"{given}\": expected {expected}"))
    }

    /// The runtimes keep numbers in an `int`.
    fn number(&self, key: &str) -> Result<u32, FileError> {
        let number = self.text(key)?.parse::<i32>().ok();
        let number = number.and_then(|number| number.try_into().ok());
        number.ok_or_else(|| self.unexpected(key, "a whole number from 0 to 2147483647"))
    }

    fn number_or_none(&self, key: &str) -> Result<Option<u32>, FileError> {
        match self.text(key)? {
            "-1" => Ok(None),
            _ => self.number(key).map(Some),
        }
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, FileError> {
        let flag = self.get(key).map(|text| match text {
            "0" | "1" => Ok(text == "1"),
            _ => Err(self.unexpected(key, "0 or 1")),
        });
        flag.transpose()
    }

    fn place(&self, buffer: &str, offset: &str) -> Result<Place, FileError> {
        let letter = self.text(buffer)?;
        let found = Buffer::ALL.into_iter().find(|it| it.letter() == letter);
        Ok(Place {
            buffer: found.ok_or_else(|| self.unexpected(buffer, "i, o or s"))?,
            chunk: self.number(offset)?,
        })
    }
}

struct Parser {
    program: Program,
    ranks: u32,
    moved: u64,
}

pub(super) fn parse(text: &str) -> Result<Program, FileError> {
    // The reader does not count a byte-order mark in its positions.
    let text = text.trim_start_matches('\u{feff}');
    let (mut reader, mut parser) = (Reader::from_str(text), None::<Parser>);
    let (mut counted, mut line) = (0, 1);
    let mut line_at = |position: u64| {
        let end = (position as usize).clamp(counted, text.len());
        let passed = &text.as_bytes()[std::mem::replace(&mut counted, end)..end];
        line += passed.iter().filter(|&&byte| byte == b'\n').count();
        line
    };
    // How many elements are open, and how many of those are `algo`, `gpu` and `tb` in that order.
    let (mut depth, mut known) = (0, 0);
    loop {
        let start = reader.buffer_position();
        let event = reader.read_event();
        let event =
            event.map_err(|it| FileError::malformed(line_at(reader.error_position()), it))?;
        let (tag, stays_open) = match &event {
            Event::Start(tag) => (tag, true),
            Event::Empty(tag) => (tag, false),
            Event::End(_) => {
                depth -= 1;
                known = known.min(depth);
                continue;
            }
            Event::Eof if depth > 0 => {
                let cause = "the file ends inside an element: it was cut short";
                return Err(FileError::malformed(line_at(start), cause));
            }
            Event::Eof => break,
            _ => continue,
        };
        let element = Element::new(tag, line_at(start))?;
        if depth >= MAX_DEPTH {
            return Err(element.refuse(format!("is nested past the limit of {MAX_DEPTH} levels")));
        }
        let level = (depth == known).then_some(depth);
        let is_known = match (level, element.name, &mut parser) {
            (Some(0), "algo", None) => {
                parser = Some(Parser::new(&element)?);
                true
            }
            (Some(0), "algo", _) => return Err(element.refuse("stands twice".into())),
            (Some(1), "gpu", Some(parser)) => parser.gpu(&element).map(|()| true)?,
            (Some(2), "tb", Some(parser)) => parser.block(&element).map(|()| true)?,
            (Some(2), "copy", Some(parser)) => parser.copy(&element),
            (Some(3), "step", Some(parser)) => parser.step(&element).map(|()| false)?,
            _ => false,
        };
        depth += usize::from(stays_open);
        known += usize::from(stays_open && is_known);
    }
    let none = || FileError::malformed(None, "it has no <algo> element, so it is not MSCCL XML");
    parser.ok_or_else(none)?.finish()
}

impl Parser {
    fn new(algo: &Element) -> Result<Self, FileError> {
        let collective = algo.text("coll")?.parse::<Collective>();
        let collective = collective.map_err(|_| algo.unexpected("coll", "allgather or gather"))?;
        let ranks = algo.number("ngpus")?;
        if !(1..=Layout::MAX_RANKS).contains(&(ranks as usize)) {
            let expected = format!("from 1 to the limit of {}", grouped(Layout::MAX_RANKS));
            return Err(algo.unexpected("ngpus", &expected));
        }
        let modes = match (algo.flag("inplace")?, algo.flag("outofplace")?) {
            (Some(true), Some(true)) => vec![false, true],
            (in_place, _) => vec![in_place == Some(true)],
        };
        let program = Program {
            collective,
            chunks_per_loop: algo.number("nchunksperloop")?,
            modes,
            gpus: Vec::new(),
            blocks: Vec::new(),
            steps: Vec::new(),
        };
        Ok(Self {
            program,
            ranks,
            moved: 0,
        })
    }

    fn rank(&self, element: &Element, key: &str) -> Result<Option<u32>, FileError> {
        match element.number_or_none(key)? {
            Some(rank) if rank >= self.ranks => {
                let cause = format!("there is no gpu {rank}: the last is {}", self.ranks - 1);
                Err(FileError::wrong(element.line, cause))
            }
            rank => Ok(rank),
        }
    }

    fn gpu(&mut self, gpu: &Element) -> Result<(), FileError> {
        let [input, output, scratch] =
            ["i_chunks", "o_chunks", "s_chunks"].map(|it| gpu.number(it));
        self.rank(gpu, "id")?;
        self.program.gpus.push(Gpu {
            id: gpu.number("id")?,
            line: gpu.line,
            chunks: [input?, output?, scratch?],
            copies: Vec::new(),
        });
        Ok(())
    }

    /// One that makes no sense is ignored, as the runtimes ignore them all.
    fn copy(&mut self, copy: &Element) -> bool {
        let offsets = copy.number("i_off").ok().zip(copy.number("o_off").ok());
        if let Some(gpu) = self.program.gpus.last_mut() {
            gpu.copies.extend(offsets);
        }
        false
    }

    fn block(&mut self, block: &Element) -> Result<(), FileError> {
        let first = self.program.steps.len();
        self.program.blocks.push(Block {
            gpu: self.program.gpus.last().map_or(0, |gpu| gpu.id),
            id: block.number("id")?,
            line: block.line,
            send: self.rank(block, "send")?,
            recv: self.rank(block, "recv")?,
            channel: block.number("chan")?,
            steps: first..first,
        });
        Ok(())
    }

    fn step(&mut self, step: &Element) -> Result<(), FileError> {
        let [receives, reads, writes, sends] = match step.text("type")? {
            "s" => [false, true, false, true],
            "r" => [true, false, true, false],
            "rcs" => [true, false, true, true],
            "cpy" => [false, true, true, false],
            "nop" => [false; 4],
            _ => return Err(step.unexpected("type", "s, r, rcs, cpy or nop: nothing is reduced")),
        };
        let count = if reads || writes {
            step.number("cnt")?
        } else {
            0
        };
        self.moved += u64::from(count);
        if self.moved > MAX_CHUNKS {
            let limit = grouped(MAX_CHUNKS);
            return Err(step.refuse(format!("takes the chunks moved past the limit of {limit}")));
        }
        let place = |used: bool, buffer, offset| {
            let place = (used && count > 0).then(|| step.place(buffer, offset));
            place.transpose()
        };
        let awaits = step.number_or_none("depid")?;
        let awaits = awaits.map(|block| step.number("deps").map(|step| (block, step)));
        let block = self.program.blocks.len() - 1;
        self.program.steps.push(Step {
            block,
            line: step.line,
            sends,
            receives,
            source: place(reads, "srcbuf", "srcoff")?,
            target: place(writes, "dstbuf", "dstoff")?,
            count,
            awaits: awaits.transpose()?,
            announces: step.flag("hasdep")?.unwrap_or(true),
        });
        self.program.blocks[block].steps.end += 1;
        Ok(())
    }

    fn finish(mut self) -> Result<Program, FileError> {
        let gpus = &mut self.program.gpus;
        gpus.sort_by_key(|gpu| gpu.id);
        if let Some(two) = gpus.windows(2).find(|two| two[0].id == two[1].id) {
            let cause = format!(
                "gpu {} stands twice, first on line {}",
                two[1].id, two[0].line
            );
            return Err(FileError::malformed(two[1].line, cause));
        }
        match (0..self.ranks).find(|&id| gpus.get(id as usize).is_none_or(|gpu| gpu.id != id)) {
            Some(id) => Err(FileError::wrong(None, format_args!("gpu {id} is missing"))),
            None => Ok(self.program),
        }
    }
}
