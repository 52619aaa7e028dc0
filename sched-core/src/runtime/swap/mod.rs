//! Getting room from other processes, and giving it to them.
//!
//! Any member that lacks room is an [`Asker`]. One with `XSCHED_SWAP` also has a [`Swapper`], whose thread moves its memory.
//! `plan/swap.rs` says who moves.

mod asker;
mod fence;
mod giving;
mod movables;
mod mover;
mod moves;
mod returning;
mod shared;
mod standstill;
mod swapper;

pub use asker::{Asker, Need, least_move};
pub use fence::Pass;
pub use movables::{Movables, Setback};
pub use swapper::Swapper;
