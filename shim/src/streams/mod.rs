//! What CUDA, HIP and Ascend share: their drivers all have contexts, streams and events.
//!
//! Such a back end supplies [`Handles`], [`Backend`] and [`Hooked`] in its `registry`, and [`Primitives`] in its
//! `queue`. Its hooks lead to [`calls`], where a command finds its XQueue in the [`Registry`].

pub mod api;
pub mod calls;
mod context;
mod driver;
mod enter;
pub mod memory;
mod queries;
mod queue;
mod recent;
mod registry;
mod switch;
pub mod waits;

pub use context::Context;
pub use driver::{
    Answer, Description, Handle, Handles, PER_THREAD, Primitives, Stream, in_mode, output, unnoticed,
};
pub use queue::Queue;
pub use registry::{Backend, Hooked, Known, Registry};
pub use switch::Word;
