//! Keeping the count of context switches by which outsiders are noticed: this process's own, and its rivals'.

use super::events::{Controls, Events};
use super::outsiders::{OutsiderCheck, Sample, Sum};
use crate::model::time::{MILLISECOND, NEVER, Nanos, SECOND};
use crate::model::{Counting, Order, Outsiders, Role, Slice, Status, Switches};

/// The failed readings in a row after which the driver is taken to give no count.
const MOST_FAILURES: u8 = 2;
/// Kernels and each kind of copy have a slice of their own.
const CONTROLS_FOR_A_SLICE: u16 = 4;
/// The periods of [`Counting::Seldom`] and [`Counting::Often`]. On a short slice, seldom is three times as often.
const PERIODS: (Nanos, Nanos) = (100 * MILLISECOND, 10 * MILLISECOND);
/// How long a reading is put off for a handover, how long work may have run before a decision hears of it, and how long
/// it may take to get on the device.
const MOMENT: Nanos = 2 * MILLISECOND;

#[derive(Debug, Default)]
pub(super) struct SwitchCounter {
    outsiders: OutsiderCheck,
    count: u32,
    controls: u16,
    starts: u16,
    started_at: Nanos,
    is_short: bool,
    /// Whether a reading had better wait.
    pub is_put_off: bool,
    counting: Counting,
    /// Since when the process may have run without a reading.
    uncounted_since: Option<Nanos>,
    read_at: Nanos,
    last_reading: Option<u32>,
    failures: u8,
}

impl SwitchCounter {
    pub fn is_refused(&self) -> bool {
        self.failures >= MOST_FAILURES
    }

    /// When the next reading is due.
    pub fn due(&self) -> Nanos {
        match self.counting {
            _ if self.is_refused() || self.uncounted_since.is_none() => NEVER,
            Counting::Never => NEVER,
            Counting::Seldom => self.read_at + if self.is_short { PERIODS.0 / 3 } else { PERIODS.0 },
            Counting::Often => self.read_at + PERIODS.1,
        }
    }

    /// When to decide again for the sake of a reading. One that is put off again and again is tried more seldom.
    pub fn next(&self, now: Nanos) -> Nanos {
        let pause = MOMENT.max(now.saturating_sub(self.due()) / 2).min(PERIODS.0);
        self.due().max(if self.is_put_off { now + pause } else { now })
    }

    pub fn published(&self, now: Nanos) -> Switches {
        let Self { count, controls, starts, .. } = *self;
        let counted_to = self.last_reading.map_or(0, |_| self.uncounted_since.unwrap_or(NEVER));
        let (outsiders, suspects) =
            (self.outsiders.verdict(now), self.is_short && self.outsiders.suspects(now));
        Switches { count, controls, starts, counted_to, outsiders, suspects }
    }

    pub fn take_count(&mut self, reading: Option<u32>, now: Nanos) {
        self.read_at = now;
        let Some(reading) = reading else { return self.failures += 1 };
        // The driver's count falls when a context goes.
        let grown = self
            .last_reading
            .replace(reading)
            .map_or(0, |last| (reading.wrapping_sub(last) as i32).max(0) as u32);
        self.count = self.count.wrapping_add(grown);
        (self.failures, self.uncounted_since) = (0, None);
    }

    pub fn note_controls(&mut self, old: Controls, new: Controls) {
        let made =
            u16::from(old.stopped != new.stopped) + CONTROLS_FOR_A_SLICE * u16::from(old.slice != new.slice);
        self.controls = self.controls.wrapping_add(made);
    }

    pub fn note_start(&mut self, now: Nanos) {
        (self.starts, self.started_at) = (self.starts.wrapping_add(1), now);
    }

    pub fn note_running(&mut self, now: Nanos) {
        self.uncounted_since.get_or_insert(now.saturating_sub(MOMENT).max(self.read_at));
    }

    /// Looks at a plan. This process's units are the last of `all`, from `main` on.
    pub fn observe(&mut self, all: &[Status], orders: &[Order], main: usize, events: &Events, now: Nanos) {
        let here = || all.iter().zip(orders).filter(|(unit, _)| unit.device == all[main].device);
        if all[main..].iter().any(Status::is_active) {
            self.outsiders.note_lapsed(here().filter(|(unit, _)| unit.has_left_work(now)).count(), now);
        }
        self.counting = orders[main..].iter().map(|order| order.counting).max().unwrap_or_default();
        if self.counting == Counting::Never {
            self.last_reading = None;
        }
        self.is_short = events.controls.slice == Slice::Short;
        let is_own = |unit: &Status| unit.hints.is_sibling_of(&all[main].hints);
        let runs = all[main..].iter().zip(&events.units).any(|(unit, own)| unit.running && own.has_work);
        let has_the_device = runs
            && now >= self.started_at + MOMENT
            && here().all(|(unit, _)| is_own(unit) || !unit.running || unit.has_lapsed(now));
        // Controls queue up in the kernel, so a reading would delay a handover. And it tells more if no rival runs.
        let has_work = events.units.iter().any(|own| own.has_work);
        let looks = has_work && (self.is_short || self.outsiders.verdict(now) == Outsiders::Heavy);
        self.is_put_off = here().any(|(unit, order)| order.is_held() && (unit.running || order.turn))
            || (looks && !has_the_device && now < self.due().saturating_add(PERIODS.0 / 2));
        let Some(counts) = events.counts.filter(|_| self.failures == 0) else { return };

        let is_resident = has_the_device.then_some(counts.is_resident);
        let empty = Sum { counted_to: NEVER, ..Sum::default() };
        let mut sample = Sample {
            at: now,
            own: empty,
            others: empty,
            is_resident,
            is_short: self.is_short,
            has_turn: orders[main].turn,
            membership: 0,
        };
        // One with brief steps may run as a guest, and a worker beside its mates, unless that would be on a short slice.
        let is_exclusive = |unit: &Status, order: &Order| {
            order.role == Role::TakesTurns
                && (order.slice == Slice::Short || !(unit.habit.work.is_brief() || unit.hints.has_mates))
        };
        let own_slice = is_exclusive(&all[main], &orders[main]).then_some(orders[main].slice);
        let is_with_own = |unit: &Status, order: &Order| {
            is_own(unit) || (is_exclusive(unit, order) && Some(order.slice) == own_slice)
        };
        for (unit, order) in here().filter(|(unit, _)| !unit.has_lapsed(now)) {
            let is_own = is_with_own(unit, order);
            let sum = if is_own { &mut sample.own } else { &mut sample.others };
            let Switches { count, controls, starts, counted_to, .. } = unit.switches;
            let ran = unit.usage.ran.wrapping_add(unit.unmeasured(now));
            (sum.count, sum.ran) = (sum.count.wrapping_add(count), sum.ran.wrapping_add(ran));
            sum.excuses = sum.excuses.wrapping_add(if is_own { starts } else { controls });
            let mut name = unit.id.wrapping_mul(if is_own { 1 } else { 3 });
            // Nothing can be told of a time in which a process has run that keeps no count, or has stopped keeping it.
            if counted_to.saturating_add(SECOND) >= now {
                sum.counted_to = sum.counted_to.min(counted_to);
            } else if !is_own {
                name = name.wrapping_add(ran);
            }
            sample.membership = sample.membership.wrapping_add(name);
        }
        self.outsiders.observe(sample);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_failures_in_a_row_mean_that_there_is_no_count() {
        let mut switches = SwitchCounter::default();
        let refusals = [false, true, false, false].map(|is_read| {
            switches.take_count(is_read.then_some(7), 0);
            switches.is_refused()
        });
        assert_eq!(refusals, [false, false, false, true]);
    }
}
