//! What ACL supplies for its memory to be counted.

use super::driver::{ALL_MEMORY, Device, ON_DEVICE, POOL_RESERVED, POOL_USED, Status, TOTAL_MEMORY};
use super::registry::Acl;
use crate::streams::memory::{Allocating, Allocator, Memories, PoolUse};
use crate::streams::{Description, Handle, Stream, output};

impl Allocating for Status {
    const OUT_OF_MEMORY: Self = Self::OUT_OF_MEMORY;
}

impl Acl {
    /// Of the current device.
    pub fn free_and_total(&self) -> Option<[u64; 2]> {
        let mut total = 0;
        // SAFETY: both out-parameters are valid.
        let free = output(|free| unsafe { self.driver.aclrtGetMemInfo(ALL_MEMORY, free, &mut total) })?;
        Some([free as u64, total as u64])
    }
}

impl Allocator for Acl {
    fn memories(&self) -> &Memories {
        &self.memories
    }

    fn current_device(&self) -> Option<Device> {
        // SAFETY: the out-parameter is valid.
        output(|device| unsafe { self.driver.aclrtGetDevice(device) })
    }

    /// Older releases tell the memory only of the current device.
    fn describe_device(&self, ordinal: Device) -> Option<(Description, u64)> {
        let of_current = (self.current_device() == Some(ordinal)).then(|| self.free_and_total()).flatten();
        // SAFETY: the out-parameter is valid.
        let of_any =
            || output(|total| unsafe { self.driver.aclrtGetDeviceInfo(ordinal, TOTAL_MEMORY, total) });
        let total = of_current.map(|[_, total]| total).or_else(of_any).filter(|total| *total > 0)?;
        Some((self.description(ordinal), total))
    }

    fn free_memory(&self) -> Option<u64> {
        self.free_and_total().map(|[free, _]| free)
    }

    unsafe fn pool_use(&self, pool: Handle) -> Option<PoolUse> {
        // SAFETY: the caller's promise, and both attributes have 64 bits.
        let ask =
            |attribute| output(|bytes| unsafe { self.driver.aclrtMemPoolGetAttr(pool, attribute, bytes) });
        Some(PoolUse { reserved: ask(POOL_RESERVED)?, used: ask(POOL_USED)? })
    }

    unsafe fn take_back(&self, address: u64, stream: Stream, pool: Handle) {
        // SAFETY: the caller's promise.
        unsafe {
            self.driver.aclrtMemPoolFreeAsync(address as Handle, stream);
            self.driver.aclrtMemPoolTrimTo(pool, 0);
        }
    }
}

/// The device in the properties of a pool or of physical memory. `Some(None)` is the host.
///
/// # Safety
/// `properties` must be null, or have an `aclrtMemLocation` at `at`.
pub unsafe fn place_at(properties: *const u8, at: usize) -> Option<Option<Device>> {
    // SAFETY: the caller's promise.
    let [id, kind] =
        (!properties.is_null()).then(|| unsafe { properties.add(at).cast::<[u32; 2]>().read_unaligned() })?;
    Some((kind == ON_DEVICE).then_some(id as Device))
}
