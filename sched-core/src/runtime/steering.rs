//! What a process has been told, by itself or from outside, on top of its settings.

use crate::model::{Hints, Policy, QueueHint};

#[derive(Default)]
pub(super) struct Steering {
    pub hints: Hints,
    /// The last share that the program has given one of its queues. It is the process's, unless the policy goes by queues.
    pub queue_share: Option<u8>,
    /// The policy that was last in force.
    pub in_force: Option<Policy>,
    /// The number of the last request in the mailbox that has been read, and of the last that has taken effect.
    pub read: u32,
    pub answered: u32,
}

impl Steering {
    pub fn policy(&self) -> Policy {
        self.in_force.unwrap_or_default()
    }

    /// Those of its main units.
    pub fn process_hints(&self) -> Hints {
        let share = self.queue_share.map(QueueHint::Share).filter(|hint| !self.policy().heeds(*hint));
        share.map_or(self.hints, |share| self.hints.with(share))
    }
}
