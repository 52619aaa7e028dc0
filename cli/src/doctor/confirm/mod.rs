//! `xsched doctor --report`: confirms what works on each device, in a file that anyone can send in.

mod file;
mod finding;
mod limit;
mod neighbours;
mod public;
mod sheet;
mod stage;
mod swap;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use anyhow::Result;

use self::finding::Verdict::{Fails, Unknown};
use self::finding::{Finding, OrStop, Stop, require};
use self::public::Public;
use self::sheet::{Device, Driver, Machine, Preemption, Sheet};
use self::stage::Stage;
use super::advice::{self, Circumstances};
use super::measure::{self, Setup};
use super::protocol::{Address, Api, Capacity, DeviceInfo, DriverInfo, Request, Traits};
use super::{child, outsiders};
use crate::{output, text};

pub fn run(path: &Path, setup: Setup) -> Result<()> {
    let is_stdout = path.as_os_str() == "-";
    if !is_stdout {
        file::try_out(path)?;
    }
    let sheet = Sheet {
        xsched_report: sheet::FORMAT,
        version: env!("CARGO_PKG_VERSION"),
        machine: machine(setup),
        drivers: Api::ALL.into_iter().flat_map(|api| drivers(setup, api)).collect(),
    };
    let json = serde_json::to_string_pretty(&sheet)? + "\n";
    if is_stdout {
        return output::print(json);
    }
    // The file comes first, since a closed pipe ends the command. If it fails, the findings are still shown.
    let written = file::write(path, &json);
    output::print(&sheet)?;
    let replaced = if written? { ", in place of an earlier report" } else { "" };
    let (name, rows) = (text::safe(path.as_os_str().as_encoded_bytes()), sheet.rows().concat());
    let table = match &*rows {
        "" => "No device could be measured, so there is no row for the table. `xsched doctor` says more.\n"
            .into(),
        rows => {
            format!("For the table of confirmed hardware, in docs/hardware.md:\n\n{}{rows}", sheet::HEADER)
        }
    };
    output::print(format_args!("\nWrote {name}{replaced}. {table}"))
}

fn machine(setup: Setup) -> Machine {
    let kernel = String::from_utf8_lossy(&fs::read("/proc/version").unwrap_or_default()).into_owned();
    let container = outsiders::is_in_container().then_some("container");
    let others = outsiders::find(&BTreeSet::new(), setup.timeout);
    Machine {
        kernel: Public::release(&kernel),
        architecture: env::consts::ARCH,
        sandbox: sched_core::table::is_gvisor().then_some("gVisor").or(container),
        wsl: advice::is_wsl(),
        other_programs: others.programs.len() + others.unnamed,
    }
}

fn drivers(setup: Setup, api: Api) -> Vec<Driver> {
    let driver = |DriverInfo { name, version }, devices: Result<Vec<Device>>| {
        let error =
            devices.as_ref().err().inspect(|error| output::say(format_args!("{}: {error:#}", api.name())));
        let notes = error.map(|error| Public::of_error(error, None)).unwrap_or_default();
        let version = version.as_deref().and_then(Public::release);
        Driver { api, name: Public::model(&name), version, notes, devices: devices.unwrap_or_default() }
    };
    let devices = |driver| {
        let all: Vec<_> = child::ask_anew(setup.timeout, Request::Devices { api, driver })?;
        Ok(all
            .iter()
            .zip(0..)
            .map(|(info, device)| examine(setup, info, Address { api, driver, device }))
            .collect())
    };
    match child::ask_anew::<Vec<_>>(setup.timeout, Request::Drivers(api)) {
        Ok(all) => all.into_iter().zip(0..).map(|(info, index)| driver(info, devices(index))).collect(),
        Err(error) => vec![driver(DriverInfo { name: api.name().into(), version: None }, Err(error))],
    }
}

fn examine(setup: Setup, info: &DeviceInfo, address: Address) -> Device {
    let (began, device) = (Instant::now(), format!("{} with {}", info.name, address.api.name()));
    if io::stderr().is_terminal() {
        output::say(format_args!("measuring {device}"));
    }
    let traits = child::ask_anew(setup.timeout, Request::Describe(address));
    let Traits { release, compute_capability, memory } =
        traits.inspect_err(|error| output::say(format_args!("{device}: {error:#}"))).unwrap_or_default();
    let preemption = preemption(setup, info, address, memory, &device);

    // The other checks run at the level that works, as the doctor tells the user to.
    let level = preemption.figures.level;
    let is_lowered = |level: &u8| *level > 0 && Some(*level) < preemption.figures.reported_level;
    let max_level = level.filter(is_lowered).unwrap_or(setup.max_level);
    let stage = &mut Stage::new(Setup { max_level, ..setup }, address, memory);
    let ready = || require(level.is_some(), Unknown, "not tried, since the level could not be measured");
    let what = |check| format!("{device}, {check}");
    Device {
        name: Public::model(&info.name),
        driver_release: release.as_deref().and_then(Public::release),
        compute_capability,
        memory_bytes: memory.total,
        mps: info.uses_mps,
        swap: Finding::of(&what("swap"), |it| ready().and_then(|()| swap::check(stage, it))),
        memory_limit: Finding::of(&what("memory limit"), |it| ready().and_then(|()| limit::check(stage, it))),
        neighbours: Finding::of(&what("neighbours"), |it| {
            ready().and_then(|()| neighbours::check(stage, it))
        }),
        preemption,
        seconds: began.elapsed().as_secs(),
    }
}

fn preemption(
    setup: Setup,
    info: &DeviceInfo,
    address: Address,
    memory: Capacity,
    what: &str,
) -> Finding<Preemption> {
    let mut notes = Vec::new();
    let check = |figures: &mut Preemption| -> Result<(), Stop> {
        stage::require_room(memory, 2, 0)?;
        let measured = measure::device(&setup, address)
            .inspect_err(|_| notes.extend(advice::on_error("", Some(info)).map(Public::from)))
            .or_stop(Unknown, "the probes failed")?;
        notes = finding::quotes(what, &measured.messages);
        notes.extend(Public::on_level(info, Circumstances::here(address.api, setup.max_level), &measured));
        let (level, latency) = (measured.level, measured.latencies);
        *figures = Preemption { level: Some(level), reported_level: Some(measured.reported), latency };
        require(level > 0, Fails, "no level had its effect")
    };
    let mut finding = Finding::of(what, check);
    finding.notes.extend(notes);
    finding
}
