//! What a back end starts at its first use: its registry, the scheduler, and scheduling on a device.

use std::borrow::Cow;

use sched_core::model::DeviceId;
use sched_core::os::PerProcess;
use sched_core::settings::Settings;
use sched_core::{Device, MemoryAccount, Scheduler};

use crate::nvidia;

/// The scheduler, started if need be; `None` if the process runs unscheduled.
pub fn scheduler() -> Option<&'static Scheduler> {
    (!Settings::is_disabled()).then(Scheduler::get_or_start).filter(|scheduler| !scheduler.is_off())
}

/// A back end's registry, made at the first call that finds `driver`; `None` if xsched is switched off.
#[inline(always)]
pub fn registry<D, R: 'static>(
    place: &PerProcess<Option<R>>,
    driver: impl FnOnce() -> Option<D>,
    new: impl FnOnce(D) -> R,
) -> Option<&'static R> {
    #[cold]
    #[inline(never)]
    fn start<D, R: 'static>(
        place: &PerProcess<Option<R>>,
        driver: impl FnOnce() -> Option<D>,
        new: impl FnOnce(D) -> R,
    ) -> Option<&'static R> {
        sched_core::contain(|| {
            // Found outside the cell's lock, since the loader has a lock of its own.
            let driver = if Settings::is_disabled() { None } else { Some(driver()?) };
            place.get_or_init(|| driver.map(new)).as_ref()
        })?
    }
    match place.get() {
        Some(registry) => registry.as_ref(),
        None => start(place, driver, new),
    }
}

/// The device for a queue that has just been seen. `name` may end in zeros, and `gpu` is given for an NVIDIA device.
pub fn join_device(device: DeviceId, name: &[u8], gpu: Option<nvidia::Uuid>) -> Option<&'static Device> {
    let scheduler = scheduler()?;
    let interrupter = nvidia::gpu(device, gpu);
    let joined = scheduler.device(device, &shown(name), || Some(Box::new(interrupter)))?;
    if gpu.is_some() {
        joined.note_new_context();
    }
    Some(joined)
}

/// The process's account of a device with `total` bytes, on which it is about to allocate. A back end keeps it.
pub fn account(device: DeviceId, name: &[u8], total: u64) -> &'static MemoryAccount {
    let interrupter = nvidia::gpu(device, None);
    Scheduler::account(device, &shown(name), total, || Some(Box::new(interrupter)))
}

fn shown(name: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default())
}

/// To be called by each back end but CUDA's, once it has joined a device.
pub fn refuse_swap(api: &str) {
    if Settings::swaps() {
        sched_core::warn_once!("ignoring XSCHED_SWAP for {api}: only CUDA's memory can be swapped");
    }
}
