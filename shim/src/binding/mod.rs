//! Leading a program to our hooks, however it finds a driver's functions: by `dlsym` or `dlvsym`, through a thin
//! library, by a weak reference, or from a library that the loader has bound past us.

#[macro_use]
mod routing;

mod asan;
mod deepbind;
mod dlsym;
mod dlvsym;
mod names;
mod new_libraries;
mod search;
mod thin;
mod warnings;
mod weak;
mod wrappers;

pub use new_libraries::prepare;
