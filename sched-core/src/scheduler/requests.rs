//! What a program asks of its own scheduler. Each request is in force when its call returns.

use std::sync::Arc;

use super::Scheduler;
use super::decision::Decision;
use crate::XQueue;
use crate::policy::{Hints, Policy};
use crate::sync::lock;
use crate::table::Domain;

impl Scheduler {
    /// The process's hints, with whatever has been changed since it started.
    pub fn hints(&self) -> Hints {
        lock(&self.decision).steering.hints
    }

    pub fn change_hints(&self, change: impl FnOnce(&mut Hints)) {
        self.request(|decision| {
            change(&mut decision.steering.hints);
            if !self.is_off() {
                decision.place_all();
            }
        });
    }

    /// Notes that one of its queues has been given a share, which most policies take as the whole process's.
    pub fn note_queue_share(&self, share: u8) {
        self.request(|decision| decision.steering.queue_share = Some(share));
    }

    /// Chooses between the domain and scheduling only its own queues, and names a policy.
    pub fn choose(&self, is_shared: bool, policy: Option<Policy>) {
        let domain = is_shared.then(|| Domain::new(self.settings.domain.as_deref()));
        let choose = |decision: &mut Decision| {
            decision.steering.hints.policy = policy.or(decision.steering.hints.policy);
            if self.is_off() { Ok(()) } else { decision.move_to(domain) }
        };
        if let Err(why) = self.request(choose) {
            self.stand_down(format_args!("{why}"));
        }
    }

    pub(crate) fn place(&self, queue: &Arc<XQueue>) -> Result<(), String> {
        self.request(|decision| if self.is_off() { Ok(()) } else { decision.place(queue) })
    }

    fn request<T>(&self, change: impl FnOnce(&mut Decision) -> T) -> T {
        let mut decision = lock(&self.decision);
        let result = change(&mut decision);
        if !self.is_off() {
            decision.reconcile();
        }
        result
    }
}
