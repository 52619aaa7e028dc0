//! What happens around the calls that allocate or free memory.
//!
//! The functions are unsafe as those of [`crate::streams::calls`] are. A size of `None` is a bad argument, which the driver
//! gets to see.

use sched_core::sync::lock;
use sched_core::{Counted, Need, contain};

use super::allocator::{Allocating, Allocator, answer, answer_at};
use super::arrays::Shape;
use super::nested::is_nested;
use super::ordered::free_at_once;
use super::pools::follow_pools;
use super::state::Key;
use crate::interpose::Site;
use crate::memory::{self, Block, Outcome, Wanted};
use crate::streams::driver::{Handle, Handles};
use crate::streams::enter::Real;
use crate::streams::registry::Registry;
use crate::streams::waits::follow_context;

fn api<S: Allocating>(site: Site) -> Option<&'static S::Api> {
    Registry::<S::Api>::at(site).map(|registry| &registry.api)
}

/// A call that allocates `bytes` on a device, or else on the current one. `made` says how many it has, if it succeeds.
fn allocate_on<S: Allocating>(
    site: Site,
    (ordinal, counted, need): (Option<i32>, Counted, Need),
    bytes: Option<u64>,
    real: Real<S>,
    made: impl Fn() -> Option<u64>,
    keep: impl FnOnce(&S::Api, Block),
    answer: impl FnOnce(&S::Api, Option<S>) -> S,
) -> S {
    let Some((api, bytes)) =
        bytes.filter(|bytes| *bytes > 0 && !is_nested()).and_then(|bytes| Some((api::<S>(site)?, bytes)))
    else {
        return real();
    };
    let wanted = || {
        let account = api.account(ordinal.or_else(|| api.quietly(|| api.current_device()))?)?;
        Some(Wanted { account, bytes, counted, is_eager: counted == Counted::Asked })
    };
    let outcome = |status: &S| match *status {
        status if status == S::SUCCESS => Outcome::Made(made().unwrap_or(bytes)),
        status if status == S::OUT_OF_MEMORY => Outcome::OutOfMemory,
        _ => Outcome::Other,
    };
    answer(
        api,
        memory::allocate(wanted, (need, &|| api.gauge(ordinal)), real, outcome, |_, block| keep(api, block)),
    )
}

/// # Safety
/// The driver must write the address or the handle to `output`, unless that is null.
unsafe fn allocate_block<S: Allocating>(
    site: Site,
    (counted, need): (Counted, Need),
    (output, key): (*mut u64, fn(u64) -> Key),
    bytes: Option<u64>,
    real: Real<S>,
    made: impl Fn() -> Option<u64>,
) -> S {
    let keep = |api: &S::Api, block| {
        // SAFETY: the caller's promise, and the call has succeeded.
        let key = key(unsafe { output.read_unaligned() });
        api.memories().blocks.insert(key, api.current_context().unwrap_or(0), block);
    };
    // SAFETY: the caller's promise, and a null output gets no answer of ours.
    let answer = |api: &_, status| unsafe { answer_at(api, status, output) };
    allocate_on(site, (None, counted, need), bytes.filter(|_| !output.is_null()), real, made, keep, answer)
}

pub unsafe fn allocate<S: Allocating>(
    site: Site,
    address: *mut u64,
    bytes: Option<usize>,
    real: Real<S>,
) -> S {
    // SAFETY: the caller's promise.
    unsafe { allocate_for(site, Need::Fixed, address, bytes, real) }
}

pub unsafe fn allocate_for<S: Allocating>(
    site: Site,
    need: Need,
    address: *mut u64,
    bytes: Option<usize>,
    real: Real<S>,
) -> S {
    // SAFETY: the caller's promise.
    unsafe {
        allocate_block(
            site,
            (Counted::Asked, need),
            (address, Key::Address),
            bytes.map(|it| it as u64),
            real,
            || None,
        )
    }
}

/// It counts in full, wherever its pages are.
pub unsafe fn allocate_managed<S: Allocating>(
    site: Site,
    address: *mut u64,
    bytes: Option<usize>,
    real: Real<S>,
) -> S {
    let bytes = bytes.map(|it| it as u64);
    // SAFETY: the caller's promise.
    unsafe {
        allocate_block(site, (Counted::Managed, Need::Fixed), (address, Key::Address), bytes, real, || None)
    }
}

/// `rows` is `None` for a bad argument.
pub unsafe fn allocate_pitched<S: Allocating>(
    site: Site,
    address: *mut u64,
    pitch: *mut usize,
    width: usize,
    rows: Option<usize>,
    real: Real<S>,
) -> S {
    let rows = rows.filter(|_| !pitch.is_null()).map(|rows| rows as u64);
    let bytes =
        rows.and_then(|rows| (width as u64).checked_next_multiple_of(S::Api::PITCH)?.checked_mul(rows));
    // SAFETY: the caller's promise, and the driver has written the pitch.
    unsafe {
        let made = || rows?.checked_mul(pitch.read_unaligned() as u64);
        allocate_block(site, (Counted::Asked, Need::Fixed), (address, Key::Address), bytes, real, made)
    }
}

pub unsafe fn create_array<S: Allocating>(
    site: Site,
    array: *mut Handle,
    shape: Option<Shape>,
    levels: u32,
    real: Real<S>,
) -> S {
    let (output, bytes) = (array.cast(), shape.and_then(|shape| shape.bytes(levels)));
    // SAFETY: the caller's promise.
    unsafe {
        allocate_block(
            site,
            (Counted::Asked, Need::Fixed),
            (output, |array| Key::Array(array as Handle)),
            bytes,
            real,
            || None,
        )
    }
}

pub unsafe fn free<S: Allocating>(site: Site, address: u64, real: Real<S>) -> S {
    // SAFETY: the caller's promise.
    unsafe { follow_context(site, &|| free_at_once(site, address, real)) }
}

pub unsafe fn destroy_array<S: Allocating>(site: Site, array: Handle, real: Real<S>) -> S {
    let blocks = api::<S>(site).map(|api| &api.memories().blocks);
    let free = || blocks.map_or_else(real, |all| all.free(Key::Array(array), real, |it| *it == S::SUCCESS));
    // SAFETY: the caller's promise.
    unsafe { follow_context(site, &free) }
}

/// The device in the properties of a pool or of memory to be mapped. `Some(None)` is the host.
///
/// # Safety
/// `properties` must be null, or begin with two numbers and a location.
pub unsafe fn place_of(properties: *const u8) -> Option<Option<i32>> {
    const DEVICE: i32 = 1;
    // SAFETY: the caller's promise.
    let [_, _, kind, ordinal] =
        (!properties.is_null()).then(|| unsafe { properties.cast::<[i32; 4]>().read_unaligned() })?;
    Some((kind == DEVICE).then_some(ordinal))
}

/// Memory that the program maps itself, on the device with the number `ordinal`.
pub unsafe fn create_mappable<S: Allocating>(
    site: Site,
    handle: *mut u64,
    bytes: usize,
    properties: (*const u8, Option<i32>),
    real: Real<S>,
) -> S {
    // SAFETY: the caller's promise.
    unsafe { create_mappable_for(site, Need::Fixed, handle, bytes, properties, real) }
}

pub unsafe fn create_mappable_for<S: Allocating>(
    site: Site,
    need: Need,
    handle: *mut u64,
    bytes: usize,
    (properties, ordinal): (*const u8, Option<i32>),
    real: Real<S>,
) -> S {
    let is_whole = |api: &S::Api| {
        // SAFETY: the caller's promise.
        let granularity = contain(|| api.quietly(|| unsafe { api.granularity(properties) })).flatten();
        granularity.is_none_or(|granularity| (bytes as u64).is_multiple_of(granularity))
    };
    let is_counted = ordinal.is_some() && !handle.is_null() && api::<S>(site).is_some_and(is_whole);
    allocate_on(
        site,
        (ordinal, Counted::Asked, need),
        is_counted.then_some(bytes as u64),
        real,
        || None,
        |api, block| {
            // SAFETY: the driver has just written the handle there.
            api.memories().mappings.insert(unsafe { handle.read_unaligned() }, block);
        },
        answer,
    )
}

pub unsafe fn release_mappable<S: Allocating>(site: Site, handle: u64, real: Real<S>) -> S {
    api::<S>(site).map_or_else(real, |api| {
        api.memories().mappings.release(handle, real, |status| *status == S::SUCCESS)
    })
}

pub unsafe fn retain_mappable<S: Allocating>(site: Site, handle: *mut u64, address: u64, real: Real<S>) -> S {
    let status = real();
    if let Some(api) = api::<S>(site).filter(|_| status == S::SUCCESS && !handle.is_null()) {
        // SAFETY: the driver has just written the handle there.
        api.memories().mappings.note_retain(unsafe { handle.read_unaligned() }, address);
    }
    status
}

pub unsafe fn map<S: Allocating>(site: Site, address: u64, bytes: usize, handle: u64, real: Real<S>) -> S {
    let status = real();
    if let Some(api) = api::<S>(site).filter(|_| status == S::SUCCESS) {
        api.memories().mappings.note_map(handle, address, bytes as u64);
    }
    status
}

pub unsafe fn unmap<S: Allocating>(site: Site, address: u64, bytes: usize, real: Real<S>) -> S {
    api::<S>(site).map_or_else(real, |api| {
        api.memories().mappings.unmap(address, bytes as u64, real, |status| *status == S::SUCCESS)
    })
}

/// A call that may make a context on a device. It writes the handle to `created`, which is null for the primary one.
pub unsafe fn create_context<S: Allocating>(
    site: Site,
    created: *mut Handle,
    ordinal: i32,
    real: Real<S>,
) -> S {
    let Some(api) = api::<S>(site) else { return real() };
    let status = memory::within(
        || api.account(ordinal),
        &|| api.gauge(Some(ordinal)),
        real,
        |status| *status == S::OUT_OF_MEMORY,
    );
    if status == S::SUCCESS && !created.is_null() {
        // SAFETY: the driver has just written the handle there.
        contain(|| lock(&api.memories().created).push(unsafe { created.read_unaligned() }));
    }
    status
}

/// A call that ends a context which the program has made, and all that was allocated in it.
pub fn end_context<S: Allocating>(api: &S::Api, context: Handle, real: Real<S>) -> S {
    let has_ended = |status: &S| {
        let mut created = lock(&api.memories().created);
        let index = created.iter().position(|it| *it == context).filter(|_| *status == S::SUCCESS);
        index.map(|index| created.swap_remove(index));
        *status == S::SUCCESS
    };
    api.memories().blocks.end(real, has_ended, |owner, _| owner == context)
}

/// A call that may end a device's primary context. If it succeeds, `is_gone` says whether it has.
pub fn end_primary<S: Allocating>(
    api: &S::Api,
    ordinal: i32,
    real: Real<S>,
    is_gone: impl FnOnce() -> bool,
) -> S {
    let Some(account) = api.known_account(ordinal) else { return real() };
    let created = contain(|| lock(&api.memories().created).clone()).unwrap_or_default();
    let is_its = |owner, its: &_| std::ptr::eq(its, account) && !created.contains(&owner);
    let status = api.memories().blocks.end(real, |status| *status == S::SUCCESS && is_gone(), is_its);
    if status == S::SUCCESS {
        follow_pools(api);
    }
    status
}
