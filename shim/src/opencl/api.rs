//! OpenCL's part of the C API: its two constructors, and XSched's override queues. While the program has chosen one
//! of those, every call that would make a queue returns that one.
#![allow(non_snake_case, reason = "the names are XSched's")]

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use sched_core::backend::Error;
use sched_core::contain;
use sched_core::os::{PerProcess, interruptibly};
use sched_core::settings::Settings;
use sched_core::sync::lock;

use super::driver::{Address, Driver, Handle, LIBRARY, Status};
use super::registry::Registry;
use crate::api::{self, Failure, Place, Platform, XResult, call};
use crate::interpose::Site;

pub static PLATFORM: Platform = Platform {
    name: "OpenCL",
    library: LIBRARY,
    null: XResult::INVALID_VALUE,
    synchronize,
    reference: Some(reference),
};

unsafe fn synchronize(queue: Handle) -> Result<(), Error> {
    let driver = Driver::at(Platform::SITE).ok_or(Error::Unsupported)?;
    // SAFETY: the caller vouches for the queue.
    interruptibly(|| unsafe { driver.clFinish(queue) }).check("clFinish")
}

unsafe fn reference(queue: Handle, is_added: bool) {
    let Some(driver) = Driver::at(Platform::SITE) else { return };
    if !is_added {
        Registry::at(Platform::SITE).inspect(|registry| registry.note_may_be_gone(queue));
    }
    // SAFETY: the caller vouches for the queue, and gives up only a reference that it has added.
    unsafe {
        if is_added { driver.clRetainCommandQueue(queue) } else { driver.clReleaseCommandQueue(queue) }
    };
}

unsafe fn create(out: Place<u64>, queue: Handle, waits: bool) -> Result<(), Failure> {
    // SAFETY: the program vouches for the queue.
    let find = || Some(unsafe { Registry::at(Platform::SITE)?.queue(queue) }?.queue);
    api::create(&PLATFORM, out, queue, waits, find)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn OclQueueCreate(out: Place<u64>, queue: Handle) -> XResult {
    // SAFETY: the caller's queue.
    call("OclQueueCreate", || unsafe { create(out, queue, true) })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn OpenclQueueCreate(out: Place<u64>, queue: Handle) -> XResult {
    // SAFETY: the caller's queue.
    call("OpenclQueueCreate", || unsafe { create(out, queue, false) })
}

#[derive(Default)]
struct Overrides {
    chosen: Option<i32>,
    /// The queue at each index. We have one reference to each.
    slots: HashMap<i32, Handle>,
}

static OVERRIDES: PerProcess<Mutex<Overrides>> = PerProcess::new();

/// What a call that makes a queue answers.
///
/// # Safety
/// `make` must make that call, and `status` be its place for the status.
pub unsafe fn answer_creation(site: Site, status: Handle, make: impl Fn() -> Address) -> Address {
    let make = || {
        let queue = make();
        if Settings::is_auto() && queue.0 != 0 {
            let note = |registry: &'static Registry| {
                registry.note_created(queue.0);
                // SAFETY: the driver has just made the queue.
                api::note_created(&PLATFORM, queue.0, || Some(unsafe { registry.queue(queue.0) }?.queue));
            };
            contain(|| Registry::at(site).map(note));
        }
        queue
    };
    // The lock is kept while the queue is made, so that two threads do not both fill a slot.
    let is_chosen = |overrides: &MutexGuard<Overrides>| overrides.chosen.is_some();
    let substitute = |overrides: &'static Mutex<Overrides>| {
        let (mut overrides, driver) = Some(lock(overrides)).filter(is_chosen).zip(Driver::at(site))?;
        let slot = overrides.chosen?;
        let queue = overrides.slots.get(&slot).copied().unwrap_or_else(|| make().0);
        if queue != 0 {
            overrides.slots.insert(slot, queue);
            Registry::at(site).inspect(|registry| registry.note_retain(queue));
            // SAFETY: the slot has a reference to the queue, and the caller vouches for the place.
            unsafe {
                driver.clRetainCommandQueue(queue);
                (status as *mut Status).as_mut().into_iter().for_each(|status| *status = Status::SUCCESS);
            }
        }
        Some(Address(queue))
    };
    OVERRIDES.get().and_then(|overrides| contain(|| substitute(overrides))?).unwrap_or_else(make)
}

fn with_slot<T>(slot: i32, work: impl FnOnce(&mut Overrides) -> Option<T>) -> Result<T, Failure> {
    let found = work(&mut lock(OVERRIDES.get_or_init(Mutex::default)));
    found.map_or_else(|| XResult::NOT_FOUND.because(format_args!("slot {slot} has no queue")), Ok)
}

fn checked(slot: i32) -> Result<i32, Failure> {
    if slot < 0 {
        XResult::INVALID_VALUE.because(format_args!("the index, {slot}, is negative"))
    } else {
        Ok(slot)
    }
}

fn choose(slot: Option<i32>) -> Result<(), Failure> {
    lock(OVERRIDES.get_or_init(Mutex::default)).chosen = slot.map(checked).transpose()?;
    Ok(())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn SetOverrideCommandQueue(slot: i32) -> XResult {
    call("SetOverrideCommandQueue", || choose(Some(slot)))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn UnsetOverrideCommandQueue() -> XResult {
    call("UnsetOverrideCommandQueue", || choose(None))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GetOverrideCommandQueue(slot: i32, out: Place<Handle>) -> XResult {
    call("GetOverrideCommandQueue", || {
        out.fill(|| with_slot(checked(slot)?, |all| all.slots.get(&slot).copied()))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn DeleteOverrideCommandQueue(slot: i32) -> XResult {
    call("DeleteOverrideCommandQueue", || {
        let queue = with_slot(slot, |all| all.slots.remove(&slot))?;
        Registry::at(Platform::SITE).inspect(|registry| registry.note_release(queue));
        // SAFETY: this gives up the slot's reference.
        Driver::at(Platform::SITE).map(|driver| unsafe { driver.clReleaseCommandQueue(queue) });
        Ok(())
    })
}
