//! Carries out calls on the domain: for the server, or for `xcli` when there is none.

use sched_core::clock::MICROSECOND;
use sched_core::model::{Listed, Policy, QueueRequest};
use sched_core::os;
use sched_core::table::Admin;
use serde_json::{Value, json};

use super::access::Caller;
use super::call::Call;
use super::refusal::Refusal;
use super::steering::Steering;
use super::wire::{Listing, Process, Queue, TIMESLICES, policy_name};
use crate::http::Status;
use crate::{domain, output, owner, policy};

const NO_QUEUE: &str = "XQueue not found";

type Answer = Result<Value, Refusal>;

#[derive(Default)]
pub struct Service {
    admin: Option<Admin>,
    /// `None` unless this is a server.
    overrides: Option<Overrides>,
    steering: Steering,
}

/// What a server has set for the whole domain, and undoes when it stops.
struct Overrides {
    policy: Policy,
    /// What `xsched policy` had set.
    replaced: Option<Policy>,
    has_set_timeslice: bool,
}

impl Service {
    /// Makes the domain if it is missing, and gives it `policy` until [`Self::leave`].
    pub fn with_policy(policy: Policy) -> anyhow::Result<Self> {
        policy::check_rules(policy)?;
        let overrides = Overrides { policy, replaced: None, has_set_timeslice: false };
        let mut service = Self { overrides: Some(overrides), ..Self::default() };
        service.follow(domain::create().map(Some))?;
        Ok(service)
    }

    /// Undoes what this server has set for the whole domain.
    pub fn leave(&mut self) -> anyhow::Result<()> {
        let (Some(overrides), Some(admin)) = (self.overrides.take(), &self.admin) else { return Ok(()) };
        // What `xsched policy` has set meanwhile stays.
        if admin.pinned_policy() == Some(overrides.policy) {
            admin.set_policy(overrides.replaced)?;
        }
        if overrides.has_set_timeslice {
            admin.set_timeslice(0)?;
        }
        Ok(self.steering.drop_windows(admin)?)
    }

    /// Follows a domain that is deleted and made again, and passes on hints that have waited for a process.
    pub fn keep_up(&mut self) {
        // A domain that cannot be used is reported to whoever asks next.
        if self.refresh().is_ok() {
            // Whoever has asked for those, they do not count as root's.
            self.acting_for(Caller::Anonymous, |service| {
                service.admin.as_ref().map(|admin| service.steering.catch_up(admin))
            });
        }
    }

    fn acting_for<T>(&mut self, caller: Caller, work: impl FnOnce(&mut Self) -> T) -> T {
        let user = match caller {
            Caller::User(user) if user == owner::user() => os::user(),
            Caller::User(user) => user,
            Caller::Anonymous => u32::MAX,
        };
        self.admin.iter_mut().for_each(|admin| admin.act_for(user));
        let result = work(self);
        self.admin.iter_mut().for_each(|admin| admin.act_for(os::user()));
        result
    }

    fn refresh(&mut self) -> anyhow::Result<()> {
        if self.admin.as_ref().is_some_and(Admin::is_current) {
            return Ok(());
        }
        self.admin = None;
        self.follow(domain::open())
    }

    fn follow(&mut self, opened: anyhow::Result<Option<Admin>>) -> anyhow::Result<()> {
        let Some(admin) = opened? else { return Ok(()) };
        if let Some(overrides) = &mut self.overrides {
            overrides.replaced = admin.pinned_policy();
            admin.set_policy(Some(overrides.policy))?;
            if let Some(in_force) = overrides.replaced.filter(|replaced| *replaced != overrides.policy) {
                let (new, old) = (policy_name(overrides.policy), policy_name(in_force));
                output::say(format_args!("the policy is {new} in place of {old}, until this server stops"));
            }
        }
        self.admin = Some(admin);
        Ok(())
    }

    /// The table, made if it is missing, for a change that also concerns processes yet to come.
    fn created(&mut self) -> anyhow::Result<&Admin> {
        if self.admin.is_none() {
            self.follow(domain::create().map(Some))?;
        }
        self.admin.as_ref().ok_or_else(|| anyhow::anyhow!("there is no domain"))
    }

    pub fn carry_out(&mut self, call: Call, caller: Caller) -> Answer {
        self.refresh()?;
        self.acting_for(caller, |service| service.answer(call, caller))
    }

    fn answer(&mut self, call: Call, caller: Caller) -> Answer {
        match call {
            Call::Queues => Ok(json!(Listing::of(self.steering.queues(self.admin.as_ref())?, caller))),
            Call::Queue(handle) => {
                let found = self.steering.find(self.admin.as_ref(), handle)?.ok_or_else(no_queue)?;
                Ok(json!({"xqueue": Queue::of(&found), "process": Process::of(found.pid, caller)}))
            }
            Call::Policy => Ok(json!({"policy": self.policy().number()})),
            Call::SetPolicy(policy) => caller.may_change_domain().and_then(|()| self.set_policy(policy)),
            Call::Config(handle, request) => self.configure(handle, request, caller),
            Call::Priority { handle, priority } => self.hint_queue(
                handle,
                QueueRequest { priority: Some(priority), ..Default::default() },
                caller,
            ),
            // A hint may name both a queue and a process. Under `UP` the queue counts, and otherwise the process.
            Call::Utilization { handle, pid: Some(pid), share }
                if handle.is_none() || policy_name(self.policy()) != "UP" =>
            {
                caller.may_steer(pid).and_then(|()| self.hint_process(pid, share))
            }
            Call::Utilization { handle, share, .. } => {
                let request = QueueRequest { share: Some(share), ..Default::default() };
                self.hint_queue(handle.unwrap_or_default(), request, caller)
            }
            Call::Timeslice { micros } => {
                caller.may_change_domain().and_then(|()| self.set_timeslice(micros))
            }
            Call::Window { pid, display } => {
                caller.may_change_domain().and_then(|()| self.set_window(pid, display))
            }
        }
    }

    fn policy(&self) -> Policy {
        let planned = self.overrides.as_ref().map(|overrides| overrides.policy);
        self.admin.as_ref().map(|admin| admin.policy().0).or(planned).unwrap_or_default()
    }

    fn set_policy(&mut self, policy: Policy) -> Answer {
        policy::check_rules(policy).map_err(|why| Refusal(Status::FORBIDDEN, why.to_string()))?;
        self.created()?.set_policy(Some(policy))?;
        self.overrides.iter_mut().for_each(|overrides| overrides.policy = policy);
        Ok(success())
    }

    fn set_timeslice(&mut self, micros: u64) -> Answer {
        let used = micros.clamp(*TIMESLICES.start(), *TIMESLICES.end());
        self.created()?.set_timeslice(used * MICROSECOND)?;
        self.overrides.iter_mut().for_each(|overrides| overrides.has_set_timeslice = true);
        Ok(if used == micros {
            success()
        } else {
            success_with_warning(format!("the timeslice is {used} us, the nearest there is"))
        })
    }

    fn set_window(&mut self, pid: u32, display: u64) -> Answer {
        if pid != 0 {
            self.steering.set_window(self.admin.as_ref(), pid, display)?;
        }
        Ok(success())
    }

    fn configure(&mut self, handle: u64, request: QueueRequest, caller: Caller) -> Answer {
        let found = self.steering.find(self.admin.as_ref(), handle)?.ok_or_else(no_queue)?;
        if request.batch_size >= request.threshold.or(Some(found.threshold)) {
            return Err(Refusal::bad("batch size must be less than threshold"));
        }
        if request == QueueRequest::default() {
            return Ok(json!({"warning": "no change"}));
        }
        self.steer_queue(found, request, caller)?.then(success).ok_or_else(no_queue)
    }

    /// A hint for a queue that is not there is no error.
    fn hint_queue(&mut self, handle: u64, request: QueueRequest, caller: Caller) -> Answer {
        let found = self.steering.find(self.admin.as_ref(), handle)?;
        let is_done = found.map_or(Ok(false), |found| self.steer_queue(found, request, caller))?;
        Ok(if is_done { success() } else { success_with_warning(NO_QUEUE) })
    }

    fn steer_queue(&mut self, queue: Listed, request: QueueRequest, caller: Caller) -> Result<bool, Refusal> {
        caller.may_steer(queue.pid)?;
        let Some(admin) = &self.admin else { return Ok(false) };
        Ok(self.steering.steer_queue(admin, queue, request)?)
    }

    fn hint_process(&mut self, pid: u32, share: u8) -> Answer {
        let is_taken = self.steering.set_share(self.admin.as_ref(), pid, share)?
            || (self.overrides.is_some() && self.steering.keep_share(pid, share));
        Ok(if is_taken {
            success()
        } else {
            success_with_warning(format!("process {pid} is not in the domain"))
        })
    }
}

fn success() -> Value {
    json!({"info": "success"})
}

/// The answer to a request that is not done as asked, and that XSched's server would call a success.
fn success_with_warning(warning: impl Into<String>) -> Value {
    json!({"info": "success", "warning": warning.into()})
}

fn no_queue() -> Refusal {
    Refusal(Status::NOT_FOUND, NO_QUEUE.into())
}
