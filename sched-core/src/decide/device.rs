//! The steps of a decision: measure, plan, and follow.

use std::collections::BTreeMap;

use super::events::{Controls, Decision, Events, UnitDecision, UnitEvents};
use super::gang;
use super::load::Load;
use super::slice_check::{Reading, SliceCheck};
use super::snapshot::Snapshot;
use super::switches::Switches;
use super::unit::{Siblings, UnitState};
use crate::model::time::{HEARTBEAT, NEVER, Nanos};
use crate::model::{Level, Order, Policy, Slice, Status};
use crate::plan::{self, Candidate};
use crate::policy::DomainHints;

/// What a process remembers of one device from one decision to the next.
#[derive(Debug, Default)]
pub struct DeviceState {
    /// In the order of [`Events::units`].
    units: Vec<UnitState>,
    switches: Switches,
    slice_check: SliceCheck,
    /// How many holds its units have had.
    holds: u64,
    /// The last one given out. No two units have the same, since queues move between them.
    epoch: u16,
    /// Whether the last decision asked for another.
    is_repeating: bool,
}

pub fn decide(state: &mut DeviceState, snapshot: &Snapshot, events: &Events, now: Nanos) -> Decision {
    state.match_units(events);
    let mut all: Vec<_> = snapshot.entries().iter().map(|entry| entry.status).collect();
    let others = all.len();
    state.measure(&mut all, events, now);

    let plan = plan::plan(&all, now);
    let wake = snapshot.behind(&plan, |unit| !unit.hints.is_sibling_of(&all[others].hints), now);
    let old_orders: Vec<_> = state.units.iter().map(|unit| unit.order).collect();
    for (index, unit) in state.units.iter_mut().enumerate() {
        unit.take_order(plan.orders[others + index], plan.until[others + index], now);
    }
    state.switches.observe(&all, &plan.orders, others, events.counts.is_some(), now);
    let has_found_slices_inert = state.check_slice(snapshot, events, now);

    let controls = state.controls(events);
    let (units, has_news) = state.follow(&all, &old_orders, events, controls, plan.domain_hints.policy, now);
    // The table's protocol has a member read after it has published. A busy unit's accounts are news the first time.
    let is_busy = units.iter().any(|unit| unit.mode.busy);
    let again = has_news || (is_busy && !state.is_repeating);
    state.is_repeating = again;
    let next = state
        .units
        .iter()
        .map(|unit| unit.due)
        .fold(if is_busy { now + HEARTBEAT } else { NEVER }, Nanos::min);
    Decision { units, wake, controls, again, next, policy: plan.domain_hints.policy, has_found_slices_inert }
}

impl DeviceState {
    /// Whether the hardware's counts should be read for the next decision. Ask right after a decision.
    pub fn wants_counts(&self, now: Nanos) -> bool {
        self.may_want_counts(now) && !self.switches.is_in_handover
    }

    /// Whether a decision is worth making for the sake of [`Self::wants_counts`] alone.
    pub fn may_want_counts(&self, now: Nanos) -> bool {
        self.switches.is_due(now)
    }

    /// Whether the driver has so often refused to give the counts that slices are no longer used.
    pub fn lacks_counts(&self) -> bool {
        self.switches.is_refused()
    }

    /// Forgets the units that have gone, and makes room for new ones.
    fn match_units(&mut self, events: &Events) {
        if !self.units.iter().map(|unit| unit.status.id).eq(events.units.iter().map(|unit| unit.id)) {
            let mut known: BTreeMap<_, _> = self.units.drain(..).map(|unit| (unit.status.id, unit)).collect();
            let state_of =
                |own: &UnitEvents| known.remove(&own.id).unwrap_or_else(|| UnitState::new(own, events));
            self.units.extend(events.units.iter().map(state_of));
        }
    }

    /// Brings the units' statuses up to `now`, and appends them to `all`.
    fn measure(&mut self, all: &mut Vec<Status>, events: &Events, now: Nanos) {
        let others = all.len();
        let put_in = |all: &mut Vec<Status>, units: &[UnitState]| {
            all.truncate(others);
            all.extend(units.iter().map(|unit| unit.status));
        };
        self.units.iter_mut().zip(&events.units).for_each(|(unit, own)| unit.observe(own, events));
        put_in(all, &self.units);
        let (domain_hints, before) =
            (DomainHints::agreed(all.iter().map(|unit| &unit.hints)), all[others..].to_vec());
        let load = Load::of(all, events.device, now);

        events.counts.inspect(|counts| self.switches.take_count(counts.switches, now));
        self.units[0].status.switches = self.switches.published;
        let is_inert = self.slice_check.is_inert(now);
        let sliceable =
            events.level == Level::Interrupt && events.contexts <= 1 && !self.lacks_counts() && !is_inert;
        for (unit, own) in self.units.iter_mut().zip(&events.units) {
            unit.measure(own, events, &load.without(&unit.status, now), domain_hints.policy, now);
            // Only a leader can tell that slices are inert. As `bursts`, that has those below it held.
            (unit.status.sliceable, unit.status.bursts) = (sliceable, own.bursts || is_inert);
        }

        put_in(all, &self.units);
        if all.len() > 1 && all[others..].iter().any(|unit| unit.is_ready(now)) {
            self.align_with_equals(all, &before, &domain_hints, now);
        }
        for (unit, before) in self.units.iter_mut().zip(&before) {
            let (past, rivals) = ((before, unit.order.is_held()), load.without(before, now));
            unit.due = unit.due.min(unit.starvation.advance(past, &mut unit.status, &rivals, all, now));
        }
        put_in(all, &self.units);
    }

    /// Compares each ready unit with its equals: the units of the device that have the same verdict.
    fn align_with_equals(
        &mut self,
        all: &[Status],
        before: &[Status],
        domain_hints: &DomainHints,
        now: Nanos,
    ) {
        let (candidates, _) = plan::judge(all, domain_hints, now);
        let mut here: Vec<&Candidate> =
            candidates.iter().filter(|it| it.status.device == before[0].device).collect();
        here.sort_by_key(|candidate| candidate.verdict);
        let others = all.len() - before.len();
        for class in here.chunk_by(|a, b| a.verdict == b.verdict) {
            for own in class.iter().filter(|it| it.index >= others && it.ready) {
                let (unit, was_ready) =
                    (&mut self.units[own.index - others], before[own.index - others].is_ready(now));
                let equals = class.iter().copied().filter(|other| other.index != own.index);
                unit.status.usage.virtual_time = unit.meter.align(own, was_ready, equals.clone(), now);
                unit.starvation.note_equals(own, equals);
            }
        }
        let takes_no_part =
            |unit: &&mut UnitState| unit.status.is_ready(now) && unit.status.hints.never_runs();
        self.units.iter_mut().filter(takes_no_part).for_each(|unit| unit.meter.leave_equals());
    }

    /// Says whether slices have just been found to have no effect.
    fn check_slice(&mut self, snapshot: &Snapshot, events: &Events, now: Nanos) -> bool {
        if events.controls.slice != Slice::Long {
            self.slice_check.suspend();
            return false;
        }
        events.counts.and_then(|counts| counts.preemptions).is_some_and(|preemptions| {
            let rivals = snapshot.entries().iter().filter(|entry| entry.status.device == events.device);
            let holds = rivals.map(|entry| entry.account.holds).fold(self.holds, u64::wrapping_add);
            let ran = self.units.iter().map(|unit| unit.status.usage.ran).sum();
            self.slice_check.observe(Reading { preemptions, ran, holds }, now)
        })
    }

    /// The units share the process's contexts, so those stop only if none needs them. A short slice is for all units
    /// that run or, while none does, for all that may.
    fn controls(&self, events: &Events) -> Controls {
        let units = || self.units.iter().zip(&events.units);
        let is_needed = self.units.iter().any(|unit| unit.needs_device(events));
        let mut deciding = units()
            .filter(|(unit, own)| if is_needed { unit.needs_device(events) } else { !own.is_suspended() });
        let slice = match () {
            _ if events.is_exempt => Slice::Stock,
            _ if self.units.iter().any(|unit| unit.order.slice == Slice::Long) => Slice::Long,
            _ if self.switches.outsiders.are_present() => Slice::Stock,
            _ if deciding.all(|(unit, _)| unit.order.slice == Slice::Short) => Slice::Short,
            _ => Slice::Stock,
        };
        Controls { slice, stopped: !is_needed && units().any(|(unit, own)| unit.needs_stop(own, events)) }
    }

    /// Turns the orders into modes, and says whether there is news to publish. `all` is what they were planned from.
    fn follow(
        &mut self,
        all: &[Status],
        old_orders: &[Order],
        events: &Events,
        controls: Controls,
        policy: Policy,
        now: Nanos,
    ) -> (Vec<UnitDecision>, bool) {
        let contenders = events.units.iter().filter(|own| !own.is_suspended()).count();
        let siblings = Siblings { contenders, stay_stopped: events.controls.stopped && controls.stopped };
        let planned = &all[all.len() - self.units.len()..];
        let (mut decisions, mut has_news, mut is_released) =
            (Vec::with_capacity(planned.len()), false, false);
        for (index, (unit, own)) in self.units.iter_mut().zip(&events.units).enumerate() {
            let mut mode = unit.follow(own, events, &siblings, now);
            if mode.held != own.mode.held || own.has_other_queues {
                self.epoch = self.epoch.wrapping_add(1);
                mode.epoch = self.epoch;
            }
            self.holds += u64::from(mode.held && !own.mode.held);
            is_released |= own.mode.held && !mode.held && unit.order.slice == Slice::Short;

            let overruns = unit.order.is_held() && unit.status.running && events.level < Level::Interrupt;
            if overruns && policy.cap(&unit.status.hints).is_none() {
                unit.status.running = !gang::is_rank(&unit.status, all.iter(), now);
            }
            let (decision, is_news) = unit.conclude(own, events, old_orders[index], mode, now);
            has_news |= is_news || unit.status.running != planned[index].running;
            decisions.push(decision);
        }
        self.switches.explained += u32::from(is_released);
        (decisions, has_news)
    }
}
