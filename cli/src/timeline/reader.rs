//! Reads a domain's table into a timeline.

use std::collections::HashMap;
use std::time::Duration;

use sched_core::clock::{self, MILLISECOND, Nanos};
use sched_core::model::State;
use sched_core::table::{Admin, Cause, Change, KEPT_CHANGES, Observed};

use super::spans::{Event, Span, Timeline};
use crate::domain::Follower;
use crate::stats::Row;

/// How often to call [`Reader::poll`].
pub const POLL: Duration = Duration::from_millis(10);
/// How long a unit may take to put a change in its journal, and still have it placed exactly.
const LAG: Nanos = 20 * MILLISECOND;

pub struct Reader {
    pub domain: Follower,
    pub timeline: Timeline,
    /// How often a journal was written over before it was read. Its unit counts as idle for that time.
    pub gaps: u64,
    /// The units at the last poll.
    known: HashMap<u64, Observed>,
    polled_at: Nanos,
}

impl Reader {
    /// Fails if the domain is there and cannot be read. If it is missing, it is waited for.
    pub fn start() -> anyhow::Result<Self> {
        let (mut domain, now) = (Follower::default(), clock::now());
        domain.admin()?;
        Ok(Self {
            domain,
            timeline: Timeline::starting_at(now),
            gaps: 0,
            known: HashMap::new(),
            polled_at: now,
        })
    }

    /// The spans that have ended since the last call.
    pub fn poll(&mut self) -> Vec<Span> {
        self.read();
        self.timeline.advance(self.polled_at.saturating_sub(LAG))
    }

    /// The units at the last poll, with no texts.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.known.values().map(|unit| Row { unit: *unit, read_at: self.polled_at, ..Row::default() })
    }

    /// The remaining spans, cut off at `end`, which must not be before the last poll.
    pub fn finish(&mut self, end: Nanos) -> Vec<Span> {
        self.read();
        let mut spans = self.timeline.advance(end);
        spans.extend(self.timeline.open_spans());
        spans
    }

    fn read(&mut self) {
        let now = clock::now();
        // A table that has been damaged is made again by its programs.
        let units = match self.domain.admin().ok().flatten() {
            Some(admin) => {
                let (timeline, known, since) = (&mut self.timeline, &self.known, self.polled_at);
                let mut reading = Reading { timeline, known, since, now, gaps: &mut self.gaps };
                reading.of(admin)
            }
            None => HashMap::new(),
        };
        for id in self.known.keys().filter(|id| !units.contains_key(id)) {
            self.timeline.note(clock::now(), *id, Event::Left);
        }
        (self.known, self.polled_at) = (units, now);
    }
}

/// One look at the table.
struct Reading<'a> {
    timeline: &'a mut Timeline,
    known: &'a HashMap<u64, Observed>,
    since: Nanos,
    now: Nanos,
    gaps: &'a mut u64,
}

impl Reading<'_> {
    /// Returns the live units.
    fn of(&mut self, admin: &mut Admin) -> HashMap<u64, Observed> {
        admin.watch();
        let live: HashMap<_, _> = admin.units().into_iter().map(|unit| (unit.id, unit)).collect();
        let mut devices = live.values().map(|unit| unit.device);
        let has_several = devices.next().is_some_and(|first| devices.any(|device| device != first));
        self.timeline.spans_devices = has_several && admin.policy().0.spans_devices();

        let gone = self.known.values().filter(|unit| !live.contains_key(&unit.id));
        let all: Vec<_> = live.values().chain(gone).copied().collect();
        let changes = admin.changes(&all);
        let journals: HashMap<_, _> =
            changes.chunk_by(|a, b| a.unit == b.unit).map(|journal| (journal[0].unit, journal)).collect();
        for unit in &all {
            let journal = journals.get(&unit.id).copied().unwrap_or_default();
            if !self.known.contains_key(&unit.id) {
                self.timeline.join(Row::of(admin, *unit));
            }
            self.note(unit, journal);
        }
        live
    }

    fn note(&mut self, unit: &Observed, journal: &[Change]) {
        let before = self.known.get(&unit.id);
        // A damaged table could give a time in the future, and that event would never be applied.
        let latest = clock::now();
        let mut note = |at: Nanos, event| self.timeline.note(at.min(latest), unit.id, event);
        if before.is_none() && journal.is_empty() {
            note(self.now, Event::Noted(unit.state));
        } else if before.is_some() && journal.len() >= KEPT_CHANGES {
            *self.gaps += 1;
            note(self.since.min(journal[0].at), Event::Noted(State::Idle));
        }
        // Caps, lapses and priorities are in no journal, and are only sampled. The first two most likely came with
        // the unit's last change, if that is new, but never before the sample that they replace.
        let earliest = before.map_or(0, |_| self.since);
        let changed_at = journal.last().map_or(self.now, |change| change.at.max(earliest));
        if before.map(restraint) != Some(restraint(unit)) {
            note(changed_at, Event::Restrained(restraint(unit)));
        }
        if before.map(|before| before.lapsed) != Some(unit.lapsed) {
            note(changed_at, Event::Lapsed(unit.lapsed));
        }
        if before.is_some_and(|before| before.priority != unit.priority) {
            note(self.now, Event::Priority(unit.priority));
        }
        journal.iter().for_each(|change| note(change.at, Event::Noted(change.state)));
    }
}

fn restraint(unit: &Observed) -> Option<Cause> {
    unit.held_by.filter(|cause| matches!(cause, Cause::Cap | Cause::Priority))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::fixture::{GPU, Script, row};

    #[test]
    fn a_lapse_ends_though_the_unit_wakes_with_a_change_from_before_it() {
        let row = row(1, GPU, 0, "train");
        let (mut unit, Script(mut timeline)) = (row.unit, Script::of([row]));
        let (mut known, mut since) = (HashMap::from([(unit.id, unit)]), 0);
        let late = [Change { unit: unit.id, at: 5 * MILLISECOND, state: State::Running }];
        for (now, lapsed, journal) in [(300 * MILLISECOND, true, &[][..]), (310 * MILLISECOND, false, &late)]
        {
            unit.lapsed = lapsed;
            Reading { timeline: &mut timeline, known: &known, since, now, gaps: &mut 0 }.note(&unit, journal);
            known.insert(unit.id, unit);
            since = now;
        }
        let spans = Script(timeline).until(400);
        assert_eq!(spans.last().map(|span| span.state), Some(State::Running));
    }
}
