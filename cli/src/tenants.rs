//! Memory by job and device, with the reserves of jobs that have no process there.

use std::collections::HashMap;

use anstyle::Style;
use sched_core::model::{Job, JobId};
use sched_core::table::{Admin, Reserved};
use serde::{Serialize, Serializer};
use unicode_width::UnicodeWidthStr;

use crate::grid::{GAP, Grid};
use crate::stats::Metric::{Gauge, Label, Omitted};
use crate::stats::Value::{Device, Integer, Memory, Null, NullBecause, Text, TextShownAs};
use crate::stats::{JobMemory, Row, Stat, Value, stats, swap};
use crate::{text, users};

/// A job on one device. Its texts are safe to show.
#[derive(Clone, Debug, Default)]
pub struct Tenant {
    pub job: Job,
    pub user: String,
    /// `None` for a reserve that holds on all.
    pub device: Option<u64>,
    /// `None` if no member is there.
    pub device_name: Option<String>,
    pub processes: usize,
    /// Only where it has no process.
    pub launcher: Option<u32>,
    pub memory: JobMemory,
    /// The row that says most about its swap, if any says something.
    pub swapper: Option<Row>,
}

impl Tenant {
    /// Whether it has no row, and only keeps a reserve.
    pub fn is_absent(&self) -> bool {
        self.processes == 0
    }

    fn swap_state(&self) -> Value {
        let state = self.swapper.as_ref().and_then(|row| Some((row.swap_state()?, row.swap_word())));
        state.map_or(Null, |(state, word)| TextShownAs(state, word.unwrap_or_else(|| state.into())))
    }

    /// The same reserve, on the device of `other`.
    fn beside(&self, other: &Self) -> Self {
        let (device_name, memory) =
            (other.device_name.clone(), JobMemory { total: other.memory.total, ..self.memory });
        Self { device: other.device, device_name, memory, ..self.clone() }
    }
}

/// Those of the domain's `rows` in their order, and then the absent ones.
pub fn all(admin: &Admin, rows: &[Row]) -> Vec<Tenant> {
    let (mut present, mut places) = (Vec::<Tenant>::new(), HashMap::new());
    for row in rows.iter().filter(|row| row.unit.group == 0) {
        let place = *places.entry((row.job.id, Some(row.unit.device))).or_insert_with(|| {
            present.push(Tenant {
                job: row.job.clone(),
                user: row.user.clone(),
                device: Some(row.unit.device),
                device_name: Some(row.device_name.clone()),
                memory: row.job_memory,
                ..Tenant::default()
            });
            present.len() - 1
        });
        let tenant = &mut present[place];
        tenant.processes += 1;
        tenant.swapper = swap::foremost(tenant.swapper.iter().chain([row])).cloned();
    }
    let reserves = admin.reserves();
    let jobs = if reserves.is_empty() { Vec::new() } else { admin.jobs() };
    let launcher = |job: JobId| jobs.iter().find(|live| live.job.id == job)?.launcher;
    let mut absent = Vec::new();
    for Reserved { job, allowance, devices } in reserves {
        let anywhere = Tenant {
            user: users::name(job.user),
            launcher: launcher(job.id),
            job: Job { name: text::safe(&job.name), ..job },
            memory: JobMemory { allowance, ..JobMemory::default() },
            ..Tenant::default()
        };
        let devices = devices.map_or(vec![None], |devices| devices.iter().map(|id| Some(id.0)).collect());
        for device in devices.into_iter().filter(|device| !places.contains_key(&(job.id, *device))) {
            let neighbour = present.iter().find(|it| it.device == device);
            absent.push(
                neighbour.map_or_else(|| Tenant { device, ..anywhere.clone() }, |it| anywhere.beside(it)),
            );
        }
    }
    present.extend(absent.into_iter().filter(|it| it.memory.reserve().is_some()));
    present
}

/// With each reserve that holds on all devices put on those that members use, if there are any.
pub fn spread(tenants: &[Tenant]) -> Vec<Tenant> {
    let mut used: Vec<_> = tenants.iter().filter(|it| !it.is_absent()).collect();
    used.sort_by_key(|it| it.device);
    used.dedup_by_key(|it| it.device);
    let is_there = |job, device| tenants.iter().any(|it| (it.job.id, it.device) == (job, device));
    let spread = |tenant: &Tenant| match tenant.device {
        None if !used.is_empty() => {
            used.iter().filter(|it| !is_there(tenant.job.id, it.device)).map(|it| tenant.beside(it)).collect()
        }
        _ => vec![tenant.clone()],
    };
    tenants.iter().flat_map(spread).collect()
}

stats! {
    of Tenant;
    /// Whose job it is.
    USER: "user", "USER", Label, |it| Text(it.user.clone());
    /// The job's name.
    JOB: "job", "JOB", Label, |it| Text(it.job.name.clone());
    /// The job's id.
    JOB_ID: "job_id", "JOBID", Label, |it| Text(it.job.id.to_string());
    /// The device's id. There is none for a reserve that holds on all devices.
    DEVICE: "device", "DEVICE", Label, |it| it.device.map_or(NullBecause("all"), Device);
    /// The driver's name for the device, if a member is there.
    DEVICE_NAME: "device_name", "NAME", Omitted, |it| it.device_name.clone().map_or(Null, Text);
    /// How many of the job's processes are on the device.
    PROCESSES: "processes", "PROCS", Omitted, |it| Integer(it.processes as i128);
    /// If none is, the process that `xsched run` has become, while that lives.
    LAUNCHER: "launcher_pid", "LAUNCHER", Omitted, |it| it.launcher.map_or(Null, |pid| Integer(pid.into()));
    /// What the job holds of the device's memory.
    HELD: "job_memory_bytes", "MEM", Gauge, |it| Value::memory(it.memory.held);
    /// The most that the job has held of it at once, while it has a process there.
    PEAK: "job_memory_peak_bytes", "PEAK", Gauge,
        |it| if it.is_absent() { Null } else { Value::memory(it.memory.peak) };
    /// The most that the job may hold of it, if it has a limit.
    LIMIT: "job_memory_limit_bytes", "LIMIT", Gauge, |it| it.memory.limit().map_or(Null, Memory);
    /// How much of it is kept for the job, what it holds included, if it has a reserve.
    RESERVE: "job_memory_reserve_bytes", "RESERVE", Gauge, |it| it.memory.reserve().map_or(Null, Memory);
    /// What the job has swapped out of the device. With what it holds, that counts against its limit.
    SWAPPED: "job_swapped_bytes", "OUT", Omitted, |it| Value::memory(it.memory.away);
    /// The part of what it holds that cannot be swapped.
    UNMOVABLE: "job_unmovable_bytes", "STAYS", Omitted,
        |it| Value::memory(it.memory.held.saturating_sub(it.memory.movable));
    /// The swap_state of one of its processes: one that moves, else one that waits, else one that is out.
    SWAP_STATE: "job_swap_state", "SWAP", Omitted, Tenant::swap_state;
}

/// The columns of a table of any tenants, and of one of absent ones.
const USUAL: &[Stat<Tenant>] =
    &[USER, JOB, JOB_ID, DEVICE, PROCESSES, HELD, SWAPPED, UNMOVABLE, SWAP_STATE, PEAK, LIMIT, RESERVE];
pub const OF_ABSENT: &[Stat<Tenant>] = &[USER, JOB, JOB_ID, DEVICE, RESERVE, LIMIT, LAUNCHER];

impl Serialize for Tenant {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(ALL.iter().map(|stat| (stat.key, (stat.read)(self))))
    }
}

/// Those of swap appear only if a job has the setting, and then take the place of others where the `edge` is near.
pub fn columns(tenants: &[Tenant], edge: Option<usize>) -> Vec<&'static Stat<Tenant>> {
    let mut kept: Vec<_> = USUAL.iter().collect();
    if tenants.iter().all(|it| it.swap_state() == Null) {
        kept.retain(|stat| !stat.is_among(&[SWAPPED, UNMOVABLE, SWAP_STATE]));
        return kept;
    }
    let width = |stat: &&Stat<Tenant>| {
        tenants.iter().map(|it| (stat.read)(it).to_string().width()).fold(stat.heading.len(), usize::max)
            + GAP
    };
    for dispensable in [JOB_ID, PROCESSES, PEAK, USER] {
        if edge.is_some_and(|edge| kept.iter().map(width).sum::<usize>() > edge + GAP) {
            kept.retain(|stat| stat.key != dispensable.key);
        }
    }
    kept
}

pub fn table(tenants: &[Tenant], columns: Vec<&Stat<Tenant>>) -> Grid {
    let is_numbers = |stat: &Stat<Tenant>| tenants.iter().any(|it| (stat.read)(it).is_number());
    let mut grid = Grid::new(columns.iter().map(|stat| (stat.heading, is_numbers(stat))));
    tenants.iter().for_each(|it| grid.push(Style::new(), columns.iter().map(|stat| (stat.read)(it))));
    grid
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::swap::fixture::{add_move, stock};
    use crate::timeline::fixture::{GPU, row};

    #[test]
    fn the_manual_says_what_each_statistic_means() {
        crate::stats::tests::assert_in_manual(super::ALL);
    }

    #[test]
    fn the_columns_of_swap_come_with_the_setting_and_fit_80_columns() {
        let mut row = row(1, GPU, 0, "train.py");
        let tenant = |row: &Row| Tenant {
            job: row.job.clone(),
            user: row.user.clone(),
            device: Some(GPU),
            processes: 1,
            memory: JobMemory::of_all(&[row.unit]).into_values().next().unwrap(),
            swapper: swap::foremost([row]).cloned(),
            ..Tenant::default()
        };
        let shown = |row: &Row| {
            let all = [tenant(row)];
            let text = table(&all, columns(&all, Some(80))).cut_at(Some(80)).to_string();
            anstream::adapter::strip_str(&text).to_string().split_whitespace().collect::<Vec<_>>().join(" ")
        };
        assert!(shown(&row).starts_with("USER JOB JOBID DEVICE PROCS MEM PEAK LIMIT RESERVE ann"));
        add_move(stock(&mut row, [1, 12, 0]), true, [4 << 30, 16 << 30], [1, 0]);
        assert_eq!(
            shown(&row),
            "USER JOB DEVICE PROCS MEM OUT STAYS SWAP PEAK LIMIT RESERVE ann train.py a1b2c3 1 13G 4G 1G out:25% 13G - -"
        );
    }
}
