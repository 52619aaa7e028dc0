//! Memory that the program maps itself.

use standin_device::command::Address;
use standin_device::handles::Handle;
use standin_device::heap::PAGE;
use standin_device::mappings;
use standin_device::status::{Error, Out, Result, put, require};

use crate::allocation::make;
use crate::device::gpu;

const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;

/// How the properties of such memory, and those of a pool, begin.
#[repr(C)]
pub struct Properties {
    kind: u32,
    handle_kinds: u32,
    location: u32,
    device: i32,
}

impl Properties {
    pub fn gpu(properties: Option<&Self>) -> Result<usize> {
        let valid = properties.filter(|it| it.kind == PINNED && it.location == ON_DEVICE);
        gpu(valid.ok_or(Error::InvalidValue)?.device).or(Err(Error::InvalidValue))
    }
}

entries! {
    fn hipMemGetAllocationGranularity(bytes: Out<usize>, properties: Option<&Properties>, _option: u32) {
        Properties::gpu(properties).and_then(|_| put(bytes, PAGE))
    }
    fn hipMemCreate(handle: Out<Handle>, bytes: usize, properties: Option<&Properties>, flags: u64) {
        require(flags == 0 && handle.is_some(), Error::InvalidValue)?;
        put(handle, mappings::create(Some(Properties::gpu(properties)?), bytes)?)
    }
    fn hipMemRetainAllocationHandle(handle: Out<Handle>, at: Address) { make(handle, || mappings::retain(at)) }
    fn hipMemRelease(handle: Handle) { mappings::release(handle) }
    fn hipMemAddressReserve(at: Out<Address>, bytes: usize, _alignment: usize, _wish: Address, _flags: u64) {
        make(at, || mappings::reserve(bytes))
    }
    fn hipMemMap(at: Address, bytes: usize, _offset: usize, handle: Handle, _flags: u64) {
        mappings::map(at, bytes, handle)
    }
    fn hipMemUnmap(at: Address, bytes: usize) { mappings::unmap(at, bytes) }
}
