//! What `run` and `set` tell of a job's limit and reserve, where only a device's figures show it.

use std::collections::BTreeMap;

use sched_core::model::{Allowance, Bytes, DeviceId, JobId, Size};
use sched_core::table::Admin;

use crate::doctor::visible::Seen;
use crate::output;

/// A device whose size is known.
pub struct Card {
    id: DeviceId,
    name: String,
    pub total: u64,
    free: Option<u64>,
}

/// Those that members use or the drivers have `seen`, of the `wanted` ones; `None` is all.
pub fn cards(admin: &Admin, seen: &[Seen], wanted: Option<&[DeviceId]>) -> Vec<Card> {
    let mut known = BTreeMap::new();
    for unit in admin.units().iter().filter(|unit| unit.memory.total > 0) {
        known.entry(unit.device).or_insert_with(|| (admin.device_name(unit), unit.memory.total));
    }
    for (device, total) in seen.iter().filter_map(|device| Some((device, device.total?))) {
        known.entry(device.id).or_insert_with(|| (device.name.clone(), total));
    }
    let card = |(id, (name, total))| {
        let free = seen.iter().find(|device| device.id == id).and_then(|device| device.free);
        Card { id: DeviceId(id), name, total, free }
    };
    known.into_iter().map(card).filter(|card| wanted.is_none_or(|wanted| wanted.contains(&card.id))).collect()
}

impl Card {
    pub fn unmet_reserve(&self, admin: &Admin, job: JobId) -> Option<String> {
        admin.census(self.id, self.total, self.free).unmet_reserve(job, &self.name)
    }

    pub fn passed_limit(&self, admin: &Admin, job: JobId, allowance: Allowance) -> Option<String> {
        let holders = admin.census(self.id, self.total, None).holders;
        let held = holders.iter().find(|holder| holder.job.id == job)?.held;
        let units = admin.units().into_iter().filter(|unit| (unit.job, unit.device) == (job, self.id.0));
        let away = units.map(|unit| unit.swap.stock.away).fold(0, u64::saturating_add);
        let limit = allowance.limit(self.total).filter(|limit| *limit < held.saturating_add(away))?;
        let away = if away == 0 { String::new() } else { format!(" and has {} swapped out", Bytes(away)) };
        let (held, limit, name) = (Bytes(held), Bytes(limit), &self.name);
        Some(format!(
            "the job holds {held} of {name}{away}, which is over its limit of {limit}. Nothing is taken away, and it gets no \
             more until it is under that."
        ))
    }
}

/// For a reserve that is over the limit. Without a device's `total`, bytes and a percentage cannot be compared.
pub fn cut_reserve(allowance: Allowance, total: Option<u64>) -> Option<String> {
    let reserve = allowance.reserve?;
    let (limit, is_cut) = match total {
        Some(total) => {
            let limit = allowance.limit(total)?;
            let uncut = Allowance { memory: None, max_memory: None, ..allowance }.reserve(total);
            (Size::Bytes(limit), uncut > limit)
        }
        None => {
            let limit = allowance.memory.or(allowance.max_memory)?;
            (limit, reserve.exceeds(limit) == Some(true))
        }
    };
    is_cut
        .then(|| format!("the reserve of {reserve} has no effect beyond the job's memory limit of {limit}."))
}

/// Says each of `remarks` once, though several devices may give the same.
pub fn say(remarks: impl IntoIterator<Item = String>) {
    let mut said = Vec::new();
    for remark in remarks {
        if !said.contains(&remark) {
            output::say(&remark);
            said.push(remark);
        }
    }
}
