//! Boosting a unit in its grace that those above it starve: they are held for a while, and it runs.
//!
//! The units of a device have one account of the time that boosts have taken, and repay it by waiting. Each keeps a
//! copy in its status, and the latest counts.

use super::load::{Load, Total};
use crate::model::time::{MILLISECOND, NEVER, Nanos, SECOND};
use crate::model::{Starvation, Status};
use crate::plan::Candidate;

/// A unit starves if it gets less than one part in so many of the time that it wants.
const LEAST_PART: u64 = 10;
/// It counts as starved only after it has gone without this much time. So a server with long requests and pauses
/// between them starves nobody.
const PATIENCE: Nanos = SECOND;
/// A boost lasts so long, and is followed by so long a wait. With the handovers, boosts still take less than half
/// of the device's time.
const BOOST: Nanos = 40 * MILLISECOND;
const WAIT: Nanos = 60 * MILLISECOND;
/// How long the kernels that others had started may go on before that time counts as taken from them.
const OVERRUN: Nanos = SECOND;

#[derive(Debug, Default)]
pub(super) struct StarvationCheck {
    /// The time that the unit has missed, up to [`PATIENCE`]. It is kept outside a grace too, so that a boost can
    /// begin with the grace.
    missed: Nanos,
    /// When its last boost began; zero once it no longer runs on the strength of that.
    boosted_at: Nanos,
    /// How long the rivals have run that go before it, and those that have no grace.
    above: Total,
    graceless: Total,
    /// The device time of its equals, and its growth since the last call of `advance`.
    equals: Total,
    equals_used: Nanos,
}

fn with_repayment(taken: Nanos) -> Nanos {
    taken * (BOOST + WAIT) / BOOST
}

/// The account of `unit`, with the time that its boost has taken since it published that.
fn repaid_at(unit: &Status, now: Nanos) -> Nanos {
    match unit.usage.starvation.repaid_at {
        at if unit.is_boosted(now) => at.max(unit.usage.as_of) + with_repayment(unit.unmeasured(now)),
        at => at,
    }
}

impl StarvationCheck {
    /// The time that an equal gets shows that those above leave enough for `own` too. That does not hold if the equal
    /// needs boosts itself, or weighs so much more that it starves `own`.
    pub fn note_equals<'a>(&mut self, own: &Candidate, equals: impl Iterator<Item = &'a Candidate<'a>>) {
        let is_like_own = |equal: &&Candidate| {
            !equal.status.usage.starvation.is_starved && equal.weight < own.weight * LEAST_PART as f64
        };
        let total = Total::of(equals.filter(is_like_own).map(|it| it.status), |it| it.usage.device_time);
        self.equals_used = self.equals.grow_to(total);
    }

    /// Brings `status.usage.starvation` up to `now`, for a unit that has been as `before` and `was_held` say.
    /// Returns when to do this again.
    pub fn advance(
        &mut self,
        (before, was_held): (&Status, bool),
        status: &mut Status,
        load: &Load,
        all: &[Status],
        now: Nanos,
    ) -> Nanos {
        let Starvation { is_starved, is_boosted, repaid_at: was_repaid_at } = before.usage.starvation;
        let is_taking = is_boosted || (self.boosted_at != 0 && was_held && before.running);
        let (above, equals_used) = (self.above.grow_to(load.above), std::mem::take(&mut self.equals_used));
        if !is_taking {
            self.boosted_at = 0;
            self.missed = self.missed_after(before, above, equals_used, now);
        }
        if !status.hints.has_grace() {
            (status.usage.starvation, self.boosted_at) = Default::default();
            return NEVER;
        }

        let rivals = || all.iter().filter(|other| other.device == before.device && other.id != before.id);
        let graceless = rivals().filter(|other| !other.hints.has_grace() && !other.yields);
        let overrun = self.graceless.grow_to(Total::ran(graceless, now));
        let excused = if is_boosted && now < self.boosted_at + OVERRUN { overrun } else { 0 };
        let taken = if is_taking { before.unmeasured(now).saturating_sub(excused) } else { 0 };
        let own = match taken {
            0 => was_repaid_at,
            _ => was_repaid_at.max(before.usage.as_of) + with_repayment(taken),
        };
        let repaid_at = rivals().map(|other| repaid_at(other, now)).fold(own, Nanos::max);

        let is_starved = self.missed >= if is_starved { 1 } else { PATIENCE };
        let wants_boost = is_starved && status.is_ready(now);
        let left = (now + WAIT).saturating_sub(repaid_at.max(now)) * BOOST / WAIT;
        let may_boost = is_boosted || repaid_at <= now || rivals().any(|other| other.is_boosted(now));
        let boosts = wants_boost && may_boost && left >= MILLISECOND;
        status.usage.starvation = Starvation { is_starved, is_boosted: boosts, repaid_at };
        if boosts && !is_boosted {
            self.boosted_at = now;
        }
        match () {
            _ if boosts => now + left,
            _ if wants_boost => repaid_at,
            _ => NEVER,
        }
    }

    fn missed_after(&self, before: &Status, above: Nanos, equals_used: Nanos, now: Nanos) -> Nanos {
        let may_run = !before.usage.throttled && !before.hints.never_runs();
        let wanted = if may_run { now.min(before.busy_until).saturating_sub(before.usage.as_of) } else { 0 };
        let got = before.unmeasured(now).saturating_sub(if before.yields { above } else { 0 });
        // A starved unit that pauses between two steps of saving its work is starved still.
        let is_starved = before.usage.starvation.is_starved;
        let rested = if is_starved { 0 } else { now.saturating_sub(before.usage.as_of) - wanted };
        let made_up = got.saturating_add(equals_used).saturating_add(rested).saturating_mul(LEAST_PART);
        (self.missed + wanted).saturating_sub(made_up).min(PATIENCE)
    }
}
