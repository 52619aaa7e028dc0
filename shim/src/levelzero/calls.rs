//! What happens around each kind of hooked call.
//!
//! Every function here is unsafe in the same way: its inputs must be arguments of the program's call,
//! and `real` must make that call.

use std::ptr::null;

use sched_core::os::Inside;
use sched_core::sync::lock;
use sched_core::{Device, Kind, Scheduler, XQueue, clock, contain};

use super::driver::*;
use super::enter::{Real, enter, on_success};
use super::events::{Capture, Uses};
pub use super::memory::allocations::*;
pub use super::memory::views::*;
pub use super::objects::*;
use super::registry::{Known, Registry};
use super::shape::Shape;
use super::submit::{self, ORDERING};
pub use super::tables::{fill_table, look_up};
use crate::contained::Contained;
use crate::interpose::Site;

/// The event to signal, the length of the wait list, and the list.
pub type Events = (Handle, u32, *const Handle);
pub type Append<'a> = &'a dyn Fn(Events) -> Status;

/// `None` for an array that the driver should refuse. It must then see that array as it is.
unsafe fn array<'a>(length: u32, first: *const Handle) -> Option<&'a [Handle]> {
    // SAFETY: the driver demands `length` handles there.
    let read = || unsafe { std::slice::from_raw_parts(first, length as usize) };
    if length == 0 { Some(&[]) } else { (!first.is_null()).then(read) }
}

fn of_lists(registry: &Registry, lists: &[Handle]) -> Uses {
    let mut uses = Uses::default();
    for list in lists {
        registry.recorded.get(list).inspect(|recorded| uses.then(recorded));
        uses.acts = true;
    }
    uses
}

/// Whether a command on this list is only recorded into a graph.
fn is_captured(known: &Known, uses: &Uses) -> bool {
    let mut capture = lock(&known.capture);
    *capture =
        capture.take().filter(Capture::is_on).or_else(|| uses.waits.iter().find_map(|event| event.capture()));
    capture.iter().for_each(|capture| uses.changes.iter().for_each(|(event, _)| event.note_capture(capture)));
    capture.is_some()
}

/// `middle` says what the command does between its waits and its signal.
unsafe fn append(
    site: Site,
    list: Handle,
    kind: Kind,
    middle: impl FnOnce(&Registry) -> Uses,
    events: Events,
    real: Append,
) -> Status {
    let (signal, count, first) = events;
    // SAFETY: the wait list is the program's.
    let Some(((_in_loader, registry), waits)) = enter(site).zip(unsafe { array(count, first) }) else {
        return real(events);
    };
    let Some(found) = Contained::new(|| {
        let waits = waits.iter().filter_map(|event| registry.known_event(*event)).collect();
        let mut uses = Uses { waits, ..Uses::default() };
        uses.then(&middle(registry));
        uses.changes.extend((signal != 0).then(|| (registry.event(signal), true)));
        Some((registry.known(list), uses))
    }) else {
        return real(events);
    };
    let (known, uses) = &*found;
    let Some(known) = known else {
        let status = real(events);
        let recorded = || registry.recorded.get_mut(&list).map(|mut recorded| recorded.then(uses));
        contain(|| (status == Status::SUCCESS).then(recorded));
        return status;
    };
    let real = |events| {
        let _appending = Contained::new(|| Some(lock(&known.if_scheduled()?.native.appending)));
        real(events)
    };
    // SAFETY: the list is an argument of the program's call.
    let schedule = || (!is_captured(known, uses)).then(|| unsafe { known.schedule(registry.loader) })?;
    let inside = Inside::enter();
    let Some(scheduled) = inside.as_ref().and_then(|_| contain(schedule)?) else { return real(events) };
    submit::append(registry, scheduled, kind, uses, (signal, waits), &|signal, gated| match gated {
        Some(gated) => real((signal, gated.len() as u32, gated.as_ptr())),
        None => real((signal, count, first)),
    })
}

fn acts(_: &Registry) -> Uses {
    Uses { acts: true, ..Uses::default() }
}

pub unsafe fn work(site: Site, list: Handle, events: Events, real: Append) -> Status {
    // SAFETY: the caller's promise.
    unsafe { append(site, list, Kind::Compute, acts, events, real) }
}

pub unsafe fn order(site: Site, list: Handle, events: Events, real: Append) -> Status {
    // SAFETY: the caller's promise.
    unsafe { append(site, list, ORDERING, acts, events, real) }
}

pub unsafe fn append_lists(
    site: Site,
    list: Handle,
    length: u32,
    lists: *const Handle,
    events: Events,
    real: Append,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        let lists = array(length, lists).unwrap_or_default();
        append(site, list, Kind::Compute, |registry| of_lists(registry, lists), events, real)
    }
}

pub unsafe fn wait_on(
    site: Site,
    list: Handle,
    (count, waits): (u32, *const Handle),
    real: &dyn Fn((u32, *const Handle)) -> Status,
) -> Status {
    let real = |(_, count, waits)| real((count, waits));
    // SAFETY: the caller's promise. A command that only orders is given no event of ours to signal.
    unsafe { append(site, list, ORDERING, |_| Uses::default(), (0, count, waits), &real) }
}

pub unsafe fn signal(site: Site, list: Handle, event: Handle, real: Real) -> Status {
    // SAFETY: the caller's promise. With no waits it gets no gate, so nothing is changed.
    unsafe { order(site, list, (event, 0, null()), &|_| real()) }
}

pub unsafe fn reset(site: Site, list: Handle, event: Handle, real: Real) -> Status {
    let resets = |registry: &Registry| Uses {
        changes: Vec::from_iter(registry.known_event(event).zip(Some(false))),
        ..acts(registry)
    };
    // SAFETY: as for a signal.
    unsafe { append(site, list, ORDERING, resets, (0, 0, null()), &|_| real()) }
}

pub unsafe fn execute(
    site: Site,
    queue: Handle,
    length: u32,
    lists: *const Handle,
    fence: Handle,
    real: &dyn Fn(Handle) -> Status,
) -> Status {
    let Some((_in_loader, registry)) = enter(site) else { return real(fence) };
    let inside = Inside::enter();
    let known = Contained::new(|| {
        registry.take_fence(fence);
        registry.known(queue).filter(|_| inside.is_some())
    });
    // SAFETY: the queue and the lists are arguments of the program's call.
    let prepare = || unsafe {
        let lists = array(length, lists).filter(|lists| !lists.is_empty())?;
        Some((known.as_ref()?.schedule(registry.loader)?, of_lists(registry, lists)))
    };
    match Contained::new(prepare).as_deref() {
        Some((scheduled, uses)) => submit::execute(registry, scheduled, uses, fence, real),
        None => real(fence),
    }
}

pub unsafe fn begin_capture(site: Site, list: Handle, real: Real) -> Status {
    on_success(site, real, |registry| {
        registry.known(list).inspect(|known| *lock(&known.capture) = Some(Capture::default()));
    })
}

pub unsafe fn end_capture(site: Site, list: Handle, real: Real) -> Status {
    on_success(site, real, |registry| {
        registry.known(list).and_then(|known| lock(&known.capture).take()).inspect(Capture::end);
    })
}

/// The driver has every command that a hook has seen, so it keeps the timeout itself.
pub unsafe fn wait(_: Site, timeout: u64, real: Real) -> Status {
    let Some((_in_loader, scheduler)) = InLoader::enter().zip(Scheduler::get()) else { return real() };
    contain(|| scheduler.before_wait());
    let status = real();
    // A program may poll old events all the while that it keeps the device busy, so that is no gap in its work.
    if status == Status::SUCCESS && timeout > 0 {
        contain(|| scheduler.devices().for_each(|device| device.poll()));
    } else if status == Status::SUCCESS {
        contain(|| scheduler.devices().for_each(Device::after_query));
    }
    status
}

/// A command from `XQueueSubmit` that the driver has yet to get may carry the fence. The driver does not wait for a
/// fence that it has not been given, so we poll until it has all such commands.
pub unsafe fn wait_for_fence(site: Site, timeout: u64, real: &dyn Fn(u64) -> Status) -> Status {
    let deadline = clock::now().saturating_add(timeout);
    let has_deferred = || contain(|| await_deferred(site, 0, |_| true).is_none()) == Some(true);
    while XQueue::any_deferred() && has_deferred() && clock::now() < deadline {
        // SAFETY: the caller's promise.
        match unsafe { wait(site, 0, &|| real(0)) } {
            Status::NOT_READY => super::queue::sleep_briefly(),
            status => return status,
        }
    }
    let is_whole = timeout == FOREVER || !XQueue::any_deferred();
    // SAFETY: the caller's promise.
    unsafe {
        wait(site, timeout, &|| real(if is_whole { timeout } else { deadline.saturating_sub(clock::now()) }))
    }
}

/// Waits until the driver has what was submitted through the C API to the queues that are wanted, and returns
/// what is left of `timeout`.
fn await_deferred(site: Site, timeout: u64, is_wanted: impl Fn(&Shape) -> bool) -> Option<u64> {
    let deadline = clock::now().saturating_add(timeout);
    let queues = Registry::at(site).map(|registry| registry.all(is_wanted)).unwrap_or_default();
    let mut scheduled = queues.iter().filter_map(|known| known.if_scheduled());
    let left = || if timeout == FOREVER { FOREVER } else { deadline.saturating_sub(clock::now()) };
    scheduled.all(|scheduled| scheduled.queue.await_deferred_until(deadline)).then(left)
}

pub unsafe fn drain(site: Site, queue: Handle, timeout: u64, real: &dyn Fn(u64) -> Status) -> Status {
    let deferred = || contain(|| await_deferred(site, timeout, |shape| shape.handle == queue));
    match XQueue::any_deferred().then(deferred).flatten().unwrap_or(Some(timeout)) {
        // SAFETY: the caller's promise.
        Some(left) => unsafe { wait(site, timeout, &|| real(left)) },
        None => Status::NOT_READY,
    }
}

pub unsafe fn drain_device(site: Site, device: Handle, real: Real) -> Status {
    if XQueue::any_deferred() {
        contain(|| await_deferred(site, FOREVER, |shape| shape.device == device));
    }
    // SAFETY: the caller's promise.
    unsafe { wait(site, FOREVER, real) }
}
