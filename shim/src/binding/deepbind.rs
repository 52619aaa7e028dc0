//! Libraries that the loader has bound straight to a driver or to the C library, and not to our exports.

use std::ffi::CStr;

use super::{names, warnings};
use crate::interpose::dynamic::Import;
use crate::interpose::objects::{self, Object};
use crate::interpose::vendor::Vendor;

/// The imports that we need to see and are the first to define, but that are not bound to us, or not yet.
fn bound_past_us(library: &Object, ours: Object) -> impl Iterator<Item = Import> {
    let is_needed = |name: &CStr| {
        names::is_drivers_name(name)
            || [c"dlsym", c"dlvsym", c"ioctl"].contains(&name)
            || crate::signals::exports().any(|next| next.name() == name)
    };
    let is_past_us =
        move |import: &Import| is_needed(import.name()) && import.value() != 0 && !ours.holds(import.value());
    let are_we_first =
        move |name: &CStr| ours.defines(name) && objects::find(|object| object.defines(name)) == Some(ours);
    library.dynamic().imports().filter(move |import| is_past_us(import) && are_we_first(import.name()))
}

pub fn may_bind_past_us(library: &Object, ours: Object) -> bool {
    bound_past_us(library, ours).next().is_some()
}

/// A library that was opened `RTLD_DEEPBIND` searches its own dependencies before us. Nothing tells whether one
/// was. But where a function has just one other definition, our export leads there, so any library may have it.
///
/// `library` must be relocated and stay loaded, and we must come before the C library.
pub fn bind_to_us(library: Object) {
    let Some(ours) = objects::here() else { return };
    for import in bound_past_us(&library, ours) {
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
            warnings::bound_deeply(library, name);
        }
    }
}
