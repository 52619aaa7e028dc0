//! What a policy may know.

use super::Policy;
use crate::backend::DeviceId;
use crate::clock::Nanos;
use crate::settings::NEVER_RUNS;

/// What the user has said about a process, and who it is. For durations and `k`, zero is "not given".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hints {
    pub priority: i32,
    /// The CPU scheduler's view of it: minus its nice value, or 100 plus its real-time priority.
    pub cpu_priority: i32,
    pub share: u8,
    pub cap: u8,
    pub deadline: Nanos,
    pub laxity: Nanos,
    /// Its priorities before and after its laxity has run out, if those are not 0 and `priority`.
    pub lax_priorities: Option<[i16; 2]>,
    /// These three are for the whole domain; see [`Terms`].
    pub policy: Option<Policy>,
    pub timeslice: Nanos,
    pub k: u16,
    pub joined_at: Nanos,
    /// Orders the turns. It begins with the parent's pid, so that the processes of one launcher
    /// have the same place on every device.
    pub job: u64,
    /// When its [grace](crate::process::grace) ends; zero if it has none.
    pub grace_until: Nanos,
}

impl Default for Hints {
    fn default() -> Self {
        let (priority, cpu_priority, deadline, laxity, policy, timeslice, k, joined_at, job) =
            Default::default();
        Self {
            priority,
            cpu_priority,
            share: 100,
            cap: 100,
            deadline,
            laxity,
            lax_priorities: None,
            policy,
            timeslice,
            k,
            joined_at,
            job,
            grace_until: 0,
        }
    }
}

impl Hints {
    pub fn has_grace(&self) -> bool {
        self.grace_until != 0
    }

    /// In a grace, the priority that never runs is only the lowest.
    pub fn never_runs(&self) -> bool {
        self.priority == NEVER_RUNS && !self.has_grace()
    }

    /// Whether both are those of units of one process.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        (self.job, self.joined_at) == (other.job, other.joined_at)
    }

    pub(super) fn ranks_by_laxity(&self) -> [i16; 2] {
        self.lax_priorities.unwrap_or([0, self.priority as i16])
    }

    /// Those of a process's queue that has a hint of its own.
    pub fn with(self, hint: QueueHint) -> Self {
        match hint {
            QueueHint::Priority(priority) => Self { priority, ..self },
            QueueHint::Share(share) => Self { share, ..self },
            QueueHint::Deadline(deadline) => Self { deadline, ..self },
            QueueHint::Laxity(laxity, priorities) => {
                Self { laxity, lax_priorities: Some(priorities), ..self }
            }
        }
    }
}

/// What can be said of one queue. Each policy heeds at most one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueHint {
    Priority(i32),
    Share(u8),
    Deadline(Nanos),
    /// With the priorities before and after it has run out.
    Laxity(Nanos, [i16; 2]),
}

/// What holds for a whole domain. Each comes from the oldest process that has named it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub policy: Policy,
    pub timeslice: Option<Nanos>,
    /// How many of the earliest deadlines run at once.
    pub k: usize,
}

impl Terms {
    pub fn agreed<'a>(all: impl Iterator<Item = &'a Hints> + Clone) -> Self {
        let oldest = |has_named: fn(&Hints) -> bool| {
            all.clone().filter(|hints| has_named(hints)).min_by_key(|hints| hints.joined_at)
        };
        Self {
            policy: oldest(|hints| hints.policy.is_some()).and_then(|hints| hints.policy).unwrap_or_default(),
            timeslice: oldest(|hints| hints.timeslice != 0).map(|hints| hints.timeslice),
            k: oldest(|hints| hints.k != 0).map_or(1, |hints| hints.k.into()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnitView {
    pub device: DeviceId,
    pub hints: Hints,
    /// Whether it has work that could run, and that its cap allows.
    pub busy: bool,
    /// When its work is due; `NEVER` if it has no work or no deadline.
    pub due: Nanos,
    /// When its laxity runs out; `NEVER` if it has no work or no laxity.
    pub critical_at: Nanos,
    /// Its recent device time, which wears off.
    pub heat: Nanos,
    /// Since when it has been adding to `heat`; `NEVER` if it is not running.
    pub heating_since: Nanos,
    /// Whether `heat` is wearing off, by half of the time that passes.
    pub cooling: bool,
    /// Whether it is the active process.
    pub focused: bool,
}

impl UnitView {
    /// Takes on the urgency of a unit that waits for this one.
    pub fn inherit(&mut self, waiter: &Self) {
        let ([lax, critical], lent) = (self.hints.ranks_by_laxity(), waiter.hints.ranks_by_laxity());
        self.hints.lax_priorities = Some([lax.max(lent[0]), critical.max(lent[1])]);
        self.hints.priority = self.hints.priority.max(waiter.hints.priority);
        self.hints.cpu_priority = self.hints.cpu_priority.max(waiter.hints.cpu_priority);
        self.due = self.due.min(waiter.due);
        self.critical_at = self.critical_at.min(waiter.critical_at);
        self.heat = self.heat.min(waiter.heat);
        self.focused |= waiter.focused;
    }
}
