//! The data that every other module speaks of. docs/architecture.md defines the terms.

mod device;
pub mod duration;
mod entry;
mod hints;
mod mode;
mod order;
mod requests;
mod status;
pub mod time;

pub use device::{DeviceId, DeviceKind, Level, Slice};
pub use entry::{Account, Entry, State};
pub use hints::{Group, Hints, Limits, NEVER_RUNS, Policy, QueueHint, TIMESLICES};
pub use mode::{Mode, Turn};
pub use order::{Hold, Order, Standing};
pub use requests::{Listed, QueueRequest, QueueState, Request, SERIAL_BITS, Wait};
pub use status::{Starvation, Status, Usage};
