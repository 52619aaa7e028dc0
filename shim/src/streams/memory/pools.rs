//! Stream-ordered pools, and the one that a device's graphs have. What counts is all that they have of the device, used or not.
//!
//! Where the driver's own requests are heard, those are counted and refused one by one. Elsewhere the driver is asked
//! for a pool's size after each call that may have changed it.
//!
//! The functions are unsafe as those of [`crate::streams::calls`] are.

use std::sync::atomic::Ordering::Relaxed;

use sched_core::sync::lock;
use sched_core::{Counted, MemoryAccount, contain};

use super::allocator::{Allocating, Allocator, answer};
use super::state::{Key, Memories, Pool};
use crate::interpose::Site;
use crate::memory::Block;
use crate::streams::driver::Handle;
use crate::streams::enter::Real;
use crate::streams::registry::Registry;

pub(super) fn size<A: Allocator>(api: &A, pool: Pool) -> Option<u64> {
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
pub(super) fn watch<A: Allocator>(api: &A, pool: Pool, account: &'static MemoryAccount) -> u64 {
    api.memories().has_pools.store(true, Relaxed);
    lock(&api.memories().pools)
        .entry(pool)
        .or_insert_with(|| Block::new(account, Counted::Asked, 0, None))
        .bytes()
}

/// Brings the count of one pool up to date. It asks until nothing is new, since another thread may write an older answer.
pub(super) fn follow_one<A: Allocator>(api: &A, pool: Pool) {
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
    let Some(api) = Registry::<S::Api>::at(site).map(|registry| &registry.api) else { return status };
    if status == S::SUCCESS {
        follow_pools(api);
    } else if status == S::OUT_OF_MEMORY {
        contain(|| explain_unheard(api));
    }
    answer(api, Some(status))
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
