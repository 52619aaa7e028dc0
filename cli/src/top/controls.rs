//! What the keys do.

use std::time::{Duration, Instant};

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use sched_core::clock::{MILLISECOND, Nanos};
use sched_core::model::{NEVER_RUNS, Request};
use sched_core::table::Observed;

use crate::settings;
use crate::stats::Row;

/// The milliseconds that a column of the timeline can stand for.
const ZOOMS: [Nanos; 7] = [1, 5, 20, 100, 250, 500, 1000];
const FIRST_ZOOM: usize = 3;
const NOTICE_TIME: Duration = Duration::from_secs(4);
const PAGE: usize = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Quit,
    Suspend,
    Steer { pid: u32, request: Request, done: String },
}

pub struct Controls {
    /// A unit's id. When that unit leaves none is selected, so that no key hits another by surprise.
    pub selected: Option<u64>,
    /// The priority that is being typed.
    pub typed: Option<String>,
    zoom: usize,
    notice: Option<(Result<String, String>, Instant)>,
}

impl Default for Controls {
    fn default() -> Self {
        Self { selected: None, typed: None, zoom: FIRST_ZOOM, notice: None }
    }
}

impl Controls {
    /// The time that a column of the timeline stands for.
    pub fn column(&self) -> Nanos {
        ZOOMS[self.zoom] * MILLISECOND
    }

    /// What came of the last key, if that is recent.
    pub fn notice(&self) -> Option<&Result<String, String>> {
        self.notice.as_ref().filter(|(_, at)| at.elapsed() < NOTICE_TIME).map(|(notice, _)| notice)
    }

    pub fn report(&mut self, outcome: anyhow::Result<String>) {
        self.notice = Some((outcome.map_err(|error| format!("{error:#}")), Instant::now()));
    }

    /// Selects the first row, if nothing has been selected yet.
    pub fn follow(&mut self, rows: &[Row]) {
        self.selected = self.selected.or(rows.first().map(|row| row.unit.id));
    }

    pub fn position(&self, rows: &[Row]) -> Option<usize> {
        rows.iter().position(|row| Some(row.unit.id) == self.selected)
    }

    pub fn press(&mut self, key: KeyEvent, rows: &[Row]) -> Option<Action> {
        self.notice = None;
        let outcome = match key.code {
            KeyCode::Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => Ok(match letter {
                'c' => Some(Action::Quit),
                'z' => Some(Action::Suspend),
                _ => None,
            }),
            code if self.typed.is_some() => self.type_in(code, rows),
            code => self.command(code, rows),
        };
        outcome.unwrap_or_else(|error| {
            self.report(Err(error));
            None
        })
    }

    fn command(&mut self, code: KeyCode, rows: &[Row]) -> anyhow::Result<Option<Action>> {
        match code {
            KeyCode::Char('q') => return Ok(Some(Action::Quit)),
            KeyCode::Char('p' | ' ') => return Ok(Some(toggle_pause(self.target(rows)?))),
            KeyCode::Char(sign @ ('+' | '=' | '-')) => {
                let unit = self.target(rows)?;
                // A key that is held down must not end at the priority that never runs.
                let lowest = unit.priority.min(NEVER_RUNS + 1);
                let priority = unit.priority + if sign == '-' { -1 } else { 1 };
                return Ok(Some(set_priority(unit, priority.clamp(lowest, 255))));
            }
            KeyCode::Char('r') => self.typed = Some(self.target(rows).map(|_| String::new())?),
            KeyCode::Char('[') => self.zoom = (self.zoom + 1).min(ZOOMS.len() - 1),
            KeyCode::Char(']') => self.zoom = self.zoom.saturating_sub(1),
            KeyCode::Up | KeyCode::Char('k') => self.go(rows, |at| at.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.go(rows, |at| at + 1),
            KeyCode::PageUp => self.go(rows, |at| at.saturating_sub(PAGE)),
            KeyCode::PageDown => self.go(rows, |at| at + PAGE),
            KeyCode::Home => self.go(rows, |_| 0),
            KeyCode::End => self.go(rows, |_| usize::MAX),
            _ => {}
        }
        Ok(None)
    }

    fn type_in(&mut self, code: KeyCode, rows: &[Row]) -> anyhow::Result<Option<Action>> {
        let mut typed = self.typed.take().unwrap_or_default();
        match code {
            KeyCode::Esc | KeyCode::Char('q') => return Ok(None),
            KeyCode::Enter if typed.is_empty() => return Ok(None),
            KeyCode::Enter => {
                let parsed = settings::parse("XSCHED_PRIORITY", typed.as_ref());
                let priority = parsed
                    .map_err(|advice| anyhow::anyhow!("{typed} is no priority: {advice}"))?
                    .hints()
                    .priority;
                return Ok(Some(set_priority(self.target(rows)?, priority)));
            }
            KeyCode::Backspace => _ = typed.pop(),
            KeyCode::Char(c @ ('0'..='9' | '-')) if typed.len() < 4 => typed.push(c),
            _ => {}
        }
        self.typed = Some(typed);
        Ok(None)
    }

    fn go(&mut self, rows: &[Row], to: impl Fn(usize) -> usize) {
        let row = rows.get(self.position(rows).map_or(0, to)).or(rows.last());
        self.selected = row.map(|row| row.unit.id);
    }

    fn target<'a>(&self, rows: &'a [Row]) -> anyhow::Result<&'a Observed> {
        let position = self.position(rows).ok_or_else(|| anyhow::anyhow!("no process is selected"))?;
        let unit = &rows[position].unit;
        // The keys reach a whole process, and would not change what this row shows.
        anyhow::ensure!(unit.group == 0, "these queues go by their own hints; select the process's own row");
        Ok(unit)
    }
}

fn set_priority(&Observed { pid, .. }: &Observed, priority: i32) -> Action {
    let request = Request { priority: Some(priority), ..Request::default() };
    Action::Steer { pid, request, done: format!("{pid} now has priority {priority}") }
}

fn toggle_pause(&Observed { pid, paused, .. }: &Observed) -> Action {
    let pause = !paused;
    let done =
        if pause { format!("paused {pid}; it stays so after you quit") } else { format!("resumed {pid}") };
    Action::Steer { pid, request: Request { paused: Some(pause), ..Request::default() }, done }
}
