//! The scheduler: queues, the shared table, policies and settings. It knows no driver.
//!
//! A back end wraps each native queue in an [`XQueue`] and calls [`XQueue::admit`] around every
//! command. The queues of one process on one device form a *unit*. Each unit publishes its state in
//! the domain's [`table`], every process turns a snapshot of that table into orders with the same
//! pure functions ([`policy`], then [`plan`]), and applies to itself the orders of its own units.

pub mod backend;
pub mod clock;
mod crowding;
pub mod diag;
pub mod plan;
pub mod policy;
pub mod process;
pub mod profile;
mod queue;
mod report;
mod scheduler;
pub mod settings;
pub mod sync;
pub mod table;
mod unit;

pub use backend::{Level, Slice};
pub use queue::{Command, Dependency, Kind, Launcher, Limits, Pass, Ticket, XQueue};
pub use scheduler::{Scheduler, contain};
pub use table::{Observed, observe};
pub use unit::{Exemption, Unit};
