//! What happens around the calls that ask how much memory there is. No size is shown as more than the job can have.
//!
//! The functions are unsafe as those of [`crate::levelzero::calls`] are.

use std::sync::{Mutex, MutexGuard};

use sched_core::Capacity;
use sched_core::model::DeviceId;
use sched_core::os::PerProcess;
use sched_core::sync::lock;

use super::card::{Usable, capacity};
use super::descriptions::extension;
use crate::interpose::Site;
use crate::levelzero::driver::*;
use crate::levelzero::enter::{Real, on_success};
use crate::memory;

pub unsafe fn describe_device(
    site: Site,
    device: Handle,
    properties: *mut DeviceProperties,
    real: Real,
) -> Status {
    // SAFETY: the driver has just filled the structure, and any extension that it knows. The program's thread waits for us.
    on_success(site, real, |registry| unsafe {
        let usable =
            extension(properties as Handle, &[ZE_STRUCTURE_TYPE_DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES]);
        let usable = usable.map(|at| &mut (*(at as *mut Usable)).bytes);
        let told = capacity(registry.loader, device, usable.as_deref().copied());
        if let Some((told, properties)) = told.zip(properties.as_mut()) {
            properties.maxMemAllocSize = properties.maxMemAllocSize.min(told.total);
            usable.into_iter().for_each(|bytes| *bytes = told.free);
        }
    })
}

/// The limit goes to the device's memories in their order.
pub unsafe fn describe_memories(
    site: Site,
    device: Handle,
    count: *mut u32,
    all: *mut MemoryProperties,
    real: Real,
) -> Status {
    // SAFETY: the driver demands a count there, unless that is null. With none, it fills nothing.
    let room = if count.is_null() || all.is_null() { 0 } else { unsafe { *count } };
    // SAFETY: the driver has just filled so many.
    on_success(site, real, |registry| unsafe {
        let Some(mut told) = (room > 0).then(|| capacity(registry.loader, device, None)).flatten() else {
            return;
        };
        for memory in std::slice::from_raw_parts_mut(all, room.min(*count) as usize) {
            memory.totalSize = memory.totalSize.min(told.total);
            told.total -= memory.totalSize;
        }
    })
}

/// Each of Sysman's memory modules that is all the memory of a device, with that device. Their handles are never freed.
fn modules() -> MutexGuard<'static, Vec<(Handle, DeviceId)>> {
    static MODULES: PerProcess<Mutex<Vec<(Handle, DeviceId)>>> = PerProcess::new();
    lock(MODULES.get_or_init(Mutex::default))
}

/// Sysman may have handles of its own for devices, so only a UUID ties one to an account.
pub unsafe fn list_modules(site: Site, device: Handle, real: Real) -> Status {
    on_success(site, real, |registry| {
        let (driver, mut count, mut all) = (registry.loader.call(), 2, [0; 2]);
        // SAFETY: the driver has just taken the device, there is room for `count`, and the structures hold only integers.
        let (is_whole, uuid) = unsafe {
            let mut whole =
                SysmanDevice { stype: ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..std::mem::zeroed() };
            let mut module =
                ModuleProperties { stype: ZES_STRUCTURE_TYPE_MEM_PROPERTIES, ..std::mem::zeroed() };
            whole.core.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
            let is_alone = driver.zesDeviceEnumMemoryModules(device, &mut count, all.as_mut_ptr())
                == Status::SUCCESS
                && count == 1
                && modules().iter().all(|(known, _)| *known != all[0])
                && driver.zesMemoryGetProperties(all[0], &mut module) == Status::SUCCESS
                && driver.zesDeviceGetProperties(device, &mut whole) == Status::SUCCESS;
            (is_alone && module.onSubdevice == 0, whole.core.uuid)
        };
        (is_whole && uuid != [0; 16]).then(|| modules().push((all[0], DeviceId::of(&uuid))));
    })
}

fn capacity_of(module: Handle, total: u64, free: Option<u64>) -> Option<Capacity> {
    let (_, device) = *modules().iter().find(|(known, _)| *known == module && total > 0)?;
    memory::lazy_capacity(device, total, free)
}

pub unsafe fn describe_module(
    site: Site,
    module: Handle,
    properties: *mut ModuleProperties,
    real: Real,
) -> Status {
    on_success(site, real, |_| {
        // SAFETY: the driver has just filled it.
        let Some(ModuleProperties { physicalSize: size, .. }) = (unsafe { properties.as_mut() }) else {
            return;
        };
        capacity_of(module, *size, None).inspect(|told| *size = told.total);
    })
}

pub unsafe fn tell_state(site: Site, module: Handle, state: *mut ModuleState, real: Real) -> Status {
    on_success(site, real, |_| {
        // SAFETY: the driver has just filled it.
        let Some(ModuleState { size, free, .. }) = (unsafe { state.as_mut() }) else { return };
        capacity_of(module, *size, Some(*free)).inspect(|told| (*size, *free) = (told.total, told.free));
    })
}
