//! What happens around each kind of hooked call.
//!
//! Every function here is unsafe in the same way: its inputs must be arguments of the program's call,
//! and `real` must make that call.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::Arc;

use sched_core::backend::{Finished, Marker};
use sched_core::process::Inside;
use sched_core::profile::Profile;
use sched_core::{Command, Kind, Pass, Scheduler, contain};

pub use super::arrays::{with_array, with_arrays};
use super::driver::{Address, Handle, Status};
use super::hooks::SYMBOLS;
pub use super::profile::{describe_queue, tell_time};
use super::registry::{Known, Registry};
use super::{api, profile};
use crate::interpose::Site;

/// The length of a wait list, the list, and the place for the command's event.
pub type Events = (u32, *const Handle, *mut Handle);
pub type Enqueue<'a> = &'a dyn Fn(Events) -> Status;

const UNGATED: Kind = Kind::Ordering { follows_all: false, precedes_all: false };

/// The queue, unless this call is nested in another of ours or cannot be scheduled.
unsafe fn enter(site: Site, queue: Handle) -> Option<(Inside, Known)> {
    let inside = Inside::enter().filter(|_| queue != 0)?;
    // SAFETY: the queue is an argument of the program's call.
    Some((inside, contain(|| unsafe { Registry::at(site)?.queue(queue) })??))
}

/// `None` for a list that the driver should refuse. It must then see that list as it is.
unsafe fn wait_list<'a>(count: u32, list: *const Handle) -> Option<&'a [Handle]> {
    match (count, list.is_null()) {
        (0, true) => Some(&[]),
        (0, false) | (_, true) => None,
        // SAFETY: the driver demands `count` events there.
        _ => Some(unsafe { std::slice::from_raw_parts(list, count as usize) }),
    }
}

unsafe fn command(known: &Known, kind: Kind, waits: &[Handle]) -> Command {
    let (queue, registry, events) =
        (&known.queue, known.native.registry, waits.iter().filter(|event| **event != 0));
    // SAFETY: the events are those of the program's wait list.
    unsafe {
        let after = events.clone().filter_map(|event| registry.need(*event)).collect();
        let dependencies =
            events.filter(|_| queue.has_rival()).filter_map(|event| registry.dependency(queue, *event));
        Command { kind, after, dependencies: dependencies.collect() }
    }
}

unsafe fn submit(
    site: Site,
    queue: Handle,
    kind: Kind,
    is_blocking: bool,
    events: Events,
    real: Enqueue,
) -> Status {
    // SAFETY: all of these are arguments of the program's call.
    unsafe {
        let Some((_inside, known)) = enter(site, queue) else { return real(events) };
        issue(&known, |command| known.queue.admit(command), kind, is_blocking, events, real)
    }
}

/// Makes the call with what `admit` allows: behind its gate, and with an event to track it by.
pub unsafe fn issue<'a>(
    known: &Known,
    admit: impl FnOnce(Command) -> Pass<'a>,
    kind: Kind,
    is_blocking: bool,
    events: Events,
    real: Enqueue,
) -> Status {
    // SAFETY: the list is an argument of the program's call.
    let waits = unsafe { wait_list(events.0, events.1) };
    let kind = if waits.is_some() { kind } else { UNGATED };
    // SAFETY: as above.
    let Some(pass) = contain(|| admit(unsafe { command(known, kind, waits.unwrap_or_default()) })) else {
        return real(events);
    };
    if !pass.wants_marker() {
        let status = real(events);
        contain(|| (status == Status::SUCCESS).then(|| pass.submitted(None)));
        return status;
    }

    let (mut count, mut list, mut place) = events;
    let gated = pass.gate().zip(waits).map(|(gate, waits)| [waits, &[gate]].concat());
    if let Some(gated) = &gated {
        (count, list) = (gated.len() as u32, gated.as_ptr());
    }
    let mut own_event = 0;
    if place.is_null() && !is_blocking {
        place = &raw mut own_event;
    }
    let status = real((count, list, place));

    contain(|| match status {
        Status::SUCCESS if is_blocking => {
            pass.submitted(Some(Arc::new(Finished)));
            known.queue.unit().settle();
        }
        Status::SUCCESS => {
            // SAFETY: the driver has just written an event there, to which the program has no access yet.
            let mut event = known.native.marker(unsafe {
                if own_event == 0 {
                    known.native.registry.driver.clRetainEvent(*place);
                }
                *place
            });
            pass.latch().into_iter().for_each(|latch| event.list(latch));
            pass.submitted(Some(Arc::new(event) as Arc<dyn Marker>));
        }
        _ => drop(pass),
    });
    status
}

pub unsafe fn enqueue(site: Site, queue: Handle, blocking: u32, events: Events, real: Enqueue) -> Status {
    // SAFETY: the caller's promise.
    unsafe { submit(site, queue, Kind::Compute, blocking != 0, events, real) }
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

/// A marker or a barrier. With an empty wait list it waits for all that came before, so it takes no gate.
pub unsafe fn order(site: Site, queue: Handle, is_barrier: bool, events: Events, real: Enqueue) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        submit(
            site,
            queue,
            Kind::Ordering { follows_all: events.0 == 0, precedes_all: is_barrier },
            false,
            events,
            real,
        )
    }
}

/// The marker of OpenCL 1.1.
pub unsafe fn mark(site: Site, queue: Handle, event: *mut Handle, real: &dyn Fn() -> Status) -> Status {
    if event.is_null() {
        return real();
    }
    // SAFETY: the caller's promise. With no gate to add and a place for the event, nothing is changed.
    unsafe { order(site, queue, false, (0, std::ptr::null(), event), &|_| real()) }
}

/// The barriers of OpenCL 1.1, which have no event.
pub unsafe fn bar(
    site: Site,
    queue: Handle,
    count: u32,
    list: *const Handle,
    real: &dyn Fn() -> Status,
) -> Status {
    // SAFETY: the queue is an argument of the program's call.
    let Some((_inside, known)) = (unsafe { enter(site, queue) }) else { return real() };
    let kind = Kind::Ordering { follows_all: count == 0, precedes_all: true };
    // SAFETY: so is the list.
    let command = || unsafe { command(&known, kind, wait_list(count, list).unwrap_or_default()) };
    let pass = contain(|| known.queue.admit(command()));
    let status = real();
    contain(|| pass.filter(|_| status == Status::SUCCESS).map(|pass| pass.submitted(None)));
    status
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

pub unsafe fn look_up(_: Site, name: *const c_char, real: &dyn Fn() -> Address) -> Address {
    let found = real();
    // SAFETY: the driver has just read the name.
    let name = (found.0 != 0 && !name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    let symbol = SYMBOLS.iter().find(|symbol| Some(symbol.name) == name);
    symbol.and_then(|symbol| contain(|| Address(symbol.substitute(found.0)))).unwrap_or(found)
}

/// After a wait the program may count the references to what has finished, so ours go at once.
pub unsafe fn wait(_: Site, real: &dyn Fn() -> Status) -> Status {
    contain(|| Scheduler::get().map(Scheduler::before_wait));
    let status = real();
    contain(|| Scheduler::get().map(|scheduler| scheduler.units().for_each(|unit| unit.settle())));
    contain(|| Profile::get().map(Profile::catch_up));
    status
}

/// The `clFinish` of Mesa 22's rusticl passes over commands that have been flushed, as all of ours have.
pub unsafe fn finish(site: Site, queue: Handle, real: &dyn Fn() -> Status) -> Status {
    let finish = || {
        let markers = contain(|| {
            let known = Scheduler::get().and(Registry::at(site))?.known(queue)?;
            known.await_deferred();
            Some(known.last_markers())
        });
        let status = real();
        let unfinished = markers
            .iter()
            .flatten()
            .flatten()
            .filter(|marker| status == Status::SUCCESS && !marker.is_done());
        contain(|| unfinished.for_each(|marker| marker.wait()));
        status
    };
    // SAFETY: the caller's promise.
    unsafe { wait(site, &finish) }
}

pub unsafe fn set_user_event(_: Site, real: &dyn Fn() -> Status) -> Status {
    let status = real();
    contain(|| Scheduler::get().map(|scheduler| scheduler.units().for_each(|unit| unit.nudge())));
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
    contain(|| Scheduler::get().and(Registry::at(site)).map(|registry| registry.note_release(queue)));
    real()
}
