//! Two simulated devices that processes share, and the part of a driver that is the same for every vendor.
//!
//! A stand-in driver is a vendor's names and error codes on top of this crate. Streams are asynchronous, with
//! CUDA's ordering and capture rules, which are HIP's too. Kernels are known by name and computed on the
//! host, and take simulated time. What would be undefined behaviour or a stall on real hardware is recorded
//! as a [violation](Machine::violations).
//!
//! Processes with the same `STANDIN_DIR` share the devices, whichever stand-ins they use. Without it a
//! stand-in has devices of its own. Each has `STANDIN_MEMORY` bytes of memory, or 16 GiB, and [`books`] of who
//! holds it.

pub mod arrays;
pub mod books;
pub mod capture;
pub mod command;
pub mod driver;
pub mod engine;
pub mod events;
pub mod handles;
pub mod heap;
pub mod identity;
pub mod machine;
pub mod mappings;
pub mod memory;
pub mod pools;
pub mod reach;
pub mod shares;
pub mod status;
pub mod storage;
pub mod streams;

pub use machine::{ContextView, Machine, STOCK_SLICE_US};
