//! Finds which files of a crate depend on which, from the source alone.
//!
//! A file depends on another if it names an item that the other defines. `mod x;`, a re-export alone and code
//! under `#[cfg(test)]` are no dependency. Types are not inferred, so a method counts only where it is called on
//! `self` or by its path. Macros are not expanded: their bodies and arguments are searched for paths.

mod circles;
mod layers;
mod read;
mod resolve;
mod source;
mod tokens;

pub use circles::circles;
pub use layers::{departures, impurities};
pub use resolve::{File, files};
