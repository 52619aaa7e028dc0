//! Level Zero, at the loader's interface. Command queues and immediate lists are scheduled; a regular
//! list only records, and is one command when it is executed.
//!
//! Beside the usual files, `submit` puts a gate and a marker (`marks`) around a command, `objects` and
//! `events` follow the program's objects, `supplies` lends out our own, `tables` hooks the loader's
//! tables of functions, and `expiry` ends holds that Linux's `i915` would answer by cancelling the work. `memory` counts
//! what the program allocates.

mod api;
mod calls;
mod driver;
mod enter;
mod events;
mod expiry;
mod hooks;
mod marks;
mod memory;
mod objects;
mod queue;
mod registry;
mod shape;
mod submit;
mod supplies;
mod tables;

pub use hooks::SYMBOLS;
