//! Our `ioctl`, through which we see the user-space driver's requests to the kernel.

use std::ffi::{c_int, c_ulong, c_void};

use sched_core::Scheduler;
use sched_core::settings::Settings;

use super::objects::objects;
use super::{abi, client, requests};
use crate::interpose::dlerror::keeping_errno;

/// The third argument of the variadic original arrives in the same register.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let code = request as u32;
    if code == requests::FREE && !argument.is_null() {
        listen(|| {
            if objects().is_control(descriptor) {
                // SAFETY: on the driver's own descriptor this is its own request, which the kernel is about to read.
                before_free(unsafe { argument.cast::<abi::NVOS00_PARAMETERS>().read_unaligned() });
            }
        });
    }
    // SAFETY: the caller's arguments, unchanged.
    let result = unsafe { client::ioctl(descriptor, request, argument) };
    if result == 0
        && !argument.is_null()
        // SAFETY: the kernel has just accepted the argument as the structure of its request.
        && let Some(change) = unsafe { requests::Change::of(code, argument) }
    {
        listen(|| objects().note(descriptor, change));
    }
    result
}

fn listen(note: impl FnOnce()) {
    keeping_errno(|| (!Settings::is_disabled()).then(|| sched_core::contain(note)));
}

/// A checkpoint frees a whole client with the contexts in it, and no hook sees that.
fn before_free(freed: abi::NVOS00_PARAMETERS) {
    let ends_a_context = objects().forget(freed.hRoot, freed.hObjectOld);
    if ends_a_context && freed.hObjectOld == freed.hRoot {
        Scheduler::get()
            .into_iter()
            .flat_map(Scheduler::devices)
            .for_each(|device| device.note_lost_context());
    }
}
