//! Late arrivals that name their ranks, typed or in a file.

use std::path::PathBuf;

use gatherkit::Layout;
use gatherkit::figures::{counted, grouped};
use gatherkit::table::{Column, Header, Sheet, TableError, lines, needed, uncommented};
use gatherkit::text::read_file;

use super::units::parse_time;
use crate::Time;

const RANK: Column = &["rank"];
/// A title's ending is the unit of its bare numbers.
#[rustfmt::skip]
const LATE: Column = &[
    "late_us", "late_ns", "late_ms", "late_s", "late",
    "arrival_us", "arrival_ns", "arrival_ms", "arrival_s", "arrival",
    "delay_us", "delay_ns", "delay_ms", "delay_s", "delay",
    "time_us", "time_ns", "time_ms", "time_s", "time",
];

/// How late each rank is. Those past the end of the list are on time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Arrivals {
    pub(super) times: Vec<Time>,
    pub(super) files: Vec<PathBuf>,
    /// The length of a list with no ranks beside it, which is meant for a job of just that size.
    listed: Option<usize>,
}

impl Arrivals {
    pub(super) fn of(&self, rank: u32) -> Time {
        self.times.get(rank as usize).copied().unwrap_or_default()
    }

    pub(super) fn check(&self, ranks: usize) -> Result<(), String> {
        let job = || counted(ranks, "rank");
        match self.listed {
            Some(listed) if listed != ranks => Err(format!(
                "the noise lists {}, but the job has {}; a `rank` column names only some",
                counted(listed, "arrival"),
                job()
            )),
            _ if self.times.len() > ranks => Err(format!(
                "the noise makes rank {} late, but the job has {}",
                self.times.len() - 1,
                job()
            )),
            _ => Ok(()),
        }
    }

    /// Delays a rank, or a range such as `8-15`.
    pub(super) fn add_ranks(&mut self, ranks: &str, late: Time) -> Result<(), String> {
        let (first, last) = ranks.split_once('-').unwrap_or((ranks, ranks));
        match [first, last].map(|rank| rank.trim().parse()) {
            [Ok(first), Ok(last)] if first <= last => {
                (first..=last).rev().try_for_each(|it| self.add(it, late))
            }
            _ => Err(format!("`{ranks}` is not a rank, or a range such as 8-15")),
        }
    }

    fn add(&mut self, rank: u64, late: Time) -> Result<(), String> {
        if rank >= Layout::MAX_RANKS as u64 {
            let limit = grouped(Layout::MAX_RANKS);
            return Err(format!("rank {rank} is past the limit of {limit} ranks"));
        }
        let (rank, known) = (rank as usize, self.times.len());
        self.times.resize(known.max(rank + 1), Time::ZERO);
        self.times[rank] += late;
        Ok(())
    }

    pub(super) fn add_file(&mut self, path: &str) -> Result<(), String> {
        let text = read_file(path).map_err(|error| error.to_string())?;
        self.files.push(path.into());
        (self.add_table(&uncommented(&text))).map_err(|error| format!("{path}: {error}"))
    }

    fn add_table(&mut self, text: &str) -> Result<(), TableError> {
        if Header::find(text, &[LATE]).is_err() {
            return self.add_list(text);
        }
        let sheet = Sheet::read(text, &[LATE])?;
        let mut titles = LATE.chunks(1).filter(|it| sheet.position(it).is_some());
        let title = titles.next().unwrap_or(LATE);
        if let Some(other) = titles.next() {
            let cause = format!("`{}` and `{}` could both be the times", title[0], other[0]);
            return Err(TableError::at(sheet.header.line, cause));
        }
        let unit = title[0].split_once('_').map_or("", |(_, unit)| unit);
        let mut seen = rustc_hash::FxHashSet::default();
        for (place, record) in (0..).zip(&sheet.records) {
            let rank = match sheet.position(RANK) {
                Some(_) => needed(sheet.whole(record, RANK)?, record, RANK)?,
                None => place,
            };
            let fail = |cause: String| TableError::at(record.line, cause);
            let cell = needed(sheet.text(record, title), record, title)?;
            let late = match cell.ends_with(['s', 'S', 'c']) {
                true => parse_time(cell),
                false => {
                    let number = needed(sheet.number(record, title)?, record, title)?;
                    parse_time(&format!("{number}{unit}"))
                }
            };
            if !seen.insert(rank) {
                return Err(fail(format!("rank {rank} is given twice")));
            }
            let late = late.map_err(|why| fail(format!("`{cell}`: {why}")))?;
            self.add(rank, late).map_err(fail)?;
        }
        if sheet.position(RANK).is_none() {
            self.listed = Some(sheet.records.len());
        }
        Ok(())
    }

    fn add_list(&mut self, text: &str) -> Result<(), TableError> {
        for (rank, line) in (0..).zip(lines(text)) {
            let cell = line.text.trim().trim_matches(['"', ',', ';']);
            let late = parse_time(cell).map_err(|why| {
                line.error(format_args!(
                    "`{cell}`: {why}; write one time to a line, or a table under the header `rank,late_us`"
                ))
            })?;
            self.add(rank, late).map_err(|why| line.error(why))?;
        }
        self.listed = Some(lines(text).count());
        match self.listed {
            Some(0) => Err(TableError::whole("it has no times")),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<f64>, String> {
        let mut arrivals = Arrivals::default();
        let read = arrivals.add_table(&uncommented(text));
        read.map_err(|error| error.to_string())?;
        arrivals.check(3)?;
        Ok(Vec::from_iter((0..3).map(|rank| arrivals.of(rank).as_us())))
    }

    #[test]
    fn ordinary_forms_give_the_same_times() {
        for text in [
            "0\n2.5us\n1 ms # the straggler\n",
            "late_us\n0\n2,5\n1000\n",
            "\u{feff}Run 4\r\nRank;Arrival (µs)\r\n2;1000\r\n1;2,5\r\n",
            "host,rank,delay_s\nb,1,2.5e-6\nc,2,0.001\n",
            "rank\ttime\n1\t2500 ns\n2\t1ms\n",
        ] {
            assert_eq!(read(text), Ok(vec![0.0, 2.5, 1000.0]), "{text:?}");
        }
    }

    #[test]
    fn faults_name_their_cause() {
        for (text, cause) in [
            ("0\n5\n7\n", "line 2: `5`: a time needs one of the units"),
            ("rank,late\n1,5\n", "line 2: `5`: a time needs"),
            ("rank,late_us\n1,5\n1,6\n", "line 3: rank 1 is given twice"),
            ("rank,late_us\n1,-5\n", "line 2: `-5`"),
            ("rank,late_us\n99999999999,5\n", "past the limit"),
            ("rank,late_us\n3,5\n", "makes rank 3 late"),
            ("late_us,time_s\n1,5\n", "could both be"),
            ("1us\n2us\n", "lists 2 arrivals, but the job has 3"),
            ("", "no times"),
        ] {
            let message = read(text).unwrap_err();
            assert!(message.contains(cause), "{text:?}: {message}");
        }
    }
}
