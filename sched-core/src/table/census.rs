//! The jobs that hold or reserve memory of a device: becoming one, and finding the others.

use super::holdings::Holding;
use super::layout::bytes_of;
use super::shared::Table;
use crate::model::time::Nanos;
use crate::model::{Census, DeviceId, Holder, Job, JobId, Memory, Occupant};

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
        let lives = |slot| Some(slot) == own || self.is_locked(slot);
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

    /// Whether another process has the slot.
    fn is_locked(&self, slot: usize) -> bool {
        self.file.as_ref().is_some_and(|file| file.holder(bytes_of(slot)).is_some())
    }

    /// The slots of the open holdings for a device, but for `own`, each with its job.
    fn neighbours(&self, device: DeviceId, own: Option<usize>) -> impl Iterator<Item = (usize, JobId)> {
        let others = self.holdings().iter().enumerate().filter(move |(slot, _)| Some(*slot) != own);
        others.filter_map(move |(slot, holding)| Some((slot, holding.job_on(device)?)))
    }

    /// Whether another process on the device has `XSCHED_SWAP`, or had it until it was killed.
    pub(crate) fn has_swappers(&self, device: DeviceId, own: Option<usize>) -> bool {
        self.neighbours(device, own).any(|(slot, _)| self.swap(slot).is_on())
    }

    /// Whether one of those has memory away.
    pub(crate) fn is_any_out(&self, device: DeviceId, own: Option<usize>) -> bool {
        self.neighbours(device, own).any(|(slot, _)| self.holding(slot).away() > 0)
    }

    /// The live processes on a device that want room, or if `with_givers` have the setting. `own` is left out.
    pub(crate) fn occupants(
        &self,
        (device, total): (DeviceId, u64),
        own: Option<usize>,
        with_givers: bool,
        now: Nanos,
    ) -> Vec<Occupant> {
        let is_wanted = |slot| (with_givers && self.swap(slot).is_on()) || self.swap(slot).has_wish(now);
        let occupant = |(slot, job)| {
            let reserve = self.holding(slot).read().allowance.reserve(total);
            let mates = || self.neighbours(device, None).filter(|it| it.1 == job && self.is_locked(it.0));
            let held = || mates().map(|(slot, _)| self.holding(slot).amounts().held).sum::<u64>();
            // In this order, what it gives meanwhile is not taken for more that it can give.
            let swap = self.swap(slot).read();
            Occupant { slot, job, unreserved: (reserve > 0).then(|| held().saturating_sub(reserve)), swap }
        };
        let chosen =
            self.neighbours(device, own).filter(|(slot, _)| is_wanted(*slot) && self.is_locked(*slot));
        chosen.map(occupant).collect()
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
