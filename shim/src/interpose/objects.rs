//! The program and its libraries as they lie in memory. Only [`filter`] allocates, and only for what it finds.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Release;
use std::{mem, slice};

use libc::{Elf64_Phdr, PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, dl_phdr_info};

use super::c_library::ITERATE;
use super::dynamic::Dynamic;

pub type Visitor = unsafe extern "C-unwind" fn(*mut dl_phdr_info, usize, *mut c_void) -> c_int;
pub type Iterate = unsafe extern "C-unwind" fn(Visitor, *mut c_void) -> c_int;

/// Outside a visit, use only one that is known to stay loaded.
#[derive(Clone, Copy)]
pub struct Object {
    base: usize,
    file: *const c_char,
    segments: &'static [Elf64_Phdr],
    /// How many objects the process has ever loaded.
    pub loads: usize,
}

/// Visits them in the order of loading, until there is an answer. Meanwhile none is added or unloaded.
///
/// `visit` may visit them again, but must not call the loader, which takes its locks in the other order.
pub fn find_map<T>(mut visit: impl FnMut(Object) -> Option<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(Object) -> bool;
    unsafe extern "C-unwind" fn each(info: *mut dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid object, and our closure.
        unsafe { (*step.cast::<Step>())(Object::new(&*info)).into() }
    }
    let mut answer = None;
    let mut step: Step = &mut |object| {
        answer = visit(object);
        answer.is_some()
    };
    // SAFETY: that is the C library's `dl_iterate_phdr`, and the closure outlives the call.
    unsafe { mem::transmute::<usize, Iterate>(ITERATE.address())(each, (&raw mut step).cast()) };
    answer
}

pub fn find(mut is_wanted: impl FnMut(&Object) -> bool) -> Option<Object> {
    find_map(|object| Some(object).filter(&mut is_wanted))
}

pub fn for_each(mut visit: impl FnMut(Object)) {
    find_map(|object| {
        visit(object);
        None::<()>
    });
}

pub fn filter(mut is_wanted: impl FnMut(&Object) -> bool) -> Vec<Object> {
    let mut found = Vec::new();
    for_each(|object| found.extend(Some(object).filter(&mut is_wanted)));
    found
}

/// Runs `work` as a visit: while no object is added or unloaded.
pub fn frozen<T>(work: impl FnOnce() -> T) -> Option<T> {
    let mut work = Some(work);
    find_map(|_| work.take().map(|work| work()))
}

pub fn containing(address: usize) -> Option<Object> {
    find(|object| object.holds(address))
}

/// This very library.
pub fn here() -> Option<Object> {
    find(Object::is_here)
}

/// # Safety
/// `name` must be a C string.
pub unsafe fn path_of(name: *const c_char) -> PathBuf {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into()
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.segments.as_ptr() == other.segments.as_ptr()
    }
}

impl Object {
    /// # Safety
    /// `info` must come from the loader.
    pub unsafe fn new(info: &dl_phdr_info) -> Self {
        // SAFETY: the caller's promise.
        let segments = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        Self { base: info.dlpi_addr as usize, file: info.dlpi_name, segments, loads: info.dlpi_adds as usize }
    }

    /// Empty for the program.
    pub fn file(&self) -> PathBuf {
        // SAFETY: the loader's names are C strings.
        unsafe { path_of(self.file) }
    }

    /// The last part of that.
    pub fn name(&self) -> &[u8] {
        // SAFETY: the loader's names are C strings.
        unsafe { CStr::from_ptr(self.file) }
            .to_bytes()
            .rsplit(|byte| *byte == b'/')
            .next()
            .unwrap_or_default()
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.segments.iter().filter(move |segment| segment.p_type == kind).map(|segment| {
            let start = self.base.wrapping_add(segment.p_vaddr as usize);
            (start..start + segment.p_memsz as usize, segment.p_flags)
        })
    }

    /// From its first address to its last.
    pub fn span(&self) -> Range<usize> {
        let ranges = self.segments(libc::PT_LOAD).map(|(range, _)| range);
        ranges.reduce(|first, later| first.start..later.end).unwrap_or_default()
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|(range, _)| range.contains(&address))
    }

    pub fn is_here(&self) -> bool {
        self.holds(here as *const () as usize)
    }

    pub fn dynamic(&self) -> Dynamic {
        let section = self.segments(libc::PT_DYNAMIC).next().map_or(0, |(range, _)| range.start);
        // SAFETY: that is its section, and the object is loaded.
        unsafe { Dynamic::new(self.base, section) }
    }

    pub fn defines(&self, name: &CStr) -> bool {
        self.dynamic().definition(name).is_some()
    }

    /// Changes a word, even on a read-only page. One that is aligned changes by one store, so that another
    /// thread reads the old value or the new. Tells whether the system has allowed it.
    ///
    /// # Safety
    /// The value must suit the word's readers, and the loader must have finished relocating the object.
    pub unsafe fn write(&self, address: usize, value: usize) -> bool {
        let Some((_, flags)) = self.segments(libc::PT_LOAD).find(|(range, _)| range.contains(&address))
        else {
            return false;
        };
        // SAFETY: `sysconf` has no preconditions.
        let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = |address: usize| address & !(size - 1);
        // The loader has made these pages read-only.
        let mut sealed =
            self.segments(libc::PT_GNU_RELRO).map(|(range, _)| page(range.start)..page(range.end));
        let is_writable = flags & PF_W != 0 && !sealed.any(|range| range.contains(&address));
        let access = if flags & PF_X == 0 { PROT_READ } else { PROT_READ | PROT_EXEC };
        let (start, bytes) = (page(address), address + size_of::<usize>() - page(address));
        // SAFETY: the page loses no access, and gets its protection back.
        let allow = |access| is_writable || unsafe { libc::mprotect(start as _, bytes, access) } == 0;
        if !allow(access | PROT_WRITE) {
            return false;
        }
        let word = address as *mut usize;
        // SAFETY: the word is writable, and the caller vouches for the value.
        unsafe {
            if word.is_aligned() {
                AtomicUsize::from_ptr(word).store(value, Release);
            } else {
                word.write_unaligned(value);
            }
        }
        allow(access);
        true
    }
}
