//! The host's bytes behind the device's memory. Large ones cost nothing until they are touched.

use std::alloc::{self, Layout};
use std::ptr;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_NONE};

use crate::command::Address;
use crate::status::{Error, Result, require};

const ALIGNMENT: usize = 256;
/// Smaller ones come from the heap, since a process can have only so many mappings.
const SMALLEST_MAPPED: usize = 64 << 10;
const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// Zeroed bytes, until it is dropped.
pub struct Storage {
    pub at: Address,
    pub bytes: usize,
    on_heap: Option<Layout>,
}

impl Storage {
    pub fn new(bytes: usize) -> Result<Self> {
        require(bytes > 0, Error::InvalidValue)?;
        if bytes >= SMALLEST_MAPPED {
            return Self::mapped(bytes, READ_WRITE, MAP_PRIVATE);
        }
        let layout = Layout::from_size_align(bytes, ALIGNMENT).expect("the size is small");
        // SAFETY: the size is not zero.
        let at = unsafe { alloc::alloc_zeroed(layout) } as Address;
        require(at != 0, Error::OutOfMemory).map(|()| Self { at, bytes, on_heap: Some(layout) })
    }

    /// Bytes that can also be [shown](Self::show) at other addresses.
    pub(crate) fn shareable(bytes: usize) -> Result<Self> {
        Self::mapped(bytes, READ_WRITE, MAP_SHARED)
    }

    /// Addresses with nothing behind them.
    pub(crate) fn addresses(bytes: usize) -> Result<Self> {
        Self::mapped(bytes, PROT_NONE, MAP_PRIVATE)
    }

    fn mapped(bytes: usize, access: i32, flags: i32) -> Result<Self> {
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let at = unsafe {
            libc::mmap(ptr::null_mut(), bytes, access, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
        };
        require(at != libc::MAP_FAILED, Error::OutOfMemory).map(|()| Self {
            at: at as Address,
            bytes,
            on_heap: None,
        })
    }

    pub(crate) fn contains(&self, at: Address, bytes: usize) -> bool {
        at >= self.at && at.checked_add(bytes).is_some_and(|end| end <= self.at + self.bytes)
    }

    /// Makes the bytes of `shareable` appear at `at`, which is among these addresses.
    pub(crate) fn show(&self, at: Address, shareable: &Self) -> Result {
        require(self.contains(at, shareable.bytes), Error::InvalidValue)?;
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: with an old size of zero the source stays. What is replaced is part of this storage.
        let shown = unsafe { libc::mremap(shareable.at as _, 0, shareable.bytes, flags, at) };
        require(shown != libc::MAP_FAILED, Error::OutOfMemory)
    }

    /// Undoes [`show`](Self::show).
    pub(crate) fn hide(&self, at: Address, bytes: usize) {
        assert!(self.contains(at, bytes));
        let flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        // SAFETY: what is replaced is part of this storage.
        unsafe { libc::mmap(at as _, bytes, PROT_NONE, flags, -1, 0) };
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // SAFETY: it is given back as it was got, once.
        unsafe {
            match self.on_heap {
                Some(layout) => alloc::dealloc(self.at as _, layout),
                None => _ = libc::munmap(self.at as _, self.bytes),
            }
        }
    }
}
