//! Level 3 on NVIDIA GPUs, for CUDA and OpenCL alike: the time slice and the channels of our own contexts.
//!
//! The user-space driver does not tell the kernel's handles for these, so we listen to its `ioctl` calls. They also
//! show all the memory that it gets.

mod abi;
mod client;
mod gpu;
mod group;
mod heap;
mod interrupter;
mod listener;
mod memory;
mod objects;
mod release;
mod requests;

pub use client::{IOCTL, Uuid};
pub use interrupter::gpu;
