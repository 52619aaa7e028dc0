//! `xsched doctor`: what this machine has, and what really works on it.

mod advice;
mod child;
mod confirm;
mod measure;
mod outsiders;
pub mod probe;
mod protocol;
mod race;
mod report;
pub mod visible;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use advice::Circumstances;
use anyhow::Result;
pub use child::PROBE;
use measure::Setup;
use protocol::{Address, Api, DeviceInfo, DriverInfo, Request};
use report::{Device, Driver, Place, Report};
use sched_core::settings::Settings;

use crate::{domain, library, output, text};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also measure swap, a memory limit and the neighbour rule, and write a file to send in, which names no user or host
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "xsched-report.json",
        conflicts_with = "json", value_hint = clap::ValueHint::FilePath)]
    report: Option<PathBuf>,
    /// How long a driver may take over one step before it counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
}

/// Whatever is found, making the report is a success.
pub fn run(args: Args) -> Result<()> {
    let (settings, mut notes) = Settings::from_env();
    notes.iter_mut().for_each(|note| *note = text::safe(&note));
    if settings.disable {
        notes.push(
            "XSCHED_DISABLE is on, so programs started here run unscheduled. The probes ignore it.".into(),
        );
    }
    let (timeout, max_level) = (Duration::from_secs(args.timeout), settings.max_level as u8);
    if let Some(file) = args.report {
        notes.iter().for_each(output::say);
        return confirm::run(&file, Setup { preload: &library::preload()?, timeout, max_level });
    }
    let (library, preload) = check_library();
    let (domain, members) = check_domain();
    // This comes before the probes start, which would be listed too.
    let outside = outsiders::find(&members, timeout);
    let doctor = Doctor { preload, timeout, max_level };
    let drivers = Api::ALL.into_iter().flat_map(|api| doctor.drivers(api)).collect();
    let report = Report { version: env!("CARGO_PKG_VERSION"), library, domain, notes, drivers, outside };
    if args.json { output::print_json(&report) } else { output::print(report) }
}

fn shown(error: &anyhow::Error) -> String {
    text::safe(format!("{error:#}"))
}

fn place<T>(path: Option<&Path>, opened: &Result<T>) -> Place {
    Place {
        path: path.map(|path| text::safe(path.as_os_str().as_bytes())),
        error: opened.as_ref().err().map(shown),
    }
}

/// Also gives the probes' `LD_PRELOAD`.
fn check_library() -> (Place, Option<OsString>) {
    let preload = library::preload();
    (place(library::path().ok().as_deref(), &preload), preload.ok())
}

/// Opens the domain as a program would, so it is made or mended if need be. Also gives its pids.
fn check_domain() -> (Place, BTreeSet<u32>) {
    let (directory, admin) = (domain::current().ok().map(|domain| domain.directory), domain::create());
    let members = admin.iter().flat_map(|admin| admin.units()).map(|unit| unit.pid).collect();
    (place(directory.as_deref(), &admin), members)
}

struct Doctor {
    /// Without a library, devices are only listed.
    preload: Option<OsString>,
    timeout: Duration,
    max_level: u8,
}

impl Doctor {
    fn drivers(&self, api: Api) -> Vec<Driver> {
        let driver = |DriverInfo { name, version }, devices: Result<Vec<Device>>| {
            let error = devices.as_ref().err().map(shown);
            let notes =
                error.iter().filter_map(|error| advice::on_error(error, None)).map(Into::into).collect();
            Driver { api, name, version, error, notes, devices: devices.unwrap_or_default() }
        };
        match child::ask_anew::<Vec<_>>(self.timeout, Request::Drivers(api)) {
            Ok(all) => {
                all.into_iter().zip(0..).map(|(info, index)| driver(info, self.devices(api, index))).collect()
            }
            Err(error) => vec![driver(DriverInfo { name: api.name().into(), version: None }, Err(error))],
        }
    }

    fn devices(&self, api: Api, driver: usize) -> Result<Vec<Device>> {
        let all: Vec<_> = child::ask_anew(self.timeout, Request::Devices { api, driver })?;
        Ok(all
            .iter()
            .zip(0..)
            .map(|(info, device)| self.examine(info, Address { api, driver, device }))
            .collect())
    }

    fn examine(&self, info: &DeviceInfo, address: Address) -> Device {
        let listed = Device { index: address.device, name: info.name.clone(), ..Device::default() };
        let Some(preload) = &self.preload else { return listed };
        if io::stderr().is_terminal() {
            output::say(format_args!("measuring {} with {}", info.name, address.api.name()));
        }
        match measure::device(&Setup { preload, timeout: self.timeout, max_level: self.max_level }, address) {
            Ok(measured) => Device {
                level: Some(measured.level),
                reported_level: Some(measured.reported),
                notes: advice::news(&measured.messages)
                    .map(|message| format!("The library says: {message}"))
                    .chain(advice::on_level(
                        info,
                        Circumstances::here(address.api, self.max_level),
                        &measured,
                    ))
                    .collect(),
                latency: measured.latencies,
                ..listed
            },
            Err(error) => {
                let error = shown(&error);
                let notes = advice::on_error(&error, Some(info)).into_iter().map(Into::into).collect();
                Device { error: Some(error), notes, ..listed }
            }
        }
    }
}
