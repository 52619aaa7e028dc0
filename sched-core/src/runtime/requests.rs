//! What a program asks of its own scheduler. Each request is in force when its call returns.

use std::sync::MutexGuard;

use super::decisions::Decisions;
use super::memory::{MemoryAccount, MemoryState};
use super::scheduler::Scheduler;
use super::steering::Scope;
use crate::model::{Allowance, Hints, Job, Policy, Request};
use crate::os::sync::lock;
use crate::table::{self, Asked};

impl Scheduler {
    fn up_to_date(&self) -> MutexGuard<'_, Decisions> {
        let mut decisions = lock(&self.decisions);
        if !self.is_off() && !self.settings().disable {
            decisions.visit_job();
        }
        decisions
    }

    /// The process's hints, with whatever has been changed since it started.
    pub fn hints(&self) -> Hints {
        self.up_to_date().steering.process_hints()
    }

    pub fn allowance(&self) -> Allowance {
        self.up_to_date().steering.allowance()
    }

    /// Of each device on which the process has an account, in the order of their first use.
    pub fn memory(&self) -> Vec<MemoryState> {
        let accounts = self.up_to_date().accounts.clone();
        accounts.into_iter().map(MemoryAccount::state).filter(|state| state.total > 0).collect()
    }

    pub fn job(&self) -> Job {
        self.up_to_date().job.known.job.clone()
    }

    /// As `xsched set` with this process's pid, but queues keep their own hints. Fails if root has set the same.
    pub fn steer_process(&self, request: &Request) -> Result<(), String> {
        self.steer(request, |decisions| {
            decisions.steering.obey(Asked { by_user: *request, ..Asked::default() }, Scope::Process);
        })
    }

    /// The same for all the processes of its job. The others follow within a second, and busy ones within 70 ms.
    pub fn steer_job(&self, request: &Request) -> Result<(), String> {
        self.steer(request, |decisions| {
            decisions.steering.obey(Asked { by_user: *request, ..Asked::default() }, Scope::Job);
            decisions.job.unsent = request.or(decisions.job.unsent);
        })
    }

    fn steer(&self, request: &Request, change: impl FnOnce(&mut Decisions)) -> Result<(), String> {
        let mut decisions = self.up_to_date();
        if let Some(what) = request.shared_with(&decisions.steering.fixed()).next() {
            return Err(format!("root has set the {what}, so only root may change it"));
        }
        change(&mut decisions);
        drop(decisions);
        self.decide_after(Decisions::regroup_all);
        drop(self.up_to_date());
        Ok(())
    }

    /// Makes its job the active one. Fails if root has chosen another, or the process has not used a device.
    pub fn focus_job(&self) -> Result<(), String> {
        let focus = |decisions: &mut Decisions| {
            let table = decisions.membership.table.as_ref()?;
            let is_done = table.focus_own(decisions.job.id(), decisions.steering.hints.user == 0);
            table.wake_all();
            Some(is_done)
        };
        match self.decide_after(focus).flatten() {
            Some(true) => Ok(()),
            Some(false) => Err("root has set the focus, so only root may move it".into()),
            None => Err("this process has not used a device under xsched".into()),
        }
    }

    pub fn rename_job(&self, name: &str) {
        let mut decisions = self.up_to_date();
        (decisions.job.known.job.name, decisions.job.has_new_name) = (name.into(), true);
        drop(decisions);
        self.decide_after(|_| ());
        drop(self.up_to_date());
    }

    /// For the hints that hold for the whole domain.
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
