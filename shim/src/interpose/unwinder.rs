//! Two unwinders. Needing `libgcc_s` would put the system's in place of a newer one that a plug-in brings, so a
//! static unwinder drives our own panics. But a thread's cancellation, or a C++ exception from a callback, passes
//! through a hook driven by the program's unwinder, and only that one understands its own state.
//!
//! `build.rs` has the linker send Rust's calls of the functions below here, and each goes on to the unwinder at work.

use std::arch::global_asm;
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::path::Path;
use std::{mem, ptr, thread};

use super::loader::Library;
use super::objects;

type Context = *mut c_void;
type Trace = unsafe extern "C" fn(Context, *mut c_void) -> c_int;
type Backtrace = unsafe extern "C" fn(Trace, *mut c_void) -> c_int;

const GO_ON: c_int = 0;
const STOP: c_int = 4;

#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {
    fn _Unwind_Backtrace(trace: Trace, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: Context) -> usize;
}

/// The innermost caller that is not in this library.
fn first_foreign_caller() -> Option<usize> {
    type Search = (Range<usize>, Option<usize>);
    unsafe extern "C" fn trace(context: Context, search: *mut c_void) -> c_int {
        // SAFETY: our own unwinder passes its context, and our search.
        let ((ours, found), caller) = unsafe { (&mut *search.cast::<Search>(), _Unwind_GetIP(context)) };
        *found = Some(caller).filter(|caller| !ours.contains(caller));
        if found.is_some() { STOP } else { GO_ON }
    }
    let mut search: Search = (objects::here()?.span(), None);
    // SAFETY: the search outlives the call.
    unsafe { _Unwind_Backtrace(trace, (&raw mut search).cast()) };
    search.1
}

/// The function `name` of the unwinder that has called our personality routine; `None` for our own.
fn foreign(name: &CStr) -> Option<usize> {
    if thread::panicking() {
        return None;
    }
    // The loader is not asked: its lock may be held by the thread that waits for this one to end.
    let exported = objects::containing(first_foreign_caller()?)?.dynamic().definition(name);
    exported.or_else(|| sched_core::contain(|| in_libgcc(name))?)
}

/// An unwinder that exports nothing comes from `-static-libgcc`, and `libgcc_s` understands its state.
fn in_libgcc(name: &CStr) -> Option<usize> {
    unsafe extern "C" fn stop(_: Context, _: *mut c_void) -> c_int {
        STOP
    }
    let library = mem::ManuallyDrop::new(Library::load(Path::new("libgcc_s.so.1")).ok()?);
    // SAFETY: that is its signature. An unwinder learns the sizes of the registers when it first unwinds.
    unsafe {
        mem::transmute::<usize, Backtrace>(library.symbol(c"_Unwind_Backtrace")?)(stop, ptr::null_mut())
    };
    library.symbol(name)
}

thread_local! {
    /// `_Unwind_Resume` of the foreign unwinder that last sent this thread to a destructor of ours.
    static RESUME: Cell<Option<usize>> = const { Cell::new(None) };
}

/// For `_Unwind_SetIP`, after which the unwinder is no longer on the stack.
fn foreign_and_landing(name: &CStr) -> Option<usize> {
    if !thread::panicking() {
        RESUME.set(foreign(c"_Unwind_Resume"));
    }
    foreign(name)
}

fn landed_from(_: &CStr) -> Option<usize> {
    RESUME.get().filter(|_| !thread::panicking())
}

macro_rules! wrap {
    ($($find:ident fn $name:ident($($param:ident: $type:ty),*) $(-> $answer:ty)?;)*) => {$(
        #[allow(non_snake_case, reason = "the names are the unwinder's")]
        mod $name {
            use super::*;

            unsafe extern "C-unwind" {
                #[link_name = concat!("__real_", stringify!($name))]
                fn own($($param: $type),*) $(-> $answer)?;
            }

            unsafe extern "C-unwind" fn choose($($param: $type),*) $(-> $answer)? {
                type Function = unsafe extern "C-unwind" fn($($type),*) $(-> $answer)?;
                // SAFETY: the name has one NUL, at its end. All unwinders give it this signature.
                unsafe {
                    let name = CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes());
                    $find(name).map_or(own as Function, |it| mem::transmute::<usize, Function>(it))($($param),*)
                }
            }

            // Rust would export a function that had this name.
            global_asm!(
                concat!(".pushsection .text.__wrap_", stringify!($name), ", \"ax\""),
                concat!(".globl __wrap_", stringify!($name)),
                concat!(".hidden __wrap_", stringify!($name)),
                concat!(".type __wrap_", stringify!($name), ", %function"),
                ".balign 4",
                concat!("__wrap_", stringify!($name), ":"),
                jump!(),
                ".popsection",
                choose = sym choose,
            );
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "endbr64; jmp {choose}"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "hint #34; b {choose}"
    };
}

wrap! {
    foreign fn _Unwind_GetLanguageSpecificData(context: Context) -> usize;
    foreign fn _Unwind_GetRegionStart(context: Context) -> usize;
    foreign fn _Unwind_GetTextRelBase(context: Context) -> usize;
    foreign fn _Unwind_GetDataRelBase(context: Context) -> usize;
    foreign fn _Unwind_GetIPInfo(context: Context, is_before: *mut c_int) -> usize;
    foreign fn _Unwind_SetGR(context: Context, register: c_int, value: usize);
    foreign_and_landing fn _Unwind_SetIP(context: Context, address: usize);
    landed_from fn _Unwind_Resume(exception: *mut c_void) -> !;
}
