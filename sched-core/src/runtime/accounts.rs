//! How a back end reaches the account of a device: by joining that, or only by asking.

use std::sync::Arc;

use super::decisions::Decisions;
use super::device::Device;
use super::memory::{Capacity, Gauge, MemoryAccount};
use super::rules;
use super::scheduler::Scheduler;
use super::start::{contain, has_started};
use super::swap::{Movables, Swapper};
use crate::backend::Interrupter;
use crate::model::DeviceId;
use crate::os::sync::lock;
use crate::settings::{self, Settings};
use crate::table::Table;

impl Scheduler {
    /// The process's account of a device that has `total` bytes. The device is joined, with a unit that stays dormant
    /// until [`Self::device`] is called. A process that runs unscheduled has a limit to itself.
    pub fn account(
        id: DeviceId,
        name: &str,
        total: u64,
        interrupter: impl FnOnce() -> Option<Box<dyn Interrupter>>,
    ) -> &'static MemoryAccount {
        let scheduler = Self::start();
        let mut decisions = lock(&scheduler.decisions);
        let account = decisions.account(id, name);
        let is_new = account.learn_total(total) && !scheduler.is_off();
        let joined = is_new.then(|| scheduler.join(&mut decisions, id, name, interrupter, |_| Ok(())));
        drop(decisions);
        if let Some(Err(why)) = joined {
            scheduler.stand_down(format_args!("{why}"));
        }
        account
    }

    /// Lets the process's memory move, and starts the thread for that. `None` if that cannot be, which it says once.
    pub fn swapper(movables: &'static dyn Movables) -> Option<&'static Swapper> {
        let exempt =
            || -> Box<dyn Send> { Box::new(Self::start().devices().map(Device::exempt).collect::<Vec<_>>()) };
        let started = Swapper::start(movables, |step| contain(step), exempt);
        started
            .inspect_err(|why| crate::warn_once!("ignoring XSCHED_SWAP: cannot start a thread: {why}"))
            .ok()
    }

    /// What the process is to be told of a device, for the driver's figures; `None` if those are right for it. Asking
    /// neither joins the device nor fixes the process's settings.
    pub fn capacity(id: DeviceId, real: Capacity, gauge: Gauge) -> Option<Capacity> {
        let started = has_started();
        if !*started {
            let mut settings = Settings::without_warnings();
            settings.job = settings::job_key().unwrap_or_default();
            let verdict = rules::peek(&mut settings);
            let (mut decisions, _) = Decisions::new(&settings);
            verdict.inspect(|&(terms, policy)| decisions.follow_rules(terms, policy));
            return decisions.visitors_account(id).capacity(real, gauge);
        }
        drop(started);
        let mut decisions = lock(&Self::start().decisions);
        let Some(account) = decisions.known_account(id) else {
            let visitor = decisions.visitors_account(id);
            // A member's lock must be free while the driver is asked. Any other process has the table only for this visit.
            let visit = decisions.devices.is_empty().then_some(decisions);
            let told = visitor.capacity(real, gauge);
            drop((visitor, visit));
            return told;
        };
        drop(decisions);
        account.capacity(real, gauge)
    }
}

impl Decisions {
    /// The account of a device that the process only asks about, with the table that it needs meanwhile.
    fn visitors_account(&mut self, device: DeviceId) -> MemoryAccount {
        let visit = || self.membership.domain.as_ref().and_then(Table::visit).map(Arc::new);
        let table = self.membership.table.clone().or_else(visit);
        if let Some(table) = table.as_deref().filter(|_| self.devices.is_empty() && self.job.is_shared()) {
            self.follow_job(table);
        }
        MemoryAccount::visiting(device, self.job.id(), self.steering.for_memory(), table)
    }
}
