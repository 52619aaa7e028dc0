//! Turns events of units into spans.

use std::collections::BTreeMap;
use std::rc::Rc;

use sched_core::clock::Nanos;
use sched_core::model::State;
use sched_core::table::Cause;

use crate::stats::Row;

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

/// Something that is learnt about a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A change of state, from its journal.
    Noted(State),
    /// Whether it is stopped, or dead, with work under way. Its journal cannot say so.
    Lapsed(bool),
    /// What holds it whatever its rivals do: a cap, or the priority that never runs.
    Restrained(Option<Cause>),
    Priority(i32),
    Left,
}

/// What is known of one unit.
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
    fn shown_state(&self, runners: &[Runner], spans_devices: bool) -> (State, Option<Cause>) {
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

/// A unit that the device may run, and that others may therefore wait for.
struct Runner {
    id: u64,
    pid: u32,
    device: u64,
    yields: bool,
    priority: i32,
}

/// The state of every unit over time. It keeps only what is under way: spans that have ended are the caller's.
pub struct Timeline {
    lanes: BTreeMap<u64, Lane>,
    /// The events that have not been applied yet, each with its time and its unit's id.
    pending: Vec<(Nanos, u64, Event)>,
    /// Spans are known up to here. An older event counts from this moment.
    known_until: Nanos,
    /// Whether the policy holds units for those on other devices.
    pub spans_devices: bool,
}

impl Timeline {
    pub fn starting_at(start: Nanos) -> Self {
        Self { lanes: BTreeMap::new(), pending: Vec::new(), known_until: start, spans_devices: false }
    }

    pub fn known_until(&self) -> Nanos {
        self.known_until
    }

    /// Adds a unit, which is idle until its first event.
    pub fn join(&mut self, row: Row) {
        let (id, priority, at) = (row.unit.id, row.unit.priority, self.known_until);
        // A unit that moves to a new table seems to leave for a moment.
        self.pending.retain(|(_, unit, event)| (*unit, *event) != (id, Event::Left));
        let open =
            Span { who: row.into(), start: at, end: at, state: State::Idle, held_by: None, is_last: false };
        let lane = Lane { noted: State::Idle, has_lapsed: false, restraint: None, priority, open };
        self.lanes.entry(id).or_insert(lane);
    }

    /// The unit as it was when it joined.
    pub fn who(&self, unit: u64) -> Option<&Row> {
        self.lanes.get(&unit).map(|lane| &*lane.open.who)
    }

    /// Notes an event. Those of different units may come in any order.
    pub fn note(&mut self, at: Nanos, unit: u64, event: Event) {
        self.pending.push((at, unit, event));
    }

    /// Applies the events up to `until`, and returns the spans that they end, in the order of their ends.
    pub fn advance(&mut self, until: Nanos) -> Vec<Span> {
        self.pending.sort_by_key(|(at, ..)| *at);
        let later = self.pending.split_off(self.pending.partition_point(|(at, ..)| *at <= until));
        let mut ended = Vec::new();
        for (at, unit, event) in std::mem::replace(&mut self.pending, later) {
            self.known_until = self.known_until.max(at);
            let Some(lane) = self.lanes.get_mut(&unit) else { continue };
            match event {
                Event::Noted(state) => lane.noted = state,
                Event::Lapsed(has_lapsed) => lane.has_lapsed = has_lapsed,
                Event::Restrained(cause) => lane.restraint = cause,
                Event::Priority(priority) => lane.priority = priority,
                Event::Left => {
                    ended.push(Span { end: self.known_until, is_last: true, ..lane.open.clone() });
                    self.lanes.remove(&unit);
                }
            }
            self.update_spans(&mut ended);
        }
        self.known_until = self.known_until.max(until);
        ended
    }

    /// The spans under way, as if all ended now.
    pub fn open_spans(&self) -> impl Iterator<Item = Span> {
        self.lanes.values().map(|lane| Span { end: self.known_until, is_last: true, ..lane.open.clone() })
    }

    /// Works out every unit's state anew, and ends the spans of those for which it has changed.
    fn update_spans(&mut self, ended: &mut Vec<Span>) {
        let runner = |(id, lane): (&u64, &Lane)| Runner {
            id: *id,
            pid: lane.open.who.unit.pid,
            device: lane.device(),
            yields: lane.noted == State::Yielding,
            priority: lane.priority,
        };
        let runners: Vec<_> = self.lanes.iter().filter(|(_, lane)| lane.runs()).map(runner).collect();
        for lane in self.lanes.values_mut() {
            let (state, held_by) = lane.shown_state(&runners, self.spans_devices);
            let open = &mut lane.open;
            // While a device changes hands nobody has it, and that moment belongs to the hold around it.
            if state == open.state && (held_by.is_none() || open.held_by.is_none()) {
                open.held_by = open.held_by.or(held_by);
            } else if (state, held_by) != (open.state, open.held_by) {
                ended.extend(
                    (open.start < self.known_until).then(|| Span { end: self.known_until, ..open.clone() }),
                );
                (open.start, open.state, open.held_by) = (self.known_until, state, held_by);
            }
        }
    }
}
