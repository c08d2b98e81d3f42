//! A pair of axes with their grid and titles.

use maud::{Markup, html};

use super::scale::Label;
use super::{Block, GREY, RULE, Scale, Text, line, px};

const ABOVE: f64 = 24.0;
const BELOW: f64 = 42.0;
const RIGHT: f64 = 12.0;

/// The origin of its coordinates is the top left corner of the plotted area.
pub(crate) struct Frame<'a> {
    pub(crate) title: &'a str,
    pub(crate) x: &'a Scale,
    pub(crate) y: &'a Scale,
    pub(crate) x_title: &'a str,
    pub(crate) y_title: &'a str,
    /// The room to the left of the plotted area.
    pub(crate) left: f64,
}

impl Frame<'_> {
    /// The room that the labels and the title of a vertical axis take.
    pub(crate) fn left(y: &Scale) -> f64 {
        (y.widest_label() + 26.0).max(46.0)
    }

    /// The length of the axis of a plot that has this width in all.
    pub(crate) fn inside(width: f64, left: f64) -> f64 {
        (width - left - RIGHT).max(60.0)
    }

    pub(crate) fn heading(title: &str, x: &Scale) -> Block {
        Text::new(title, 12.5).bold().paragraph(x.length + RIGHT)
    }

    pub(crate) fn point(&self, x: f64, y: f64) -> (f64, f64) {
        (self.x.at(x), self.y.length - self.y.at(y))
    }

    pub(crate) fn around(&self, content: Markup) -> Block {
        self.below(0.0, content)
    }

    /// The same with this much room for the title, so that plots in a row stay level.
    pub(crate) fn below(&self, headroom: f64, content: Markup) -> Block {
        let (width, height) = (self.x.length, self.y.length);
        let title = Self::heading(self.title, self.x);
        let above = ABOVE.max(headroom.max(title.height) + 7.0);
        let depth = (self.x.ticks.iter()).fold(0.0, |most, it| it.1.depth().max(most));
        let marks = html! {
            @for (x, label) in &self.x.ticks {
                @let major = !matches!(label, Label::None);
                @if major { (line((*x, 0.0), (*x, height), RULE)) (label.at(*x, height + 14.0, "middle")) }
                (line((*x, height), (*x, height + if major { 5.0 } else { 2.5 }), GREY))
            }
            @for (distance, label) in &self.y.ticks {
                @let (y, major) = (height - distance, !matches!(label, Label::None));
                @if major { (line((0.0, y), (width, y), RULE)) (label.at(-8.0, y, "end")) }
                (line((0.0, y), (if major { -5.0 } else { -2.5 }, y), GREY))
            }
        };
        let body = html! {
            g class="panel" transform={ "translate(" (px(self.left)) " " (px(above)) ")" } {
                g transform={ "translate(0 " (px(-5.0 - title.height)) ")" } { (title.body) }
                (marks) "\n" (content)
                rect width=(px(width)) height=(px(height)) fill="none" stroke=(GREY) {}
                @if let Some(x) = self.x.gap {
                    g transform={ "translate(" (px(x)) " " (px(height)) ")" } {
                        path d="M-4 4l4-8h4l-4 8z" fill="#fff" {}
                        path d="M-4 4l4-8m4 0l-4 8" stroke=(GREY) {}
                    }
                }
                (Text::new(self.x_title, 12.0).centred().at(width / 2.0, height + depth + 33.0))
                @if !self.y_title.is_empty() {
                    g transform="rotate(-90)" { (Text::new(self.y_title, 12.0).centred().at(-height / 2.0, 7.0 - self.left)) }
                }
            }
        };
        Block {
            width: self.left + width + RIGHT,
            height: above + height + depth + BELOW,
            body,
        }
    }

    /// Puts a legend to the right of a framed plot.
    pub(crate) fn with_legend(mut plot: Block, legend: Block) -> Block {
        plot.put(plot.width + 4.0, ABOVE, legend);
        plot
    }
}
