//! Telling a program, once each, where it does not get what its settings ask for.

use super::steering::Steering;
use crate::model::time::{Nanos, SECOND};
use crate::model::{Authority, Hints, Hold, Policy, QueueHint, Request};
use crate::warn_once;

/// A program that has work and is kept from it for so long is told why.
const LONG_WAIT: Nanos = 10 * SECOND;

#[derive(Default)]
pub(super) struct Advice {
    /// The settings that have been said to have no effect, and the ceilings that have been named.
    ignored: Vec<&'static str>,
    ceilings: Vec<(&'static str, String)>,
    /// Since when the process has waited in a pause or at the priority that never runs.
    waits_since: Option<Nanos>,
}

impl Advice {
    /// The rules' defaults are not the program's concern, so nothing is said of them.
    pub fn check(&mut self, steering: &Steering, (policy, authority): (Policy, Authority)) {
        if let Some(named) = steering.hints.policy.filter(|named| *named != policy) {
            warn_of_policy(named, policy, authority);
        }
        let wanted = steering.wanted();
        self.check_ceilings(steering);
        let (priority, share) = (wanted.priority.unwrap_or(0), wanted.share.unwrap_or(100));
        let ignored = policy.ignored(&Hints { priority, share, ..steering.hints });
        let new: Vec<_> = ignored.filter(|setting| !self.ignored.contains(setting)).collect();
        if !new.is_empty() {
            let (settings, verb) = (new.join(" and "), if new.len() == 1 { "has" } else { "have" });
            log::warn!(
                "this process's {settings} {verb} no effect under the policy {}; see `xsched policy --list`.",
                policy.name()
            );
            self.ignored.extend(new);
        }
    }

    pub fn check_ceilings(&mut self, steering: &Steering) {
        for excess in steering.terms.lower(steering.wanted().without(&steering.by_root)).1 {
            let ceiling = (excess.setting, excess.ceiling.clone());
            if !self.ceilings.contains(&ceiling) {
                self.ceilings.push(ceiling);
                log::warn!("{excess}");
            }
        }
    }

    /// `hold` is why the process's work is kept back now, if it has any.
    pub fn check_wait(&mut self, hold: Option<Hold>, pid: u32, now: Nanos) {
        self.waits_since =
            matches!(hold, Some(Hold::Pause | Hold::Priority)).then(|| self.waits_since.unwrap_or(now));
        if self.waits_since.is_none_or(|since| now < since + LONG_WAIT) {
            return;
        }
        if hold == Some(Hold::Pause) {
            warn_once!(
                "this process is paused, and has waited for the device for 10 s. `xsched resume {pid}` lets it go on."
            );
        } else {
            warn_once!(
                "this process has priority -256, which never runs, and has waited for the device for 10 s. \
                 `xsched set {pid} -p 0` lets it go on."
            );
        }
    }
}

fn warn_of_policy(named: Policy, in_force: Policy, authority: Authority) {
    let why = match authority {
        Authority::Root => "which root has set with `xsched policy` or `xserver`",
        Authority::Rules => "which the machine's rules set",
        Authority::Member => "set by `xsched policy` or `xserver`",
        Authority::Process if in_force == Policy::default() => {
            "named by an older process, or kept for the sake of its priority"
        }
        Authority::Process => "named by an older process",
    };
    let (named, in_force) = (named.name(), in_force.name());
    warn_once!(
        "XSCHED_POLICY asks for {named}, but the policy of this domain is {in_force}, {why}. Using that."
    );
}

/// To be called for each hint of a queue, when that finds its unit.
pub(super) fn check_queue_hint(hint: QueueHint, steering: &Steering) {
    let wanted = match hint {
        QueueHint::Priority(priority) => Request { priority: Some(priority), ..Request::default() },
        QueueHint::Laxity(_, [lax, critical]) => {
            Request { priority: Some(lax.max(critical).into()), ..Request::default() }
        }
        QueueHint::Share(share) => Request { share: Some(share), ..Request::default() },
        QueueHint::Deadline(_) => Request::default(),
    };
    if steering.allow(hint).is_none() {
        warn_once!("ignoring a queue's hint, since root has set that for the whole process.");
    } else if let Some(excess) =
        steering.terms.lower(wanted).1.first().filter(|_| steering.policy().heeds(hint))
    {
        warn_once!("a queue's {excess}");
    }
}
