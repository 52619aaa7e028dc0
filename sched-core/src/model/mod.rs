//! The data that every other module speaks of. docs/architecture.md defines the terms.

mod device;
pub mod duration;
mod entry;
mod habit;
mod hints;
mod histogram;
mod identity;
mod job;
mod latency;
mod memory;
mod mode;
mod order;
mod record;
mod requests;
mod size;
mod status;
mod swap;
mod switches;
mod terms;
mod tier;
pub mod time;

pub use device::{DeviceId, DeviceKind, Level, Level3, Slice};
pub use entry::{Account, Entry, State};
pub use habit::{Habit, Steps, Work};
pub use hints::{Authority, Group, Hints, Limits, NEVER_RUNS, Policy, QueueHint, TIMESLICES};
pub use histogram::Histogram;
pub use identity::Pci;
pub use job::{Job, JobId, LONGEST_NAME, Named};
pub use latency::{Cycle, Gains, Giving, Latency, Lending, Overlap, Slack};
pub use memory::{Allowance, Census, Holder, Memory};
pub use mode::{Mode, Turn};
pub use order::{Counting, Hold, Order, Role, Standing};
pub use record::{End, Obstacle, RecentSteps, Record, STEP_BOUNDS, StepTimes, Waited, Waits};
pub use requests::{Listed, QueueRequest, QueueState, Request, SERIAL_BITS, Wait};
pub use size::{Bytes, Size};
pub use status::{Starvation, Status, Usage};
pub use swap::{
    Delay, Demand, Hindrance, KEPT_MOVES, LONG_IDLE, Move, Occupant, Phase, SILENCE, Stock, Swap, SwapTerms,
    Wish,
};
pub use switches::{Outsiders, Switches};
pub use terms::{Excess, Terms};
pub use tier::{Parties, Tier};
