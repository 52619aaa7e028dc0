//! Making one loaded library call a function of ours, as it would have if we had been preloaded.

use std::ffi::{CStr, c_int, c_void};
use std::path::Path;
use std::slice;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Release;

use libc::{Elf64_Phdr, PROT_READ, PROT_WRITE};

use super::dynamic::Dynamic;
use super::loader;

struct Object<'a> {
    base: usize,
    segments: &'a [Elf64_Phdr],
}

/// Has the library loaded as `file` call `function` for its import `name`. Tells whether it has that import.
///
/// # Safety
/// `function` must do what `name` does, and the loader must have finished relocating the library.
pub unsafe fn rebind(file: &Path, name: &CStr, function: usize) -> bool {
    type Request<'a> = (&'a Path, &'a CStr, usize);
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, request: *mut c_void) -> c_int {
        // SAFETY: the loader passes our request and a valid object, which stays loaded until we return.
        unsafe {
            let ((file, name, function), info) = (*request.cast::<Request>(), &*info);
            let segments = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let object = Object { base: info.dlpi_addr as usize, segments };
            if loader::path_of(info.dlpi_name) != file {
                return 0;
            }
            let sections = object.ranges(|segment| segment.p_type == libc::PT_DYNAMIC);
            let slots: Vec<_> =
                sections.flat_map(|it| Dynamic::new(object.base, it.start).slots(name)).collect();
            (!slots.is_empty() && slots.iter().all(|slot| object.write(*slot, function))).into()
        }
    }
    let mut request: Request = (file, name, function);
    // SAFETY: the request outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut request).cast()) != 0 }
}

impl Object<'_> {
    fn ranges(&self, wanted: impl Fn(&Elf64_Phdr) -> bool) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.segments.iter().filter(move |segment| wanted(segment)).map(|segment| {
            let start = self.base + segment.p_vaddr as usize;
            start..start + segment.p_memsz as usize
        })
    }

    /// Changes a slot by one store, so that a call in another thread reaches the old function or the new.
    unsafe fn write(&self, slot: usize, function: usize) -> bool {
        // SAFETY: `sysconf` has no preconditions.
        let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = |address: usize| address & !(size - 1);
        let mut data = self.ranges(|it| it.p_type == libc::PT_LOAD && it.p_flags == libc::PF_R | libc::PF_W);
        // The loader has made these pages read-only.
        let mut sealed = self.ranges(|segment| segment.p_type == libc::PT_GNU_RELRO);
        let is_sealed = sealed.any(|range| (page(range.start)..page(range.end)).contains(&slot));
        // SAFETY: the page holds only data, stays readable, and gets its protection back.
        let allow = |access| !is_sealed || unsafe { libc::mprotect(page(slot) as _, size, access) } == 0;
        if !slot.is_multiple_of(8)
            || !data.any(|range| range.contains(&slot))
            || !allow(PROT_READ | PROT_WRITE)
        {
            return false;
        }
        // SAFETY: the slot is aligned and writable, and the caller vouches for the function.
        unsafe { AtomicUsize::from_ptr(slot as _) }.store(function, Release);
        allow(PROT_READ);
        true
    }
}
