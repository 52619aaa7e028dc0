//! Making one loaded library call a function of ours, as it would have if it had searched us first.

use std::ffi::CStr;

use sched_core::settings::Settings;

use super::c_library;
use super::copies::is_spare;
use super::loader::Next;
use super::objects::{self, Object};

/// Has `library` call `function` for its import `name`. Tells whether it has that import.
///
/// # Safety
/// `function` must do what `name` does, and the loader must have finished relocating the library.
pub unsafe fn rebind(library: Object, name: &CStr, function: usize) -> bool {
    let slots: Vec<_> = library.dynamic().imports().filter(|import| import.name() == name).collect();
    // SAFETY: the caller's promise.
    !slots.is_empty() && slots.iter().all(|import| unsafe { library.write(import.slot, function) })
}

/// If we come after the C library, as behind a thin library, this makes every loaded library call our form of
/// `functions`, and returns `true`. A function that a third library defines is left alone.
/// To be called from a constructor.
pub fn step_before_c_library(functions: impl Iterator<Item = &'static Next>) -> bool {
    let is_behind = || c_library::before_us().is_none() && !is_spare() && !Settings::is_disabled();
    let Some(ours) = objects::here().filter(|_| is_behind()) else { return false };
    // Before glibc 2.34 `libpthread` defines some of these functions too.
    let is_c_library = |it: &Object| c_library::has_name(it.name()) || it.name().starts_with(b"libpthread");
    let (c_library, users): (Vec<_>, Vec<_>) =
        objects::filter(|object| *object != ours).into_iter().partition(is_c_library);
    for next in functions.filter(|next| !users.iter().any(|user| user.defines(next.name()))) {
        let real = c_library.iter().find_map(|part| part.dynamic().definition(next.name()));
        if let Some((real, export)) = real.zip(ours.dynamic().definition(next.name())) {
            next.lead_to(real);
            // SAFETY: ours leads to the only definition, and constructors run once all that is loaded is relocated.
            users.iter().for_each(|user| _ = unsafe { rebind(*user, next.name(), export) });
        }
    }
    true
}
