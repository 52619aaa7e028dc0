//! Virtual memory.

use std::{mem, slice};

use standin_device::command::Address;
use standin_device::driver::driver;
use standin_device::handles::Handle;
use standin_device::heap::PAGE;
use standin_device::mappings::{self, Description};
use standin_device::reach::{READ, READ_WRITE};
use standin_device::status::{Error, Result, require};

use super::context::{device_of, gpu_of};
use super::{Out, make, put};
use crate::settings::SETTINGS;

const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;
const ON_HOST: u32 = 2;
pub const FILE_DESCRIPTOR: u32 = 1;

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Location {
    kind: u32,
    id: i32,
}

impl Location {
    /// `None` for the host.
    fn gpu(&self) -> Result<Option<usize>> {
        match self.kind {
            ON_DEVICE => gpu_of(self.id).map(Some),
            ON_HOST..=4 => Ok(None),
            _ => Err(Error::InvalidValue),
        }
    }
}

/// How `CUmemAllocationProp` and `CUmemPoolProps` both begin.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    kind: u32,
    handle_types: u32,
    location: Location,
}

impl Properties {
    /// `None` for the host.
    pub fn gpu(properties: Option<&Self>) -> Result<Option<usize>> {
        properties.filter(|properties| properties.kind == PINNED).ok_or(Error::InvalidValue)?.location.gpu()
    }
}

/// `CUmemAllocationProp`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Allocation {
    properties: Properties,
    for_windows: usize,
    /// The second says whether a network card may use the memory.
    flags: [u8; 8],
}

impl From<Description> for Allocation {
    fn from(description: Description) -> Self {
        // SAFETY: both are only integers, without padding.
        unsafe { mem::transmute(description) }
    }
}

impl Allocation {
    pub fn of(handle: Handle) -> Result<Self> {
        let (gpu, description) = mappings::describe(handle)?;
        let location = Location { kind: gpu.map_or(ON_HOST, |_| ON_DEVICE), id: gpu.map_or(0, device_of) };
        let properties = Properties { kind: PINNED, handle_types: 0, location };
        Ok(description.map_or(Self { properties, for_windows: 0, flags: [0; 8] }, Self::from))
    }

    pub fn is_exportable(&self) -> bool {
        self.properties.handle_types & FILE_DESCRIPTOR != 0
    }

    pub fn is_for_rdma(&self) -> bool {
        self.flags[1] != 0
    }

    fn gpu(&self) -> Result<Option<usize>> {
        let gpu = Properties::gpu(Some(&self.properties))?;
        let handle_types = if SETTINGS.no_descriptors { 0 } else { FILE_DESCRIPTOR };
        require(
            !SETTINGS.no_mappings && self.properties.handle_types & !handle_types == 0,
            Error::NotSupported,
        )?;
        require(!(SETTINGS.no_rdma && self.is_for_rdma()), Error::InvalidDevice).map(|()| gpu)
    }
}

/// `CUmemAccessDesc`.
#[repr(C)]
struct Access {
    location: Location,
    rights: u32,
}

entries! {
    10020 fn cuMemGetAllocationGranularity(bytes: Out<usize>, allocation: Option<&Allocation>, _option: u32) {
        allocation.ok_or(Error::InvalidValue)?.gpu().and_then(|_| put(bytes, PAGE))
    }
    10020 fn cuMemCreate(handle: Out<Handle>, bytes: usize, description: Option<&Description>, flags: u64) {
        let description = *description.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        make(handle, || mappings::create_as(Allocation::from(description).gpu()?, bytes, description))
    }
    10020 fn cuMemGetAllocationPropertiesFromHandle(allocation: Out<Allocation>, handle: Handle) {
        put(allocation, Allocation::of(handle)?)
    }
    10020 fn cuMemRelease(handle: Handle) { mappings::release(handle) }
    11000 fn cuMemRetainAllocationHandle(handle: Out<Handle>, at: Address) { make(handle, || mappings::retain(at)) }
    10020 fn cuMemAddressReserve(at: Out<Address>, bytes: usize, alignment: usize, _wish: Address, flags: u64) {
        require(flags == 0 && alignment.count_ones() <= 1, Error::InvalidValue)?;
        require(!SETTINGS.no_mappings, Error::NotSupported)?;
        make(at, || mappings::reserve_aligned(bytes, alignment))
    }
    10020 fn cuMemAddressFree(at: Address, bytes: usize) { mappings::unreserve(at, bytes) }
    10020 fn cuMemMap(at: Address, bytes: usize, offset: usize, handle: Handle, flags: u64) {
        require(flags == 0, Error::InvalidValue)?;
        require(offset == 0, Error::NotSupported)?;
        mappings::map(at, bytes, handle)
    }
    10020 fn cuMemUnmap(at: Address, bytes: usize) { mappings::unmap(at, bytes) }
    10020 fn cuMemSetAccess(at: Address, bytes: usize, accesses: *const Access, count: usize) {
        require(!accesses.is_null() && count > 0, Error::InvalidValue)?;
        let mut rights = Vec::new();
        // SAFETY: the program passes as many as it says.
        for access in unsafe { slice::from_raw_parts(accesses, count) } {
            require(matches!(access.rights, 0 | READ | READ_WRITE), Error::InvalidValue)?;
            rights.extend(access.location.gpu()?.map(|gpu| (gpu, access.rights)));
        }
        mappings::set_access(at, bytes, &rights)
    }
    10020 fn cuMemGetAccess(rights: Out<u64>, location: Option<&Location>, at: Address) {
        let gpu = location.ok_or(Error::InvalidValue)?.gpu()?.ok_or(Error::InvalidValue)?;
        put(rights, driver()?.mappings.rights(at, gpu)?.into())
    }
}
