//! Who had each device, and who waited for whom: the units' journals, merged into spans.
//!
//! A journal says only what its own unit did. For whom a unit was held, and whether one on a short slice
//! had anyone to yield to, follows from what the other journals say about the same moment.

#[cfg(test)]
pub mod fixture;
mod reader;
mod spans;
#[cfg(test)]
mod tests;

pub use reader::{POLL, Reader};
#[cfg(test)]
pub use spans::Event;
pub use spans::{Span, Timeline};
