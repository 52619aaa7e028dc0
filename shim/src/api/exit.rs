//! Submitted commands at the end of the process. They are launched, unless the program has itself kept them back:
//! their data may be gone with `main`.

use std::sync::Arc;

use sched_core::clock::{self, MILLISECOND, Nanos, SECOND};
use sched_core::os::interruptibly;
use sched_core::{Device, Scheduler, XQueue, contain, warn_once};

use super::native::Native;
use super::objects::objects;
use super::outcome::{Handle, XResult, call};
use super::wrapper::Wrapper;

/// How long a hold may delay the exit. The exit also waits this long, at most, for the device and for further
/// commands that callbacks submit, of which there may be no end.
const LONGEST_WAIT: Nanos = SECOND;
/// After so long without a launch, a callback is taken to wait for the exiting thread.
const DEADLOCK: Nanos = 10 * SECOND;

/// To be called at a queue's first submission. Exit handlers run in reverse order, so ours runs before those of the
/// drivers in use, and before the scheduler's.
pub(super) fn prepare(native: &Native) {
    extern "C" fn at_exit() {
        contain(finish);
    }
    let state = (native.platform.map(|platform| platform.name), Scheduler::get_or_start().devices().count());
    if objects().exit.prepared.insert(state) {
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
}

fn finish() {
    if std::mem::replace(&mut objects().exit.has_begun, true) {
        return;
    }
    let mut wrappers: Vec<_> = objects().queues.values().cloned().collect();
    let may_run = |queue: &XQueue| !queue.is_launching_here() && !queue.is_kept_back() && !queue.is_closed();
    wrappers.retain(|wrapper| may_run(wrapper.queue()));
    let queues: Vec<_> = wrappers.iter().map(|wrapper| wrapper.queue()).collect();
    if !launch_all(&queues, may_run) {
        return warn_once!(
            "exiting with submitted commands that have not been launched: a callback does not return"
        );
    }
    let deadline = clock::now() + LONGEST_WAIT;
    let is_busy = |wrapper: &Arc<Wrapper>| may_run(wrapper.queue()) && wrapper.has_unfinished();
    while wrappers.iter().any(is_busy) && clock::now() < deadline {
        interruptibly(|| clock::sleep(MILLISECOND));
    }
}

/// Waits for the launch of what the queues have now, and says whether that has come about.
fn launch_all(queues: &[&Arc<XQueue>], may_run: impl Fn(&XQueue) -> bool) -> bool {
    let goals: Vec<_> = queues.iter().map(|queue| (*queue, queue.deferred_count())).collect();
    let (mut left_before, mut moved_at, mut is_exempt) = (0, clock::now(), false);
    loop {
        let left_in = |(queue, goal): &(&Arc<XQueue>, u64)| {
            if may_run(queue) { goal.saturating_sub(queue.launched_count()) } else { 0 }
        };
        let left: u64 = goals.iter().map(left_in).sum();
        if left == 0 {
            return true;
        } else if std::mem::replace(&mut left_before, left) != left {
            moved_at = clock::now();
        } else if clock::now() > moved_at + DEADLOCK {
            return false;
        } else if clock::now() > moved_at + LONGEST_WAIT && !std::mem::replace(&mut is_exempt, true) {
            queues.iter().for_each(|queue| exempt(queue));
        }
        for (queue, _) in goals.iter().filter(|goal| left_in(goal) > 0) {
            queue.await_deferred_until(clock::now() + 10 * MILLISECOND);
        }
    }
}

fn exempt(queue: &XQueue) {
    std::mem::forget(Scheduler::get_or_start().device_of(queue).map(Device::exempt));
}

/// Ends every hold of a queue, for good. It is for the Python package, whose commands must run before the
/// interpreter ends, and is no part of the API.
#[unsafe(no_mangle)]
extern "C-unwind" fn xsched_release_for_exit(handle: Handle) -> XResult {
    call("xsched_release_for_exit", || {
        Wrapper::find(handle)?.change(|queue| {
            queue.release();
            exempt(queue);
            Ok(())
        })
    })
}
