//! All that lies under the scheduler's lock, and the loop that decides until nothing is new.

use std::sync::Arc;

use super::advice::Advice;
use super::device::Device;
use super::job::OwnJob;
use super::mail;
use super::membership::Membership;
use super::memory::MemoryAccount;
use super::own_units::{OwnUnit, OwnUnits, Process};
use super::steering::{Scope, Steering};
use crate::decide::Snapshot;
use crate::model::time::HEARTBEAT;
use crate::model::{Authority, DeviceId, Group, Hints, Policy, Record, Request, Terms};
use crate::os::clock::{self, MILLISECOND, NEVER, Nanos};
use crate::os::sync::lock;
use crate::os::{self, Stat, grace};
use crate::settings::Settings;
use crate::table::{self, Domain, Table};
use crate::warn_once;

/// Orders stand after two to four decisions in a row, unless the table changes all the while.
const MOST_REPEATS: usize = 12;
/// How often the agent writes the books of a process that is busy. So much is missing from the record of a killed one.
const BOOKS_PERIOD: Nanos = 50 * MILLISECOND;

#[derive(Default)]
pub(super) struct Decisions {
    pub membership: Membership,
    pub steering: Steering,
    pub job: OwnJob,
    advice: Advice,
    rules: (Terms, Option<Policy>),
    pub devices: Vec<OwnUnits>,
    /// One for each device, even for those that it could not join.
    pub accounts: Vec<&'static MemoryAccount>,
    /// When the next decision is due, and when the agent next wakes by itself.
    pub due: Nanos,
    pub agent_wakes_at: Nanos,
    /// Whether the last decision ended before its orders stood.
    pub is_cut_short: bool,
    /// When a unit was last found busy.
    pub busy_at: Nanos,
    /// Stands for the history that its records are to go to; zero for none.
    pub history_key: u64,
    /// When it started, on [`clock::date`], and when it last wrote its books.
    began: Nanos,
    books_at: Nanos,
    pid: u32,
    /// The process's `XSCHED_NAME`.
    name: String,
}

/// All that a device's units need of a [`Decisions`], which they are a part of.
macro_rules! process {
    ($decisions:ident, $table:expr, $agent_slot:expr, $is_repeat:expr) => {
        Process {
            table: $table,
            hints: $table.overrule($decisions.steering.process_hints()),
            answered: $decisions.steering.answered,
            name: &$decisions.name,
            named: $decisions.job.named,
            fixed: $decisions.steering.fixed(),
            job: &$decisions.job.known,
            began: $decisions.began,
            history: $decisions.history_key,
            agent_slot: $agent_slot,
            has_siblings: $decisions.units().filter(|own| !own.is_dormant).nth(1).is_some(),
            is_repeat: $is_repeat,
        }
    };
}

impl Decisions {
    /// Also returns a number that tells this process from all others.
    pub fn new(settings: &Settings) -> (Self, u64) {
        let (pid, name, lineage) = (std::process::id(), settings.name.clone(), os::lineage());
        let cpu_priority = Stat::read().map_or(0, |stat| stat.cpu_priority);
        let hints = Hints { joined_at: clock::now(), lineage, cpu_priority, ..settings.hints() };
        let unique = DeviceId::of(&[lineage, hints.joined_at].map(u64::to_ne_bytes).concat()).0;
        let job = OwnJob::new(settings, unique);
        let steering = Steering {
            hints: Hints { job: job.id(), user: job.known.job.user, ..hints },
            own: Request { priority: settings.priority, ..Request::default() },
            named_by_job: job.named,
            swaps: settings.swap,
            ..Steering::default()
        };
        let mut new =
            Self { due: NEVER, pid, name, began: job.known.began, job, steering, ..Self::default() };
        new.membership.domain = settings.is_shared.then(|| table::member_domain(settings.domain.as_deref()));
        (new, unique)
    }

    /// Takes what the machine's rules say now. It takes effect at the next decision.
    pub fn follow_rules(&mut self, terms: Terms, policy: Option<Policy>) {
        self.rules = (terms, policy);
        // A process that schedules only its own queues may order them as it likes.
        let Terms { cap, max_cap, memory, max_memory, .. } = terms;
        let only_caps = Terms { cap, max_cap, memory, max_memory, ..Terms::default() };
        (self.steering.terms, self.steering.policy_of_rules) =
            if self.membership.domain.is_some() { self.rules } else { (only_caps, None) };
        self.regroup_all();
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

    pub fn known_account(&self, device: DeviceId) -> Option<&'static MemoryAccount> {
        self.accounts.iter().copied().find(|account| account.device() == device)
    }

    pub fn account(&mut self, device: DeviceId, name: &str) -> &'static MemoryAccount {
        self.known_account(device).unwrap_or_else(|| {
            let new = &*Box::leak(Box::new(MemoryAccount::new(device, name, self.steering.allowance())));
            self.accounts.push(new);
            new
        })
    }

    fn update_accounts(&self, table: &Arc<Table>) {
        let (job, terms) = ((self.job.id(), self.job.known.began), self.steering.for_memory());
        for units in self.devices.iter().filter(|units| !units.list[0].is_lost) {
            units.memory.follow(table, units.list[0].slot, job, terms);
        }
    }

    /// For a process that goes on unscheduled.
    fn close_accounts(&self) {
        self.accounts.iter().for_each(|account| account.detach());
        if let Some(table) = self.membership.table.as_deref().filter(|table| table.is_whole()) {
            self.units().filter(|own| !own.is_lost).for_each(|own| table.close_holding(own.slot));
        }
    }

    /// Its unit is dormant.
    pub fn add_device(&mut self, device: &'static Device, name: &str) -> Result<(), String> {
        let (slot, account) = (self.membership.claim()?, self.account(device.id(), name));
        self.devices.push(OwnUnits::new(device, account, slot));
        Ok(())
    }

    pub fn decide(&mut self) {
        let Some((table, agent_slot)) = self.membership.agent_slot() else { return };
        let read = self.steering.read;
        if mail::read(&table, &mut self.steering, &self.devices) | self.follow_job(&table) {
            self.regroup_all();
        }
        self.move_queues();
        for count in 1..=MOST_REPEATS {
            self.update_accounts(&table);
            let process = process!(self, &table, agent_slot, count > 1);
            let (mut again, mut policy) = (false, None);
            (self.due, self.is_cut_short) = (NEVER, false);
            for device in &mut self.devices {
                let decision = device.decide(&process);
                if decision.has_found_slices_inert {
                    warn_of_holds("setting them has no effect on this GPU");
                }
                (again, self.due) = (again || decision.again, self.due.min(decision.next));
                policy =
                    Some((decision.policy, decision.authority)).filter(|_| !device.is_dormant()).or(policy);
            }
            if self.job.announce(&table, &self.steering) {
                again = true;
                self.follow_job(&table).then(|| self.regroup_all());
            }
            if count == 1 && self.steering.read != read {
                // Whoever has sent mail reads them once it has its answer.
                self.write_books();
            }
            if !((again | policy.is_some_and(|policy| self.follow_policy(policy)) | self.move_queues())
                || self.answer())
            {
                break;
            } else if count == MOST_REPEATS {
                (self.due, self.is_cut_short) = (clock::now() + MILLISECOND, true);
            }
        }
        if self.steering.in_force.is_none() {
            self.advice.check_ceilings(&self.steering);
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
        let (process, now) = (process!(self, &table, agent_slot, false), clock::now());
        let has_news = grace::end(self.pid).is_some() || self.job.has_news(&table);
        if !has_news && self.devices.iter_mut().all(|device| device.renew(&process, now)) {
            (self.due, self.busy_at) = (now + HEARTBEAT, now);
        } else {
            self.decide();
        }
    }

    /// For a process that has not used a device, as a launcher never does: exchanges news with its job's card.
    pub fn visit_job(&mut self) {
        if !self.devices.is_empty() {
            return;
        }
        let domain = self.membership.domain.as_ref().filter(|_| self.job.is_shared());
        // If the domain cannot be used, the process is told when it uses a device.
        if let Some(table) = domain.and_then(|domain| Table::attach(domain).ok()) {
            self.follow_job(&table);
            self.job.keep_card(&table);
        }
        self.advice.check_ceilings(&self.steering);
    }

    /// For the agent, each time that it has woken.
    pub fn keep_books(&mut self, now: Nanos) {
        if now >= self.books_at + BOOKS_PERIOD {
            self.write_books();
            let hold = self.devices.iter().find_map(|device| device.list[0].hold());
            self.advice.check_wait(hold, self.pid, now);
        }
    }

    fn write_books(&mut self) {
        let Some((table, agent_slot)) = self.membership.agent_slot() else { return };
        let (process, now) = (process!(self, &table, agent_slot, false), clock::now());
        for device in &mut self.devices {
            device.has_its_slots(&table);
            device.list.iter_mut().for_each(|own| own.write_books(&process, true, now));
        }
        self.books_at = now;
    }

    /// Those of its own units, as they are now.
    pub fn records(&self) -> Vec<Record> {
        let Some((table, agent_slot)) = self.membership.agent_slot() else { return Vec::new() };
        let (process, now) = (process!(self, &table, agent_slot, false), clock::now());
        let record = |units: &OwnUnits, own: &OwnUnit| {
            let memory_peak = if own.group == Group::Main { units.memory.peak() } else { 0 };
            Record { memory_peak, ..own.record(&process, now) }
        };
        self.devices.iter().flat_map(|units| units.list.iter().map(|own| record(units, own))).collect()
    }

    /// Marks its records as those of a process that has ended by itself.
    pub fn note_exit(&self) {
        let Some(table) = self.membership.table.as_deref().filter(|table| table.is_whole()) else { return };
        self.units().for_each(|own| {
            _ = table.details(own.slot).inspect(|details| details.record.note_exit(own.id()))
        });
    }

    fn wake_agent(&mut self) {
        self.agent_wakes_at = 0;
        if let Some((table, slot)) = self.membership.agent_slot() {
            table.wake(slot);
        }
    }

    /// Says whether queues may belong in other units now.
    pub fn follow_job(&mut self, table: &Table) -> bool {
        let asked = self.job.follow(table, &mut self.steering);
        let has_new_settings = mail::obey(asked, Scope::Job, &mut self.steering, &self.devices)
            | mail::obey(self.job.follow_origin(table), Scope::Job, &mut self.steering, &self.devices);
        if self.steering.hints.has_mates && self.steering.differs_from_job() {
            self.job.leave(table, &mut self.steering);
            self.job.follow(table, &mut self.steering);
        }
        let hints = &mut self.steering.hints;
        let had_grace = hints.has_grace();
        hints.grace_until = self.job.grace(table, grace::end(self.pid)).unwrap_or(0);
        if hints.has_grace() != had_grace {
            log::info!("{}", if had_grace { "the grace is over" } else { "a signal has begun a grace" });
        }
        has_new_settings || hints.has_grace() != had_grace
    }

    /// Says whether the policy is another than before, and so queues may have moved.
    fn follow_policy(&mut self, (policy, authority): (Policy, Authority)) -> bool {
        let is_new = self.steering.in_force.replace(policy) != Some(policy);
        if is_new {
            log::info!("the policy of {} is {}", self.membership.name(), policy.name());
            self.regroup_all();
        }
        if !self.is_lost() {
            self.advice.check(&self.steering, (policy, authority));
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
        self.accounts.iter().for_each(|account| account.detach());
        self.membership.detach();
        self.job.forget_card();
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
        self.vacate(false);
        self.wake_agent();
        self.membership.domain = domain;
        self.reattach().map(|()| self.follow_rules(self.rules.0, self.rules.1))
    }

    /// Ends every hold, frees the slots, and wakes those who were waiting for this process. The memory of one that
    /// `is_exiting` counts until it is gone.
    pub fn leave(&mut self, is_exiting: bool) {
        self.devices.iter_mut().for_each(OwnUnits::switch_off);
        self.vacate(true);
        if !is_exiting {
            self.close_accounts();
        }
    }

    /// Its records stay if this `is_for_good`, and otherwise move with it.
    fn vacate(&mut self, is_for_good: bool) {
        if let Some(table) = self.membership.table.clone().filter(|table| table.is_whole()) {
            self.job.grace(&table, grace::end(self.pid));
            self.write_books();
            self.note_exit();
            for own in self.units().filter(|own| !own.is_lost) {
                if !is_for_good {
                    table.drop_record(own.slot);
                }
                table.vacate(own.slot, own.id());
            }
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
