//! The `XQueue*` functions.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use sched_core::sync::lock;
use sched_core::{Level, Limits, Ticket, XQueue, warn_once};

use super::{Failure, Handle, Native, Place, XResult, call, commands, objects};

const BLOCKING_SUBMIT: i64 = 1;
const SYNC_HW_QUEUE: i64 = 1;
const WAIT_ALL: i64 = 2;
const WAIT_IDLE: i64 = 4;
const DROP_COMMANDS: i64 = 1;
const IDLE: u32 = 1;
const READY: u32 = 2;
/// How many commands that have ended are still told from handles that were never submitted here.
const HISTORY: usize = 1024;

/// An XQueue while the program has a handle for it.
pub(super) struct Wrapper {
    pub native: Arc<Native>,
    /// What the queue had taken before.
    earlier_commands: u64,
    state: Mutex<State>,
    /// The first launch that has failed since the last wait.
    failure: Arc<Mutex<Option<Failure>>>,
}

#[derive(Default)]
struct State {
    is_destroyed: bool,
    /// With no ticket, a command was launched by its caller.
    submitted: VecDeque<(Handle, Option<Ticket>)>,
    /// The least and the greatest handle that has left that list.
    forgotten: Option<(Handle, Handle)>,
    unscheduled: u64,
}

fn unknown<T>(handle: Handle) -> Result<T, Failure> {
    XResult::NOT_FOUND
        .because(format_args!("{handle:#x} is not an XQueue of this process, or has been destroyed"))
}

impl Wrapper {
    pub fn find(handle: Handle) -> Result<Arc<Self>, Failure> {
        let found = objects().queues.get(&handle).cloned();
        let wrapper = found.map_or_else(|| unknown(handle), Ok)?;
        wrapper.state().map(drop).map(|()| wrapper)
    }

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

    fn queue(&self) -> &Arc<XQueue> {
        &self.native.queue
    }

    fn state(&self) -> Result<MutexGuard<'_, State>, Failure> {
        let state = lock(&self.state);
        match () {
            _ if state.is_destroyed => XResult::NOT_FOUND.because("the XQueue has been destroyed"),
            _ if self.queue().is_closed() => {
                XResult::NOT_FOUND.because("its native queue has been destroyed")
            }
            _ => Ok(state),
        }
    }

    /// For a change that must not outlive the XQueue.
    pub fn change(&self, change: impl FnOnce(&Arc<XQueue>) -> Result<(), String>) -> Result<(), Failure> {
        let _state = self.state()?;
        change(self.queue()).or_else(|why| XResult::NOT_ALLOWED.because(why))
    }

    /// The queue, for a call that waits for it.
    fn to_wait_for(&self) -> Result<&XQueue, Failure> {
        if self.queue().is_launching_here() {
            return XResult::NOT_ALLOWED.because("a command's callback cannot wait for its own queue");
        }
        Ok(self.queue())
    }

    /// Programs count on a change of settings to wait. Nothing here needs it, so it is left out where it might not end.
    fn drain_if_possible(&self) -> Result<(), Failure> {
        let queue = self.to_wait_for().ok().filter(|queue| !queue.unit().never_runs());
        Ok(queue.map_or(Ok(()), XQueue::await_all)?)
    }

    fn submit(&self, command: Handle) -> Result<(), Failure> {
        let mut state = self.state()?;
        let (work, native, failure) =
            (commands::take(command, &self.native)?, self.native.clone(), self.failure.clone());
        let note = move |outcome: Result<(), Failure>| {
            outcome.unwrap_or_else(|why| _ = lock(&failure).get_or_insert(why))
        };
        // With no scheduler there is nothing to wait for, and only the caller may have the driver's context.
        if crate::scheduler().is_none() && !self.queue().has_deferred() {
            state.remember(command, None, self.queue());
            drop(state);
            note(native.launch_unscheduled(work));
            return Ok(());
        }
        let parcel = Arc::new(Mutex::new(Some(work)));
        let sent = parcel.clone();
        let deferred = self.queue().defer(move |launcher| {
            let work = lock(&sent).take();
            work.inspect(|work| note(work.launch(&native, Some(launcher))));
        });
        let deferred = deferred.map(|ticket| state.remember(command, Some(ticket), self.queue()));
        if deferred.is_err() {
            objects().commands.extend(lock(&parcel).take().map(|work| (command, work)));
        }
        // A command that has been dropped meanwhile is finalized with the parcel.
        drop(state);
        deferred
            .or_else(|why| XResult::UNKNOWN.because(format_args!("the queue cannot take the command: {why}")))
    }

    /// `None` for a command that its caller launched, or that ended long ago.
    fn ticket(&self, command: Handle) -> Result<Option<Ticket>, Failure> {
        let state = self.state()?;
        if let Some(ticket) = state.recent(command) {
            return Ok(ticket.clone());
        }
        let is_old = state.forgotten.is_some_and(|(least, greatest)| (least..=greatest).contains(&command));
        drop(state);
        if is_old && !is_in_use(command) {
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
            (None, Some(_)) if crate::scheduler().is_some() => {}
            (None, _) => queue.await_all()?,
        }
        lock(&self.failure).take().map_or(Ok(()), Err)
    }
}

impl State {
    fn remember(&mut self, command: Handle, ticket: Option<Ticket>, queue: &XQueue) {
        self.unscheduled += u64::from(ticket.is_none());
        self.submitted.push_back((command, ticket));
        while self.submitted.len() > HISTORY
            && let Some(&(oldest, ref ticket)) = self.submitted.front()
            && ticket.as_ref().is_none_or(|ticket| queue.has_ended(ticket))
        {
            let (least, greatest) = self.forgotten.unwrap_or((oldest, oldest));
            self.forgotten = Some((least.min(oldest), greatest.max(oldest)));
            self.submitted.pop_front();
        }
    }

    fn recent(&self, command: Handle) -> Option<&Option<Ticket>> {
        self.submitted.iter().rfind(|(handle, _)| *handle == command).map(|(_, ticket)| ticket)
    }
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
extern "C" fn XQueueCreate(out: Place<Handle>, native: Handle, level: i64, flags: i64) -> XResult {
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
extern "C" fn XQueueGet(out: Place<Handle>, native: Handle) -> XResult {
    let around = |native: Arc<Native>| Wrapper::around(native.clone(), native.is_auto, None);
    call("XQueueGet", || out.fill(|| Native::find(native).and_then(around)))
}

#[unsafe(no_mangle)]
extern "C" fn XQueueDestroy(handle: Handle) -> XResult {
    call("XQueueDestroy", || {
        let found = objects().queues.get(&handle).cloned();
        let wrapper = found.map_or_else(|| unknown(handle), Ok)?;
        wrapper.to_wait_for()?;
        if std::mem::replace(&mut lock(&wrapper.state).is_destroyed, true) {
            return unknown(handle);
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
extern "C" fn XQueueSetPreemptLevel(handle: Handle, level: i32) -> XResult {
    call("XQueueSetPreemptLevel", || {
        let (wrapper, level) = (Wrapper::find(handle)?, level_of(level.into())?);
        wrapper.drain_if_possible()?;
        wrapper.change(|queue| queue.set_level(level))
    })
}

#[unsafe(no_mangle)]
extern "C" fn XQueueSetLaunchConfig(handle: Handle, threshold: i64, batch_size: i64) -> XResult {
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
extern "C" fn XQueueSubmit(handle: Handle, command: Handle) -> XResult {
    call("XQueueSubmit", || Wrapper::find(handle)?.submit(command))
}

#[unsafe(no_mangle)]
extern "C" fn XQueueWait(handle: Handle, command: Handle) -> XResult {
    call("XQueueWait", || Wrapper::find(handle)?.wait(Some(command)))
}

#[unsafe(no_mangle)]
extern "C" fn XQueueWaitAll(handle: Handle) -> XResult {
    call("XQueueWaitAll", || Wrapper::find(handle)?.wait(None))
}

#[unsafe(no_mangle)]
extern "C" fn XQueueQuery(handle: Handle, out: Place<u32>) -> XResult {
    call("XQueueQuery", || {
        out.fill(|| Ok(if Wrapper::find(handle)?.queue().is_idle() { IDLE } else { READY }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn XQueueSuspend(handle: Handle, flags: i64) -> XResult {
    call("XQueueSuspend", || {
        let wrapper = Wrapper::find(handle)?;
        if wrapper.queue().is_suspended() {
            return Ok(());
        } else if flags & WAIT_IDLE != 0 {
            wrapper.to_wait_for()?.await_idle()?;
        } else if flags & WAIT_ALL != 0 {
            wrapper.to_wait_for()?.await_all()?;
        }
        let waited_for = (flags & SYNC_HW_QUEUE != 0).then(|| wrapper.to_wait_for()).transpose()?;
        wrapper.change(|queue| queue.set_suspended(true))?;
        Ok(waited_for.map_or(Ok(()), XQueue::await_device)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn XQueueResume(handle: Handle, flags: i64) -> XResult {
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
        wrapper.change(|queue| queue.set_suspended(false))
    })
}

#[unsafe(no_mangle)]
extern "C" fn XQueueProfileHwCommandCount(handle: Handle, out: Place<u64>) -> XResult {
    let count = || {
        let wrapper = Wrapper::find(handle)?;
        Ok(wrapper.queue().taken() - wrapper.earlier_commands + wrapper.state()?.unscheduled)
    };
    call("XQueueProfileHwCommandCount", || out.fill(count))
}
