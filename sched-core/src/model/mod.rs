//! The data that every other module speaks of. docs/architecture.md defines the terms.

mod device;
pub mod duration;
mod entry;
mod habit;
mod hints;
mod mode;
mod order;
mod requests;
mod status;
mod switches;
pub mod time;

pub use device::{DeviceId, DeviceKind, Level, Slice};
pub use entry::{Account, Entry, State};
pub use habit::{Habit, Steps, Work};
pub use hints::{Group, Hints, Limits, NEVER_RUNS, Policy, QueueHint, TIMESLICES};
pub use mode::{Mode, Turn};
pub use order::{Counting, Hold, Order, Role, Standing};
pub use requests::{Listed, QueueRequest, QueueState, Request, SERIAL_BITS, Wait};
pub use status::{Starvation, Status, Usage};
pub use switches::{Outsiders, Switches};
