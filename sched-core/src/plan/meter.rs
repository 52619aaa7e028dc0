//! A unit's own accounts of its device time, from which shares, caps and feedback follow.
//!
//! A unit *runs* while it is busy and the device may have its work, so an overrun counts. Where several
//! run at once, *device time* is inferred: those that yield get what the others leave, and the others
//! split their overlap evenly.

use super::starvation::{Hunger, Spell, Starvation, is_peer};
use super::{Party, Status};
use crate::clock::{MILLISECOND, NEVER, Nanos};
use crate::policy::{Terms, Verdict};

/// Caps are granted, and heat wears off, at multiples of this, and so at the same moments everywhere.
pub const TICK: Nanos = 100 * MILLISECOND;
/// How far behind its busy equals a unit may be when it wakes. More would let a newcomer monopolize.
const CREDIT: Nanos = 40 * MILLISECOND;
/// How far ahead of its equals a unit may be when that company changes.
const LEAD: Nanos = 200 * MILLISECOND;
/// A unit on a short slice may be getting nothing, so it looks no more often. What it overdraws is repaid.
const LOOK_IN_GAPS: Nanos = 5 * MILLISECOND;
const MOST_HEAT: Nanos = 150 * MILLISECOND;
/// What a device's busy units cool by together at each tick. So one that is kept waiting rises to the top
/// again, and one that gets its part of the device stays hot however many there are.
const COOLING: Nanos = 20 * MILLISECOND;

/// The part of the accounts that others need.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub as_of: Nanos,
    pub ran: Nanos,
    pub device_time: Nanos,
    /// Its device time over its weight, on a scale that it shares with its equals.
    pub virtual_time: f64,
    pub heat: Nanos,
    /// When its present work began; zero if it has none.
    pub ready_at: Nanos,
    /// Whether it has had all that its cap allows until the next tick.
    pub throttled: bool,
    pub starvation: Starvation,
}

impl Usage {
    fn ticks_until(&self, now: Nanos) -> u64 {
        (now / TICK).saturating_sub(self.as_of / TICK)
    }

    /// An idle unit cools by half of the time that passes.
    pub(super) fn heat_at(&self, now: Nanos, is_idle: bool) -> Nanos {
        self.heat.saturating_sub(if is_idle { now.saturating_sub(self.as_of) / 2 } else { 0 })
    }
}

/// Which rivals there were at the last look, and their sum of some time.
#[derive(Default)]
pub(super) struct Rivals(u64, Nanos);

impl Rivals {
    /// How long they have run since the last look; zero if they are not the same ones.
    pub fn ran<'a>(&mut self, rivals: impl Iterator<Item = &'a Status>, now: Nanos) -> Nanos {
        self.growth(rivals, |rival| rival.usage.ran.saturating_add(rival.unmeasured(now)))
    }

    fn growth<'a>(
        &mut self,
        rivals: impl Iterator<Item = &'a Status>,
        time: impl Fn(&Status) -> Nanos,
    ) -> Nanos {
        let add = |Self(ids, sum), rival: &Status| Self(ids ^ rival.id, sum.saturating_add(time(rival)));
        let then = std::mem::replace(self, rivals.fold(Self::default(), add));
        if then.0 == self.0 { self.1.saturating_sub(then.1) } else { 0 }
    }
}

#[derive(Default)]
pub struct Meter {
    rivals: Rivals,
    hunger: Hunger,
    /// Device time that no tick has granted yet.
    spent: Nanos,
    /// Device time since `ready_at`.
    served: Nanos,
    /// The verdict under which it last competed.
    verdict: Option<Verdict>,
    /// Which equals it had then.
    company: u64,
    peers: Rivals,
}

impl Meter {
    /// Brings `status.usage` up to `now`, for a unit that has been as `status` and `was_held` say, and gives it its
    /// new `busy_until`. `others` are the domain's other units. Returns when to do this again at the latest.
    pub fn advance(
        &mut self,
        status: &mut Status,
        was_held: bool,
        busy_until: Nanos,
        others: &[Status],
        now: Nanos,
    ) -> Nanos {
        let terms = Terms::agreed(others.iter().chain([&*status]).map(|unit| &unit.hints));
        let (before, policy, busy) = (*status, terms.policy, busy_until > now);
        status.busy_until = busy_until;
        let (ran, ticks) = (before.unmeasured(now), before.usage.ticks_until(now));
        let used = self.device_time(&before, others, now);
        let crowd = others.iter().filter(|other| other.device == before.device && other.is_busy(now));
        let cooling = ticks.saturating_mul(COOLING / (crowd.count() as u64 + 1));
        // A leader that is always busy may still leave brief gaps, so the turn to use them is not free.
        let charge = if keeps_step(&before, others) { ran } else { used.max(ran / 8) };

        let usage = &mut status.usage;
        usage.virtual_time += charge as f64 / policy.weight(&before.hints);
        usage.heat =
            (usage.heat_at(now, before.busy_until == 0) + used).min(MOST_HEAT).saturating_sub(cooling);
        (usage.as_of, usage.ran, usage.device_time) = (now, usage.ran + ran, usage.device_time + used);
        let cap = policy.cap(&before.hints);
        let allowance_left = self.charge_cap(cap, used, ticks);
        usage.throttled = cap.is_some() && allowance_left.is_none();

        let budget = policy.budget(&before.hints);
        self.served += used;
        if !busy && status.waits_for == 0 {
            (usage.ready_at, self.served) = (0, 0);
        } else if usage.ready_at == 0 || budget.is_some_and(|budget| self.served >= budget) {
            (usage.ready_at, self.served) = (now, 0);
        }
        let budget_left = budget.map(|budget| (budget - self.served).max(MILLISECOND));

        let mut spell = Spell { ran, was_held, peers_used: 0 };
        if status.is_ready(now) && !others.is_empty() {
            spell.peers_used = self.place(status, before.is_ready(now), others, &terms, now);
        }
        let hunger_at = self.hunger.advance(&before, status, spell, others, now);

        let tick_at = if busy && cap.is_some() { (now / TICK + 1) * TICK } else { NEVER };
        let soonest = if before.yields { LOOK_IN_GAPS } else { 0 };
        let left = allowance_left.into_iter().chain(budget_left).filter(|_| busy && before.exposed);
        left.map(|left| now + left.max(soonest)).fold(tick_at.min(hunger_at), Nanos::min)
    }

    /// Returns the device time that the cap, if there is one, still allows before the next tick.
    fn charge_cap(&mut self, cap: Option<u8>, used: Nanos, ticks: u64) -> Option<Nanos> {
        let allowance = cap.map(|cap| TICK / 100 * Nanos::from(cap));
        self.spent =
            allowance.map_or(0, |each| (self.spent + used).saturating_sub(ticks.saturating_mul(each)));
        // What is too little to be worth waking for is left.
        allowance.and_then(|each| each.checked_sub(self.spent).filter(|left| *left > each / 64))
    }

    /// Brings a unit that wakes, or gets other equals, close to their virtual time. It is only ever raised,
    /// so that two units that do this at once cannot change places. Returns the device time that its peers have had.
    fn place(
        &mut self,
        status: &mut Status,
        was_ready: bool,
        others: &[Status],
        terms: &Terms,
        now: Nanos,
    ) -> Nanos {
        let all = [others, &[*status]].concat();
        let (parties, _) = super::judge(&all, terms, now);
        let Some(own) = parties.iter().find(|party| party.index == others.len()) else {
            // It is paused, and will be new to its equals afterwards.
            self.verdict = None;
            return 0;
        };
        let is_new = self.verdict.replace(own.verdict) != Some(own.verdict);
        let equals = || {
            parties.iter().filter(|other| {
                other.index != own.index && other.is_beside(own) && other.verdict == own.verdict
            })
        };
        let company = equals().fold(0, |ids, other| other.status.id.wrapping_add(ids));
        let has_new_company = std::mem::replace(&mut self.company, company) != company || is_new;
        let time = |party: &Party| party.status.virtual_time(party.weight, now);
        // How far they have got: the least served of those that are ready, else the most served of all.
        let least_ready = equals().filter(|other| other.ready).map(time).reduce(f64::min);
        let clock =
            least_ready.or_else(|| equals().map(time).reduce(f64::max)).filter(|_| is_new || !was_ready);
        let front =
            equals().filter(|_| has_new_company).map(|other| time(other) - LEAD as f64 / other.weight);
        let floor = front.chain(clock).fold(0.0, f64::max) - CREDIT as f64 / own.weight;
        status.usage.virtual_time = status.usage.virtual_time.max(floor);
        let peers = equals().filter(|other| is_peer(other, own)).map(|other| other.status);
        self.peers.growth(peers, |peer| peer.usage.device_time)
    }

    /// The device time that the unit has had since the last look.
    fn device_time(&mut self, unit: &Status, others: &[Status], now: Nanos) -> Nanos {
        let rivals = || others.iter().filter(|other| other.device == unit.device && !other.yields);
        let (overlap, ran) = (self.rivals.ran(rivals(), now), unit.unmeasured(now));
        if unit.yields {
            return ran.saturating_sub(overlap);
        }
        let count = rivals().filter(|rival| rival.exposed).count().max(1) as u64;
        ran - overlap.min(ran * count) / (count + 1)
    }
}

/// Whether the unit has a short slice while another device has turns on short slices too. Its turn then counts
/// in full, whatever the leaders leave of it, so that the two devices change turns together.
fn keeps_step(unit: &Status, others: &[Status]) -> bool {
    let elsewhere = || others.iter().filter(|other| other.yields && other.device != unit.device);
    unit.yields && elsewhere().any(|a| elsewhere().any(|b| a.device == b.device && a.id != b.id))
}
