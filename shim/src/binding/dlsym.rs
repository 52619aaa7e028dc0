//! Our `dlsym`. The real one decides by its return address where `RTLD_NEXT` and `RTLD_DEFAULT` search,
//! so every name but ours is passed on by a jump.

use std::ffi::{CStr, c_char, c_void};
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::names::{hooked, is_drivers, is_drivers_name};
use super::routing::Routing;
use super::{thin, warnings, weak, wrappers};
use crate::interpose::c_library::{DLSYM, Link};
use crate::interpose::loader::{self, Dlsym, Library};
use crate::interpose::{Symbol, copies, dlerror, objects};

routed! {
    #[unsafe(no_mangle)]
    fn dlsym by route_to_next
}

routed! {
    /// Given to whoever asks for the C library's own `dlsym`. Like that, it passes by other preloads' wrappers.
    fn direct by route_directly
}

unsafe extern "C" fn route_to_next(caller: usize, handle: *mut c_void, name: *const c_char) -> Routing {
    // SAFETY: the arguments of `dlsym`, and the next one exists, since the C library's does.
    unsafe { route(caller, handle, name, wrappers::NEXT.address()) }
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
        warnings::check_namespaces();
    }
    // A wrapper may have handles of its own making.
    if is_opened && next == DLSYM.address() {
        // SAFETY: the C library's handles are links.
        weak::check_at_lookup(unsafe { &*handle.cast::<Link>() });
    }
    // SAFETY: the caller's promise.
    let answer = unsafe {
        if is_drivers_name(name) {
            sched_core::contain(|| Some(set_dlerror(answer(hooked(name)?, handle, caller, next)?, name)))
                .flatten()
        } else if is_opened && name == c"dlsym" {
            let found = loader::lookup(handle, name);
            found.and_then(|found| in_place_of(found, caller)).map(|answer| set_dlerror(answer, name))
        } else if is_opened && name.to_bytes().first().is_some_and(u8::is_ascii_uppercase) {
            // The names of the C API begin with a capital.
            sched_core::contain(|| Some(set_dlerror(copies::own_function(handle, name)?, name))).flatten()
        } else {
            None
        }
    };
    answer.map_or(Routing::jump(next), Routing::answer)
}

/// Leaves `dlerror` as a lookup with this answer does. The answer may be zero only for a driver's function.
fn set_dlerror(answer: usize, name: &CStr) -> usize {
    dlerror::keeping_errno(|| if answer == 0 { loader::fail_to_find(name) } else { dlerror::clear_error() });
    answer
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
        if first != symbol.export() || loader::after_us(name).is_some() {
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

/// Whether our export is the first definition after the caller's own.
fn would_find_us_next(symbol: &Symbol, caller: usize) -> bool {
    let files = loader::files();
    // The program itself comes before every library.
    let place = |address| loader::file_of(address).map(|file| files.iter().position(|other| *other == file));
    // SAFETY: `RTLD_DEFAULT` is a valid handle.
    let first = unsafe { loader::lookup(libc::RTLD_DEFAULT, symbol.name) }.unwrap_or(0);
    let caller = place(caller);
    caller.is_some() && caller < place(symbol.export()) && (symbol.is_ours(first) || place(first) == caller)
}

fn direct_address() -> usize {
    direct as *const () as usize
}

/// What to answer in place of `found`, if that is the C library's `dlsym`. A wrapper that comes after us gets
/// the real one, since we see its answers.
pub fn in_place_of(found: usize, caller: usize) -> Option<usize> {
    if found != DLSYM.address() && found != direct_address() {
        return None;
    }
    let mut is_past_us = false;
    let caller = objects::find(|object| {
        is_past_us |= object.is_here();
        object.holds(caller)
    });
    Some(if is_past_us && caller.is_some_and(|it| it.defines(wrappers::NAME)) {
        DLSYM.address()
    } else {
        direct_address()
    })
}

/// Some wrappers read the C library's symbol table by themselves. If there is a wrapper before us, this
/// changes the entry that they will find. It allocates nothing.
pub fn prepare_for_wrappers() {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    if IS_PREPARED.swap(true, Relaxed) || wrappers::before_us().is_none() {
        return;
    }
    let real = DLSYM.address();
    let redirect = || {
        let library = objects::containing(real)?;
        let section = library.dynamic();
        let mut values =
            section.entries(wrappers::NAME).map(|entry| (&raw const entry.st_value, entry.st_value as usize));
        let distance = direct_address().wrapping_sub(real);
        values.try_for_each(|(at, old)| {
            // SAFETY: readers add the value to the library's base, and get a function that acts as `dlsym`.
            unsafe { library.write(at as _, old.wrapping_add(distance)) }.then_some(())
        })
    };
    if dlerror::keeping_errno(redirect).is_none() {
        wrappers::note_unfollowed();
    }
}
