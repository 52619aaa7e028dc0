//! Text in aligned columns.

use std::fmt;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use crate::{command_line, output, text};

/// The blanks between two columns.
pub const GAP: usize = 2;

/// A table under bold headings, for [`output::print`]. On a terminal, lines are cut at its edge.
pub struct Grid {
    /// Whether each column is aligned to the right.
    to_right: Vec<bool>,
    lines: Vec<(Style, Vec<String>)>,
    edge: Option<usize>,
    ends_in_commands: bool,
}

impl Grid {
    /// Each column is its heading, and whether it holds numbers.
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, bool)>) -> Self {
        let (headings, to_right) =
            columns.into_iter().map(|(heading, right)| (heading.to_owned(), right)).unzip();
        Self {
            to_right,
            lines: vec![(Style::new().bold(), headings)],
            edge: output::width(),
            ends_in_commands: false,
        }
    }

    /// For a table that goes elsewhere than to stdout.
    pub fn cut_at(self, edge: Option<usize>) -> Self {
        Self { edge, ..self }
    }

    /// Says that the last column holds command lines, which have a better way to be shortened than a cut.
    pub fn ending_in_commands(self) -> Self {
        Self { ends_in_commands: true, ..self }
    }

    pub fn push(&mut self, style: Style, cells: impl IntoIterator<Item: fmt::Display>) {
        self.lines.push((style, cells.into_iter().map(|cell| text::safe(cell.to_string())).collect()));
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let widest = |column| {
            self.lines
                .iter()
                .filter_map(|(_, cells)| cells.get(column))
                .map(|cell: &String| cell.width())
                .max()
        };
        let widths: Vec<_> = (0..self.to_right.len()).map(|column| widest(column).unwrap_or(0)).collect();
        let edge = self.edge.unwrap_or(usize::MAX);
        for (style, cells) in &self.lines {
            let pad = |((cell, width), to_right): ((&String, &usize), &bool)| {
                let blanks = " ".repeat(width - cell.width());
                if *to_right { blanks + cell } else { format!("{cell}{blanks}") }
            };
            let mut cells: Vec<_> = cells.iter().zip(&widths).zip(&self.to_right).map(pad).collect();
            if let Some((command, before)) = cells.split_last_mut().filter(|_| self.ends_in_commands) {
                let used: usize = before.iter().map(|cell| cell.width() + GAP).sum();
                *command = command_line::fit(command.trim_end(), edge.saturating_sub(used));
            }
            let line = cells.join(&" ".repeat(GAP));
            writeln!(f, "{style}{}{style:#}", text::fit(line.trim_end(), edge))?;
        }
        Ok(())
    }
}
