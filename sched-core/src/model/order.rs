//! What a unit is told to do.

use super::device::Slice;

/// How a unit stands to its rivals. It decides how closely the unit's commands are tracked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// It has no rival.
    #[default]
    Alone,
    /// Nothing holds it, but its rivals need to know when it is busy.
    Leading,
    /// It may be held at any moment.
    Contested,
    /// As `Leading`, but the hardware makes way for it, so its rivals need not know at once.
    Preempting,
}

impl Standing {
    pub const ALL: [Self; 4] = [Self::Alone, Self::Leading, Self::Contested, Self::Preempting];
}

/// Why a unit is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// A rival ranks above it, or has the turn.
    Rival,
    /// It has had all that its cap allows for now.
    Cap,
    /// Its process is paused, or its queues are suspended.
    Pause,
    /// It has the priority that never runs.
    Priority,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub standing: Standing,
    /// Whether the unit is held, and why. Gates, stopped contexts and waiting hooks follow this, but for an exemption.
    pub hold: Option<Hold>,
    pub slice: Slice,
    /// Whether it has the turn among its equals.
    pub turn: bool,
    /// Whether one of its equals waits for that turn.
    pub is_awaited: bool,
}

impl Order {
    pub fn is_held(&self) -> bool {
        self.hold.is_some()
    }
}
