//! Accounts of device memory, limits and reserves.

#[macro_use]
mod stage;

mod caller;
mod counting;
mod drift;
mod kinds;
mod lifecycle;
mod limits;
mod messages;
mod reserves;
mod unchanged;
mod views;

const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;
/// `CUDA_ERROR_OUT_OF_MEMORY`.
const OUT_OF_MEMORY: i32 = 2;
