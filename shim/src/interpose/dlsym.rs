//! Our `dlsym`. The real one decides by its return address where `RTLD_NEXT` and `RTLD_DEFAULT` search,
//! so every name but ours is passed on by a jump, which leaves that address as it was.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};
use std::mem;

use super::loader::{self, Dlsym, Library, Next};
use super::{Symbol, copies, thin, vendor};
use crate::{ascend, cuda, hip, opencl};

pub static NEXT: Next = Next::new(c"dlsym");

/// Returned in two registers.
#[repr(C)]
pub struct Routing {
    pub answer: usize,
    /// If this is not zero, it answers instead.
    pub jump_to: usize,
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "mov rdx, [rsp]",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "call {route}",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "test rdx, rdx",
        "jz 2f",
        "jmp rdx",
        "2: ret",
        ".cfi_endproc",
        route = sym route,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    naked_asm!(
        "hint #34", // bti c
        "stp x29, x30, [sp, #-32]!",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]",
        "mov x2, x30",
        "bl {route}",
        "mov x16, x1",
        "cbz x16, 2f",
        "ldp x0, x1, [sp, #16]",
        "ldp x29, x30, [sp], #32",
        "br x16",
        "2: ldp x29, x30, [sp], #32",
        "ret",
        route = sym route,
    )
}

/// For other names this neither allocates nor locks: an allocator that is starting up may be the caller.
unsafe extern "C" fn route(handle: *mut c_void, name: *const c_char, caller: usize) -> Routing {
    // SAFETY: `dlsym` demands a C string.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    let is_opened = handle != libc::RTLD_NEXT && handle != libc::RTLD_DEFAULT;
    let answer = match hooked(name) {
        // SAFETY: `dlsym` demands a valid handle.
        Some(symbol) => sched_core::contain(|| unsafe { answer(symbol, handle, caller) }),
        // The names of the C API begin with a capital.
        None if is_opened && name.to_bytes().first().is_some_and(u8::is_ascii_uppercase) => {
            // SAFETY: as above.
            sched_core::contain(|| unsafe { copies::own_function(handle, name) })
        }
        None => None,
    };
    match answer.flatten() {
        Some(answer) => Routing { answer, jump_to: 0 },
        None => Routing { answer: 0, jump_to: NEXT.address() },
    }
}

pub fn hooked(name: &CStr) -> Option<&'static Symbol> {
    let symbols = match name.to_bytes() {
        [b'c', b'u', b'A'..=b'Z', ..] => cuda::SYMBOLS,
        [b'c', b'l', b'A'..=b'Z', ..] => opencl::SYMBOLS,
        [b'h', b'i', b'p', b'A'..=b'Z', ..] | [b'_', b'Z', b'2', b'4', b'h', b'i', b'p', ..] => hip::SYMBOLS,
        [b'a', b'c', b'l', b'a'..=b'z' | b'A'..=b'Z', ..] => return ascend::symbol(name),
        [b'z', b'e', b'A'..=b'Z', ..] => crate::levelzero::SYMBOLS,
        _ => return None,
    };
    symbols.iter().copied().find(|symbol| symbol.name == name)
}

/// `None` leaves the answer to the next `dlsym`, and zero comes with an error for `dlerror`.
///
/// # Safety
/// `handle` must be one that `dlsym` takes.
unsafe fn answer(symbol: &Symbol, handle: *mut c_void, caller: usize) -> Option<usize> {
    let name = symbol.name;
    if handle == libc::RTLD_NEXT {
        return (would_find_us_next(symbol, caller) && loader::after_us(name).is_none()).then_some(0);
    }
    // SAFETY: the caller's promise.
    let first = unsafe { loader::lookup(handle, name) }?;
    let answer = if symbol.is_ours(first) {
        // A thin library may answer with one of our other entries.
        if first != symbol.entries[0] as usize || loader::after_us(name).is_some() {
            return None;
        }
        let callers_own = Library::containing(caller)
            .filter(|_| handle == libc::RTLD_DEFAULT)
            .and_then(|library| library.symbol(name));
        match callers_own.filter(|found| !symbol.is_ours(*found)) {
            Some(found) => symbol.substitute(found),
            None => return Some(loader::after_us(name).unwrap_or(0)),
        }
    } else if is_drivers(symbol, first) {
        // Another preload's `dlsym` may put a wrapper of its own in between.
        // SAFETY: the next `dlsym` exists, since the C library's does. The caller vouches for the handle.
        match unsafe { mem::transmute::<usize, Dlsym>(NEXT.address())(handle, name.as_ptr()) } {
            0 => return Some(0),
            found => symbol.substitute(found),
        }
    } else {
        if name == c"clGetExtensionFunctionAddress" {
            thin::note_opencl_driver(first);
        }
        return None;
    };
    loader::clear_error();
    Some(answer)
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
