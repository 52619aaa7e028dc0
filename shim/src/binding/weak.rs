//! Programs that probe for a driver by a weak symbol. The loader binds such a reference to our export even if
//! no driver has the function, so we put back the null that the program would have found.

use std::ffi::CStr;

use super::names;
use crate::interpose::c_library::Link;
use crate::interpose::dynamic::{DT_INIT, Dynamic, Import};
use crate::interpose::objects::{self, Object};
use crate::interpose::{loader, thin};

/// The weak references to drivers' functions that are not null.
fn probes(library: Dynamic) -> impl Iterator<Item = Import> {
    library.addresses_taken().filter(|it| it.is_weak && names::is_drivers_name(it.name()) && it.value() != 0)
}

pub fn has_probes(object: &Object) -> bool {
    probes(object.dynamic()).next().is_some()
}

/// `object` must be relocated, and stay loaded.
pub fn clear_unbacked_probes(object: Object) {
    for probe in probes(object.dynamic()).filter(|probe| is_unbacked(object, probe)) {
        let program = objects::find(|_| true).unwrap_or(object);
        let copy = program.dynamic().copy_of(object.dynamic(), probe.slot);
        // SAFETY: whoever reads a weak reference is ready for null, and the copy is one of that reference.
        unsafe {
            copy.map(|copy| program.write(copy, 0));
            object.write(probe.slot, 0);
        }
    }
}

/// A library that was linked without the C library's start files does not call `__gmon_start__`, so its probes are
/// cleared when the program looks something up in it. For other libraries this neither allocates nor locks.
pub fn check_at_lookup(opened: &Link) {
    let library = opened.dynamic();
    if library.value(DT_INIT).is_none() && probes(library).next().is_some() {
        sched_core::contain(|| objects::containing(opened.section).map(clear_unbacked_probes));
    }
}

/// Whether the probe has found something of ours with nothing behind it.
fn is_unbacked(user: Object, probe: &Import) -> bool {
    let (name, found) = (probe.name(), probe.value());
    let is_export = |it: &Object| it.is_ours() && it.dynamic().definition(name) == Some(found);
    if objects::find(is_export).is_none() {
        return objects::find(|object| object.holds(found) && thin::lacks(object, name)).is_some();
    }
    let has_it = |object: &Object| object.defines(name) && !object.is_ours() && !thin::lacks(object, name);
    // A driver that was opened `RTLD_LOCAL` is seen by the libraries that the same `dlopen` has asked for.
    let is_local = || {
        let around = with_dependents(vec![user]);
        with_dependents(objects::filter(has_it)).iter().any(|object| around.contains(object))
    };
    objects::find(has_it).is_none()
        || (loader::after_us(name).is_none() && objects::frozen(is_local) == Some(false))
}

/// Adds the objects that need one of `found`, directly or not.
fn with_dependents(mut found: Vec<Object>) -> Vec<Object> {
    let mut done = 0;
    while let Some(&library) = found.get(done) {
        let section = library.dynamic();
        let is_it = |needed: &CStr| {
            section.soname() == Some(needed)
                || needed.to_bytes().rsplit(|byte| *byte == b'/').next() == Some(library.name())
        };
        let dependents = objects::filter(|it| !found.contains(it) && it.dynamic().needed().any(is_it));
        found.extend(dependents);
        done += 1;
    }
    found
}
