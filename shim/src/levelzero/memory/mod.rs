//! Counting Level Zero's memory.
//!
//! `allocations` has the calls that allocate or free, and `views` those that ask how much there is. Both know a device by its
//! `card`, and `descriptions` reads what a call asks for.

pub mod allocations;
mod card;
mod descriptions;
pub mod views;
