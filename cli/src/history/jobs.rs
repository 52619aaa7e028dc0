//! Adds the records of units up to ended jobs, and those up to users.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use sched_core::history::CHECKPOINT_PERIOD;
use sched_core::model::JobId;

use super::line::End;
use super::read::{Job, Unit, Wait};

/// A process whose last checkpoint is older than this has missed two. Until then it may live where we cannot see it.
const SILENCE: Duration = Duration::from_nanos(CHECKPOINT_PERIOD * 5 / 2);

/// Jobs by their id and when they began.
pub type Live = HashSet<(JobId, Timestamp)>;

pub struct Ended {
    /// The name and the outcome are those of the process that ended last.
    pub job: Job,
    pub outcome: &'static str,
    pub start: Timestamp,
    pub end: Timestamp,
    pub devices: usize,
    pub device_micros: u64,
    pub held_micros: u64,
    /// Each device on which it has held memory, with the most that it held there at once.
    pub peaks: Box<[(u64, u64)]>,
    /// The longest first.
    pub waits: Vec<Wait>,
}

pub struct Total {
    pub uid: u32,
    pub jobs: u64,
    pub device_micros: u64,
    pub held_micros: u64,
}

/// In the order in which they ended.
pub fn ended(mut units: Vec<Unit>, live: &Live, now: Timestamp) -> Vec<Ended> {
    let job_of = |unit: &Unit| (unit.job.id, unit.job_began);
    let may_live = |unit: &Unit| unit.end == End::NotYet && unit.seen > now - SILENCE;
    units.sort_unstable_by_key(|unit| (unit.job_began, unit.job.id, unit.device));
    let jobs = units.chunk_by_mut(|a, b| job_of(a) == job_of(b));
    let jobs = jobs.filter(|units| !live.contains(&job_of(&units[0])) && !units.iter().any(may_live));
    let mut jobs: Vec<_> = jobs.filter_map(add_up).collect();
    jobs.sort_by_key(|job| job.end);
    jobs
}

/// For the units of one job, sorted by device.
fn add_up(units: &mut [Unit]) -> Option<Ended> {
    let mut waits: Vec<_> = units.iter_mut().flat_map(|unit| std::mem::take(&mut unit.waits)).collect();
    let obstacle = |wait: &Wait| (wait.reason.clone(), wait.job.as_ref().map(|job| job.id));
    waits.sort_by_key(obstacle);
    waits.dedup_by(|wait, kept| {
        let is_same = obstacle(wait) == obstacle(kept);
        kept.micros = kept.micros.saturating_add(if is_same { wait.micros } else { 0 });
        is_same
    });
    waits.sort_by_key(|wait| Reverse(wait.micros));
    waits.shrink_to_fit();
    let last = units.iter().max_by_key(|unit| (unit.seen, unit.end))?;
    let sum = |micros: fn(&Unit) -> u64| units.iter().map(micros).fold(0, u64::saturating_add);
    let devices = units.chunk_by(|a, b| a.device == b.device);
    let peak = |units: &[Unit]| Some((units[0].device, units.iter().map(|unit| unit.memory_peak).max()?));
    Some(Ended {
        job: last.job.clone(),
        outcome: match last.end {
            End::Exited => "exited",
            End::Killed => "killed",
            End::NotYet | End::Unknown => "unknown",
        },
        start: last.job_began,
        end: last.seen,
        devices: devices.clone().count(),
        peaks: devices.filter_map(peak).filter(|(_, bytes)| *bytes > 0).collect(),
        device_micros: sum(|unit| unit.device_micros),
        held_micros: sum(|unit| unit.held_micros),
        waits,
    })
}

/// Whoever has had the most device time comes first.
pub fn by_user(jobs: &[Ended]) -> Vec<Total> {
    let mut totals = BTreeMap::new();
    for Ended { job: Job { uid, .. }, device_micros, held_micros, .. } in jobs {
        let total =
            totals.entry(uid).or_insert(Total { uid: *uid, jobs: 0, device_micros: 0, held_micros: 0 });
        total.jobs += 1;
        total.device_micros = total.device_micros.saturating_add(*device_micros);
        total.held_micros = total.held_micros.saturating_add(*held_micros);
    }
    let mut totals: Vec<_> = totals.into_values().collect();
    totals.sort_by_key(|total| Reverse(total.device_micros));
    totals
}
