//! Each rank's block size.

use super::skew::Skew;
use super::{InputError, bare, from_file, is_list, ranks};
use crate::table::{Line, TableError, lines, size};
use crate::text::{parse_size, suggest};
use crate::{Layout, ProblemError, Spec};

const COLUMN: &[&str] = &["count", "counts", "bytes", "size", "sizes"];
/// What programs write for a value that they lack. On the first line it is no title.
const MISSING: &[&str] = &["na", "n/a", "nan", "null", "none", "inf"];

/// Bytes for each rank: a list, a file or a named skew.
///
/// ```
/// use gatherkit::input::Counts;
///
/// assert_eq!(Counts::load("4,0,1k")?.for_ranks(3), [4, 0, 1024]);
/// assert_eq!(Counts::load("ramp:mean=20")?.for_ranks(3), [10, 20, 30]);
/// # Ok::<(), gatherkit::input::InputError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts(Source);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Source {
    Listed(Vec<u64>),
    Skewed {
        skew: Skew,
        mean: Option<u64>,
        seed: Option<u64>,
    },
}

impl Counts {
    /// Reads a list such as `4,0,4`, a file of counts, or one of the skews `one-large`, `ramp`,
    /// `random` and `half-empty`, which take `:mean=1KiB,seed=0`.
    pub fn load(argument: &str) -> Result<Self, InputError> {
        let name = Spec::new(argument.split(':').next().unwrap_or(argument));
        let typed = bare(argument);
        if let Some(skew) = Skew::named(name.name()) {
            Self::skewed(skew, &argument.parse().map_err(InputError::new)?)
        } else if is_list(argument) && lines(&typed).nth(1).is_some() {
            Self::from_text(argument)
        } else if is_list(argument) {
            let line = lines(&typed).next().map_or(Ok(Vec::new()), list);
            Self::listed(line.map_err(InputError::new)?)
        } else {
            from_file(argument, &Skew::NAMES, Self::from_text)
        }
    }

    /// Reads the text of a count file: a list, a count to a line, or a table with a `bytes`
    /// column and perhaps a `rank` column.
    pub fn from_text(text: &str) -> Result<Self, InputError> {
        let text = &bare(text);
        let header = ranks::header(text, COLUMN, |_| false);
        // Beside `bytes`, a count is of elements.
        let column = |header| {
            [&["bytes"][..], COLUMN]
                .into_iter()
                .find_map(|names| Some((names, ranks::column(header, names)?)))
        };
        if let Some(header) = &header
            && let Some((names, column)) = column(header)
        {
            let name = &header.titles[column];
            let is_rival = |title: &&String| {
                *title != name && ranks::is_named(title, names) && name != "bytes"
                    || ["unit", "units"].contains(&title.as_str())
            };
            if let Some(other) = header.titles.iter().find(is_rival) {
                let cause = format!(
                    "the columns `{name}` and `{other}` can be read in two ways: give the counts \
                     in one column `bytes`, and no column of units"
                );
                return Err(TableError::at(header.line, cause).into());
            }
            if name
                .split(|c: char| !c.is_alphabetic())
                .skip(1)
                .any(is_unit)
            {
                return Err(InputError::new(format_args!(
                    "the column `{name}` has a unit: counts are bytes, or each has its own, as in 4KiB"
                )));
            }
            let mut above = lines(text).take_while(|line| line.number < header.line);
            if let Some(line) = above.find(|&line| list(line).is_ok_and(|row| !row.is_empty())) {
                let cause = "this looks like counts, but stands above the header: move it, or \
                             start it with #";
                return Err(line.error(cause).into());
            }
            if header.width() > 1 {
                return Self::listed(ranks::rows(header, text, |_, cells| count(&cells[column]))?);
            }
        }
        let numeric = |line: &Line| {
            let marks = [' ', '\t', '"', '\'', '[', '-', '+', ',', ';', '.'];
            let text = line.text.trim_matches(marks);
            text.starts_with(|c: char| c.is_ascii_digit() || c == '#')
                || MISSING.iter().any(|word| text.eq_ignore_ascii_case(word))
        };
        if header.is_none()
            && let Some(ranks) = ranks::header(text, &["rank"], |_| false)
            && ranks.titles == ["rank"]
        {
            let cause = "there is a column of ranks, and none called `bytes`";
            return Err(TableError::at(ranks.line, cause).into());
        }
        let titles = header.map_or(0, |header| header.line);
        let rows = lines(text).skip_while(|line| line.number <= titles || !numeric(line));
        let first = rows.clone().next().map_or(0, |line| line.number);
        if let Some(title) = lines(text).take_while(|line| line.number < first).last() {
            check_title(title)?;
        }
        // Only brackets tell a list that wraps from a table whose header we do not know.
        let bracketed = |line: Line| line.text.trim_start().starts_with('[');
        let column = rows.clone().nth(1).is_some() && !rows.clone().next().is_some_and(bracketed);
        let mut counts = Vec::new();
        for line in rows {
            let row = list(line).map_err(|cause| line.error(cause))?;
            if column && row.len() > 1 {
                return Err(line.error(format_args!(
                    "`{:.60}` could be several counts, a row of a table, or one number with commas: \
                     put one plain count on each line, or add the header `rank,bytes`",
                    line.text.trim()
                )).into());
            }
            counts.extend(row);
            if counts.len() > Layout::MAX_RANKS {
                break;
            }
        }
        Self::listed(counts)
    }

    /// How many ranks there are counts for. A skew fits any number.
    pub fn ranks(&self) -> Option<usize> {
        match &self.0 {
            Source::Listed(counts) => Some(counts.len()),
            Source::Skewed { .. } => None,
        }
    }

    /// A skew with this mean block size, unless it has one of its own or is a list.
    pub fn with_mean(&self, bytes: u64) -> Option<Self> {
        match self.0 {
            Source::Skewed {
                skew,
                mean: None,
                seed,
            } => Some(Self(Source::Skewed {
                skew,
                mean: Some(bytes),
                seed,
            })),
            _ => None,
        }
    }

    /// Seeds a skew that has no seed of its own.
    #[must_use]
    pub fn with_seed(mut self, default: u64) -> Self {
        if let Source::Skewed { seed, .. } = &mut self.0 {
            seed.get_or_insert(default);
        }
        self
    }

    /// The counts: a skew's for this many ranks, or the list whatever its length.
    pub fn for_ranks(&self, ranks: usize) -> Vec<u64> {
        match self.0 {
            Source::Listed(ref counts) => counts.clone(),
            Source::Skewed { skew, mean, seed } => {
                skew.counts(ranks, mean.unwrap_or(1024), seed.unwrap_or(0))
            }
        }
    }

    fn listed(counts: Vec<u64>) -> Result<Self, InputError> {
        match counts.len() {
            0 => Err(InputError::new(
                "there are no counts: expected bytes for each rank, such as 4,0,4",
            )),
            ranks if ranks > Layout::MAX_RANKS => Err(InputError::new(ProblemError::TooManyRanks)),
            _ => Ok(Self(Source::Listed(counts))),
        }
    }

    fn skewed(skew: Skew, spec: &Spec) -> Result<Self, InputError> {
        if let Some((key, _)) = spec
            .params()
            .find(|(key, _)| !["mean", "seed"].contains(key))
        {
            return Err(InputError::new(format_args!(
                "a skew has no parameter `{key}`: {}",
                suggest(key, ["mean", "seed"])
            )));
        }
        let mean = spec
            .get("mean")
            .map(parse_size)
            .transpose()
            .map_err(InputError::new)?;
        let seed = spec.get("seed").map(|seed| {
            seed.parse().map_err(|_| {
                InputError::new(format_args!("the seed `{seed}` is not a whole number"))
            })
        });
        Ok(Self(Source::Skewed {
            skew,
            mean,
            seed: seed.transpose()?,
        }))
    }
}

fn is_unit(word: &str) -> bool {
    word == "bits"
        || word.strip_suffix("bytes").is_some_and(|it| !it.is_empty())
        || parse_size(&format!("1{word}")).is_ok_and(|unit| unit > 1)
}

/// Refuses to skip the line above the counts if it changes what they mean.
fn check_title(line: Line) -> Result<(), TableError> {
    let mut words = line.text.split(|c: char| !c.is_alphanumeric());
    let is_scale =
        |word: &&str| word.len() > 1 && word.starts_with(char::is_alphabetic) && is_unit(word);
    if let Some(unit) = words.find(is_scale) {
        return Err(line.error(format_args!(
            "the title has a unit, `{unit}`: counts are bytes, or each has its own, as in 4KiB"
        )));
    }
    let opened = line.text.rsplit_once('[').map_or("", |parts| parts.1);
    if !opened.contains(']') && opened.contains(|c: char| c.is_ascii_digit()) {
        return Err(line.error("the list starts behind other text: delete what is before `[`"));
    }
    Ok(())
}

/// The counts of one line.
fn list(line: Line) -> Result<Vec<u64>, String> {
    let separator = line.separator();
    // R starts each line of a vector so, and Hydra each line of a rank.
    if let Some((label, rest)) = line.text.trim().split_once("] ")
        && label
            .strip_prefix('[')
            .is_some_and(|it| it.parse::<u64>().is_ok())
        && rest.trim_start().starts_with(|c: char| c.is_ascii_digit())
    {
        return Err(format!(
            "`{label}]` could be a label or a count: delete it, or its brackets"
        ));
    }
    let mut cells: Vec<String> = Vec::new();
    for cell in line.cells(separator) {
        let cell = cell.trim_matches(['[', ']', ' ', '\'']);
        match cells.last_mut() {
            Some(number) if separator == ' ' && cell.starts_with(char::is_alphabetic) => {
                number.push_str(cell)
            }
            _ => cells.push(cell.to_owned()),
        }
    }
    let filled = |cell: &String| !cell.is_empty();
    let cells = &cells[cells.iter().position(filled).unwrap_or(0)
        ..cells.iter().rposition(filled).map_or(0, |last| last + 1)];
    let grouped = |cell: &&String| {
        cell.len() == 3 && cell.starts_with('0') && cell.bytes().all(|c| c.is_ascii_digit())
    };
    match cells.iter().skip(1).find(grouped) {
        Some(cell) => Err(format!(
            "`{cell}` stands alone as a count: write thousands without a mark"
        )),
        None => cells.iter().map(|cell| count(cell)).collect(),
    }
}

/// One count, where a comma can only be a decimal comma or mark thousands.
fn count(cell: &str) -> Result<u64, String> {
    if cell.is_empty() {
        return Err("a count is missing: write 0 for an empty block".to_owned());
    }
    size(cell)
}
