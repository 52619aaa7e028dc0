//! Sending a request to a job or a process, as far as the user may.

use anyhow::ensure;
use sched_core::model::{Excess, Request};
use sched_core::table::Admin;

use crate::target::Target;
use crate::{owner, rules, users};

/// Returns once the change is in force. Values over their ceilings are lowered, and returned. Root has none.
pub fn apply(admin: &Admin, target: &Target, request: &Request) -> anyhow::Result<Vec<Excess>> {
    guard(admin, target)?;
    let user = sched_core::os::user();
    let terms = if user == 0 { Default::default() } else { rules::terms_for(user)? };
    let (lowered, excesses) = terms.lower(*request);
    match target {
        Target::Process(pid) => admin.steer(*pid, &lowered)?,
        Target::Job(job) => {
            let steered = admin.steer_job(job.id, &lowered);
            // Also if a process has not answered: the reserve is made by then.
            if request.reserve.is_some() {
                admin.bound_reserve(job.id, &rules::terms_for(job.user)?);
            }
            steered?
        }
    }
    Ok(excesses)
}

/// Refuses what is another user's. A request that would fail anyway passes, so that it gets its own error.
pub fn guard(admin: &Admin, target: &Target) -> anyhow::Result<()> {
    if !admin.is_writable() {
        return Ok(());
    }
    let units: Vec<_> = admin.units().into_iter().filter(|unit| target.has(unit) && unit.pid != 0).collect();
    if let Target::Job(job) = target {
        let may = [0, job.user].contains(&sched_core::os::user())
            || (!units.is_empty()
                && units.iter().all(|unit| owner::may_steer(owner::user(), unit.pid).is_ok()));
        ensure!(
            may,
            "{target} belongs to another user ({}); only that user or root may steer it",
            users::name(job.user)
        );
        return Ok(());
    }
    Ok(units.first().map_or(Ok(()), |unit| owner::may_steer(owner::user(), unit.pid))?)
}
