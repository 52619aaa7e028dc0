//! One of this process's units: what it says in the table, and how it follows its orders.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::decision::{HEARTBEAT, Snapshot};
use super::gang;
use super::steering::Steering;
use crate::Unit;
use crate::backend::{Level, Slice};
use crate::clock::{self, MILLISECOND, NEVER, Nanos};
use crate::plan::{Meter, Order, Standing, Status};
use crate::policy::Hints;
use crate::queue::Role;
use crate::settings::NEVER_RUNS;
use crate::table::{Account, Entry, LEASE, State, Table};
use crate::unit::{Mode, Turn, new_epoch};

pub(super) struct Seat {
    pub unit: &'static Unit,
    pub slot: usize,
    /// Zero for a home unit.
    pub group: u8,
    pub role: Role,
    /// A guest with no queues. It keeps its slot locked, and empty.
    pub is_vacant: bool,
    /// Whether the slot has been written to since it was claimed.
    pub is_published: bool,
    /// Whether someone else has cleared or taken the slot.
    pub is_lost: bool,
    /// What the journal says.
    state: Option<State>,
    is_watched: bool,
    pub status: Status,
    pub order: Order,
    /// The same two, as the table has them.
    published: (Status, Order),
    /// When the order may change, and when the meter must be read.
    order_until: Nanos,
    meter_until: Nanos,
    /// When the table says that the process will next decide.
    promised: Nanos,
    busy_at: Nanos,
    meter: Meter,
}

/// The state of the process's contexts on a unit's device, and how many units use them.
pub(super) struct Surroundings {
    pub was_stopped: bool,
    pub stopped: bool,
    pub slice: Slice,
    pub units: usize,
    /// Those that are not suspended.
    pub contenders: usize,
    pub off: bool,
}

impl Seat {
    pub fn new(unit: &'static Unit, slot: usize, group: u8) -> Self {
        let status = Status::idle(unit.id, unit.device, Hints::default(), unit.level());
        Self {
            unit,
            slot,
            group,
            role: Role::Home,
            is_vacant: false,
            is_published: false,
            is_lost: false,
            state: None,
            is_watched: false,
            status,
            order: Order::default(),
            published: (status, Order::default()),
            order_until: NEVER,
            meter_until: NEVER,
            promised: NEVER,
            busy_at: 0,
            meter: Meter::default(),
        }
    }

    /// A suspension is in force before the queue arrives.
    pub fn set_role(&mut self, role: Role) {
        self.role = role;
        if self.is_suspended() {
            self.unit.never_runs.store(true, SeqCst);
            self.set_gates(false);
        }
    }

    fn is_suspended(&self) -> bool {
        matches!(self.role, Role::Suspended { .. })
    }

    pub fn contends(&self) -> bool {
        !self.is_vacant && !self.is_suspended()
    }

    pub fn move_to(&mut self, slot: usize) {
        (self.slot, self.is_published, self.is_lost) = (slot, false, false);
    }

    pub fn due(&self) -> Nanos {
        self.order_until.min(self.meter_until)
    }

    pub fn was_busy_within(&self, span: Nanos, now: Nanos) -> bool {
        self.busy_at != 0 && now < self.busy_at + span
    }

    /// Brings the status up to date. A unit that was stopped for longer than its lease comes back like an idle one.
    pub fn refresh(&mut self, table: &Table, steering: &Steering, is_stopped: bool, now: Nanos) {
        let (hints, is_suspended) = (steering.hints_for(self.role), self.is_suspended());
        let (unit, status) = (self.unit, &mut self.status);
        unit.never_runs.store(is_suspended || hints.never_runs(), SeqCst);
        let hints = match is_suspended || (steering.paused && !hints.has_grace()) {
            true => Hints { priority: NEVER_RUNS, grace_until: 0, ..hints },
            false => hints,
        };
        (status.hints, self.is_watched) = (table.overrule(hints), table.is_watched(now));
        self.is_vacant = self.group != 0 && unit.queue_count() == 0;
        let busy = !self.is_vacant && (unit.mode.get().busy || unit.has_work());
        if busy != status.is_busy(now) {
            unit.progress_at.fetch_max(now, Relaxed);
            status.turn_since = 0;
        }
        if busy {
            self.busy_at = now;
        }
        status.waits_for = unit.waits_for.load(SeqCst);
        let others: Vec<_> =
            table.entries(now).map(|(_, entry)| entry.status).filter(|other| other.id != status.id).collect();
        self.meter_until =
            self.meter.advance(status, self.order.held, if busy { now + LEASE } else { 0 }, &others, now);
        status.progress_at = unit.progress_at.load(Relaxed);
        let insists = unit.insists.swap(false, SeqCst);
        status.exposed = busy && (status.exposed || (insists && !is_stopped));
        (status.level, status.bursts) = (unit.level(), unit.bursts.gap().is_some());
    }

    pub fn publish(
        &mut self,
        table: &Table,
        steering: &Steering,
        device_name: &str,
        bell_slot: usize,
        now: Nanos,
    ) {
        let (Some(slot), Some(annex)) = (table.slot(self.slot), table.annex(self.slot)) else { return };
        self.published = (self.status, self.order);
        if self.is_vacant {
            (self.is_published, self.is_lost) = (false, false);
            return self.vacate(table);
        }
        self.is_lost = self.is_published && slot.owner() != self.unit.id;
        if self.is_lost {
            return;
        }
        if !std::mem::replace(&mut self.is_published, true) {
            annex.reset(device_name);
            table.roster(self.slot).inspect(|roster| roster.reset(&self.unit.scheduler().settings().name));
            self.state = None;
        }
        let (status, order, holds) = (self.status, self.order, &self.unit.holds);
        let is_paused = steering.paused || self.is_suspended();
        let account = Account {
            group: self.group,
            commands: self.unit.commands(),
            holds: holds.count(),
            held_time: holds.time(status.usage.as_of),
            paused_at_priority: is_paused.then(|| steering.hints_for(self.role).priority as i16),
            answered: steering.answered,
        };
        self.promised = self.due().min(now + HEARTBEAT);
        slot.publish(&Entry { status, order, wakes_at: self.promised, bell_slot, account });

        let state = match () {
            _ if is_paused && !status.hints.has_grace() => Some(State::Paused),
            _ if status.busy_until == 0 => Some(State::Idle),
            _ if order.held => Some(State::Held),
            // It has not been given its first order as a busy unit yet.
            _ if !status.exposed => None,
            _ => Some(if status.yields { State::Yielding } else { State::Running }),
        };
        if let Some(state) = state.filter(|state| self.state.replace(*state) != Some(*state)) {
            annex.note(state, status.usage.as_of);
        }
    }

    pub fn vacate(&self, table: &Table) {
        table
            .slot(self.slot)
            .filter(|slot| slot.owner() == self.unit.id)
            .into_iter()
            .for_each(|slot| slot.clear());
    }

    /// Notes the order that `snapshot` has for this unit.
    pub fn take_order(&mut self, Snapshot { now, entries, plan, .. }: &Snapshot) {
        let Some(index) = entries.iter().position(|entry| entry.status.id == self.unit.id) else {
            // If the table has been written over, the old order stands until the agent has mended that.
            (self.is_lost, self.order_until) = (!self.is_vacant, NEVER);
            self.order = if self.is_vacant { Order::default() } else { self.order };
            return;
        };
        let focused = entries[index].status.focused;
        (self.status.focused, self.published.0.focused) = (focused, focused);
        (self.order, self.order_until) = (plan.orders[index], plan.until[index]);
        self.status.turn_since = match self.status.turn_since {
            _ if !self.order.turn => 0,
            0 => *now,
            since => since,
        };
    }

    fn is_held(&self) -> bool {
        self.order.held && !self.unit.is_exempt()
    }

    /// Whether the contexts must go on for its sake.
    pub fn needs_device(&self) -> bool {
        self.unit.is_exempt() || (self.status.busy_until != 0 && !self.is_held())
    }

    /// Whether it is held, and has work that only stopping the contexts keeps back.
    pub fn needs_stop(&self, is_stopped: bool) -> bool {
        self.is_held()
            && self.role != (Role::Suspended { interrupts: false })
            && (self.status.exposed || (is_stopped && !self.unit.has_run_out(self.unit.mode.get())))
    }

    /// Those of a suspended unit are closed even while it is not busy, as when it waits for another.
    pub fn set_gates(&self, off: bool) {
        self.unit.set_gates(off || self.unit.is_exempt() || !(self.order.held || self.is_suspended()));
    }

    /// Tells the unit's hooks of its order, once the contexts follow it. Says whether that ends a hold.
    pub fn settle(&mut self, around: &Surroundings) -> bool {
        let (unit, old, held, is_suspended) =
            (self.unit, self.unit.mode.get(), self.is_held(), self.is_suspended());
        let (status, stopped, off) = (&mut self.status, around.stopped, around.off);
        // Beside a sibling, its work may need the contexts started again.
        let is_tracked_anyway = (self.is_watched || around.units > 1) && !off;
        let standing = match self.order.standing {
            Standing::Alone if is_tracked_anyway => Standing::Leading,
            Standing::Preempting if around.units > 1 => Standing::Leading,
            standing => standing,
        };
        // The hardware cannot hold one unit of a process without the others, and a closed gate may hold them too.
        let level = match standing {
            Standing::Contested if is_suspended => unit.level().min(Level::Gate),
            Standing::Contested if around.contenders > 1 => Level::Block,
            _ => unit.level(),
        };
        let busy = status.busy_until != 0;
        let is_off_device = stopped || (old.held && unit.has_run_out(old));
        status.exposed = busy && (!held || ((status.exposed || around.was_stopped) && !is_off_device));
        (status.level, status.yields) = (unit.level(), around.slice == Slice::Short);
        let turn = match self.order {
            // It must not lose the device in each gap between two steps.
            _ if status.usage.starvation.cuts_in => Turn::AmongEquals,
            Order { turn: false, .. } => Turn::None,
            Order { is_awaited: false, .. } => Turn::Sole,
            _ => Turn::AmongEquals,
        };

        let now = clock::now();
        if held && !old.held {
            unit.holds.begin(now);
        } else if old.held && !held {
            unit.holds.end(now);
        }
        let epoch = if held == old.held { old.epoch } else { new_epoch() };
        unit.mode.set(Mode { standing, level, busy: busy && !off, held, turn, stopped, off, epoch });
        // While it led so, its launches told nobody. Each is on record by now, or will find the new mode.
        if old.standing == Standing::Preempting
            && standing != old.standing
            && !status.exposed
            && unit.has_work()
        {
            unit.insists.store(true, SeqCst);
        }
        if (old.held, old.standing, old.level, old.off) != (held, standing, level, off) {
            log::debug!("device {:016x}: {:?}", unit.device.0, self.order);
            status.progress_at = now;
            unit.progress_at.fetch_max(now, Relaxed);
            unit.nudge();
        } else if old.stopped && !stopped {
            unit.nudge();
        }
        old.held && !held
    }

    /// To be called once the order has been followed. Says whether there is news to publish.
    pub fn review(&mut self, Snapshot { now, entries, plan, .. }: &Snapshot) -> bool {
        if self.is_lost || self.is_vacant {
            return false;
        }
        let overruns = self.order.held && self.status.exposed && self.status.level < Level::Interrupt;
        if overruns && plan.terms.policy.cap(&self.status.hints).is_none() {
            self.status.exposed =
                !gang::is_rank(&self.status, entries.iter().map(|entry| &entry.status), *now);
        }
        // Others would keep waking a unit that they take to be asleep at a moment that it knows about,
        // and fail to wake one that they take to be about to wake.
        (self.status, self.order) != self.published
            || self.unit.insists.load(SeqCst)
            || self.due().min(now + HEARTBEAT).abs_diff(self.promised) > MILLISECOND
    }
}
