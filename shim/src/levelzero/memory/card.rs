//! What a device has of memory, and the process's account of it.

use std::sync::Mutex;

use sched_core::os::PerProcess;
use sched_core::sync::lock;
use sched_core::{Capacity, MemoryAccount};

use crate::levelzero::driver::*;
use crate::levelzero::registry::Device;
use crate::{memory, start};

/// A device on which the process has allocated. A device's handle is never freed.
#[derive(Clone, Copy)]
pub struct Card {
    loader: Loader,
    device: Handle,
    pub account: &'static MemoryAccount,
    /// The most that one allocation may have, unless it asks for more by an extension.
    pub largest: u64,
}

/// `ze_device_usablemem_size_ext_properties_t`.
#[repr(C)]
pub struct Usable {
    base: Base,
    pub bytes: u64,
}

impl Card {
    /// The process joins the device.
    ///
    /// # Safety
    /// `device` must be an argument of a call that this thread is making.
    pub unsafe fn of(loader: Loader, device: Handle) -> Option<Self> {
        static CARDS: PerProcess<Mutex<Vec<Card>>> = PerProcess::new();
        let cards = CARDS.get_or_init(Mutex::default);
        if let Some(known) = lock(cards).iter().find(|card| card.device == device) {
            return Some(*known);
        }
        // SAFETY: the caller's promise.
        let (asked, total) = unsafe { describe(loader, device) }?;
        let account = start::account(asked.id(), &asked.properties.name, total);
        let new = Self { loader, device, account, largest: asked.properties.maxMemAllocSize };
        lock(cards).push(new);
        Some(new)
    }

    /// An older driver does not know the extension, and leaves it as it is.
    pub fn free_memory(&self) -> Option<u64> {
        let base = Base { stype: ZE_STRUCTURE_TYPE_DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES, pNext: 0 };
        let mut usable = Usable { base, bytes: u64::MAX };
        // SAFETY: the device is alive, the structure holds only integers, and its extension outlives the call.
        let status = unsafe {
            let (stype, next) = (ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, &raw mut usable as usize);
            let mut properties = DeviceProperties { stype, pNext: next, ..std::mem::zeroed() };
            self.loader.call().zeDeviceGetProperties(self.device, &mut properties)
        };
        (status == Status::SUCCESS && usable.bytes != u64::MAX)
            .then(|| self.account.lower_to_unheld(usable.bytes))
    }
}

/// The device, and the size of all its memories together.
unsafe fn describe(loader: Loader, device: Handle) -> Option<(Device, u64)> {
    let (driver, mut count) = (loader.call(), 0);
    (device != 0).then_some(())?;
    // SAFETY: the caller vouches for the device, the structure holds only integers, and there is room for `count`.
    unsafe {
        let mut ask = |all| {
            (driver.zeDeviceGetMemoryProperties(device, &mut count, all) == Status::SUCCESS).then_some(count)
        };
        let blank =
            MemoryProperties { stype: ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES, ..std::mem::zeroed() };
        let mut all = vec![blank; ask(std::ptr::null_mut())? as usize];
        ask(all.as_mut_ptr())?;
        let total = all.iter().fold(0, |sum: u64, memory| sum.saturating_add(memory.totalSize));
        Device::ask(loader, device).ok().zip((total > 0).then_some(total))
    }
}

/// What the program is to be told of a device of which the driver says that so much is `free`; `None` if the driver's
/// figures are right. The process does not join the device.
///
/// # Safety
/// As for [`Card::of`].
pub unsafe fn capacity(loader: Loader, device: Handle, free: Option<u64>) -> Option<Capacity> {
    // SAFETY: the caller's promise.
    let (asked, total) = unsafe { describe(loader, device) }?;
    memory::lazy_capacity(asked.id(), total, free)
}
