//! What CUDA supplies for its memory to be counted.

use cudarc::driver::sys::{
    CUDA_MEM_ALLOC_NODE_PARAMS, CUgraphMem_attribute, CUgraphNodeType, CUmemPool_attribute, CUmemPoolProps,
    CUresult,
};

use super::driver::{Device, Status};
use super::registry::Cuda;
use crate::streams::memory::calls::place_of;
use crate::streams::memory::{Allocating, Allocator, Memories, PoolUse};
use crate::streams::{Description, Handle, Stream, output};

impl Allocating for Status {
    const OUT_OF_MEMORY: Self = Self(CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32);
}

impl Allocator for Cuda {
    const PITCH: u64 = 512;
    const POOL_STEP: u64 = 32 << 20;

    fn memories(&self) -> &Memories {
        &self.memories
    }

    fn current_device(&self) -> Option<Device> {
        // SAFETY: the out-parameter is valid.
        output(|device| unsafe { self.driver.cuCtxGetDevice(device) })
    }

    fn describe_device(&self, ordinal: Device) -> Option<(Description, u64)> {
        // SAFETY: the out-parameter is valid.
        let total = output(|bytes| unsafe { self.driver.cuDeviceTotalMem_v2(bytes, ordinal) })?;
        Some((self.description(ordinal), total as u64))
    }

    fn free_memory(&self) -> Option<u64> {
        // SAFETY: both out-parameters are valid.
        output(|free| unsafe { self.driver.cuMemGetInfo_v2(free, &mut 0) }).map(|free| free as u64)
    }

    unsafe fn granularity(&self, properties: *const u8) -> Option<u64> {
        // SAFETY: the caller's promise, and the out-parameter is valid.
        output(|bytes| unsafe { self.driver.cuMemGetAllocationGranularity(bytes, properties, 0) })
            .map(|it| it as u64)
    }

    fn current_pool(&self, ordinal: Device) -> Option<Handle> {
        // SAFETY: the out-parameter is valid.
        output(|pool| unsafe { self.driver.cuDeviceGetMemPool(pool, ordinal) })
    }

    unsafe fn pool_use(&self, pool: Handle) -> Option<PoolUse> {
        // SAFETY: the caller's promise, and both attributes have 64 bits.
        let ask =
            |attribute| output(|bytes| unsafe { self.driver.cuMemPoolGetAttribute(pool, attribute, bytes) });
        Some(PoolUse {
            reserved: ask(CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT as u32)?,
            used: ask(CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT as u32)?,
        })
    }

    unsafe fn take_back(&self, address: u64, stream: Stream, pool: Handle) {
        // SAFETY: the caller's promise.
        unsafe { (self.driver.cuMemFreeAsync(address, stream), self.driver.cuMemPoolTrimTo(pool, 0)) };
    }

    fn graph_memory(&self, ordinal: Device) -> Option<u64> {
        let reserved = CUgraphMem_attribute::CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT as u32;
        // SAFETY: the attribute has 64 bits.
        output(|bytes| unsafe { self.driver.cuDeviceGetGraphMemAttribute(ordinal, reserved, bytes) })
    }
}

/// The device and the size of a graph's allocation.
///
/// # Safety
/// `params` must be null, or a `CUDA_MEM_ALLOC_NODE_PARAMS`.
pub unsafe fn allocation_node(params: *const u8) -> Option<(Device, usize)> {
    const BYTES_AT: usize = std::mem::offset_of!(CUDA_MEM_ALLOC_NODE_PARAMS, bytesize);
    // SAFETY: the caller's promise. The structure begins with the properties of a pool.
    unsafe { Some((place_of(params)??, params.add(BYTES_AT).cast::<usize>().read_unaligned())) }
}

/// The same for a node of any kind.
///
/// # Safety
/// `params` must be null, or a `CUgraphNodeParams`.
pub unsafe fn any_node(params: *const u8) -> Option<(Device, usize)> {
    const UNION_AT: usize = 16;
    // SAFETY: the caller's promise. The structure begins with the kind.
    unsafe {
        let allocates = !params.is_null()
            && params.cast::<u32>().read_unaligned() == CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEM_ALLOC as u32;
        allocates.then(|| allocation_node(params.add(UNION_AT)))?
    }
}

/// `CUmemLocation`: its kind and its number.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location(u32, i32);

/// A pool's device, or `None` for the host, and whether its memory is managed.
pub type PoolKind = (Option<Device>, bool);

/// # Safety
/// `location` must be null or valid.
pub unsafe fn pool_at(location: *const Location, kind: u32) -> Option<PoolKind> {
    const DEVICE: u32 = 1;
    const MANAGED: u32 = 2;
    // SAFETY: the caller's promise.
    let Location(place, ordinal) = (!location.is_null()).then(|| unsafe { location.read_unaligned() })?;
    Some(((place == DEVICE).then_some(ordinal), kind == MANAGED))
}

/// # Safety
/// `properties` must be null, or a `CUmemPoolProps`.
pub unsafe fn pool_of(properties: *const u8) -> Option<PoolKind> {
    const LOCATION_AT: usize = std::mem::offset_of!(CUmemPoolProps, location);
    // SAFETY: the caller's promise. The structure begins with the kind.
    (!properties.is_null()).then(|| unsafe {
        pool_at(properties.add(LOCATION_AT).cast(), properties.cast::<u32>().read_unaligned())
    })?
}
