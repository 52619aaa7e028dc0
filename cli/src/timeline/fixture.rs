//! Made-up domains for tests. Times are in milliseconds, and a unit's id and its job's are its pid.

use sched_core::clock::MILLISECOND;
use sched_core::model::{Job, JobId, State};
use sched_core::table::Observed;

use super::spans::{Event, Span, Timeline};
use crate::stats::Row;

pub const GPU: u64 = 0xa1b2c3 << 40;
pub const OTHER_GPU: u64 = 0xd4e5f6 << 40;

pub fn row(pid: u32, device: u64, priority: i32, command: &str) -> Row {
    let mut unit = Observed::default();
    (unit.id, unit.pid, unit.device, unit.priority) = (pid.into(), pid, device, priority);
    (unit.share, unit.cap, unit.level) = (100, 100, 3);
    unit.job = JobId(pid.into());
    let name =
        command.split(' ').find(|word| word.ends_with(".py")).unwrap_or(command).trim_start_matches("./");
    Row {
        job: Job { id: unit.job, name: name.into(), user: 1000 },
        user: "ann".into(),
        unit,
        program: command.into(),
        command: command.into(),
        device_name: "NVIDIA H200".into(),
        ..Row::default()
    }
}

pub struct Script(pub Timeline);

impl Script {
    pub fn of(rows: impl IntoIterator<Item = Row>) -> Self {
        let mut timeline = Timeline::starting_at(0);
        rows.into_iter().for_each(|row| timeline.join(row));
        Self(timeline)
    }

    pub fn event(mut self, pid: u32, at: u64, event: Event) -> Self {
        self.0.note(at * MILLISECOND, pid.into(), event);
        self
    }

    pub fn notes(self, pid: u32, journal: &[(u64, State)]) -> Self {
        journal.iter().fold(self, |script, (at, state)| script.event(pid, *at, Event::Noted(*state)))
    }

    pub fn until(mut self, end: u64) -> Vec<Span> {
        let mut spans = self.0.advance(end * MILLISECOND);
        spans.extend(self.0.open_spans());
        spans
    }
}
