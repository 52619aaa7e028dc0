//! The devices and their processes: those of the simulated GPUs, or those in a file.

use std::{env, fs, process, thread};

use standin_device::identity::uuid_text;
use standin_device::machine::{GPUS, MACHINE};

pub struct Process {
    pub is_compute: bool,
    pub pid: u32,
    pub bytes: u64,
}

pub struct Device {
    pub uuid: String,
    /// Otherwise it is a MIG instance of the last card before it.
    pub is_card: bool,
    pub processes: Vec<Process>,
}

impl Device {
    /// The simulated GPU that has its UUID.
    pub fn gpu(&self) -> Option<usize> {
        (0..GPUS).find(|&gpu| self.uuid.ends_with(&uuid_text(gpu)))
    }
}

/// `None` if the driver is to seem absent.
pub fn load() -> Option<Vec<Device>> {
    match env::var_os("STANDIN_NVML") {
        Some(file) => parse(&fs::read_to_string(file).expect("STANDIN_NVML names a file")),
        None => Some((0..GPUS).map(simulated).collect()),
    }
}

fn simulated(gpu: usize) -> Device {
    let holdings = MACHINE.holdings(gpu).into_iter();
    let processes = holdings.map(|it| Process { is_compute: true, pid: it.pid, bytes: it.resident as u64 });
    Device { uuid: format!("GPU-{}", uuid_text(gpu)), is_card: true, processes: processes.collect() }
}

fn parse(text: &str) -> Option<Vec<Device>> {
    let mut devices = Vec::new();
    for line in text.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [kind @ ("card" | "instance"), uuid] => {
                devices.push(Device { uuid: uuid.into(), is_card: kind == "card", processes: Vec::new() });
            }
            [kind @ ("compute" | "graphics"), pid, bytes] => {
                let (pid, bytes) =
                    (pid.parse().expect("a pid"), bytes.parse::<i64>().expect("a size") as u64);
                let device = devices.last_mut().expect("a device comes before its processes");
                device.processes.push(Process { is_compute: kind == "compute", pid, bytes });
            }
            ["hang"] => loop {
                thread::park();
            },
            ["crash"] => process::exit(1),
            ["refuse"] => return None,
            _ => panic!("STANDIN_NVML has the line {line:?}"),
        }
    }
    Some(devices)
}
