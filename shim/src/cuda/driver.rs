//! The types at the boundary with `libcuda`, and the functions that we call for ourselves.

use std::ffi::c_char;
use std::os::fd::RawFd;

use cudarc::driver::sys::{CUmemAllocationHandleType, CUresult};

use crate::interpose::Missing;
use crate::streams::{Answer, Handle, Stream};

pub const LIBRARY: &str = "libcuda.so";

pub type Device = i32;
/// The value of an attribute that is an amount of memory.
pub type Bytes = u64;
pub type DevicePointer = u64;

pub const LEGACY: Stream = 1;
pub const FILE_DESCRIPTOR: u32 = CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR.0;

/// Not cudarc's enum: a value that it does not list would be undefined behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(CUresult::CUDA_SUCCESS as u32);
    pub const INVALID_VALUE: Self = Self(CUresult::CUDA_ERROR_INVALID_VALUE as u32);
    pub const NO_MEMORY: Self = Self(CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32);
    pub const INVALID_HANDLE: Self = Self(CUresult::CUDA_ERROR_INVALID_HANDLE as u32);
    pub const INVALID_DEVICE: Self = Self(CUresult::CUDA_ERROR_INVALID_DEVICE as u32);
    pub const INVALID_CONTEXT: Self = Self(CUresult::CUDA_ERROR_INVALID_CONTEXT as u32);
    pub const MAP_FAILED: Self = Self(CUresult::CUDA_ERROR_MAP_FAILED as u32);
    pub const NO_PEER_ACCESS: Self = Self(CUresult::CUDA_ERROR_PEER_ACCESS_UNSUPPORTED as u32);
    pub const NOT_READY: Self = Self(CUresult::CUDA_ERROR_NOT_READY as u32);
    pub const NOT_SUPPORTED: Self = Self(CUresult::CUDA_ERROR_NOT_SUPPORTED as u32);

    pub fn result(self) -> Result<(), Self> {
        if self == Self::SUCCESS { Ok(()) } else { Err(self) }
    }

    pub fn of(result: Result<(), Self>) -> Self {
        result.err().unwrap_or(Self::SUCCESS)
    }
}

/// What `call` writes to its out-parameter, or its error.
pub fn answer<T: Default>(call: impl FnOnce(*mut T) -> Status) -> Result<T, Status> {
    let mut value = T::default();
    call(&mut value).result().map(|()| value)
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    pub place: u32,
    pub device: Device,
    pub flags: u32,
}

impl Access {
    pub const ON_DEVICE: u32 = 1;
    pub const READ_WRITE: u32 = 3;

    pub fn of(device: Device, flags: u32) -> Self {
        Self { place: Self::ON_DEVICE, device, flags }
    }
}

/// `CUmemAllocationProp`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Properties {
    pub kind: u32,
    pub handle_kinds: u32,
    pub place: u32,
    pub device: Device,
    pub metadata: usize,
    pub compression: u8,
    pub allows_rdma: u8,
    pub usage: u16,
    pub reserved: [u8; 4],
}

const _: () = assert!(size_of::<Properties>() == size_of::<cudarc::driver::sys::CUmemAllocationProp>());

impl Missing for Status {
    const MISSING: Self = Self(CUresult::CUDA_ERROR_NOT_FOUND as u32);
}

impl Answer for Status {
    const SUCCESS: Self = Self::SUCCESS;

    fn is_unsupported(self) -> bool {
        [Self::MISSING, Self::NOT_SUPPORTED].contains(&self)
    }

    fn code(self) -> i64 {
        self.0.into()
    }
}

driver! {
    fn cuGetProcAddress(name: *const c_char, function: *mut usize, version: i32, flags: u64) -> Status;
    fn cuDeviceGetUuid(uuid: *mut [u8; 16], device: Device) -> Status;
    fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: Device) -> Status;
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: Device) -> Status;
    fn cuDeviceGetMemPool(pool: *mut Handle, device: Device) -> Status;
    fn cuDeviceGetGraphMemAttribute(device: Device, attribute: u32, value: *mut Bytes) -> Status;
    fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize) -> Status;
    fn cuMemGetAllocationGranularity(bytes: *mut usize, properties: *const u8, option: u32) -> Status;
    fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, value: *mut Bytes) -> Status;
    fn cuMemPoolTrimTo(pool: Handle, bytes: usize) -> Status;
    fn cuMemFreeAsync(address: DevicePointer, stream: Stream) -> Status;
    fn cuDeviceGetName(name: *mut [u8; 96], length: i32, device: Device) -> Status;
    fn cuDeviceGetPCIBusId(address: *mut [u8; 32], length: i32, device: Device) -> Status;
    fn cuDevicePrimaryCtxGetState(device: Device, flags: *mut u32, active: *mut i32) -> Status;
    fn cuCtxGetCurrent(context: *mut Handle) -> Status;
    fn cuCtxGetDevice(device: *mut Device) -> Status;
    fn cuCtxPushCurrent_v2(context: Handle) -> Status;
    fn cuCtxPopCurrent_v2(context: *mut Handle) -> Status;
    fn cuCtxFromGreenCtx(context: *mut Handle, green: Handle) -> Status;
    fn cuThreadExchangeStreamCaptureMode(mode: *mut u32) -> Status;
    fn cuStreamGetCtx(stream: Stream, context: *mut Handle) -> Status;
    fn cuStreamIsCapturing(stream: Stream, status: *mut u32) -> Status;
    fn cuStreamGetFlags(stream: Stream, flags: *mut u32) -> Status;
    fn cuStreamSynchronize(stream: Stream) -> Status;
    fn cuStreamQuery(stream: Stream) -> Status;
    fn cuStreamWaitValue32_v2(stream: Stream, address: DevicePointer, value: u32, flags: u32) -> Status;
    fn cuEventCreate(event: *mut Handle, flags: u32) -> Status;
    fn cuEventRecord(event: Handle, stream: Stream) -> Status;
    fn cuEventQuery(event: Handle) -> Status;
    fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle) -> Status;
    fn cuFuncGetName(name: *mut *const c_char, function: Handle) -> Status;
    fn cuFuncLoad(function: Handle) -> Status;
    fn cuKernelGetName(name: *mut *const c_char, kernel: Handle) -> Status;
    fn cuKernelGetFunction(function: *mut Handle, kernel: Handle) -> Status;
    fn cuMemHostRegister_v2(address: Handle, bytes: usize, flags: u32) -> Status;
    fn cuMemHostUnregister(address: Handle) -> Status;
    fn cuDeviceGetCount(count: *mut i32) -> Status;
    fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: Device) -> Status;
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: Device) -> Status;
    fn cuDevicePrimaryCtxRelease_v2(device: Device) -> Status;
    fn cuCtxRecordEvent(context: Handle, event: Handle) -> Status;
    fn cuCtxSynchronize() -> Status;
    fn cuEventSynchronize(event: Handle) -> Status;
    fn cuEventDestroy_v2(event: Handle) -> Status;
    fn cuStreamCreate(stream: *mut Stream, flags: u32) -> Status;
    fn cuStreamDestroy_v2(stream: Stream) -> Status;
    fn cuMemAddressReserve(address: *mut DevicePointer, bytes: usize, alignment: usize, wanted: DevicePointer, flags: u64) -> Status;
    fn cuMemAddressFree(address: DevicePointer, bytes: usize) -> Status;
    fn cuMemCreate(handle: *mut u64, bytes: usize, properties: *const Properties, flags: u64) -> Status;
    fn cuMemRelease(handle: u64) -> Status;
    fn cuMemMap(address: DevicePointer, bytes: usize, offset: usize, handle: u64, flags: u64) -> Status;
    fn cuMemUnmap(address: DevicePointer, bytes: usize) -> Status;
    fn cuMemSetAccess(address: DevicePointer, bytes: usize, access: *const Access, count: usize) -> Status;
    fn cuMemGetAccess(flags: *mut u64, location: *const Access, address: DevicePointer) -> Status;
    fn cuMemExportToShareableHandle(descriptor: *mut RawFd, handle: u64, kind: u32, flags: u64) -> Status;
    fn cuMemImportFromShareableHandle(handle: *mut u64, descriptor: Handle, kind: u32) -> Status;
    fn cuPointerGetAttributes(count: u32, attributes: *mut u32, values: *mut *mut usize, address: DevicePointer) -> Status;
    fn cuMemcpyPeer(to: DevicePointer, to_context: Handle, from: DevicePointer, from_context: Handle, bytes: usize) -> Status;
    fn cuMemcpyPeer_ptds(to: DevicePointer, to_context: Handle, from: DevicePointer, from_context: Handle, bytes: usize) -> Status;
    fn cuMemcpyPeerAsync(to: DevicePointer, to_context: Handle, from: DevicePointer, from_context: Handle, bytes: usize, stream: Stream) -> Status;
    fn cuCtxGetFlags(flags: *mut u32) -> Status;
    fn cuCtxSetFlags(flags: u32) -> Status;
    fn cuMemcpyDtoHAsync_v2(to: Handle, from: DevicePointer, bytes: usize, stream: Stream) -> Status;
    fn cuMemcpyHtoDAsync_v2(to: DevicePointer, from: Handle, bytes: usize, stream: Stream) -> Status;
    fn cuMemHostGetDevicePointer_v2(pointer: *mut DevicePointer, address: Handle, flags: u32) -> Status;
}

impl Driver {
    /// Whether it can mark the end of all of a context's work, as it can from release 555 on.
    pub fn marks_contexts(&self) -> bool {
        self.cuCtxRecordEvent.is_some()
    }
}
