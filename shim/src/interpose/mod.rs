//! The tools for standing between a program and a library: reading and changing what the dynamic loader has loaded,
//! and writing hooks. Nothing here knows which functions are hooked.

#[macro_use]
mod macros;

pub mod c_library;
pub mod copies;
pub mod dlerror;
pub mod dynamic;
pub mod imports;
pub mod loader;
mod logging;
pub mod objects;
pub mod sanitizers;
mod symbol;
pub mod thin;
// Only the shared library is linked for it.
#[cfg(not(test))]
mod unwinder;
pub mod vendor;

pub use copies::is_spare;
pub use loader::{Library, Next};
pub use logging::start_logging;
pub use sanitizers::unwatched;
pub use symbol::{ENTRIES, Entry, Missing, Site, Symbol};
