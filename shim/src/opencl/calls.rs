//! What happens around each kind of hooked call.
//!
//! Every function here is unsafe in the same way: its inputs must be arguments of the program's call,
//! and `real` must make that call.

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use opencl3::event::CL_COMPLETE;
use sched_core::os::Inside;
use sched_core::profile::Profile;
use sched_core::{Kind, Scheduler, contain};

use super::arrays::Arrays;
use super::driver::{Address, Handle, Status};
pub use super::memory::calls::*;
pub use super::profile::{describe_queue, read_event_time};
use super::registry::{Known, Registry};
use super::submit::{Enqueue, Events, UNGATED, Work, issue, issue_barrier};
use super::{api, profile};
use crate::contained::Contained;
use crate::interpose::{Site, Symbol};

/// The queue, unless this call is nested in another of ours or cannot be scheduled.
unsafe fn enter(site: Site, queue: Handle) -> Option<(Inside, Contained<Known>)> {
    let inside = Inside::enter().filter(|_| queue != 0)?;
    // SAFETY: the queue is an argument of the program's call.
    Some((inside, Contained::new(|| unsafe { Registry::at(site)?.queue(queue) })?))
}

unsafe fn submit(site: Site, queue: Handle, work: Work, events: Events, real: Enqueue) -> Status {
    // SAFETY: all of these are arguments of the program's call.
    unsafe {
        let Some((_inside, known)) = enter(site, queue) else { return real(events) };
        issue(&known, |command| known.queue.admit(command), work, events, real)
    }
}

pub unsafe fn enqueue(site: Site, queue: Handle, blocking: u32, events: Events, real: Enqueue) -> Status {
    // SAFETY: the caller's promise.
    unsafe { submit(site, queue, Work { is_blocking: blocking != 0, ..Work::default() }, events, real) }
}

pub unsafe fn launch(site: Site, queue: Handle, kernel: Handle, events: Events, real: Enqueue) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        let submit = |real: Enqueue| enqueue(site, queue, 0, events, real);
        match profile::registry(site).filter(|_| Inside::enter().is_some()) {
            Some(registry) => profile::time(registry, queue, kernel, real, submit),
            None => submit(real),
        }
    }
}

/// An enqueue that returns an address, and its status by a parameter that may be null.
pub unsafe fn map(
    site: Site,
    queue: Handle,
    blocking: u32,
    (count, list, event, status): (u32, *const Handle, *mut Handle, *mut Status),
    real: &dyn Fn((u32, *const Handle, *mut Handle, *mut Status)) -> Address,
) -> Address {
    let (address, own_status) = (Cell::new(Address(0)), Cell::new(Status::SUCCESS));
    let status = if status.is_null() { own_status.as_ptr() } else { status };
    // SAFETY: the caller's promise, and the driver writes the status.
    unsafe {
        enqueue(site, queue, blocking, (count, list, event), &|(count, list, event)| {
            address.set(real((count, list, event, status)));
            *status
        });
    }
    address.get()
}

/// The wait list and the event's place, as in [`Events`], and then one array or two.
type WithOne = (u32, *const Handle, *mut Handle, Handle);
type WithTwo = (u32, *const Handle, *mut Handle, Handle, Handle);

pub unsafe fn with_array(
    site: Site,
    queue: Handle,
    length: u32,
    (count, list, event, array): WithOne,
    real: &dyn Fn(WithOne) -> Status,
) -> Status {
    let real = |(count, list, event, array, _)| real((count, list, event, array));
    // SAFETY: the caller's promise.
    unsafe { with_arrays(site, queue, length, (count, list, event, array, 0), &real) }
}

pub unsafe fn enqueue_free(
    site: Site,
    queue: Handle,
    length: u32,
    function: Handle,
    arguments: WithOne,
    real: &dyn Fn(WithOne) -> Status,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        with_array(site, queue, length, arguments, &|(count, list, event, addresses)| {
            free_in_command(site, (length, addresses), function, event, &|event| {
                real((count, list, event, addresses))
            })
        })
    }
}

pub unsafe fn with_arrays(
    site: Site,
    queue: Handle,
    length: u32,
    arguments: WithTwo,
    real: &dyn Fn(WithTwo) -> Status,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe { submit_with(site, queue, Kind::Compute, length, arguments, real) }
}

/// Such a wait takes no gate and no room in the window, since the signal may be a later command.
pub unsafe fn wait_for_semaphores(
    site: Site,
    queue: Handle,
    length: u32,
    arguments: WithTwo,
    real: &dyn Fn(WithTwo) -> Status,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe { submit_with(site, queue, UNGATED, length, arguments, real) }
}

unsafe fn submit_with(
    site: Site,
    queue: Handle,
    kind: Kind,
    length: u32,
    (count, list, event, first, second): WithTwo,
    real: &dyn Fn(WithTwo) -> Status,
) -> Status {
    // SAFETY: the driver demands `length` words in each array that is given.
    let arrays = unsafe { Arrays::new(length, [first, second]) };
    let real = |(count, list, event)| {
        let [first, second] = arrays.addresses();
        real((count, list, event, first, second))
    };
    let work = Work { arrays: (length > 0).then_some(&arrays), ..kind.into() };
    // SAFETY: the caller's promise.
    let status = unsafe { submit(site, queue, work, (count, list, event), &real) };
    contain(|| drop(arrays));
    status
}

/// A marker or a barrier. With an empty wait list it waits for all that came before, so it takes no gate.
pub unsafe fn order(site: Site, queue: Handle, is_barrier: bool, events: Events, real: Enqueue) -> Status {
    let kind = Kind::Ordering { follows_all: events.0 == 0, precedes_all: is_barrier };
    // SAFETY: the caller's promise.
    unsafe { submit(site, queue, kind.into(), events, real) }
}

/// The marker of OpenCL 1.1.
pub unsafe fn legacy_marker(
    site: Site,
    queue: Handle,
    event: *mut Handle,
    real: &dyn Fn() -> Status,
) -> Status {
    if event.is_null() {
        return real();
    }
    // SAFETY: the caller's promise. With no gate to add and a place for the event, nothing is changed.
    unsafe { order(site, queue, false, (0, std::ptr::null(), event), &|_| real()) }
}

/// The barriers of OpenCL 1.1, which have no event.
pub unsafe fn legacy_barrier(
    site: Site,
    queue: Handle,
    count: u32,
    list: *const Handle,
    real: &dyn Fn() -> Status,
) -> Status {
    // SAFETY: the queue and the list are arguments of the program's call.
    unsafe {
        enter(site, queue).map_or_else(real, |(_inside, known)| issue_barrier(&known, count, list, real))
    }
}

unsafe fn first(count: u32, queues: *const Handle) -> Option<Handle> {
    // SAFETY: the driver demands `count` queues there.
    (count > 0 && !queues.is_null()).then(|| unsafe { *queues })
}

pub unsafe fn create_command_buffer(
    site: Site,
    count: u32,
    queues: *const Handle,
    real: &dyn Fn() -> Address,
) -> Address {
    let buffer = real();
    if buffer.0 != 0 {
        // SAFETY: the caller's promise.
        contain(|| Registry::at(site)?.command_buffers.insert(buffer.0, unsafe { first(count, queues) }?));
    }
    buffer
}

pub unsafe fn enqueue_command_buffer(
    site: Site,
    count: u32,
    queues: *const Handle,
    buffer: Handle,
    events: Events,
    real: Enqueue,
) -> Status {
    let own_queue = || contain(|| Registry::at(site)?.command_buffers.get(&buffer).map(|queue| *queue))?;
    // SAFETY: the caller's promise, and a command buffer keeps its queues alive.
    unsafe { enqueue(site, first(count, queues).or_else(own_queue).unwrap_or(0), 0, events, real) }
}

/// Answers with our hook, if `hooks` has one for the function that the driver has found.
pub unsafe fn look_up(
    _: Site,
    hooks: &[&'static Symbol],
    name: *const c_char,
    real: &dyn Fn() -> Address,
) -> Address {
    let found = real();
    // SAFETY: the driver has just read the name.
    let name = (found.0 != 0 && !name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    let symbol = hooks.iter().find(|symbol| Some(symbol.name) == name);
    symbol.and_then(|symbol| contain(|| Address(symbol.substitute(found.0)))).unwrap_or(found)
}

/// After a wait the program may count the references to what has finished, so we release ours at once.
pub unsafe fn wait(_: Site, real: &dyn Fn() -> Status) -> Status {
    contain(|| Scheduler::get().map(Scheduler::before_wait));
    let status = real();
    contain(|| {
        Scheduler::get().inspect(|scheduler| scheduler.devices().for_each(|device| device.poll()));
        Profile::get().map(Profile::catch_up);
        Registry::if_started().map(Registry::release_failed_events);
    });
    status
}

/// The `clFinish` of Mesa 22's rusticl passes over commands that have been flushed, as all of ours have.
pub unsafe fn finish(site: Site, queue: Handle, real: &dyn Fn() -> Status) -> Status {
    let finish = || {
        let markers = Contained::new(|| {
            let known = Scheduler::get().and(Registry::at(site))?.known(queue)?;
            known.await_deferred();
            Some(known.last_markers())
        });
        let status = real();
        if let Some(markers) = markers.filter(|_| status == Status::SUCCESS) {
            markers
                .finish(|all| all.iter().filter(|marker| !marker.is_done()).for_each(|marker| marker.wait()));
        }
        status
    };
    // SAFETY: the caller's promise.
    unsafe { wait(site, &finish) }
}

pub unsafe fn set_user_event(_: Site, event: Handle, state: i32, real: &dyn Fn() -> Status) -> Status {
    let registry = Registry::if_started().filter(|_| state < CL_COMPLETE);
    let cancellation = registry.and_then(|registry| Contained::new(|| Some(registry.begin_cancellation())));
    let status = real();
    contain(|| {
        drop(cancellation);
        // A command that waits for the event and has no waker yet is still to be checked anyway.
        let has_woken = Registry::if_started().is_some_and(|registry| registry.events.wake(event));
        if !has_woken && state == CL_COMPLETE {
            return;
        }
        Scheduler::get().map(Scheduler::wake_watchers);
    });
    status
}

pub unsafe fn create_queue(site: Site, status: Handle, flags: u64, real: &dyn Fn(u64) -> Address) -> Address {
    // SAFETY: the caller's promise.
    unsafe { api::answer_creation(site, status, || profile::create_queue(site, flags, real)) }
}

pub unsafe fn create_queue_from_list(
    site: Site,
    status: Handle,
    list: *const u64,
    real: &dyn Fn(*const u64) -> Address,
) -> Address {
    // SAFETY: the caller's promise.
    unsafe { api::answer_creation(site, status, || profile::create_queue_from_list(site, list, real)) }
}

pub unsafe fn retain_queue(site: Site, queue: Handle, real: &dyn Fn() -> Status) -> Status {
    contain(|| Scheduler::get().and(Registry::at(site)).map(|registry| registry.note_retain(queue)));
    real()
}

pub unsafe fn release_queue(site: Site, queue: Handle, real: &dyn Fn() -> Status) -> Status {
    contain(|| {
        Scheduler::get()
            .and(Registry::at(site))
            .inspect(|registry| registry.note_release(queue))
            .map(Registry::release_failed_events)
    });
    real()
}
