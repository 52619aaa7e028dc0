//! The host's memory that a piece moves to.
//!
//! The driver takes five times as long to allocate pinned memory as it takes to pin huge pages that several threads have
//! touched.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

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
    pub fn new(bytes: usize) -> Option<Self> {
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

/// Has the kernel give pages to buffers that are new.
pub fn touch<'a>(buffers: impl Iterator<Item = &'a Buffer>) {
    let slices = |buffer: &Buffer| {
        let end = buffer.address + buffer.bytes;
        (buffer.address..end).step_by(SLICE).map(move |start| start..end.min(start + SLICE))
    };
    let slices: Vec<_> = buffers.flat_map(slices).collect();
    let threads = slices.iter().map(|slice| slice.len()).sum::<usize>() / SLICE;
    let job = Arc::new((slices, AtomicUsize::new(0), AtomicUsize::new(0)));
    let work = {
        let job = job.clone();
        move || {
            let (slices, begun, ended) = &*job;
            while let Some(slice) = slices.get(begun.fetch_add(1, SeqCst)) {
                // SAFETY: the buffers are borrowed until all slices have ended, and hold nothing yet.
                slice.clone().step_by(PAGE).for_each(|page| unsafe { (page as *mut u8).write_volatile(0) });
                ended.fetch_add(1, SeqCst);
            }
        }
    };
    (1..threads.min(MOST_THREADS)).for_each(|_| _ = os::spawn(c"xsched-pinner", work.clone()));
    work();
    while job.2.load(SeqCst) < job.0.len() {
        clock::sleep(50 * clock::MICROSECOND);
    }
}
