//! What a process has been told, by itself or from outside, on top of its settings.

use super::decision::Decision;
use crate::policy::{Hints, Policy, QueueHint};
use crate::process::grace;
use crate::queue::Role;
use crate::table::{QueueRequest, Table};

pub(super) struct Steering {
    pub hints: Hints,
    /// The last share that the program has given one of its queues. It is the process's, unless the policy goes by queues.
    pub queue_share: Option<u8>,
    pub paused: bool,
    /// The policy that was last in force.
    pub in_force: Option<Policy>,
    /// The last request that has been read, and the last that has taken effect.
    read: u32,
    pub answered: u32,
}

impl Steering {
    pub fn new(hints: Hints) -> Self {
        Self { hints, queue_share: None, paused: false, in_force: None, read: 0, answered: 0 }
    }

    pub fn policy(&self) -> Policy {
        self.in_force.unwrap_or_default()
    }

    pub fn hints_for(&self, role: Role) -> Hints {
        let share = self.queue_share.map(QueueHint::Share).filter(|hint| !self.policy().heeds(*hint));
        let own = if let Role::Hinted(hint) = role { Some(hint) } else { None };
        share.into_iter().chain(own).fold(self.hints, Hints::with)
    }
}

impl Decision {
    /// Follows the beginning and the end of a grace.
    pub(super) fn note_grace(&mut self) {
        let hints = &mut self.steering.hints;
        let had_grace = hints.has_grace();
        hints.grace_until = grace::end(hints.job as u32).unwrap_or(0);
        if hints.has_grace() != had_grace {
            log::info!("{}", if had_grace { "the grace is over" } else { "a signal has begun a grace" });
            self.place_all();
        }
    }

    pub(super) fn read_mail(&mut self, table: &Table) {
        let Some((slot, unit)) = self.seats().next().map(|seat| (seat.slot, seat.unit.id)) else { return };
        let (Some(annex), Some(roster), steering) =
            (table.annex(slot), table.roster(slot), &mut self.steering)
        else {
            return;
        };
        // A new slot counts from zero again.
        let Some(sent) = annex.sent_to(unit) else { return (steering.read, steering.answered) = (0, 0) };
        if std::mem::replace(&mut steering.read, sent) == sent {
            return;
        }
        let (request, hints) = (annex.take(), &mut steering.hints);
        hints.priority = request.priority.unwrap_or(hints.priority);
        hints.share = request.share.unwrap_or(hints.share);
        hints.cap = request.cap.unwrap_or(hints.cap);
        hints.deadline = request.deadline.unwrap_or(hints.deadline);
        steering.queue_share = steering.queue_share.filter(|_| request.share.is_none());
        steering.paused = request.paused.unwrap_or(steering.paused);

        let for_queue = roster.take();
        if let Some(for_queue) = &for_queue {
            let requests = self.queues().into_iter().map(|queue| (for_queue(queue.id()), queue));
            requests
                .filter(|(request, _)| *request != QueueRequest::default())
                .for_each(|(request, queue)| queue.obey(request));
        }
        if for_queue.is_some() || request.priority.is_some() {
            self.place_all();
        }
        for seat in self.seats().filter(|_| request.list_queues) {
            table.annex(seat.slot).inspect(|annex| annex.list_queues(&seat.unit.queue_states()));
        }
        roster.serve_page(|| self.queues().iter().map(|queue| queue.listed()).collect());
    }

    /// To be called once the orders have been followed. Says whether there is a new answer to publish.
    pub(super) fn answer(&mut self) -> bool {
        // Work that went by untracked is not held until the watcher has seen it.
        self.steering.answered != self.steering.read
            && !self.seats().any(|seat| seat.unit.has_unseen_work())
            && {
                self.steering.answered = self.steering.read;
                true
            }
    }
}
