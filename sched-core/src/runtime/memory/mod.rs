//! A process's accounts of device memory, and what its job's limit and the others' reserves leave to it.
//!
//! An allocation is a [`Claim`] while the driver makes it, and is held from then on. `table/holdings.rs` has the protocol
//! by which processes agree on that without a lock.

mod account;
mod books;
mod messages;
mod room;
mod swapping;

pub use account::{Capacity, Claim, Gauge, MemoryAccount, MemoryState};
pub use books::{Counted, HEARD_STEP};
pub use room::Bound;
