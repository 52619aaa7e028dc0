//! What the hardware's counts tell of work from outside the domain.

use super::time::Nanos;

/// What a unit has seen of work on its device that nobody in the domain controls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outsiders {
    #[default]
    Unseen,
    /// A long slice would keep them waiting.
    Light,
    /// A short slice would also starve beside them.
    Heavy,
}

/// A process's count of the hardware's switches to its contexts, and what it has learned from all of the counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Switches {
    /// All three numbers wrap.
    pub count: u32,
    /// How many controls it has made. Each takes the device from whoever runs.
    pub controls: u16,
    /// How often it has begun a turn, or come out of a hold. Each takes a switch.
    pub starts: u16,
    /// Up to when the count is complete: zero if none is kept, and `NEVER` if the process has not run since.
    pub counted_to: Nanos,
    pub outsiders: Outsiders,
    /// Whether outsiders may be keeping it off the device, which quick counts must show.
    pub suspects: bool,
}
