//! One process's side of the table's protocol: publish, read, plan, follow, and wake whoever is behind.

use std::sync::Arc;

use super::device::Device;
use super::seat::Seat;
use super::steering::Steering;
use crate::clock::{self, MILLISECOND, NEVER, Nanos, SECOND};
use crate::plan::{self, Plan};
use crate::policy::{Hints, Policy};
use crate::table::{Domain, Entry, LEASE, SLOTS, Table};
use crate::{Unit, XQueue};

pub(super) const HEARTBEAT: Nanos = LEASE / 3;
/// How often an idle process checks its place in the table.
const IDLE_TICK: Nanos = SECOND;
/// Orders stand after two or three rounds, unless the table changes all the while.
const MOST_ROUNDS: usize = 8;

pub(super) struct Decision {
    /// `None` if the process schedules only its own queues.
    domain: Option<Domain>,
    pub steering: Steering,
    pub table: Option<Arc<Table>>,
    pub devices: Vec<Device>,
    /// When the agent wakes unasked.
    pub agent_wakes_at: Nanos,
    /// When the next decision is due.
    pub due: Nanos,
}

/// The table at one moment, and what follows from it.
pub(super) struct Snapshot {
    pub now: Nanos,
    pub slots: Vec<usize>,
    pub entries: Vec<Entry>,
    pub plan: Plan,
}

impl Snapshot {
    fn of(table: &Table, now: Nanos) -> Self {
        let (slots, entries): (_, Vec<_>) = table.entries(now).unzip();
        let statuses: Vec<_> = entries.iter().map(|entry| entry.status).collect();
        Self { now, slots, entries, plan: plan::plan(&statuses, now) }
    }

    fn ring_those_behind(&self, table: &Table, is_ours: impl Fn(usize) -> bool) {
        for (index, entry) in self.entries.iter().enumerate() {
            if !is_ours(self.slots[index])
                && entry.is_behind(self.plan.orders[index], self.plan.until[index], self.now)
            {
                table.ring(entry);
            }
        }
    }
}

impl Decision {
    pub fn new(domain: Option<Domain>, hints: Hints) -> Self {
        Self {
            domain,
            steering: Steering::new(hints),
            table: None,
            devices: Vec::new(),
            agent_wakes_at: 0,
            due: NEVER,
        }
    }

    /// The process sleeps on the bell of the first.
    pub fn seats(&self) -> impl Iterator<Item = &Seat> {
        self.devices.iter().flat_map(|device| &device.seats)
    }

    pub fn queues(&self) -> Vec<Arc<XQueue>> {
        self.seats().flat_map(|seat| seat.unit.live_queues()).collect()
    }

    /// Gives a home unit a slot, attaching to the table first if need be.
    pub fn seat(&mut self, unit: &'static Unit, device_name: &str) -> Result<(), String> {
        let slot = self.claim(self.seats().count())?;
        self.devices.push(Device::new(device_name, Seat::new(unit, slot, 0)));
        Ok(())
    }

    /// Moves every seat to the table that newcomers find now.
    pub fn reattach(&mut self) -> Result<(), String> {
        // Dropped first: closing it later would drop the new locks, if it is the same file.
        self.table = None;
        for index in 0..self.seats().count() {
            let slot = self.claim(index)?;
            let seat = self.devices.iter_mut().flat_map(|device| &mut device.seats).nth(index);
            seat.into_iter().for_each(|seat| seat.move_to(slot));
        }
        Ok(())
    }

    /// Joins a domain, or leaves it for a table of this process's own.
    pub fn move_to(&mut self, domain: Option<Domain>) -> Result<(), String> {
        if domain.is_some() == self.domain.is_some() {
            return Ok(());
        }
        self.vacate();
        self.ring_agent();
        self.domain = domain;
        self.reattach()
    }

    /// Claims a slot other than those of the first `seated` seats.
    pub fn claim(&mut self, seated: usize) -> Result<usize, String> {
        let mine: Vec<_> = self.seats().take(seated).map(|seat| seat.slot).collect();
        let place = self.place_name();
        let table = match &self.table {
            Some(table) => table,
            None => {
                let table = self.domain.as_ref().map_or_else(Table::local, Table::attach).map_err(|why| {
                    format!(
                        "cannot use {place}: {why}. Set XSCHED_DOMAIN to a directory that you can write to."
                    )
                })?;
                (0..table.slots().len()).for_each(|index| _ = table.reap(index));
                self.table.insert(Arc::new(table))
            }
        };
        table.claim(&mine).ok_or_else(|| {
            format!("{place} is full: it has room for {SLOTS} processes, counted once for each device")
        })
    }

    fn place_name(&self) -> String {
        self.domain
            .as_ref()
            .map_or("the local scheduler".into(), |domain| format!("the domain {:?}", domain.directory))
    }

    pub fn reconcile(&mut self) {
        let (Some(table), Some(bell_slot)) = (self.table.clone(), self.seats().next().map(|seat| seat.slot))
        else {
            return;
        };
        self.read_mail(&table);
        self.note_grace();
        for round in 1..=MOST_ROUNDS {
            let now = clock::now();
            self.devices.iter_mut().for_each(|device| device.publish(&table, &self.steering, bell_slot, now));
            let snapshot = Snapshot::of(&table, now);
            // Before our own controls, which take a while.
            snapshot.ring_those_behind(&table, |slot| self.seats().any(|seat| seat.slot == slot));
            let changed =
                self.devices.iter_mut().fold(false, |changed, device| device.follow(&snapshot) | changed);
            let changed = (self.note_policy(snapshot.plan.terms.policy) | changed) || self.answer();

            // A unit that has just been busy is likely to be so again, and should not have to wake the agent then.
            let tick = if self.seats().any(|seat| seat.was_busy_within(IDLE_TICK, now)) {
                HEARTBEAT
            } else {
                IDLE_TICK
            };
            self.due = self.seats().map(|seat| seat.due()).fold(now + tick, Nanos::min);
            if !changed {
                break;
            } else if round == MOST_ROUNDS {
                self.due = now + MILLISECOND;
            }
        }
        if self.due + MILLISECOND / 10 < self.agent_wakes_at || self.is_lost() {
            self.ring_agent();
        }
    }

    pub fn is_lost(&self) -> bool {
        self.seats().any(|seat| seat.is_lost)
    }

    fn ring_agent(&mut self) {
        self.agent_wakes_at = 0;
        let slot =
            self.table.as_ref().zip(self.seats().next()).and_then(|(table, seat)| table.slot(seat.slot));
        slot.inspect(|slot| slot.bell.ring());
    }

    /// Says whether the policy is another than before, and so queues may have moved.
    fn note_policy(&mut self, policy: Policy) -> bool {
        if let Some(named) = self.steering.hints.policy.filter(|named| *named != policy && !self.is_lost()) {
            let (named, in_force) = (named.name(), policy.name());
            crate::warn_once!(
                "XSCHED_POLICY asks for {named}, but the policy of this domain is {in_force}, named by an older \
                 process, `xsched policy` or `xserver`. Using that; give all one policy, or another XSCHED_DOMAIN."
            );
        }
        let is_new = self.steering.in_force.replace(policy) != Some(policy);
        if is_new {
            log::info!("the policy of {} is {}", self.place_name(), policy.name());
            self.place_all();
        }
        is_new
    }

    /// Releases every unit, frees its slot, and wakes those who were waiting for it.
    pub fn leave(&mut self) {
        self.devices.iter_mut().for_each(Device::release);
        self.vacate();
    }

    fn vacate(&self) {
        if let Some(table) = self.table.as_deref().filter(|table| table.is_whole()) {
            self.seats().for_each(|seat| seat.vacate(table));
            Snapshot::of(table, clock::now()).ring_those_behind(table, |_| false);
        }
    }
}
