//! Level Zero, through the system's loader. The library schedules command queues and immediate lists in
//! different ways, so each driver is listed once for each.

mod loader;
mod queue;

pub use loader::{devices, drivers, visible};
pub use queue::open;
