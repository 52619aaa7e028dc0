//! Enqueues that take arrays of objects or addresses.
//!
//! A program may reuse such an array once the call returns. But if `clEnqueueMigrateMemObjects` is behind a user
//! event, as a gate is, NVIDIA's driver reads it only when the command runs. So drivers get copies that last as long.
//!
//! The functions are unsafe as those of [`calls`](super::calls) are.

use std::cell::Cell;

use sched_core::{Kind, contain};

use super::calls::submit;
use super::driver::{Handle, Status};
use super::submit::{UNGATED, Work};
use crate::interpose::Site;

pub type Copies = [Option<Box<[usize]>>; 2];

/// The arrays of one call. Each has `length` words, or is null.
pub struct Arrays {
    length: u32,
    /// What the driver is to be given.
    addresses: Cell<[Handle; 2]>,
    copies: Cell<Option<Copies>>,
}

impl Arrays {
    /// Makes the driver get copies, which the command's marker must then take.
    pub fn copy(&self) {
        // SAFETY: the driver demands `length` words in each array that is given.
        let copy = |array| unsafe { std::slice::from_raw_parts(array as *const usize, self.length as usize) };
        let copies: Copies = self.addresses.get().map(|array| (array != 0).then(|| copy(array).into()));
        self.addresses.set(copies.each_ref().map(|copy| copy.as_ref().map_or(0, |copy| copy.as_ptr() as _)));
        self.copies.set(Some(copies));
    }

    pub fn take_copies(&self) -> Option<Copies> {
        self.copies.take()
    }
}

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

pub unsafe fn with_arrays(
    site: Site,
    queue: Handle,
    length: u32,
    arguments: WithTwo,
    real: &dyn Fn(WithTwo) -> Status,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe { submit_with(site, queue, Kind::Compute, length, arguments, real) }
}

/// It takes no gate and no room in the window, since the signal may be a later command.
pub unsafe fn wait_for_semaphores(
    site: Site,
    queue: Handle,
    length: u32,
    arguments: WithTwo,
    real: &dyn Fn(WithTwo) -> Status,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe { submit_with(site, queue, UNGATED, length, arguments, real) }
}

unsafe fn submit_with(
    site: Site,
    queue: Handle,
    kind: Kind,
    length: u32,
    (count, list, event, first, second): WithTwo,
    real: &dyn Fn(WithTwo) -> Status,
) -> Status {
    let arrays = Arrays { length, addresses: Cell::new([first, second]), copies: Cell::new(None) };
    let real = |(count, list, event)| {
        let [first, second] = arrays.addresses.get();
        real((count, list, event, first, second))
    };
    let work = Work { arrays: (length > 0).then_some(&arrays), ..kind.into() };
    // SAFETY: the caller's promise.
    let status = unsafe { submit(site, queue, work, (count, list, event), &real) };
    contain(|| drop(arrays));
    status
}
