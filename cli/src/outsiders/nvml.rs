//! Asks NVIDIA's management library who has a context on each GPU. This runs in a process of its own.

use std::collections::HashMap;
use std::thread;
use std::time::Duration;

use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessInfo;
use nvml_wrapper::{Device, Nvml};
use sched_core::model::DeviceId;
use serde::{Deserialize, Serialize};

use crate::output;

/// The name of the hidden subcommand.
pub const PROBE: &str = "nvml-probe";
pub const LIBRARY: &str = "libnvidia-ml.so.1";
const INTERVAL: Duration = Duration::from_secs(1);

/// The GPUs that could be asked, or why none could.
pub type Answer = Result<Vec<Gpu>, String>;

/// A whole card, or one MIG instance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gpu {
    /// As in the table.
    pub id: u64,
    pub compute: Vec<Listed>,
    pub graphics: Vec<Listed>,
    pub memory: Option<Capacity>,
}

/// In bytes, as CUDA has them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Capacity {
    pub total: u64,
    pub free: u64,
}

/// A process as NVML gives it. In a container, the pid may not be one of ours.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub pid: u32,
    pub memory: Option<u64>,
}

/// Prints an [`Answer`] each second, as a line of JSON, until its reader has gone.
pub fn run() -> anyhow::Result<()> {
    let print = |answer: Answer| output::print(format_args!("\n{}\n", serde_json::to_string(&answer)?));
    let nvml = match Nvml::builder().lib_path(LIBRARY.as_ref()).init() {
        Ok(nvml) => nvml,
        Err(error) => return print(Err(error.to_string())),
    };
    loop {
        print(gpus(&nvml).map_err(|error| error.to_string()))?;
        thread::sleep(INTERVAL);
    }
}

/// The bytes that are free on each device of which NVML tells that.
pub fn free_memory() -> HashMap<DeviceId, u64> {
    let gpus = Nvml::builder().lib_path(LIBRARY.as_ref()).init().and_then(|nvml| gpus(&nvml));
    gpus.into_iter().flatten().filter_map(|gpu| Some((DeviceId(gpu.id), gpu.memory?.free))).collect()
}

pub fn driver_release() -> Option<String> {
    Nvml::builder().lib_path(LIBRARY.as_ref()).init().and_then(|nvml| nvml.sys_driver_version()).ok()
}

/// A GPU that is lost, or closed to this user, is left out. If all are, that is an error.
fn gpus(nvml: &Nvml) -> Result<Vec<Gpu>, NvmlError> {
    let of_card = |index| match nvml.device_by_index(index) {
        Ok(card) => instances(card).iter().map(describe).collect(),
        Err(error) => vec![Err(error)],
    };
    let (found, failed): (Vec<_>, Vec<_>) =
        (0..nvml.device_count()?).flat_map(of_card).partition(Result::is_ok);
    if found.is_empty() { failed } else { found }.into_iter().collect()
}

/// The card's MIG instances, or else the card itself. Not every index has an instance.
fn instances(card: Device) -> Vec<Device> {
    let indices = 0..card.mig_device_count().unwrap_or(0);
    let found: Vec<_> = indices.filter_map(|index| card.mig_device_by_index(index).ok()).collect();
    if found.is_empty() { vec![card] } else { found }
}

fn describe(device: &Device) -> Result<Gpu, NvmlError> {
    let listed = |processes: Vec<ProcessInfo>| {
        let one = |process: ProcessInfo| match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Listed { pid: process.pid, memory: Some(bytes) },
            UsedGpuMemory::Unavailable => Listed { pid: process.pid, memory: None },
        };
        processes.into_iter().map(one).collect()
    };
    Ok(Gpu {
        id: DeviceId::of_nvml(&device.uuid()?).ok_or(NvmlError::NotSupported)?.0,
        compute: listed(device.running_compute_processes()?),
        // A GPU that cannot draw may refuse the question.
        graphics: listed(device.running_graphics_processes().unwrap_or_default()),
        memory: device
            .memory_info()
            .ok()
            .map(|it| Capacity { total: it.total.saturating_sub(it.reserved), free: it.free }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uuid_names_the_device_that_its_bytes_name() {
        let (text, id) = ("00010203-0405-0607-0809-0a0b0c0d0e0f", DeviceId::of(&Vec::from_iter(0..16)));
        for (uuid, wanted) in [
            (format!("GPU-{text}"), Some(id)),
            (format!("MIG-{text}"), Some(id)),
            (format!("MIG-GPU-{text}/1/0"), None),
            ("GPU-0001".into(), None),
        ] {
            assert_eq!(DeviceId::of_nvml(&uuid), wanted, "{uuid}");
        }
    }
}
