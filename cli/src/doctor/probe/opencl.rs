//! OpenCL, through the system's loader.

use std::cell::Cell;
use std::{mem, ptr};

use anyhow::{Context as _, Error, Result};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::event::Event;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::platform::{Platform, get_platforms};
use opencl3::program::Program;
use sched_core::model::DeviceId;

use super::queue::{ITEMS_PER_UNIT, Queue};
use crate::doctor::protocol::{Capacity, DeviceInfo, DriverInfo, Traits};
use crate::outsiders::nvml;
use crate::text;

const NVIDIA: u32 = 0x10de;
const GROUP: usize = 256;
/// A round has 64 steps, since llvmpipe cuts every loop off after 65535 turns.
const SOURCE: &str = "
#define FOUR(steps) steps steps steps steps

kernel void empty(global uint *data) {}

kernel void churn(global uint *data, uint rounds) {
    uint x = data[get_global_id(0)];
    while (rounds--) { FOUR(FOUR(FOUR(x = x * x + rounds;))) }
    data[get_global_id(0)] = x;
}";

pub fn drivers() -> Result<Vec<DriverInfo>> {
    let platforms = match get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED | CL_PLATFORM_NOT_FOUND_KHR)) => Vec::new(),
        listed => listed.context("cannot list the platforms")?,
    };
    let describe = |platform: &Platform| DriverInfo {
        name: platform.name().map_or_else(|_| "unnamed platform".into(), text::safe),
        version: platform.version().ok().map(|version| text::safe(version.trim())),
    };
    Ok(platforms.iter().map(describe).collect())
}

fn devices_of(platform: usize) -> Result<Vec<Device>> {
    let platform = *get_platforms()?.get(platform).context("the platform has gone")?;
    let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).context("cannot list the devices")?;
    Ok(ids.into_iter().map(Device::new).collect())
}

pub fn devices(platform: usize) -> Result<Vec<DeviceInfo>> {
    let describe = |device: &Device| DeviceInfo {
        name: device.name().map_or_else(|_| "unnamed device".into(), text::safe),
        is_nvidia: device.vendor_id().is_ok_and(|vendor| vendor == NVIDIA),
        ..DeviceInfo::default()
    };
    Ok(devices_of(platform)?.iter().map(describe).collect())
}

pub fn traits(platform: usize, device: usize) -> Result<Traits> {
    let device = *devices_of(platform)?.get(device).context("the device has gone")?;
    let uuid = device.uuid_khr().ok().filter(|_| device.vendor_id().is_ok_and(|vendor| vendor == NVIDIA));
    let free = uuid.and_then(|uuid| nvml::free_memory().remove(&DeviceId::of(&uuid)));
    let memory = Capacity { total: device.global_mem_size().ok(), free };
    Ok(Traits { release: device.driver_version().ok(), compute_capability: None, memory })
}

/// The status within `error`, if it has one of OpenCL's.
pub fn status(error: &Error) -> Option<String> {
    error.downcast_ref().map(|ClError(status)| format!("OpenCL returned {status}"))
}

struct Kernels {
    device: Device,
    queue: CommandQueue,
    empty: Kernel,
    churn: Kernel,
    items: usize,
    group: usize,
    last: Cell<Option<Event>>,
    _data: Buffer<u32>,
    context: Context,
}

pub fn open(platform: usize, device: usize) -> Result<Box<dyn Queue>> {
    let device = *devices_of(platform)?.get(device).context("the device has gone")?;
    let context = Context::from_device(&device).context("cannot make a context")?;
    let program = Program::create_and_build_from_source(&context, SOURCE, "");
    let program = program.map_err(Error::msg).context("cannot build a kernel")?;
    let (empty, churn) = (Kernel::create(&program, "empty")?, Kernel::create(&program, "churn")?);
    let items = device.max_compute_units()?.max(1) as usize * ITEMS_PER_UNIT;
    let group = 1 << churn.get_work_group_size(device.id())?.clamp(1, GROUP).ilog2();
    // SAFETY: no host memory is given, and the first parameter of both kernels is a buffer.
    let data = unsafe {
        let data = Buffer::create(&context, CL_MEM_READ_WRITE, items, ptr::null_mut())?;
        [&empty, &churn].iter().try_for_each(|kernel| kernel.set_arg(0, &data.get()))?;
        data
    };
    let queue = CommandQueue::create_default(&context, 0).context("cannot make a queue")?;
    Ok(Box::new(Kernels {
        device,
        queue,
        empty,
        churn,
        items,
        group,
        last: Cell::new(None),
        _data: data,
        context,
    }))
}

impl Queue for Kernels {
    fn launch(&self, rounds: u32) -> Result<()> {
        let (kernel, items, group) =
            if rounds == 0 { (&self.empty, 1, 1) } else { (&self.churn, self.items, self.group) };
        // SAFETY: the argument has the parameter's type, and the buffer has a word for each work item.
        let event = unsafe {
            self.churn.set_arg(1, &rounds)?;
            self.queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &items, &group, &[])
        };
        self.last.set(Some(event.context("cannot enqueue a kernel")?));
        Ok(self.queue.flush()?)
    }

    /// Not `clFinish`, which in early releases of rusticl does not wait for what has been flushed.
    fn finish(&self) -> Result<()> {
        self.last.take().map_or(Ok(()), |event| event.wait()).context("a kernel failed")
    }

    fn allocate(&self, bytes: usize) -> Result<()> {
        // SAFETY: no host memory is given.
        let buffer =
            unsafe { Buffer::<u8>::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) };
        let mut buffer = buffer.context("cannot make a buffer")?;
        // NVIDIA's driver gets a buffer's memory only at its first use.
        // SAFETY: the buffer has `bytes` bytes, and the pattern is copied before the call returns.
        let filled = unsafe { self.queue.enqueue_fill_buffer(&mut buffer, &[0], 0, bytes, &[]) };
        filled.and_then(|event| event.wait()).context("cannot fill a buffer")?;
        mem::forget(buffer);
        Ok(())
    }

    fn capacity(&self) -> Result<Capacity> {
        Ok(Capacity { total: Some(self.device.global_mem_size()?), free: None })
    }
}
