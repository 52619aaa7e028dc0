//! Making one loaded library call a function of ours, as it would have if it had searched us first.

use std::ffi::CStr;

use sched_core::settings::Settings;

use super::dynamic::Import;
use super::objects::{self, Object};
use super::vendor::Vendor;
use super::{Next, c_library, dlsym, escapes};

/// Has `library` call `function` for its import `name`. Tells whether it has that import.
///
/// # Safety
/// `function` must do what `name` does, and the loader must have finished relocating the library.
pub unsafe fn rebind(library: Object, name: &CStr, function: usize) -> bool {
    let slots: Vec<_> = library.dynamic().imports().filter(|import| import.name() == name).collect();
    // SAFETY: the caller's promise.
    !slots.is_empty() && slots.iter().all(|import| unsafe { library.write(import.slot, function) })
}

/// Where we come after the C library, as behind a thin library, has all that is loaded call our form of `functions`, and
/// says so. One that another library defines too is left to that. To be called from a constructor.
pub fn step_before_c_library(functions: impl Iterator<Item = &'static Next>) -> bool {
    let is_behind = || c_library::before_us().is_none() && !super::is_spare() && !Settings::is_disabled();
    let Some(ours) = objects::here().filter(|_| is_behind()) else { return false };
    let is_c_library = |object: &Object| {
        ["libc.so", "libc-2.", "libpthread"].iter().any(|it| object.name().starts_with(it.as_bytes()))
    };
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

/// The imports that we need to see and are the first to define, but that are not bound to us, or not yet.
fn stray(library: &Object, ours: Object) -> impl Iterator<Item = Import> {
    let is_needed = |name: &CStr| {
        dlsym::is_drivers_name(name)
            || [c"dlsym", c"dlvsym", c"ioctl"].contains(&name)
            || crate::signals::exports().any(|next| next.name() == name)
    };
    let is_stray =
        move |import: &Import| is_needed(import.name()) && import.value() != 0 && !ours.holds(import.value());
    let are_we_first =
        move |name: &CStr| ours.defines(name) && objects::find(|object| object.defines(name)) == Some(ours);
    library.dynamic().imports().filter(move |import| is_stray(import) && are_we_first(import.name()))
}

pub fn may_bind_past_us(library: &Object, ours: Object) -> bool {
    stray(library, ours).next().is_some()
}

/// A library that was opened `RTLD_DEEPBIND` searches its own dependencies before us. Nothing tells whether one
/// was. But where a function has just one other definition, our export leads there, so any library may have it.
///
/// `library` must be relocated and stay loaded, and we must come before the C library.
pub fn bind_to_us(library: Object) {
    let Some(ours) = objects::here() else { return };
    for import in stray(&library, ours) {
        let (name, bound) = (import.name(), import.value());
        let is_unbound = import.is_for_calls && library.holds(bound);
        let others = objects::filter(|object| object.defines(name) && *object != ours);
        match (&others[..], ours.dynamic().definition(name)) {
            ([only], Some(export)) if only.holds(bound) || is_unbound => {
                // SAFETY: the export does what the only other definition does.
                unsafe { library.write(import.slot, export) };
            }
            _ => {}
        }
        if others.iter().any(|other| other.holds(import.value()) && Vendor::of_file(other.name()).is_some()) {
            escapes::bound_deeply(library, name);
        }
    }
}
