//! What is known of a unit's past: what it has had, for whom it has waited, and how long its steps took.

use super::device::DeviceId;
use super::job::{Job, JobId};
use super::order::Hold;
use super::time::{MICROSECOND, Nanos};

/// What a unit has waited for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// It may be the unit's own job.
    Job(Job),
    /// Those for which it has waited too little to name them.
    OtherJobs,
    Cap,
    Pause,
    /// It had the priority that never runs.
    Priority,
}

/// Time in which a unit had work and not the device: it was held, or gave way in the hardware. The longest comes first,
/// and none is zero.
pub type Waits = Vec<(Obstacle, Nanos)>;

/// One stretch of that, as a decision finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waited {
    pub why: Hold,
    /// The rival's, if that is why.
    pub job: JobId,
    pub time: Nanos,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum End {
    /// The process lives.
    #[default]
    NotYet,
    Exited,
    /// A signal has ended it, or it has called `exec`.
    Killed,
}

/// The totals of one unit. Those of a main unit include the groups of queues that have come and gone on its device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// A later record with the same number replaces this one.
    pub unit: u64,
    pub job: Job,
    /// When the job began. These three are nanoseconds since 1970. Two jobs may have the same id at different times.
    pub job_began: Nanos,
    /// When the process first used the device, and the last moment at which it was known to live.
    pub began: Nanos,
    pub last_seen: Nanos,
    pub end: End,
    pub device: DeviceId,
    pub device_time: Nanos,
    pub held_time: Nanos,
    pub waits: Waits,
    /// See [`Memory::peak`](super::Memory::peak). The highest of a job's records on a device counts.
    pub memory_peak: u64,
}

/// How many bounds [`StepTimes::buckets`] has.
pub const STEP_BOUNDS: usize = 20;

/// The steps of a unit that have been timed: all while it had a rival, and the others while someone asked for that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepTimes {
    /// How many took at most [`Self::bound`] of each index and more than the bound before. The last is for longer ones.
    pub buckets: [u64; STEP_BOUNDS + 1],
    pub total: Nanos,
    /// `None` if it has ended no step of late.
    pub recent: Option<RecentSteps>,
}

impl StepTimes {
    /// The bounds double, from 32 us to 17 s.
    pub const fn bound(index: usize) -> Nanos {
        (32 * MICROSECOND) << index
    }
}

/// The steps of the last 10 to 20 s or, if those are few, of up to 10 minutes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecentSteps {
    pub count: u64,
    /// Within 5%.
    pub p50: Nanos,
    pub p99: Nanos,
    pub total: Nanos,
    /// The part of `total` that was spent waiting, and what for most of all.
    pub waited: Nanos,
    pub waited_for: Option<Obstacle>,
}
