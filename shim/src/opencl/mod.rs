//! OpenCL, at the loader's interface, and so for every vendor.

mod api;
mod arrays;
mod calls;
mod commands;
mod driver;
mod hooks;
mod profile;
mod queue;
mod registry;

pub use hooks::SYMBOLS;
