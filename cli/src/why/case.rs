//! The facts about a job or a process from which `why` reasons.

use sched_core::clock::Nanos;
use sched_core::model::{Bytes, Census, Excess, JobId, Obstacle, Policy, Request, Terms, Waits};

use crate::outsiders::Outsider;
use crate::stats::{JobMemory, Row};

/// The most names in one sentence.
pub const MOST_NAMED: usize = 3;

#[derive(Default)]
pub struct Case {
    /// As "Job train.py".
    pub title: String,
    /// What to call it in a command.
    pub handle: String,
    pub policy: Policy,
    /// What the rules give to its user.
    pub terms: Terms,
    pub members: Vec<Member>,
    /// The process that `xsched run` has become, if it is stopped. It need not have used a device.
    pub stopped_launcher: Option<u32>,
    /// The rest of the domain, less the dormant units.
    pub others: Vec<Row>,
    /// Those, which hold only memory.
    pub dormant: Vec<Row>,
    /// Those of every device.
    pub outsiders: Vec<Outsider>,
    pub rooms: Vec<Room>,
}

/// The memory of a device on which it has a process, or its job a reserve.
#[derive(Default)]
pub struct Room {
    pub id: u64,
    /// What to call the device in a sentence.
    pub device: String,
    pub job: JobId,
    pub memory: JobMemory,
    pub census: Census,
}

/// One of its rows.
#[derive(Default)]
pub struct Member {
    pub row: Row,
    /// What root has set.
    pub fixed: Request,
    pub waits: Waits,
    pub is_stopped: bool,
    /// Whether a queue waits for a user event.
    pub is_parked: bool,
    /// The part of the look for which it had work. `None` if it came meanwhile.
    pub duty: Option<f64>,
}

impl Case {
    /// The first member for which `holds` is true, and the subject of a sentence about all of those.
    pub fn find(&self, holds: impl Fn(&Member) -> bool) -> Option<(&Member, String)> {
        let found: Vec<_> = self.members.iter().filter(|member| holds(member)).collect();
        let first = *found.first()?;
        let mut pids: Vec<_> = found.iter().map(|member| member.row.unit.pid).collect();
        pids.sort_unstable();
        pids.dedup();
        let subject = match pids[..] {
            _ if found.len() == self.members.len() => "It".into(),
            [pid] if first.row.unit.group != 0 => format!("A group of queues of process {pid}"),
            [pid] => format!("Its process {pid}"),
            _ => format!("Each of its processes {}", list(pids.iter().map(u32::to_string))),
        };
        Some((first, subject))
    }

    pub fn waited_for(&self, obstacle: &Obstacle) -> Nanos {
        let waits = self.members.iter().flat_map(|member| &member.waits);
        waits.filter(|(its, _)| its == obstacle).fold(0, |sum, (_, time)| sum.saturating_add(*time))
    }

    /// For how long it has had work, held or not.
    pub fn had_work(&self) -> Nanos {
        let times = self.members.iter().flat_map(|it| [it.row.unit.ran, it.row.unit.held_time]);
        times.fold(0, Nanos::saturating_add)
    }

    /// `advice`, unless its user may not make the `request` that that proposes.
    pub fn if_allowed(&self, request: Request, advice: String) -> String {
        let is_roots = |member: &Member| request.shared_with(&member.fixed).next();
        match (self.members.iter().find_map(is_roots), self.terms.lower(request).1.first()) {
            (Some(setting), _) => format!("Root has set its {setting}, and only root can change that."),
            (None, Some(Excess { setting, ceiling, .. })) => {
                format!(
                    "The machine's rules give its user a max_{setting} of {ceiling}, so only root can go further."
                )
            }
            (None, None) => advice,
        }
    }

    /// A command that steers it, quoted, and the word that only root may give it if root has set what it changes.
    pub fn command(&self, verb: &str, options: &str, is_roots: bool) -> String {
        let command = format!("xsched {verb} {} {options}", self.handle);
        if is_roots {
            format!("Root has set that, so only root can undo it: `sudo {}`.", command.trim_end())
        } else {
            format!("To undo that: `{}`.", command.trim_end())
        }
    }
}

/// As "a", "a and b" or "a, b, c and 4 more".
pub fn list(names: impl IntoIterator<Item = String>) -> String {
    let mut names: Vec<_> = names.into_iter().collect();
    if names.len() > MOST_NAMED + 1 {
        let more = names.drain(MOST_NAMED..).count();
        names.push(format!("{more} more"));
    }
    match names.split_last() {
        Some((last, before @ [_, ..])) => format!("{} and {last}", before.join(", ")),
        _ => names.concat(),
    }
}

pub fn who_holds(Room { census, .. }: &Room) -> String {
    format!("Of {}, {census}.", Bytes(census.total))
}
