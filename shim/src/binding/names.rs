//! From a function's name to its hook, in whichever back end.

use std::ffi::CStr;

use crate::interpose::{Symbol, vendor};
use crate::{ascend, cuda, hip, levelzero, nvml, opencl};

/// Whether the name begins as those of a driver's functions do.
pub fn is_drivers_name(name: &CStr) -> bool {
    symbols_like(name).is_some()
}

/// The hooks of the back end whose names begin so. Ascend makes most of its own on demand.
fn symbols_like(name: &CStr) -> Option<&'static [&'static Symbol]> {
    Some(match name.to_bytes() {
        [b'c', b'u', b'A'..=b'Z', ..] => cuda::SYMBOLS,
        [b'c', b'l', b'A'..=b'Z', ..] => opencl::SYMBOLS,
        [b'h', b'i', b'p', b'A'..=b'Z', ..] | [b'_', b'Z', b'2', b'4', b'h', b'i', b'p', ..] => hip::SYMBOLS,
        [b'a', b'c', b'l', b'a'..=b'z' | b'A'..=b'Z', ..] => &[],
        [b'z', b'e', b'A'..=b'Z', ..] | [b'z', b'e', b's', b'A'..=b'Z', ..] => levelzero::SYMBOLS,
        [b'n', b'v', b'm', b'l', b'A'..=b'Z', ..] => nvml::SYMBOLS,
        _ => return None,
    })
}

pub fn hooked(name: &CStr) -> Option<&'static Symbol> {
    match symbols_like(name)? {
        [] => ascend::symbol(name),
        symbols => symbols.iter().copied().find(|symbol| symbol.name == name),
    }
}

/// Whether the function at `address` is to be hooked.
///
/// An OpenCL loader looks the same names up in each vendor's library, and must get the vendor's own.
pub fn is_drivers(symbol: &Symbol, address: usize) -> bool {
    [cuda::LIBRARY, nvml::LIBRARY, hip::LIBRARY, ascend::LIBRARY, ascend::OPERATORS].contains(&symbol.library)
        || vendor::is_in_driver(address, symbol.library)
}
