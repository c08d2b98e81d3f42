//! Finds the tables of OSU and IMB in a job's log, where several ranks or jobs may be printing.

use super::MAX_TABLES;
use super::heading::{column_titles, imb_command, remark, title};
use super::prefix::{Prefix, speaker};
use super::rows::Rows;
use super::timings::{Timings, UNEQUAL};

/// Every table in the text, in order, and one more than the limit at most. One that cannot serve
/// carries the reason.
pub(super) fn read(text: &str) -> Vec<Timings> {
    let mut reader = Reader::default();
    for (number, line) in (1..).zip(text.lines()) {
        if reader.tables.len() <= MAX_TABLES {
            reader.line(
                number,
                &line.to_lowercase().replace(char::is_whitespace, " "),
            );
        }
    }
    reader.tables.into_iter().map(Rows::finish).collect()
}

/// One benchmark that is printing.
struct Voice {
    /// `None` if what looks like a rank changes from line to line, and so is a counter or a clock.
    speaker: Option<String>,
    /// What its title and the lines below it said.
    heading: Timings,
    /// Whether its title had no `#`, and so may be only a sentence of the log.
    unmarked: bool,
    /// The prefix of its open table, and that table's index.
    open: Option<(Prefix, usize)>,
}

#[derive(Default)]
struct Reader {
    voices: Vec<Voice>,
    tables: Vec<Rows>,
    /// `gatherkit bench` names the algorithm above a title in IMB's style.
    announced: Option<String>,
    /// Why the tables of the last run of IMB cannot serve.
    imb_refusal: Option<&'static str>,
}

impl Reader {
    fn line(&mut self, number: usize, line: &str) {
        let owner = self.owner(line);
        if let Some((at, mut heading)) = title(line) {
            heading.algorithm = heading.algorithm.or(self.announced.take());
            if let Some(algorithm) = &heading.algorithm {
                heading.name = format!("{} {algorithm}", heading.name);
                if heading.is_v {
                    heading.refuse(UNEQUAL);
                }
            }
            if let Some(reason) = self.imb_refusal.filter(|_| heading.name.starts_with("IMB")) {
                heading.refuse(reason);
            }
            self.silence(owner);
            self.voices.retain(|it| !it.unmarked || it.open.is_some());
            let voice = self.begin(speaker(&line[..at]), heading);
            self.voices[voice].unmarked = !line[..at].trim_end().ends_with('#');
        } else if let Some((at, titles)) = column_titles(line) {
            self.open(number, owner, &line[..at], titles);
        } else if let Some((_, algorithm)) = line.split_once("# algorithm: ") {
            self.announced = Some(algorithm.trim().to_owned());
        } else if line.contains("all processes entering mpi_finalize") {
            self.silence(owner);
        } else if let Some((voice, table, rest)) = owner {
            // OSU goes through its sizes again for each datatype, under a header but no title.
            if rest.contains("datatype:") {
                self.voices[voice].open = None;
            } else if self.tables[table].is_ended_by(rest) {
                self.silence(owner);
            } else {
                self.tables[table].take(number, rest);
            }
        } else if let Some(voice) = self.waiting(line.split('#').next().unwrap_or(line)) {
            remark(&mut self.voices[voice].heading, number, line);
        } else if let Some((_, table)) = self.voices.last().and_then(|it| it.open.as_ref()) {
            self.tables[*table].overhear(number, line);
        }
        self.imb_refusal = imb_command(line).unwrap_or(self.imb_refusal);
    }

    /// The voice and the open table whose prefix the line has, and the rest of the line.
    fn owner<'a>(&self, line: &'a str) -> Option<(usize, usize, &'a str)> {
        let claims = self.voices.iter().enumerate().filter_map(|(index, voice)| {
            let (prefix, table) = voice.open.as_ref()?;
            let (own, rest) = prefix.split(line)?;
            let is_ours = voice.speaker.as_ref().is_none_or(|it| *it == speaker(own));
            is_ours.then(|| (prefix.length(), (index, *table, rest)))
        });
        claims.max_by_key(|claim| claim.0).map(|claim| claim.1)
    }

    /// The voice that has yet to print its header: that with this prefix, or else the latest.
    fn waiting(&self, prefix: &str) -> Option<usize> {
        let speaker = Some(speaker(prefix));
        let waiting = (0..self.voices.len()).filter(|&it| self.voices[it].open.is_none());
        waiting.max_by_key(|&it| self.voices[it].speaker == speaker)
    }

    fn silence(&mut self, owner: Option<(usize, usize, &str)>) {
        if let Some((voice, ..)) = owner {
            self.voices.remove(voice);
        }
    }

    fn begin(&mut self, speaker: String, heading: Timings) -> usize {
        /// Each line is tried against every voice, so their number bounds the time.
        const MAX_VOICES: usize = 64;
        let speaker = Some(speaker);
        self.voices.retain(|voice| voice.speaker != speaker);
        self.voices
            .drain(..(self.voices.len() + 1).saturating_sub(MAX_VOICES));
        self.voices.push(Voice {
            speaker,
            heading,
            unmarked: false,
            open: None,
        });
        self.voices.len() - 1
    }

    fn open(
        &mut self,
        number: usize,
        owner: Option<(usize, usize, &str)>,
        before: &str,
        titles: Vec<String>,
    ) {
        // The header's own `#`, and the marks of Markdown and CSV, are not in front of each row.
        let before = before.trim_end_matches(['*', '`']);
        let unmarked = before.trim_end().strip_suffix('#').unwrap_or(before);
        let prefix = unmarked.trim_end_matches(['\\', '"', '*', '`']);
        let prefix = prefix.trim_end().strip_suffix('|').unwrap_or(prefix);
        let speaker = speaker(prefix);
        let voice = match (self.waiting(prefix), owner) {
            (Some(voice), _) => voice,
            // A header that is printed again, as at the top of a page.
            (None, Some((_, table, _))) if self.tables[table].titles == titles => return,
            (None, _) => {
                let mut untitled = Timings::new("a table with no title".to_owned(), 0, None);
                untitled.refuse("without its title line, nothing says which benchmark it is");
                self.silence(owner);
                self.begin(speaker.clone(), untitled)
            }
        };
        let voice = &mut self.voices[voice];
        voice.speaker.take_if(|titled| *titled != speaker);
        voice.open = Some((Prefix::new(prefix), self.tables.len()));
        let table = Timings {
            line: number,
            ..voice.heading.clone()
        };
        self.tables.push(Rows::new(table, titles));
    }
}
