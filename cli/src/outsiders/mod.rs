//! Who else is on NVIDIA's GPUs: the processes that NVML lists, less the domain's members.

mod listing;
mod naming;
pub mod nvml;
mod probe;
mod process;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

pub use self::listing::{ALL, Outsider, table, unnamed};
#[cfg(test)]
pub use self::naming::Found;
use self::naming::Members;
use self::nvml::{Capacity, Gpu};
use self::probe::{Heard, Probe};
use crate::stats::Row;

/// After so long a silence, NVML is taken to hang. It needs most of a second to wake a GPU that nobody uses.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// What is known of the outsiders.
#[derive(Debug, Default)]
pub enum Survey {
    /// There is no NVML, or it has not answered yet.
    #[default]
    Unknown,
    /// NVML has said why it cannot tell, as it does where no driver is loaded.
    Refused(String),
    /// NVML hangs, or has crashed. That is worth a word.
    Failed(String),
    /// The devices that NVML knows, and the outsiders, device by device.
    Known(Vec<Gpu>, Vec<Outsider>),
}

impl Survey {
    pub fn outsiders(&self) -> &[Outsider] {
        if let Self::Known(_, outsiders) = self { outsiders } else { &[] }
    }

    /// Each device whose memory NVML has told.
    pub fn capacities(&self) -> HashMap<u64, Capacity> {
        let Self::Known(gpus, _) = self else { return HashMap::new() };
        gpus.iter().filter_map(|gpu| Some((gpu.id, gpu.memory?))).collect()
    }

    /// What a view must say, so that nobody takes an empty list for an answer.
    pub fn warning(&self) -> Option<String> {
        let Self::Failed(why) = self else { return None };
        Some(format!("programs outside the domain are not shown: {why}"))
    }

    /// Gives each row its device's outsiders.
    pub fn annotate(&self, rows: &mut [Row]) {
        let Self::Known(devices, outsiders) = self else { return };
        let of_device = |&Gpu { id: device, .. }: &Gpu| {
            let there = outsiders.iter().filter(|it| it.device == device);
            (device, there.filter_map(|it| serde_json::to_value(it).ok()).collect())
        };
        let lists: HashMap<_, Rc<[_]>> = devices.iter().map(of_device).collect();
        rows.iter_mut().for_each(|row| row.outsiders = lists.get(&row.unit.device).cloned());
    }
}

/// Follows NVML's lists. Without NVML it does nothing.
#[derive(Default)]
pub struct Lookout {
    probe: Option<Probe>,
    pub survey: Survey,
    /// The members since the last answer, as device and unit, and their pids. An answer is a little old when it is
    /// read, and may list one that has left.
    members: HashMap<(u64, u64), u32>,
}

impl Lookout {
    /// Returns at once; NVML is asked meanwhile.
    pub fn start() -> Self {
        match Probe::start().transpose() {
            Ok(probe) => Self { probe, ..Self::default() },
            Err(error) => {
                Self { survey: Survey::Failed(format!("cannot start a probe: {error}")), ..Self::default() }
            }
        }
    }

    /// Waits for an answer until NVML has been silent for `patience`, and brings the survey up to date. `rows` reads
    /// the domain's rows, which are returned with their outsiders.
    pub fn look(&mut self, patience: Duration, rows: impl FnOnce() -> Vec<Row>) -> Vec<Row> {
        let heard = self.probe.as_mut().map(|probe| probe.listen(patience));
        // Only now, so that a process that has just joined is among them.
        let mut rows = rows();
        let Some(heard) = heard else { return rows };
        self.members.extend(members(&rows));
        match heard {
            Heard::Answer(answer) => {
                self.survey = answer.map_or_else(Survey::Refused, |gpus| self.survey_of(&gpus));
                self.members = members(&rows).collect();
            }
            Heard::Nothing(silence) if silence < PATIENCE => {}
            Heard::Nothing(_) => {
                self.survey = Survey::Failed("NVIDIA's NVML does not answer".into());
                self.members = members(&rows).collect();
            }
            Heard::Ended => {
                self.probe = None;
                if !matches!(self.survey, Survey::Refused(_)) {
                    self.survey = Survey::Failed("NVIDIA's NVML has crashed".into());
                }
            }
        }
        self.survey.annotate(&mut rows);
        rows
    }

    fn survey_of(&self, gpus: &[Gpu]) -> Survey {
        let (all, is_host): (HashSet<_>, _) = (self.members.values().copied().collect(), process::is_host());
        let on = |gpu: &Gpu| {
            let on_gpu =
                self.members.iter().filter(|((device, _), _)| *device == gpu.id).map(|(_, pid)| *pid);
            let members = Members { on_gpu: &on_gpu.collect::<Vec<_>>(), all: &all };
            let mut found = naming::outsiders(gpu, &members, is_host, process::uses_driver);
            found.retain(|it| !it.pid.is_some_and(process::has_ended));
            found.into_iter().map(|found| Outsider::of(gpu.id, found)).collect::<Vec<_>>()
        };
        Survey::Known(gpus.to_vec(), gpus.iter().flat_map(on).collect())
    }
}

/// Each process has one main unit on each of its devices.
fn members(rows: &[Row]) -> impl Iterator<Item = ((u64, u64), u32)> {
    rows.iter()
        .map(|row| row.unit)
        .filter(|unit| unit.group == 0)
        .map(|unit| ((unit.device, unit.id), unit.pid))
}
