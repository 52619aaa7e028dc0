//! The host's bytes behind the device's memory. Large ones cost nothing until they are touched.

use std::alloc::{self, Layout};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::{ptr, slice};

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_NONE};

use crate::command::Address;
use crate::shares::Share;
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
    share: OnceLock<Share>,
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
        require(at != 0, Error::OutOfMemory).map(|()| Self {
            at,
            bytes,
            on_heap: Some(layout),
            share: OnceLock::new(),
        })
    }

    /// Bytes that can also be [shown](Self::show) at other addresses.
    pub(crate) fn shareable(bytes: usize) -> Result<Self> {
        Self::mapped(bytes, READ_WRITE, MAP_SHARED)
    }

    /// Addresses with nothing behind them.
    pub(crate) fn addresses(bytes: usize, alignment: usize) -> Result<Self> {
        let mut wide =
            Self::mapped(bytes.checked_add(alignment).ok_or(Error::OutOfMemory)?, PROT_NONE, MAP_PRIVATE)?;
        let at = wide.at.next_multiple_of(alignment);
        // SAFETY: both ends are part of the new mapping.
        unsafe {
            libc::munmap(wide.at as _, at - wide.at);
            libc::munmap((at + bytes) as _, wide.at + alignment - at);
        }
        (wide.at, wide.bytes) = (at, bytes);
        Ok(wide)
    }

    /// The bytes that another has [shared](Self::share), and their GPU.
    pub(crate) fn imported(file: &File) -> Result<(Self, Option<usize>)> {
        let share = Share::of(file)?;
        let (storage, gpu) = (Self::mapped(share.bytes(), PROT_NONE, MAP_PRIVATE)?, share.gpu());
        storage.back_with(share, file).map(|_| (storage, gpu))
    }

    /// Moves the bytes to where other processes can have them, and returns the number of that share. Wherever they
    /// were shown, they must be shown anew. Those from the heap cannot move.
    pub(crate) fn share(&self, gpu: Option<usize>) -> Result<usize> {
        static ZEROS: [u8; SMALLEST_MAPPED] = [0; _];
        if let Some(number) = self.shared_as() {
            return Ok(number);
        }
        require(self.on_heap.is_none(), Error::NotSupported)?;
        let (share, file) = Share::create(gpu, self.bytes)?;
        // SAFETY: the bytes are this storage's, and no command runs while the driver is locked.
        let parts = unsafe { slice::from_raw_parts(self.at as *const u8, self.bytes) }.chunks(ZEROS.len());
        for (index, part) in parts.enumerate().filter(|(_, part)| **part != ZEROS[..part.len()]) {
            file.write_all_at(part, (index * ZEROS.len()) as u64).or(Err(Error::OutOfMemory))?;
        }
        self.back_with(share, &file)
    }

    pub fn shared_as(&self) -> Option<usize> {
        self.share.get().map(|share| share.number)
    }

    fn back_with(&self, share: Share, file: &File) -> Result<usize> {
        // SAFETY: what is replaced is this storage. A forked child, which does not get it, cannot use the driver.
        let is_mapped = unsafe {
            libc::mmap(self.at as _, self.bytes, READ_WRITE, MAP_SHARED | MAP_FIXED, file.as_raw_fd(), 0)
                != libc::MAP_FAILED
                && libc::madvise(self.at as _, self.bytes, libc::MADV_DONTFORK) == 0
        };
        require(is_mapped, Error::InvalidValue).map(|()| self.share.get_or_init(|| share).number)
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
            share: OnceLock::new(),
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
