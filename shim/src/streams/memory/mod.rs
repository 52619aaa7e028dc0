//! Device memory, for a driver with streams. A back end supplies [`Allocator`] and [`Allocating`], and its hooks lead to
//! [`calls`], [`pools`] and [`questions`].

mod allocator;
pub mod arrays;
pub mod calls;
mod nested;
pub mod ordered;
pub mod pools;
pub mod questions;
mod reset;
mod state;

pub use allocator::{Allocating, Allocator, PoolUse};
pub use nested::is_nested;
pub use reset::end_device;
pub use state::Memories;
