//! Finding out whether the process has a sanitizer.

use std::ffi::CStr;

use crate::interpose::c_library;

/// A function of a sanitizer, which is in the program or comes before the C library.
pub fn function(name: &CStr) -> Option<usize> {
    let mut links = c_library::links().take_while(|link| !link.is_c_library());
    links.find_map(|link| link.dynamic().definition(name))
}

/// Whether something watches the memory that we copy. A sanitizer that is linked statically may show no more.
pub fn is_watching() -> bool {
    function(c"memcpy").is_some()
}
