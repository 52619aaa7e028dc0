//! Telling a program why it does not get memory.

use super::room::Bound;
use crate::model::time::{Nanos, SECOND};
use crate::model::{Allowance, Bytes, Census};
use crate::os::clock;

/// Frameworks try again and again, so the same cause is named no more often than this.
const PERIOD: Nanos = 60 * SECOND;

/// What has been said of one device.
#[derive(Default)]
pub(super) struct Told {
    /// The limit that has refused an allocation.
    limit: Option<u64>,
    /// When reserves did, and when the driver did.
    refused_at: [Option<Nanos>; 2],
    /// The allowance whose ceilings have been checked.
    pub ceilings: Allowance,
}

impl Told {
    /// Whether a refusal is news. Its `bound` is `None` if it was the driver's.
    pub fn is_news(&mut self, bound: Option<Bound>, limit: Option<u64>) -> bool {
        if bound == Some(Bound::Limit) {
            return std::mem::replace(&mut self.limit, limit) != limit;
        }
        let (last, now) = (&mut self.refused_at[usize::from(bound.is_none())], clock::now());
        last.is_none_or(|at| now >= at + PERIOD).then(|| *last = Some(now)).is_some()
    }
}

/// `bytes` is zero for a context, and other memory that only the driver knows of.
pub(super) fn out_of_memory(
    device: &str,
    bytes: u64,
    bound: Option<Bound>,
    limit: Option<u64>,
    census: &Census,
    of_swap: &str,
) {
    let wanted =
        if bytes == 0 { "what the driver needs for itself".into() } else { Bytes(bytes).to_string() };
    let why = match bound {
        Some(Bound::Limit) => {
            let limit = Bytes(limit.unwrap_or(0));
            format!(
                "would pass this job's limit of {limit} (from XSCHED_MEMORY, `xsched set` or the machine's rules)"
            )
        }
        Some(Bound::Reserves) if census.free.is_none_or(|free| free >= bytes) => {
            "would take what other jobs have reserved".into()
        }
        Some(Bound::Swapped) => {
            "cannot be swapped, and would keep a job that is swapped out from coming back".into()
        }
        _ => "is more than the device has left".into(),
    };
    // With no room for a context, the device is full though the driver cannot be asked.
    let holders = if bytes == 0 && bound.is_none() { format!("{census:#}") } else { census.to_string() };
    log::warn!("out of memory on {device}: {wanted} {why}. Of {}, {holders}.{of_swap}", Bytes(census.total));
}
