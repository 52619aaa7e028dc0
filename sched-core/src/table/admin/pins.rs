//! What is set for a whole domain: its policy, its timeslice and its active processes.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use super::{Admin, refusal};
use crate::model::{Authority, Hints, JobId, NEVER_RUNS, Policy, TIMESLICES};
use crate::os::clock::{self, Nanos};
use crate::policy::DomainHints;
use crate::table::layout::Pin;

impl Admin {
    /// The policy in force, and who has chosen it. The rules count only while a member lives that has read them.
    pub fn policy(&self) -> (Policy, Authority) {
        let (live, pinned) = (self.live(clock::now()), self.table.overrule(Hints::default()));
        let agreed =
            DomainHints::agreed(live.iter().map(|(_, entry, _)| &entry.status.hints).chain([&pinned]));
        (agreed.policy, agreed.authority)
    }

    /// The policy that has been set from outside.
    pub fn pinned_policy(&self) -> Option<Policy> {
        self.table.policy()
    }

    /// `None` leaves the policy to the rules or the processes again.
    pub fn set_policy(&self, policy: Option<Policy>) -> io::Result<()> {
        let (table, (in_force, authority)) = (self.writable()?, self.policy());
        if !self.is_root() {
            let chosen = |by: &str| {
                refusal(format!("{by} set the policy {}, so only root may change it", in_force.name()))
            };
            match authority {
                Authority::Root | Authority::Rules if policy == Some(in_force) => return Ok(()),
                Authority::Root => return Err(chosen("root has")),
                Authority::Rules if policy.is_some() => return Err(chosen("the machine's rules have")),
                _ if in_force.ranks_by_priority() => {
                    policy.map_or(Ok(()), |new| self.check_priorities(new))?
                }
                _ => {}
            }
        }
        table.layout().policy.store(policy.map_or(0, Policy::number).into(), SeqCst);
        self.note_pin(Pin::Policy, policy.is_some());
        self.await_everyone()
    }

    /// Refuses a policy under which another user's process would lose its priority.
    fn check_priorities(&self, new: Policy) -> io::Result<()> {
        let units = self.units();
        let priorities = units.iter().map(|unit| unit.priority).filter(|priority| *priority != NEVER_RUNS);
        let lowest = priorities.fold(0, i32::min);
        match units
            .iter()
            .find(|unit| unit.user != self.user && unit.priority > lowest && !new.ranks_by_priority())
        {
            Some(unit) => Err(refusal(format!(
                "under {}, process {} of another user would lose its priority {}; only root may do that",
                new.name(),
                unit.pid,
                unit.priority
            ))),
            None => Ok(()),
        }
    }

    /// Zero leaves the timeslice to the processes again.
    pub fn set_timeslice(&self, timeslice: Nanos) -> io::Result<()> {
        let (least, most) = TIMESLICES.into_inner();
        let timeslice = if timeslice == 0 { 0 } else { timeslice.clamp(least, most) };
        if self.writable()?.is_by_root(Pin::Timeslice) && !self.is_root() {
            return Err(refusal("root has set the timeslice, so only root may change it".into()));
        }
        self.table.layout().timeslice.store(timeslice, SeqCst);
        self.note_pin(Pin::Timeslice, timeslice != 0);
        self.await_everyone()
    }

    /// Makes `pid` the one active process, which goes first under `AWF`.
    pub fn focus(&self, pid: u32) -> io::Result<()> {
        self.require(pid)?;
        self.focus_on(&[pid])
    }

    /// Makes just these processes active. They need not be in the domain.
    pub fn focus_on(&self, pids: &[u32]) -> io::Result<()> {
        self.move_focus(pids, JobId(0))
    }

    /// Makes just the processes of this job active, its later ones too.
    pub fn focus_job(&self, job: JobId) -> io::Result<()> {
        self.move_focus(&[], job)
    }

    fn move_focus(&self, pids: &[u32], job: JobId) -> io::Result<()> {
        let (table, live) = (self.writable()?, self.live(clock::now()));
        if table.is_focus_fixed() && !self.is_root() {
            return Err(refusal(
                "root has set the focus, so only root may move it while that process runs".into(),
            ));
        }
        live.iter()
            .for_each(|(index, _, owner)| table.layout().slots[*index].set_focus(pids.contains(owner)));
        table.layout().focused_job.store(job.0, SeqCst);
        self.note_pin(Pin::Focus, true);
        self.await_everyone()
    }

    fn note_pin(&self, pin: Pin, is_set: bool) {
        self.table.note_pin(pin, is_set && self.is_root());
    }
}
