//! Making the reserve of a job that is about to start, on the devices that it will see.

use sched_core::model::{Allowance, DeviceId, JobId};
use sched_core::table::Admin;

use crate::doctor::visible::{self, Question, Seen};
use crate::{allowance, output};

/// Says what falls short, which keeps no job from starting.
pub fn make(admin: &Admin, job: JobId, allowance: Allowance) -> anyhow::Result<()> {
    // The probes start first, so that one that is stuck has no descriptor that keeps the reserve.
    let question = Question::for_own();
    // Other launchers of a Slurm job or a pod may see other devices.
    let of_others = || {
        let known = admin.reserves().into_iter().find(|reserved| reserved.job.id == job);
        known.map_or(Some(Vec::new()), |reserved| reserved.devices)
    };
    let before = (!visible::are_chosen()).then(of_others);
    if before.is_some() {
        admin.reserve(job, allowance, &[])?;
    }
    let seen = question.answer().unwrap_or_else(|why| {
        output::say(format_args!(
            "warning: {why:#}. The reserve holds on all devices until the job uses one."
        ));
        None
    });
    let own: Option<Vec<_>> = seen.as_ref().map(|seen| seen.iter().map(|it| DeviceId(it.id)).collect());
    if own.as_ref().is_some_and(Vec::is_empty) {
        output::say("warning: the program can see no device, so nothing is reserved.");
        before.inspect(|before| admin.set_visible(job, before.as_deref()));
        return Ok(());
    }
    let others = match before {
        Some(before) => before,
        None => admin.reserve(job, allowance, own.as_deref().unwrap_or_default()).map(|()| of_others())?,
    };
    let both = others.zip(own.as_ref()).map(|(mut both, own)| {
        both.retain(|device| !own.contains(device));
        [&both[..], own].concat()
    });
    admin.set_visible(job, both.as_deref());
    tell(admin, job, allowance, &seen.unwrap_or_default(), own.as_deref());
    Ok(())
}

fn tell(admin: &Admin, job: JobId, allowance: Allowance, seen: &[Seen], visible: Option<&[DeviceId]>) {
    let cards = allowance::cards(admin, seen, visible);
    let unmet: Vec<_> = cards.iter().filter_map(|card| card.unmet_reserve(admin, job)).collect();
    // Without the driver's figures the job's first process may yet find that outsiders have the memory.
    let is_certain = !seen.is_empty() && seen.iter().all(|device| device.total.and(device.free).is_some());
    if is_certain || !unmet.is_empty() {
        admin.note_told(job);
    }
    let totals = cards.iter().map(|card| Some(card.total)).chain(cards.is_empty().then_some(None));
    let cut = totals.filter_map(|total| allowance::cut_reserve(allowance, total));
    allowance::say(cut.chain(unmet).map(|remark| format!("warning: {remark}")));
}
