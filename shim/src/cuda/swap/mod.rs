//! Memory that can go to the host and come back at the same addresses, for a process with `XSCHED_SWAP`.
//!
//! It is made of *pieces*, each one allocation of the driver's that is mapped. The core says when they move.

mod allocations;
mod around;
pub mod calls;
mod contexts;
pub mod copies;
pub mod exports;
mod frees;
pub mod guards;
mod host;
pub mod imports;
mod movables;
mod moves;
mod piece;
pub mod pointers;
pub mod sharing;
mod socket;
mod state;
mod store;
mod traits;
