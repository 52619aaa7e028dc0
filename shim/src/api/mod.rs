//! XSched's C API, over the same XQueues that the hooks use. `shim/include` has its headers.
//!
//! Every handle is looked up before it is used, so no value of one can do harm. A back end's `api.rs` adds its
//! constructors, through [`create`].
#![allow(non_snake_case, reason = "the names are XSched's")]

mod commands;
mod custom;
mod exit;
mod hints;
mod history;
mod job;
mod native;
mod natives;
mod objects;
mod outcome;
mod queues;
mod wrapper;

pub use commands::add_command;
pub use native::{Native, Platform, Work};
pub use natives::{create, get, holds, note_created};
pub use outcome::{Failure, Place, XResult, call};
