//! Programs that were built with a sanitizer. It must let them run, and find their bugs and none that it only
//! suspects in us. All this takes no option, and so replaces none of the user's or the program's.

mod heap;
mod order;
mod races;

use std::ffi::CStr;

pub use races::{hide_ourselves, unwatched};

use super::c_library;

/// A function of a sanitizer, which is in the program or comes before the C library.
fn function(name: &CStr) -> Option<usize> {
    let mut links = c_library::links().take_while(|link| !link.is_c_library());
    links.find_map(|link| link.dynamic().definition(name))
}

/// Whether something watches the memory that we copy. A sanitizer that is linked statically may show no more.
fn is_watching() -> bool {
    function(c"memcpy").is_some()
}
