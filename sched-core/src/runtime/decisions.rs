//! All that lies under the scheduler's lock, and the loop that decides until nothing is new.

use super::device::Device;
use super::mail;
use super::membership::Membership;
use super::own_units::{OwnUnit, OwnUnits, Process};
use super::steering::Steering;
use crate::decide::Snapshot;
use crate::model::time::HEARTBEAT;
use crate::model::{DeviceId, Hints, Policy};
use crate::os::clock::{self, MILLISECOND, NEVER, Nanos};
use crate::os::grace;
use crate::os::sync::lock;
use crate::table::{Domain, Table};
use crate::warn_once;

/// Orders stand after two to four decisions in a row, unless the table changes all the while.
const MOST_REPEATS: usize = 12;

#[derive(Default)]
pub(super) struct Decisions {
    pub membership: Membership,
    pub steering: Steering,
    pub devices: Vec<OwnUnits>,
    /// When the next decision is due, and when the agent next wakes by itself.
    pub due: Nanos,
    pub agent_wakes_at: Nanos,
    /// Whether the last decision ended before its orders stood.
    pub is_cut_short: bool,
    /// When a unit was last found busy.
    pub busy_at: Nanos,
    pid: u32,
    /// The process's `XSCHED_NAME`.
    name: &'static str,
}

impl Decisions {
    pub fn new(domain: Option<Domain>, hints: Hints, pid: u32, name: &str) -> Self {
        let mut new = Self { due: NEVER, pid, name: String::leak(name.into()), ..Self::default() };
        (new.membership.domain, new.steering.hints) = (domain, hints);
        new
    }

    pub fn units(&self) -> impl Iterator<Item = &OwnUnit> {
        self.devices.iter().flat_map(|device| &device.list)
    }

    pub fn is_busy(&self) -> bool {
        self.units().any(|own| own.unit.link.mode.get().busy)
    }

    /// Whether someone has written over one of its slots. The agent then attaches again.
    pub fn is_lost(&self) -> bool {
        self.units().any(|own| own.is_lost)
    }

    pub fn add_device(&mut self, device: &'static Device, name: &str) -> Result<(), String> {
        let slot = self.membership.claim()?;
        self.devices.push(OwnUnits::new(device, name, slot));
        Ok(())
    }

    pub fn decide(&mut self) {
        let Some((table, agent_slot)) = self.membership.agent_slot() else { return };
        if mail::read(&table, &mut self.steering, &self.devices) | self.follow_grace() {
            self.regroup_all();
        }
        self.move_queues();
        for count in 1..=MOST_REPEATS {
            let process = self.process(&table, agent_slot, count > 1);
            let (mut again, mut policy) = (false, self.steering.policy());
            (self.due, self.is_cut_short) = (NEVER, false);
            for device in &mut self.devices {
                let decision = device.decide(&process);
                if decision.has_found_slices_inert {
                    warn_of_holds("setting them has no effect on this GPU");
                }
                (again, policy, self.due) =
                    (again || decision.again, decision.policy, self.due.min(decision.next));
            }
            if !((again | self.follow_policy(policy) | self.move_queues()) || self.answer()) {
                break;
            } else if count == MOST_REPEATS {
                (self.due, self.is_cut_short) = (clock::now() + MILLISECOND, true);
            }
        }
        if self.is_busy() {
            self.busy_at = clock::now();
        }
        if self.due.saturating_add(MILLISECOND / 10) < self.agent_wakes_at || self.is_lost() {
            self.wake_agent();
        }
    }

    /// Renews the leases, and decides unless [that is all](crate::decide::DeviceState::renew) that is needed.
    pub fn renew(&mut self) {
        let Some((table, agent_slot)) = self.membership.agent_slot() else { return };
        let (process, now) = (self.process(&table, agent_slot, false), clock::now());
        if grace::end(self.pid).is_none() && self.devices.iter_mut().all(|device| device.renew(&process, now))
        {
            (self.due, self.busy_at) = (now + HEARTBEAT, now);
        } else {
            self.decide();
        }
    }

    fn process<'a>(&self, table: &'a Table, agent_slot: u16, is_repeat: bool) -> Process<'a> {
        let (hints, answered) = (table.overrule(self.steering.process_hints()), self.steering.answered);
        let has_siblings = self.units().nth(1).is_some();
        Process { table, hints, answered, name: self.name, agent_slot, has_siblings, is_repeat }
    }

    fn wake_agent(&mut self) {
        self.agent_wakes_at = 0;
        if let Some((table, slot)) = self.membership.agent_slot() {
            table.wake(slot);
        }
    }

    /// Says whether a grace has begun or ended.
    fn follow_grace(&mut self) -> bool {
        let hints = &mut self.steering.hints;
        let had_grace = hints.has_grace();
        hints.grace_until = grace::end(self.pid).unwrap_or(0);
        if hints.has_grace() != had_grace {
            log::info!("{}", if had_grace { "the grace is over" } else { "a signal has begun a grace" });
        }
        hints.has_grace() != had_grace
    }

    /// Says whether the policy is another than before, and so queues may have moved.
    fn follow_policy(&mut self, policy: Policy) -> bool {
        if let Some(named) = self.steering.hints.policy.filter(|named| *named != policy && !self.is_lost()) {
            let (named, in_force) = (named.name(), policy.name());
            warn_once!(
                "XSCHED_POLICY asks for {named}, but the policy of this domain is {in_force}, named by an older \
                 process, `xsched policy` or `xserver`. Using that; give all one policy, or another XSCHED_DOMAIN."
            );
        }
        let is_new = self.steering.in_force.replace(policy) != Some(policy);
        if is_new {
            log::info!("the policy of {} is {}", self.membership.name(), policy.name());
            self.regroup_all();
        }
        is_new
    }

    /// To be called once the orders have been followed. Says whether there is a new answer to publish.
    fn answer(&mut self) -> bool {
        // Work that went by untracked is not held until the watcher has seen it.
        let has_unseen_work = |units: &OwnUnits| {
            lock(&units.device.queues).active().any(|queue| queue.has_rival() && queue.has_untracked())
        };
        let is_new =
            self.steering.answered != self.steering.read && !self.devices.iter().any(has_unseen_work);
        if is_new {
            self.steering.answered = self.steering.read;
        }
        is_new
    }

    /// For the queue at `index` of a device's set.
    pub fn regroup(&mut self, device: DeviceId, index: usize) -> Result<(), String> {
        let Some(units) = self.devices.iter_mut().find(|units| units.device.id() == device) else {
            return Ok(());
        };
        let queue = lock(&units.device.queues).get(index).cloned();
        queue.map_or(Ok(()), |queue| units.regroup(&queue, &self.steering, &mut self.membership))
    }

    /// To be called when the policy or the process's hints have changed.
    pub fn regroup_all(&mut self) {
        for units in &mut self.devices {
            for queue in mail::live_queues(units) {
                if let Err(why) = units.regroup(&queue, &self.steering, &mut self.membership) {
                    warn_once!("a queue goes by the hints of its process: {why}");
                }
            }
        }
    }

    fn move_queues(&mut self) -> bool {
        self.devices
            .iter_mut()
            .fold(false, |has_changed, units| units.move_queues(&mut self.membership) | has_changed)
    }

    /// Whether it still has all its slots, in the table that newcomers will find.
    pub fn confirm_slots(&self) -> bool {
        let owner = |own: &OwnUnit| if own.is_published { own.id() } else { 0 };
        self.membership
            .table
            .as_ref()
            .is_some_and(|table| self.units().all(|own| table.confirm(own.slot, owner(own))))
    }

    /// Moves every unit to the table that newcomers find now.
    pub fn reattach(&mut self) -> Result<(), String> {
        // First, since closing it later would drop the new locks, if it is the same file.
        self.membership.detach();
        for own in self.devices.iter_mut().flat_map(|device| &mut device.list) {
            (own.slot, own.is_published, own.is_lost) = (self.membership.claim()?, false, false);
            own.has_other_queues = true;
        }
        Ok(())
    }

    /// Joins a domain, or leaves it for a table of this process's own.
    pub fn move_to(&mut self, domain: Option<Domain>) -> Result<(), String> {
        if domain.is_some() == self.membership.domain.is_some() {
            return Ok(());
        }
        self.vacate();
        self.wake_agent();
        self.membership.domain = domain;
        self.reattach()
    }

    /// Ends every hold, frees the slots, and wakes those who were waiting for this process.
    pub fn leave(&mut self) {
        self.devices.iter_mut().for_each(OwnUnits::switch_off);
        self.vacate();
    }

    fn vacate(&self) {
        if let Some(table) = self.membership.table.as_deref().filter(|table| table.is_whole()) {
            self.units().for_each(|own| table.vacate(own.slot, own.id()));
            let now = clock::now();
            let snapshot = Snapshot::of(table.entries(now).map(|(_, entry)| entry), now);
            snapshot.behind_after_leaving(now).into_iter().for_each(|agent_slot| table.wake(agent_slot));
        }
    }
}

pub(super) fn warn_of_holds(why: impl std::fmt::Display) {
    warn_once!(
        "cannot use time slices safely: {why}. Kernels are preempted by holds instead, which costs an urgent request \
         about a millisecond."
    );
}
