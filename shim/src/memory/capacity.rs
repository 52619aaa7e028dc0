//! What a program is told of a device whose driver gets memory only at its first use.

use sched_core::model::DeviceId;
use sched_core::{Capacity, Scheduler};

/// `None` if the driver's figures are right. What it says is `free` may include what members hold, so what they leave is a
/// bound of its own. The process does not join the device. To be called inside `contain`.
pub fn lazy_capacity(device: DeviceId, total: u64, free: Option<u64>) -> Option<Capacity> {
    let by = |free| Scheduler::capacity(device, Capacity { total, free }, &|| Some(free));
    let by_members = by(total)?;
    let by_driver = free.map(|free| by(free).map_or(free, |told| told.free));
    Some(Capacity { free: by_driver.unwrap_or(total).min(by_members.free), ..by_members })
}
