//! Our `dlsym`. The real one decides by its return address where `RTLD_NEXT` and `RTLD_DEFAULT` search,
//! so every name but ours is passed on by a jump.

use std::ffi::{CStr, c_char, c_void};
use std::mem;

use super::c_library::{DLSYM, Link};
use super::loader::{self, Dlsym, Library, Next};
use super::routing::Routing;
use super::{Symbol, copies, escapes, thin, traces, vendor, weak, wrappers};
use crate::{ascend, cuda, hip, opencl};

pub static NEXT: Next = Next::new(c"dlsym");

routed! {
    #[unsafe(no_mangle)]
    fn dlsym by route_to_next
}

routed! {
    /// For those who have asked for the C library's own. It passes other wrappers by, as that does.
    pub fn direct by route_directly
}

unsafe extern "C" fn route_to_next(caller: usize, handle: *mut c_void, name: *const c_char) -> Routing {
    // SAFETY: the arguments of `dlsym`, and the next one exists, since the C library's does.
    unsafe { route(caller, handle, name, NEXT.address()) }
}

unsafe extern "C" fn route_directly(caller: usize, handle: *mut c_void, name: *const c_char) -> Routing {
    // SAFETY: the arguments of `dlsym`.
    unsafe { route(caller, handle, name, DLSYM.address()) }
}

/// For other names this neither allocates nor locks: an allocator that is starting up may be the caller.
///
/// # Safety
/// `next` must be a `dlsym` that takes these arguments.
unsafe fn route(caller: usize, handle: *mut c_void, name: *const c_char, next: usize) -> Routing {
    // SAFETY: `dlsym` demands a C string.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    let is_opened = handle != libc::RTLD_NEXT && handle != libc::RTLD_DEFAULT;
    wrappers::note_lookup();
    if is_opened {
        escapes::check_namespaces();
    }
    // A wrapper may have handles of its own making.
    if is_opened && next == DLSYM.address() {
        // SAFETY: the C library's handles are links.
        weak::catch_up(unsafe { &*handle.cast::<Link>() });
    }
    // SAFETY: the caller's promise.
    let answer = unsafe {
        if is_drivers_name(name) {
            sched_core::contain(|| Some(settle(answer(hooked(name)?, handle, caller, next)?, name))).flatten()
        } else if is_opened && name == c"dlsym" {
            let found = loader::lookup(handle, name);
            found.and_then(|found| wrappers::in_place_of(found, caller)).map(|answer| settle(answer, name))
        } else if is_opened && name.to_bytes().first().is_some_and(u8::is_ascii_uppercase) {
            // The names of the C API begin with a capital.
            sched_core::contain(|| Some(settle(copies::own_function(handle, name)?, name))).flatten()
        } else {
            None
        }
    };
    answer.map_or(Routing::jump(next), Routing::answer)
}

/// Leaves `dlerror` as a lookup with this answer does. Zero is for the name of a driver's function.
fn settle(answer: usize, name: &CStr) -> usize {
    traces::keeping_errno(|| if answer == 0 { loader::fail_to_find(name) } else { traces::clear_error() });
    answer
}

/// Whether the name begins as those of a driver's functions do.
pub fn is_drivers_name(name: &CStr) -> bool {
    symbols_like(name).is_some()
}

/// The hooks of the back end whose names begin so. Ascend makes most of its own on demand.
fn symbols_like(name: &CStr) -> Option<&'static [&'static Symbol]> {
    Some(match name.to_bytes() {
        [b'c', b'u', b'A'..=b'Z', ..] => cuda::SYMBOLS,
        [b'c', b'l', b'A'..=b'Z', ..] => opencl::SYMBOLS,
        [b'h', b'i', b'p', b'A'..=b'Z', ..] | [b'_', b'Z', b'2', b'4', b'h', b'i', b'p', ..] => hip::SYMBOLS,
        [b'a', b'c', b'l', b'a'..=b'z' | b'A'..=b'Z', ..] => &[],
        [b'z', b'e', b'A'..=b'Z', ..] => crate::levelzero::SYMBOLS,
        _ => return None,
    })
}

pub fn hooked(name: &CStr) -> Option<&'static Symbol> {
    match symbols_like(name)? {
        [] => ascend::symbol(name),
        symbols => symbols.iter().copied().find(|symbol| symbol.name == name),
    }
}

/// `None` leaves the answer to `next`, and zero means that there is no such function.
///
/// # Safety
/// `next` must be a `dlsym` that takes `handle`.
unsafe fn answer(symbol: &Symbol, handle: *mut c_void, caller: usize, next: usize) -> Option<usize> {
    let name = symbol.name;
    if handle == libc::RTLD_NEXT {
        return (would_find_us_next(symbol, caller) && loader::after_us(name).is_none()).then_some(0);
    }
    // SAFETY: the caller's promise.
    let first = unsafe { loader::lookup(handle, name) }?;
    if symbol.is_ours(first) {
        // A thin library may answer with one of our other entries.
        if first != symbol.entries[0] as usize || loader::after_us(name).is_some() {
            return None;
        }
        let callers_own = Library::containing(caller)
            .filter(|_| handle == libc::RTLD_DEFAULT)
            .and_then(|library| library.symbol(name));
        Some(callers_own.filter(|found| !symbol.is_ours(*found)).map_or(0, |found| symbol.substitute(found)))
    } else if is_drivers(symbol, first) {
        // Another preload's `dlsym` may put a wrapper of its own in between, or refuse.
        // SAFETY: the caller's promise.
        let found = unsafe { mem::transmute::<usize, Dlsym>(next)(handle, name.as_ptr()) };
        (found != 0).then(|| symbol.substitute(found))
    } else {
        if name == c"clGetExtensionFunctionAddress" {
            thin::note_opencl_driver(first);
        }
        None
    }
}

/// An OpenCL loader looks the same names up in each vendor's library, and must get the vendor's own.
fn is_drivers(symbol: &Symbol, address: usize) -> bool {
    [cuda::LIBRARY, hip::LIBRARY, ascend::LIBRARY, ascend::OPERATORS].contains(&symbol.library)
        || vendor::is_in_driver(address, symbol.library)
}

/// Whether our export is the first definition after the caller's own.
fn would_find_us_next(symbol: &Symbol, caller: usize) -> bool {
    let files = loader::files();
    // The program itself comes before every library.
    let place = |address| loader::file_of(address).map(|file| files.iter().position(|other| *other == file));
    // SAFETY: `RTLD_DEFAULT` is a valid handle.
    let first = unsafe { loader::lookup(libc::RTLD_DEFAULT, symbol.name) }.unwrap_or(0);
    let caller = place(caller);
    caller.is_some()
        && caller < place(symbol.entries[0] as usize)
        && (symbol.is_ours(first) || place(first) == caller)
}
