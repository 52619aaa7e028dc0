//! Why a job's memory is on the host, what it waits for, and what keeps it from moving.

use std::cmp::{Ordering, Reverse};

use sched_core::model::duration::Shown;
use sched_core::model::{Bytes, Delay, Hindrance, LONG_IDLE, Occupant, Phase, SILENCE};
use sched_core::plan;

use super::case::{Case, Member, list, who_holds};
use crate::stats::{Row, Value, swap};

/// Whether its calls wait for memory, or would if it made any.
pub fn holds(Member { row, .. }: &Member) -> bool {
    row.unit.swap.phase != Phase::In || row.delay().is_some()
}

/// What stops it.
pub fn reasons(case: &Case) -> Vec<String> {
    [sent_out, out, draining, moving, waiting].iter().filter_map(|reason| reason(case)).collect()
}

fn sum(case: &Case, counts: impl Fn(&Member) -> bool, part: fn(&Row) -> u64) -> Bytes {
    Bytes(case.members.iter().filter(|it| counts(it)).map(|it| part(&it.row)).fold(0, u64::saturating_add))
}

fn away(row: &Row) -> u64 {
    row.unit.swap.stock.away
}

fn is_sent_out(Member { row, .. }: &Member) -> bool {
    row.unit.swap.terms.is_sent_out && row.unit.grace == 0 && row.unit.swap.phase != Phase::In
}

fn sent_out(case: &Case) -> Option<String> {
    let (member, who) = case.find(is_sent_out)?;
    Some(format!(
        "{who} has been sent out by `xsched swap`: {} of its memory is on the host, and its calls wait. {}",
        sum(case, is_sent_out, away),
        case.command("resume", "", member.fixed.swapped == Some(true))
    ))
}

fn out(case: &Case) -> Option<String> {
    let is_out = |it: &Member| it.row.unit.swap.phase == Phase::Out && !is_sent_out(it);
    let (_, who) = case.find(is_out)?;
    let rows = case.members.iter().filter(|it| is_out(it)).map(|it| &it.row);
    let row = rows.max_by_key(|row| (row.unit.swap.wish.is_some(), away(row)))?;
    let mut holders: Vec<_> = beside(case, row).filter(|it| it.unit.memory.held > 0).collect();
    holders.sort_by_key(|it| Reverse(it.unit.memory.held));
    let holder = |it: &&Row| {
        format!("{} ({}, at priority {})", name(it, row), Bytes(it.unit.memory.held), it.unit.priority)
    };
    let room = match &holders[..] {
        [] => "No other member holds memory of the device.".into(),
        _ => format!("The room is held by {}.", list(holders.iter().map(holder))),
    };
    let outlook = match row.unit.swap.live_wish(row.read_at) {
        Some(wish) if wish.delay.is_some() => "",
        Some(_) => " It wants back, and room is being made.",
        None if row.unit.swap.terms.is_paused && row.unit.grace == 0 => " It stays out until it may run.",
        None => " It has no work now, and comes back when it has, or when all of its memory fits.",
    };
    let bytes = sum(case, is_out, away);
    Some(format!("{who} is swapped out: {bytes} of its memory is on the host. {room}{outlook}"))
}

/// As ", for ann's job serve.py".
fn for_whom(case: &Case, row: &Row) -> String {
    let asker = beside(case, row).find(|it| it.unit.demands_of(&row.unit, it.read_at));
    asker.map(|it| format!(", to make room for {}", name(it, row))).unwrap_or_default()
}

fn draining(case: &Case) -> Option<String> {
    let (Member { row, .. }, who) = case.find(|it| it.row.unit.swap.phase == Phase::Draining)?;
    Some(format!(
        "{who} is about to be swapped out{}. Its new calls wait, and its memory moves once its work has ended.",
        for_whom(case, row)
    ))
}

fn moving(case: &Case) -> Option<String> {
    let (Member { row, .. }, who) = case.find(|it| it.row.unit.swap.present_move().is_some())?;
    let it = row.unit.swap.present_move()?;
    let whither = if it.is_out { format!("out{}", for_whom(case, row)) } else { "back in".into() };
    Some(format!(
        "{who} is being swapped {whither}: {} of {} has moved in {:#}.",
        Value::Ratio(swap::progress(&it)),
        Bytes(it.goal),
        Shown(row.read_at.saturating_sub(it.began))
    ))
}

fn waiting(case: &Case) -> Option<String> {
    let (Member { row, .. }, who) = case.find(|it| it.row.delay().is_some())?;
    let (wish, now) = (row.unit.swap.wish?, row.read_at);
    let rank = row.unit.swap.terms.rank(!wish.is_movable, now);
    let givers = |order: Ordering| {
        let others = beside(case, row).filter(|it| it.unit.swap.can_give(it.read_at) > 0);
        let ranked = move |it: &Row| (it.unit.swap.terms, it.unit.swap.terms.rank(false, now));
        others.filter(move |it| plan::swap::compare(ranked(it), (row.unit.swap.terms, rank)) == order)
    };
    let cause = match wish.delay? {
        Delay::Queue => {
            let is_served = |it: &&Row| it.unit.swap.live_wish(now).is_some_and(|it| it.delay.is_none());
            let first = beside(case, row).find(is_served).map_or("another".into(), |it| name(it, row));
            format!("Room is being made for {first} first.")
        }
        Delay::Turn => {
            let in_turn = givers(Ordering::Equal).filter(|it| it.unit.swap.turn_until > now);
            in_turn.min_by_key(|it| it.unit.swap.turn_until).map_or(
                "A busy equal has its turn.".into(),
                |it| {
                    let left = Shown(it.unit.swap.turn_until - now);
                    let kin = if it.unit.grace + row.unit.grace > 0 {
                        "Its equal during a grace"
                    } else {
                        "Its equal"
                    };
                    format!(
                        "{kin}, {}, has its turn, which ends in {left:#} or when it is idle.",
                        name(it, row)
                    )
                },
            )
        }
        Delay::Higher => match givers(Ordering::Greater).max_by_key(|it| it.unit.swap.active_at) {
            Some(it) => format!(
                "It may take it from {}, with priority {} against {}, only once that has been idle for {:#}: in {:#} \
                 at the earliest.",
                name(it, row),
                it.unit.priority,
                row.unit.priority,
                Shown(LONG_IDLE),
                Shown((it.unit.swap.active_at + LONG_IDLE).saturating_sub(now))
            ),
            None => format!("A process of higher priority must first be idle for {:#}.", Shown(LONG_IDLE)),
        },
        Delay::Room => no_room(case, row),
    };
    let purpose = if away(row) > 0 { "to come back" } else { "for an allocation" };
    let (waited, lack) = (Shown(now.saturating_sub(wish.since)), Bytes(wish.lack));
    let lack = if lack.0 == 0 { String::new() } else { format!(", and lacks {lack}") };
    Some(format!("{who} has been waiting for {waited:#} for room {purpose}{lack}. {cause}"))
}

fn no_room(case: &Case, row: &Row) -> String {
    let mut text = String::from("Too little of the rest can move, so a holder must free some, or end.");
    if let Some(room) = case.rooms.iter().find(|room| room.id == row.unit.device) {
        text += &format!(" {}", who_holds(room));
    }
    let pids = case.outsiders.iter().filter(|it| it.device == row.unit.device).filter_map(|it| it.found.pid);
    let pids: Vec<_> = pids.map(|pid| format!("process {pid}")).collect();
    if !pids.is_empty() {
        text += &format!(" Outside the domain: {}; see `xsched ps --outsiders`.", list(pids));
    }
    let is_stopped =
        |it: &&Row| it.unit.swap.stock.movable > 0 && it.read_at > it.unit.swap.answered_at + SILENCE;
    if let Some(it) = beside(case, row).find(is_stopped) {
        text +=
            &format!(" {} is stopped, and gives nothing until `kill -CONT {}`.", name(it, row), it.unit.pid);
    }
    let stuck = beside(case, row).find_map(|it| Some((it, present_hindrance(it)?)));
    if let Some((it, hindrance)) = stuck {
        text += &format!(" The memory of {} cannot move, as {}.", name(it, row), hindrance.reason());
    }
    text
}

/// Nobody asks a process for more than the host can take, so that need not have failed a move.
fn present_hindrance(Row { unit, read_at, .. }: &Row) -> Option<Hindrance> {
    let (stock, failed) = (unit.swap.stock, unit.swap.hindrance.filter(|(_, until)| read_at < until));
    let lacks_host = stock.movable > stock.spare + unit.swap.host_room;
    failed.map(|(hindrance, _)| hindrance).or(lacks_host.then_some(Hindrance::Host))
}

pub fn hindered(case: &Case) -> Option<String> {
    if let Some((member, who)) = case.find(|it| present_hindrance(&it.row).is_some()) {
        return Some(format!(
            "{who} cannot be swapped out now, as {}.",
            present_hindrance(&member.row)?.reason()
        ));
    }
    let (member, who) = case.find(|it| it.row.hindrance().is_some())?;
    Some(format!("{who} could not be swapped out the last time: {}.", member.row.hindrance()?.reason()))
}

/// What can move, and what that has cost.
pub fn stock(case: &Case) -> Option<String> {
    let (_, who) = case.find(|it| it.row.unit.swap.terms.is_on)?;
    let total = |part| sum(case, |it| it.row.unit.swap.terms.is_on, part);
    let (movable, stays) =
        (total(|it| it.unit.swap.stock.movable + away(it)), total(|it| it.unit.unmovable()));
    let waited = match case.members.iter().map(|it| it.row.unit.swap.waited).max() {
        Some(waited @ 1..) => format!(" Its calls have waited for room for {:#} in all.", Shown(waited)),
        _ => String::new(),
    };
    Some(format!(
        "{who} may be swapped: {movable} of its memory can move. {stays} stays on the device, such as its context, \
         small allocations and what it shares.{waited}"
    ))
}

/// The most that other jobs would swap out of the `device` for one of its processes.
pub fn obtainable(case: &Case, device: u64) -> u64 {
    let occupant = |Row { unit, job_memory, .. }: &Row| {
        let reserve = job_memory.total.map_or(0, |total| job_memory.allowance.reserve(total));
        let unreserved = (reserve > 0).then(|| job_memory.held.saturating_sub(reserve));
        Occupant { job: unit.job, unreserved, swap: unit.swap, ..Occupant::default() }
    };
    let of_row = |row: &Row| {
        let others: Vec<_> =
            beside(case, row).filter(|it| it.unit.job != row.unit.job).map(occupant).collect();
        plan::swap::obtainable(&occupant(row), row.unit.swap.terms.is_on, &others, row.read_at)
    };
    let rows = case.members.iter().map(|it| &it.row);
    rows.filter(|row| row.unit.device == device && row.unit.group == 0).map(of_row).max().unwrap_or(0)
}

/// The other processes on the device of `row`, its job's own among them.
fn beside<'a>(case: &'a Case, row: &'a Row) -> impl Iterator<Item = &'a Row> {
    let all = case.others.iter().chain(&case.dormant).chain(case.members.iter().map(|it| &it.row));
    all.filter(|it| it.unit.device == row.unit.device && it.unit.id != row.unit.id && it.unit.group == 0)
}

/// What to call `other` in a sentence about `own`.
fn name(other: &Row, own: &Row) -> String {
    if other.job.id == own.job.id {
        format!("process {} of its own job", other.unit.pid)
    } else {
        format!("{}'s job {}", other.user, other.job.name)
    }
}
