//! The arrays of objects or addresses that some enqueues take.
//!
//! A program may reuse such an array once the call returns. But if `clEnqueueMigrateMemObjects` is behind a user
//! event, as a gate is, NVIDIA's driver reads it only when the command runs. So drivers get copies that last as long.

use std::cell::Cell;

use super::driver::Handle;

pub type Copies = [Option<Box<[usize]>>; 2];

/// The arrays of one call. Each has `length` words, or is null.
pub struct Arrays {
    length: u32,
    /// What the driver is to be given.
    addresses: Cell<[Handle; 2]>,
    copies: Cell<Option<Copies>>,
}

impl Arrays {
    /// # Safety
    /// Each of `addresses` must be null, or have `length` words for as long as [`Self::copy`] may be called.
    pub unsafe fn new(length: u32, addresses: [Handle; 2]) -> Self {
        Self { length, addresses: Cell::new(addresses), copies: Cell::new(None) }
    }

    pub fn addresses(&self) -> [Handle; 2] {
        self.addresses.get()
    }

    /// Makes the driver get copies, which the command's marker must then take.
    pub fn copy(&self) {
        // SAFETY: the promise of the caller of `new`.
        let copy = |array| unsafe { std::slice::from_raw_parts(array as *const usize, self.length as usize) };
        let copies: Copies = self.addresses.get().map(|array| (array != 0).then(|| copy(array).into()));
        self.addresses.set(copies.each_ref().map(|copy| copy.as_ref().map_or(0, |copy| copy.as_ptr() as _)));
        self.copies.set(Some(copies));
    }

    pub fn take_copies(&self) -> Option<Copies> {
        self.copies.take()
    }
}
