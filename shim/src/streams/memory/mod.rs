//! Device memory, for a driver with streams. A back end supplies [`Allocator`] and [`Allocating`], and its hooks lead to
//! [`calls`] and [`pools`].

mod allocator;
pub mod arrays;
pub mod calls;
pub mod pools;
mod state;

pub use allocator::{Allocating, Allocator, PoolUse};
pub use state::Memories;
