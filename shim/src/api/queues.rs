//! The `XQueue*` functions.

use std::sync::{Arc, Mutex};

use sched_core::model::{Level, Limits};
use sched_core::sync::lock;
use sched_core::{Ticket, XQueue, warn_once};

use super::native::{Native, Work};
use super::objects::{objects, unknown_queue};
use super::outcome::{Failure, Handle, Place, XResult, attempt, call};
use super::wrapper::Wrapper;
use super::{commands, exit};
use crate::start;

const BLOCKING_SUBMIT: i64 = 1;
const SYNC_HW_QUEUE: i64 = 1;
const WAIT_ALL: i64 = 2;
const WAIT_IDLE: i64 = 4;
const DROP_COMMANDS: i64 = 1;
const IDLE: u32 = 1;
const READY: u32 = 2;

impl Wrapper {
    /// The XQueue around `native`. If there is none, one is made where `is_wanted`.
    fn around(native: Arc<Native>, is_wanted: bool, level: Option<Level>) -> Result<Handle, Failure> {
        let (queue, mut objects) = (native.queue.clone(), objects());
        let handle = queue.id();
        if objects.queues.contains_key(&handle) {
            return Ok(handle);
        } else if !is_wanted || !objects.natives.contains_key(&native.handle) {
            return XResult::NOT_FOUND.because(format_args!("no XQueue wraps {:#x}", native.handle));
        }
        queue.manage(level);
        let (earlier_commands, state, failure) = (queue.taken(), Mutex::default(), Arc::default());
        objects.queues.insert(handle, Arc::new(Self { native, earlier_commands, state, failure }));
        Ok(handle)
    }

    /// Returns the command if the caller is to launch it.
    fn submit(&self, command: Handle) -> Result<Option<Box<dyn Work>>, Failure> {
        let mut state = self.state()?;
        let (work, native, failure) =
            (commands::take(command, &self.native)?, self.native.clone(), self.failure.clone());
        // With no scheduler there is nothing to wait for, and only the caller may have the driver's context.
        if start::scheduler().is_none() && !self.queue().has_deferred() {
            state.remember(command, None, self.queue());
            return Ok(Some(work));
        }
        if state.submitted.is_empty() {
            exit::prepare(&native);
        }
        let pending = Arc::new(Mutex::new(Some(work)));
        let sent = pending.clone();
        let deferred = self.queue().defer(move |launcher| {
            let work = lock(&sent).take();
            work.inspect(|work| note(&failure, work.launch(&native, Some(launcher))));
        });
        let deferred = deferred.map(|ticket| state.remember(command, Some(ticket), self.queue()));
        if deferred.is_err() {
            objects().commands.extend(lock(&pending).take().map(|work| (command, work)));
        }
        // A command that has been dropped meanwhile is finalized with `pending`.
        drop(state);
        deferred.map_or_else(
            |why| XResult::UNKNOWN.because(format_args!("the queue cannot take the command: {why}")),
            |()| Ok(None),
        )
    }

    /// `None` for a command that its caller launched, or that ended long ago.
    fn ticket(&self, command: Handle) -> Result<Option<Ticket>, Failure> {
        let state = self.state()?;
        if let Some(ticket) = state.recent(command) {
            return Ok(ticket.clone());
        }
        let is_own = state.history.contains(command);
        drop(state);
        if is_own.unwrap_or_else(|| !is_in_use(command)) {
            return Ok(None);
        }
        XResult::NOT_FOUND
            .because(format_args!("{command:#x} is not a command that was submitted to this queue"))
    }

    fn wait(&self, command: Option<Handle>) -> Result<(), Failure> {
        let ticket = command.map(|command| self.ticket(command)).transpose()?.flatten();
        let queue = self.to_wait_for()?;
        match (&ticket, command) {
            (Some(ticket), _) => queue.await_command(ticket)?,
            (None, Some(_)) if start::scheduler().is_some() => {}
            (None, _) => queue.await_all()?,
        }
        lock(&self.failure).take().map_or(Ok(()), Err)
    }
}

fn note(first: &Mutex<Option<Failure>>, outcome: Result<(), Failure>) {
    outcome.unwrap_or_else(|why| _ = lock(first).get_or_insert(why));
}

/// Whether anything still knows `handle`, as it does of every command that has not ended. No state may be locked.
fn is_in_use(handle: Handle) -> bool {
    let objects = objects();
    if objects.commands.contains_key(&handle) || objects.natives.contains_key(&handle) {
        return true;
    }
    let wrappers: Vec<_> = objects.queues.values().cloned().collect();
    // A submission takes the two locks in the other order.
    drop(objects);
    wrappers.iter().any(|wrapper| lock(&wrapper.state).recent(handle).is_some())
}

fn level_of(number: i64) -> Result<Level, Failure> {
    let level = u64::try_from(number).ok().and_then(Level::from_number);
    level.map_or_else(
        || XResult::INVALID_VALUE.because(format_args!("the level is {number}; give 1, 2 or 3")),
        Ok,
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueCreate(out: Place<Handle>, native: Handle, level: i64, flags: i64) -> XResult {
    let create = || {
        let level = level_of(level)?;
        if flags & BLOCKING_SUBMIT != 0 {
            return XResult::NOT_SUPPORTED.because("XQueueSubmit never blocks");
        }
        Wrapper::around(Native::find(native)?, true, Some(level))
    };
    call("XQueueCreate", || out.fill(create))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueGet(out: Place<Handle>, native: Handle) -> XResult {
    let around = |native: Arc<Native>| Wrapper::around(native.clone(), native.is_auto, None);
    call("XQueueGet", || out.fill(|| Native::find(native).and_then(around)))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueDestroy(handle: Handle) -> XResult {
    call("XQueueDestroy", || {
        let found = objects().queues.get(&handle).cloned();
        let wrapper = found.map_or_else(|| unknown_queue(handle), Ok)?;
        wrapper.to_wait_for()?;
        if std::mem::replace(&mut lock(&wrapper.state).is_destroyed, true) {
            return unknown_queue(handle);
        }
        let queue = wrapper.queue();
        queue.release();
        let drained = queue.await_all();
        queue.unmanage();
        objects().queues.remove(&handle);
        if let Some(failure) = lock(&wrapper.failure).take() {
            warn_once!("an XQueue is destroyed with a failure that no wait has returned: {failure}");
        }
        Ok(drained?)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueSetPreemptLevel(handle: Handle, level: i32) -> XResult {
    call("XQueueSetPreemptLevel", || {
        let (wrapper, level) = (Wrapper::find(handle)?, level_of(level.into())?);
        wrapper.drain_if_possible()?;
        wrapper.change(|queue| queue.set_level(level))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueSetLaunchConfig(handle: Handle, threshold: i64, batch_size: i64) -> XResult {
    call("XQueueSetLaunchConfig", || {
        let wrapper = Wrapper::find(handle)?;
        let [threshold, batch_size] = [threshold, batch_size]
            .map(|count| (count > 0).then(|| u32::try_from(count).unwrap_or(u32::MAX)));
        let limits @ Limits { threshold, .. } = wrapper.queue().limits().with(threshold, batch_size);
        if let Some(size) = batch_size.filter(|size| *size > threshold) {
            return XResult::INVALID_VALUE
                .because(format_args!("the batch size, {size}, is above the threshold, {threshold}"));
        }
        wrapper.drain_if_possible()?;
        wrapper.state().map(|_| wrapper.queue().set_limits(limits))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueSubmit(handle: Handle, command: Handle) -> XResult {
    let taken = attempt(|| Wrapper::find(handle).and_then(|wrapper| Ok((wrapper.submit(command)?, wrapper))));
    let launched = taken.map(|(work, wrapper)| {
        (work.map_or(Ok(()), |work| wrapper.native.launch_unscheduled(work)), wrapper)
    });
    call("XQueueSubmit", || launched.map(|(outcome, wrapper)| note(&wrapper.failure, outcome)))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueWait(handle: Handle, command: Handle) -> XResult {
    call("XQueueWait", || Wrapper::find(handle)?.wait(Some(command)))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueWaitAll(handle: Handle) -> XResult {
    call("XQueueWaitAll", || Wrapper::find(handle)?.wait(None))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueQuery(handle: Handle, out: Place<u32>) -> XResult {
    call("XQueueQuery", || {
        out.fill(|| Ok(if Wrapper::find(handle)?.queue().is_idle() { IDLE } else { READY }))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueSuspend(handle: Handle, flags: i64) -> XResult {
    call("XQueueSuspend", || {
        let wrapper = Wrapper::find(handle)?;
        match () {
            // Its commands wait for the resume, perhaps by this thread.
            _ if wrapper.queue().is_suspended() => {}
            _ if flags & WAIT_IDLE != 0 => wrapper.to_wait_for()?.await_idle()?,
            _ if flags & WAIT_ALL != 0 => wrapper.to_wait_for()?.await_all()?,
            _ => {}
        }
        let waited_for = (flags & SYNC_HW_QUEUE != 0).then(|| wrapper.to_wait_for()).transpose()?;
        wrapper.change(|queue| queue.set_suspended(true))?;
        Ok(waited_for.map_or(Ok(()), XQueue::await_device)?)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueResume(handle: Handle, flags: i64) -> XResult {
    call("XQueueResume", || {
        let wrapper = Wrapper::find(handle)?;
        match wrapper.queue() {
            queue if !queue.is_suspended() => return Ok(()),
            _ if flags & DROP_COMMANDS == 0 => {}
            queue if queue.level() > Level::Block => queue.drop_deferred(),
            _ => warn_once!(
                "kQueueResumeFlagDropCommands is ignored at level 1; create the XQueue with level 2"
            ),
        }
        wrapper.change(|queue| {
            queue.resume().unwrap_or_else(|why| warn_once!("a resumed queue loses its hints: {why}"));
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XQueueProfileHwCommandCount(handle: Handle, out: Place<u64>) -> XResult {
    let count = || {
        let wrapper = Wrapper::find(handle)?;
        Ok(wrapper.queue().taken() - wrapper.earlier_commands + wrapper.state()?.unscheduled)
    };
    call("XQueueProfileHwCommandCount", || out.fill(count))
}
