//! Calls that show memory to another device. Each only checks that the driver knows what it is given.

use std::slice;

use standin_device::command::Address;
use standin_device::driver::driver;
use standin_device::handles::Handle;
use standin_device::status::{Error, Result, require};

use super::mappings::Allocation;
use super::{Out, put};

/// There is one multicast group, and this is its handle.
const GROUP: Handle = 1;

/// `CUarrayMapInfo`.
#[repr(C)]
struct ArrayMap {
    array: [usize; 8],
    handle: Handle,
    place: [usize; 3],
}

fn check_range(at: Address, bytes: usize) -> Result {
    let driver = driver()?;
    let is_known = |at| driver.region_and_start(at).is_some();
    require(bytes > 0 && is_known(at) && is_known(at + bytes - 1), Error::InvalidValue)
}

fn check_group(group: Handle) -> Result {
    require(group == GROUP, Error::InvalidHandle)
}

entries! {
    11070 fn cuMemGetHandleForAddressRange(descriptor: Out<i32>, at: Address, bytes: usize, _kind: u32, _flags: u64) {
        check_range(at, bytes).and_then(|()| put(descriptor, -1))
    }
    12010 fn cuMulticastBindMem(group: Handle, _at: usize, handle: Handle, _offset: usize, _bytes: usize, _flags: u64) {
        check_group(group).and_then(|()| Allocation::of(handle).map(drop))
    }
    12010 fn cuMulticastBindAddr(group: Handle, _offset: usize, at: Address, bytes: usize, _flags: u64) {
        check_group(group).and_then(|()| check_range(at, bytes))
    }
    11010 fn cuMemMapArrayAsync(maps: *const ArrayMap, count: u32, _stream: Handle) {
        require(!maps.is_null(), Error::InvalidValue)?;
        // SAFETY: the program passes as many as it says.
        unsafe { slice::from_raw_parts(maps, count as usize) }.iter().try_for_each(|map| Allocation::of(map.handle).map(drop))
    }
}
