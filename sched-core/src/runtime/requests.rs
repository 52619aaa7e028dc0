//! What a program asks of its own scheduler. Each request is in force when its call returns.

use super::decisions::Decisions;
use super::scheduler::Scheduler;
use crate::model::{Hints, Policy};
use crate::os::sync::lock;
use crate::table;

impl Scheduler {
    /// The process's hints, with whatever has been changed since it started.
    pub fn hints(&self) -> Hints {
        lock(&self.decisions).steering.hints
    }

    pub fn change_hints(&self, change: impl FnOnce(&mut Hints)) {
        change(&mut lock(&self.decisions).steering.hints);
        self.decide_after(Decisions::regroup_all);
    }

    /// Notes that one of its queues has been given a share, which most policies take as the whole process's.
    pub fn note_queue_share(&self, share: u8) {
        self.decide_after(|decisions| decisions.steering.queue_share = Some(share));
    }

    /// Chooses between the domain and scheduling only its own queues, and names a policy.
    pub fn choose(&self, is_shared: bool, policy: Option<Policy>) {
        let domain = is_shared.then(|| table::member_domain(self.settings().domain.as_deref()));
        let choose = |decisions: &mut Decisions| {
            decisions.steering.hints.policy = policy.or(decisions.steering.hints.policy);
            decisions.move_to(domain)
        };
        if let Some(Err(why)) = self.decide_after(choose) {
            self.stand_down(format_args!("{why}"));
        }
    }
}
