//! From verdicts to orders: which units are held now, and with what slice the others run.
//!
//! This is a pure function too, so every process that reads the same table gives the same orders.

mod meter;
mod relief;
mod rotation;
mod starvation;
mod status;
mod turns;

pub use meter::{Meter, TICK, Usage};
pub use starvation::Starvation;
pub use status::Status;

use crate::backend::{Level, Slice};
use crate::clock::{NEVER, Nanos};
use crate::policy::{Terms, UnitView, Verdict};

/// Where a unit stands on its device. It decides how closely the unit's commands are tracked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// It has no rival.
    #[default]
    Alone,
    /// Nothing holds it, but others need to know when it is busy.
    Leading,
    /// It may be held at any moment.
    Contested,
    /// As `Leading`, but the hardware makes way for it, so others need not know at once.
    Preempting,
}

impl Standing {
    pub const ALL: [Self; 4] = [Self::Alone, Self::Leading, Self::Contested, Self::Preempting];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub standing: Standing,
    pub held: bool,
    pub slice: Slice,
    /// Whether it has the turn among its equals, and whether one of those waits for it.
    pub turn: bool,
    pub is_awaited: bool,
    /// Whether it stopped beating while its work could run, and that work may be running still.
    pub stray: bool,
}

#[derive(Debug)]
pub struct Plan {
    pub terms: Terms,
    /// One for each unit, in the snapshot's order.
    pub orders: Vec<Order>,
    /// For each unit, when its order may change if no unit does anything.
    pub until: Vec<Nanos>,
}

/// A unit that takes part in scheduling, and its order so far.
struct Party<'a> {
    index: usize,
    status: &'a Status,
    /// Busy, and within its cap.
    ready: bool,
    weight: f64,
    verdict: Verdict,
    order: Order,
    until: Nanos,
}

pub fn plan(units: &[Status], now: Nanos) -> Plan {
    let terms = Terms::agreed(units.iter().map(|unit| &unit.hints));
    let aside = |unit: &Status| Order {
        standing: Standing::Contested,
        held: unit.hints.never_runs() && unit.is_busy(now),
        stray: unit.has_lapsed(now) && unit.exposed,
        ..Order::default()
    };
    let mut plan = Plan { terms, orders: units.iter().map(aside).collect(), until: vec![NEVER; units.len()] };

    let (mut parties, round) = judge(units, &terms, now);
    let timetables = turns::Timetables::new(&parties, terms.timeslice, round);
    let spans_devices = terms.policy.spans_devices() && parties.chunk_by(Party::is_beside).count() > 1;
    for device in parties.chunk_by_mut(Party::is_beside) {
        starvation::make_way(device, now);
        hold_and_slice(device, spans_devices);
        turns::grant(device, &timetables, now);
    }
    for scope in parties.chunk_by_mut(|a, b| terms.policy.spans_devices() || a.is_beside(b)) {
        let first_lapse = scope.iter().filter(|party| party.ready).map(|party| party.status.busy_until).min();
        let until = relief::grant(scope, now).min(first_lapse.unwrap_or(NEVER));
        for party in scope.iter() {
            let is_throttled = party.status.is_busy(now) && !party.ready;
            plan.orders[party.index] = Order { held: party.order.held || is_throttled, ..party.order };
            plan.until[party.index] = if party.ready { party.until.min(until) } else { NEVER };
        }
    }
    plan
}

/// The units that take part, by device and job, with their verdicts; and the round if the policy fixes it.
fn judge<'a>(units: &'a [Status], terms: &Terms, now: Nanos) -> (Vec<Party<'a>>, Option<Nanos>) {
    let takes_part = |(_, unit): &(usize, &Status)| !unit.hints.never_runs() && !unit.has_lapsed(now);
    let party = |(index, status)| Party::new(index, status, terms, now);
    let mut parties: Vec<_> = units.iter().enumerate().filter(takes_part).map(party).collect();
    parties.sort_by_key(|party| (party.status.device, party.status.hints.job));

    let (views, policy, mut round) = (views(units, now), terms.policy, None);
    for scope in parties.chunk_by_mut(|a, b| policy.spans_devices() || a.is_beside(b)) {
        let ruling =
            policy.judge(&scope.iter().map(|party| views[party.index]).collect::<Vec<_>>(), terms, now);
        let is_alone = scope.len() == 1;
        round = round.or(ruling.round);
        for (party, verdict) in scope.iter_mut().zip(ruling.verdicts) {
            (party.verdict, party.until) =
                if is_alone { (Verdict::Run, NEVER) } else { (verdict, ruling.until) };
            party.order.standing = match party.verdict {
                _ if policy.cap(&party.status.hints).is_some() => Standing::Contested,
                Verdict::Run if is_alone => Standing::Alone,
                Verdict::Run => Standing::Leading,
                _ => Standing::Contested,
            };
        }
    }
    (parties, round)
}

/// What the policy sees of each unit. One that waits for another lends it its urgency, and so on down the chain.
fn views(units: &[Status], now: Nanos) -> Vec<UnitView> {
    let mut views: Vec<_> = units.iter().map(|unit| unit.view(now)).collect();
    let awaited = |index: &usize| {
        let waiter = Some(&units[*index]).filter(|unit| unit.waits_for != 0 && !unit.has_lapsed(now))?;
        units.iter().position(|unit| unit.id == waiter.waits_for)
    };
    for waiter in 0..units.len() {
        // A chain that comes back on itself ends here.
        const LONGEST_CHAIN: usize = 64;
        for index in std::iter::successors(awaited(&waiter), awaited).take(LONGEST_CHAIN) {
            let lender = views[waiter];
            views[index].inherit(&lender);
        }
    }
    views
}

/// The orders for one device, but for turns.
fn hold_and_slice(parties: &mut [Party], spans_devices: bool) {
    let leaders = || parties.iter().filter(|party| party.rank().is_none());
    let leader_is_ready = parties.iter().any(Party::is_leading);
    let leader_bursts = parties.iter().any(|party| party.is_leading() && party.status.bursts);
    // A short slice yields only to a context that takes turns with it in the same hardware.
    let hardware_preempts =
        leaders().count() > 0 && leaders().all(|party| party.status.level == Level::Interrupt);
    // The units of one process share its context, and so cannot yield to each other that way.
    let yields_by_slice = |party: &Party| {
        hardware_preempts
            && party.rank().is_some()
            && party.status.is_sliced()
            && !leaders().any(|leader| leader.is_sibling_of(party))
    };
    // Leaders that run side by side must not wait a long slice for each other.
    let mut side_by_side = leaders().filter(|party| matches!(party.verdict, Verdict::Run | Verdict::Lead));
    let is_one_process =
        side_by_side.next().is_none_or(|first| side_by_side.all(|it| it.is_sibling_of(first)));
    let shorts: Vec<_> = parties.iter().map(yields_by_slice).collect();
    let (leaders_go_long, best_rank) = (is_one_process && shorts.contains(&true), best_rank(parties));
    let all_yield_by_slice =
        parties.iter().zip(&shorts).all(|(party, short)| *short || party.rank().is_none());

    for (party, short) in parties.iter_mut().zip(shorts) {
        party.order.held = party.ready
            && match party.verdict {
                Verdict::Yield { rank } => {
                    Some(rank) < best_rank || (leader_is_ready && !short) || leader_bursts
                }
                verdict => verdict == Verdict::Hold,
            };
        if short {
            party.order.slice = Slice::Short;
        } else if leaders_go_long && party.rank().is_none() && party.status.is_sliced() {
            party.order.slice = Slice::Long;
            if party.order.standing == Standing::Leading && all_yield_by_slice && !spans_devices {
                party.order.standing = Standing::Preempting;
            }
        }
    }
}

fn best_rank(parties: &[Party]) -> Option<i32> {
    parties.iter().filter(|party| party.ready).filter_map(Party::rank).max()
}

impl<'a> Party<'a> {
    fn new(index: usize, status: &'a Status, terms: &Terms, now: Nanos) -> Self {
        let (ready, weight) = (status.is_ready(now), terms.policy.weight(&status.hints));
        Self { index, status, ready, weight, verdict: Verdict::Run, order: Order::default(), until: NEVER }
    }

    fn is_beside(&self, other: &Self) -> bool {
        self.status.device == other.status.device
    }

    fn is_sibling_of(&self, other: &Self) -> bool {
        self.status.hints.is_sibling_of(&other.status.hints)
    }

    /// Whether those that yield must do so now.
    fn is_leading(&self) -> bool {
        self.ready && self.rank().is_none() && self.verdict != Verdict::Hold
    }

    /// `None` for a leader: a unit that does not yield.
    fn rank(&self) -> Option<i32> {
        if let Verdict::Yield { rank } = self.verdict { Some(rank) } else { None }
    }
}
