//! What the file holds: numbers, and [`Public`] text. A `String` has no place here.

use std::fmt::{self, Display, Formatter};

use sched_core::model::duration::Shown;
use serde::Serialize;

use super::finding::{Finding, Verdict};
use super::public::Public;
use super::{limit, neighbours, swap};
use crate::doctor::protocol::Api;
use crate::doctor::report::{Latencies, Latency};

pub const FORMAT: u32 = 1;
/// That of the table in docs/hardware.md.
pub const HEADER: &str = "\
| Card | API | Driver | System | Level | Urgent kernel | Swap | Memory limit | Neighbours | xsched |
| --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |
";

#[derive(Serialize)]
pub struct Sheet {
    /// [`FORMAT`]. An earlier report is known by this key.
    pub xsched_report: u32,
    pub version: &'static str,
    pub machine: Machine,
    pub drivers: Vec<Driver>,
}

#[derive(Serialize)]
pub struct Machine {
    pub kernel: Option<Public>,
    pub architecture: &'static str,
    pub sandbox: Option<&'static str>,
    pub wsl: bool,
    /// How many were seen on any GPU before the probes started.
    pub other_programs: usize,
}

#[derive(Serialize)]
pub struct Driver {
    pub api: Api,
    pub name: Public,
    pub version: Option<Public>,
    /// Why its devices could not be listed.
    pub notes: Vec<Public>,
    pub devices: Vec<Device>,
}

#[derive(Serialize)]
pub struct Device {
    pub name: Public,
    pub driver_release: Option<Public>,
    pub compute_capability: Option<(i32, i32)>,
    pub memory_bytes: Option<u64>,
    pub mps: bool,
    pub preemption: Finding<Preemption>,
    pub swap: Finding<swap::Figures>,
    pub memory_limit: Finding<limit::Figures>,
    pub neighbours: Finding<neighbours::Figures>,
    pub seconds: u64,
}

#[derive(Default, Serialize)]
pub struct Preemption {
    pub level: Option<u8>,
    pub reported_level: Option<u8>,
    pub latency: Latencies,
}

impl Sheet {
    /// One for each device on which a level was measured.
    pub fn rows(&self) -> Vec<String> {
        let devices =
            self.drivers.iter().flat_map(|driver| driver.devices.iter().map(move |it| (driver, it)));
        devices.filter_map(|(driver, device)| self.row(driver, device)).collect()
    }

    fn row(&self, driver: &Driver, device: &Device) -> Option<String> {
        let Machine { kernel, architecture, sandbox, wsl, .. } = &self.machine;
        let Preemption { level, latency, .. } = &device.preemption.figures;
        let with = |name: &dyn Display, number: &Option<Public>| match number {
            Some(number) => format!("{name} {number}"),
            None => name.to_string(),
        };
        let release = match (driver.api, &device.driver_release) {
            (Api::OpenCl | Api::LevelZero, release) => with(&driver.name, release),
            (_, release) => release.as_ref().map_or("unknown".into(), Public::to_string),
        };
        let linux = with(&"Linux", kernel);
        let system =
            [Some(&*linux), Some(*architecture), *sandbox, wsl.then_some("WSL"), device.mps.then_some("MPS")];
        let median = |latency: &Option<Latency>| {
            latency.as_ref().map_or("?".into(), |it| format!("{:.1}", Shown::seconds(it.median_seconds)))
        };
        let speeds = device.swap.figures.out_bytes_per_second.zip(device.swap.figures.in_bytes_per_second);
        let swap = match (device.swap.verdict, speeds) {
            (Verdict::Works, Some((out, back))) => format!("works, {:.1} GB/s", out.min(back) as f64 / 1e9),
            (verdict, _) => verdict.to_string(),
        };
        let cells = [
            device.name.to_string(),
            with(&driver.api.name(), &driver.version),
            release,
            system.into_iter().flatten().collect::<Vec<_>>().join(", "),
            (*level)?.to_string(),
            format!("{}; {}", median(&latency.alone), median(&latency.beside_long_kernels)),
            swap,
            device.memory_limit.verdict.to_string(),
            device.neighbours.verdict.to_string(),
            self.version.into(),
        ];
        Some(format!("| {} |\n", cells.join(" | ")))
    }
}

/// The verdicts, each with its notes.
impl Display for Sheet {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for Driver { api, notes, devices, .. } in &self.drivers {
            notes.iter().try_for_each(|note| writeln!(f, "{}: {note}", api.name()))?;
            for Device { name, preemption, swap, memory_limit, neighbours, seconds, .. } in devices {
                writeln!(f, "{name} with {}, in {seconds} s", api.name())?;
                let level =
                    preemption.figures.level.map(|level| format!(" at level {level}")).unwrap_or_default();
                for (check, verdict, detail, notes) in [
                    ("preemption", preemption.verdict, &*level, &preemption.notes),
                    ("swap", swap.verdict, "", &swap.notes),
                    ("memory limit", memory_limit.verdict, "", &memory_limit.notes),
                    ("neighbours", neighbours.verdict, "", &neighbours.notes),
                ] {
                    writeln!(f, "  {check:14}{verdict}{detail}")?;
                    notes.iter().try_for_each(|note| writeln!(f, "    {note}"))?;
                }
            }
        }
        Ok(())
    }
}
