//! Our `dlvsym`, for HIP, whose functions have versions. Such a lookup never finds our exports, which have none.
//! As in `dlsym`, every other name is passed on by a jump.

use std::ffi::{CStr, c_char, c_void};
use std::mem;

use super::dlsym;
use super::routing::Routing;
use crate::hip;
use crate::interpose::Next;
use crate::interpose::c_library::DLVSYM;

static NEXT: Next = Next::new(c"dlvsym");

type Dlvsym = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> usize;

routed! {
    #[unsafe(no_mangle)]
    fn dlvsym by route
}

/// For other names this does not allocate: an allocator that is starting up may be the caller.
unsafe extern "C" fn route(
    caller: usize,
    handle: *mut c_void,
    name: *const c_char,
    version: *const c_char,
) -> Routing {
    // SAFETY: `dlvsym` demands a C string.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    // SAFETY: that is a `dlvsym`, and gets the caller's arguments.
    let ask = |dlvsym| unsafe { mem::transmute::<usize, Dlvsym>(dlvsym)(handle, name.as_ptr(), version) };
    // That is how interposers reach the C library past each other.
    let next = if name == c"dlsym" || name == c"dlvsym" { DLVSYM.address() } else { NEXT.address() };
    let answer = if name == c"dlsym" {
        dlsym::in_place_of(ask(next), caller)
    } else {
        let hook = hip::SYMBOLS.iter().find(|symbol| handle != libc::RTLD_NEXT && symbol.name == name);
        hook.and_then(|symbol| {
            let found = Some(ask(next)).filter(|found| *found != 0)?;
            sched_core::contain(|| symbol.substitute(found))
        })
    };
    answer.map_or(Routing::jump(next), Routing::answer)
}
