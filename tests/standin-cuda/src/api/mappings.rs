//! Virtual memory, and memory that is passed between processes.
//!
//! What is exported tells only the memory's device and size: the importer does not see its contents.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, IntoRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::process;

use standin_device::command::Address;
use standin_device::driver::driver;
use standin_device::handles::Handle;
use standin_device::heap::PAGE;
use standin_device::memory::Origin;
use standin_device::status::{Error, Result, require};
use standin_device::{mappings, memory};

use super::context::gpu_of;
use super::{Out, make, put};

const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;
const FILE_DESCRIPTOR: u32 = 1;
const ON_HOST: u8 = u8::MAX;

/// How `CUmemAllocationProp` and `CUmemPoolProps` both begin.
#[repr(C)]
pub struct Properties {
    kind: u32,
    handle_types: u32,
    location: u32,
    id: i32,
}

impl Properties {
    /// `None` for the host.
    pub fn gpu(properties: Option<&Self>) -> Result<Option<usize>> {
        match properties.filter(|properties| properties.kind == PINNED).ok_or(Error::InvalidValue)? {
            Self { location: ON_DEVICE, id, .. } => gpu_of(*id).map(Some),
            Self { location: 2..=4, .. } => Ok(None),
            _ => Err(Error::InvalidValue),
        }
    }
}

/// `CUipcMemHandle`.
#[repr(C)]
struct Exported {
    pid: usize,
    bytes: usize,
    unused: [usize; 6],
}

/// A file as long as the memory, whose first byte is its GPU.
fn export(handle: Handle) -> Result<RawFd> {
    let (gpu, bytes) = mappings::describe(handle)?;
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"exported".as_ptr(), libc::MFD_CLOEXEC) };
    require(descriptor >= 0, Error::OutOfMemory)?;
    // SAFETY: the descriptor is new, and nobody else's.
    let file = unsafe { File::from_raw_fd(descriptor) };
    let written = file
        .set_len(bytes as u64)
        .and_then(|()| file.write_all_at(&[gpu.map_or(ON_HOST, |gpu| gpu as u8)], 0));
    written.map(|()| file.into_raw_fd()).or(Err(Error::OutOfMemory))
}

fn import(descriptor: RawFd) -> Result<Handle> {
    require(descriptor >= 0, Error::InvalidValue)?;
    // SAFETY: it is only read, and never closed.
    let (file, mut gpu) = (ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }), [0]);
    let about =
        file.read_exact_at(&mut gpu, 0).and_then(|()| file.metadata()).or(Err(Error::InvalidValue))?;
    mappings::import((gpu[0] != ON_HOST).then_some(gpu[0].into()), about.len() as usize)
}

entries! {
    10020 fn cuMemGetAllocationGranularity(bytes: Out<usize>, properties: Option<&Properties>, _option: u32) {
        Properties::gpu(properties).and_then(|_| put(bytes, PAGE))
    }
    10020 fn cuMemCreate(handle: Out<Handle>, bytes: usize, properties: Option<&Properties>, flags: u64) {
        require(flags == 0, Error::InvalidValue)?;
        make(handle, || mappings::create(Properties::gpu(properties)?, bytes))
    }
    10020 fn cuMemRelease(handle: Handle) { mappings::release(handle) }
    11000 fn cuMemRetainAllocationHandle(handle: Out<Handle>, at: Address) { make(handle, || mappings::retain(at)) }
    10020 fn cuMemAddressReserve(at: Out<Address>, bytes: usize, _alignment: usize, _wish: Address, _flags: u64) {
        make(at, || mappings::reserve(bytes))
    }
    10020 fn cuMemAddressFree(at: Address, bytes: usize) { mappings::unreserve(at, bytes) }
    10020 fn cuMemMap(at: Address, bytes: usize, offset: usize, handle: Handle, _flags: u64) {
        require(offset == 0, Error::NotSupported)?;
        mappings::map(at, bytes, handle)
    }
    10020 fn cuMemUnmap(at: Address, bytes: usize) { mappings::unmap(at, bytes) }
    10020 fn cuMemSetAccess(at: Address, bytes: usize, access: Address, count: usize) {
        require(access != 0 && count > 0, Error::InvalidValue)?;
        mappings::set_access(at, bytes)
    }

    10020 fn cuMemExportToShareableHandle(descriptor: Out<RawFd>, handle: Handle, kind: u32, _flags: u64) {
        require(kind == FILE_DESCRIPTOR, Error::NotSupported)?;
        make(descriptor, || export(handle))
    }
    10020 fn cuMemImportFromShareableHandle(handle: Out<Handle>, descriptor: usize, kind: u32) {
        require(kind == FILE_DESCRIPTOR, Error::NotSupported)?;
        make(handle, || import(descriptor as RawFd))
    }
    4010 fn cuIpcGetMemHandle(exported: Out<Exported>, at: Address) {
        let driver = driver()?;
        let region = driver.region(at).filter(|region| region.origin == Origin::Plain).ok_or(Error::InvalidValue)?;
        put(exported, Exported { pid: process::id() as usize, bytes: region.bytes, unused: [0; 6] })
    }
    11000 fn cuIpcOpenMemHandle_v2(at: Out<Address>, exported: Exported, _flags: u32) {
        require(exported.pid != process::id() as usize, Error::InvalidContext)?;
        make(at, || memory::import(exported.bytes))
    }
    4010 fn cuIpcCloseMemHandle(at: Address) {
        require(driver()?.region(at).is_some_and(|region| region.origin == Origin::Imported), Error::InvalidValue)?;
        memory::free(at, Error::InvalidValue)
    }
}
