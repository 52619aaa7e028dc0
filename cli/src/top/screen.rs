//! The whole screen, drawn from a snapshot.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Widget;
use sched_core::model::Policy;

use super::controls::Controls;
use super::history::Lane;
use super::items::Item;
use super::lanes::{self, Widths};
use super::table;
use crate::outsiders::Outsider;
use crate::stats::Row;
use crate::tenants::Tenant;
use crate::text;

/// The keys in the line of help. Narrow screens lose the last ones.
const KEYS: [(&str, &str); 6] = [
    ("q", "quit"),
    ("↑↓", "select"),
    ("p", "pause"),
    ("+-", "priority"),
    ("r", "set priority"),
    ("[]", "zoom"),
];
/// The lines of the title, the headings, the notice and the help.
const FRAME: usize = 4;
/// Around the timeline: a blank line and the axis.
const TIMELINE_FRAME: usize = 2;

pub struct Screen<'a> {
    pub rows: &'a [Row],
    /// The same rows, by job.
    pub items: &'a [Item],
    /// The jobs that have a reserve where they have no process.
    pub absent: &'a [Tenant],
    pub outsiders: &'a [Outsider],
    /// `None` while there is no domain.
    pub policy: Option<Policy>,
    /// Why the domain or the outsiders cannot be read.
    pub trouble: Option<String>,
    /// Gives the lanes with this many columns.
    pub lanes: &'a dyn Fn(usize) -> Vec<Lane>,
    pub controls: &'a Controls,
    pub has_color: bool,
}

impl Widget for Screen<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        for (line, place) in self.lines(area.width.into(), area.height.into()).into_iter().zip(area.rows()) {
            line.render(place, buffer);
        }
        if !self.has_color {
            buffer.set_style(area, Color::Reset);
        }
    }
}

impl Screen<'_> {
    fn lines(&self, width: usize, height: usize) -> Vec<Line<'static>> {
        let selected = self.controls.position(self.items);
        let (headings, rows) = table::members(self.rows, self.items, selected, width);
        let quarter = height.saturating_sub(FRAME) / 4;
        let mut others = table::reserves(self.absent, width, quarter);
        others.extend(table::outsiders(self.outsiders, width, quarter));
        let widths = Widths::of(width);
        let lanes = (self.lanes)(widths.columns);
        let (lanes, focus) = widths.lines(lanes, self.items, self.controls.selected);

        // The table and the timeline each get the lines that they need, or else half. The table gets all until
        // there is room for two lanes.
        let room = height.saturating_sub(FRAME + others.len()).max(1);
        let shared = room.saturating_sub(TIMELINE_FRAME);
        let lane_room = lanes.len().min(shared - rows.len().min(shared.div_ceil(2)));
        let has_timeline = !lanes.is_empty() && lane_room >= lanes.len().min(3) && widths.columns >= 20;
        let row_room = if has_timeline { shared - lane_room } else { room };

        let mut lines = vec![self.title(row_room), headings];
        lines.extend(around(rows, selected.unwrap_or(0), row_room));
        lines.extend(others);
        if has_timeline {
            lines.push(Line::default());
            lines.extend(around(lanes, focus, lane_room));
            lines.push(widths.axis(self.controls.column()));
        }
        lines.resize(lines.len().max(height.saturating_sub(2)), Line::default());
        lines.extend([
            self.notice(width).unwrap_or(if has_timeline { lanes::legend() } else { "".into() }),
            self.help(width),
        ]);
        lines
    }

    fn title(&self, row_room: usize) -> Line<'static> {
        let mut pids: Vec<_> =
            self.rows.iter().filter(|row| row.unit.group == 0).map(|row| row.unit.pid).collect();
        pids.sort_unstable();
        pids.dedup_by(|a, b| a == b && *a != 0);
        let mut facts = format!("  {} process{}", pids.len(), if pids.len() == 1 { "" } else { "es" });
        let jobs = self.items.iter().filter(|item| item.is_job()).count();
        if jobs < pids.len() {
            facts += &format!(" in {jobs} job{}", if jobs == 1 { "" } else { "s" });
        }
        if !self.outsiders.is_empty() {
            facts += &format!(", {} outside", self.outsiders.len());
        }
        if let Some(policy) = self.policy {
            facts += &format!(", policy {}", policy.name());
        }
        if self.items.len() > row_room {
            facts += &format!(", {row_room} of {} rows shown", self.items.len());
        }
        Line::from(vec!["xsched top".bold(), facts.into()])
    }

    fn notice(&self, width: usize) -> Option<Line<'static>> {
        let line = |message: &str| Line::from(text::fit(&text::safe(message), width)).bold();
        if let Some(typed) = &self.controls.typed {
            return Some(line(&format!("New priority: {typed}_")));
        }
        match self.controls.notice() {
            Some(Ok(done)) => Some(line(done)),
            Some(Err(error)) => Some(line(error).red()),
            None => self.trouble.as_ref().map(|error| line(error).red()),
        }
    }

    fn help(&self, width: usize) -> Line<'static> {
        let selected =
            self.controls.position(self.items).map(|position| self.items[position].row.is_halted());
        let keys =
            if self.controls.typed.is_some() { &[("Enter", "set"), ("Esc", "cancel")][..] } else { &KEYS };
        let mut line = Line::default();
        for &(key, meaning) in keys {
            let meaning = if key == "p" && selected == Some(true) { "resume" } else { meaning };
            if line.width() + key.chars().count() + 1 + meaning.len() > width {
                break;
            }
            line.extend([key.bold().cyan(), format!(" {meaning}   ").into()]);
        }
        line
    }
}

/// At most `room` of the lines, with the one at `focus` among them.
fn around(lines: Vec<Line<'_>>, focus: usize, room: usize) -> impl Iterator<Item = Line<'_>> {
    let first = focus.saturating_sub(room / 2).min(lines.len().saturating_sub(room));
    lines.into_iter().skip(first).take(room)
}
