//! What happens around NVML's questions about memory. A process that only asks does not become a member.
//!
//! Each function is unsafe in the same way: its inputs must be arguments of the program's call, and `real` must make
//! that call.

use std::ffi::CStr;

use sched_core::model::DeviceId;
use sched_core::settings::Settings;
use sched_core::{Capacity, Scheduler, contain};

use super::driver::{Device, Driver, Memory, MemoryV2, Status};
use crate::interpose::Site;

type Real<'a> = &'a dyn Fn() -> Status;

/// # Safety
/// `device` must be an argument of the program's call.
unsafe fn ask(driver: &Driver, device: Device) -> Option<MemoryV2> {
    let mut memory = MemoryV2 { version: MemoryV2::VERSION, ..MemoryV2::default() };
    // SAFETY: the caller's promise, and the structure is of the version that it names.
    (unsafe { driver.nvmlDeviceGetMemoryInfo_v2(device, &mut memory) } == Status::SUCCESS).then_some(memory)
}

/// What the program is to be told in place of `real`; `None` if that is right. A card of the limit's size has nothing
/// that the driver keeps, and what the job cannot get is used.
///
/// # Safety
/// `device` must be an argument of the program's call.
unsafe fn told(driver: &Driver, device: Device, real: MemoryV2) -> Option<MemoryV2> {
    let mut text = [0; 96];
    // SAFETY: the caller's promise, and the driver is told how long the text may be.
    (unsafe { driver.nvmlDeviceGetUUID(device, &mut text, 96) } == Status::SUCCESS).then_some(())?;
    let id = DeviceId::of_nvml(CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?)?;
    let usable = real.total.checked_sub(real.reserved)?;
    // SAFETY: the caller's promise.
    let gauge = &|| Some(unsafe { ask(driver, device) }.map_or(real.free, |again| again.free));
    let Capacity { total, free } =
        Scheduler::capacity(id, Capacity { total: usable, free: real.free }, gauge)?;
    let reserved = if total < usable { 0 } else { real.reserved };
    Some(MemoryV2 { total: total + reserved, reserved, free, used: total.saturating_sub(free), ..real })
}

/// Makes the call, and then lets `change` work on its answer.
fn after<T>(site: Site, answer: *mut T, real: Real, change: impl FnOnce(&Driver) -> Option<()>) -> Status {
    let status = real();
    if status == Status::SUCCESS && !answer.is_null() && !Settings::is_disabled() {
        contain(|| change(Driver::at(site)?));
    }
    status
}

pub unsafe fn tell_memory(site: Site, device: Device, memory: *mut Memory, real: Real) -> Status {
    // SAFETY: the caller's promise, and the driver has just written the structure.
    after(site, memory, real, |driver| unsafe {
        let Memory { total, free, used } = memory.read_unaligned();
        let newer = ask(driver, device).unwrap_or_default();
        let MemoryV2 { total, free, .. } = told(driver, device, MemoryV2 { total, free, used, ..newer })?;
        memory.write_unaligned(Memory { total, free, used: total.saturating_sub(free) });
        Some(())
    })
}

pub unsafe fn tell_memory_v2(site: Site, device: Device, memory: *mut MemoryV2, real: Real) -> Status {
    // SAFETY: the caller's promise, and the driver has just written the structure, if it is of the version that we know.
    after(site, memory, real, |driver| unsafe {
        (memory.cast::<u32>().read_unaligned() == MemoryV2::VERSION).then_some(())?;
        memory.write_unaligned(told(driver, device, memory.read_unaligned())?);
        Some(())
    })
}
