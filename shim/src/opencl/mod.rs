//! OpenCL, at the loader's interface, and so for every vendor.
//!
//! A call goes from `hooks` through `calls` to `submit`, which puts a gate before the command and makes its event a
//! marker (`enqueued`). `needs` tells whether a command is parked, `arrays` keeps its arguments for as long as it is
//! held, and `failures` keeps gates out of the way of a cancellation. Queues are found in `registry`, and what we know
//! of events in `events`. `memory` counts what the program allocates.

mod api;
mod arrays;
mod calls;
mod commands;
mod driver;
mod enqueued;
mod event;
mod events;
mod failures;
mod hooks;
mod memory;
mod needs;
mod profile;
mod queue;
mod registry;
mod submit;

pub use hooks::SYMBOLS;
