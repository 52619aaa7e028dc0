//! A unit in its grace that those above it starve *cuts in*: they are held for a while, and it runs.
//!
//! The units of a device have one account of what they have taken so, and repay it by staying out. Each keeps a copy
//! in its slot, and the latest counts.

use super::meter::Rivals;
use super::{Party, Standing, Status};
use crate::clock::{MILLISECOND, NEVER, Nanos, SECOND};
use crate::policy::Verdict;

/// A unit starves if it gets less than one part in so many of the time,
const LEAST_PART: u64 = 10;
/// and has missed this much of that time. A server with long requests and pauses between them starves nobody.
const PATIENCE: Nanos = SECOND;
/// They cut in for so long, and then stay out for so long. With the handovers, that is still less than half.
const IN: Nanos = 40 * MILLISECOND;
const OUT: Nanos = 60 * MILLISECOND;
/// How long the kernels that others had started may go on before that time counts as taken from them.
const OVERRUN: Nanos = SECOND;

/// What others need to know of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Starvation {
    /// Only ever in a grace.
    pub is_starved: bool,
    pub cuts_in: bool,
    /// When the time that has been taken is repaid.
    pub repaid_at: Nanos,
}

/// What a unit has had since its last look.
#[derive(Clone, Copy)]
pub(super) struct Spell {
    pub ran: Nanos,
    pub was_held: bool,
    /// The device time of the equals that [count as itself](is_peer).
    pub peers_used: Nanos,
}

#[derive(Default)]
pub(super) struct Hunger {
    /// The time that it has missed, up to [`PATIENCE`]. It is kept outside a grace too, so that one can begin at once.
    missed: Nanos,
    /// When it last cut in; zero once it no longer runs on the strength of that.
    cut_in_at: Nanos,
    /// The others that may run while it yields, and those that have no grace.
    above: Rivals,
    graceless: Rivals,
}

/// Whether the time that an equal gets shows that those above leave enough for `own` too. Not if it got that by cutting
/// in, nor if it is so much heavier that it starves `own` itself.
pub(super) fn is_peer(equal: &Party, own: &Party) -> bool {
    !equal.status.usage.starvation.is_starved && equal.weight < own.weight * LEAST_PART as f64
}

fn with_repayment(taken: Nanos) -> Nanos {
    taken * (IN + OUT) / IN
}

impl Hunger {
    /// Brings `status.usage.starvation` up to `now`, for a unit that has been as `before`. Returns when to do this again.
    pub fn advance(
        &mut self,
        before: &Status,
        status: &mut Status,
        spell: Spell,
        others: &[Status],
        now: Nanos,
    ) -> Nanos {
        let Starvation { is_starved, cuts_in, repaid_at } = before.usage.starvation;
        let is_taking = cuts_in || (self.cut_in_at != 0 && spell.was_held && before.exposed);
        let beside = || others.iter().filter(|other| other.device == before.device);
        let above = self.above.ran(beside().filter(|other| !other.yields || other.hints.has_grace()), now);
        if !is_taking {
            self.cut_in_at = 0;
            self.missed = self.missed_after(before, spell, above, now);
        }
        if !status.hints.has_grace() {
            (status.usage.starvation, self.cut_in_at) = Default::default();
            return NEVER;
        }

        let overrun =
            self.graceless.ran(beside().filter(|other| !other.hints.has_grace() && !other.yields), now);
        let excused = if cuts_in && now < self.cut_in_at + OVERRUN { overrun } else { 0 };
        let taken = if is_taking { spell.ran.saturating_sub(excused) } else { 0 };
        let own =
            if taken > 0 { repaid_at.max(before.usage.as_of) + with_repayment(taken) } else { repaid_at };
        let repaid_at = beside().map(|other| other.repaid_at(now)).fold(own, Nanos::max);

        let is_starved = self.missed >= if is_starved { 1 } else { PATIENCE };
        let wants_in = is_starved && status.is_ready(now);
        let left = (now + OUT).saturating_sub(repaid_at.max(now)) * IN / OUT;
        let is_open = cuts_in || repaid_at <= now || beside().any(|other| other.cuts_in(now));
        let starvation =
            Starvation { is_starved, cuts_in: wants_in && is_open && left >= MILLISECOND, repaid_at };
        status.usage.starvation = starvation;
        if starvation.cuts_in && !cuts_in {
            self.cut_in_at = now;
        }
        match starvation {
            Starvation { cuts_in: true, .. } => now + left,
            _ if wants_in => repaid_at,
            _ => NEVER,
        }
    }

    fn missed_after(&self, before: &Status, spell: Spell, above: Nanos, now: Nanos) -> Nanos {
        let may_run = !before.usage.throttled && !before.hints.never_runs();
        let wanted = if may_run { now.min(before.busy_until).saturating_sub(before.usage.as_of) } else { 0 };
        let got = spell.ran.saturating_sub(if before.yields { above } else { 0 });
        // A pause between two steps of saving its work says nothing of what the next step would get.
        let rested = if before.usage.starvation.is_starved {
            0
        } else {
            now.saturating_sub(before.usage.as_of) - wanted
        };
        let fed = got.saturating_add(spell.peers_used).saturating_add(rested).saturating_mul(LEAST_PART);
        (self.missed + wanted).saturating_sub(fed).min(PATIENCE)
    }
}

impl Status {
    fn cuts_in(&self, now: Nanos) -> bool {
        self.usage.starvation.cuts_in && self.is_ready(now)
    }

    fn repaid_at(&self, now: Nanos) -> Nanos {
        match self.usage.starvation.repaid_at {
            at if self.cuts_in(now) => at.max(self.usage.as_of) + with_repayment(self.unmeasured(now)),
            at => at,
        }
    }
}

/// Changes the verdicts on one device, so that the units that cut in lead.
pub(super) fn make_way(parties: &mut [Party], now: Nanos) {
    if !parties.iter().any(|party| party.status.usage.starvation.is_starved) {
        return;
    }
    let is_cut_in = parties.iter().any(|party| party.status.cuts_in(now));
    for party in parties {
        party.order.standing = Standing::Contested;
        if party.status.cuts_in(now) {
            party.verdict = Verdict::Lead;
        } else if is_cut_in && party.rank().is_none() {
            party.verdict = Verdict::Hold;
        }
    }
}
