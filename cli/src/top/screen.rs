//! The whole screen, drawn from a snapshot.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use sched_core::model::Policy;

use super::controls::Controls;
use super::history::Lane;
use super::lanes::{self, Widths};
use crate::stats::{self, Row, Stat};
use crate::text;

/// Each statistic before the command, its least width, and the narrowest screen that shows it.
const COLUMNS: [(Stat, usize, usize); 14] = [
    (stats::PID, 5, 0),
    (stats::DEVICE, 6, 72),
    (stats::QUEUE_GROUP, 1, 0),
    (stats::PRIORITY, 3, 0),
    (stats::SHARE, 3, 100),
    (stats::CAP, 3, 100),
    (stats::DEADLINE, 3, 120),
    (stats::STATE, 8, 0),
    (stats::HELD_BY, 5, 40),
    (stats::LEVEL, 1, 60),
    (stats::COMMANDS, 6, 90),
    (stats::HOLDS, 5, 120),
    (stats::DEVICE_SECONDS, 6, 50),
    (stats::HELD_SECONDS, 6, 60),
];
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
    /// `None` while there is no domain.
    pub policy: Option<Policy>,
    /// Why the domain cannot be read.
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
        let (headings, rows) = self.table(width);
        let widths = Widths::of(width);
        let lanes = (self.lanes)(widths.columns);
        let (lanes, focus) = widths.lines(lanes, self.rows, self.controls.selected);

        // The table and the timeline each get the lines that they need, or else half. The table gets all until
        // there is room for two lanes.
        let room = height.saturating_sub(FRAME).max(1);
        let shared = room.saturating_sub(TIMELINE_FRAME);
        let lane_room = lanes.len().min(shared - rows.len().min(shared.div_ceil(2)));
        let has_timeline = !lanes.is_empty() && lane_room >= lanes.len().min(3) && widths.columns >= 20;
        let row_room = if has_timeline { shared - lane_room } else { room };

        let mut lines = vec![self.title(row_room), headings];
        lines.extend(around(rows, self.controls.position(self.rows).unwrap_or(0), row_room));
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
        if let Some(policy) = self.policy {
            facts += &format!(", policy {}", policy.name());
        }
        if self.rows.len() > row_room {
            facts += &format!(", {row_room} of {} rows shown", self.rows.len());
        }
        Line::from(vec!["xsched top".bold(), facts.into()])
    }

    fn table(&self, width: usize) -> (Line<'static>, Vec<Line<'static>>) {
        let mut headings = String::from(" ");
        let mut lines: Vec<_> = self.rows.iter().map(|_| Line::from(" ")).collect();
        let shown =
            COLUMNS.iter().filter(|(stat, _, narrowest)| width >= *narrowest && stat.suits(self.rows.iter()));
        for (stat, least, _) in shown {
            let cells: Vec<_> = self.rows.iter().map(|row| (stat.read)(row).to_string()).collect();
            let size = cells.iter().map(String::len).fold(stat.heading.len().max(*least), usize::max);
            let is_state = stat.key == stats::STATE.key;
            let align =
                |text: &str| if is_state { format!("  {text:size$}") } else { format!(" {text:>size$}") };
            headings += &align(stat.heading);
            for ((line, cell), row) in lines.iter_mut().zip(&cells).zip(self.rows) {
                line.push_span(Span::styled(
                    align(cell),
                    if is_state { lanes::style(row.unit.state) } else { Style::new() },
                ));
            }
        }
        let left = width.saturating_sub(headings.len() + 2);
        for (line, row) in lines.iter_mut().zip(self.rows) {
            line.push_span(format!("  {}", text::fit(&row.titled(&row.command), left)));
            if Some(row.unit.id) == self.controls.selected {
                line.spans[0] = ">".into();
                line.style = Style::new().bold();
            }
        }
        if lines.is_empty() {
            lines.push("  No program uses a device under xsched. Start one: xsched run -- COMMAND".into());
        }
        (Line::from(format!("{headings}  {}", stats::COMMAND.heading)).reversed(), lines)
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
        let selected = self.controls.position(self.rows).map(|position| self.rows[position].unit.paused);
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
