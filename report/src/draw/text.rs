//! Text, and how much room it takes.

use maud::{Markup, html};

use super::{Block, px};

const LEADING: f64 = 1.3;

/// One line of text, placed by the middle of its height.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    text: &'a str,
    size: f64,
    bold: bool,
    colour: Option<&'a str>,
    anchor: Option<&'a str>,
}

impl<'a> Text<'a> {
    pub(crate) fn new(text: &'a str, size: f64) -> Self {
        Self {
            text,
            size,
            bold: false,
            colour: None,
            anchor: None,
        }
    }

    pub(crate) fn bold(self) -> Self {
        Self { bold: true, ..self }
    }

    pub(crate) fn colour(self, colour: &'a str) -> Self {
        Self {
            colour: Some(colour),
            ..self
        }
    }

    pub(crate) fn centred(self) -> Self {
        Self {
            anchor: Some("middle"),
            ..self
        }
    }

    pub(crate) fn flush_right(self) -> Self {
        Self {
            anchor: Some("end"),
            ..self
        }
    }

    /// An estimate on the wide side for Helvetica and Arial: the reader's fonts are unknown.
    fn advance(&self, letter: char) -> f64 {
        let ems = match letter {
            'i' | 'j' | 'l' | '\'' => 0.24,
            ' ' | '.' | ',' | ':' | ';' | '/' | '!' | '|' | 'f' | 't' | 'I' => 0.29,
            'r' | '-' | '(' | ')' | '"' => 0.35,
            'm' | 'M' | '%' => 0.89,
            'w' | 'A'..='V' | 'X'..='Z' | '&' => 0.74,
            'W' | '@' | '…' | '\u{2e80}'.. => 1.05,
            _ => 0.58,
        };
        ems * self.size * if self.bold { 1.08 } else { 1.0 }
    }

    fn measure(&self, text: &str) -> f64 {
        text.chars().map(|letter| self.advance(letter)).sum()
    }

    pub(crate) fn width(&self) -> f64 {
        self.measure(self.text)
    }

    pub(crate) fn at(&self, x: f64, y: f64) -> Markup {
        html! {
            text x=(px(x)) y=(px(y + 0.35 * self.size)) font-size=(self.size) fill=[self.colour]
                font-weight=[self.bold.then_some("bold")] text-anchor=[self.anchor] { (self.text) }
        }
    }

    /// Broken into lines no wider than `width`: at spaces, or else after a comma or a colon, or
    /// else anywhere. Nothing is left out.
    pub(crate) fn paragraph(self, width: f64) -> Block {
        let (mut lines, mut rest) = (Vec::new(), self.text.trim());
        while !rest.is_empty() {
            let mut room = width + 0.01;
            let over = rest.char_indices().find(|&(at, letter)| {
                room -= self.advance(letter);
                room < 0.0 && at > 0
            });
            let end = over.map_or(rest.len(), |(at, letter)| {
                let space = rest[..at + letter.len_utf8()].rfind(' ');
                space
                    .or(rest[..at].rfind([',', ':']).map(|at| at + 1))
                    .unwrap_or(at)
            });
            lines.push(&rest[..end]);
            rest = rest[end..].trim_start();
        }
        let x = match self.anchor {
            Some("middle") => width / 2.0,
            Some(_) => width,
            None => 0.0,
        };
        let pitch = LEADING * self.size;
        let body = html! {
            @for (index, text) in lines.iter().enumerate() {
                (Text { text, ..self }.at(x, (index as f64 + 0.5) * pitch))
            }
        };
        Block {
            width,
            height: lines.len() as f64 * pitch,
            body,
        }
    }
}
