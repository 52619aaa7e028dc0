//! The end of all that a process has on a device, for a driver whose memory belongs to no context.

use sched_core::sync::lock;
use sched_core::{MemoryAccount, contain};

use super::allocator::{Allocating, Allocator};
use super::pools::{await_askers, follow_pools};
use super::state::Pool;
use crate::streams::enter::Real;

/// A call that may reset a device, or else all of them, with its pools and mappings. If it succeeds, `is_gone` says
/// whether it has.
pub fn end_device<S: Allocating>(
    api: &S::Api,
    ordinal: Option<i32>,
    real: Real<S>,
    is_gone: impl FnOnce() -> bool,
) -> S {
    let memories = api.memories();
    let is_its = |account: &MemoryAccount| {
        ordinal.is_none_or(|ordinal| api.known_account(ordinal).is_some_and(|its| std::ptr::eq(its, account)))
    };
    // Nobody may ask about a pool while the driver destroys it.
    let mut pools = contain(|| {
        let taken: Vec<_> = lock(&memories.pools).extract_if(|_, block| is_its(block.account)).collect();
        await_askers(memories);
        taken
    });
    let has_ended = |status: &S| {
        let (pools, has_ended) = (pools.take().unwrap_or_default(), *status == S::SUCCESS && is_gone());
        if has_ended {
            lock(&memories.places).retain(|_, place| ordinal.is_some() && *place != ordinal);
            let is_ended = |pool| pools.iter().any(|(ended, _)| *ended == Pool::Streams(pool));
            lock(&memories.lent).retain(|_, (pool, _)| !is_ended(*pool));
            memories.mappings.end(is_its);
        } else {
            lock(&memories.pools).extend(pools);
        }
        has_ended
    };
    let status = memories.blocks.end(real, has_ended, |_, account| is_its(account));
    if status == S::SUCCESS {
        follow_pools(api);
    }
    status
}
