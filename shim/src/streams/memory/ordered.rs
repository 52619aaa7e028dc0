//! Allocating and freeing in a stream or a graph, from [pools](super::pools).
//!
//! The functions are unsafe as those of [`crate::streams::calls`] are.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use sched_core::sync::lock;
use sched_core::{Counted, Need, contain};

use super::allocator::{Allocating, Allocator, PoolUse, answer, answer_at};
use super::nested::{is_nested, nesting};
use super::pools::{change_pools, follow_one, size, watch};
use super::state::{Key, Pool};
use crate::interpose::Site;
use crate::memory::{self, Outcome, Wanted};
use crate::streams::driver::{Handle, Handles, PER_THREAD, Stream};
use crate::streams::enter::Real;
use crate::streams::registry::Registry;
use crate::streams::waits;

/// A call that adds an allocation to a graph. The memory is taken at a launch, when it is too late to refuse it unless the
/// driver is heard. So it must fit now, if need be in what the graphs have already.
pub unsafe fn allocate_in_graph<S: Allocating>(site: Site, wanted: Option<(i32, usize)>, real: Real<S>) -> S {
    let Some((registry, (ordinal, bytes))) =
        Registry::<S::Api>::at(site).zip(wanted).filter(|_| !is_nested())
    else {
        return real();
    };
    let api = &registry.api;
    let is_refused = contain(|| {
        let account = api.account(ordinal).filter(|account| !account.is_heard())?;
        let in_use = api.quietly(|| api.graph_memory_in_use(ordinal)).unwrap_or(0);
        let idle = watch(api, Pool::Graphs(ordinal), account).saturating_sub(in_use);
        let more = (bytes as u64).saturating_sub(idle);
        Some(more > 0 && account.claim(more, &|| None).is_none())
    });
    if is_refused == Some(Some(true)) { answer(api, None) } else { nesting(real) }
}

pub unsafe fn upload_graph<S: Allocating>(site: Site, stream: Stream, real: Real<S>) -> S {
    // SAFETY: the caller's promise.
    unsafe { change_pools(site, &|| waits::follow(site, stream, real)) }
}

/// The device of an allocation in a stream, and whether that is only captured.
unsafe fn place<A: Allocator>(registry: &Registry<A>, stream: Stream, pool: Handle) -> Option<(i32, bool)> {
    let api = &registry.api;
    let known = (pool != 0).then(|| lock(&api.memories().places).get(&pool).copied()).flatten();
    // SAFETY: the caller's promise.
    api.quietly(|| unsafe {
        let of_stream = || match stream {
            ..=PER_THREAD => api.current_device(),
            _ => api.within(api.context_of(stream)?, || api.current_device())?,
        };
        Some((known.unwrap_or_else(of_stream)?, registry.queries.is_capturing() && api.is_capturing(stream)))
    })
}

/// `pool` is `None` for the current one of the stream's device.
pub unsafe fn allocate_in_stream<S: Allocating>(
    site: Site,
    address: *mut u64,
    bytes: usize,
    pool: Option<Handle>,
    stream: Stream,
    real: Real<S>,
) -> S {
    let allocate = || {
        let registry = Registry::<S::Api>::at(site)
            .filter(|_| !address.is_null() && bytes > 0 && pool != Some(0) && !is_nested());
        let stream = S::Api::named(site, stream);
        // SAFETY: the caller's promise.
        unsafe {
            match registry.and_then(|registry| {
                Some((&registry.api, contain(|| place(registry, stream, pool.unwrap_or(0)))??))
            }) {
                Some((api, (ordinal, true))) => capture(site, api, ordinal, (address, bytes), real),
                Some((api, (ordinal, false))) => {
                    allocate_from(api, ordinal, pool, (address, bytes as u64, stream), real)
                }
                None => real(),
            }
        }
    };
    // SAFETY: the caller's promise.
    unsafe { waits::follow(site, stream, &allocate) }
}

/// It must fit beside the capture's earlier allocations.
unsafe fn capture<S: Allocating>(
    site: Site,
    api: &S::Api,
    ordinal: i32,
    (address, bytes): (*mut u64, usize),
    real: Real<S>,
) -> S {
    let captured = &api.memories().captured;
    let earlier = contain(|| lock(captured).0).unwrap_or(0);
    // SAFETY: the caller's promise.
    let status = unsafe { allocate_in_graph(site, Some((ordinal, bytes.saturating_add(earlier))), real) };
    if status == S::SUCCESS && api.memories().has_pools.load(Relaxed) {
        contain(|| {
            let mut captured = lock(captured);
            // SAFETY: the driver has just written the address.
            let replaced = captured.1.insert(unsafe { address.read_unaligned() }, bytes);
            captured.0 = captured.0 + bytes - replaced.unwrap_or(0);
        });
    }
    status
}

/// To be called when no capture is open any more.
pub fn forget_captured<A: Allocator>(api: &A) {
    *lock(&api.memories().captured) = Default::default();
}

unsafe fn allocate_from<S: Allocating>(
    api: &S::Api,
    ordinal: i32,
    pool: Option<Handle>,
    (address, bytes, stream): (*mut u64, u64, Stream),
    real: Real<S>,
) -> S {
    let (gauge, asked, is_over) = (&|| api.gauge(Some(ordinal)), Cell::new(None), Cell::new(false));
    let wanted = || {
        let account = api.account(ordinal)?;
        let mut growth = bytes;
        if !account.is_heard() {
            let pool = pool.or_else(|| api.quietly(|| api.current_pool(ordinal)))?;
            // SAFETY: the pool is the driver's own, or an argument of the program's call.
            let PoolUse { reserved, used } = api.quietly(|| unsafe { api.pool_use(pool) })?;
            watch(api, Pool::Streams(pool), account);
            follow_one(api, Pool::Streams(pool));
            growth = bytes
                .saturating_sub(reserved.saturating_sub(used))
                .checked_next_multiple_of(S::Api::POOL_STEP)?;
            asked.set(Some((pool, reserved + growth)));
        }
        Some(Wanted { account, bytes: growth, counted: Counted::Asked, is_eager: true })
    };
    let outcome = |status: &S| match *status {
        status if status == S::OUT_OF_MEMORY => Outcome::OutOfMemory,
        status if status == S::SUCCESS && asked.get().is_some() => {
            // The claim still stands. What the pool had idle may have been in pieces, and so it has grown by more.
            let unclaimed = |(pool, claimed): (Handle, u64)| {
                size(api, Pool::Streams(pool))?.checked_sub(claimed).filter(|it| *it > 0)
            };
            let more = asked.get().and_then(unclaimed).zip(api.known_account(ordinal));
            let claim = more.map(|(more, account)| account.claim(more, gauge));
            is_over.set(matches!(claim, Some(None)));
            if let Some((pool, _)) = asked.get() {
                if is_over.get() {
                    // SAFETY: the driver has just written the address, which the program has yet to see.
                    api.quietly(|| unsafe { api.take_back(address.read_unaligned(), stream, pool) });
                } else if lock(&api.memories().places).contains_key(&pool) {
                    // SAFETY: the driver has just written the address.
                    lock(&api.memories().lent).insert(unsafe { address.read_unaligned() }, (pool, bytes));
                }
                follow_one(api, Pool::Streams(pool));
            }
            Outcome::Other
        }
        _ => Outcome::Other,
    };
    let status =
        memory::allocate(wanted, (Need::Fixed, gauge), real, outcome, |_, _| ()).filter(|_| !is_over.get());
    // SAFETY: the caller's promise.
    unsafe { answer_at(api, status, address) }
}

/// A call that frees memory, of a pool or not, without waiting for the device's work.
pub unsafe fn free_at_once<S: Allocating>(site: Site, address: u64, real: Real<S>) -> S {
    let Some(memories) = Registry::<S::Api>::at(site).map(|registry| registry.api.memories()) else {
        return real();
    };
    let take = || {
        let mut captured = lock(&memories.captured);
        captured.0 -= captured.1.remove(&address).unwrap_or(0);
        lock(&memories.lent).remove(&address)
    };
    let lent = memories.has_pools.load(Relaxed).then(|| contain(take)?);
    let status = memories.blocks.free(Key::Address(address), real, |status| *status == S::SUCCESS);
    if let Some(lent) = lent.flatten().filter(|_| status != S::SUCCESS) {
        contain(|| lock(&memories.lent).insert(address, lent));
    }
    status
}

pub unsafe fn free_in_stream<S: Allocating>(site: Site, address: u64, stream: Stream, real: Real<S>) -> S {
    // SAFETY: the caller's promise.
    unsafe { waits::follow(site, stream, &|| free_at_once(site, address, real)) }
}
