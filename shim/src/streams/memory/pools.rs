//! Stream-ordered pools and the allocations of graphs. What counts is all that they have of the device, used or not.
//!
//! Where the driver's own requests are heard, those are counted and refused one by one. Elsewhere the driver is asked
//! for a pool's size after each call that may have changed it.
//!
//! The functions are unsafe as those of [`crate::streams::calls`] are.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use sched_core::sync::lock;
use sched_core::{Counted, MemoryAccount, contain};

use super::allocator::{Allocating, Allocator, PoolUse, answer, answer_at};
use super::nested::{is_nested, nesting};
use super::state::{Key, Memories, Pool};
use crate::interpose::Site;
use crate::memory::{self, Block, Outcome, Wanted};
use crate::streams::driver::{Handle, Handles, PER_THREAD, Stream};
use crate::streams::enter::Real;
use crate::streams::registry::Registry;
use crate::streams::waits;

fn size<A: Allocator>(api: &A, pool: Pool) -> Option<u64> {
    let _asking = api.memories().asking.read();
    lock(&api.memories().pools).contains_key(&pool).then_some(())?;
    api.quietly(|| match pool {
        // SAFETY: a pool is forgotten, and its askers are awaited, before it is destroyed.
        Pool::Streams(pool) => unsafe { api.pool_use(pool) }.map(|it| it.reserved),
        Pool::Graphs(ordinal) => api.graph_memory(ordinal),
    })
}

/// Returns once no thread is asking about a pool that has been forgotten.
pub(super) fn await_askers(memories: &Memories) {
    drop(memories.asking.write());
}

/// Returns what is counted for it.
fn watch<A: Allocator>(api: &A, pool: Pool, account: &'static MemoryAccount) -> u64 {
    api.memories().has_pools.store(true, Relaxed);
    lock(&api.memories().pools)
        .entry(pool)
        .or_insert_with(|| Block::new(account, Counted::Asked, 0, None))
        .bytes()
}

/// Brings the count of one pool up to date. It asks until nothing is new, since another thread may write an older answer.
fn follow_one<A: Allocator>(api: &A, pool: Pool) {
    const MOST_TRIES: usize = 8;
    let is_new = |bytes| {
        let mut pools = lock(&api.memories().pools);
        pools.get_mut(&pool).filter(|block| block.bytes() != bytes).map(|block| block.resize(bytes)).is_some()
    };
    (0..MOST_TRIES).all(|_| size(api, pool).is_some_and(is_new));
}

/// To be called after a call that has succeeded, and in which pools may have grown or shrunk.
#[inline]
pub fn follow_pools<A: Allocator>(api: &A) {
    if api.memories().has_pools.load(Relaxed) {
        contain(|| {
            let pools: Vec<_> = lock(&api.memories().pools).keys().copied().collect();
            api.relaxed(|| pools.into_iter().for_each(|pool| follow_one(api, pool)));
        });
    }
}

/// Such a call.
pub unsafe fn change_pools<S: Allocating>(site: Site, real: Real<S>) -> S {
    let status = real();
    Registry::<S::Api>::at(site)
        .filter(|_| status == S::SUCCESS)
        .inspect(|registry| follow_pools(&registry.api));
    if status == S::OUT_OF_MEMORY {
        contain(|| explain_unheard(&Registry::<S::Api>::at(site)?.api));
    }
    status
}

/// For a graph that has not got its memory. Where the driver is heard, that has been said.
fn explain_unheard<A: Allocator>(api: &A) -> Option<()> {
    let account = api.known_account(api.quietly(|| api.current_device())?)?;
    (!account.is_heard()).then(|| account.explain(0, None, &|| api.gauge(None)))
}

/// Or a call that tells of one that the driver has made. `place` is the pool's device, or `Some(None)` for the host.
pub unsafe fn create_pool<S: Allocating>(
    site: Site,
    pool: *mut Handle,
    place: Option<Option<i32>>,
    real: Real<S>,
) -> S {
    let status = real();
    if let Some((registry, place)) =
        Registry::<S::Api>::at(site).zip(place).filter(|_| status == S::SUCCESS && !pool.is_null())
    {
        // SAFETY: the driver has just written the handle there.
        contain(|| lock(&registry.api.memories().places).insert(unsafe { pool.read_unaligned() }, place));
    }
    status
}

/// What it has given out lives on, as plain memory.
pub unsafe fn destroy_pool<S: Allocating>(site: Site, pool: Handle, real: Real<S>) -> S {
    let Some(memories) = Registry::<S::Api>::at(site).map(|registry| registry.api.memories()) else {
        return real();
    };
    let taken = contain(|| {
        let mut block = lock(&memories.pools).remove(&Pool::Streams(pool));
        block.as_mut().map(Block::leave);
        await_askers(memories);
        (block, lock(&memories.places).remove(&pool))
    });
    let status = real();
    contain(|| {
        let (mut block, place) = taken?;
        if status == S::SUCCESS {
            let block = block?;
            for (address, (_, bytes)) in lock(&memories.lent).extract_if(|_, (its, _)| *its == pool) {
                let left = Block::new(block.account, Counted::Asked, bytes, None);
                memories.blocks.insert(Key::Address(address), 0, left);
            }
            return None;
        }
        block.as_mut().map(Block::stay);
        lock(&memories.pools).extend(block.map(|block| (Pool::Streams(pool), block)));
        lock(&memories.places).extend(place.map(|place| (pool, place)));
        Some(())
    });
    status
}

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
                Some((_, (ordinal, true))) => allocate_in_graph(site, Some((ordinal, bytes)), real),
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
    let status = memory::allocate(wanted, gauge, real, outcome, |_, _| ()).filter(|_| !is_over.get());
    // SAFETY: the caller's promise.
    unsafe { answer_at(api, status, address) }
}

/// A call that frees memory, of a pool or not, without waiting for the device's work.
pub unsafe fn free_at_once<S: Allocating>(site: Site, address: u64, real: Real<S>) -> S {
    let Some(memories) = Registry::<S::Api>::at(site).map(|registry| registry.api.memories()) else {
        return real();
    };
    let lent = memories.has_pools.load(Relaxed).then(|| contain(|| lock(&memories.lent).remove(&address))?);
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
