//! HIP, on AMD's runtime or any other library that exports it. What such a library gives to CUDA, Level Zero
//! or OpenCL from within a hooked call is part of the same command.

mod api;
mod calls;
mod driver;
mod hooks;
mod memory;
mod queue;
mod registry;

pub use driver::LIBRARY;
pub use hooks::SYMBOLS;
