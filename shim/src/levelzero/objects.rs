//! What happens around the calls that create, signal, reset and destroy the program's objects.
//!
//! Every function here is unsafe in the same way as those of `calls`.

use std::sync::Arc;

use sched_core::contain;

use super::driver::*;
use super::enter::{Real, before, enter, on_success};
use super::events::{Event, Uses};
use super::memory::allocations::end_context;
use super::shape::Shape;
use crate::interpose::Site;

pub unsafe fn create_queue(
    site: Site,
    context: Handle,
    device: Handle,
    desc: *const QueueDesc,
    made: *mut Handle,
    is_list: bool,
    real: Real,
) -> Status {
    on_success(site, real, |registry| {
        // SAFETY: the driver has just read the one and written the other.
        let (QueueDesc { ordinal, flags, mode, .. }, handle) = unsafe { (*desc, *made) };
        let in_order = !is_list || flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0;
        let is_synchronous = mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
        let known = registry.add(Shape {
            handle,
            context: Some(context),
            device,
            ordinal,
            is_list,
            in_order,
            is_synchronous,
        });
        // SAFETY: the driver has just made it.
        unsafe { super::api::note_created(registry, &known) };
    })
}

pub unsafe fn create_list(site: Site, desc: *const ListDesc, made: *mut Handle, real: Real) -> Status {
    on_success(site, real, |registry| {
        // SAFETY: the driver has just read the one and written the other.
        let (is_plain, list) = unsafe { ((*desc).pNext == 0, *made) };
        registry.remove(list);
        is_plain.then(|| registry.recorded.insert(list, Uses::default()));
    })
}

pub unsafe fn reset_list(site: Site, list: Handle, real: Real) -> Status {
    before(site, |registry| registry.recorded.alter(&list, |_, _| Uses::default()), real)
}

pub unsafe fn destroy(site: Site, object: Handle, real: Real) -> Status {
    before(site, |registry| registry.remove(object), real)
}

pub unsafe fn destroy_context(site: Site, context: Handle, real: Real) -> Status {
    let Some((_in_loader, registry)) = enter(site) else { return real() };
    contain(|| {
        let queues = registry.all(|shape| shape.context == Some(context));
        queues.iter().for_each(|known| registry.remove(known.shape.handle));
    });
    end_context(context, real)
}

pub unsafe fn create_pool(site: Site, desc: *const PoolDesc, made: *mut Handle, real: Real) -> Status {
    on_success(site, real, |registry| {
        // SAFETY: the driver has just read the one and written the other.
        let (PoolDesc { flags, pNext: extension, .. }, pool) = unsafe { (*desc, *made) };
        let reach = flags & (ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_IPC);
        // An extension makes the events counter-based, and the host cannot signal those.
        if reach == ZE_EVENT_POOL_FLAG_HOST_VISIBLE && extension == 0 {
            registry.local_pools.insert(pool);
        } else {
            registry.local_pools.remove(&pool);
        }
    })
}

pub unsafe fn destroy_pool(site: Site, pool: Handle, real: Real) -> Status {
    before(site, |registry| _ = registry.local_pools.remove(&pool), real)
}

pub unsafe fn create_event(site: Site, pool: Handle, made: *mut Handle, real: Real) -> Status {
    on_success(site, real, |registry| {
        // SAFETY: the driver has just written it.
        let handle = unsafe { *made };
        let local = registry.local_pools.contains(&pool).then(|| Event::local(registry.loader, handle));
        registry.events.insert(handle, Arc::new(local.unwrap_or_default()));
    })
}

pub unsafe fn host_signal(site: Site, event: Handle, real: Real) -> Status {
    on_success(site, real, |registry| _ = registry.known_event(event).inspect(|event| event.promise(None)))
}

pub unsafe fn host_reset(site: Site, event: Handle, real: Real) -> Status {
    on_success(site, real, |registry| _ = registry.known_event(event).inspect(|event| event.reset()))
}

pub unsafe fn destroy_event(site: Site, event: Handle, real: Real) -> Status {
    before(site, |registry| _ = registry.events.remove(&event).inspect(|(_, event)| event.destroy()), real)
}

pub unsafe fn take_fence(site: Site, fence: Handle, real: Real) -> Status {
    before(site, |registry| registry.take_fence(fence), real)
}
