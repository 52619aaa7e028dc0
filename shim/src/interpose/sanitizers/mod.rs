//! Programs that were built with a sanitizer. The sanitizer must still find their bugs, and report no false ones
//! in this library. We set no sanitizer option for that, so none of the user's or the program's is replaced.

mod detect;
mod heap;
mod races;

pub use races::{hide_ourselves, unwatched};
