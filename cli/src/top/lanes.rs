//! The timeline on the screen: under each device, a lane for each of its processes.

use std::collections::HashMap;

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use sched_core::clock::Nanos;
use sched_core::model::State;
use sched_core::model::duration::Shown;
use unicode_width::UnicodeWidthStr;

use super::history::{Column, Lane};
use super::items::{Item, Key};
use crate::stats::{self, Row};
use crate::text;

/// No bar fills its cell, so that lanes stay apart.
const BARS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
const WAITS: [State; 3] = [State::Yielding, State::Held, State::Paused];
/// The columns of ` 100%`.
const PERCENT: usize = 5;

/// Each state has a shape of its own, so that colour is never needed.
fn mark(state: State) -> char {
    ['·', '▇', '~', '×', '='][state as usize]
}

pub fn style(state: State) -> Style {
    match state {
        State::Idle => Style::new().dim(),
        State::Running => Color::Green.into(),
        State::Yielding => Color::Yellow.into(),
        State::Held => Color::Red.into(),
        State::Paused => Color::Magenta.into(),
    }
}

pub fn legend() -> Line<'static> {
    let entry = |state| {
        [
            Span::styled(mark(state).to_string(), style(state)),
            format!(" {}  ", stats::state_name(state)).into(),
        ]
    };
    [State::Running].into_iter().chain(WAITS).chain([State::Idle]).flat_map(entry).collect()
}

/// How a screen's width is divided.
pub struct Widths {
    label: usize,
    pub columns: usize,
}

impl Widths {
    pub fn of(screen: usize) -> Self {
        let label = (screen * 5 / 16).clamp(10, 36);
        Self { label, columns: screen.saturating_sub(label + PERCENT) }
    }

    /// Marks how long ago every twentieth column began.
    pub fn axis(&self, column: Nanos) -> Line<'static> {
        let marks = (1..=self.columns / 20).rev().map(|count| {
            let age = format!("╵-{:#}", Shown(column * 20 * count as u64));
            if count == 1 { format!("{age:17}now") } else { format!("{age:20}") }
        });
        Line::from(" ".repeat(self.label + self.columns % 20) + &marks.collect::<String>()).dim()
    }

    /// The lines, and which of them is the first that is selected. Lanes are in the order of `items`, and those of
    /// units that have left come last.
    pub fn lines(
        &self,
        mut lanes: Vec<Lane>,
        items: &[Item],
        selected: Option<Key>,
    ) -> (Vec<Line<'static>>, usize) {
        let units = items.iter().filter(|item| item.totals.is_none());
        let places: HashMap<_, _> = units.map(|item| item.row.unit.id).zip(0_usize..).collect();
        let place = |lane: &Lane| places.get(&lane.who.unit.id).copied();
        lanes.sort_by_cached_key(|lane| (lane.who.unit.device, place(lane).unwrap_or(usize::MAX)));
        let (mut lines, mut focus) = (Vec::new(), None);
        for device in lanes.chunk_by(|a, b| a.who.unit.device == b.who.unit.device) {
            let name = device[0].who.device_label();
            lines.push(
                Line::from(format!("{}{:>PERCENT$}", pad(&name, self.label + self.columns), "RAN")).bold(),
            );
            for lane in device {
                let is_selected = selected.is_some_and(|key| key.covers(&lane.who)) && place(lane).is_some();
                focus = focus.or(is_selected.then_some(lines.len()));
                let label = self.label(&lane.who, is_selected);
                let label = if place(lane).is_some() { label } else { label.dim() };
                let columns = lane.columns.iter().map(cell);
                lines.push([label].into_iter().chain(columns).chain([percent(&lane.columns)]).collect());
            }
        }
        (lines, focus.unwrap_or(0))
    }

    fn label(&self, who: &Row, is_selected: bool) -> Span<'static> {
        let group = if who.unit.group == 0 { String::new() } else { format!("/{}", who.unit.group) };
        let start = format!("{} {}{group} ", if is_selected { '>' } else { ' ' }, who.unit.pid);
        let command = who.titled_within((self.label - 1).saturating_sub(start.len()));
        let label = start + &command;
        (pad(&label, self.label - 1) + " ").into()
    }
}

pub fn pad(text: &str, columns: usize) -> String {
    let text = text::fit(text, columns);
    let blanks = " ".repeat(columns.saturating_sub(text.width()));
    text + &blanks
}

/// A bar as high as the part of the column in which the unit ran. If that is too little to draw, the mark of
/// what it did instead.
fn cell(column: &Column) -> Span<'static> {
    let (ran, known) = (column.time(State::Running), column.known());
    if known == 0 {
        return " ".into();
    }
    let height = (ran * BARS.len() as u64 + known / 2) / known;
    let wait =
        WAITS.into_iter().max_by_key(|state| column.time(*state)).filter(|state| column.time(*state) > ran);
    let (shape, state) = match wait {
        Some(wait) if height == 0 => (mark(wait), wait),
        _ if ran == 0 => (mark(State::Idle), State::Idle),
        _ => (BARS[height.saturating_sub(1) as usize], State::Running),
    };
    Span::styled(shape.to_string(), style(state))
}

fn percent(columns: &[Column]) -> Span<'static> {
    let ran: Nanos = columns.iter().map(|column| column.time(State::Running)).sum();
    let known: Nanos = columns.iter().map(Column::known).sum();
    format!(" {:3}%", (ran * 100 + known / 2) / known.max(1)).into()
}
