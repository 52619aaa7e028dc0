//! What the keys do.

use std::time::{Duration, Instant};

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use sched_core::clock::{MILLISECOND, Nanos};
use sched_core::model::{NEVER_RUNS, Request};

use super::items::{Item, Key};
use crate::target::Target;
use crate::{settings, steer};

/// The milliseconds that a column of the timeline can stand for.
const ZOOMS: [Nanos; 7] = [1, 5, 20, 100, 250, 500, 1000];
const FIRST_ZOOM: usize = 3;
const NOTICE_TIME: Duration = Duration::from_secs(4);
const PAGE: usize = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Quit,
    Suspend,
    Steer { target: Target, request: Request, done: String },
}

pub struct Controls {
    /// When it leaves none is selected, so that no key hits another by surprise.
    pub selected: Option<Key>,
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

    /// Selects the first line, if nothing has been selected yet.
    pub fn follow(&mut self, items: &[Item]) {
        self.selected = self.selected.or(items.first().map(|item| item.key));
    }

    pub fn position(&self, items: &[Item]) -> Option<usize> {
        items.iter().position(|item| self.selected.is_some_and(|key| item.is(key)))
    }

    pub fn press(&mut self, key: KeyEvent, items: &[Item]) -> Option<Action> {
        self.notice = None;
        let outcome = match key.code {
            KeyCode::Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => Ok(match letter {
                'c' => Some(Action::Quit),
                'z' => Some(Action::Suspend),
                _ => None,
            }),
            code if self.typed.is_some() => self.type_in(code, items),
            code => self.command(code, items),
        };
        outcome.unwrap_or_else(|error| {
            self.report(Err(error));
            None
        })
    }

    fn command(&mut self, code: KeyCode, items: &[Item]) -> anyhow::Result<Option<Action>> {
        match code {
            KeyCode::Char('q') => return Ok(Some(Action::Quit)),
            KeyCode::Char('p' | ' ') => return Ok(Some(toggle_pause(self.target(items)?))),
            KeyCode::Char(sign @ ('+' | '=' | '-')) => {
                let chosen = self.target(items)?;
                let present = chosen.item.row.unit.priority;
                // A key that is held down must not end at the priority that never runs.
                let lowest = present.min(NEVER_RUNS + 1);
                let priority = present + if sign == '-' { -1 } else { 1 };
                return Ok(Some(set_priority(chosen, priority.clamp(lowest, 255))));
            }
            KeyCode::Char('r') => self.typed = Some(self.target(items).map(|_| String::new())?),
            KeyCode::Char('[') => self.zoom = (self.zoom + 1).min(ZOOMS.len() - 1),
            KeyCode::Char(']') => self.zoom = self.zoom.saturating_sub(1),
            KeyCode::Up | KeyCode::Char('k') => self.go(items, |at| at.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.go(items, |at| at + 1),
            KeyCode::PageUp => self.go(items, |at| at.saturating_sub(PAGE)),
            KeyCode::PageDown => self.go(items, |at| at + PAGE),
            KeyCode::Home => self.go(items, |_| 0),
            KeyCode::End => self.go(items, |_| usize::MAX),
            _ => {}
        }
        Ok(None)
    }

    fn type_in(&mut self, code: KeyCode, items: &[Item]) -> anyhow::Result<Option<Action>> {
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
                return Ok(Some(set_priority(self.target(items)?, priority)));
            }
            KeyCode::Backspace => _ = typed.pop(),
            KeyCode::Char(c @ ('0'..='9' | '-')) if typed.len() < 4 => typed.push(c),
            _ => {}
        }
        self.typed = Some(typed);
        Ok(None)
    }

    fn go(&mut self, items: &[Item], to: impl Fn(usize) -> usize) {
        let item = items.get(self.position(items).map_or(0, to)).or(items.last());
        self.selected = item.map(|item| item.key);
    }

    fn target<'a>(&self, items: &'a [Item]) -> anyhow::Result<Chosen<'a>> {
        let position = self.position(items).ok_or_else(|| anyhow::anyhow!("no process is selected"))?;
        let item @ Item { row, .. } = &items[position];
        if let Some(Key::Job(_)) = self.selected {
            return Ok(Chosen { item, target: Target::Job(row.job.clone()), name: row.job.name.clone() });
        }
        // The keys reach a whole process, and would not change what this row shows.
        anyhow::ensure!(
            row.unit.group == 0,
            "these queues go by their own hints; select the process's own row"
        );
        Ok(Chosen { item, target: Target::Process(row.unit.pid), name: row.unit.pid.to_string() })
    }
}

/// The selected line, and what a key on it reaches.
struct Chosen<'a> {
    item: &'a Item,
    target: Target,
    name: String,
}

fn set_priority(Chosen { target, name, .. }: Chosen, priority: i32) -> Action {
    let request = Request { priority: Some(priority), ..Request::default() };
    Action::Steer { target, request, done: format!("{name} now has priority {priority}") }
}

fn toggle_pause(Chosen { item, target, name }: Chosen) -> Action {
    let pause = !item.row.is_halted();
    let done =
        if pause { format!("paused {name}; it stays so after you quit") } else { format!("resumed {name}") };
    let request =
        if pause { Request { paused: Some(true), ..Request::default() } } else { steer::resumption() };
    Action::Steer { target, request, done }
}
