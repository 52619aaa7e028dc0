//! The `HwQueue*` functions, and the bodies of the back ends' constructors.

use std::sync::Arc;

use sched_core::settings::Settings;
use sched_core::{Scheduler, XQueue};

use super::commands;
use super::custom::Custom;
use super::native::{Native, Platform};
use super::objects::objects;
use super::outcome::{Failure, Handle, Place, XResult, attempt, call};
use crate::interpose::Library;
use crate::start;

fn learn(
    platform: &'static Platform,
    queue: usize,
    is_auto: bool,
    find: impl FnOnce() -> Option<Arc<XQueue>>,
) -> Result<Handle, Failure> {
    let found = find().or_else(|| {
        // SAFETY: the program vouches for the queue for as long as it uses the HwQueue.
        let synchronize = move || unsafe { (platform.synchronize)(queue) };
        let is_usable = start::scheduler().is_none() && synchronize().is_ok();
        is_usable.then(|| {
            Scheduler::get_or_start()
                .unscheduled_device()
                .add_queue(Arc::new(Custom::new(queue, synchronize)))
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
