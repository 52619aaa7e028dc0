//! Who had each device, and who waited for whom: the units' journals, merged into spans.
//!
//! A journal says only what its own unit did. For whom a unit was held, and whether one on a short slice
//! had anyone to yield to, follows from what the other journals say about the same moment.

#[cfg(test)]
pub mod fixture;
#[cfg(test)]
mod tests;
mod watcher;

use std::collections::BTreeMap;
use std::rc::Rc;

use sched_core::clock::Nanos;
use sched_core::table::{Cause, State};

use crate::stats::{self, Row};

pub use watcher::{POLL, Watcher};

/// A time in which a unit did one thing. Each unit's spans follow one another without a gap.
#[derive(Clone, Debug)]
pub struct Span {
    /// The unit as it was when it was first seen.
    pub who: Rc<Row>,
    pub start: Nanos,
    pub end: Nanos,
    pub state: State,
    pub held_by: Option<Cause>,
    /// Whether the unit has left, or the timeline has ended.
    pub is_last: bool,
}

impl Row {
    /// The device's short id and its name.
    pub fn device_label(&self) -> String {
        format!("{} {}", (stats::DEVICE.read)(self), self.device_name).trim_end().into()
    }

    /// `command`, after the workload's name if there is one.
    pub fn titled(&self, command: &str) -> String {
        self.workload.as_ref().map_or_else(|| command.into(), |name| format!("[{name}] {command}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// From its journal.
    Noted(State),
    /// Whether it is stopped, or dead, with work under way. Its journal cannot say so.
    Lapsed(bool),
    /// What keeps it back whatever others do: a cap, or the priority that never runs.
    Restrained(Option<Cause>),
    Priority(i32),
    Left,
}

struct Lane {
    noted: State,
    has_lapsed: bool,
    restraint: Option<Cause>,
    priority: i32,
    /// The span under way.
    open: Span,
}

impl Lane {
    fn runs(&self) -> bool {
        !self.has_lapsed && matches!(self.noted, State::Running | State::Yielding)
    }

    fn device(&self) -> u64 {
        self.open.who.unit.device
    }

    /// Its state, and the cause of that if one can be named.
    fn verdict(&self, runners: &[Runner], spans_devices: bool) -> (State, Option<Cause>) {
        let others = runners.iter().filter(|runner| runner.id != self.open.who.unit.id);
        let runner = others
            .filter(|runner| runner.device == self.device() || (spans_devices && self.noted == State::Held))
            .max_by_key(|runner| (runner.device == self.device(), !runner.yields, runner.priority))
            .map(|runner| Cause::Process(runner.pid));
        match self.noted {
            State::Paused => (State::Paused, Some(Cause::Pause)),
            _ if self.has_lapsed => (State::Idle, None),
            State::Held => (State::Held, self.restraint.or(runner)),
            State::Yielding if runner.is_none() => (State::Running, None),
            State::Yielding => (State::Yielding, runner),
            state => (state, None),
        }
    }
}

struct Runner {
    id: u64,
    pid: u32,
    device: u64,
    yields: bool,
    priority: i32,
}

/// It keeps only what is under way: spans that have ended are the caller's.
pub struct Timeline {
    lanes: BTreeMap<u64, Lane>,
    /// With its time and its unit.
    pending: Vec<(Nanos, u64, News)>,
    /// Spans are known up to here. Older news counts from this moment.
    settled: Nanos,
    /// Whether the policy holds units for those on other devices.
    pub spans_devices: bool,
}

impl Timeline {
    pub fn starting_at(start: Nanos) -> Self {
        Self { lanes: BTreeMap::new(), pending: Vec::new(), settled: start, spans_devices: false }
    }

    pub fn settled(&self) -> Nanos {
        self.settled
    }

    /// Adds a unit, which is idle until there is news of it.
    pub fn join(&mut self, row: Row) {
        let (id, priority, at) = (row.unit.id, row.unit.priority, self.settled);
        // It may have been out of sight only, while it moved to a new table.
        self.pending.retain(|(_, unit, news)| (*unit, *news) != (id, News::Left));
        let open =
            Span { who: row.into(), start: at, end: at, state: State::Idle, held_by: None, is_last: false };
        let lane = Lane { noted: State::Idle, has_lapsed: false, restraint: None, priority, open };
        self.lanes.entry(id).or_insert(lane);
    }

    /// Units may be told of in any order.
    pub fn tell(&mut self, at: Nanos, unit: u64, news: News) {
        self.pending.push((at, unit, news));
    }

    /// Takes in the news up to `until`, and returns the spans that it ends, in the order of their ends.
    pub fn settle(&mut self, until: Nanos) -> Vec<Span> {
        self.pending.sort_by_key(|(at, ..)| *at);
        let later = self.pending.split_off(self.pending.partition_point(|(at, ..)| *at <= until));
        let mut ended = Vec::new();
        for (at, unit, news) in std::mem::replace(&mut self.pending, later) {
            self.settled = self.settled.max(at);
            let Some(lane) = self.lanes.get_mut(&unit) else { continue };
            match news {
                News::Noted(state) => lane.noted = state,
                News::Lapsed(has_lapsed) => lane.has_lapsed = has_lapsed,
                News::Restrained(cause) => lane.restraint = cause,
                News::Priority(priority) => lane.priority = priority,
                News::Left => {
                    ended.push(Span { end: self.settled, is_last: true, ..lane.open.clone() });
                    self.lanes.remove(&unit);
                }
            }
            self.judge(&mut ended);
        }
        self.settled = self.settled.max(until);
        ended
    }

    /// The spans under way, as if all ended now.
    pub fn open_spans(&self) -> impl Iterator<Item = Span> {
        self.lanes.values().map(|lane| Span { end: self.settled, is_last: true, ..lane.open.clone() })
    }

    fn judge(&mut self, ended: &mut Vec<Span>) {
        let runner = |(id, lane): (&u64, &Lane)| Runner {
            id: *id,
            pid: lane.open.who.unit.pid,
            device: lane.device(),
            yields: lane.noted == State::Yielding,
            priority: lane.priority,
        };
        let runners: Vec<_> = self.lanes.iter().filter(|(_, lane)| lane.runs()).map(runner).collect();
        for lane in self.lanes.values_mut() {
            let (state, held_by) = lane.verdict(&runners, self.spans_devices);
            let open = &mut lane.open;
            // While a device changes hands nobody has it, and that moment belongs to the hold around it.
            if state == open.state && (held_by.is_none() || open.held_by.is_none()) {
                open.held_by = open.held_by.or(held_by);
            } else if (state, held_by) != (open.state, open.held_by) {
                ended.extend((open.start < self.settled).then(|| Span { end: self.settled, ..open.clone() }));
                (open.start, open.state, open.held_by) = (self.settled, state, held_by);
            }
        }
    }
}
