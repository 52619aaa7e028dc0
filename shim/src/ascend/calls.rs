//! What happens around the hooked calls that only ACL has.
//!
//! Every function here is unsafe in the same way: its inputs must be arguments of the program's call,
//! and `real` must make that call.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;

use sched_core::clock::{self, MILLISECOND, NEVER, Nanos};
use sched_core::{Capacity, contain};

use super::driver::{
    ALL_MEMORY, DEVICE_USE_ONLY, Device, EVENT_NOT_READY, PERSISTENT, STREAM_NOT_READY, Status, TOTAL_MEMORY,
};
use super::registry::Acl;
use crate::interpose::Site;
use crate::streams::calls as shared;
pub use crate::streams::calls::{
    compute, copy, depend, end_capture, follow, follow_context, record, stall, transfer, wait,
    wait_for_context, wait_for_stream,
};
pub use crate::streams::memory::calls::{
    allocate, allocate_managed, create_mappable, free, map, release_mappable, retain_mappable, unmap,
};
use crate::streams::memory::end_device;
pub use crate::streams::memory::ordered::{allocate_in_stream, free_at_once, free_in_stream};
pub use crate::streams::memory::pools::{change_pools, create_pool, destroy_pool};
use crate::streams::memory::questions::{capacity, tell, tell_memory, tell_total};
use crate::streams::waits::{Scope, catch_up, note_found_ended};
use crate::streams::{Handle, Handles, Known, Registry, Stream, output};

type Real<'a> = &'a dyn Fn() -> Status;

/// A wait for a stream or the device, in milliseconds. The time spent on submitted commands counts towards it.
pub unsafe fn timed_wait(
    site: Site,
    stream: Option<Stream>,
    timeout: i32,
    real: &dyn Fn(i32) -> Status,
) -> Status {
    let (start, scope) = (clock::now(), stream.map_or(Scope::Context(0), Scope::Stream));
    let deadline = match timeout {
        -1 => NEVER,
        1.. => start + timeout as Nanos * MILLISECOND,
        // The driver refuses these.
        _ => return real(timeout),
    };
    if !catch_up::<Acl>(site, scope, deadline) {
        return Status::TIMED_OUT;
    }
    let spent = ((clock::now() - start) / MILLISECOND).try_into().unwrap_or(i32::MAX);
    // SAFETY: the caller's promise.
    unsafe { wait(site, &|| real(if timeout < 0 { timeout } else { (timeout - spent).max(1) })) }
}

pub unsafe fn query_stream(site: Site, stream: Stream, state: *mut u32, real: Real) -> Status {
    let has_all = catch_up::<Acl>(site, Scope::Stream(stream), 0);
    let status = real();
    // SAFETY: on success the driver has just written there.
    unsafe {
        if status == Status::SUCCESS && !has_all {
            state.write_unaligned(STREAM_NOT_READY);
        } else if status == Status::SUCCESS && state.read_unaligned() != STREAM_NOT_READY {
            note_found_ended();
        }
    }
    status
}

pub unsafe fn query_event(_: Site, state: *mut u32, real: Real) -> Status {
    let status = real();
    // SAFETY: on success the driver has just written there.
    if status == Status::SUCCESS && unsafe { state.read_unaligned() } != EVENT_NOT_READY {
        note_found_ended();
    }
    status
}

pub unsafe fn create_stream(site: Site, stream: *mut Stream, flags: u32, real: Real) -> Status {
    let create = || {
        let status = real();
        if let Some(registry) = Registry::<Acl>::at(site).filter(|_| status == Status::SUCCESS) {
            let context =
                registry.api.current_context().filter(|_| flags & (PERSISTENT | DEVICE_USE_ONLY) == 0);
            // SAFETY: the driver has just written the handle there.
            contain(|| registry.api.created_in.insert(unsafe { stream.read_unaligned() }, context));
        }
        status
    };
    // SAFETY: the caller's promise.
    unsafe { shared::create_stream(site, stream, &create) }
}

fn known(site: Site, stream: Stream) -> Option<Known<Acl>> {
    Registry::at(site).and_then(|registry| registry.known(registry.key(site, stream)?))
}

/// A call after which none of the stream's work is left: the driver waits for it, or throws it away.
pub unsafe fn empty_stream(site: Site, stream: Stream, real: Real) -> Status {
    let known = contain(|| known(site, stream)).flatten();
    let status = real();
    if let Some((queue, native)) = known.filter(|_| status == Status::SUCCESS) {
        native.note_discard();
        queue.link().wake_watcher();
    }
    status
}

/// `aclrtStreamAbort`. The work that it throws away includes commands from `XQueueSubmit`.
pub unsafe fn abort_stream(site: Site, stream: Stream, real: Real) -> Status {
    // SAFETY: the caller's promise.
    let status = unsafe { empty_stream(site, stream, real) };
    if status == Status::SUCCESS {
        contain(|| known(site, stream).map(|(queue, _)| queue.drop_deferred()));
    }
    status
}

pub unsafe fn destroy_stream(site: Site, stream: Stream, real: Real) -> Status {
    let Some(registry) = Registry::<Acl>::at(site) else { return real() };
    // Once the driver has freed the handle, another thread may be given it.
    let entry = contain(|| registry.api.created_in.remove(&stream)).flatten();
    // SAFETY: the caller's promise.
    let status = unsafe { empty_stream(site, stream, &|| shared::destroy_stream(site, stream, real)) };
    if let Some((_, context)) = entry.filter(|_| status != Status::SUCCESS) {
        contain(|| registry.api.created_in.insert(stream, context));
    }
    status
}

pub unsafe fn begin_capture(site: Site, stream: Stream, real: Real) -> Status {
    if let Some(registry) = Registry::<Acl>::at(site) {
        registry.api.has_captured.store(true, SeqCst);
    }
    // SAFETY: the caller's promise.
    unsafe { shared::begin_capture(site, stream, real) }
}

/// Until the update ends, the stream must get exactly the tasks that are replaced, and so none of ours.
pub unsafe fn begin_update(site: Site, stream: Stream, real: Real) -> Status {
    let Some(registry) = Registry::<Acl>::at(site) else { return real() };
    // SAFETY: the caller's promise.
    let status = unsafe { begin_capture(site, stream, real) };
    if status == Status::SUCCESS {
        contain(|| registry.api.updating.insert(stream));
    }
    status
}

pub unsafe fn end_update(site: Site, stream: Stream, real: Real) -> Status {
    let Some(registry) = Registry::<Acl>::at(site) else { return real() };
    let end = || (real(), contain(|| registry.api.updating.remove(&stream))).0;
    // SAFETY: the caller's promise.
    unsafe { end_capture(site, stream, &end) }
}

/// Each kind but [`ALL_MEMORY`] is a part of the device's memory, and is no larger than the whole.
pub unsafe fn tell_kind(site: Site, kind: u32, free: *mut usize, total: *mut usize, real: Real) -> Status {
    if kind == ALL_MEMORY {
        // SAFETY: the caller's promise.
        return unsafe { tell_memory(site, free, total, real) };
    }
    tell(site, real, |acl| {
        let [all_free, all] = acl.free_and_total()?;
        let told = capacity(acl, None, Capacity { total: all, free: all_free })?;
        for (place, most) in [(free, told.free), (total, told.total)] {
            // SAFETY: the driver has just written there, unless it is null.
            (!place.is_null())
                .then(|| unsafe { place.write_unaligned(place.read_unaligned().min(most as usize)) });
        }
        Some(())
    })
}

pub unsafe fn tell_attribute(
    site: Site,
    device: Device,
    attribute: u32,
    value: *mut usize,
    real: Real,
) -> Status {
    // SAFETY: the caller's promise.
    if attribute == TOTAL_MEMORY { unsafe { tell_total(site, value, device, real) } } else { real() }
}

/// Whether the device's default context is alive; `None` if the driver cannot tell.
fn is_active(acl: &Acl, device: Device) -> Option<bool> {
    // SAFETY: the flags must be null, and the out-parameter is valid.
    let state = |active| unsafe { acl.driver.aclrtGetPrimaryCtxState(device, null_mut(), active) };
    acl.quietly(|| output(state)).map(|active| active != 0)
}

/// Memory belongs to no context. It ends with the device's last one.
fn has_contexts(acl: &Acl, device: Device) -> bool {
    acl.contexts.iter().any(|context| *context.value() == device)
}

pub unsafe fn create_context(site: Site, context: *mut Handle, device: Device, real: Real) -> Status {
    let status = real();
    if let Some(registry) =
        Registry::<Acl>::at(site).filter(|_| status == Status::SUCCESS && !context.is_null())
    {
        // SAFETY: the driver has just written the handle there.
        contain(|| registry.api.contexts.insert(unsafe { context.read_unaligned() }, device));
    }
    status
}

pub unsafe fn destroy_context(site: Site, context: Handle, real: Real) -> Status {
    let Some(acl) = Registry::<Acl>::at(site).map(|registry| &registry.api) else { return real() };
    // Once the driver has freed the handle, another thread may be given it.
    let device = contain(|| acl.contexts.remove(&context)).flatten().map(|(_, device)| device);
    let destroy = || {
        let Some(device) = device else { return real() };
        end_device(acl, Some(device), real, || {
            !has_contexts(acl, device) && is_active(acl, device) == Some(false)
        })
    };
    // SAFETY: the caller's promise.
    let status = unsafe { shared::destroy_context(site, context, &destroy) };
    if let Some(device) = device.filter(|_| status != Status::SUCCESS) {
        contain(|| acl.contexts.insert(context, device));
    }
    status
}

/// The driver counts references, and ends the device's contexts with the last.
pub unsafe fn reset_device(site: Site, device: Device, real: Real) -> Status {
    let Some(registry) = Registry::<Acl>::at(site) else { return real() };
    let acl = &registry.api;
    let are_gone = || is_active(acl, device) != Some(true);
    let reset = || end_device(acl, Some(device), real, || are_gone() && !has_contexts(acl, device));
    shared::may_destroy(registry, |context| context.device == device, &reset, are_gone)
}

/// `left` is null, or where the driver tells how many references it still has.
pub unsafe fn finalize(site: Site, left: *mut u64, real: Real) -> Status {
    let Some(registry) = Registry::<Acl>::at(site) else { return real() };
    // SAFETY: the driver has just written the number there.
    let are_gone = || left.is_null() || unsafe { left.read_unaligned() } == 0;
    let end = || {
        end_device(&registry.api, None, real, || are_gone().then(|| registry.api.contexts.clear()).is_some())
    };
    shared::may_destroy(registry, |_| true, &end, are_gone)
}
