//! Which step waits for which: in its thread block, by a dependency, or for a message.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::{Block, FileError, Program};
use crate::figures::grouped;

/// The most steps that are visited in all, to show that no two steps race.
const MAX_EFFORT: usize = 100_000_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    /// The step before it in its thread block.
    pub(super) previous: Option<usize>,
    pub(super) awaited: Option<usize>,
    /// The step whose message it receives.
    pub(super) sender: Option<usize>,
}

impl Links {
    fn all(self) -> impl Iterator<Item = usize> {
        [self.awaited, self.previous, self.sender]
            .into_iter()
            .flatten()
    }
}

pub(super) struct Graph<'a> {
    program: &'a Program,
    pub(super) links: Vec<Links>,
    /// Every step, after those that it waits for, and each step's place there.
    pub(super) order: Vec<usize>,
    places: Vec<usize>,
    /// For each step, the last search that came to it.
    visited: Vec<usize>,
    effort: usize,
}

impl<'a> Graph<'a> {
    pub(super) fn new(program: &'a Program) -> Result<Self, FileError> {
        let mut links = vec![Links::default(); program.steps.len()];
        link_dependencies(program, &mut links)?;
        link_messages(program, &mut links)?;
        let order = order(program, &links)?;
        let mut places = vec![0; order.len()];
        (order.iter().enumerate()).for_each(|(place, &step)| places[step] = place);
        Ok(Self {
            program,
            visited: vec![0; links.len()],
            links,
            order,
            places,
            effort: 0,
        })
    }

    /// Whether `earlier` is sure to be done when `step`, of the same GPU, starts to move chunks.
    pub(super) fn is_before(&mut self, earlier: usize, step: usize) -> Result<bool, FileError> {
        let block = self.program.steps[earlier].block;
        let mut queue = VecDeque::new();
        // Nearly all order is kept within a GPU, and that search is short.
        for follows_messages in [false, true] {
            let search = self.spend(step)?;
            let mut next = Some(step);
            while let Some(at) = next {
                if self.program.steps[at].block == block && at >= earlier {
                    return Ok(true);
                }
                self.spend(step)?;
                let sender = self.links[at].sender.filter(|_| follows_messages);
                for before in (Links {
                    sender,
                    ..self.links[at]
                })
                .all()
                {
                    if self.places[before] >= self.places[earlier] && self.visited[before] != search
                    {
                        self.visited[before] = search;
                        queue.push_back(before);
                    }
                }
                next = queue.pop_front();
            }
        }
        Ok(false)
    }

    /// Counts one visit, and returns how many there have been.
    fn spend(&mut self, step: usize) -> Result<usize, FileError> {
        self.effort += 1;
        if self.effort <= MAX_EFFORT {
            return Ok(self.effort);
        }
        let limit = grouped(MAX_EFFORT);
        let cause =
            format!("ruling out races takes more than the limit of {limit} visits to steps");
        Err(FileError::malformed(self.program.steps[step].line, cause))
    }
}

fn link_dependencies(program: &Program, links: &mut [Links]) -> Result<(), FileError> {
    let mut by_id: FxHashMap<(u32, u32), &Block> = FxHashMap::default();
    // A wait ends when the thread block announces that step or a later one.
    let mut announcer = vec![None; links.len()];
    for block in &program.blocks {
        if let Some(first) = by_id.insert((block.gpu, block.id), block) {
            let (id, line) = (block.id, first.line);
            let cause = format!("thread block {id} stands twice, first on line {line}");
            return Err(FileError::malformed(block.line, cause));
        }
        let mut next = None;
        for step in block.steps.clone().rev() {
            next = Some(step)
                .filter(|_| program.steps[step].announces)
                .or(next);
            announcer[step] = next;
            links[step].previous = (step > block.steps.start).then(|| step - 1);
        }
    }
    for (step, links) in links.iter_mut().enumerate() {
        let Some((id, index)) = program.steps[step].awaits else {
            continue;
        };
        let wrong = |why| {
            let cause = format!("it waits for step {index} of thread block {id}, {why}");
            program.wrong(step, cause)
        };
        let block = by_id.get(&(program.gpu_of(step), id));
        let awaited = block.and_then(|block| block.steps.clone().nth(index as usize));
        let awaited = awaited.ok_or_else(|| wrong("and there is none"))?;
        let announcer = announcer[awaited].ok_or_else(|| wrong("which lacks hasdep=\"1\""))?;
        links.awaited = Some(announcer);
    }
    Ok(())
}

/// Sends meet receives in order, for each sender, receiver and channel.
fn link_messages(program: &Program, links: &mut [Links]) -> Result<(), FileError> {
    let mut channels: BTreeMap<(u32, u32, u32), [Vec<usize>; 2]> = BTreeMap::new();
    for (index, step) in program.steps.iter().enumerate() {
        let block = &program.blocks[step.block];
        let ends = [
            (step.sends, block.send, "send"),
            (step.receives, block.recv, "recv"),
        ];
        for (side, (_, peer, key)) in ends.into_iter().enumerate().filter(|(_, end)| end.0) {
            let Some(peer) = peer.filter(|&peer| peer != block.gpu) else {
                let cause = format!("its thread block's `{key}` names no other gpu");
                return Err(program.wrong(index, cause));
            };
            let [from, to] = [[block.gpu, peer], [peer, block.gpu]][side];
            let own = &mut channels.entry((from, to, block.channel)).or_default()[side];
            let other = own.last().map(|&last| program.steps[last].block);
            if let Some(other) = other.filter(|&other| other != step.block) {
                let (id, channel) = (program.blocks[other].id, block.channel);
                let cause =
                    format!("thread block {id} too has {key}=\"{peer}\" on channel {channel}");
                return Err(program.wrong(index, cause));
            }
            own.push(index);
        }
    }
    for ((from, to, channel), [sends, receives]) in channels {
        let (sent, received) = (sends.len(), receives.len());
        if let Some(&extra) = sends.get(received).or(receives.get(sent)) {
            return Err(program.wrong(extra, format_args!(
                "it has no match: on channel {channel}, gpu {from} has {sent} sends to gpu {to}, which has {received} receives"
            )));
        }
        for (send, receive) in sends.into_iter().zip(receives) {
            let [sent, taken] = [send, receive].map(|step| &program.steps[step]);
            if sent.count != taken.count {
                return Err(program.wrong(
                    receive,
                    format_args!(
                        "it has cnt=\"{}\", and its send on line {} has cnt=\"{}\"",
                        taken.count, sent.line, sent.count
                    ),
                ));
            }
            links[receive].sender = Some(send);
        }
    }
    Ok(())
}

/// The runtimes buffer what is sent, so a send does not wait for its receive here.
fn order(program: &Program, links: &[Links]) -> Result<Vec<usize>, FileError> {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        New,
        OnPath,
        Done,
    }
    let (mut states, mut order) = (vec![State::New; links.len()], Vec::new());
    let mut path = Vec::new();
    for first in 0..links.len() {
        path.extend(Some(first).filter(|_| states[first] == State::New));
        while let Some(&step) = path.last() {
            states[step] = State::OnPath;
            match links[step].all().find(|&it| states[it] != State::Done) {
                Some(before) if states[before] == State::OnPath => {
                    let cycle = path.iter().skip_while(|&&it| it != before).skip(1).take(12);
                    let lines = cycle.map(|&it| format!("line {}, then ", program.steps[it].line));
                    let lines = String::from_iter(lines);
                    let cause = format!("deadlock: it waits for {lines}in the end itself");
                    return Err(program.wrong(before, cause));
                }
                Some(before) => path.push(before),
                None => {
                    states[step] = State::Done;
                    order.extend(path.pop());
                }
            }
        }
    }
    Ok(order)
}
