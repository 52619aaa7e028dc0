//! The CUDA driver API. The runtime and every library above it end up here.

mod api;
mod calls;
mod cig;
mod driver;
mod fenced;
mod hooks;
mod memory;
mod pool;
mod profile;
mod queue;
mod registry;
mod swap;

pub use driver::LIBRARY;

use crate::interpose::Symbol;

/// Those of both tables.
pub static SYMBOLS: &[&Symbol] = &{
    let mut all = [&fenced::SYMBOLS[0]; hooks::SYMBOLS.len() + fenced::SYMBOLS.len()];
    let mut index = 0;
    while index < all.len() {
        all[index] = match index.checked_sub(hooks::SYMBOLS.len()) {
            None => hooks::SYMBOLS[index],
            Some(index) => &fenced::SYMBOLS[index],
        };
        index += 1;
    }
    all
};
