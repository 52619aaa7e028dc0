//! The C library's own functions. Both `dlsym` and `dlvsym` lead to us, and a sanitizer or an
//! allocator may be starting up, so this reads the loader's list. Nothing here allocates or locks.

use std::ffi::{CStr, c_char, c_int};
use std::iter;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::dynamic::Dynamic;

/// The public part of `struct link_map`, to which a handle of `dlopen` points.
#[repr(C)]
pub struct Link {
    base: usize,
    file: *const c_char,
    pub section: usize,
    next: *const Link,
}

/// `struct r_debug_extended`: the list of a namespace.
#[repr(C)]
pub struct List {
    /// 2 once there is another namespace, from glibc 2.35 on. Only then is there a `next`.
    pub version: c_int,
    pub first: *const Link,
    _for_debuggers: [usize; 3],
    pub next: *const List,
}

unsafe extern "C" {
    static _r_debug: List;
    safe static _DYNAMIC: [usize; 0];
}

/// Whether a file of this name is the C library. Some of that was in `libdl` before glibc 2.34.
pub fn has_name(name: &[u8]) -> bool {
    [&b"libc.so"[..], b"libc-2.", b"libdl.so", b"libdl-2."].iter().any(|it| name.starts_with(it))
}

impl Link {
    pub fn name(&self) -> &[u8] {
        // SAFETY: the loader's names are C strings.
        let path = if self.file.is_null() { c"" } else { unsafe { CStr::from_ptr(self.file) } };
        path.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default()
    }

    pub fn dynamic(&self) -> Dynamic {
        // SAFETY: a link lives as long as its library is loaded.
        unsafe { Dynamic::new(self.base, self.section) }
    }

    pub fn is_here(&self) -> bool {
        self.section == _DYNAMIC.as_ptr() as usize
    }

    pub fn is_c_library(&self) -> bool {
        has_name(self.name())
    }

    /// This one and those after it.
    ///
    /// # Safety
    /// None that is visited may be unloaded meanwhile.
    pub unsafe fn onwards(first: *const Self) -> impl Iterator<Item = &'static Self> {
        // SAFETY: the caller's promise.
        iter::successors(unsafe { first.as_ref() }, |link| unsafe { link.next.as_ref() })
    }
}

/// The program and its libraries, in the order in which they are searched. Stop at the C library.
pub fn links() -> impl Iterator<Item = &'static Link> {
    // SAFETY: the loader has made the list before any code runs, and the objects that a program starts with,
    // up to the C library's, are never taken out of it.
    unsafe { Link::onwards(_r_debug.first) }
}

/// The objects that come before us; `None` if the C library does, so that a program's calls of it never reach us.
pub fn before_us() -> Option<impl Iterator<Item = &'static Link>> {
    let is_in_front = links().take_while(|link| !link.is_c_library()).any(Link::is_here);
    is_in_front.then(|| links().take_while(|link| !link.is_here()))
}

/// The part of the C library that defines `name`.
pub fn defining(name: &CStr) -> Option<&'static Link> {
    links().find(|link| link.is_c_library() && link.dynamic().definition(name).is_some())
}

/// Keeps the first answer that is not zero.
pub fn remember(place: &AtomicUsize, find: impl FnOnce() -> usize) -> usize {
    if place.load(Acquire) == 0 {
        let _ = place.compare_exchange(0, find(), Release, Acquire);
    }
    place.load(Acquire)
}

pub struct Function(&'static CStr, AtomicUsize);

pub static DLSYM: Function = Function::new(c"dlsym");
pub static DLVSYM: Function = Function::new(c"dlvsym");
pub static ITERATE: Function = Function::new(c"dl_iterate_phdr");

impl Function {
    pub const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicUsize::new(0))
    }

    pub fn address(&self) -> usize {
        remember(&self.1, || defining(self.0).and_then(|link| link.dynamic().definition(self.0)).unwrap_or(0))
    }
}
