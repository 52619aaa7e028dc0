//! Enqueues that take arrays of objects or addresses.
//!
//! A program may reuse such an array once the call returns. But if `clEnqueueMigrateMemObjects` is behind a user
//! event, as a gate is, NVIDIA's driver reads it only when the command runs. So drivers get copies that last as long.
//!
//! The functions are unsafe as those of [`calls`](super::calls) are.

use std::ffi::c_void;

use opencl3::event::CL_COMPLETE;
use sched_core::contain;

use super::calls::{Events, enqueue};
use super::driver::{Handle, Status};
use super::registry::Registry;
use crate::interpose::Site;

type WithOne = (u32, *const Handle, *mut Handle, Handle);
type WithTwo = (u32, *const Handle, *mut Handle, Handle, Handle);

pub unsafe fn with_array(
    site: Site,
    queue: Handle,
    length: u32,
    (count, list, event, array): WithOne,
    real: &dyn Fn(WithOne) -> Status,
) -> Status {
    let real = |(count, list, event, array, _)| real((count, list, event, array));
    // SAFETY: the caller's promise.
    unsafe { with_arrays(site, queue, length, (count, list, event, array, 0), &real) }
}

/// Each array has `length` words, or is null.
pub unsafe fn with_arrays(
    site: Site,
    queue: Handle,
    length: u32,
    (count, list, event, first, second): WithTwo,
    real: &dyn Fn(WithTwo) -> Status,
) -> Status {
    let with_copies = |(count, list, event): Events| {
        // A command with no event has no gate either.
        let Some(registry) = Registry::at(site).filter(|_| length > 0 && !event.is_null()) else {
            return real((count, list, event, first, second));
        };
        // SAFETY: the driver demands `length` words in each array that is given.
        let copy =
            |array| unsafe { std::slice::from_raw_parts(array as *const usize, length as usize) }.to_vec();
        let copies: Box<Copies> = Box::new([first, second].map(|array| (array != 0).then(|| copy(array))));
        let [first, second] =
            copies.each_ref().map(|copy| copy.as_ref().map_or(0, |copy| copy.as_ptr() as _));
        let status = real((count, list, event, first, second));
        if status == Status::SUCCESS {
            // SAFETY: the driver has just written the event, and calls back once at most.
            contain(|| unsafe {
                registry.driver.clSetEventCallback(*event, CL_COMPLETE, free, Box::into_raw(copies).cast())
            });
        }
        status
    };
    // SAFETY: the caller's promise.
    unsafe { enqueue(site, queue, 0, (count, list, event), &with_copies) }
}

type Copies = [Option<Vec<usize>>; 2];

extern "C" fn free(_: Handle, _: i32, copies: *const c_void) {
    // SAFETY: this is the box that was given with the callback.
    drop(unsafe { Box::from_raw(copies.cast::<Copies>().cast_mut()) });
}
