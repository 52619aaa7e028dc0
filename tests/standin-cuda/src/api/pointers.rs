//! What a program can ask about an address. On mapped memory the range is that of one mapping.

use std::ffi::c_void;
use std::slice;

use standin_device::command::Address;
use standin_device::driver::{Driver, driver};
use standin_device::memory::{Origin, Region};
use standin_device::reach::READ_WRITE;
use standin_device::status::{Error, Result, require};

use super::context::device_of;
use super::mappings::Allocation;
use super::{Out, put};

const CONTEXT: u32 = 1;
const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const P2P_TOKENS: u32 = 5;
const SYNC_MEMOPS: u32 = 6;
const BUFFER_ID: u32 = 7;
const IS_MANAGED: u32 = 8;
const DEVICE_ORDINAL: u32 = 9;
const IS_LEGACY_IPC_CAPABLE: u32 = 10;
const RANGE_START: u32 = 11;
const RANGE_SIZE: u32 = 12;
const MAPPED: u32 = 13;
const ALLOWED_HANDLE_TYPES: u32 = 14;
const IS_RDMA_CAPABLE: u32 = 15;
const ACCESS_FLAGS: u32 = 16;
const MEMPOOL_HANDLE: u32 = 17;
const MAPPING_SIZE: u32 = 18;
const MAPPING_BASE: u32 = 19;
const BLOCK_ID: u32 = 20;

const NO_DEVICE: i32 = -2;

fn attribute_of(driver: &mut Driver, attribute: u32, at: Address) -> Result<usize> {
    let current = driver.current().map(|(_, context)| context.slot.gpu());
    let (start, &Region { context, gpu, bytes, origin, .. }) =
        driver.region_and_start(at).ok_or(Error::InvalidValue)?;
    let mapped = driver.mappings.description_at(start).map(Allocation::from);
    Ok(match attribute {
        CONTEXT => context,
        MEMORY_TYPE => 1 + usize::from(gpu.is_some()),
        DEVICE_POINTER => at,
        HOST_POINTER if matches!(origin, Origin::Host | Origin::Managed) => at,
        SYNC_MEMOPS => {
            driver.contexts.live.get(&context).is_some_and(|it| it.synchronous.contains(&start)).into()
        }
        IS_MANAGED => (origin == Origin::Managed).into(),
        // The host's memory is of the device that pinned it.
        DEVICE_ORDINAL => {
            gpu.or_else(|| Some(driver.contexts.live.get(&context)?.slot.gpu())).map_or(0, device_of) as usize
        }
        IS_LEGACY_IPC_CAPABLE => (origin == Origin::Plain).into(),
        RANGE_START | MAPPING_BASE => start,
        // These differ from one mapping to the next. Unlike the driver's, they come again with the address.
        P2P_TOKENS | BUFFER_ID | BLOCK_ID => start,
        RANGE_SIZE | MAPPING_SIZE => bytes,
        MAPPED => 1,
        ALLOWED_HANDLE_TYPES => mapped.map_or(0, |it| it.is_exportable().into()),
        IS_RDMA_CAPABLE => mapped.map_or(origin == Origin::Plain, |it| it.is_for_rdma()).into(),
        ACCESS_FLAGS => driver.mappings.rights(start, current?).unwrap_or(READ_WRITE) as usize,
        MEMPOOL_HANDLE => {
            if let Origin::Pool(pool) = origin {
                pool
            } else {
                0
            }
        }
        _ => return Err(Error::InvalidValue),
    })
}

/// # Safety
/// `out` must be null or have room for the attribute.
unsafe fn tell(out: *mut c_void, attribute: u32, value: usize) -> Result {
    require(!out.is_null() && (CONTEXT..=BLOCK_ID).contains(&attribute), Error::InvalidValue)?;
    // SAFETY: the caller's promise.
    unsafe {
        match attribute {
            MEMORY_TYPE
            | SYNC_MEMOPS
            | IS_MANAGED
            | DEVICE_ORDINAL
            | IS_LEGACY_IPC_CAPABLE
            | MAPPED
            | ALLOWED_HANDLE_TYPES
            | IS_RDMA_CAPABLE
            | ACCESS_FLAGS => out.cast::<u32>().write(value as u32),
            _ => out.cast::<usize>().write(value),
        }
    }
    Ok(())
}

entries! {
    3020 fn cuMemGetAddressRange_v2(start: Out<Address>, bytes: Out<usize>, at: Address) {
        let mut driver = driver()?;
        driver.current()?;
        let (found, region) = driver.region_and_start(at).ok_or(Error::NotFound)?;
        // Either may be null.
        _ = (put(start, found), put(bytes, region.bytes));
        Ok(())
    }
    4000 fn cuPointerGetAttribute(out: *mut c_void, attribute: u32, at: Address) {
        // SAFETY: the program passes room for the attribute that it names.
        unsafe { tell(out, attribute, attribute_of(&mut *driver()?, attribute, at)?) }
    }
    // What is not known is answered with a default.
    7000 fn cuPointerGetAttributes(count: u32, attributes: *const u32, outs: *const *mut c_void, at: Address) {
        let mut driver = driver()?;
        require(count > 0 && !attributes.is_null() && !outs.is_null(), Error::InvalidValue)?;
        // SAFETY: the program passes as many of each as it says, and room for each attribute.
        unsafe {
            let outs = slice::from_raw_parts(outs, count as usize);
            slice::from_raw_parts(attributes, count as usize).iter().zip(outs).try_for_each(|(&attribute, &out)| {
                let default = if attribute == DEVICE_ORDINAL { NO_DEVICE as usize } else { 0 };
                tell(out, attribute, attribute_of(&mut driver, attribute, at).unwrap_or(default))
            })
        }
    }
    6000 fn cuPointerSetAttribute(value: Option<&u32>, attribute: u32, at: Address) {
        let mut driver = driver()?;
        let is_on = *value.filter(|_| attribute == SYNC_MEMOPS).ok_or(Error::InvalidValue)? != 0;
        let (start, &Region { context, .. }) = driver.region_and_start(at).ok_or(Error::InvalidValue)?;
        let synchronous = &mut driver.contexts.live.get_mut(&context).ok_or(Error::NotSupported)?.synchronous;
        _ = if is_on { synchronous.insert(start) } else { synchronous.remove(&start) };
        Ok(())
    }
}
