//! What we keep for each context: its unit, its gates' words and its events.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, PoisonError, RwLock};

use cudarc::driver::sys::{CU_MEMHOSTREGISTER_DEVICEMAP, CUevent_flags};
use sched_core::Unit;
use sched_core::backend::{DeviceId, Error};
use sched_core::sync::lock;

use super::driver::{Device, DevicePointer, Driver, Handle, output};
use super::profile::Pool;
use crate::streams::switch::{Switch, Switches};

/// Keeps our questions to the driver apart from the moments at which they become wrong: when a capture
/// begins, or a stream or context goes.
#[derive(Default)]
pub struct Questions(RwLock<()>);

impl Questions {
    pub fn ask<T>(&self, question: impl FnOnce() -> T) -> T {
        let _asking = self.0.read().unwrap_or_else(PoisonError::into_inner);
        question()
    }

    /// Waits for those under way. Later ones see what was stored before this call.
    pub fn fence(&self) {
        drop(self.0.write());
    }
}

pub struct Context {
    pub driver: &'static Driver,
    pub handle: Handle,
    pub device: Device,
    pub unit: &'static Unit,
    /// How many calls are under way that may destroy it.
    pub doubts: AtomicU32,
    is_gone: AtomicBool,
    pub switches: Switches,
    /// Events that no marker uses. They go with the context.
    spare_events: Mutex<Vec<Handle>>,
    pub timing: Pool,
}

impl Context {
    /// # Safety
    /// `handle` must be a context that stays alive for the whole call.
    pub unsafe fn learn(driver: &'static Driver, handle: Handle) -> Option<Self> {
        // SAFETY: the caller's promise, and each out-parameter is as long as the driver needs.
        let (device, identity, gpu) = unsafe {
            let device = driver.within(handle, || output(|device| driver.cuCtxGetDevice(device)))??;
            // The first form names the card, and the second the MIG instance if there is one.
            let gpu = output(|uuid| driver.cuDeviceGetUuid(uuid, device));
            let uuid = output(|uuid| driver.cuDeviceGetUuid_v2(uuid, device))
                .or(gpu)
                .map(|uuid| DeviceId::of(&uuid));
            let address = || {
                output(|address| driver.cuDeviceGetPCIBusId(address, 32, device))
                    .map(|address| DeviceId::of(&address))
            };
            (device, uuid.or_else(address).unwrap_or(DeviceId::of(b"CUDA")), gpu)
        };
        let mut name = [0; 96];
        // SAFETY: the driver writes no more than it is told there is room for.
        unsafe { driver.cuDeviceGetName(&mut name, 96, device) };
        let unit = crate::unit_for(identity, &name, gpu)?;
        let (doubts, is_gone, switches, spare_events, timing) = Default::default();
        Some(Self { driver, handle, device, unit, doubts, is_gone, switches, spare_events, timing })
    }

    /// Whether its work has ended, where the driver must not be asked.
    pub fn has_ended(&self) -> Option<bool> {
        let (is_doubted, is_gone) = (self.doubts.load(SeqCst) > 0, self.is_gone.load(SeqCst));
        (is_doubted || is_gone).then_some(is_gone)
    }

    /// To be called while the unit is exempt, and so with the gates open, as they then stay.
    pub fn forget(&self) {
        self.is_gone.store(true, SeqCst);
    }

    pub fn set_gates(&self, switch: &Switch, open: bool) {
        switch.set(open || self.is_gone.load(SeqCst));
    }

    /// # Safety
    /// The context must be current.
    pub unsafe fn gate_word(&self, switch: &Switch) -> Result<DevicePointer, Error> {
        let driver = self.driver;
        // SAFETY: the page is ours and is never freed.
        let register = |address, bytes| unsafe {
            driver
                .cuMemHostRegister_v2(address, bytes, CU_MEMHOSTREGISTER_DEVICEMAP)
                .check("cuMemHostRegister")
                .ok()?;
            output(|pointer| driver.cuMemHostGetDevicePointer_v2(pointer, address, 0))
        };
        switch
            .on_device(|address, bytes| driver.relaxed(|| register(address, bytes)))
            .ok_or(Error::Unsupported)
    }

    /// # Safety
    /// The context must be current.
    pub unsafe fn take_event(&self) -> Option<Handle> {
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        let spare = lock(&self.spare_events).pop();
        // SAFETY: the out-parameter is valid.
        spare.or_else(|| output(|event| unsafe { self.driver.cuEventCreate(event, flags) }))
    }

    pub fn return_event(&self, event: Handle) {
        lock(&self.spare_events).push(event);
    }
}
