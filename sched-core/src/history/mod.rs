//! The history of ended jobs: where it lies, what its lines say, and how they are added. The command reads it.
//!
//! A unit's record waits in the table, marked with the [key](Destination::key) of its history, until a process with
//! the same key has appended it. So nobody writes to a path that another member has chosen.

mod destination;
mod files;
mod line;

pub use destination::Destination;
pub use files::{FILE_SIZE, FILES, generation};
pub use line::{LINE_START, VERSION, lines};

use crate::model::time::{Nanos, SECOND};

/// How often a live process appends its totals so far.
pub const CHECKPOINT_PERIOD: Nanos = 600 * SECOND;
