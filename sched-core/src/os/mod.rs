//! What it takes to live in someone else's process: time, locks, threads, signals and forks. It knows no scheduling.

pub mod clock;
pub mod diag;
mod files;
mod fork;
pub mod grace;
mod host_room;
mod masks;
mod nesting;
mod process;
mod stat;
pub mod sync;
mod threads;
mod uninterrupted;

pub use files::read_file;
pub use fork::{PerProcess, generation};
pub use host_room::host_room;
pub use masks::without_fatal_signal;
pub use nesting::Inside;
pub use process::{Process, user};
pub(crate) use stat::{Stat, lineage};
pub use threads::{Thread, spawn};
pub(crate) use threads::{end_if_deserted, has_other_threads};
pub use uninterrupted::{
    Details, interruptibly, pause, postpone, prepare_to_postpone, take_postponed, unnoticed,
};
pub(crate) use uninterrupted::{abandon, uninterrupted};
