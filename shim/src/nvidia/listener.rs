//! Our `ioctl`, through which we see the user-space driver's requests to the kernel.

use std::ffi::{c_int, c_ulong, c_void};

use sched_core::Scheduler;
use sched_core::settings::Settings;

use super::heap::{self, Request};
use super::objects::objects;
use super::{client, memory, requests};
use crate::interpose::dlerror::keeping_errno;

/// The third argument of the variadic original arrives in the same register.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let code = request as u32;
    // SAFETY: the caller's arguments, unchanged.
    let real = || unsafe { client::ioctl(descriptor, request, argument) };
    let is_drivers = || listen(|| objects().is_control(descriptor)) == Some(true);
    // SAFETY: on the driver's own descriptor this is its own request, which the kernel is about to read.
    let read = || unsafe { Request::of(code, argument) };
    let result =
        match (heap::may_concern_memory(code) && !argument.is_null() && is_drivers()).then(read).flatten() {
            Some(Request::Allocate(allocation)) => memory::allocate(descriptor, &allocation, real),
            Some(Request::Free { client, handle }) => {
                listen(|| before_free(client, handle));
                memory::free(client, handle, real)
            }
            None => real(),
        };
    if result == 0
        && !argument.is_null()
        // SAFETY: the kernel has just accepted the argument as the structure of its request.
        && let Some(change) = unsafe { requests::Change::of(code, argument) }
    {
        listen(|| objects().note(descriptor, change));
    }
    result
}

fn listen<T>(note: impl FnOnce() -> T) -> Option<T> {
    keeping_errno(|| (!Settings::is_disabled()).then(|| sched_core::contain(note)))?
}

/// A checkpoint frees a whole client with the contexts in it, and no hook sees that.
fn before_free(client: u32, handle: u32) {
    let ends_a_context = objects().forget(client, handle);
    if ends_a_context && handle == client {
        Scheduler::get()
            .into_iter()
            .flat_map(Scheduler::devices)
            .for_each(|device| device.note_lost_context());
    }
}
