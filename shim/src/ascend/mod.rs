//! Huawei's Ascend, through ACL. Its public interface has no gate that the host can move, so it has level 1.

mod api;
mod calls;
mod driver;
mod hooks;
mod memory;
mod operators;
mod queue;
mod registry;

use std::ffi::CStr;

pub use driver::LIBRARY;
pub use operators::LIBRARY as OPERATORS;

use crate::interpose::Symbol;

/// The hook of a function whose name begins with `acl`.
pub fn symbol(name: &CStr) -> Option<&'static Symbol> {
    hooks::SYMBOLS.iter().copied().find(|symbol| symbol.name == name).or_else(|| operators::symbol(name))
}
