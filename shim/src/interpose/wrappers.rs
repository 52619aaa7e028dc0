//! Other preloads that wrap `dlsym`. One that comes before us may go straight to the C library's, and its
//! answers would never pass us. So whoever asks for the C library's `dlsym` gets [`dlsym::direct`] instead.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::c_library::{self, DLSYM, Link};
use super::{copies, dlsym, objects, traces};

const NAME: &CStr = c"dlsym";

static IS_PREPARED: AtomicBool = AtomicBool::new(false);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static HAS_SEEN_A_LOOKUP: AtomicBool = AtomicBool::new(false);

fn direct() -> usize {
    dlsym::direct as *const () as usize
}

/// The first wrapper before us, unless another copy of this library sees to it.
fn before_us() -> Option<&'static Link> {
    let defines = |link: &Link, name| link.dynamic().definition(name).is_some();
    let is_spare = c_library::before_us()?.any(|link| defines(link, copies::MARK));
    c_library::before_us()?.find(|link| !is_spare && defines(link, NAME))
}

/// What to answer in place of `found`, if that is the C library's `dlsym`. A wrapper that comes after us gets
/// the real one, since we see its answers.
pub fn in_place_of(found: usize, caller: usize) -> Option<usize> {
    if found != DLSYM.address() && found != direct() {
        return None;
    }
    let mut is_past_us = false;
    let caller = objects::find(|object| {
        is_past_us |= object.is_here();
        object.holds(caller)
    });
    Some(if is_past_us && caller.is_some_and(|it| it.defines(NAME)) { DLSYM.address() } else { direct() })
}

/// Some wrappers read the C library's symbol table by themselves. If there is a wrapper before us, this
/// changes the entry that they will find. It allocates nothing.
pub fn prepare() {
    if IS_PREPARED.swap(true, Relaxed) || before_us().is_none() {
        return;
    }
    let real = DLSYM.address();
    let redirect = || {
        let library = objects::containing(real)?;
        let section = library.dynamic();
        let mut values =
            section.entries(NAME).map(|entry| (&raw const entry.st_value, entry.st_value as usize));
        let distance = direct().wrapping_sub(real);
        values.try_for_each(|(at, old)| {
            // SAFETY: readers add the value to the library's base, and get a function that acts as `dlsym`.
            unsafe { library.write(at as _, old.wrapping_add(distance)) }.then_some(())
        })
    };
    HAS_FAILED.store(traces::keeping_errno(redirect).is_none(), Relaxed);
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

/// The wrapper whose answers may not pass us.
pub fn unfollowed() -> Option<&'static Link> {
    HAS_FAILED.load(Relaxed).then(before_us).flatten()
}
