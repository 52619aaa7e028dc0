//! The host's memory that a piece moves to.
//!
//! The driver takes five times as long to allocate pinned memory as it takes to pin huge pages that several threads have
//! touched.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use sched_core::{clock, os};

use crate::streams::Handle;

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// What one thread touches at a time, and how many do.
const SLICE: usize = 16 << 20;
const MOST_THREADS: usize = 8;

pub struct Buffer {
    pub address: usize,
    pub bytes: usize,
    /// The context that has pinned it. It must not be dropped before that is undone.
    pub pinned_by: Option<Handle>,
}

impl Buffer {
    /// `bytes` is a multiple of the page size.
    fn new(bytes: usize) -> Option<Self> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping, of which only what lies around the buffer is unmapped again.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), bytes + HUGE_PAGE, access, flags, -1, 0);
            let address =
                (start != libc::MAP_FAILED).then(|| (start as usize).next_multiple_of(HUGE_PAGE))?;
            let before = address - start as usize;
            (before > 0).then(|| libc::munmap(start, before));
            libc::munmap((address + bytes) as _, HUGE_PAGE - before);
            // A child, such as a data loader's worker, would get a copy of all pinned pages.
            for advice in [libc::MADV_HUGEPAGE, libc::MADV_DONTFORK, libc::MADV_DONTDUMP] {
                libc::madvise(address as _, bytes, advice);
            }
            Some(Self { address, bytes, pinned_by: None })
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the buffer owns these pages, and no copy is under way.
        unsafe { libc::munmap(self.address as _, self.bytes) };
    }
}

/// The pages of new buffers that are still to be touched.
struct Touching {
    slices: Vec<Range<usize>>,
    begun: AtomicUsize,
    ended: AtomicUsize,
    /// Other processes may be taking the host's memory at the same time.
    is_host_full: AtomicBool,
}

impl Touching {
    fn work(&self) {
        let mut unchecked = SLICE;
        while let Some(slice) = self.slices.get(self.begun.fetch_add(1, SeqCst)) {
            if unchecked >= SLICE && !self.is_host_full.load(SeqCst) {
                unchecked = 0;
                self.is_host_full.fetch_or(os::host_room() == 0, SeqCst);
            }
            if !self.is_host_full.load(SeqCst) {
                // SAFETY: the buffers stay until all slices have ended, and hold nothing yet.
                slice.clone().step_by(PAGE).for_each(|page| unsafe { (page as *mut u8).write_volatile(0) });
            }
            unchecked += slice.len();
            self.ended.fetch_add(1, SeqCst);
        }
    }
}

/// Buffers of these sizes, with all their pages; `None` if the host lacks the room.
pub fn buffers(sizes: impl Iterator<Item = usize>) -> Option<Vec<Buffer>> {
    let buffers = sizes.map(Buffer::new).collect::<Option<Vec<_>>>()?;
    let slices = |buffer: &Buffer| {
        let end = buffer.address + buffer.bytes;
        (buffer.address..end).step_by(SLICE).map(move |start| start..end.min(start + SLICE))
    };
    let (slices, (begun, ended, is_host_full)) =
        (buffers.iter().flat_map(slices).collect(), Default::default());
    let touching = Arc::new(Touching { slices, begun, ended, is_host_full });
    for _ in 1..MOST_THREADS.min(buffers.iter().map(|buffer| buffer.bytes).sum::<usize>() / SLICE) {
        let touching = touching.clone();
        _ = os::spawn(c"xsched-pinner", move || touching.work());
    }
    touching.work();
    while touching.ended.load(SeqCst) < touching.slices.len() {
        clock::sleep(50 * clock::MICROSECOND);
    }
    (!touching.is_host_full.load(SeqCst)).then_some(buffers)
}
