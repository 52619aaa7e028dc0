//! The address sanitizer ends a program in which it is not the first library, because an earlier one could hide the C
//! library's functions from it. Ours all lead to the next definition. So where it asks for the list of libraries,
//! we come last.

use std::ffi::{CStr, c_int, c_void};
use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::dl_phdr_info;

use super::dlsym;
use super::routing::Routing;
use crate::interpose::c_library::{self, ITERATE, remember};
use crate::interpose::objects::{self, Iterate, Object, Visitor};

const NAME: &CStr = c"dl_iterate_phdr";

static NEXT: AtomicUsize = AtomicUsize::new(0);
/// Where the address sanitizer's library begins and ends. Both are zero if there is none.
static SPAN: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

routed! {
    #[unsafe(no_mangle)]
    fn dl_iterate_phdr by route
}

/// This never allocates: the sanitizer's allocator is not ready when it asks.
extern "C" fn route(caller: usize) -> Routing {
    let next = remember(&NEXT, find_next);
    let is_sanitizer = (SPAN[0].load(Relaxed)..SPAN[1].load(Relaxed)).contains(&caller);
    Routing::jump(if is_sanitizer { with_us_last as *const () as usize } else { next })
}

#[cold]
fn find_next() -> usize {
    // A wrapper of `dlsym` may be looking for the C library.
    dlsym::prepare_for_wrappers();
    if c_library::before_us().is_none() {
        return ITERATE.address();
    }
    let is_sanitizer = |it: &Object| {
        [&b"libasan.so"[..], b"libclang_rt.asan"].iter().any(|name| it.name().starts_with(name))
    };
    let span = objects::find_map(|object| is_sanitizer(&object).then(|| object.span())).unwrap_or_default();
    SPAN[0].store(span.start, Relaxed);
    SPAN[1].store(span.end, Relaxed);
    let mut later = c_library::links().skip_while(|link| !link.is_here()).skip(1);
    later.find_map(|link| link.dynamic().definition(NAME)).unwrap_or_else(|| ITERATE.address())
}

unsafe extern "C-unwind" fn with_us_last(visit: Visitor, data: *mut c_void) -> c_int {
    /// The caller's arguments, and whether this round is ours.
    type Round = (Visitor, *mut c_void, bool);
    unsafe extern "C-unwind" fn each(info: *mut dl_phdr_info, size: usize, round: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid object and our round, and the visitor gets what it expects.
        unsafe {
            let (visit, data, is_ours) = *round.cast::<Round>();
            if Object::new(&*info).is_ours() == is_ours { visit(info, size, data) } else { 0 }
        }
    }
    // SAFETY: `route` has found the next `dl_iterate_phdr`, and the round outlives the call.
    let run = |mut round: Round| unsafe {
        mem::transmute::<usize, Iterate>(NEXT.load(Relaxed))(each, (&raw mut round).cast())
    };
    match run((visit, data, false)) {
        0 => run((visit, data, true)),
        stopped => stopped,
    }
}
