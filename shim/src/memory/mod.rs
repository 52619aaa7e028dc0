//! Counting device memory around the program's calls, alike for every back end.
//!
//! A back end finds the device's account, and says what a call asks for and what came of it. What it gets is a
//! [`Block`], which counts until it is dropped.

mod blocks;
mod call;
mod capacity;
mod mappings;

pub use blocks::{Block, Blocks, free};
pub use call::{Call, Outcome, Purpose, Wanted, allocate, allocate_claimed, within};
pub use capacity::lazy_capacity;
pub use mappings::Mappings;
