//! What is known of the thin libraries (`shim/thin`) that the process has loaded.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::loader;
use super::objects::Object;
use super::vendor::{VENDORS, Vendor};

/// Whether one has asked us for its real library.
pub static IS_ATTACHED: AtomicBool = AtomicBool::new(false);

/// Whether a program's calls of a driver come to us: by a preload, by being linked early, or by a thin library.
pub fn is_in_front() -> bool {
    IS_ATTACHED.load(Relaxed) || loader::we_precede(&Vendor::stems().chain(["libc.so"]).collect::<Vec<_>>())
}

/// Whether `object` is a thin library, and has nothing behind its export `name`.
pub fn lacks(object: &Object, name: &CStr) -> bool {
    let mut known = VENDORS.iter().filter_map(|vendor| vendor.unbacked.get());
    known.any(|(address, names)| object.holds(*address) && names.contains(&name))
}
