//! What HIP supplies for its memory to be counted.

use super::driver::{
    ALLOCATION_NODE, Device, GRAPHS_RESERVED, GRAPHS_USED, LEAST_GRANULARITY, NODE_AT, NODE_BYTES_AT,
    POOL_RESERVED, POOL_USED, Status,
};
use super::registry::{Hip, context_on, device_of};
use crate::interpose::Missing;
use crate::streams::memory::calls::place_of;
use crate::streams::memory::{Allocating, Allocator, Memories, PoolUse};
use crate::streams::{Description, Handle, Handles, Primitives, Stream, output};

impl Allocating for Status {
    const OUT_OF_MEMORY: Self = Self::OUT_OF_MEMORY;
    const NULLS_ADDRESS: bool = true;

    /// Only the runtime can set its last error, so it is asked for more than any device has.
    ///
    /// Since ROCm 7 the error stays until it is read, and so outlasts the end of the relaxed mode. Before that it is the
    /// result of the last call, and this function does not look at captures.
    fn leave_error(hip: &Hip) {
        const TOO_MUCH: usize = 1 << 62;
        // SAFETY: the function has no preconditions.
        let lacks_it =
            || ![Self::OUT_OF_MEMORY, Self::MISSING].contains(&unsafe { hip.driver.hipPeekAtLastError() });
        // SAFETY: the out-parameter is valid.
        let provoke = || unsafe { hip.driver.hipExtMallocWithFlags(&mut 0, TOO_MUCH, 0) };
        lacks_it().then(|| hip.relaxed(provoke));
        lacks_it().then(provoke);
    }
}

impl Allocator for Hip {
    const PITCH: u64 = 256;

    fn memories(&self) -> &Memories {
        &self.memories
    }

    fn current_device(&self) -> Option<Device> {
        self.current_context().map(device_of)
    }

    fn describe_device(&self, ordinal: Device) -> Option<(Description, u64)> {
        // SAFETY: the out-parameter is valid, and a device is described whichever one is current.
        unsafe {
            let total = output(|bytes| self.driver.hipDeviceTotalMem(bytes, ordinal))?;
            Some((self.describe(context_on(ordinal)?)?, total as u64))
        }
    }

    fn free_memory(&self) -> Option<u64> {
        // SAFETY: both out-parameters are valid.
        output(|free| unsafe { self.driver.hipMemGetInfo(free, &mut 0) }).map(|free| free as u64)
    }

    unsafe fn granularity(&self, properties: *const u8) -> Option<u64> {
        // SAFETY: the caller's promise, and the out-parameter is valid.
        output(|bytes| unsafe {
            self.driver.hipMemGetAllocationGranularity(bytes, properties, LEAST_GRANULARITY)
        })
        .map(|it| it as u64)
    }

    fn current_pool(&self, ordinal: Device) -> Option<Handle> {
        // SAFETY: the out-parameter is valid.
        output(|pool| unsafe { self.driver.hipDeviceGetMemPool(pool, ordinal) })
    }

    unsafe fn pool_use(&self, pool: Handle) -> Option<PoolUse> {
        // SAFETY: the caller's promise, and both attributes have 64 bits.
        let ask =
            |attribute| output(|bytes| unsafe { self.driver.hipMemPoolGetAttribute(pool, attribute, bytes) });
        Some(PoolUse { reserved: ask(POOL_RESERVED)?, used: ask(POOL_USED)? })
    }

    unsafe fn take_back(&self, address: u64, stream: Stream, pool: Handle) {
        // SAFETY: the caller's promise.
        unsafe {
            (self.driver.hipFreeAsync(address as Handle, stream), self.driver.hipMemPoolTrimTo(pool, 0))
        };
    }

    fn graph_memory(&self, ordinal: Device) -> Option<u64> {
        // SAFETY: the attribute has 64 bits.
        output(|bytes| unsafe { self.driver.hipDeviceGetGraphMemAttribute(ordinal, GRAPHS_RESERVED, bytes) })
    }

    fn graph_memory_in_use(&self, ordinal: Device) -> Option<u64> {
        // SAFETY: the attribute has 64 bits.
        output(|bytes| unsafe { self.driver.hipDeviceGetGraphMemAttribute(ordinal, GRAPHS_USED, bytes) })
    }
}

/// The device and the size of a graph's allocation.
///
/// # Safety
/// `params` must be null, or a `hipMemAllocNodeParams`.
pub unsafe fn allocation_node(params: *const u8) -> Option<(Device, usize)> {
    // SAFETY: the caller's promise. The structure begins with the properties of a pool.
    unsafe { Some((place_of(params)??, params.add(NODE_BYTES_AT).cast::<usize>().read_unaligned())) }
}

/// The same for a node of any kind.
///
/// # Safety
/// `params` must be null, or a `hipGraphNodeParams`.
pub unsafe fn any_node(params: *const u8) -> Option<(Device, usize)> {
    // SAFETY: the caller's promise. The structure begins with the kind.
    unsafe {
        let allocates = !params.is_null() && params.cast::<u32>().read_unaligned() == ALLOCATION_NODE;
        allocates.then(|| allocation_node(params.add(NODE_AT)))?
    }
}
