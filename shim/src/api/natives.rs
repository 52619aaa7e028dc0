//! HwQueues: the native queues that the program has named to us.

use std::sync::Arc;

use sched_core::backend::Error;
use sched_core::process::Inside;
use sched_core::settings::Settings;
use sched_core::{Scheduler, XQueue, contain};

use super::custom::Custom;
use super::outcome::attempt;
use super::{Failure, Handle, Place, XResult, call, commands, objects};
use crate::interpose::{Library, Site};

/// What the API needs to know of a back end. Each function is given a queue that the program vouches for.
pub struct Platform {
    pub name: &'static str,
    /// How the file of its driver begins.
    pub library: &'static str,
    /// The answer to a null queue.
    pub null: XResult,
    /// Waits for a queue, also while the process runs unscheduled.
    pub synchronize: unsafe fn(queue: usize) -> Result<(), Error>,
    /// Adds a reference to a queue or, with `false`, gives it up; `None` if the driver counts none.
    pub reference: Option<unsafe fn(queue: usize, is_added: bool)>,
}

impl Platform {
    /// To find the driver by, outside a hook. It has been loaded by the time that a back end needs this.
    pub const SITE: Site = Site { target: 0, is_twin: false };
}

pub struct Native {
    pub handle: Handle,
    /// `None` for a custom device.
    pub platform: Option<&'static Platform>,
    pub queue: Arc<XQueue>,
    /// Whether `XSCHED_AUTO_XQUEUE` made it. It then has an XQueue as soon as one is asked for.
    pub(super) is_auto: bool,
}

impl Native {
    fn reference(&self, is_added: bool) {
        if let Some(reference) =
            self.platform.and_then(|platform| platform.reference).filter(|_| !self.is_auto)
        {
            // SAFETY: the program vouches for the queue when it is added, and from then on our reference does.
            unsafe { reference(self.handle as usize, is_added) };
        }
    }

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

    /// Launches a command that goes round the scheduler. It is the program's own call, so not for [`contain`].
    pub(super) fn launch_unscheduled(&self, work: Box<dyn commands::Work>) -> Result<(), Failure> {
        let _inside = Inside::enter();
        let mut outcome = None;
        self.queue.native().with_context(&mut || outcome = Some(work.launch(self, None)));
        let outcome = outcome.unwrap_or_else(|| work.launch(self, None));
        contain(|| self.queue.note_stray());
        outcome
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        self.reference(false);
    }
}

fn learn(
    platform: &'static Platform,
    queue: usize,
    is_auto: bool,
    find: impl FnOnce() -> Option<Arc<XQueue>>,
) -> Result<Handle, Failure> {
    let found = find().or_else(|| {
        // SAFETY: the program vouches for the queue for as long as it uses the HwQueue.
        let synchronize = move || unsafe { (platform.synchronize)(queue) };
        let is_usable = crate::scheduler().is_none() && synchronize().is_ok();
        is_usable.then(|| {
            Scheduler::get_or_start().unscheduled_unit().add_queue(Arc::new(Custom::new(queue, synchronize)))
        })
    });
    let Some(found) = found else {
        return XResult::INVALID_VALUE
            .because(format_args!("{} knows no queue {queue:#x} that can be scheduled", platform.name));
    };
    Ok(Native { handle: queue as Handle, platform: Some(platform), queue: found, is_auto }.add())
}

fn check(platform: &Platform, queue: usize) -> Result<(), Failure> {
    if queue == 0 { platform.null.because("the queue is null") } else { Ok(()) }
}

/// The body of a back end's constructor. `find` gives the XQueue that the hooks use for `queue`.
/// With `waits`, a new HwQueue is returned only once the queue's earlier work has ended.
pub fn create(
    platform: &'static Platform,
    out: Place<Handle>,
    queue: usize,
    waits: bool,
    find: impl FnOnce() -> Option<Arc<XQueue>>,
) -> Result<(), Failure> {
    out.fill(|| {
        check(platform, queue)?;
        if let Ok(known) = Native::find(queue as Handle) {
            return Ok(known.handle);
        } else if Library::loaded(platform.library).is_empty() {
            return XResult::NOT_SUPPORTED
                .because(format_args!("this process has not loaded {}", platform.name));
        }
        let handle = learn(platform, queue, false, find)?;
        if waits {
            Native::find(handle)?.queue.await_all()?;
        }
        Ok(handle)
    })
}

/// The body of a function that only looks a queue up.
pub fn get(platform: &Platform, out: Place<Handle>, queue: usize) -> Result<(), Failure> {
    out.fill(|| check(platform, queue).and_then(|()| Ok(Native::find(queue as Handle)?.handle)))
}

/// To be called when the program has made `queue`. The back end must close its XQueue when it goes.
pub fn note_created(platform: &'static Platform, queue: usize, find: impl FnOnce() -> Option<Arc<XQueue>>) {
    if Settings::is_auto() && queue != 0 {
        let _ = learn(platform, queue, true, find);
    }
}

/// Whether the program has a handle for the XQueue of `queue`.
pub fn holds(queue: usize) -> bool {
    Native::find(queue as Handle).is_ok()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn HwQueueDestroy(handle: Handle) -> XResult {
    call("HwQueueDestroy", || {
        let known = objects().natives.get(&handle).cloned();
        let native = known.map_or_else(|| Native::find(handle), Ok)?;
        let mut objects = objects();
        if objects.queues.values().any(|wrapper| Arc::ptr_eq(&wrapper.native, &native)) {
            return XResult::NOT_ALLOWED.because("an XQueue still wraps it; call XQueueDestroy first");
        }
        let removed = objects.natives.remove(&handle);
        drop(objects);
        if native.platform.is_none() {
            native.queue.close();
        }
        removed.map_or_else(|| Native::find(handle).map(drop), |_| Ok(()))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn HwQueueLaunch(handle: Handle, command: Handle) -> XResult {
    let taken =
        attempt(|| Native::find(handle).and_then(|native| Ok((commands::take(command, &native)?, native))));
    let outcome = taken.and_then(|(work, native)| native.launch_unscheduled(work));
    call("HwQueueLaunch", || outcome)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn HwQueueSynchronize(handle: Handle) -> XResult {
    call("HwQueueSynchronize", || Ok(Native::find(handle)?.queue.await_native()?))
}
