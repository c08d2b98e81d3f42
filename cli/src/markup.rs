//! Tables as LaTeX and Markdown, ready to paste.

use serde_json::{Map, Value};

use crate::output::{grouped, microseconds};

/// Fields that say how a row came about, or repeat another. A page has no room for them.
const UNSHOWN: &str = "key model machine settings seed repeat ran time_ps candidates pruned \
    budget_spent past_limit in_place min_us p25_us p75_us p99_us max_us median_low_us \
    median_high_us";
/// Fields that go in the caption if all rows agree.
const OF_THE_JOB: &str =
    "job collective algorithm nodes ranks bytes placement counts root noise runs";
/// About the characters that fit the text of an article. A wider table gets smaller type.
const WIDE: usize = 64;
/// LaTeX breaks the lines of a column that has more characters than this.
const LONG: usize = 28;
/// Letters that pdfLaTeX does not know, each followed by its name in a formula.
const SIGNS: &str = r"
    µ\mu ×\times ÷\div −- ≤\le ≥\ge ≈\approx ≠\ne ∞\infty ⌈\lceil ⌉\rceil ⌊\lfloor ⌋\rfloor
    √\surd α\alpha β\beta γ\gamma δ\delta ε\varepsilon ζ\zeta η\eta θ\theta ι\iota κ\kappa
    λ\lambda μ\mu ν\nu ξ\xi π\pi ρ\rho σ\sigma τ\tau υ\upsilon φ\phi χ\chi ψ\psi ω\omega Γ\Gamma
    Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Φ\Phi Ψ\Psi Ω\Omega";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Markup {
    Latex,
    Markdown,
}

/// A table in plain words, none of which becomes markup.
#[derive(Default)]
pub(crate) struct Grid {
    pub(crate) caption: String,
    /// Each column's title, and whether it holds numbers.
    pub(crate) columns: Vec<(String, bool)>,
    /// Each cell's text, and whether it is a winner.
    pub(crate) lines: Vec<Vec<(String, bool)>>,
    pub(crate) notes: Vec<String>,
}

impl Grid {
    /// A line for each row, and a column for each field that is not a list.
    pub(crate) fn of_rows(caption: &str, rows: &[Map<String, Value>]) -> Self {
        let mut columns: Vec<(String, bool)> = Vec::new();
        for (key, value) in rows.iter().flatten() {
            let is_plain = value.is_number() || value.is_string() || value.is_boolean();
            let is_shown = is_plain && !UNSHOWN.split(' ').any(|it| it == key);
            if is_shown && !columns.iter().any(|it| it.0 == *key) {
                columns.push((key.clone(), value.is_number()));
            }
        }
        let text = |key: &str, value: &Value| match (value, value.as_u64(), value.as_f64()) {
            (Value::Null, ..) => String::new(),
            (Value::String(text), ..) => text.clone(),
            (_, Some(count), _) if !key.ends_with("_us") => grouped(count),
            (_, _, Some(number @ 0.0..)) => microseconds(number),
            _ => value.to_string(),
        };
        let mut caption = caption.to_owned();
        columns.retain(|(key, _)| {
            let first = rows[0]
                .get(key)
                .filter(|_| OF_THE_JOB.split(' ').any(|it| it == key));
            let common = first.filter(|_| rows.iter().all(|row| row.get(key) == first));
            caption.extend(common.map(|value| format!(", {key} {}", text(key, value))));
            common.is_none()
        });
        let line = |row: &Map<_, _>| {
            let cell = |(key, _): &(String, _)| row.get(key).map(|value| text(key, value));
            Vec::from_iter(
                columns
                    .iter()
                    .map(|it| (cell(it).unwrap_or_default(), false)),
            )
        };
        let lines = rows.iter().map(line).collect();
        for (title, _) in &mut columns {
            *title = title
                .strip_suffix("_us")
                .map_or(title.clone(), |it| format!("{it} µs"))
                .replace('_', " ");
        }
        Self {
            caption,
            columns,
            lines,
            ..Self::default()
        }
    }

    pub(crate) fn to(&self, markup: Markup) -> String {
        let cell = |text: &str, wins: bool| match (markup, wins) {
            // An algorithm's parameters have no space to break at.
            (Markup::Latex, false) if text.chars().count() > LONG && !text.contains(' ') => {
                escaped(text, markup)
                    .replace(',', ",\\allowbreak{}")
                    .replace(':', ":\\allowbreak{}")
            }
            (_, false) => escaped(text, markup),
            (Markup::Latex, true) => format!("\\textbf{{{}}}", escaped(text, markup)),
            (Markup::Markdown, true) => format!("**{}**", escaped(text, markup)),
        };
        let line = |cells: Vec<String>| match markup {
            Markup::Latex => format!("    {} \\\\\n", cells.join(" & ")),
            Markup::Markdown => format!("| {} |\n", cells.join(" | ")),
        };
        let header = line(self.columns.iter().map(|it| cell(&it.0, false)).collect());
        let cells =
            |cells: &Vec<(String, bool)>| cells.iter().map(|it| cell(&it.0, it.1)).collect();
        let body = String::from_iter(self.lines.iter().map(cells).map(line));
        let (caption, notes) = (
            cell(&self.caption, false),
            self.notes.iter().map(|it| cell(it, false)),
        );
        let side = |(index, &(_, is_number)): (usize, &(String, bool))| {
            let is_long = self
                .lines
                .iter()
                .any(|it| it[index].0.chars().count() > LONG);
            match (markup, is_number) {
                (Markup::Latex, true) => "r",
                (Markup::Latex, false) if is_long => "p{12em}",
                (Markup::Latex, false) => "l",
                (Markup::Markdown, true) => "--:",
                (Markup::Markdown, false) => ":--",
            }
        };
        let sides = self.columns.iter().enumerate().map(side);
        let width = |(index, (title, _)): (usize, &(String, bool))| {
            let cells = self.lines.iter().map(|it| &it[index].0).chain([title]);
            2 + cells.fold(0, |most, it| it.chars().count().min(LONG).max(most))
        };
        let size = match self.columns.iter().enumerate().map(width).sum::<usize>() {
            ..=WIDE => "",
            all if all <= WIDE * 4 / 3 => "\\footnotesize\\tabcolsep=3pt",
            _ => "\\scriptsize\\tabcolsep=2pt",
        };
        match markup {
            Markup::Latex => format!(
                "\\begin{{table}}\n  \\centering\n  \\caption{{{caption}}}\n  \\smallskip{size}\n  \\begin{{tabular}}{{{}}}\n    \\hline\n\
                 {header}    \\hline\n{body}    \\hline\n  \\end{{tabular}}\n{}\\end{{table}}\n",
                String::from_iter(sides),
                String::from_iter(notes.map(|note| format!("  \\par{{\\footnotesize {note}}}\n")))
            ),
            Markup::Markdown => format!(
                "{caption}\n\n{header}{}{body}{}",
                line(sides.map(str::to_owned).collect()),
                String::from_iter(notes.map(|note| format!("\n{note}\n")))
            ),
        }
    }
}

/// The LaTeX needs no package, so the signs that our own words have are spelt out too.
fn escaped(text: &str, markup: Markup) -> String {
    let letter = |letter: char| match (markup, letter) {
        _ if letter.is_control() => " ".to_owned(),
        (
            Markup::Markdown,
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '#',
        ) => {
            format!("\\{letter}")
        }
        (Markup::Markdown, _) => letter.to_string(),
        (_, '&' | '%' | '$' | '#' | '_' | '{' | '}') => format!("\\{letter}"),
        // After the end of a line these would be its options.
        (_, '[' | ']' | '*') => format!("{{{letter}}}"),
        (_, '<' | '>' | '|') => format!("${letter}$"),
        (_, '\\') => "\\textbackslash{}".to_owned(),
        (_, '~') => "\\textasciitilde{}".to_owned(),
        (_, '^') => "\\textasciicircum{}".to_owned(),
        (_, '–') => "--".to_owned(),
        _ => {
            let mut signs = SIGNS.split_whitespace();
            let name = signs.find_map(|sign| sign.strip_prefix(letter));
            name.map_or(letter.to_string(), |name| format!("${name}$"))
        }
    };
    let text = String::from_iter(text.chars().map(letter));
    // Two hyphens would be set as a dash, and no flag could be copied from it.
    match markup {
        Markup::Latex => text.replace(" --", " -{}-"),
        Markup::Markdown => text,
    }
}
