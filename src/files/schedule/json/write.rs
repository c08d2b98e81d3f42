//! Writes a table as JSON.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::ops::Range;

use super::FORMAT;
use crate::schedule::TransferTable;

pub(crate) fn write(table: &TransferTable, out: impl Write) -> io::Result<()> {
    let (mut out, each) = (BufWriter::with_capacity(1 << 16, out), table.pieces());
    writeln!(out, "{{\n  \"format\": {FORMAT},")?;
    writeln!(out, "  \"collective\": \"{}\",", table.collective())?;
    writeln!(
        out,
        "  \"ranks\": {},\n  \"pieces\": {each},",
        table.ranks()
    )?;
    if let Some(root) = table.root() {
        writeln!(out, "  \"root\": {root},")?;
    }
    write!(out, "  \"transfers\": [")?;
    let mut parts = Vec::new();
    for (id, transfer) in table.transfers().enumerate() {
        let (step, from, to) = (transfer.step(), transfer.from(), transfer.to());
        let comma = if id == 0 { "" } else { "," };
        write!(
            out,
            "{comma}\n    {{\"step\":{step},\"from\":{from},\"to\":{to},"
        )?;
        parts.clear();
        parts.extend(
            transfer
                .pieces()
                .iter()
                .flat_map(|it| cut(it.clone(), each)),
        );
        match &parts[..] {
            [part] => write!(out, "{part}")?,
            _ if parts.iter().all(|part| part.pieces.is_none()) => {
                list(&mut out, "\"block\"", parts.iter().map(|part| &part.blocks))?
            }
            _ => list(
                &mut out,
                "\"parts\"",
                parts.iter().map(|it| format!("{{{it}}}")),
            )?,
        }
        if transfer.after().next().is_some() {
            list(&mut out, ",\"after\"", transfer.after())?;
        }
        out.write_all(b"}")?;
    }
    writeln!(out, "\n  ]\n}}")?;
    out.flush()
}

fn list(
    out: &mut impl Write,
    key: &str,
    items: impl Iterator<Item = impl fmt::Display>,
) -> io::Result<()> {
    write!(out, "{key}:[")?;
    for (index, item) in items.enumerate() {
        write!(out, "{}{item}", if index == 0 { "" } else { "," })?;
    }
    out.write_all(b"]")
}

/// Whole blocks, or some pieces of one.
struct Written {
    blocks: Span,
    pieces: Option<Span>,
}

struct Span(Range<u32>);

fn cut(mut range: Range<u32>, each: u32) -> impl Iterator<Item = Written> {
    std::iter::from_fn(move || {
        let (block, piece, len) = (range.start / each, range.start % each, range.len() as u32);
        let (blocks, pieces, taken) = match piece == 0 && len >= each {
            _ if len == 0 => return None,
            true => (len / each, None, len / each * each),
            false => {
                let taken = len.min(each - piece);
                (1, Some(Span(piece..piece + taken)), taken)
            }
        };
        range.start += taken;
        let blocks = Span(block..block + blocks);
        Some(Written { blocks, pieces })
    })
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"block\":{}", self.blocks)?;
        (self.pieces.iter()).try_for_each(|pieces| write!(f, ",\"piece\":{pieces}"))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.start, self.0.end - 1) {
            (first, last) if first == last => write!(f, "{first}"),
            (first, last) => write!(f, "\"{first}-{last}\""),
        }
    }
}
