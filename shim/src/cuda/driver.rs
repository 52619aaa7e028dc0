//! The types at the boundary with `libcuda`, and the functions that we call for ourselves.

use std::ffi::c_char;

use cudarc::driver::sys::CUresult;

use crate::interpose::Missing;
use crate::streams::{Answer, Handle, Stream};

pub const LIBRARY: &str = "libcuda.so";

pub type Device = i32;
/// The value of an attribute that is an amount of memory.
pub type Bytes = u64;
pub type DevicePointer = u64;

pub const LEGACY: Stream = 1;

/// Not cudarc's enum: a value that it does not list would be undefined behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(CUresult::CUDA_SUCCESS as u32);
    pub const INVALID_HANDLE: Self = Self(CUresult::CUDA_ERROR_INVALID_HANDLE as u32);
    pub const NOT_READY: Self = Self(CUresult::CUDA_ERROR_NOT_READY as u32);
    pub const NOT_SUPPORTED: Self = Self(CUresult::CUDA_ERROR_NOT_SUPPORTED as u32);
}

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
    fn cuMemHostGetDevicePointer_v2(pointer: *mut DevicePointer, address: Handle, flags: u32) -> Status;
}
