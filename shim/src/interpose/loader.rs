//! Asking the dynamic loader, past our own `dlsym` and anyone else's, and without a trace for the program.

use std::error::Error;
use std::ffi::{CStr, c_char, c_void};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Release;

use libloading::os::unix;

use super::c_library::{DLSYM, remember};
use super::dlerror::keeping_dlerror;
use super::objects::{self, path_of};

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> usize;

/// The C library's `dlsym`, called from this library.
///
/// # Safety
/// `handle` must be one that `dlsym` takes.
unsafe fn ask(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: that is `dlsym` or null, and the caller vouches for the handle.
    let found = unsafe { mem::transmute::<usize, Option<Dlsym>>(DLSYM.address())?(handle, name.as_ptr()) };
    // Looking at the answer also rules out a tail call, after which the caller would not be us.
    Some(std::hint::black_box(found)).filter(|found| *found != 0)
}

/// # Safety
/// `handle` must be one that `dlsym` takes.
pub unsafe fn lookup(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the caller's promise.
    keeping_dlerror(|| unsafe { ask(handle, name) })
}

/// The definition that ours hides.
pub fn after_us(name: &CStr) -> Option<usize> {
    // SAFETY: `RTLD_NEXT` is a valid handle.
    unsafe { lookup(libc::RTLD_NEXT, name) }
}

/// Leaves an error for `dlerror`, about a name that the C library lacks. With `RTLD_NEXT` an old one leaves none.
pub fn fail_to_find(name: &CStr) {
    // Closing it would clear the error.
    if let Some(c_library) = Library::containing(DLSYM.address()).map(mem::ManuallyDrop::new) {
        // SAFETY: the handle is open.
        unsafe { ask(c_library.0 as _, name) };
    }
}

/// A function of the C library that we interpose.
pub struct Next(&'static CStr, AtomicUsize);

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicUsize::new(0))
    }

    #[inline]
    pub fn address(&self) -> usize {
        remember(&self.1, || after_us(self.0).or_else(|| self.first()).unwrap_or(0))
    }

    pub fn name(&self) -> &CStr {
        self.0
    }

    pub(super) fn lead_to(&self, address: usize) {
        self.1.store(address, Release);
    }

    fn first(&self) -> Option<usize> {
        // SAFETY: `RTLD_DEFAULT` is a valid handle.
        unsafe { lookup(libc::RTLD_DEFAULT, self.0) }
    }

    /// If programs' calls of this function never reach ours, this makes ours lead to the definition that they do reach,
    /// which may be another preload's, and returns `true`.
    pub fn go_first(&self) -> bool {
        let first = self.first().filter(|_| !we_precede(&["libc.so"]));
        first.inspect(|first| self.lead_to(*first)).is_some()
    }
}

/// The file of the loaded object that `address` is in.
pub fn file_of(address: usize) -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address, and on success has filled `info` with a C string for the file.
    unsafe {
        (libc::dladdr(address as _, info.as_mut_ptr()) != 0).then(|| path_of(info.assume_init().dli_fname))
    }
}

/// Whether `address` is in this very library.
pub fn is_here(address: usize) -> bool {
    file_of(address) == own_file()
}

fn own_file() -> Option<PathBuf> {
    file_of(own_file as *const () as usize)
}

/// Whether we were loaded before every library whose name has one of these beginnings. Of the libraries
/// that a program starts with, the earlier ones are searched first.
pub fn we_precede(beginnings: &[&str]) -> bool {
    let own = own_file();
    let is_other = |file: &PathBuf| beginnings.iter().any(|beginning| is_named(file, beginning));
    files().into_iter().take_while(|file| !is_other(file)).any(|file| Some(file) == own)
}

/// The files of the loaded libraries, in the order of loading.
pub fn files() -> Vec<PathBuf> {
    let mut files = Vec::new();
    objects::for_each(|object| files.push(object.file()));
    files.retain(|file| !file.as_os_str().is_empty());
    files
}

pub fn is_named(file: &Path, beginning: &str) -> bool {
    file.file_name().is_some_and(|name| name.as_bytes().starts_with(beginning.as_bytes()))
}

/// A loaded library. It stays so while this lives.
#[derive(PartialEq)]
pub struct Library(usize);

impl Library {
    /// Loads a vendor's library, as the program would have.
    pub fn load(file: &Path) -> Result<Self, String> {
        // SAFETY: the program has asked for a library of this name, and so for its constructors to run.
        let opened = keeping_dlerror(|| unsafe {
            unix::Library::open(Some(file), unix::RTLD_LOCAL | unix::RTLD_LAZY)
        });
        let cause =
            |why: libloading::Error| why.source().map_or_else(|| why.to_string(), ToString::to_string);
        opened.map(|library| Self(library.into_raw() as usize)).map_err(cause)
    }

    /// The library in `file`, if it is loaded already.
    pub(super) fn open(file: &Path) -> Option<Self> {
        // SAFETY: with `RTLD_NOLOAD` no code of the library runs.
        let opened = keeping_dlerror(|| unsafe {
            unix::Library::open(Some(file), libc::RTLD_NOLOAD | unix::RTLD_LAZY)
        });
        opened.ok().map(|library| Self(library.into_raw() as usize))
    }

    /// The loaded libraries whose file names start with `beginning`.
    pub(super) fn all(beginning: &str) -> Vec<Self> {
        files().iter().filter(|file| is_named(file, beginning)).filter_map(|file| Self::open(file)).collect()
    }

    pub fn own() -> Option<Self> {
        Self::open(&own_file()?)
    }

    pub fn containing(address: usize) -> Option<Self> {
        Self::open(&file_of(address)?)
    }

    /// The definition in this library, or in one that it needs.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open.
        unsafe { lookup(self.0 as _, name) }
    }
}

/// Keeps the library that `address` is in loaded for good.
pub fn pin(address: usize) {
    mem::forget(Library::containing(address));
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle came from `into_raw`, and is closed once.
        keeping_dlerror(|| drop(unsafe { unix::Library::from_raw(self.0 as _) }));
    }
}
