//! Judging a unit's [`Habit`] from its accounts and its steps.

use std::ops::RangeInclusive;

use super::events::UnitEvents;
use super::meter::{MOST_AHEAD, Spent};
use crate::model::Tier;
use crate::model::time::{MICROSECOND, MILLISECOND, NEVER, Nanos, SECOND};
use crate::model::{Habit, Status, Steps, Work};
use crate::plan::{self, Candidate};

/// The longest light step, with the switch before it.
const LIGHT: Nanos = 600 * MICROSECOND;
/// What a longer step takes off the lightness, to which a light one adds one. So a few that were measured badly change
/// nothing. A step that goes on for `OVERRUN` settles it at once.
const DOUBT: i32 = 4;
const LIGHTNESS: RangeInclusive<i32> = -DOUBT..=4 * DOUBT;
const OVERRUN: Nanos = 2 * MILLISECOND;
/// A step this long gets about its part from the hardware.
const FILLING: Nanos = 1900 * MICROSECOND;
/// A step this long makes the work endless, until it has had only shorter ones for `MEMORY`.
const ENDLESS: Nanos = 15 * MILLISECOND;
const MEMORY: Nanos = 250 * MILLISECOND;
/// With less than this between two steps, a program is in a loop.
const LEAST_PAUSE: Nanos = 50 * MICROSECOND;
/// For how much device time a unit stays fresh.
const FRESH: Nanos = 4 * MILLISECOND;
/// How far it may be ahead of the equals that take turns, and of those that are fresh too.
const FRESH_LEAD: [Nanos; 2] = [2 * MILLISECOND, 20 * MILLISECOND];
/// The time constant of the duty, and of the count of wakings.
const DUTY_SPAN: f64 = 200.0 * MILLISECOND as f64;
/// A unit is in use if its duty and its recent wakings reach one of these pairs: with three requests in a row, with eight
/// a second, or after 33 ms of work. It then stays so for `USE`.
const IN_USE: [(f64, f64); 2] = [(0.025, 2.2), (0.15, 0.0)];
const USE: Nanos = 400 * MILLISECOND;
/// The duty above which a unit becomes dense, and below which it ceases to be.
const DENSE: (f64, f64) = (0.33, 0.25);
/// Gaps count once they come to this much more than a fifth of the time. Side by side, the hardware's switches cost about
/// as much as smaller ones.
const GAPPY: Nanos = 10 * MILLISECOND;
/// Endless work also wastes turns if it wakes with less than this duty and so many recent wakings. A job that pauses now
/// and then does not.
const PAUSING: (f64, f64) = (0.8, 2.2);
/// A leader that has run for so long without a pause leaves nothing that is worth a slice.
const UNBROKEN: Nanos = 250 * MILLISECOND;

#[derive(Debug, Default)]
pub(super) struct HabitMeter {
    /// What the present step has taken so far, and all of the work since the unit woke.
    step: Spent,
    since_waking: Spent,
    /// The device time that a step usually takes.
    usual: Nanos,
    /// The unit is light while this is above one.
    lightness: i32,
    /// By how much the usual time between two steps falls short of twice `LEAST_PAUSE`.
    haste: Nanos,
    endless_for: Nanos,
    duty: f64,
    wakings: f64,
    /// The gaps beyond a fifth of the time.
    gaps: Nanos,
    is_gappy: bool,
    pauses_until: Nanos,
    active_until: Nanos,
    in_use_until: Nanos,
    gang_until: Nanos,
}

impl HabitMeter {
    /// Brings `status.habit` up to `now`, for a unit that has been as `before` says. Returns when to do this again.
    pub fn advance(
        &mut self,
        before: &Status,
        status: &mut Status,
        own: &UnitEvents,
        spent: Spent,
        now: Nanos,
    ) -> Nanos {
        let (was_busy, is_busy) = (before.busy_until != 0, status.busy_until != 0);
        let span = now.saturating_sub(before.usage.as_of);
        self.follow_steps(own, spent, was_busy && !is_busy, span, now);
        self.since_waking = if is_busy { self.since_waking.and(spent) } else { Spent::default() };

        let (target, kept) = (f64::from(u8::from(was_busy)), decay(span as f64 / DUTY_SPAN));
        self.duty = target + (self.duty - target) * kept;
        self.wakings = self.wakings * kept + f64::from(u8::from(is_busy && !was_busy));
        let worked_at = if was_busy || is_busy { now } else { own.progress_at };
        if worked_at > before.progress_at || is_busy {
            self.active_until = worked_at + SECOND;
            if IN_USE.iter().any(|(duty, wakings)| self.duty >= *duty && self.wakings >= *wakings) {
                self.in_use_until = worked_at + USE;
            }
        }

        // The ranks of a gang must keep in step, which only long turns do.
        let (is_light, is_in_gang) = (self.lightness > 1, now < self.gang_until);
        let work = match () {
            _ if self.endless_for > 0 || is_in_gang => Work::Endless,
            _ if is_light && self.haste > LEAST_PAUSE => Work::Looping,
            _ if is_light => Work::Light,
            _ => Work::Middling,
        };
        let is_active = now < self.active_until;
        // What it lingers before it goes idle is part of a pause.
        self.follow_gaps(if is_busy { own.steps.dry } else { 0 }, spent);
        if is_busy && !was_busy && self.wakings >= PAUSING.1 && self.duty < PAUSING.0 {
            self.pauses_until = now + USE;
        }
        if !is_active || self.endless_for == 0 || is_in_gang {
            (self.gaps, self.is_gappy, self.pauses_until) = (0, false, 0);
        }
        let may_be_fresh = is_busy && (before.habit.is_fresh || !was_busy);
        status.habit = Habit {
            work,
            duty: if is_active { (100.0 * self.duty).round() as u32 } else { 0 },
            is_active,
            is_in_use: now < self.in_use_until,
            is_dense: self.duty > if before.habit.is_dense { DENSE.1 } else { DENSE.0 },
            wastes_turns: self.is_gappy
                || now < self.pauses_until
                || (work == Work::Middling
                    && self.usual >= if before.habit.wastes_turns { FILLING * 3 / 4 } else { FILLING }),
            is_fresh: may_be_fresh && work.is_brief() && self.since_waking.used + MILLISECOND / 2 < FRESH,
        };
        let lapses = [self.in_use_until, self.active_until].into_iter().filter(|at| !is_busy && *at > now);
        lapses.min().unwrap_or(NEVER)
    }

    /// When the present step, if it goes on, next changes the habit.
    pub fn changes_at(&self, habit: Habit, now: Nanos) -> Nanos {
        let lefts = [
            (habit.work == Work::Light, OVERRUN.saturating_sub(self.step.alone)),
            (habit.is_fresh, FRESH.saturating_sub(self.since_waking.used)),
            (habit.work != Work::Endless, ENDLESS.saturating_sub(self.step.used)),
        ];
        let left = lefts.into_iter().filter(|(applies, _)| *applies).map(|(_, left)| left).min();
        left.map_or(NEVER, |left| now + left.max(OVERRUN))
    }

    pub fn is_unbroken(&self) -> bool {
        self.since_waking.ran >= UNBROKEN
    }

    pub fn note_gang(&mut self, now: Nanos) {
        self.gang_until = now + SECOND;
    }

    /// What the unit has `spent` in the `span` since its last decision is taken to be spread evenly over that.
    fn follow_steps(&mut self, own: &UnitEvents, spent: Spent, has_gone_idle: bool, span: Nanos, now: Nanos) {
        let Steps { ended, longest, began_at, paused, .. } = own.steps;
        if ended > 1 || has_gone_idle {
            let pause = if has_gone_idle { NEVER } else { paused / Nanos::from(ended) };
            self.haste = (3 * self.haste + (2 * LEAST_PAUSE).saturating_sub(pause)) / 4;
        }
        if ended > 0 {
            let (earlier, last) = (std::mem::take(&mut self.step), spent.part(longest, span));
            self.end_step(if ended == 1 { earlier.and(last) } else { earlier.max(last) }, ended, span);
        }
        if began_at != 0 {
            let until = if has_gone_idle { own.progress_at } else { now };
            self.step = self.step.and(spent.part(until.saturating_sub(began_at.max(now - span)), span));
        }
        if self.step.used >= ENDLESS {
            self.endless_for = MEMORY;
        }
        if self.step.alone + MILLISECOND / 10 >= OVERRUN {
            self.lightness = self.lightness.min(-1);
        }
        // A program need not wait through a call that we see.
        if has_gone_idle && self.step.ran > 0 {
            let step = std::mem::take(&mut self.step);
            self.end_step(step, 1, MEMORY);
        }
    }

    fn end_step(&mut self, longest: Spent, count: u32, span: Nanos) {
        self.endless_for = if longest.used >= ENDLESS {
            MEMORY
        } else {
            self.endless_for.saturating_sub(span.clamp(MILLISECOND, MEMORY / 5))
        };
        self.usual = (3 * self.usual + longest.used.min(2 * FILLING)) / 4;
        let change = match longest {
            Spent { alone, .. } if alone > LIGHT => -DOUBT,
            Spent { alone, ran, .. } if 2 * alone > ran => count.min(DOUBT as u32) as i32,
            // It has mostly run beside others, which says little of its own length.
            _ => 0,
        };
        self.lightness = match (self.lightness > 1, self.lightness + change) {
            (false, 2..) => 2 * DOUBT,
            (true, ..=1) => *LIGHTNESS.start(),
            (_, lightness) => lightness.clamp(*LIGHTNESS.start(), *LIGHTNESS.end()),
        };
    }

    /// Beside others the gaps are hidden, so they wear off only slowly then. After some seconds the unit gets a turn in
    /// which to show them again.
    fn follow_gaps(&mut self, gaps: Nanos, spent: Spent) {
        let worn = if self.is_gappy { spent.alone / 5 + spent.ran / 160 } else { spent.ran / 5 };
        self.gaps = (self.gaps + gaps).saturating_sub(worn).min(3 * GAPPY);
        if self.gaps > GAPPY && !self.is_gappy {
            (self.gaps, self.is_gappy) = (3 * GAPPY, true);
        }
        self.is_gappy &= self.gaps > 0;
    }
}

/// About `exp(-x)`, which would link the library to libm.
fn decay(x: f64) -> f64 {
    1.0 / (1.0 + x * (1.0 + x / 2.0 * (1.0 + x / 3.0)))
}

/// Whether a unit that has just woken has had more than its part, or its job or its user has. Their other units put those
/// ahead by up to a round, and then make up for this one.
pub(super) fn is_ahead<'a>(
    own: &Candidate,
    virtual_time: [f64; 3],
    equals: impl Iterator<Item = &'a Candidate<'a>> + Clone,
    now: Nanos,
) -> bool {
    Tier::ALL.into_iter().any(|tier| {
        let has_kin = equals.clone().any(|other| other.ready && other.parties.agree(own.parties, tier));
        plan::rivals(own, equals.clone(), tier, now).iter().any(|rival| {
            let lead = if has_kin { MOST_AHEAD } else { FRESH_LEAD[usize::from(rival.is_fresh)] };
            rival.is_ready && virtual_time[tier as usize] > rival.virtual_time + lead as f64 / own.weight
        })
    })
}
