//! What a driver must supply for its memory to be counted. Each method may be called with any context current, or none.

use sched_core::{MemoryAccount, contain};

use super::nested::nesting;
use super::state::Memories;
use crate::start;
use crate::streams::driver::{Description, Handle, Stream};
use crate::streams::registry::{Backend, Hooked};

/// The status code of a back end whose memory is counted.
pub trait Allocating: Hooked<Api: Allocator> {
    const OUT_OF_MEMORY: Self;
    /// Whether the driver writes a null address when it has no memory.
    const NULLS_ADDRESS: bool = false;

    /// Makes that status the thread's last error, in a driver that has one.
    fn leave_error(_api: &Self::Api) {}
}

/// What the program gets for an allocation. `status` is the driver's, or `None` if we have refused. Either way we may
/// have asked the driver about its memory since.
pub(super) fn answer<S: Allocating>(api: &S::Api, status: Option<S>) -> S {
    let status = status.unwrap_or(S::OUT_OF_MEMORY);
    if status == S::OUT_OF_MEMORY {
        contain(|| nesting(|| S::leave_error(api)));
    }
    status
}

/// The same for one whose address the driver writes to `address`.
///
/// # Safety
/// `address` must be valid.
pub(super) unsafe fn answer_at<S: Allocating>(api: &S::Api, status: Option<S>, address: *mut u64) -> S {
    if S::NULLS_ADDRESS && status.is_none() {
        // SAFETY: the caller's promise.
        unsafe { address.write_unaligned(0) };
    }
    answer(api, status)
}

pub struct PoolUse {
    /// What the pool has of the device, and what the program has of that.
    pub reserved: u64,
    pub used: u64,
}

pub trait Allocator: Backend {
    /// What the rows of pitched memory are rounded up to, and the steps in which a pool grows.
    const PITCH: u64 = 1;
    const POOL_STEP: u64 = 1;

    fn memories(&self) -> &Memories;

    /// The number of the device on which this thread allocates.
    fn current_device(&self) -> Option<i32>;

    /// With its total memory; `None` if there is no such device.
    fn describe_device(&self, ordinal: i32) -> Option<(Description, u64)>;

    /// Of the current device.
    fn free_memory(&self) -> Option<u64>;

    /// What the size of memory that the program maps itself must be a multiple of.
    ///
    /// # Safety
    /// `properties` must be an argument of the program's call.
    unsafe fn granularity(&self, _properties: *const u8) -> Option<u64> {
        None
    }

    /// The pool that the device's streams allocate from.
    fn current_pool(&self, _ordinal: i32) -> Option<Handle> {
        None
    }

    /// # Safety
    /// The pool must be alive, or an argument of the program's call.
    unsafe fn pool_use(&self, _pool: Handle) -> Option<PoolUse> {
        None
    }

    /// Frees what has just been allocated in `stream`, and has the pool give up all that it can.
    ///
    /// # Safety
    /// All three must be those of the program's call.
    unsafe fn take_back(&self, _address: u64, _stream: Stream, _pool: Handle) {}

    /// What the device's graphs have for their allocations.
    fn graph_memory(&self, _ordinal: i32) -> Option<u64> {
        None
    }

    /// How much of that has not been freed, and so cannot serve another graph.
    fn graph_memory_in_use(&self, _ordinal: i32) -> Option<u64> {
        None
    }

    fn known_account(&self, ordinal: i32) -> Option<&'static MemoryAccount> {
        self.memories().accounts.get(usize::try_from(ordinal).ok()?)?.get().copied()
    }

    /// The first call for a device joins it.
    fn account(&self, ordinal: i32) -> Option<&'static MemoryAccount> {
        self.known_account(ordinal).or_else(|| {
            let place = self.memories().accounts.get(usize::try_from(ordinal).ok()?)?;
            let (device, total) = nesting(|| self.quietly(|| self.describe_device(ordinal)))?;
            let account = start::account(device.identity, &device.name, total);
            Some(*place.get_or_init(|| account))
        })
    }

    /// What is free of a device, if it is the current one.
    fn gauge(&self, ordinal: Option<i32>) -> Option<u64> {
        let is_current = || ordinal.is_none_or(|ordinal| self.current_device() == Some(ordinal));
        nesting(|| self.quietly(|| is_current().then(|| self.relaxed(|| self.free_memory()))?))
    }
}
