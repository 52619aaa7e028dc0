//! Time, and the spans that all members of a domain must agree on.

/// A moment or a duration, in nanoseconds.
pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;
pub const DAY: Nanos = 86_400 * SECOND;
pub const NEVER: Nanos = Nanos::MAX;

/// How long a busy unit counts as busy after it last published its entry.
pub const LEASE: Nanos = 200 * MILLISECOND;
/// How often a busy unit renews its lease.
pub const HEARTBEAT: Nanos = LEASE / 3;
/// How long a process that has been told to end has to save its work.
pub const GRACE: Nanos = 30 * SECOND;
