//! OpenCL, at the loader's interface, and so for every vendor.
//!
//! Beside the usual files, `submit` puts a gate and a marker (`events`) around a command, `arrays` keeps its
//! arguments for as long as it is held, and `failures` keeps both out of the way of a cancellation.

mod api;
mod arrays;
mod calls;
mod commands;
mod driver;
mod events;
mod failures;
mod hooks;
mod profile;
mod queue;
mod registry;
mod submit;

pub use hooks::SYMBOLS;
