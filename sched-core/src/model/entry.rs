//! What a unit publishes in the table.

use super::device::Level3;
use super::order::{Counting, Hold, Order};
use super::status::Status;
use super::time::{MILLISECOND, Nanos};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub status: Status,
    /// The order that the unit follows.
    pub order: Order,
    /// When its process will decide again without being woken.
    pub wakes_at: Nanos,
    /// The slot in which its process's agent is woken, and has its mailbox. Unchecked.
    pub agent_slot: u16,
    pub account: Account,
}

/// The part of an entry that no order depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// Whether its process has used only memory of the device so far. No other unit takes notice of it then.
    pub is_dormant: bool,
    /// Zero for a process's main unit on a device. The others have queues with hints of their own, or suspended ones.
    pub group: u8,
    /// `None` if the device does not offer it, or the settings do not allow it.
    pub level_3: Option<Level3>,
    pub commands: u64,
    pub holds: u64,
    /// Up to `usage.as_of`.
    pub held_time: Nanos,
    /// The number of the last request from the mailbox that has taken effect.
    pub answered: u32,
}

/// What a unit is doing, as people are shown it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Idle,
    Running,
    /// It runs only in the gaps of another unit, and the hardware does the preempting.
    Yielding,
    Held,
    Paused,
}

impl Entry {
    /// Whether the unit must be woken to follow `planned`, which may change at `until`. An idle unit
    /// decides for itself before its next command, so only what outlasts its idleness matters.
    pub fn is_behind(&self, planned: Order, until: Nanos, now: Nanos) -> bool {
        if self.status.is_busy(now) {
            self.order != planned || until.saturating_add(MILLISECOND) < self.wakes_at
        } else {
            let lasting = |order: Order| {
                (order.slice, order.overlap, order.standing, order.counting == Counting::Often)
            };
            !self.status.has_lapsed(now) && lasting(self.order) != lasting(planned)
        }
    }

    /// Why it is held. A pause also counts while the unit is idle.
    pub fn hold(&self, now: Nanos) -> Option<Hold> {
        let is_paused = self.status.hints.paused && self.status.hints.never_runs();
        if is_paused { Some(Hold::Pause) } else { self.order.hold.filter(|_| self.status.is_busy(now)) }
    }

    pub fn state(&self, now: Nanos) -> State {
        match self.hold(now) {
            Some(Hold::Pause) => State::Paused,
            Some(_) => State::Held,
            None if !self.status.is_busy(now) => State::Idle,
            None if self.status.yields => State::Yielding,
            None => State::Running,
        }
    }
}
