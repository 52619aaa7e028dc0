//! Accounts of device memory, limits and reserves.

pub mod caller;
mod counting;
mod drift;
mod engines;
pub mod kinds;
mod lifecycle;
mod limits;
mod messages;
mod reserves;
pub mod stage;
mod unchanged;
mod views;

pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;
/// `CUDA_ERROR_OUT_OF_MEMORY`.
pub const OUT_OF_MEMORY: i32 = 2;
