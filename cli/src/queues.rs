//! The statistics of one queue.

use sched_core::model::{QueueState, Wait};
use serde::{Serialize, Serializer};

use crate::stats::Metric::Omitted;
use crate::stats::Value::{Integer, Text};
use crate::stats::stats;

stats! {
    of QueueState;
    /// The program's handle for the stream or command queue.
    HANDLE: "handle", "QUEUE", Omitted, |queue| Text(format!("{:#x}", queue.handle));
    /// Its commands that are not known to have ended.
    PENDING: "pending", "PENDING", Omitted, |queue| Integer(queue.pending.into());
    /// One of nothing, device, scheduler (the end of a hold), program (a user event) and other_device.
    WAITS_FOR: "waits_for", "WAITS", Omitted, |queue| Text(wait_name(queue.waits_for).into());
}

pub struct Queue(pub QueueState);

impl Serialize for Queue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(ALL.iter().map(|stat| (stat.key, (stat.read)(&self.0))))
    }
}

fn wait_name(wait: Wait) -> &'static str {
    match wait {
        Wait::Nothing => "nothing",
        Wait::Device => "device",
        Wait::Scheduler => "scheduler",
        Wait::Program => "program",
        Wait::OtherUnit => "other_device",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_says_what_each_statistic_means() {
        crate::stats::tests::assert_in_manual(super::ALL);
    }
}
