//! Other preloads that wrap `dlsym`. One that comes before us may go straight to the C library's, and its
//! answers would never pass us. So whoever asks for the C library's `dlsym` gets one of ours that leads
//! straight to it.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::interpose::c_library::{self, Link};
use crate::interpose::{Next, copies};

pub const NAME: &CStr = c"dlsym";

/// The `dlsym` after ours: a wrapper's, or the C library's.
pub static NEXT: Next = Next::new(NAME);

static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static HAS_SEEN_A_LOOKUP: AtomicBool = AtomicBool::new(false);

/// The first wrapper before us, unless another copy of this library sees to it.
pub fn before_us() -> Option<&'static Link> {
    let defines = |link: &Link, name| link.dynamic().definition(name).is_some();
    let is_spare = c_library::before_us()?.any(|link| defines(link, copies::MARK));
    c_library::before_us()?.find(|link| !is_spare && defines(link, NAME))
}

#[inline]
pub fn note_lookup() {
    if !HAS_SEEN_A_LOOKUP.load(Relaxed) {
        HAS_SEEN_A_LOOKUP.store(true, Relaxed);
    }
}

/// The wrapper that has passed no lookup on to us so far.
pub fn silent() -> Option<&'static Link> {
    (!HAS_SEEN_A_LOOKUP.load(Relaxed)).then(before_us).flatten()
}

/// To be called if the C library's symbol table could not be changed.
pub fn note_unfollowed() {
    HAS_FAILED.store(true, Relaxed);
}

/// The wrapper whose answers may not pass us.
pub fn unfollowed() -> Option<&'static Link> {
    HAS_FAILED.load(Relaxed).then(before_us).flatten()
}
