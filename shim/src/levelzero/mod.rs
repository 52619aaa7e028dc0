//! Level Zero, at the loader's interface. Command queues and immediate lists are scheduled; a regular
//! list only records, and is one command when it is executed.
//!
//! Beside the usual files, `submit` puts a gate and a marker (`marks`) around a command, `objects` and
//! `events` follow the program's objects, `supplies` lends out our own, and `tables` hooks the loader's
//! tables of functions.

mod api;
mod calls;
mod driver;
mod events;
mod hooks;
mod marks;
mod objects;
mod queue;
mod registry;
mod submit;
mod supplies;
mod tables;

pub use hooks::SYMBOLS;
