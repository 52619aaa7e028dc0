//! Our `dlvsym`, for HIP, whose functions have versions. Such a lookup never finds our exports, which have none.
//! As in `dlsym`, every other name is passed on by a jump.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem;

use super::dlsym::Routing;
use super::dynamic::Dynamic;
use super::loader::{self, Next};
use crate::hip;

static NEXT: Next = Next::new(c"dlvsym");

type Dlvsym = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> usize;

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "call {route}",
        "mov r11, rdx",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "mov rdx, [rsp + 16]",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "test r11, r11",
        "jz 2f",
        "jmp r11",
        "2: ret",
        ".cfi_endproc",
        route = sym route,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void {
    naked_asm!(
        "hint #34", // bti c
        "stp x29, x30, [sp, #-48]!",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]",
        "str x2, [sp, #32]",
        "bl {route}",
        "mov x16, x1",
        "cbz x16, 2f",
        "ldp x0, x1, [sp, #16]",
        "ldr x2, [sp, #32]",
        "ldp x29, x30, [sp], #48",
        "br x16",
        "2: ldp x29, x30, [sp], #48",
        "ret",
        route = sym route,
    )
}

/// For other names this neither allocates nor locks: an allocator that is starting up may be the caller.
unsafe extern "C" fn route(handle: *mut c_void, name: *const c_char, version: *const c_char) -> Routing {
    // SAFETY: `dlvsym` demands a C string.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    // That is how interposers, we among them, reach the C library past each other.
    if name == c"dlsym" || name == c"dlvsym" {
        return Routing { answer: 0, jump_to: in_c_library() };
    }
    let hook = hip::SYMBOLS.iter().find(|symbol| handle != libc::RTLD_NEXT && symbol.name == name);
    let answer = hook.and_then(|symbol| {
        // SAFETY: the next `dlvsym` exists, since the C library's does, and gets the caller's arguments.
        let found =
            unsafe { mem::transmute::<usize, Dlvsym>(NEXT.address())(handle, name.as_ptr(), version) };
        let answer = (found != 0).then(|| sched_core::contain(|| symbol.substitute(found)))?;
        loader::clear_error();
        answer
    });
    Routing { answer: answer.unwrap_or(0), jump_to: if answer.is_some() { 0 } else { NEXT.address() } }
}

/// The public part of `struct link_map`.
#[repr(C)]
struct Object {
    base: usize,
    file: *const c_char,
    dynamic: usize,
    next: *const Object,
}

/// The start of `struct r_debug`.
#[repr(C)]
struct Objects {
    version: c_int,
    first: *const Object,
}

unsafe extern "C" {
    static _r_debug: Objects;
}

/// The C library's `dlvsym`. Both ways to ask the loader for it lead to us, and a sanitizer may own
/// `dl_iterate_phdr` and not be ready, so this reads the loader's list.
fn in_c_library() -> usize {
    // SAFETY: the loader has made the list before any code runs, and the objects that a program starts with,
    // up to the C library's, are never taken out of it.
    unsafe {
        let objects = std::iter::successors(_r_debug.first.as_ref(), |object| object.next.as_ref());
        let is_c_library = |object: &&Object| {
            let path = if object.file.is_null() { c"" } else { CStr::from_ptr(object.file) }.to_bytes();
            let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
            // It was in `libdl` before glibc 2.34.
            [&b"libc.so"[..], b"libc-2.", b"libdl.so", b"libdl-2."]
                .iter()
                .any(|start| name.starts_with(start))
        };
        let dlvsym = |object: &Object| Dynamic::new(object.base, object.dynamic).definition(c"dlvsym");
        objects.filter(is_c_library).find_map(dlvsym).unwrap_or(0)
    }
}
