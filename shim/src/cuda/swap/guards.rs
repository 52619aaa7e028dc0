//! What a hook keeps for the length of its call, so that no call touches memory that is away.

use sched_core::{Pass, Swapper};

/// For a call that may touch device memory, ask about it, or need more of it. It waits until all is on the device.
#[inline(always)]
pub fn fenced() -> Option<Pass> {
    Swapper::get()?.pass()
}

/// For one that does none of these. A program that only frees, polls or ends needs no room.
#[inline(always)]
pub fn unfenced() {}

/// The same for a wait. The program was not idle until that ended.
#[inline(always)]
pub fn waiting() -> Waiting {
    Waiting
}

pub struct Waiting;

impl Drop for Waiting {
    #[inline]
    fn drop(&mut self) {
        Swapper::get().inspect(|swapper| swapper.touch());
    }
}
