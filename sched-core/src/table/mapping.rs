//! A table in memory.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicU32;

use super::layout::{Layout, SIZE};

pub struct Mapping(NonNull<Layout>);

// SAFETY: it holds only atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// `file` has been checked to be `SIZE` long.
    pub fn of(file: &File, is_writable: bool) -> io::Result<Self> {
        Self::new(if is_writable { libc::PROT_WRITE } else { 0 }, libc::MAP_SHARED, file.as_raw_fd())
    }

    /// An empty table that no file system has a part in.
    pub fn anonymous() -> io::Result<Self> {
        Self::new(libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)
    }

    fn new(write: i32, flags: i32, descriptor: i32) -> io::Result<Self> {
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let address = unsafe { libc::mmap(null_mut(), SIZE, libc::PROT_READ | write, flags, descriptor, 0) };
        let address = NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED);
        address.map(Self).ok_or_else(io::Error::last_os_error)
    }

    pub fn layout(&self) -> &Layout {
        // SAFETY: the mapping is page-aligned and `SIZE` long, and every bit pattern is a valid `Layout`.
        unsafe { self.0.as_ref() }
    }

    pub fn words(&self) -> &[AtomicU32; SIZE / 4] {
        // SAFETY: as above, for these.
        unsafe { self.0.cast().as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and no reference into it outlives `self`.
        unsafe { libc::munmap(self.0.as_ptr().cast(), SIZE) };
    }
}
