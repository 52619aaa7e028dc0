//! What a job has of one device's memory.

use std::collections::HashMap;

use sched_core::model::{Allowance, JobId, Size};
use sched_core::table::Observed;

#[derive(Clone, Copy, Debug, Default)]
pub struct JobMemory {
    pub held: u64,
    pub peak: u64,
    /// The part of `held` that can be swapped, and what is on the host besides.
    pub movable: u64,
    pub away: u64,
    /// The device's, if a member has told it.
    pub total: Option<u64>,
    pub allowance: Allowance,
}

impl JobMemory {
    /// By job and device.
    pub fn of_all(units: &[Observed]) -> HashMap<(JobId, u64), Self> {
        let (mut jobs, mut totals) = (HashMap::<_, Self>::new(), HashMap::new());
        for Observed { job, device, memory, swap, .. } in units {
            let sum = jobs.entry((*job, *device)).or_default();
            sum.held = sum.held.saturating_add(memory.held);
            sum.movable = sum.movable.saturating_add(swap.stock.movable);
            sum.away = sum.away.saturating_add(swap.stock.away);
            // A process notes a new peak a moment after it holds that much.
            sum.peak = sum.peak.max(memory.peak).max(sum.held);
            // A group of queues has none, nor has a process that is still joining.
            if memory.allowance != Allowance::default() {
                sum.allowance = memory.allowance;
            }
            totals.extend((memory.total > 0).then_some((*device, memory.total)));
        }
        jobs.iter_mut().for_each(|((_, device), sum)| sum.total = totals.get(device).copied());
        jobs
    }

    /// In bytes, unless it is a part of a device whose size is not known.
    pub fn limit(&self) -> Option<Size> {
        let Allowance { memory, max_memory, .. } = self.allowance;
        match self.total {
            Some(total) => self.allowance.limit(total).map(Size::Bytes),
            None => Size::least([memory, max_memory]).filter(|size| *size != Size::WHOLE),
        }
    }

    /// As [`Self::limit`].
    pub fn reserve(&self) -> Option<Size> {
        let Allowance { reserve, max_reserve, .. } = self.allowance;
        let size = match self.total {
            Some(total) => Some(Size::Bytes(self.allowance.reserve(total))),
            None => Size::least([Some(reserve?), max_reserve, self.limit()]),
        };
        size.filter(|size| *size != Size::NOTHING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_becomes_bytes_once_the_devices_size_is_known() {
        let (half, bytes) = (Some(Size::Part(5000)), |bytes| Some(Size::Bytes(bytes)));
        for (total, [memory, reserve, max_reserve], wanted) in [
            (Some(80), [half, half, bytes(30)], [bytes(40), bytes(30)]),
            (None, [half, half, bytes(30)], [half, half]),
            (None, [bytes(20), bytes(50), bytes(30)], [bytes(20), bytes(20)]),
            (None, [Some(Size::WHOLE), None, bytes(30)], [None, None]),
            (Some(80), [None, Some(Size::NOTHING), None], [None, None]),
        ] {
            let allowance = Allowance { memory, reserve, max_reserve, max_memory: None };
            let job = JobMemory { total, allowance, ..JobMemory::default() };
            assert_eq!([job.limit(), job.reserve()], wanted, "{job:?}");
        }
    }
}
