//! Tables of transfers, written in Python.

use std::ops::Range;

use gatherkit::schedule::{TableBuilder, TransferTable};
use gatherkit::{Collective, Layout, Rank};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyRange, PyRangeMethods};

use crate::{detached, usage};

/// What an algorithm's function writes its messages to.
#[pyclass(module = "gatherkit")]
pub(crate) struct Builder {
    table: Option<TableBuilder>,
    /// How many ranks there are. Rank r starts with block r.
    #[pyo3(get)]
    ranks: u32,
    /// The rank at which a gather ends.
    #[pyo3(get)]
    root: u32,
    /// Into how many pieces each block is cut.
    #[pyo3(get)]
    pieces: u32,
    nodes: Vec<u32>,
    step: u64,
}

#[pymethods]
impl Builder {
    #[new]
    fn new(
        name: &str,
        collective: &str,
        nodes: Vec<u32>,
        root: u32,
        pieces: u32,
    ) -> PyResult<Self> {
        let collective: Collective = collective.parse().map_err(usage)?;
        let ranks = nodes.len().min(Layout::MAX_RANKS + 1);
        if (ranks as u32).checked_mul(pieces).is_none() {
            return Err(usage(format_args!(
                "{pieces} pieces are too many for {ranks} ranks"
            )));
        }
        let mut table = TransferTable::builder(name, collective, ranks, pieces);
        table.root(Rank::new(root));
        Ok(Self {
            table: Some(table),
            ranks: ranks as u32,
            root,
            pieces,
            nodes,
            step: 0,
        })
    }

    /// The number of the node that `rank` is on.
    fn node(&self, rank: i64) -> PyResult<u32> {
        Ok(self.nodes[within("rank", rank, self.ranks)? as usize])
    }

    /// Sends one message from rank `source` to rank `target`, and returns its number.
    ///
    /// `blocks` is one block or several, and `piece` takes only that piece of each. A rank starts
    /// its sends in the order that they were written, each when it has what it carries. `step`
    /// sorts this message and those after it into another order. `after` makes it wait for an
    /// earlier message, or several, that its source sends or receives.
    #[pyo3(signature = (source, target, blocks, *, piece=None, step=None, after=None))]
    fn send(
        &mut self,
        source: i64,
        target: i64,
        blocks: &Bound<'_, PyAny>,
        piece: Option<i64>,
        step: Option<u64>,
        after: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<usize> {
        let (ranks, pieces) = (self.ranks, self.pieces);
        let (from, to) = (
            within("rank", source, ranks)?,
            within("rank", target, ranks)?,
        );
        if from == to {
            return Err(usage(format_args!("rank {from} sends to itself")));
        }
        let piece = piece.map(|it| within("piece", it, pieces)).transpose()?;
        let of_block = |block| {
            let first = within("block", block, ranks)? * pieces;
            PyResult::Ok(piece.map_or(first..first + pieces, |it| first + it..first + it + 1))
        };
        let run = match blocks.cast::<PyRange>() {
            Ok(run) if piece.is_none() && run.step()? == 1 && run.start()? < run.stop()? => {
                Some(of_block(run.start()? as i64)?.start..of_block(run.stop()? as i64 - 1)?.end)
            }
            _ if blocks.is_instance_of::<PyInt>() => Some(of_block(blocks.extract()?)?),
            _ => None,
        };
        let packed: Vec<Range<u32>> = match run {
            Some(_) => Vec::new(),
            None => numbers(blocks, of_block)?,
        };
        let is_earlier =
            |id| usize::try_from(id).map_err(|_| usage(format_args!("there is no message {id}")));
        let after = after.map(|it| numbers(it, is_earlier)).transpose()?;
        self.step = step.unwrap_or(self.step);
        let table = self.table.as_mut().ok_or_else(built)?;
        let id = match run {
            Some(run) => table.send(self.step, from, to, run),
            None => table.send_packed(self.step, from, to, packed),
        };
        after
            .into_iter()
            .flatten()
            .for_each(|earlier| table.after(id, earlier));
        if id >= TransferTable::MAX_TRANSFERS {
            return Err(usage(format_args!("the limit is {id} messages")));
        }
        Ok(id)
    }

    fn _build(&mut self, py: Python<'_>) -> PyResult<Schedule> {
        let table = self.table.take().ok_or_else(built)?;
        let first = self.nodes.first();
        let each = (self.nodes.iter())
            .take_while(|&node| Some(node) == first)
            .count();
        detached(py, || table.build().map(|table| Schedule(table, each)))
    }
}

fn built() -> PyErr {
    usage("this schedule is finished: send only inside the algorithm's function")
}

fn within(what: &str, number: i64, count: u32) -> PyResult<u32> {
    let last = count.saturating_sub(1);
    let number32 = u32::try_from(number).ok().filter(|&it| it < count);
    number32.ok_or_else(|| {
        usage(format_args!(
            "there is no {what} {number}: they go from 0 to {last}"
        ))
    })
}

/// Reads one whole number, or any number of them.
fn numbers<T>(given: &Bound<'_, PyAny>, read: impl Fn(i64) -> PyResult<T>) -> PyResult<Vec<T>> {
    match given.try_iter() {
        Ok(each) => each.map(|number| read(number?.extract()?)).collect(),
        Err(_) => Ok(vec![read(given.extract()?)?]),
    }
}

/// An algorithm for one number of ranks, as a checked table of messages. Its length is theirs.
#[pyclass(frozen, module = "gatherkit")]
pub(crate) struct Schedule(pub(crate) TransferTable, usize);

#[pymethods]
impl Schedule {
    /// Its name in results.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// "gather" or "allgather".
    #[getter]
    fn collective(&self) -> String {
        self.0.collective().to_string()
    }

    /// The number of ranks that it is for.
    #[getter]
    fn ranks(&self) -> usize {
        self.0.ranks()
    }

    /// The ranks on each node of the job that it was written for.
    #[getter]
    fn ranks_per_node(&self) -> usize {
        self.1
    }

    /// The root, if it is a gather.
    #[getter]
    fn root(&self) -> Option<u32> {
        self.0.root().map(Rank::get)
    }

    fn __len__(&self) -> usize {
        self.0.transfers().len()
    }

    fn __repr__(&self) -> String {
        let (name, ranks, messages) = (self.name(), self.ranks(), self.__len__());
        format!(
            "<Schedule {name}: {} of {ranks} ranks in {messages} messages>",
            self.collective()
        )
    }
}
