//! The jobs that hold or reserve memory of a device: becoming one, and finding the others.

use super::holdings::Holding;
use super::layout::bytes_of;
use super::shared::Table;
use crate::model::time::Nanos;
use crate::model::{Census, DeviceId, Holder, Job, JobId, Memory};

/// A job on one device.
#[derive(Clone, Debug, Default)]
pub struct Tenant {
    pub job: JobId,
    /// Those of its holdings.
    pub slots: Vec<usize>,
    pub reserve: u64,
    pub reserved_at: Nanos,
}

impl Table {
    pub(super) fn holdings(&self) -> &[Holding] {
        &self.layout().holdings[..self.slots().len()]
    }

    /// For the slot's owner. It takes over the peak that other processes of the job have left.
    pub fn open_holding(&self, slot: usize, job: (JobId, Nanos), device: DeviceId, memory: &Memory) {
        let is_alike = |it: &&Holding| it.was_for(job, device);
        let peak = self.holdings().iter().filter(is_alike).map(Holding::peak).fold(memory.peak, u64::max);
        self.holding(slot).open(job, device, &Memory { peak, ..*memory });
        self.note_memory_change();
    }

    /// `own` is this process's slot for the device, whose lock it cannot see. A look at a lock is a system call, so of
    /// jobs with no reserve only those are checked for dead processes that `is_checked` accepts.
    pub(crate) fn tenants(
        &self,
        (device, total): (DeviceId, u64),
        own: Option<usize>,
        may_write: bool,
        is_checked: impl Fn(JobId) -> bool,
    ) -> Vec<Tenant> {
        let reservations: Vec<_> = self.reservations(may_write).collect();
        let is_checked = |job| is_checked(job) || reservations.iter().any(|(it, _)| it.job() == job);
        let lives = |slot| {
            Some(slot) == own || self.file.as_ref().is_some_and(|file| file.holder(bytes_of(slot)).is_some())
        };
        let tenant = |(slot, holding): (usize, &Holding)| {
            let (job, memory) = (holding.job_on(device)?, holding.read());
            let (reserve, reserved_at) = (memory.allowance.reserve(total), memory.reserved_at);
            ((reserve == 0 && !is_checked(job)) || lives(slot)).then(|| Tenant {
                job,
                slots: vec![slot],
                reserve,
                reserved_at,
            })
        };
        let mut tenants: Vec<_> = self.holdings().iter().enumerate().filter_map(tenant).collect();
        tenants.sort_unstable_by_key(|tenant| tenant.job);
        tenants.dedup_by(|next, first| {
            if next.job == first.job {
                first.slots.append(&mut next.slots);
                (first.reserve, first.reserved_at) =
                    (first.reserve.max(next.reserve), first.reserved_at.min(next.reserved_at));
            }
            next.job == first.job
        });
        for (reservation, allowance) in reservations {
            let (job, reserved_at) = (reservation.job(), reservation.reserved_at());
            let is_here = reservation.devices().is_none_or(|devices| devices.contains(&device));
            if is_here && tenants.iter().all(|tenant| tenant.job != job) {
                tenants.push(Tenant {
                    job,
                    slots: Vec::new(),
                    reserve: allowance.reserve(total),
                    reserved_at,
                });
            }
        }
        tenants
    }

    /// `free` is the driver's figure.
    pub(crate) fn census(&self, device: (DeviceId, u64), own: Option<usize>, free: Option<u64>) -> Census {
        let holder = |Tenant { job, slots, reserve, reserved_at }| {
            let recorded = || Some(self.record(*slots.first()?, false).job);
            let known = self.jobs().find(job).map(|card| card.job()).or_else(recorded).unwrap_or_default();
            let held = slots.iter().map(|slot| self.holding(*slot).amounts().held).sum();
            Holder { job: Job { id: job, ..known }, held, reserve, reserved_at }
        };
        let mut holders: Vec<_> =
            self.tenants(device, own, false, |_| true).into_iter().map(holder).collect();
        holders.retain(|holder| holder.held + holder.reserve > 0);
        holders.sort_unstable_by_key(|holder| std::cmp::Reverse(holder.held.max(holder.reserve)));
        Census { total: device.1, free, holders }
    }
}
