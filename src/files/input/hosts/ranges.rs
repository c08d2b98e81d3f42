//! Slurm's host lists.

use crate::Layout;
use crate::input::InputError;

/// The longest name that DNS allows.
const LONGEST_NAME: usize = 253;

/// The names in a list of hosts with ranges, as Slurm writes them. Leading zeros set a number's
/// width, and of several ranges in one name the last counts fastest.
///
/// ```
/// let names = gatherkit::input::expand_hosts("ant[09-10,15],r[1-2]n7")?;
/// assert_eq!(names, ["ant09", "ant10", "ant15", "r1n7", "r2n7"]);
/// # Ok::<(), gatherkit::input::InputError>(())
/// ```
pub fn expand_hosts(list: &str) -> Result<Vec<String>, InputError> {
    let mut names = Vec::new();
    for pattern in split(list, |c| c == ',' || c.is_whitespace()) {
        names.extend(expand(pattern, names.len()).map_err(InputError::new)?);
    }
    Ok(names)
}

/// How many names [`expand_hosts`] would give, without making them.
#[doc(hidden)]
pub fn count_hosts(list: &str) -> Result<usize, InputError> {
    let mut patterns = split(list, |c| c == ',' || c.is_whitespace());
    let count = patterns.try_fold(0, |count, pattern| {
        parse(pattern, count).map(|it| count + it.2)
    });
    count.map_err(InputError::new)
}

/// The list that [`expand_hosts`] turns into these names, in this order.
///
/// ```
/// let names = ["ant09", "ant10", "ant15", "bee", "r1n7"];
/// assert_eq!(gatherkit::input::compress_hosts(&names), "ant[09-10,15],bee,r1n7");
/// ```
pub fn compress_hosts(names: &[impl AsRef<str>]) -> String {
    let parts = names.iter().map(|name| numbered(name.as_ref()));
    let parts: Vec<_> = parts.collect();
    let follows = |a: &Numbered, b: &Numbered| {
        let next = a.number.and_then(|number| number.checked_add(1));
        next.is_some_and(|next| format!("{next:0width$}", width = a.digits.len()) == b.digits)
    };
    let alike = parts.chunk_by(|a, b| {
        a.number.and(b.number).is_some() && (a.prefix, a.suffix) == (b.prefix, b.suffix)
    });
    let patterns = alike.map(|alike| {
        let ranges = alike.chunk_by(follows).map(|run| match run {
            [first, .., last] => format!("{}-{}", first.digits, last.digits),
            _ => run[0].digits.to_owned(),
        });
        let (ranges, Numbered { prefix, suffix, .. }) =
            (Vec::from_iter(ranges).join(","), alike[0]);
        match alike.len() {
            1 => format!("{prefix}{ranges}{suffix}"),
            _ => format!("{prefix}[{ranges}]{suffix}"),
        }
    });
    Vec::from_iter(patterns).join(",")
}

/// A name, cut around its last digits.
#[derive(Clone, Copy)]
struct Numbered<'a> {
    prefix: &'a str,
    digits: &'a str,
    number: Option<u32>,
    suffix: &'a str,
}

fn numbered(name: &str) -> Numbered<'_> {
    let head = name.trim_end_matches(|c: char| !c.is_ascii_digit());
    let prefix = head.trim_end_matches(|c: char| c.is_ascii_digit());
    let (digits, suffix) = (&head[prefix.len()..], &name[head.len()..]);
    Numbered {
        prefix,
        digits,
        number: digits.parse().ok(),
        suffix,
    }
}

/// The words of `text`. Nothing in brackets parts them.
pub(super) fn split(text: &str, is_gap: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let words = text.split(move |c| {
        inside = c == '[' || (inside && c != ']');
        !inside && is_gap(c)
    });
    words.filter(|word| !word.is_empty())
}

/// The ranges in one pair of brackets, and the text after them.
type Part<'a> = (Vec<(u32, u32, usize)>, &'a str);

/// A pattern's prefix, its parts and its number of names, if those stay within the limit after
/// `others`.
fn parse(pattern: &str, others: usize) -> Result<(&str, Vec<Part<'_>>, usize), String> {
    let fail = |cause: &str| format!("`{:.60}` {cause}", pattern.escape_debug().to_string());
    let mut pieces = pattern.split('[');
    let prefix = pieces.next().unwrap_or(pattern);
    let (mut parts, mut count, mut length) = (Vec::new(), 1usize, prefix.len());
    for piece in pieces {
        let (inside, suffix) = piece.split_once(']').ok_or_else(|| fail("lacks a `]`"))?;
        let ranges: Option<Vec<_>> = inside.split(',').map(range).collect();
        let ranges = ranges.ok_or_else(|| fail("is not a range of hosts such as n[01-04,07]"))?;
        let sizes = ranges
            .iter()
            .map(|(low, high, _)| (high - low) as usize + 1);
        count = count.saturating_mul(sizes.sum());
        length += suffix.len() + ranges.iter().map(|range| range.2).max().unwrap_or(0);
        parts.push((ranges, suffix));
    }
    if length > LONGEST_NAME {
        return Err(fail("is too long for a host name"));
    }
    if count.saturating_add(others) > Layout::MAX_RANKS {
        let limit = format!("makes too many hosts: the limit is {}", Layout::MAX_RANKS);
        return Err(fail(&limit));
    }
    Ok((prefix, parts, count))
}

/// The names that one pattern stands for, if they stay within the limit after `others`.
pub(super) fn expand(pattern: &str, others: usize) -> Result<Vec<String>, String> {
    let (prefix, parts, _) = parse(pattern, others)?;
    let mut names = vec![prefix.to_owned()];
    for (ranges, suffix) in &parts {
        let longer = names.iter().flat_map(|name| {
            ranges.iter().flat_map(move |&(low, high, width)| {
                (low..=high).map(move |number| format!("{name}{number:0width$}{suffix}"))
            })
        });
        names = longer.collect();
    }
    Ok(names)
}

/// The ends of `07-12` or `07`, and the least width of its numbers.
fn range(text: &str) -> Option<(u32, u32, usize)> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let (low, high) = (low.trim(), high.trim());
    Some((low.parse().ok()?, high.parse().ok()?, low.len())).filter(|ends| ends.0 <= ends.1)
}
