//! Level Zero's part of the C API: the constructors for command queues and immediate lists.
#![allow(non_snake_case, reason = "the names are XSched's")]

use std::sync::Arc;

use sched_core::XQueue;
use sched_core::backend::Error;
use sched_core::os::interruptibly;

use super::driver::{Driver, FOREVER, Handle, LIBRARY, Loader};
use super::registry::{Known, Registry};
use super::shape::Shape;
use crate::api::{self, Failure, Place, Platform, XResult, call};

static QUEUES: Platform = platform(synchronize::<false>);
static LISTS: Platform = platform(synchronize::<true>);

const fn platform(synchronize: unsafe fn(Handle) -> Result<(), Error>) -> Platform {
    Platform {
        name: "Level Zero",
        library: LIBRARY,
        null: XResult::INVALID_VALUE,
        synchronize,
        reference: None,
    }
}

fn platform_of(is_list: bool) -> &'static Platform {
    if is_list { &LISTS } else { &QUEUES }
}

unsafe fn synchronize<const IS_LIST: bool>(queue: Handle) -> Result<(), Error> {
    let driver = Loader(Driver::at(Platform::SITE).ok_or(Error::Unsupported)?).call();
    // SAFETY: the caller vouches for the queue.
    let (call, status) = interruptibly(|| unsafe { driver.synchronize(queue, IS_LIST, FOREVER) });
    status.check(call)
}

unsafe fn xqueue(registry: &Registry, known: &Known) -> Option<Arc<XQueue>> {
    // SAFETY: the caller vouches for the queue.
    Some(unsafe { known.schedule(registry.loader) }?.queue.clone())
}

/// # Safety
/// The driver must just have made the queue.
pub unsafe fn note_created(registry: &Registry, known: &Known) {
    // SAFETY: the caller's promise.
    api::note_created(platform_of(known.shape.is_list), known.shape.handle, || unsafe {
        xqueue(registry, known)
    });
}

unsafe fn create(out: Place<u64>, device: Handle, handle: Handle, is_list: bool) -> Result<(), Failure> {
    if device == 0 {
        return XResult::INVALID_VALUE.because("the device is null");
    }
    let find = || {
        let registry =
            Registry::at(Platform::SITE).filter(|registry| !registry.recorded.contains_key(&handle))?;
        // If we did not see a queue created, then we did not see the end of an earlier one at its address.
        let known = registry
            .known(handle)
            .filter(|known| known.shape.context.is_some() || known.shape.device == device);
        let (context, ordinal, in_order, is_synchronous) = (None, 0, true, false);
        let unseen =
            || registry.add(Shape { handle, context, device, ordinal, is_list, in_order, is_synchronous });
        let known = Some(known.unwrap_or_else(unseen)).filter(|known| known.shape.is_list == is_list)?;
        // SAFETY: the program vouches for the queue.
        unsafe { xqueue(registry, &known) }
    };
    api::create(platform_of(is_list), out, handle, true, find)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ZeQueueCreate(out: Place<u64>, device: Handle, queue: Handle) -> XResult {
    // SAFETY: the caller's device and queue.
    call("ZeQueueCreate", || unsafe { create(out, device, queue, false) })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ZeListCreate(out: Place<u64>, device: Handle, list: Handle) -> XResult {
    // SAFETY: the caller's device and list.
    call("ZeListCreate", || unsafe { create(out, device, list, true) })
}

/// XSched exports it under this name.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ZeListreate(out: Place<u64>, device: Handle, list: Handle) -> XResult {
    // SAFETY: the caller's device and list.
    call("ZeListreate", || unsafe { create(out, device, list, true) })
}
