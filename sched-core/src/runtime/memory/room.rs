//! How much a job can get of a device, for what all hold and reserve there.

use crate::model::JobId;
use crate::model::time::Nanos;
use crate::table::{Amounts, Tenant};

/// What stands in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Limit,
    Reserves,
    /// A process that is out needs the room to come back.
    Swapped,
}

impl Bound {
    /// Whether it helps if others move out. With no bound, the device is full.
    pub fn yields_to_swap(bound: Option<Self>) -> bool {
        matches!(bound, None | Some(Self::Reserves))
    }
}

/// The jobs of a device, as one process needs them.
#[derive(Default)]
pub(super) struct Tenants {
    /// The slots of the other processes of its job.
    pub mates: Vec<usize>,
    /// Its job's reserve, and when that was made.
    own: (u64, Nanos),
    /// The other jobs, but only if one of them has a reserve.
    pub others: Vec<Tenant>,
}

impl Tenants {
    pub fn new(mut all: Vec<Tenant>, job: JobId, own_slot: Option<usize>) -> Self {
        let own = all.iter().position(|tenant| tenant.job == job).map(|index| all.swap_remove(index));
        let Tenant { slots: mut mates, reserve, reserved_at, .. } = own.unwrap_or_default();
        mates.retain(|slot| Some(*slot) != own_slot);
        let others = if all.iter().any(|tenant| tenant.reserve > 0) { all } else { Vec::new() };
        Self { mates, own: (reserve, reserved_at), others }
    }

    pub fn is_empty(&self) -> bool {
        self.mates.is_empty() && self.others.is_empty()
    }

    /// What the other jobs' reserves leave of `available`, which is all that members could hold; `None` if there are none.
    /// `job` has `own` bytes, and `of_slot` gives the others'.
    pub fn left_by_reserves(
        &self,
        job: JobId,
        own: u64,
        available: u64,
        of_slot: impl Fn(usize) -> u64,
    ) -> Option<u64> {
        let (mut taken, mut kept, mut kept_for_older) = (own, 0, 0);
        for tenant in &self.others {
            let held: u64 = tenant.slots.iter().map(|slot| of_slot(*slot)).sum();
            let unfilled = tenant.reserve.saturating_sub(held);
            (taken, kept) = (taken + held, kept + unfilled);
            kept_for_older += if (tenant.reserved_at, tenant.job) < (self.own.1, job) { unfilled } else { 0 };
        }
        let free = available.saturating_sub(taken);
        let within_own = self.own.0.saturating_sub(own).min(free.saturating_sub(kept_for_older));
        // A full reserve counts too: its job may free memory before the driver has the request.
        (!self.others.is_empty()).then(|| free.saturating_sub(kept).max(within_own))
    }
}

/// How to count what the driver is allocating or freeing at the moment.
#[derive(Clone, Copy)]
pub(super) enum Pending {
    AsHeld,
    AsFree,
}

impl Pending {
    pub fn count(self, Amounts { held, most }: Amounts) -> u64 {
        match self {
            Self::AsHeld => most,
            Self::AsFree => held,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each job is its number, which is its age too, what it holds and what it reserves. The device has 100.
    fn left(asker: u64, jobs: &[(u64, u64, u64)]) -> Option<u64> {
        let tenant = |(slot, &(job, _, reserve)): (usize, &(u64, u64, u64))| Tenant {
            job: JobId(job),
            slots: vec![slot],
            reserve,
            reserved_at: job,
        };
        let slot = jobs.iter().position(|(job, ..)| *job == asker).unwrap();
        let tenants = Tenants::new(jobs.iter().enumerate().map(tenant).collect(), JobId(asker), Some(slot));
        tenants.left_by_reserves(JobId(asker), jobs[slot].1, 100, |slot| jobs[slot].1)
    }

    #[test]
    fn a_reserve_keeps_what_it_lacks_and_the_older_fills_first() {
        for (case, asker, jobs, wanted) in [
            ("no reserve", 1, &[(1, 10, 0), (2, 50, 0)][..], None),
            ("only its own", 1, &[(1, 10, 40), (2, 50, 0)], None),
            ("another's is full", 1, &[(1, 10, 0), (2, 50, 40)], Some(40)),
            ("another's is not", 1, &[(1, 10, 0), (2, 5, 40)], Some(50)),
            ("it cannot be met", 1, &[(1, 90, 0), (2, 0, 40)], Some(0)),
            ("the older of two", 1, &[(1, 0, 70), (2, 0, 70)], Some(70)),
            ("the younger", 2, &[(1, 0, 70), (2, 0, 70)], Some(30)),
            ("beyond its own", 1, &[(1, 20, 20), (2, 0, 70)], Some(10)),
        ] {
            assert_eq!(left(asker, jobs), wanted, "{case}");
        }
    }
}
