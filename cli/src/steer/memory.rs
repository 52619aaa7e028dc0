//! What `set` says of a new limit or reserve.

use sched_core::model::{DeviceId, JobId, Request, Size};
use sched_core::table::Admin;

use crate::allowance;
use crate::doctor::visible::Question;

/// To be called once `request` is in force for `job`.
pub fn tell(admin: &Admin, job: JobId, request: &Request) {
    let units: Vec<_> = admin.units().into_iter().filter(|unit| unit.job == job && unit.group == 0).collect();
    let reserved = admin.reserves().into_iter().find(|reserved| reserved.job.id == job);
    let of_process = units.first().map(|unit| unit.memory.allowance);
    let Some(allowance) = of_process.or(reserved.as_ref().map(|reserved| reserved.allowance)) else { return };
    let mut devices = reserved.map_or(Some(Vec::new()), |reserved| reserved.devices);
    devices.iter_mut().for_each(|devices| devices.extend(units.iter().map(|unit| DeviceId(unit.device))));

    let has_new_reserve = request.reserve.is_some_and(|size| size != Size::NOTHING);
    // Without the drivers, the members' accounts tell most of it.
    let seen = has_new_reserve.then(|| Question::for_all().answer().ok()?).flatten().unwrap_or_default();
    let cards = allowance::cards(admin, &seen, devices.as_deref());
    let mut remarks = Vec::from_iter(allowance::cut_reserve(allowance, None).filter(|_| cards.is_empty()));
    for card in &cards {
        let excesses = allowance.excesses(card.total).filter(|excess| match excess.setting {
            "memory" => request.memory.is_some(),
            _ => has_new_reserve,
        });
        remarks.extend(excesses.map(|excess| excess.to_string()));
        remarks.extend(allowance::cut_reserve(allowance, Some(card.total)));
        remarks.extend(request.memory.and_then(|_| card.passed_limit(admin, job, allowance)));
        remarks.extend(has_new_reserve.then(|| card.unmet_reserve(admin, job)).flatten());
    }
    allowance::say(remarks);
}
