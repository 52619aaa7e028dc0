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
mod natives;
mod outcome;
mod queues;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

pub use commands::{Work, add_command};
pub use natives::{Native, Platform, create, get, holds, note_created};
pub use outcome::{Failure, Place, XResult, call};
use sched_core::process::PerProcess;
use sched_core::sync::lock;

pub type Handle = u64;

/// What is taken out of here must be dropped after the lock, since that runs the program's code or the driver's.
#[derive(Default)]
struct Objects {
    natives: HashMap<Handle, Arc<Native>>,
    queues: HashMap<Handle, Arc<queues::Wrapper>>,
    commands: HashMap<Handle, Box<dyn Work>>,
    count: u64,
    exit: exit::Exit,
}

fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: PerProcess<Mutex<Objects>> = PerProcess::new();
    lock(OBJECTS.get_or_init(Mutex::default))
}

impl Objects {
    /// For a command or a custom queue. They rise, and are neither pointers nor another process's.
    fn new_handle(&mut self) -> Handle {
        self.count += 1;
        1 << 63 | u64::from(std::process::id()) << 40 | self.count
    }
}
