//! Counting OpenCL's memory.
//!
//! A call goes from `calls` to `allocation`, which claims the memory on the context's `devices`. What the driver has made
//! is kept in `held` until the driver has freed it. `images` knows their sizes.

mod allocation;
pub mod calls;
mod devices;
mod held;
mod images;

pub use images::{ImageDesc, ImageFormat};
