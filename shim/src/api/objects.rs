//! From the program's handles to the objects that they name.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use sched_core::os::PerProcess;
use sched_core::sync::lock;

use super::native::{Native, Work};
use super::outcome::{Failure, Handle, XResult};
use super::wrapper::Wrapper;

/// What is taken out of here must be dropped after the lock, since that runs the program's code or the driver's.
#[derive(Default)]
pub(super) struct Objects {
    pub natives: HashMap<Handle, Arc<Native>>,
    pub queues: HashMap<Handle, Arc<Wrapper>>,
    pub commands: HashMap<Handle, Box<dyn Work>>,
    count: u64,
    pub exit: Exit,
}

/// The state of our exit handler.
#[derive(Default)]
pub(super) struct Exit {
    /// The platforms that a handler has been registered after, each with how many devices there were.
    pub prepared: HashSet<(Option<&'static str>, usize)>,
    pub has_begun: bool,
}

pub(super) fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: PerProcess<Mutex<Objects>> = PerProcess::new();
    lock(OBJECTS.get_or_init(Mutex::default))
}

impl Objects {
    /// For a command or a custom queue. They rise, and are neither pointers nor another process's.
    pub fn new_handle(&mut self) -> Handle {
        self.count += 1;
        1 << 63 | u64::from(std::process::id()) << 40 | self.count
    }
}

impl Native {
    /// Leaves a living one of the same handle in place.
    pub(super) fn add(self) -> Handle {
        self.reference(true);
        let (handle, new, mut objects) = (self.handle, Arc::new(self), objects());
        let is_due = objects.natives.len().is_multiple_of(64) || objects.natives.contains_key(&handle);
        let (mut natives, mut queues) = (Vec::new(), Vec::new());
        if is_due {
            natives.extend(objects.natives.extract_if(|_, native| native.queue.is_closed()));
            queues
                .extend(objects.queues.extract_if(|_, it| it.native.is_auto && it.native.queue.is_closed()));
        }
        objects.natives.entry(handle).or_insert_with(|| new.clone());
        drop(objects);
        handle
    }

    pub(super) fn find(handle: Handle) -> Result<Arc<Self>, Failure> {
        let found = objects().natives.get(&handle).cloned();
        match found {
            Some(native) if native.queue.is_closed() => {
                XResult::NOT_FOUND.because(format_args!("the native queue {handle:#x} has been destroyed"))
            }
            Some(native) => Ok(native),
            None => XResult::NOT_FOUND.because(format_args!("{handle:#x} is not an HwQueue of this process")),
        }
    }
}

pub(super) fn unknown_queue<T>(handle: Handle) -> Result<T, Failure> {
    XResult::NOT_FOUND
        .because(format_args!("{handle:#x} is not an XQueue of this process, or has been destroyed"))
}

impl Wrapper {
    pub fn find(handle: Handle) -> Result<Arc<Self>, Failure> {
        let found = objects().queues.get(&handle).cloned();
        let wrapper = found.map_or_else(|| unknown_queue(handle), Ok)?;
        wrapper.state().map(drop).map(|()| wrapper)
    }
}
