//! The CUDA driver API. The runtime and every library above it end up here.

mod api;
mod calls;
mod cig;
mod driver;
mod fenced;
mod hooks;
mod memory;
mod pool;
mod profile;
mod queue;
mod registry;
mod swap;

pub use driver::LIBRARY;
pub use hooks::ALL_SYMBOLS as SYMBOLS;
