//! What others take from a job: its rivals in the domain, and outsiders.

use std::cmp::{Ordering, Reverse};
use std::collections::{HashMap, HashSet};

use sched_core::clock::Nanos;
use sched_core::model::duration::Shown;
use sched_core::model::{JobId, Latency, NEVER_RUNS, Obstacle, Outsiders, Policy, Request, Role};
use sched_core::table::{Cause, Observed};

use super::case::{Case, MOST_NAMED, Member, list};
use crate::command_line;
use crate::outsiders::{self, Outsider};
use crate::stats::{self, Row, Value};

/// The most of an outsider's command line in a sentence.
const COMMAND: usize = 32;
/// The duty from which a rival hardly rests.
const RESTLESS: u32 = 90;

/// Another job that is in the way now or was of late, with one of its rows and one of the member's that it meets.
struct Rival<'a> {
    row: &'a Row,
    member: &'a Member,
    waited: Nanos,
}

/// Where a rival stands, as far as the table shows.
pub enum Place {
    /// With the reason, and what to do.
    Above(String, String),
    Equal,
    Below,
    /// The policy goes by something that is not in the table's rows, or that changes all the time.
    Unknown,
}

/// On each device, its member that stands lowest among those that may run.
pub fn lowest(case: &Case) -> HashMap<u64, &Member> {
    let mut lowest = HashMap::new();
    for member in &case.members {
        let unit = &member.row.unit;
        let is_absent = member.is_stopped || unit.is_dormant || super::swap::holds(member);
        if !unit.paused && unit.priority != NEVER_RUNS && !is_absent {
            let known: &mut &Member = lowest.entry(unit.device).or_insert(member);
            *known = if unit.priority < known.row.unit.priority { member } else { *known };
        }
    }
    lowest
}

pub fn is_at_work(row @ Row { unit, .. }: &Row) -> bool {
    (unit.is_active || unit.busy || row.lends())
        && !unit.paused
        && !unit.lapsed
        && unit.priority != NEVER_RUNS
}

/// The one that has taken most comes first.
fn rivals(case: &Case) -> Vec<Rival<'_>> {
    let (mut waited, mut blamed, mut holders) =
        (HashMap::<JobId, Nanos>::new(), HashSet::new(), HashSet::new());
    for Member { row, waits, .. } in &case.members {
        for (obstacle, time) in waits {
            if let Obstacle::Job(job) = obstacle {
                waited.entry(job.id).and_modify(|sum| *sum = sum.saturating_add(*time)).or_insert(*time);
            }
        }
        if let Some(Obstacle::Job(job)) = row.steps.recent.as_ref().and_then(|it| it.waited_for.as_ref()) {
            blamed.insert(job.id);
        }
        if let Some(Cause::Process(pid @ 1..)) = row.unit.held_by {
            holders.insert(pid);
        }
    }
    let lowest = lowest(case);
    let anywhere =
        lowest.values().min_by_key(|it| it.row.unit.priority).filter(|_| case.policy.spans_devices());
    let mut found = HashMap::<JobId, Rival>::new();
    for row @ Row { unit, .. } in &case.others {
        let above = anywhere.filter(|it| it.row.unit.priority < unit.priority);
        let Some(member) = lowest.get(&unit.device).or(above) else { continue };
        let is_foremost = found.get(&unit.job).is_none_or(|known| known.row.unit.priority < unit.priority);
        if is_foremost && (is_at_work(row) || blamed.contains(&unit.job) || holders.contains(&unit.pid)) {
            found
                .insert(unit.job, Rival { row, member, waited: waited.get(&unit.job).copied().unwrap_or(0) });
        }
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|it| (Reverse(it.waited), Reverse(it.row.unit.priority), it.row.unit.pid));
    found
}

pub fn place(case: &Case, own: &Observed, rival: &Observed) -> Place {
    let (policy, handle) = (case.policy, &case.handle);
    let is = |name| Policy::named(name) == Some(policy);
    let urgency = |unit: &Observed| Reverse(if unit.deadline == 0 { Nanos::MAX } else { unit.deadline });
    let (order, reason, advice) = if policy.ranks_by_priority() {
        let reason = format!("with priority {} against {}", rival.priority, own.priority);
        (
            rival.priority.cmp(&own.priority),
            reason,
            case.if_allowed(
                priority(rival.priority),
                format!("To be its equal: `xsched set {handle} -p {}`.", rival.priority),
            ),
        )
    } else if is("AWF") {
        let advice = format!("To take that over: `xsched focus {handle}`.");
        (rival.focused.cmp(&own.focused), "since it has the focus".into(), advice)
    } else if is("deadline") {
        let due = Shown(rival.deadline);
        let advice =
            format!("To be as urgent: `xsched set {handle} --deadline {}us`.", rival.deadline.div_ceil(1000));
        (urgency(rival).cmp(&urgency(own)), format!("with a deadline of {due:#}"), advice)
    } else {
        return if policy.has_one_rank() { Place::Equal } else { Place::Unknown };
    };
    match order {
        Ordering::Greater => Place::Above(reason, advice),
        Ordering::Equal => Place::Equal,
        Ordering::Less => Place::Below,
    }
}

/// A sentence for each of the rivals that take most, and one for the rest.
pub fn in_the_way(case: &Case) -> Vec<String> {
    let had_work = case.had_work();
    let cost = |waited: Nanos| {
        let part = Value::Ratio(stats::ratio(waited, had_work));
        let cost = format!(" That has cost it {:#}, {part} of its time with work.", Shown(waited));
        if waited == 0 { String::new() } else { cost }
    };
    let sentence = |&Rival { row, member, waited }: &Rival| {
        let (own, cost, policy) = (&member.row.unit, cost(waited), case.policy.name());
        if row.unit.job == own.job {
            let advice = format!("For the whole job: `xsched why {}`.", own.job);
            return Some(format!("It shares the device with other processes of its job.{cost} {advice}"));
        }
        let name = format!("{}'s job {}", row.user, row.job.name);
        Some(match place(case, own, &row.unit) {
            Place::Above(reason, advice) => {
                format!(
                    "It gives way to {name}, which ranks above it {reason}.{cost} {advice}{}",
                    if_restless(row)
                )
            }
            Place::Equal => {
                format!("{}{cost} {}", sharing(case, own, &row.unit, &name), to_get_more(case, own, row))
            }
            Place::Below => return None,
            Place::Unknown => format!(
                "It competes with {name} under the policy {policy}: {}.{cost} For other policies, see `xsched policy --list`.",
                case.policy.about()
            ),
        })
    };
    let mut all: Vec<_> = rivals(case).iter().filter_map(|it| Some((sentence(it)?, it.waited))).collect();
    if all.len() > MOST_NAMED + 1 {
        let rest = all.split_off(MOST_NAMED);
        let waited =
            rest.iter().fold(case.waited_for(&Obstacle::OtherJobs), |sum, it| sum.saturating_add(it.1));
        all.push((
            format!("{} more jobs compete with it.{} See `xsched top`.", rest.len(), cost(waited)),
            waited,
        ));
    }
    all.into_iter().map(|(sentence, _)| sentence).collect()
}

/// For a rival above that leaves almost no idle time, and has no target.
fn if_restless(Row { unit, job, .. }: &Row) -> String {
    if unit.latency != Latency::Off || unit.held || unit.duty < RESTLESS {
        return String::new();
    }
    format!(
        " That job hardly rests, so a latency target would leave more: `xsched set {} --latency 1.5x`.",
        job.id
    )
}

/// For a whole job. For one process, its siblings are among the rivals.
pub fn among_themselves(case: &Case) -> Option<String> {
    let job = case.members.first()?.row.unit.job;
    let waits = case.members.iter().flat_map(|member| &member.waits);
    let own = waits.filter(|(obstacle, _)| matches!(obstacle, Obstacle::Job(its) if its.id == job));
    let waited = own.fold(0, |sum: Nanos, (_, time)| sum.saturating_add(*time));
    let is_whole = case.members.len() > 1 && case.others.iter().all(|row| row.unit.job != job);
    (is_whole && waited > 0).then(|| {
        format!(
            "Its processes share a device, and have waited {:#} for each other, {} of their time with work. \
             With fewer on each device, each would be faster.",
            Shown(waited),
            Value::Ratio(stats::ratio(waited, case.had_work()))
        )
    })
}

fn goes_by_priority(policy: Policy) -> bool {
    Policy::named("fair") == Some(policy)
}

fn sharing(case: &Case, own: &Observed, rival: &Observed, name: &str) -> String {
    let weights = if goes_by_priority(case.policy) {
        format!("priority {} against {}", own.priority, rival.priority)
    } else {
        format!("a share of {} against {}", own.share, rival.share)
    };
    let by_user = if case.policy.divides_by_user() && own.user != rival.user {
        " Time is divided among users first."
    } else {
        ""
    };
    if own.role == Role::TakesTurns {
        format!("It takes turns with {name}, with {weights}.{by_user}")
    } else {
        format!("It runs side by side with {name}, and the hardware divides the time.")
    }
}

fn to_get_more(case: &Case, own: &Observed, rival: &Row) -> String {
    let (handle, higher) = (&case.handle, own.priority.max(rival.unit.priority) + 1);
    let has_kin = |row: &Row| row.unit.user == rival.unit.user && row.unit.job != rival.unit.job;
    if case.policy.ranks_by_priority() && higher <= 255 {
        case.if_allowed(priority(higher), format!("To go first: `xsched set {handle} -p {higher}`."))
    } else if goes_by_priority(case.policy) {
        let higher = higher.min(255);
        case.if_allowed(priority(higher), format!("For a larger part: `xsched set {handle} -p {higher}`."))
    } else if own.share < 100 {
        let request = Request { share: Some(100), ..Request::default() };
        case.if_allowed(request, format!("For a larger part: `xsched set {handle} --share 100`."))
    } else if own.user != rival.unit.user {
        let whose = if case.policy.divides_by_user() && case.others.iter().any(has_kin) {
            "all their jobs"
        } else {
            "that job"
        };
        format!("For a larger part, {} or root would have to lower the share of {whose}.", rival.user)
    } else {
        format!(
            "For a larger part, the other's share must fall: `xsched set {} --share {}`.",
            rival.job.id,
            rival.unit.share / 2
        )
    }
}

fn priority(priority: i32) -> Request {
    Request { priority: Some(priority), ..Request::default() }
}

/// A lower rival's kernel cannot be stopped below level 3. What counts is that rival's level.
pub fn low_level(case: &Case) -> Option<String> {
    let is_in_the_way = |it: &&Rival| {
        it.row.unit.level < 3 && !matches!(place(case, &it.member.row.unit, &it.row.unit), Place::Above(..))
    };
    let rivals = rivals(case);
    let Rival { row, .. } = rivals.iter().find(is_in_the_way)?;
    Some(format!(
        "The job {} is at level {}, where a kernel that has started runs to its end, so any step may wait for one. \
         `xsched doctor` says whether the device can do better.",
        row.job.name, row.unit.level
    ))
}

pub fn outside(case: &Case) -> Option<String> {
    let devices: HashSet<_> =
        case.members.iter().map(|it| it.row.unit).filter(|it| !it.is_dormant).map(|it| it.device).collect();
    let there: Vec<_> = case.outsiders.iter().filter(|it| devices.contains(&it.device)).cloned().collect();
    let name = |it: &Outsider| {
        let command = it.command.as_ref().map(|command| command_line::fit(command, COMMAND));
        let facts: Vec<_> = [it.user.clone(), command].into_iter().flatten().collect();
        let facts = if facts.is_empty() { String::new() } else { format!(" ({})", facts.join(", ")) };
        Some(format!("process {}{facts}", it.found.pid?))
    };
    let names = list(there.iter().filter_map(name).chain(outsiders::unnamed(&there)));
    let names = if names.is_empty() { names } else { format!(": {names}") };
    let verdict = match case.members.iter().map(|it| it.row.unit.outsiders).max()? {
        Outsiders::Heavy => "take much of its device's time",
        Outsiders::Light => "take a little of its device's time",
        Outsiders::Unseen if there.is_empty() => return None,
        Outsiders::Unseen => "are on its device, and may take its time",
    };
    let advice = if !there.is_empty() && there.iter().all(|it| it.is_preloaded == Some(true)) {
        "They have xsched, so they are in another domain or have it turned off. Give all the same XSCHED_DOMAIN."
    } else {
        "Start them with `xsched run`, in this domain, unless they only draw."
    };
    Some(format!("Programs outside the domain {verdict}{names}. No priority holds those. {advice}"))
}
