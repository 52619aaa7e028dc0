//! How a unit has worked of late. Its own process judges that, so no order has to follow it as time passes.

use super::time::Nanos;

/// How much device time a unit's steps take. A *step* is the work between two waits that leave none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Work {
    /// So little that a leader can wait for one.
    Light,
    #[default]
    Middling,
    /// Light steps with no pause between them. They are a job, though any one of them may be waited for.
    Looping,
    /// So much that it gains nothing from short turns.
    Endless,
}

impl Work {
    pub const ALL: [Self; 4] = [Self::Light, Self::Middling, Self::Looping, Self::Endless];

    /// Whether its steps are worth a quick answer.
    pub fn is_brief(self) -> bool {
        matches!(self, Self::Light | Self::Middling)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Habit {
    pub work: Work,
    /// The percentage of the time for which it has been busy.
    pub duty: u32,
    /// Whether it has had work in the last second.
    pub is_active: bool,
    /// Whether it is busy so often that those below it must keep the way clear.
    pub is_in_use: bool,
    /// Whether it is busy for more than a third of the time.
    pub is_dense: bool,
    /// Whether it is better off side by side with its equals: its work is endless and yet leaves gaps, or its steps
    /// are brief and yet fill the hardware's slices.
    pub wastes_turns: bool,
    /// Whether it has just woken with work that is not endless, and has had less than its part.
    pub is_fresh: bool,
}

/// What a unit's queues have seen of its steps since its last decision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Steps {
    /// How many have ended, and the longest that one of them has lasted in this time.
    pub ended: u32,
    pub longest: Nanos,
    /// When the present one began; zero if there is none.
    pub began_at: Nanos,
    /// The time from the end of each to the start of the next.
    pub paused: Nanos,
    /// For how long it has counted as busy with no work.
    pub dry: Nanos,
}
