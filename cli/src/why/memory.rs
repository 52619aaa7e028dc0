//! What keeps a job from more memory: its limit, others' reserves, or a full device.

use sched_core::model::{Allowance, Bytes, Holder};

use super::case::{Case, Room, who_holds};
use super::swap;

/// A job is near its limit with less than this part of it left, and a device is full with less than that part.
const NEAR: u64 = 10;
const FULL: u64 = 50;

pub fn reasons(case: &Case) -> Vec<String> {
    let of_room =
        |room| [near_limit(case, room), unmet_reserve(case, room).or_else(|| crowded_out(case, room))];
    case.rooms.iter().flat_map(of_room).flatten().collect()
}

/// For a job with no process on a device, whose reserve is met.
pub fn kept(case: &Case, Room { job, device, census, .. }: &Room) -> Option<String> {
    let own =
        census.holders.iter().find(|it| it.job.id == *job && it.reserve > 0 && census.missing(*job) == 0)?;
    Some(format!(
        "It keeps a reserve of {} on {device}, until every program that it has started has ended, or until `xsched set {} --reserve none`.",
        Bytes(own.reserve),
        case.handle
    ))
}

fn near_limit(case: &Case, room @ Room { device, memory, census, .. }: &Room) -> Option<String> {
    let limit = memory.allowance.limit(census.total)?;
    let is_near = |bytes| bytes >= limit - limit / NEAR;
    let counted = memory.held.saturating_add(memory.away);
    let holds = match (Bytes(memory.held), Bytes(memory.peak)) {
        (held, _) if memory.away > 0 && is_near(counted) => {
            format!("holds {held} and has {} swapped out, which both count", Bytes(memory.away))
        }
        (held, _) if is_near(held.0) => format!("holds {held}"),
        (held, peak) if is_near(peak.0) => format!("holds {held}, and has held {peak},"),
        _ => return None,
    };
    let ceiling = Allowance { memory: None, ..memory.allowance }.limit(census.total);
    let option = |most: Option<u64>| match limit.max(counted).saturating_mul(2).min(most.unwrap_or(u64::MAX))
    {
        more if more >= census.total => "--memory none".into(),
        more => format!("--memory {}", typed(more)),
    };
    let advice = if case.members.iter().any(|it| it.fixed.memory.is_some()) {
        format!(
            "Root has set that, so only root can raise it: `sudo xsched set {} {}`.",
            case.handle,
            option(None)
        )
    } else if ceiling == Some(limit) {
        format!(
            "That is the max_memory of the machine's rules, so only root can raise it: `sudo xsched set {} {}`.",
            case.handle,
            option(None)
        )
    } else {
        format!("To raise it: `xsched set {} {}`.", case.handle, option(ceiling))
    };
    Some(format!(
        "The job {holds} against a memory limit of {} on {device}, past which its allocations fail. {advice} {}",
        Bytes(limit),
        who_holds(room)
    ))
}

fn unmet_reserve(case: &Case, room @ Room { job, device, census, .. }: &Room) -> Option<String> {
    let sentence = census.unmet_reserve(*job, device)?;
    let own = census.holders.iter().find(|it| it.job.id == *job)?;
    let advice = keeper(room, |other| other.is_older_than(own)).unwrap_or_else(|| {
        let met = own.reserve - census.missing(*job);
        let sudo = if case.members.iter().any(|it| it.fixed.reserve.is_some()) { "sudo " } else { "" };
        format!(
            "No command takes memory away: a holder must free some, or end. To reserve only what can be had: \
             `{sudo}xsched set {} --reserve {}`.",
            case.handle,
            typed(met)
        )
    });
    Some(format!("For this job, {sentence} {advice}"))
}

/// For a job with nothing left of a reserve of its own.
fn crowded_out(case: &Case, room @ Room { id, job, device, census, .. }: &Room) -> Option<String> {
    // The sentences on swap say who has the room.
    if case.members.iter().any(|it| it.row.unit.device == *id && swap::holds(it)) {
        return None;
    }
    let (own, others): (Vec<&Holder>, _) = census.holders.iter().partition(|it| it.job.id == *job);
    let left = census.unused().saturating_sub(others.iter().map(|it| it.unfilled()).sum());
    let left = left.saturating_add(swap::obtainable(case, *id));
    if left >= census.total / FULL || own.iter().any(|it| it.unfilled() > 0) {
        return None;
    }
    let left = if left == 0 { "no more".into() } else { format!("only {} more", Bytes(left)) };
    Some(match keeper(room, |_| true) {
        Some(advice) => {
            format!(
                "Other jobs' reserves leave the job {left} memory on {device}. {} {advice}",
                who_holds(room)
            )
        }
        None => format!(
            "The job can get {left} memory on {device}, which is full, until a holder frees some or ends. {}",
            who_holds(room)
        ),
    })
}

/// The advice to lower the reserve that keeps most, among those of other jobs that `counts` accepts.
fn keeper(Room { job, census, .. }: &Room, counts: impl Fn(&Holder) -> bool) -> Option<String> {
    let keeps = |it: &&Holder| it.job.id != *job && it.unfilled() > 0 && counts(it);
    let Holder { job: other, held, .. } =
        census.holders.iter().filter(keeps).max_by_key(|it| it.unfilled()).filter(|_| census.unused() > 0)?;
    Some(format!(
        "To release what {} keeps unused, its user or root can run `xsched set {} --reserve {}`.",
        other.name,
        other.id,
        typed(*held)
    ))
}

/// As an option takes it, and never more than `bytes`.
fn typed(bytes: u64) -> String {
    if bytes < 1 << 10 { "none".into() } else { format!("{:#}", Bytes(bytes)) }
}
